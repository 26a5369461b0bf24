//! Questions about consumer groups. Nothing here joins a group or commits for one.

use rdkafka::TopicPartitionList;

use super::descriptions::Group;
use super::error::code_of;
use super::request::{AdminRequest, BRIEFLY, TIMEOUT, ask_once};
use super::sys::{Query, query};
use super::{ByTopic, Cluster, KafkaError, Offsets};
use crate::runtime::prelude::*;

const GROUP_LIST: &str = "the list of groups";

impl Cluster {
    /// A group's commits on a topic. A partition without one is absent.
    pub fn committed(&self, group: &str, topic: &str) -> Result<Offsets, KafkaError> {
        Ok(self.committed_on(group, &[topic])?.remove(topic).unwrap_or_default())
    }

    /// A group's commits on each of these topics, in one round trip.
    pub fn committed_on(&self, group: &str, topics: &[impl AsRef<str>]) -> Result<ByTopic<Offsets>, KafkaError> {
        self.with_descriptions(topics, |topics| {
            let mut commits: BTreeMap<_, _> = topics.keys().map(|topic| (topic.clone(), Offsets::new())).collect();
            let mut list = TopicPartitionList::new();
            for (topic, partition) in self.partitions_in(topics)? {
                list.add_partition(topic, partition);
            }
            if list.count() > 0 {
                for (topic, partition, offset) in self.ask_coordinator(group, query::commits(group, list), TIMEOUT)? {
                    commits.entry(topic).or_default().insert(partition, offset);
                }
            }
            Ok(commits)
        })
    }

    pub fn group(&self, group: &str) -> Result<Group, KafkaError> {
        self.ask_coordinator(group, query::group(group), BRIEFLY)
    }

    /// The topics that a group's live members are assigned.
    pub fn assigned_topics(&self, group: &str) -> Result<BTreeSet<String>, KafkaError> {
        Ok(self.group(group)?.members.into_iter().flat_map(|member| member.topics).collect())
    }

    /// The addresses that a group's live members connect from.
    pub fn member_hosts(&self, group: &str) -> Result<BTreeSet<String>, KafkaError> {
        Ok(self.group(group)?.members.into_iter().map(|member| member.host).collect())
    }

    /// Asks the broker that last answered for the group, and then all of them: the others say "not coordinator".
    fn ask_coordinator<T>(&self, group: &str, query: Query<T>, timeout: Duration) -> Result<T, KafkaError> {
        if self.connections.broker_ids().is_empty() {
            self.metadata(None)?;
        }
        let (client, subject) = (self.connections.for_groups(group)?, format!("the group `{}`", text::clean(group)));
        let mut last = self.coordinators.lock().remove(group);
        let brokers = || last.take().map_or_else(|| self.connections.broker_ids(), |broker| vec![broker]);
        let (coordinator, answer) = AdminRequest::start(&client, query, &subject, timeout, brokers).first_answer()?;
        self.coordinators.lock().insert(group.to_owned(), coordinator);
        client.succeeded();
        Ok(answer)
    }

    /// The consumer groups that this login may see. Share groups and Streams-protocol groups are not among them.
    pub fn groups(&self) -> Result<Vec<String>, KafkaError> {
        let client = self.client()?;
        ask_once(&client, query::consumer_groups(), BRIEFLY).map_err(|code| client.error(code, GROUP_LIST))
    }

    /// The groups that this login may see, but that are neither classic groups nor among `consumer_groups`: share
    /// groups, and those of Kafka Streams' own protocol. librdkafka can tell nothing more about them.
    pub fn groups_of_newer_kinds(&self, consumer_groups: &[String]) -> Result<Vec<String>, KafkaError> {
        let client = self.client()?;
        // Only this older call lists every kind. A group that is not classic comes without a protocol.
        let list = client.rdkafka().fetch_group_list(None, BRIEFLY);
        let list = list.map_err(|error| client.error(code_of(&error), GROUP_LIST))?;
        let newer = list.groups().iter().filter(|group| group.protocol_type().is_empty());
        Ok(newer.map(|group| group.name().to_owned()).filter(|name| !consumer_groups.contains(name)).collect())
    }
}
