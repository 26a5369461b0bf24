//! A yes-or-no question about a record, as a `format` table asks it: a filter, or `true` or `false`.

use serde::de::Error;
use serde::{Deserialize, Deserializer};
use serde_untagged::UntaggedEnumVisitor;

use crate::filter::{Field, Filter, FilterError, Filterable, Value};
use crate::record::{Decoding, Record, RecordPart};
use crate::runtime::now;

#[derive(Clone, Debug)]
pub enum RecordCondition {
    Fixed(bool),
    Matches(Filter),
}

impl RecordCondition {
    pub fn holds(&self, record: &Record) -> bool {
        match self {
            Self::Fixed(answer) => *answer,
            Self::Matches(filter) if filter.has_paths() => filter.matcher().judge(record) == Some(true),
            Self::Matches(filter) => filter.matcher().judge(&BytesAlone(record)) == Some(true),
        }
    }

    pub fn has_paths(&self) -> bool {
        matches!(self, Self::Matches(filter) if filter.has_paths())
    }

    /// Whether the answer is in a value that could not be decoded.
    pub fn is_unknown(&self, record: &Record) -> bool {
        matches!(self, Self::Matches(filter) if filter.has_paths() && filter.matcher().judge(record).is_none())
    }
}

/// A condition without paths has one answer for a record, whether that has been decoded or not.
struct BytesAlone<'a>(&'a Record<'a>);

impl Filterable for BytesAlone<'_> {
    fn field(&self, field: Field) -> Value<'_> {
        self.0.field(field)
    }

    fn record(&self) -> Option<&Record<'_>> {
        Some(self.0)
    }

    fn decoding(&self, _: RecordPart) -> &Decoding {
        &Decoding::Plain
    }
}

/// A condition that is not written does not hold.
pub fn holds(condition: &Option<RecordCondition>, record: &Record) -> bool {
    condition.as_ref().is_some_and(|condition| condition.holds(record))
}

impl<'de> Deserialize<'de> for RecordCondition {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        UntaggedEnumVisitor::new()
            .expecting("a filter in quotes, or true or false")
            .bool(|answer| Ok(Self::Fixed(answer)))
            .string(|text| parse(text).map(Self::Matches).map_err(Error::custom))
            .deserialize(deserializer)
    }
}

/// A park's fields are what the format makes, so it can ask only about the record.
fn parse(text: &str) -> Result<Filter, FilterError> {
    let filter = Filter::parse(text.trim(), now())?;
    filter.check_for_plain_records("a record that is not read yet")?;
    Ok(filter)
}
