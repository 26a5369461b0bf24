//! Admin requests. ACLs often deny them, so callers treat a failure as "unknown".

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use rdkafka::bindings as rd;
use rdkafka::types::{RDKafkaErrorCode, RDKafkaRespErr};

use super::client::{Client, Owned, c_name, string};
use super::cluster::{TIMEOUT, patiently, topic_subject};
use super::{Cluster, KafkaError, Offsets, TopicSettings};

/// For requests whose answer is nice to have.
const BRIEFLY: Duration = Duration::from_secs(2);

type Event = Owned<rd::rd_kafka_event_t>;

/// Sends one request, and waits for its result.
fn request(
    client: &Client,
    subject: &str,
    timeout: Duration,
    send: impl FnOnce(*mut rd::rd_kafka_t, *const rd::rd_kafka_AdminOptions_t, *mut rd::rd_kafka_queue_t),
) -> Result<Event, KafkaError> {
    let millis = timeout.as_millis() as i32;
    // SAFETY: each pointer is used only while its owner lives.
    unsafe {
        let queue = Owned(rd::rd_kafka_queue_new(client.ptr()), rd::rd_kafka_queue_destroy);
        let any = rd::rd_kafka_admin_op_t::RD_KAFKA_ADMIN_OP_ANY;
        let options = Owned(rd::rd_kafka_AdminOptions_new(client.ptr(), any), rd::rd_kafka_AdminOptions_destroy);
        rd::rd_kafka_AdminOptions_set_request_timeout(options.0, millis, [0; 128].as_mut_ptr(), 128);
        send(client.ptr(), options.0, queue.0);
        let event = Owned(rd::rd_kafka_queue_poll(queue.0, millis + 500), rd::rd_kafka_event_destroy);
        if event.0.is_null() {
            return Err(client.error(RDKafkaErrorCode::OperationTimedOut, subject));
        }
        client.check(rd::rd_kafka_event_error(event.0), subject)?;
        Ok(event)
    }
}

/// # Safety
/// `get` returns an array that lives for `'a`, and stores its length.
unsafe fn array<'a, T>(get: impl FnOnce(*mut usize) -> *mut T) -> &'a [T] {
    let mut count = 0;
    let first = get(&raw mut count);
    if first.is_null() { &[] } else { unsafe { std::slice::from_raw_parts(first, count) } }
}

/// # Safety
/// `list` is null, or lives for `'a`.
unsafe fn elements<'a>(list: *const rd::rd_kafka_topic_partition_list_t) -> &'a [rd::rd_kafka_topic_partition_t] {
    match unsafe { list.as_ref() } {
        Some(list) if list.cnt > 0 => unsafe { std::slice::from_raw_parts(list.elems, list.cnt as usize) },
        _ => &[],
    }
}

/// # Safety
/// `error` is null or live.
unsafe fn code(error: *const rd::rd_kafka_error_t) -> RDKafkaRespErr {
    if error.is_null() { RDKafkaRespErr::RD_KAFKA_RESP_ERR_NO_ERROR } else { unsafe { rd::rd_kafka_error_code(error) } }
}

/// Any broker can describe a topic, but librdkafka would wait for a controller, and some clusters name none.
///
/// # Safety
/// `options` is live.
unsafe fn send_to(broker: Option<i32>, options: *const rd::rd_kafka_AdminOptions_t) {
    if let Some(broker) = broker {
        unsafe { rd::rd_kafka_AdminOptions_set_broker(options.cast_mut(), broker, [0; 128].as_mut_ptr(), 128) };
    }
}

/// # Safety
/// `list` came from `rd_kafka_list_groups`, and is not used again.
unsafe extern "C" fn destroy_group_list(list: *mut rd::rd_kafka_group_list) {
    unsafe { rd::rd_kafka_group_list_destroy(list) }
}

fn group_subject(group: &str) -> String {
    format!("the group `{}`", crate::formats::text::clean(group))
}

impl Cluster {
    /// A group's commits on a topic. A partition without one is absent.
    pub fn committed(&self, group: &str, topic: &str) -> Result<Offsets, KafkaError> {
        patiently(|| self.ask_commits(group, topic))
    }

    fn ask_commits(&self, group: &str, topic: &str) -> Result<Offsets, KafkaError> {
        let mut list = rdkafka::TopicPartitionList::new();
        for partition in self.partitions(topic)? {
            list.add_partition(topic, partition);
        }
        let (client, subject) = (self.group_client(group)?, group_subject(group));
        // SAFETY: the results are read while `event` lives.
        unsafe {
            let query = rd::rd_kafka_ListConsumerGroupOffsets_new(c_name(group).as_ptr(), list.ptr());
            let query = Owned(query, rd::rd_kafka_ListConsumerGroupOffsets_destroy);
            let event = request(&client, &subject, TIMEOUT, |client, options, queue| {
                rd::rd_kafka_ListConsumerGroupOffsets(client, [query.0].as_mut_ptr(), 1, options, queue);
            })?;
            let mut offsets = Offsets::new();
            for result in array(|count| rd::rd_kafka_ListConsumerGroupOffsets_result_groups(event.0, count)) {
                client.check(code(rd::rd_kafka_group_result_error(*result)), &subject)?;
                for found in elements(rd::rd_kafka_group_result_partitions(*result)) {
                    client.check(found.err, &subject)?;
                    if found.offset >= 0 {
                        offsets.insert(found.partition, found.offset);
                    }
                }
            }
            Ok(offsets)
        }
    }

