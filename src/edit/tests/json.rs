//! What keeps its bytes in JSON, and the headers.

use super::*;
use crate::record::Header;

#[track_caller]
fn assert_edits(cases: &[(&str, &str, &str)]) {
    for (program, body, expected) in cases {
        assert_eq!(edit(program, body), *expected, "{program}");
    }
}

#[test]
fn only_what_is_named_changes() {
    let odd = r#" {"b" : 1.10,"id":166985906845763024012345, "e":1E3,"s":"\u00e9\/\ud83d","z":-0, "c":"EURO"}  "#;
    assert_eq!(edit(r#".c = "EUR""#, odd), odd.replace("EURO", "EUR"));
    assert_eq!(edit(".id += 1", odd), odd.replace("345", "346"));
    assert_eq!(edit("del(.b)", odd), odd.replace(r#""b" : 1.10,"#, ""));
    for identity in [".", "with_entries(.)", "tojson | fromjson", "walk(.)", ".c = .c", "del(.none.such)"] {
        assert_eq!(edit(identity, odd), odd, "{identity}");
    }
}

#[test]
fn the_layout_is_kept_and_followed() {
    assert_edits(&[
        (".b = [1]", "{\n  \"a\": 1\n}\n", "{\n  \"a\": 1,\n  \"b\": [1]\n}\n"),
        ("del(.c)", r#"{ "a":1,  "b":2,   "c":3 }"#, r#"{ "a":1,  "b":2 }"#),
        ("del(.a)", r#"{ "a":1 }"#, "{}"),
        (".a += [3]", r#"{"a":[1, 2]}"#, r#"{"a":[1, 2, 3]}"#),
        (".n = 1.1", r#"{"n":1.10}"#, r#"{"n":1.1}"#),
        (".n |= floor", r#"{"n":5.0}"#, r#"{"n":5}"#),
    ]);
}

#[test]
fn a_value_that_moves_keeps_its_bytes() {
    assert_edits(&[
        ("del(.[0])", r#"["a","\u0061",{"y":1.0, "x":2}]"#, r#"["\u0061",{"y":1.0, "x":2}]"#),
        ("reverse", r#"[{"a":1, "b":2},{"b":3,"a":4}]"#, r#"[{"b":3,"a":4},{"a":1, "b":2}]"#),
        (".payload", r#"{"a":1,"payload":{"b" :2,"a":"\/"}}"#, r#"{"b" :2,"a":"\/"}"#),
        (".b = .a | del(.a)", r#"{"a":"\u00e9","c":1}"#, r#"{"c":1,"b":"\u00e9"}"#),
        (".[1:] | map(.n = 0)", r#"[{"n":1,"k":"x"},{"k":"y", "n":2}]"#, r#"[{"k":"y", "n":0}]"#),
    ]);
}

#[test]
fn the_last_of_a_repeated_key_counts_and_a_deletion_takes_all() {
    let body = r#"{"a":1,"b":2,"\u0061":3}"#;
    assert_edits(&[
        (".b = .a", body, r#"{"a":1,"b":3,"\u0061":3}"#),
        (".a = 4", body, r#"{"a":1,"b":2,"\u0061":4}"#),
        ("del(.a)", body, r#"{"b":2}"#),
    ]);
}

#[test]
fn json_inside_a_string_keeps_its_bytes_only_if_it_was_read_as_json() {
    let body = r#"{"p":"{\"a\": 1, \u0022u\":\"\u00e9\/\\ud83d\", \"n\": 1.10, \"z\":-0, \"b\": 2}"}"#;
    let changed = body.replace(r#"\"a\": 1, "#, "").replace("2}", r#"\"x\"}"#);
    assert_edits(&[
        (r#".p |= (fromjson | del(.a) | .b = "x" | tojson)"#, body, &changed),
        (r#".p |= (fromjson | del(.a) | .b = "x" | tostring)"#, body, &changed),
        (".p |= (fromjson | tojson)", body, body),
        (r#".p |= gsub(" "; "")"#, r#"{"p":"{\"a\": 1}"}"#, r#"{"p":"{\"a\":1}"}"#),
        (r#".p = "{\"b\":1,\"a\":2}""#, r#"{"p":"{\"a\":2,\"b\":1}"}"#, r#"{"p":"{\"b\":1,\"a\":2}"}"#),
    ]);
}

#[test]
fn assignment_and_deletion_are_those_of_jq() {
    assert_edits(&[
        (r#"(.c | select(. == "EURO")) = "EUR""#, r#"{"a":1}"#, r#"{"a":1}"#),
        (".a.b[1] = 1", "{}", r#"{"a":{"b":[null,1]}}"#),
        (r#"setpath(["a","b"]; 1)"#, "{}", r#"{"a":{"b":1}}"#),
        ("del(.[0], .[1])", "[0,1,2,3]", "[2,3]"),
        ("del(.[-1], .[-2], .[9])", "[0,1,2,3]", "[0,1]"),
        ("del(.[0:2], .[3])", "[0,1,2,3,4]", "[2,4]"),
        (".[] |= select(. % 2 == 1)", "[0,1,2,3]", "[1,3]"),
        (".[1:3] = [9]", "[0,1,2,3]", "[0,9,3]"),
        (".a += .b | .c //= 7 | .[.k] *= 2", r#"{"a":1,"b":2,"k":"b"}"#, r#"{"a":3,"b":4,"k":"b","c":7}"#),
        ("(.. | strings) |= ascii_upcase", r#"{"a":["x",{"b":"y"}]}"#, r#"{"a":["X",{"b":"Y"}]}"#),
        ("def f: .a.b = 1; map(if . then f end)", "[{}]", r#"[{"a":{"b":1}}]"#),
        ("first(.[] | select(. > 0)) = 9", "[0,1,2]", "[0,9,2]"),
        (r#"map(select(IN("a", 1)))"#, r#"["a",2,1]"#, r#"["a",1]"#),
        ("[leaf_paths]", r#"{"a":[1]}"#, r#"[["a",0]]"#),
        ("(.a // .b) = 2 | .c[]? = 3", r#"{"b":1}"#, r#"{"b":2}"#),
        (".n |= tonumber", r#"{"n":"007"}"#, r#"{"n":7}"#),
    ]);
}

#[test]
fn a_deletion_keeps_the_order_of_the_other_keys() {
    assert_edits(&[(".m | del(.a) | tojson", r#"{"m":{"a":1,"b":2,"c":3}}"#, r#""{\"b\":2,\"c\":3}""#)]);
}

#[test]
fn numbers_are_read_from_strings_and_rounded_exactly_or_not_at_all() {
    let unparsed = "the program failed: a string could not be parsed";
    assert_edits(&[
        (".s |= (tonumber + 1 | tostring)", r#"{"s":" 5"}"#, r#"{"s":"6"}"#),
        ("map(tonumber)", r#"["007.50","-007","+5",".5","00"]"#, "[7.50,-7,5,0.5,0]"),
        ("tonumber", r#""5 # x""#, unparsed),
        ("tonumber", r#""""#, unparsed),
        ("tonumber", r#""-""#, unparsed),
        (". * 100 | round", "19.99", "1999"),
        ("floor", "1700000000123456789", "1700000000123456789"),
        (
            ". / 1 | round",
            "1700000000123456789",
            "the program failed: it rounded a float that is too large to be exact",
        ),
    ]);
}

fn header_spec(set: &[(&str, &str)], dropped: &[&str]) -> EditSpec {
    let set_headers = set.iter().map(|(name, value)| (name.to_string(), value.to_string())).collect();
    EditSpec { program: None, set_headers, drop_headers: dropped.iter().map(|name| name.to_string()).collect() }
}

#[test]
fn headers_are_edited_whatever_the_body() {
    let editor = RecordEditor::new(&header_spec(&[("a", "new"), ("z", "")], &["b"])).unwrap();
    let kept = Header { name: b"\xff".into(), value: None };
    let headers =
        vec![Header::new("b", "1"), Header::new("a", "1"), kept.clone(), Header::new("a", "2"), Header::new("b", "2")];
    for value in [None, Some(b"\0\0\0\0\x07 not JSON".to_vec())] {
        let before = Outgoing { partition: Some(3), key: Some(b"k".into()), value, headers: headers.clone() };
        let edited = editor.apply(&before, &mut no_schemas()).unwrap();
        let headers = vec![Header::new("a", "new"), kept.clone(), Header::new("z", "")];
        assert_eq!(edited, Edited { record: Outgoing { headers, ..before }, is_changed: true });
        assert!(!editor.apply(&edited.record, &mut no_schemas()).unwrap().is_changed);
    }
}

#[test]
fn a_spec_is_small_and_leaves_parkwatchs_headers_alone() {
    let refusal = |spec: EditSpec| RecordEditor::new(&spec).unwrap_err().to_string();
    assert!(refusal(header_spec(&[("parkwatch-run", "x")], &[])).contains("cannot be set or dropped"));
    assert!(refusal(header_spec(&[], &["parkwatch-origin"])).contains("cannot be set or dropped"));
    assert!(refusal(header_spec(&[("a", "")], &["a"])).contains("both set and dropped"));
    assert!(refusal(header_spec(&[("", "x")], &[])).contains("cannot be empty"));
    let largest = EditSpec::of_program(format!(".{}", " ".repeat(MOST_EDIT_BYTES - 1)));
    RecordEditor::new(&largest).unwrap();
    assert!(refusal(EditSpec { program: largest.program, ..header_spec(&[], &["a"]) }).contains("the limit is 4,096"));
}

#[test]
fn a_spec_is_described_on_one_line_and_stored_without_its_empty_parts() {
    let spec = EditSpec { program: Some(".a = 1\n| .".into()), ..header_spec(&[("x", "\x1b")], &["y"]) };
    assert_eq!(spec.describe(), r"jq: .a = 1\n| .; set header x=\x1b; drop header y");
    assert_eq!(serde_json::from_str::<EditSpec>(&serde_json::to_string(&spec).unwrap()).unwrap(), spec);
    assert_eq!(serde_json::to_string(&EditSpec::of_program(".")).unwrap(), r#"{"program":"."}"#);
}
