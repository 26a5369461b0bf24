//! A Kafka record exactly as it was on the wire, with repeated headers and nulls, and what stands for it in the ledger.

use std::borrow::Cow;
use std::fmt;

use serde::{Deserialize, Deserializer, Serialize, Serializer};
use xxhash_rust::xxh3::xxh3_128;

/// Wall-clock time, in milliseconds since 1970.
pub type Millis = i64;

/// The header that names the run which sent a record.
pub const RUN_HEADER: &str = "parkwatch-run";
/// The header that says where a replayed record came from.
pub const ORIGIN_HEADER: &str = "parkwatch-origin";

/// Where a record stands in its topic. The timestamp is part of it, because a recreated topic reuses offsets.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Position {
    pub partition: i32,
    pub offset: i64,
    pub timestamp: Millis,
}

impl fmt::Display for Position {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.partition, self.offset)
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Header<'a> {
    pub name: Cow<'a, [u8]>,
    pub value: Option<Cow<'a, [u8]>>,
}

impl Header<'_> {
    pub fn new(name: impl Into<Vec<u8>>, value: impl Into<Vec<u8>>) -> Header<'static> {
        Header { name: Cow::Owned(name.into()), value: Some(Cow::Owned(value.into())) }
    }

    pub fn to_static(&self) -> Header<'static> {
        Header { name: Cow::Owned(self.name.to_vec()), value: owned(self.value.as_deref()) }
    }
}

/// Borrows its bytes from the reader. `to_static` makes a copy that can be kept.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Record<'a> {
    pub partition: i32,
    pub offset: i64,
    /// -1 where the record has none.
    pub timestamp: Millis,
    pub key: Option<Cow<'a, [u8]>>,
    pub value: Option<Cow<'a, [u8]>>,
    pub headers: Vec<Header<'a>>,
}

impl Record<'_> {
    pub fn position(&self) -> Position {
        Position { partition: self.partition, offset: self.offset, timestamp: self.timestamp }
    }

    /// The value, with a tombstone read as empty.
    pub fn body(&self) -> &[u8] {
        self.value.as_deref().unwrap_or_default()
    }

    /// The value of the first header of this name, with a null read as empty.
    pub fn header(&self, name: &str) -> Option<&[u8]> {
        let header = self.headers.iter().find(|header| *header.name == *name.as_bytes())?;
        Some(header.value.as_deref().unwrap_or_default())
    }

    /// The first header of this name as text, unless it is missing or empty.
    pub fn header_text(&self, name: &str) -> Option<Cow<'_, str>> {
        self.header(name).filter(|value| !value.is_empty()).map(String::from_utf8_lossy)
    }

    /// The bytes of the key, the value and the headers.
    pub fn size(&self) -> usize {
        let len = |bytes: &Option<Cow<[u8]>>| bytes.as_deref().map_or(0, <[u8]>::len);
        let headers: usize = self.headers.iter().map(|header| header.name.len() + len(&header.value)).sum();
        len(&self.key) + len(&self.value) + headers
    }

    pub fn to_static(&self) -> Record<'static> {
        let Position { partition, offset, timestamp } = self.position();
        let headers = self.headers.iter().map(Header::to_static).collect();
        let (key, value) = (owned(self.key.as_deref()), owned(self.value.as_deref()));
        Record { partition, offset, timestamp, key, value, headers }
    }
}

fn owned(bytes: Option<&[u8]>) -> Option<Cow<'static, [u8]>> {
    bytes.map(|bytes| Cow::Owned(bytes.to_vec()))
}

/// A record to be sent.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Outgoing {
    /// `None` leaves the choice to the key, hashed as the Java client does.
    pub partition: Option<i32>,
    pub key: Option<Vec<u8>>,
    pub value: Option<Vec<u8>>,
    pub headers: Vec<Header<'static>>,
}

impl Outgoing {
    /// The same key, value and headers.
    pub fn copy_of(record: &Record) -> Self {
        Self {
            partition: None,
            key: record.key.as_deref().map(<[u8]>::to_vec),
            value: record.value.as_deref().map(<[u8]>::to_vec),
            headers: record.headers.iter().map(Header::to_static).collect(),
        }
    }

    /// Names the run and the origin, in place of any that the record had.
    pub fn stamp(&mut self, run: &str, origin: &str) {
        self.headers.retain(|header| ![RUN_HEADER, ORIGIN_HEADER].iter().any(|name| *header.name == *name.as_bytes()));
        self.headers.push(Header::new(RUN_HEADER, run));
        self.headers.push(Header::new(ORIGIN_HEADER, origin));
    }
}

/// How the sending of a record ended.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Delivery {
    /// The broker stored it there.
    Acknowledged { partition: i32, offset: i64 },
    /// The broker rejected the request that held it, perhaps because of another record in that request.
    Rejected(&'static str),
    /// This login may not write there.
    Denied,
    /// No answer came, so it may have arrived.
    InDoubt(String),
}

/// XXH3-128 of an event's identifying fields, each after its length as eight big-endian bytes.
///
/// Ledgers keep these for ever, so neither the algorithm nor a format's choice of fields may change.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Identity([u8; 16]);

impl Identity {
    pub const ALGORITHM: &str = "xxh3-128";

    pub fn of(fields: &[&[u8]]) -> Self {
        let mut bytes = Vec::with_capacity(fields.iter().map(|field| field.len() + 8).sum());
        for field in fields {
            bytes.extend((field.len() as u64).to_be_bytes());
            bytes.extend(*field);
        }
        Self(xxh3_128(&bytes).to_be_bytes())
    }

    pub fn parse(hex: &str) -> Option<Self> {
        u128::from_str_radix(hex, 16).ok().filter(|_| hex.len() == 32).map(|hash| Self(hash.to_be_bytes()))
    }
}

impl fmt::Display for Identity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:032x}", u128::from_be_bytes(self.0))
    }
}

impl fmt::Debug for Identity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl Serialize for Identity {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Identity {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let hex = String::deserialize(deserializer)?;
        Self::parse(&hex).ok_or_else(|| serde::de::Error::custom("an identity is 32 hex digits"))
    }
}
