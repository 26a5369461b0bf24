//! `parkwatch pipelines`: one row for each dead-letter topic.

use crate::app::{PipelineSort, PipelinesReport};
use crate::cli::prelude::*;
use crate::parks::Selection;

#[derive(Debug, clap::Args)]
pub struct PipelinesArgs {
    /// The order of the rows
    #[arg(long, value_name = "COLUMN", value_enum, default_value_t)]
    sort: PipelineSort,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub fn run(options: &Options, args: &PipelinesArgs) -> Outcome {
    let config = load(options, None)?;
    config.require_pipeline().map_err(Failure::usage)?;
    let app = discover_and_start(config, &Watch { ledger: true, ..Watch::default() })?;
    // A pipeline that is found from here on would have a row without figures.
    let pipelines = app.pipelines().all();
    let readiness = app.replays.readiness();
    let read = output::wait_for(&app.parks.read_to_end(Selection::default()));
    let readiness = output::wait_for(&readiness)?;
    let mut snapshot = Snapshot { parks: app.parks.summaries().into(), ..app.snapshot() };
    snapshot.replays.readiness = readiness.into();
    app.stop();
    output::report(&PipelinesReport::new(pipelines.iter(), &snapshot, app.config(), args.sort), args.json)?;
    read?.require_all().map_err(Failure::source)
}
