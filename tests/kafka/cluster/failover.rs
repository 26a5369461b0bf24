//! Brokers that are killed or frozen under a running parkwatch.

use std::time::{Duration, Instant};

use super::{Site, coordinator_and_others, group_of, parks};
use crate::support::{StandIn, ThreeBrokers, unique, wait_until};

/// How long after Kafka's own failover everything must work again.
const BACK_WITHIN: Duration = Duration::from_secs(5);

/// Waits until Kafka has moved a topic off a broker, and says when that was.
fn failover(cluster: &ThreeBrokers, topic: &str, broker: i32) -> Instant {
    wait_until("Kafka's failover", || cluster.leader(topic, 0) != broker);
    Instant::now()
}

#[track_caller]
fn assert_is_back(what: &str, failed_over: Instant) {
    println!("{what}: back after {:?}", failed_over.elapsed());
    assert!(failed_over.elapsed() < BACK_WITHIN, "{what} took {:?}", failed_over.elapsed());
}

/// Whether the row of the Overview's one group has this lag.
fn shows_lag(lag: &str) -> impl Fn(&str) -> bool {
    move |screen| screen.lines().any(|row| row.contains("/s ") && row.split_whitespace().nth(3) == Some(lag))
}

#[test]
fn replays_carry_on_when_their_groups_coordinator_is_killed() {
    let cluster = ThreeBrokers::take();
    let (coordinator, others) = coordinator_and_others(&cluster);
    // Whether a client crashes depends on where its requests stand, so there are several.
    let site = |_| Site::placed(&cluster, [&others; 3], &[], group_of(&cluster, coordinator));
    let sites: Vec<_> = (0..6).map(site).collect();
    let (mut consumers, mut replays) = (Vec::new(), Vec::new());
    for site in &sites {
        cluster.kafka.produce(&site.dlq, parks(0..100));
        consumers.push(StandIn::start(&cluster.kafka, &site.group, &site.input, |_, _| true));
    }
    sites.iter().for_each(|site| replays.push(site.parkwatch.spawn(&["replay", "start", "--yes", "--rate", "8"])));
    wait_until("the canaries to pass", || sites.iter().all(|site| cluster.kafka.ends(&site.input)[0] > 10));

    cluster.kill(coordinator);

    replays.into_iter().for_each(|replay| drop(replay.wait().exits(0)));
    sites.iter().for_each(|site| site.assert_each_park_was_sent_once(&cluster.fresh_client()));
}

#[test]
fn the_dashboard_says_so_when_a_broker_freezes_and_follows_kafkas_failover() {
    let cluster = ThreeBrokers::take();
    let (frozen, others) = coordinator_and_others(&cluster);
    let brokers = [&[frozen], &others[..]].concat();
    let site = Site::placed(&cluster, [&brokers; 3], &[], group_of(&cluster, frozen));
    cluster.kafka.produce(&site.dlq, parks(0..10));
    // The only address that it is given is that of the broker that freezes.
    let mut terminal = site.parkwatch.terminal(&["-b", &cluster.address(frozen)], 140, 40);
    terminal.sees("10 waiting").until("no lag", shows_lag("0")).sees("kafka ok");

    cluster.freeze(frozen);
    let froze = Instant::now();
    terminal.until("the end of `kafka ok`", |screen| !screen.contains("kafka ok"));
    assert!(froze.elapsed() < Duration::from_secs(6), "it said ok for {:?}", froze.elapsed());
    let failed_over = failover(&cluster, &site.dlq, frozen);
    let kafka = cluster.fresh_client();
    kafka.produce(&site.dlq, parks(10..17));
    kafka.produce(&site.input, parks(0..33));
    kafka.commit(&site.group, &site.input, &[(0, 11)]);

    terminal.sees("17 waiting").until("the new lag", shows_lag("22")).sees("kafka ok");
    assert_is_back("the dashboard", failed_over);
    site.parkwatch.run(&["replay", "dismiss", "--filter", "\"order 16\"", "--note", "test", "--yes"]).exits(0);
    let dismissed = Instant::now();
    terminal.sees("16 waiting");
    assert!(dismissed.elapsed() < Duration::from_secs(3), "the ledger's reader took {:?}", dismissed.elapsed());
}

#[test]
fn a_replay_carries_on_when_the_ledgers_leader_freezes() {
    let cluster = ThreeBrokers::take();
    let (coordinator, others) = coordinator_and_others(&cluster);
    let (frozen, healthy) = (others[0], [coordinator, others[1]]);
    let ledger = [frozen, coordinator, others[1]];
    let site = Site::placed(&cluster, [&healthy, &healthy, &ledger], &[], group_of(&cluster, coordinator));
    cluster.kafka.produce(&site.dlq, parks(0..100));
    let _consumer = StandIn::start(&cluster.kafka, &site.group, &site.input, |_, _| true);
    let replay = site.parkwatch.spawn(&["replay", "start", "--yes", "--rate", "20"]);
    wait_until("the canary to pass", || cluster.kafka.ends(&site.input)[0] > 10);

    cluster.freeze(frozen);
    let failed_over = failover(&cluster, &site.ledger, frozen);
    let kafka = cluster.fresh_client();
    let written = kafka.ends(&site.ledger);
    wait_until("an entry on the ledger", || kafka.ends(&site.ledger) > written);
    assert_is_back("the ledger's writer", failed_over);

    replay.wait().exits(0);
    site.assert_each_park_was_sent_once(&kafka);
}

#[test]
fn a_tail_follows_a_frozen_leaders_successor() {
    let (cluster, topic) = (ThreeBrokers::take(), unique("tailed"));
    cluster.create_topic_on(&topic, &ThreeBrokers::BROKERS, &[]);
    cluster.kafka.produce(&topic, parks(0..1));
    let tail = crate::support::Parkwatch::new().spawn(&[
        "-b",
        &cluster.kafka.brokers,
        "tail",
        &topic,
        "--from",
        "start",
        "--follow",
    ]);
    wait_until("the first record", || tail.stdout().contains("order 0"));

    cluster.freeze(1);
    let failed_over = failover(&cluster, &topic, 1);
    cluster.fresh_client().produce(&topic, parks(1..2));

    wait_until("the second record", || tail.stdout().contains("order 1"));
    assert_is_back("the tail", failed_over);
}
