//! Each convention's preset, on records as its writer makes them.

use super::*;
use crate::pipeline::{HazardKind, Lacks, NewParksKeep, Park, Retrying};
use crate::record::{Header, Outgoing};

type Headers = Vec<Header<'static>>;

const PARKED_AT: Millis = 1_772_700_000_000;
const STACK: &str = "a.Wrapper: failed\n\tat a.B.c(B.java:1)\nCaused by: a.NoStock: item 7\n\t... 2 more\n";

/// Headers with text values, from `name=value|name=value`.
fn text(prefix: &str, headers: &str) -> Headers {
    let pairs = headers.split('|').filter_map(|header| header.split_once('='));
    pairs.map(|(name, value)| Header::new(format!("{prefix}{name}"), value)).collect()
}

/// The original's own headers. Their names are near those that parking adds.
fn own() -> Headers {
    let near = "x-source-system=a|x-original-url=b|source_app=c|id=d|__TypeId__=e|_watermill_message_uuid=f|id=g";
    let odd = [Header { name: b"null".into(), value: None }, Header::new([0xff], [0xfe])];
    [text("", near), odd.into()].concat()
}

fn record(headers: Headers) -> Record<'static> {
    let (key, value) = (Some(b"\xffkey".into()), Some(b"\0value".into()));
    Record { partition: 1, offset: 2, timestamp: PARKED_AT, key, value, headers, decodings: None }
}

/// What each writer adds when the group `shop` fails on offset 7 of partition 3 of `orders`.
fn added(preset: &str) -> Headers {
    let binary = |prefix: &str| {
        let place = [("partition", 3i32.to_be_bytes().to_vec()), ("offset", 7i64.to_be_bytes().to_vec())];
        place.map(|(name, value)| Header::new(format!("{prefix}original-{name}"), value)).to_vec()
    };
    let place = "topic=orders|partition=3|offset=7";
    match preset {
        "connect" => {
            text("__connect.errors.", &format!("{place}|exception.class.name=a.NoStock|exception.message=item 7"))
        }
        "spring" => [
            text("kafka_", "original-topic=orders|exception-fqcn=a.NoStock|exception-message=item 7"),
            text("kafka_dlt-", "original-consumer-group=shop"),
            binary("kafka_"),
        ]
        .concat(),
        "spring-cloud-stream" => [
            text("x-", "original-topic=orders|original-timestamp=12345678|original-timestamp-type=CreateTime"),
            binary("x-"),
            text("x-exception-", &format!("fqcn=a.Wrapper|message=failed|stacktrace={STACK}")),
        ]
        .concat(),
        "streams" => {
            text("__streams.errors.", &format!("exception=a.Wrapper|message=failed|stacktrace={STACK}|{place}"))
        }
        "share-group" => text("__dlq.errors.", &format!("{place}|group=shop|delivery.count=5|message=Offset rejected")),
        "smallrye" => text(
            "dead-letter-",
            &format!("exception-class-name=a.Wrapper|reason=failed|cause-class-name=a.NoStock|cause=item 7|{place}"),
        ),
        "micronaut" => text(
            "micronaut-kafka-",
            "exception-class=a.NoStock|exception-message=item 7|original-topic=orders|original-partition=3|\
             original-offset=7|retry-attempt=5|retry-due-timestamp=1",
        ),
        "karafka" => text("source_", &format!("{place}|consumer_group=shop|attempts=5|trace_id=t")),
        "watermill" => {
            text("", "reason_poisoned=no stock|topic_poisoned=orders|handler_poisoned=h|subscriber_poisoned=s")
        }
        "arroyo" => text("original_", "partition=3|offset=7"),
        "wolverine" => text(
            "",
            "exception-type=Shop.NoStock|exception-message=item 7|exception-stack=   at Shop.Handle()|failed-at=1772700001000|\
             original-destination=kafka://topic/orders|original-partition=3|original-offset=7|attempts=5|deliver-by=2020",
        ),
        "silverback" => [
            text("x-source-", &format!("{place}|consumer-group-id=shop|timestamp=2026")),
            text("x-", "failure-reason=Shop.NoStock in Shop|failed-attempts=5"),
        ]
        .concat(),
        "parkwatch" => text("parkwatch-skip-", &format!("{place}|timestamp=5|group=shop|reason=Skipped: bad|id=s-1")),
        other => panic!("no record of {other}"),
    }
}

