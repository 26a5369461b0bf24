//! What a plan sends, what it leaves out, and what writes nothing.

use super::*;
use crate::support::now_ms;

#[test]
fn parks_are_sent_once_byte_for_byte_and_confirmed() {
    let site = Site::new("");
    let (events, _processor) = (site.park(40), site.lago.processor());
    kafka().produce(&site.lago.dlq, [events[3].park("fetch_subscription"), Rec::new("not json"), Rec::default()]);
    let parkwatch = site.parkwatch.clone().env("SUDO_USER", "ada");
    let report = parkwatch.json(&[&START[..], &["--note", "after the fix"]].concat());
    assert_eq!(left_out(&report), reasons([("duplicate", 1), ("unreadable", 2)]));
    assert_eq!(fields(&site.run(), "state planned sent confirmed reparked"), "done 40 40 40 0");

    let mut sent: Vec<_> =
        site.sent().into_iter().map(|record| (record.text().to_owned(), record.key.unwrap())).collect();
    let mut parked: Vec<_> = events.iter().map(|event| (event.parked_bytes(), event.raw_key().into_bytes())).collect();
    sent.sort();
    parked.sort();
    assert_eq!(sent, parked);

    let entries = kafka().ends(&site.ledger);
    site.start(&[]).wait().exits(0).prints("Nothing to send").prints("41 already-replayed");
    assert_eq!((site.on_target(), kafka().ends(&site.ledger), site.waiting()), (40, entries, 2.into()));
    site.parkwatch
        .run(&["replay", "show", &site.id()])
        .exits(0)
        .prints("by ada@")
        .prints("after the fix")
        .prints("canary    passed");
    assert_eq!(site.parkwatch.json(&["replay", "show", &site.id()])["trail"][0]["user"], "ada");
    assert!(
        kafka()
            .read_all(&site.ledger)
            .iter()
            .all(|entry| !entry.text().contains("tx-3") && !entry.text().contains("org-1"))
    );
}

#[test]
fn nothing_is_written_without_a_plain_yes() {
    let site = Site::new("");
    site.park(3);
    site.parkwatch.run(&["replay", "start"]).exits(2).prints("Send 3 records").warns("give --yes");
    site.start(&["--dry-run"]).wait().exits(0).prints("Send 3 records");
    site.start(&["--read-only"]).wait().exits(2).warns("read-only");
    site.start(&["--filter", "tenant = nobody"]).wait().exits(0).prints("Nothing to send");
    site.start(&["--include", "cross-tenant"]).wait().exits(2);
    let mut terminal = site.parkwatch.terminal(&["replay", "start"], 200, 40);
    terminal.sees("[y/N]").press("\r").sees("not confirmed");
    let named =
        Parkwatch::with_profile(&format!("name = 'prod'\nconfirm_by_name = true\n{}", site.lago.profile(&site.ledger)));
    named.run(&START).exits(2).warns("--confirm prod");
    named.terminal(&["replay", "start"], 200, 40).sees("Type prod").press("y\r").sees("not confirmed");
    assert_eq!((site.on_target(), kafka().ends(&site.ledger)), (0, vec![0]));
}

#[test]
fn earlier_replays_are_found_by_all_five_fields() {
    let (site, now) = (Site::new(""), now_ms());
    let events = events(7);
    let park = |event: &Event| lago::park(&event.parked_bytes(), "fetch_subscription", "timeout", now - 60_000);
    kafka().produce(&site.lago.dlq, events.iter().map(park));
    let look_alikes = [
        events[0].clone(),
        Event { organization: "org-2".into(), ..events[1].clone() },
        Event { subscription: "other".into(), ..events[2].clone() },
        Event { code: "storage".into(), ..events[3].clone() },
        Event { timestamp: "1772700000.124".into(), ..events[4].clone() },
    ];
    kafka().produce(&site.lago.enriched, [events[5].enriched().at(now - 120_000)]);
    kafka().produce(&site.lago.enriched, look_alikes.iter().map(Event::enriched));
    kafka().produce(&site.lago.raw, [events[6].raw()]);
    let report = site.parkwatch.json(&["replay", "start", "--dry-run"]);
    assert_eq!(
        (left_out(&report), &report["plans"][0]["planned"]),
        (reasons([("already-replayed", 1), ("partly-processed", 1), ("queued", 1)]), &4.into())
    );
}

