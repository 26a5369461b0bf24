//! Events from Lago's ClickHouse, sent as its own reprocessing sends them.

use jiff::Timestamp;
use serde::Serialize;
use serde_json::value::RawValue;

use super::event::{API, raw_record};
use super::model::StoredEvent;
use super::time;
use crate::record::{Millis, Outgoing};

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

/// The command that removes the duplicate rows that a backfill leaves. An empty list means all.
pub fn cleanup_command(organization: &str, subscription_ids: &[String], codes: &[String]) -> String {
    let values = [
        ("ORGANIZATION_ID", organization.to_owned()),
        ("SUBSCRIPTION_IDS", subscription_ids.join(",")),
        ("BM_CODES", codes.join(",")),
    ];
    let assign = |(name, value): &(&str, String)| {
        format!("{name}={} ", shlex::try_quote(&value.replace('\0', "")).unwrap_or_default())
    };
    let variables: String = values.iter().filter(|(_, value)| !value.is_empty()).map(assign).collect();
    variables + "DRY_RUN=false bundle exec rake events:deduplicate_enriched_expanded"
}
