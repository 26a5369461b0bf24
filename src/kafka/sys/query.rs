//! librdkafka's admin calls, sent to a broker of the caller's choice.
//!
//! `rdkafka`'s admin client cannot describe a cluster, a topic or a group, list groups by kind, or read a group's
//! commits. It takes a denied topic's settings for empty ones. It could make a topic, but it never serves its main
//! queue, so it cannot say why a connection failed.

use std::ptr::{null_mut, without_provenance_mut};

use rdkafka::types::RDKafkaErrorCode as Code;
use rdkafka::{TopicPartitionList, bindings as rd};

use super::client::Client;
use super::pointers::{Owned, array, c_name, no_error, ok, string};
use crate::kafka::descriptions::{
    Brokers, Description, Descriptions, Group, GroupState, Member, Replicas, TopicConfigs, address,
};
use crate::runtime::prelude::*;

type MakeCall = dyn Fn(*mut rd::rd_kafka_t, *mut rd::rd_kafka_AdminOptions_t, *mut rd::rd_kafka_queue_t);

/// One admin call, and how to read its answer.
pub struct Query<T> {
    /// Is given a live client, options and queue. librdkafka copies all the arguments of a call.
    call: Box<MakeCall>,
    /// Is given the live event that answers `call`, and keeps nothing of it.
    read: fn(*mut rd::rd_kafka_event_t) -> Result<T, Code>,
    is_for_coordinator: bool,
}

/// The replies to a query, which may be sent more than once. Those that come after it is dropped are discarded.
pub struct Replies<'a, T> {
    client: &'a Client,
    query: Query<T>,
    queue: Owned<rd::rd_kafka_queue_t>,
}

impl<'a, T> Replies<'a, T> {
    pub fn new(client: &'a Client, query: Query<T>) -> Self {
        // SAFETY: the client outlives `Self`.
        Self { client, query, queue: unsafe { client.new_queue() } }
    }

    /// `None` leaves the choice of the broker to librdkafka.
    pub fn ask(&self, broker: Option<i32>, timeout: Duration) {
        // librdkafka aborts the process when its own search for a coordinator times out, and crashes on the answer "not
        // coordinator" if the client has no `group.id`.
        if self.query.is_for_coordinator && (broker.is_none_or(i32::is_negative) || !self.client.has_group) {
            return log::error!("a question about a group needs a broker, and a client with a `group.id`");
        }
        // SAFETY: the client, the options and the queue are live, and each buffer for an error has the length given.
        unsafe {
            let options =
                rd::rd_kafka_AdminOptions_new(self.client.ptr(), rd::rd_kafka_admin_op_t::RD_KAFKA_ADMIN_OP_ANY);
            let _owner = Owned::new(options, rd::rd_kafka_AdminOptions_destroy);
            let millis = timeout.as_millis().max(1) as i32;
            rd::rd_kafka_AdminOptions_set_request_timeout(options, millis, [0; 128].as_mut_ptr(), 128);
            if let Some(broker) = broker {
                rd::rd_kafka_AdminOptions_set_broker(options, broker, [0; 128].as_mut_ptr(), 128);
                rd::rd_kafka_AdminOptions_set_opaque(options, without_provenance_mut(broker as usize));
            }
            (self.query.call)(self.client.ptr(), options, self.queue.ptr());
        }
    }

    /// The next reply, and the broker that was named for it.
    pub fn next(&self, wait: Duration) -> Option<(i32, Result<T, Code>)> {
        // SAFETY: the queue is live, and only answers to the query reach it. The opaque value is never dereferenced.
        unsafe {
            let event = rd::rd_kafka_queue_poll(self.queue.ptr(), wait.as_micros().div_ceil(1000) as i32);
            let _owner = Owned::new(event, rd::rd_kafka_event_destroy).non_null()?;
            let answer = ok(rd::rd_kafka_event_error(event)).and_then(|()| (self.query.read)(event));
            Some((rd::rd_kafka_event_opaque(event).addr() as i32, answer))
        }
    }
}

