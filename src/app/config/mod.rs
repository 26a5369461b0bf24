//! Profiles and flags, resolved to one validated `Config`.

mod cluster;
mod discovery;
pub mod draft;
mod java;
mod options;
mod pipeline;
mod properties;
mod schemas;
#[cfg(test)]
mod tests;
mod token;

use toml::Spanned;

use self::discovery::DiscoveryTable;
use crate::alerts;
use crate::gates::CheckSetup;
use crate::http::SocksProxy;
use crate::kafka::{self, ClusterConfig, Topic};
use crate::parks::ParkSettings;
use crate::pipeline::{DiscoverySettings, Pipeline};
use crate::replay::{LedgerConfig, ReplaySettings};
use crate::rollout::Metrics;
use crate::runtime::prelude::*;
use crate::runtime::{TomlFile, millis};
use crate::schema::{SchemaFileTable, SchemaSettings};
use crate::vendors::lago::clickhouse::ClickHouseSettings;
use crate::vendors::posthog::loops::{LoopSettings, load};
use crate::vendors::{ROLLOUT_PRESET, ROLLOUT_VENDOR};

pub use options::{ByteRate, Colors, Keys, Options, Placed, Remapped, Screen, profile_names, user_folder};
pub use pipeline::presets;

/// A profile, as written.
#[derive(Debug, Default, Deserialize)]
#[serde(deny_unknown_fields, default)]
struct Profile {
    name: Option<String>,
    color: Option<Spanned<String>>,
    read_only: bool,
    confirm_by_name: bool,
    theme: Option<String>,
    screen: Screen,
    keys: BTreeMap<String, Spanned<Keys>>,
    budget: ByteRate,
    proxy: Option<SocksProxy>,
    clusters: BTreeMap<String, cluster::ClusterTable>,
    schemas: Vec<Spanned<SchemaFileTable>>,
    pipelines: pipeline::Tables,
    discovery: Option<DiscoveryTable>,
    ledger: LedgerTable,
    parks: ParkSettings,
    replay: Option<Spanned<ReplaySettings>>,
    metrics: Option<Spanned<Metrics>>,
    alerts: Option<Spanned<alerts::AlertSettings>>,
    loops: Option<Spanned<LoopSettings>>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(deny_unknown_fields)]
struct LedgerTable {
    topic: Option<pipeline::TopicName>,
    cluster: Option<Spanned<String>>,
    #[serde(default)]
    skip: Vec<i64>,
}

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
    pub alerts: alerts::AlertSettings,
    pub loops: LoopSettings,
}

type TableCheck<T> = fn(&T) -> Result<(), &'static str>;

/// A table of the profile, or its defaults. A fault that `check` finds is reported at the table's line.
fn checked<T: Default>(table: Option<Spanned<T>>, file: &TomlFile, check: TableCheck<T>) -> Result<T> {
    let Some(table) = table else { return Ok(T::default()) };
    check(table.get_ref()).map_err(|why| file.fault(Some(table.span()), why))?;
    Ok(table.into_inner())
}

impl Config {
    /// `implied` is the preset that a command takes when neither the flags nor the profile name a pipeline.
    pub fn load(options: &Options, implied: Option<&str>) -> Result<Self> {
        let path = options.profile_path()?;
        let file = path.as_deref().map(TomlFile::read).transpose()?.unwrap_or_default();
        let mut profile: Profile = file.parse()?;
        profile.name = profile.name.or_else(|| Some(path?.file_stem()?.to_string_lossy().into_owned()));
        let mut options = options.clone();
        if profile.pipelines.is_empty() && options.preset.is_empty() {
            options.preset.extend(implied.map(String::from));
        }
        Self::resolve(profile, &options, &file)
    }

