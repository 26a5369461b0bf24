//! Reads the values of edited JSON as a schema's types: the way back from `json_out`. Only floats are ever rounded.

use std::cell::Cell;
use std::str::FromStr;

use base64::prelude::{BASE64_STANDARD, Engine};
use bigdecimal::BigDecimal;
use jiff::civil::{Date, DateTime, Time, date};
use num_bigint::BigInt;

use super::json_out::{Fit, MOST_DECIMAL_BYTES, MOST_SCALE, misfit};
use crate::record::json_tree::{JsonKind, JsonNode, ValueHistory, offset_in, pair_items, pair_members};
use crate::runtime::prelude::*;

/// So many significant digits are right in any 64-bit float.
const DIGITS_OF_A_FLOAT: u64 = 15;

/// A value as the record had it.
#[derive(Clone, Copy)]
pub struct OldValue<'a> {
    pub bytes: &'a [u8],
    pub json: &'a JsonNode<'a>,
}

/// Which old item an item of an array or a map takes its encoding from.
#[derive(Clone, Copy)]
pub struct ItemSource {
    pub place: Option<usize>,
    pub is_certain: bool,
}

pub struct EncodingJob<'a> {
    program: &'a str,
    original: &'a [u8],
    edited: &'a [u8],
    history: &'a ValueHistory,
    /// A union tries each of its branches, and unions within those multiply.
    attempts_left: Cell<usize>,
    has_refused_guess: Cell<bool>,
}

impl<'a> EncodingJob<'a> {
    pub fn new(program: &'a str, original: &'a [u8], edited: &'a [u8], history: &'a ValueHistory) -> Self {
        let attempts_left = Cell::new(10_000 + 32 * edited.len());
        Self { program, original, edited, history, attempts_left, has_refused_guess: Cell::new(false) }
    }

    /// For each child of `new`. An item's source is certain if the history has it, or if all the others stand as they did.
    pub fn sources(&self, old: &[JsonNode], new: &JsonNode) -> Vec<ItemSource> {
        let (items, certain) = (&new.children[..], |place| ItemSource { place, is_certain: true });
        if new.kind() == JsonKind::Object {
            return pair_members(old, items).into_iter().map(certain).collect();
        }
        let mut known = self.history.known_pairs((old, self.original), (items, self.edited));
        let stands = |at: &usize| known[*at].is_none_or(|from| from == *at) && old[*at].is_same(&items[*at]);
        if old.len() == items.len() && (0..old.len()).filter(stands).count() + 1 >= old.len() {
            let has_no_source =
                |at: &usize| !self.history.sources.contains_key(&offset_in(items[*at].raw, self.edited));
            (0..old.len()).filter(has_no_source).for_each(|at| known[at] = Some(at));
        }
        let guessed = pair_items(old, items, known.clone());
        guessed.into_iter().zip(known).map(|(place, known)| ItemSource { place, is_certain: known.is_some() }).collect()
    }

    /// For an integer or a decimal: refuses a calculated float if it, or the number that it replaces, is too long for one.
    pub fn check_exact(&self, old: Option<&JsonNode>, new: &JsonNode) -> Fit {
        let is_long = |node: &JsonNode| {
            exact_number(node.raw).map(|number| number.normalized()).is_some_and(|number| {
                number.digits() + number.fractional_digit_count().min(0).unsigned_abs() > DIGITS_OF_A_FLOAT
            })
        };
        if self.history.floats.contains(&offset_in(new.raw, self.edited)) && (is_long(new) || old.is_some_and(is_long))
        {
            return misfit(format_args!(
                "it was calculated as a float, which is exact to only {DIGITS_OF_A_FLOAT} digits"
            ));
        }
        Ok(())
    }

    pub fn refuse_guess<T>(&self) -> Fit<T> {
        self.has_refused_guess.set(true);
        misfit("an item fits several branches of a union, and nothing says which it had")
    }

    /// If so, a union further out may not try another branch instead.
    pub fn has_refused_guess(&self) -> bool {
        self.has_refused_guess.get()
    }

    pub fn count_attempt(&self) -> Fit {
        let Some(left) = self.attempts_left.get().checked_sub(1) else {
            return misfit("too many branches of its unions would have to be tried");
        };
        self.attempts_left.set(left);
        Ok(())
    }

    /// A key as an error may show it. One that the operator did not write may be the record's data.
    pub fn shown<'k>(&self, key: &'k [u8]) -> &'k str {
        str::from_utf8(key).ok().filter(|key| self.program.contains(key)).unwrap_or("*")
    }

    /// Refuses an object with a key that is not known, and anything that is no object.
    pub fn check_keys(&self, new: &JsonNode, is_known: impl Fn(&[u8]) -> bool) -> Fit {
        expect_kind(new, JsonKind::Object)?;
        match new.children.iter().map(JsonNode::key).find(|key| !is_known(key)) {
            Some(key) => misfit("the schema has no such field").map_err(|it| it.within(self.shown(&key))),
            None => Ok(()),
        }
    }
}

