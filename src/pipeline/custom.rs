//! Dead letters that a profile describes: which header or JSON path holds each part.

use std::borrow::Cow;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::Deserialize;

use super::origin::{Origin, last_text};
use super::{Format, NewParksKeep, Park, Undecodable, connect, spring};
use crate::record::json_path::{self, JsonPath};
use crate::record::text::parse_time;
use crate::record::{Millis, Outgoing, Record};

/// The table `[pipelines.NAME.format]`.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Custom {
    reason: FieldSource,
    step: Option<FieldSource>,
    tenant: Option<FieldSource>,
    event: Option<FieldSource>,
    destination: Option<FieldSource>,
    /// The consumer group that failed, where several share the dead-letter topic.
    group: Option<FieldSource>,
    failed_at: Option<FieldSource>,
    origin_topic: Option<FieldSource>,
    origin_partition: Option<FieldSource>,
    origin_offset: Option<FieldSource>,
    /// The value to replay, if it is not the park's whole value.
    payload: Option<FieldSource>,
    #[serde(default)]
    payload_encoding: Encoding,
    /// The key to replay with, if it is not the park's own.
    key: Option<FieldSource>,
    /// More headers that parking added. A `*` at the end stands for any ending.
    #[serde(default)]
    remove_headers: Vec<String>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "String")]
enum FieldSource {
    Header(String),
    Path(JsonPath),
}

#[derive(Clone, Copy, Debug, Default, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Encoding {
    #[default]
    Plain,
    Base64,
}

impl TryFrom<String> for FieldSource {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        match text.strip_prefix("header.") {
            Some(name) if !name.is_empty() => Ok(Self::Header(name.to_owned())),
            _ if text.starts_with(['.', '$', '[']) => text.parse().map(Self::Path),
            _ => Err(format!("write \"header.{text}\" for a header, or \".{text}\" for a path in the JSON body")),
        }
    }
}

impl FieldSource {
    /// A header's last value, a JSON string's contents, or any other JSON value as it is written. Null is nothing.
    fn bytes<'a>(&self, record: &'a Record) -> Option<Cow<'a, [u8]>> {
        match self {
            Self::Header(name) => {
                let header = record.headers.iter().rfind(|header| *header.name == *name.as_bytes())?;
                header.value.as_deref().map(Cow::Borrowed)
            }
            Self::Path(path) => match path.find(record.body()).into_iter().next().filter(|json| **json != *b"null")? {
                Cow::Borrowed(json) => Some(json_path::plain(json)),
                Cow::Owned(json) => Some(Cow::Owned(json_path::plain(&json).into_owned())),
            },
        }
    }
}

fn text<'a>(source: Option<&FieldSource>, record: &'a Record) -> Option<Cow<'a, str>> {
    match source? {
        FieldSource::Header(name) => last_text(record, "", name),
        path => path
            .bytes(record)
            .filter(|bytes| !bytes.is_empty())
            .map(|b| String::from_utf8_lossy(&b).into_owned().into()),
    }
}

/// RFC 3339, or seconds or milliseconds since 1970.
fn time(text: &str) -> Option<Millis> {
    match text.parse::<f64>() {
        Ok(number) if number.is_finite() => Some(if number < 1e11 { number * 1000.0 } else { number } as Millis),
        _ => parse_time(text),
    }
}

/// The original record that Spring's or Connect's headers name. A profile cannot describe Spring's binary numbers.
fn known_origin(record: &Record) -> Option<Origin> {
    let mut origins = [spring::origin, connect::origin].into_iter().filter_map(|read| read(record).ok());
    origins.find(|origin| origin.topic.is_some() && origin.place().is_some())
}

impl Custom {
    /// Whether parks name the topic that they came from. If not, the pipeline must.
    pub fn names_origin(&self) -> bool {
        self.origin_topic.is_some()
    }

    fn origin(&self, record: &Record) -> Result<Origin, Undecodable> {
        let [topic, partition, offset] = [&self.origin_topic, &self.origin_partition, &self.origin_offset]
            .map(|source| text(source.as_ref(), record));
        let described = Origin::from_text(topic, partition, offset)?;
        let is_fuller = |known: &Origin| described.partition.is_none() && described.topic == known.topic;
        Ok(known_origin(record).filter(is_fuller).unwrap_or(described))
    }

