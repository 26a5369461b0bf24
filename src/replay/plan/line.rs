//! One line of a plan, and how much it matters.

use super::is_missing_ledger;
use crate::edit::EditDiff;
use crate::runtime::prelude::*;

/// How much a line matters. A plan shows its lines in this order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum PlanLineKind {
    /// Why the plan cannot start.
    Refusal,
    /// What may do harm, or may be wrong.
    Risk,
    /// What the operator has to do, or could choose.
    Advice,
    /// What the operator's own edit changes.
    Edit,
    LeftOut,
    Routine,
}

impl PlanLineKind {
    pub fn sign(self) -> char {
        match self {
            Self::Refusal => '✗',
            Self::Risk => '▲',
            Self::Advice => '•',
            Self::LeftOut => '○',
            Self::Edit | Self::Routine => ' ',
        }
    }

    pub fn line(self, label: &'static str, text: impl Into<String>) -> PlanLine {
        PlanLine { kind: self, label, text: text.into(), diff: None }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct PlanLine {
    pub kind: PlanLineKind,
    /// Empty for a row of a table.
    pub label: &'static str,
    /// Untrusted.
    pub text: String,
    /// Shown under the line.
    #[serde(skip)]
    pub diff: Option<EditDiff>,
}

impl PlanLine {
    pub fn refusal(why: impl Into<String>) -> Self {
        PlanLineKind::Refusal.line("Refused", why)
    }

    pub fn is_missing_ledger(&self) -> bool {
        self.kind == PlanLineKind::Refusal && is_missing_ledger(&self.text)
    }

    /// The sign and the label, padded so that the texts of all lines start in one column.
    pub fn lead(&self) -> String {
        match self.label {
            "" => format!("{}  ", self.kind.sign()),
            label => format!("{} {label:<12}  ", self.kind.sign()),
        }
    }
}
