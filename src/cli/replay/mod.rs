//! `parkwatch replay`: starting, steering and auditing runs without the dashboard.

mod dismiss;
mod follow;
mod show;
mod start;
mod steer;

use super::{Failure, Outcome, output};
use crate::app::{App, Config, Options, Watch};
use crate::parks::Selection;
use crate::record::text;
use crate::replay::{Omissions, ParkChoice, RecordState, RunSummary};

pub use show::table;

#[derive(Debug, clap::Subcommand)]
pub enum ReplayCommand {
    /// Plan a replay of waiting parks, ask, send each once, and follow it to its outcome
    Start(start::StartArgs),
    /// Send raw events through the consumer again
    Backfill(start::BackfillArgs),
    /// List the runs in the ledger
    List(show::List),
    /// Show a run's audit trail, or its records
    Show(show::Show),
    /// Pause anyone's run after its batch in flight
    Pause(steer::HaltArgs),
    /// Take over a paused or interrupted run, and carry on
    Resume(steer::Resume),
    /// End anyone's run. The parks that it has not sent wait again
    Abort(steer::HaltArgs),
    /// Change the rate cap of anyone's run
    Rate(steer::Rate),
    /// Mark parks as never to be replayed, or undo that
    Dismiss(dismiss::DismissArgs),
}

pub fn run(options: &Options, command: ReplayCommand) -> Outcome {
    let config = super::load(options, None)?;
    config.require_cluster().map_err(Failure::usage)?;
    match command {
        ReplayCommand::Start(args) => start::parks(config, &args),
        ReplayCommand::Backfill(args) => start::backfill(config, &args),
        ReplayCommand::List(args) => show::list(config, &args),
        ReplayCommand::Show(args) => show::show(config, &args),
        ReplayCommand::Pause(args) => steer::halt(config, &args, false),
        ReplayCommand::Abort(args) => steer::halt(config, &args, true),
        ReplayCommand::Resume(args) => steer::resume(config, &args),
        ReplayCommand::Rate(args) => steer::rate(config, &args),
        ReplayCommand::Dismiss(args) => dismiss::run(config, &args),
    }
}

/// Which parks a command is about.
#[derive(Debug, clap::Args)]
struct ParkArgs {
    /// Only the parks that match
    #[arg(long, value_name = "FILTER")]
    filter: Option<String>,
    /// Only the parks of the events that this run left over
    #[arg(long, value_name = "ID", conflicts_with = "filter")]
    run: Option<String>,
    /// With --run, the states to take
    #[arg(long, value_name = "STATE", value_delimiter = ',', requires = "run")]
    #[arg(default_value = "planned,reparked,no-output,unknown,failed")]
    state: Vec<RecordState>,
}

impl ParkArgs {
    fn subject(&self) -> Outcome<ParkChoice> {
        Ok(match &self.run {
            Some(id) => ParkChoice::Run { id: id.clone(), states: self.state.clone() },
            None => ParkChoice::Parks(Selection::matching(None, super::parks::parse_filter(self.filter.as_deref())?)),
        })
    }
}

fn start_engine(config: Config, parks: bool) -> Outcome<App> {
    if parks {
        config.require_pipeline().map_err(Failure::usage)?;
    }
    Ok(App::start(config, &Watch { ledger: true, parks, ..Watch::default() })?)
}

/// The run that has this id, or whose id alone starts so.
fn find(app: &App, id: &str) -> Outcome<RunSummary> {
    let runs = output::finish(&app.replays.list())?;
    let mut matching = runs.into_iter().filter(|run| id.len() > 3 && run.id.starts_with(id));
    match (matching.next(), matching.next()) {
        (Some(run), None) => Ok(run),
        (Some(_), Some(_)) => Err(Failure::usage(format!("several runs start with `{id}`; give more of the id"))),
        (None, _) => Err(Failure::usage(format!("the ledger has no run `{id}`; `parkwatch replay list` shows them"))),
    }
}

/// Counts late parks against one run or all recent ones, and says so if that cannot be done.
fn find_late_parks(app: &App, id: Option<&str>) {
    if let Err(error) = output::finish(&app.replays.find_late_parks(id)) {
        output::note(format!("Parks that came after their run had ended are not counted: {error:#}."));
    }
}

/// Labelled lines under a headline, and what is left out.
fn describe(headline: &str, lines: &[(&str, String)], left_out: &Omissions) -> String {
    let left_out = left_out.iter().map(|left| {
        let (name, count) = (left.reason.name(), text::count(left.count));
        let examples =
            if left.examples.is_empty() { String::new() } else { format!(" (such as {})", left.examples.join(", ")) };
        let remedy = if left.doubt { format!(". --include {name} sends them") } else { String::new() };
        ("Left out", format!("{count} {name}: {}{examples}{remedy}", left.why))
    });
    let lines =
        lines.iter().cloned().chain(left_out).map(|(label, text)| format!("\n  {label:<13} {}", text::clean(&text)));
    format!("{headline}{}", String::from_iter(lines))
}
