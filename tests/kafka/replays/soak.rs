//! A replay through kills, a rival and broker restarts. `tests/soak` runs the long form.

use std::time::Duration;

use super::*;
use crate::support::{PrivateBroker, poll};

/// Whether the ledger's last word on any batch is that it is being sent.
fn is_in_flight(site: &Site) -> bool {
    let entries = site.lago.kafka.read_all(&site.ledger);
    let mut steps = entries.iter().rev().filter_map(|entry| {
        let has = |event: &str| entry.text().contains(&format!(r#""event":{{"{event}""#));
        (has("sending") || has("sent")).then(|| has("sending"))
    });
    steps.next().unwrap_or(false)
}

#[test]
fn a_replay_survives_kills_a_rival_and_broker_restarts() {
    let long = std::env::var_os("PARKWATCH_LONG_SOAK").is_some();
    let (count, kills, restarts) = if long { (100_000, 50, 4) } else { (6000, 5, 1) };
    let broker = PrivateBroker::new();
    let site = Site::on(&broker.kafka, &format!("{SHORT_LEASE}\nstall_after = '2m'"));
    let (events, _processor) = (site.park(count), site.lago.processor());
    let rate = (count / kills / 2).to_string();
    let mut operators = vec![site.start(&["--rate", &rate])];
    site.await_target(11);
    let id = site.id();
    let resume = ["replay", "resume", &id, "--yes"];
    let (mut in_flight, mut restarted) = (0, 0);
    for kill in 0..kills {
        let await_progress = |operators: &mut Vec<Running>| {
            let before = site.on_target();
            let mut gone = String::new();
            let progress = poll(|| {
                // A rival that found the run held has gone. Another takes its place.
                operators.extract_if(.., |it| !it.is_running()).for_each(|it| gone = it.stderr());
                operators.extend((operators.len()..2).map(|_| site.parkwatch.spawn(&resume)));
                (site.on_target() > before).then_some(())
            });
            let said: Vec<_> = operators.iter().map(Running::stderr).collect();
            assert!(progress.is_some(), "no progress: {said:?}\nthe last to go: {gone}\n{}", site.run());
        };
        await_progress(&mut operators);
        if kill * restarts / kills >= restarted {
            broker.control(if restarted % 2 == 0 { "kill" } else { "stop" });
            broker.control("start");
            restarted += 1;
            await_progress(&mut operators);
        }
        std::thread::sleep(Duration::from_millis(fastrand::u64(..1000)));
        assert!(site.on_target() < count as i64, "the run ended after {kill} kills");
        operators.clear();
        in_flight += usize::from(is_in_flight(&site));
    }
    site.parkwatch.run(&[&resume[..], &["--rate", "0"]].concat()).exits(0);
    let (lost, doubled) = site.lost_and_doubled(&events);
    println!(
        "{count} events, {kills} kills ({in_flight} with a batch in flight), {restarted} broker restarts: {lost} lost, {doubled} doubled"
    );
    assert_eq!((lost, doubled), (0, 0));
    assert_eq!(fields(&site.run(), "state sent confirmed"), format!("done {count} {count}"));
    assert!(in_flight > 0, "no kill landed with a batch in flight");
}
