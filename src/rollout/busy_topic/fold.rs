//! What becomes of each record of the busy topic: a count for the rollout, and perhaps a tag event.

use super::{Events, SILENCE};
use crate::record::{Millis, Record};
use crate::rollout::sampling::Coverage;
use crate::rollout::wire::{Seen, Wire, WireCounts};
use crate::vendors::posthog::event::{Body, team_header};
use crate::vendors::posthog::loops::{Definitions, Detector, LoopSettings, LoopThresholds};

pub struct Fold {
    /// Its owner keeps it current.
    pub now: Millis,
    pub as_of: Millis,
    pub since: Millis,
    /// Set by each tag event, since it may be the lap that raises an alert.
    pub has_news: bool,
    detector: Detector,
    topic: String,
    wire: Wire,
    coverage: Coverage,
    /// The wire's counts at the end of the last stretch.
    settled: WireCounts,
    /// How many records each one read stood for in the last stretch.
    weight: f64,
    expired: u64,
}

impl Fold {
    pub fn new(topic: &str, settings: &LoopSettings, now: Millis) -> Self {
        let (laps, bulk_per_minute) = (settings.laps, settings.bulk_per_minute);
        Self {
            now,
            as_of: now,
            since: now,
            has_news: false,
            detector: Detector::new(LoopThresholds { laps, window: settings.window_millis(), bulk_per_minute }),
            topic: topic.to_owned(),
            wire: Wire::default(),
            coverage: Coverage::default(),
            settled: WireCounts::default(),
            weight: 1.0,
            expired: 0,
        }
    }

    /// `at` is when the record counts toward the rollout.
    pub fn add(&mut self, record: &Record, at: Millis) {
        let (header, body) = (team_header(record), Body::skim(record.body()));
        let team = body.team();
        let event = if Seen::is_fine(header, &team) { None } else { body.event() };
        self.wire.add(Seen { record, at, header, body: team, event: event.as_deref() });
        if let Some(tagging) = body.tagging() {
            self.has_news = true;
            self.detector.add(tagging, Some(record.timestamp), self.weight, self.now);
        }
    }

    /// Loops are judged at this time, so that none ends merely because the broker has gone silent.
    fn heard_until(&self) -> Millis {
        self.now.min(self.as_of + SILENCE)
    }

    pub fn expire(&mut self) {
        self.detector.expire(self.heard_until());
    }

    fn stretch(&self) -> WireCounts {
        let (all, settled) = (self.wire.total(), self.settled);
        WireCounts {
            header: all.header - settled.header,
            body: all.body - settled.body,
            mismatch: all.mismatch - settled.mismatch,
        }
    }

    /// The records read since the last call to `settle`.
    pub fn unsettled(&self) -> u64 {
        self.stretch().header + self.stretch().body
    }

    /// Ends a stretch of the topic, in which the records that were read stand for `skipped` more.
    pub fn settle(&mut self, skipped: u64) {
        let (stretch, read) = (self.stretch(), self.unsettled());
        self.coverage.add(self.now, read, stretch.header, skipped);
        if read > 0 {
            self.weight = (read + skipped) as f64 / read as f64;
            self.wire.extrapolate(self.now, stretch, self.weight - 1.0);
        }
        self.settled = self.wire.total();
    }

    /// Counts records that were gone before they could be read. Nothing stands for them.
    pub fn lose(&mut self, records: u64) {
        self.expired += records;
        self.coverage.add(self.now, 0, 0, records);
    }

    /// While sampling, `offered` is the number of records in the stretch that is not settled yet.
    pub fn events(&self, definitions: &Definitions, offered: Option<u64>) -> Events {
        let (mut coverage, read) = (self.coverage.clone(), self.unsettled());
        coverage.add(self.now, read, self.stretch().header, offered.unwrap_or(0).saturating_sub(read));
        Events {
            topic: self.topic.clone(),
            wire: self.wire.report(self.now),
            activity: self.detector.report(definitions, self.heard_until()),
            coverage,
            expired: self.expired,
            since: self.since,
            as_of: self.as_of,
            is_live: true,
        }
    }
}
