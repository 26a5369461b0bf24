//! The settings in force, and the questions that are asked of them.

use super::options::{Placed, Remapped, Screen};
use crate::alerts;
use crate::gates::CheckSetup;
use crate::kafka::{self, ClusterConfig, Topic};
use crate::parks::ParkSettings;
use crate::pipeline::{DiscoverySettings, Pipeline};
use crate::replay::{LedgerConfig, ReplaySettings};
use crate::rollout::{Metrics, RolloutForm, RolloutPods, RolloutSpec};
use crate::runtime::millis;
use crate::runtime::prelude::*;
use crate::schema::SchemaSettings;
use crate::vendors::lago::clickhouse::ClickHouseSettings;
use crate::vendors::posthog::loops::{LoopSettings, load};
use crate::vendors::{ROLLOUT_PRESET, ROLLOUT_VENDOR};

#[derive(Clone, Debug)]
pub struct Config {
    /// The profile's name, or else its file's, or else the brokers.
    pub name: String,
    pub color: Option<Placed<String>>,
    pub read_only: bool,
    pub confirm_by_name: bool,
    pub theme: Option<String>,
    pub screen: Screen,
    pub keys: Remapped,
    /// Bytes fetched per second.
    pub budget: Option<u64>,
    pub clusters: BTreeMap<String, ClusterConfig>,
    /// The keys of Java's files that mean nothing here.
    pub ignored_properties: BTreeSet<String>,
    pub schemas: SchemaSettings,
    /// In the order of their names. Empty without a cluster.
    pub pipelines: Vec<Arc<Pipeline>>,
    /// The profile's pipelines as it has them, whichever the flags choose or rename.
    pub profile_pipelines: Vec<Arc<Pipeline>>,
    /// Set where pipelines are to be found on the clusters: with none given, or where the profile asks for it.
    pub discovery: Option<DiscoverySettings>,
    /// By pipeline.
    pub clickhouse: BTreeMap<String, ClickHouseSettings>,
    /// `None` without a cluster.
    pub ledger: Option<LedgerConfig>,
    pub parks: ParkSettings,
    pub replay: ReplaySettings,
    pub metrics: Metrics,
    /// The built-in one first, where it may apply.
    pub rollouts: Vec<RolloutSpec>,
    /// Whether the user has said that the pods are those of the built-in rollout. If not, their metrics tell.
    pub names_team_id: bool,
    pub deployed_at: Option<Millis>,
    pub alerts: alerts::AlertSettings,
    pub loops: LoopSettings,
}

impl Config {
    pub fn require_cluster(&self) -> Result<()> {
        let advice = "give -b HOST:PORT or a profile (-c FILE, -p NAME), or try `parkwatch demo`";
        ensure!(!self.clusters.is_empty(), "no brokers: {advice}");
        Ok(())
    }

    pub fn require_pipeline(&self) -> Result<()> {
        self.require_cluster()?;
        let advice = "give --preset, add one to the profile, or take `enabled = false` out of its [discovery]";
        ensure!(!self.pipelines.is_empty() || self.discovery.is_some(), "no pipeline: {advice}");
        Ok(())
    }

    /// The input of each pipeline that has the rollout.
    fn busy_topics(&self) -> impl Iterator<Item = (&Pipeline, Topic)> {
        let with_rollout = self.pipelines.iter().filter(|pipeline| pipeline.preset == ROLLOUT_PRESET);
        with_rollout.filter_map(|it| Some((&**it, Topic::on(&it.cluster, it.topic.as_ref()?))))
    }

    /// The one that is read, with its pipeline.
    pub fn busy_topic(&self) -> Option<(&Pipeline, Topic)> {
        self.busy_topics().next()
    }

    pub fn count_busy_topics(&self) -> usize {
        BTreeSet::from_iter(self.busy_topics().map(|(_, topic)| topic)).len()
    }

    /// Whether the profile names pipelines, or some may be discovered.
    pub fn has_pipelines(&self) -> bool {
        !self.pipelines.is_empty() || self.discovery.is_some()
    }

    pub fn has_rollout(&self) -> bool {
        !self.rollouts.is_empty()
    }

    pub fn team_id_rollout(&self) -> Option<&RolloutSpec> {
        self.rollouts.first().filter(|spec| spec.form == RolloutForm::TeamId)
    }

    /// The settings of a rollout's pods, which also hold its verdict's window.
    pub fn metrics_of<'a>(&'a self, rollout: &'a RolloutSpec) -> &'a Metrics {
        if let RolloutPods::Own(metrics) = &rollout.pods { metrics } else { &self.metrics }
    }

    /// Whether it takes discovery to know which consumers are meant.
    pub fn picks_discovered_pipelines(&self) -> bool {
        self.discovery.as_ref().is_some_and(DiscoverySettings::picks_pipelines)
    }

    pub fn check_setup(&self) -> CheckSetup {
        CheckSetup {
            busy_topics: self.count_busy_topics(),
            has_metrics: self.metrics.is_set(),
            has_team_id: self.team_id_rollout().is_some(),
            has_own_forms: self.rollouts.iter().any(|spec| spec.form == RolloutForm::Own),
            has_own_pods: self.rollouts.iter().any(RolloutSpec::has_pods),
            has_workflows: load::origin(&self.loops).is_some(),
            has_pipelines: !self.pipelines.is_empty() || self.discovery.is_some(),
            has_groups: self.discovery.is_some()
                || self.pipelines.iter().any(|pipeline| pipeline.group.is_some() && pipeline.topic.is_some()),
            verdict_window: millis(
                self.rollouts.iter().map(|it| self.metrics_of(it).window).max().unwrap_or(self.metrics.window),
            ),
            time_to_see_a_loop: self.loops.time_to_see_a_loop(),
            preset: ROLLOUT_PRESET,
            vendor: ROLLOUT_VENDOR,
        }
    }

    /// The pipelines' topics, each one's input first, and the ledger.
    pub fn known_topics(&self, pipelines: &[Arc<Pipeline>]) -> Vec<Topic> {
        let ledger = self.ledger.iter().map(|ledger| Topic::on(&ledger.cluster, &ledger.topic));
        pipelines.iter().flat_map(|pipeline| pipeline.topics()).chain(ledger).collect()
    }

    /// Reads `NAME`, or `CLUSTER/NAME` where the profile has several clusters and names the topic on none or on two.
    pub fn topic_named(&self, text: &str, pipelines: &[Arc<Pipeline>]) -> Result<Topic> {
        let (given, name) = text.split_once('/').map_or((None, text), |(cluster, name)| (Some(cluster), name));
        kafka::check_topic_name(name).map_err(anyhow::Error::msg)?;
        let known = self.known_topics(pipelines);
        let only_home = known.iter().filter(|it| it.name == name).map(|it| &it.cluster).all_equal_value().ok();
        let only = only_home.or(self.clusters.keys().exactly_one().ok()).map(String::as_str);
        let cluster = given.or(only).filter(|cluster| self.clusters.contains_key(*cluster));
        let advice = || format!("write CLUSTER/{name}, where CLUSTER is one of {}", self.clusters.keys().join(", "));
        Ok(Topic::on(cluster.with_context(advice)?, name))
    }
}
