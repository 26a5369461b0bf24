//! The ledger's entries for a skip: one record is parked, and one commit is moved past it.

use super::{ClusterName, Dlq};
use crate::runtime::prelude::*;

/// What an operator confirmed. It holds a hash of the record, and never its bytes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SkipIntent {
    pub cluster: ClusterName,
    pub group: String,
    pub topic: String,
    pub topic_id: Option<String>,
    /// Where the group's commit stood, if it had one.
    pub commit: Option<i64>,
    pub record: Position,
    /// A hash of the record's key, value and headers.
    pub digest: String,
    /// Whether the record belongs to a transaction that was aborted.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub aborted: bool,
    #[serde(flatten)]
    pub dlq: Dlq,
    pub dlq_topic_id: Option<String>,
    pub dlq_partition: i32,
    /// The park that an earlier skip made of this record, so that this one makes none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub earlier_park: Option<SkipPark>,
    /// Whether hooks are to stop and start the group's consumer.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub hooks: bool,
}

impl SkipIntent {
    /// Where the commit is to go.
    pub fn new_commit(&self) -> i64 {
        self.record.offset + 1
    }

    /// The rule is that of dead-letter topics: clusters are two only if both their ids and their names differ.
    pub fn is_of_group(&self, cluster: &ClusterName, group: &str) -> bool {
        let on = |cluster: &ClusterName| Dlq { topic: String::new(), cluster: Some(cluster.clone()) };
        self.group == group && on(&self.cluster).is(&on(cluster))
    }

    pub fn is_on(&self, topic: &str, partition: i32) -> bool {
        self.topic == topic && self.record.partition == partition
    }

    /// Whether the two must not run at once. Hooks stop and start the whole group.
    pub fn conflicts_with(&self, other: &Self) -> bool {
        self.is_of_group(&other.cluster, &other.group)
            && (self.hooks || other.hooks || self.is_on(&other.topic, other.record.partition))
    }
}

/// A park on the intent's `dlq_partition`, and the skip that its headers name.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SkipPark {
    pub skip: String,
    pub offset: i64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum SkipEvent {
    /// Creates a skip. `seen` is how much of the ledger the planner had read.
    Planned { intent: Box<SkipIntent>, note: String, seen: i64 },
    /// Takes the skip. `after` is the last holder's entry that the claimant saw.
    Claimed {
        after: Option<i64>,
        token: u64,
        lease_ms: u64,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        proxy_wait_ms: Option<u64>,
    },
    /// Renews the lease.
    Heartbeat,
    /// The holder gives up its claim.
    Released,
    /// The stop hook is about to run, and the holder may be silent for that much longer.
    Stopping { timeout_ms: u64 },
    /// The stop hook has run. This counts whoever writes it, since a holder that was frozen can run it late.
    Stopped { ok: bool, status: String },
    /// As `Stopping`, for the start hook.
    Starting { timeout_ms: u64 },
    /// The start hook has run, or the operator was told to start the consumer by hand.
    Started { ok: bool, status: String },
    /// The park is about to be sent. Its partition ends at `end`.
    Parking { end: i64 },
    /// The park is at this offset.
    Parked { offset: i64 },
    /// The commit is about to be moved.
    Moving,
    /// The commit was moved.
    Moved,
    /// Nothing more is parked or moved.
    Ended { outcome: SkipOutcome, why: String },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum SkipOutcome {
    /// The commit was moved, and then stayed past the record for as long as it was watched.
    Done,
    /// The commit was moved, and then something put it back.
    PutBack,
    /// Something else moved the commit first.
    Overtaken,
    /// The skip could not go on, or its operator quit.
    GivenUp,
}
