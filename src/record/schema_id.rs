//! The id of the schema that a record names, in one of Confluent's two ways: before the body, or in a header.

use uuid::Uuid;

use super::decoding::RecordPart;
use super::raw::Record;

/// How a registry knows a schema.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, derive_more::Display)]
pub enum SchemaId {
    #[display("schema {_0}")]
    Number(i32),
    #[display("schema {_0}")]
    Guid(Uuid),
}

impl SchemaId {
    pub fn of_value(record: &Record) -> Option<Self> {
        let value = record.value.as_deref()?;
        Self::in_header(record, RecordPart::Value).or_else(|| Self::in_prefix(value)).map(|(id, _)| id)
    }

    /// With what follows it in the header.
    pub fn in_header<'a>(record: &'a Record, part: RecordPart) -> Option<(Self, &'a [u8])> {
        let header = record.headers.iter().rfind(|header| *header.name == *schema_header(part))?;
        Self::read(header.value.as_deref()?)
    }

    /// With the body that follows it.
    pub fn in_prefix(bytes: &[u8]) -> Option<(Self, &[u8])> {
        Self::read(bytes).filter(|(id, _)| matches!(id, Self::Number(_)))
    }

    /// Registries count from 1, so a small big-endian number is not taken for an id.
    fn read(bytes: &[u8]) -> Option<(Self, &[u8])> {
        match bytes.split_first()? {
            (0, rest) => {
                let (id, rest) = rest.split_first_chunk()?;
                Some(i32::from_be_bytes(*id)).filter(|id| *id > 0).map(|id| (Self::Number(id), rest))
            }
            (1, rest) => rest.split_first_chunk().map(|(guid, rest)| (Self::Guid(Uuid::from_bytes(*guid)), rest)),
            _ => None,
        }
    }

    /// The number or the GUID alone.
    pub fn bare(self) -> String {
        match self {
            Self::Number(id) => id.to_string(),
            Self::Guid(id) => id.to_string(),
        }
    }
}

/// The header that can name the schema of a key or a value.
pub fn schema_header(part: RecordPart) -> &'static [u8] {
    if part == RecordPart::Key { b"__key_schema_id" } else { b"__value_schema_id" }
}
