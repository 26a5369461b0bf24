//! Every feature's latest report at one moment, and which of them each rule is given.

use super::Config;
use crate::alerts::rules::Rules;
use crate::alerts::{AlertsReport, Finding};
use crate::consumers::{Consumer, GroupListing};
use crate::gates::{CheckPlan, CheckReport};
use crate::kafka::Topic;
use crate::parks::{NewParks, PipelineParks};
use crate::pipeline::DiscoveryReport;
use crate::replay::ReplaysReport;
use crate::replay::skip::SkipSummary;
use crate::rollout::busy_topic::{BusyTopicReport, Observed};
use crate::rollout::deploy::DeployReport;
use crate::rollout::fleet::FleetReport;
use crate::rollout::{PodsReport, Rollout, RolloutForm, RolloutSpec};
use crate::runtime::prelude::*;
use crate::runtime::{SourceHealth, millis};
use crate::vendors::posthog;
use crate::vendors::posthog::loops::load::Flows;
use crate::vendors::posthog::loops::{LoopsReport, TagActivity};
use crate::vendors::posthog::metrics::METRIC_PREFIXES;

/// What has been read for the rollouts. Each map but the errors' is by the rollout's name.
#[derive(Clone, Debug, Default)]
pub struct RolloutReadings {
    pub pods: BTreeMap<String, Arc<PodsReport>>,
    /// Those of the user's own rollouts, once they have answered.
    pub topics: BTreeMap<String, Arc<BusyTopicReport>>,
    pub topic_errors: BTreeMap<Topic, String>,
    pub deploys: Arc<BTreeMap<String, DeployReport>>,
}

/// Totals and visible rows at one moment. Taking one never waits for the network.
#[derive(Clone, Debug, Default)]
pub struct Snapshot {
    pub now: Millis,
    pub sources: Vec<SourceHealth>,
    /// `None` where no pipelines are looked for.
    pub discovery: Option<Arc<DiscoveryReport>>,
    /// One for each pipeline, in the profile's order. Empty for the first moment.
    pub parks: Arc<Vec<PipelineParks>>,
    /// The pods of `[metrics]`, if there are any.
    pub metrics: Option<Arc<FleetReport>>,
    pub rollouts: RolloutReadings,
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

    /// Each over its own window, however little of that was watched.
    pub fn rollouts<'a>(&'a self, config: &'a Config) -> Vec<Rollout<'a>> {
        config.rollouts.iter().map(|spec| self.rollout(config, spec)).collect()
    }

    fn rollout<'a>(&'a self, config: &Config, spec: &'a RolloutSpec) -> Rollout<'a> {
        let (readings, settings) = (&self.rollouts, config.metrics_of(spec));
        let pods = readings.pods.get(&spec.name).map(AsRef::as_ref);
        let is_foreign =
            |pods: &PodsReport| pods.team_id.mismatch.is_none() && pods.catalog.is_of_another_program(&METRIC_PREFIXES);
        let form = match spec.form {
            RolloutForm::TeamId if !config.names_team_id && pods.is_some_and(is_foreign) => RolloutForm::None,
            form => form,
        };
        let (metrics, topic) = match form {
            RolloutForm::TeamId => (pods.map(|pods| &pods.team_id), self.busy_topic()),
            _ => (pods.and_then(|pods| pods.own.get(&spec.name)), readings.topics.get(&spec.name).map(AsRef::as_ref)),
        };
        // Before the first round there is no report of the rollout's own counters.
        let metrics = metrics.or(pods.filter(|_| spec.series.is_some()).map(|pods| &pods.team_id));
        let all_consumers = [&self.consumers[..], &self.other_consumers];
        let names_consumer = spec.pipeline.is_some() || (spec.group.is_some() && form != RolloutForm::TeamId);
        Rollout {
            spec: Some(spec),
            form,
            metrics: metrics.map(AsRef::as_ref),
            pods,
            topic,
            topic_error: spec.read_topic().and_then(|topic| readings.topic_errors.get(topic)).map(String::as_str),
            consumer: names_consumer.then(|| spec.consumers(all_consumers).first().copied()).flatten(),
            all_consumers,
            deploy: readings.deploys.get(&spec.name),
            now: self.now,
            window: millis(settings.window),
            tolerance: settings.tolerance.map(|percent| percent / 100.0),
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
        plan.judge((&self.rollouts(config), self.now, window), new_parks, (&self.consumers, unlisted), workflows)
    }

    pub(super) fn findings(&self, config: &Config, launch: Millis) -> Vec<Finding> {
        let rules = Rules { settings: &config.alerts, now: self.now, launch };
        let mut found = Vec::from_iter(self.rollouts(config).iter().flat_map(|rollout| rules.rollout(rollout)));
        found.extend(rules.stalls(&self.consumers));
        found.extend(self.parks.iter().flat_map(|parks| rules.parks(parks)));
        found.extend(self.sources.iter().filter_map(|source| rules.stale_source(source)));
        found.extend(rules.stopped_runs(&self.replays));
        found.extend(rules.stopped_skips(&self.unfinished_skips, &self.replays.ledger));
        found.extend(posthog::alerts::findings(rules, self.metrics.as_deref(), &self.loops(), &self.replays));
        found
    }
}
