//! `replay list` and `replay show`.

use super::common::{discover_for, find_run, start_app};
use crate::cli::cleanup;
use crate::cli::prelude::*;
use crate::replay::report::RunList;
use crate::replay::{RecordRow, RecordState, RunSummary};

#[derive(Debug, clap::Args)]
pub struct ShowArgs {
    /// The id of a run, a dismissal or a skip, or the start of a run's
    id: String,
    /// List the records in these states, or in all
    #[arg(long, value_name = "STATE", value_delimiter = ',', num_args = 0..=1)]
    records: Option<Vec<RecordState>>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub fn list(config: Config, as_json: bool) -> Outcome {
    let app = start_app(config, false)?;
    discover_for(&app, &output::wait_for(&app.replays.list())?)?;
    find_late_parks(&app, None);
    let runs = output::wait_for(&app.replays.list())?;
    output::report(
        &RunList { runs, dismissals: app.replays.dismissals(), skips: app.skips.list(), now: now() },
        as_json,
    )
}

pub fn show(config: Config, args: &ShowArgs) -> Outcome {
    let app = start_app(config, false)?;
    // This also reads the ledger, which the dismissals and the skips come from.
    let run = find_run(&app, &args.id);
    if let Some(dismissal) = app.replays.dismissals().iter().find(|dismissal| dismissal.id == args.id) {
        return output::report(dismissal, args.json);
    }
    if let Some(skip) = app.skips.list().iter().find(|skip| skip.id == args.id) {
        return output::report(skip, args.json);
    }
    let run = run?;
    find_late_parks(&app, Some(&run.id));
    if let Some(states) = &args.records {
        return show_records(&app, &run, if states.is_empty() { RecordState::ALL } else { states }, args.json);
    }
    let audit = output::wait_for(&app.replays.audit(&run.id))?;
    let cleanup = cleanup::so_far(&app, &run, "");
    match args.json {
        true => output::json(&cleanup.add_to_json(json!(audit))),
        false => output::print(cleanup.add_to_text(audit.text(), "\n\n")),
    }
}

fn show_records(app: &App, run: &RunSummary, states: &[RecordState], as_json: bool) -> Outcome {
    let records = output::wait_for(&app.replays.records(&run.id, states, usize::MAX))?;
    if run.backfill {
        let (listed, all) = (count(records.len() as u64), count(run.records.of(states)));
        output::note(format!("A backfill lists only its exceptions: {listed} of {all}."));
    }
    let row = |it: &RecordRow| vec![it.origin.clone(), it.state.label().into(), it.why.clone().unwrap_or_default()];
    match as_json {
        true => output::json(&json!({ "records": records })),
        false => output::print(text::table(&["ORIGIN", "STATE", "WHY"], records.iter().map(row))),
    }
}

/// Counts late parks against one run or all recent ones, and says so if that cannot be done.
fn find_late_parks(app: &App, id: Option<&str>) {
    if let Err(error) = output::wait_for(&app.replays.find_late_parks(id)) {
        output::note(format!("Parks that came after their run had ended are not counted: {error:#}."));
    }
}
