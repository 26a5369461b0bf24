//! Records as JSON lines that keep every byte, and groups as Markdown for an incident channel.

use std::fmt::Write;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::ser::{Serialize, SerializeMap, Serializer};
use serde_json::json;

use super::{Decoded, Groups, ParkGroup, ParkState, Retention, Selection, Unsettled};
use crate::pipeline::Format;
use crate::record::text::{self, clean, count, or_unknown};
use crate::record::{Header, Millis, Record};

/// How many groups a summary lists.
pub const SUMMARY_GROUPS: usize = 25;

/// What is known of a record of a dead-letter topic, beyond its bytes.
pub struct About<'a> {
    pub pipeline: &'a str,
    pub format: &'a dyn Format,
    pub decoded: &'a Decoded,
    pub state: Option<ParkState>,
}

/// One line of JSON, safe for a terminal. Bytes that are not UTF-8 go under the field's name and `_base64`.
pub fn line(topic: &str, record: &Record, about: Option<About>) -> String {
    text::clean_json(&serde_json::to_string(&Line { topic, record, about }).unwrap_or_default())
}

struct Line<'a> {
    topic: &'a str,
    record: &'a Record<'a>,
    about: Option<About<'a>>,
}

struct HeaderJson<'a>(&'a Header<'a>);

fn bytes<M: SerializeMap>(map: &mut M, name: &str, bytes: Option<&[u8]>) -> Result<(), M::Error> {
    match bytes.map(std::str::from_utf8).transpose() {
        Ok(text) => map.serialize_entry(name, &text),
        Err(_) => map.serialize_entry(&format!("{name}_base64"), &BASE64_STANDARD.encode(bytes.unwrap_or_default())),
    }
}

impl Serialize for HeaderJson<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut map = serializer.serialize_map(None)?;
        bytes(&mut map, "name", Some(&self.0.name))?;
        bytes(&mut map, "value", self.0.value.as_deref())?;
        map.end()
    }
}

impl Serialize for Line<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let (record, mut map) = (self.record, serializer.serialize_map(None)?);
        map.serialize_entry("topic", self.topic)?;
        map.serialize_entry("partition", &record.partition)?;
        map.serialize_entry("offset", &record.offset)?;
        map.serialize_entry("timestamp", &(record.timestamp >= 0).then_some(record.timestamp))?;
        bytes(&mut map, "key", record.key.as_deref())?;
        bytes(&mut map, "value", record.value.as_deref())?;
        map.serialize_entry("headers", &record.headers.iter().map(HeaderJson).collect::<Vec<_>>())?;
        if let Some(About { pipeline, format, decoded, state }) = &self.about {
            let park = decoded.park.as_ref().ok();
            let about = json!({
                "pipeline": pipeline,
                "reason": decoded.cause,
                "state": state,
                "failed_at": time(Some(decoded.failed_at())),
                "error": park.map(|_| decoded.error(*format, record)),
                "step": park.map(|park| &park.step),
                "tenant": park.map(|park| &park.tenant),
                "event": park.map(|park| &park.event),
                "destination": park.map(|park| &park.destination),
            });
            map.serialize_entry("park", &about)?;
        }
        map.end()
    }
}

/// A time for JSON: null where there is none.
pub fn time(at: Option<Millis>) -> Option<String> {
    at.map(text::time).filter(|time| time != text::UNKNOWN)
}

/// When retention may take a group's oldest park that may need a replay, in a few cells.
pub fn expiry(group: &ParkGroup, now: Millis) -> String {
    match group.expires() {
        _ if group.retention == Retention::Forever => "never".into(),
        Some(at) if at <= now => "due".into(),
        expires => or_unknown(expires, |at| format!("in {}", text::age(at - now))),
    }
}

/// Records' text stands in code spans, where it can be no link, mention, markup or end of a cell.
fn code(text: &str) -> String {
    format!("`{}`", clean(text).replace('`', "'").replace('|', "\\|"))
}

/// `place` is the profile's name.
pub fn markdown(groups: &Groups, place: &str, selection: &Selection, now: Millis) -> String {
    let (total, unsettled) = (text::plural(groups.tally.count, "park"), Unsettled::describe(groups.unsettled()));
    let mut out = format!(
        "**Parks on {}**, {}: {total}, {unsettled} ({})\n\n",
        code(place),
        text::time(now),
        code(&selection.describe())
    );
    let (held, held_rule) = if groups.has_held() { (" Held |", " ---: |") } else { ("", "") };
    let _ = writeln!(
        out,
        "| Parks | Waiting |{held} Pipeline | By {} | Tenants | First | Last | Expires |",
        groups.by.name()
    );
    let _ = writeln!(out, "| ---: | ---: |{held_rule} --- | --- | --- | --- | --- | --- |");
    for group in groups.list.iter().take(SUMMARY_GROUPS) {
        let top: Vec<_> = group.top_tenants.iter().take(3).map(|(tenant, _)| code(tenant)).collect();
        let more = if group.top_tenants.len() > top.len() { ", …" } else { "" };
        let mut cells = vec![
            count(group.tally.count),
            or_unknown(group.tally.waiting(), count),
            code(&group.pipeline),
            code(&group.key.label),
            or_unknown(group.tenants, |tenants| format!("{}: {}{more}", count(tenants), top.join(", "))),
            text::time(group.tally.first),
            text::time(group.tally.last),
            expiry(group, now),
        ];
        if groups.has_held() {
            cells.insert(2, or_unknown(group.tally.held(), count));
        }
        let _ = writeln!(out, "| {} |", cells.join(" | "));
    }
    let more = groups.count.saturating_sub(groups.list.len().min(SUMMARY_GROUPS));
    let notes = (more > 0).then(|| format!("{} not shown.", text::plural(more as u64, "more group")));
    for note in notes.into_iter().chain(groups.reach.caveats()) {
        let _ = write!(out, "\n{note}\n");
    }
    out
}
