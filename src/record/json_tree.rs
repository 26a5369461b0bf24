//! JSON as a tree in which each value keeps its own text, so that an edit can leave the rest as it was written.

use std::borrow::Cow;
use std::collections::{BTreeMap, HashMap, HashSet};
use std::io::Write;

use serde::{Deserialize, Serialize};

use super::readable::string_length;
use super::{json_path, skim};

/// How deep arrays and objects may be nested. Whatever walks a tree recurses.
pub const MOST_TREE_DEPTH: usize = 256;
/// Changed items of an array are compared each with each only while that makes no more pairs than this.
const MOST_COMPARISONS: usize = 10_000;

pub struct JsonNode<'a> {
    /// Without the white space around it.
    pub raw: &'a [u8],
    /// The items of an array, or the values of an object with any whose keys are repeated.
    pub children: Vec<JsonNode<'a>>,
    /// For a value in an object: all from its key's first quote to its own start. Otherwise empty.
    pub label: &'a [u8],
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum JsonKind {
    Null,
    Boolean,
    Number,
    String,
    Array,
    Object,
}

#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
pub enum NoJsonTree {
    #[error("is not JSON")]
    NotJson,
    #[error("is nested deeper than the limit of {MOST_TREE_DEPTH}")]
    TooDeep,
}

/// What a program did to the values of its result, which their text does not show. Each is named by its offset there.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct ValueHistory {
    /// For a copy, and for an object that was changed: the offset in the original of the value that it was made from.
    pub sources: HashMap<usize, usize>,
    /// The numbers that were calculated as 64-bit floats.
    pub floats: HashSet<usize>,
}

impl ValueHistory {
    /// For each item of `new`, the item of `old` that it is known to be made from. Each array comes with its whole text.
    pub fn known_pairs(&self, old: (&[JsonNode], &[u8]), new: (&[JsonNode], &[u8])) -> Vec<Option<usize>> {
        let place = |source| old.0.binary_search_by_key(source, |item| offset_in(item.raw, old.1)).ok();
        new.0.iter().map(|item| self.sources.get(&offset_in(item.raw, new.1)).and_then(place)).collect()
    }
}

/// Where a slice of a text starts in it.
pub fn offset_in(part: &[u8], whole: &[u8]) -> usize {
    part.as_ptr().addr().wrapping_sub(whole.as_ptr().addr())
}

impl<'a> JsonNode<'a> {
    pub fn parse(json: &'a [u8]) -> Result<Self, NoJsonTree> {
        Self::read(&mut skim::value(json).ok_or(NoJsonTree::NotJson)?.bytes(), &[], 0)
    }

    /// `rest` starts with a valid value.
    fn read(rest: &mut &'a [u8], label: &'a [u8], depth: usize) -> Result<Self, NoJsonTree> {
        let (start, mut children) = (*rest, Vec::new());
        let skip_punctuation = |text: &'a [u8]| &text[text.iter().take_while(|it| b" \t\r\n,:".contains(it)).count()..];
        match start[0] {
            b'[' | b'{' if depth == MOST_TREE_DEPTH => return Err(NoJsonTree::TooDeep),
            opener @ (b'[' | b'{') => {
                *rest = skip_punctuation(&start[1..]);
                while !matches!(rest[0], b']' | b'}') {
                    let entry = *rest;
                    if opener == b'{' {
                        *rest = skip_punctuation(&entry[string_length(entry)..]);
                    }
                    let label = &entry[..entry.len() - rest.len()];
                    children.push(Self::read(rest, label, depth + 1)?);
                    *rest = skip_punctuation(rest);
                }
                *rest = &rest[1..];
            }
            _ => *rest = &start[scalar_length(start)..],
        }
        Ok(Self { raw: &start[..start.len() - rest.len()], children, label })
    }

    pub fn kind(&self) -> JsonKind {
        match self.raw[0] {
            b'n' => JsonKind::Null,
            b't' | b'f' => JsonKind::Boolean,
            b'"' => JsonKind::String,
            b'[' => JsonKind::Array,
            b'{' => JsonKind::Object,
            _ => JsonKind::Number,
        }
    }

    /// What a string stands for. Half a surrogate pair has three bytes, as if it were a character.
    pub fn contents(&self) -> Option<Cow<'a, [u8]>> {
        (self.kind() == JsonKind::String).then(|| json_path::plain(self.raw))
    }

    /// The key of a value in an object, with its quotes and escapes.
    pub fn raw_key(&self) -> &'a [u8] {
        &self.label[..string_length(self.label)]
    }

    pub fn key(&self) -> Cow<'a, [u8]> {
        json_path::plain(self.raw_key())
    }

    /// An object's values by their keys. Of a key that is repeated, the last counts.
    pub fn members(&self) -> BTreeMap<Cow<'a, [u8]>, &Self> {
        let mut members = BTreeMap::new();
        members.extend(self.children.iter().map(|child| (child.key(), child)));
        members
    }

    /// Whether both are one value, whatever their white space, escapes and order of keys. `1.10` is not `1.1`.
    pub fn is_same(&self, other: &JsonNode) -> bool {
        self.raw == other.raw || (self.kind() == other.kind() && self.canonical() == other.canonical())
    }

    /// Bytes that are equal just for values that are the same.
    pub fn canonical(&self) -> Vec<u8> {
        let mut out = Vec::with_capacity(self.raw.len());
        self.write_canonical(&mut out);
        out
    }

    fn write_canonical(&self, out: &mut Vec<u8>) {
        match self.kind() {
            JsonKind::String => write_string(&json_path::plain(self.raw), out),
            JsonKind::Array | JsonKind::Object => {
                out.push(self.raw[0]);
                if self.kind() == JsonKind::Array {
                    self.children.iter().for_each(|item| item.write_canonical(out));
                } else {
                    for (key, value) in self.members() {
                        write_string(&key, out);
                        value.write_canonical(out);
                    }
                }
                out.push(b']');
            }
            _ => out.extend(self.raw),
        }
        out.push(b',');
    }
}

