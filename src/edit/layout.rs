//! Lays JSON out with one value on each line, and every value spelt as it was.

use crate::record::json_tree::{JsonKind, JsonNode};
use crate::record::readable::{MOST_STRINGS, holds_json};
use crate::runtime::prelude::*;

/// The text to edit by hand, which is safe for a terminal. `None` if it is not JSON in UTF-8.
pub fn indented_json(json: &[u8]) -> Option<String> {
    let mut lines = Vec::new();
    lay_out(&JsonNode::parse(json).ok()?, 0, 0, &mut lines);
    let closes = |line: &[u8]| matches!(line.trim_ascii_start(), [b']' | b'}']);
    let mut text = Vec::new();
    for (at, line) in lines.iter().enumerate() {
        let has_comma = !matches!(line.last(), Some(b'[' | b'{')) && lines.get(at + 1).is_some_and(|it| !closes(it));
        text.extend(line.iter().chain(has_comma.then_some(&b',')).chain(b"\n"));
    }
    Some(text::clean_json(str::from_utf8(&text).ok()?))
}

/// Lines to compare, so without commas. With `unfolds`, JSON inside a string is laid out too, between its quotes.
pub fn lines_to_compare(json: &[u8], unfolds: bool) -> Option<Vec<Vec<u8>>> {
    let mut lines = Vec::new();
    lay_out(&JsonNode::parse(json).ok()?, 0, if unfolds { MOST_STRINGS } else { 0 }, &mut lines);
    Some(lines)
}

fn lay_out(node: &JsonNode, depth: usize, strings: usize, lines: &mut Vec<Vec<u8>>) {
    let indent = b"  ".repeat(depth);
    let head = [&indent[..], node.raw_key(), if node.label.is_empty() { b"" } else { b": " }].concat();
    let contents = (strings > 0).then(|| node.contents()).flatten().filter(|contents| holds_json(contents));
    let inner = contents.as_deref().and_then(|contents| JsonNode::parse(contents).ok());
    let (shown, quote, strings) = inner.as_ref().map_or((node, &b""[..], strings), |it| (it, b"\"", strings - 1));
    match (shown.kind(), shown.raw) {
        (JsonKind::Array | JsonKind::Object, [opener, .., closer]) if shown.children.is_empty() => {
            lines.push([&head, quote, &[*opener, *closer], quote].concat());
        }
        (JsonKind::Array | JsonKind::Object, [opener, .., closer]) => {
            lines.push([&head, quote, &[*opener]].concat());
            shown.children.iter().for_each(|child| lay_out(child, depth + 1, strings, lines));
            lines.push([&indent, &[*closer][..], quote].concat());
        }
        _ => lines.push([&head, node.raw].concat()),
    }
}
