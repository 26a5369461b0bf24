//! A replayed event is billed as its first pass would have billed it.

use super::*;

/// The `value` of each output on a topic.
pub fn values(topic: &str) -> Vec<String> {
    kafka().read_all(topic).iter().map(|output| output.json()["value"].as_str().unwrap().to_owned()).collect()
}

#[test]
fn an_expression_runs_once_wherever_its_event_was_parked() {
    let (site, events) = (Site::new(""), events_of("kilobytes", 2));
    for (event, step) in events.iter().zip(["fetch_billable_metric", "fetch_subscription"]) {
        let prepaid = Event { code: "prepaid".into(), ..event.clone() };
        site.lago.playing(Reprocess).failing(step).ingest([event.connector_raw(), prepaid.connector_raw()]);
    }
    let failing = site.lago.playing(Reprocess).failing("fetch_subscription").start();
    site.start(&[]).wait().exits(1).prints("4 re-parked");
    drop(failing);
    site.parkwatch.run(&["replay", "abort", &site.id(), "--yes"]).exits(0);
    let _processor = site.lago.processor();
    site.start(&[]).wait().exits(0).prints("4 confirmed");
    let mut values = values(&site.lago.enriched);
    values.sort();
    assert_eq!((values, site.outputs()), (["1", "1", "5000", "5000"].map(String::from).into(), [4, 4, 2]));
}

#[test]
fn a_partial_backfill_keeps_an_expressions_result_from_either_source() {
    let ((site, clickhouse), events) = (Site::with_clickhouse(), events_of("kilobytes", 31));
    site.lago.playing(Reprocess).ingest(events[1..].iter().map(Event::connector_raw));
    let _processor = site.lago.processor();
    site.backfill(&["--source", "kafka"]).wait().exits(0).prints("30 confirmed");
    clickhouse.consume(&site.lago);
    clickhouse.sql(
        "INSERT INTO events_raw VALUES ('org-1', '', 'sub-0', 'never-enriched', '2026-03-05 08:40:00', 'kilobytes', {'n':'5'},
         NULL, '2026-03-05 08:40:00')",
    );
    let done = site.backfill(&["--source", "clickhouse"]).wait().exits(0);
    assert_eq!((values(&site.lago.expanded), site.outputs()[0]), (vec!["5000".to_owned(); 90], 30));
    done.prints("30 confirmed").prints("1 inexact").prints(r#""n":"5000""#);
}

#[test]
fn a_full_backfill_from_clickhouse_sends_parks_as_they_were_and_leaves_the_rest_out() {
    let (site, clickhouse) = Site::with_clickhouse();
    let (prepaid, kilobytes) = (events_of("prepaid", 22), events_of("kilobytes", 2));
    site.ingest(&prepaid[20..]);
    let failing = |step| site.lago.playing(Reprocess).failing(step);
    failing("fetch_subscription").ingest(prepaid[..20].iter().map(Event::raw).chain([kilobytes[0].connector_raw()]));
    failing("fetch_billable_metric").ingest([kilobytes[1].connector_raw()]);
    clickhouse.consume(&site.lago);
    let _processor = site.lago.processor();
    let report = site.backfill(&["--full", "--source", "clickhouse", "--json"]).wait().exits(0).json();
    assert_eq!((site.outputs(), site.waiting()), ([22, 22, 20], 0.into()));
    assert_eq!(values(&site.lago.enriched).iter().filter(|value| *value == "5000").count(), 2);
    assert_eq!(left_out(&report), reasons([("inexact", 2)]));
    site.backfill(&["--full"]).wait().exits(0).prints("2 confirmed");
    assert_eq!(site.outputs(), [24, 24, 22]);
}

#[test]
fn an_event_without_its_metrics_property_is_confirmed_as_on_a_first_pass() {
    let (site, mut events) = (Site::new(""), events_of("bytes", 200));
    events.iter_mut().step_by(10).for_each(|event| event.properties = "{}".into());
    site.lago.playing(Reprocess).failing("fetch_subscription").ingest(events.iter().map(Event::raw));
    let _processor = site.lago.processor();
    site.start(&[]).wait().exits(0).prints("is done").prints("200 confirmed");
    site.backfill(&[]).wait().exits(0).prints("is done").prints("200 confirmed");
    assert_eq!(values(&site.lago.enriched).iter().filter(|value| *value == "<nil>").count(), 20);
}

#[test]
fn an_output_that_the_processor_repeats_is_reported_apart_from_the_runs_own_doubles() {
    let site = Site::new("");
    site.park(5);
    let _processor = site.processor(|lago, record| {
        let passes = if number(record) == 3 { 2 } else { 1 };
        (0..passes).flat_map(|_| enrich(lago, record)).collect()
    });
    site.start(&[]).wait().exits(0).prints("1 record confirmed: it was sent once and enriched twice");
    assert_eq!(fields(&site.run(), "state confirmed doubled"), "done 5 0");
}
