//! A run in detail: its records, why they are in their states, and who did what.

use super::RunSummary;
use crate::edit::EditSpec;
use crate::replay::{RecordState, Run, TrailStep};
use crate::runtime::Report;
use crate::runtime::prelude::*;

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct RecordRow {
    pub state: RecordState,
    /// What its `parkwatch-origin` header says.
    pub origin: String,
    /// Its park, where it has one.
    pub park: Option<Position>,
    pub why: Option<String>,
}

/// A run's records in some states. A backfill lists only its exceptions.
pub fn records<'a>(run: &'a Run, states: &'a [RecordState]) -> impl Iterator<Item = RecordRow> + 'a {
    let slots = run.slots.iter().filter(|slot| run.plan.backfill.is_none() && states.contains(&slot.state));
    let parks = slots.map(|slot| RecordRow {
        state: slot.state,
        origin: format!("{}:{}", run.plan.dlq.topic, slot.park),
        park: Some(slot.park),
        why: run.whys.get(&slot.place).map(ToString::to_string),
    });
    let exceptions = run.exceptions.iter().filter(|mark| states.contains(&mark.state));
    let origins = exceptions.flat_map(|mark| mark.origins.iter().cloned().map(move |origin| (mark, origin)));
    parks.chain(origins.map(|(mark, origin)| RecordRow {
        state: mark.state,
        origin,
        park: None,
        why: mark.why.clone(),
    }))
}

/// Who did what, where, when and why.
#[derive(Clone, Debug, Serialize)]
pub struct Audit {
    #[serde(flatten)]
    pub summary: RunSummary,
    pub included: Vec<String>,
    /// How many records have each explanation.
    pub explanations: Vec<StateReason>,
    pub doubled_origins: Vec<String>,
    pub trail: Vec<TrailLine>,
}

#[derive(Clone, Debug, Serialize)]
pub struct StateReason {
    pub state: RecordState,
    pub count: u64,
    pub why: String,
}

impl StateReason {
    fn text(&self) -> String {
        format!("{} {}: {}", plural(self.count, "record"), self.state.label(), self.why)
    }
}

#[derive(Clone, Debug, Serialize)]
pub struct TrailLine {
    pub time: String,
    #[serde(flatten)]
    pub step: TrailStep,
}

impl Audit {
    /// How many staged records the closing text lists.
    pub const STAGED_LISTED: usize = 20;

    pub fn of(run: &Run, now: Millis) -> Self {
        let slots = run.whys.iter().filter(|_| run.plan.backfill.is_none());
        let slots = slots.filter_map(|(place, why)| Some((run.slots.state(*place)?, &**why, 1)));
        let marks = run.exceptions.iter().filter_map(|mark| Some((mark.state, mark.why.as_deref()?, mark.records)));
        let mut explained = BTreeMap::new();
        slots.chain(marks).for_each(|(state, why, records)| *explained.entry((state, why)).or_default() += records);
        let reason = |((state, why), count): ((_, &str), _)| StateReason { state, count, why: why.into() };
        Self {
            summary: RunSummary::of(run, now),
            included: run.plan.included.clone(),
            explanations: explained.into_iter().map(reason).collect(),
            doubled_origins: run.doubled_origins.iter().cloned().collect(),
            trail: run.trail.iter().map(|step| TrailLine { time: text::time(step.at), step: step.clone() }).collect(),
        }
    }

    /// What a command prints when it has stopped following the run. `staged` is the first of its staged records.
    pub fn closing_text(&self, staged: &[RecordRow]) -> String {
        let run = &self.summary;
        let mut lines = vec![format!("{}.", run.headline())];
        lines.extend(self.explanations.iter().map(|reason| format!("  {}", reason.text())));
        if !staged.is_empty() {
            lines.push("Staged and not consumed, so the worker's next start delivers them:".into());
            lines.extend(staged.iter().map(|record| format!("  {}", record.origin)));
            if run.records[RecordState::Sent] > Self::STAGED_LISTED as u64 {
                lines.push(format!("  and more: `parkwatch replay show {} --records sent`", run.id));
            }
        }
        lines.iter().map(|line| text::clean(line)).join("\n")
    }
}

impl Report for Audit {
    /// Fit to paste into an incident report.
    fn text(&self) -> String {
        let run = &self.summary;
        let mut facts = vec![
            ("Pipeline", format!("{} ({})", run.pipeline, run.kind)),
            ("Selection", run.selection.clone()),
            ("Target", run.target()),
            ("Settled by", run.settled_by.clone().unwrap_or("nobody: these are copies".into())),
            ("Edit", run.edit.as_ref().map(EditSpec::describe).unwrap_or_default()),
            ("Planned", format!("{} by {}", text::time(run.planned_at), run.by)),
            ("Note", run.note.clone()),
            ("Included", self.included.join(", ")),
            ("Run by", run.holder_process().unwrap_or_default()),
            (run.why_label(), run.why.clone().unwrap_or_default()),
            ("Waits for", run.waiting_for.unwrap_or_default().into()),
            ("Records", run.figures()),
        ];
        facts.extend(self.explanations.iter().map(|reason| ("", reason.text())));
        facts.push(("Doubled", self.doubled_origins.join(", ")));
        let mut out = format!("Replay {}: {}\n\n", text::clean(&run.id), run.state.label());
        for (label, value) in facts.iter().filter(|(_, value)| !value.is_empty()) {
            out += &format!("{label:<10} {}\n", text::clean(value));
        }
        let who = |step: &TrailStep| text::clean(&step.by.to_string()).into_owned();
        let width = self.trail.iter().map(|line| who(&line.step).chars().count()).max().unwrap_or(0);
        for TrailLine { time, step } in &self.trail {
            let line = format!("\n{time}  {:<width$}  {:<8}  {}", who(step), step.action, text::clean(&step.detail));
            out += line.trim_end();
        }
        out
    }
}
