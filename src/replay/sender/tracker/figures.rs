//! What the guards, the pace and a proof's rules ask of the tracker. Another group's parks hold none of a run's records
//! back.

use super::Evidence;
use super::records::{Stage, TrackedBatch, TrackedRecord, Tracker};
use crate::replay::RecordState::{NoOutput, NothingDue, Reparked, Unknown, Valueless};
use crate::replay::sender::Arrival;
use crate::runtime::prelude::*;

impl Tracker {
    fn records(&self) -> impl Iterator<Item = &TrackedRecord> {
        self.batches.values().flat_map(|tracked| tracked.records.iter().flatten())
    }

    fn awaits_own(&self, tracked: &TrackedBatch) -> bool {
        let is_awaited = |record: &TrackedRecord| record.is_own() && self.plan.is_pending(record.awaited.recorded);
        tracked.lost.0 > 0 || tracked.records.as_ref().is_none_or(|records| records.iter().any(is_awaited))
    }

    pub fn is_empty(&self) -> bool {
        self.batches.is_empty()
    }

    /// Whether the ledger lacks an outcome from the plan's own group.
    pub fn is_waiting(&self) -> bool {
        self.batches.values().any(|tracked| self.awaits_own(tracked))
    }

    /// Whether the outputs of batches from before are still to be read. Nothing new goes until they have been.
    pub fn is_catching_up(&self) -> bool {
        self.catching_up.is_some()
    }

    pub fn pending(&self) -> usize {
        self.batches.values().map(|tracked| tracked.records.as_ref().map_or(0, Vec::len)).sum()
    }

    pub fn unconsumed(&self, follower: u8) -> usize {
        self.records().filter(|record| record.awaited.follower == follower && record.stage == Stage::Unconsumed).count()
    }

    pub fn retrying(&self) -> usize {
        self.records().filter(|record| record.stage == Stage::Retrying).count()
    }

    /// Whether this hold has seen the consumer honour a partial pass.
    pub fn is_flag_honoured(&self) -> bool {
        self.flag_honoured
    }

    /// Whether a record that asked for a partial pass got a full one.
    pub fn is_flag_ignored(&self) -> bool {
        self.flag_ignored
    }

    /// How many events parked again, and how many lack their value, in the batches from `first` on. It leaves out those
    /// that the ledger already has.
    pub fn unrecorded_failures(&self, first: u32) -> (u64, u64) {
        if !self.has_failures {
            return (0, 0);
        }
        let count = |has_failed: fn(&Evidence) -> bool, state| {
            let seen =
                self.evidence.values().filter(|evidence| evidence.batch >= first && has_failed(evidence)).count();
            let records = self.batches.range(first..).flat_map(|(_, tracked)| tracked.records.iter().flatten());
            let recorded = records.filter(|record| record.is_own() && record.awaited.recorded == state);
            seen.saturating_sub(recorded.count()) as u64
        };
        (count(|evidence| evidence.has_parked(0), Reparked), count(|evidence| evidence.valueless, Valueless))
    }

    /// The longest that a follower's commit has stood still below a sent record. A consumer may drain one partition at a
    /// time, so it is not stalled while it makes progress in another partition with records of the run.
    pub fn stalled_for(&self, follower: u8, now: Duration) -> Duration {
        let own = self.waiting.iter().filter(|((of, ..), _)| *of == follower);
        let moved_at = self.moved_at.get(&follower).copied().unwrap_or_default();
        own.map(|(_, waiting)| now - waiting.since.max(moved_at)).max().unwrap_or_default()
    }

    /// The consumer is not to blame for time in which it could not work.
    pub fn forgive_stalls(&mut self, now: Duration) {
        self.waiting.clear();
        self.goals.iter_mut().for_each(|goal| goal.at = now);
        self.consumer.forgive();
        let records = self.batches.values_mut().flat_map(|tracked| tracked.records.iter_mut().flatten());
        records.for_each(|record| record.since = now);
    }

    pub fn consumer_moved(&self) -> bool {
        self.has_consumed
    }

    /// How long the outputs of a consumed record have gone unread.
    pub fn unread_for(&self, now: Duration) -> Duration {
        self.goals.front().filter(|_| !self.is_catching_up()).map_or(Duration::ZERO, |goal| now - goal.at)
    }

    /// The partial records that have settled without an output, and that `judge_silent` has not had.
    pub fn silent(&self) -> Vec<Arrival> {
        if !self.has_partial {
            return Vec::new();
        }
        let is_new = |arrival: &&Arrival| self.evidence.get(&arrival.identity).is_some_and(|it| !it.silence_judged);
        self.records().filter(|it| is_silent(it)).map(|it| &it.awaited.arrival).filter(is_new).cloned().collect()
    }

    /// Takes those of the silent records that the consumer may have dropped, and so are `unknown`.
    pub fn judge_silent(&mut self, dropped: &HashSet<Identity>, why: &'static str) {
        let records = self.batches.values_mut().flat_map(|tracked| tracked.records.iter_mut().flatten());
        for record in records.filter(|record| is_silent(record)) {
            let identity = record.awaited.arrival.identity;
            self.evidence.entry(identity).and_modify(|evidence| evidence.silence_judged = true);
            if dropped.contains(&identity) {
                record.stage = Stage::Settled(Unknown, Some(why));
            }
        }
    }
}

/// A partial record that gave no output may have been due none, or the consumer may have dropped it without a park.
fn is_silent(record: &TrackedRecord) -> bool {
    record.awaited.arrival.partial && matches!(record.stage, Stage::Settled(NoOutput | NothingDue, _))
}
