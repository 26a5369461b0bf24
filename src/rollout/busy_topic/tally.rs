//! What becomes of each record of the busy topic: it is shown to the observer, and counted for the rollout.

use crate::record::text::age;
use crate::rollout::sampling::Coverage;
use crate::rollout::share::{Split, recent};
use crate::rollout::wire::{TeamIds, Wire, WireReport};
use crate::runtime::prelude::*;

/// More than a few missed answers from the broker.
const SILENCE: Millis = 10_000;

/// Knows the records' format. It parses each record once, both for the rollout and for findings of its own.
pub trait Observer: Send + 'static {
    type Findings: Send + Sync;

    /// Says where the record names its team. `weight` is the number of records that it stands for in a sample.
    fn observe<'a>(&mut self, record: &'a Record, weight: f64, now: Millis) -> TeamIds<'a>;

    /// Whether something was seen since the last `findings` that should be published early.
    fn has_news(&self) -> bool;

    /// Forgets what is too old to matter. A read of the past never calls this.
    fn expire(&mut self, now: Millis);

    fn findings(&mut self, now: Millis) -> Self::Findings;
}

/// An observer's findings, with the reading that they rest on.
#[derive(Debug)]
pub struct Observed<F> {
    pub topic: BusyTopicReport,
    pub findings: F,
}

#[derive(Clone, Debug, Default)]
pub struct BusyTopicReport {
    pub wire: WireReport,
    pub coverage: Coverage,
    /// Records that retention took before they were read. They also count against the coverage.
    pub expired: u64,
    /// Where the watch starts.
    pub since: Millis,
    /// When the broker last said where the topic ends.
    pub as_of: Millis,
    /// False for a read of the past.
    pub is_live: bool,
}

impl BusyTopicReport {
    /// How long the broker has been silent, if that is long enough to matter.
    pub fn stale_for(&self, now: Millis) -> Option<Millis> {
        Some(now - self.as_of).filter(|&silence| self.is_live && silence > SILENCE)
    }

    /// Why the watch does not span the time from `start` to `now`. `error` is why the topic cannot be read now.
    pub fn gap(&self, error: Option<&str>, start: Millis, now: Millis) -> Option<String> {
        let silent = self.stale_for(now).map(|silence| format!("no answer for {}", age(silence)));
        let late = (self.since > start).then(|| format!("the topic was first read {} ago", age(now - self.since)));
        error.map(str::to_owned).or(silent).or(late)
    }

    /// The records of the last `span`: an estimate, if the topic was sampled.
    pub fn recent(&self, span: Millis) -> Split {
        recent(&self.wire.windows, span)
    }
}

/// Counts in stretches. Within one, the records that were read stand for those that were skipped.
pub struct TopicTally<O> {
    /// Its owner keeps the three times current.
    pub now: Millis,
    pub as_of: Millis,
    pub since: Millis,
    pub observer: O,
    wire: Wire,
    coverage: Coverage,
    /// What has been read in the present stretch.
    stretch: Split,
    /// How many records each one read stood for in the last stretch.
    weight: f64,
    expired: u64,
}

impl<O: Observer> TopicTally<O> {
    pub fn new(observer: O, now: Millis) -> Self {
        let (wire, coverage, stretch) = Default::default();
        Self { now, as_of: now, since: now, observer, wire, coverage, stretch, weight: 1.0, expired: 0 }
    }

    /// `at` is when the record counts toward the rollout.
    pub fn add(&mut self, record: &Record, at: Millis) {
        let teams = self.observer.observe(record, self.weight, self.now);
        self.stretch += self.wire.add(record, at, &teams);
    }

    /// The observer's clock stops here, so that none of its findings ends merely because the broker has gone silent.
    pub fn heard_until(&self) -> Millis {
        self.now.min(self.as_of + SILENCE)
    }

    pub fn read_in_stretch(&self) -> u64 {
        self.stretch.total() as u64
    }

    pub fn end_stretch(&mut self, skipped: u64) {
        let (read, stretch) = (self.read_in_stretch(), std::mem::take(&mut self.stretch));
        self.coverage.add(self.now, read, stretch.header as u64, skipped);
        if read > 0 {
            self.weight = (read + skipped) as f64 / read as f64;
            self.wire.extrapolate(self.now, stretch, self.weight - 1.0);
        }
    }

    /// Counts records that were gone before they could be read. Nothing stands for them.
    pub fn add_expired(&mut self, records: u64) {
        self.expired += records;
        self.coverage.add(self.now, 0, 0, records);
    }

    /// While sampling, `offered` is the number of records in the present stretch, read or not.
    pub fn report(&mut self, offered: Option<u64>, is_live: bool) -> Observed<O::Findings> {
        let (mut coverage, read) = (self.coverage.clone(), self.read_in_stretch());
        coverage.add(self.now, read, self.stretch.header as u64, offered.unwrap_or(0).saturating_sub(read));
        let Self { now, expired, since, as_of, .. } = *self;
        let topic = BusyTopicReport { wire: self.wire.report(now), coverage, expired, since, as_of, is_live };
        Observed { topic, findings: self.observer.findings(self.heard_until()) }
    }
}
