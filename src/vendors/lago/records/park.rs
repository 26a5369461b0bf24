//! Lago's dead letters, and which of them have outputs already.

use std::borrow::Cow;

use super::{Fields, edit};
use crate::pipeline::{Format, Hazard, HazardKind, Park, ParkWords, Pipeline, Undecodable};
use crate::record::skim::{self, Raw};
use crate::record::{Identity, Outgoing, Record, text};

#[derive(Debug)]
pub struct LagoFormat;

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

static CHARGE_FAILED: Hazard = Hazard {
    kind: HazardKind::PartlyProcessed,
    why: "the event was enriched, but got no in-advance charge and no refresh: a replay makes those, and repeats the \
          enriched record",
};
static UNKNOWN_ERROR: Hazard = Hazard {
    kind: HazardKind::UnknownError,
    why: "their error is not one that is known to come before every output, so an output or a charge could repeat",
};
static UNKNOWN_STAGE: Hazard = Hazard {
    kind: HazardKind::UnknownStage,
    why: "their error is not known, so an output or a charge could repeat, and a metric's expression could run on its \
          own result",
};

/// The codes of failures that come before the metric's expression has written its result, and before any output.
const BEFORE_EVALUATION: [&str; 3] = ["build_enriched_event", "fetch_billable_metric", "evaluate_expression"];
/// Those that come after it has.
const AFTER_EVALUATION: [&str; 4] =
    ["fetch_subscription", "flag_subscription_refresh", "fetch_pay_in_advance_charge", ""];
/// A park without a code is either a failed push, or charge filters that could not be loaded. These words, from
/// Postgres and its drivers, show the second.
const DATABASE_WORDS: [&str; 7] =
    ["sqlstate", "sql: ", "failed to connect to `", "bad connection", "conn closed", "conn busy", "filters"];

/// The members of a park's value.
#[derive(Default)]
struct ParkEnvelope<'a> {
    event: &'a [u8],
    code: Cow<'a, str>,
    cause: Cow<'a, str>,
    message: Cow<'a, str>,
    failed_at: Cow<'a, str>,
}

impl<'a> ParkEnvelope<'a> {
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

    fn fields(&self) -> Result<Fields<'a>, Undecodable> {
        Fields::read(self.event).ok_or(Undecodable("the value has no `event` that names a transaction"))
    }

    fn hazard(&self) -> Option<&'static Hazard> {
        let says = |words: &[&str]| {
            let cause = self.cause.to_lowercase();
            words.iter().any(|word| cause.contains(word))
        };
        match &*self.code {
            code if BEFORE_EVALUATION.contains(&code) => None,
            "fetch_subscription" => None,
            "flag_subscription_refresh" => Some(&REFRESH_FAILED),
            "fetch_pay_in_advance_charge" => Some(&CHARGE_FAILED),
            "" if says(&["failed to push to"]) => Some(&PUSH_FAILED),
            "" if says(&DATABASE_WORDS) && !says(&["push", "produce", "topic"]) => None,
            code if !AFTER_EVALUATION.contains(&code) && edit::may_hold_a_result(self.event) => Some(&UNKNOWN_STAGE),
            _ => Some(&UNKNOWN_ERROR),
        }
    }
}

pub fn is_lago(pipeline: &Pipeline) -> bool {
    pipeline.preset == "lago"
}

fn string(raw: Raw<'_>) -> Cow<'_, str> {
    raw.text().unwrap_or_default()
}

impl Format for LagoFormat {
    fn words(&self) -> ParkWords {
        ParkWords { tenant: Some("organization".into()), event: Some("metric".into()), destination: None }
    }

    fn park(&self, record: &Record) -> Result<Park, Undecodable> {
        let park = ParkEnvelope::read(record)?;
        let fields = park.fields()?;
        Ok(Park {
            came_at: fields.ingested_at(),
            hazard: park.hazard(),
            failed_at: text::parse_time(&park.failed_at),
            reason: if park.cause.is_empty() { park.message } else { park.cause }.into_owned(),
            step: park.code.into_owned(),
            partial: fields.is_partial(),
            identity: fields.identity(),
            tenant: Some(fields.organization.into_owned()),
            event: Some(fields.code.into_owned()),
            destination: None,
            target: None,
            origin: None,
            recipients: None,
            retried: false,
            incomplete: false,
            attempts: None,
            unknown: Vec::new(),
        })
    }

    fn recognises(&self, record: &Record) -> bool {
        // The search spares most other topics' records from being parsed.
        memchr::memmem::find(record.body(), b"\"initial_error_message\"").is_some()
            && ParkEnvelope::read(record).is_ok_and(|park| park.fields().is_ok())
    }

    fn outgoing(&self, park: &Record) -> Result<Outgoing, Undecodable> {
        let park = ParkEnvelope::read(park)?;
        let event = match AFTER_EVALUATION.contains(&&*park.code) {
            true => edit::without_second_evaluation(park.event),
            false => Some(park.event.to_vec()),
        };
        Ok(park.fields()?.outgoing(event.ok_or(Undecodable("its source_metadata is no object"))?))
    }

    fn edits(&self) -> &'static str {
        "each park's `event` goes byte for byte, under the key organization-subscription. One that failed after its metric's \
         expression had run gets the `source` http_ruby, so that the expression does not run on its own result"
    }

    fn event_of(&self, input: &Record) -> Option<(Identity, bool)> {
        Fields::read(input.body()).map(|event| (event.identity(), event.is_partial()))
    }

    fn parks_again_as_itself(&self) -> bool {
        true
    }
}
