//! Which topics discovery looks at.

use wildmatch::WildMatch;

use crate::runtime::prelude::*;

/// What the profile and the flags ask of discovery.
#[derive(Clone, Debug, Default)]
pub struct DiscoverySettings {
    /// Patterns with `*` and `?`. If there are none, every topic is looked at.
    pub only: Vec<String>,
    pub exclude: Vec<String>,
    /// The pipelines that `--pipeline` names. If there are any, no other topic is looked at.
    pub named: Vec<String>,
    /// The topic that `--dlq-topic` names. It is taken for dead letters, whatever it looks like.
    pub dlq_topic: Option<String>,
    /// The group that `--group` names.
    pub group: Option<String>,
    /// The ledger and the topics of the profile's own pipelines, each after its cluster's brokers.
    pub taken: BTreeSet<(String, String)>,
}

impl DiscoverySettings {
    /// Whether the flags pick pipelines and name no group, so that only those pipelines' consumers matter.
    pub fn picks_pipelines(&self) -> bool {
        (self.dlq_topic.is_some() || !self.named.is_empty()) && self.group.is_none()
    }

    /// Says of a topic whether the profile's patterns leave it out.
    pub(super) fn exclusion(&self) -> impl Fn(&str) -> bool + use<> {
        let [only, exclude] =
            [&self.only, &self.exclude].map(|list| list.iter().map(|it| WildMatch::new(it)).collect_vec());
        move |topic| {
            let matches = |pattern: &WildMatch| pattern.matches(topic);
            exclude.iter().any(matches) || !(only.is_empty() || only.iter().any(matches))
        }
    }

    /// Whether the flags ask for a topic, whose pipeline would have this name.
    pub(super) fn asks_for(&self, topic: &str, name: &str) -> bool {
        self.dlq_topic.as_ref().is_none_or(|only| only == topic)
            && (self.named.is_empty() || self.named.iter().any(|named| named == name))
    }
}
