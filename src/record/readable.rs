//! Decodes bytes for a person: binary integers, and JSON's text without its escapes. The record view and the filter
//! both use it, so that the filter finds whatever the view shows.

use super::{json_path, skim};

/// How many strings deep JSON inside a string is still unfolded.
pub const MOST_STRINGS: usize = 3;

/// Whether bytes are text, rather than a number or a packed format that happens to be valid UTF-8.
pub fn is_text(bytes: &[u8]) -> bool {
    std::str::from_utf8(bytes).is_ok() && !bytes.iter().any(|byte| *byte < b'\t')
}

/// The number that four or eight bytes stand for as a big-endian integer, unless they are text.
pub fn packed_number(bytes: &[u8]) -> Option<i64> {
    let four = || bytes.try_into().map(|four| i32::from_be_bytes(four).into()).ok();
    bytes.try_into().map(i64::from_be_bytes).ok().or_else(four).filter(|_| !is_text(bytes))
}

/// Whether the contents of a JSON string are themselves an object or an array.
pub fn holds_json(contents: &[u8]) -> bool {
    matches!(contents.first(), Some(b'{' | b'['))
        && contents.len() > 2
        && skim::value(contents).is_some()
        && is_text(contents)
}

/// The length of the JSON string that starts `json`, with its quotes.
pub fn string_length(json: &[u8]) -> usize {
    let mut at = 1;
    while at < json.len() && json[at] != b'"' {
        at += 1 + usize::from(json[at] == b'\\');
    }
    json.len().min(at + 1)
}

/// Valid JSON with the escapes in its strings resolved, then with those of the JSON inside its strings too, and so on
/// for as long as there are more. Anything else has no escapes, and gives nothing.
pub fn unescaped(json: &[u8]) -> impl Iterator<Item = Vec<u8>> {
    let mut has_more = memchr::memchr(b'\\', json).is_some() && skim::value(json).is_some();
    (0..=MOST_STRINGS).map_while(move |strings| {
        has_more.then(|| {
            let mut text = Vec::with_capacity(json.len());
            has_more = unescape(json, strings, &mut text);
            text
        })
    })
}

/// Goes `strings` deep into JSON that is held in strings, and says whether there are escapes deeper than that.
fn unescape(json: &[u8], strings: usize, out: &mut Vec<u8>) -> bool {
    let (mut rest, mut has_more) = (json, false);
    while let Some(start) = memchr::memchr(b'"', rest) {
        let (token, after) = rest[start..].split_at(string_length(&rest[start..]));
        out.extend_from_slice(&rest[..=start]);
        let contents = json_path::plain(token);
        let is_nested = memchr::memchr(b'\\', &contents).is_some() && holds_json(&contents);
        if is_nested && strings > 0 {
            has_more |= unescape(&contents, strings - 1, out);
        } else {
            has_more |= is_nested;
            out.extend_from_slice(&contents);
        }
        out.push(b'"');
        rest = after;
    }
    out.extend_from_slice(rest);
    has_more
}
