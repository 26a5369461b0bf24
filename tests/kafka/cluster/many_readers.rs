//! Readers of many topics, which share a few clients.

use std::process::Command;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parkwatch::kafka::{Cluster, FetchMode, Read, Reader, ReaderOptions};
use parkwatch::runtime::Priority;

use super::{client, parks};
use crate::support::{Rec, ThreeBrokers, kafka, rig, unique, wait_until};

/// More than have a client to themselves.
const CROWD: usize = 6;

/// A reader of partition 0 from its start, which fails the test if it misses or repeats a record.
struct Counter {
    reader: Reader,
    count: i64,
}

impl Counter {
    fn start(cluster: &Arc<Cluster>, topic: &str) -> Self {
        let mut reader = Reader::new(cluster, topic, ReaderOptions::new(Priority::Parks, FetchMode::Follow));
        reader.start(0, 0);
        Self { reader, count: 0 }
    }

    fn poll(&mut self) -> i64 {
        let mut take = |read: Read| match read {
            Read::Record(record) => assert_eq!(record.offset, std::mem::replace(&mut self.count, record.offset + 1)),
            Read::Jump { from, to, .. } => panic!("a jump from {from} to {to}"),
            Read::End { .. } => {}
        };
        while self.reader.poll(Duration::ZERO, &mut take).unwrap() >= 1000 {}
        self.count
    }
}

#[track_caller]
fn wait_for_all(counters: &mut [Counter], count: i64) {
    wait_until("every reader", || counters.iter_mut().map(Counter::poll).filter(|read| *read != count).count() == 0);
}

fn topic_with(records: usize) -> String {
    let topic = unique("many");
    kafka().create_topic(&topic, 1);
    kafka().produce(&topic, parks(0..records));
    topic
}

fn threads_and_descriptors() -> [usize; 2] {
    ["/proc/self/task", "/proc/self/fd"].map(|folder| std::fs::read_dir(folder).unwrap().count())
}

/// Other tests start threads too, so this one runs itself again in a process of its own.
#[test]
fn threads_and_descriptors_do_not_grow_with_topics() {
    const GIVEN: &str = "PARKWATCH_TEST_BROKERS_AND_TOPICS";
    let Ok(given) = std::env::var(GIVEN) else {
        let topics = Vec::from_iter((0..60).map(|_| topic_with(1))).join(" ");
        let mut again = Command::new(std::env::current_exe().unwrap());
        again.args([std::thread::current().name().unwrap(), "--exact", "--nocapture"]);
        let outcome = again.env(GIVEN, format!("{} {topics}", kafka().brokers)).output().unwrap();
        let said = String::from_utf8_lossy(&[outcome.stdout, outcome.stderr].concat()).into_owned();
        println!("{said}");
        return assert!(said.contains("1 passed"));
    };
    let (brokers, topics) = given.split_once(' ').unwrap();
    let (cluster, topics, mut counters) = (client(brokers, &[]), Vec::from_iter(topics.split(' ')), Vec::new());
    let ask_about_groups = |topics: &[&str]| {
        topics.iter().for_each(|topic| assert!(cluster.committed(&format!("{topic}-group"), topic).is_ok()));
    };
    ask_about_groups(&topics[..1]);
    let with_none = threads_and_descriptors();
    let [with_few, with_many] = [&topics[..CROWD], &topics[CROWD..]].map(|topics| {
        ask_about_groups(topics);
        counters.extend(topics.iter().map(|topic| Counter::start(&cluster, topic)));
        wait_for_all(&mut counters, 1);
        threads_and_descriptors()
    });
    println!("with no topic {with_none:?}, with {CROWD} {with_few:?}, with {} {with_many:?}", topics.len());
    // A connection to a bootstrap address may be coming or going.
    let is_within =
        |[threads, descriptors]: [usize; 2], most: [usize; 2]| threads <= most[0] + 2 && descriptors <= most[1] + 6;
    assert!(is_within(with_many, with_few));

    drop(counters);
    wait_until("the idle clients to go", || is_within(threads_and_descriptors(), with_none));
}

