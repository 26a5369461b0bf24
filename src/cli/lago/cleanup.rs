//! What the report of a backfill adds: the duplicate rows that it left, and the command that removes them.

use crate::cli::prelude::*;
use crate::replay::RunSummary;
use crate::vendors::Cleanup;

/// Empty for a run that left nothing to clean up.
pub struct CleanupAdvice(Option<Cleanup>);

/// For a run that this command has followed.
pub fn after_run(app: &App, run: &RunSummary) -> CleanupAdvice {
    let remedy = format!(". `parkwatch replay show {}` tries again.", run.id);
    if run.over { so_far(app, run, &remedy) } else { CleanupAdvice(None) }
}

/// If the rows cannot be counted, prints why, followed by `remedy`.
pub fn so_far(app: &App, run: &RunSummary, remedy: &str) -> CleanupAdvice {
    let counted = if run.sent > 0 { output::wait_for(&app.backfills.cleanup(&run.id)) } else { Ok(None) };
    CleanupAdvice(counted.inspect_err(|error| output::note(Cleanup::cannot_count(error) + remedy)).unwrap_or_default())
}

impl CleanupAdvice {
    pub fn add_to_json(&self, mut run: Value) -> Value {
        run["cleanup"] = json!(self.0);
        run
    }

    pub fn add_to_text(&self, run: String, gap: &str) -> String {
        self.0.iter().fold(run, |run, cleanup| run + gap + &cleanup.text())
    }
}
