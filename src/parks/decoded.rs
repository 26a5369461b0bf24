//! A record of a dead-letter topic, read as a park.

use std::borrow::Cow;
use std::sync::{Arc, LazyLock};

use super::names::TextColumn;
use super::shape::{ParkReason, Shaper};
use crate::filter::Field;
use crate::pipeline::{Format, Park, ParkKey, PathUse, Undecodable};
use crate::record::{Identity, Millis, Position, Record, RecordPart};

#[derive(Clone, Debug)]
pub struct Decoded {
    pub position: Position,
    pub park: Result<Park, Undecodable>,
    pub reason: Arc<ParkReason>,
    pub(super) size: u32,
    /// Whether it would say more if its value could be decoded.
    pub(super) lacks_labels: bool,
}

impl Decoded {
    pub fn new(shaper: &Shaper, format: &dyn Format, record: &Record) -> Self {
        Self::with_reason(format, record, |park| match park {
            Ok(park) if park.step.is_empty() && park.reason.is_empty() && park.unknown.contains(&Field::Reason) => {
                Arc::new(ParkReason::fixed("(not decoded)"))
            }
            Ok(Park { step, reason, .. }) => {
                shaper.reason(step, reason, format.whole_error(record).as_ref().unwrap_or(reason))
            }
            Err(why) => Arc::new(ParkReason::fixed(&format!("undecodable: {why}"))),
        })
    }

    /// For a caller that never looks at `reason`, which is left empty.
    pub(super) fn unshaped(format: &dyn Format, record: &Record) -> Self {
        static EMPTY: LazyLock<Arc<ParkReason>> = LazyLock::new(|| Arc::new(ParkReason::fixed("")));
        Self::with_reason(format, record, |_| EMPTY.clone())
    }

    fn with_reason(
        format: &dyn Format,
        record: &Record,
        reason: impl FnOnce(&Result<Park, Undecodable>) -> Arc<ParkReason>,
    ) -> Self {
        let park = format.park(record);
        let reason = reason(&park);
        let lacks_labels = record.decoding(RecordPart::Value).failure().is_some()
            && park.as_ref().map_or_else(|_| format.path_use() != PathUse::Nothing, |park| !park.unknown.is_empty());
        let size = record.size().try_into().unwrap_or(u32::MAX);
        Self { position: record.position(), park, reason, size, lacks_labels }
    }

    /// Whether a field is in a value that could not be decoded.
    pub(super) fn is_unknown(&self, field: Field) -> bool {
        use Field::{Destination, Error, Event, Reason, Step, Target, Tenant, Time};
        let of_any_park = [Reason, Step, Tenant, Event, Destination, Target, Error, Time];
        self.lacks_labels && self.park.as_ref().map_or(&of_any_park[..], |park| &park.unknown).contains(&field)
    }

    /// For a caller that has no use for its reason, which then lacks the profile's rules.
    pub fn without_rules(format: &dyn Format, record: &Record) -> Self {
        static SHAPER: LazyLock<Shaper> = LazyLock::new(Shaper::default);
        Self::new(&SHAPER, format, record)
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
            TextColumn::Outline => Some(&self.reason.outline),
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
