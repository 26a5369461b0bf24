//! What the guards and the pace go by. Another group's parks, which only ride on a run, hold none of its records back.

use std::time::Duration;

use super::evidence::Evidence;
use super::records::{Stage, TrackedBatch, TrackedRecord, Tracker};
use crate::replay::RecordState::{Reparked, Valueless};

impl Tracker {
    fn records(&self) -> impl Iterator<Item = &TrackedRecord> {
        self.batches.values().flat_map(|followed| followed.records.iter().flatten())
    }

    fn awaits_own(&self, followed: &TrackedBatch) -> bool {
        let is_awaited = |record: &TrackedRecord| record.is_own() && self.plan.is_pending(record.awaited.recorded);
        followed.lost.0 > 0 || followed.records.as_ref().is_none_or(|records| records.iter().any(is_awaited))
    }

    pub fn has_begun(&self) -> bool {
        self.begun
    }

    pub fn is_empty(&self) -> bool {
        self.batches.is_empty()
    }

    /// Whether the ledger lacks an outcome from the plan's own group.
    pub fn is_waiting(&self) -> bool {
        self.batches.values().any(|followed| self.awaits_own(followed))
    }

    /// Whether the outputs of batches from before are still to be read. Nothing new goes until they have been.
    pub fn is_catching_up(&self) -> bool {
        self.catching_up.is_some()
    }

    pub fn pending(&self) -> usize {
        self.batches.values().map(|followed| followed.records.as_ref().map_or(0, Vec::len)).sum()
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

    /// How many events of batches from `first` on have parked again, and have no value, that the ledger lacks.
    pub fn alarms(&self, first: u32) -> (u64, u64) {
        let count = |alarm: fn(&Evidence) -> bool, state| {
            let seen = self.evidence.values().filter(|evidence| evidence.batch >= first && alarm(evidence)).count();
            let records = self.batches.range(first..).flat_map(|(_, followed)| followed.records.iter().flatten());
            let recorded = records.filter(|record| record.is_own() && record.awaited.recorded == state);
            seen.saturating_sub(recorded.count()) as u64
        };
        (count(|evidence| evidence.has_parked(0), Reparked), count(|evidence| evidence.valueless, Valueless))
    }

    /// The longest that a follower's commit has stood still below a sent record. A consumer may drain one partition at a
    /// time, so it is not stalled while it gets on in another that has some.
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
        let records = self.batches.values_mut().flat_map(|followed| followed.records.iter_mut().flatten());
        records.for_each(|record| record.since = now);
    }

    pub fn consumer_moved(&self) -> bool {
        self.has_consumed
    }

    /// How long the outputs of a consumed record have gone unread.
    pub fn unread_for(&self, now: Duration) -> Duration {
        self.goals.front().filter(|_| !self.is_catching_up()).map_or(Duration::ZERO, |goal| now - goal.at)
    }
}
