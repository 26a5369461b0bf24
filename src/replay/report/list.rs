//! The ledger's runs, dismissals and skips, as lists.

use super::RunSummary;
use crate::replay::Dismissal;
use crate::replay::skip::SkipSummary;
use crate::runtime::Report;
use crate::runtime::prelude::*;

pub const NO_RUNS: &str = "No replays yet.";

pub struct RunList {
    pub runs: Vec<RunSummary>,
    /// Oldest first.
    pub dismissals: Vec<Dismissal>,
    /// Oldest first.
    pub skips: Vec<SkipSummary>,
    pub now: Millis,
}

impl Serialize for RunList {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serde_json::json!({"runs": self.runs, "dismissals": self.dismissals, "skips": self.skips}).serialize(serializer)
    }
}

impl Report for RunList {
    fn text(&self) -> String {
        let skips = self.skips.iter().rev().map(SkipSummary::line);
        let others = self.dismissals.iter().rev().map(Dismissal::text).chain(skips).join("\n");
        format!("{}\n\n{others}", run_table(&self.runs, self.now)).trim_end().into()
    }
}

/// A row for each run, and under them why any is paused or waiting.
pub fn run_table(runs: &[RunSummary], now: Millis) -> String {
    if runs.is_empty() {
        return NO_RUNS.into();
    }
    let headings = ["ID", "STATE", "WHAT", ">PLANNED", ">SENT", ">CONFIRMED", ">RE-PARKED", ">AGE", "BY", ""];
    let row = |run: &RunSummary| {
        let done = match () {
            () if run.share_group => text::UNKNOWN.into(),
            () if run.is_copy() => format!("{} copied", count(run.copied)),
            () if run.ends_as_consumed => format!("{} consumed", count(run.succeeded)),
            () => count(run.confirmed),
        };
        let names = [run.id.clone(), run.state.label().into(), run.what()];
        let figures = [count(run.planned), count(run.sent), done, count(run.reparked), text::age(now - run.planned_at)];
        let pace = run.pace_and_time_left().map(|both| both.join(", ")).unwrap_or_default();
        names.into_iter().chain(figures).chain([run.by.to_string(), pace]).collect()
    };
    let pauses = runs
        .iter()
        .filter_map(|run| Some(format!("\n{} is {}: {}.", run.id, run.state.label(), text::clean(run.why.as_ref()?))));
    let waits = runs.iter().filter_map(|run| Some(format!("\n{} is waiting for {}.", run.id, run.waiting_for?)));
    text::table(&headings, runs.iter().map(row)) + &String::from_iter(pauses.chain(waits))
}

impl Dismissal {
    /// Such as "Dismissed 3 parks".
    pub fn headline(&self) -> String {
        format!("{} {}", if self.undo { "Restored" } else { "Dismissed" }, plural(self.parks, "park"))
    }

    /// Such as "dismissed 3 parks of orders.dlq", to follow who did it.
    pub fn what(&self) -> String {
        format!("{} of {}", self.headline().to_lowercase(), self.dlq.topic)
    }
}

impl Report for Dismissal {
    fn text(&self) -> String {
        let note = if self.note.is_empty() { String::new() } else { format!(": {}", self.note) };
        text::clean(&format!("{}  {}  {} {}{note}", self.id, text::time(self.at), self.by, self.what())).into_owned()
    }
}
