//! Sends in doubt are repeated on proof, and on nothing else.

use std::time::{Duration, Instant};

use super::{Site, coordinator_and_others, group_of, parks};
use crate::support::{Running, StandIn, ThreeBrokers, wait_for, wait_until};

/// A replay of 300 parks whose target hides written records: a follower and the controller are frozen, so that the
/// in-sync set cannot shrink. Gives it once it has long been waiting, and has been past the timer that it once went by.
fn replay_behind_a_stuck_watermark(cluster: &ThreeBrokers) -> (Site, StandIn, Running) {
    let (coordinator, others) = coordinator_and_others(cluster);
    let (healthy, target) = ([coordinator, others[0]], [coordinator, others[0], others[1]]);
    let site = Site::placed(cluster, [&target, &healthy, &healthy], &[], group_of(cluster, coordinator));
    cluster.kafka.produce(&site.dlq, parks(0..300));
    let consumer = StandIn::start(&cluster.kafka, &site.group, &site.input, |_, _| true);
    let replay = site.parkwatch.spawn(&["replay", "start", "--yes", "--rate", "50"]);
    wait_until("the canary to pass", || cluster.kafka.ends(&site.input)[0] > 20);
    cluster.freeze(ThreeBrokers::CONTROLLER);
    cluster.freeze(others[1]);
    wait_until("the holder to wait", || replay.stderr().contains("Waiting for proof"));
    wait_until("others to be told", || site.parkwatch.run(&["replay", "list"]).stdout.contains("is waiting for proof"));
    (site, consumer, replay)
}

#[test]
fn records_behind_a_watermark_that_stands_still_are_not_sent_again() {
    let cluster = ThreeBrokers::take();
    let (site, _consumer, replay) = replay_behind_a_stuck_watermark(&cluster);
    cluster.heal();
    replay.wait().exits(0).prints("300 confirmed");
    site.assert_each_park_was_sent_once(&cluster.kafka);
}

#[test]
fn an_abort_gives_back_no_record_that_is_in_doubt() {
    let cluster = ThreeBrokers::take();
    let (site, _consumer, mut replay) = replay_behind_a_stuck_watermark(&cluster);
    let id = site.run_id();
    let mut abort = site.parkwatch.spawn(&["replay", "abort", &id, "--yes"]);
    let run = || site.parkwatch.json(&["replay", "show", &id]);
    wait_until("the abort", || run()["state"] == "aborted");
    // Neither the holder nor whoever aborts can learn more by quitting.
    [&mut replay, &mut abort].into_iter().for_each(|process| process.signal(libc::SIGTERM));
    drop((replay.wait(), abort.wait()));
    let (run, plan) = (run(), site.parkwatch.json(&["replay", "start", "--dry-run"]));
    assert!(run["records"]["in_flight"].as_u64() > Some(0), "{run}");
    assert_eq!(plan["plans"][0]["planned"], run["records"]["planned"]);

    cluster.heal();
    site.parkwatch.run(&["replay", "resume", &id, "--yes"]).prints("is aborted");
    site.parkwatch.run(&["replay", "start", "--yes"]).exits(0);
    site.assert_each_park_was_sent_once(&cluster.kafka);
}

#[test]
fn a_takeover_on_a_healthy_cluster_sends_again_as_the_lease_ends() {
    let cluster = ThreeBrokers::take();
    let site = Site::new(&cluster.kafka, &[]).with("");
    cluster.kafka.produce(&site.dlq, parks(0..300));
    let _consumer = StandIn::start(&cluster.kafka, &site.group, &site.input, |_, _| true);
    let sent = || cluster.kafka.ends(&site.input)[0];
    let mut holder = site.parkwatch.spawn(&["replay", "start", "--yes", "--rate", "20"]);
    wait_until("the canary to pass", || sent() > 15);
    holder.signal(libc::SIGKILL);

    let successor = site.parkwatch.spawn(&["replay", "resume", &site.run_id(), "--yes", "--rate", "500"]);
    wait_until("the wait for the lease", || successor.stderr().contains("Waiting for the lease"));
    let (lease_ends, before) = (Instant::now() + Duration::from_secs(20), sent());
    let sent_again = wait_for("more records", || (sent() > before).then(Instant::now));
    println!("sent again {:?} after the lease's end", sent_again.saturating_duration_since(lease_ends));
    assert!(sent_again < lease_ends + Duration::from_secs(5), "{:?} late", sent_again - lease_ends);
    successor.wait().exits(0);
    site.assert_each_park_was_sent_once(&cluster.kafka);
}

#[test]
fn commits_that_cannot_be_read_for_a_while_put_no_send_in_doubt() {
    let cluster = ThreeBrokers::take();
    let (coordinator, others) = coordinator_and_others(&cluster);
    let site = Site::placed(&cluster, [&others; 3], &[], group_of(&cluster, coordinator));
    cluster.kafka.produce(&site.dlq, parks(0..100));
    let _consumer = StandIn::start(&cluster.kafka, &site.group, &site.input, |_, _| true);
    let replay = site.parkwatch.spawn(&["replay", "start", "--yes", "--rate", "20"]);
    wait_until("the canary to pass", || cluster.kafka.ends(&site.input)[0] > 12);
    cluster.freeze(ThreeBrokers::CONTROLLER);
    cluster.freeze(coordinator);
    wait_until("the read to fail", || replay.stderr().contains("Trying again"));
    cluster.heal();

    let said = replay.wait().exits(0).stderr;
    assert!(!said.contains("late writes") && !said.contains("proof"), "{said}");
    site.assert_each_park_was_sent_once(&cluster.kafka);
}
