use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use super::comparison::Comparison;
use super::*;
use crate::record::{Header, Millis, Record};

/// 2026-03-05T08:40:00Z
const FAILED: Millis = 1_772_700_000_000;
const NOW: Millis = FAILED + 3_600_000;

/// A park, with its record or only as the index knows it.
struct SamplePark(Option<Record<'static>>);

impl Filterable for SamplePark {
    fn field(&self, field: Field) -> Value<'_> {
        match field {
            Field::Reason => Value::Shared(1, "filter: Global variable not found"),
            Field::Tenant => Value::Shared(2, "42"),
            Field::Destination => Value::Shared(3, "fn-1,flow-2"),
            Field::State => Value::Text("waiting"),
            Field::Time => Value::Number(FAILED),
            Field::Offset => Value::Number(17),
            Field::Size => Value::Number(2048),
            Field::Error if self.0.is_none() => Value::Unknown,
            Field::Error => Value::Text("Global variable not found: 'plan'"),
            _ => Value::Absent,
        }
    }

    fn record(&self) -> Option<&Record<'_>> {
        self.0.as_ref()
    }
}

fn sample() -> SamplePark {
    let body = br#"{"id":1669859068457630240,"amount":1.10,"zip":"007","at":"2026-03-05 08:00:00.120","none":null,
        "properties":"{\"$browser\":\"Firefox\",\"tags\":[\"a\",\"b\"]}"}"#;
    let null = Header { value: None, ..Header::new("empty", "") };
    let headers = vec![Header::new("try", "1"), Header::new("try", "2"), Header::new("a b", "c"), null];
    SamplePark(Some(Record { key: Some(b"k-1".into()), value: Some(body.into()), headers, ..Record::default() }))
}

fn judge(text: &str, subject: &impl Filterable) -> Option<bool> {
    Filter::parse(text, NOW).unwrap_or_else(|error| panic!("{error}")).matcher().judge(subject)
}

const HOLD: &str = r#"global
FIREFOX k-1
"variable not" and 'PLAN'
/Fire.ox/
team=42
tenant:42
tenant != 4
reason = filter
reason = "Global variable not found"
reason:variable
reason ~ /^filter: \w+/
error ~ plan
workflow = flow-2
state = waiting
not (tenant = 1 or tenant = 2) && !step=parse
tenant = 1 and offset = 1 or offset = 17
tenant=1||tenant=42
offset = 10..17 size > 2KB size <= 2KiB
time = 2026-03-05
time = 2026-03-05T08:40
time = 08:40
time = "2026-03-05 08:00..2026-03-05 09:00"
time = 2026-03-05T09:40+01:00
time > 2h and time < -30m and time >= 1772700000
age < 2h age > 59m age = 30m..90m
key = k-1
header.try = 2 and header.try < 2
header."a b" = c
has header.empty and has .none and not has .missing
.id = 1669859068457630240 and .id > 1669859068457630239
.amount = 1.1 and .amount = 1.10 and .amount > 1
.at < 2026-03-05T08:01Z
.properties.$browser = Firefox
body.properties.tags[] = b and $.properties.tags[0] = a
.none = null
reason:“global variable”"#;

const FAIL: &str = r#"chrome
tenant:4
global chrome
not global
workflow = flow
reason = variable
offset > 17
time = 08:41
time = 08:00..08:40
age < 1h
.id = 1669859068457630241
.zip = 7
.missing = 1
header.empty = x
/firefox/"#;

#[test]
fn filters_mean_what_the_manual_says() {
    for (filters, expected) in [(HOLD, true), (FAIL, false)] {
        for text in filters.lines() {
            assert_eq!(judge(text, &sample()), Some(expected), "{text}");
        }
    }
}

