//! A topic's settings. ACLs often deny these, so callers treat a failure as "unknown".

use std::collections::BTreeMap;

use super::error::topic_subject;
use super::request::{AdminRequest, BRIEFLY};
use super::sys::Query;
use super::{Cluster, Fault, KafkaError};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct TopicSettings {
    /// `None` is for ever.
    pub retention_ms: Option<i64>,
    /// `None` is without limit.
    pub retention_bytes: Option<i64>,
    pub compacted: bool,
    pub max_message_bytes: Option<usize>,
    pub min_in_sync: Option<usize>,
}

impl Cluster {
    fn topic_config(&self, topic: &str) -> Result<BTreeMap<String, String>, KafkaError> {
        self.metadata(Some(topic))?;
        let (client, subject) = (self.client()?, format!("the settings of {}", topic_subject(topic)));
        let query = Query::topic_config(topic).map_err(|code| client.error(code, &subject))?;
        Ok(AdminRequest::start(&client, query, &subject, BRIEFLY, self.connections.one_by_one()).first_answer()?.1)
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
}