#[test]
fn doubts_are_left_out_until_the_operator_names_them() {
    let (site, now, events) = (Site::new(""), now_ms(), events(4));
    let park = |n: usize, code, error, age| lago::park(&events[n].parked_bytes(), code, error, now - age);
    kafka().produce(
        &site.lago.dlq,
        [
            park(0, "fetch_subscription", "timeout", 900_000),
            park(1, "fetch_subscription", "timeout", 1000),
            park(2, "", "failed to push to events_enriched_expanded topic", 1000),
            park(2, "fetch_subscription", "timeout", 900),
            park(3, "flag_subscription_refresh", "redis", 1000),
        ],
    );
    let other = Event::new("other");
    kafka().produce(
        &site.lago.enriched,
        [other.enriched().at(now - 999_000), other.enriched().at(now - 500_000), events[3].enriched()],
    );
    kafka().expire(&site.lago.enriched, 0, 1);
    let report = site.parkwatch.json(&["replay", "start", "--dry-run"]);
    assert_eq!(left_out(&report), reasons([("partly-processed", 3), ("unverified", 1)]));
    let _processor = site.lago.processor();
    site.start(&["--filter", "step = fetch_subscription"]).wait().exits(0).prints("would repeat").prints("1 confirmed");
    site.start(&["--include", "unverified,partly-processed"]).wait().exits(0).prints("3 confirmed");
    assert_eq!((site.lost_and_doubled(&events), site.waiting()), ((0, 0), 0.into()));
}

#[test]
fn a_park_that_asks_for_a_partial_pass_is_followed_to_the_expanded_topic() {
    let site = Site::new("");
    let event = Event::new("tx-1")
        .parked_bytes()
        .replace(r#""source_metadata":null"#, r#""source_metadata":{"reprocess":true}"#);
    kafka().produce(&site.lago.dlq, [lago::park(&event, "fetch_subscription", "timeout", now_ms())]);
    let _processor = site.lago.processor();
    site.start(&[]).wait().exits(0).prints("1 confirmed");
    assert_eq!(kafka().ends(&site.lago.enriched), [0]);

    // It never stands in for the full park of its event.
    let (partial, full) = (event.replace("tx-1", "tx-2"), Event::new("tx-2"));
    let partial = || lago::park(&partial, "fetch_subscription", "timeout", now_ms() + 1000);
    kafka().produce(&site.lago.dlq, [partial(), full.park("build_enriched_event")]);
    site.start(&["--filter", "step = fetch_subscription"]).wait().exits(0).prints("1 confirmed");
    assert_eq!(site.waiting(), 1);
    kafka().produce(&site.lago.dlq, [partial()]);
    site.start(&[]).wait().exits(0).prints("1 confirmed");
    assert_eq!((kafka().ends(&site.lago.enriched), site.waiting()), (vec![1], 0.into()));
}

#[test]
fn a_dismissed_park_is_not_sent_until_that_is_undone() {
    let site = Site::new("");
    let (events, _processor) = (site.park(3), site.lago.processor());
    let dismiss = ["replay", "dismiss", "--yes", "--filter", "tx-1"];
    site.parkwatch.run(&dismiss).exits(2);
    site.parkwatch.run(&[&dismiss[..], &["--note", "test data"]].concat()).exits(0).prints("Dismissed 1 park");
    assert_eq!(site.waiting(), 2);
    site.start(&[]).wait().exits(0).prints("1 dismissed").prints("2 confirmed");
    site.parkwatch.run(&["replay", "list"]).prints("test data");
    site.parkwatch.run(&[&dismiss[..], &["--undo"]].concat()).exits(0).prints("Restored 1 park");
    site.start(&[]).wait().exits(0).prints("1 confirmed");
    assert_eq!(site.lost_and_doubled(&events), (0, 0));
}
