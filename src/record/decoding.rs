//! What a schema made of a record's key or value. It rides beside the bytes, which stay as they were.

use std::sync::Arc;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum RecordPart {
    Key,
    #[default]
    Value,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Decoding {
    /// It has no schema, or nobody looked for one. The bytes speak for themselves.
    #[default]
    Plain,
    /// A key of eight bytes that starts like a prefix, for a schema that cannot be had. It counts as a number, but what
    /// fields it may have is not known.
    PerhapsNumber,
    Json(SchemaJson),
    Failed(DecodeFailure),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SchemaJson {
    pub json: Vec<u8>,
    /// Such as "Avro shop.Order, schema 42". Empty where only a filter will read the JSON.
    pub schema: String,
    pub exact: ExactValues,
    /// Whether the schema is surely the one that the record's header names.
    pub is_named_by_header: bool,
}

/// Which values of the JSON stand for bytes of the record, and so may be sent.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ExactValues {
    /// The record holds this very JSON.
    All,
    NotKnown,
    /// JSON of the same shape, in which a string is itself, bytes are `true`, and any other value is `false`.
    Marked(Vec<u8>),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DecodeFailure {
    /// Such as "schema 42", or a file's name.
    pub schema: String,
    /// A whole sentence without its full stop, safe for a terminal. It names the schema.
    pub why: Arc<str>,
    /// Whether there is neither a registry nor a file, so that the bytes are all that anyone expects to search.
    pub has_no_source: bool,
}

impl Decoding {
    pub fn json(&self) -> Option<&[u8]> {
        if let Self::Json(decoded) = self { Some(&decoded.json) } else { None }
    }

    pub fn failure(&self) -> Option<&DecodeFailure> {
        if let Self::Failed(failure) = self { Some(failure) } else { None }
    }
}

/// Counts records that could not be decoded, and keeps one reason.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct UndecodedCount {
    pub count: u64,
    pub why: Option<Arc<str>>,
}

impl UndecodedCount {
    pub fn add(&mut self, why: Option<&Arc<str>>) {
        self.count += 1;
        self.why = why.cloned().or(self.why.take());
    }

    /// `noun` is what was counted, and `outcome` completes "3 records could not be decoded".
    pub fn sentence(&self, noun: &str, outcome: &str) -> Option<String> {
        let counted = super::text::plural(Some(self.count).filter(|count| *count > 0)?, noun);
        let why = self.why.as_ref().map(|why| format!("{}{why}", if self.count > 1 { ". One reason: " } else { ": " }));
        Some(format!("{counted} could not be decoded{outcome}{}.", why.unwrap_or_default()))
    }
}