pub fn expected<T>(what: impl std::fmt::Display) -> Fit<T> {
    misfit(format_args!("expected {what}"))
}

/// For an enum, with its names.
pub fn expected_one_of<T>(names: impl IntoIterator<Item: std::fmt::Display>) -> Fit<T> {
    expected(format_args!("one of {}", text::shorten(&names.into_iter().join(", "), 120)))
}

pub fn expect_kind(new: &JsonNode, kind: JsonKind) -> Fit {
    match kind {
        _ if new.kind() == kind => Ok(()),
        JsonKind::Null => expected("null"),
        JsonKind::Boolean => expected("true or false"),
        JsonKind::Number => expected("a number"),
        JsonKind::String => expected("a string"),
        JsonKind::Array => expected("an array"),
        JsonKind::Object => expected("an object"),
    }
}

pub fn boolean(new: &JsonNode) -> Fit<bool> {
    expect_kind(new, JsonKind::Boolean).map(|()| new.raw == b"true")
}

pub fn string(new: &JsonNode) -> Fit<String> {
    expect_kind(new, JsonKind::String)?;
    String::from_utf8(new.contents().unwrap_or_default().into()).or_else(|_| misfit("a string is not UTF-8"))
}

pub fn binary(new: &JsonNode) -> Fit<Vec<u8>> {
    let decoded = new.contents().and_then(|text| BASE64_STANDARD.decode(text).ok());
    decoded.map_or_else(|| expected("bytes in base64"), Ok)
}

pub fn decimal(new: &JsonNode) -> Fit<BigDecimal> {
    expect_kind(new, JsonKind::Number)?;
    exact_number(new.raw).map_or_else(|| misfit("a number has more digits than the limit"), Ok)
}

pub fn exact_number(text: &[u8]) -> Option<BigDecimal> {
    let text = str::from_utf8(text).ok().filter(|text| text.len() <= 3 * MOST_DECIMAL_BYTES)?;
    BigDecimal::from_str(text).ok().filter(|number| number.fractional_digit_count().unsigned_abs() <= MOST_SCALE)
}

/// The number's digits with so many of them after the point, unless it has more there that are not 0.
pub fn unscaled(number: &BigDecimal, scale: i64) -> Option<BigInt> {
    let scaled = (scale.unsigned_abs() <= MOST_SCALE).then(|| number.with_scale(scale))?;
    (scaled == *number).then(|| scaled.into_bigint_and_exponent().0)
}

/// `5.0` counts, since jq's division gives no integers.
pub fn integer<T: TryFrom<BigInt>>(new: &JsonNode) -> Fit<T> {
    let Some(whole) = unscaled(&decimal(new)?, 0) else { return expected("an integer") };
    T::try_from(whole).or_else(|_| misfit("an integer is out of its type's range"))
}

pub fn float<T: FromStr + Into<f64> + Copy>(new: &JsonNode) -> Fit<T> {
    let name = new.contents().filter(|name| matches!(&**name, b"NaN" | b"Infinity" | b"-Infinity"));
    if name.is_none() {
        expect_kind(new, JsonKind::Number)?;
    }
    let parsed = String::from_utf8_lossy(name.as_deref().unwrap_or(new.raw)).parse::<T>().ok();
    let parsed = parsed.filter(|number| name.is_some() || (*number).into().is_finite());
    parsed.map_or_else(|| misfit("a number is out of its type's range"), Ok)
}

/// The texts of the logical types of time.
#[derive(Clone, Copy)]
pub enum TimeText {
    Date,
    TimeOfDay,
    Instant,
    Local,
}

impl TimeText {
    /// Nanoseconds since the start of 1970, or of the day.
    pub fn nanoseconds(self, new: &JsonNode) -> Fit<i128> {
        let (text, epoch) = (string(new).unwrap_or_default(), date(1970, 1, 1));
        // The parsers pass over a part that their type has no use for, such as an offset.
        let is_time = |time: &str| time.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b':' | b'.'));
        let local = |text: &str| text.split_once('T').filter(|it| is_time(it.1)).and(text.parse::<DateTime>().ok());
        let with_offset = || text.parse().ok().map(|it: jiff::Timestamp| jiff::tz::Offset::UTC.to_datetime(it));
        let (time, example) = match self {
            Self::Date => (text.parse().ok().filter(|it: &Date| it.to_string() == text).map(Into::into), "2026-03-05"),
            Self::TimeOfDay => {
                (text.parse::<Time>().ok().filter(|_| is_time(&text)).map(|it| epoch.to_datetime(it)), "17:30:00")
            }
            Self::Instant => (text.strip_suffix('Z').and_then(local).or_else(with_offset), "2026-03-05T08:40:00Z"),
            Self::Local => (local(&text), "2026-03-05T08:40:00"),
        };
        let Some(time) = time else { return expected(format_args!("a string like \"{example}\"")) };
        Ok(time.duration_since(epoch.into()).as_nanos())
    }
}
