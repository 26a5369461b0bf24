//! What the formats that replay to a record's origin have in common.

use std::borrow::Cow;

use super::Undecodable;
use crate::record::{Identity, Outgoing, Record};

/// Where a dead letter says that it came from.
#[derive(Default)]
pub(super) struct Origin {
    pub topic: Option<String>,
    pub partition: Option<i32>,
    pub offset: Option<i64>,
}

impl Origin {
    /// Reads numbers that are written as text.
    pub fn from_text(
        topic: Option<Cow<str>>,
        partition: Option<Cow<str>>,
        offset: Option<Cow<str>>,
    ) -> Result<Self, Undecodable> {
        let partition = partition.map(|text| text.trim().parse()).transpose();
        let offset = offset.map(|text| text.trim().parse()).transpose();
        Self::checked(topic, partition.or(Err(BAD_PARTITION))?, offset.or(Err(BAD_OFFSET))?)
    }

    pub fn checked(topic: Option<Cow<str>>, partition: Option<i32>, offset: Option<i64>) -> Result<Self, Undecodable> {
        if topic.as_ref().is_some_and(|topic| topic.len() > 249) {
            return Err(Undecodable("its original topic's name is longer than Kafka allows"));
        }
        if partition.is_some_and(|partition| partition < 0) {
            return Err(BAD_PARTITION);
        }
        Ok(Self { topic: topic.map(Cow::into_owned), partition, offset })
    }

    /// Parks of one original record are one event. Its bytes count too, because a recreated topic reuses offsets.
    /// A park that does not name its original is an event of its own, since equal bytes can be two real events.
    pub fn identity(&self, park: &Record, key: Option<&[u8]>, value: Option<&[u8]>) -> Identity {
        let place = match self.place() {
            Some((partition, offset)) => format!("origin {partition} {offset}"),
            None => format!("park {} {} {}", park.partition, park.offset, park.timestamp),
        };
        let topic = self.topic.as_deref().unwrap_or_default();
        Identity::of(&[topic.as_bytes(), place.as_bytes(), key.unwrap_or_default(), value.unwrap_or_default()])
    }

    pub fn place(&self) -> Option<(i32, i64)> {
        self.partition.zip(self.offset).filter(|(_, offset)| *offset >= 0)
    }

    /// The park as it was before it failed, for its original partition.
    pub fn restore(&self, park: &Record, was_added: impl Fn(&[u8]) -> bool) -> Outgoing {
        let mut outgoing = Outgoing { partition: self.partition, ..Outgoing::copy_of(park) };
        outgoing.headers.retain(|header| !was_added(&header.name));
        outgoing
    }
}

pub(super) const BAD_PARTITION: Undecodable = Undecodable("its original partition is not a partition's number");
pub(super) const BAD_OFFSET: Undecodable = Undecodable("its original offset is not a number");

/// The last header of this name as text, unless it is missing or empty.
pub(super) fn last_text<'a>(record: &'a Record, prefix: &str, name: &str) -> Option<Cow<'a, str>> {
    let named = |found: &[u8]| found.strip_prefix(prefix.as_bytes()) == Some(name.as_bytes());
    let header = record.headers.iter().rfind(|header| named(&header.name))?;
    header.value.as_deref().filter(|value| !value.is_empty()).map(String::from_utf8_lossy)
}

/// Writes a Java exception from its class, its message and its stack trace.
pub(super) type Describe = fn(Option<&str>, Option<&str>, Option<&str>) -> String;

/// A Java exception on one line, with its root cause, since one wrapper can hide several faults.
pub(super) fn java_error(class: Option<&str>, message: Option<&str>, stack: Option<&str>) -> String {
    let error = exception(class.unwrap_or_default(), message.and_then(|text| text.lines().next()).unwrap_or_default());
    let root = stack.and_then(|stack| stack.rsplit_once("\nCaused by: ")?.1.lines().next());
    root.into_iter().fold(error, add_cause)
}

/// A Java exception with every line of its message, and each of its causes likewise. Only the frames are left out.
pub(super) fn whole_java_error(class: Option<&str>, message: Option<&str>, stack: Option<&str>) -> String {
    let error = exception(class.unwrap_or_default(), message.unwrap_or_default());
    let causes = stack.unwrap_or_default().split("\nCaused by: ").skip(1);
    let without_frames = causes.map(|cause| {
        let frames = ["\n\tat ", "\n\t... "].into_iter().filter_map(|frame| cause.find(frame)).min();
        &cause[..frames.unwrap_or(cause.len())]
    });
    without_frames.fold(error, add_cause)
}

fn exception(class: &str, message: &str) -> String {
    let parts = [class.rsplit('.').next().unwrap_or(class), message.trim().trim_end_matches(':')];
    parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join(": ")
}

/// `cause` is as a stack trace prints it. A wrapper often repeats its cause, which is then not added again.
fn add_cause(error: String, cause: &str) -> String {
    let (class, message) = cause.split_once(": ").unwrap_or((cause, ""));
    let cause = exception(class, message);
    if error.contains(&cause) { error } else { format!("{error}; caused by {cause}") }
}
