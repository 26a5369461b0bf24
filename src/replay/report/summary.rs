//! How a run stands: its state, its figures, and what the operator can do next.

use crate::edit::EditSpec;
use crate::replay::RecordState::{self, *};
use crate::replay::sender::Ending;
use crate::replay::{Counts, DoneWhen, Guard, Run, SendError, Who};
use crate::runtime::prelude::*;

/// How far the hosts' clocks may differ before a live run is shown as interrupted. Nothing is decided by it.
const CLOCK_SLACK: Millis = 5000;
const AWAITS_PROOF: &str = "proof of what its last batch delivered. Those records stay held, and it goes on by itself once \
                            the target's replicas are in sync";
const AWAITS_PROXY: &str = "proof of what its last batch delivered, which went through a proxy. Those records stay held, and \
                            it goes on by itself once `proxy_wait` has passed and the target's replicas are in sync";
const COPIES: &str = "copies";
/// What a record that has been sent is doing.
pub const AWAITING_CONSUMER: &str = "awaiting the consumer";
/// How far back the batches go that the pace is measured over.
const PACE_WINDOW: Millis = 10_000;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, strum::IntoStaticStr)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum RunState {
    #[default]
    Running,
    /// Its holder has been silent for longer than its lease, or no process ever claimed it.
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
        self.into()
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

/// A way past the guard that paused a run, other than mending the cause.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Overrule {
    Canary,
    Reparks,
    Hooks,
    Budget,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct RunSummary {
    pub id: String,
    pub state: RunState,
    pub pipeline: String,
    /// `parks`, `staged parks`, `copies`, `partial backfill` or `full backfill`.
    pub kind: &'static str,
    pub planned: u64,
    /// Every record that reached the target, whatever became of it.
    pub sent: u64,
    /// Every record that the consumer is known to have read.
    pub consumed: u64,
    pub confirmed: u64,
    pub reparked: u64,
    pub no_output: u64,
    pub unknown: u64,
    pub failed: u64,
    pub copied: u64,
    pub doubled: u64,
    /// How many records are in each state now.
    pub records: Counts,
    /// By group, the states of other groups' parks of the events that it sends.
    pub other_groups: BTreeMap<String, Counts>,
    /// The records that ended as the plan hoped: confirmed, or consumed where no more can be known.
    #[serde(skip)]
    pub succeeded: u64,
    /// The most records that it may send a second. 0 is no cap.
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
    /// Whether they go to a share group, so that none is ever seen to be consumed.
    #[serde(skip)]
    pub share_group: bool,
    /// Whether a record that is `consumed` has yet to settle.
    #[serde(skip)]
    pub awaits_outputs: bool,
    #[serde(skip)]
    pub backfill: bool,
    pub dlq_topic: String,
    pub targets: Vec<String>,
    /// The group whose commits settle its parks. `None` for copies, which settle none.
    pub settled_by: Option<String>,
    pub edit: Option<EditSpec>,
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
        let unsent = counts.of(&[Planned, InFlight]) as f64;
        Self {
            id: run.id.clone(),
            state,
            pipeline: plan.pipeline.clone(),
            kind: match &plan.backfill {
                Some(backfill) if backfill.partial => "partial backfill",
                Some(_) => "full backfill",
                None if plan.is_copy() => COPIES,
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
            copied: counts[Copied],
            doubled: run.doubled,
            records: counts,
            other_groups: other_groups(run),
            succeeded: run.succeeded(),
            rate: run.rate,
            pace,
            seconds_left: pace.filter(|pace| *pace > 0.0).map(|pace| (unsent / pace).ceil() as u64),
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
            waiting_for: (run.awaits_proof && run.holder.is_some()).then_some(
                match run.earlier_proxy_wait.or(run.proxy_wait) {
                    Some(_) => AWAITS_PROXY,
                    None => AWAITS_PROOF,
                },
            ),
            guard: pause.and_then(|pause| pause.guard),
            canary_failed: run.canary_failed && run.canary.is_some(),
            in_canary: run.canary.is_some() && !run.is_over(),
            over: run.is_over(),
            staged: plan.is_staged(),
            ends_as_consumed: plan.is_staged() || matches!(plan.proof, DoneWhen::NoPark { blind: true, .. }),
            share_group: plan.share_group,
            awaits_outputs: plan.is_pending(Consumed),
            backfill: plan.backfill.is_some(),
            dlq_topic: plan.dlq.topic.clone(),
            targets: plan.targets.clone(),
            edit: plan.edit.clone(),
            settled_by: (!plan.is_copy()).then(|| plan.reader().into()),
            cluster: plan.cluster.clone(),
            selection: plan.selection.clone(),
            note: run.note.clone(),
        }
    }

    /// Such as "r-7f3a0c11 is running. 903 planned, 702 sent: 640 confirmed, 62 awaiting the consumer".
    pub fn headline(&self) -> String {
        format!("{} is {}. {}", self.id, self.state.label(), self.figures())
    }

    /// The headline's second sentence.
    pub fn figures(&self) -> String {
        let figure = |(state, n): (RecordState, u64)| match state {
            Sent if self.staged => format!("{} staged and not consumed", count(n)),
            Sent if self.share_group => format!("{} watched for a new park", count(n)),
            Copied => format!("{} copied, whose parks keep waiting", count(n)),
            Sent => format!("{} {AWAITING_CONSUMER}", count(n)),
            _ => format!("{} {}", count(n), state.label()),
        };
        let mut states: Vec<_> = self.records.iter().filter(|(state, _)| *state != Planned).map(figure).collect();
        states.extend((self.doubled > 0).then(|| format!("{} DOUBLED", count(self.doubled))));
        let mut figures = format!("{} planned, {} sent", count(self.planned), count(self.sent));
        if !states.is_empty() {
            figures += &format!(": {}", states.join(", "));
        }
        for (group, parks) in &self.other_groups {
            figures += &format!("; in {}: {}", text::clean(group), parks.iter().map(figure).join(", "));
        }
        figures
    }

    pub fn is_copy(&self) -> bool {
        self.kind == COPIES
    }

    /// Such as "orders parks".
    pub fn what(&self) -> String {
        format!("{} {}", self.pipeline, self.kind)
    }

    pub fn target(&self) -> String {
        format!("{} on {}", self.targets.join(", "), self.cluster)
    }

    pub fn holder_process(&self) -> Option<String> {
        self.holder.as_ref().map(|who| format!("{who}, process {}", who.pid))
    }

    /// The label that `why` goes under.
    pub fn why_label(&self) -> &'static str {
        if self.state == RunState::Paused { "Paused" } else { "Ended" }
    }

    /// Such as "100/s" and "2s left", while both are known.
    pub fn pace_and_time_left(&self) -> Option<[String; 2]> {
        let (pace, seconds) = self.pace.zip(self.seconds_left)?;
        Some([format!("{}/s", text::compact(pace)), format!("{} left", text::age(seconds as i64 * 1000))])
    }

    pub fn overrule(&self) -> Option<Overrule> {
        match self.guard {
            Some(Guard::Reparks) => Some(Overrule::Reparks),
            Some(Guard::Hook) => Some(Overrule::Hooks),
            Some(Guard::Outcomes) => Some(Overrule::Budget),
            _ => (self.canary_failed && self.state == RunState::Paused).then_some(Overrule::Canary),
        }
    }

    /// The states whose parks are left for the operator to replay or dismiss.
    pub fn leftovers(&self) -> Vec<RecordState> {
        let states = [Reparked, NoOutput, Unknown, Failed].into_iter().chain(self.over.then_some(Planned));
        states.filter(|state| self.records[*state] > 0 && !self.backfill).collect()
    }

    /// The question to ask if the run has paused for a person to look at its canary.
    pub fn review_question(&self) -> Option<String> {
        let rest = plural(self.records[Planned], if self.backfill { "event" } else { "record" });
        (self.guard == Some(Guard::Review)).then(|| format!("Send the other {rest} to {}", self.target()))
    }

    /// Why the run is not done, and the command to give next. `None` only if it is done.
    pub fn why_not_done(&self) -> Option<String> {
        let (id, why) = (&self.id, self.why.as_deref().map(text::clean));
        Some(match (self.state, why) {
            (RunState::Done, _) => return None,
            (RunState::Paused, why) => {
                format!("paused: {}.\nTo carry on: parkwatch replay resume {id}", why.unwrap_or_default())
            }
            (RunState::Incomplete, _) if self.share_group && self.unknown == self.planned && self.doubled == 0 => {
                format!(
                    "every record was sent, but a share group's outcomes cannot be learnt.\nOnce you have checked them: \
                 parkwatch replay dismiss --run {id} --state unknown --note WHY"
                )
            }
            (RunState::Incomplete, _) => {
                format!("not every record got through; `parkwatch replay show {id} --records` lists them")
            }
            (state, Some(why)) => format!("the run is {}: {why}", state.label()),
            (state, None) => format!("the run is {}", state.label()),
        })
    }
}

