//! The guards, and each outcome of a record.

use super::*;

#[test]
fn a_failed_canary_stops_the_rest_and_can_be_overruled_only_then() {
    let site = Site::new("");
    let events = site.park(30);
    let _processor = site.processor(|lago, record| match number(record) {
        2 => park_again(lago, record),
        4 => Vec::new(),
        // A new park wins over an output.
        6 => [enrich(lago, record), park_again(lago, record)].concat(),
        _ => enrich(lago, record),
    });
    site.start(&[]).wait().exits(1).warns("the canary of 10 failed: 2 re-parked, 1 no output").warns("--skip-canary");
    assert_eq!(fields(&site.run(), "state guard sent confirmed reparked no_output"), "paused canary 10 7 2 1");
    let id = site.id();
    site.parkwatch.run(&["replay", "resume", &id, "--yes", "--skip-canary"]).exits(1).warns("not every record");
    assert_eq!(
        (fields(&site.run(), "state sent confirmed"), site.lost_and_doubled(&events)),
        ("incomplete 30 27".into(), (0, 0))
    );
    assert_eq!(site.waiting(), 3, "two new parks, and the one with no output");
    let listed = site.parkwatch.json(&["replay", "show", &id, "--records", "no-output"]);
    assert_eq!(listed["records"][0]["origin"], format!("{}:0:4", site.lago.dlq));
    site.parkwatch
        .run(&["replay", "dismiss", "--run", &id, "--note", "bad data", "--yes"])
        .exits(0)
        .prints("Dismissed 3 parks");
    assert_eq!(site.waiting(), 0);
}

#[test]
fn new_parks_after_the_canary_pause_the_run() {
    let site = Site::new("");
    site.park(600);
    let _processor = site
        .processor(|lago, record| if number(record) < 15 { enrich(lago, record) } else { park_again(lago, record) });
    site.start(&["--rate", "20"]).wait().exits(1).warns("parked again");
    assert_eq!(fields(&site.run(), "state guard"), "paused reparks");
    assert!(site.on_target() < 600);
}

#[test]
fn a_consumer_that_stops_committing_pauses_the_run_and_sent_is_not_success() {
    let site = Site::new("stall_after = '2s'");
    let events = site.park(30);
    site.start(&[]).wait().exits(1).warns("has stopped committing");
    assert_eq!(fields(&site.run(), "state guard sent confirmed"), "paused stalled 10 0");
    site.parkwatch
        .run(&["replay", "resume", &site.id(), "--yes", "--skip-canary"])
        .exits(1)
        .warns("only once its outcome is known");
    let _processor = site.lago.processor();
    wait_until("the canary's outputs", || kafka().ends(&site.lago.enriched) == [10]);
    Parkwatch::with_profile(&site.lago.profile(&site.ledger)).run(&["replay", "resume", &site.id(), "--yes"]).exits(0);
    assert_eq!(site.lost_and_doubled(&events), (0, 0));
}

#[test]
fn growing_lag_pauses_the_run() {
    let site = Site::new("max_lag = 50\nstall_after = '4s'");
    site.park(500);
    kafka().produce(&site.lago.raw, [Event::new("earlier").raw()]);
    kafka().commit_ends(&site.lago.group, &site.lago.raw);
    let holder = site.start(&["--rate", "2", "--canary", "0"]);
    site.await_target(3);
    kafka().produce(&site.lago.raw, (0..300).map(|n| Event::new(format!("live-{n}")).raw().partition(n % 3)));
    holder.wait().exits(1).warns("the lag of");
}

#[test]
fn outcomes_that_cannot_be_read_in_time_pause_the_run() {
    let site = Site::new("stall_after = '3s'");
    site.park(20);
    let _processor = site.processor(|lago, record| {
        let noise = (0..40)
            .map(|_| (lago.enriched.clone(), Rec::new((0..10_000).map(|_| fastrand::u8(..)).collect::<Vec<_>>())));
        noise.chain(enrich(lago, record)).collect()
    });
    site.start(&["--budget", "20KB"]).wait().exits(1).warns("the reading of outcomes");
    assert_eq!(fields(&site.run(), "guard sent confirmed"), "outcomes 10 0");
}

#[test]
fn what_does_not_settle_in_time_is_unknown_and_the_operator_decides() {
    let site = Site::new("settle_within = '2s'");
    site.park(3);
    site.start(&["--canary", "0"]).wait().exits(1).prints("3 records unknown: its outcome was not seen in time");
    assert_eq!((fields(&site.run(), "state unknown"), site.waiting()), ("incomplete 3".into(), 0.into()));
    let dry_run = |flags: &[&str]| site.parkwatch.json(&[&["replay", "start", "--dry-run"], flags].concat());
    assert_eq!(left_out(&dry_run(&["--include", "unknown"])), reasons([("queued", 3)]));
    kafka().commit_ends(&site.lago.group, &site.lago.raw);
    assert_eq!(left_out(&dry_run(&[])), reasons([("unknown", 3)]));
    assert_eq!(dry_run(&["--include", "unknown"])["plans"][0]["planned"], 3);
}
