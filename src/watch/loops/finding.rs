//! What is reported about a loop, live or predicted. These types are also the JSON of `parkwatch loops`.

use jiff::Timestamp;
use serde::Serialize;

use crate::formats::posthog::event::Change;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Certainty {
    Likely,
    Possible,
}

impl Certainty {
    pub fn word(self) -> &'static str {
        match self {
            Self::Likely => "likely",
            Self::Possible => "possible",
        }
    }
}

/// What a claim rests on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Basis {
    Definitions,
    Timing,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Workflow {
    pub id: String,
    pub name: Option<String>,
}

impl Workflow {
    pub fn label(&self) -> &str {
        self.name.as_deref().unwrap_or(&self.id)
    }
}

/// One workflow's change, which triggers the next workflow.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Step {
    pub from: Workflow,
    pub to: Workflow,
    pub change: Change,
    /// `None` for whatever tag a template makes.
    pub tag: Option<String>,
    pub basis: Basis,
    /// Who takes the change back, so that it can happen again.
    pub undone_by: Option<Workflow>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Explanation {
    pub steps: Vec<Step>,
    /// The workflow to switch off, or to start with if `breaks_it` is false.
    pub switch_off: Workflow,
    /// False where no single workflow was found to lie on every cycle.
    pub breaks_it: bool,
    pub link: String,
}

impl Explanation {
    /// `Tag VIP → Downgrade → Tag VIP`, with `;` before a step that does not follow on.
    pub fn route(&self) -> String {
        let mut route = String::new();
        let mut at = None;
        for step in &self.steps {
            if at != Some(&step.from) {
                route += if at.is_some() { "; " } else { "" };
                route += step.from.label();
            }
            route += " → ";
            route += step.to.label();
            at = Some(&step.to);
        }
        route
    }

    pub fn basis(&self) -> Basis {
        if self.steps.iter().all(|step| step.basis == Basis::Definitions) { Basis::Definitions } else { Basis::Timing }
    }
}

/// Workflows that could keep each other running, by their definitions.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Cycle {
    pub team: Option<u32>,
    pub workflows: Vec<String>,
    pub certainty: Certainty,
    /// Those of `workflows` that are not switched on yet.
    pub drafts: Vec<String>,
    #[serde(flatten)]
    pub explanation: Explanation,
}

impl Cycle {
    /// Whether the steps show all of it, and not one cycle of a tangle.
    pub fn is_drawn_whole(&self) -> bool {
        self.explanation.steps.len() >= self.workflows.len()
    }
}

/// Workflows that were seen going round.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Live {
    pub team: u32,
    pub workflows: Vec<String>,
    pub accounts: usize,
    /// More accounts were caught than the detector has room for, so `accounts` is a lower bound.
    pub accounts_capped: bool,
    /// On the account that has gone round most often.
    pub laps: u64,
    pub laps_per_minute: Option<f64>,
    pub since: Timestamp,
    pub last_lap: Timestamp,
    /// Set if the definitions predict this loop, which is then not listed as a cycle too.
    pub predicted: Option<Certainty>,
    #[serde(flatten)]
    pub explanation: Explanation,
    /// The accounts with the most laps.
    pub caught: Vec<Caught>,
    /// The latest changes to the first account in `caught`, oldest first.
    pub timeline: Vec<Moment>,
    /// Laps on all accounts over the last window, oldest first.
    #[serde(skip)]
    pub pace: Vec<u64>,
}

impl Live {
    /// Names the loop from one report to the next.
    pub fn key(&self) -> String {
        format!("{}/{}", self.team, self.workflows.first().map_or("", String::as_str))
    }

    pub fn is_run_of(&self, cycle: &Cycle) -> bool {
        self.predicted.is_some()
            && cycle.team.is_none_or(|team| team == self.team)
            && self.workflows.iter().any(|id| cycle.workflows.binary_search(id).is_ok())
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Caught {
    pub account_id: String,
    pub name: Option<String>,
    pub laps: u64,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Moment {
    pub time: Timestamp,
    pub workflow: Workflow,
    pub change: Change,
    pub tag: String,
}
