//! A topic on one of the profile's clusters.

use std::collections::BTreeSet;

use anyhow::{Context as _, Result};

use crate::app::Config;
use crate::filter::{Filter, FilterError};
use crate::pipeline::{Pipeline, Route};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Topic {
    pub cluster: String,
    pub name: String,
}

impl Topic {
    pub fn dead_letters_of(pipeline: &Pipeline) -> Self {
        Self { cluster: pipeline.dlq_cluster.clone(), name: pipeline.dlq_topic.clone() }
    }

    /// The topics that the profile names, each pipeline's input first.
    pub fn known(config: &Config) -> Vec<Self> {
        let mut known = Vec::new();
        for pipeline in &config.pipelines {
            let on = |cluster: &String, name: &String| Self { cluster: cluster.clone(), name: name.clone() };
            known.extend(pipeline.topic.iter().map(|name| on(&pipeline.cluster, name)));
            known.push(Self::dead_letters_of(pipeline));
            match &pipeline.route {
                Route::Input { enriched, expanded } => {
                    known.extend([enriched, expanded].map(|name| on(&pipeline.cluster, name)));
                }
                Route::Staged { topic, .. } => known.push(on(&pipeline.dlq_cluster, topic)),
                Route::Origin => {}
            }
        }
        known.extend(
            config.ledger.iter().map(|ledger| Self { cluster: ledger.cluster.clone(), name: ledger.topic.clone() }),
        );
        known
    }

    /// Reads `NAME`, or `CLUSTER/NAME` where the profile has several clusters and names the topic on none or on two.
    pub fn named(text: &str, config: &Config) -> Result<Self> {
        let (cluster, name) = text.split_once('/').map_or((None, text), |(cluster, name)| (Some(cluster), name));
        crate::app::check_topic_name(name).map_err(anyhow::Error::msg)?;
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
    pub fn pipeline(&self, config: &Config) -> Option<usize> {
        config.pipelines.iter().position(|pipeline| Self::dead_letters_of(pipeline) == *self)
    }

    /// Refuses a filter that asks for what this topic's records cannot have.
    pub fn check(&self, filter: &Filter, config: &Config) -> Result<(), FilterError> {
        self.pipeline(config).map_or_else(|| filter.check_for_plain_records(&self.name), |_| Ok(()))
    }
}
