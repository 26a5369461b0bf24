//! Alerts and the Rollout view, on a terminal.

use super::pods::{Fault, Pod, metrics_table};
use crate::support::posthog::{Pipeline, event, tag_change};
use crate::support::{Parkwatch, kafka, keys, now_ms, wait_for};

/// Appends each alert to the file `told`.
const HOOK: &str =
    r#"hook = { command = ["sh", "-c", 'echo "$PARKWATCH_ALERT_RULE: $PARKWATCH_ALERT_SUMMARY" >> told'] }"#;

fn told(parkwatch: &Parkwatch) -> Option<String> {
    std::fs::read_to_string(parkwatch.home().join("told")).ok().filter(|text| text.ends_with('\n'))
}

#[test]
fn a_mismatch_rings_runs_the_hook_leads_to_its_record_and_can_be_acknowledged() {
    let pipeline = Pipeline::create(kafka());
    let profile = format!("{}[alerts]\nbell = true\n{HOOK}", pipeline.profile(&kafka().create_ledger()));
    let [acting, read_only] = [(); 2].map(|()| Parkwatch::with_profile(&profile));
    let (mut screen, mut quiet) = (acting.terminal(&[], 80, 24), read_only.terminal(&["--read-only"], 80, 24));
    for screen in [&mut screen, &mut quiet] {
        screen.sees("all read");
    }
    assert!(!screen.bytes().contains(&7));

    let old = event(42, "$identify").set_header("team_id", "forty-two");
    kafka().produce(&pipeline.events, [event(42, "$checkout").set_header("team_id", "7"), old]);
    quiet.sees("MISMATCH");
    screen.sees("MISMATCH 1 event named two teams").sees("still needed: $identify");
    assert_eq!(wait_for("the hook", || told(&acting)), "mismatch: 1 event named two teams in 5m: header 7, body 42\n");
    screen.press("!").sees("7  ≠ 42").sees("$checkout");
    assert_eq!(screen.bytes().iter().filter(|&&byte| byte == 7).count(), 1);
    screen.press("h").sees("42  malformed  $identify").press(keys::ENTER).sees("forty-two");
    screen.press("A").sees("a acknowledge").press("a").sees("1 alert acknowledged");
    assert_eq!(told(&read_only), None);
}

#[test]
fn a_pod_that_goes_down_and_a_stalled_group_each_lead_to_their_evidence() {
    let (pipeline, pods) = (Pipeline::create(kafka()), [Pod::start(), Pod::start()]);
    let alerts = "[alerts]\nstale_after = '3s'\nstalled_after = '2s'\nclear_after = '1s'\n";
    let profile = pipeline.profile(&kafka().create_ledger()) + &metrics_table(&pods) + alerts;
    let mut screen = Parkwatch::with_profile(&profile).terminal(&[], 100, 30);
    screen.sees("metrics 2/2");
    pods[1].process().fault = Fault::Page("<html>".into());
    screen.sees("STALE 1 of 2 pods are down").press("!").sees("✗ down").press(keys::ENTER).sees("a web page");
    screen.press(keys::ESC).sees("↵ pod");
    pods[1].process().fault = Fault::None;
    screen.until("the alert to clear", |screen| !screen.contains("STALE"));

    kafka().produce(&pipeline.events, [event(42, "e").partition(2)]);
    screen.sees("STALLED").press("!").sees("worst first").sees("stalled, no commit seen");
}

#[test]
fn parks_and_loops_raise_their_alerts_and_an_old_reason_is_not_new() {
    let pipeline = Pipeline { dlq: crate::support::unique("short-lived"), ..Pipeline::create(kafka()) };
    kafka().create_topic_with(&pipeline.dlq, 1, &[("retention.ms", "7200000")]);
    let park = |offset, reason, age: i64| pipeline.park(event(42, "e").at(now_ms() - age), offset, "filter", reason);
    kafka().produce(&pipeline.dlq, [park(0, "the usual", 5_400_000)]);
    let alerts = "[alerts]\nparks_per_minute = 30\nexpiring_within = '1h'\n";
    let mut screen =
        Parkwatch::with_profile(&(pipeline.profile(&kafka().create_ledger()) + alerts)).terminal(&[], 120, 30);
    screen.sees("all read").sees("EXPIRING retention will soon delete 1 waiting park of posthog, the first in 2");

    kafka().produce(
        &pipeline.dlq,
        (1..=30).map(|offset| park(offset, if offset == 1 { "novel" } else { "the usual" }, 0)),
    );
    screen.press("A").sees("posthog parked 30 records in the last minute").sees("posthog, 1 park: filter: novel");
    assert!(!screen.text().contains("the usual"));

    let lap = |lap: i64| {
        [("a", "x"), ("b", "y")].map(|(flow, tag)| tag_change(42, "acme", tag, true, Some(flow), now_ms() + lap))
    };
    kafka().produce(&pipeline.events, (0..4).flat_map(lap));
    screen.sees("▲ LOOP team 42").press("!").sees("copy link");
}
