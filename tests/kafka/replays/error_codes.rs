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
