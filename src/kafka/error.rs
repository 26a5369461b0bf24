//! What can go wrong with a cluster, in words that name the address or the topic.

use rdkafka::types::RDKafkaErrorCode as Code;

use super::diagnosis;
use crate::runtime::limits;
use crate::runtime::prelude::*;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    /// The topic does not exist.
    Missing,
    /// The login is not allowed to do this.
    Denied,
    /// Anything that may pass: no connection, no leader, no answer.
    Unreachable,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct KafkaError {
    pub fault: Fault,
    pub message: String,
}

impl KafkaError {
    pub(super) fn unreachable(message: String) -> Self {
        Self { fault: Fault::Unreachable, message }
    }

    /// For a client that could not be made.
    pub(super) fn cannot_connect(brokers: &str, why: &str) -> Self {
        if why.contains("create thread") {
            limits::note_thread_failure();
        }
        let why = limits::shortage().map_or_else(|| why.to_owned(), |shortage| shortage.to_string());
        Self::unreachable(format!("cannot connect to {brokers}: {why}"))
    }

    /// `subject` is such as "the topic `x`". `connection` is the last thing known to be wrong with the connection.
    pub(super) fn new(code: Code, subject: &str, brokers: &str, connection: Option<String>) -> Self {
        let (fault, message) = match (code, connection, limits::shortage()) {
            (Code::UnknownTopicOrPartition | Code::UnknownTopic | Code::UnknownTopicId, ..) => {
                (Fault::Missing, format!("{subject} does not exist on {brokers}"))
            }
            (
                Code::TopicAuthorizationFailed | Code::GroupAuthorizationFailed | Code::ClusterAuthorizationFailed,
                ..,
            ) => (Fault::Denied, format!("access to {subject} on {brokers} is denied; check this login's ACLs")),
            (.., Some(shortage)) => (Fault::Unreachable, format!("cannot read {subject} on {brokers}: {shortage}")),
            (_, Some(connection), _) => (Fault::Unreachable, diagnosis::explain(&connection, brokers)),
            (Code::BrokerTransportFailure | Code::AllBrokersDown, ..) => (
                Fault::Unreachable,
                format!("Kafka at {brokers} does not answer; check the port, and `security.protocol` if it needs TLS"),
            ),
            (code, ..) => (Fault::Unreachable, format!("cannot read {subject} on {brokers}: {code}")),
        };
        Self { fault, message }
    }
}

pub(super) fn code_of(error: &rdkafka::error::KafkaError) -> Code {
    error.rdkafka_error_code().unwrap_or(Code::Fail)
}

pub(super) fn topic_subject(topic: &str) -> String {
    format!("the topic `{}`", text::clean(topic))
}

pub(super) fn topics_subject<'a>(topics: impl Iterator<Item = &'a str>) -> String {
    Vec::from_iter(BTreeSet::from_iter(topics).into_iter().map(topic_subject)).join(" or ")
}
