//! What the record view says, in the order that it says it.

use super::document::{Document, EntryKind};
use crate::parks::{Decoded, ParkState};
use crate::pipeline::{ParkWords, Pipeline};
use crate::record::readable::{MOST_STRINGS, holds_json, is_text, packed_number, string_length};
use crate::record::{Decoding, RecordPart, json_path, skim};
use crate::replay::EventHistory;
use crate::runtime::prelude::*;

/// An error of more lines than this is folded away, as is other text with this many stack frames.
const FEW_LINES: usize = 4;
/// Past this many lines a value is shown as wrapped text, which needs no memory for each line.
const MOST_LINES: usize = 200_000;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, strum::Display, strum::VariantArray)]
#[strum(serialize_all = "lowercase")]
pub enum BodyMode {
    #[default]
    Pretty,
    Raw,
    Hex,
}

/// `pipeline` is the one whose dead letter the record is.
pub fn build(record: &Record, pipeline: Option<&Pipeline>, history: &EventHistory, mode: BodyMode) -> Document {
    let mut document = Document::default();
    let mut long_error = None;
    if let Some(pipeline) = pipeline {
        let decoded = Decoded::without_rules(&*pipeline.format, record);
        let error = decoded.error(&*pipeline.format, record);
        park(&mut document, &decoded, &error, pipeline.format.words(), history);
        earlier(&mut document, record, history);
        long_error = is_long(error.trim().as_bytes()).then(|| error.into_owned());
    }
    if let Some(Ok(original)) = &history.original {
        document.open(
            EntryKind::Heading,
            b"Original",
            format!(" (read from its origin, {})", original.position()).as_bytes(),
        );
        contents(&mut document, original, mode);
        document.close(b"");
    }
    contents(&mut document, record, mode);
    if let Some(error) = long_error {
        document.open(EntryKind::Heading, b"Stack trace", b"");
        add_body(&mut document, error.trim().as_bytes(), BodyMode::Pretty);
        document.close_folded();
    }
    document
}

fn is_long(text: &[u8]) -> bool {
    memchr::memchr_iter(b'\n', text).nth(FEW_LINES - 1).is_some()
}

/// All of a short error. Of a stack trace, the first message and the last, which is the root cause.
fn gist(error: &str) -> Vec<&str> {
    let lines = error.trim().lines().filter(|line| !line.trim().is_empty());
    if !is_long(error.trim().as_bytes()) {
        return lines.collect();
    }
    let mut messages = lines.filter(|line| !line.starts_with(char::is_whitespace) && !line.starts_with("at "));
    let (first, rest) = (messages.next(), messages.collect_vec());
    let cause = rest.iter().rfind(|line| line.starts_with("Caused by")).or(rest.last());
    first.into_iter().chain(cause.copied()).collect()
}

fn contents(document: &mut Document, record: &Record, mode: BodyMode) {
    document.open(EntryKind::Heading, b"Record", b"");
    fact(document, EntryKind::Plain, "time", &text::time(record.timestamp));
    let (key, key_mode) = shown(record, RecordPart::Key, mode);
    add_labelled(document, format!("{:16}", "key").as_bytes(), key, key_mode);
    match record.decoding(RecordPart::Key) {
        Decoding::Plain | Decoding::PerhapsNumber => {}
        Decoding::Json(decoded) => fact(document, EntryKind::Quiet, "key's schema", &decoded.schema),
        Decoding::Failed(failure) => fact(document, EntryKind::Warning, "key's schema", &failure.why),
    }
    document.close(b"");
    // A few short headers would be out of sight under a long value, and cost it little room.
    let is_short = |value: &[u8]| value.len() <= 60 && !value.contains(&b'\n');
    let are_brief =
        record.headers.len() <= 3 && record.headers.iter().all(|it| it.value.as_deref().is_none_or(is_short));
    for add in if are_brief { [headers, value] } else { [value, headers] } {
        add(document, record, mode);
    }
}

fn value(document: &mut Document, record: &Record, mode: BodyMode) {
    let size = record.value.as_ref().map_or("null, a tombstone".into(), |value| plural(value.len() as u64, "byte"));
    let decoding = record.decoding(RecordPart::Value);
    let schema = if let Decoding::Json(decoded) = decoding { format!(", {}", decoded.schema) } else { String::new() };
    document.open(EntryKind::Heading, b"Value", format!(" ({size}{schema})").as_bytes());
    decoding.failure().iter().for_each(|failure| document.add(EntryKind::Warning, b"", failure.why.as_bytes()));
    if let (Some(value @ [_, ..]), mode) = shown(record, RecordPart::Value, mode) {
        add_body(document, value, mode);
    }
    document.close(b"");
}

