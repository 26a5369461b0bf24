//! The demo, read and replayed through its profile like any other cluster.

use serde_json::Value;

use crate::support::{Parkwatch, Running, wait_for};

fn in_its_home() -> Parkwatch {
    let parkwatch = Parkwatch::new();
    parkwatch.clone().env("TMPDIR", parkwatch.home().to_str().unwrap())
}

fn serve() -> (Running, Parkwatch) {
    let demo = in_its_home().spawn(&["demo", "--serve"]);
    let profile = wait_for("the profile's path", || demo.stdout().strip_suffix('\n').map(String::from));
    (demo, Parkwatch::new().args(&["-c", &profile]))
}

fn only_run(parkwatch: &Parkwatch) -> Value {
    let runs = parkwatch.json(&["replay", "list"]);
    assert_eq!(runs["runs"].as_array().unwrap().len(), 1, "{runs:#}");
    runs["runs"][0].clone()
}

#[test]
fn the_demo_has_a_rollout_a_live_loop_and_a_predicted_one() {
    let (_demo, parkwatch) = serve();
    let rollout = parkwatch.spawn(&["rollout", "--json", "--for", "8s"]);
    let loops = parkwatch.json(&["loops", "--for", "10s"]);
    let teams: Vec<_> = loops["live"].as_array().unwrap().iter().map(|live| &live["team"]).collect();
    assert_eq!(teams, [42], "the bulk sync of team 7 is no loop: {loops:#}");
    assert!(loops["cycles"].to_string().contains("0194c3d8"), "{loops:#}");

    let rollout = rollout.wait().exits(0).json();
    for (source, count) in [("wire", "header"), ("wire", "body"), ("metrics", "header"), ("metrics", "mismatch")] {
        assert!(rollout[source][count].as_u64() > Some(0), "{source}.{count}: {rollout:#}");
    }
}

#[test]
fn the_demo_has_a_schema_migration_and_a_bad_deploy() {
    let (_demo, parkwatch) = serve();
    let gate = parkwatch.spawn(&["check", "--rollout", "orders-v2", "--no-regression"]);
    let rollout = parkwatch.json(&["rollout", "--rollout", "orders-v2", "--for", "8s"]);
    let senders = rollout["wire"]["senders"].as_array().unwrap().iter().map(|row| row["by"].as_str().unwrap());
    assert_eq!(
        std::collections::BTreeSet::from_iter(senders),
        ["checkout-app", "partner-import"].into(),
        "{rollout:#}"
    );
    assert_eq!(rollout["verdict"]["answer"], "still_needed");
    gate.wait().exits(1).prints("worse: carrier timeouts").prints("3 pods on new code, 3 on old");
}

#[test]
fn the_demos_lago_parks_replay_but_for_those_that_must_not() {
    let (_demo, parkwatch) = serve();
    let lago = parkwatch.args(&["--preset", "lago"]);
    assert_eq!(lago.json(&["parks"])["waiting"], 947);
    lago.run(&["replay", "start", "--rate", "1000", "--yes"]).exits(0);
    // A script replayed 12, and 4 were partly processed.
    let run = only_run(&lago);
    assert_eq!([&run["planned"], &run["confirmed"], &run["reparked"]], [931, 931, 0]);
}

#[test]
fn the_demos_posthog_parks_replay_through_its_hooks() {
    let (_demo, parkwatch) = serve();
    parkwatch
        .run(&["--preset", "posthog", "replay", "start", "--filter", "step = filter", "--rate", "1000", "--yes"])
        .exits(0);
    assert_eq!(only_run(&parkwatch)["sent"], 378);
}

