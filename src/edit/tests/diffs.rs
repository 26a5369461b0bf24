//! What a plan shows of an edit.

use super::*;
use crate::record::Header;

fn diff(before: &str, after: &str) -> Vec<String> {
    EditDiff::between(&record(before), &record(after), &mut no_schemas()).text_lines()
}

#[test]
fn a_diff_has_the_headers_and_the_changed_lines_with_their_neighbours() {
    let body = r#"{"a":1,"b":2,"c":3,"currency":"EURO","last":1.10}"#;
    let before = Outgoing { headers: vec![Header::new("same", "1"), Header::new("x", "\x1b")], ..record(body) };
    let after = Outgoing { headers: vec![Header::new("same", "1")], ..record(body.replace("EURO", "EUR")) };
    let lines = EditDiff::between(&before, &after, &mut no_schemas()).text_lines();
    let value = [
        r#"    "b": 2"#,
        r#"    "c": 3"#,
        r#"-   "currency": "EURO""#,
        r#"+   "currency": "EUR""#,
        r#"    "last": 1.10"#,
    ];
    assert_eq!(lines, [&[r"- header x: \x1b"][..], &value, &["  }"]].concat());
    assert_eq!(diff(body, body), [""; 0]);
}

#[test]
fn json_inside_a_string_is_unfolded_unless_that_would_hide_the_change() {
    assert!(diff(r#"{"p":"{\"a\":1}"}"#, r#"{"p":"{\"a\":2}"}"#).contains(&r#"+     "a": 2"#.into()));
    assert!(diff(r#"{"p":"{\"a\":1}"}"#, r#"{"p":"{\"a\": 1}"}"#).contains(&r#"+   "p": "{\"a\": 1}""#.into()));
}

#[test]
fn a_diff_is_bounded_and_still_shows_where_a_long_line_differs() {
    let long = |middle| format!("\"{0}{middle}{0}\"", "é".repeat(5000));
    let lines = diff(&long("old"), &long("new"));
    assert!(
        lines[0].starts_with("- …é")
            && lines[0].contains("old")
            && lines[1].contains("new")
            && lines[1].ends_with("é…")
    );
    assert!(lines.iter().all(|line| line.len() < 200));
    let lines = diff(&format!("{:?}", [0; 1000]), &format!("{:?}", [1; 1000]));
    assert_eq!((lines.len(), lines[40].as_str()), (41, "… and 1,961 more changed lines"));
}

#[test]
fn a_value_of_very_many_lines_is_compared_as_one() {
    let deep = |last| format!("{}{}{last}{}", "[".repeat(250), "0,".repeat(250_000), "]".repeat(250));
    let lines = diff(&deep(1), &deep(2));
    assert!(lines.len() == 2 && lines[0].contains("0,1]") && lines[1].contains("0,2]"), "{lines:?}");
}