/// The answer also updates what the client knows of the brokers.
pub fn brokers() -> Query<Brokers> {
    Query {
        // SAFETY: see `call`.
        call: Box::new(|client, options, queue| unsafe { rd::rd_kafka_DescribeCluster(client, options, queue) }),
        // SAFETY: see `read`.
        read: |event| unsafe {
            let nodes = array(|count| rd::rd_kafka_DescribeCluster_result_nodes(event, count));
            let at = |node| address(&string(rd::rd_kafka_Node_host(node)), rd::rd_kafka_Node_port(node));
            Ok(nodes.iter().map(|&node| (rd::rd_kafka_Node_id(node), at(node))).collect())
        },
        is_for_coordinator: false,
    }
}

/// The answer also updates what the client knows of the topics' leaders.
pub fn topics(topics: &BTreeSet<&str>, with_acls: bool) -> Query<Descriptions> {
    let names = Vec::from_iter(topics.iter().map(|topic| c_name(*topic)));
    Query {
        // SAFETY: see `call`. The names are live.
        call: Box::new(move |client, options, queue| unsafe {
            let mut names = Vec::from_iter(names.iter().map(|name| name.as_ptr()));
            let topics = rd::rd_kafka_TopicCollection_of_topic_names(names.as_mut_ptr(), names.len());
            let _owner = Owned::new(topics, rd::rd_kafka_TopicCollection_destroy);
            rd::rd_kafka_AdminOptions_set_include_authorized_operations(options, with_acls.into());
            rd::rd_kafka_DescribeTopics(client, topics, options, queue);
        }),
        // SAFETY: see `read`.
        read: |event| unsafe {
            let topics = array(|count| rd::rd_kafka_DescribeTopics_result_topics(event, count));
            Ok(topics.iter().map(|&it| (string(rd::rd_kafka_TopicDescription_name(it)), read_topic(it))).collect())
        },
        is_for_coordinator: false,
    }
}

pub fn topic_configs(topics: &[&str]) -> Result<Query<TopicConfigs>, Code> {
    let resource = |topic: &&str| {
        let (kind, name) = (rd::rd_kafka_ResourceType_t::RD_KAFKA_RESOURCE_TOPIC, c_name(*topic));
        // SAFETY: the resource copies the name, and belongs to no client.
        unsafe { Owned::new(rd::rd_kafka_ConfigResource_new(kind, name.as_ptr()), rd::rd_kafka_ConfigResource_destroy) }
            .non_null()
    };
    let resources: Vec<_> = topics.iter().map(resource).collect::<Option<_>>().ok_or(Code::UnknownTopic)?;
    Ok(Query {
        // SAFETY: see `call`. The resources are live.
        call: Box::new(move |client, options, queue| unsafe {
            let mut resources = Vec::from_iter(resources.iter().map(Owned::ptr));
            rd::rd_kafka_DescribeConfigs(client, resources.as_mut_ptr(), resources.len(), options, queue);
        }),
        // SAFETY: see `read`.
        read: |event| unsafe {
            let pair = |&it| (string(rd::rd_kafka_ConfigEntry_name(it)), string(rd::rd_kafka_ConfigEntry_value(it)));
            let config = |&resource| {
                let pairs = || array(|count| rd::rd_kafka_ConfigResource_configs(resource, count)).iter().map(pair);
                let config = ok(rd::rd_kafka_ConfigResource_error(resource)).map(|()| pairs().collect());
                (string(rd::rd_kafka_ConfigResource_name(resource)), config)
            };
            Ok(array(|count| rd::rd_kafka_DescribeConfigs_result_resources(event, count)).iter().map(config).collect())
        },
        is_for_coordinator: false,
    })
}

