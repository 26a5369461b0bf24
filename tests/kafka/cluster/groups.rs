//! A group's state and members, from whichever broker coordinates it.

use std::collections::BTreeMap;

use parkwatch::kafka::{GroupState, Member};
use rdkafka::consumer::{BaseConsumer, Consumer};

use super::client;
use crate::support::{ThreeBrokers, unique, wait_until};

#[test]
fn members_are_counted_by_what_they_are_assigned_under_both_protocols() {
    let (cluster, topic, other) = (ThreeBrokers::take(), unique("target"), unique("other"));
    [&topic, &other].into_iter().for_each(|topic| cluster.kafka.create_topic(topic, 2));
    let client = client(&cluster.kafka.brokers, &[]);
    for protocol in ["classic", "consumer"] {
        let name = unique(protocol);
        let on_topic =
            |members: &[Member]| members.iter().filter(|member| member.assigned.contains_key(&topic)).count();
        let look = || client.group(&name).map(|group| (group.state, group.members.len(), on_topic(&group.members)));
        wait_until("a coordinator", || look() == Ok((GroupState::Unknown, 0, 0)));

        let members = [&topic, &other].map(|topic| {
            let mut config = cluster.kafka.config();
            let member: BaseConsumer = config.set("group.id", &name).set("group.protocol", protocol).create().unwrap();
            member.subscribe(&[topic]).unwrap();
            member
        });
        wait_until("the members", || {
            members.iter().for_each(|member| drop(member.poll(std::time::Duration::ZERO)));
            look() == Ok((GroupState::Stable, 2, 1))
        });

        drop(members);
        wait_until("the members to leave", || look() == Ok((GroupState::Empty, 0, 0)));
    }
}

#[test]
fn many_groups_are_listed_and_read_at_once_and_a_dead_coordinator_spoils_only_its_own() {
    let (cluster, topics) = (ThreeBrokers::take(), [unique("a"), unique("b")]);
    topics.iter().for_each(|topic| cluster.kafka.create_topic(topic, 2));
    let names = Vec::from_iter((0..9).map(|_| unique("many")));
    names.iter().for_each(|name| topics.iter().for_each(|topic| cluster.kafka.commit_ends(name, topic)));
    let all_commits = BTreeMap::from(topics.map(|topic| (topic, BTreeMap::from([(0, 0), (1, 0)]))));

    let client = client(&cluster.kafka.brokers, &[]);
    assert_eq!(client.all_commits(&names[0]).as_ref(), Ok(&all_commits));
    let listed = client.list_groups().unwrap();
    assert!(listed.gap.is_none() && names.iter().all(|name| listed.states[name] == GroupState::Empty));
    let described = client.describe_groups(&names);
    assert!(names.iter().all(|name| described[name].as_ref().is_ok_and(|group| group.state == GroupState::Empty)));

    let coordinators = Vec::from_iter(names.iter().map(|name| cluster.coordinator(name)));
    cluster.kill(coordinators[0]);
    let read = client.all_commits_of(&names);
    for (name, _) in names.iter().zip(&coordinators).filter(|(_, broker)| **broker != coordinators[0]) {
        assert_eq!(read[name].as_ref(), Ok(&all_commits));
    }
    wait_until("the failover", || client.all_commits_of(&names).values().all(|read| read.as_ref() == Ok(&all_commits)));
}
