//! Lays JSON out with one value on each line, and every value spelt as it was.

use crate::record::json_tree::{JsonKind, JsonNode};
use crate::record::readable::{MOST_STRINGS, holds_json};
use crate::runtime::prelude::*;

/// A value with more lines than this is not laid out to be compared.
const MOST_COMPARED_LINES: usize = 200_000;

/// Without its indentation, which can be far longer than its text.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct LaidOutLine {
    pub depth: usize,
    pub text: Vec<u8>,
}

impl LaidOutLine {
    pub fn flush_left(text: Vec<u8>) -> Self {
        Self { depth: 0, text }
    }

    pub fn indented(&self) -> Vec<u8> {
        [&b"  ".repeat(self.depth)[..], &self.text].concat()
    }
}

/// The text to edit by hand, which is safe for a terminal. `None` if it is not JSON in UTF-8.
pub fn indented_json(json: &[u8]) -> Option<String> {
    let mut lines = Vec::new();
    lay_out(&JsonNode::parse(json).ok()?, 0, 0, usize::MAX, &mut lines);
    let closes = |line: &LaidOutLine| matches!(line.text[..], [b']' | b'}']);
    let mut text = Vec::new();
    for (at, line) in lines.iter().enumerate() {
        let has_comma =
            !matches!(line.text.last(), Some(b'[' | b'{')) && lines.get(at + 1).is_some_and(|it| !closes(it));
        text.extend(line.indented().iter().chain(has_comma.then_some(&b',')).chain(b"\n"));
    }
    Some(text::clean_json(str::from_utf8(&text).ok()?))
}

/// Lines to compare, so without commas. With `unfolds`, JSON inside a string is laid out too, between its quotes.
/// `None` if it is not JSON, or has too many.
pub fn lines_to_compare(json: &[u8], unfolds: bool) -> Option<Vec<LaidOutLine>> {
    let (mut lines, strings) = (Vec::new(), if unfolds { MOST_STRINGS } else { 0 });
    lay_out(&JsonNode::parse(json).ok()?, 0, strings, MOST_COMPARED_LINES, &mut lines);
    (lines.len() <= MOST_COMPARED_LINES).then_some(lines)
}

/// It stops once there are more lines than `most`.
fn lay_out(node: &JsonNode, depth: usize, strings: usize, most: usize, lines: &mut Vec<LaidOutLine>) {
    if lines.len() > most {
        return;
    }
    let line = |parts: &[&[u8]]| LaidOutLine { depth, text: parts.concat() };
    let head = [node.raw_key(), if node.label.is_empty() { b"" } else { b": " }].concat();
    let contents = (strings > 0).then(|| node.contents()).flatten().filter(|contents| holds_json(contents));
    let inner = contents.as_deref().and_then(|contents| JsonNode::parse(contents).ok());
    let (shown, quote, strings) = inner.as_ref().map_or((node, &b""[..], strings), |it| (it, b"\"", strings - 1));
    match (shown.kind(), shown.raw) {
        (JsonKind::Array | JsonKind::Object, [opener, .., closer]) if shown.children.is_empty() => {
            lines.push(line(&[&head, quote, &[*opener, *closer], quote]));
        }
        (JsonKind::Array | JsonKind::Object, [opener, .., closer]) => {
            lines.push(line(&[&head, quote, &[*opener]]));
            shown.children.iter().for_each(|child| lay_out(child, depth + 1, strings, most, lines));
            lines.push(line(&[&[*closer], quote]));
        }
        _ => lines.push(line(&[&head, node.raw])),
    }
}