/// Why this process no longer holds a run. `None` if the run finished, paused or was aborted.
pub fn why_hold_was_lost(ending: &Result<Ending, SendError>) -> Option<String> {
    Some(match ending {
        Ok(Ending::AtRest) => return None,
        Ok(Ending::Held(run)) => format!("nothing was sent from here: the run is {run}"),
        Ok(Ending::Deposed) => "this process stood still for too long, so another one took the run over".into(),
        Err(error) => format!("{error}; the run keeps its records"),
    })
}

fn other_groups(run: &Run) -> BTreeMap<String, Counts> {
    let followers = run.plan.followers();
    let mut counts = vec![Counts::default(); followers.len()];
    for rider in run.slots.riding() {
        counts.get_mut(rider.follower as usize).into_iter().for_each(|counts| counts[rider.state] += 1);
    }
    let groups = followers.into_iter().map(|follower| follower.group).zip(counts);
    groups.filter(|(_, counts)| *counts != Counts::default()).collect()
}

/// Records sent a second over the present holder's last batches, by that holder's own clock.
fn pace(run: &Run) -> Option<f64> {
    let holder = run.holder.as_ref()?;
    let (_, last_at, before_last) = *run.batches.last()?;
    let (until, sent) = if run.in_flight().is_some() { (last_at, before_last) } else { (holder.heard_at, run.sent) };
    let own =
        run.batches.iter().rev().take_while(|(offset, at, _)| *offset > holder.claim && until - at <= PACE_WINDOW);
    let (_, since, before) = own.last().filter(|(_, since, _)| until - since >= 500)?;
    Some((sent - before) as f64 * 1000.0 / (until - since) as f64)
}

