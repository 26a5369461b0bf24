//! One comparison: how it is built from an operator and a value, and whether a value passes it.

use std::cmp::Ordering;
use std::ops::RangeInclusive;
use std::sync::LazyLock;

use bytesize::ByteSize;
use memchr::memmem::Finder;
use regex::bytes::{Regex, RegexBuilder};

use super::field::FieldKind;
use super::scalar::Scalar;
use super::{Field, STATES, time};
use crate::record::key_search::has_unicode_escape;
use crate::record::{Millis, json_path, readable};

const HOW_TO_WRITE_A_TIME: &str = "write a time as 2026-03-05, 2026-03-05T08:40Z, 08:40 or 2h (ago)";
const HOW_TO_WRITE_AN_AGE: &str = "write an age as 90s, 15m, 2h or 3d";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Op {
    Is,
    Colon,
    Matches,
    Order(Ordering, OrEqual),
}

type OrEqual = bool;

#[derive(Debug)]
pub(super) enum Comparison {
    Present,
    Equals(String),
    Pattern(Regex, Escapes),
    Within(RangeInclusive<i64>),
    Order(Ordering, OrEqual, Scalar<'static>),
}

/// The escapes of JSON that can hide a pattern's match. Text without them need not be unescaped, which matters since
/// many bodies have a `\"` every few bytes.
#[derive(Clone, Copy, Debug)]
pub(super) enum Escapes {
    /// `\u`, which can stand for any character.
    Unicode,
    /// Also `\/`.
    UnicodeAndSlash,
    All,
}

impl Escapes {
    fn hiding_word(word: &str) -> Self {
        match word {
            _ if word.contains(|c: char| c == '"' || c == '\\' || c.is_control()) => Self::All,
            _ if word.contains('/') => Self::UnicodeAndSlash,
            _ => Self::Unicode,
        }
    }

    /// An expression of words, groups and repeats matches no character but those that it names.
    fn hiding_regex(source: &str) -> Self {
        if source.chars().all(|c| c.is_alphanumeric() || " _-|()?*+".contains(c)) { Self::Unicode } else { Self::All }
    }

    fn are_in(self, text: &[u8]) -> bool {
        static SLASH: LazyLock<Finder> = LazyLock::new(|| Finder::new(br"\/"));
        match self {
            Self::Unicode => has_unicode_escape(text),
            Self::UnicodeAndSlash => has_unicode_escape(text) || SLASH.find(text).is_some(),
            Self::All => true,
        }
    }
}

impl Comparison {
    /// Looks for `word` in any case.
    pub(super) fn contains(word: &str) -> Result<Self, String> {
        if word.is_empty() {
            return Err("every record contains the empty text; write a word between the quotes".to_owned());
        }
        pattern(RegexBuilder::new(&regex::escape(word)).case_insensitive(true), Escapes::hiding_word(word))
    }

    pub(super) fn regex(source: &str) -> Result<Self, String> {
        if source.is_empty() {
            return Err("an empty regular expression matches every record".to_owned());
        }
        pattern(&RegexBuilder::new(source), Escapes::hiding_regex(source))
    }

    /// `field` is `None` for a header or a JSON path.
    pub(super) fn build(field: Option<Field>, op: Op, value: &str, now: Millis) -> Result<Self, String> {
        let name = field.map_or("", Field::name);
        match (field.map(Field::kind), op) {
            (Some(FieldKind::Name | FieldKind::Prose) | None, Op::Matches) => Self::regex(value),
            (Some(_), Op::Matches) => Err(format!("`{name}` is not text; compare it with =, < or >")),
            // A piece of a group's name can hold a wildcard, where each park has a word of its own.
            (_, Op::Colon) if field == Some(Field::Reason) && value.contains("<…>") => {
                Self::regex(&format!("(?i){}", regex::escape(value).replace("<…>", ".+")))
            }
            (Some(FieldKind::Prose), Op::Colon) => Self::contains(value),
            (Some(FieldKind::Name | FieldKind::Prose), Op::Order(..)) => {
                Err(format!("`{name}` is text; compare it with = or ~"))
            }
            (None, Op::Order(order, or_equal)) => Scalar::read(value)
                .map(|scalar| Self::Order(order, or_equal, scalar.into_owned()))
                .ok_or_else(|| "< and > need a number, or a time such as 2026-03-05T08:40Z".to_owned()),
            _ if field == Some(Field::State) && !STATES.contains(&value) => {
                Err(format!("a state is one of {}", STATES.join(", ")))
            }
            (Some(FieldKind::Name | FieldKind::Prose) | None, _) => Ok(Self::Equals(value.to_owned())),
            (Some(kind), _) => range(kind, op, value, now).map(Self::Within),
        }
    }

