//! A yes-or-no question about a record, as a `format` table asks it: a filter, or `true` or `false`.

use serde::de::Error;
use serde::{Deserialize, Deserializer};
use serde_untagged::UntaggedEnumVisitor;

use crate::filter::{Filter, FilterError};
use crate::record::Record;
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
            Self::Matches(filter) => filter.matcher().judge(record) == Some(true),
        }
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
