//! Skims a JSON object: checks all of it, builds nothing, and hands out its top-level members as raw text.
//!
//! It accepts what JavaScript's `JSON.parse` accepts, at any depth. Most of an event is JSON inside a string, with an
//! escape every few bytes, so strings are crossed 64 bytes at a time. A general parser stops at each escape.

use std::borrow::Cow;

use super::blocks::{BLOCK, Block, first_block, is, is_control, is_no_digit, run_length, set_bits};
use super::escapes::unescape;
use super::utf8::lossy;

/// The text of one valid JSON value, exactly as it stands in the record.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Raw<'a> {
    bytes: &'a [u8],
    has_escapes: bool,
}

impl<'a> Raw<'a> {
    pub fn bytes(self) -> &'a [u8] {
        self.bytes
    }

    /// The bytes that a string stands for, or `None` for any other value.
    #[inline(always)]
    pub fn unquoted(self) -> Option<Cow<'a, [u8]>> {
        let inner = self.bytes.strip_prefix(b"\"")?.strip_suffix(b"\"")?;
        if !self.has_escapes {
            return Some(Cow::Borrowed(inner));
        }
        unescape(self.bytes).map(Cow::Owned)
    }

    /// The text that a string stands for, with U+FFFD for what is not Unicode, or `None` for any other value.
    pub fn text(self) -> Option<Cow<'a, str>> {
        Some(match self.unquoted()? {
            Cow::Borrowed(bytes) => lossy(bytes),
            Cow::Owned(bytes) => Cow::Owned(lossy(&bytes).into_owned()),
        })
    }

    /// Whether it is a string that holds one valid JSON value.
    pub fn is_quoted_json(self) -> bool {
        let [b'"', json @ .., b'"'] = self.bytes else { return false };
        QuotedCursor { json, at: 0 }.only_value().is_some()
            || self.unquoted().is_some_and(|json| value(&json).is_some())
    }

    /// A number as JavaScript reads it, or `None` for any other value.
    pub fn number(self) -> Option<f64> {
        std::str::from_utf8(self.bytes).ok()?.parse().ok()
    }
}

/// Calls `member` with each top-level key, unescaped, and its value, in order and with repeats.
///
/// Gives `None` unless all of `json` is one valid object. What `member` was told before that must then be dropped.
pub fn members<'a>(json: &'a [u8], mut member: impl FnMut(&[u8], Raw<'a>)) -> Option<()> {
    let mut cursor = PlainCursor { json, at: 0 };
    cursor.expect(b'{')?;
    if !cursor.eat(b'}') {
        loop {
            let key = cursor.key()?;
            member(&key.unquoted()?, cursor.value()?);
            if !cursor.eat(b',') {
                break;
            }
        }
        cursor.expect(b'}')?;
    }
    cursor.peek().is_none().then_some(())
}

/// All of `json` as one value, if it is valid.
pub fn value(json: &[u8]) -> Option<Raw<'_>> {
    PlainCursor { json, at: 0 }.only_value()
}

/// The value that `json` starts with, whatever follows it.
pub(super) fn first_value(json: &[u8]) -> Option<&[u8]> {
    PlainCursor { json, at: 0 }.value().map(Raw::bytes)
}

/// As `first_value`, for JSON as it is written inside a string. `None` does not mean that it is broken.
pub(super) fn first_quoted_value(json: &[u8]) -> Option<&[u8]> {
    QuotedCursor { json, at: 0 }.value().map(Raw::bytes)
}

#[derive(Clone, Copy)]
struct JsonCursor<'a, const IS_QUOTED: bool> {
    json: &'a [u8],
    at: usize,
}

type PlainCursor<'a> = JsonCursor<'a, false>;
/// Reads JSON where it stands inside a string, with `\"` for each quote. It gives up on rare spellings, such as `\u0022`.
type QuotedCursor<'a> = JsonCursor<'a, true>;

// Nothing that is not inlined borrows the cursor, so it stays in registers.
impl<'a, const IS_QUOTED: bool> JsonCursor<'a, IS_QUOTED> {
    const STRING_START: u8 = if IS_QUOTED { b'\\' } else { b'"' };

    /// Moves past white space, and gives the byte after it.
    #[inline(always)]
    fn peek(&mut self) -> Option<u8> {
        loop {
            match *self.json.get(self.at)? {
                byte @ b'!'.. => return Some(byte),
                b' ' => self.at += 1,
                b'\t' | b'\n' | b'\r' if !IS_QUOTED => self.at += 1,
                byte => return Some(byte),
            }
        }
    }

    #[inline(always)]
    fn eat(&mut self, byte: u8) -> bool {
        self.expect(byte).is_some()
    }

    #[inline(always)]
    fn expect(&mut self, byte: u8) -> Option<()> {
        (self.json.get(self.at) == Some(&byte) || self.peek() == Some(byte)).then(|| self.at += 1)
    }

