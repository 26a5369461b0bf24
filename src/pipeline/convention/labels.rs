//! The fields that only describe a park. A profile can say where they are even if the format is written in Rust.

use std::sync::Arc;

use super::source::{FieldSource, ParkFields};
use super::table::FormatTable;
use crate::pipeline::{Format, NewParksKeep, Park, Recipient, Undecodable};
use crate::record::text::parse_time;
use crate::record::{Identity, Millis, Outgoing, Record};

/// Sets those for which the table has a key.
pub fn label(mut park: Park, table: &FormatTable, fields: ParkFields) -> Park {
    let read = |source: &Option<FieldSource>| source.is_some().then(|| fields.string(source));
    park.reason = read(&table.reason).map_or(park.reason, Option::unwrap_or_default);
    park.step = read(&table.step).map_or(park.step, Option::unwrap_or_default);
    park.tenant = read(&table.tenant).unwrap_or(park.tenant);
    park.event = read(&table.event).unwrap_or(park.event);
    park.destination = read(&table.destination).unwrap_or(park.destination);
    park.failed_at = read(&table.failed_at).map_or(park.failed_at, |text| time(&text?));
    park
}

/// RFC 3339, or seconds or milliseconds since 1970.
fn time(text: &str) -> Option<Millis> {
    match text.parse::<f64>() {
        Ok(number) if number.is_finite() => Some(if number < 1e11 { number * 1000.0 } else { number } as Millis),
        _ => parse_time(text),
    }
}

/// Another format, with the labels that a table gives.
#[derive(Debug)]
pub struct Relabelled {
    format: Arc<dyn Format>,
    table: FormatTable,
}

impl Relabelled {
    pub fn new(format: Arc<dyn Format>, table: FormatTable) -> Result<Self, String> {
        table.check_prefixes().map(|()| Self { format, table })
    }
}

// A method that is left to its default here would change what is sent.
#[deny(clippy::missing_trait_methods)]
impl Format for Relabelled {
    fn park(&self, record: &Record) -> Result<Park, Undecodable> {
        Ok(label(self.format.park(record)?, &self.table, ParkFields { record, prefix: "" }))
    }

    fn whole_error(&self, park: &Record) -> Option<String> {
        self.format.whole_error(park).filter(|_| self.table.reason.is_none())
    }

    fn outgoing(&self, park: &Record) -> Result<Outgoing, Undecodable> {
        self.format.outgoing(park)
    }

    fn outgoing_to(&self, first: &Record, others: &[Record], to: &[Recipient]) -> Result<Outgoing, Undecodable> {
        self.format.outgoing_to(first, others, to)
    }

    fn new_parks(&self) -> NewParksKeep {
        self.format.new_parks()
    }

    fn edits(&self) -> &str {
        self.format.edits()
    }

    fn event_of(&self, input: &Record) -> Option<(Identity, bool)> {
        self.format.event_of(input)
    }

    fn parks_again_as_itself(&self) -> bool {
        self.format.parks_again_as_itself()
    }
}