    /// The consumer groups that this login may see. Share groups and Streams-protocol groups are not among them.
    pub fn groups(&self) -> Result<Vec<String>, KafkaError> {
        let (client, subject) = (self.client()?, "the list of groups");
        // SAFETY: the results are read while `event` lives.
        unsafe {
            let event = request(&client, subject, BRIEFLY, |client, options, queue| {
                rd::rd_kafka_ListConsumerGroups(client, options, queue);
            })?;
            for error in array(|count| rd::rd_kafka_ListConsumerGroups_result_errors(event.0, count)) {
                client.check(code(*error), subject)?;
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
            client.check(code, "the list of groups")?;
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

    /// The topics that a group's live members are assigned.
    pub fn assigned_topics(&self, group: &str) -> Result<BTreeSet<String>, KafkaError> {
        Ok(self.members(group)?.into_iter().flat_map(|(_, topics)| topics).collect())
    }

    /// The addresses that a group's live members connect from.
    pub fn member_hosts(&self, group: &str) -> Result<BTreeSet<String>, KafkaError> {
        Ok(self.members(group)?.into_iter().map(|(host, _)| host).collect())
    }

    fn members(&self, group: &str) -> Result<Vec<(String, BTreeSet<String>)>, KafkaError> {
        let (client, subject, name) = (self.group_client(group)?, group_subject(group), c_name(group));
        // SAFETY: the results are read while `event` lives.
        unsafe {
            let event = request(&client, &subject, BRIEFLY, |client, options, queue| {
                rd::rd_kafka_DescribeConsumerGroups(client, [name.as_ptr()].as_mut_ptr(), 1, options, queue);
            })?;
            let mut members = Vec::new();
            for group in array(|count| rd::rd_kafka_DescribeConsumerGroups_result_groups(event.0, count)) {
                match code(rd::rd_kafka_ConsumerGroupDescription_error(*group)) {
                    RDKafkaRespErr::RD_KAFKA_RESP_ERR_GROUP_ID_NOT_FOUND => continue,
                    code => client.check(code, &subject)?,
                }
                for member in 0..rd::rd_kafka_ConsumerGroupDescription_member_count(*group) {
                    let member = rd::rd_kafka_ConsumerGroupDescription_member(*group, member);
                    let assigned =
                        rd::rd_kafka_MemberAssignment_partitions(rd::rd_kafka_MemberDescription_assignment(member));
                    let topics = elements(assigned).iter().map(|partition| string(partition.topic)).collect();
                    members.push((string(rd::rd_kafka_MemberDescription_host(member)), topics));
                }
            }
            Ok(members)
        }
    }

    pub fn topic_settings(&self, topic: &str) -> Result<TopicSettings, KafkaError> {
        let (client, subject) = (self.client()?, format!("the settings of {}", topic_subject(topic)));
        let (mut settings, broker) = (BTreeMap::new(), self.broker_of(topic)?);
        // SAFETY: the results are read while `event` lives.
        unsafe {
            let kind = rd::rd_kafka_ResourceType_t::RD_KAFKA_RESOURCE_TOPIC;
            let resource = Owned(
                rd::rd_kafka_ConfigResource_new(kind, c_name(topic).as_ptr()),
                rd::rd_kafka_ConfigResource_destroy,
            );
            if resource.0.is_null() {
                return Err(client.error(RDKafkaErrorCode::UnknownTopic, &subject));
            }
            let event = request(&client, &subject, BRIEFLY, |client, options, queue| {
                send_to(broker, options);
                rd::rd_kafka_DescribeConfigs(client, [resource.0].as_mut_ptr(), 1, options, queue);
            })?;
            for resource in array(|count| rd::rd_kafka_DescribeConfigs_result_resources(event.0, count)) {
                client.check(rd::rd_kafka_ConfigResource_error(*resource), &subject)?;
                for entry in array(|count| rd::rd_kafka_ConfigResource_configs(*resource, count)) {
                    settings.insert(
                        string(rd::rd_kafka_ConfigEntry_name(*entry)),
                        string(rd::rd_kafka_ConfigEntry_value(*entry)),
                    );
                }
            }
        }
        let policy = settings.get("cleanup.policy").map_or("delete", String::as_str);
        let number = |key: &str| settings.get(key).and_then(|value| value.parse::<i64>().ok()).filter(|n| *n >= 0);
        let retention = |key| number(key).filter(|limit| policy.contains("delete") && *limit < i64::MAX);
        Ok(TopicSettings {
            retention_ms: retention("retention.ms"),
            retention_bytes: retention("retention.bytes"),
            compacted: policy.contains("compact"),
            min_in_sync: number("min.insync.replicas").map(|replicas| replicas as usize),
            max_message_bytes: number("max.message.bytes").map(|bytes| bytes as usize),
        })
    }

    /// The id that changes when a topic is deleted and made again. `None` on a cluster that has no ids.
    pub fn topic_id(&self, topic: &str) -> Result<Option<String>, KafkaError> {
        // SAFETY: the description is live during the call.
        self.describe_topic(topic, |found| unsafe {
            let id = rd::rd_kafka_TopicDescription_topic_id(found);
            let halves = (rd::rd_kafka_Uuid_most_significant_bits(id), rd::rd_kafka_Uuid_least_significant_bits(id));
            (halves != (0, 0)).then(|| string(rd::rd_kafka_Uuid_base64str(id)))
        })
    }

    /// Whether the ACLs let this login write to a topic, learnt without writing. `None` if the cluster does not say.
    pub fn may_write(&self, topic: &str) -> Result<Option<bool>, KafkaError> {
        use rd::rd_kafka_AclOperation_t::{RD_KAFKA_ACL_OPERATION_ALL as ALL, RD_KAFKA_ACL_OPERATION_WRITE as WRITE};
        // SAFETY: the description is live during the call. Operations are read as numbers, since a broker may know more
        // of them than the bindings do.
        self.describe_topic(topic, |found| unsafe {
            let allowed = array(|count| {
                rd::rd_kafka_TopicDescription_authorized_operations(found, count).cast::<u32>().cast_mut()
            });
            (!allowed.is_empty()).then(|| allowed.contains(&(WRITE as u32)) || allowed.contains(&(ALL as u32)))
        })
    }

    /// A broker that leads one of the topic's partitions, and so is up.
    fn broker_of(&self, topic: &str) -> Result<Option<i32>, KafkaError> {
        let metadata = self.metadata(Some(topic))?;
        let leaders = metadata.topics().iter().flat_map(|found| found.partitions()).map(|partition| partition.leader());
        Ok(leaders.max().filter(|leader| *leader >= 0))
    }

    fn describe_topic<T>(
        &self,
        topic: &str,
        read: impl FnOnce(*const rd::rd_kafka_TopicDescription_t) -> Option<T>,
    ) -> Result<Option<T>, KafkaError> {
        let (client, subject, name) = (self.client()?, topic_subject(topic), c_name(topic));
        let broker = self.broker_of(topic)?;
        // SAFETY: the results are read while `event` lives.
        unsafe {
            let topics = rd::rd_kafka_TopicCollection_of_topic_names([name.as_ptr()].as_mut_ptr(), 1);
            let topics = Owned(topics, rd::rd_kafka_TopicCollection_destroy);
            let event = request(&client, &subject, TIMEOUT, |client, options, queue| {
                rd::rd_kafka_AdminOptions_set_include_authorized_operations(options.cast_mut(), 1);
                send_to(broker, options);
                rd::rd_kafka_DescribeTopics(client, topics.0, options, queue);
            })?;
            let Some(found) = array(|count| rd::rd_kafka_DescribeTopics_result_topics(event.0, count)).first() else {
                return Ok(None);
            };
            client.check(code(rd::rd_kafka_TopicDescription_error(*found)), &subject)?;
            Ok(read(*found))
        }
    }

    /// Makes a topic of one partition, with the cluster's replication. False if it was there already.
    pub(super) fn create_topic(&self, topic: &str, settings: &[(&str, &str)]) -> Result<bool, KafkaError> {
        let (client, subject) = (self.client()?, topic_subject(topic));
        // SAFETY: the results are read while `event` lives.
        unsafe {
            let new = rd::rd_kafka_NewTopic_new(c_name(topic).as_ptr(), 1, -1, [0; 128].as_mut_ptr(), 128);
            let new = Owned(new, rd::rd_kafka_NewTopic_destroy);
            if new.0.is_null() {
                return Err(client.error(RDKafkaErrorCode::InvalidTopic, &subject));
            }
            for (key, value) in settings {
                rd::rd_kafka_NewTopic_set_config(new.0, c_name(key).as_ptr(), c_name(value).as_ptr());
            }
            let event = request(&client, &subject, TIMEOUT * 2, |client, options, queue| {
                rd::rd_kafka_CreateTopics(client, [new.0].as_mut_ptr(), 1, options, queue);
            })?;
            for result in array(|count| rd::rd_kafka_CreateTopics_result_topics(event.0, count)) {
                match rd::rd_kafka_topic_result_error(*result) {
                    RDKafkaRespErr::RD_KAFKA_RESP_ERR_TOPIC_ALREADY_EXISTS => return Ok(false),
                    code => client.check(code, &subject)?,
                }
            }
            Ok(true)
        }
    }
}
