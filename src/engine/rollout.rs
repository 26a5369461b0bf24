//! The rollout's parts of a snapshot, taken together and judged.

use std::time::Duration;

use super::rounds::Done;
use super::{Engine, Snapshot};
use crate::config::Config;
use crate::formats::{Millis, Pipeline, text};
use crate::watch::alerts::rules::millis;
use crate::watch::rollout::fleet::{FleetReport, ReplayCounters};
use crate::watch::rollout::verdict::{Case, Verdict};
use crate::watch::rollout::wire::WireReport;

pub struct Rollout<'a> {
    pub wire: Option<&'a WireReport>,
    /// The part of the topic that `wire` was read from.
    pub coverage: Option<f64>,
    /// How far a sampled share can be off, 19 times in 20.
    pub margin: Option<f64>,
    pub metrics: Option<&'a FleetReport>,
    pub verdict: Verdict,
}

impl<'a> Rollout<'a> {
    /// The verdict covers `window`, or else the profile's.
    pub fn of(snapshot: &'a Snapshot, config: &Config, window: Option<Duration>) -> Self {
        let (wire, metrics) = (Self::wire(snapshot), snapshot.metrics.as_deref());
        let pipeline = Self::pipeline(config).map(|pipeline| &pipeline.name);
        let consumer = snapshot.consumers.iter().find(|consumer| Some(&consumer.pipeline) == pipeline);
        let case = Case {
            fleet: metrics,
            wire,
            consumer: consumer.map(AsRef::as_ref),
            now: snapshot.now,
            window: millis(window.unwrap_or(config.metrics.window)),
            tolerance: config.metrics.tolerance / 100.0,
        };
        let covered = snapshot.events.as_ref().map(|events| events.coverage.overall());
        let (coverage, margin) = (covered.map(|it| it.fraction), covered.and_then(|it| it.margin));
        Self { wire, coverage, margin, metrics, verdict: case.verdict() }
    }

    pub(super) fn wire(snapshot: &Snapshot) -> Option<&WireReport> {
        snapshot.events.as_ref().map(|events| &events.wire)
    }

    /// The pipeline whose topic and group the rollout is about.
    pub fn pipeline(config: &Config) -> Option<&Pipeline> {
        config.pipelines.iter().find(|pipeline| pipeline.format.has_rollout()).map(AsRef::as_ref)
    }

    pub fn is_set(config: &Config) -> bool {
        config.metrics.is_set() || Self::pipeline(config).is_some()
    }

    /// Since launch. The topic shows every team's and the counter only some, so the larger figure is the truer.
    pub fn mismatches(&self) -> Option<u64> {
        let read = self.wire.filter(|wire| wire.records > 0).map(|wire| wire.mismatch);
        read.max(self.metrics.and_then(FleetReport::new_mismatches))
    }

    pub fn coverage_text(&self) -> String {
        match self.coverage {
            Some(coverage) if coverage >= 1.0 => "all read".into(),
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
    /// The replay worker's counters, if a pod that has them is scraped.
    pub fn replay_counters(&self) -> Option<ReplayCounters> {
        let listed = self.worker.as_deref().filter(|worker| worker.as_of.is_some());
        listed.or(self.metrics.as_deref().filter(|fleet| fleet.has_replayed())).map(FleetReport::replay_counters)
    }
}

impl Engine {
    /// Waits for the first scrape and the first reading of offsets, whether they succeed or fail. A headless watch
    /// starts its clock here, so that they stand at the start of its window.
    pub fn await_first_readings(&self) -> Millis {
        wait(self.scrapes.consumer.iter().map(|it| it.first()).chain(self.lags.iter().map(|it| it.first())).collect());
        super::now()
    }

    /// Takes them again, to stand at the window's end.
    pub fn await_last_readings(&self) {
        wait(self.lags.iter().filter(|it| it.latest().error.is_none()).map(|it| it.hurry()).collect());
        wait(self.scrapes.consumer.iter().map(|it| it.hurry()).collect());
    }
}

fn wait(rounds: Vec<Done>) {
    rounds.iter().for_each(|done| done.iter().for_each(drop));
}
