//! `replay pause`, `resume`, `abort` and `rate`, on anyone's run.

use super::common::{WriteArgs, find_run, start_app};
use super::follow::{RunFollower, Signals};
use crate::cli::prelude::*;
use crate::replay::{Overruled, Replays, RunSummary};

#[derive(Debug, clap::Args)]
struct SteerArgs {
    /// The run's id, or the start of it
    id: String,
    #[command(flatten)]
    write: WriteArgs,
}

#[derive(Debug, clap::Args)]
pub struct HaltArgs {
    #[command(flatten)]
    run: SteerArgs,
    /// Why, for the audit trail
    #[arg(long, default_value = "", hide_default_value = true)]
    note: String,
}

#[derive(Debug, clap::Args)]
pub struct ResumeArgs {
    #[command(flatten)]
    run: SteerArgs,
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
pub struct RateArgs {
    #[command(flatten)]
    run: SteerArgs,
    /// Records a second; 0 is no cap
    rate: u32,
}

impl SteerArgs {
    /// Finds the run, shows it, asks whether to `verb` it, and then does `work`.
    fn steer(&self, config: Config, verb: &str, work: impl Fn(&mut RunFollower, &RunSummary) -> Outcome) -> Outcome {
        self.write.confirm.check(&config)?;
        let app = start_app(config, false)?;
        let run = find_run(&app, &self.id)?;
        output::note(format!("{}.", run.headline()));
        run.why.iter().for_each(|why| output::note(format!("Why: {why}.")));
        if !self.write.confirm.ask(app.config(), &format!("{verb} {}, which sends to {}", run.id, run.target()))? {
            return Ok(());
        }
        let mut follower = RunFollower { app: &app, args: &self.write, reported: Vec::new() };
        let outcome = work(&mut follower, &run);
        if self.write.json {
            output::json(&json!({ "runs": follower.reported }))?;
        }
        outcome
    }
}

/// Pauses or aborts a run, as `request` does.
pub fn halt(config: Config, args: &HaltArgs, verb: &str, request: fn(&Replays, &str, String) -> Task<()>) -> Outcome {
    args.run.steer(config, verb, |follower, run| {
        let signals = Signals::catch()?;
        output::wait_for(&request(&follower.app.replays, &run.id, args.note.clone()))?;
        let followed = follower.follow(&run.id, &signals);
        follower.report(&run.id).and(followed)
    })
}

pub fn resume(mut config: Config, args: &ResumeArgs) -> Outcome {
    config.require_pipeline().map_err(Failure::usage)?;
    config.replay.review_canary = args.run.write.confirm.is_interactive();
    let ResumeArgs { skip_canary, skip_hooks, max_reparks, .. } = *args;
    args.run.steer(config, "Resume", |follower, run| {
        let (replays, signals) = (&follower.app.replays, Signals::catch()?);
        if let Some(rate) = args.rate.filter(|_| !run.over) {
            output::wait_for(&replays.set_rate(&run.id, rate))?;
        }
        output::wait_for(&replays.resume(&run.id, Overruled { skip_canary, skip_hooks, max_reparks }))?;
        follower.follow_to_end(&run.id, &signals)
    })
}

pub fn rate(config: Config, args: &RateArgs) -> Outcome {
    args.run.steer(config, &format!("Set the rate to {} for", args.rate), |follower, run| {
        output::wait_for(&follower.app.replays.set_rate(&run.id, args.rate))?;
        follower.report(&run.id).map(drop)
    })
}
