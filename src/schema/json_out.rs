//! Writes a decoded body as JSON, and holds the decoders to their limits.

use std::fmt::Display;
use std::io::Write;

use base64::prelude::{BASE64_STANDARD, Engine};
use jiff::SignedDuration;
use jiff::civil::{DateTime, date};
use num_bigint::BigInt;
use serde::Serialize;

/// How deep records, messages, arrays and maps may be nested.
pub const MOST_DEPTH: usize = 100;
/// A body may stand for this many values, and `VALUES_PER_BYTE` more for each of its bytes. Some values take no bytes.
const FREE_VALUES: usize = 100_000;
const VALUES_PER_BYTE: usize = 32;
/// Likewise for the bytes of its JSON, up to the most.
const FREE_JSON_BYTES: usize = 4_000_000;
const JSON_BYTES_PER_BYTE: usize = 32;
const MOST_JSON_BYTES: usize = 64_000_000;
pub const MOST_DECIMAL_BYTES: usize = 512;
pub const MOST_SCALE: u64 = 1000;

/// Why a body does not fit its schema. It never holds the body's bytes.
#[derive(Debug, derive_more::Display)]
#[display("{why}{}{path}", if path.is_empty() { "" } else { ", at " })]
pub struct Misfit {
    why: String,
    path: String,
}

pub type Fit<T = ()> = Result<T, Box<Misfit>>;

#[cold]
pub fn misfit<T>(why: impl Display) -> Fit<T> {
    Err(Box::new(Misfit { why: why.to_string(), path: String::new() }))
}

impl Misfit {
    /// Of two attempts, the one that got further says more.
    pub fn is_deeper_than(&self, other: &Self) -> bool {
        self.path.matches('.').count() > other.path.matches('.').count()
    }

    /// Names the field that it is in. A long path keeps its end.
    #[cold]
    pub fn within(mut self: Box<Self>, field: &str) -> Box<Self> {
        if self.path.len() < 80 {
            self.path = format!(".{field}{}", self.path);
        }
        self
    }
}

/// What to write of a body. All of it is checked in any case.
#[derive(Clone, Copy, Debug)]
pub enum JsonForm<'a> {
    Whole,
    /// Only these fields of the outermost record or message.
    Fields(&'a [String]),
    /// Says which values the body holds byte for byte: a string is itself, bytes are `true`, and any other is `false`.
    Kinds,
}

/// A field's name, with its JSON made once.
#[derive(Debug)]
pub struct FieldName {
    pub name: String,
    key: String,
}

impl FieldName {
    pub fn new(name: &str) -> Self {
        Self { name: name.to_owned(), key: format!("{}:", serde_json::Value::from(name)) }
    }
}

pub struct JsonOut<'a> {
    bytes: Vec<u8>,
    form: JsonForm<'a>,
    /// Within a field that is not wanted.
    is_muted: bool,
    depth: usize,
    values_left: usize,
    most_bytes: usize,
}

impl<'a> JsonOut<'a> {
    pub fn new(body: &[u8], form: JsonForm<'a>) -> Self {
        let room = if matches!(form, JsonForm::Fields(_)) { 64 } else { 64 + body.len() * 2 };
        let values_left = FREE_VALUES + VALUES_PER_BYTE * body.len();
        let most_bytes = MOST_JSON_BYTES.min(FREE_JSON_BYTES + JSON_BYTES_PER_BYTE * body.len());
        Self { bytes: Vec::with_capacity(room), form, is_muted: false, depth: 0, values_left, most_bytes }
    }

    /// One that writes nothing.
    pub fn muted(body: &[u8]) -> Self {
        Self { is_muted: true, ..Self::new(body, JsonForm::Fields(&[])) }
    }

    pub fn finish(self) -> Vec<u8> {
        self.bytes
    }

    /// Counts one more value.
    #[inline]
    pub fn count(&mut self) -> Fit {
        self.expect(1)?;
        self.values_left -= 1;
        if self.bytes.len() > self.most_bytes {
            misfit("its JSON is larger than the limit for its size")
        } else {
            Ok(())
        }
    }

    /// Refuses a declared number of values before any work is done on them.
    #[inline]
    pub fn expect(&self, values: u64) -> Fit {
        if values > self.values_left as u64 {
            misfit("it declares more values than the limit for its size")
        } else {
            Ok(())
        }
    }

    #[inline]
    fn push(&mut self, json: &[u8]) {
        if !self.is_muted {
            self.bytes.extend_from_slice(json);
        }
    }

    /// One level deeper.
    #[inline]
    pub fn nested(&mut self, inside: impl FnOnce(&mut Self) -> Fit) -> Fit {
        if self.depth == MOST_DEPTH {
            return misfit(format_args!("it is nested deeper than the limit of {MOST_DEPTH}"));
        }
        self.depth += 1;
        inside(self)?;
        self.depth -= 1;
        Ok(())
    }

    #[inline]
    pub fn object(&mut self, members: impl FnOnce(&mut Self) -> Fit) -> Fit {
        self.push(b"{");
        self.nested(members).map(|()| self.push(b"}"))
    }

