use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use super::numbers::{FILLER, with_filler};
use super::outline::outline;
use super::*;

fn name(error: &str) -> String {
    Shaper::default().reason("", error, error).name()
}

fn with_rules(rules: &str) -> Result<Shaper, String> {
    toml::from_str(rules).map(Shaper::new).map_err(|error| error.message().to_owned())
}

#[test]
fn the_root_cause_comes_first() {
    for (error, expected) in [
        (
            "Listener method 'on(Order)' threw exception; nested exception is java.lang.IllegalStateException: no stock",
            "IllegalStateException: no stock …",
        ),
        (
            "a.PayException: charge failed\n\tat a.B.c(B.java:1)\nCaused by: java.io.IOException: Read timed out\n\t... 4 more",
            "IOException: Read timed out ← PayException: charge failed",
        ),
        (
            "IOException: save failed: disk full; caused by DiskException: disk full",
            "DiskException: disk full ← IOException: save failed",
        ),
        (
            "Traceback (most recent call last):\n  File \"a.py\", line 1\n    x[k]\nKeyError: 'price'\n\n\
             During handling of the above exception, another exception occurred:\n\n\
             Traceback (most recent call last):\n  File \"a.py\", line 2\n    raise\nValueError: bad order",
            "KeyError: 'price' ← ValueError: bad order",
        ),
        (
            "Traceback (most recent call last):\n  File \"a.py\", line 1\nValueError: bad order",
            "ValueError: bad order …",
        ),
        ("handle order 7: charge card: connection refused", "connection refused ← handle order <*>: charge card"),
    ] {
        assert_eq!(name(error), expected);
    }
}

#[test]
fn a_plain_error_is_named_by_its_outline() {
    for error in [
        "team_id_header_mismatch",
        r#"strconv.ParseFloat: parsing "2026-03-05T08:40:00Z": invalid syntax"#,
        "subscription 0b9f3c1e-7d52-4c1b-9d0e-5a6b7c8d9e0f not found after 30 ms",
        "POST https://api.example.com/hooks/17 failed with status 429",
        "Expected ':' in JSON at position 7",
        "ledger service: connection refused",
    ] {
        assert_eq!(name(error), outline(error));
    }
}

#[test]
fn a_status_is_never_data_and_a_count_always_is() {
    let differ = |text: &str| name(&text.replace('#', "402")) != name(&text.replace('#', "503"));
    for text in [
        "Received # from the gateway",
        "POST /charge -> #",
        "the gateway gave a # response",
        "status # success=false",
        "status # retries exhausted",
        "Error Number:2#,State:1",
    ] {
        assert!(differ(text), "{text}");
    }
    for text in ["Received # bytes", "query returned # rows", "order number # is late", "# errors in the batch"] {
        assert!(!differ(text), "{text}");
    }
}

#[test]
fn a_long_error_keeps_its_faults_apart_wherever_they_are() {
    let error = |middle: &str, end: &str| name(&format!("{0} {middle} {0} {end}", "some words ".repeat(300)));
    assert!(error("a", "b").len() < 1600);
    assert_ne!(error("refused", "late"), error("reset", "late"));
    assert_ne!(error("late", "refused"), error("late", "reset"));
    assert_eq!(error("order 1", "late"), error("order 22", "late"));
    let statement = format!("INSERT INTO t (a) VALUES {} was aborted: deadlock", ["(1,'a')"; 10_000].join(","));
    assert_eq!(name(&statement), "INSERT INTO t (…) VALUES (…) was aborted: deadlock …");
}

#[test]
fn a_profiles_rules_say_what_is_data_and_name_causes() {
    let rules =
        "data = ['tenant (\\w+)']\nkeep = ['plan \\d+']\nnamed = [{ name = 'Redis is down', matches = '(?i)redis' }]";
    let shaper = with_rules(rules).unwrap();
    let reason = |error| shaper.reason("send", error, error);
    assert_eq!(reason("tenant acme is late").shape, reason("tenant globex is late").shape);
    assert_eq!(reason("order 5 needs plan 7").name(), "send: order <*> needs plan 7");
    let named = reason("REDIS timed out");
    assert_eq!((&*named.name(), &*named.outline), ("Redis is down", "send: REDIS timed out"));
    assert!(named.shape.is_named("Redis is down") && !named.shape.is_named("Redis"));
}

#[test]
fn a_bad_rule_is_refused() {
    for (rules, why) in [
        ("data = ['(']", "`(` is not a regular expression: unclosed group"),
        ("keep = ['a*']", "`a*` matches the empty text"),
        ("named = [{ name = ' ', matches = 'a' }]", "needs 1 to 200 characters"),
        ("named = [{ name = 'a' }]", "missing field `matches`"),
        ("date = []", "unknown field `date`"),
    ] {
        let error = with_rules(rules).unwrap_err();
        assert!(error.contains(why), "{error}");
    }
}

#[test]
fn errors_that_differ_in_numbers_and_ids_share_one_reason() {
    let shaper = Shaper::default();
    let [_, a, b] = [
        "1b9f3c1e-7d52-4c1b-9d0e-5a6b7c8d9e01 took 10ms",
        "0b9f3c1e-7d52-4c1b-9d0e-5a6b7c8d9e01 took 12ms",
        "9aaf3c1e-0000-4c1b-abcd-5a6b7c8d9e22 took 98ms",
    ]
    .map(|error| shaper.reason("", error, error));
    assert!(std::sync::Arc::ptr_eq(&a, &b));
    assert_eq!(["errno 104", "errno 107", "errno 777"].map(name), ["errno 104", "errno 107", "errno 777"]);
}

const HOSTILE: &str = r#"(?s)(.|["'`“”{}()\[\]<>\\/:=,;.\n -]|é|…|<\*>|=\(|[0-9]{1,4}|[a-f0-9]{16}|0b9f3c1e-7d52-4c1b-9d0e-5a6b7c8d9e0f|2026-03-05|status |code|error|said |int|utf-|ORA-| at |https://|a@b\.c|payload=|INSERT INTO |Order|Jun |KB|; caused by |a\.BException: |#<){0,40}"#;

proptest! {
    #![proptest_config(Config { cases: 1500, rng_seed: RngSeed::Fixed(7), ..Config::default() })]

    #[test]
    fn any_text_has_a_name_that_selects_it(error in HOSTILE) {
        let reason = Shaper::default().reason("", &error, &error);
        let name = reason.name();
        prop_assert!(name == reason.outline || reason.shape.is_named(&name), "{name}");
        prop_assert!(name.len() < 2000 && outline(&error).chars().count() <= outline::KEEP + 1);
    }

    #[test]
    fn the_filler_changes_no_outline(error in HOSTILE) {
        let filled = outline(&with_filler(&error));
        prop_assert!(filled.contains(FILLER) || filled == outline(&error), "{filled}");
    }
}
