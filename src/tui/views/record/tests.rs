use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use super::*;
use crate::record::Header;

fn document(value: &[u8], headers: Vec<Header<'static>>, mode: BodyMode) -> Document {
    let record = Record { value: Some(value.to_vec().into()), headers, ..Record::default() };
    let mut document = content::build(&record, None, &EventHistory::default(), mode);
    document.fit(76);
    document
}

fn shown(document: &Document) -> String {
    let rows = document.rows.iter().map(|row| line(document, row, None, &Theme::default()).to_string());
    rows.skip(3).collect::<Vec<_>>().join("\n")
}

#[test]
fn json_keeps_its_numbers_escapes_repeats_and_order() {
    let value = br#"{"z":1669859068457630240, "a":[1.10,{}],"z":"\u00e9","p":"{\"k\":1e3}","e":[ ]}"#;
    let expected = r#"Value (79 bytes)
  {
    "z": 1669859068457630240,
    "a": [
      1.10,
      {}
    ],
    "z": "\u00e9",
      = é
    "p": (in a string) {
      "k": 1e3
    },
    "e": [
    ]
  }"#;
    assert_eq!(shown(&document(value, Vec::new(), BodyMode::Pretty)), expected);
}

#[test]
fn headers_keep_repeats_nulls_and_bytes() {
    let null = Header { value: None, ..Header::new("a", "") };
    let headers = vec![
        Header::new("a", "1"),
        null,
        Header::new("a", ""),
        Header::new(*b"\xff\x1b", 7_i32.to_be_bytes()),
        Header::new("stack", "Boom\n\tat a.B"),
    ];
    let expected = r"Value (3 bytes)
  000000  00 ff 41                                         ..A
Headers (5)
  a: 1
  a: (null)
  a: (empty)
  \xff\x1b: 0x 00 00 00 07  (= 7)
  stack: 12 bytes
    Boom
      at a.B";
    assert_eq!(shown(&document(b"\0\xffA", headers, BodyMode::Pretty)), expected);
}

#[test]
fn text_wraps_between_words_and_a_stack_trace_starts_out_folded() {
    let (note, stack) = ("the quick brown fox ".repeat(4), "Boom".to_owned() + &"\n\tat a.B".repeat(9));
    let headers = vec![Header::new("note", note.trim().to_owned()), Header::new("stack", stack)];
    let expected = "Headers (2)
  note: the quick brown fox the quick brown fox the quick brown fox the 
        quick brown fox
  stack: 76 bytes … 10 lines";
    assert!(shown(&document(b"", headers, BodyMode::Pretty)).ends_with(expected));
}

#[test]
fn a_search_unfolds_its_match() {
    let mut document = document(br#"{"a":{"b":"needle"},"c":1}"#, Vec::new(), BodyMode::Pretty);
    document.set_fold(6, Some(true));
    assert!(shown(&document).contains("\"a\": { … 2 lines\n    \"c\""));
    let start = document.find(&Regex::new("needle").unwrap(), 9).unwrap();
    assert!(shown(&document).contains("needle") && document.text(start..start + 3) == b"\"b\"");
}

#[test]
fn a_search_finds_text_that_is_written_with_escapes() {
    let value = br#"{"gr\u00fc\u00df":"M\u00fcller","url":"a.example\/x","dir":"C:\\users"}"#;
    let mut document = document(value, Vec::new(), BodyMode::Pretty);
    for text in ["grüß", "Müller", "a.example/x"] {
        assert!(document.find(&Regex::new(text).unwrap(), 0).is_some(), "{text}");
    }
    assert_eq!(shown(&document).matches("= ").count(), 3);
}

#[test]
fn deep_and_large_values_are_shown_whole() {
    let deep = "[".repeat(10_000) + "7" + &"]".repeat(10_000);
    assert_eq!(shown(&document(deep.as_bytes(), Vec::new(), BodyMode::Pretty)).matches(['[', ']']).count(), 20_000);
    let large = format!("[{}1]", "1,".repeat(1_000_000));
    let document = document(large.as_bytes(), Vec::new(), BodyMode::Pretty);
    assert_eq!(document.rows.iter().skip(4).map(|row| row.text.len()).sum::<usize>(), large.len());
    assert!(document.entries.len() < 10);
}

proptest! {
    #![proptest_config(Config { cases: 500, rng_seed: RngSeed::Fixed(7), ..Config::default() })]

    #[test]
    fn any_bytes_are_shown_without_a_control_character(
        value in prop_oneof![any::<Vec<u8>>(), r#"(?s)\[("(.|\\n|\\u001b){0,9}",|\{\},|-1e3,){0,4}0\]|.{0,200}"#.prop_map(String::into_bytes)],
        width in 0..100_usize,
    ) {
        for mode in [BodyMode::Pretty, BodyMode::Raw, BodyMode::Hex] {
            let mut document = document(&value, vec![Header::new(value.clone(), value.clone())], mode);
            document.fit(width);
            prop_assert!(!shown(&document).chars().any(|c| c != '\n' && text::is_unsafe(c)));
        }
    }
}