#[cfg(test)]
mod tests {
    use super::RunState::*;
    use super::*;

    #[test]
    fn only_a_run_that_is_done_has_nothing_to_explain() {
        let why = |state| RunSummary { id: "r-1".into(), state, ..RunSummary::default() }.why_not_done();
        assert_eq!(why(Done), None);
        assert!([Running, Interrupted, Aborted, Incomplete].map(why).iter().all(Option::is_some));
        assert!(why(Paused).unwrap().ends_with("parkwatch replay resume r-1"));
    }

    #[test]
    fn each_guard_has_its_own_way_on() {
        let paused = |guard, canary_failed| RunSummary { state: Paused, guard, canary_failed, ..RunSummary::default() };
        assert_eq!(paused(Some(Guard::Reparks), true).overrule(), Some(Overrule::Reparks));
        assert_eq!(paused(None, true).overrule(), Some(Overrule::Canary));
        assert_eq!(paused(Some(Guard::Review), false).overrule(), None);
        assert!(paused(Some(Guard::Review), false).review_question().is_some());
        assert_eq!(paused(Some(Guard::Canary), true).review_question(), None);
    }

    #[test]
    fn unsent_records_are_left_over_only_once_the_run_is_over() {
        let mut run = RunSummary::default();
        (run.records[Planned], run.records[Sent], run.records[Failed]) = (1, 1, 1);
        assert_eq!(run.leftovers(), [Failed]);
        assert_eq!(RunSummary { over: true, ..run.clone() }.leftovers(), [Failed, Planned]);
        assert_eq!(RunSummary { backfill: true, ..run }.leftovers(), []);
    }
}
