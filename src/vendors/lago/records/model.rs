//! An event as parkwatch knows it, from a topic or from ClickHouse.

use super::LagoFormat;
use crate::pipeline::Pipeline;
use crate::record::{Identity, Millis, Outgoing};

/// The records of a consumer whose outputs name the event that they came from.
pub trait EventFormat: Send + Sync {
    /// Reads an input or an output.
    fn event(&self, value: &[u8]) -> Option<LagoEvent>;

    /// The input again, flagged for a partial or a full pass. Every byte but its flags is as it was.
    fn backfill(&self, value: &[u8], partial: bool) -> Option<Vec<u8>>;

    /// The properties of an input or an output, as a JSON object.
    fn properties(&self, value: &[u8]) -> Option<Vec<u8>>;

    /// When an input says that it was ingested.
    fn ingested_at(&self, value: &[u8]) -> Option<Millis>;

    /// For this long after its ingestion, an input that meets a passing error is dropped, and not parked.
    fn parks_after(&self) -> Millis;

    /// The input in a form that bills nothing new even if it gets a full pass. Unless the input is `evaluated`, that
    /// takes the `properties` of one of its outputs.
    fn harmless(&self, value: &[u8], properties: Option<&[u8]>) -> Option<Vec<u8>>;

    /// The input that the vendor's own reprocessing would make of a stored event.
    fn rebuild(&self, stored: &StoredEvent, partial: bool, now: Millis) -> Outgoing;

    /// The vendor's command that removes the duplicate rows that a backfill leaves. An empty list means all.
    fn cleanup_command(&self, tenant: &str, subscription_ids: &[String], codes: &[String]) -> String;
}

/// An event as the vendor's warehouse keeps it.
#[derive(Clone, Debug, Default)]
pub struct StoredEvent {
    pub tenant: String,
    pub subscription: String,
    pub code: String,
    pub transaction: String,
    pub time: Millis,
    pub customer: String,
    /// A JSON object.
    pub properties: Option<Box<serde_json::value::RawValue>>,
    /// A decimal.
    pub amount: Option<String>,
}

impl StoredEvent {
    pub fn identity(&self) -> Identity {
        self.identity_at(self.time)
    }

    /// Each time and identity that the consumer may have given a stored input, likeliest first. The warehouse cuts a
    /// time to milliseconds in decimal and the consumer in floating point, so they can be a millisecond apart.
    pub fn possible_identities(&self) -> [(Millis, Identity); 3] {
        [0, 1, -1].map(|shift| self.time + shift).map(|time| (time, self.identity_at(time)))
    }

    fn identity_at(&self, time: Millis) -> Identity {
        Identity::of_event(
            [&self.tenant, &self.subscription, &self.transaction, &self.code],
            time.to_string().as_bytes(),
        )
    }
}

/// An input or output of the consumer.
#[derive(Clone, Debug, PartialEq)]
pub struct LagoEvent {
    pub identity: Identity,
    pub tenant: String,
    pub subscription: String,
    pub code: String,
    pub transaction: String,
    pub time: Option<Millis>,
    /// An input that asks for the expanded output alone.
    pub partial: bool,
    /// An input that says whether it is partial, as only a reprocessed one does.
    pub reprocessed: bool,
    /// An input on which the consumer evaluates no expression, since its properties already hold any result.
    pub evaluated: bool,
    /// An output whose value is `<nil>`.
    pub valueless: bool,
    /// An expanded output's groups, as JSON.
    pub grouped_by: Option<String>,
}

pub fn events(pipeline: &Pipeline) -> Option<&'static dyn EventFormat> {
    (pipeline.preset == "lago").then_some(&LagoFormat)
}
