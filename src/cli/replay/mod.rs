//! `parkwatch replay`: starting, steering and auditing runs without the dashboard.

mod common;
mod dismiss;
mod edit;
mod follow;
mod sheet;
mod show;
mod start;
mod steer;

use super::backfill;
use crate::cli::prelude::*;
use crate::replay::Replays;

pub use common::WriteArgs;
pub use follow::Signals;
pub use sheet::print_sheet;
pub use start::{RunArgs, confirm_and_run};

#[derive(Debug, clap::Subcommand)]
pub enum ReplayCommand {
    /// Plan a replay of waiting parks, ask, send each once, and follow it to its outcome
    #[command(after_long_help = include_str!("../help/replay-start.txt"))]
    Start(start::StartArgs),
    #[command(after_long_help = include_str!("../help/replay-start.txt"))]
    Backfill(backfill::BackfillArgs),
    /// List the runs, dismissals and skips in the ledger
    #[command(after_long_help = include_str!("../help/replay-list.txt"))]
    List {
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Show a run's audit trail, or its records
    #[command(after_long_help = include_str!("../help/replay-show.txt"))]
    Show(show::ShowArgs),
    /// Pause anyone's run after its batch in flight
    #[command(after_long_help = include_str!("../help/replay-steer.txt"))]
    Pause(steer::HaltArgs),
    /// Take over a paused or interrupted run, and carry on
    #[command(after_long_help = include_str!("../help/replay-resume.txt"))]
    Resume(steer::ResumeArgs),
    /// End anyone's run. The parks that it has not sent wait again
    #[command(after_long_help = include_str!("../help/replay-steer.txt"))]
    Abort(steer::HaltArgs),
    /// Change the rate cap of anyone's run
    #[command(after_long_help = include_str!("../help/replay-steer.txt"))]
    Rate(steer::RateArgs),
    /// Mark parks as never to be replayed, or undo that
    #[command(after_long_help = include_str!("../help/replay-dismiss.txt"))]
    Dismiss(dismiss::DismissArgs),
}

pub fn run(options: &Options, command: ReplayCommand) -> Outcome {
    let config = load(options, None)?;
    config.require_cluster().map_err(Failure::usage)?;
    match command {
        ReplayCommand::Start(args) => start::run(config, &args),
        ReplayCommand::Backfill(args) => backfill::run(config, args),
        ReplayCommand::List { json } => show::list(config, json),
        ReplayCommand::Show(args) => show::show(config, &args),
        ReplayCommand::Pause(args) => steer::halt(config, &args, "Pause", Replays::pause),
        ReplayCommand::Abort(args) => steer::halt(config, &args, "Abort", Replays::abort),
        ReplayCommand::Resume(args) => steer::resume(config, &args),
        ReplayCommand::Rate(args) => steer::rate(config, &args),
        ReplayCommand::Dismiss(args) => dismiss::run(config, &args),
    }
}
