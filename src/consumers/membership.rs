//! A group's members over time, and the rebalances that changes among them betray.

use super::consumer::Consumer;
use super::figures::{GroupLag, LagState};
use crate::kafka::{Group, GroupState, Member};
use crate::runtime::prelude::*;

#[derive(Clone, Debug, Default)]
pub struct Membership {
    /// `None` while the members are unknown.
    group: Option<Group>,
    /// The members when the group was last seen at rest.
    settled: Option<Vec<Member>>,
    /// Whether the rebalance that is under way has been counted.
    is_counted: bool,
    rebalances: Option<u64>,
    last_rebalance_at: Option<Millis>,
    /// The topics that a member was ever seen to have.
    topics_read: BTreeSet<String>,
}

impl Membership {
    /// Takes in the state that the list of groups gives, which comes without members.
    pub fn listed(&mut self, at: Millis, state: GroupState) {
        match state {
            GroupState::Empty => return self.described(at, Group { state, members: Vec::new() }),
            GroupState::Rebalancing => self.count_rebalance(at),
            GroupState::Stable => {}
            GroupState::Unknown => return,
        }
        self.group.take_if(|group| group.members.is_empty());
    }

    pub fn described(&mut self, at: Millis, mut group: Group) {
        group.members.sort_by(|a, b| a.id.cmp(&b.id));
        match group.state {
            GroupState::Unknown => return self.group = None,
            GroupState::Rebalancing => self.count_rebalance(at),
            GroupState::Stable | GroupState::Empty => {
                if self.settled.replace(group.members.clone()).is_some_and(|before| before != group.members) {
                    self.count_rebalance(at);
                }
                self.is_counted = false;
            }
        }
        self.rebalances.get_or_insert(0);
        self.topics_read.extend(group.members.iter().flat_map(|member| member.assigned.keys().cloned()));
        self.group = Some(group);
    }

    /// The group could not be described. One without members stays so, since only a member that is seen is good news.
    pub fn failed(&mut self) {
        self.group.take_if(|group| !group.members.is_empty());
    }

    fn count_rebalance(&mut self, at: Millis) {
        if !std::mem::replace(&mut self.is_counted, true) {
            (self.rebalances, self.last_rebalance_at) = (Some(self.rebalances.unwrap_or(0) + 1), Some(at));
        }
    }

    /// `None` if it is not known.
    pub fn state(&self) -> Option<GroupState> {
        self.group.as_ref().map(|group| group.state)
    }

    /// The topics that the members have now.
    pub fn topics(&self) -> impl Iterator<Item = &String> {
        self.group.iter().flat_map(|group| &group.members).flat_map(|member| member.assigned.keys())
    }

    /// Completes `consumer`, which has the names, with its lag and its members.
    pub fn report(&self, consumer: Consumer, mut lag: GroupLag) -> Consumer {
        let members = self.group.as_ref().map(|group| &group.members);
        for member in members.into_iter().flatten() {
            let Some(own) = consumer.topic.as_ref().and_then(|topic| member.assigned.get(topic)) else { continue };
            for partition in lag.partitions.iter_mut().filter(|it| own.contains(&it.partition)) {
                (partition.member, partition.member_id, partition.member_host) =
                    (Some(member.client_id.clone()), Some(member.id.clone()), Some(member.host.clone()));
            }
        }
        if members.is_some_and(Vec::is_empty) {
            lag.state = lag.state.max(LagState::NoMembers);
        }
        Consumer {
            group_state: self.state(),
            members: members.map(Vec::len),
            member_hosts: members.map(|members| members.iter().map(|member| &member.host).unique().count()),
            rebalances: self.rebalances,
            last_rebalance_at: self.last_rebalance_at,
            was_assigned: consumer.topic.as_ref().is_some_and(|topic| self.topics_read.contains(topic)),
            lag,
            ..consumer
        }
    }
}

#[cfg(test)]
pub(crate) mod tests {
    use super::*;
    use crate::consumers::lag::tests::{at, committing, follow, offsets};

