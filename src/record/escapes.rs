//! Writes and resolves the escapes of JSON strings, where there is one every few bytes.
//!
//! The piece between two escapes is copied as a whole block, and the next piece overwrites what was too much. That
//! spares a search and a call for each.

use std::io::Write;

use super::blocks::{BLOCK, Block, is, mask, may_be_unsafe, padded, set_bits};
use super::text::is_unsafe;

/// The letter of each short escape, and the byte that it stands for.
const SHORT: [(u8, u8); 6] = [(b'n', b'\n'), (b't', b'\t'), (b'r', b'\r'), (b'b', 8), (b'f', 12), (b'/', b'/')];

/// The bytes that a valid JSON string, given with its quotes, stands for.
pub(super) fn unescape(string: &[u8]) -> Option<Vec<u8>> {
    without_short_escapes(string.get(1..string.len() - 1)?).or_else(|| without_any_escapes(string))
}

/// For any whole escapes of a valid string. `None` if one is a `\u`.
pub(super) fn without_short_escapes(inner: &[u8]) -> Option<Vec<u8>> {
    let (mut out, mut length, mut first_is_escaped) = (vec![0; inner.len() + BLOCK], 0, false);
    for start in (0..inner.len()).step_by(BLOCK) {
        let (rest, mut spare) = (&inner[start..], None);
        let window = window(rest, &mut spare);
        let block = Block::of(window.first_chunk()?, &mut first_is_escaped);
        let (before, mut from) = (length, 0);
        let mut copy_up_to = |end: usize| {
            out[length..length + BLOCK].copy_from_slice(&window[from..from + BLOCK]);
            (length, from) = (length + end - from, end + 1);
        };
        set_bits(block.escapes).for_each(&mut copy_up_to);
        copy_up_to(rest.len().min(BLOCK));
        for at in set_bits(block.escaped_letters()) {
            let dropped = (block.escapes & ((1 << at) - 1)).count_ones() as usize;
            out[before + at - dropped] = SHORT.iter().find(|(letter, _)| *letter == window[at])?.1;
        }
    }
    out.truncate(length);
    Some(out)
}

/// The first block of `rest` with room after it, so that a whole block can be copied from any place in it.
#[inline(always)]
fn window<'a>(rest: &'a [u8], spare: &'a mut Option<[u8; 2 * BLOCK]>) -> &'a [u8; 2 * BLOCK] {
    rest.first_chunk().unwrap_or_else(|| spare.insert(padded(rest)))
}

fn without_any_escapes(string: &[u8]) -> Option<Vec<u8>> {
    // Asking for bytes makes serde_json accept a lone surrogate, as JavaScript does.
    serde::Deserializer::deserialize_bytes(&mut serde_json::Deserializer::from_slice(string), Unescaped).ok()
}

struct Unescaped;

impl serde::de::Visitor<'_> for Unescaped {
    type Value = Vec<u8>;

    fn expecting(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.write_str("a string")
    }

    fn visit_bytes<E>(self, bytes: &[u8]) -> Result<Vec<u8>, E> {
        Ok(bytes.to_vec())
    }
}

