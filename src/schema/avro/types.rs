//! An Avro schema, with its types laid out in a table so that a body is read without looking up names.

use apache_avro::Schema;
use apache_avro::schema::{DecimalSchema, InnerDecimalSchema, Name, UuidSchema};

use super::leniency::{allow_any_name, without_extras};
use crate::runtime::prelude::*;
use crate::schema::json_out::FieldName;

#[derive(Debug)]
pub struct AvroSchema {
    pub name: Option<String>,
    pub(super) types: Vec<AvroType>,
    pub(super) root: usize,
}

/// Other types are named by their places in the table.
#[derive(Debug)]
pub(super) enum AvroType {
    Null,
    Boolean,
    Int,
    Long,
    Float,
    Double,
    String,
    /// A `fixed` has a size, here and in `Decimal` and `Uuid`.
    Bytes(Option<usize>),
    Decimal {
        size: Option<usize>,
        scale: i64,
        precision: usize,
    },
    BigDecimal,
    Uuid(Option<usize>),
    Date,
    /// With the nanoseconds in its unit, as are the two timestamps.
    TimeOfDay(i64),
    Timestamp(i64),
    LocalTimestamp(i64),
    Duration,
    Enum(Vec<String>),
    Array(usize),
    Map(usize),
    Union(Vec<usize>),
    Record(Vec<(FieldName, usize)>),
}

impl AvroSchema {
    pub fn parse<'a>(text: &str, references: impl IntoIterator<Item = &'a str>) -> Result<Self> {
        allow_any_name();
        let references: Vec<_> = references.into_iter().map(without_extras).try_collect()?;
        let (parsed, references) = Schema::parse_str_with_list(&without_extras(text)?, references)?;
        let mut table = AvroTable::default();
        let root = table.add(&parsed);
        references.iter().for_each(|schema| _ = table.add(schema));
        let undefined = |at| table.named.iter().find(|(_, place)| **place == at).map(|(name, _)| name.fullname(None));
        let types = table.types.into_iter().enumerate().map(|(at, defined)| {
            defined.with_context(|| {
                format!("it uses the type {}, and does not define it", undefined(at).unwrap_or_default())
            })
        });
        Ok(Self { types: types.try_collect()?, root, name: parsed.name().map(|name| name.fullname(None)) })
    }
}

/// A name gets its place when it is first met, which may be before it is defined.
#[derive(Default)]
struct AvroTable {
    types: Vec<Option<AvroType>>,
    named: HashMap<Name, usize>,
}

impl AvroTable {
    fn add(&mut self, schema: &Schema) -> usize {
        let next = self.types.len();
        let at = schema.name().map_or(next, |name| *self.named.entry(name.clone()).or_insert(next));
        if at == next {
            self.types.push(None);
        }
        if let Some(defined) = self.define(schema) {
            self.types[at] = Some(defined);
        }
        at
    }

    fn define(&mut self, schema: &Schema) -> Option<AvroType> {
        const MILLI: i64 = 1_000_000;
        const MICRO: i64 = 1000;
        Some(match schema {
            Schema::Ref { .. } => return None,
            Schema::Null => AvroType::Null,
            Schema::Boolean => AvroType::Boolean,
            Schema::Int => AvroType::Int,
            Schema::Long => AvroType::Long,
            Schema::Float => AvroType::Float,
            Schema::Double => AvroType::Double,
            Schema::String | Schema::Uuid(UuidSchema::String) => AvroType::String,
            Schema::Bytes => AvroType::Bytes(None),
            Schema::Fixed(fixed) => AvroType::Bytes(Some(fixed.size)),
            Schema::Decimal(DecimalSchema { scale, inner, precision }) => AvroType::Decimal {
                size: if let InnerDecimalSchema::Fixed(fixed) = inner { Some(fixed.size) } else { None },
                scale: i64::try_from(*scale).unwrap_or(i64::MAX),
                precision: precision.get(),
            },
            Schema::BigDecimal => AvroType::BigDecimal,
            Schema::Uuid(UuidSchema::Bytes) => AvroType::Uuid(None),
            Schema::Uuid(UuidSchema::Fixed(fixed)) => AvroType::Uuid(Some(fixed.size)),
            Schema::Date => AvroType::Date,
            Schema::TimeMillis => AvroType::TimeOfDay(MILLI),
            Schema::TimeMicros => AvroType::TimeOfDay(MICRO),
            Schema::TimestampMillis => AvroType::Timestamp(MILLI),
            Schema::TimestampMicros => AvroType::Timestamp(MICRO),
            Schema::TimestampNanos => AvroType::Timestamp(1),
            Schema::LocalTimestampMillis => AvroType::LocalTimestamp(MILLI),
            Schema::LocalTimestampMicros => AvroType::LocalTimestamp(MICRO),
            Schema::LocalTimestampNanos => AvroType::LocalTimestamp(1),
            Schema::Duration(_) => AvroType::Duration,
            Schema::Enum(symbols) => AvroType::Enum(symbols.symbols.clone()),
            Schema::Array(array) => AvroType::Array(self.add(&array.items)),
            Schema::Map(map) => AvroType::Map(self.add(&map.types)),
            Schema::Union(union) => AvroType::Union(union.variants().iter().map(|branch| self.add(branch)).collect()),
            Schema::Record(record) => AvroType::Record(
                record.fields.iter().map(|field| (FieldName::new(&field.name), self.add(&field.schema))).collect(),
            ),
        })
    }
}
