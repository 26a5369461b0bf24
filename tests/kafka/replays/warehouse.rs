//! Backfills that read ClickHouse, on its real engine.

use serde_json::json;

use super::*;
use crate::support::{ClickHouse, now_ms, rig};

impl Site {
    /// A site whose profile names a ClickHouse with Lago's tables, all empty.
    pub fn with_clickhouse() -> (Self, ClickHouse) {
        let (mut site, clickhouse) = (Site::new(""), ClickHouse::with_lago_tables());
        let table = format!(
            "[pipelines.lago.clickhouse]\nurl = '{}'\nusername = 'reader'\npassword = '{}'\n",
            clickhouse.url,
            rig().var("PASSWORD")
        );
        site.parkwatch =
            Parkwatch::with_profile(&format!("{}{table}[replay]\n{SHORT_LEASE}\n", site.lago.profile(&site.ledger)));
        (site, clickhouse)
    }
}

/// Gives the raw rows that `condition` holds for their enriched rows.
fn enrich_rows(clickhouse: &ClickHouse, condition: &str) {
    clickhouse.sql(&format!(
        "INSERT INTO events_enriched SELECT organization_id, external_subscription_id, code, timestamp, transaction_id, now(),
         properties FROM events_raw WHERE {condition}"
    ));
}

/// A site whose ClickHouse has `count` raw events of `org-1`, which Kafka no longer has.
fn site(count: usize) -> (Site, ClickHouse) {
    let (site, clickhouse) = Site::with_clickhouse();
    clickhouse.sql(&format!(
        "INSERT INTO events_raw SELECT 'org-1', 'cus-1', concat('sub-', toString(number % 7)), concat('tx-', toString(number)),
         '2026-03-05 08:40:00.123', 'api_calls', map('region', 'eu'), NULL, '2026-03-05 08:40:01' FROM numbers({count})"
    ));
    (site, clickhouse)
}