    /// Each member has one partition of `orders`.
    pub fn group(state: GroupState, members: &[&str]) -> Group {
        let member = |(partition, id): (i32, &&str)| Member {
            id: format!("{id}-1"),
            client_id: id.to_string(),
            host: "10.0.0.1".into(),
            assigned: [("orders".into(), [partition].into())].into(),
        };
        Group { state, members: (0..).zip(members).map(member).collect() }
    }

    fn on(topic: &str, membership: &Membership, lag: GroupLag) -> Consumer {
        membership.report(Consumer { topic: Some(topic.into()), is_discovered: true, ..Consumer::default() }, lag)
    }

    fn having(state: GroupState, members: &[&str]) -> Membership {
        let mut membership = Membership::default();
        membership.described(at(0), group(state, members));
        membership
    }

    #[test]
    fn a_rebalance_counts_once_whether_it_is_seen_under_way_or_only_afterwards() {
        let mut membership = having(GroupState::Stable, &["a"]);
        membership.described(at(1), group(GroupState::Stable, &["a"]));
        assert_eq!((membership.rebalances, membership.last_rebalance_at), (Some(0), None));
        membership.listed(at(2), GroupState::Rebalancing);
        membership.described(at(3), group(GroupState::Rebalancing, &["a", "b"]));
        membership.described(at(4), group(GroupState::Stable, &["a", "b"]));
        assert_eq!((membership.rebalances, membership.last_rebalance_at), (Some(1), Some(at(2))));
        membership.failed();
        membership.described(at(9), group(GroupState::Stable, &["b", "a"]));
        assert_eq!((membership.rebalances, membership.last_rebalance_at), (Some(2), Some(at(9))));
    }

    #[test]
    fn no_members_hides_good_news_but_not_bad() {
        let empty = having(GroupState::Empty, &[]);
        let state = |seconds, offsets| on("orders", &empty, follow(seconds, |_| vec![offsets]).report()).lag.state;
        assert_eq!(state(5, offsets(9, 9)), LagState::NoMembers);
        assert_eq!(state(70, offsets(5, 9)), LagState::Stalled);
        assert_eq!(state(5, offsets(900, 9)), LagState::NoCommits);
    }

    #[test]
    fn a_consumer_that_assigns_by_hand_has_no_members_and_is_not_dormant() {
        let lag = follow(30, |now| vec![offsets(committing(now), now)]).report();
        let consumer = on("orders", &having(GroupState::Empty, &[]), lag);
        assert_eq!((consumer.outlook().as_str(), consumer.is_dormant()), ("no members, keeping up", false));
    }

    #[test]
    fn a_group_whose_members_cannot_be_seen_keeps_up_only_while_it_commits() {
        let idle = on("orders", &Membership::default(), follow(30, |_| vec![offsets(9, 9)]).report());
        assert_eq!((idle.outlook().as_str(), idle.has_reader()), ("nothing unread, members unknown", false));
        let busy = on("orders", &Membership::default(), follow(30, |now| vec![offsets(committing(now), now)]).report());
        assert_eq!((busy.outlook().as_str(), busy.has_reader()), ("keeping up", true));
    }

    #[test]
    fn only_a_topic_that_nobody_was_seen_to_read_is_dormant() {
        let (mut membership, stalled) =
            (having(GroupState::Stable, &["a"]), follow(70, |_| vec![offsets(5, 9)]).report());
        assert_eq!(on("orders", &membership, stalled.clone()).lag.partitions[0].member.as_deref(), Some("a"));
        assert!(on("retired", &membership, stalled.clone()).is_dormant());
        membership.listed(at(80), GroupState::Empty);
        assert!(!on("orders", &membership, stalled.clone()).is_dormant());
        assert!(!on("orders", &Membership::default(), stalled).is_dormant());
    }

    #[test]
    fn members_that_cannot_be_seen_are_unknown_and_not_none() {
        let members = |membership: &Membership| on("orders", membership, GroupLag::default()).members;
        let (mut live, mut empty) = (having(GroupState::Stable, &["a"]), having(GroupState::Empty, &[]));
        live.failed();
        empty.failed();
        assert_eq!(
            [members(&live), members(&empty), members(&having(GroupState::Unknown, &[]))],
            [None, Some(0), None]
        );
        empty.listed(at(1), GroupState::Stable);
        assert_eq!(members(&empty), None);
    }
}
