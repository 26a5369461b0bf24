//! The note under a finished backfill: the duplicate rows that it left, and the command that removes them.

use crate::replay::RunSummary;
use crate::tui::prelude::*;
use crate::vendors::Cleanup;

#[derive(Default)]
pub struct CleanupNote {
    has_asked: bool,
    counting: Option<Task<Option<Cleanup>>>,
    /// The advice, or why there is none.
    text: Option<Result<String, String>>,
}

impl CleanupNote {
    /// Counts the rows once, when `run` is over.
    pub fn follow(&mut self, run: &RunSummary, cx: &Cx) {
        if run.backfill && run.over && run.sent > 0 && !self.has_asked {
            (self.has_asked, self.counting) = (true, Some(cx.app.backfills.cleanup(&run.id)));
        }
        if let Some(answer) = self.counting.as_ref().and_then(Task::poll) {
            let answer = answer.map(|cleanup| cleanup.map(|cleanup| cleanup.text()));
            (self.text, self.counting) = (answer.map_err(|error| Cleanup::cannot_count(&error)).transpose(), None);
        }
    }

    pub fn advice(&self) -> Option<&String> {
        self.text.as_ref()?.as_ref().ok()
    }

    pub fn text(&self) -> Option<&String> {
        self.text.as_ref().map(|(Ok(text) | Err(text))| text)
    }
}
