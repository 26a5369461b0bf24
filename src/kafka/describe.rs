//! What a broker knows about topics: their ids, and who leads each partition.

use std::collections::BTreeMap;

use rdkafka::bindings as rd;
use rdkafka::types::RDKafkaErrorCode as Code;

use super::KafkaError;
use super::client::{Client, Owned, c_name, string};
use super::cluster::{TIMEOUT, topics_subject};
use super::request::{AdminRequest, array, no_error};

pub(super) type Descriptions = BTreeMap<String, Result<Description, Code>>;

#[derive(Clone, PartialEq)]
pub(super) struct Description {
    /// `None` on a cluster that has no ids.
    pub id: Option<String>,
    pub partitions: BTreeMap<i32, Replicas>,
    /// `None` if it was not asked, or the cluster does not say.
    may_write: Option<bool>,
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

/// A question that is on its way. Its answer also updates what the client knows of the topics' leaders.
pub(super) struct Describing<'a> {
    request: AdminRequest<'a>,
}

/// `topics` has no name twice. `next_brokers` is as for a `Request`.
pub(super) fn start<'a>(
    client: &'a Client,
    topics: impl IntoIterator<Item = impl AsRef<str>>,
    next_brokers: impl FnMut() -> Vec<i32> + 'a,
) -> Describing<'a> {
    Describing::start(client, &Vec::from_iter(topics), next_brokers, false)
}

pub(super) fn may_write(
    client: &Client,
    topic: &str,
    next_brokers: impl FnMut() -> Vec<i32>,
) -> Result<Option<bool>, KafkaError> {
    let (_, described) = Describing::start(client, &[topic], next_brokers, true).finish()?;
    Ok(described.get(topic).and_then(|it| it.as_ref().ok()?.may_write))
}

impl<'a> Describing<'a> {
    fn start(
        client: &'a Client,
        topics: &[impl AsRef<str>],
        next_brokers: impl FnMut() -> Vec<i32> + 'a,
        with_acls: bool,
    ) -> Self {
        let names: Vec<_> = topics.iter().map(|topic| c_name(topic.as_ref())).collect();
        // SAFETY: the names are live, and are copied. A request passes its live client, options and queue.
        let call = move |client, options, queue| unsafe {
            let mut names: Vec<_> = names.iter().map(|name| name.as_ptr()).collect();
            let topics = rd::rd_kafka_TopicCollection_of_topic_names(names.as_mut_ptr(), names.len());
            let topics = Owned(topics, rd::rd_kafka_TopicCollection_destroy);
            rd::rd_kafka_AdminOptions_set_include_authorized_operations(options, with_acls.into());
            rd::rd_kafka_DescribeTopics(client, topics.0, options, queue);
        };
        let subject = topics_subject(topics.iter().map(AsRef::as_ref));
        Self { request: AdminRequest::start(client, &subject, TIMEOUT, next_brokers, call) }
    }

    /// The broker that answered, and each topic as it sees it.
    pub fn finish(self) -> Result<(i32, Descriptions), KafkaError> {
        // SAFETY: the descriptions are read while `event` lives.
        self.request.first_answer(|event| unsafe {
            let topics = array(|count| rd::rd_kafka_DescribeTopics_result_topics(event.0, count));
            Ok(Descriptions::from_iter(
                topics.iter().map(|&it| (string(rd::rd_kafka_TopicDescription_name(it)), read(it))),
            ))
        })
    }
}

/// # Safety
/// `topic` is live.
unsafe fn read(topic: *const rd::rd_kafka_TopicDescription_t) -> Result<Description, Code> {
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
