//! What brokers say about themselves, about topics and about groups.

use std::collections::{BTreeMap, BTreeSet};

use rdkafka::types::RDKafkaErrorCode as Code;

/// Each broker's advertised `host:port`, by its id.
pub(super) type Brokers = BTreeMap<i32, String>;

pub(super) fn address(host: &str, port: impl std::fmt::Display) -> String {
    if host.contains(':') { format!("[{host}]:{port}") } else { format!("{host}:{port}") }
}

/// A topic's settings, by their names.
pub(super) type TopicConfig = BTreeMap<String, String>;
pub(super) type TopicConfigs = BTreeMap<String, Result<TopicConfig, Code>>;

/// By topic.
pub(super) type Descriptions = BTreeMap<String, Result<Description, Code>>;

#[derive(Clone, PartialEq)]
pub(super) struct Description {
    /// `None` on a cluster that has no ids.
    pub id: Option<String>,
    pub partitions: BTreeMap<i32, Replicas>,
    /// `None` if it was not asked, or the cluster does not say.
    pub may_write: Option<bool>,
}

impl Description {
    /// The leader of each partition, if each has one.
    pub fn leaders(&self) -> Option<BTreeMap<i32, i32>> {
        self.partitions.iter().map(|(partition, replicas)| Some((*partition, replicas.leader?))).collect()
    }
}

#[derive(Clone, PartialEq)]
pub(super) struct Replicas {
    pub leader: Option<i32>,
    pub in_sync: Vec<i32>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub enum GroupState {
    Stable,
    /// Its members may have no partitions for the moment.
    Rebalancing,
    /// It has no members. Consumers that assign themselves partitions can still be committing under its name.
    Empty,
    /// There is no such group, or it is a share group or a Streams-protocol group, whose members cannot be seen.
    Unknown,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Member {
    /// The coordinator's name for it, which is new each time that it joins.
    pub id: String,
    pub client_id: String,
    /// The address that it connects from.
    pub host: String,
    /// Its partitions, by topic.
    pub assigned: BTreeMap<String, BTreeSet<i32>>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Group {
    pub state: GroupState,
    /// A member that has died stays here until its session times out.
    pub members: Vec<Member>,
}
