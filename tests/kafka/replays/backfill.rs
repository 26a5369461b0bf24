//! Backfills that read the raw topic.

use serde_json::json;

use super::*;
use crate::support::now_ms;

pub const BACKFILL: [&str; 5] = ["replay", "backfill", "--organization", "org-1", "--yes"];

impl Site {
    /// Events that the processor has long consumed.
    pub fn ingest(&self, events: &[Event]) {
        kafka().produce(&self.lago.raw, (0..).zip(events).map(|(n, event)| event.raw().partition(n % 3)));
        kafka().commit_ends(&self.lago.group, &self.lago.raw);
    }

    pub fn backfill(&self, flags: &[&str]) -> Running {
        self.parkwatch.spawn(&[&BACKFILL[..], flags].concat())
    }
}

#[test]
fn a_partial_backfill_changes_one_flag_and_accounts_for_every_charge() {
    let (site, events) = (Site::new(""), events(30));
    let others = [
        Event { organization: "org-2".into(), ..Event::new("tx-100") },
        Event { code: "storage".into(), ..Event::new("tx-101") },
        Event { timestamp: "1772700001".into(), ..Event::new("tx-102") },
        Event { subscription: "sub-9".into(), ..Event::new("tx-103") },
    ];
    site.ingest(&[&events[..], &events[..2], &others].concat());
    kafka().produce(
        &site.lago.expanded,
        events.iter().map(|event| lago::expanded(&event.raw().json(), "charge-0", json!({}))),
    );
    kafka().produce(&site.lago.dlq, [events[29].park("fetch_subscription")]);
    let _processor = site.processor(|lago, record| {
        let charge = |n| {
            (lago.expanded.clone(), lago::expanded(&record.json(), &format!("charge-{n}"), json!({"region": "eu"})))
        };
        (0..number(record) % 3).map(charge).collect()
    });
    let mut flags = vec!["--code", "api_calls", "--since", "2026-03-05", "--until", "2026-03-05T08:40:01Z"];
    let subscriptions: Vec<String> = (0..7).map(|n| format!("--subscription=sub-{n}")).collect();
    flags.extend(subscriptions.iter().map(String::as_str));
    flags.extend(["--canary", "15"]);
    let done =
        site.backfill(&flags).wait().exits(0).prints("1 parked").prints("2 duplicate").prints("no in-advance charge");
    done.prints("ORGANIZATION_ID=org-1 BM_CODES=api_calls DRY_RUN=false").warns(r#"{} -> {"region":"eu"}"#);
    assert_eq!(
        (fields(&site.run(), "state sent confirmed no_output"), site.lost_and_doubled(&events[..29])),
        ("done 29 19 10".into(), (0, 0))
    );
    for record in site.sent() {
        let raw = events[number(&record)].raw();
        assert_eq!(
            (record.text(), &record.key),
            (&*raw.text().replace("false}", r#"true,"reprocess":true}"#), &raw.key)
        );
    }
}

#[test]
fn a_raw_record_keeps_its_own_key_or_none() {
    for flags in [&[][..], &["--full"]] {
        let (site, events) = (Site::new(""), events(6));
        let key = |n: usize| n.is_multiple_of(2).then(|| format!("own-{n}").into_bytes());
        kafka().produce(&site.lago.raw, (0..).zip(&events).map(|(n, event)| Rec { key: key(n), ..event.raw() }));
        kafka().commit_ends(&site.lago.group, &site.lago.raw);
        let _processor = site.lago.processor();
        site.backfill(flags).wait().exits(0).prints("6 confirmed");
        site.sent().iter().for_each(|record| assert_eq!(record.key, key(number(record))));
    }
}

#[test]
fn a_full_backfill_sends_only_what_was_never_enriched_and_settles_its_parks() {
    let (site, events) = (Site::new(""), events(12));
    site.ingest(&events);
    kafka().produce(&site.lago.enriched, events[..4].iter().map(|event| event.enriched().at(now_ms() - 86_400_000)));
    kafka()
        .produce(&site.lago.dlq, [events[4].park("flag_subscription_refresh"), events[5].park("build_enriched_event")]);
    let _processor = site.lago.processor();
    let report = site.backfill(&["--full", "--json"]).wait().exits(0).json();
    assert_eq!(left_out(&report), reasons([("already-enriched", 4), ("partly-processed", 1)]));
    assert_eq!((site.lost_and_doubled(&events[5..]), site.waiting()), ((0, 0), 1.into()));
    assert!(site.sent().iter().all(|record| record.text() == events[number(record)].raw().text()));
    site.backfill(&["--full"]).wait().exits(0).prints("Nothing to send");
}

#[test]
fn a_killed_backfill_resumes_with_exactly_its_plan_and_excludes_overlapping_ones() {
    let (site, events) = (Site::new(SHORT_LEASE), events(400));
    site.ingest(&events);
    kafka().produce(&site.lago.dlq, events[398..].iter().map(|event| event.park("fetch_subscription")));
    let _processor = site.lago.processor();
    let mut holder = site.backfill(&["--rate", "20"]);
    site.await_target(430);
    holder.signal(libc::SIGKILL);
    let id = site.id();
    site.backfill(&["--code", "api_calls"]).wait().exits(1).warns("overlaps the backfill");
    // Neither a new event nor one whose park has gone since the plan belongs to it.
    kafka().produce(&site.lago.raw, [Event::new("tx-999").raw()]);
    site.parkwatch.run(&["replay", "dismiss", "--filter", "tx-398", "--note", "no", "--yes"]).exits(0);
    site.start(&[]).wait().exits(0).prints("1 confirmed");
    site.parkwatch
        .run(&["replay", "resume", &id, "--yes", "--rate", "500"])
        .exits(0)
        .prints("398 planned, 398 sent: 398 confirmed");
    assert_eq!(site.lost_and_doubled(&[&events[..398], &events[399..]].concat()), (0, 0));
}

#[test]
fn an_empty_selection_writes_nothing_and_retention_is_named() {
    let site = Site::new("");
    site.ingest(&events(9));
    site.backfill(&["--code", "nothing"]).wait().exits(0).prints("Nothing to send");
    kafka().expire(&site.lago.raw, 0, 1);
    site.backfill(&["--dry-run"]).wait().exits(0).prints("Send 8 events").prints("retention cuts the range short");
    site.backfill(&["--source", "clickhouse"]).wait().exits(2);
    assert_eq!(kafka().ends(&site.ledger), [0]);
}

#[test]
fn a_partial_canary_with_no_output_at_all_pauses() {
    let site = Site::new("");
    site.ingest(&events(30));
    let _processor = site.processor(|_, _| Vec::new());
    site.backfill(&[]).wait().exits(1).warns("the canary of 10 failed: 10 no output");
    assert_eq!(site.sent().len(), 10);
}

#[test]
fn a_backfill_whose_source_was_made_again_can_still_be_aborted() {
    let site = Site::new(SHORT_LEASE);
    site.ingest(&events(100));
    let processor = site.lago.processor();
    let mut holder = site.backfill(&["--rate", "5", "--canary", "0"]);
    // The probe settles, and the other 19 of the events that go first are in flight.
    site.await_target(103);
    holder.signal(libc::SIGKILL);
    drop(processor);
    kafka().delete_topic(&site.lago.raw);
    kafka().create_topic(&site.lago.raw, 3);
    site.parkwatch.run(&["replay", "abort", &site.id(), "--yes"]).exits(0).prints("19 records unknown");
    site.ingest(&events(5));
    site.backfill(&["--dry-run"]).wait().exits(0).prints("Send 5 events");
}
