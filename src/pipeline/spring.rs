//! Dead letters of Spring Kafka: the original record, with headers that say what failed.
//!
//! The blocking `DeadLetterPublishingRecoverer` starts them with `kafka_dlt-`. `@RetryableTopic` starts them with
//! `kafka_`, but for the group's.

use std::borrow::Cow;

use super::origin::{BAD_OFFSET, BAD_PARTITION, Describe, Origin, java_error, last_text, whole_java_error};
use super::{Format, Park, Undecodable};
use crate::record::{Outgoing, Record};

const BLOCKING: &str = "kafka_dlt-";
const RETRYABLE: &str = "kafka_";
/// How the headers that a failure adds start. Left on a record, the `retry_topic-` ones would spend its attempts.
const ADDED: [&str; 6] = [
    BLOCKING,
    "kafka_original-",
    "kafka_exception-",
    "kafka_key-exception-",
    "retry_topic-",
    "springDeserializerException",
];

/// Headers are appended at each failure: the first `original-` is the true origin, and the last exception the latest.
#[derive(Debug)]
pub struct Spring;

fn first<'a>(record: &'a Record, prefix: &str, name: &str) -> Option<&'a [u8]> {
    let named = |found: &[u8]| found.strip_prefix(prefix.as_bytes()) == Some(name.as_bytes());
    record.headers.iter().find(|header| named(&header.name)).map(|header| header.value.as_deref().unwrap_or_default())
}

fn prefix(record: &Record) -> &'static str {
    let has_origin = |prefix| first(record, prefix, "original-topic").is_some();
    if has_origin(RETRYABLE) && !has_origin(BLOCKING) { RETRYABLE } else { BLOCKING }
}

pub(super) fn origin(record: &Record) -> Result<Origin, Undecodable> {
    let prefix = prefix(record);
    if !record.headers.iter().any(|header| header.name.starts_with(prefix.as_bytes())) {
        return Err(Undecodable("it has no kafka_dlt- headers"));
    }
    let header = |name| first(record, prefix, name);
    let partition = header("original-partition").map(|bytes| bytes.try_into().map(i32::from_be_bytes));
    let offset = header("original-offset").map(|bytes| bytes.try_into().map(i64::from_be_bytes));
    let topic = header("original-topic").filter(|name| !name.is_empty()).map(String::from_utf8_lossy);
    Origin::checked(topic, partition.transpose().or(Err(BAD_PARTITION))?, offset.transpose().or(Err(BAD_OFFSET))?)
}

/// Whether a failure or a retry added this header.
pub(super) fn was_added(header: &[u8]) -> bool {
    ADDED.iter().any(|added| header.starts_with(added.as_bytes()))
}

/// The group of the latest failure.
pub(super) fn failed_group(record: &Record) -> Option<String> {
    last_text(record, BLOCKING, "original-consumer-group").map(Cow::into_owned)
}

/// Whether the record has been on a retry topic. Its first attempt is on the main one, and the header names the next.
pub(super) fn was_retried(record: &Record) -> bool {
    let attempts = record.headers.iter().rfind(|header| *header.name == *b"retry_topic-attempts");
    attempts.and_then(|header| header.value.as_deref()).is_some_and(|next| !matches!(next, [0, 0, 0, 0..=2] | [0..=2]))
}

/// The step that failed, and the error without the listener's wrapper.
fn failure(record: &Record, describe: Describe) -> (&'static str, String) {
    let prefix = prefix(record);
    let header = |name| last_text(record, prefix, name);
    if header("exception-fqcn").is_none() && header("key-exception-fqcn").is_some() {
        let [class, message, stack] =
            ["key-exception-fqcn", "key-exception-message", "key-exception-stacktrace"].map(header);
        return ("key", describe(class.as_deref(), message.as_deref(), stack.as_deref()));
    }
    let [class, cause, message, stack] =
        ["exception-fqcn", "exception-cause-fqcn", "exception-message", "exception-stacktrace"].map(header);
    let own_message = message.as_deref().map(|text| match text.split_once("; ") {
        Some((wrapper, own)) if cause.is_some() && wrapper.starts_with("Listener ") => own,
        None if cause.is_some() && text.starts_with("Listener ") => "",
        _ => text,
    });
    let step =
        if class.as_ref().is_some_and(|class| class.ends_with(".DeserializationException")) { "value" } else { "" };
    (step, describe(cause.as_deref().or(class.as_deref()), own_message, stack.as_deref()))
}

impl Format for Spring {
    fn park(&self, record: &Record) -> Result<Park, Undecodable> {
        let origin = origin(record)?;
        let (step, reason) = failure(record, java_error);
        Ok(Park {
            partial: false,
            step: step.to_owned(),
            reason,
            tenant: None,
            event: origin.topic.clone(),
            destination: failed_group(record),
            failed_at: None,
            identity: origin.identity(record, record.key.as_deref(), record.value.as_deref()),
            hazard: None,
            origin: origin.place(),
            recipients: failed_group(record),
            came_at: None,
            retried: was_retried(record),
            target: origin.topic,
        })
    }

    fn whole_error(&self, park: &Record) -> Option<String> {
        Some(failure(park, whole_java_error).1)
    }

    fn outgoing(&self, park: &Record) -> Result<Outgoing, Undecodable> {
        Ok(origin(park)?.restore(park, was_added))
    }

    fn edits(&self) -> &'static str {
        "Spring's failure and retry headers are removed, and each record goes to its original partition"
    }
}
