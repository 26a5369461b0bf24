//! An edit by hand becomes a small program.

use super::*;

fn patch(original: &str, edited: &str) -> String {
    let spec = EditSpec::from_hand_edit(original.as_bytes(), edited.as_bytes());
    spec.map_or_else(|why| why.to_string(), |spec| spec.program.unwrap_or_default())
}

#[test]
fn the_patch_holds_only_what_was_typed() {
    for (original, edited, expected) in [
        (r#"{"card":"4111","c":"EURO"}"#, r#"{"card":"4111","c":"EUR"}"#, r#".c = "EUR""#),
        (
            r#"{"a":{"b c":1}}"#,
            r#"{"a":{"b c":1.50,"end":[-0,1E3]}}"#,
            r#".a."b c" = 1.50 | .a.end = [("-0"|fromjson),1E3]"#,
        ),
        (r#"{"old":{"card":"4111"}}"#, r#"{"new":{"card":"4111"}}"#, ".new = .old | del(.old)"),
        (r#"{"card":4111}"#, r#"{"in":{"card":4111}}"#, ". as $original | .in = $original | del(.card)"),
        (
            r#"{"i n":{"card":4111}}"#,
            r#"{"card":4111}"#,
            r#". as $original | .card = $original."i n".card | del(."i n")"#,
        ),
        (
            r#"[{"c":"4111"}]"#,
            r#"[{"c":"4111"},{"c":"4111","n":1}]"#,
            r#". as $original | . |= .[0:1] + [{"c":$original[0].c,"n":1}]"#,
        ),
        (r#"["a","b","c","d"]"#, r#"["b","c","d"]"#, ". |= .[1:4]"),
        (r#"{"l":["a","b"]}"#, r#"{"l":["b","new","a"]}"#, r#".l |= .[1:2] + ["new"] + .[0:1]"#),
        (r#"[{"k":"x","n":1},{"k":"y","n":2}]"#, r#"[{"k":"y","n":3}]"#, ".[1].n = 3 | . |= .[1:2] | guessed_items"),
        (
            r#"{"p":"{\"card\":4111,\"n\":1}"}"#,
            r#"{"p":"{\"card\":4111,\"n\":2}"}"#,
            ".p |= (fromjson | .n = 2 | tojson)",
        ),
        (r#"{"s":""}"#, r#"{"s":"\\(now) \" é"}"#, r#".s = "\\(now) \" é""#),
    ] {
        assert_eq!(patch(original, edited), expected);
        assert_eq!(edit(expected, original), edited);
    }
}

#[test]
fn the_text_to_edit_is_safe_and_changes_nothing_by_itself() {
    let body = "{\"a\":[1.10,{},[]],\"s\":\"\\u00e9\u{9b}\",\"a\":{\"b\":\"[\"}}";
    let text = indented_json(body.as_bytes()).unwrap();
    let lines =
        ["{", r#"  "a": ["#, "    1.10,", "    {},", "    []", "  ],", r#"  "s": "\u00e9\u009b","#, r#"  "a": {"#];
    assert_eq!(text, format!("{}\n    \"b\": \"[\"\n  }}\n}}\n", lines.join("\n")));
    assert!(EditSpec::from_hand_edit(body.as_bytes(), text.as_bytes()).unwrap().is_empty());
}

#[test]
fn what_cannot_be_a_patch_is_refused() {
    assert!(
        patch("{}", "{\n\"a\":1,}").starts_with("the edited text is not JSON: "),
        "{}",
        patch("{}", "{\n\"a\":1,}")
    );
    assert!(patch("{}", "{\n\"a\":1,}").contains("line 2"));
    assert!(patch("{", "{}").contains("the record's value is not JSON"));
    assert!(patch(r#"{"a":1}"#, r#"[{"a":1}]"#).contains("replaces the whole value"));
    assert!(patch(r#""[1,2]""#, r#""{\"a\":1}""#).contains("replaces the whole value"));
    assert!(patch("{}", &format!(r#"{{"a":"{}"}}"#, "x".repeat(5000))).contains("the limit is 4,096"));
}

#[test]
fn text_that_the_record_has_is_not_spelt_out() {
    let (packed, unpacked) = (r#"{"p":"{\"card\":4111,\"n\":1}"}"#, r#"{"p":{"card":4111,"n":2}}"#);
    let note = r#"{"s":"é Ann Lee, 12 Mill Road, Leeds"}"#;
    for (original, edited, expected) in [
        (packed, unpacked, ".p |= (fromjson | .n = 2)"),
        (unpacked, packed, ".p |= (.n = 1 | tojson)"),
        (packed, r#"{"q":{"card":4111,"n":1}}"#, ". as $original | .q = ($original.p | fromjson) | del(.p)"),
        (r#"{"p":[4111]}"#, r#"{"q":"[4111]"}"#, ". as $original | .q = ($original.p | tojson) | del(.p)"),
        (note, &note.replace("12", "13"), r#".s |= .[0:12] + "3" + .[13:30]"#),
        (note, &note.replace('é', "X").replace("ds", "dZ"), r#".s |= "X" + .[1:29] + "Z""#),
        (note, &note.replace('}', r#","t":"é Ann Lee, 12 Mill Road, Leeds"}"#), ". as $original | .t = $original.s"),
    ] {
        assert_eq!(patch(original, edited), expected);
        assert_eq!(edit(expected, original), edited);
    }
}
