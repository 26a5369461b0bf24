//! Parks that a stopped run holds are not lost from sight, nor are those past the index's limit.

use serde_json::json;

use super::*;
use crate::support::{Running, unique, wait_until};

/// 40 parks that retention takes within the hour. `more` goes at the end of the profile.
fn expiring_parks(more: &str) -> (lago::Pipeline, Parkwatch) {
    let lago = lago::Pipeline { dlq: unique("short-lived"), ..lago::Pipeline::create(kafka()) };
    kafka().create_topic_with(&lago.dlq, 1, &[("retention.ms", "3600000")]);
    kafka().produce(&lago.dlq, (0..40).map(|n| Event::new(format!("tx-{n}")).park("build_enriched_event")));
    let parkwatch = Parkwatch::with_profile(&(lago.profile(&kafka().create_ledger()) + more));
    (lago, parkwatch)
}

/// A slow run of the first 30 parks, once it has begun to send.
fn start_run(lago: &lago::Pipeline, parkwatch: &Parkwatch) -> Running {
    let run = parkwatch.spawn(&["replay", "start", "--yes", "--filter", "offset < 30", "--rate", "1", "--canary", "0"]);
    wait_until("the first record", || kafka().ends(&lago.raw).iter().sum::<i64>() > 0);
    run
}

fn alert(status: &Value, rule: &str) -> String {
    let found = status["alerts"].as_array().unwrap().iter().find(|alert| alert["rule"] == rule);
    found.unwrap_or_else(|| panic!("no {rule} in {}", status["alerts"]))["summary"].as_str().unwrap().to_owned()
}

#[test]
fn a_paused_run_raises_an_alert_and_its_parks_are_counted_wherever_waiting_ones_are() {
    let (lago, parkwatch) = expiring_parks("[alerts]\nclear_after = '1s'\n");
    let mut run = start_run(&lago, &parkwatch);
    run.signal(libc::SIGHUP);
    run.wait().exits(1);

    parkwatch.run(&["parks"]).prints("40 parks, 10 waiting, 30 held").prints("WAITING  HELD");
    parkwatch.run(&["parks", "--markdown"]).prints("10 waiting, 30 held").prints("| 40 | 10 | 30 | `lago` |");
    parkwatch.run(&["status", "--for", "0s"]).prints("10 waiting, 30 held of 40").prints("RUN STOPPED");
    let (parks, status) = (parkwatch.json(&["parks"]), parkwatch.json(&["status", "--for", "0s"]));
    for figures in [&parks, &status["parks"], &status["parks"]["pipelines"][0]] {
        assert_eq!(json!([figures["waiting"], figures["held"], figures["unknown"]]), json!([10, 30, 0]));
    }
    let (id, sent) =
        (status["replays"]["runs"][0]["id"].as_str().unwrap(), kafka().ends(&lago.raw).iter().sum::<i64>());
    assert!(alert(&status, "run_stopped").starts_with(&format!("{id} is paused, {} of 30 not sent", 30 - sent)));
    assert!(alert(&status, "parks_expiring").contains("40 parks (10 waiting, 30 held)"));
    assert!(parkwatch.json(&["parks", "--filter", "state = held"])["groups"][0]["expires"].is_string());

    let mut screen = parkwatch.terminal(&[], 80, 24);
    screen.sees("10 waiting, 30 held").press("3").sees("40 parks  10 waiting, 30 held").press("A").sees("RUN STOPPED");
    let _processor = lago.processor();
    parkwatch.run(&["replay", "resume", id, "--yes", "--rate", "100"]).exits(0);
    screen.until("the alert to clear", |screen| !screen.contains("RUN STOPPED"));
}

#[test]
fn a_run_whose_holder_died_raises_an_alert_that_leads_to_it() {
    let (lago, parkwatch) =
        expiring_parks("[replay]\nlease = '3s'\n[alerts]\noff = ['parks_expiring', 'new_reason', 'stalled']\n");
    let mut run = start_run(&lago, &parkwatch);
    let mut screen = parkwatch.terminal(&[], 80, 24);
    assert!(!screen.sees("running").text().contains("RUN STOPPED"));
    run.signal(libc::SIGKILL);
    screen.sees("RUN STOPPED").sees("is interrupted").press("!").sees("R take over");
}

#[test]
fn parks_past_the_limit_of_the_index_still_raise_their_alerts() {
    let (lago, parkwatch) = expiring_parks("[parks]\nlimit = 5\n");
    parkwatch.run(&["replay", "dismiss", "--filter", "offset < 5", "--note", "old", "--yes"]).exits(0);
    kafka().produce(
        &lago.dlq,
        (0..200).map(|n| lago::park(&Event::new(format!("new-{n}")).parked_bytes(), "x", "y", now_ms())),
    );
    let status = parkwatch.json(&["status", "--for", "2s"]);
    assert!(alert(&status, "park_surge").contains("235 parks past the index's limit"));
    assert!(alert(&status, "parks_expiring").contains("parks past the index's limit"));
}