/// It has one partition, and the cluster's replication.
pub fn create_topic(topic: &str, settings: &[(&str, &str)]) -> Result<Query<()>, Code> {
    // SAFETY: the new topic copies the strings, and belongs to no client. The buffer has the length given.
    let new = unsafe {
        let new = rd::rd_kafka_NewTopic_new(c_name(topic).as_ptr(), 1, -1, [0; 128].as_mut_ptr(), 128);
        let new = Owned::new(new, rd::rd_kafka_NewTopic_destroy).non_null().ok_or(Code::InvalidTopic)?;
        for &(key, value) in settings {
            rd::rd_kafka_NewTopic_set_config(new.ptr(), c_name(key).as_ptr(), c_name(value).as_ptr());
        }
        new
    };
    Ok(Query {
        // SAFETY: see `call`. The new topic is live.
        call: Box::new(move |client, options, queue| unsafe {
            rd::rd_kafka_CreateTopics(client, &mut new.ptr(), 1, options, queue);
        }),
        // SAFETY: see `read`.
        read: |event| unsafe {
            let results = array(|count| rd::rd_kafka_CreateTopics_result_topics(event, count));
            results.iter().try_for_each(|result| ok(rd::rd_kafka_topic_result_error(*result)))
        },
        is_for_coordinator: false,
    })
}

/// The group's commits by topic and partition: on these partitions, or on all that the login may describe.
pub fn commits(group: &str, partitions: Option<TopicPartitionList>) -> Query<BTreeMap<String, BTreeMap<i32, i64>>> {
    let name = c_name(group);
    Query {
        // SAFETY: see `call`. The name and the list are live.
        call: Box::new(move |client, options, queue| unsafe {
            let partitions = partitions.as_ref().map_or(null_mut(), TopicPartitionList::ptr);
            let mut query = rd::rd_kafka_ListConsumerGroupOffsets_new(name.as_ptr(), partitions);
            let _owner = Owned::new(query, rd::rd_kafka_ListConsumerGroupOffsets_destroy);
            rd::rd_kafka_ListConsumerGroupOffsets(client, &mut query, 1, options, queue);
        }),
        // SAFETY: see `read`.
        read: |event| unsafe {
            let mut commits = BTreeMap::<_, BTreeMap<_, _>>::new();
            for result in array(|count| rd::rd_kafka_ListConsumerGroupOffsets_result_groups(event, count)) {
                no_error(rd::rd_kafka_group_result_error(*result))?;
                for found in elements(rd::rd_kafka_group_result_partitions(*result)) {
                    ok(found.err)?;
                    if found.offset >= 0 {
                        commits.entry(string(found.topic)).or_default().insert(found.partition, found.offset);
                    }
                }
            }
            Ok(commits)
        },
        is_for_coordinator: true,
    }
}

/// Sets one commit from outside the group. False if the coordinator refuses, because the group has members.
pub fn set_commit(group: &str, topic: &str, partition: i32, offset: i64) -> Result<Query<bool>, Code> {
    let (name, mut list) = (c_name(group), TopicPartitionList::new());
    list.add_partition_offset(topic, partition, rdkafka::Offset::Offset(offset)).or(Err(Code::InvalidArgument))?;
    Ok(Query {
        // SAFETY: see `call`. The name and the list are live.
        call: Box::new(move |client, options, queue| unsafe {
            let mut request = rd::rd_kafka_AlterConsumerGroupOffsets_new(name.as_ptr(), list.ptr());
            let _owner = Owned::new(request, rd::rd_kafka_AlterConsumerGroupOffsets_destroy);
            rd::rd_kafka_AlterConsumerGroupOffsets(client, &mut request, 1, options, queue);
        }),
        // SAFETY: see `read`.
        read: |event| unsafe {
            let results = array(|count| rd::rd_kafka_AlterConsumerGroupOffsets_result_groups(event, count));
            let result = *results.first().ok_or(Code::BadMessage)?;
            no_error(rd::rd_kafka_group_result_error(result))?;
            match ok(elements(rd::rd_kafka_group_result_partitions(result)).first().ok_or(Code::BadMessage)?.err) {
                Err(Code::UnknownMemberId | Code::RebalanceInProgress | Code::IllegalGeneration) => Ok(false),
                answer => answer.map(|()| true),
            }
        },
        is_for_coordinator: true,
    })
}

