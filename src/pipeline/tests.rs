//! What holds for every format, and the formats that replay to a record's origin.

use std::sync::Arc;

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use super::*;
use crate::record::{Header, Record};

fn any_bytes() -> impl Strategy<Value = Vec<u8>> {
    let json = r#"\{("(event|team_id|properties|timestamp|organization_id|error_code|p)":(-?[0-9]{1,22}|null|"[^"\\]{0,4}"|\{"code":"c"\}|\[|\{),){0,5}"z":0\}"#;
    prop_oneof![
        any::<Vec<u8>>(),
        prop::collection::vec(any::<u8>(), 0..9),
        "(?s).{0,20}|[0-9]{1,3}".prop_map(String::into_bytes),
        json.prop_map(String::into_bytes)
    ]
}

/// Any key, value and headers, with the names that the formats look for among them.
pub fn any_record() -> impl Strategy<Value = Record<'static>> {
    let known = r"dlq_(step|reason|team_id|timestamp|offset)|team_id|x-(error|topic|partition)|__connect\.errors\.(topic|partition|offset|exception\.(message|stacktrace))|kafka_dlt-(original-(topic|partition|offset)|exception-(cause-fqcn|message))";
    let header = (prop_oneof![known.prop_map(String::into_bytes), any_bytes()], prop::option::of(any_bytes()));
    let header = header.prop_map(|(name, value)| Header { name: name.into(), value: value.map(Into::into) });
    let field = || prop::option::of(any_bytes().prop_map(Into::into));
    let parts = (field(), field(), prop::collection::vec(header, 0..8));
    parts.prop_map(|(key, value, headers)| Record { key, value, headers, ..Record::default() })
}

fn custom(table: &str) -> Arc<dyn Format> {
    Preset::custom(toml::from_str(table).unwrap()).unwrap().format
}

fn built_in(name: &str) -> &'static dyn Format {
    &*conventions().iter().find(|preset| preset.name == name).unwrap().format
}

/// One that replays to the origin, and whose group has its name.
pub fn pipeline(name: &str, dlq_topic: &str) -> Pipeline {
    Pipeline {
        id: PipelineId::default(),
        name: name.into(),
        preset: CUSTOM.into(),
        format: custom("reason = '.why'"),
        cluster: "main".into(),
        topic: None,
        group: Some(name.into()),
        group_aliases: Vec::new(),
        retry_topics: Default::default(),
        dlq_topic: dlq_topic.into(),
        dlq_cluster: "main".into(),
        target: ReplayTarget::Origin,
        outputs: Vec::new(),
        start_hook: None,
        stop_hook: None,
        discovered: None,
    }
}

fn record(headers: &[(&str, &[u8])], value: &str) -> Record<'static> {
    let headers = headers.iter().map(|(name, value)| Header::new(*name, *value)).collect();
    Record { headers, value: Some(value.as_bytes().to_vec().into()), ..Record::default() }
}

/// Each character of a value stands for one byte.
fn recorded(headers: &[(String, Option<String>)]) -> Record<'static> {
    let bytes = |text: &String| text.chars().map(|c| c as u8).collect();
    let headers = headers.iter().map(|(name, value)| Header { name: bytes(name), value: value.as_ref().map(bytes) });
    let headers = headers.collect();
    Record { partition: 1, offset: 2, timestamp: 3, key: Some(b"k".into()), headers, ..record(&[], "v") }
}

/// Ledgers keep identities for ever, so the table must never be made again from this code.
#[test]
fn identities_are_those_that_ledgers_hold() {
    let located =
        "origin_topic = 'header.x-topic'\norigin_partition = 'header.x-partition'\norigin_offset = 'header.x-offset'";
    let [bare, located] = ["", located].map(|origin| custom(&format!("reason = 'header.x-error'\n{origin}")));
    for line in include_str!("../../tests/cases/identities.jsonl").lines() {
        let (headers, expected): (Vec<_>, [String; 4]) = serde_json::from_str(line).unwrap();
        let parks = [built_in("connect"), built_in("spring"), &*bare, &*located].map(|it| it.park(&recorded(&headers)));
        let identities = parks.map(|park| park.map_or_else(|why| why.0.into(), |it| it.identity.to_string()));
        assert_eq!(identities, expected, "{line}");
    }
}

