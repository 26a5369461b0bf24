//! Puts bytes into a document: as JSON exactly as written, as lines of text, or as hex.

use super::document::{Document, EntryKind};
use crate::record::readable::{MOST_STRINGS, holds_json, is_text, packed_number, string_length};
use crate::record::{json_path, skim};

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

pub fn add_body(document: &mut Document, bytes: &[u8], mode: BodyMode) {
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
pub fn add_labelled(document: &mut Document, label: &[u8], value: Option<&[u8]>, mode: BodyMode) {
    let is_one_line = |bytes: &[u8]| mode == BodyMode::Pretty && is_text(bytes) && !bytes.contains(&b'\n');
    match value {
        None => document.add(EntryKind::Quiet, label, b"(null)"),
        Some([]) => document.add(EntryKind::Quiet, label, b"(empty)"),
        Some(bytes) if mode == BodyMode::Raw || is_one_line(bytes) => document.add(EntryKind::Plain, label, bytes),
        Some(bytes) if bytes.len() <= 8 && !is_text(bytes) => {
            document.add(EntryKind::Literal, label, packed(bytes).as_bytes())
        }
        Some(bytes) => {
            document.open(EntryKind::Quiet, label, crate::record::text::plural(bytes.len() as u64, "byte").as_bytes());
            add_body(document, bytes, mode);
            document.close(b"");
        }
    }
}

/// A few bytes in hex, with the number that four or eight of them stand for in Java's order.
fn packed(bytes: &[u8]) -> String {
    let hex: Vec<_> = bytes.iter().map(|byte| format!("{byte:02x}")).collect();
    let number = packed_number(bytes).map(|number| format!("  (= {number})"));
    format!("0x {}{}", hex.join(" "), number.unwrap_or_default())
}

/// Lines of text. The frames of a stack trace are indented, and quieter than its messages.
fn text(document: &mut Document, bytes: &[u8]) {
    for line in bytes.split(|byte| *byte == b'\n') {
        let tabs = line.iter().take_while(|byte| **byte == b'\t').count();
        let kind = if line.trim_ascii_start().starts_with(b"at ") { EntryKind::Quiet } else { EntryKind::Plain };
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
        document.close(b"");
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
