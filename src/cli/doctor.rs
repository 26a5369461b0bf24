//! `doctor`: tests everything that a profile names.

use crate::app::Condition;
use crate::cli::prelude::*;

pub fn run(options: &Options, as_json: bool) -> Outcome {
    let config = load(options, None)?;
    if !config.has_rollout() {
        config.require_cluster().map_err(Failure::usage)?;
    }
    let watch = Watch { ledger: true, metrics: true, ..Watch::default() };
    let names_some = config.discovery.as_ref().is_some_and(|it| !it.named.is_empty() || it.dlq_topic.is_some());
    let app = if names_some { discover_and_start(config, &watch)? } else { App::start(config, &watch)? };
    let checkup = output::wait_for(&app.doctor())?;
    output::report(&checkup, as_json)?;
    match checkup.failure() {
        Some((Condition::Failed, summary)) => Err(Failure::source(summary)),
        Some((_, summary)) => Err(Failure::incomplete(summary)),
        None => Ok(()),
    }
}
