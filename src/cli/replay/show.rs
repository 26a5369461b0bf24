//! `replay list` and `replay show`.

use serde_json::json;

use super::{find, find_late_parks, start_engine};
use crate::app::Config;
use crate::cli::{Outcome, output};
use crate::record::text::{self, count, plural};
use crate::replay::{Dismissal, RecordState, RunSummary};
use crate::runtime::now;

#[derive(Debug, clap::Args)]
pub struct List {
    /// Print JSON
    #[arg(long)]
    json: bool,
}

#[derive(Debug, clap::Args)]
pub struct Show {
    /// The id of a run or a dismissal, or the start of a run's
    id: String,
    /// List the records in these states, or in all
    #[arg(long, value_name = "STATE", value_delimiter = ',', num_args = 0..=1)]
    records: Option<Vec<RecordState>>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub fn list(config: Config, args: &List) -> Outcome {
    let app = start_engine(config, false)?;
    output::finish(&app.replays.list())?;
    find_late_parks(&app, None);
    let (runs, dismissals) = (output::finish(&app.replays.list())?, app.replays.dismissals());
    if args.json {
        return output::json(&json!({"runs": runs, "dismissals": dismissals}));
    }
    let dismissals: Vec<_> = dismissals.iter().rev().map(dismissal).collect();
    output::print([table(&runs), dismissals.join("\n")].join("\n\n").trim_end())
}

/// A row for each run, and under them why any is paused.
pub fn table(runs: &[RunSummary]) -> String {
    if runs.is_empty() {
        return "No replays yet.".into();
    }
    let row = |run: &RunSummary| {
        let done =
            if run.ends_as_consumed { format!("{} consumed", count(run.succeeded)) } else { count(run.confirmed) };
        let left = run
            .pace
            .zip(run.seconds_left)
            .map(|(pace, left)| format!("{}/s, {} left", text::compact(pace), text::age(left as i64 * 1000)));
        let figures =
            [count(run.planned), count(run.sent), done, count(run.reparked), text::age(now() - run.planned_at)];
        let names = [run.id.clone(), run.state.label().into(), format!("{} {}", run.pipeline, run.kind)];
        names.into_iter().chain(figures).chain([run.by.to_string(), left.unwrap_or_default()]).collect()
    };
    let headings = ["ID", "STATE", "WHAT", ">PLANNED", ">SENT", ">CONFIRMED", ">RE-PARKED", ">AGE", "BY", ""];
    let pauses = runs
        .iter()
        .filter_map(|run| Some(format!("\n{} is {}: {}.", run.id, run.state.label(), text::clean(run.why.as_ref()?))));
    let waits = runs.iter().filter_map(|run| Some(format!("\n{} is waiting for {}.", run.id, run.waiting_for?)));
    output::table(&headings, runs.iter().map(row)) + &String::from_iter(pauses.chain(waits))
}

fn dismissal(it: &Dismissal) -> String {
    let (verb, note) = (if it.undo { "restored" } else { "dismissed" }, if it.note.is_empty() { "" } else { ": " });
    let line = format!(
        "{}  {}  {} {verb} {} of {}{note}{}",
        it.id,
        text::time(it.at),
        it.by,
        plural(it.parks, "park"),
        it.dlq.topic,
        it.note
    );
    text::clean(&line).into_owned()
}

pub fn show(config: Config, args: &Show) -> Outcome {
    let app = start_engine(config, false)?;
    let run = find(&app, &args.id);
    if let Some(found) = app.replays.dismissals().iter().find(|dismissal| dismissal.id == args.id) {
        return if args.json { output::json(found) } else { output::print(dismissal(found)) };
    }
    let run = run?;
    find_late_parks(&app, Some(&run.id));
    if let Some(states) = &args.records {
        let states = if states.is_empty() { &RecordState::ALL[..] } else { states };
        let records = output::finish(&app.replays.records(&run.id, states, usize::MAX))?;
        if run.backfill {
            output::note(format!(
                "A backfill lists only its exceptions: {} of {}.",
                count(records.len() as u64),
                count(run.records.of(states))
            ));
        }
        let row = |record: &crate::replay::RecordRow| {
            vec![record.origin.clone(), record.state.label().into(), record.why.clone().unwrap_or_default()]
        };
        return match args.json {
            true => output::json(&json!({ "records": records })),
            false => output::print(output::table(&["ORIGIN", "STATE", "WHY"], records.iter().map(row))),
        };
    }
    let audit = output::finish(&app.replays.audit(&run.id))?;
    let cleanup = output::finish(&app.replays.cleanup(&run.id)).unwrap_or_else(|error| {
        output::note(format!("The duplicate rows cannot be counted now: {error:#}"));
        None
    });
    let cleanup = cleanup.filter(|_| run.sent > 0);
    if args.json {
        let mut value = json!(audit);
        value["cleanup"] = json!(cleanup);
        return output::json(&value);
    }
    output::print(
        [Some(audit.text()), cleanup.map(|cleanup| cleanup.text())]
            .into_iter()
            .flatten()
            .collect::<Vec<_>>()
            .join("\n\n"),
    )
}
