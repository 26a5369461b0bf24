//! Lago's events: the five fields that identify one in any topic, and the edit that a backfill makes.

use std::borrow::Cow;
use std::ops::Range;

use super::{Lago, stored, string};
use crate::formats::skim::{self, Raw};
use crate::formats::{Event, EventFormat, Identity, Millis, Outgoing, Stored, text};

#[derive(Default)]
pub(super) struct Fields<'a> {
    organization: String,
    subscription: String,
    transaction: Option<Cow<'a, str>>,
    code: String,
    timestamp: Option<Raw<'a>>,
    metadata: Option<Raw<'a>>,
    value: Option<Raw<'a>>,
    grouped_by: Option<Raw<'a>>,
}

impl<'a> Fields<'a> {
    pub fn read(json: &'a [u8]) -> Option<Self> {
        let mut fields = Self::default();
        skim::members(json, |key, raw| match key {
            b"organization_id" => fields.organization = string(raw),
            b"external_subscription_id" => fields.subscription = string(raw),
            b"transaction_id" => fields.transaction = raw.text(),
            b"code" => fields.code = string(raw),
            b"timestamp" => fields.timestamp = Some(raw),
            b"source_metadata" => fields.metadata = Some(raw),
            b"value" => fields.value = Some(raw),
            b"grouped_by" => fields.grouped_by = Some(raw),
            _ => {}
        })?;
        fields.transaction.is_some().then_some(fields)
    }

    pub fn event(self) -> Event {
        let time = self.timestamp.and_then(millis);
        let when = match time {
            Some(time) => time.to_string().into_bytes(),
            None => self.timestamp.map(Raw::bytes).unwrap_or_default().to_vec(),
        };
        let flag = self.reprocess_flag();
        let transaction = self.transaction.unwrap_or_default().into_owned();
        Event {
            identity: Identity::of_event([&self.organization, &self.subscription, &transaction, &self.code], &when),
            tenant: self.organization,
            subscription: self.subscription,
            code: self.code,
            transaction,
            time,
            partial: flag == Some(b"true"),
            reprocessed: flag.is_some(),
            valueless: self.value.and_then(Raw::text).is_some_and(|value| value == "<nil>"),
            grouped_by: self.grouped_by.map(|raw| String::from_utf8_lossy(raw.bytes()).into_owned()),
        }
    }

    pub fn outgoing(&self, value: Vec<u8>) -> Outgoing {
        raw_record(&self.organization, &self.subscription, value)
    }

    fn reprocess_flag(&self) -> Option<&'a [u8]> {
        let mut flag = None;
        skim::members(self.metadata?.bytes(), |key, raw| {
            if key == b"reprocess" {
                flag = Some(raw.bytes());
            }
        })?;
        flag
    }

    /// The span of `json` to replace, and its replacement, so that `source_metadata.reprocess` is `partial`.
    fn reprocess_edit(&self, json: &[u8], partial: bool) -> Option<(Range<usize>, String)> {
        let span = |part: &[u8]| {
            let start = part.as_ptr().addr() - json.as_ptr().addr();
            start..start + part.len()
        };
        let before_last_brace = |object: &[u8]| {
            let at = span(object.trim_ascii_end()).end - 1;
            at..at
        };
        Some(match (self.reprocess_flag(), self.metadata.map(Raw::bytes)) {
            (Some(flag), _) => (span(flag), partial.to_string()),
            (None, _) if !partial => (0..0, String::new()),
            (None, None) => (before_last_brace(json), r#","source_metadata":{"reprocess":true}"#.into()),
            (None, Some(null @ b"null")) => (span(null), r#"{"reprocess":true}"#.into()),
            (None, Some(object @ [b'{', inner @ .., b'}'])) => {
                let comma = if inner.trim_ascii().is_empty() { "" } else { "," };
                (before_last_brace(object), format!(r#"{comma}"reprocess":true"#))
            }
            (None, Some(_)) => return None,
        })
    }
}

/// An event's time, cut to milliseconds, so that an input, its park and its outputs agree however each spells it.
fn millis(timestamp: Raw) -> Option<Millis> {
    match timestamp.text() {
        // The processor cuts a string with this same floating-point arithmetic.
        Some(text) => match text.parse::<f64>() {
            Ok(seconds) => seconds.is_finite().then_some((seconds * 1000.0) as Millis),
            Err(_) => text::parse_time(&text),
        },
        None => {
            let seconds = timestamp.number()?;
            let nearest = (seconds * 1000.0).round();
            Some(if nearest / 1000.0 > seconds { nearest - 1.0 } else { nearest } as Millis)
        }
    }
}

impl EventFormat for Lago {
    fn event(&self, value: &[u8]) -> Option<Event> {
        Fields::read(value).map(Fields::event)
    }

    fn backfill(&self, value: &[u8], partial: bool) -> Option<Outgoing> {
        let fields = Fields::read(value)?;
        let (span, text) = fields.reprocess_edit(value, partial)?;
        Some(fields.outgoing([&value[..span.start], text.as_bytes(), &value[span.end..]].concat()))
    }

    fn rebuild(&self, event: &Stored, partial: bool, now: Millis) -> Outgoing {
        raw_record(&event.tenant, &event.subscription, stored::raw_event(event, partial, now))
    }

    fn cleanup_command(&self, tenant: &str, subscription_ids: &[String], codes: &[String]) -> String {
        stored::cleanup_command(tenant, subscription_ids, codes)
    }
}

fn raw_record(organization: &str, subscription: &str, value: Vec<u8>) -> Outgoing {
    Outgoing {
        key: Some(format!("{organization}-{subscription}").into_bytes()),
        value: Some(value),
        ..Outgoing::default()
    }
}
