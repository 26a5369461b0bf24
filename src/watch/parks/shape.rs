//! Reduces an error's text to its shape, so that one cause is one group whatever ids and values it quotes.

use std::sync::LazyLock;

use regex::Regex;

/// How much of an error is looked at, in bytes, and how long a shape can be, in characters.
const READ: usize = 2048;
const KEEP: usize = 240;

/// Parsers quote pieces of the input without escaping them, so no pairing of quotes can find where those end.
static RULES: LazyLock<Vec<(Regex, &str)>> = LazyLock::new(|| {
    [
        (r"(?s)Unexpected token .*?is not valid JSON", "Unexpected token '…', \"…\" is not valid JSON"),
        (r"(?s)Unexpected token .{1,2} in JSON", "Unexpected token '…' in JSON"),
        (r#"(?s)".*" is not valid JSON"#, "\"…\" is not valid JSON"),
        (r"(?s)Unexpected character \('.{1,2}' \(code [^)]*\)\)", "Unexpected character ('…')"),
        (r"(?s)\s+at \[Source: .*", ""),
        (r"(?s)\n\s+at .*", ""),
        (r"(?-u:\b)[a-z][a-z0-9+]*://([^/\s'\x22]*@)?([^/\s'\x22?]*)[^\s'\x22]*", "$2/…"),
        (r"[\w.+-]+@[\w-]+(\.[\w-]+)+", "<email>"),
        (r"(?-u)\b\d{4}-\d\d-\d\d([T ]\d\d:\d\d(:\d\d([.,]\d+)?)?(Z| ?[+-]\d\d:?\d\d)?)?", "<time>"),
    ]
    .into_iter()
    .filter_map(|(pattern, shape)| Some((Regex::new(pattern).ok()?, shape)))
    .collect()
});

/// After one of these words a number names the fault, as in `status 429`.
const BEFORE_CODES: [&str; 9] =
    ["status", "code", "http", "errno", "sqlstate", "error", "returned", "responded", "statuscode"];

/// Names that hold digits and are no ids.
const NAMES: [&str; 18] = [
    "utf", "base", "sha", "md", "int", "uint", "float", "i", "u", "f", "ipv", "http", "tls", "iso", "rfc", "x", "s",
    "oauth",
];

pub fn shape(error: &str) -> String {
    let mut text = error[..error.floor_char_boundary(READ)].to_owned();
    for (rule, shape) in RULES.iter() {
        if rule.is_match(&text) {
            text = rule.replace_all(&text, *shape).into_owned();
        }
    }
    let mut shape = String::new();
    let (mut rest, mut last_word) = (text.trim(), "");
    while let Some(c) = rest.chars().next() {
        let taken = if c.is_alphanumeric() || c == '_' {
            let word = &rest[..word_length(rest)];
            push_word(&mut shape, word, last_word);
            last_word = if word == "with" { last_word } else { word };
            word.len()
        } else if let Some((length, mask)) = enclosed(rest, c, shape.ends_with(char::is_alphanumeric)) {
            shape.push_str(mask);
            length
        } else {
            if !c.is_whitespace() {
                shape.push(c);
            } else if !shape.ends_with(' ') {
                shape.push(' ');
            }
            c.len_utf8()
        };
        rest = &rest[taken..];
    }
    if let Some((cut, _)) = shape.char_indices().nth(KEEP) {
        shape.replace_range(cut.., "…");
    }
    shape
}

/// A word runs through the hyphens of a uuid or `tx-1`, and the dots of `1.5` or an address.
fn word_length(text: &str) -> usize {
    let bytes = text.as_bytes();
    let joins = |at: usize, c: char| match c {
        '-' => bytes.get(at + 1).is_some_and(u8::is_ascii_alphanumeric),
        '.' | ':' | ',' => bytes[at - 1].is_ascii_digit() && bytes.get(at + 1).is_some_and(u8::is_ascii_digit),
        _ => c.is_alphanumeric() || c == '_',
    };
    text.char_indices().find(|&(at, c)| !joins(at, c)).map_or(text.len(), |(at, _)| at)
}

fn push_word(shape: &mut String, word: &str, last_word: &str) {
    let all_hex = word.len() >= 8 && word.bytes().all(|b| b.is_ascii_hexdigit());
    let mask = if !word.contains(|c: char| c.is_ascii_digit()) {
        if all_hex { "<id>" } else { word }
    } else if is_code(word, last_word) || is_name(word) {
        word
    } else if is_number(word) && !(all_hex && word.len() >= 16) {
        "<n>"
    } else {
        "<id>"
    };
    if mask == "<n>" && shape.ends_with(" -") {
        shape.pop();
    }
    // A list of any length is one shape.
    match [", ", ",", " "].into_iter().find_map(|gap| shape.strip_suffix(gap)) {
        Some(before) if mask.starts_with('<') && before.ends_with(mask) => shape.truncate(before.len()),
        _ => shape.push_str(mask),
    }
}

fn is_number(word: &str) -> bool {
    let digits = word.trim_end_matches(char::is_alphabetic);
    let unit = word[digits.len()..].to_lowercase();
    digits.bytes().all(|b| b.is_ascii_digit() || b".:,".contains(&b))
        && ["", "ns", "µs", "us", "ms", "s", "m", "h", "kb", "mb", "gb", "kib", "mib"].contains(&unit.as_str())
}

fn is_code(word: &str, last_word: &str) -> bool {
    let vendor_code = word.split_once('-').is_some_and(|(vendor, _)| vendor == "ORA");
    vendor_code || ((3..=5).contains(&word.len()) && BEFORE_CODES.iter().any(|w| w.eq_ignore_ascii_case(last_word)))
}

/// Whether a word with digits is a name such as `utf-8`, `int64` or `S3UploadException`.
fn is_name(word: &str) -> bool {
    let stem = word.trim_end_matches(|c: char| c.is_ascii_digit());
    let known = |stem: &str| NAMES.iter().any(|name| name.eq_ignore_ascii_case(stem.trim_end_matches('-')));
    let size =
        ["2", "3", "4", "5", "6", "8", "16", "32", "64", "256", "509", "3339", "8601"].contains(&&word[stem.len()..]);
    (size && known(stem)) || word.ends_with("Exception") || word.ends_with("Error")
}

/// The length and the mask of a quoted value or a printed object that starts here. One that is cut off runs to the end.
fn enclosed(text: &str, open: char, after_word: bool) -> Option<(usize, &'static str)> {
    let (close, mask) = match open {
        '"' => ('"', "\"…\""),
        '\'' if !after_word => ('\'', "'…'"),
        '`' => ('`', "`…`"),
        '“' => ('”', "\"…\""),
        '{' => ('}', "{…}"),
        _ => return text.starts_with("=(").then(|| (text.find(')').map_or(text.len(), |end| end + 1), "=(…)")),
    };
    let (mut depth, mut escaped) = (1, false);
    for (at, c) in text.char_indices().skip(1) {
        let end = at + c.len_utf8();
        let apostrophe = c == '\'' && text[end..].starts_with(char::is_alphabetic);
        depth += i32::from(c == '{' && open == '{') - i32::from(c == close && !escaped && !apostrophe);
        if depth == 0 {
            return Some((end, mask));
        }
        escaped = c == '\\' && !escaped;
    }
    Some((text.len(), mask))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_rule_compiles() {
        assert_eq!(RULES.len(), 9);
    }

    #[test]
    fn values_do_not_split_a_cause() {
        let causes: &[&[&str]] = &[
            &[
                r#"strconv.ParseFloat: parsing "2026-03-05T08:40:00Z": invalid syntax"#,
                r#"strconv.ParseFloat: parsing "a \"b\" c": invalid syntax"#,
            ],
            &[
                r#"Unexpected token 'x', "xyz" is not valid JSON"#,
                r#"Unexpected token '"', ..."a":1 "b":"it's"... is not valid JSON"#,
                "Unexpected token '}', \"{\n\"a\":}\" is not valid JSON",
            ],
            &[
                "Unterminated string in JSON at position 7 (line 1 column 8)",
                "Unterminated string in JSON at position 12345678 (line 31 column 1)",
            ],
            &[
                "subscription 0b9f3c1e-7d52-4c1b-9d0e-5a6b7c8d9e0f not found",
                "subscription sub_8f3k2 not found",
                "subscription deadbeefcafe not found",
            ],
            &["dial tcp 10.0.0.1:5432: timeout after 30s", "dial tcp 10.20.3.44:6432: timeout after 1.5ms"],
            &["POST https://a.example/hooks/1?x=y failed", "POST https://user:pw@a.example/hooks/abc failed"],
            &["no user ann@a.example since 2026-03-05 08:40:00.1", "no user b.o+b@b.example since 2025-01-01T00:00Z"],
            &["missing ids [1, 2, 3]", "missing ids [44]"],
            &["amount -5 is wrong", "amount 1,200.50 is wrong"],
            &["can't load 'O'Brien'", "can't load 'x'"],
            &["bad row {a: {b: 1}}", "bad row {name: ann"],
            &["Key (email)=(ann) already exists", "Key (email)=(bob) already exists"],
            &["TypeError: no\n    at f (a.js:1:2)", "TypeError: no\n    at g (b.js:9:9)\n    at h"],
            &[
                "Unrecognized token 'abc': was expecting (JSON String)\n at [Source: (byte[])\"abc\"; line: 1]",
                "Unrecognized token 'q': was expecting (JSON String)\n at [Source: (byte[])\"q\"x\"; line: 2]",
            ],
        ];
        for errors in causes {
            for error in *errors {
                assert_eq!(shape(error), shape(errors[0]));
            }
        }
    }

    #[test]
    fn different_faults_do_not_merge() {
        for (a, b) in [
            ("failed with status 429", "failed with status 500"),
            ("HTTP 401", "HTTP 503"),
            ("failed to push to events_enriched topic", "failed to push to events_enriched_expanded topic"),
            (r#"parsing "1": invalid syntax"#, r#"parsing "1": value out of range"#),
            ("can't reach it: isn't up", "can't reach it: isn't known"),
            ("cannot read int64", "cannot read float64"),
            ("S3Exception: denied", "Db2Exception: denied"),
            ("ORA-00001: failed", "ORA-01017: failed"),
            ("POST https://a.example/x failed", "POST https://b.example/x failed"),
            ("failed\nCaused by: timeout", "failed\nCaused by: refused"),
        ] {
            assert_ne!(shape(a), shape(b));
        }
    }

    #[test]
    fn a_plain_reason_is_unchanged() {
        for reason in ["team_id_header_mismatch", "not_an_event", "record not found", "invalid utf-8", ""] {
            assert_eq!(shape(reason), reason);
        }
    }

    #[test]
    fn a_shape_has_a_bound() {
        assert_eq!(shape(&"é word ".repeat(100_000)).chars().count(), KEEP + 1);
    }
}