fn headers(document: &mut Document, record: &Record, mode: BodyMode) {
    if !record.headers.is_empty() {
        document.open(EntryKind::Heading, b"Headers", format!(" ({})", record.headers.len()).as_bytes());
        for header in &record.headers {
            add_labelled(document, &[&*header.name, b": "].concat(), header.value.as_deref(), mode);
        }
        document.close(b"");
    }
}

/// Pretty is the JSON that a schema gives, and hex where it gives none. The other modes show the bytes themselves.
pub fn shown<'a>(record: &'a Record, part: RecordPart, mode: BodyMode) -> (Option<&'a [u8]>, BodyMode) {
    match (mode, record.decoding(part)) {
        (BodyMode::Pretty, Decoding::Json(decoded)) => (Some(&decoded.json), mode),
        (BodyMode::Pretty, Decoding::Failed(_)) => (record.bytes(part), BodyMode::Hex),
        _ => (record.bytes(part), mode),
    }
}

fn fact(document: &mut Document, kind: EntryKind, name: &str, value: &str) {
    document.add(kind, format!("{name:14}  ").as_bytes(), value.as_bytes());
}

fn park(document: &mut Document, decoded: &Decoded, error: &str, words: ParkWords, history: &EventHistory) {
    document.open(EntryKind::Heading, b"Park", b"");
    let own = history.parks.iter().find(|row| row.position == decoded.position);
    fact(document, EntryKind::Literal, "state", own.and_then(|row| row.state).map_or(text::UNKNOWN, ParkState::name));
    history.dismissal.iter().for_each(|dismissal| fact(document, EntryKind::Plain, "dismissed", dismissal));
    match &decoded.park {
        Err(why) => fact(document, EntryKind::Warning, "undecodable", why.0),
        Ok(park) => {
            for (at, line) in gist(error).into_iter().enumerate() {
                let name = if at == 0 { "error" } else { "" };
                fact(document, EntryKind::Plain, name, line.trim_end().trim_start_matches('\t'));
            }
            let facts = [
                ("step", &Some(park.step.clone())),
                ("failed", &park.failed_at.map(text::time)),
                ("attempts", &park.attempts.map(|attempts| attempts.to_string())),
                (words.tenant.as_deref().unwrap_or("tenant"), &park.tenant),
                (words.event.as_deref().unwrap_or("event"), &park.event),
                (words.destination.as_deref().unwrap_or("destination"), &park.destination),
                ("origin", &park.target.clone().filter(|_| park.target != park.event)),
            ];
            for (name, value) in facts {
                let Some(value) = value.as_ref().filter(|value| !value.is_empty()) else { continue };
                fact(document, EntryKind::Plain, name, &text::shorten(value, 1000));
            }
            park.hazard.into_iter().for_each(|hazard| fact(document, EntryKind::Warning, "unsafe", hazard.why));
            if let Some(Err(why)) = &history.original {
                fact(document, EntryKind::Warning, "incomplete", why);
            }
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

/// Bytes as JSON exactly as written, as lines of text, or as hex.
fn add_body(document: &mut Document, bytes: &[u8], mode: BodyMode) {
    let few = |marks: &[u8]| bytes.iter().filter(|byte| marks.contains(byte)).count() < MOST_LINES;
    match mode {
        BodyMode::Raw => document.add(EntryKind::Plain, b"", bytes),
        _ if mode == BodyMode::Hex || !is_text(bytes) => document.add(EntryKind::Hex, b"", bytes),
        _ if few(b",[]{}") && skim::value(bytes).is_some() => json(document, b"", bytes, b"", 0),
        _ if few(b"\n") => text(document, bytes),
        _ => document.add(EntryKind::Plain, b"", bytes),
    }
}

/// A key or a header: on one line if it is short, and else in a fold of its own.
fn add_labelled(document: &mut Document, label: &[u8], value: Option<&[u8]>, mode: BodyMode) {
    let is_one_line = |bytes: &[u8]| mode == BodyMode::Pretty && is_text(bytes) && !bytes.contains(&b'\n');
    match value {
        None => document.add(EntryKind::Quiet, label, b"(null)"),
        Some([]) => document.add(EntryKind::Quiet, label, b"(empty)"),
        Some(bytes) if mode == BodyMode::Raw || is_one_line(bytes) => document.add(EntryKind::Plain, label, bytes),
        Some(bytes) if bytes.len() <= 8 && !is_text(bytes) => {
            document.add(EntryKind::Literal, label, packed(bytes).as_bytes())
        }
        Some(bytes) => {
            document.open(EntryKind::Quiet, label, plural(bytes.len() as u64, "byte").as_bytes());
            add_body(document, bytes, mode);
            close_text(document, bytes);
        }
    }
}

/// Ends the fold around some lines of text. A stack trace starts out folded.
fn close_text(document: &mut Document, text: &[u8]) {
    let frames = text.split(|byte| *byte == b'\n').filter(|line| is_frame(line));
    if frames.count() >= FEW_LINES { document.close_folded() } else { document.close(b"") }
}

/// As Java, .NET, JavaScript or Python writes it.
fn is_frame(line: &[u8]) -> bool {
    [&b"at "[..], b"File \""].iter().any(|start| line.trim_ascii_start().starts_with(start))
}

/// A few bytes in hex, with the number that four or eight of them stand for in Java's order.
fn packed(bytes: &[u8]) -> String {
    let hex = bytes.iter().map(|byte| format!("{byte:02x}")).join(" ");
    let number = packed_number(bytes).map(|number| format!("  (= {number})"));
    format!("0x {hex}{}", number.unwrap_or_default())
}

/// Lines of text. The frames of a stack trace are indented, and quieter than its messages.
fn text(document: &mut Document, bytes: &[u8]) {
    for line in bytes.split(|byte| *byte == b'\n') {
        let tabs = line.iter().take_while(|byte| **byte == b'\t').count();
        let kind = if is_frame(line) { EntryKind::Quiet } else { EntryKind::Plain };
        document.add(kind, b"", &[&b"  ".repeat(tabs), &line[tabs..]].concat());
    }
}

/// Lays out valid JSON token by token, so that numbers, escapes, repeated keys and their order stay as they are.
/// `label` goes before it and `after` behind it, on its first and last line.
fn json(document: &mut Document, label: &[u8], bytes: &[u8], after: &[u8], strings: usize) {
    let (mut rest, mut label) = (bytes.trim_ascii(), label.to_vec());
    while !rest.is_empty() {
        let (token, tail) = rest.split_at(token_length(rest));
        let tail = tail.trim_ascii_start();
        let separator = tail.first().filter(|byte| b",:".contains(byte));
        rest = tail[usize::from(separator.is_some())..].trim_ascii_start();
        let ending: &[u8] = match separator {
            Some(b':') => {
                let text = hides_text(token).then(|| [b" (= ", &*json_path::plain(token), b")"].concat());
                label = [token, &text.unwrap_or_default(), b": "].concat();
                continue;
            }
            Some(_) => b",",
            None if rest.is_empty() => after,
            None => b"",
        };
        let (label, text) = (std::mem::take(&mut label), [token, ending].concat());
        match token {
            b"{" | b"[" => document.open(EntryKind::Plain, &label, token),
            b"}" | b"]" => document.close(&text),
            [b'"', ..] => string(document, &label, token, ending, strings),
            [b'{' | b'[', ..] => document.add(EntryKind::Plain, &label, &text),
            _ => document.add(EntryKind::Literal, &label, &text),
        }
    }
}

fn string(document: &mut Document, label: &[u8], token: &[u8], ending: &[u8], strings: usize) {
    let inner = json_path::plain(token);
    if strings < MOST_STRINGS && holds_json(&inner) {
        json(document, &[label, b"(in a string) "].concat(), &inner, ending, strings + 1);
    } else if (3..1000).contains(&inner.split(|byte| *byte == b'\n').count()) && is_text(&inner) {
        document.open(EntryKind::Quiet, label, b"(a string of several lines)");
        text(document, &inner);
        close_text(document, &inner);
    } else {
        document.add(EntryKind::String, label, &[token, ending].concat());
        if hides_text(token) {
            document.add(EntryKind::Quiet, b"  = ", &inner);
        }
    }
}

/// Whether a JSON string has an escape that hides an ordinary character: `\u00fc` or `\/`.
fn hides_text(token: &[u8]) -> bool {
    let mut bytes = token.iter();
    while bytes.any(|byte| *byte == b'\\') {
        if matches!(bytes.next(), Some(b'u' | b'/')) {
            return true;
        }
    }
    false
}

/// The length of the token that starts `json`. An empty object or array is one token.
fn token_length(json: &[u8]) -> usize {
    match json {
        [b'{', b'}', ..] | [b'[', b']', ..] => 2,
        [b'{' | b'}' | b'[' | b']', ..] => 1,
        [b'"', ..] => string_length(json),
        _ => json.iter().skip(1).position(|byte| b",]} \t\r\n".contains(byte)).map_or(json.len(), |end| end + 1),
    }
}
