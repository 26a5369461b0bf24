//! The rollout's parts of a snapshot, taken together and judged.

use super::events_pipeline;
use super::fleet::{FleetReport, ReplayCounters};
use super::verdict::{Case, Verdict};
use super::wire::WireReport;
use crate::app::{App, Config, Snapshot};
use crate::record::{Millis, text};
use crate::runtime::{Done, Rounds, SourceState, millis, now};

pub struct Rollout<'a> {
    pub wire: Option<&'a WireReport>,
    /// The part of the topic that `wire` was read from.
    pub coverage: Option<f64>,
    /// How far a sampled share can be off, 19 times in 20.
    pub margin: Option<f64>,
    /// Records that retention took before they were read.
    pub expired: u64,
    pub metrics: Option<&'a FleetReport>,
    pub verdict: Verdict,
}

impl<'a> Rollout<'a> {
    /// The verdict covers the past that was read, or else a headless watch, or else the profile's window.
    pub fn of(snapshot: &'a Snapshot, config: &Config) -> Self {
        let past = snapshot.events.as_ref().filter(|events| !events.is_live);
        let since = past.map(|events| events.since.min(events.wire.last_body.unwrap_or(Millis::MAX)));
        let watched = since.or(snapshot.watched_since).map(|since| snapshot.now.saturating_sub(since));
        Self::over(snapshot, config, watched.unwrap_or(millis(config.metrics.window)))
    }

    /// The verdict covers the profile's window, however little of that was watched.
    pub fn by_profile(snapshot: &'a Snapshot, config: &Config) -> Self {
        Self::over(snapshot, config, millis(config.metrics.window))
    }

    pub fn over(snapshot: &'a Snapshot, config: &Config, window: Millis) -> Self {
        let (wire, metrics) = (Self::wire(snapshot), snapshot.metrics.as_deref());
        let pipeline = events_pipeline(config).map(|(pipeline, _)| &pipeline.name);
        let consumer = snapshot.consumers.iter().find(|consumer| Some(&consumer.pipeline) == pipeline);
        let case = Case {
            fleet: metrics,
            wire,
            consumer: consumer.map(AsRef::as_ref),
            now: snapshot.now,
            window,
            tolerance: config.metrics.tolerance.map(|percent| percent / 100.0),
        };
        let covered = snapshot.events.as_ref().map(|events| events.coverage.overall());
        let (coverage, margin) = (covered.map(|it| it.fraction), covered.and_then(|it| it.margin));
        let expired = snapshot.events.as_ref().map_or(0, |events| events.expired);
        Self { wire, coverage, margin, expired, metrics, verdict: case.verdict() }
    }

    pub fn wire(snapshot: &Snapshot) -> Option<&WireReport> {
        snapshot.events.as_ref().map(|events| &events.wire)
    }

    pub fn is_set(config: &Config) -> bool {
        config.metrics.is_set() || events_pipeline(config).is_some()
    }

    /// Since launch. The topic shows every team's and the counter only some, so the larger figure is the truer.
    pub fn mismatches(&self) -> Option<u64> {
        let read = self.wire.filter(|wire| wire.records > 0).map(|wire| wire.mismatch);
        read.max(self.metrics.and_then(FleetReport::new_mismatches))
    }

    pub fn coverage_text(&self) -> String {
        match self.coverage {
            Some(coverage) if coverage >= 1.0 => "all read".into(),
            Some(coverage) if self.expired > 0 => {
                format!("{} read, {} expired", text::share(coverage), text::count(self.expired))
            }
            Some(coverage) => {
                format!("{} sampled, ±{}", text::share(coverage), text::or_unknown(self.margin, text::share))
            }
            None => String::new(),
        }
    }

    pub fn why_no_metrics(&self) -> String {
        match self.metrics {
            None => "No metrics: give --metrics URL, or [metrics] in the profile.".into(),
            Some(fleet) => {
                fleet.trouble().map_or("Waiting for the first scrape.".into(), |why| text::clean(&why).into())
            }
        }
    }
}

impl Snapshot {
    /// Whether there are sources, and none of them has ever answered its attempts.
    pub fn is_cut_off(&self) -> bool {
        let mut sources = self.sources.iter();
        sources.len() > 0 && sources.all(|source| source.state == SourceState::Down && source.last_ok.is_none())
    }

    /// Why the busy topic's figures may be behind.
    pub fn events_fault(&self) -> Option<String> {
        let events = self.events.as_ref()?;
        self.events_error
            .clone()
            .or(events.stale_for(self.now).map(|silence| format!("no answer for {}", text::age(silence))))
    }

    /// The replay worker's counters, if a pod that has them is scraped.
    pub fn replay_counters(&self) -> Option<ReplayCounters> {
        let listed = self.worker.as_deref().filter(|worker| worker.as_of.is_some());
        listed.or(self.metrics.as_deref().filter(|fleet| fleet.has_replayed())).map(FleetReport::replay_counters)
    }
}

impl App {
    /// Waits for the first scrape and the first reading of offsets, whether they succeed or fail. A headless watch
    /// starts its clock here, so that they stand at the start of its window.
    pub fn await_first_readings(&self) -> Millis {
        wait(self.scrapes.consumer.iter().map(Rounds::first));
        wait(self.lags.iter().map(Rounds::first).chain(self.new_parks.iter().map(Rounds::first)));
        self.await_events();
        *self.watched_since.get_or_init(now)
    }

    /// Takes them again, to stand at the window's end.
    pub fn await_last_readings(&self) {
        let lags = self.lags.iter().filter(|it| it.latest().error.is_none()).map(Rounds::hurry);
        wait(lags.chain(self.new_parks.iter().filter(|it| it.latest().error.is_none()).map(Rounds::hurry)));
        wait(self.scrapes.consumer.iter().map(Rounds::hurry));
    }
}

/// Asks for all before it waits for any.
fn wait(rounds: impl Iterator<Item = Done>) {
    Vec::from_iter(rounds).iter().for_each(|done| done.iter().for_each(drop));
}
