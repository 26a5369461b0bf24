//! Alerts and the Rollout view, on a terminal.

use super::pods::{Fault, Pod, metrics_table};
use crate::support::posthog::{Pipeline, event};
use crate::support::{Parkwatch, keys, kafka, wait_for};

/// Appends each alert to the file `told`.
const HOOK: &str = r#"hook = { command = ["sh", "-c", 'echo "$PARKWATCH_ALERT_RULE: $PARKWATCH_ALERT_SUMMARY" >> told'] }"#;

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
