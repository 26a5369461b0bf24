//! Each type of Avro and Protobuf takes the JSON that it is shown as, and refuses what does not fit.

use super::*;

/// What the edited body decodes to, or the reason why there is none.
fn decoded_after(program: &str, body: &[u8], schemas: &mut TopicDecoder) -> String {
    match value_after(&editor(program), body, schemas) {
        Ok(after) => String::from_utf8(readable_value(&record(after), schemas).unwrap().into()).unwrap(),
        Err(failure) => failure.reason.replace("the result breaks the schema: ", "refused: "),
    }
}

/// The JSON that a field is set to, and what must come of it. `None` stands for that same JSON.
type Assignments<'a> = &'a [(&'a str, Option<&'a str>)];

fn assert_takes(schemas: &mut TopicDecoder, body: &[u8], field: &str, cases: Assignments) {
    for (json, expected) in cases {
        let after = decoded_after(&format!(".{field} = {json}"), body, schemas);
        let is_right = match expected.unwrap_or(json) {
            why if why.starts_with("refused: ") => after.starts_with(why) && after.contains(&format!(", at .{field}")),
            json => [",", "}"].iter().any(|end| after.contains(&format!("\"{field}\":{json}{end}"))),
        };
        assert!(is_right, "{field} = {json} gave {after}");
    }
}