#[test]
fn readers_with_backlogs_take_turns_and_get_each_record_once() {
    let (cluster, topic) = (client(&kafka().brokers, &[]), topic_with(0));
    for _ in 0..40 {
        kafka().produce(&topic, (0..100).map(|_| Rec::new([b'x'; 1000])));
    }
    let idle = Vec::from_iter((0..CROWD).map(|_| topic_with(0)));
    let mut idle = Vec::from_iter(idle.iter().map(|topic| Counter::start(&cluster, topic)));
    let mut busy = [(); 3].map(|()| Counter::start(&cluster, &topic));
    wait_until("every record", || {
        idle.iter_mut().for_each(|counter| assert_eq!(counter.poll(), 0));
        busy.each_mut().map(Counter::poll) == [4000; 3]
    });
}

#[test]
fn stalled_and_failing_readers_hold_up_no_other_and_little_is_fetched_for_them() {
    let (cluster, topics) = (client(&kafka().brokers, &[]), [(); CROWD].map(|()| topic_with(1)));
    let mut counters = topics.each_ref().map(|topic| Counter::start(&cluster, topic));
    let mut missing = Counter::start(&cluster, &unique("missing"));
    let [.., stalled, lively] = &mut counters;
    wait_until("the first records", || [stalled.poll(), lively.poll()] == [1, 1]);
    for count in 2..=6 {
        topics[CROWD - 2..].iter().for_each(|topic| drop(kafka().produce(topic, parks(0..1))));
        wait_until("the lively reader", || lively.poll() == count);
    }
    assert!(stalled.poll() < 6);
    wait_until("the stalled reader", || stalled.poll() == 6);

    stalled.reader.start(0, 100);
    let mut jumps = Vec::new();
    wait_until("the refusal to reach its own reader", || {
        assert_eq!([lively.poll(), missing.poll()], [6, 0]);
        let take = |read: Read| jumps.extend(matches!(read, Read::Jump { from: 100, to: 0, .. }).then_some(()));
        stalled.reader.poll(Duration::ZERO, take).is_ok() && !jumps.is_empty()
    });
}

#[test]
fn readers_follow_a_frozen_leaders_successor_and_then_a_topic_that_is_made_again() {
    let (brokers, topics) = (ThreeBrokers::take(), [(); CROWD].map(|()| unique("many")));
    for topic in &topics {
        brokers.create_topic_on(topic, &ThreeBrokers::BROKERS, &[]);
        brokers.kafka.produce(topic, parks(0..1));
    }
    let cluster = client(&brokers.kafka.brokers, &[]);
    cluster.spans_of(&topics).unwrap();
    let mut counters = Vec::from_iter(topics.iter().map(|topic| Counter::start(&cluster, topic)));
    let mut spares = topics.each_ref().map(|topic| Counter::start(&cluster, topic));
    wait_for_all(&mut counters, 1);
    wait_for_all(&mut spares, 1);

    brokers.freeze(1);
    let froze = Instant::now();
    drop(spares);
    assert!(froze.elapsed() < Duration::from_secs(1), "dropping readers took {:?}", froze.elapsed());
    wait_until("Kafka's failover", || topics.iter().all(|topic| brokers.leader(topic, 0) != 1));
    let kafka = brokers.fresh_client();
    topics.iter().for_each(|topic| drop(kafka.produce(topic, parks(1..2))));
    let written = Instant::now();
    wait_for_all(&mut counters, 2);
    assert!(written.elapsed() < Duration::from_secs(5), "the readers took {:?}", written.elapsed());

    // The new topic's leader epoch is below the one that the clients know.
    brokers.heal();
    let (kafka, topic) = (brokers.fresh_client(), counters.remove(CROWD - 1).reader.topic().to_owned());
    kafka.delete_topic(&topic);
    kafka.create_topic(&topic, 1);
    kafka.produce(&topic, parks(0..2));
    cluster.spans(&topic).unwrap();
    // More readers than there are clients, so that any client that knew the topic would get one.
    counters.extend((0..CROWD).map(|_| Counter::start(&cluster, &topic)));
    wait_for_all(&mut counters, 2);
}

#[test]
fn questions_that_fail_at_the_same_moment_all_say_why() {
    let cluster = client(rig().var("CLOSED_ADDRESS"), &["debug=all"]);
    std::thread::scope(|scope| {
        for _ in 0..16 {
            scope.spawn(|| {
                let error = cluster.partitions("any").unwrap_err();
                assert!(error.message.contains("cannot be reached"), "{error}");
            });
        }
    });
}
