//! Which dead-letter topic an entry is about. One ledger can serve several clusters, whose topics may share names.

use crate::replay::quick_map::QuickMap;
use crate::runtime::prelude::*;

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

/// A value for each dead-letter topic, under each name that entries have given its cluster.
#[derive(Clone, Debug, Default)]
pub(super) struct ByDlq<T>(QuickMap<String, Vec<(Dlq, T)>>);

impl<T: Default> ByDlq<T> {
    /// Those that may be this topic's, the last to be named first.
    pub fn all<'a, 'b>(&'a self, dlq: &'b Dlq) -> impl Iterator<Item = &'a T> + use<'a, 'b, T> {
        let named = self.0.get(&dlq.topic).into_iter().flatten().rev();
        named.filter(|(topic, _)| topic.is(dlq)).map(|(_, value)| value)
    }

    pub fn all_mut(&mut self, dlq: &Dlq) -> impl Iterator<Item = &mut T> {
        let named = self.0.get_mut(&dlq.topic).into_iter().flatten();
        named.filter(|(topic, _)| topic.is(dlq)).map(|(_, value)| value)
    }

    /// What was recorded under exactly this name.
    pub fn of(&mut self, dlq: &Dlq) -> &mut T {
        let topics = self.0.entry(dlq.topic.clone()).or_default();
        let at = topics.iter().position(|(topic, _)| topic == dlq).unwrap_or_else(|| {
            topics.push((dlq.clone(), T::default()));
            topics.len() - 1
        });
        &mut topics[at].1
    }
}
