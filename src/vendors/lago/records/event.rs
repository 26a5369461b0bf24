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
    organization: String,
    subscription: String,
    transaction: Option<String>,
    code: String,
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
            let has_capital = key.iter().any(u8::is_ascii_uppercase);
            match &*if has_capital { Cow::Owned(key.to_ascii_lowercase()) } else { Cow::Borrowed(key) } {
                b"organization_id" => fields.organization = as_go_reads(raw).unwrap_or_default(),
                b"external_subscription_id" => fields.subscription = as_go_reads(raw).unwrap_or_default(),
                b"transaction_id" => fields.transaction = as_go_reads(raw),
                b"code" => fields.code = as_go_reads(raw).unwrap_or_default(),
                b"timestamp" => fields.timestamp = Some(raw),
                b"ingested_at" => fields.ingested_at = Some(raw),
                b"source" => fields.source = Some(raw),
                b"source_metadata" => fields.metadata = Some(raw),
                b"value" => fields.value = Some(raw),
                b"grouped_by" => fields.grouped_by = Some(raw),
                _ => {}
            }
        })?;
        fields.transaction.is_some().then_some(fields)
    }

    pub fn event(self) -> LagoEvent {
        let time = self.timestamp.and_then(time::millis);
        let when = match time {
            Some(time) => time.to_string().into_bytes(),
            None => self.timestamp.map(Raw::bytes).unwrap_or_default().to_vec(),
        };
        let flag = self.metadata.and_then(|metadata| member(metadata.bytes(), "reprocess"));
        let (evaluated, transaction) = (self.is_from_api(), self.transaction.unwrap_or_default());
        LagoEvent {
            identity: identity_of([&self.organization, &self.subscription, &transaction, &self.code], &when),
            tenant: self.organization,
            subscription: self.subscription,
            code: self.code,
            transaction,
            time,
            evaluated,
            partial: flag == Some(b"true"),
            reprocessed: flag.is_some(),
            valueless: self.value.and_then(Raw::text).is_some_and(|value| value == "<nil>"),
            grouped_by: self.grouped_by.map(|raw| String::from_utf8_lossy(raw.bytes()).into_owned()),
        }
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
fn as_go_reads(raw: Raw) -> Option<String> {
    let bytes = raw.unquoted()?;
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
    Some(text)
}

/// Reads an input or an output.
pub fn read_event(value: &[u8]) -> Option<LagoEvent> {
    Fields::read(value).map(Fields::event)
}

pub fn raw_record(organization: &str, subscription: &str, value: Vec<u8>) -> Outgoing {
    let key = format!("{organization}-{subscription}");
    Outgoing { key: Some(key.into_bytes()), value: Some(value), ..Outgoing::default() }
}
