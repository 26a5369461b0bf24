//! Which dead-letter topic an entry is about. One ledger can serve several clusters, whose topics may share names.

use crate::runtime::prelude::*;

/// Every park is looked up here after each change, and the standard hasher would be most of that time.
pub(super) type HashMap<K, V> = std::collections::HashMap<K, V, foldhash::fast::RandomState>;

/// A cluster's name in the profile, and its own id.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ClusterName {
    pub name: String,
    pub id: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Dlq {
    #[serde(rename = "dlq_topic")]
    pub topic: String,
    /// Version 1 did not record it, so its entries are about this topic on any cluster.
    #[serde(rename = "dlq_cluster", default, skip_serializing_if = "Option::is_none")]
    pub cluster: Option<ClusterName>,
}

impl Dlq {
    /// Clusters are two only if both their ids and their names differ. Operators name one cluster differently, and a
    /// cluster that is moved keeps its name and its parks under a new id.
    pub fn is(&self, other: &Self) -> bool {
        let are_two =
            |(a, b): (&ClusterName, &ClusterName)| a.name != b.name && a.id.is_some() && b.id.is_some() && a.id != b.id;
        self.topic == other.topic && !self.cluster.as_ref().zip(other.cluster.as_ref()).is_some_and(are_two)
    }
}

/// A value for each of some parks.
#[derive(Clone, Debug)]
pub(super) struct ByPark<T>(HashMap<String, Vec<ParksOf<T>>>);

/// The parks of a topic on one cluster.
type ParksOf<T> = (Dlq, HashMap<Position, T>);

impl<T> Default for ByPark<T> {
    fn default() -> Self {
        Self(HashMap::default())
    }
}

impl<T> ByPark<T> {
    pub fn get(&self, dlq: &Dlq, park: Position) -> Option<&T> {
        self.0.get(&dlq.topic)?.iter().rev().filter(|(topic, _)| topic.is(dlq)).find_map(|(_, parks)| parks.get(&park))
    }

    /// The parks that were recorded under exactly this name.
    pub fn of(&mut self, dlq: &Dlq) -> &mut HashMap<Position, T> {
        let topics = self.0.entry(dlq.topic.clone()).or_default();
        let at = topics.iter().position(|(topic, _)| topic == dlq).unwrap_or_else(|| {
            topics.push((dlq.clone(), HashMap::default()));
            topics.len() - 1
        });
        &mut topics[at].1
    }

    /// Whether the park was there.
    pub fn remove(&mut self, dlq: &Dlq, park: Position) -> bool {
        let topics = self.0.get_mut(&dlq.topic).into_iter().flatten().filter(|(topic, _)| topic.is(dlq));
        topics.filter_map(|(_, parks)| parks.remove(&park)).count() > 0
    }
}
