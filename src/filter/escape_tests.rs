//! A filter finds what a record says, however its producer spelt it.

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use super::comparison::Comparison;
use super::*;
use crate::record::{Header, Record};

fn holds(filter: &str, record: &Record) -> bool {
    Filter::parse(filter, 0).unwrap_or_else(|error| panic!("{error}")).matcher().judge(record) == Some(true)
}

#[test]
fn text_is_found_behind_its_escapes() {
    let json = br#"{"name":"M\u00fcller","url":"a.example\/x","dir":"C:\\u00e9","p":"{\"city\":\"K\\u00f6ln \\ud83d\\ude00\"}"}"#;
    let record = Record { value: Some(json.into()), headers: vec![Header::new("h", *json)], ..Record::default() };
    for filter in [
        "Müller",
        "MÜLLER",
        r#""a.example/x""#,
        r#"'"name":"Müller"'"#,
        "u00fcller",
        "/M.ller/",
        "value:köln",
        "😀",
        ".p ~ /Köln/",
        ". ~ /Müller/",
        "header.h ~ /Müller/",
    ] {
        assert!(holds(filter, &record), "{filter}");
    }
    assert!(!holds("not Müller", &record) && !holds("é", &record));
    assert!(!holds("Müller", &Record { value: Some(br"not JSON: M\u00fcller".into()), ..Record::default() }));
}

#[test]
fn a_packed_key_or_header_is_its_number() {
    let headers = vec![
        Header::new("long", 3_i64.to_be_bytes()),
        Header::new("int", (-70_000_i32).to_be_bytes()),
        Header::new("text", "1234"),
    ];
    let record = Record { key: Some(987_654_i64.to_be_bytes().to_vec().into()), headers, ..Record::default() };
    for filter in
        ["header.long = 3", "header.long > 2", "header.int < 0", "key = 987654", "987654", "header.text = 1234"]
    {
        assert!(holds(filter, &record), "{filter}");
    }
    for filter in ["header.long != 3", "header.long = 4", "header.long >= 4", "header.text = 825373492"] {
        assert!(!holds(filter, &record), "{filter}");
    }
}

/// The contents of a JSON string. Each character takes the next of `styles`: 0 is `\u`, 1 is `\/`, and the rest are plain.
fn escape(text: &str, styles: &[u8]) -> String {
    let spell = |(c, style): (char, &u8)| match (c, style) {
        (_, 0) => c.encode_utf16(&mut [0; 2]).iter().map(|unit| format!("\\u{unit:04x}")).collect(),
        ('/', 1) | ('"' | '\\', _) => format!("\\{c}"),
        ('\n', _) => "\\n".to_owned(),
        _ => c.to_string(),
    };
    text.chars().zip(styles.iter().cycle()).map(spell).collect()
}

/// `text` in one object for each of `layers`: as it is sent, and then with one more layer unescaped each time.
fn spellings(text: &str, layers: &[Vec<u8>]) -> Vec<String> {
    layers.iter().fold(vec![text.to_owned()], |inner, styles| {
        let escaped = escape(&inner[0], styles);
        [escaped].into_iter().chain(inner).map(|contents| format!(r#"{{"k":"{contents}"}}"#)).collect()
    })
}

proptest! {
    #![proptest_config(Config { cases: 4000, rng_seed: RngSeed::Fixed(7), ..Config::default() })]

    #[test]
    fn the_shortcuts_agree_with_a_search_of_every_spelling(
        text in "[aAunü😀/\"\\\\\n ]{0,8}",
        layers in prop::collection::vec(prop::collection::vec(0..5_u8, 1..4), 1..=4),
        word in "[aunü😀/\"\\\\\n ]{1,3}",
        source in r#"([aunü ]\+?|\.|\\s|\\W|"|/){1,3}(\|[aü]{2})?"#,
    ) {
        let spellings = spellings(&text, &layers);
        let sent = spellings[0].as_bytes();
        let has_word = spellings.iter().any(|text| text.to_lowercase().contains(&word));
        prop_assert_eq!(Comparison::contains(&word).unwrap().body(sent), has_word);
        let regex = regex::Regex::new(&source).unwrap();
        prop_assert_eq!(Comparison::regex(&source).unwrap().body(sent), spellings.iter().any(|text| regex.is_match(text)));
    }
}