    fn key<'a>(&self, record: &'a Record) -> Option<Cow<'a, [u8]>> {
        self.key.as_ref().map_or(record.key.as_deref().map(Cow::Borrowed), |source| source.bytes(record))
    }

    fn payload<'a>(&self, record: &'a Record) -> Result<Option<Cow<'a, [u8]>>, Undecodable> {
        let bytes = match &self.payload {
            Some(source) => Some(source.bytes(record).ok_or(Undecodable("it has no payload where the profile says"))?),
            None => record.value.as_deref().map(Cow::Borrowed),
        };
        match (self.payload_encoding, bytes) {
            (Encoding::Base64, Some(bytes)) => BASE64_STANDARD
                .decode(bytes)
                .map(|bytes| Some(bytes.into()))
                .or(Err(Undecodable("its payload is not base64"))),
            (_, bytes) => Ok(bytes),
        }
    }

    /// Where parking wrote. The tenant and the event are not among these, since the original most likely had them.
    fn added(&self) -> impl Iterator<Item = &FieldSource> {
        let added = [
            &self.step,
            &self.group,
            &self.failed_at,
            &self.origin_topic,
            &self.origin_partition,
            &self.origin_offset,
            &self.payload,
        ];
        added.into_iter().flatten().chain([&self.reason])
    }

    fn was_added(&self, header: &[u8]) -> bool {
        // Left on a record, Spring's would spend its attempts, and name this group in another's next failure.
        spring::was_added(header)
            || connect::was_added(header)
            || self.added().any(|source| matches!(source, FieldSource::Header(name) if name.as_bytes() == header))
            || self.remove_headers.iter().any(|name| match name.strip_suffix('*') {
                Some(prefix) => header.starts_with(prefix.as_bytes()),
                None => header == name.as_bytes(),
            })
    }
}

impl Format for Custom {
    fn park(&self, record: &Record) -> Result<Park, Undecodable> {
        let owned = |source: &Option<FieldSource>| text(source.as_ref(), record).map(Cow::into_owned);
        let (origin, key, payload) = (self.origin(record)?, self.key(record), self.payload(record)?);
        // Two groups' parks of one record are one event, even if the profile does not say where they came from.
        let known = origin.place().is_none().then(|| known_origin(record)).flatten();
        Ok(Park {
            partial: false,
            step: owned(&self.step).unwrap_or_default(),
            reason: text(Some(&self.reason), record).unwrap_or_default().into_owned(),
            tenant: owned(&self.tenant),
            event: owned(&self.event),
            destination: owned(&self.destination),
            failed_at: owned(&self.failed_at).as_deref().and_then(time),
            identity: known.as_ref().unwrap_or(&origin).identity(record, key.as_deref(), payload.as_deref()),
            hazard: None,
            origin: origin.place(),
            // A park belongs to the group that failed on it, however its topic is described.
            recipients: owned(&self.group)
                .or_else(|| spring::failed_group(record))
                .or_else(|| connect::failed_group(record)),
            came_at: None,
            retried: spring::was_retried(record),
            target: origin.topic,
        })
    }

    fn new_parks(&self) -> NewParksKeep {
        let names_offset = self.origin_partition.is_some() && self.origin_offset.is_some();
        let changes_value = self.payload.is_none() && self.added().any(|source| matches!(source, FieldSource::Path(_)));
        if changes_value && !names_offset { NewParksKeep::KeepNothing } else { NewParksKeep::KeepOriginOrBytes }
    }

    fn outgoing(&self, park: &Record) -> Result<Outgoing, Undecodable> {
        Ok(Outgoing {
            key: self.key(park).map(Cow::into_owned),
            value: self.payload(park)?.map(Cow::into_owned),
            ..self.origin(park)?.restore(park, |name| self.was_added(name))
        })
    }

    fn edits(&self) -> &'static str {
        match self.payload {
            Some(_) => "the payload is taken out of each park, and the headers that parking added are removed",
            None => "the headers that parking added are removed",
        }
    }
}
