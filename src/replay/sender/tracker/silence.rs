//! A partial record that gave no output may have been due none, or the consumer may have dropped it without a park.

use std::collections::HashSet;

use super::records::{Stage, TrackedRecord, Tracker};
use crate::record::Identity;
use crate::replay::RecordState::{NoOutput, NothingDue, Unknown};
use crate::replay::sender::Arrival;

fn is_silent(record: &TrackedRecord) -> bool {
    record.awaited.arrival.partial && matches!(record.stage, Stage::Settled(NoOutput | NothingDue, _))
}

impl Tracker {
    /// The partial records that have settled without an output, and that `judge_silent` has not had.
    pub fn silent(&self) -> Vec<Arrival> {
        let records = self.batches.values().flat_map(|followed| followed.records.iter().flatten());
        let is_new = |arrival: &&Arrival| self.evidence.get(&arrival.identity).is_some_and(|it| !it.silence_judged);
        records
            .filter(|record| is_silent(record))
            .map(|record| &record.awaited.arrival)
            .filter(is_new)
            .cloned()
            .collect()
    }

    /// Takes those of the silent records that the consumer may have dropped, and so are `unknown`.
    pub fn judge_silent(&mut self, dropped: &HashSet<Identity>, why: &'static str) {
        let records = self.batches.values_mut().flat_map(|followed| followed.records.iter_mut().flatten());
        for record in records.filter(|record| is_silent(record)) {
            let identity = record.awaited.arrival.identity;
            self.evidence.entry(identity).and_modify(|evidence| evidence.silence_judged = true);
            if dropped.contains(&identity) {
                record.stage = Stage::Settled(Unknown, Some(why));
            }
        }
    }
}