#[test]
fn the_demos_spring_parks_have_a_few_causes_and_replay_to_done() {
    let (_demo, parkwatch) = serve();
    let shipping = parkwatch.args(&["--pipeline", "shipping"]);
    let parks = shipping.json(&["parks"]);
    assert_eq!(parks["groups"].as_array().unwrap().len(), 5, "{parks:#}");
    assert!(parks["groups"][0]["reason"].as_str().unwrap().contains("Service Unavailable"), "{parks:#}");
    let irish = shipping.run(&["parks", "--export", "-", "--filter", ".address.country = IE"]).exits(0);
    let is_avro = |line: &str| {
        line.contains(r#""postcode":null"#) && line.contains(r#""tenant":"c-"#) && line.contains("decoded")
    };
    assert!(irish.stdout.lines().count() > 30 && irish.stdout.lines().all(is_avro), "{}", irish.stdout);
    shipping.run(&["replay", "start", "--edit", r#".currency = "EUR""#, "--rate", "1000", "--yes"]).exits(0);
    let run = only_run(&shipping);
    assert!(
        run["state"] == "done" && run["reparked"] == 0 && run["sent"].as_u64() >= parks["total"].as_u64(),
        "{run:#}"
    );
}

#[test]
fn the_demos_orders_in_euro_park_again_until_they_are_edited() {
    let (_demo, parkwatch) = serve();
    let shipping = parkwatch.args(&["--pipeline", "shipping"]);
    let start = ["replay", "start", "--filter", ".currency = EURO", "--canary", "0", "--max-reparks", "100", "--yes"];
    shipping.run(&start).exits(1);
    let run = only_run(&shipping);
    let orders = run["planned"].as_u64().unwrap();
    assert!(orders > 10 && run["reparked"] == orders && run["confirmed"] == 0, "{run:#}");
    let mended = shipping.run(&[&start[..], &["--edit", r#".currency = "EUR""#]].concat());
    mended.exits(0).prints(&format!("{orders} sent: {orders} confirmed"));
}

#[test]
fn the_demo_has_an_outside_run_and_a_partial_backfill_to_make() {
    let (_demo, parkwatch) = serve();
    let lago = parkwatch.args(&["--preset", "lago"]);
    let status = lago.json(&["status", "--for", "5s"]);
    assert!(status["replays"]["outside"][0]["seen"].as_u64() > Some(0), "{status:#}");

    let backfill = lago.run(&["replay", "backfill", "--organization", "org-acme", "--rate", "1000", "--yes"]).exits(0);
    assert!(format!("{backfill:?}").contains("region"), "no repaired grouped_by: {backfill:?}");
    assert!(only_run(&lago)["confirmed"].as_u64() > Some(250));
}

#[test]
fn the_demo_opens_by_itself_and_leaves_no_file() {
    let parkwatch = in_its_home();
    let mut terminal = parkwatch.terminal(&["demo"], 80, 24);
    terminal.sees("Tag VIP").sees("build_enriched_event").sees("lago_dev_events-raw");
    assert!(terminal.press("q").wait().success());
    assert_eq!(std::fs::read_dir(parkwatch.home()).unwrap().count(), 0);
    parkwatch.run(&["-X", "security.protocol=ssl", "demo"]).exits(2);
}

#[test]
fn the_demos_stuck_consumer_is_freed_by_a_skip_and_takes_the_mended_payment() {
    let (_demo, parkwatch) = serve();
    let skip = ["skip", "payments:0", "--group", "wallet-service", "--to", "payments-skipped"];
    // The service's first commit comes a moment after the launch.
    crate::support::wait_until("a plan", || parkwatch.run(&[&skip[..], &["--dry-run"]].concat()).code == Some(0));
    parkwatch
        .run(&[&skip[..], &["--yes"]].concat())
        .exits(0)
        .prints(r#""amount":"1250""#)
        .prints("was moved to 301, and has since reached");
    let wallet = parkwatch.args(&["--pipeline", "wallet"]);
    // Only skips write to its dead-letter topic, so silence there confirms nothing.
    wallet.run(&["replay", "start", "--edit", ".amount |= tonumber", "--yes"]).exits(0).prints("1 sent: 1 consumed");
}
