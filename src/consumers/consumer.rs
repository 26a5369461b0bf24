//! One group on one topic: who reads, how far behind it is, and how much that should worry an operator.

use std::cmp::Reverse;

use super::figures::{GroupLag, LagState, PartitionLag};
use crate::kafka::GroupState;
use crate::runtime::prelude::*;

#[derive(Clone, Debug, Default, Serialize)]
pub struct Consumer {
    /// The pipeline whose consumer it is, if any.
    pub pipeline: Option<String>,
    pub cluster: String,
    pub group: String,
    /// `None` for a group with no commit or assignment that can be seen.
    pub topic: Option<String>,
    /// Why the last reading failed. The figures are then those of `read_at`.
    pub error: Option<String>,
    /// Whether that was for want of an ACL.
    #[serde(skip)]
    pub is_denied: bool,
    pub group_state: Option<GroupState>,
    /// Of the whole group, whichever topics they read.
    pub members: Option<usize>,
    /// How many hosts they connect from.
    pub member_hosts: Option<usize>,
    /// Those that were seen while watching. Several that come close together can count as one.
    pub rebalances: Option<u64>,
    pub last_rebalance_at: Option<Millis>,
    /// It is watched because the cluster lists its group, and not because the profile or a flag names it.
    #[serde(skip)]
    pub is_discovered: bool,
    /// Whether a member was seen to have a partition of the topic, at any time while watching.
    #[serde(skip)]
    pub was_assigned: bool,
    #[serde(flatten)]
    pub lag: GroupLag,
}

/// Tells consumers apart: the cluster, the group and the topic.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ConsumerKey(pub String, pub String, pub Option<String>);

impl Consumer {
    pub fn key(&self) -> ConsumerKey {
        ConsumerKey(self.cluster.clone(), self.group.clone(), self.topic.clone())
    }

    /// Whether it is known that no member has a partition of the topic.
    pub fn is_unassigned(&self) -> bool {
        let is_settled = matches!(self.group_state, Some(GroupState::Stable | GroupState::Empty));
        is_settled && self.members.is_some() && self.lag.partitions.iter().all(|it| it.member.is_none())
    }

    /// Whether something shows that it has a reader now: a member with a partition, or else, where the members cannot be
    /// seen, commits that move.
    pub fn has_reader(&self) -> bool {
        if self.members.is_some() { !self.is_unassigned() } else { self.lag.is_committing() }
    }

    /// A partition's state in a few words. One that nobody reads is not keeping up.
    pub fn partition_outlook(&self, partition: &PartitionLag) -> String {
        let is_idle = partition.lag == Some(0) && !self.has_reader() && !self.lag.is_committing();
        if is_idle { "nothing unread".into() } else { partition.outlook() }
    }

    /// Whether nobody has been seen reading since the watch began: no member had a partition, and no commit moved.
    /// Old clusters have many such. A consumer that the user named is never taken for one.
    pub fn is_dormant(&self) -> bool {
        self.is_discovered && self.is_unassigned() && !self.was_assigned && self.lag.moved_at.is_none()
    }

    /// Sorts what needs a look first: readers in trouble, then dormant groups with a backlog, the last to stop first.
    pub fn urgency(&self) -> impl Ord + use<> {
        let (lag, is_dormant) = (&self.lag, self.is_dormant());
        let state = if lag.state == LagState::NoMembers && lag.is_committing() { lag.progress() } else { lag.state };
        let tier = match state {
            _ if self.error.is_some() && !self.is_denied => 0,
            _ if self.error.is_some() || self.topic.is_none() => 4,
            _ if is_dormant && lag.known_lag() > 0 => 1,
            _ if is_dormant => 3,
            LagState::Stalled | LagState::NoMembers | LagState::FallingBehind => 0,
            _ => 2,
        };
        let stopped_at = lag.oldest_unread_at.filter(|_| is_dormant);
        (tier, Reverse(stopped_at), Reverse(state), Reverse(lag.known_lag() > 0))
    }

    /// The state in a few words, with what the members have to do with it.
    pub fn outlook(&self) -> String {
        let words = self.lag.outlook();
        match self.members {
            _ if self.lag.state == LagState::NoMembers => words,
            None if self.lag.lag == Some(0) && !self.has_reader() => "nothing unread, members unknown".into(),
            Some(0) => format!("{words}, no members"),
            _ if self.group_state == Some(GroupState::Rebalancing) => format!("rebalancing, {words}"),
            _ if self.topic.is_some() && self.is_unassigned() => format!("unassigned, {words}"),
            _ => words,
        }
    }

    /// Such as "Stable, 3 members on 2 hosts. 1 rebalance seen, the last 40s ago."
    pub fn describe_group(&self, now: Millis) -> String {
        let members = match (self.members, self.group_state) {
            (None, _) | (_, None) => "Its members are unknown".into(),
            (Some(0), _) if self.lag.is_committing() => {
                "No members, yet it commits: partitions are assigned by hand".into()
            }
            (Some(0), _) => "No members".into(),
            (Some(members), Some(state)) => {
                let hosts = plural(self.member_hosts.unwrap_or_default() as u64, "host");
                format!("{state:?}, {} on {hosts}", plural(members as u64, "member"))
            }
        };
        match (self.rebalances, self.last_rebalance_at) {
            (Some(seen), Some(at)) => {
                format!("{members}. {} seen, the last {} ago.", plural(seen, "rebalance"), text::age(now - at))
            }
            (Some(_), None) => format!("{members}. No rebalance seen."),
            (None, _) => format!("{members}."),
        }
    }
}
