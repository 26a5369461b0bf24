//! Bodies that are odd or hostile. Those of real serializers are in the tests against Kafka.

use std::fmt::Write;

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use super::avro::AvroSchema;
use super::framing::SchemaFrame;
use super::json_out::{Fit, JsonForm};
use super::output::{varint, zigzag as long};
use super::parsed::{BodyRequest, EncodedBody, ParsedSchema};
use super::protobuf::ProtobufSchema;
use super::*;
use crate::filter::Filter;
use crate::kafka::Topic;
use crate::record::{Header, RecordPart, skim};
use crate::runtime::Runtime;
use crate::runtime::prelude::*;

fn shown(decoded: Fit<Vec<u8>>) -> String {
    decoded.map_or_else(|why| format!("refused: {why}"), |json| String::from_utf8(json).unwrap())
}

fn avro(schema: &str, body: &[u8]) -> String {
    shown(AvroSchema::parse(schema, []).unwrap().decode(body, JsonForm::Whole))
}

fn protobuf(messages: &str, body: &[u8]) -> String {
    let syntax = if messages.starts_with("syntax") { "" } else { "syntax = 'proto3';" };
    let schema = ProtobufSchema::parse(&format!("{syntax}{messages}"), &[]).unwrap();
    shown(schema.decode(schema.messages_at(&[]).unwrap().0, body, JsonForm::Whole))
}

#[track_caller]
fn assert_refused(shown: String, why: &str) {
    assert!(shown.starts_with("refused: ") && shown.contains(why), "{}", text::shorten(&shown, 300));
}

