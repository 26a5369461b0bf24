//! A bad ledger, and faults that touch some records. Nothing may be lost.

use super::*;
use crate::support::{rig, unique};

#[test]
fn a_ledger_that_cannot_be_trusted_refuses_and_names_the_remedy() {
    let site = Site::new("");
    site.park(2);
    let with = |ledger: &str| Parkwatch::with_profile(&site.lago.profile(ledger));
    let made = |settings: &[(&str, &str)], entries: &[&str]| {
        let name = unique("ledger");
        kafka().create_topic_with(&name, 2, settings);
        kafka().produce(&name, entries.iter().map(Rec::new));
        name
    };
    let (for_ever, heartbeat) = ([("retention.ms", "-1")], r#"{"v":1,"at":0,"id":"r-0","event":"heartbeat"}"#);
    let missing = unique("ledger");
    with(&missing).run(&START).exits(1).warns("init --create-topics");
    assert_eq!(with(&missing).json(&["parks"])["waiting"], 2);
    with(&made(&[("retention.ms", "86400000")], &[]))
        .run(&START)
        .exits(1)
        .warns("expires after 1d")
        .warns("retention.ms=-1");
    with(&made(&[("cleanup.policy", "compact")], &[])).run(&START).exits(1).warns("is compacted");
    let newer = made(&for_ever, &[heartbeat, r#"{"v":3,"event":"new"}"#]);
    with(&newer).run(&START).exits(3).warns("format version 3").warns("upgrade");
    with(&newer).run(&["replay", "list"]).exits(3);
    assert!(with(&newer).json(&["parks"])["waiting"].is_null());
    let truncated = made(&for_ever, &[heartbeat, heartbeat]);
    kafka().expire(&truncated, 0, 1);
    with(&truncated).run(&START).exits(3).warns("truncated").warns("name a new `topic`");
    let foreign = made(&for_ever, &["hello"]);
    with(&foreign).run(&START).exits(3).warns("skip = [0]");
    let skipping = site.lago.profile(&foreign).replace("[ledger]", "[ledger]\nskip = [0]");
    Parkwatch::with_profile(&skipping).run(&["replay", "start", "--dry-run"]).exits(0);
    site.start(&["--group", "nobody"]).wait().exits(1).warns("has no commits");
    assert!(site.on_target() == 0 && !kafka().topics().contains(&missing));
}

#[test]
fn parks_that_expire_after_the_plan_are_reported_and_the_rest_go() {
    let site = Site::new("");
    let (events, _processor) = (site.park(20), site.lago.processor());
    let mut terminal = site.parkwatch.terminal(&["replay", "start"], 200, 40);
    terminal.sees("[y/N]");
    kafka().expire(&site.lago.dlq, 0, 5);
    terminal.press("y\r").sees("5 records failed: it expired");
    assert_eq!(terminal.exit_code(), Some(1));
    assert_eq!(
        (fields(&site.run(), "state confirmed failed"), site.lost_and_doubled(&events[5..])),
        ("incomplete 15 5".into(), (0, 0))
    );
}

#[test]
fn a_recreated_dead_letter_topic_sends_none_of_its_new_records() {
    let site = Site::new("");
    site.park(5);
    let mut terminal = site.parkwatch.terminal(&["replay", "start"], 200, 40);
    terminal.sees("[y/N]");
    kafka().delete_topic(&site.lago.dlq);
    kafka().create_topic(&site.lago.dlq, 1);
    kafka().produce(&site.lago.dlq, (0..4).map(|n| Event::new(format!("new-{n}")).park("build_enriched_event")));
    terminal.press("y\r").sees("5 records failed");
    assert_eq!(terminal.exit_code(), Some(1));
    assert_eq!((site.on_target(), site.waiting()), (0, 4.into()));
}

#[test]
fn records_on_a_target_that_was_made_again_are_unknown() {
    let site = Site::new("stall_after = '1s'");
    site.park(4);
    site.start(&["--canary", "0"]).wait().exits(1);
    kafka().delete_topic(&site.lago.raw);
    kafka().create_topic(&site.lago.raw, 3);
    kafka().produce(&site.lago.raw, (0..30).map(|n| Event::new("other").raw().partition(n % 3)));
    kafka().commit_ends(&site.lago.group, &site.lago.raw);
    site.parkwatch.run(&["replay", "resume", &site.id(), "--yes"]).exits(1).prints("4 records unknown");
    assert!(site.sent().is_empty());
}

#[test]
fn a_record_too_large_for_the_target_fails_alone() {
    let mut lago = lago::Pipeline::create(kafka());
    lago.raw = unique("small-raw");
    kafka().create_topic_with(&lago.raw, 1, &[("max.message.bytes", "4000")]);
    kafka().commit_ends(&lago.group, &lago.raw);
    let ledger = kafka().create_ledger();
    let site = Site { parkwatch: Parkwatch::with_profile(&lago.profile(&ledger)), lago, ledger };
    let mut events = events(40);
    let incompressible: String = std::iter::repeat_with(fastrand::alphanumeric).take(9000).collect();
    events[17].properties = format!(r#"{{"blob":"{incompressible}"}}"#);
    kafka().produce(&site.lago.dlq, events.iter().map(|event| event.park("build_enriched_event")));
    let _processor = site.lago.processor();
    site.start(&["--rate", "0"]).wait().exits(1).prints("39 confirmed").prints("1 record failed: too large");
    assert_eq!((site.lost_and_doubled(&events), site.waiting()), ((1, 0), 1.into()));
}

#[test]
fn a_denied_write_pauses_the_run_with_its_records_kept() {
    let site = Site::new("");
    let (events, _processor) = (site.park(60), site.lago.processor());
    let mut holder = site.start(&["--rate", "5"]);
    site.await_target(1);
    holder.signal(libc::SIGTERM);
    holder.wait().exits(1);
    let lago = &site.lago;
    [&lago.raw, &lago.dlq, &lago.enriched, &site.ledger]
        .into_iter()
        .for_each(|topic| kafka().allow("replayer", "Read", "topic", topic));
    kafka().allow("replayer", "Write", "topic", &site.ledger);
    kafka().allow("replayer", "Describe", "group", &lago.group);
    kafka().create_topic(&unique("after-acls"), 1);
    let login = format!(
        "security.protocol=sasl_ssl\nsasl.mechanism=SCRAM-SHA-512\nsasl.username=replayer\nsasl.password={}\nssl.ca.location={}",
        rig().var("PASSWORD"),
        rig().file("ca.pem")
    );
    let limited = site.parkwatch.clone().args(&[
        "-b",
        rig().var("SASL_TLS_BROKERS"),
        "-F",
        &site.parkwatch.write("login", login),
    ]);
    let before = site.on_target();
    limited
        .run(&["replay", "resume", &site.id(), "--yes"])
        .exits(1)
        .prints("not sent: the write was denied")
        .warns("ACLs");
    assert_eq!((site.on_target(), fields(&site.run(), "state failed")), (before, "paused 0".into()));
    site.parkwatch.run(&["replay", "resume", &site.id(), "--yes", "--rate", "500"]).exits(0);
    assert_eq!(site.lost_and_doubled(&events), (0, 0));
}

#[test]
fn a_groups_commits_are_read_through_its_coordinators_first_start_and_restart() {
    let broker = crate::support::PrivateBroker::new();
    broker.kafka.create_topic("events-raw", 1);
    let parkwatch = Parkwatch::new().args(&["-b", &broker.kafka.brokers, "--preset", "lago"]);
    // The first question about any group makes the broker create and load its offsets topic.
    // That may outlast the question, and the group then counts as a source that cannot be read.
    let first = parkwatch.run(&["consumers", "--for", "1s"]).prints("lago_dev_events-raw");
    assert!(matches!(first.code, Some(0 | 3)), "{first:?}");
    broker.kafka.commit("lago_dev_events-raw", "events-raw", &[(0, 0)]);
    let mut terminal = parkwatch.terminal(&[], 120, 30);
    terminal.sees("lag 0");
    broker.control("kill");
    broker.control("start");
    broker.kafka.produce("events-raw", (0..77).map(|_| Rec::new("{}")));
    assert_eq!(terminal.sees("lag 77").press("q").exit_code(), Some(0));
}

#[test]
fn a_batch_in_doubt_does_not_wait_for_ever_for_a_topic_that_is_gone() {
    let site = Site::new(&format!("{SHORT_LEASE}\nride_out = '3s'"));
    site.ingest(&events(100));
    // A backfill's batch takes five seconds.
    let holder = site.backfill(&["--full", "--rate", "1"]);
    site.await_target(101);
    drop(holder);
    kafka().delete_topic(&site.lago.enriched);
    site.parkwatch.run(&["replay", "resume", &site.id(), "--yes"]).exits(1).warns(&site.lago.enriched);
    assert_eq!(fields(&site.run(), "state guard"), "paused fault");
}
