//! The outline of an error: its start, without numbers, quoted values or printed objects.
//!
//! Saved `reason = …` filters name outlines, so what this makes of a text must never change.

use super::numbers::{VALUE, mask, replace_patterns, word_length};

/// How much of an error is looked at, in bytes, and how long an outline can be, in characters.
const READ: usize = 2048;
pub const KEEP: usize = 240;

pub fn outline(error: &str) -> String {
    let text = replace_patterns(&error[..error.floor_char_boundary(READ)]);
    let mut shape = String::with_capacity(text.len());
    let (mut rest, mut last_word) = (text.trim(), "");
    while let Some(c) = rest.chars().next() {
        let taken = if c.is_alphanumeric() || c == '_' {
            let word = &rest[..word_length(rest)];
            push_word(&mut shape, word, last_word, &rest[word.len()..]);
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

/// `before` is the word before it, and `after` the rest of the error.
fn push_word(shape: &mut String, word: &str, before: &str, after: &str) {
    let masked = mask(word, before, after);
    if masked == VALUE && shape.ends_with(" -") {
        shape.pop();
    }
    // A list of any length is one shape.
    match [", ", ",", " "].into_iter().find_map(|gap| shape.strip_suffix(gap)) {
        Some(head) if masked == VALUE && head.ends_with(VALUE) => shape.truncate(head.len()),
        _ => shape.push_str(&masked),
    }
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
        assert_eq!(crate::parks::shape::numbers::REPLACEMENTS.len(), 9);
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
                "subscription 12345678 not found",
                "subscription sub_NffrFeUfNVHib not found",
            ],
            &["dial tcp 10.0.0.1:5432: timeout after 30s", "dial tcp 10.20.3.44:6432: timeout after 1.5ms"],
            &["POST https://a.example/hooks/1?x=y failed", "POST https://user:pw@a.example/hooks/abc failed"],
            &["no user ann@a.example since 2026-03-05 08:40:00.1", "no user b.o+b@b.example since 2025-01-01T00:00Z"],
            &["user_17_not_found", "user_9a1_not_found"],
            &["query returned 404 rows", "query returned 7 rows"],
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
                assert_eq!(outline(error), outline(errors[0]));
            }
        }
    }

    #[test]
    fn different_faults_do_not_merge() {
        for (a, b) in [
            ("failed with status 429", "failed with status 500"),
            ("HTTP 401", "HTTP 503"),
            ("http_401", "http_503"),
            ("user_17_not_found", "user_17_was_banned"),
            ("failed to push to events_enriched topic", "failed to push to events_enriched_expanded topic"),
            (r#"parsing "1": invalid syntax"#, r#"parsing "1": value out of range"#),
            ("can't reach it: isn't up", "can't reach it: isn't known"),
            ("cannot read int64", "cannot read float64"),
            ("S3Exception: denied", "Db2Exception: denied"),
            ("ORA-00001: failed", "ORA-01017: failed"),
            ("POST https://a.example/x failed", "POST https://b.example/x failed"),
            ("failed\nCaused by: timeout", "failed\nCaused by: refused"),
        ] {
            assert_ne!(outline(a), outline(b));
        }
    }

    #[test]
    fn a_plain_reason_is_unchanged() {
        for reason in [
            "team_id_header_mismatch",
            "not_an_event",
            "record not found",
            "invalid utf-8",
            "s3_upload_failed",
            "SSLHandshakeException",
            "",
        ] {
            assert_eq!(outline(reason), reason);
        }
    }

    #[test]
    fn an_outline_has_a_bound() {
        assert_eq!(outline(&"é word ".repeat(100_000)).chars().count(), KEEP + 1);
    }
}
