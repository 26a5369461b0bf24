//! Where a park holds one of its fields: a header, or a path in its JSON value.

use std::borrow::Cow;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::de::{Error, value::MapAccessDeserializer};
use serde::{Deserialize, Deserializer};
use serde_untagged::UntaggedEnumVisitor;

use super::condition::RecordCondition;
use crate::record::json_path::{self, JsonPath};
use crate::record::{Decoding, ExactValues, Header, Record, RecordPart, utf8};

/// Written as a table, as its `from` alone, or as a list of those, of which the first that the park has counts.
#[derive(Clone, Debug, Deserialize)]
#[serde(remote = "Self", deny_unknown_fields)]
pub struct FieldSource {
    from: FieldPlace,
    #[serde(default)]
    repeated: Repeated,
    /// The sizes in bytes that it may have, as a big-endian integer. Empty for text.
    #[serde(default)]
    binary: Vec<usize>,
    #[serde(default)]
    prepend: String,
    /// Taken off the start of the value, where it is there.
    #[serde(default)]
    strip: String,
    /// Only headers before the first of this name count.
    before: Option<FieldPlace>,
    when: Option<RecordCondition>,
    /// The rest of a list.
    #[serde(skip)]
    fallbacks: Vec<FieldSource>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "String")]
pub enum FieldPlace {
    Header { has_prefix: bool, name: String },
    Path(JsonPath),
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Repeated {
    First,
    #[default]
    Last,
}

impl TryFrom<String> for FieldPlace {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        match text.strip_prefix("header.") {
            Some(name) if name.rfind("{prefix}") > Some(0) => Err("`{prefix}` can only start a header's name".into()),
            Some(name) if !name.is_empty() => {
                let rest = name.strip_prefix("{prefix}");
                Ok(Self::Header { has_prefix: rest.is_some(), name: rest.unwrap_or(name).to_owned() })
            }
            _ if text.starts_with(['.', '$', '[']) => text.parse().map(Self::Path),
            _ => Err(format!("write \"header.{text}\" for a header, or \".{text}\" for a path in the JSON body")),
        }
    }
}

impl FieldPlace {
    /// This runs for each field and each header, and the length alone rules out most.
    fn names(&self, header: &Header, prefix: &str) -> bool {
        let Self::Header { has_prefix, name } = self else { return false };
        let prefix = if *has_prefix { prefix } else { "" };
        header.name.len() == prefix.len() + name.len()
            && header.name.ends_with(name.as_bytes())
            && (prefix.is_empty() || header.name.starts_with(prefix.as_bytes()))
    }

    fn is_path(&self) -> bool {
        matches!(self, Self::Path(_))
    }
}

impl<'de> Deserialize<'de> for FieldSource {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let source = UntaggedEnumVisitor::new()
            .expecting("a header or a JSON path in quotes, a table with `from`, or a list of those")
            .string(|text| FieldPlace::try_from(text.to_owned()).map(Self::at).map_err(Error::custom))
            .map(|table| Self::deserialize(MapAccessDeserializer::new(table)))
            .seq(|list| Self::first_of(list.deserialize()?).map_err(Error::custom))
            .deserialize(deserializer)?;
        source.check().map(|()| source).map_err(Error::custom)
    }
}

impl FieldSource {
    fn at(from: FieldPlace) -> Self {
        Self {
            from,
            repeated: Repeated::Last,
            binary: Vec::new(),
            prepend: String::new(),
            strip: String::new(),
            before: None,
            when: None,
            fallbacks: Vec::new(),
        }
    }

