//! A topic's settings, and making a topic. ACLs often deny these, so callers treat a failure as "unknown".

use std::collections::BTreeMap;

use rdkafka::bindings as rd;
use rdkafka::types::{RDKafkaErrorCode, RDKafkaRespErr};

use super::client::{Owned, c_name, string};
use super::cluster::{TIMEOUT, topic_subject};
use super::request::{self, AdminRequest, BRIEFLY, array, ok};
use super::{Cluster, Fault, KafkaError, TopicSettings};

impl Cluster {
    fn topic_config(&self, topic: &str) -> Result<BTreeMap<String, String>, KafkaError> {
        self.metadata(Some(topic))?;
        let (client, subject) = (self.client()?, format!("the settings of {}", topic_subject(topic)));
        let kind = rd::rd_kafka_ResourceType_t::RD_KAFKA_RESOURCE_TOPIC;
        // SAFETY: the resource copies the name.
        let resource = unsafe { rd::rd_kafka_ConfigResource_new(kind, c_name(topic).as_ptr()) };
        let resource = Owned(resource, rd::rd_kafka_ConfigResource_destroy);
        if resource.0.is_null() {
            return Err(client.error(RDKafkaErrorCode::UnknownTopic, &subject));
        }
        // SAFETY: the resource is live, and the call copies it.
        let call = |client, options: *mut _, queue| unsafe {
            rd::rd_kafka_DescribeConfigs(client, [resource.0].as_mut_ptr(), 1, options, queue);
        };
        let request = AdminRequest::start(&client, &subject, BRIEFLY, self.connections.one_by_one(), call);
        // SAFETY: the results are read while `event` lives.
        let (_, config) = request.first_answer(|event| unsafe {
            let mut config = BTreeMap::new();
            for resource in array(|count| rd::rd_kafka_DescribeConfigs_result_resources(event.0, count)) {
                ok(rd::rd_kafka_ConfigResource_error(*resource))?;
                for entry in array(|count| rd::rd_kafka_ConfigResource_configs(*resource, count)) {
                    let (name, value) = (rd::rd_kafka_ConfigEntry_name(*entry), rd::rd_kafka_ConfigEntry_value(*entry));
                    config.insert(string(name), string(value));
                }
            }
            Ok(config)
        })?;
        Ok(config)
    }

    pub fn topic_settings(&self, topic: &str) -> Result<TopicSettings, KafkaError> {
        let settings = self.topic_config(topic)?;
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

    /// Whether the brokers look like Apache Kafka's, judged by the cluster's id and by one of its topics.
    ///
    /// The protocol has no way to ask. Kafka's ids are 22 characters of base64, where Redpanda and hosted services put
    /// a prefix of their own, and its topics have a setting that only its way of replicating needs. A login that may
    /// not see the settings is judged by the id alone. A close imitation passes, and Kafka with a hand-made id does not.
    pub fn is_apache_kafka(&self, topic: &str) -> bool {
        let is_base64 = |id: &str| id.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte));
        let replicates_as_kafka = match self.topic_config(topic) {
            Ok(config) => config.contains_key("leader.replication.throttled.replicas"),
            Err(error) => error.fault == Fault::Denied,
        };
        replicates_as_kafka && self.id().is_some_and(|id| id.len() == 22 && is_base64(&id))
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
            let event = request::once(&client, &subject, TIMEOUT * 2, |client, options, queue| {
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
