//! Writes an edited value over the original's text, so that all that the two have in common keeps its bytes.

use std::ops::Range;

use crate::record::json_tree::{JsonKind, JsonNode, ValueHistory, offset_in, pair_items, write_escaped};
use crate::runtime::prelude::*;

/// What the program did, which its result does not show.
#[derive(Default)]
pub struct ProgramTrace {
    /// Where the result's text has an array or an object that is a copy of one in the original.
    pub copies: HashSet<usize>,
    pub history: ValueHistory,
    /// Whether it called `guessed_items`.
    pub has_guessed: bool,
    /// The hashes of the strings that it read as JSON.
    pub parsed: HashSet<Identity>,
    /// The hashes of the JSON that it wrote into strings.
    pub serialized: HashSet<Identity>,
}

enum SplicePiece {
    /// Of the original.
    Kept(Range<usize>),
    New(Vec<u8>),
}

/// `old` is the tree of `original`, and `new` that of the result's text.
pub fn splice(original: &[u8], old: &JsonNode, new: &JsonNode, trace: &ProgramTrace) -> Vec<u8> {
    let mut out = Vec::with_capacity(original.len());
    for piece in Splicer::pieces(original, old, new, trace, Some(new.raw)) {
        match piece {
            SplicePiece::Kept(range) => out.extend(&original[range]),
            SplicePiece::New(bytes) => out.extend(bytes),
        }
    }
    out
}

/// The history of a result, by the offsets in what `splice` made of it. Each tree comes with its whole text.
pub fn history_after_splice(
    history: &ValueHistory,
    result: (&JsonNode, &[u8]),
    spliced: (&JsonNode, &[u8]),
) -> ValueHistory {
    let (mut after, mut left) = (ValueHistory::default(), vec![(result.0, spliced.0)]);
    while let Some((node, twin)) = left.pop() {
        let (from, to) = (offset_in(node.raw, result.1), offset_in(twin.raw, spliced.1));
        after.sources.extend(history.sources.get(&from).map(|source| (to, *source)));
        after.floats.extend(history.floats.contains(&from).then_some(to));
        if node.kind() == JsonKind::Object {
            let twins = twin.members();
            left.extend(node.members().into_iter().filter_map(|(key, it)| Some((it, *twins.get(&*key)?))));
        } else {
            left.extend(node.children.iter().zip(&twin.children));
        }
    }
    after
}

struct Splicer<'a> {
    original: &'a [u8],
    /// The text that the trace's copies are in. `None` for JSON inside a string.
    result: Option<&'a [u8]>,
    trace: &'a ProgramTrace,
    pieces: Vec<SplicePiece>,
}

impl<'a> Splicer<'a> {
    fn pieces(
        original: &'a [u8],
        old: &JsonNode,
        new: &JsonNode,
        trace: &'a ProgramTrace,
        result: Option<&'a [u8]>,
    ) -> Vec<SplicePiece> {
        let mut splicer = Self { original, result, trace, pieces: Vec::new() };
        let span = splicer.span(old.raw);
        splicer.keep(0..span.start);
        splicer.value(old, new);
        splicer.keep(span.end..original.len());
        splicer.pieces
    }

    /// Where a part of the original is.
    fn span(&self, part: &[u8]) -> Range<usize> {
        let start = offset_in(part, self.original);
        start..start + part.len()
    }

    fn keep(&mut self, range: Range<usize>) {
        match self.pieces.last_mut() {
            Some(SplicePiece::Kept(last)) if last.end == range.start => last.end = range.end,
            _ => self.pieces.push(SplicePiece::Kept(range)),
        }
    }

    fn add(&mut self, bytes: &[u8]) {
        self.pieces.push(SplicePiece::New(bytes.to_vec()));
    }

    fn value(&mut self, old: &JsonNode, new: &JsonNode) {
        let is_copy = self.result.is_some_and(|result| self.trace.copies.contains(&offset_in(new.raw, result)));
        match (old.kind(), new.kind()) {
            _ if old.raw == new.raw => self.keep(self.span(old.raw)),
            (JsonKind::String, JsonKind::String) => self.string(old, new),
            _ if is_copy => self.add(new.raw),
            (JsonKind::Array, JsonKind::Array) => {
                let pairs = self.item_pairs(&old.children, &new.children);
                self.container(old, new, pairs.into_iter().zip(new.children.iter().map(Some)).collect());
            }
            (JsonKind::Object, JsonKind::Object) => self.container(old, new, entries_of_object(old, new)),
            _ => self.add(new.raw),
        }
    }

    /// In an array that is as long as it was, an item leaves its place only if it is known to have moved.
    fn item_pairs(&self, old: &[JsonNode], new: &[JsonNode]) -> Vec<Option<usize>> {
        let known = match self.result {
            Some(result) => self.trace.history.known_pairs((old, self.original), (new, result)),
            None => vec![None; new.len()],
        };
        if old.len() != new.len() {
            return pair_items(old, new, known);
        }
        // Nothing is known inside a string. There, items have moved if they are all still there.
        if self.result.is_none() {
            let pairs = pair_items(old, new, known.clone());
            if pairs.iter().zip(new).all(|(from, item)| from.is_some_and(|from| old[from].is_same(item))) {
                return pairs;
            }
        }
        known.into_iter().enumerate().map(|(at, from)| from.or(Some(at))).collect()
    }

