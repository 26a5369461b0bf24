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
            assert_eq!(shape(error), shape(errors[0]));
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
        assert_ne!(shape(a), shape(b));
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
        assert_eq!(shape(reason), reason);
    }
}

#[test]
fn a_shape_has_a_bound() {
    assert_eq!(shape(&"é word ".repeat(100_000)).chars().count(), KEEP + 1);
}
