//! A field of a record that is read for its value, to group records by. It is spelt as in a filter.

use std::borrow::Cow;

use itertools::Itertools;

use super::parse::{Filter, Operand};
use super::{BodyNeed, Field, FilterNeeds};
use crate::record::{Decoding, Record, RecordPart, SchemaId, json_path, readable, text};

const CHOICES: &str = "give header.NAME, a path such as .a.b or key.a, or key, partition or schema";

/// It holds the filter `has FIELD`.
#[derive(Clone, Debug)]
pub struct GroupingField(Filter);

impl GroupingField {
    pub fn parse(name: &str) -> Result<Self, String> {
        let filter = Filter::parse(&format!("has {}", name.trim()), 0).ok();
        let is_readable = |filter: &Filter| match &filter.0.terms[..] {
            [only] => matches!(
                only.operand,
                Operand::Header(_) | Operand::Path(..) | Operand::Field(Field::Key | Field::Partition | Field::Schema)
            ),
            _ => false,
        };
        filter.filter(is_readable).map(Self).ok_or_else(|| format!("cannot group by `{name}`: {CHOICES}"))
    }

    pub fn name(&self) -> &str {
        &self.0.text()[self.0.0.terms[0].at.clone()]
    }

    /// What must be decoded to read all of `fields`.
    pub fn needs(fields: &[Self]) -> FilterNeeds {
        let mut all = FilterNeeds::default();
        for field in fields {
            let FilterNeeds { key, value } = field.0.needs();
            all.key |= key || field.0.uses(Field::Key);
            all.value = match (all.value, value) {
                (BodyNeed::Nothing, only) | (only, BodyNeed::Nothing) => only,
                (BodyNeed::Fields(some), BodyNeed::Fields(more)) => BodyNeed::Fields([some, more].concat()),
                _ => BodyNeed::Whole,
            };
        }
        all
    }

    /// `None` if the record has no such field.
    pub fn read<'a>(&self, record: &'a Record) -> Option<Cow<'a, str>> {
        let of_json = |json: &[u8]| String::from_utf8_lossy(&json_path::plain(json)).into_owned();
        match &self.0.0.terms[0].operand {
            Operand::Header(name) => record.header(name).map(as_text),
            Operand::Path(part, path) => {
                let values = path.find(record.readable(*part)?);
                (!values.is_empty()).then(|| values.iter().map(|json| of_json(json)).join(" ").into())
            }
            Operand::Field(Field::Key) => match record.decoding(RecordPart::Key) {
                Decoding::Json(decoded) => Some(of_json(&decoded.json).into()),
                _ => record.key.as_deref().map(as_text),
            },
            Operand::Field(Field::Schema) => SchemaId::of_value(record).map(|id| id.bare().into()),
            _ => Some(record.partition.to_string().into()),
        }
    }
}

fn as_text(bytes: &[u8]) -> Cow<'_, str> {
    match (readable::packed_number(bytes), std::str::from_utf8(bytes)) {
        (Some(number), _) => number.to_string().into(),
        (None, Ok(text)) => text.into(),
        (None, Err(_)) => text::clean_bytes(bytes).into(),
    }
}
