//! A run as an operator reads it: its figures, its records and its audit trail.

use std::collections::BTreeMap;
use std::fmt::Write;

use serde::Serialize;

use super::RecordState::{self, *};
use super::{Counts, DoneWhen, Guard, Run, TrailStep, Who};
use crate::record::text::{self, count, plural};
use crate::record::{Millis, Position};

/// How far the hosts' clocks may differ before a live run is shown as interrupted. Nothing is decided by it.
const CLOCK_SLACK: Millis = 5000;
const AWAITS_PROOF: &str = "proof of what its last batch delivered. Those records stay held, and it goes on by itself once \
                            the target's replicas are in sync";
const RATE_OVER: Millis = 10_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum RunState {
    Running,
    /// Its holder has been silent for longer than its lease, or never came.
    Interrupted,
    Paused,
    Aborted,
    /// Every record ended as the plan hoped.
    Done,
    /// Every record is settled, and some did not.
    Incomplete,
}

impl RunState {
    pub fn label(self) -> &'static str {
        match self {
            Self::Running => "running",
            Self::Interrupted => "interrupted",
            Self::Paused => "paused",
            Self::Aborted => "aborted",
            Self::Done => "done",
            Self::Incomplete => "incomplete",
        }
    }

    pub fn of(run: &Run, now: Millis) -> Self {
        let silent_for = |since: Millis| now - since - CLOCK_SLACK;
        match &run.holder {
            _ if run.aborted => Self::Aborted,
            _ if run.finished && run.went_well() => Self::Done,
            _ if run.finished => Self::Incomplete,
            _ if run.pause.is_some() => Self::Paused,
            Some(holder) if silent_for(holder.heard_at) <= holder.lease.as_millis() as Millis => Self::Running,
            None if run.last_held.is_none() && silent_for(run.planned_at) <= 0 => Self::Running,
            _ => Self::Interrupted,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct RunSummary {
    pub id: String,
    pub state: RunState,
    pub pipeline: String,
    /// `parks`, `staged parks`, `partial backfill` or `full backfill`.
    pub kind: &'static str,
    pub planned: u64,
    /// Every record that reached the target, whatever became of it.
    pub sent: u64,
    /// Every record that the consumer is known to have come to.
    pub consumed: u64,
    pub confirmed: u64,
    pub reparked: u64,
    pub no_output: u64,
    pub unknown: u64,
    pub failed: u64,
    pub doubled: u64,
    /// How many records are in each state now.
    pub records: Counts,
    /// The states of other groups' parks that ride on its records, by group.
    pub other_groups: BTreeMap<String, Counts>,
    /// The records that ended as the plan hoped: confirmed, or consumed where no more can be known.
    #[serde(skip)]
    pub succeeded: u64,
    /// The cap. 0 is none.
    pub rate: u32,
    /// Records sent a second, lately. `None` unless it is running.
    pub pace: Option<f64>,
    pub seconds_left: Option<u64>,
    pub by: Who,
    #[serde(serialize_with = "as_time")]
    pub planned_at: Millis,
    pub holder: Option<Who>,
    /// Why it is paused or a guard ended it, and the guard that did it, unless a person did.
    pub why: Option<String>,
    pub guard: Option<Guard>,
    /// What its holder is waiting for, where that can take long.
    pub waiting_for: Option<&'static str>,
    /// Whether a canary has failed, and the operator may now overrule it.
    pub canary_failed: bool,
    #[serde(skip)]
    pub in_canary: bool,
    /// Whether nothing more can happen to it.
    #[serde(skip)]
    pub over: bool,
    #[serde(skip)]
    pub staged: bool,
    /// Whether its records can get no further than `consumed`.
    #[serde(skip)]
    pub ends_as_consumed: bool,
    /// Whether a record that is `consumed` has yet to settle.
    #[serde(skip)]
    pub awaits_outputs: bool,
    #[serde(skip)]
    pub backfill: bool,
    pub dlq_topic: String,
    pub targets: Vec<String>,
    pub cluster: String,
    pub selection: String,
    pub note: String,
}

fn as_time<S: serde::Serializer>(at: &Millis, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(&text::time(*at))
}

impl RunSummary {
    pub fn of(run: &Run, now: Millis) -> Self {
        let (state, counts, plan) = (RunState::of(run, now), run.counts, &run.plan);
        let pace = pace(run).filter(|_| state == RunState::Running);
        let pause = run.pause.as_ref().filter(|_| state == RunState::Paused);
        Self {
            id: run.id.clone(),
            state,
            pipeline: plan.pipeline.clone(),
            kind: match &plan.backfill {
                Some(backfill) if backfill.partial => "partial backfill",
                Some(_) => "full backfill",
                None if plan.is_staged() => "staged parks",
                None => "parks",
            },
            planned: plan.records,
            sent: run.sent,
            consumed: counts.of(&[Consumed, Confirmed, Reparked, NoOutput, NothingDue, Valueless]),
            confirmed: counts[Confirmed],
            reparked: counts[Reparked],
            no_output: counts.of(&[NoOutput, NothingDue]),
            unknown: counts[Unknown],
            failed: counts[Failed],
            doubled: run.doubled,
            records: counts,
            other_groups: other_groups(run),
            succeeded: run.succeeded(),
            rate: run.rate,
            pace,
            seconds_left: pace
                .filter(|pace| *pace > 0.0)
                .map(|pace| (counts.of(&[Planned, InFlight]) as f64 / pace).ceil() as u64),
            by: run.by.clone(),
            planned_at: run.planned_at,
            holder: run.holder.as_ref().map(|holder| holder.who.clone()),
            why: pause
                .map(|pause| match (pause.guard, pause.why.as_str()) {
                    (Some(_), why) => why.to_owned(),
                    (None, "") => format!("{} paused it", pause.by),
                    (None, why) => format!("{}: {why}", pause.by),
                })
                .or_else(|| run.ended_by_guard.clone()),
            waiting_for: (run.awaits_proof && run.holder.is_some()).then_some(AWAITS_PROOF),
            guard: pause.and_then(|pause| pause.guard),
            canary_failed: run.canary_failed && run.canary.is_some(),
            in_canary: run.canary.is_some() && !run.is_over(),
            over: run.is_over(),
            staged: plan.is_staged(),
            ends_as_consumed: plan.is_staged() || matches!(plan.proof, DoneWhen::NoPark { blind: true, .. }),
            awaits_outputs: plan.is_pending(Consumed),
            backfill: plan.backfill.is_some(),
            dlq_topic: plan.dlq.topic.clone(),
            targets: plan.targets.clone(),
            cluster: plan.cluster.clone(),
            selection: plan.selection.clone(),
            note: run.note.clone(),
        }
    }

    /// Such as "903 planned, 702 sent: 640 confirmed, 62 awaiting an outcome".
    pub fn figures(&self) -> String {
        let waiting = if self.staged { "staged and not consumed" } else { "awaiting the consumer" };
        let label = |state: RecordState| if state == Sent { waiting } else { state.label() };
        let states = self
            .records
            .iter()
            .filter(|(state, _)| *state != Planned)
            .map(|(state, n)| format!("{} {}", count(n), label(state)));
        let states: Vec<_> =
            states.chain((self.doubled > 0).then(|| format!("{} DOUBLED", count(self.doubled)))).collect();
        let rest = if states.is_empty() { String::new() } else { format!(": {}", states.join(", ")) };
        let other = |(group, parks): (&String, &Counts)| {
            let states: Vec<_> = parks.iter().map(|(state, n)| format!("{} {}", count(n), label(state))).collect();
            format!("; in {}: {}", text::clean(group), states.join(", "))
        };
        let others: String = self.other_groups.iter().map(other).collect();
        format!("{} planned, {} sent{rest}{others}", count(self.planned), count(self.sent))
    }
}

fn other_groups(run: &Run) -> BTreeMap<String, Counts> {
    let followers = run.plan.followers();
    let mut counts = vec![Counts::default(); followers.len()];
    for rider in &run.slots[run.sent_slots().len()..] {
        counts.get_mut(rider.follower as usize).into_iter().for_each(|counts| counts[rider.state] += 1);
    }
    let groups = followers.into_iter().map(|follower| follower.group).zip(counts);
    groups.filter(|(_, counts)| *counts != Counts::default()).collect()
}

/// By the present holder's own clock, over its last batches.
fn pace(run: &Run) -> Option<f64> {
    let holder = run.holder.as_ref()?;
    let (_, last_at, before_last) = *run.batches.last()?;
    let (until, sent) = if run.in_flight().is_some() { (last_at, before_last) } else { (holder.heard_at, run.sent) };
    let own = run.batches.iter().rev().take_while(|(offset, at, _)| *offset > holder.claim && until - at <= RATE_OVER);
    let (_, since, before) = own.last().filter(|(_, since, _)| until - since >= 500)?;
    Some((sent - before) as f64 * 1000.0 / (until - since) as f64)
}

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
    let slots = (0..).zip(&run.slots).filter(|(_, slot)| run.plan.backfill.is_none() && states.contains(&slot.state));
    let parks = slots.map(|(place, slot)| RecordRow {
        state: slot.state,
        origin: format!("{}:{}", run.plan.dlq.topic, slot.park),
        park: Some(slot.park),
        why: run.whys.get(&place).map(ToString::to_string),
    });
    let exceptions = run.exceptions.iter().filter(|mark| states.contains(&mark.state)).flat_map(|mark| {
        mark.origins.iter().map(|origin| RecordRow {
            state: mark.state,
            origin: origin.clone(),
            park: None,
            why: mark.why.clone(),
        })
    });
    parks.chain(exceptions)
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

#[derive(Clone, Debug, Serialize)]
pub struct TrailLine {
    pub time: String,
    #[serde(flatten)]
    pub step: TrailStep,
}

impl Audit {
    pub fn of(run: &Run, now: Millis) -> Self {
        let slots = run.whys.iter().filter(|_| run.plan.backfill.is_none());
        let slots = slots.filter_map(|(place, why)| Some((run.slots.get(*place as usize)?.state, &**why, 1)));
        let marks = run.exceptions.iter().filter_map(|mark| Some((mark.state, mark.why.as_deref()?, mark.records)));
        let mut explained = BTreeMap::new();
        slots.chain(marks).for_each(|(state, why, records)| *explained.entry((state, why)).or_default() += records);
        Self {
            summary: RunSummary::of(run, now),
            included: run.plan.included.clone(),
            explanations: explained
                .into_iter()
                .map(|((state, why), count)| StateReason { state, count, why: why.into() })
                .collect(),
            doubled_origins: run.doubled_origins.iter().cloned().collect(),
            trail: run.trail.iter().map(|step| TrailLine { time: text::time(step.at), step: step.clone() }).collect(),
        }
    }

    /// Fit to paste into an incident report.
    pub fn text(&self) -> String {
        let run = &self.summary;
        let mut lines = vec![
            ("Pipeline", format!("{} ({})", run.pipeline, run.kind)),
            ("Selection", run.selection.clone()),
            ("Target", format!("{} on {}", run.targets.join(", "), run.cluster)),
            ("Planned", format!("{} by {}", text::time(run.planned_at), run.by)),
            ("Note", run.note.clone()),
            ("Included", self.included.join(", ")),
            ("Holder", run.holder.as_ref().map(|who| format!("{who}, process {}", who.pid)).unwrap_or_default()),
            (if run.state == RunState::Paused { "Paused" } else { "Ended" }, run.why.clone().unwrap_or_default()),
            ("Waits for", run.waiting_for.unwrap_or_default().into()),
            ("Records", run.figures()),
        ];
        lines.extend(
            self.explanations
                .iter()
                .map(|it| ("", format!("{} {}: {}", plural(it.count, "record"), it.state.label(), it.why))),
        );
        lines.push(("Doubled", self.doubled_origins.join(", ")));
        let mut out = format!("Replay {}: {}\n\n", text::clean(&run.id), run.state.label());
        for (label, value) in lines.iter().filter(|(_, value)| !value.is_empty()) {
            let _ = writeln!(out, "{label:<10} {}", text::clean(value));
        }
        let who = |step: &TrailStep| text::clean(&step.by.to_string()).into_owned();
        let width = self.trail.iter().map(|line| who(&line.step).chars().count()).max().unwrap_or(0);
        for TrailLine { time, step } in &self.trail {
            let line = format!("{time}  {:<width$}  {:<8}  {}", who(step), step.action, text::clean(&step.detail));
            let _ = write!(out, "\n{}", line.trim_end());
        }
        out
    }
}
