//! Lago's events: the five fields that identify one in any topic.

use std::borrow::Cow;

use super::time;
use crate::record::skim::{self, Raw};
use crate::record::{Identity, Millis, Outgoing};
use crate::replay::Scope;

/// An input or output of the processor.
#[derive(Clone, Debug, PartialEq)]
pub struct LagoEvent {
    pub identity: Identity,
    pub tenant: String,
    pub subscription: String,
    pub code: String,
    pub transaction: String,
    pub time: Option<Millis>,
    /// An input that asks for the expanded output alone.
    pub partial: bool,
    /// An input that says whether it is partial, as only a reprocessed one does.
    pub reprocessed: bool,
    /// An input on which the processor evaluates no expression, since its properties already hold any result.
    pub evaluated: bool,
    /// An output whose value is `<nil>`.
    pub valueless: bool,
    /// An expanded output's groups, as JSON.
    pub grouped_by: Option<String>,
}

impl LagoEvent {
    pub fn is_in(&self, scope: &Scope) -> bool {
        let among = |list: &[String], name| list.is_empty() || list.contains(name);
        self.tenant == scope.organization
            && among(&scope.subscriptions, &self.subscription)
            && among(&scope.codes, &self.code)
            && scope.since.is_none_or(|since| self.time.is_some_and(|time| time >= since))
            && scope.until.is_none_or(|until| self.time.is_some_and(|time| time < until))
    }
}

/// Of an event's organization, subscription, transaction and code, and its time.
pub fn identity_of([a, b, c, d]: [&str; 4], time: &[u8]) -> Identity {
    Identity::of(&[a.as_bytes(), b.as_bytes(), c.as_bytes(), d.as_bytes(), time])
}

/// The `source` of events that came through Lago's API, which has evaluated the metric's expression itself.
pub const API: &str = "http_ruby";

/// The last member of this name. Go takes a name in any case.
pub fn member<'a>(object: &'a [u8], name: &str) -> Option<&'a [u8]> {
    let mut found = None;
    skim::members(object, |key, raw| {
        if key.eq_ignore_ascii_case(name.as_bytes()) {
            found = Some(raw.bytes());
        }
    })?;
    found
}

#[derive(Default)]
pub struct Fields<'a> {
    pub(super) organization: Cow<'a, str>,
    subscription: Cow<'a, str>,
    transaction: Option<Cow<'a, str>>,
    pub(super) code: Cow<'a, str>,
    timestamp: Option<Raw<'a>>,
    ingested_at: Option<Raw<'a>>,
    source: Option<Raw<'a>>,
    metadata: Option<Raw<'a>>,
    value: Option<Raw<'a>>,
    grouped_by: Option<Raw<'a>>,
}

impl<'a> Fields<'a> {
    pub fn read(json: &'a [u8]) -> Option<Self> {
        let mut fields = Self::default();
        skim::members(json, |key, raw| {
            // Go takes a field's name in any case.
            if !fields.set(key, raw) && key.iter().any(u8::is_ascii_uppercase) {
                fields.set(&key.to_ascii_lowercase(), raw);
            }
        })?;
        fields.transaction.is_some().then_some(fields)
    }

    /// False if no field has this name.
    fn set(&mut self, name: &[u8], raw: Raw<'a>) -> bool {
        match name {
            b"organization_id" => self.organization = as_go_reads(raw).unwrap_or_default(),
            b"external_subscription_id" => self.subscription = as_go_reads(raw).unwrap_or_default(),
            b"transaction_id" => self.transaction = as_go_reads(raw),
            b"code" => self.code = as_go_reads(raw).unwrap_or_default(),
            b"timestamp" => self.timestamp = Some(raw),
            b"ingested_at" => self.ingested_at = Some(raw),
            b"source" => self.source = Some(raw),
            b"source_metadata" => self.metadata = Some(raw),
            b"value" => self.value = Some(raw),
            b"grouped_by" => self.grouped_by = Some(raw),
            _ => return false,
        }
        true
    }

    pub fn event(self) -> LagoEvent {
        let (time, flag) = (self.timestamp.and_then(time::millis), self.reprocess_flag());
        LagoEvent {
            identity: self.identity_at(time),
            time,
            evaluated: self.is_from_api(),
            partial: flag == Some(true),
            reprocessed: flag.is_some(),
            valueless: self.is_valueless(),
            grouped_by: self.grouped_by.map(|raw| String::from_utf8_lossy(raw.bytes()).into_owned()),
            tenant: self.organization.into_owned(),
            subscription: self.subscription.into_owned(),
            code: self.code.into_owned(),
            transaction: self.transaction.unwrap_or_default().into_owned(),
        }
    }

    pub fn identity(&self) -> Identity {
        self.identity_at(self.timestamp.and_then(time::millis))
    }

    fn identity_at(&self, time: Option<Millis>) -> Identity {
        let names =
            [&*self.organization, &self.subscription, self.transaction.as_deref().unwrap_or_default(), &self.code];
        match time {
            Some(time) => identity_of(names, time.to_string().as_bytes()),
            None => identity_of(names, self.timestamp.map(Raw::bytes).unwrap_or_default()),
        }
    }

    fn reprocess_flag(&self) -> Option<bool> {
        Some(member(self.metadata?.bytes(), "reprocess")? == b"true")
    }

    pub fn is_partial(&self) -> bool {
        self.reprocess_flag() == Some(true)
    }

    pub fn is_valueless(&self) -> bool {
        self.value.and_then(Raw::text).is_some_and(|value| value == "<nil>")
    }

    pub fn ingested_at(&self) -> Option<Millis> {
        self.ingested_at.and_then(time::millis)
    }

    pub fn is_from_api(&self) -> bool {
        self.source.and_then(Raw::text).is_some_and(|source| source == API)
    }

    pub fn outgoing(&self, value: Vec<u8>) -> Outgoing {
        raw_record(&self.organization, &self.subscription, value)
    }
}

/// A string with one U+FFFD for each escaped half of a surrogate pair, and for each other byte that is not UTF-8.
fn as_go_reads(raw: Raw<'_>) -> Option<Cow<'_, str>> {
    let bytes = raw.unquoted()?;
    if let Cow::Borrowed(bytes) = bytes
        && let Ok(text) = str::from_utf8(bytes)
    {
        return Some(text.into());
    }
    let (was_escaped, mut rest, mut text) = (matches!(bytes, Cow::Owned(_)), &*bytes, String::new());
    while let Some(chunk) = rest.utf8_chunks().next() {
        text += chunk.valid();
        rest = match &rest[chunk.valid().len()..] {
            [] => break,
            [0xed, 0xa0..=0xbf, 0x80..=0xbf, after @ ..] if was_escaped => after,
            [_, after @ ..] => after,
        };
        text.push(char::REPLACEMENT_CHARACTER);
    }
    Some(text.into())
}

/// Reads an input or an output.
pub fn read_event(value: &[u8]) -> Option<LagoEvent> {
    Fields::read(value).map(Fields::event)
}

pub fn raw_record(organization: &str, subscription: &str, value: Vec<u8>) -> Outgoing {
    let key = [organization, "-", subscription].concat();
    Outgoing { key: Some(key.into_bytes()), value: Some(value), ..Outgoing::default() }
}
