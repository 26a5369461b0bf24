use super::*;
use crate::pipeline::Format;
use crate::record::Record;

fn event(timestamp: &str, rest: &str) -> String {
    format!(
        r#"{{"organization_id":"org-1","external_subscription_id":"sub-1","transaction_id":"tx-1","code":"api_calls","timestamp":{timestamp}{rest}}}"#
    )
}

fn park(event: &str, code: &str, cause: &str) -> Record<'static> {
    let value = format!(
        r#"{{"event": {event} ,"initial_error_message":"{cause}","error_code":"{code}","failed_at":"2026-03-05T08:40:01.123456789Z"}}"#
    );
    Record { value: Some(value.into_bytes().into()), ..Record::default() }
}

#[test]
fn a_replay_keeps_every_byte_of_the_event() {
    let event = event("1.10", r#", "properties" : {"z":1669859068457630240,"a":"\u00e9"}"#);
    let out = LagoFormat.outgoing(&park(&event, "build_enriched_event", "")).unwrap();
    assert_eq!(out.value.unwrap(), event.as_bytes());
    assert_eq!(out.key.unwrap(), b"org-1-sub-1");
}

#[test]
fn every_spelling_of_a_time_is_the_same_event() {
    let identity = |time: &str| read_event(event(time, "").as_bytes()).unwrap().identity;
    for time in ["\"1772700000.123\"", "\"1772700000.1239\"", "1772700000.1239", "\"2026-03-05T09:40:00.1235+01:00\""] {
        assert_eq!(identity(time), identity("1772700000.123"), "{time}");
    }
    assert_ne!(identity("1772700000.124"), identity("1772700000.123"));
    assert_ne!(identity("\"soon\""), identity("\"later\""));
}

#[test]
fn each_of_the_five_fields_tells_events_apart() {
    let base = event("5", "");
    for (from, to) in [("org-1", "org-2"), ("sub-1", "sub-2"), ("tx-1", "tx-2"), ("api_", "x"), (":5", ":6")] {
        let identity = |json: &str| read_event(json.as_bytes()).unwrap().identity;
        assert_ne!(identity(&base), identity(&base.replace(from, to)), "{from}");
    }
}

#[test]
fn only_errors_that_are_known_to_come_before_any_output_are_safe() {
    use crate::pipeline::HazardKind::{PartlyProcessed, UnknownError};
    for (code, cause, kind) in [
        ("build_enriched_event", "", None),
        ("fetch_subscription", "timeout", None),
        ("", "could not load the filters", None),
        ("", "ERROR: canceling statement (SQLSTATE 57014)", None),
        ("", "failed to push to events_enriched topic", Some(PartlyProcessed)),
        ("", "Failed to push to events_enriched topic", Some(PartlyProcessed)),
        ("flag_subscription_refresh", "redis down", Some(PartlyProcessed)),
        ("fetch_pay_in_advance_charge", "timeout", Some(PartlyProcessed)),
        ("", "could not produce the filters topic", Some(UnknownError)),
        ("", "", Some(UnknownError)),
        ("Fetch_Subscription", "", Some(UnknownError)),
        ("a_code_of_tomorrow", "", Some(UnknownError)),
    ] {
        let hazard = LagoFormat.park(&park(&event("5", ""), code, cause)).unwrap().hazard;
        assert_eq!(hazard.map(|hazard| hazard.kind), kind, "{code}: {cause}");
    }
}

#[test]
fn times_and_ids_are_read_as_go_reads_them() {
    let read = |json: &str| read_event(json.as_bytes()).unwrap().identity;
    for (input, output) in [
        ("2026-03-05T08:40:00.1234567891234Z", "1772700000.123"),
        ("2026-03-05T8:40:00Z", "1772700000"),
        ("2026-03-05T08:40:00,5-00:30", "1772701800.5"),
        ("1969-12-31T23:59:59.9995Z", "-0.001"),
        ("9999-12-31T23:59:59Z", "253402300799"),
        ("1772700153.1529999", "1772700153.153"),
    ] {
        assert_eq!(read(&event(&format!("\"{input}\""), "")), read(&event(output, "")), "{input}");
    }
    let with_id = |id: &str| read(&event("5", "").replace("tx-1", id));
    assert_eq!(with_id(r"cut\ud83d"), with_id(r"cut\ufffd"));
    assert_ne!(with_id(r"cut\ud83d"), with_id(r"cut\ud83d\ud83d"));
    assert_eq!(read(&event("5", "").replace("transaction_id", "Transaction_ID")), with_id("tx-1"));
}

#[test]
fn the_time_of_ingestion_is_read_in_the_apis_form_and_in_a_connectors() {
    let read = |rest: &str| super::event::Fields::read(event("5", rest).as_bytes())?.ingested_at();
    for time in ["\"2026-03-05T08:40:00.000\"", "\"2026-03-05T08:40:00\"", "1772700000", "\"1772700000\""] {
        assert_eq!(read(&format!(r#","ingested_at":{time}"#)), Some(1_772_700_000_000), "{time}");
    }
    assert_eq!([read(""), read(r#","ingested_at":null"#)], [None, None]);
}

#[test]
fn a_rebuilt_event_gets_exactly_its_stored_time() {
    let mut rng = fastrand::Rng::with_seed(1);
    for time in (0..20_000).map(|_| rng.i64(-2_200_000_000_000..9_000_000_000_000)) {
        let stored = StoredEvent { time, ..Default::default() };
        assert_eq!(read_event(&rebuild(&stored, true, 0).value.unwrap()).unwrap().time, Some(time));
    }
}

#[test]
fn an_expression_does_not_run_on_its_own_result() {
    let sent = |rest: &str, code| {
        let value = LagoFormat.outgoing(&park(&event("5", rest), code, "")).unwrap().value.unwrap();
        String::from_utf8(value).unwrap()
    };
    let (evaluated, from_api) = (r#","properties":{"n":"5000"}"#, r#","source":"http_ruby""#);
    assert_eq!(sent(evaluated, "fetch_subscription"), event("5", &format!("{evaluated}{from_api}")));
    let post_processed = format!(r#"{evaluated},"source":"s3","source_metadata":{{"api_post_processed":true}}"#);
    assert_eq!(
        sent(&post_processed, "fetch_subscription"),
        event("5", &post_processed.replace("s3", "http_ruby").replace("true", "false"))
    );
    for (rest, code) in [
        (evaluated, "fetch_billable_metric"),
        (r#","properties":{"n":5}"#, "fetch_subscription"),
        (&post_processed.replace("s3", "http_ruby"), "fetch_subscription"),
    ] {
        assert_eq!(sent(rest, code), event("5", rest));
    }
}

#[test]
fn a_probe_is_post_processed_and_holds_its_expressions_result() {
    let probe = |rest: &str, properties: Option<&str>| {
        String::from_utf8(harmless_form(event("5", rest).as_bytes(), properties.map(str::as_bytes))?).ok()
    };
    let harmless = r#","properties":{"n":"5000"},"source":"http_ruby","source_metadata":{"api_post_processed":true}"#;
    assert_eq!(probe(&harmless.replace("true", "false"), None), Some(event("5", harmless)));
    assert_eq!(probe(r#","properties":{"n":5}"#, Some(r#"{"n":"5000"}"#)), Some(event("5", harmless)));
    assert_eq!(probe(r#","properties":{"n":5}"#, None), None);
}

#[test]
fn a_park_without_an_event_is_undecodable() {
    for event in ["null", "[]", "{}", "\"text\""] {
        assert!(LagoFormat.park(&park(event, "", "")).is_err(), "{event}");
    }
    assert!(LagoFormat.park(&Record::default()).is_err());
}

#[test]
fn a_backfill_changes_only_the_flag() {
    let edited = |rest: &str, partial| {
        let out = for_backfill(format!("{}\n", event("1.10", rest)).as_bytes(), partial)?;
        String::from_utf8(out).ok()
    };
    for (before, partial, after) in [
        ("", true, r#","source_metadata":{"reprocess":true}"#),
        (r#","source_metadata":null,"z":1"#, true, r#","source_metadata":{"reprocess":true},"z":1"#),
        (r#","source_metadata":{ }"#, true, r#","source_metadata":{ "reprocess":true}"#),
        (r#","source_metadata":{"a":false}"#, true, r#","source_metadata":{"a":false,"reprocess":true}"#),
        (r#","source_metadata":{"reprocess": false}"#, true, r#","source_metadata":{"reprocess": true}"#),
        (r#","source_metadata":{"reprocess":true}"#, false, r#","source_metadata":{"reprocess":false}"#),
        (r#","properties":{"reprocess":true}"#, false, r#","properties":{"reprocess":true}"#),
    ] {
        assert_eq!(edited(before, partial).unwrap(), format!("{}\n", event("1.10", after)));
    }
    assert_eq!(edited(r#","source_metadata":7"#, true), None);
}

#[test]
fn no_edit_takes_away_what_keeps_an_event_from_being_charged_twice() {
    let event = |rest: &str| {
        let value = format!(r#"{{"transaction_id":"t","organization_id":"o","code":"c","timestamp":1{rest}}}"#);
        crate::record::Outgoing { value: Some(value.into()), ..Default::default() }
    };
    let guarded = r#","source":"http_ruby","source_metadata":{"api_post_processed":true}"#;
    let is_allowed = |rest: &str| judge_edit(&event(guarded), &mut event(rest)).is_ok();
    assert!(is_allowed(&format!(r#"{guarded},"properties":{{}}"#)));
    assert!(
        !is_allowed(r#","source":"http_ruby""#) && !is_allowed(r#","source_metadata":{"api_post_processed":true}"#)
    );
}
