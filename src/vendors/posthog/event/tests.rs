use fastrand::Rng;
use serde_json::{Value, json};

use super::*;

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

const KEYS: &[&str] = &[
    "team_id",
    "team_id",
    r"team\u005fid",
    r"\u0074eam_id",
    r"team\\u005fid",
    r#"\"team_id"#,
    "team_id ",
    "Team_id",
    "event",
    r"ev\u0065nt",
    "properties",
    "",
];
const SCALARS: &[&str] = &[
    "42",
    "7",
    "42.0",
    "4.2e1",
    "420E-1",
    "0",
    "-0",
    "-42",
    "1.5",
    "2147483647",
    "2147483648",
    "true",
    "false",
    "null",
];
const PIECES: &[&str] = &[
    r#"\"team_id\":9,"#,
    r#"\""#,
    r"\\",
    r"\\\\\\",
    r"\n",
    r"\/",
    r"\u00e9",
    r"\ud83d\ude00",
    "é",
    "42",
    "{",
    "}",
    "x",
    "some text that fills a block",
];

fn pick(rng: &mut Rng, choices: &[&'static str]) -> &'static str {
    choices[rng.usize(..choices.len())]
}

fn spaced(rng: &mut Rng, text: &str) -> String {
    let spaces = ["", "", "", " ", "\r\n\t"];
    format!("{}{text}{}", pick(rng, &spaces), pick(rng, &spaces))
}

fn any_value(rng: &mut Rng, depth: u8) -> String {
    let text = match rng.u8(..if depth == 0 { 4 } else { 6 }) {
        0 | 1 => pick(rng, SCALARS).to_owned(),
        2 | 3 => format!("\"{}\"", (0..rng.u8(..40)).map(|_| pick(rng, PIECES)).collect::<String>()),
        4 => format!("[{}]", (0..rng.u8(..3)).map(|_| any_value(rng, depth - 1)).join(",")),
        _ => any_object(rng, depth - 1),
    };
    spaced(rng, &text)
}

fn any_object(rng: &mut Rng, depth: u8) -> String {
    let mut members = (0..rng.u8(..6)).map(|_| {
        let key = format!("\"{}\"", pick(rng, KEYS));
        format!("{}:{}", spaced(rng, &key), any_value(rng, depth))
    });
    format!("{{{}}}", members.join(","))
}

fn damage(rng: &mut Rng, body: &mut Vec<u8>) {
    let at = rng.usize(..body.len());
    let byte = *rng.choice(b"\"\\{}[],:0-.eu x\n\x00\x1f\x7f\xff").unwrap();
    match rng.u8(..5) {
        0 => body.truncate(at),
        1 => drop(body.remove(at)),
        2 => body.insert(at, byte),
        3 => body[at] = byte,
        _ => body.push(byte),
    }
}

#[test]
fn skimming_gives_the_answers_of_a_full_parse() {
    let mut rng = Rng::with_seed(9);
    let mut met = [0; 4];
    for _ in 0..30_000 {
        let mut bytes = if rng.u8(..20) == 0 { any_value(&mut rng, 2) } else { any_object(&mut rng, 2) }.into_bytes();
        if rng.bool() {
            damage(&mut rng, &mut bytes);
        }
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
