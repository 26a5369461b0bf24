//! Every feature's latest report at one moment, and which of them each rule is given.

use super::Config;
use crate::alerts::rules::Rules;
use crate::alerts::{AlertsReport, Finding};
use crate::consumers::{Consumer, GroupListing};
use crate::gates::{CheckPlan, CheckReport};
use crate::parks::{NewParks, PipelineParks};
use crate::pipeline::DiscoveryReport;
use crate::replay::ReplaysReport;
use crate::replay::skip::SkipSummary;
use crate::rollout::Rollout;
use crate::rollout::busy_topic::{BusyTopicReport, Observed};
use crate::rollout::fleet::FleetReport;
use crate::runtime::prelude::*;
use crate::runtime::{SourceHealth, millis};
use crate::vendors::posthog;
use crate::vendors::posthog::loops::load::Flows;
use crate::vendors::posthog::loops::{LoopsReport, TagActivity};

/// Totals and visible rows at one moment. Taking one never waits for the network.
#[derive(Clone, Debug, Default)]
pub struct Snapshot {
    pub now: Millis,
    pub sources: Vec<SourceHealth>,
    /// `None` where no pipelines are looked for.
    pub discovery: Option<Arc<DiscoveryReport>>,
    /// One for each pipeline, in the profile's order. Empty for the first moment.
    pub parks: Arc<Vec<PipelineParks>>,
    /// The consumer's pods. `None` without a source of metrics.
    pub metrics: Option<Arc<FleetReport>>,
    /// Those that alerts, gates and reports go by: the named pipelines', and with discovery every other.
    pub consumers: Vec<Arc<Consumer>>,
    /// The rest, which only the Consumers view shows.
    pub other_consumers: Vec<Arc<Consumer>>,
    /// `None` until the groups have been listed.
    pub group_listing: Option<GroupListing>,
    pub new_parks: Vec<Arc<NewParks>>,
    /// When a headless watch had its first readings.
    pub watched_since: Option<Millis>,
    pub alerts: AlertsReport,
    /// `None` until the busy topic has answered.
    pub events: Option<Arc<Observed<TagActivity>>>,
    /// Why the busy topic cannot be read now.
    pub events_error: Option<String>,
    pub flows: Arc<Flows>,
    pub replays: ReplaysReport,
    pub unfinished_skips: Vec<SkipSummary>,
}

impl Snapshot {
    /// Whether there may be dead-letter topics that discovery has yet to come to.
    pub fn is_discovering(&self) -> bool {
        self.discovery.as_ref().is_some_and(|discovery| !discovery.finished)
    }

    pub fn busy_topic(&self) -> Option<&BusyTopicReport> {
        self.events.as_ref().map(|events| &events.topic)
    }

    /// Over the profile's window, however little of that was watched.
    pub fn rollout(&self, config: &Config) -> Rollout<'_> {
        let pipeline = config.busy_topic().map(|(pipeline, _)| &pipeline.name);
        Rollout {
            metrics: self.metrics.as_deref(),
            topic: self.busy_topic(),
            topic_error: self.events_error.as_deref(),
            consumer: self
                .consumers
                .iter()
                .find(|it| pipeline.is_some() && it.pipeline.as_ref() == pipeline)
                .map(AsRef::as_ref),
            now: self.now,
            window: millis(config.metrics.window),
            tolerance: config.metrics.tolerance.map(|percent| percent / 100.0),
        }
    }

    pub fn loops(&self) -> LoopsReport<'_> {
        let (topic_error, activity) = (self.events_error.as_deref(), self.events.as_ref().map(|it| &it.findings));
        LoopsReport { topic: self.busy_topic(), topic_error, activity, flows: &self.flows, now: self.now }
    }

    pub fn check(&self, config: &Config, plan: &CheckPlan, window: Millis) -> CheckReport {
        let workflows = [self.loops().no_loops_gate(window, plan.loops_need), self.loops().no_cycles_gate()];
        let unlisted = self.group_listing.as_ref().and_then(|listing| listing.error.as_deref());
        let unexamined = self.discovery.as_ref().and_then(|discovery| discovery.gap());
        let new_parks = (&self.new_parks[..], unexamined.as_deref());
        plan.judge(Rollout { window, ..self.rollout(config) }, new_parks, (&self.consumers, unlisted), workflows)
    }

    pub(super) fn findings(&self, config: &Config, launch: Millis) -> Vec<Finding> {
        let rules = Rules { settings: &config.alerts, now: self.now, launch };
        let mut found = rules.rollout(&self.rollout(config));
        found.extend(rules.stalls(&self.consumers));
        found.extend(self.parks.iter().flat_map(|parks| rules.parks(parks)));
        found.extend(self.sources.iter().filter_map(|source| rules.stale_source(source)));
        found.extend(rules.stopped_runs(&self.replays));
        found.extend(rules.stopped_skips(&self.unfinished_skips, &self.replays.ledger));
        found.extend(posthog::alerts::findings(rules, self.metrics.as_deref(), &self.loops(), &self.replays));
        found
    }
}
