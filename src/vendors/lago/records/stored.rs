//! Events from Lago's ClickHouse, sent as its own reprocessing sends them.

use jiff::Timestamp;
use serde::Serialize;
use serde_json::value::RawValue;

use super::event::{API, identity_of, raw_record};
use super::time;
use crate::record::{Identity, Millis, Outgoing};
use crate::replay::Cursor;

/// An event as ClickHouse keeps it.
#[derive(Clone, Debug, Default)]
pub struct StoredEvent {
    pub tenant: String,
    pub subscription: String,
    pub code: String,
    pub transaction: String,
    pub time: Millis,
    pub customer: String,
    /// A JSON object.
    pub properties: Option<Box<RawValue>>,
    /// A decimal.
    pub amount: Option<String>,
}

impl StoredEvent {
    /// Where a run continues after this row.
    pub fn cursor(&self) -> Cursor {
        Cursor::Key(self.subscription.clone(), self.code.clone(), self.transaction.clone(), self.time)
    }

    /// The fields that the table is ordered by, if this is a place in it.
    pub fn at(cursor: &Cursor) -> Option<Self> {
        let Cursor::Key(subscription, code, transaction, time) = cursor.clone() else { return None };
        Some(Self { subscription, code, transaction, time, ..Self::default() })
    }

    pub fn identity(&self) -> Identity {
        self.identity_at(self.time)
    }

    /// Each time and identity that the processor may have given a stored input, likeliest first. ClickHouse cuts a
    /// time to milliseconds in decimal and the processor in floating point, so they can be a millisecond apart.
    pub fn possible_identities(&self) -> [(Millis, Identity); 3] {
        [0, 1, -1].map(|shift| self.time + shift).map(|time| (time, self.identity_at(time)))
    }

    fn identity_at(&self, time: Millis) -> Identity {
        identity_of([&self.tenant, &self.subscription, &self.transaction, &self.code], time.to_string().as_bytes())
    }
}

#[derive(Serialize)]
struct RawEvent<'a> {
    organization_id: &'a str,
    external_customer_id: &'a str,
    external_subscription_id: &'a str,
    transaction_id: &'a str,
    timestamp: String,
    code: &'a str,
    precise_total_amount_cents: String,
    properties: Option<&'a RawValue>,
    ingested_at: String,
    source: &'a str,
    source_metadata: Metadata,
}

#[derive(Serialize)]
struct Metadata {
    api_post_processed: bool,
    reprocess: bool,
}

/// The input that Lago's own reprocessing would make of a stored event.
pub fn rebuild(event: &StoredEvent, partial: bool, now: Millis) -> Outgoing {
    let amount = event.amount.as_deref().unwrap_or("0");
    let raw = RawEvent {
        organization_id: &event.tenant,
        external_customer_id: &event.customer,
        external_subscription_id: &event.subscription,
        transaction_id: &event.transaction,
        timestamp: time::seconds_text(event.time),
        code: &event.code,
        precise_total_amount_cents: if amount.contains('.') { amount.into() } else { format!("{amount}.0") },
        properties: event.properties.as_deref(),
        ingested_at: Timestamp::from_millisecond(now).unwrap_or_default().strftime("%Y-%m-%dT%H:%M:%S%.3f").to_string(),
        source: API,
        source_metadata: Metadata { api_post_processed: true, reprocess: partial },
    };
    raw_record(&event.tenant, &event.subscription, serde_json::to_vec(&raw).unwrap_or_default())
}
