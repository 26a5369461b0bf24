use super::*;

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
    let out = Lago.outgoing(&park(&event, "build_enriched_event", "")).unwrap();
    assert_eq!(out.value.unwrap(), event.as_bytes());
    assert_eq!(out.key.unwrap(), b"org-1-sub-1");
}

#[test]
fn every_spelling_of_a_time_is_the_same_event() {
    let identity = |time: &str| Lago.event(event(time, "").as_bytes()).unwrap().identity;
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
        let identity = |json: &str| Lago.event(json.as_bytes()).unwrap().identity;
        assert_ne!(identity(&base), identity(&base.replace(from, to)), "{from}");
    }
}

#[test]
fn only_failed_pushes_and_refreshes_were_partly_processed() {
    let partial = |code, cause| Lago.park(&park(&event("5", ""), code, cause)).unwrap().hazard.is_some();
    assert!(partial("", "failed to push to events_enriched topic"));
    assert!(partial("flag_subscription_refresh", "redis down"));
    assert!(!partial("", "could not load the filters"));
    assert!(!partial("fetch_subscription", "timeout"));
}

#[test]
fn a_park_without_an_event_is_undecodable() {
    for event in ["null", "[]", "{}", "\"text\""] {
        assert!(Lago.park(&park(event, "", "")).is_err(), "{event}");
    }
    assert!(Lago.park(&Record::default()).is_err());
}

#[test]
fn a_backfill_changes_only_the_flag() {
    let edited = |rest: &str, partial| {
        let out = Lago.backfill(format!("{}\n", event("1.10", rest)).as_bytes(), partial)?;
        String::from_utf8(out.value?).ok()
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
