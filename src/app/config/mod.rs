//! Profiles and flags, resolved to one validated `Config`.

mod cluster;
pub mod draft;
mod options;
mod pipeline;
mod properties;
#[cfg(test)]
mod sample_tests;
mod screen;
#[cfg(test)]
mod tests;

use toml::Spanned;

use crate::alerts;
use crate::kafka::ClusterConfig;
use crate::parks::ParkSettings;
use crate::pipeline::Pipeline;
use crate::replay::{LedgerConfig, ReplaySettings};
use crate::rollout::Metrics;
use crate::runtime::TomlFile;
use crate::runtime::prelude::*;
use crate::vendors::lago::clickhouse::ClickHouseSettings;
use crate::vendors::lago::variables;
use crate::vendors::posthog::loops::LoopSettings;

pub use options::{ByteRate, Options, user_folder};
pub use pipeline::presets;
pub use screen::{Colors, Keys, Placed, Remapped, Screen};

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
    clusters: BTreeMap<String, cluster::ClusterTable>,
    pipelines: pipeline::Tables,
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
    /// In the order of their names. Empty without a cluster.
    pub pipelines: Vec<Arc<Pipeline>>,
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

/// A table of the profile, or its defaults. A fault that `check` finds is reported at the table's line.
fn checked<T: Default>(
    table: Option<Spanned<T>>,
    file: &TomlFile,
    check: impl Fn(&T) -> Result<(), &'static str>,
) -> Result<T> {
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
        let mut tables = pipeline::choose(profile.pipelines.clone(), options)?;
        // A profile that names its clusters means the same on every host.
        let ambient = profile.clusters.is_empty() && pipeline::name_from_variables(&mut tables)?;
        let connection = || if ambient { variables::connection() } else { Ok(None) };
        let clusters = cluster::resolve(profile.clusters, options, connection)?;
        tables.retain(|_, _| !clusters.is_empty());
        let resolve = |(name, table)| pipeline::resolve(String::as_str(name), table, &clusters, file).map(Arc::new);
        let pipelines = tables.iter().map(resolve).collect::<Result<Vec<_>>>()?;
        let ledger_cluster = pipeline::cluster_name(profile.ledger.cluster.as_ref(), &clusters, file)?;
        // The choice must not depend on the flags: two operators with different ledgers would each send the same park.
        let ledger_cluster = ledger_cluster.or_else(|| pipeline::first_cluster(&profile.pipelines, &clusters));
        let ledger_topic = profile.ledger.topic.map_or_else(|| "parkwatch.ledger".into(), |topic| topic.0);
        let config = Self {
            name: profile
                .name
                .or_else(|| Some(clusters.values().next()?.brokers.clone()))
                .unwrap_or("no cluster".into()),
            color: profile.color.map(|color| Placed::new(color, file)),
            read_only: profile.read_only || options.read_only,
            confirm_by_name: profile.confirm_by_name,
            theme: options.theme.clone().or(profile.theme),
            screen: options.screen.clone().or(profile.screen),
            keys: profile.keys.into_iter().map(|(name, keys)| (name, Placed::new(keys, file))).collect(),
            budget: options.budget.unwrap_or(profile.budget).0,
            clickhouse: tables
                .into_iter()
                .filter_map(|(name, table)| Some((name, table.into_inner().clickhouse?)))
                .collect(),
            ledger: ledger_cluster.map(|cluster| LedgerConfig {
                topic: ledger_topic,
                cluster,
                skip: profile.ledger.skip,
            }),
            replay: checked(profile.replay, file, ReplaySettings::check)?,
            metrics: checked(profile.metrics, file, Metrics::check)?.with_flags(&options.metrics)?,
            alerts: checked(profile.alerts, file, alerts::AlertSettings::check)?,
            loops: checked(profile.loops, file, LoopSettings::check)?
                .with_flags(options.flows.as_deref(), options.drafts),
            parks: profile.parks,
            clusters,
            pipelines,
        };
        config.check_targets()?;
        Ok(config)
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
        ensure!(
            !self.clusters.is_empty(),
            "no brokers: give -b HOST:PORT or a profile (-c FILE, -p NAME), or try `parkwatch demo`"
        );
        Ok(())
    }

    pub fn require_pipeline(&self) -> Result<()> {
        self.require_cluster()?;
        ensure!(
            !self.pipelines.is_empty(),
            "no pipeline: give --preset, or let `parkwatch init` find the cluster's pipelines"
        );
        Ok(())
    }
}