/// The length of the string, number or word that starts valid JSON.
pub fn scalar_length(json: &[u8]) -> usize {
    if json[0] == b'"' { string_length(json) } else { json.iter().take_while(|it| !b" \t\r\n,]}".contains(it)).count() }
}

/// Writes a JSON string, with no more escapes than it needs.
pub fn write_string(contents: &[u8], out: &mut Vec<u8>) {
    out.push(b'"');
    write_escaped(contents, out);
    out.push(b'"');
}

/// As `write_string`, without the quotes. serde_json cannot write half a surrogate pair, which real events have.
pub fn write_escaped(mut contents: &[u8], out: &mut Vec<u8>) {
    while let Some(at) = contents.iter().position(|byte| matches!(byte, ..0x20 | b'"' | b'\\' | 0xed)) {
        out.extend(&contents[..at]);
        let mut length = 1;
        match contents[at..] {
            [0xed, high @ 0xa0..0xc0, low @ 0x80..0xc0, ..] => {
                write!(out, "\\ud{:03x}", u16::from(high & 0x3f) << 6 | u16::from(low & 0x3f)).unwrap_or_default();
                length = 3;
            }
            [byte @ (b'"' | b'\\' | b'\n' | b'\r' | b'\t'), ..] => out.extend(byte.escape_ascii()),
            [byte @ ..0x20, ..] => write!(out, "\\u{byte:04x}").unwrap_or_default(),
            _ => out.push(contents[at]),
        }
        contents = &contents[at + length..];
    }
    out.extend(contents);
}

/// For each item of an edited array, the item of the original that it seems to come from.
///
/// `pairs` has those that are known. Of the others, one that is unchanged finds its like wherever that was, and one that
/// was changed takes the most similar that is left. That is a guess, so no value may depend on it.
pub fn pair_items(old: &[JsonNode], new: &[JsonNode], mut pairs: Vec<Option<usize>>) -> Vec<Option<usize>> {
    let mut is_taken = vec![false; old.len()];
    pairs.iter().flatten().for_each(|from| is_taken[*from] = true);
    // Among items that are alike, those that have not moved come first.
    let is_as_long = old.len() == new.len();
    let in_place = old.iter().zip(new).enumerate().take_while(|(_, (old, new))| is_as_long || old.raw == new.raw);
    for (at, _) in in_place.filter(|(_, (old, new))| old.raw == new.raw) {
        if pairs[at].is_none() && !is_taken[at] {
            (pairs[at], is_taken[at]) = (Some(at), true);
        }
    }
    let forms: [fn(&JsonNode) -> Vec<u8>; 2] = [|item| item.raw.to_vec(), |item| item.canonical()];
    for form in forms {
        let mut places: HashMap<_, Vec<usize>> = HashMap::new();
        for at in (0..old.len()).rev().filter(|at| !is_taken[*at]) {
            places.entry(form(&old[at])).or_default().push(at);
        }
        for (pair, item) in pairs.iter_mut().zip(new).filter(|(pair, _)| pair.is_none()) {
            *pair = places.get_mut(&form(item)).and_then(Vec::pop).inspect(|at| is_taken[*at] = true);
        }
    }
    let old_left: Vec<usize> = (0..old.len()).filter(|at| !is_taken[*at]).collect();
    let new_left: Vec<usize> = (0..new.len()).filter(|at| pairs[*at].is_none()).collect();
    let ranked = |(rank, to): (usize, &usize)| {
        let to = *to;
        old_left.iter().enumerate().map(move |(old_rank, from)| {
            (std::cmp::Reverse(likeness(&old[*from], &new[to])), rank.abs_diff(old_rank), *from, to)
        })
    };
    let mut candidates: Vec<_> = if old_left.len().saturating_mul(new_left.len()) <= MOST_COMPARISONS {
        new_left.iter().enumerate().flat_map(ranked).collect()
    } else {
        old_left.iter().zip(&new_left).map(|(from, to)| (std::cmp::Reverse(0), 0, *from, *to)).collect()
    };
    candidates.sort_unstable();
    for (.., from, to) in candidates {
        if !is_taken[from] && pairs[to].is_none() {
            (pairs[to], is_taken[from]) = (Some(from), true);
        }
    }
    pairs
}

/// How many bytes two values have in common, by their first children that are written alike.
fn likeness(old: &JsonNode, new: &JsonNode) -> usize {
    const MOST_CHILDREN: usize = 32;
    let is_in_old = |child: &&JsonNode| {
        old.children.iter().take(MOST_CHILDREN).any(|it| it.raw == child.raw && it.raw_key() == child.raw_key())
    };
    let shared: usize = new.children.iter().take(MOST_CHILDREN).filter(is_in_old).map(|it| it.raw.len()).sum();
    shared + usize::from(old.kind() == new.kind())
}

/// For each value of an edited object, the value of the original that has its key. Repeats are counted from the last.
pub fn pair_members(old: &[JsonNode], new: &[JsonNode]) -> Vec<Option<usize>> {
    let mut places: HashMap<_, Vec<usize>> = HashMap::new();
    old.iter().enumerate().for_each(|(at, member)| places.entry(member.key()).or_default().push(at));
    let mut pairs: Vec<_> = new.iter().rev().map(|member| places.get_mut(&*member.key())?.pop()).collect();
    pairs.reverse();
    pairs
}