fn parked(preset: &str) -> Record<'static> {
    record([own(), added(preset)].concat())
}

fn preset(name: &str) -> Preset {
    conventions().iter().find(|preset| preset.name == name).cloned().unwrap_or_else(|| Preset::plain(conventions()))
}

fn format(name: &str) -> Arc<dyn Format> {
    preset(name).format
}

fn read(name: &str, headers: Headers) -> Park {
    format(name).park(&record(headers)).unwrap()
}

fn recognised_by(record: &Record) -> Vec<&'static str> {
    conventions().iter().filter(|preset| preset.format.recognises(record)).map(|preset| preset.name).collect()
}

/// The parts that a park lacks, by their first letters.
fn lacking(name: &str, park: &Record) -> String {
    let Lacks { key, value, headers } = format(name).lacks(park);
    [(key, 'k'), (value, 'v'), (headers, 'h')].iter().filter(|(lacks, _)| *lacks).map(|(_, part)| part).collect()
}

#[test]
fn each_preset_reads_what_its_writer_gives() {
    let (place, shop, wrapped) = (Some((3, 7)), Some("shop"), "Wrapper: failed; caused by NoStock: item 7");
    for (name, reason, topic, origin, group, attempts) in [
        ("spring-cloud-stream", wrapped, Some("orders"), place, None, None),
        ("streams", wrapped, Some("orders"), place, None, None),
        ("share-group", "Offset rejected", Some("orders"), place, shop, Some(5)),
        ("smallrye", wrapped, Some("orders"), place, None, None),
        ("micronaut", "NoStock: item 7", Some("orders"), place, None, Some(5)),
        ("karafka", "", Some("orders"), place, shop, Some(5)),
        ("watermill", "no stock", Some("orders"), None, None, None),
        ("parkwatch", "Skipped: bad", Some("orders"), place, shop, None),
        ("arroyo", "", None, place, None, None),
        ("wolverine", "NoStock: item 7", Some("orders"), place, None, Some(5)),
        ("silverback", "Shop.NoStock in Shop", Some("orders"), place, shop, Some(5)),
    ] {
        let park = format(name).park(&parked(name)).unwrap();
        let found = (&*park.reason, park.target.as_deref(), park.origin, park.recipients.as_deref(), park.attempts);
        assert_eq!(found, (reason, topic, origin, group, attempts), "{name}");
        assert_eq!((park.hazard, park.retried), (None, name == "micronaut"), "{name}");
    }
    assert_eq!(read("wolverine", added("wolverine")).failed_at, Some(PARKED_AT + 1000));
}

#[test]
fn a_replay_is_the_original_record() {
    for Preset { name, format, .. } in conventions() {
        let partition = (*name != "watermill").then_some(3);
        let original = Outgoing { partition, ..Outgoing::copy_of(&record(own())) };
        assert_eq!(format.outgoing(&parked(name)).unwrap(), original, "{name}");
    }
}

#[test]
fn a_park_is_recognised_by_its_own_preset_alone() {
    for Preset { name, .. } in conventions() {
        assert_eq!(recognised_by(&parked(name)), [*name]);
        assert!(!format(PLAIN).recognises(&parked(name)));
    }
}

#[test]
fn ordinary_records_and_look_alikes_are_not_recognised() {
    for headers in [
        "attempts=1|reason=sale|id=1|failed-at=5|error=none",
        "source_topic=a|source_partition=0|source_offset=1|source_consumer_group=piped",
        "original_topic=a|original_partition=0|original_offset=1|original_consumer_group=piped",
        "x-source-topic=a|x-source-partition=0|x-source-offset=1|x-failed-attempts=1",
        "original_offset=1",
        "original_partition=eu|original_offset=1",
        "exception-type=a|exception-message=b",
        "x-original-topic=a|x-original-partition=0|x-original-offset=1|x-exception-fqcn=as text",
    ] {
        assert_eq!(recognised_by(&record(text("", headers))), [""; 0], "{headers}");
    }
}