    /// Each entry is a child of `old` by its place, its new value, or both.
    fn container(&mut self, old: &JsonNode, new: &JsonNode, entries: Vec<(Option<usize>, Option<&JsonNode>)>) {
        let whole = self.span(old.raw);
        let spans = old.children.iter().map(|child| {
            let value = self.span(child.raw);
            value.start - child.label.len()..value.end
        });
        let spans = spans.collect_vec();
        let (Some(first), Some(last), false) = (spans.first(), spans.last(), entries.is_empty()) else {
            return if spans.is_empty() && entries.is_empty() { self.keep(whole) } else { self.add(new.raw) };
        };
        self.keep(whole.start..first.start);
        let keeps_gaps = old.kind() == JsonKind::Array && entries.len() == spans.len();
        for (written, (from, value)) in entries.into_iter().enumerate() {
            // An entry keeps the comma and the white space that came before it. One that had none takes the last's.
            match from.filter(|from| *from > 0).unwrap_or(spans.len() - 1) {
                _ if written == 0 => {}
                _ if keeps_gaps => self.keep(spans[written - 1].end..spans[written].start),
                0 => {
                    self.add(b",");
                    self.keep(whole.start + 1..first.start);
                }
                at => self.keep(spans[at - 1].end..spans[at].start),
            }
            match (from, value) {
                (Some(from), Some(value)) => {
                    self.keep(spans[from].start..spans[from].start + old.children[from].label.len());
                    self.value(&old.children[from], value);
                }
                (Some(from), None) => self.keep(spans[from].clone()),
                (None, Some(value)) => {
                    let model = &old.children[spans.len() - 1];
                    self.add(value.raw_key());
                    self.keep(last.start + model.raw_key().len()..last.start + model.label.len());
                    self.add(value.raw);
                }
                (None, None) => {}
            }
        }
        self.keep(last.end..whole.end);
    }

    /// An array or object that the program took out of a string and put back is spliced as well. Any other string is just what it gave.
    fn string(&mut self, old: &JsonNode, new: &JsonNode) {
        let (before, after) = (old.contents().unwrap_or_default(), new.contents().unwrap_or_default());
        if before == after {
            return self.keep(self.span(old.raw));
        }
        let was_reread = self.trace.parsed.contains(&Identity::of(&[&before]))
            && self.trace.serialized.contains(&Identity::of(&[&after]));
        let trees = was_reread.then(|| JsonNode::parse(&before).ok().zip(JsonNode::parse(&after).ok())).flatten();
        let trees = trees.filter(|(old, _)| matches!(old.kind(), JsonKind::Array | JsonKind::Object));
        let Some((inner_old, inner_new)) = trees else { return self.add(new.raw) };
        let (span, places) = (self.span(old.raw), places_in_string(old.raw, &before));
        self.keep(span.start..span.start + 1);
        for piece in Splicer::pieces(&before, &inner_old, &inner_new, self.trace, None) {
            match piece {
                SplicePiece::Kept(range) => self.keep(span.start + places[range.start]..span.start + places[range.end]),
                SplicePiece::New(bytes) => {
                    let mut escaped = Vec::with_capacity(bytes.len());
                    write_escaped(&bytes, &mut escaped);
                    self.pieces.push(SplicePiece::New(escaped));
                }
            }
        }
        self.keep(span.end - 1..span.end);
    }
}

/// The original's keys in its order, and then the new ones. Of a repeated key, the program saw only the last.
fn entries_of_object<'n, 't>(old: &JsonNode, new: &'n JsonNode<'t>) -> Vec<(Option<usize>, Option<&'n JsonNode<'t>>)> {
    let (before, after) = (old.members(), new.members());
    let kept = old.children.iter().enumerate().filter_map(|(at, member)| {
        let key = member.key();
        let value = *after.get(&*key)?;
        Some((Some(at), std::ptr::eq(before[&*key], member).then_some(value)))
    });
    let added = new.children.iter().filter(|member| !before.contains_key(&*member.key()));
    kept.chain(added.map(|member| (None, Some(member)))).collect()
}

/// For each byte of a string's contents, and for their end, where the string's text has it.
fn places_in_string(raw: &[u8], contents: &[u8]) -> Vec<usize> {
    let (mut places, mut at) = (Vec::with_capacity(contents.len() + 1), 1);
    while let Some(first) = contents.get(places.len()) {
        let (read, written) = match (&raw[at..], first.leading_ones() as usize) {
            ([b'\\', b'u', ..], 4) => (12, 4),
            ([b'\\', b'u', ..], length) => (6, length.max(1)),
            ([b'\\', ..], _) => (2, 1),
            _ => (1, 1),
        };
        places.extend(std::iter::repeat_n(at, written));
        at += read;
    }
    places.push(at);
    places
}