    fn resolve(profile: Profile, options: &Options, file: &TomlFile) -> Result<Self> {
        let discovery = DiscoveryTable::in_force(profile.discovery, &profile.pipelines, options);
        let mut tables = pipeline::choose(profile.pipelines.clone(), options, discovery.is_some())?;
        // A profile that names its clusters means the same on every host.
        let ambient = profile.clusters.is_empty() && pipeline::name_from_variables(&mut tables)?;
        let (clusters, ignored_properties) =
            cluster::resolve(profile.clusters, profile.proxy.as_ref(), options, ambient)?;
        tables.retain(|_, _| !clusters.is_empty());
        let resolve = |(name, table)| pipeline::resolve(String::as_str(name), table, &clusters, file).map(Arc::new);
        let pipelines = tables.iter().map(resolve).collect::<Result<Vec<_>>>()?;
        let as_written = |(name, table): (&String, _)| pipeline::resolve(name, table, &clusters, file).ok();
        let profile_pipelines = profile.pipelines.iter().filter_map(as_written).map(Arc::new).collect();
        let ledger_cluster = pipeline::cluster_name(profile.ledger.cluster.as_ref(), &clusters, file)?;
        // The choice must not depend on the flags: two operators with different ledgers would each send the same park.
        let ledger_cluster = ledger_cluster.or_else(|| pipeline::first_cluster(&profile.pipelines, &clusters));
        let topic = profile.ledger.topic.map_or_else(|| "parkwatch.ledger".into(), |topic| topic.0);
        let ledger = ledger_cluster.map(|cluster| LedgerConfig { topic, cluster, skip: profile.ledger.skip });
        let discovery = discovery
            .and_then(|it| it.settings((&profile.pipelines, &pipelines), &clusters, ledger.as_ref()?, options));
        if let Some(name) = options.pipeline.iter().find(|name| discovery.is_none() && !tables.contains_key(*name)) {
            bail!("--pipeline: `{name}` is no pipeline of the profile, and with these flags none is discovered");
        }
        let name = profile.name.or_else(|| Some(clusters.values().next()?.brokers.clone()));
        let clickhouse = tables.into_iter().filter_map(|(name, table)| Some((name, table.into_inner().clickhouse?)));
        let mut config = Self {
            name: name.unwrap_or("no cluster".into()),
            color: profile.color.map(|color| Placed::new(color, file)),
            read_only: profile.read_only || options.read_only,
            confirm_by_name: profile.confirm_by_name,
            theme: options.theme.clone().or(profile.theme),
            screen: options.screen.clone().or(profile.screen),
            keys: profile.keys.into_iter().map(|(name, keys)| (name, Placed::new(keys, file))).collect(),
            budget: options.budget.unwrap_or(profile.budget).0,
            clickhouse: clickhouse.collect(),
            discovery,
            ledger,
            replay: checked(profile.replay, file, ReplaySettings::check)?,
            metrics: checked(profile.metrics, file, Metrics::check)?
                .with_flags(&options.metrics)?
                .with_headers(&options.metrics_header)?,
            alerts: checked(profile.alerts, file, alerts::AlertSettings::check)?,
            loops: checked(profile.loops, file, LoopSettings::check)?
                .with_flags(options.flows.as_deref(), options.drafts),
            parks: profile.parks,
            schemas: schemas::resolve(&profile.schemas, &clusters, options, file)?,
            clusters,
            ignored_properties,
            pipelines,
            profile_pipelines,
        };
        config.share_proxies(options.parsed_proxy()?.or(profile.proxy));
        config.check_targets()?;
        Ok(config)
    }

    /// Gives each other server its cluster's proxy, or the `general` one where it has no cluster.
    fn share_proxies(&mut self, general: Option<SocksProxy>) {
        for pipeline in &self.pipelines {
            if let Some((clickhouse, cluster)) =
                self.clickhouse.get_mut(&pipeline.name).zip(self.clusters.get(&pipeline.cluster))
            {
                clickhouse.proxy = cluster.proxy.clone();
            }
        }
        let of_rollout = self.busy_topic().and_then(|(_, topic)| self.clusters.get(&topic.cluster));
        let cluster = of_rollout.or(self.clusters.values().exactly_one().ok());
        let proxy = cluster.map_or(general, |cluster| cluster.proxy.clone());
        (self.metrics.proxy, self.loops.proxy) = (proxy.clone(), proxy);
    }

    /// No pipeline's staging topic may be another's input, and none may use the ledger.
    fn check_targets(&self) -> Result<()> {
        for pipeline in &self.pipelines {
            let (name, staging) = (&pipeline.name, pipeline.staging_topic());
            if let Some(other) = self.pipelines.iter().find(|it| staging.is_some() && it.topic.as_deref() == staging) {
                bail!("`staging_topic` of `{name}` is the input of `{}`; it needs a topic of its own", other.name);
            }
            let topics = [Some(&*pipeline.dlq_topic), pipeline.topic.as_deref(), staging];
            let uses_ledger = self.ledger.as_ref().is_some_and(|ledger| topics.contains(&Some(&ledger.topic)));
            ensure!(!uses_ledger, "the pipeline `{name}` uses the ledger's topic");
        }
        Ok(())
    }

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

    pub fn has_rollout(&self) -> bool {
        self.metrics.is_set() || self.busy_topic().is_some()
    }

    /// Whether it takes discovery to know which consumers are meant.
    pub fn picks_discovered_pipelines(&self) -> bool {
        self.discovery.as_ref().is_some_and(DiscoverySettings::picks_pipelines)
    }

    pub fn check_setup(&self) -> CheckSetup {
        CheckSetup {
            busy_topics: self.count_busy_topics(),
            has_metrics: self.metrics.is_set(),
            has_workflows: load::origin(&self.loops).is_some(),
            has_pipelines: !self.pipelines.is_empty() || self.discovery.is_some(),
            has_groups: self.discovery.is_some()
                || self.pipelines.iter().any(|pipeline| pipeline.group.is_some() && pipeline.topic.is_some()),
            verdict_window: millis(self.metrics.window),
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
