//! Skims a JSON object: checks all of it, builds nothing, and hands out its top-level members as raw text.
//!
//! It accepts what JavaScript's `JSON.parse` accepts, at any depth. Most of an event is JSON inside a string, with an
//! escape every few bytes, so strings are crossed 64 bytes at a time. A general parser stops at each escape.

use std::borrow::Cow;

use wide::u8x16;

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
    #[inline]
    pub fn unquoted(self) -> Option<Cow<'a, [u8]>> {
        let inner = self.bytes.strip_prefix(b"\"")?.strip_suffix(b"\"")?;
        if !self.has_escapes {
            return Some(Cow::Borrowed(inner));
        }
        // Asking for bytes makes serde_json accept a lone surrogate, as JavaScript does.
        let mut parser = serde_json::Deserializer::from_slice(self.bytes);
        serde::Deserializer::deserialize_bytes(&mut parser, Unescaped).ok().map(Cow::Owned)
    }

    /// The text that a string stands for, with U+FFFD for what is not Unicode, or `None` for any other value.
    pub fn text(self) -> Option<Cow<'a, str>> {
        Some(match self.unquoted()? {
            Cow::Borrowed(bytes) => String::from_utf8_lossy(bytes),
            Cow::Owned(bytes) => Cow::Owned(String::from_utf8_lossy(&bytes).into_owned()),
        })
    }

    /// A number as JavaScript reads it, or `None` for any other value.
    pub fn number(self) -> Option<f64> {
        std::str::from_utf8(self.bytes).ok()?.parse().ok()
    }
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

/// Calls `member` with each top-level key, unescaped, and its value, in order and with repeats.
///
/// Gives `None` unless all of `json` is one valid object. What `member` was told before that must then be dropped.
pub fn members<'a>(json: &'a [u8], mut member: impl FnMut(&[u8], Raw<'a>)) -> Option<()> {
    let mut cursor = JsonCursor { json, at: 0 };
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
    let mut cursor = JsonCursor { json, at: 0 };
    cursor.value().filter(|_| cursor.peek().is_none())
}

struct JsonCursor<'a> {
    json: &'a [u8],
    at: usize,
}

impl<'a> JsonCursor<'a> {
    /// Moves past white space, and gives the byte after it.
    fn peek(&mut self) -> Option<u8> {
        loop {
            match *self.json.get(self.at)? {
                b' ' | b'\t' | b'\n' | b'\r' => self.at += 1,
                byte => return Some(byte),
            }
        }
    }

    fn eat(&mut self, byte: u8) -> bool {
        let found = self.peek() == Some(byte);
        self.at += usize::from(found);
        found
    }

    fn expect(&mut self, byte: u8) -> Option<()> {
        self.eat(byte).then_some(())
    }

    #[inline(always)]
    fn key(&mut self) -> Option<Raw<'a>> {
        let key = self.string()?;
        self.expect(b':')?;
        Some(key)
    }

    #[inline(always)]
    fn value(&mut self) -> Option<Raw<'a>> {
        let first = self.peek()?;
        let start = self.at;
        match first {
            b'"' => return self.string(),
            b'{' | b'[' => self.container()?,
            _ => self.scalar()?,
        }
        Some(Raw { bytes: &self.json[start..self.at], has_escapes: false })
    }

    /// Crosses an object or array without recursion, so that no depth can overflow the stack.
    fn container(&mut self) -> Option<()> {
        let mut closers = Vec::new();
        loop {
            if self.eat(b'{') {
                if !self.eat(b'}') {
                    closers.push(b'}');
                    self.key()?;
                    continue;
                }
            } else if self.eat(b'[') {
                if !self.eat(b']') {
                    closers.push(b']');
                    continue;
                }
            } else {
                self.scalar()?;
            }
            while closers.pop_if(|closer| self.eat(*closer)).is_some() {}
            let Some(&closer) = closers.last() else { return Some(()) };
            self.expect(b',')?;
            if closer == b'}' {
                self.key()?;
            }
        }
    }

    fn scalar(&mut self) -> Option<()> {
        let word: &[u8] = match self.peek()? {
            b'"' => return self.string().map(drop),
            b't' => b"true",
            b'f' => b"false",
            b'n' => b"null",
            _ => return self.number(),
        };
        self.json[self.at..].starts_with(word).then(|| self.at += word.len())
    }

    fn number(&mut self) -> Option<()> {
        self.one_of(b"-");
        if !self.one_of(b"0") {
            self.digits()?;
        }
        if self.one_of(b".") {
            self.digits()?;
        }
        if self.one_of(b"eE") {
            self.one_of(b"+-");
            self.digits()?;
        }
        Some(())
    }

    fn one_of(&mut self, choices: &[u8]) -> bool {
        let found = self.json.get(self.at).is_some_and(|byte| choices.contains(byte));
        self.at += usize::from(found);
        found
    }

    fn digits(&mut self) -> Option<()> {
        let count = self.json[self.at..].iter().take_while(|byte| byte.is_ascii_digit()).count();
        (count > 0).then(|| self.at += count)
    }

    /// Keys and most values are short and plain, and one look at 32 bytes settles them.
    #[inline(always)]
    fn string(&mut self) -> Option<Raw<'a>> {
        self.expect(b'"')?;
        let start = self.at - 1;
        if let Some(bytes) = self.json[self.at..].first_chunk::<32>() {
            let length = mask(bytes, |lanes| is(lanes, b'"') | is(lanes, b'\\') | is_control(lanes)).trailing_zeros();
            if bytes.get(length as usize) == Some(&b'"') {
                self.at += length as usize + 1;
                return Some(Raw { bytes: &self.json[start..self.at], has_escapes: false });
            }
        }
        self.long_string(start)
    }

    fn long_string(&mut self, start: usize) -> Option<Raw<'a>> {
        let (mut first_is_escaped, mut has_escapes) = (false, false);
        loop {
            let rest = &self.json[self.at..];
            let block = Block::of(rest);
            let escaped = block.escaped(&mut first_is_escaped);
            let closing = block.quotes & !escaped;
            let inside = closing.wrapping_sub(1) & !closing;
            if block.controls & inside != 0 {
                return None;
            }
            has_escapes |= block.backslashes & inside != 0;
            check_escapes(rest, escaped & inside & !block.quotes)?;
            if closing != 0 {
                self.at += closing.trailing_zeros() as usize + 1;
                return Some(Raw { bytes: &self.json[start..self.at], has_escapes });
            }
            self.at += BLOCK;
        }
    }
}

