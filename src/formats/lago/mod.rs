//! Lago's events processor: its parks, its raw events and their outputs.

mod event;
mod stored;
#[cfg(test)]
mod tests;

use super::skim::{self, Raw};
use super::{EventFormat, Format, Hazard, HazardKind, Outgoing, Park, Record, Undecodable, text};

#[derive(Debug)]
pub struct Lago;

static REFRESH_FAILED: Hazard = Hazard {
    kind: HazardKind::PartlyProcessed,
    why: "only the subscription's refresh failed: the enriched and expanded records, and any in-advance charge, \
          would repeat",
};
static PUSH_FAILED: Hazard = Hazard {
    kind: HazardKind::PartlyProcessed,
    why: "an output could not be pushed: whichever of the enriched record, the expanded records and the in-advance \
          charge were pushed would repeat",
};

/// The members of a park's value.
#[derive(Default)]
struct Envelope<'a> {
    event: &'a [u8],
    code: String,
    cause: String,
    message: String,
    failed_at: String,
}

impl<'a> Envelope<'a> {
    fn read(record: &'a Record) -> Result<Self, Undecodable> {
        let mut park = Self::default();
        skim::members(record.body(), |key, raw| match key {
            b"event" => park.event = raw.bytes(),
            b"error_code" => park.code = string(raw),
            b"initial_error_message" => park.cause = string(raw),
            b"error_message" => park.message = string(raw),
            b"failed_at" => park.failed_at = string(raw),
            _ => {}
        })
        .ok_or(Undecodable("the value is not a JSON object"))?;
        Ok(park)
    }

    fn fields(&self) -> Result<event::Fields<'a>, Undecodable> {
        event::Fields::read(self.event).ok_or(Undecodable("the value has no `event` that names a transaction"))
    }

    fn hazard(&self) -> Option<&'static Hazard> {
        match self.code.as_str() {
            "flag_subscription_refresh" => Some(&REFRESH_FAILED),
            "" if self.cause.contains("failed to push to") => Some(&PUSH_FAILED),
            _ => None,
        }
    }
}

fn string(raw: Raw) -> String {
    raw.text().unwrap_or_default().into_owned()
}

impl Format for Lago {
    fn park(&self, record: &Record) -> Result<Park, Undecodable> {
        let park = Envelope::read(record)?;
        let event = park.fields()?.event();
        Ok(Park {
            hazard: park.hazard(),
            failed_at: text::parse_time(&park.failed_at),
            reason: if park.cause.is_empty() { park.message } else { park.cause },
            step: park.code,
            tenant: Some(event.tenant),
            event: Some(event.code),
            partial: event.partial,
            destination: None,
            identity: event.identity,
            target: None,
        })
    }

    fn outgoing(&self, park: &Record) -> Result<Outgoing, Undecodable> {
        let park = Envelope::read(park)?;
        Ok(park.fields()?.outgoing(park.event.to_vec()))
    }

    fn edits(&self) -> &'static str {
        "none: each park's `event` goes byte for byte, under the key organization-subscription"
    }

    fn events(&self) -> Option<&dyn EventFormat> {
        Some(self)
    }

    fn parks_again_as_itself(&self) -> bool {
        true
    }
}
