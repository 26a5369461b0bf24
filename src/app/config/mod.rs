//! Profiles and flags, resolved to one validated `Config`.

mod cluster;
mod discovery;
pub mod draft;
mod java;
mod options;
mod pipeline;
mod properties;
mod resolved;
mod rollouts;
mod schemas;
#[cfg(test)]
mod tests;
mod token;

use toml::Spanned;

use self::discovery::DiscoveryTable;
use self::rollouts::RolloutTables;
use crate::alerts;
use crate::http::SocksProxy;
use crate::parks::ParkSettings;
use crate::replay::{LedgerConfig, ReplaySettings};
use crate::rollout::Metrics;
use crate::runtime::TomlFile;
use crate::runtime::prelude::*;
use crate::schema::SchemaFileTable;
use crate::vendors::ROLLOUT_PRESET;
use crate::vendors::posthog::loops::LoopSettings;

pub use options::{ByteRate, Colors, Keys, Options, Placed, Remapped, Screen, profile_names, user_folder};
pub use pipeline::presets;
pub use resolved::Config;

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
    rollouts: RolloutTables,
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

/// The preset that a command takes when neither the flags nor the profile name a pipeline.
#[derive(Clone, Copy)]
pub enum ImpliedPreset {
    Named(&'static str),
    /// That of the built-in rollout, unless the user has one of their own or asks about a deploy.
    ForRollout,
}

type TableCheck<T> = fn(&T) -> Result<(), &'static str>;

/// A table of the profile, or its defaults. A fault that `check` finds is reported at the table's line.
fn checked<T: Default>(table: Option<Spanned<T>>, file: &TomlFile, check: TableCheck<T>) -> Result<T> {
    let Some(table) = table else { return Ok(T::default()) };
    check(table.get_ref()).map_err(|why| file.fault(Some(table.span()), why))?;
    Ok(table.into_inner())
}

impl Config {
    pub fn load(options: &Options, implied: Option<ImpliedPreset>) -> Result<Self> {
        let path = options.profile_path()?;
        let file = path.as_deref().map(TomlFile::read).transpose()?.unwrap_or_default();
        let mut profile: Profile = file.parse()?;
        profile.name = profile.name.or_else(|| Some(path?.file_stem()?.to_string_lossy().into_owned()));
        let mut options = options.clone();
        let is_about_own =
            !profile.rollouts.is_empty() || options.rollout.define_one() || options.rollout.ask_about_a_deploy();
        let implied = match implied.filter(|_| profile.pipelines.is_empty() && options.preset.is_empty()) {
            Some(ImpliedPreset::Named(preset)) => Some(preset),
            Some(ImpliedPreset::ForRollout) if !is_about_own => Some(ROLLOUT_PRESET),
            _ => None,
        };
        options.preset.extend(implied.map(String::from));
        Self::resolve(profile, &options, implied.is_some(), &file)
    }

    fn resolve(profile: Profile, options: &Options, is_preset_implied: bool, file: &TomlFile) -> Result<Self> {
        let discovery = DiscoveryTable::in_force(profile.discovery, &profile.pipelines, options);
        let mut tables = pipeline::choose(profile.pipelines.clone(), options, discovery.is_some())?;
        // A profile that names its clusters means the same on every host.
        let ambient = profile.clusters.is_empty() && pipeline::name_from_variables(&mut tables)?;
        let (clusters, ignored_properties) =
            cluster::resolve(profile.clusters, profile.proxy.as_ref(), options, ambient)?;
        let names_preset =
            tables.iter().any(|(name, table)| pipeline::preset_of(name, table.get_ref()) == ROLLOUT_PRESET);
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
            rollouts: Vec::new(),
            names_team_id: names_preset && !is_preset_implied,
            deployed_at: options.rollout.deployed_at,
        };
        config.share_proxies(options.parsed_proxy()?.or(profile.proxy));
        config.check_targets()?;
        config.names_team_id |= config.busy_topic().is_some() || !config.metrics.names.0.is_empty();
        config.rollouts =
            rollouts::resolve(profile.rollouts, (&options.rollout, options.group.clone()), &config, file)?;
        rollouts::apply_flags(&mut config, &options.rollout)?;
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
}
