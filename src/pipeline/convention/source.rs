//! Where a park holds one of its fields: a header, or a path in its JSON value.

use std::borrow::Cow;

use serde::de::{Error, value::MapAccessDeserializer};
use serde::{Deserialize, Deserializer};
use serde_untagged::UntaggedEnumVisitor;

use crate::record::json_path::{self, JsonPath};
use crate::record::{Header, Record};

/// Written as a table, or as its `from` alone.
#[derive(Clone, Debug, Deserialize)]
#[serde(remote = "Self", deny_unknown_fields)]
pub struct FieldSource {
    pub from: FieldPlace,
    #[serde(default)]
    repeated: Repeated,
    /// The sizes in bytes that it may have, as a big-endian integer. Empty for text.
    #[serde(default)]
    binary: Vec<usize>,
    #[serde(default)]
    prepend: String,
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

impl<'de> Deserialize<'de> for FieldSource {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let plain = |from| Self { from, repeated: Repeated::Last, binary: Vec::new(), prepend: String::new() };
        let source = UntaggedEnumVisitor::new()
            .expecting("a header or a JSON path in quotes, or a table with `from`")
            .string(|text| FieldPlace::try_from(text.to_owned()).map(plain).map_err(Error::custom))
            .map(|table| Self::deserialize(MapAccessDeserializer::new(table)))
            .deserialize(deserializer)?;
        if source.is_path() && (source.repeated == Repeated::First || !source.binary.is_empty()) {
            return Err(Error::custom("`repeated` and `binary` are for a header, not for a JSON path"));
        }
        let has_sizes = source.binary.iter().all(|size| (1..=8).contains(size));
        if has_sizes { Ok(source) } else { Err(Error::custom("`binary` lists sizes in bytes, from 1 to 8")) }
    }
}

impl FieldSource {
    pub fn is_path(&self) -> bool {
        matches!(self.from, FieldPlace::Path(_))
    }

    pub fn has_prefix(&self) -> bool {
        matches!(self.from, FieldPlace::Header { has_prefix: true, .. })
    }

    pub fn prepends(&self) -> bool {
        !self.prepend.is_empty()
    }

    /// Whether its text differs from its bytes.
    pub fn is_converted(&self) -> bool {
        !self.binary.is_empty() || self.prepends()
    }
}

pub struct NotANumber;

/// A record, and what `{prefix}` stands for in it. A source that is `None` reads as nothing.
#[derive(Clone, Copy)]
pub struct ParkFields<'a> {
    pub record: &'a Record<'a>,
    pub prefix: &'a str,
}

impl<'a> ParkFields<'a> {
    pub fn header(self, source: &Option<FieldSource>) -> Option<&'a Header<'a>> {
        let FieldSource { from: FieldPlace::Header { has_prefix, name }, repeated, .. } = source.as_ref()? else {
            return None;
        };
        let prefix = if *has_prefix { self.prefix } else { "" };
        // This runs for each field and each header, and the length alone rules out most.
        let is_named = |header: &&Header| {
            header.name.len() == prefix.len() + name.len()
                && header.name.ends_with(name.as_bytes())
                && (prefix.is_empty() || header.name.starts_with(prefix.as_bytes()))
        };
        let mut named = self.record.headers.iter().filter(is_named);
        if *repeated == Repeated::First { named.next() } else { named.next_back() }
    }

    /// A header's value, a JSON string's contents, or any other JSON value as it is written. Null is nothing.
    pub fn bytes(self, source: &Option<FieldSource>) -> Option<Cow<'a, [u8]>> {
        let FieldPlace::Path(path) = &source.as_ref()?.from else {
            return self.header(source)?.value.as_deref().map(Cow::Borrowed);
        };
        match path.find(self.record.body()).into_iter().next().filter(|json| **json != *b"null")? {
            Cow::Borrowed(json) => Some(json_path::plain(json)),
            Cow::Owned(json) => Some(Cow::Owned(json_path::plain(&json).into_owned())),
        }
    }

    /// Empty is nothing too.
    pub fn text(self, source: &Option<FieldSource>) -> Option<Cow<'a, str>> {
        let FieldSource { binary, prepend, .. } = source.as_ref()?;
        let text = match self.bytes(source).filter(|bytes| !bytes.is_empty())? {
            bytes if !binary.is_empty() => big_endian(&bytes, binary)?.to_string().into(),
            // The strict check is much the faster on a long stack trace.
            Cow::Borrowed(bytes) => str::from_utf8(bytes).map_or_else(|_| String::from_utf8_lossy(bytes), Cow::from),
            Cow::Owned(bytes) => String::from_utf8_lossy(&bytes).into_owned().into(),
        };
        Some(if prepend.is_empty() { text } else { [prepend, &*text].concat().into() })
    }

    pub fn string(self, source: &Option<FieldSource>) -> Option<String> {
        self.text(source).map(Cow::into_owned)
    }

    /// A binary header that is null or empty has the wrong size, and so is a fault.
    pub fn number(self, source: &Option<FieldSource>) -> Result<Option<i64>, NotANumber> {
        let number = match source.as_ref().filter(|source| !source.binary.is_empty()) {
            Some(FieldSource { binary, .. }) => self.header(source).map(|it| big_endian(it.value.as_deref()?, binary)),
            None => self.text(source).map(|text| text.trim().parse().ok()),
        };
        number.map(|number| number.ok_or(NotANumber)).transpose()
    }
}

fn big_endian(bytes: &[u8], sizes: &[usize]) -> Option<i64> {
    let (first, rest) = bytes.split_first().filter(|_| sizes.contains(&bytes.len()))?;
    Some(rest.iter().fold(i64::from(first.cast_signed()), |number, byte| number << 8 | i64::from(*byte)))
}
