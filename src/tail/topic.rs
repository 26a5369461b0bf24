//! A topic on one of the profile's clusters.

use std::collections::BTreeSet;

use anyhow::{Context as _, Result};

use crate::app::Config;
use crate::filter::{Filter, FilterError};
use crate::kafka::Topic;
use crate::pipeline::PipelineId;

impl Topic {
    /// The topics that the profile names, each pipeline's input first.
    pub fn known(config: &Config) -> Vec<Self> {
        let mut known: Vec<_> = config.pipelines.iter().flat_map(|pipeline| pipeline.topics()).collect();
        known.extend(
            config.ledger.iter().map(|ledger| Self { cluster: ledger.cluster.clone(), name: ledger.topic.clone() }),
        );
        known
    }

    /// Reads `NAME`, or `CLUSTER/NAME` where the profile has several clusters and names the topic on none or on two.
    pub fn named(text: &str, config: &Config) -> Result<Self> {
        let (cluster, name) = text.split_once('/').map_or((None, text), |(cluster, name)| (Some(cluster), name));
        crate::kafka::check_topic_name(name).map_err(anyhow::Error::msg)?;
        let clusters = || config.clusters.keys().map(String::as_str).collect::<Vec<_>>().join(", ");
        let namesakes = Self::known(config).into_iter().filter(|topic| topic.name == name);
        let mut homes: BTreeSet<_> = namesakes.map(|topic| topic.cluster).collect();
        let known = homes.pop_first().filter(|_| homes.is_empty());
        let only = config.clusters.keys().next().filter(|_| config.clusters.len() == 1).cloned();
        let cluster =
            cluster.map(String::from).or(known).or(only).filter(|cluster| config.clusters.contains_key(cluster));
        let cluster =
            cluster.with_context(|| format!("write CLUSTER/{name}, where CLUSTER is one of {}", clusters()))?;
        Ok(Self { cluster, name: name.to_owned() })
    }

    /// The number of the pipeline whose dead letters it holds.
    pub fn pipeline(&self, config: &Config) -> Option<PipelineId> {
        config.pipelines.iter().position(|pipeline| pipeline.dlq() == *self).map(PipelineId)
    }

    /// Refuses a filter that asks for what this topic's records cannot have.
    pub fn check(&self, filter: &Filter, config: &Config) -> Result<(), FilterError> {
        self.pipeline(config).map_or_else(|| filter.check_for_plain_records(&self.name), |_| Ok(()))
    }
}