/// Checks the byte after a backslash, at each set bit of `positions`.
fn check_escapes(bytes: &[u8], mut positions: u64) -> Option<()> {
    while positions != 0 {
        match bytes.get(positions.trailing_zeros() as usize..)? {
            [b'\\' | b'/' | b'b' | b'f' | b'n' | b'r' | b't', ..] => {}
            [b'u', a, b, c, d, ..] if [a, b, c, d].iter().all(|digit| digit.is_ascii_hexdigit()) => {}
            _ => return None,
        }
        positions &= positions - 1;
    }
    Some(())
}

/// A bit for each byte that passes `test`.
#[inline(always)]
fn mask<const N: usize>(bytes: &[u8; N], test: impl Fn(u8x16) -> u8x16) -> u64 {
    let chunks = bytes.as_chunks::<16>().0.iter().rev();
    chunks.fold(0, |mask, &lanes| mask << 16 | u64::from(test(lanes.into()).to_bitmask()))
}

#[inline(always)]
fn is(lanes: u8x16, byte: u8) -> u8x16 {
    lanes.simd_eq(u8x16::splat(byte))
}

#[inline(always)]
fn is_control(lanes: u8x16) -> u8x16 {
    lanes.simd_eq(lanes.min(u8x16::splat(0x1f)))
}

const BLOCK: usize = 64;

/// Where the bytes that matter inside a string stand in 64 bytes, one bit each.
struct Block {
    quotes: u64,
    backslashes: u64,
    controls: u64,
}

impl Block {
    #[inline]
    fn of(rest: &[u8]) -> Self {
        rest.first_chunk().map_or_else(|| Self::of_tail(rest), Self::of_whole)
    }

    /// Pads with NUL, which no string may hold, so that a string left open ends the skim.
    #[cold]
    fn of_tail(rest: &[u8]) -> Self {
        let mut padded = [0; BLOCK];
        padded[..rest.len()].copy_from_slice(rest);
        Self::of_whole(&padded)
    }

    #[inline(always)]
    fn of_whole(bytes: &[u8; BLOCK]) -> Self {
        let least = bytes.as_chunks().0.iter().fold(u8x16::splat(u8::MAX), |least, &lanes| least.min(lanes.into()));
        Self {
            quotes: mask(bytes, |lanes| is(lanes, b'"')),
            backslashes: mask(bytes, |lanes| is(lanes, b'\\')),
            controls: if is_control(least).any() { mask(bytes, is_control) } else { 0 },
        }
    }

    /// The bytes that follow an odd run of backslashes. `first_is_escaped` carries that from block to block.
    ///
    /// Adding a run's first bit to the run carries to the byte after it. The run is odd if those two differ in parity.
    #[inline]
    fn escaped(&self, first_is_escaped: &mut bool) -> u64 {
        const EVEN: u64 = 0x5555_5555_5555_5555;
        let first = u64::from(*first_is_escaped);
        let runs = self.backslashes & !first;
        let starts = runs & !(runs << 1);
        let after_even_start = runs.wrapping_add(starts & EVEN);
        let after_odd_start;
        (after_odd_start, *first_is_escaped) = runs.overflowing_add(starts & !EVEN);
        (((after_even_start & !EVEN) | (after_odd_start & EVEN)) & !runs) | first
    }
}
