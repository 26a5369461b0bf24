//! Only one of Lago's three generations can make a partial pass. The others must bill nothing twice.

use super::*;
use crate::support::{now_ms, rig};

const IGNORED: &str = "does not honour `reprocess`";
const REFUSED: &str = "this Lago has dropped expanded records";

#[test]
fn a_processor_that_ignores_the_flag_gets_one_harmless_event_and_nothing_overrides_that() {
    for (generation, flags, expanded) in [(BeforeReprocess, &[][..], 201), (AfterReprocess, &["--canary", "0"], 200)] {
        let site = Site::new("");
        site.lago.playing(BeforeReprocess).ingest(events_of("prepaid", 200).iter().map(Event::raw));
        let _processor = site.lago.playing(generation).start();
        let ended = site.backfill(flags).wait().exits(1).warns(IGNORED);
        assert!(!ended.stderr.contains("--skip-canary") && !ended.stdout.contains("rake"), "{ended:?}");
        site.parkwatch.run(&["replay", "resume", &site.id(), "--yes", "--skip-canary"]).exits(1);
        assert_eq!(fields(&site.run(), "state sent confirmed"), "aborted 1 0");
        assert_eq!(site.outputs(), [201, expanded, 200]);
    }
}

#[test]
fn a_probe_from_a_connector_is_enriched_again_with_the_value_that_it_had() {
    let (site, lago) = (Site::new(""), |site: &Site| site.lago.playing(BeforeReprocess));
    lago(&site).ingest(events_of("kilobytes", 20).iter().map(Event::connector_raw));
    let _processor = lago(&site).start();
    site.backfill(&[]).wait().exits(1).warns(IGNORED);
    assert_eq!(values::values(&site.lago.enriched), ["5000"; 21]);
}

#[test]
fn a_processor_that_is_replaced_during_a_pause_is_probed_again() {
    let site = Site::new("");
    site.lago.playing(Reprocess).ingest(events_of("prepaid", 40).iter().map(Event::raw));
    let processor = site.lago.processor();
    let mut terminal = site.parkwatch.terminal(&backfill::BACKFILL[..4], 200, 60);
    terminal.sees("[y/N]").press("y\r").sees("Send the other 30 events").press("\r").wait();
    drop(processor);
    let _processor = site.lago.playing(AfterReprocess).start();
    let ended = site.parkwatch.run(&["replay", "resume", &site.id(), "--yes"]).exits(1).warns(IGNORED);
    assert!(!ended.stdout.contains("rake"), "{ended:?}");
    assert_eq!(site.outputs(), [41, 50, 40]);
}

#[test]
fn a_partial_pass_is_refused_where_the_expanded_topic_is_no_longer_written() {
    let (site, events) = (Site::new(""), events_of("prepaid", 20));
    let old = |event: &Event| lago::expanded(&event.raw().json(), "charge-1", Value::Null).at(now_ms() - 3_600_000);
    kafka().produce(&site.lago.expanded, events[..10].iter().map(old));
    site.lago.playing(Reprocess).failing("fetch_subscription").ingest([flagged(&Event::new("tx-flagged"))]);
    site.lago.playing(AfterReprocess).ingest(events.iter().map(Event::raw));
    let _processor = site.lago.playing(AfterReprocess).start();
    site.backfill(&[]).wait().exits(1).warns("has got none of them").warns(REFUSED);
    let report = site.start(&["--json"]).wait().exits(0).json();
    assert_eq!(left_out(&report), reasons([("no-partial-pass", 1)]));
    site.start(&["--include", "no-partial-pass"]).wait().exits(2);
    assert_eq!((site.outputs(), kafka().ends(&site.ledger)), ([20, 10, 20], vec![0]));
}

#[test]
fn an_event_that_was_never_enriched_is_no_probe_since_it_would_lose_its_charge() {
    let (site, events) = (Site::new(""), events_of("prepaid", 5));
    kafka().produce(&site.lago.enriched, [lago::enriched(&Event::new("other").raw().json()).at(now_ms() - 60_000)]);
    site.ingest(&events);
    let _processor = site.lago.playing(BeforeReprocess).start();
    site.backfill(&[]).wait().exits(1).warns("need --full");
    site.parkwatch.run(&["replay", "abort", &site.id(), "--yes"]).exits(0);
    site.backfill(&["--full"]).wait().exits(0).prints("5 confirmed");
    assert_eq!(site.outputs(), [6, 5, 5]);
}