#[test]
fn a_record_of_another_writer_is_not_read_as_a_park() {
    for Preset { name, format, .. } in conventions().iter().filter(|preset| preset.name != "connect") {
        assert!(format.park(&record(text("", "trace=1"))).is_err(), "{name}");
    }
}

/// Ledgers keep identities for ever, so what is expected here must never change.
#[test]
fn a_park_has_one_identity_however_its_topic_is_described() {
    for Preset { name, format: own, .. } in conventions() {
        let (topic, place) = match *name {
            "arroyo" => ("", "origin 3 7"),
            "watermill" => ("orders", "id f"),
            _ => ("orders", "origin 3 7"),
        };
        let expected = Identity::of(&[topic.as_bytes(), place.as_bytes(), b"\xffkey", b"\0value"]);
        let overridden = preset(name).overridden(toml::from_str("tenant = 'header.id'").unwrap()).unwrap().format;
        for format in [own, &overridden, &format(PLAIN)] {
            assert_eq!(format.park(&parked(name)).unwrap().identity, expected, "{name}");
        }
    }
    let custom = Preset::custom(toml::from_str("reason = 'header.error'").unwrap()).unwrap().format;
    assert_eq!(custom.park(&record(own())).unwrap().identity, read(PLAIN, own()).identity);
}

#[test]
fn a_hostile_header_never_sends_a_record_astray() {
    let values = [None, Some(vec![]), Some(vec![0xff; 3]), Some(b"-5".to_vec()), Some(vec![b'9'; 100_000])];
    for Preset { name, format, .. } in conventions() {
        for (at, value) in (0..added(name).len()).cartesian_product(&values) {
            let (mut headers, good) = (added(name), format.park(&parked(name)).unwrap());
            headers[at].value = value.clone().map(Into::into);
            let park = record([own(), headers].concat());
            let _ = (format.recognises(&park), format.retrying(&park), format.lacks(&park), format.whole_error(&park));
            let Ok(read) = format.park(&park) else { continue };
            let sent = format.outgoing(&park).unwrap();
            assert!(read.origin.is_none() || read.origin == good.origin, "{name} {at}");
            assert!(read.target.is_none_or(|topic| topic.len() <= 249), "{name} {at}");
            assert_eq!((sent.partition.unwrap_or(3), sent.headers), (3, own()), "{name} {at}");
        }
    }
}

#[test]
fn of_appended_failures_the_last_counts_and_all_are_removed() {
    for name in ["spring-cloud-stream", "streams", "arroyo"] {
        let older = added(name).into_iter().map(|header| Header { value: Some(b"1234".into()), ..header }).collect();
        let twice = record([own(), older, added(name)].concat());
        assert_eq!(format(name).park(&twice), format(name).park(&parked(name)), "{name}");
        assert_eq!(format(name).outgoing(&twice).unwrap().headers, own(), "{name}");
    }
}

#[test]
fn smallrye_puts_the_newest_failure_first() {
    let newest = text("dead-letter-", "exception-class-name=a.Timeout|reason=slow|topic=orders|partition=3|offset=90");
    let park = read("smallrye", [newest, added("smallrye")].concat());
    assert_eq!((&*park.reason, park.origin), ("Timeout: slow", Some((3, 90))));
}

#[test]
fn smallryes_delayed_retries_go_back_to_the_first_topic() {
    let hop = |error, topic, offset| {
        text(
            "delayed-retry-",
            &format!("exception-class-name=a.E|reason={error}|topic={topic}|partition=3|offset={offset}"),
        )
    };
    let counters = |count| text("delayed-retry-", &format!("first-processing-timestamp=1|count={count}"));
    let last = record([hop("newest", "orders_retry_1000", 0), hop("oldest", "orders", 7), own(), counters(1)].concat());
    let park = format("smallrye").park(&last).unwrap();
    assert_eq!((&*park.reason, park.target.as_deref(), park.origin), ("E: newest", Some("orders"), Some((3, 7))));
    assert!(park.retried);
    assert_eq!(format("smallrye").outgoing(&last).unwrap().headers, own());
    let first = record([hop("oldest", "orders", 7), counters(0)].concat());
    assert_eq!([&first, &last].map(|it| format("smallrye").retrying(it)), [Retrying::Yes, Retrying::Perhaps]);
}

