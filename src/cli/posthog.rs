//! `parkwatch loops`: live loops, predicted cycles and bulk tagging, as text or JSON.

use crate::cli::period::{PeriodArgs, WatchedPeriod, require_events, require_flows_file};
use crate::cli::prelude::*;
use crate::vendors::posthog::loops::load::origin;

pub const ABOUT: &str = "Show PostHog's workflow loops: those that are running, and those that could";

pub fn run(options: &Options, mut args: PeriodArgs) -> Outcome {
    let mut config = load(options, Some(ImpliedPreset::Named("posthog")))?;
    config.rollouts.clear();
    if config.busy_topic().is_none() {
        if origin(&config.loops).is_none() || args.from.is_some() {
            let why = "nothing to look for loops in: give -b HOST:PORT and --preset posthog, or --flows FILE";
            return Err(Failure::usage(why));
        }
        args.duration = Some(Duration::ZERO);
    }
    let WatchedPeriod { app, snapshot, .. } =
        args.watch(config, Watch { flows: true, events: true, ..Watch::default() })?;
    app.stop();
    require_flows_file(&snapshot, app.config())?;
    let loops = snapshot.loops();
    output::report(&loops, args.json)?;
    require_events(&snapshot)?;
    loops.caveats().iter().for_each(|caveat| output::note(format!("parkwatch: {caveat}")));
    loops.unreadable().for_each(output::note);
    Ok(())
}