#[test]
fn the_index_settles_what_it_can_and_never_disagrees_with_the_record() {
    for text in HOLD.lines().chain(FAIL.lines()) {
        let early = judge(text, &SamplePark(None));
        assert!(early.is_none() || early == judge(text, &sample()), "{text}");
    }
    for (text, answer) in [
        ("global", Some(true)),
        ("firefox", None),
        ("not .a = 1", None),
        (".a = 1 and tenant = 7", Some(false)),
        (".a = 1 or tenant = 42", Some(true)),
    ] {
        assert_eq!(judge(text, &SamplePark(None)), answer, "{text}");
    }
}

#[test]
fn a_wrong_filter_points_at_the_place() {
    for (text, pointer, words) in [
        ("a and tennant = 4", "      ^^^^^^^", "did you mean `tenant`"),
        ("heder.x = 4", "^^^^^^^", "`header.NAME`"),
        ("event.code = x", "^^^^^^^^^^", "`.event.code`"),
        ("tenant =", "        ^", "value is missing"),
        ("tenant = and x", "         ^", "value is missing"),
        ("tenant = 1,2", "         ^^^", "use `or`"),
        ("tenant in (1)", "       ^", "compare with"),
        ("tenant > 4", "         ^", "is text"),
        ("state = wating", "        ^^^^^^", "one of waiting"),
        ("offset = x", "         ^", "whole number"),
        ("offset = 9..1", "         ^^^^", "ends before"),
        ("time > 01/02/2026", "       ^^^^^^^^^^", "write a time"),
        ("time = 2h", "       ^^", "`time > 2h`"),
        ("reason ~ /(/", "         ^^^", "unclosed group"),
        ("(a or b", "^", "never closed"),
        ("a)", " ^", "closes nothing"),
        ("a or", "    ^", "missing"),
        ("a | b", "  ^", "`or`"),
        ("-foo", "^^^^", "`not foo`"),
        ("\"日本", "^^^^^", "closing"),
        (".a", "^^", "`has .a`"),
        ("\"\"", "^^", "empty"),
        ("", "^", "missing"),
    ] {
        let error = Filter::parse(text, NOW).expect_err(text);
        assert_eq!(error.pointer(), pointer, "{error}");
        assert!(error.problem.contains(words), "{error}");
    }
}

#[test]
fn input_past_a_limit_is_refused() {
    for text in ["(".repeat(10_000), "not ".repeat(1000) + "a", "a ".repeat(10_000), "/a{1000}{1000}{1000}/".into()] {
        assert!(Filter::parse(&text, NOW).is_err());
    }
}

#[test]
fn a_path_or_header_that_no_record_has_is_named() {
    let mut matcher = Filter::parse("not .amuont = 1 and header.try = 1", NOW).unwrap().matcher();
    assert_eq!(matcher.judge(&sample()), Some(true));
    assert_eq!(matcher.warnings(), ["no record read has .amuont"]);
}

#[test]
fn names_and_states_complete() {
    assert_eq!(complete("a and (te"), ["a and (tenant", "a and (team"]);
    assert_eq!(complete("")[..6], ["pipeline", "reason", "step", "tenant", "event", "destination"]);
    assert_eq!(complete("state = wa"), ["state = waiting"]);
    assert!(complete("tenant = st").is_empty() && complete(".st").is_empty());
}

proptest! {
    #![proptest_config(Config { cases: 5000, rng_seed: RngSeed::Fixed(7), ..Config::default() })]

    #[test]
    fn no_text_panics_the_parser(
        text in r#"(\PC|[ ()"'“/\\.\[\]=<>!~:&|-]|\.\.| or | and |not |has |time|age|size|header\.|[0-9]{1,20}|2026-03-05T|[smh]){0,14}"#,
    ) {
        match Filter::parse(&text, NOW) {
            Ok(filter) => prop_assert!(filter.matcher().judge(&sample()).is_some()),
            Err(error) => prop_assert!(error.pointer().ends_with('^')),
        }
    }
}

fn holds(filter: &str, record: &Record) -> bool {
    judge(filter, record) == Some(true)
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