#[test]
fn what_smallrye_could_not_deserialize_goes_back_as_its_raw_bytes() {
    let park = |headers: &str| {
        let failure = text("deserialization-failure-", &format!("deserializer=a.D|topic=orders|reason=bad|{headers}"));
        Record { value: None, ..record([added("smallrye"), own(), failure].concat()) }
    };
    let sent = format("smallrye").outgoing(&park("value-data=raw|data=raw")).unwrap();
    assert_eq!((sent.value.unwrap(), sent.headers), (b"raw".into(), own()));
    assert_eq!(lacking("smallrye", &park("value-data=raw|data=raw")), "");
    assert_eq!(lacking("smallrye", &park("data=raw")), "v");
    let bad_key = Record { value: Some(b"raw".into()), ..park("key=true|key-data=raw|data=raw") };
    assert_eq!(format("smallrye").outgoing(&bad_key).unwrap().key.unwrap(), b"raw");
    assert_eq!(lacking("smallrye", &bad_key), "v");
}

#[test]
fn each_preset_says_what_its_parks_lack() {
    for Preset { name, .. } in conventions() {
        let expected = match *name {
            "share-group" => ["h", "kvh"],
            "streams" => ["", "kv"],
            "micronaut" => ["", "kvh"],
            "watermill" => ["k", "k"],
            _ => ["", ""],
        };
        let parks = [parked(name), Record { key: None, value: None, ..parked(name) }];
        assert_eq!(parks.each_ref().map(|park| lacking(name, park)), expected, "{name}");
        assert_eq!(parks.each_ref().map(|park| lacking(PLAIN, park)), expected, "{name}");
    }
    assert_eq!(lacking("streams", &Record { value: None, ..parked("streams") }), "", "a tombstone is whole");
}

#[test]
fn only_writers_that_always_copy_headers_are_trusted_to() {
    for Preset { name, format, .. } in conventions().iter().chain([&preset(PLAIN)]) {
        let copies = !["share-group", "streams", PLAIN].contains(name);
        let expected = if copies { NewParksKeep::KeepHeaders } else { NewParksKeep::KeepOriginOrBytes };
        assert_eq!((format.new_parks(), format.is_share_group()), (expected, *name == "share-group"), "{name}");
    }
}

#[test]
fn a_streams_punctuator_is_listed_without_an_origin() {
    let mut headers = text("__streams.errors.", "exception=a.Overflow|partition=-1|offset=-1");
    headers.extend(
        ["topic", "message"].map(|name| Header { value: None, ..Header::new(format!("__streams.errors.{name}"), "") }),
    );
    let park = read("streams", headers);
    assert_eq!((&*park.reason, park.target, park.origin), ("Overflow", None, None));
}

#[test]
fn the_first_streams_version_prints_its_exception_and_copies_no_headers() {
    let park =
        record(text("__streams.errors.", "exception=a.Bad: no v1.2|message=no v1.2|topic=t|partition=0|offset=1"));
    assert_eq!((&*format("streams").park(&park).unwrap().reason, &*lacking("streams", &park)), ("Bad: no v1.2", "h"));
}

#[test]
fn karafkas_older_prefix_is_read_and_its_made_up_key_is_not_trusted() {
    let old = record(text("original_", "topic=orders|partition=3|offset=7|consumer_group=shop|attempts=5"));
    assert_eq!(format("karafka").park(&old), format("karafka").park(&parked("karafka")));
    assert_eq!((recognised_by(&old), format("karafka").outgoing(&old).unwrap().headers), (vec!["karafka"], vec![]));
    let numbered = |park| lacking("karafka", &Record { key: Some(b"3".into()), ..park });
    assert_eq!([numbered(old), numbered(parked("karafka"))], ["k", ""]);
}

#[test]
fn after_wolverines_retry_topics_only_the_source_topic_is_known() {
    let retries = text("wolverine-kafka-retry-", "source=orders|tier=0|attempt=2|exception-type=E");
    let failure = "exception-type=E|failed-at=1|original-destination=kafka://topic/orders.retry.30s|\
                   original-partition=9|original-offset=0";
    let last = record([own(), retries.clone(), text("", failure)].concat());
    let (park, sent) = (format("wolverine").park(&last).unwrap(), format("wolverine").outgoing(&last).unwrap());
    assert_eq!((park.target.as_deref(), park.origin, park.retried), (Some("orders"), None, true));
    assert_eq!((sent.partition, sent.headers), (None, own()));
    assert_eq!([&record(retries), &last].map(|it| format("wolverine").retrying(it)), [Retrying::Yes, Retrying::No]);
}