#[test]
fn spring_goes_back_to_the_first_origin_and_groups_by_the_cause() {
    let headers: [(_, &[u8]); _] = [
        ("kafka_dlt-original-topic", b"orders"),
        ("kafka_dlt-original-partition", &[0, 0, 1, 2]),
        ("trace", b"t"),
        ("kafka_dlt-original-topic", b"orders-retry"),
        ("kafka_dlt-original-partition", &[0, 0, 0, 0]),
        ("kafka_dlt-exception-fqcn", b"org.springframework.kafka.listener.ListenerExecutionFailedException"),
        ("kafka_dlt-exception-cause-fqcn", b"java.lang.IllegalStateException"),
        ("kafka_dlt-exception-message", b"Listener failed; no stock"),
    ];
    let park = record(&headers, "v");
    let (read, out) = (built_in("spring").park(&park).unwrap(), built_in("spring").outgoing(&park).unwrap());
    assert_eq!((read.target.unwrap(), read.reason), ("orders".into(), "IllegalStateException: no stock".into()));
    assert_eq!((out.partition, out.headers), (Some(258), vec![Header::new("trace", "t")]));
}

#[test]
fn a_java_error_is_grouped_by_its_first_line_and_kept_whole() {
    let stack = "a.Outer: write failed\nsee below\n\tat a.B.c(B.java:1)\n\
                 Caused by: a.Middle: batch 3\nDetail: duplicate key\n\tat a.B.d(B.java:2)\n\t... 4 more\n\
                 Caused by: a.Root: refused\n\t... 5 more\n";
    let connect = ["class.name", "message", "stacktrace"].map(|name| format!("__connect.errors.exception.{name}"));
    let spring = ["fqcn", "message", "stacktrace"].map(|name| format!("kafka_dlt-exception-{name}"));
    for (format, [class, message, trace]) in [(built_in("connect"), connect), (built_in("spring"), spring)] {
        let park =
            record(&[(&class, b"a.Outer"), (&message, b"write failed\nsee below"), (&trace, stack.as_bytes())], "");
        assert_eq!(format.park(&park).unwrap().reason, "Outer: write failed; caused by Root: refused");
        assert_eq!(
            format.whole_error(&park).unwrap(),
            "Outer: write failed\nsee below; caused by Middle: batch 3\nDetail: duplicate key; caused by Root: refused"
        );
    }
}

#[test]
fn a_broken_origin_is_undecodable_rather_than_sent_anywhere() {
    assert!(built_in("spring").park(&record(&[("kafka_dlt-original-partition", b"1")], "")).is_err());
    assert!(built_in("spring").park(&record(&[], "")).is_err());
    for partition in [b"-1", b"xy"] {
        assert!(built_in("connect").park(&record(&[("__connect.errors.partition", partition)], "")).is_err());
    }
}

#[test]
fn attempts_that_are_many_or_unreadable_count_as_retried() {
    let retried = |attempts: &[u8]| {
        let park = record(&[("kafka_original-topic", b"t"), ("retry_topic-attempts", attempts)], "");
        built_in("spring").park(&park).unwrap().retried
    };
    let attempts: [&[u8]; 6] = [&[2], &[0, 0, 0, 2], &[3], &[0, 0, 0, 3], &[0, 1], &[255; 4]];
    assert_eq!(attempts.map(retried), [false, false, true, true, true, true]);
}

#[test]
fn only_parks_of_one_original_record_are_one_event() {
    let at = |offset, park: Record| built_in("connect").park(&Record { offset, ..park }).unwrap().identity;
    let from = |offset: &[u8], value| {
        record(&[("__connect.errors.partition", b"0"), ("__connect.errors.offset", offset)], value)
    };
    assert_eq!(at(1, from(b"5", "a")), at(2, from(b"5", "a")));
    assert_ne!(at(1, from(b"5", "a")), at(2, from(b"6", "a")));
    assert_ne!(at(1, from(b"5", "a")), at(2, from(b"5", "b")));
    assert_ne!(at(1, record(&[], "a")), at(2, record(&[], "a")));
}

