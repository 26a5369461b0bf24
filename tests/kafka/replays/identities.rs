//! An input, its park, its outputs and its rows are one event, however its time and its id are spelt.

use super::*;

/// Events whose outputs spell their time or their id in another way.
fn oddly_spelt() -> Vec<Rec> {
    let times = [
        "2026-03-05T08:40:00.1234567891234Z",
        "2026-03-05T8:40:00Z",
        "1969-12-31T23:59:59.9995Z",
        "9999-12-31T23:59:59Z",
        "1772700153.1529999",
    ];
    let at = |(n, time)| Event { timestamp: format!("\"{time}\""), ..Event::new(format!("tx-{n}")) }.raw();
    (0..).zip(times).map(at).chain([Rec::new(Event::new("CUT").raw().text().replace("CUT", r"cut\ud83d"))]).collect()
}

#[test]
fn a_replay_finds_the_output_of_every_spelling() {
    let site = Site::new("");
    site.lago.playing(Reprocess).failing("fetch_subscription").ingest(oddly_spelt());
    let _processor = site.lago.processor();
    site.start(&[]).wait().exits(0).prints("6 confirmed");
    site.backfill(&[]).wait().exits(0).prints("6 confirmed");
    assert_eq!((site.outputs(), site.waiting()), ([6, 12, 0], 0.into()));
}

#[test]
fn no_spelling_hides_that_an_event_was_enriched() {
    let site = Site::new("");
    site.lago.playing(Reprocess).failing("fetch_subscription").ingest(oddly_spelt());
    site.lago.playing(Reprocess).ingest(oddly_spelt());
    assert_eq!(left_out(&site.parkwatch.json(&["replay", "start", "--dry-run"])), reasons([("already-replayed", 6)]));
    let full = site.backfill(&["--full", "--dry-run", "--json"]).wait().exits(0).json();
    assert_eq!(left_out(&full), reasons([("already-enriched", 6), ("duplicate", 6)]));
}

#[test]
fn a_time_that_clickhouse_and_the_processor_cut_differently_is_one_event() {
    let (site, clickhouse) = Site::with_clickhouse();
    let event = Event { timestamp: r#""1772700153.1529999""#.into(), ..Event::new("tx-1") };
    site.lago.playing(Reprocess).ingest([event.raw()]);
    clickhouse.consume(&site.lago);
    let times =
        |table| clickhouse.sql(&format!("SELECT toUnixTimestamp64Milli(timestamp) % 1000 FROM {table} ORDER BY 1"));
    assert_eq!([times("events_raw"), times("events_enriched")], ["152\n", "153\n"]);
    let _processor = site.lago.processor();
    let full = site.backfill(&["--full", "--source", "clickhouse", "--json"]).wait().exits(0).json();
    assert_eq!((left_out(&full), site.outputs()), (reasons([("already-enriched", 1)]), [1, 1, 0]));

    // A partial backfill sends the processor's time, and so leaves a second raw row.
    site.backfill(&["--source", "clickhouse"]).wait().exits(0).prints("1 planned, 1 sent: 1 confirmed");
    clickhouse.consume(&site.lago);
    assert_eq!(times("events_raw"), "152\n153\n");
    site.backfill(&["--source", "clickhouse"]).wait().exits(0).prints("1 planned, 1 sent: 1 confirmed");
    site.backfill(&["--dry-run"]).wait().exits(0).prints("up to its end as it is now");
    let expanded: Vec<_> =
        kafka().read_all(&site.lago.expanded).iter().map(|it| it.json()["timestamp"].clone()).collect();
    assert_eq!(expanded, [1772700153.153; 3]);
}
