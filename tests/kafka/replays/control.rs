//! Crashes, rivals, and control from another process.

use super::*;

#[test]
fn a_killed_run_keeps_its_records_and_a_resume_sends_each_once() {
    let site = Site::new(SHORT_LEASE);
    let (events, _processor) = (site.park(300), site.lago.processor());
    let mut first = site.start(&["--rate", "40"]);
    site.await_target(25);
    first.signal(libc::SIGKILL);
    site.start(&[]).wait().exits(0).prints("Nothing to send").prints("held by");
    let resumed = site.parkwatch.run(&["replay", "resume", &site.id(), "--yes", "--rate", "500"]);
    resumed.exits(0).warns("Waiting for the lease").prints("300 confirmed");
    assert_eq!(site.lost_and_doubled(&events), (0, 0));
    site.parkwatch.run(&["replay", "show", &site.id()]).prints("took over from");
}

#[test]
fn a_run_is_not_resumed_by_a_pipeline_that_would_prove_less() {
    let site = Site::new("");
    site.park(3);
    let mut holder = site.start(&[]);
    site.await_target(1);
    holder.signal(libc::SIGINT);
    holder.wait().exits(1);
    let lago::Pipeline { kafka, raw, group, dlq, .. } = &site.lago;
    let table =
        format!("[pipelines.lago]\npreset = 'connect'\ntopic = '{raw}'\ngroup = '{group}'\ndlq_topic = '{dlq}'");
    let other = Parkwatch::with_profile(&(kafka.profile(&site.ledger) + &table));
    other.run(&["replay", "resume", &site.id(), "--yes"]).exits(1).warns("use the profile that planned it");
    assert_eq!(fields(&site.run(), "state"), "paused");
}

#[test]
fn of_two_operators_one_sends_and_the_other_is_told_who() {
    let site = Site::new("");
    let (events, _processor) = (site.park(400), site.lago.processor());
    let operators = ["ada", "bo"].map(|user| site.parkwatch.clone().env("SUDO_USER", user));
    let race = |args: &[&str]| {
        let mut both = operators.each_ref().map(|operator| operator.spawn(args));
        let loser = crate::support::wait_for("one to give way", || both.iter_mut().position(|it| !it.is_running()));
        let told = both[loser].stdout() + &both[loser].stderr();
        assert!(told.contains(&format!("by {}@", ["bo", "ada"][loser])), "{told}");
        both.into_iter().nth(1 - loser).unwrap()
    };
    let mut winner = race(&[&START[..], &["--rate", "10"]].concat());
    site.await_target(12);
    winner.signal(libc::SIGHUP);
    winner.wait().exits(1);
    assert_eq!(fields(&site.run(), "state holder sent"), format!("paused null {}", site.on_target()));
    let winner = race(&["replay", "resume", &site.id(), "--yes"]);
    site.parkwatch.run(&["replay", "rate", &site.id(), "1000", "--yes"]).exits(0);
    winner.wait().exits(0);
    assert_eq!(site.lost_and_doubled(&events), (0, 0));
}

#[test]
fn anyone_can_pause_and_abort_and_what_was_not_sent_waits_again() {
    let site = Site::new("");
    let (events, _processor) = (site.park(400), site.lago.processor());
    let holder = site.start(&["--rate", "10"]);
    site.await_target(12);
    let id = site.id();
    site.parkwatch.run(&["replay", "pause", &id]).exits(2);
    site.parkwatch.run(&["replay", "pause", &id, "--yes", "--note", "deploy first"]).exits(0);
    holder.wait().exits(1).warns("deploy first");
    let (paused_at, holder) = (site.on_target(), site.parkwatch.spawn(&["replay", "resume", &id, "--yes"]));
    site.await_target(paused_at + 3);
    site.parkwatch.run(&["replay", "abort", &id, "--yes"]).exits(0).prints("is aborted");
    holder.wait().exits(1);
    assert_eq!(site.waiting(), 400 - site.on_target());
    site.start(&["--run", &id]).wait().exits(0);
    assert_eq!(site.lost_and_doubled(&events), (0, 0));
}

#[test]
fn aborting_a_dead_holders_run_learns_what_its_last_batch_delivered() {
    let site = Site::new(SHORT_LEASE);
    let (events, _processor) = (site.park(200), site.lago.processor());
    let mut holder = site.start(&["--rate", "20", "--canary", "0"]);
    site.await_target(5);
    holder.signal(libc::SIGKILL);
    site.parkwatch.run(&["replay", "abort", &site.id(), "--yes"]).exits(0);
    assert_eq!((&site.run()["sent"], site.waiting()), (&site.on_target().into(), (200 - site.on_target()).into()));
    site.start(&[]).wait().exits(0);
    assert_eq!(site.lost_and_doubled(&events), (0, 0));
}

#[test]
fn a_frozen_holder_that_wakes_after_a_takeover_stops() {
    let site = Site::new(SHORT_LEASE);
    let (events, _processor) = (site.park(200), site.lago.processor());
    let mut frozen = site.start(&["--rate", "10", "--canary", "0"]);
    site.await_target(3);
    frozen.signal(libc::SIGSTOP);
    site.parkwatch.run(&["replay", "resume", &site.id(), "--yes", "--rate", "500"]).exits(0);
    frozen.signal(libc::SIGCONT);
    frozen.wait();
    assert_eq!((site.lost_and_doubled(&events), &site.run()["doubled"]), ((0, 0), &0.into()));
}

#[test]
fn the_rate_cap_holds() {
    let site = Site::new("");
    let (_events, _processor) = (site.park(150), site.lago.processor());
    site.start(&["--rate", "50", "--canary", "0"]).wait().exits(0);
    let mut times: Vec<i64> = site.sent().iter().map(|record| record.timestamp.unwrap()).collect();
    times.sort_unstable();
    assert!(times[149] - times[0] >= 2500, "150 records went in {} ms", times[149] - times[0]);
}
