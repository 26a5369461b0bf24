//! Finds where a quoted value or a printed object ends, and which of an object's fields describe a fault.

use super::words::{Meaning, is_code, last_meaning, tells_of_failure};

/// How many fields of one object are kept.
const MOST_FIELDS: usize = 6;
/// How many bytes of a field's value are read, unless it is quoted.
const LONGEST_UNQUOTED: usize = 200;

/// What stands between the quote that `text` starts with and its partner, and the length of it all.
pub fn quoted(text: &str) -> Option<(&str, usize)> {
    let open = text.chars().next()?;
    let (start, mut escaped) = (open.len_utf8(), false);
    for (at, c) in text.char_indices().skip(1) {
        let end = at + c.len_utf8();
        let closes = match open {
            '“' => c == '”',
            // Ruby closes a backtick with an apostrophe.
            '`' | '\'' => c == open && c == '`' || (c == '\'' && !text[end..].starts_with(char::is_alphabetic)),
            _ => c == open,
        };
        if closes && !escaped {
            return Some((&text[start..at], end));
        }
        escaped = c == '\\' && !escaped;
    }
    None
}

/// What stands between the bracket that `text` starts with and its partner, the length of it all, and how many
/// bytes were searched. One that was cut off runs to the end of its line. Brackets between a pair of `quote` do not count.
pub fn bracketed(text: &str, quote: u8) -> (&str, usize, usize) {
    let open = text.as_bytes()[0];
    let close = if open == b'(' { b')' } else { open + 2 };
    let partner = |quote: Option<u8>| {
        let (mut depth, mut is_quoted, mut escaped) = (0, false, false);
        text.bytes().position(|b| {
            is_quoted ^= Some(b) == quote && !escaped;
            escaped = b == b'\\' && !escaped;
            depth += i32::from(b == open && !is_quoted) - i32::from(b == close && !is_quoted);
            depth == 0
        })
    };
    let first_try = partner(Some(quote));
    let searched = first_try.unwrap_or(2 * text.len());
    match first_try.or_else(|| partner(None)) {
        Some(end) => (&text[1..end], end + 1, searched),
        None => {
            let end = text.find('\n').unwrap_or(text.len());
            (&text[1..end], end, searched)
        }
    }
}

/// Whether the inside of some brackets starts as `name=`.
pub fn starts_with_field(inside: &str) -> bool {
    let name = inside.bytes().take(40).take_while(|b| b.is_ascii_alphanumeric() || *b == b'_').count();
    name > 0 && (inside[name..].starts_with('=') || inside[name..].starts_with(" = "))
}

/// Each `name: value` and `name=value` at any depth, in JSON, in JSON that is escaped, or as languages print objects.
fn fields(object: &str) -> impl Iterator<Item = (&str, &str)> {
    let mut rest = object;
    std::iter::from_fn(move || {
        loop {
            let (before, after) = rest.split_once([':', '='])?;
            let before = before.trim_end_matches(['"', '\'', '\\', ' ']);
            let name = &before[before.trim_end_matches(|c: char| c.is_alphanumeric() || c == '_').len()..];
            rest = after.trim_start_matches([' ', '>', '[', '\n']);
            let (value, length) = if let Some(escaped) = rest.strip_prefix("\\\"") {
                escaped.split_once("\\\"").map_or((escaped, rest.len()), |(value, _)| (value, value.len() + 4))
            } else if rest.starts_with(['"', '\'']) {
                quoted(rest).unwrap_or((&rest[1..], rest.len()))
            } else {
                let near = &rest[..rest.floor_char_boundary(LONGEST_UNQUOTED)];
                let end = near.find([',', '{', '}', '(', ')', ']', '\n', '=']).unwrap_or(near.len());
                // Before an `=` stands the next field's name.
                let end = if rest[end..].starts_with('=') { rest[..end].rfind(' ').unwrap_or(0) } else { end };
                (rest[..end].trim_end(), end)
            };
            rest = &rest[length..];
            if !name.is_empty() && !value.is_empty() && !["null", "None", "nil"].contains(&value) {
                return Some((name, value));
            }
        }
    })
}

/// What the words before a printed object call it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ObjectRole {
    /// The thing that was being handled, as in `cannot process {…}`.
    Subject,
    Unknown,
    /// As in `charge failed: {…}`.
    Explanation,
    /// As in `upstream said {…}`.
    Answer,
}

impl ObjectRole {
    pub fn after(word: &str) -> Self {
        const SUBJECTS: [&str; 16] = [
            "message",
            "value",
            "data",
            "input",
            "order",
            "item",
            "process",
            "processing",
            "handle",
            "handling",
            "parse",
            "deserialize",
            "convert",
            "write",
            "save",
            "send",
        ];
        match last_meaning(word) {
            Some(Meaning::Answer) => Self::Answer,
            _ if is_code(word, "http", "") => Self::Answer,
            _ if SUBJECTS.iter().any(|subject| subject.eq_ignore_ascii_case(word)) => Self::Subject,
            _ if word.starts_with("fail") || word.to_ascii_lowercase().ends_with("error") => Self::Explanation,
            _ => Self::Unknown,
        }
    }
}

/// The fields of a printed object that may tell one fault from another. An object with none is a payload.
pub fn fault_fields(object: &str, role: ObjectRole) -> Vec<(&str, &str)> {
    let describes = |name: &str| matches!(last_meaning(name), Some(Meaning::Code | Meaning::Description));
    let is_fault = |(name, value): (&str, &str)| {
        let is_usual = ["code", "reason", "statuscode", "message"].iter().any(|it| it.eq_ignore_ascii_case(name));
        tells_of_failure(name)
            || (is_usual && role != ObjectRole::Subject)
            || (describes(name) && (tells_of_failure(value) || is_code(value, "http", "")))
    };
    let is_told = matches!(role, ObjectRole::Explanation | ObjectRole::Answer);
    if !(is_told || object.contains("\"error") || fields(object).any(is_fault)) {
        return Vec::new();
    }
    let is_telling = |field: &(&str, &str)| is_fault(*field) || describes(field.0) || tells_of_failure(field.1);
    // Any field of an answer may be the one that tells.
    let others = fields(object).take_while(|_| role == ObjectRole::Answer).filter(|field| !is_telling(field));
    fields(object).filter(is_telling).chain(others).take(MOST_FIELDS).collect()
}
