//! A park goes by default only if its error is known to come before every output.

use super::*;
use crate::support::now_ms;

#[test]
fn a_failed_push_is_partly_processed_however_it_is_spelt() {
    let (site, events) = (Site::new(""), events_of("prepaid", 2));
    site.lago.playing(BeforeReprocess).failing("push").ingest([events[0].raw()]);
    site.lago.playing(Reprocess).failing("push").ingest([events[1].raw()]);
    let _processor = site.lago.processor();
    // The outputs of one event are pushed side by side, so the failure can come after the enriched record.
    let cause = "Failed to push to events_enriched_expanded topic";
    kafka().produce(&site.lago.dlq, [lago::park(&Event::new("tx-late").parked_bytes(), "", cause, now_ms())]);
    let report = site.start(&["--json"]).wait().exits(0).json();
    assert_eq!((left_out(&report), site.outputs()), (reasons([("partly-processed", 3)]), [2, 0, 2]));
}

#[test]
fn an_event_that_lacks_only_its_in_advance_charge_is_neither_sent_unasked_nor_called_replayed() {
    let (site, clickhouse) = Site::with_clickhouse();
    let newest = site.lago.playing(AfterReprocess);
    newest.clone().failing("fetch_pay_in_advance_charge").ingest(events_of("prepaid", 3).iter().map(Event::raw));
    clickhouse.consume(&site.lago);
    let _processor = newest.start();
    for parkwatch in [&site.parkwatch, &Parkwatch::with_profile(&site.lago.profile(&site.ledger))] {
        let report = parkwatch.json(&START);
        assert_eq!((left_out(&report), site.outputs()), (reasons([("partly-processed", 3)]), [3, 0, 0]));
    }
    site.start(&["--include", "partly-processed"]).wait().exits(0).prints("3 confirmed");
    assert_eq!((site.outputs(), site.waiting()), ([6, 0, 3], 0.into()));
}

#[test]
fn an_unknown_error_is_left_out_of_replays_and_full_backfills_on_a_doubt() {
    let (site, events) = (Site::new(""), events(3));
    site.ingest(&events);
    let errors = [("a_code_of_tomorrow", "timeout"), ("", "something new"), ("", "ERROR: timeout (SQLSTATE 57014)")];
    let park = |(event, (code, cause)): (&Event, _)| lago::park(event.raw().text(), code, cause, now_ms());
    kafka().produce(&site.lago.dlq, events.iter().zip(errors).map(park));
    let _processor = site.lago.processor();
    for plan in [site.backfill(&["--full", "--dry-run", "--json"]), site.start(&["--dry-run", "--json"])] {
        assert_eq!(left_out(&plan.wait().exits(0).json()), reasons([("unknown-error", 2)]));
    }
    site.start(&["--include", "unknown-error"]).wait().exits(0).prints("3 confirmed");
}

#[test]
fn an_event_that_was_enriched_before_it_parked_is_partly_processed() {
    let ((site, clickhouse), events) = (Site::with_clickhouse(), events_of("prepaid", 2));
    // The processor was down for hours, and then read its last batch again.
    let enriched = lago::enriched(&events[0].raw().json()).at(now_ms() - 5 * 3_600_000);
    kafka().produce(&site.lago.enriched, [enriched]);
    site.lago.playing(Reprocess).failing("fetch_subscription").ingest(events.iter().map(Event::raw));
    clickhouse.consume(&site.lago);
    for parkwatch in [&site.parkwatch, &Parkwatch::with_profile(&site.lago.profile(&site.ledger))] {
        let report = parkwatch.json(&["replay", "start", "--dry-run"]);
        assert_eq!(
            (left_out(&report), &report["plans"][0]["planned"]),
            (reasons([("partly-processed", 1)]), &1.into())
        );
    }
}

#[test]
fn including_an_unknown_error_does_not_send_an_event_that_has_been_enriched() {
    let (site, events) = (Site::new(""), events_of("prepaid", 2));
    let park = |event: &Event| lago::park(event.raw().text(), "", "context deadline exceeded", now_ms() - 1000);
    kafka().produce(&site.lago.dlq, events.iter().map(park));
    site.lago.playing(Reprocess).ingest([events[0].raw()]);
    let _processor = site.lago.processor();
    let report = site.start(&["--include", "unknown-error", "--json"]).wait().exits(0).json();
    assert_eq!((left_out(&report), site.outputs()), (reasons([("partly-processed", 1)]), [2; 3]));
}

#[test]
fn an_unknown_code_does_not_say_whether_an_expression_has_run() {
    let (site, raw) = (Site::new(""), events_of("kilobytes", 1)[0].connector_raw());
    kafka().commit_ends(&site.lago.group, &site.lago.raw);
    kafka().produce(&site.lago.dlq, [lago::park(raw.text(), "fetch_organization", "timeout", now_ms())]);
    let _processor = site.lago.processor();
    let report = site.start(&["--include", "unknown-error", "--json"]).wait().exits(0).json();
    assert_eq!(left_out(&report), reasons([("inexact", 1)]));
    site.start(&["--include", "unknown-error,inexact"]).wait().exits(0);
    assert_eq!(values::values(&site.lago.enriched), ["5000"]);
}
