//! What `doctor` found.

use crate::runtime::Report;
use crate::runtime::prelude::*;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Condition {
    Ok,
    /// Not tested, since something that it needs has failed.
    Skipped,
    /// A figure will be unknown, or a guard blind.
    Warning,
    /// Replays would be refused.
    NotReady,
    /// A source cannot be read.
    Failed,
}

#[derive(Serialize)]
pub struct Diagnosis {
    /// What was seen and, unless all is well, the remedy.
    pub detail: String,
    pub state: Condition,
    pub subject: String,
}

impl Diagnosis {
    pub(super) fn new(subject: impl Into<String>, state: Condition, detail: impl std::fmt::Display) -> Self {
        Self { subject: subject.into(), state, detail: format!("{detail:#}") }
    }

    pub(super) fn of(
        subject: impl Into<String>,
        result: Result<String, impl std::fmt::Display>,
        otherwise: Condition,
    ) -> Self {
        match result {
            Ok(seen) => Self::new(subject, Condition::Ok, seen),
            Err(fault) => Self::new(subject, otherwise, fault),
        }
    }
}

#[derive(Serialize)]
pub struct Checkup {
    checks: Vec<Diagnosis>,
    ok: bool,
}

impl Checkup {
    pub(super) fn new(checks: Vec<Diagnosis>) -> Self {
        Self { ok: checks.iter().all(|check| check.state < Condition::NotReady), checks }
    }

    /// The worst state among the checks that failed, and a sentence on them.
    pub fn failure(&self) -> Option<(Condition, String)> {
        let failed: Vec<_> = self.checks.iter().filter(|check| check.state >= Condition::NotReady).collect();
        let Diagnosis { detail, state, subject } = failed.iter().rev().max_by_key(|check| check.state)?;
        Some((*state, format!("{} failed, such as {subject}: {detail}", text::plural(failed.len() as u64, "check"))))
    }
}

impl Report for Checkup {
    fn text(&self) -> String {
        let rows = self.checks.iter().map(|check| {
            let state = match check.state {
                Condition::Ok => "ok",
                Condition::Skipped => "skipped",
                Condition::Warning => "warning",
                Condition::NotReady => "NOT READY",
                Condition::Failed => "FAILED",
            };
            vec![state.into(), check.subject.clone(), check.detail.clone()]
        });
        text::table(&["STATE", "CHECK", "DETAIL"], rows)
    }
}
