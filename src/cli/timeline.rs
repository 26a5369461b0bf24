//! `timeline`: the incident in order, as Markdown or JSON.

use super::period::{PeriodStart, parse_start};
use crate::cli::prelude::*;
use crate::parks::Selection;
use crate::replay::LedgerHealth;
use crate::runtime::Job;

#[derive(Debug, clap::Args)]
pub struct TimelineArgs {
    /// Where the timeline begins
    #[arg(long, value_name = "start|2h|TIMESTAMP", default_value = "24h", value_parser = parse_start)]
    from: PeriodStart,
    /// Only the causes that have each of these words in their error or their topic's name
    #[arg(long = "match", value_name = "WORDS")]
    words: Option<String>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub fn run(options: &Options, args: &TimelineArgs) -> Outcome {
    let config = load(options, None)?;
    config.require_pipeline().map_err(Failure::usage)?;
    let app = discover_and_start(config, &Watch { ledger: true, metrics: true, ..Watch::default() })?;
    let runs = app.replays.list();
    // The timeline itself names each topic that cannot be read.
    output::wait_for(&app.parks.read_to_end(Selection::default()))?;
    let ledger = match output::wait_for(&runs) {
        Ok(_) => app.ledger.health(),
        Err(error) => LedgerHealth::Broken(format!("{error:#}")),
    };
    let late = (ledger == LedgerHealth::Readable).then(|| output::wait_for(&app.replays.find_late_parks(None)));
    app.await_first_readings();
    let words = args.words.as_deref().unwrap_or_default();
    let mut timeline = app.timeline(args.from.0, words, &ledger, &mut Default::default(), &Job::default());
    if let Some(Err(error)) = late {
        timeline.note_unsearched_runs(&format!("{error:#}"));
    }
    output::report(&timeline, args.json)?;
    timeline.failure().map_or(Ok(()), |why| Err(Failure::source(format!("the timeline is not whole. {why}"))))
}