    #[inline]
    pub fn array(&mut self, items: impl FnOnce(&mut Self) -> Fit) -> Fit {
        self.push(b"[");
        self.nested(items).map(|()| self.push(b"]"))
    }

    /// Comes before each item of an array.
    #[inline]
    pub fn next_item(&mut self) {
        if !self.is_muted && !matches!(self.bytes.last(), Some(b'{' | b'[')) {
            self.bytes.push(b',');
        }
    }

    /// Comes before each value of a map.
    pub fn next_key(&mut self, key: &str) {
        self.next_item();
        self.serialized(key);
        self.push(b":");
    }

    #[inline]
    pub fn field(&mut self, field: &FieldName, value: impl FnOnce(&mut Self) -> Fit) -> Fit {
        let was_muted = self.is_muted;
        self.is_muted |= self.depth == 1 && matches!(self.form, JsonForm::Fields(only) if !only.contains(&field.name));
        self.next_item();
        self.push(field.key.as_bytes());
        value(self).map_err(|misfit| misfit.within(&field.name))?;
        self.is_muted = was_muted;
        Ok(())
    }

    #[inline]
    fn serialized(&mut self, value: impl Serialize) {
        if !self.is_muted {
            serde_json::to_writer(&mut self.bytes, &value).unwrap_or_default();
        }
    }

    /// A value whose JSON is not the bytes that the body has for it.
    #[inline]
    fn converted(&mut self, write: impl FnOnce(&mut Self)) {
        match self.form {
            _ if self.is_muted => {}
            JsonForm::Kinds => self.push(b"false"),
            _ => write(self),
        }
    }

    pub fn null(&mut self) {
        self.push(b"null");
    }

    /// A number, a boolean, or the name of an enum's value.
    #[inline]
    pub fn scalar(&mut self, value: impl Serialize) {
        self.converted(|out| out.serialized(value));
    }

    #[inline]
    pub fn float(&mut self, value: impl Serialize + Into<f64> + Copy) {
        match value.into() {
            number if number.is_finite() => self.scalar(value),
            number if number.is_nan() => self.scalar("NaN"),
            number => self.scalar(if number > 0.0 { "Infinity" } else { "-Infinity" }),
        }
    }

    /// The text of a logical type, or else the number, which is out of that type's range.
    #[inline]
    pub fn readable<T: Display>(&mut self, number: impl Serialize, convert: impl FnOnce() -> Option<T>) {
        self.converted(|out| match convert() {
            Some(text) => write!(out.bytes, "\"{text}\"").unwrap_or_default(),
            None => out.serialized(number),
        });
    }

    #[inline]
    pub fn string(&mut self, bytes: &[u8]) -> Fit {
        utf8(bytes).map(|text| self.serialized(text))
    }

    pub fn binary(&mut self, bytes: &[u8]) {
        match self.form {
            _ if self.is_muted => {}
            JsonForm::Kinds => self.push(b"true"),
            _ => self.serialized(BASE64_STANDARD.encode(bytes)),
        }
    }

    /// `unscaled` is big-endian, in two's complement. Every digit is kept, so 1250 with a scale of 2 is `12.50`.
    pub fn decimal(&mut self, unscaled: &[u8], scale: i64) -> Fit {
        if unscaled.len() > MOST_DECIMAL_BYTES || scale.unsigned_abs() > MOST_SCALE {
            return misfit(format_args!(
                "a decimal is past the limit of {MOST_DECIMAL_BYTES} bytes or {MOST_SCALE} places"
            ));
        }
        self.converted(|out| {
            let (number, places) = (BigInt::from_signed_bytes_be(unscaled), scale.unsigned_abs() as usize);
            let digits = format!("{:0>width$}", number.magnitude().to_string(), width = places + 1);
            let (whole, fraction) = digits.split_at(digits.len() - places);
            let written = match scale {
                0 => write!(out.bytes, "{number}"),
                ..0 => write!(out.bytes, "{number}e{places}"),
                _ => write!(out.bytes, "{}{whole}.{fraction}", if number < BigInt::ZERO { "-" } else { "" }),
            };
            written.unwrap_or_default();
        });
        Ok(())
    }
}

#[inline]
pub fn utf8(bytes: &[u8]) -> Fit<&str> {
    str::from_utf8(bytes).or_else(|_| misfit("a string is not UTF-8"))
}

/// So many units after the start of 1970. Unlike a `Timestamp` it reaches 9999-12-31, which often stands for "never".
pub fn civil(units: i128, nanos_in_unit: i64) -> Option<DateTime> {
    let since = SignedDuration::try_from_nanos_i128(units * i128::from(nanos_in_unit))?;
    date(1970, 1, 1).at(0, 0, 0, 0).checked_add(since).ok()
}

pub fn utc(units: i128, nanos_in_unit: i64) -> Option<impl Display> {
    civil(units, nanos_in_unit).map(|time| std::fmt::from_fn(move |out| write!(out, "{time}Z")))
}
