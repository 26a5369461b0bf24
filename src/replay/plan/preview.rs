//! What a plan shows of its edit. None of this goes to the ledger.

use crate::edit::{EditDiff, EditSpec};
use crate::runtime::prelude::*;

/// The counts are of events.
#[derive(Clone, Debug, Default, Serialize)]
pub struct EditPreview {
    #[serde(flatten)]
    pub spec: EditSpec,
    /// Those that are sent.
    pub changed: u64,
    pub unchanged: u64,
    /// Those that the edit failed on, or made unsafe. Their parks keep waiting.
    pub failed: u64,
    /// The first few that change.
    pub samples: Vec<EditSample>,
    /// The program's own words on the first park that it failed on. They may quote the body.
    pub first_error: Option<String>,
}

#[derive(Clone, Debug, Serialize)]
pub struct EditSample {
    pub park: Position,
    #[serde(flatten)]
    pub diff: EditDiff,
}

impl EditPreview {
    pub const SAMPLES: usize = 3;

    /// Such as "12 change, 3 stay the same, 1 fails".
    pub fn figures(&self) -> String {
        let figure = |n, one, many| format!("{} {}", count(n), if n == 1 { one } else { many });
        let same = figure(self.unchanged, "stays the same", "stay the same");
        format!("{}, {same}, {}", figure(self.changed, "changes", "change"), figure(self.failed, "fails", "fail"))
    }

    pub(super) fn lines(&self) -> Vec<(&'static str, String)> {
        let kept = "the ledger keeps the edit's text for ever, so put no secret or personal data in it";
        let mut lines = vec![("Your edit", self.spec.describe()), ("Records", self.figures()), ("Kept", kept.into())];
        lines.extend(self.first_error.clone().map(|error| ("First error", error)));
        lines
    }
}
