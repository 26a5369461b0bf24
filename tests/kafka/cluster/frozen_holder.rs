//! Holders that freeze at the worst point, or whose own thread hangs.

use std::process::Command;

use super::{Site, parks};
use crate::support::{Parkwatch, Running, StandIn, kafka, wait_until};

const LEASE: &str = "lease = '4s'";
const RESUME: [&str; 4] = ["replay", "resume", "--rate", "0"];

/// The site's parkwatch, with `stall.c` preloaded.
pub fn stallable(site: &Site) -> Parkwatch {
    let library = site.parkwatch.home().join("stall.so");
    let source = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/kafka/cluster/stall.c");
    let mut cc = Command::new("cc");
    cc.args(["-shared", "-fPIC", "-Wall", "-Wextra", "-Werror", source, "-ldl", "-o"]).arg(&library);
    assert!(cc.status().unwrap().success());
    site.parkwatch.clone().env("LD_PRELOAD", library.to_str().unwrap())
}

/// Starts a replay that freezes with a record on its way into the socket, and lets another process end the run.
fn freeze_and_take_over(site: &Site, holder: &Parkwatch, command: &[&str]) -> Running {
    kafka().produce(&site.dlq, parks(0..40));
    let _consumer = StandIn::start(kafka(), &site.group, &site.input, |_, _| true);
    let frozen = holder.clone().env("FREEZE_BEFORE", "order 25").spawn(&["replay", "start", "--yes", "--rate", "20"]);
    let state = || std::fs::read_to_string(format!("/proc/{}/stat", frozen.pid())).unwrap();
    wait_until("the holder to freeze", || state().contains(") T "));
    site.parkwatch.run(&[command, &[&site.run_id(), "--yes"]].concat()).exits(0).warns("Waiting for the lease");
    frozen
}

/// Plays a machine that stood still, kernel and all, sends its record as it wakes, and does not live to say so.
fn send_late(site: &Site, command: &[&str]) {
    // The broker's own thread writes the record as the process wakes, and the holder's is kept from saying so.
    let holder = stallable(site).env("NO_KILL_TIMER", "1").env("HANG_HOLDER", "hang");
    let mut frozen = freeze_and_take_over(site, &holder, command);
    site.parkwatch.write("hang", "");
    let before = kafka().ends(&site.input);
    frozen.signal(libc::SIGCONT);
    wait_until("the late record", || kafka().ends(&site.input) > before);
    frozen.signal(libc::SIGKILL);
    frozen.wait();
}

#[test]
fn a_holder_that_is_frozen_with_a_record_in_hand_never_sends_it() {
    let site = Site::new(kafka(), &[]).with(LEASE);
    let mut frozen = freeze_and_take_over(&site, &stallable(&site), &RESUME);
    frozen.signal(libc::SIGCONT);
    let ended = frozen.wait();
    site.assert_each_park_was_sent_once(kafka());
    assert_eq!(ended.code, None, "the kernel has killed it");
}

#[test]
fn a_record_that_a_paused_machine_sends_late_is_reported_even_if_its_sender_dies() {
    let site = Site::new(kafka(), &[]).with(LEASE);
    send_late(&site, &RESUME);
    let run = site.parkwatch.json(&["replay", "list"])["runs"][0].clone();
    assert_eq!((&run["state"], &run["doubled"]), (&"incomplete".into(), &(kafka().ends(&site.input)[0] - 40).into()));
}

#[test]
fn a_park_that_arrives_after_its_run_was_aborted_is_not_planned_again() {
    let site = Site::new(kafka(), &[]).with(LEASE);
    send_late(&site, &["replay", "abort"]);
    let _consumer = StandIn::start(kafka(), &site.group, &site.input, |_, _| true);
    site.parkwatch.run(&["replay", "start", "--yes"]).exits(0);
    site.assert_each_park_was_sent_once(kafka());
}

#[test]
fn a_holder_whose_thread_hangs_loses_its_lease() {
    let site = Site::new(kafka(), &[]).with(LEASE);
    kafka().produce(&site.dlq, parks(0..200));
    let _consumer = StandIn::start(kafka(), &site.group, &site.input, |_, _| true);
    let mut hung = stallable(&site).env("HANG_HOLDER", "hang").spawn(&["replay", "start", "--yes", "--rate", "10"]);
    wait_until("the canary to pass", || kafka().ends(&site.input)[0] > 12);
    site.parkwatch.write("hang", "");
    let resume = ["replay", "resume", &site.run_id(), "--yes", "--rate", "0"];
    wait_until("a takeover", || site.parkwatch.run(&resume).code == Some(0));
    assert!(hung.is_running(), "a process that is not frozen is not killed");
    site.assert_each_park_was_sent_once(kafka());
}

#[test]
fn a_holder_whose_network_and_dns_fail_with_a_record_in_hand_is_not_taken_for_frozen() {
    let site = Site::new(kafka(), &[]).with(LEASE);
    kafka().produce(&site.dlq, parks(0..40));
    let _consumer = StandIn::start(kafka(), &site.group, &site.input, |_, _| true);
    let holder = stallable(&site).env("CUT_BEFORE", "order 25");
    holder.run(&["replay", "start", "--yes", "--rate", "5"]).exits(0).prints("40 confirmed");
    site.assert_each_park_was_sent_once(kafka());
}
