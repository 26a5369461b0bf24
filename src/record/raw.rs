//! A Kafka record exactly as it was on the wire, with repeated headers and nulls.

use std::borrow::Cow;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::decoding::{Decoding, RecordPart};
use super::utf8::lossy;

/// Wall-clock time, in milliseconds since 1970.
pub type Millis = i64;

/// The header that names the run which sent a record.
pub const RUN_HEADER: &str = "parkwatch-run";
/// The header that says where a replayed record came from.
pub const ORIGIN_HEADER: &str = "parkwatch-origin";

/// Where a record stands in its topic. The timestamp is part of it, because a recreated topic reuses offsets.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, derive_more::Display,
)]
#[display("{partition}:{offset}")]
pub struct Position {
    pub partition: i32,
    pub offset: i64,
    pub timestamp: Millis,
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
    /// What schemas made of the key and the value, if a decoder has found that either has one.
    pub decodings: Option<Arc<[Decoding; 2]>>,
}

impl Record<'_> {
    pub fn position(&self) -> Position {
        Position { partition: self.partition, offset: self.offset, timestamp: self.timestamp }
    }

    /// The value, with a tombstone read as empty.
    pub fn body(&self) -> &[u8] {
        self.value.as_deref().unwrap_or_default()
    }

    pub fn bytes(&self, part: RecordPart) -> Option<&[u8]> {
        if part == RecordPart::Key { self.key.as_deref() } else { self.value.as_deref() }
    }

    pub fn decoding(&self, part: RecordPart) -> &Decoding {
        self.decodings.as_ref().map_or(&Decoding::Plain, |both| &both[part as usize])
    }

    /// The JSON that a schema gave, or else the bytes.
    pub fn readable(&self, part: RecordPart) -> Option<&[u8]> {
        self.decoding(part).json().or(self.bytes(part))
    }

    /// Why the value, or else the key, could not be decoded.
    pub fn decode_failure(&self) -> Option<&Arc<str>> {
        self.decodings.as_ref()?.iter().rev().find_map(Decoding::failure).map(|failure| &failure.why)
    }

    pub fn with_decodings(&self, key: Decoding, value: Decoding) -> Self {
        Self { decodings: Some(Arc::new([key, value])), ..self.clone() }
    }

    /// The value of the first header of this name, with a null read as empty.
    pub fn header(&self, name: &str) -> Option<&[u8]> {
        let header = self.headers.iter().find(|header| *header.name == *name.as_bytes())?;
        Some(header.value.as_deref().unwrap_or_default())
    }

    /// The first header of this name as text, unless it is missing or empty.
    pub fn header_text(&self, name: &str) -> Option<Cow<'_, str>> {
        self.header(name).filter(|value| !value.is_empty()).map(lossy)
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
        Record { partition, offset, timestamp, key, value, headers, decodings: self.decodings.clone() }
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

    /// For whatever reads records. It has no position.
    pub fn as_record(&self) -> Record<'_> {
        let (key, value) = (self.key.as_deref().map(Cow::Borrowed), self.value.as_deref().map(Cow::Borrowed));
        Record { key, value, headers: self.headers.clone(), ..Record::default() }
    }

    /// Names the run and the origin, in place of any that the record had.
    pub fn stamp(&mut self, run: &str, origin: &str) {
        self.headers.retain(|header| ![RUN_HEADER, ORIGIN_HEADER].iter().any(|name| *header.name == *name.as_bytes()));
        let header = |(name, value): (&'static str, &str)| Header {
            name: name.as_bytes().into(),
            value: Some(value.as_bytes().to_vec().into()),
        };
        self.headers.reserve_exact(2);
        self.headers.extend([(RUN_HEADER, run), (ORIGIN_HEADER, origin)].map(header));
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
