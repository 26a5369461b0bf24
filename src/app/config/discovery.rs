//! Whether pipelines are to be discovered, and among which topics.

use super::Options;
use super::cluster::ClusterConfigs;
use super::pipeline::{self, Tables};
use crate::kafka::check_topic_name;
use crate::pipeline::{DiscoverySettings, Pipeline};
use crate::replay::LedgerConfig;
use crate::runtime::TomlFile;
use crate::runtime::prelude::*;

/// A profile's `[discovery]`.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub(super) struct DiscoveryTable {
    enabled: Option<bool>,
    only: Vec<TopicPattern>,
    exclude: Vec<TopicPattern>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "String")]
struct TopicPattern(String);

impl TryFrom<String> for TopicPattern {
    type Error = String;

    /// A regular expression would match no topic, and say nothing.
    fn try_from(pattern: String) -> Result<Self, String> {
        match check_topic_name(&pattern.replace(['*', '?'], "x")) {
            Ok(()) => Ok(Self(pattern)),
            Err(_) => Err(format!(
                "`{pattern}` matches no topic: write a topic's name, with * for any text and ? for one character"
            )),
        }
    }
}

impl DiscoveryTable {
    /// `None` where nothing is discovered: with `--preset`, or for a profile that has pipelines and no such table.
    pub fn in_force(table: Option<Self>, tables: &Tables, options: &Options) -> Option<Self> {
        let table = table.or_else(|| tables.is_empty().then(Self::default))?;
        (options.preset.is_empty() && table.enabled != Some(false)).then_some(table)
    }

    /// `all` are the profile's pipelines, and `chosen` those that the flags have left. `None` if the flags ask for
    /// those alone.
    pub fn settings(
        self,
        (all, chosen): (&Tables, &[Arc<Pipeline>]),
        clusters: &ClusterConfigs,
        ledger: &LedgerConfig,
        options: &Options,
    ) -> Option<DiscoverySettings> {
        let named = options.pipeline.iter().filter(|name| !all.contains_key(*name)).cloned().collect_vec();
        let renames = options.dlq_topic.is_some() || options.group.is_some();
        if (named.is_empty() && !options.pipeline.is_empty()) || (renames && !chosen.is_empty()) {
            return None;
        }
        // A pipeline that the flags have dropped keeps its topics, or they would be found again without its settings.
        let own =
            all.iter().filter_map(|(name, table)| pipeline::resolve(name, table, clusters, &TomlFile::default()).ok());
        let topics = own.flat_map(|it| it.named_topics()).map(|named| (named.topic.cluster, named.topic.name));
        let topics = topics.chain([(ledger.cluster.clone(), ledger.topic.clone())]);
        let patterns = |list: Vec<TopicPattern>| list.into_iter().map(|pattern| pattern.0).collect();
        Some(DiscoverySettings {
            only: patterns(self.only),
            exclude: patterns(self.exclude),
            named,
            dlq_topic: options.dlq_topic.clone(),
            group: options.group.clone(),
            taken: topics
                .filter_map(|(cluster, topic)| Some((clusters.get(&cluster)?.brokers.clone(), topic)))
                .collect(),
        })
    }
}
