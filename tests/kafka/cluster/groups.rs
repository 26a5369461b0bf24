//! A group's state and members, from whichever broker coordinates it.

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
        let on_topic = |members: &[Member]| members.iter().filter(|member| member.topics.contains(&topic)).count();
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
