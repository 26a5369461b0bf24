//! Which groups read which topics, going by their commits.

use crate::kafka::{Cluster, Fault, KafkaError};
use crate::runtime::prelude::*;

/// Kafka's own tool makes a group for each of its runs.
const CONSOLE: &str = "console-consumer-";

#[derive(Default)]
pub struct TopicReaders {
    by_topic: BTreeMap<String, Vec<String>>,
    /// Whether every group that this login can list has answered.
    pub is_whole: bool,
}

impl TopicReaders {
    pub fn ask(cluster: &Cluster) -> Self {
        let ask = || {
            let mut groups = cluster.groups()?;
            // A group of Kafka Streams' own protocol is not in that list, but has commits like any other.
            groups.extend(cluster.groups_of_newer_kinds(&groups)?);
            groups.retain(|group| !group.starts_with(CONSOLE));
            let mut readers = Self { is_whole: true, ..Self::default() };
            for (group, commits) in cluster.all_commits_of(&groups) {
                match commits {
                    Ok(commits) => commits.into_keys().for_each(|topic| readers.add(&group, topic)),
                    // A share group has no commits, and says so with an error.
                    Err(error) => readers.is_whole &= error.fault == Fault::Missing,
                }
            }
            Ok::<_, KafkaError>(readers)
        };
        ask().inspect_err(|error| log::warn!("cannot tell which groups read which topics: {error}")).unwrap_or_default()
    }

    pub fn add(&mut self, group: &str, topic: String) {
        self.by_topic.entry(topic).or_default().push(group.to_owned());
    }

    pub fn of(&self, topic: &str) -> &[String] {
        self.by_topic.get(topic).map_or(&[], Vec::as_slice)
    }
}

/// What is known of the rest of a topic's cluster.
pub struct Surroundings<'a> {
    pub topics: &'a BTreeSet<String>,
    /// The first call asks the cluster.
    pub readers: &'a dyn Fn() -> &'a TopicReaders,
}
