//! Dead letters of Spring Kafka's `DeadLetterPublishingRecoverer`: the original record, with `kafka_dlt-` headers.

use std::borrow::Cow;

use super::origin::{BAD_OFFSET, BAD_PARTITION, Describe, Origin, java_error, last_text, whole_java_error};
use super::{Format, Outgoing, Park, Record, Undecodable};

const PREFIX: &str = "kafka_dlt-";

/// Headers are appended at each failure: the first `original-` is the true origin, and the last exception the latest.
#[derive(Debug)]
pub struct Spring;

fn origin(record: &Record) -> Result<Origin, Undecodable> {
    if !record.headers.iter().any(|header| header.name.starts_with(PREFIX.as_bytes())) {
        return Err(Undecodable("it has no kafka_dlt- headers"));
    }
    let partition = record.header("kafka_dlt-original-partition").map(|bytes| bytes.try_into().map(i32::from_be_bytes));
    let offset = record.header("kafka_dlt-original-offset").map(|bytes| bytes.try_into().map(i64::from_be_bytes));
    let topic = record.header_text("kafka_dlt-original-topic");
    Origin::checked(topic, partition.transpose().or(Err(BAD_PARTITION))?, offset.transpose().or(Err(BAD_OFFSET))?)
}

/// The step that failed, and the error without the listener's wrapper.
fn failure(record: &Record, describe: Describe) -> (&'static str, String) {
    let header = |name| last_text(record, PREFIX, name);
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
            destination: record.header_text("kafka_dlt-original-consumer-group").map(Cow::into_owned),
            failed_at: None,
            identity: origin.identity(record, record.key.as_deref(), record.value.as_deref()),
            hazard: None,
            target: origin.topic,
        })
    }

    fn whole_error(&self, park: &Record) -> Option<String> {
        Some(failure(park, whole_java_error).1)
    }

    fn outgoing(&self, park: &Record) -> Result<Outgoing, Undecodable> {
        Ok(origin(park)?.restore(park, |name| name.starts_with(PREFIX.as_bytes())))
    }

    fn edits(&self) -> &'static str {
        "the kafka_dlt-* headers are removed, and each record goes to its original partition"
    }
}