/// Adds `text` as a JSON string that is safe for a terminal: what `text::clean_json` makes of serde_json's.
pub fn push_json_string(out: &mut Vec<u8>, text: &str) {
    out.push(b'"');
    let is_plain = |byte: u8| matches!(byte, b' '..=b'~') & (byte != b'"') & (byte != b'\\');
    // Most names and headers are such, and a block would take them longer.
    if text.len() < BLOCK && text.bytes().fold(true, |all, byte| all & is_plain(byte)) {
        out.extend_from_slice(text.as_bytes());
        return out.push(b'"');
    }
    let (mut start, mut length) = (0, out.len());
    while start < text.len() {
        let (rest, mut spare) = (&text.as_bytes()[start..], None);
        if out.len() < length + 3 * BLOCK {
            out.resize(length + rest.len().min(1024) + 3 * BLOCK, 0);
        }
        let (window, room) = (window(rest, &mut spare), &mut out[length..length + 3 * BLOCK]);
        let block = &window.as_chunks::<BLOCK>().0[0];
        // A stack trace has these two in every line.
        let breaks = mask(block, |lanes| is(lanes, b'\n') | is(lanes, b'\t'));
        let plain = (mask(block, may_be_unsafe) & !breaks).trailing_zeros() as usize;
        let needs_backslash = breaks | mask(block, |lanes| is(lanes, b'"') | is(lanes, b'\\'));
        room[..BLOCK].copy_from_slice(block);
        let mut added = 0;
        for at in set_bits(needs_backslash & !u64::MAX.unbounded_shl(plain as u32)) {
            room[at + added] = b'\\';
            added += 1;
            room[at + added..][..BLOCK].copy_from_slice(&window[at..at + BLOCK]);
            if breaks >> at & 1 == 1 {
                room[at + added] = if block[at] == b'\n' { b'n' } else { b't' };
            }
        }
        (start, length) = (start + plain, length + plain + added);
        if let Some(c) = text.get(start..).filter(|_| plain < BLOCK).and_then(|rest| rest.chars().next()) {
            (start, length) = (start + c.len_utf8(), length + write_character(&mut room[plain + added..], c));
        }
    }
    out.truncate(length);
    out.push(b'"');
}

/// Says how many bytes it wrote.
fn write_character(room: &mut [u8], c: char) -> usize {
    match SHORT.iter().find(|(_, byte)| char::from(*byte) == c) {
        Some((letter, _)) => {
            room[..2].copy_from_slice(&[b'\\', *letter]);
            2
        }
        None if is_unsafe(c) => write!(&mut *room, "\\u{:04x}", u32::from(c)).map_or(0, |()| 6),
        None => c.encode_utf8(room).len(),
    }
}

#[cfg(test)]
mod tests {
    use fastrand::Rng;

    use super::*;

    fn any_text(rng: &mut Rng, pieces: &[&str]) -> String {
        let padding = "some text that fills a block";
        let pieces = Vec::from_iter(pieces.iter().filter(|_| rng.bool()).chain([&padding, &"x"]));
        (0..rng.u8(..90)).map(|_| *pieces[rng.usize(..pieces.len())]).collect()
    }

    #[test]
    fn escapes_are_resolved_as_serde_json_resolves_them() {
        let mut rng = Rng::with_seed(3);
        for _ in 0..4000 {
            let pieces = [r#"\""#, r"\\", r"\\\\\\", r"\n", r"\t\r\b\f", r"\/", r"\u00e9", r"\ud800", "é", "n", "u"];
            let string = format!("\"{}\"", any_text(&mut rng, &pieces));
            assert_eq!(unescape(string.as_bytes()), without_any_escapes(string.as_bytes()), "{string}");
        }
    }

    #[test]
    fn a_string_is_written_as_serde_json_writes_it_and_is_safe() {
        let check = |text: &str| {
            let mut out = Vec::new();
            push_json_string(&mut out, text);
            let safe = |c| if is_unsafe(c) { format!("\\u{:04x}", u32::from(c)) } else { String::from(c) };
            let expected: String = serde_json::to_string(text).unwrap().chars().map(safe).collect();
            assert_eq!(String::from_utf8(out).unwrap(), expected);
        };
        let mut rng = Rng::with_seed(4);
        for _ in 0..1000 {
            let pieces =
                ["\"", "\\", "\n", "\0", "\x08\x0c\r\t", "\x7f", "/", "é", "£", "\u{9b}", "€", "\u{202e}", "😀"];
            check(&any_text(&mut rng, &pieces));
        }
        check(&"\"".repeat(200));
        check(&"\n\t".repeat(100));
        ('\0'..'\u{100}').for_each(|c| check(&format!("short {c}")));
        check(&('\0'..'\u{3000}').collect::<String>());
    }
}