#[test]
fn stored_events_are_rebuilt_as_lago_does_and_values_stay_values() {
    let (site, clickhouse) = site(5);
    let (odd, quoted) = ("o'); DROP TABLE events_raw; -- \\ {x}\t", r"'o\'); DROP TABLE events_raw; -- \\ {x}\t'");
    let row = |tx: &str, region: &str, amount: &str, ingested: &str| {
        format!(
            "({quoted}, 'cus-1', {quoted}, {tx}, '2026-03-05 08:40:00.100', 'api_calls', {{'region':'{region}'}}, {amount}, '{ingested}')"
        )
    };
    let rows = [
        row(quoted, "old", "NULL", "2026-03-05 09:00:00"),
        row(quoted, "new", "12.5", "2026-03-06 09:00:00"),
        row("'z'", "eu", "NULL", "2026-03-05 09:00:00"),
    ];
    clickhouse.sql(&format!(
        "INSERT INTO events_raw VALUES {}, {}",
        rows.join(", "),
        row("'later'", "eu", "NULL", "2200-01-01 00:00:00")
    ));
    enrich_rows(&clickhouse, "properties['region'] != 'old'");
    let expanded = |charge: &str| {
        format!(
            "({quoted}, 'lago id', {quoted}, 'api_calls', 'z', '2026-03-05 08:40:00.100', '{charge}', '', {{'was':'wrong'}}, now())"
        )
    };
    clickhouse
        .sql(&format!("INSERT INTO events_enriched_expanded VALUES {}", ["a", "a", "a", "b"].map(expanded).join(", ")));
    let (_processor, before) = (site.lago.processor(), clickhouse.queries().len());
    let done =
        site.parkwatch.run(&["replay", "backfill", "--yes", "--organization", odd, "--subscription", odd]).exits(0);
    done.prints("does not store `source`")
        .prints("2 duplicate expanded rows")
        .prints("SUBSCRIPTION_IDS='lago id'")
        .warns(r#"{"was":"wrong"} -> {"region":"eu"}"#);
    let mut sent: Vec<Value> = site.sent().iter().map(Rec::json).collect();
    sent.sort_by_key(|event| event["transaction_id"] == "z");
    let ingested_at = sent[0].as_object_mut().unwrap().remove("ingested_at").unwrap();
    assert!(
        ingested_at.as_str().unwrap().starts_with(&crate::support::utc(now_ms(), "%Y-"))
            && ingested_at.as_str().unwrap().len() == 23
    );
    let expected = json!({
        "organization_id": odd, "external_customer_id": "cus-1", "external_subscription_id": odd, "transaction_id": odd,
        "timestamp": "1772700000.100", "code": "api_calls", "precise_total_amount_cents": "12.5", "properties": {"region": "new"},
        "source": "http_ruby", "source_metadata": {"api_post_processed": true, "reprocess": true},
    });
    assert_eq!((&sent[0], &sent[1]["precise_total_amount_cents"], sent.len()), (&expected, &json!("0.0"), 2));
    for query in &clickhouse.queries()[before..] {
        assert!(
            query["query"].as_str().is_some_and(|sql| sql.starts_with("SELECT") && !sql.contains("DROP")),
            "{query}"
        );
    }
}

#[test]
fn a_reply_that_fails_part_way_pauses_at_the_cursor_and_a_kill_loses_nothing() {
    let (site, clickhouse) = site(5600);
    enrich_rows(&clickhouse, "1");
    let _processor = site.lago.processor();
    let holder = site.backfill(&["--rate", "20"]);
    // Past the 20 events that go first, and so into the first page of the others.
    site.await_target(21);
    let id = site.id();
    clickhouse.fail_part_way("text", 0, 40);
    site.parkwatch.run(&["replay", "rate", &id, "0", "--yes"]).exits(0);
    holder.wait().exits(1).warns("failed part-way: MEMORY_LIMIT_EXCEEDED");
    let late = clickhouse
        .sql("SELECT transaction_id FROM events_raw ORDER BY external_subscription_id, transaction_id LIMIT 5000, 600");
    let late: std::collections::HashSet<&str> = late.lines().collect();
    let early = site.sent().iter().map(transaction).filter(|id| late.contains(id.as_str())).count();
    assert!(early <= 20, "{early} events of the second page were sent");
    assert_eq!(fields(&site.run(), "state sent"), format!("paused {}", 5000 + early));
    for style in ["json", "tagged", "cut"] {
        clickhouse.fail_part_way(style, 0, 12);
        site.parkwatch.run(&["replay", "resume", &id, "--yes"]).exits(1).warns("ClickHouse at");
    }
    let mut holder = site.parkwatch.spawn(&["replay", "resume", &id, "--yes", "--rate", "20"]);
    site.await_target(5030);
    holder.signal(libc::SIGKILL);
    site.parkwatch.run(&["replay", "resume", &id, "--yes", "--rate", "0"]).exits(0).prints("5,600 confirmed");
    assert_eq!(site.lost_and_doubled(&events(5600)), (0, 0));
}

#[test]
fn the_enriched_table_keeps_events_out_and_one_without_its_value_pauses_the_run() {
    let (site, clickhouse) = site(400);
    enrich_rows(&clickhouse, "transaction_id IN ('tx-0', 'tx-1')");
    let parked = events(3);
    kafka().produce(
        &site.lago.dlq,
        parked[1..].iter().map(|event| lago::park(&event.parked_bytes(), "fetch_subscription", "", now_ms() - 60_000)),
    );
    assert_eq!(left_out(&site.parkwatch.json(&["replay", "start", "--dry-run"])), reasons([("already-replayed", 1)]));
    site.ingest(&[Event::new("tx-0-only-on-kafka")]);
    assert_eq!(left_out(&site.backfill(&["--dry-run", "--json"]).wait().json())["other-source"], 1);
    let _processor = site.processor(|lago, record| {
        let output = lago::enriched(&record.json());
        let value = if record.json()["external_subscription_id"] == "sub-1" {
            output.text().replace(r#""value":"1""#, r#""value":"<nil>""#)
        } else {
            output.text().into()
        };
        vec![(lago.enriched.clone(), Rec::new(value))]
    });
    let exact = site.backfill(&["--full", "--source", "clickhouse", "--dry-run", "--json"]).wait().json();
    assert_eq!(left_out(&exact), reasons([("already-enriched", 2), ("inexact", 397)]));
    site.backfill(&["--full", "--rate", "20", "--include", "inexact"])
        .wait()
        .exits(1)
        .prints("2 already-enriched")
        .warns("with the value <nil>");
    assert_eq!(fields(&site.run(), "state guard planned"), "paused valueless 398");
    let is_rebuilt = |record: &Rec| record.json()["source_metadata"]["reprocess"] == false;
    assert!(site.on_target() < 398 && site.sent().iter().all(|record| is_rebuilt(record) != (number(record) == 2)));
}
