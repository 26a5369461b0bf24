//! A record of a dead-letter topic, read as a park.

use std::borrow::Cow;
use std::sync::{Arc, LazyLock};

use super::names::TextColumn;
use super::shape::{ParkReason, Shaper};
use crate::pipeline::{Format, Park, ParkKey, Undecodable};
use crate::record::{Identity, Millis, Position, Record};

#[derive(Clone, Debug)]
pub struct Decoded {
    pub position: Position,
    pub park: Result<Park, Undecodable>,
    pub reason: Arc<ParkReason>,
    pub(super) size: u32,
}

impl Decoded {
    pub fn new(shaper: &Shaper, format: &dyn Format, record: &Record) -> Self {
        let park = format.park(record);
        let reason = match &park {
            Ok(Park { step, reason, .. }) => {
                shaper.reason(step, reason, format.whole_error(record).as_ref().unwrap_or(reason))
            }
            Err(why) => Arc::new(ParkReason::fixed(&format!("undecodable: {why}"))),
        };
        Self { position: record.position(), park, reason, size: record.size().try_into().unwrap_or(u32::MAX) }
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