#[test]
fn each_avro_type_is_written_exactly_or_refused() {
    let logical = |base: &str, name: &str, more: &str| format!(r#"{{"type":"{base}","logicalType":"{name}"{more}}}"#);
    let fixed = |name, size, more: &str| logical("fixed", name, &format!(r#","name":"F","size":{size}{more}"#));
    let (money, no_decimal) = (r#","precision":4,"scale":2"#, Some("refused: expected a decimal of at most 4 digits"));
    let (no_time, out_of_range) = (Some("refused: expected a string like"), Some("refused: an integer is out of"));
    let cases: &[(String, Assignments)] = &[
        (
            r#""int""#.into(),
            &[
                ("-2147483648", None),
                ("6 / 2", Some("3")),
                ("2147483648", out_of_range),
                ("1.5", Some("refused: expected an integer")),
                (r#""1""#, Some("refused: expected a number")),
            ],
        ),
        (
            r#""long""#.into(),
            &[("-9223372036854775808", None), ("1e999999999", Some("refused: a number has more digits"))],
        ),
        (
            r#""float""#.into(),
            &[("0.1", None), (r#""-Infinity""#, None), ("1e39", Some("refused: a number is out of"))],
        ),
        (r#""bytes""#.into(), &[(r#""/wA=""#, None), (r#""!""#, Some("refused: expected bytes in base64"))]),
        (
            r#""string""#.into(),
            &[(r#""é""#, None), (r#"("\"\\ud83d\"" | fromjson)"#, Some("refused: a string is not UTF-8"))],
        ),
        (
            r#"{"type":"fixed","name":"F","size":2}"#.into(),
            &[(r#""/wA=""#, None), (r#""/w==""#, Some("refused: expected 2 bytes"))],
        ),
        (
            r#"{"type":"enum","name":"E","symbols":["A","B"]}"#.into(),
            &[(r#""B""#, None), (r#""C""#, Some("refused: expected one of A, B"))],
        ),
        (
            logical("bytes", "decimal", money),
            &[("-12.50", None), ("1", Some("1.00")), ("0.001", no_decimal), ("100", no_decimal)],
        ),
        (fixed("decimal", 4, money), &[("-0.01", None), ("1.28", None)]),
        (logical("bytes", "big-decimal", ""), &[("1.230", None), ("12e3", None)]),
        (
            fixed("uuid", 16, ""),
            &[(r#""11111111-1111-1111-1111-111111111111""#, None), ("1", Some("refused: expected a UUID"))],
        ),
        (
            fixed("duration", 12, ""),
            &[(r#"{"months":1,"days":2,"milliseconds":3}"#, None), ("{}", Some("refused: a required field"))],
        ),
        (
            logical("int", "date", ""),
            &[(r#""1969-12-31""#, None), ("1", Some(r#""1970-01-02""#)), (r#""2026-03-05T10:00""#, no_time)],
        ),
        (logical("int", "time-millis", ""), &[(r#""17:30:00.25""#, None), (r#""17:30:00+01:00""#, no_time)]),
        (
            logical("long", "timestamp-millis", ""),
            &[
                (r#""9999-12-31T23:59:59.999Z""#, None),
                (r#""2026-03-05T09:40:00+01:00""#, Some(r#""2026-03-05T08:40:00Z""#)),
                (r#""2026-03-05T08:40:00""#, no_time),
                (r#""2026-03-05T08:40:00.0001Z""#, Some("refused: a time is more precise")),
            ],
        ),
        (
            logical("long", "local-timestamp-micros", ""),
            &[(r#""2026-03-05T08:40:00""#, None), (r#""2026-03-05T08:40:00+01:00""#, no_time)],
        ),
        (r#"{"type":"map","values":{"type":"array","items":"boolean"}}"#.into(), &[(r#"{"z":[true],"a":[]}"#, None)]),
    ];
    for (kind, cases) in cases {
        let schema = format!(r#"{{"type":"record","name":"R","fields":[{{"name":"v","type":["null",{kind}]}}]}}"#);
        assert_takes(&mut with_schema("r.avsc", &schema), b"\0", "v", cases);
    }
}

#[test]
fn a_failure_names_the_field_but_not_a_key_that_is_data() {
    let schema = r#"{"type":"record","name":"R","fields":[{"name":"by","type":{"type":"map","values":"int"}}]}"#;
    let (schemas, body) = (&mut with_schema("r.avsc", schema), b"\x02\x0csecret\x02\0");
    assert_eq!(decoded_after(".by[] |= tostring", body, schemas), "refused: expected a number, at .by.*");
    assert_eq!(decoded_after(". + .by", body, schemas), "refused: the schema has no such field, at .*");
    assert_eq!(decoded_after(".bye = 1", body, schemas), "refused: the schema has no such field, at .bye");
    assert_eq!(decoded_after("del(.by)", body, schemas), "refused: a required field is missing, at .by");
    assert_eq!(decoded_after(".", b"\x02", schemas), "the body could not be decoded by r.avsc");
    let without_source = value_after(&editor("."), b"\0\0\0\0\x07\x02", &mut no_schemas()).unwrap_err();
    assert!(without_source.cause == EditFailureCause::Setup && without_source.reason.contains("--registry"));
}

#[test]
fn unions_within_unions_are_not_tried_for_ever() {
    let next = r#"{"name":"next","type":["null","A","B"]}"#;
    let b = format!(r#"{{"type":"record","name":"B","fields":[{next}]}}"#);
    let schema = format!(r#"{{"type":"record","name":"A","fields":[{{"name":"next","type":["null","A",{b}]}}]}}"#);
    let after = decoded_after("reduce range(90) as $n (1; {next: .})", b"\0", &mut with_schema("a.avsc", &schema));
    assert!(after.starts_with("refused: "), "{after}");
}

#[test]
fn each_protobuf_type_is_written_exactly_or_refused() {
    let imports =
        ["any", "duration", "struct", "timestamp", "wrappers", "field_mask"].map(|it| format!("google/protobuf/{it}"));
    let imports = imports.iter().map(String::as_str).chain(["google/type/date", "confluent/type/decimal"]);
    let head = format!("syntax = 'proto3'; {}", imports.map(|it| format!("import '{it}.proto';")).join(""));
    let (out_of_range, no_time) = (Some("refused: an integer is out of"), Some("refused: expected a string like"));
    let cases: &[(&str, Assignments)] = &[
        ("int32", &[("-1", None), ("2147483648", out_of_range)]),
        ("uint64", &[("18446744073709551615", None), ("-1", out_of_range)]),
        ("repeated sint32", &[("[-2147483648,0]", None), ("[null]", Some("refused: expected a number"))]),
        ("repeated sfixed64", &[("[-1,2]", None)]),
        ("optional float", &[("0.0", None), (r#""NaN""#, None)]),
        ("E", &[(r#""B""#, None), ("7", None), (r#""C""#, Some("refused: expected one of A, B"))]),
        ("map<int32, bytes>", &[(r#"{"-7":"/w==","0":""}"#, None), (r#"{"x":""}"#, Some("refused: expected a key"))]),
        ("google.protobuf.Timestamp", &[(r#""1969-12-31T23:59:59.5Z""#, None), ("5", no_time)]),
        ("google.protobuf.Duration", &[(r#""-1.5s""#, None), (r#""1m""#, no_time)]),
        ("google.type.Date", &[(r#""0000-02-29""#, None), (r#""2026-02-30""#, no_time)]),
        ("confluent.type.Decimal", &[("-12.50", None), ("0", None)]),
        ("google.protobuf.Int64Value", &[("0", None)]),
        ("google.protobuf.FieldMask", &[(r#"["a","b"]"#, None)]),
        ("google.protobuf.Value", &[("null", None), ("false", None), (r#"{"a":[1.5,null,"",{}]}"#, None)]),
        (
            "google.protobuf.Any",
            &[
                (r#"{"@type":"x/N","n":1}"#, None),
                (r#"{"@type":"x/google.protobuf.Duration","value":"1s"}"#, None),
                (r#"{"@type":"x/Unknown","value":"/w=="}"#, None),
                (r#"{"n":1}"#, Some("refused: a required field is missing")),
            ],
        ),
    ];
    for (kind, cases) in cases {
        let schema =
            format!("{head} message M {{ {kind} v = 1; }} message N {{ int32 n = 1; }} enum E {{ A = 0; B = 1; }}");
        assert_takes(&mut with_schema("m.proto#M", &schema), b"", "v", cases);
    }
}

#[test]
fn protobuf_keeps_to_required_fields_groups_and_oneofs() {
    let fields =
        "required int32 r = 1; optional group G = 2 { optional int32 n = 1; } oneof o { int32 a = 3; int32 b = 4; }";
    let schemas = &mut with_schema("m.proto", &format!("syntax = 'proto2'; message M {{ {fields} }}"));
    let body = b"\x08\x01\x13\x08\x01\x14\x18\x01\x28\x01";
    assert_eq!(value_after(&editor(".g.n = 0"), body, schemas).unwrap(), b"\x08\x01\x13\x08\0\x14\x18\x01\x28\x01");
    assert_eq!(decoded_after("del(.r)", body, schemas), "refused: a required field is missing, at .r");
    assert_eq!(decoded_after(".b = 1", body, schemas), "refused: another field of its oneof is set too, at .b");
    assert!(decoded_after(r##"."#5" = [2]"##, body, schemas).ends_with("can be deleted, but not changed, at .#5"));
}

#[test]
fn an_item_keeps_its_own_branch_or_the_record_fails() {
    let leg = |name| format!(r#"{{"type":"record","name":"{name}","fields":[{{"name":"n","type":"int"}}]}}"#);
    let union = format!("[{},{}]", leg("Debit"), leg("Credit"));
    let nested = format!(r#"{{"type":"record","name":"Leg","fields":[{{"name":"in","type":{union}}}]}}"#);
    let debit = |n: u8| [0, n * 2];
    let credit = |n: u8| [2, n * 2];
    let body = |legs: &[[u8; 2]]| [vec![legs.len() as u8 * 2], legs.concat(), vec![0]].concat();
    for (items, n, rebuilt) in [(&union, ".n", "{n: (.n + 1)}"), (&nested, ".in.n", "{in: {n: (.in.n + 1)}}")] {
        let schemas = &mut with_schema("r.avsc", &format!(r#"{{"type":"array","items":{items}}}"#));
        let mixed = body(&[debit(1), credit(5)]);
        for (program, before, after) in [
            (format!(".[]{n} *= 5"), &mixed, body(&[debit(5), credit(25)])),
            (format!(".[]{n} |= 6 - ."), &mixed, body(&[debit(5), credit(1)])),
            ("reverse".into(), &mixed, body(&[credit(5), debit(1)])),
            (format!("reverse | .[]{n} += 4"), &mixed, body(&[credit(9), debit(5)])),
            (". + [.[1]]".into(), &mixed, body(&[debit(1), credit(5), credit(5)])),
            ("del(.[0])".into(), &body(&[debit(5), credit(5)]), body(&[credit(5)])),
            (format!("map({rebuilt})"), &body(&[credit(1), credit(2)]), body(&[credit(2), credit(3)])),
        ] {
            assert_eq!(value_after(&editor(&program), before, schemas), Ok(after), "{program}");
        }
        let after = decoded_after(&format!("map({rebuilt})"), &mixed, schemas);
        assert!(after.starts_with("refused: an item fits several branches"), "{after}");
        // By hand, 1 and 5 that became 5 and 25 look as if the 5 had moved.
        let shown = decoded_after(".", &mixed, schemas);
        let typed = shown.replace('5', "25").replace('1', "5");
        let by_hand = EditSpec::from_hand_edit(shown.as_bytes(), typed.as_bytes()).unwrap().program.unwrap();
        let after = decoded_after(&by_hand, &mixed, schemas);
        assert!(after.starts_with("refused: an item fits several branches"), "{by_hand}: {after}");
    }
}

#[test]
fn a_protobuf_item_keeps_the_fields_that_the_schema_lacks() {
    let schema = "syntax = 'proto3'; message M { repeated I l = 1; message I { int32 n = 1; } }";
    let body = |a: u8, b: u8| vec![0x0a, 4, 0x08, a, 0x38, 1, 0x0a, 4, 0x08, b, 0x38, 2];
    let after =
        value_after(&editor(".l[].n *= 100 | .l[1].n = 1"), &body(1, 100), &mut with_schema("m.proto#M", schema));
    assert_eq!(after, Ok(body(100, 1)));
}

#[test]
fn a_float_that_may_have_lost_digits_is_no_integer_and_no_decimal() {
    let decimal = r#"{"type":"bytes","logicalType":"decimal","precision":38,"scale":18}"#;
    let fields = format!(r#"{{"name":"d","type":{decimal}}},{{"name":"l","type":"long"}}"#);
    let avro = with_schema("r.avsc", &format!(r#"{{"type":"record","name":"R","fields":[{fields}]}}"#));
    let message = "message M { confluent.type.Decimal d = 1; int64 l = 2; }";
    let protobuf =
        with_schema("m.proto#M", &format!("syntax = 'proto3'; import 'confluent/type/decimal.proto'; {message}"));
    for (mut schemas, empty) in [(avro, &b"\x02\0\0"[..]), (protobuf, b"")] {
        for (set, program, expected) in [
            (".d = 1234.123456789012345678", ".d += 1", "calculated as a float"),
            (".d = 1.000000000000000001", ".d += 1", "calculated as a float"),
            (".l = 1700000000123456789", ".l /= 1", "calculated as a float"),
            (".l = 1700000000123456789", ".l += 1", "1700000000123456790"),
            (".d = 1.5", ".d += 1", "2.5"),
            (".d = 1.5", ".d = -1234.123456789012345678", "-1234.123456789012345678"),
        ] {
            let body = value_after(&editor(set), empty, &mut schemas).unwrap();
            let after = decoded_after(program, &body, &mut schemas);
            assert!(after.contains(expected), "{set}, then {program}: {after}");
        }
    }
}

#[test]
fn a_timestamp_that_is_given_by_its_fields_keeps_nothing_of_the_old_one() {
    let schema =
        "syntax = 'proto3'; import 'google/protobuf/timestamp.proto'; message M { google.protobuf.Timestamp v = 1; }";
    let cases = [("{seconds: 2}", Some(r#""1970-01-01T00:00:02Z""#)), ("{}", Some(r#""1970-01-01T00:00:00Z""#))];
    assert_takes(&mut with_schema("m.proto#M", schema), b"\x0a\x04\x08\x01\x10\x05", "v", &cases);
}