    #[inline(always)]
    fn key(&mut self) -> Option<Raw<'a>> {
        let key = self.string()?;
        self.expect(b':')?;
        Some(key)
    }

    fn only_value(mut self) -> Option<Raw<'a>> {
        self.value().filter(|_| self.peek().is_none())
    }

    #[inline(always)]
    fn value(&mut self) -> Option<Raw<'a>> {
        let first = self.peek()?;
        let start = self.at;
        match first {
            _ if first == Self::STRING_START => return self.string(),
            b'{' | b'[' => self.at = self.end_of_container()?,
            _ => self.scalar(first)?,
        }
        Some(Raw { bytes: &self.json[start..self.at], has_escapes: false })
    }

    /// Crosses an object or array without recursion, so that no depth can overflow the stack.
    fn end_of_container(mut self) -> Option<usize> {
        // What closes the innermost container, or NUL outside them all, and the same for those around it.
        let (mut closer, mut outer) = (0, Vec::new());
        loop {
            if closer == b'}' {
                self.key()?;
            }
            match self.peek()? {
                first if first == Self::STRING_START => drop(self.string()?),
                first @ (b'{' | b'[') => {
                    self.at += 1;
                    if !self.eat(first + 2) {
                        outer.extend((closer != 0).then_some(closer));
                        closer = first + 2;
                        continue;
                    }
                }
                first => self.scalar(first)?,
            }
            while closer != 0 && !self.eat(b',') {
                self.expect(closer)?;
                closer = outer.pop().unwrap_or(0);
            }
            if closer == 0 {
                return Some(self.at);
            }
        }
    }

    #[inline(always)]
    fn scalar(&mut self, first: u8) -> Option<()> {
        match first {
            b't' => self.word(b"true"),
            b'f' => self.word(b"false"),
            b'n' => self.word(b"null"),
            _ => self.number(),
        }
    }

    #[inline(always)]
    fn word<const N: usize>(&mut self, word: &[u8; N]) -> Option<()> {
        (self.json[self.at..].first_chunk() == Some(word)).then(|| self.at += N)
    }

    #[inline(always)]
    fn number(&mut self) -> Option<()> {
        self.word(b"-");
        self.word(b"0").or_else(|| self.digits())?;
        if self.word(b".").is_some() {
            self.digits()?;
        }
        if let Some(b'e' | b'E') = self.json.get(self.at) {
            self.at += 1;
            self.word(b"+").or_else(|| self.word(b"-"));
            self.digits()?;
        }
        Some(())
    }

    #[inline(always)]
    fn digits(&mut self) -> Option<()> {
        let count = run_length(&self.json[self.at..], is_no_digit);
        (count > 0).then(|| self.at += count)
    }

    #[inline(always)]
    fn string(&mut self) -> Option<Raw<'a>> {
        self.expect(Self::STRING_START)?;
        let (start, mut has_escapes) = (self.at - 1, false);
        if IS_QUOTED {
            self.word(b"\"")?;
        }
        loop {
            self.at +=
                run_length(&self.json[self.at..], |lanes| is(lanes, b'"') | is(lanes, b'\\') | is_control(lanes));
            if IS_QUOTED && self.word(b"\\\"").is_none() {
                self.at += quoted_escape_length(&self.json[self.at..])?;
                continue;
            } else if !IS_QUOTED && self.word(b"\"").is_none() {
                (self.at, has_escapes) = (self.at + escaped_string_length(&self.json[self.at..])?, true);
            }
            return Some(Raw { bytes: &self.json[start..self.at], has_escapes });
        }
    }
}

/// The length of the escape that `rest` starts with, in a string of JSON that is itself in a string.
fn quoted_escape_length(rest: &[u8]) -> Option<usize> {
    match rest {
        [b'\\', b'/', ..] => Some(2),
        [b'\\', b'\\', b'\\', b'"' | b'\\' | b'/', ..] => Some(4),
        // The digits of a `\u` are then read as any text is.
        [b'\\', b'\\', ..] => check_escapes(rest, 1 << 2).map(|()| 3),
        _ => None,
    }
}

/// The length of the rest of a string, from its first escape up to and with its closing quote.
fn escaped_string_length(string: &[u8]) -> Option<usize> {
    let (mut at, mut first_is_escaped) = (0, false);
    loop {
        let block = Block::of(&first_block(&string[at..]), &mut first_is_escaped);
        let closing = block.quotes & !block.escaped;
        let inside = closing.wrapping_sub(1) & !closing;
        if block.controls & inside != 0 {
            return None;
        }
        check_escapes(&string[at..], block.escaped_letters() & inside)?;
        if closing != 0 {
            return Some(at + closing.trailing_zeros() as usize + 1);
        }
        at += BLOCK;
    }
}

/// Checks the byte after a backslash, at each set bit of `positions`.
#[inline(always)]
fn check_escapes(bytes: &[u8], positions: u64) -> Option<()> {
    set_bits(positions).try_for_each(|at| match bytes.get(at..)? {
        [b'/' | b'b' | b'f' | b'n' | b'r' | b't', ..] => Some(()),
        [b'u', a, b, c, d, ..] if [a, b, c, d].iter().all(|digit| digit.is_ascii_hexdigit()) => Some(()),
        _ => None,
    })
}
