//! On a passing error the processor drops a recent event without a park. That must not pass for having no charge.

use super::*;
use crate::support::{now_ms, utc};

/// Thirty events with a charge and five without, all expanded once, and a processor that now drops three of the first.
fn with_drops(site: &Site, raw: impl Fn(&Event) -> Rec) -> (Vec<Event>, StandIn) {
    let events = [events_of("prepaid", 30), events_of("free", 5)].concat();
    site.lago.playing(Reprocess).ingest(events.iter().map(raw));
    let processor = site.processor(|lago, record| match transaction(record).as_str() {
        id if id.starts_with("free") || id.ends_with('7') => Vec::new(),
        _ => vec![(lago.expanded.clone(), lago::expanded(&record.json(), "charge-1", Value::Null))],
    });
    (events, processor)
}

fn ingested_now(record: Rec) -> Rec {
    Rec::new(record.text().replace("2026-03-05T08:40:00.456", &utc(now_ms(), "%FT%T%.3f")))
}

#[test]
fn a_recent_event_that_had_an_expanded_record_and_gets_none_is_unknown() {
    let site = Site::new("");
    let _processor = with_drops(&site, |event| ingested_now(event.raw()));
    site.backfill(&["--canary", "0"]).wait().exits(1).prints("3 records unknown: it had an expanded record");
    assert_eq!(fields(&site.run(), "state confirmed no_output unknown"), "incomplete 27 5 3");
}

#[test]
fn every_event_that_is_rebuilt_from_clickhouse_is_recent() {
    let (site, clickhouse) = Site::with_clickhouse();
    let _processor = with_drops(&site, Event::raw);
    clickhouse.consume(&site.lago);
    clickhouse.sql(
        "INSERT INTO events_enriched_expanded SELECT organization_id, 'lago-sub-1', external_subscription_id, code,
         transaction_id, timestamp, 'charge-1', '', map(), now() FROM events_enriched WHERE code = 'prepaid'",
    );
    site.backfill(&["--canary", "0", "--source", "clickhouse"]).wait().exits(1);
    assert_eq!(fields(&site.run(), "state confirmed no_output unknown"), "incomplete 27 5 3");
}

#[test]
fn the_flagged_park_of_a_dropped_event_is_not_settled() {
    let site = Site::new("");
    let (events, processor) = with_drops(&site, Event::raw);
    let park =
        |event| lago::park(ingested_now(flagged(event)).text(), "fetch_billable_metric", "not found", now_ms() + 1000);
    kafka().produce(&site.lago.dlq, events.iter().map(park));
    site.start(&["--canary", "0"]).wait().exits(1).prints("27 confirmed, 5 no output due, 3 unknown");
    drop(processor);
    let _processor = site.lago.processor();
    site.start(&["--include", "unknown"]).wait().exits(0).prints("3 planned, 3 sent: 3 confirmed");
}
