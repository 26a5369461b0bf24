//! Dead letters of Kafka Connect: the original record, with text headers that say what failed.

use std::borrow::Cow;

use super::origin::{Describe, Origin, java_error, last_text, whole_java_error};
use super::{Format, Park, Undecodable};
use crate::record::{Outgoing, Record};

const PREFIX: &str = "__connect.errors.";

/// The headers are optional, so every record on the topic is a park. Where they repeat, the last is this failure's.
#[derive(Debug)]
pub struct Connect;

pub(super) fn origin(record: &Record) -> Result<Origin, Undecodable> {
    let header = |name| last_text(record, PREFIX, name);
    Origin::from_text(header("topic"), header("partition"), header("offset"))
}

fn error(record: &Record, describe: Describe) -> String {
    let header = |name| last_text(record, PREFIX, name);
    let [class, message, stack] = ["exception.class.name", "exception.message", "exception.stacktrace"].map(header);
    describe(class.as_deref(), message.as_deref(), stack.as_deref())
}

/// Whether a failure added this header.
pub(super) fn was_added(header: &[u8]) -> bool {
    header.starts_with(PREFIX.as_bytes())
}

/// The group that Connect gives the connector that failed, unless the connector's settings override it.
pub(super) fn failed_group(record: &Record) -> Option<String> {
    last_text(record, PREFIX, "connector.name").map(|connector| format!("connect-{connector}"))
}

impl Format for Connect {
    fn park(&self, record: &Record) -> Result<Park, Undecodable> {
        let header = |name| last_text(record, PREFIX, name);
        let origin = origin(record)?;
        Ok(Park {
            partial: false,
            step: header("stage").unwrap_or_default().into_owned(),
            reason: error(record, java_error),
            tenant: None,
            event: origin.topic.clone(),
            destination: header("connector.name").map(Cow::into_owned),
            failed_at: None,
            identity: origin.identity(record, record.key.as_deref(), record.value.as_deref()),
            hazard: None,
            origin: origin.place(),
            recipients: failed_group(record),
            came_at: None,
            retried: false,
            target: origin.topic,
        })
    }

    fn whole_error(&self, park: &Record) -> Option<String> {
        Some(error(park, whole_java_error))
    }

    fn outgoing(&self, park: &Record) -> Result<Outgoing, Undecodable> {
        Ok(origin(park)?.restore(park, was_added))
    }

    fn edits(&self) -> &'static str {
        "the __connect.errors.* headers are removed, and each record goes to its original partition"
    }
}
