//! What is reported about a loop, live or predicted. These types are also the JSON of `parkwatch loops`.

use jiff::Timestamp;

use crate::runtime::prelude::*;
use crate::vendors::posthog::event::Change;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, strum::IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Certainty {
    Likely,
    Possible,
}

impl Certainty {
    pub fn word(self) -> &'static str {
        self.into()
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

fn verb(change: Change) -> &'static str {
    if change == Change::Added { "adds" } else { "removes" }
}

/// One workflow's change, which triggers the next workflow.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct LoopStep {
    pub from: Workflow,
    pub to: Workflow,
    pub change: Change,
    /// `None` for whatever tag a template makes.
    pub tag: Option<String>,
    pub basis: Basis,
    /// Who takes the change back, so that it can happen again.
    pub undone_by: Option<Workflow>,
}

impl LoopStep {
    /// `adds vip`
    pub fn action(&self) -> String {
        format!("{} {}", verb(self.change), self.tag.as_deref().unwrap_or("a templated tag"))
    }

    /// `from definitions; undone by Downgrade`
    pub fn grounds(&self) -> String {
        let basis = if self.basis == Basis::Definitions { "from definitions" } else { "inferred from timing" };
        self.undone_by.as_ref().map_or_else(|| basis.into(), |by| format!("{basis}; undone by {}", by.label()))
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Explanation {
    pub steps: Vec<LoopStep>,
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

    pub fn advice(&self) -> String {
        let name = self.switch_off.label();
        match (self.breaks_it, self.basis()) {
            (true, Basis::Definitions) => format!("Switch off {name} to break it."),
            (true, Basis::Timing) => format!("Switch off {name}: by the timing, that should break it."),
            (false, _) => format!("It may take more than one: switch off {name}, then look again."),
        }
    }

    pub fn basis(&self) -> Basis {
        if self.steps.iter().all(|step| step.basis == Basis::Definitions) { Basis::Definitions } else { Basis::Timing }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct TagChange {
    pub change: Change,
    pub tag: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct WorkflowRun {
    pub workflow: Workflow,
    pub changes: Vec<TagChange>,
}

/// How a cycle comes to repeat on one account. Workflows and tags that cannot affect it are left out.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct ExampleRun {
    pub starting_tags: Vec<String>,
    /// One edit, which may change several tags.
    pub first_change: Vec<TagChange>,
    /// A filter on `actor_type` keeps a person from starting it with that edit.
    #[serde(skip)]
    pub needs_workflow: bool,
    pub runs: Vec<WorkflowRun>,
    /// After the last run, the tags and the waiting runs are as they were before the run at this place in `runs`.
    pub repeats_from: usize,
    /// More runs are waiting than before, so later laps are longer than the one shown.
    pub grows: bool,
}

impl ExampleRun {
    const RUNS_SHOWN: usize = 100;

    /// A label and a sentence for the start, for each run, and for the repeat.
    pub fn lines(&self) -> Vec<(String, String)> {
        let tags = if self.starting_tags.is_empty() { "no tags".into() } else { self.starting_tags.join(", ") };
        let who = if self.needs_workflow { "A workflow" } else { "Someone" };
        let start = format!("An account has {tags}. {who} {}.", describe_changes(&self.first_change));
        let mut lines = vec![("Start".into(), start)];
        for (run, number) in self.runs.iter().take(Self::RUNS_SHOWN).zip(1..) {
            lines.push((
                format!("Run {number}"),
                format!("{} {}", run.workflow.label(), describe_changes(&run.changes)),
            ));
        }
        if self.runs.len() > Self::RUNS_SHOWN {
            lines.push((String::new(), format!("and {} more", count((self.runs.len() - Self::RUNS_SHOWN) as u64))));
        }
        let number = self.repeats_from + 1;
        let then = if self.grows {
            format!("The tags are as before run {number}, and more runs wait. It never ends.")
        } else {
            format!("The tags and the waiting runs are as before run {number}. It repeats.")
        };
        lines.push(("Then".into(), then));
        lines
    }
}

/// `adds vip, removes trial`
fn describe_changes(changes: &[TagChange]) -> String {
    let each = changes.iter().map(|one| format!("{} {}", verb(one.change), one.tag)).join(", ");
    if changes.is_empty() { "changes nothing".into() } else { each }
}

/// Workflows that could keep each other running, by their definitions.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Cycle {
    pub team: Option<u32>,
    pub workflows: Vec<String>,
    pub certainty: Certainty,
    /// Those of `workflows` that are not switched on yet.
    pub drafts: Vec<String>,
    /// What makes it `likely`.
    pub example: Option<ExampleRun>,
    #[serde(flatten)]
    pub explanation: Explanation,
}

impl Cycle {
    /// Whether the steps show all of it, and not one of several cycles among its workflows.
    pub fn is_drawn_whole(&self) -> bool {
        self.explanation.steps.len() >= self.workflows.len()
    }

    /// What the steps alone do not say.
    pub fn remarks(&self) -> Vec<String> {
        let mut remarks = Vec::new();
        if self.certainty == Certainty::Possible {
            let needs = "It may need a template, a filter, a branch, a delay or a second cycle.";
            remarks.push(format!("No run was found that repeats. {needs}"));
        }
        if !self.is_drawn_whole() {
            let all = text::plural(self.workflows.len() as u64, "workflow");
            remarks.push(format!("This is one of several cycles among {all}."));
        }
        if !self.drafts.is_empty() {
            let drafts = text::plural(self.drafts.len() as u64, "draft");
            remarks.push(format!("It waits for {drafts} to be switched on."));
        }
        remarks
    }
}

/// Workflows that were seen going round.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct LiveLoop {
    pub team: u32,
    pub workflows: Vec<String>,
    pub accounts: usize,
    /// The team has more accounts with repeated changes than there is room for, so `accounts` is a lower bound.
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
    pub caught: Vec<LoopingAccount>,
    /// The latest changes to the first account in `caught`, oldest first.
    pub timeline: Vec<TimelineEntry>,
    /// Laps on all accounts over the last window, oldest first.
    #[serde(skip)]
    pub pace: Vec<u64>,
}

impl LiveLoop {
    /// Names the loop from one report to the next.
    pub fn key(&self) -> String {
        format!("{}/{}", self.team, self.workflows.first().map_or("", String::as_str))
    }

    /// `31 laps in 4m`
    pub fn describe_laps(&self) -> String {
        let span = self.last_lap.as_millisecond() - self.since.as_millisecond();
        format!("{} in {}", text::plural(self.laps, "lap"), text::age(span))
    }

    /// `12s ago`
    pub fn describe_last_lap(&self, now: Millis) -> String {
        format!("{} ago", text::age(now - self.last_lap.as_millisecond()))
    }

    pub fn describe_accounts(&self) -> String {
        let at_least = if self.accounts_capped { "at least " } else { "" };
        format!("{at_least}{}", text::plural(self.accounts as u64, "account"))
    }

    pub fn is_run_of(&self, cycle: &Cycle) -> bool {
        self.predicted.is_some()
            && cycle.team.is_none_or(|team| team == self.team)
            && self.workflows.iter().any(|id| cycle.workflows.binary_search(id).is_ok())
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct LoopingAccount {
    pub account_id: String,
    pub name: Option<String>,
    pub laps: u64,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct TimelineEntry {
    pub time: Timestamp,
    pub workflow: Workflow,
    pub change: Change,
    pub tag: String,
}

pub(super) fn timestamp(time: Millis) -> Timestamp {
    Timestamp::from_millisecond(time).unwrap_or_default()
}