    fn first_of(mut list: Vec<Self>) -> Result<Self, &'static str> {
        if list.is_empty() || list.iter().any(|source| !source.fallbacks.is_empty()) {
            return Err("a list needs at least one header or path, and holds no other list");
        }
        let first = list.remove(0);
        Ok(Self { fallbacks: list, ..first })
    }

    fn check(&self) -> Result<(), &'static str> {
        if self.from.is_path() && (self.repeated == Repeated::First || !self.binary.is_empty()) {
            return Err("`repeated` and `binary` are for a header, not for a JSON path");
        }
        if self.before.as_ref().is_some_and(|before| before.is_path() || self.from.is_path()) {
            return Err("`before` is for a header, and names another header");
        }
        let has_sizes = self.binary.iter().all(|size| (1..=8).contains(size));
        if has_sizes { Ok(()) } else { Err("`binary` lists sizes in bytes, from 1 to 8") }
    }

    fn alternatives(&self) -> impl Iterator<Item = &Self> {
        [self].into_iter().chain(&self.fallbacks)
    }

    /// Everywhere that it may be read from.
    pub fn places(&self) -> impl Iterator<Item = &FieldPlace> {
        self.alternatives().map(|source| &source.from)
    }

    pub fn is_path(&self) -> bool {
        self.places().any(FieldPlace::is_path)
    }

    /// Whether it is a path, or is chosen by one.
    pub fn uses_paths(&self) -> bool {
        self.is_path() || self.alternatives().any(|one| one.when.as_ref().is_some_and(RecordCondition::has_paths))
    }

    pub fn has_prefix(&self) -> bool {
        self.places().any(|place| matches!(place, FieldPlace::Header { has_prefix: true, .. }))
    }

    pub fn prepends(&self) -> bool {
        self.alternatives().any(|source| !source.prepend.is_empty())
    }

    /// Whether its text differs from its bytes.
    pub fn is_converted(&self) -> bool {
        self.prepends() || self.alternatives().any(|source| !source.binary.is_empty() || !source.strip.is_empty())
    }
}

pub struct NotANumber;

/// A part of the record that failed, as a park holds it.
pub enum HeldBytes<'a> {
    /// They may still be in the `payload_encoding`.
    Written(Cow<'a, [u8]>),
    /// A schema's field of bytes.
    Binary(Vec<u8>),
    /// A decoded number or structure, whose JSON is not bytes that the record has.
    Inexact,
}

/// A record, and what `{prefix}` stands for in it. A source that is `None` reads as nothing.
#[derive(Clone, Copy)]
pub struct ParkFields<'a> {
    pub record: &'a Record<'a>,
    pub prefix: &'a str,
}

impl<'a> ParkFields<'a> {
    /// The alternative that counts for this record. The methods that take one read it alone.
    fn choose(self, source: &Option<FieldSource>) -> Option<&FieldSource> {
        let source = source.as_ref()?;
        let applies = |one: &&FieldSource| one.when.as_ref().is_none_or(|when| when.holds(self.record));
        let is_there = |one: &&FieldSource| self.bytes_of(one).is_some_and(|bytes| !bytes.is_empty());
        source.alternatives().filter(applies).find(|one| source.fallbacks.is_empty() || is_there(one))
    }

    fn header_of(self, one: &FieldSource) -> Option<&'a Header<'a>> {
        let headers = &self.record.headers;
        let end = one.before.as_ref().and_then(|before| headers.iter().position(|it| before.names(it, self.prefix)));
        let mut named = headers[..end.unwrap_or(headers.len())].iter().filter(|it| one.from.names(it, self.prefix));
        if one.repeated == Repeated::First { named.next() } else { named.next_back() }
    }