#[test]
fn a_custom_payload_is_taken_out_as_it_is_written() {
    let format = custom(
        "reason = '.why'\ntenant = 'header.org'\npayload = '.p'\nkey = '.k'\nfailed_at = '.at'\nremove_headers = ['x-*']",
    );
    let park =
        record(&[("org", b"7"), ("x-try", b"1")], r#"{"why":"no","p":{"b": 1.10},"k":"k\u0031","at":1772700000}"#);
    let (read, out) = (format.park(&park).unwrap(), format.outgoing(&park).unwrap());
    assert_eq!((&*read.reason, read.tenant.unwrap(), read.failed_at), ("no", "7".into(), Some(1_772_700_000_000)));
    assert_eq!((out.key.unwrap(), out.value.unwrap()), (b"k1".into(), br#"{"b": 1.10}"#.into()));
    assert_eq!(out.headers, [Header::new("org", "7")]);
    assert!(format.park(&record(&[], r#"{"why":"no","p":null}"#)).is_err());
    let packed = custom("reason = '.why'\npayload = '.p'\npayload_encoding = 'base64'");
    assert_eq!(packed.outgoing(&record(&[], r#"{"p":"AP8="}"#)).unwrap().value.unwrap(), [0, 255]);
}

proptest! {
    #![proptest_config(Config { cases: 2000, rng_seed: RngSeed::Fixed(7), ..Config::default() })]

    #[test]
    fn no_bytes_panic_a_custom_format_and_every_park_can_be_sent(record in any_record()) {
        let own = custom("reason = '.error_code'\npayload = '.event'\nfailed_at = '.timestamp'\norigin_partition = 'header.x-partition'");
        prop_assert_eq!(own.park(&record).is_ok(), own.outgoing(&record).is_ok());
    }

    #[test]
    fn a_replay_keeps_every_byte_but_the_headers_that_parking_added(record in any_record()) {
        let own = custom("reason = 'header.x-error'");
        let formats: [(&dyn Format, &[&str]); 3] =
            [(built_in("connect"), &["__connect.errors."]), (built_in("spring"), &["kafka_dlt-"]), (&*own, &["x-error", "kafka_dlt-", "__connect.errors."])];
        for (out, added) in formats.into_iter().filter_map(|(format, added)| Some((format.outgoing(&record).ok()?, added))) {
            let kept: Vec<_> = record.headers.iter().filter(|header| !added.iter().any(|added| header.name.starts_with(added.as_bytes()))).cloned().collect();
            prop_assert_eq!((out.key.as_deref(), out.value.as_deref(), out.headers), (record.key.as_deref(), record.value.as_deref(), kept));
        }
    }
}

#[test]
fn an_override_keeps_the_presets_identities_and_groups_and_the_headers_of_its_labels() {
    let spring = conventions().iter().find(|preset| preset.name == "spring").unwrap();
    let headers: [(&str, &[u8]); 5] = [
        ("kafka_original-topic", b"orders"),
        ("kafka_original-partition", &[0, 0, 0, 1]),
        ("kafka_original-offset", &7i64.to_be_bytes()),
        ("kafka_dlt-original-consumer-group", b"shop"),
        ("x-own", b"orders"),
    ];
    let park = record(&headers, r#"{"n":1}"#);
    let facts = |park: Park| (park.identity, park.target, park.origin, park.recipients);
    let tables = "origin_topic = 'header.x-own'|origin_topic = 'header.typo'|origin_offset = 'header.typo'|\
                  group = 'header.typo'|step = 'header.x-own'|key = '.n'";
    for table in tables.split('|') {
        let format = spring.clone().overridden(toml::from_str(table).unwrap()).unwrap().format;
        assert_eq!(facts(format.park(&park).unwrap()), facts(spring.format.park(&park).unwrap()), "{table}");
        let kept = if table == "origin_topic = 'header.x-own'" { 5 } else { 4 };
        assert_eq!(format.outgoing(&park).unwrap().headers, park.headers[kept..], "{table}");
    }
    let unwrapping = spring.clone().overridden(toml::from_str("payload = '.n'").unwrap()).unwrap().format;
    let again = record(&headers, r#"{"n":1,"failed_at":2}"#);
    assert_eq!(unwrapping.park(&park).unwrap().identity, unwrapping.park(&again).unwrap().identity);
    for table in ["exceptions = []", "exceptions = [{}]", "origin_offset = { from = 'header.x', prepend = '1' }"] {
        assert!(spring.clone().overridden(toml::from_str(table).unwrap()).is_err(), "{table}");
    }
    assert!(toml::from_str::<FormatTable>("step = 'header.x-{prefix}'").is_err());
}