#[test]
fn a_processor_that_is_replaced_while_a_run_is_sending_charges_nothing_twice() {
    let site = Site::new("");
    site.lago.playing(Reprocess).ingest(events_of("prepaid", 300).iter().map(Event::raw));
    let (processor, holder) = (site.lago.processor(), site.backfill(&["--rate", "20"]));
    wait_until("the canary to pass", || site.outputs()[1] > 315);
    drop(processor);
    let _processor = site.lago.playing(AfterReprocess).start();
    holder.wait().exits(1).warns(IGNORED);
    let [enriched, _, in_advance] = site.outputs();
    assert!(enriched > 300 && in_advance == 300, "{enriched} enriched, {in_advance} charged");
}

#[test]
fn a_flagged_park_is_probed_too() {
    let (site, events) = (Site::new(""), events_of("prepaid", 15));
    site.lago.playing(Reprocess).ingest(events.iter().map(Event::raw));
    let as_a_backfill = |event: &Event| Rec::new(event.raw().text().replace("false}", r#"false,"reprocess":true}"#));
    site.lago.playing(Reprocess).failing("fetch_subscription").ingest(events.iter().map(as_a_backfill));
    let _processor = site.lago.playing(AfterReprocess).start();
    site.start(&[]).wait().exits(1).warns(IGNORED);
    assert_eq!((site.outputs(), site.waiting()), ([16, 15, 15], 14.into()));
}

/// Replays five parks and backfills three lost events on a Lago without expanded records.
fn replays_and_full_backfills_work(site: &Site) {
    let (events, newest) = (events_of("prepaid", 8), site.lago.playing(AfterReprocess));
    site.ingest(&events[5..]);
    newest.clone().failing("fetch_subscription").ingest(events[..5].iter().map(Event::raw));
    let _processor = newest.start();
    site.parkwatch.run(&["doctor"]).exits(0).prints("Only partial backfills need it");
    site.start(&[]).wait().exits(0).prints("5 confirmed");
    let done = site.backfill(&["--full"]).wait().exits(0).prints("3 confirmed");
    for said in [done, site.parkwatch.run(&["replay", "show", &site.id()]).exits(0)] {
        assert!(!said.stdout.contains("rake") && !said.stderr.contains("cannot be counted"), "{said:?}");
    }
    assert_eq!(site.outputs(), [8, 0, 8]);
}

#[test]
fn init_writes_a_profile_that_works_without_an_expanded_topic() {
    let mut site = Site::new("");
    kafka().delete_topic(&site.lago.expanded);
    let prefix = site.lago.raw.split('.').next().unwrap();
    let written = Parkwatch::new().run(&["-b", &kafka().brokers, "init", "--only", prefix]).exits(0);
    let written = written.prints("as is right for the newest Lago").stdout;
    let mut profile: toml::Table = toml::from_str(&written).unwrap();
    profile.insert("ledger".into(), toml::Table::from_iter([("topic".into(), site.ledger.clone().into())]).into());
    site.parkwatch = Parkwatch::with_profile(&profile.to_string());
    replays_and_full_backfills_work(&site);
    site.backfill(&[]).wait().exits(1).warns("there is no topic").warns(REFUSED);
}

#[test]
fn a_login_needs_no_acl_for_an_expanded_topic_that_does_not_exist() {
    let mut site = Site::new("");
    let lago::Pipeline { raw, enriched, expanded, dlq, group, .. } = &site.lago;
    kafka().delete_topic(expanded);
    for topic in [raw, enriched, dlq, &site.ledger] {
        ["Read", "Write", "DescribeConfigs"]
            .into_iter()
            .for_each(|right| kafka().allow("replayer", right, "topic", topic));
    }
    kafka().allow("replayer", "Describe", "group", group);
    let login = format!(
        "-b {} -X security.protocol=sasl_plaintext -X sasl.mechanism=PLAIN -X sasl.username=replayer -X sasl.password={}",
        rig().var("SASL_BROKERS"),
        rig().var("PASSWORD")
    );
    site.parkwatch = site.parkwatch.args(&login.split(' ').collect::<Vec<_>>());
    replays_and_full_backfills_work(&site);
}

#[test]
fn without_an_expanded_table_only_a_partial_backfill_is_refused() {
    let (site, clickhouse) = Site::with_clickhouse();
    clickhouse.sql("DROP TABLE events_enriched_expanded");
    let newest = site.lago.playing(AfterReprocess);
    newest.clone().failing("fetch_subscription").ingest(events_of("prepaid", 4).iter().map(Event::raw));
    clickhouse.consume(&site.lago);
    let _processor = newest.start();
    site.parkwatch.run(&["doctor"]).exits(0).prints("no expanded table");
    site.backfill(&[]).wait().exits(1).warns("no expanded table").warns(REFUSED);
    let done = site.backfill(&["--full", "--source", "clickhouse"]).wait().exits(0).prints("4 confirmed");
    assert!(!done.stdout.contains("rake") && !done.stderr.contains("cannot be counted"), "{done:?}");
    assert_eq!(site.outputs(), [4, 0, 4]);
}
