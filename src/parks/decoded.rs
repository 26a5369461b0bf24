//! A record of a dead-letter topic, read as a park.

use std::borrow::Cow;

use super::names::TextColumn;
use super::shape::shape;
use crate::filter::Field;
use crate::pipeline::{Format, Park, ParkKey, PathUse, Undecodable};
use crate::record::{Identity, Millis, Position, Record, RecordPart};

#[derive(Clone, Debug)]
pub struct Decoded {
    pub position: Position,
    pub park: Result<Park, Undecodable>,
    /// The name of its group: the step and the shape of the error.
    pub cause: String,
    pub(super) size: u32,
    /// Whether it would say more if its value could be decoded.
    pub(super) lacks_labels: bool,
}

impl Decoded {
    pub fn new(format: &dyn Format, record: &Record) -> Self {
        let park = format.park(record);
        let cause = park.as_ref().map_or_else(|why| format!("undecodable: {why}"), cause);
        let lacks_labels = record.decoding(RecordPart::Value).failure().is_some()
            && park.as_ref().map_or_else(|_| format.path_use() != PathUse::Nothing, |park| !park.unknown.is_empty());
        let size = record.size().try_into().unwrap_or(u32::MAX);
        Self { position: record.position(), park, cause, size, lacks_labels }
    }

    /// Whether a field is in a value that could not be decoded. The reason of a record that is no park says why not.
    pub(super) fn is_unknown(&self, field: Field) -> bool {
        let of_any_park = [Field::Step, Field::Tenant, Field::Event, Field::Destination, Field::Target, Field::Error];
        self.lacks_labels && self.park.as_ref().map_or(&of_any_park[..], |park| &park.unknown).contains(&field)
    }

    pub fn failed_at(&self) -> Millis {
        self.park.as_ref().ok().and_then(|park| park.failed_at).unwrap_or(self.position.timestamp)
    }

    pub fn identity(&self) -> Identity {
        let Position { partition, offset, timestamp } = self.position;
        let of_position = |_| Identity::of(&[format!("undecodable {partition} {offset} {timestamp}").as_bytes()]);
        self.park.as_ref().map_or_else(of_position, |park| park.identity)
    }

    pub fn key(&self) -> ParkKey<'_> {
        ParkKey { position: self.position, identity: self.identity(), recipients: self.text(TextColumn::Recipients) }
    }

    pub(super) fn text(&self, column: TextColumn) -> Option<&str> {
        let park = self.park.as_ref().ok();
        match column {
            TextColumn::Reason => Some(&self.cause),
            TextColumn::Step => Some(park?.step.as_str()).filter(|step| !step.is_empty()),
            TextColumn::Tenant => park?.tenant.as_deref(),
            TextColumn::Event => park?.event.as_deref(),
            TextColumn::Destination => park?.destination.as_deref(),
            TextColumn::Target => park?.target.as_deref(),
            TextColumn::Recipients => park?.recipients.as_deref(),
        }
    }

    /// The whole error, or why the record is not a park.
    pub fn error(&self, format: &dyn Format, record: &Record) -> Cow<'_, str> {
        match &self.park {
            Ok(park) => format.whole_error(record).map_or(Cow::Borrowed(park.reason.as_str()), Cow::Owned),
            Err(why) => Cow::Borrowed(why.0),
        }
    }
}

/// An error that is a code, such as `tenant_id_mismatch`, stands alone unless the step is a code too.
fn cause(park: &Park) -> String {
    let is_code = |text: &str| text.contains('_') && text.bytes().all(|b| b.is_ascii_alphanumeric() || b == b'_');
    let (step, error) = (shape(&park.step), shape(&park.reason));
    match (step.is_empty(), error.is_empty()) {
        (true, true) if park.unknown.contains(&Field::Reason) => "(not decoded)".to_owned(),
        (true, true) => "(no reason given)".to_owned(),
        (false, true) => step,
        (false, false) if is_code(&step) || !is_code(&error) => format!("{step}: {error}"),
        _ => error,
    }
}
