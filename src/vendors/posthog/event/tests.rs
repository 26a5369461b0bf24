use fastrand::Rng;
use serde_json::{Value, json};

use super::*;
use crate::record::random_json::{any_body, quoted};

#[test]
fn the_header_is_read_as_javascript_reads_it() {
    let cases: Vec<Value> = serde_json::from_str(include_str!("../../../../tests/cases/team-id-header.json")).unwrap();
    for case in cases {
        let value = case["value"].as_str().unwrap();
        assert_eq!(header_team(value.as_bytes()).map(u64::from), case["team"].as_u64(), "{value:?}");
    }
    for unusable in [&b"0x+2A"[..], b"0x", b"0b2", b"inf", b"42\xff", b"1e", b".", b"0x80000000"] {
        assert_eq!(header_team(unusable), None, "{unusable:?}");
    }
}

#[test]
fn skimming_gives_the_answers_of_a_full_parse() {
    let mut rng = Rng::with_seed(9);
    let mut met = [0; 4];
    for _ in 0..20_000 {
        let bytes = any_body(&mut rng);
        let text = String::from_utf8_lossy(&bytes);
        let body = EventBody::skim(&bytes);
        let full = match serde_json::from_str::<Value>(&text) {
            Ok(full) => full,
            // JavaScript allows a lone surrogate and a huge number. So does serde_json, where it builds no value.
            Err(_) => {
                let valid = serde_json::from_str::<serde::de::IgnoredAny>(&text).is_ok();
                assert_eq!(body.is_object, valid && text.trim_start().starts_with('{'), "{text}");
                if valid {
                    continue;
                }
                Value::Null
            }
        };
        let team = full.get("team_id");
        let usable = team.and_then(Value::as_f64).filter(|id| id.fract() == 0.0 && (1.0..2147483648.0).contains(id));
        let (kind, agrees) = match body.team() {
            BodyTeam::NotAnObject => (0, !full.is_object()),
            BodyTeam::Missing => (1, full.is_object() && team.is_none()),
            BodyTeam::Is(id) => (2, usable == Some(id.into())),
            BodyTeam::Other(raw) => (3, usable.is_none() && serde_json::from_str::<Value>(&raw).ok().as_ref() == team),
        };
        assert!(agrees, "{:?} from {text}", body.team());
        assert_eq!(body.event().as_deref(), full.get("event").and_then(Value::as_str), "{text}");
        met[kind] += 1;
    }
    assert!(met.iter().all(|&count| count > 1000), "each kind of answer is met often: {met:?}");
}

#[test]
fn an_event_that_is_ordinary_at_a_glance_is_so_in_full() {
    let (mut rng, mut ordinary) = (Rng::with_seed(10), 0);
    for _ in 0..20_000 {
        let bytes = any_body(&mut rng);
        for team in [42, 7, 4].into_iter().filter(|team| is_ordinary_at_a_glance(&bytes, *team)) {
            let (body, text) = (EventBody::skim(&bytes), String::from_utf8_lossy(&bytes));
            assert!([BodyTeam::Is(team), BodyTeam::NotAnObject].contains(&body.team()), "{text}");
            assert_eq!(body.tagging(), None, "{text}");
            ordinary += 1;
        }
    }
    assert!(ordinary > 100, "{ordinary}");
    for event in ["$account_tag_added", "$account_tag_removed", r"\u0024account_tag_added"] {
        assert!(!is_ordinary_at_a_glance(format!(r#"{{"team_id":42,"event":"{event}"}}"#).as_bytes(), 42), "{event}");
    }
    assert!(!is_ordinary_at_a_glance(br#"{"a":{"team_id":42}}"#, 42));
    assert!(is_ordinary_at_a_glance(br#"{"properties":"{\"team_id\":9}","team_id":42}"#, 42));
}

#[test]
fn json_in_a_string_is_judged_as_it_is_once_unquoted() {
    let (mut rng, mut met) = (Rng::with_seed(11), [0; 2]);
    for _ in 0..10_000 {
        let json = any_body(&mut rng);
        let string = quoted(&json).replace('/', if rng.bool() { "/" } else { r"\/" });
        let is_valid = skim::value(&json).is_some();
        assert_eq!(skim::value(string.as_bytes()).unwrap().is_quoted_json(), is_valid, "{string}");
        met[usize::from(is_valid)] += 1;
    }
    assert!(met.iter().all(|&count| count > 1000), "{met:?}");
}

#[test]
fn a_run_of_backslashes_may_end_anywhere_in_a_block() {
    for padding in 0..140 {
        for run in [1, 2, 3, 4, 63, 64, 65, 128, 129] {
            let body = format!(r#"{{"a":"{}{}","team_id":3}}"#, "x".repeat(padding), "\\".repeat(run));
            assert_eq!(EventBody::skim(body.as_bytes()).is_object, run % 2 == 0, "{body}");
        }
    }
}

#[test]
fn what_only_javascript_accepts_is_accepted() {
    let deep = format!("{}{}", "[".repeat(10_000), "]".repeat(10_000));
    for value in [deep.as_bytes(), br#""\ud800""#, b"1e999", b"\"\xff\""] {
        let body = [br#"{"\udc00":0,"event":"#, value, br#","team_id":42}"#].concat();
        assert_eq!(EventBody::skim(&body).team(), BodyTeam::Is(42));
    }
}

fn tagging(timestamp: &str, properties: Value) -> Option<Tagging> {
    let body = json!({
        "uuid": "u-1", "event": "$account_tag_removed", "properties": properties, "timestamp": timestamp, "team_id": 42,
    });
    EventBody::skim(body.to_string().as_bytes()).tagging()
}

#[test]
fn a_tag_event_needs_only_an_account_and_a_tag() {
    let expected = TagEvent {
        uuid: Some("u-1".into()),
        team: 42,
        time: Some(1_793_696_645_120),
        account: "17".into(),
        account_name: None,
        tag: "vip".into(),
        change: Change::Removed,
        actor: Actor::Workflow("w".into()),
    };
    let properties = json!({"account_id": 17, "account_name": null, "tag": " VIP", "workflow_id": "w"});
    for time in ["2026-11-03 09:04:05.120", "2026-11-03T09:04:05.120Z", "2026-11-03T11:04:05.120+02:00"] {
        for properties in [properties.clone(), properties.to_string().into()] {
            assert_eq!(tagging(time, properties), Some(Tagging::Event(expected.clone())));
        }
    }
}

#[test]
fn a_broken_tag_event_is_told_from_other_events() {
    for properties in [json!({"tag": "vip"}), json!("{\"account_id\":"), Value::Null] {
        assert_eq!(tagging("soon", properties), Some(Tagging::Unreadable));
    }
    assert_eq!(EventBody::skim(br#"{"event":"$pageview","x":{"event":"$account_tag_added"}}"#).tagging(), None);
}