/// Whether the ACLs let this login commit for a group. `None` if the cluster does not say.
pub fn may_commit(group: &str) -> Query<Option<bool>> {
    use rd::rd_kafka_AclOperation_t::{RD_KAFKA_ACL_OPERATION_ALL as ALL, RD_KAFKA_ACL_OPERATION_READ as READ};
    let name = c_name(group);
    Query {
        // SAFETY: see `call`. The name is live.
        call: Box::new(move |client, options, queue| unsafe {
            rd::rd_kafka_AdminOptions_set_include_authorized_operations(options, 1);
            rd::rd_kafka_DescribeConsumerGroups(client, &mut name.as_ptr(), 1, options, queue);
        }),
        // SAFETY: see `read`. Operations are read as numbers, since a broker may know more of them than the bindings do.
        read: |event| unsafe {
            let groups = array(|count| rd::rd_kafka_DescribeConsumerGroups_result_groups(event, count));
            let group = *groups.first().ok_or(Code::BadMessage)?;
            no_error(rd::rd_kafka_ConsumerGroupDescription_error(group))?;
            let allowed = array(|count| {
                rd::rd_kafka_ConsumerGroupDescription_authorized_operations(group, count).cast::<u32>().cast_mut()
            });
            Ok((!allowed.is_empty()).then(|| allowed.contains(&(READ as u32)) || allowed.contains(&(ALL as u32))))
        },
        is_for_coordinator: true,
    }
}

pub fn group(group: &str) -> Query<Group> {
    let name = c_name(group);
    Query {
        // SAFETY: see `call`. The name is live.
        call: Box::new(move |client, options, queue| unsafe {
            rd::rd_kafka_DescribeConsumerGroups(client, &mut name.as_ptr(), 1, options, queue);
        }),
        // SAFETY: see `read`.
        read: |event| unsafe {
            let groups = array(|count| rd::rd_kafka_DescribeConsumerGroups_result_groups(event, count));
            read_group(*groups.first().ok_or(Code::BadMessage)?)
        },
        is_for_coordinator: true,
    }
}

/// Each group with its state. A broker that is named lists only the groups that it coordinates.
pub fn consumer_groups() -> Query<Vec<(String, GroupState)>> {
    Query {
        // SAFETY: see `call`.
        call: Box::new(|client, options, queue| unsafe { rd::rd_kafka_ListConsumerGroups(client, options, queue) }),
        // SAFETY: see `read`.
        read: |event| unsafe {
            let errors = array(|count| rd::rd_kafka_ListConsumerGroups_result_errors(event, count));
            errors.iter().try_for_each(|error| no_error(*error))?;
            let groups = array(|count| rd::rd_kafka_ListConsumerGroups_result_valid(event, count));
            let name = |group| string(rd::rd_kafka_ConsumerGroupListing_group_id(group));
            let state = |group| group_state(rd::rd_kafka_ConsumerGroupListing_state(group));
            Ok(groups.iter().map(|&group| (name(group), state(group))).collect())
        },
        is_for_coordinator: false,
    }
}

