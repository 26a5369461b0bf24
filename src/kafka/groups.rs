//! Questions about consumer groups. Nothing here joins a group or commits for one.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use rdkafka::bindings as rd;
use rdkafka::types::{RDKafkaErrorCode as Code, RDKafkaType};

use super::client::{Owned, c_name, string};
use super::cluster::TIMEOUT;
use super::describe::Descriptions;
use super::request::{self, AdminReply, AdminRequest, BRIEFLY, Call, array, no_error, ok};
use super::{Cluster, KafkaError, Offsets, settings};

const GROUP_LIST: &str = "the list of groups";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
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
    /// The address that it connects from.
    pub host: String,
    /// The topics of which it is assigned a partition.
    pub topics: BTreeSet<String>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Group {
    pub state: GroupState,
    /// A member that has died stays here until its session times out.
    pub members: Vec<Member>,
}

impl Group {
    /// How many members are assigned a partition of the topic.
    pub fn members_on(&self, topic: &str) -> usize {
        self.members.iter().filter(|member| member.topics.contains(topic)).count()
    }
}

impl Cluster {
    /// A group's commits on a topic. A partition without one is absent.
    pub fn committed(&self, group: &str, topic: &str) -> Result<Offsets, KafkaError> {
        Ok(self.committed_on(group, &[topic])?.remove(topic).unwrap_or_default())
    }

    /// A group's commits on each of these topics, in one round trip.
    pub fn committed_on(
        &self,
        group: &str,
        topics: &[impl AsRef<str>],
    ) -> Result<BTreeMap<String, Offsets>, KafkaError> {
        self.with_descriptions(topics, |topics| self.ask_commits(group, topics))
    }

    fn ask_commits(&self, group: &str, topics: &Descriptions) -> Result<BTreeMap<String, Offsets>, KafkaError> {
        if topics.is_empty() {
            return Ok(BTreeMap::new());
        }
        let mut list = rdkafka::TopicPartitionList::new();
        for (topic, partition) in self.partitions_in(topics)? {
            list.add_partition(topic, partition);
        }
        // SAFETY: the query copies the name and the list.
        let query = unsafe { rd::rd_kafka_ListConsumerGroupOffsets_new(c_name(group).as_ptr(), list.ptr()) };
        let query = Owned(query, rd::rd_kafka_ListConsumerGroupOffsets_destroy);
        // SAFETY: the query is live, and the call copies it.
        let call = |client, options: *mut _, queue| unsafe {
            rd::rd_kafka_ListConsumerGroupOffsets(client, [query.0].as_mut_ptr(), 1, options, queue);
        };
        // SAFETY: the results are read while `event` lives.
        self.ask_coordinator(group, TIMEOUT, call, |event| unsafe {
            let mut commits: BTreeMap<_, _> = topics.keys().map(|topic| (topic.clone(), Offsets::new())).collect();
            for result in array(|count| rd::rd_kafka_ListConsumerGroupOffsets_result_groups(event.0, count)) {
                no_error(rd::rd_kafka_group_result_error(*result))?;
                for found in elements(rd::rd_kafka_group_result_partitions(*result)) {
                    ok(found.err)?;
                    if found.offset >= 0 {
                        commits.entry(string(found.topic)).or_default().insert(found.partition, found.offset);
                    }
                }
            }
            Ok(commits)
        })
    }