    pub(super) fn number(&self, number: i64) -> bool {
        match self {
            Self::Within(range) => range.contains(&number),
            _ => matches!(self, Self::Present),
        }
    }

    pub(super) fn text(&self, text: &[u8]) -> bool {
        match self {
            Self::Present => true,
            Self::Equals(wanted) => wanted.as_bytes() == text,
            Self::Pattern(regex, _) => regex.is_match(text),
            Self::Within(_) => false,
            Self::Order(order, or_equal, bound) => std::str::from_utf8(text)
                .ok()
                .and_then(|text| Scalar::read(text)?.compare(bound))
                .is_some_and(|found| found == *order || (*or_equal && found.is_eq())),
        }
    }

    /// Like `text`, but a pattern also sees JSON without its escapes.
    pub(super) fn body(&self, body: &[u8]) -> bool {
        self.text(body)
            || matches!(self, Self::Pattern(regex, escapes)
                if escapes.are_in(body) && readable::unescaped(body).any(|text| regex.is_match(&text)))
    }

    /// Like `body`, but a packed number also counts as its digits.
    pub(super) fn key_or_header(&self, bytes: &[u8]) -> bool {
        self.body(bytes)
            || readable::packed_number(bytes).is_some_and(|number| self.text(number.to_string().as_bytes()))
    }

    /// Like `body`, but a JSON number equals the same number spelt another way.
    pub(super) fn json(&self, json: &[u8]) -> bool {
        let number = || Scalar::read(std::str::from_utf8(json).ok()?);
        let same_number = |wanted: &str| Some(number()?.compare(&Scalar::read(wanted)?)?.is_eq());
        self.body(&json_path::plain(json)) || matches!(self, Self::Equals(wanted) if same_number(wanted) == Some(true))
    }
}

fn pattern(builder: &RegexBuilder, escapes: Escapes) -> Result<Comparison, String> {
    builder.build().map(|regex| Comparison::Pattern(regex, escapes)).map_err(|error| {
        let error = error.to_string();
        format!("not a regular expression: {}", error.lines().last().unwrap_or_default().trim_start_matches("error: "))
    })
}

fn range(kind: FieldKind, op: Op, value: &str, now: Millis) -> Result<RangeInclusive<i64>, String> {
    let point = |text: &str| match kind {
        FieldKind::Time => time::instant(text, now).ok_or(HOW_TO_WRITE_A_TIME),
        FieldKind::Age => time::duration(text).map(|age| now.saturating_sub(age)).ok_or(HOW_TO_WRITE_AN_AGE),
        FieldKind::Bytes => text.parse().map(|size: ByteSize| size.0 as i64).or(Err("write a size as 512 or 1MB")),
        _ => text.parse().or(Err("this field takes a whole number, or a range such as 10..20")),
    };
    let range = match (op, value.split_once("..")) {
        (Op::Order(order, or_equal), _) => {
            let (point, gap) = (point(value)?, i64::from(!or_equal));
            let above = order.is_gt() != (kind == FieldKind::Age);
            if above { point.saturating_add(gap)..=i64::MAX } else { i64::MIN..=point.saturating_sub(gap) }
        }
        (_, Some((from, to))) => {
            let (from, to) = if kind == FieldKind::Age { (to, from) } else { (from, to) };
            let start = if from.is_empty() && !to.is_empty() { i64::MIN } else { point(from)? };
            start..=if to.is_empty() { i64::MAX } else { point(to)?.saturating_sub(i64::from(kind == FieldKind::Time)) }
        }
        _ if kind == FieldKind::Age => {
            return Err(format!("no age is exact; write `age < {value}` or `age > {value}`"));
        }
        _ if kind == FieldKind::Time => {
            point(value)?;
            let span = time::period(value, now).ok_or_else(|| format!("write `time > {value}` or `time < {value}`"))?;
            span.start..=span.end - 1
        }
        _ => point(value)?..=point(value)?,
    };
    if range.is_empty() { Err("this range ends before it starts".to_owned()) } else { Ok(range) }
}