#[test]
fn a_wolverine_park_of_another_transport_names_no_topic_that_could_exist() {
    let park = read("wolverine", text("", "exception-type=E|original-destination=rabbitmq://queue/orders"));
    assert_eq!(park.target.unwrap(), "rabbitmq://queue/orders");
}

#[test]
fn a_spring_record_is_on_a_retry_topic_while_its_next_attempt_is_ahead() {
    let retrying = |backoff: Millis| {
        let due = Header::new("retry_topic-backoff-timestamp", &(PARKED_AT + backoff).to_be_bytes()[2..]);
        let attempts = Header::new("retry_topic-attempts", 2i32.to_be_bytes());
        format("spring").retrying(&record([added("spring"), vec![due, attempts]].concat()))
    };
    assert_eq!([1000, 20, -3].map(retrying), [Retrying::Yes, Retrying::Perhaps, Retrying::Perhaps]);
    assert_eq!(format("spring").retrying(&parked("spring")), Retrying::No);
}

#[test]
fn plain_shows_an_obvious_reason_and_changes_nothing() {
    for (headers, value, reason) in [
        ("error=timeout|reason=sale", r#"{"error":"inner"}"#, "timeout"),
        ("error=|x-exception-message=refused", "", "refused"),
        ("", r#"{"error":{"message":"no stock"},"payload":{}}"#, "no stock"),
        ("", r#"{"error":null,"reason":"too late"}"#, "too late"),
        ("trace=1", "\0\u{1}", ""),
    ] {
        let park = Record { value: Some(value.as_bytes().into()), ..record(text("", headers)) };
        let read = format(PLAIN).park(&park).unwrap();
        assert_eq!((&*read.reason, read.hazard.map(|it| it.kind)), (reason, Some(HazardKind::Inexact)));
        assert_eq!(format(PLAIN).outgoing(&park).unwrap(), Outgoing::copy_of(&park));
    }
    assert!(format(PLAIN).park(&Record::default()).is_ok());
}

#[test]
fn plain_records_are_trusted_only_once_a_profile_says_what_they_are() {
    let park = Record { value: Some(br#"{"payload":1}"#.into()), ..record(text("", "error=no")) };
    for (table, is_doubted) in [("raw_copies = true", false), ("payload = '.payload'", false), ("tenant = '.t'", true)]
    {
        let format = preset(PLAIN).overridden(toml::from_str(table).unwrap()).unwrap().format;
        assert_eq!(format.park(&park).unwrap().hazard.is_some(), is_doubted, "{table}");
        assert_eq!(format.outgoing(&park).unwrap().headers, park.headers, "{table}");
        assert_eq!(format.outgoing(&parked("streams")).unwrap().headers, own(), "{table}");
    }
}

#[test]
fn a_usual_name_needs_the_names_that_it_is_made_of() {
    let usual = |topic, group| preset("spring-cloud-stream").dlq_topic_of_group(topic, group);
    assert_eq!(usual(Some("orders"), Some("shop")).unwrap(), "error.orders.shop");
    assert_eq!([usual(Some("orders"), None), usual(None, Some("shop"))], [None, None]);
    assert_eq!(Vec::from_iter(preset("spring").dlq_topic_patterns()), ["{topic}-dlt", "{topic}.DLT"]);
}

#[test]
fn a_wrong_list_or_condition_is_refused() {
    for (table, words) in [
        ("reason = []", "at least one"),
        ("reason = [['.a', '.b']]", "no other list"),
        ("reason = { from = '.a', before = 'header.b' }", "`before`"),
        ("marks = 'has ('", "wrong filter"),
        ("lacks = { key = 'tenant = 1' }", "only parks have"),
        ("lacks = { key = 1 }", "a filter in quotes"),
    ] {
        let refusal = toml::from_str::<FormatTable>(table).unwrap_err();
        assert!(refusal.message().contains(words), "{table}: {refusal}");
    }
}
