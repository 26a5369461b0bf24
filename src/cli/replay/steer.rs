//! `replay pause`, `resume`, `abort` and `rate`, on anyone's run.

use serde_json::{Value, json};

use super::follow::{Signals, conclude, follow, report, see_through};
use super::{find, start_engine};
use crate::app::{App, Config};
use crate::cli::confirm::ConfirmArgs;
use crate::cli::{Failure, Outcome, output};
use crate::replay::{Overruled, RunSummary};

#[derive(Debug, clap::Args)]
struct Which {
    /// The run's id, or the start of it
    id: String,
    #[command(flatten)]
    confirm: ConfirmArgs,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

#[derive(Debug, clap::Args)]
pub struct HaltArgs {
    #[command(flatten)]
    which: Which,
    /// Why, for the audit trail
    #[arg(long, default_value = "", hide_default_value = true)]
    note: String,
}

#[derive(Debug, clap::Args)]
pub struct Resume {
    #[command(flatten)]
    which: Which,
    /// A new cap, in records a second; 0 is none
    #[arg(long, value_name = "N")]
    rate: Option<u32>,
    /// Send the rest although the canary failed
    #[arg(long)]
    skip_canary: bool,
    /// Start and stop the worker by hand, in place of the profile's hooks
    #[arg(long)]
    skip_hooks: bool,
    /// Records that may park again before the run pauses [default: 0]
    #[arg(long, value_name = "N")]
    max_reparks: Option<u64>,
}

#[derive(Debug, clap::Args)]
pub struct Rate {
    #[command(flatten)]
    which: Which,
    /// Records a second; 0 is no cap
    rate: u32,
}

impl Which {
    /// Finds the run, asks, and does `work`, which adds to the JSON if that is wanted.
    fn with(
        &self,
        config: Config,
        verb: &str,
        work: impl FnOnce(&App, &RunSummary, Option<&mut Vec<Value>>) -> Outcome,
    ) -> Outcome {
        self.confirm.check(&config)?;
        let mut app = start_engine(config.clone(), false)?;
        let run = find(&app, &self.id)?;
        output::note(format!("{} is {}. {}.", run.id, run.state.label(), run.figures()));
        run.why.iter().for_each(|why| output::note(format!("Why: {why}.")));
        let question = format!("{verb} {}, which sends to {} on {}", run.id, run.targets.join(", "), run.cluster);
        if !self.confirm.ask(&config, &question)? {
            return Ok(());
        }
        // Only a backfill needs the parks, and reading them can take long.
        if run.backfill && !config.pipelines.is_empty() {
            app.stop();
            app = start_engine(config, true)?;
        }
        let mut runs = Vec::new();
        let outcome = work(&app, &run, self.json.then_some(&mut runs));
        if self.json {
            output::json(&json!({ "runs": runs }))?;
        }
        outcome
    }
}

pub fn halt(config: Config, args: &HaltArgs, abort: bool) -> Outcome {
    args.which.with(config, if abort { "Abort" } else { "Pause" }, |app, run, json| {
        let (signals, note) = (Signals::catch()?, args.note.clone());
        output::finish(&if abort { app.replays.abort(&run.id, note) } else { app.replays.pause(&run.id, note) })?;
        let followed = follow(app, &run.id, &signals);
        report(app, &run.id, json).and(followed)
    })
}

pub fn resume(mut config: Config, args: &Resume) -> Outcome {
    config.require_pipeline().map_err(Failure::usage)?;
    config.replay.review_canary = args.which.confirm.is_interactive();
    let Resume { skip_canary, skip_hooks, max_reparks, .. } = *args;
    args.which.with(config, "Resume", |app, run, json| {
        let signals = Signals::catch()?;
        if let Some(rate) = args.rate.filter(|_| !run.over) {
            output::finish(&app.replays.set_rate(&run.id, rate))?;
        }
        output::finish(&app.replays.resume(&run.id, Overruled { skip_canary, skip_hooks, max_reparks }))?;
        conclude(app, &run.id, see_through(app, &run.id, &args.which.confirm, &signals), json)
    })
}

pub fn rate(config: Config, args: &Rate) -> Outcome {
    args.which.with(config, &format!("Set the rate to {} for", args.rate), |app, run, json| {
        output::finish(&app.replays.set_rate(&run.id, args.rate))?;
        report(app, &run.id, json).map(drop)
    })
}
