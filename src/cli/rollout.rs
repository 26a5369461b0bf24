//! `parkwatch rollout`: the Rollout view's content, as text or JSON.

use super::period::{PeriodArgs, require_events};
use crate::cli::prelude::*;
use crate::vendors::ROLLOUT_PRESET;

pub fn run(options: &Options, args: &PeriodArgs) -> Outcome {
    let mut config = load(options, Some(ROLLOUT_PRESET))?;
    config.pipelines.retain(|pipeline| pipeline.preset == ROLLOUT_PRESET);
    if !config.has_rollout() {
        let sources = format!("-b HOST:PORT with the {ROLLOUT_PRESET} preset, or --metrics URL");
        return Err(Failure::usage(format!("nothing to watch: give {sources}")));
    }
    let watch = Watch { metrics: true, lag: config.metrics.is_set(), ..Watch::default() };
    let (app, snapshot) = args.watch(config, watch)?;
    let rollout = args.rollout(&snapshot, app.config());
    output::report(&rollout, args.json)?;
    match rollout.metrics.and_then(|fleet| Some((fleet.is_stale(), fleet.trouble()?))) {
        Some((true, why)) => return Err(Failure::source(format!("cannot read the metrics: {why}"))),
        Some((false, why)) => output::note(format!("parkwatch: a scrape failed: {why}")),
        None => {}
    }
    require_events(&snapshot)
}
