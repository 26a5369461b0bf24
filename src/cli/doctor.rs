//! `doctor`: tests everything that a profile names.

use super::{Failure, Outcome, output};
use crate::app::{App, Condition, Options, Watch};

#[derive(Debug, clap::Args)]
pub struct DoctorArgs {
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub fn run(args: &DoctorArgs, options: &Options) -> Outcome {
    let config = super::load(options, None)?;
    if !config.metrics.is_set() {
        config.require_cluster().map_err(Failure::usage)?;
    }
    let watch = Watch { ledger: true, metrics: true, ..Watch::default() };
    let checkup = output::wait_for(&App::start(config, &watch)?.doctor())?;
    output::report(&checkup, args.json)?;
    match checkup.failure() {
        Some((Condition::Failed, summary)) => Err(Failure::source(summary)),
        Some((_, summary)) => Err(Failure::incomplete(summary)),
        None => Ok(()),
    }
}
