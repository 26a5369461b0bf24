//! What the record view says, in the order that it says it.

use super::body::{BodyMode, add_body, add_labelled};
use super::document::{Document, EntryKind};
use crate::parks::{Decoded, ParkState};
use crate::pipeline::Pipeline;
use crate::replay::EventHistory;
use crate::runtime::prelude::*;

/// The rest of a longer error is shown as one wrapped line, which needs no memory for each of its lines.
const ERROR_LINES: usize = 1000;

/// `pipeline` is the one whose dead letter the record is.
pub fn build(record: &Record, pipeline: Option<&Pipeline>, history: &EventHistory, mode: BodyMode) -> Document {
    let mut document = Document::default();
    if let Some(pipeline) = pipeline {
        let decoded = Decoded::new(&*pipeline.format, record);
        park(&mut document, &decoded, &decoded.error(&*pipeline.format, record), history);
        earlier(&mut document, record, history);
    }
    document.open(EntryKind::Heading, b"Record", b"");
    fact(&mut document, EntryKind::Plain, "time", &text::time(record.timestamp));
    add_labelled(&mut document, format!("{:13}", "key").as_bytes(), record.key.as_deref(), mode);
    document.close(b"");
    if !record.headers.is_empty() {
        document.open(EntryKind::Heading, b"Headers", format!(" ({})", record.headers.len()).as_bytes());
        for header in &record.headers {
            add_labelled(&mut document, &[&*header.name, b": "].concat(), header.value.as_deref(), mode);
        }
        document.close(b"");
    }
    let size = record.value.as_ref().map_or("null, a tombstone".into(), |value| plural(value.len() as u64, "byte"));
    document.open(EntryKind::Heading, b"Value", format!(" ({size})").as_bytes());
    if !record.body().is_empty() {
        add_body(&mut document, record.body(), mode);
    }
    document.close(b"");
    document
}

fn fact(document: &mut Document, kind: EntryKind, name: &str, value: &str) {
    document.add(kind, format!("{name:13}").as_bytes(), value.as_bytes());
}

fn park(document: &mut Document, decoded: &Decoded, error: &str, history: &EventHistory) {
    document.open(EntryKind::Heading, b"Park", b"");
    let own = history.parks.iter().find(|row| row.position == decoded.position);
    fact(document, EntryKind::Literal, "state", own.and_then(|row| row.state).map_or(text::UNKNOWN, ParkState::name));
    history.dismissal.iter().for_each(|dismissal| fact(document, EntryKind::Plain, "dismissed", dismissal));
    match &decoded.park {
        Err(why) => fact(document, EntryKind::Warning, "undecodable", why.0),
        Ok(park) => {
            for (at, line) in error.splitn(ERROR_LINES, '\n').filter(|line| !line.is_empty()).enumerate() {
                let name = if at == 0 { "error" } else { "" };
                fact(document, EntryKind::Plain, name, line.trim_end().trim_start_matches('\t'));
            }
            let facts = [
                ("step", &Some(park.step.clone())),
                ("failed", &park.failed_at.map(text::time)),
                ("tenant", &park.tenant),
                ("event", &park.event),
                ("destination", &park.destination),
                ("origin", &park.target),
            ];
            for (name, value) in facts {
                let Some(value) = value.as_ref().filter(|value| !value.is_empty()) else { continue };
                fact(document, EntryKind::Plain, name, &text::shorten(value, 1000));
            }
            park.hazard.into_iter().for_each(|hazard| fact(document, EntryKind::Warning, "unsafe", hazard.why));
        }
    }
    document.close(b"");
}

fn earlier(document: &mut Document, record: &Record, history: &EventHistory) {
    if history.parks.len() < 2 && history.replays.is_empty() {
        return;
    }
    document.open(EntryKind::Heading, b"This event", b"");
    for row in &history.parks {
        let (state, here) = (row.state.map_or(text::UNKNOWN, ParkState::name), row.position == record.position());
        let place = if here { "this park".to_owned() } else { format!("at {}", row.position) };
        let line = format!("{} {place}, {state}: {}", text::time(row.failed_at), row.reason);
        fact(document, EntryKind::Plain, "parked", &line);
    }
    history.replays.iter().for_each(|replay| fact(document, EntryKind::Plain, "replay", replay));
    document.close(b"");
}
