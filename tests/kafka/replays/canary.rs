//! A partial canary is chosen so that it can prove something, and a person gets to read it.

use super::backfill::BACKFILL;
use super::*;

/// 60 events without a charge, which come first in Kafka and in ClickHouse, and then 12 with one.
fn mostly_free() -> Vec<Event> {
    let in_one_subscription = |event| Event { subscription: "sub-1".into(), ..event };
    events_of("free", 60).into_iter().chain(events_of("prepaid", 12)).map(in_one_subscription).collect()
}

#[test]
fn a_backfills_canary_is_of_events_that_have_a_charge() {
    let (site, clickhouse) = Site::with_clickhouse();
    site.lago.playing(Reprocess).ingest(mostly_free().iter().map(Event::raw));
    clickhouse.consume(&site.lago);
    let _processor = site.lago.processor();
    for source in ["clickhouse", "kafka"] {
        let done = site.backfill(&["--source", source]).wait().exits(0).prints("12 confirmed, 60 no output");
        assert_eq!(done.stderr.matches(r#"-> {"region":"eu"}"#).count(), 10, "{done:?}");
    }
    assert_eq!(site.outputs(), [72, 36, 12]);
}

#[test]
fn flagged_parks_without_a_charge_go_last_and_are_settled() {
    let (site, events) = (Site::new(""), mostly_free());
    site.lago.playing(Reprocess).ingest(events.iter().map(Event::raw));
    site.lago.playing(Reprocess).failing("fetch_subscription").ingest(events.iter().map(flagged));
    let _processor = site.lago.processor();
    site.start(&[]).wait().exits(0).prints("12 confirmed, 60 no output due");
    assert_eq!((site.outputs(), site.waiting()), ([72, 24, 12], 0.into()));
}

#[test]
fn a_canary_of_flagged_parks_that_proves_nothing_waits_for_the_operator() {
    let site = Site::new("");
    site.lago.playing(Reprocess).failing("fetch_subscription").ingest(events_of("free", 5).iter().map(flagged));
    let _processor = site.lago.processor();
    site.start(&["--canary", "2"]).wait().exits(1).warns("proves nothing");
    assert_eq!(fields(&site.run(), "state guard sent"), "paused review 2");
    site.parkwatch.run(&["replay", "resume", &site.id(), "--yes"]).exits(0).prints("5 no output due");
}

#[test]
fn on_a_terminal_a_partial_backfill_waits_after_its_canary() {
    let site = Site::new("");
    site.lago.playing(Reprocess).ingest(events(30).iter().map(Event::raw));
    let _processor = site.lago.processor();
    let at_the_question = || {
        let mut terminal = site.parkwatch.terminal(&BACKFILL[..4], 200, 70);
        terminal.sees("[y/N]").press("y\r").sees(r#"-> {"region":"eu"}"#);
        terminal.until("the second question", |screen| screen.matches("[y/N]").count() == 2);
        terminal.sees("Send the other 20 events");
        terminal
    };
    assert_eq!(at_the_question().press("\r").wait().exit_code(), 1);
    assert_eq!((fields(&site.run(), "state guard sent"), site.on_target()), ("paused review 10".into(), 40));
    site.parkwatch.run(&["replay", "abort", &site.id(), "--yes"]).exits(0);
    assert!(at_the_question().press("y\r").wait().success());
    assert_eq!((fields(&site.run(), "state confirmed"), site.outputs()), ("done 30".into(), [30, 70, 0]));
}