/// # Safety
/// `topic` is live.
unsafe fn read_topic(topic: *const rd::rd_kafka_TopicDescription_t) -> Result<Description, Code> {
    use rd::rd_kafka_AclOperation_t::{RD_KAFKA_ACL_OPERATION_ALL as ALL, RD_KAFKA_ACL_OPERATION_WRITE as WRITE};
    // SAFETY: all that is read belongs to `topic`. Operations are read as numbers, since a broker may know more of them
    // than the bindings do.
    unsafe {
        no_error(rd::rd_kafka_TopicDescription_error(topic))?;
        let replicas = |&partition| {
            let leader = rd::rd_kafka_TopicPartitionInfo_leader(partition);
            let in_sync = array(|count| rd::rd_kafka_TopicPartitionInfo_isr(partition, count));
            let replicas = Replicas {
                leader: (!leader.is_null()).then(|| rd::rd_kafka_Node_id(leader)),
                in_sync: in_sync.iter().map(|node| rd::rd_kafka_Node_id(*node)).collect(),
            };
            (rd::rd_kafka_TopicPartitionInfo_partition(partition), replicas)
        };
        let partitions = array(|count| rd::rd_kafka_TopicDescription_partitions(topic, count));
        if partitions.is_empty() {
            return Err(Code::UnknownTopic);
        }
        let id = rd::rd_kafka_TopicDescription_topic_id(topic);
        let halves = (rd::rd_kafka_Uuid_most_significant_bits(id), rd::rd_kafka_Uuid_least_significant_bits(id));
        let allowed =
            array(|count| rd::rd_kafka_TopicDescription_authorized_operations(topic, count).cast::<u32>().cast_mut());
        Ok(Description {
            id: (halves != (0, 0)).then(|| string(rd::rd_kafka_Uuid_base64str(id))),
            partitions: partitions.iter().map(replicas).collect(),
            may_write: (!allowed.is_empty())
                .then(|| allowed.contains(&(WRITE as u32)) || allowed.contains(&(ALL as u32))),
        })
    }
}

/// # Safety
/// `group` is live.
unsafe fn read_group(group: *const rd::rd_kafka_ConsumerGroupDescription_t) -> Result<Group, Code> {
    // SAFETY: the members and their partitions live as long as the group does.
    unsafe {
        match no_error(rd::rd_kafka_ConsumerGroupDescription_error(group)) {
            Err(Code::GroupIdNotFound) => return Ok(Group { state: GroupState::Unknown, members: Vec::new() }),
            result => result?,
        }
        let member = |index| {
            let member = rd::rd_kafka_ConsumerGroupDescription_member(group, index);
            let list = rd::rd_kafka_MemberAssignment_partitions(rd::rd_kafka_MemberDescription_assignment(member));
            let mut assigned = BTreeMap::<_, BTreeSet<_>>::new();
            for found in elements(list) {
                assigned.entry(string(found.topic)).or_default().insert(found.partition);
            }
            Member {
                id: string(rd::rd_kafka_MemberDescription_consumer_id(member)),
                client_id: string(rd::rd_kafka_MemberDescription_client_id(member)),
                host: string(rd::rd_kafka_MemberDescription_host(member)).trim_start_matches('/').to_owned(),
                assigned,
            }
        };
        let members: Vec<_> = (0..rd::rd_kafka_ConsumerGroupDescription_member_count(group)).map(member).collect();
        let state = match group_state(rd::rd_kafka_ConsumerGroupDescription_state(group)) {
            state @ (GroupState::Stable | GroupState::Empty) => state,
            // librdkafka has no names for the steps of a rebalance in the newer consumer protocol.
            _ if !members.is_empty() => GroupState::Rebalancing,
            _ => GroupState::Unknown,
        };
        Ok(Group { state, members })
    }
}

fn group_state(state: rd::rd_kafka_consumer_group_state_t) -> GroupState {
    use rd::rd_kafka_consumer_group_state_t as State;
    match state {
        State::RD_KAFKA_CONSUMER_GROUP_STATE_STABLE => GroupState::Stable,
        State::RD_KAFKA_CONSUMER_GROUP_STATE_EMPTY => GroupState::Empty,
        State::RD_KAFKA_CONSUMER_GROUP_STATE_PREPARING_REBALANCE
        | State::RD_KAFKA_CONSUMER_GROUP_STATE_COMPLETING_REBALANCE => GroupState::Rebalancing,
        _ => GroupState::Unknown,
    }
}

/// # Safety
/// `list` is null, or lives for `'a`.
unsafe fn elements<'a>(list: *const rd::rd_kafka_topic_partition_list_t) -> &'a [rd::rd_kafka_topic_partition_t] {
    // SAFETY: as the caller promises; a list holds `cnt` elements.
    unsafe {
        let filled = list.as_ref().filter(|list| list.cnt > 0);
        filled.map_or(&[], |list| std::slice::from_raw_parts(list.elems, list.cnt as usize))
    }
}