#[test]
fn avros_logical_types_are_readable_and_exact() {
    let logical = |base: &str, name: &str, more: &str| format!(r#"{{"type":"{base}","logicalType":"{name}"{more}}}"#);
    let fixed = |name, size, more| logical("fixed", name, &format!(r#","name":"F","size":{size}{more}"#));
    for (schema, body, expected) in [
        (r#""long""#.into(), long(i64::MIN), "-9223372036854775808"),
        (r#""float""#.into(), 0.1_f32.to_le_bytes().into(), "0.1"),
        (r#""double""#.into(), f64::NEG_INFINITY.to_le_bytes().into(), r#""-Infinity""#),
        (logical("long", "timestamp-micros", ""), long(-1), r#""1969-12-31T23:59:59.999999Z""#),
        (logical("long", "timestamp-nanos", ""), long(1), r#""1970-01-01T00:00:00.000000001Z""#),
        (logical("long", "timestamp-millis", ""), long(i64::MAX), "9223372036854775807"),
        (logical("long", "local-timestamp-millis", ""), long(1000), r#""1970-01-01T00:00:01""#),
        (logical("long", "timestamp-millis", ""), long(253_402_300_799_000), r#""9999-12-31T23:59:59Z""#),
        (logical("int", "date", ""), long(2_932_896), r#""9999-12-31""#),
        (logical("int", "time-millis", ""), long(86_400_000), "86400000"),
        (logical("int", "date", ""), long(i32::MAX.into()), "2147483647"),
        (logical("bytes", "decimal", r#","precision":5,"scale":3"#), vec![2, 0xfb], "-0.005"),
        (logical("bytes", "big-decimal", ""), vec![6, 2, 12, 5], "12e3"),
        (fixed("decimal", 2, r#","precision":4"#), vec![1, 0], "256"),
        (fixed("uuid", 16, ""), vec![0x11; 16], r#""11111111-1111-1111-1111-111111111111""#),
        (fixed("duration", 12, ""), [[1, 0, 0, 0]; 3].concat(), r#"{"months":1,"days":1,"milliseconds":1}"#),
        (logical("long", "unheard-of", ""), long(5), "5"),
        (r#"{"type":"array","items":"int"}"#.into(), vec![3, 4, 2, 4, 2, 6, 0], "[1,2,3]"),
    ] {
        assert_eq!(avro(&schema, &body), expected, "{schema}");
    }
}

#[test]
fn a_default_that_is_not_valid_does_not_stop_reading() {
    let schema = r#"{"type":"record","name":"R","fields":[{"name":"default","type":"string","default":null}]}"#;
    assert_eq!(avro(schema, b"\x02a"), r#"{"default":"a"}"#);
}

#[test]
fn names_that_the_specification_forbids_do_not_stop_reading() {
    let state = r#"{"type":"enum","name":"my-server.State","symbols":["on hold"]}"#;
    let fields = format!(r#"[{{"name":"order-id","type":{state},"doc":null}},{{"name":"b","type":"State"}}]"#);
    let schema = format!(r#"{{"type":"record","name":"R","namespace":"my-server","fields":{fields}}}"#);
    assert_eq!(avro(&schema, &[0, 0]), r#"{"order-id":"on hold","b":"on hold"}"#);
}

const LINKED: &str = r#"{"type":"record","name":"L","fields":[{"name":"next","type":["null","L"]}]}"#;

#[test]
fn hostile_avro_is_refused_within_the_limits() {
    let nulls = r#"{"type":"array","items":"null"}"#;
    assert_refused(avro(r#""bytes""#, &long(i64::MAX)), "9223372036854775807 bytes is declared where 0 are left");
    assert_refused(avro(r#""string""#, &long(-1)), "a length is negative");
    assert_refused(avro(r#"{"type":"fixed","name":"F","size":4000000000}"#, b"ab"), "where 2 are left");
    assert_refused(avro(nulls, &[long(i64::MIN), vec![0, 0]].concat()), "more values than the limit");
    assert_refused(avro(nulls, &long(60_000).repeat(1000)), "more values than the limit");
    assert_eq!(avro(nulls, &[long(50_000), vec![0]].concat()).len(), 250_001);
    assert!(avro(LINKED, &[vec![2; 99], vec![0]].concat()).starts_with('{'));
    assert_refused(avro(LINKED, &[vec![2; 100], vec![0]].concat()), "deeper than the limit of 100");
    assert_refused(avro(r#"{"type":"record","name":"R","fields":[{"name":"r","type":"R"}]}"#, b""), "deeper");
    assert_refused(avro(LINKED, &[2, 4]), "a union has no branch 2, at .next.next");
    assert_refused(avro(LINKED, &[0, 0]), "1 of its bytes are left over");
    assert_refused(avro(r#""long""#, &[0xff; 11]), "more than 64 bits");
    let decimal = r#"{"type":"bytes","logicalType":"decimal","precision":9}"#;
    assert_refused(avro(decimal, &[long(513), vec![1; 513]].concat()), "a decimal is past the limit");
}

#[test]
fn a_small_schema_cannot_blow_a_small_body_up() {
    let mut doubling = r#"{"type":"record","name":"T0","fields":[]}"#.to_owned();
    for level in 1..30 {
        let fields = format!(r#"[{{"name":"a","type":{doubling}}},{{"name":"b","type":"T{}"}}]"#, level - 1);
        doubling = format!(r#"{{"type":"record","name":"T{level}","fields":{fields}}}"#);
    }
    assert_refused(avro(&doubling, b""), "more values than the limit");
    let wide = format!(r#"{{"type":"record","name":"W","fields":[{{"name":"{}","type":"null"}}]}}"#, "n".repeat(9000));
    assert_refused(
        avro(&format!(r#"{{"type":"array","items":{wide}}}"#), &long(9000)),
        "larger than the limit for its size",
    );
}

#[test]
fn protobuf_is_read_as_its_own_libraries_read_it() {
    let choice = "message M { oneof o { int32 a = 1; string b = 2; } M m = 3; repeated fixed32 r = 4; }";
    assert_eq!(protobuf(choice, b"\x12\x01x\x08\x00"), r#"{"a":0,"r":[]}"#);
    assert_eq!(protobuf(choice, b"\x1a\x02\x08\x01\x1a\x05\x25\x02\0\0\0"), r#"{"m":{"a":1,"r":[2]},"r":[]}"#);
    assert_eq!(protobuf(choice, b"\x22\x04\x01\0\0\0\x48\x07\x25\x02\0\0\0"), r##"{"r":[1,2],"#9":[7]}"##);
    assert_eq!(protobuf("message M { E e = 1; } enum E { A = 0; }", b"\x08\x05"), r#"{"e":5}"#);
    let old = "syntax = 'proto2'; message M { required int32 a = 1; optional int32 b = 2; optional group G = 3 { \
               optional bool c = 1; } }";
    assert_eq!(protobuf(old, b"\x1b\x08\x01\x1c\x08\x02"), r#"{"a":2,"g":{"c":true}}"#);
    assert_refused(protobuf(old, b""), "a required field is missing, at .a");
    assert_refused(protobuf(choice, b"\x0a\x00"), "another type than the schema says, at .a");
}

#[test]
fn confluents_and_googles_imports_are_built_in() {
    let files = include_str!("protobuf/built_in.proto").lines().filter_map(|line| line.strip_prefix("// file: "));
    let mut schema =
        files.fold(String::new(), |mut all, file| writeln!(all, "import '{file}';").map(|()| all).unwrap());
    schema += r#"message M { confluent.type.Decimal d = 1 [(confluent.field_meta) = { params: [{ key: "scale", value: "2" }] }];
        google.type.Date on = 2; }"#;
    assert_eq!(
        protobuf(&schema, b"\x0a\x05\x0a\x01\x6e\x18\x02\x12\x06\x08\x63\x10\x01\x18\x02"),
        r#"{"d":1.10,"on":"0099-01-02"}"#
    );
}

/// `message` is the one that a file was given with.
fn framed_protobuf(messages: &str, message: Option<&str>, indexes_and_body: &[u8]) -> String {
    let schema = ProtobufSchema::parse(&format!("syntax = 'proto3'; {messages}"), &[]).unwrap();
    let message = message.map(|name| schema.message_named(Some(name)).unwrap());
    let record = record(&[b"\0\0\0\0\x01", indexes_and_body].concat());
    let body = EncodedBody::Framed(SchemaFrame::of(&record, RecordPart::Value).unwrap());
    let request = BodyRequest { form: JsonForm::Whole, marks_exact: false };
    shown(ParsedSchema::Protobuf(schema).decode(body, message, request, &"").map(|decoded| decoded.json))
}

#[test]
fn indexes_that_may_or_may_not_count_a_maps_entries_are_not_guessed() {
    let second_nested = |fields: &str, body: &[u8]| {
        let messages = format!("message M {{ {fields} message A {{ int32 a = 1; }} message B {{ string b = 1; }} }}");
        framed_protobuf(&messages, None, &[&[4, 0, 2], body].concat())
    };
    let map = "map<string, int32> m = 1;";
    assert_eq!([second_nested(map, b"\x08\x07"), second_nested(map, b"\x0a\x01x")], [r#"{"a":7}"#, r#"{"b":"x"}"#]);
    assert_refused(second_nested(map, b""), "whether its indexes mean M.B or M.A");
    let entry = "message MEntry { option map_entry = true; string key = 1; int32 value = 2; }";
    assert_eq!(second_nested(&format!("repeated MEntry m = 1; {entry}"), b""), r#"{"a":0}"#);
}

#[test]
fn a_record_of_another_message_is_not_read_as_the_one_that_was_given() {
    let messages = "message Payment { int32 cents = 1; } message Refund { int32 refunded = 1; }";
    assert_eq!(framed_protobuf(messages, Some("Payment"), b"\0\x08\x07"), r#"{"cents":7}"#);
    assert_refused(framed_protobuf(messages, Some("Payment"), b"\x02\x02\x08\x07"), "name Refund, and not Payment");
}

#[test]
fn hostile_protobuf_is_refused_within_the_limits() {
    let linked = "message M { M next = 1; }";
    let nested =
        |depth| (0..depth).fold(Vec::new(), |inner, _| [vec![0x0a], varint(inner.len() as u64), inner].concat());
    assert!(protobuf(linked, &nested(99)).starts_with('{'));
    assert_refused(protobuf(linked, &nested(100)), "deeper than the limit of 100");
    assert_refused(protobuf(linked, &[0x13; 100_000]), "deeper than the limit of 100");
    assert_refused(protobuf(linked, &[vec![0x0a], varint(u64::MAX)].concat()), "is declared where 0 are left");
    let circle = [("a.proto".into(), "import 'b.proto';".into()), ("b.proto".into(), "import 'a.proto';".into())];
    assert!(ProtobufSchema::parse("import 'a.proto';", &circle).unwrap_err().to_string().contains("cycle"));
    let deep = format!("{}{}", "message M {".repeat(10_000), "}".repeat(10_000));
    assert!(ProtobufSchema::parse(&deep, &[]).is_err());
    let option = format!("option (x) = {}{};", "{a /* } */ ".repeat(500_000), "}".repeat(500_000));
    assert!(ProtobufSchema::parse(&option, &[]).unwrap_err().to_string().contains("deeper than the limit"));
}

fn decoder(files: &[&str]) -> TopicDecoder {
    let load = |file| {
        let flag = format!("{}/tests/cases/schemas/{file}", env!("CARGO_MANIFEST_DIR"));
        Arc::new(SchemaFileTable::from_flag(&flag, RecordPart::Value).load().unwrap())
    };
    let settings = SchemaSettings { files: files.iter().map(load).collect(), ..SchemaSettings::default() };
    let catalog = SchemaCatalog::new(&Arc::new(Runtime::new(None, true).unwrap()), &settings);
    catalog.decoder(&Topic::on("main", "orders"), SchemaWait::Never)
}

fn record(value: &[u8]) -> Record<'static> {
    Record { value: Some(value.to_vec().into()), ..Record::default() }
}

fn judged(decoder: &mut TopicDecoder, filter: &str, record: &Record) -> Option<bool> {
    let filter = Filter::parse(filter, 0).unwrap();
    filter.matcher().judge(&*decoder.decode_for(record, &filter.needs()))
}

#[test]
fn a_filter_has_no_answer_about_what_could_not_be_decoded() {
    let mut record = record(b"\0\0\0\0\x2a\x08acme");
    record.headers.push(Header::new("h", "1"));
    let (mut none, mut wrong) = (decoder(&[]), decoder(&["order.avsc"]));
    for (filter, without_schema, with_misfit) in [
        (".a = 1", None, None),
        ("not .a = 1", None, None),
        (".a != 1", None, None),
        ("not has .a", None, None),
        ("not globex", None, None),
        ("acme", Some(true), None),
        ("has value", Some(true), Some(true)),
        ("header.h = 1 or .a = 1", Some(true), Some(true)),
        ("header.h = 2 and .a = 1", Some(false), Some(false)),
    ] {
        assert_eq!(judged(&mut none, filter, &record), without_schema, "{filter}");
        assert_eq!(judged(&mut wrong, filter, &record), with_misfit, "{filter}");
    }
    assert!(none.decode(&record).decode_failure().unwrap().starts_with("schema 42 needs a registry"));
}

#[test]
fn a_key_that_is_a_number_is_not_taken_for_a_prefix() {
    let record = Record { key: Some(1_772_700_000_000_i64.to_be_bytes().to_vec().into()), ..Record::default() };
    assert_eq!(judged(&mut decoder(&[]), "key = 1772700000000", &record), Some(true));
    assert_eq!(judged(&mut decoder(&[]), "not key = 5", &record), Some(true));
    assert_eq!(judged(&mut decoder(&[]), "not key.id = 5", &record), None, "it may be Avro all the same");
}

#[test]
fn a_filter_has_no_answer_about_a_framing_that_is_not_read() {
    let glue = record(&[&[3, 0][..], &[0x44; 16], b"\x08acme"].concat());
    let in_header = Record { headers: vec![Header::new("apicurio.value.globalId", [0; 8])], ..record(b"\x08acme") };
    for record in [glue, in_header, record(b"\0\0\0\0\0\0\0\0\x07\x08acme")] {
        assert_eq!(judged(&mut decoder(&[]), "not .account = acme", &record), None);
        assert_eq!(judged(&mut decoder(&[]), "acme", &record), Some(true));
    }
}

#[test]
fn a_word_is_found_in_a_field_of_bytes() {
    let order = record(&[&ORDER[..ORDER.len() - 2], b"\x0cneedle"].concat());
    let mut decoder = decoder(&["order.avsc"]);
    assert_eq!(judged(&mut decoder, "needle and .blob = bmVlZGxl", &order), Some(true));
}

#[test]
fn a_file_reads_framed_and_bare_bodies_and_leaves_json_alone() {
    let mut decoder = decoder(&["address.avsc"]);
    for body in [&b"\x08Bonn"[..], b"\0\0\0\0\x01\x08Bonn", br#"{"city":"Bonn"}"#, b"\0\0\0\0\x02{\"city\":\"Bonn\"}"] {
        assert_eq!(judged(&mut decoder, ".city = Bonn", &record(body)), Some(true), "{body:?}");
    }
}

const ORDER: &[u8] =
    b"\x02\x08acme\x02\x02n\x02\x07\x02\x02\x02\x02u\x02\x02\x02a\0\0\0\0\0\0\0\0\0\0\x02\x02k\x01\0\x02\xff";
const PAYMENT: &[u8] = b"\x08\x01\x12\x04acme\x32\x03\x0a\x01n\x3a\x02\x01\x02\x42\x05\x08\x01\x12\x01x\x4a\x01c\
    \x5a\x02\x08\x01\x62\x02\x10\x01\x6a\0\x72\x0b\x0a\x09\x0a\x01k\x12\x04\x32\x02\x0a\0\x7a\x0c\x0a\x0ashop.Party";

#[test]
fn any_damage_gives_valid_json_or_a_reason_and_one_field_alone_gives_the_same() {
    let config = Config { cases: 4000, rng_seed: RngSeed::Fixed(16), failure_persistence: None, ..Config::default() };
    for (file, sound) in [("order.avsc", ORDER), ("payment.proto#Payment", PAYMENT)] {
        let decoder = Mutex::new(decoder(&[file]).marking_exact(true));
        assert_eq!(judged(&mut decoder.lock(), ".account = acme", &record(sound)), Some(true), "{file}");
        let edit = (0..sound.len(), 0..2_usize, prop::collection::vec(any::<u8>(), 0..3));
        proptest!(config.clone(), |(edits in prop::collection::vec(edit, 1..4))| {
            let mut body = sound.to_vec();
            for (at, cut, new) in edits {
                body.splice(at.min(body.len())..(at + cut).min(body.len()), new);
            }
            let (record, mut decoder) = (record(&body), decoder.lock());
            let whole = decoder.decode(&record);
            let is_json = whole.readable(RecordPart::Value).and_then(skim::value).is_some();
            prop_assert!(is_json || whole.decode_failure().is_some());
            let by_whole = Filter::parse(".account = acme", 0).unwrap().matcher().judge(&*whole);
            prop_assert_eq!(judged(&mut decoder, ".account = acme", &record), by_whole);
        });
    }
}
