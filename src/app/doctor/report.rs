//! What `doctor` found.

use std::fmt::Display;

use crate::runtime::Report;
use crate::runtime::prelude::*;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "lowercase")]
pub enum Condition {
    Ok,
    /// Not tested, since something that it needs has failed.
    Skipped,
    /// A figure will be unknown, or a guard blind.
    Warning,
    /// Replays would be refused.
    #[strum(serialize = "NOT READY")]
    NotReady,
    /// A source cannot be read.
    #[strum(serialize = "FAILED")]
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
    pub(super) fn new(subject: impl Into<String>, state: Condition, detail: impl Display) -> Self {
        Self { subject: subject.into(), state, detail: format!("{detail:#}") }
    }

    pub(super) fn of(subject: impl Into<String>, result: Result<String, impl Display>) -> Self {
        match result {
            Ok(seen) => Self::new(subject, Condition::Ok, seen),
            Err(fault) => Self::new(subject, Condition::Failed, fault),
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
        let row = |check: &Diagnosis| vec![check.state.to_string(), check.subject.clone(), check.detail.clone()];
        text::table(&["STATE", "CHECK", "DETAIL"], self.checks.iter().map(row))
    }
}