    /// A group's state and members.
    pub fn group(&self, group: &str) -> Result<Group, KafkaError> {
        let name = c_name(group);
        // SAFETY: the name is live, and the call copies it.
        let call = |client, options: *mut _, queue| unsafe {
            rd::rd_kafka_DescribeConsumerGroups(client, [name.as_ptr()].as_mut_ptr(), 1, options, queue);
        };
        // SAFETY: the results are read while `event` lives.
        self.ask_coordinator(group, BRIEFLY, call, |event| unsafe {
            let groups = array(|count| rd::rd_kafka_DescribeConsumerGroups_result_groups(event.0, count));
            let found = *groups.first().ok_or(Code::BadMessage)?;
            match no_error(rd::rd_kafka_ConsumerGroupDescription_error(found)) {
                Err(Code::GroupIdNotFound) => Ok(Group { state: GroupState::Unknown, members: Vec::new() }),
                result => result.map(|()| read_group(found)),
            }
        })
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
    ///
    /// librdkafka crashes on that answer if the client has no `group.id`, and an invented one fails under ACLs. So the
    /// client borrows the name of the first group asked about. It never subscribes or is assigned a partition, so it
    /// joins nothing and has nothing to commit.
    fn ask_coordinator<T>(
        &self,
        group: &str,
        timeout: Duration,
        call: impl Call,
        read: impl Fn(&AdminReply) -> Result<T, Code>,
    ) -> Result<T, KafkaError> {
        if self.connections.broker_ids().is_empty() {
            self.metadata(None)?;
        }
        let client = self.group_client.get(|| {
            let mut config = settings::consumer(&self.config, false);
            self.connections.connect(config.set("group.id", group), RDKafkaType::RD_KAFKA_CONSUMER, None)
        })?;
        let mut last = self.coordinators.lock().remove(group);
        let brokers = || last.take().map_or_else(|| self.connections.broker_ids(), |broker| vec![broker]);
        let subject = format!("the group `{}`", crate::record::text::clean(group));
        let (coordinator, answer) =
            AdminRequest::start(&client, &subject, timeout, brokers, call).first_answer(read)?;
        self.coordinators.lock().insert(group.to_owned(), coordinator);
        client.succeeded();
        Ok(answer)
    }

    /// The consumer groups that this login may see. Share groups and Streams-protocol groups are not among them.
    pub fn groups(&self) -> Result<Vec<String>, KafkaError> {
        let client = self.client()?;
        // SAFETY: the results are read while `event` lives.
        unsafe {
            let event = request::once(&client, GROUP_LIST, BRIEFLY, |client, options, queue| {
                rd::rd_kafka_ListConsumerGroups(client, options, queue);
            })?;
            for error in array(|count| rd::rd_kafka_ListConsumerGroups_result_errors(event.0, count)) {
                no_error(*error).map_err(|code| client.error(code, GROUP_LIST))?;
            }
            let groups = array(|count| rd::rd_kafka_ListConsumerGroups_result_valid(event.0, count));
            Ok(groups.iter().map(|group| string(rd::rd_kafka_ConsumerGroupListing_group_id(*group))).collect())
        }
    }

    /// The groups that this login may see, but that are neither classic groups nor among `consumer_groups`: share
    /// groups, and those of Kafka Streams' own protocol. librdkafka can tell nothing more about them.
    pub fn groups_of_newer_kinds(&self, consumer_groups: &[String]) -> Result<Vec<String>, KafkaError> {
        let (client, mut list) = (self.client()?, std::ptr::null());
        // SAFETY: the client is live, and the list is read before it is given back.
        unsafe {
            // Only this older call lists every kind. A group that is not classic comes without a protocol.
            let code =
                rd::rd_kafka_list_groups(client.ptr(), std::ptr::null(), &raw mut list, BRIEFLY.as_millis() as i32);
            let list = Owned(list.cast_mut(), destroy_group_list);
            client.check(code, GROUP_LIST)?;
            let groups = list.0.as_ref().map_or(&[][..], |list| {
                array(|count| {
                    *count = list.group_cnt as usize;
                    list.groups
                })
            });
            let newer = groups.iter().filter(|group| string(group.protocol_type).is_empty());
            Ok(newer.map(|group| string(group.group)).filter(|name| !consumer_groups.contains(name)).collect())
        }
    }
}

/// # Safety
/// `group` is live.
unsafe fn read_group(group: *const rd::rd_kafka_ConsumerGroupDescription_t) -> Group {
    use rd::rd_kafka_consumer_group_state_t as State;
    // SAFETY: the members and their partitions live as long as the group does.
    unsafe {
        let member = |index| {
            let member = rd::rd_kafka_ConsumerGroupDescription_member(group, index);
            let assigned = rd::rd_kafka_MemberAssignment_partitions(rd::rd_kafka_MemberDescription_assignment(member));
            let topics = elements(assigned).iter().map(|partition| string(partition.topic)).collect();
            Member { host: string(rd::rd_kafka_MemberDescription_host(member)), topics }
        };
        let members: Vec<_> = (0..rd::rd_kafka_ConsumerGroupDescription_member_count(group)).map(member).collect();
        let state = match rd::rd_kafka_ConsumerGroupDescription_state(group) {
            State::RD_KAFKA_CONSUMER_GROUP_STATE_STABLE => GroupState::Stable,
            State::RD_KAFKA_CONSUMER_GROUP_STATE_EMPTY => GroupState::Empty,
            // librdkafka has no names for the steps of a rebalance in the newer consumer protocol.
            _ if !members.is_empty() => GroupState::Rebalancing,
            _ => GroupState::Unknown,
        };
        Group { state, members }
    }
}

/// # Safety
/// `list` is null, or lives for `'a`.
unsafe fn elements<'a>(list: *const rd::rd_kafka_topic_partition_list_t) -> &'a [rd::rd_kafka_topic_partition_t] {
    // SAFETY: as the caller promises; a list holds `cnt` elements.
    unsafe {
        match list.as_ref() {
            Some(list) if list.cnt > 0 => std::slice::from_raw_parts(list.elems, list.cnt as usize),
            _ => &[],
        }
    }
}

/// # Safety
/// `list` came from `rd_kafka_list_groups`, and is not used again.
unsafe extern "C" fn destroy_group_list(list: *mut rd::rd_kafka_group_list) {
    // SAFETY: as the caller promises.
    unsafe { rd::rd_kafka_group_list_destroy(list) }
}
