//! What a plan shows of its edit. None of this goes to the ledger.

use super::PlanLine;
use super::PlanLineKind::{Edit, Risk, Routine};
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

    /// The first diff follows the edit. The others come last, so that they push nothing out of sight.
    pub(super) fn lines(&self) -> Vec<PlanLine> {
        let mut lines = vec![Edit.line("Your edit", self.spec.describe()), Edit.line("Records", self.figures())];
        if self.failed > 0 {
            let error = self.first_error.as_ref().map(|it| format!(". The first error: {}", text::shorten(it, 300)));
            let records = plural(self.failed, "record");
            lines.push(
                Risk.line("Edit fails", format!("on {records}, which will not be sent{}", error.unwrap_or_default())),
            );
        }
        if self.changed == 0 && self.unchanged > 0 {
            lines.push(Risk.line("No change", "your edit changes none of the records that would be sent"));
        }
        lines.extend(self.samples.iter().enumerate().map(|(at, EditSample { park, diff })| {
            let kind = if at == 0 { Edit } else { Routine };
            PlanLine { diff: Some(diff.clone()), ..kind.line("Sample", format!("the park at {park}")) }
        }));
        lines.push(
            Edit.line("Kept", "the ledger keeps the edit's text for ever, so put no secret or personal data in it"),
        );
        lines
    }
}