    fn bytes_of(self, one: &FieldSource) -> Option<Cow<'a, [u8]>> {
        let FieldPlace::Path(path) = &one.from else {
            return self.header_of(one)?.value.as_deref().map(Cow::Borrowed);
        };
        match path
            .find(self.record.readable(RecordPart::Value)?)
            .into_iter()
            .next()
            .filter(|json| **json != *b"null")?
        {
            Cow::Borrowed(json) => Some(json_path::plain(json)),
            Cow::Owned(json) => Some(Cow::Owned(json_path::plain(&json).into_owned())),
        }
    }

    fn text_of(self, one: &FieldSource) -> Option<Cow<'a, str>> {
        let FieldSource { binary, prepend, strip, .. } = one;
        let text = match self.bytes_of(one).filter(|bytes| !bytes.is_empty())? {
            bytes if !binary.is_empty() => big_endian(&bytes, binary)?.to_string().into(),
            Cow::Borrowed(bytes) => utf8::lossy(bytes),
            Cow::Owned(bytes) => utf8::lossy(&bytes).into_owned().into(),
        };
        if prepend.is_empty() && strip.is_empty() {
            return Some(text);
        }
        Some([prepend, text.strip_prefix(strip).unwrap_or(&text)].concat().into())
    }

    pub fn header(self, source: &Option<FieldSource>) -> Option<&'a Header<'a>> {
        self.header_of(self.choose(source)?)
    }

    /// A header's value, a JSON string's contents, or any other JSON value as it is written. Null is nothing.
    pub fn bytes(self, source: &Option<FieldSource>) -> Option<Cow<'a, [u8]>> {
        self.bytes_of(self.choose(source)?)
    }

    /// As `bytes`, for what is to be sent.
    pub fn held(self, source: &Option<FieldSource>) -> Option<HeldBytes<'a>> {
        let one = self.choose(source)?;
        let bytes = self.bytes_of(one)?;
        let (FieldPlace::Path(path), Decoding::Json(decoded)) = (&one.from, self.record.decoding(RecordPart::Value))
        else {
            return Some(HeldBytes::Written(bytes));
        };
        Some(match &decoded.exact {
            ExactValues::All => HeldBytes::Written(bytes),
            ExactValues::NotKnown => HeldBytes::Inexact,
            ExactValues::Marked(kinds) => match path.find(kinds).first() {
                // What is owned was found in JSON that a string holds.
                Some(Cow::Owned(_) | Cow::Borrowed([b'"', ..])) => HeldBytes::Written(bytes),
                Some(Cow::Borrowed(b"true")) => {
                    BASE64_STANDARD.decode(bytes).map_or(HeldBytes::Inexact, HeldBytes::Binary)
                }
                _ => HeldBytes::Inexact,
            },
        })
    }

    /// Whether it would be read from a value that could not be decoded.
    pub fn is_unknown(self, source: &FieldSource) -> bool {
        let decides = |one: &FieldSource| match &one.when {
            Some(when) if when.is_unknown(self.record) => Some(true),
            Some(when) if !when.holds(self.record) => None,
            _ if one.from.is_path() => Some(true),
            _ => self.bytes_of(one).filter(|bytes| !bytes.is_empty()).map(|_| false),
        };
        self.is_undecoded() && source.alternatives().find_map(decides) == Some(true)
    }

    pub fn is_undecoded(self) -> bool {
        self.record.decoding(RecordPart::Value).failure().is_some()
    }

    /// Empty is nothing too.
    pub fn text(self, source: &Option<FieldSource>) -> Option<Cow<'a, str>> {
        self.text_of(self.choose(source)?)
    }

    /// The bytes of `text`, which need not be UTF-8 yet. Little of a stack trace is ever read as text.
    pub fn unchecked_text(self, source: &Option<FieldSource>) -> Option<Cow<'a, [u8]>> {
        match source.as_ref()?.is_converted() {
            true => Some(self.string(source)?.into_bytes().into()),
            false => self.bytes(source),
        }
    }

    pub fn string(self, source: &Option<FieldSource>) -> Option<String> {
        self.text(source).map(Cow::into_owned)
    }

    /// A binary header that is null or empty has the wrong size, and so is a fault.
    pub fn number(self, source: &Option<FieldSource>) -> Result<Option<i64>, NotANumber> {
        let number = self.choose(source).and_then(|one| match one.binary.is_empty() {
            true => self.text_of(one).map(|text| text.trim().parse().ok()),
            false => self.header_of(one).map(|header| big_endian(header.value.as_deref()?, &one.binary)),
        });
        number.map(|number| number.ok_or(NotANumber)).transpose()
    }
}

fn big_endian(bytes: &[u8], sizes: &[usize]) -> Option<i64> {
    let (first, rest) = bytes.split_first().filter(|_| sizes.contains(&bytes.len()))?;
    Some(rest.iter().fold(i64::from(first.cast_signed()), |number, byte| number << 8 | i64::from(*byte)))
}
