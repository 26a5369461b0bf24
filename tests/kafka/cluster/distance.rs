//! A replay over a slow link, and how many round trips the questions of its loop take.

use std::time::{Duration, Instant};

use parkwatch::kafka::{Fault, Offsets, TopicSpans};

use super::{Site, client, parks};
use crate::support::{StandIn, ThreeBrokers, kafka, unique, wait_until};

const ROUND_TRIP: Duration = Duration::from_millis(200);

/// The quickest of several tries, which leaves out connecting and a busy machine.
fn round_trips<T>(ask: impl Fn() -> T) -> u128 {
    let time = |_| {
        let started = Instant::now();
        ask();
        started.elapsed()
    };
    (0..4).map(time).min().unwrap().as_millis() / ROUND_TRIP.as_millis()
}

#[test]
fn ends_ids_and_commits_of_several_topics_take_one_round_trip() {
    let (cluster, group, topics) = (ThreeBrokers::take(), unique("group"), ["a", "b", "c"].map(unique));
    for (count, topic) in (1..).zip(&topics) {
        cluster.kafka.create_topic(topic, 3);
        cluster.kafka.produce(topic, parks(0..count));
    }
    cluster.kafka.commit(&group, &topics[1], &[(0, 2), (2, 0)]);
    let proxy = cluster.proxy(ROUND_TRIP);
    let client = client(&proxy.brokers, &[]);

    let (ends, commits) = (client.ends_of(&topics).unwrap(), client.committed_on(&group, &topics).unwrap());
    assert_eq!(ends[&topics[2]].ends, Offsets::from([(0, 3), (1, 0), (2, 0)]));
    assert!(ends[&topics[0]].id.is_some() && ends[&topics[0]].id != ends[&topics[1]].id);
    assert_eq!(Vec::from_iter(commits.into_values()), [[].into(), Offsets::from([(0, 2), (2, 0)]), [].into()]);
    assert_eq!(round_trips(|| client.ends_of(&topics).unwrap()), 1);
    assert_eq!(round_trips(|| client.committed_on(&group, &topics).unwrap()), 1);
    assert_eq!(round_trips(|| client.topic_id(&topics[0]).unwrap()), 1);
}

#[test]
fn a_missing_topic_spoils_only_its_own_spans() {
    let (client, topics) = (client(&kafka().brokers, &[]), ["kept", "deleted", "missing"].map(unique));
    topics[..2].iter().for_each(|topic| kafka().create_topic(topic, 2));
    kafka().produce(&topics[0], parks(0..3));
    let look = || {
        let mut all = client.spans_of(&topics).unwrap();
        let ends = |found: TopicSpans| Vec::from_iter(found.spans.iter().map(|span| span.end));
        topics.each_ref().map(|topic| all.remove(topic).unwrap().map(ends).map_err(|error| error.fault))
    };
    assert_eq!(look(), [Ok(vec![3, 0]), Ok(vec![0, 0]), Err(Fault::Missing)]);
    kafka().delete_topic(&topics[1]);
    assert_eq!(look(), [Ok(vec![3, 0]), Err(Fault::Missing), Err(Fault::Missing)]);
}

#[test]
fn remembered_partitions_never_hide_a_topic_that_grew_went_or_was_made_again() {
    let (topic, group, client) = (unique("changing"), unique("group"), client(&kafka().brokers, &[]));
    let look = || client.ends_of(&[&topic]).map(|mut topics| topics.remove(&topic).unwrap());
    kafka().create_topic(&topic, 2);
    let first = look().unwrap();

    kafka().grow_topic(&topic, 3);
    assert_eq!(look().unwrap().ends.len(), 3);
    kafka().grow_topic(&topic, 4);
    kafka().commit(&group, &topic, &[(3, 0)]);
    assert_eq!(client.committed(&group, &topic), Ok([(3, 0)].into()));

    kafka().delete_topic(&topic);
    kafka().create_topic(&topic, 1);
    let second = look().unwrap();
    assert!(second.ends.len() == 1 && second.id != first.id, "{second:?}");
    kafka().delete_topic(&topic);
    assert_eq!(look().unwrap_err().fault, Fault::Missing);
    kafka().create_topic(&topic, 2);
    wait_until("the topic to be back", || look().is_ok_and(|third| third.ends.len() == 2));
}

#[test]
fn a_replay_keeps_to_its_cap_over_a_slow_link() {
    let cluster = ThreeBrokers::take();
    let (site, proxy) = (Site::new(&cluster.kafka, &[]).with(""), cluster.proxy(Duration::from_millis(60)));
    cluster.kafka.produce(&site.dlq, parks(0..10_010));
    let _consumer = StandIn::start(&cluster.kafka, &site.group, &site.input, |_, _| true);
    site.parkwatch.run(&["-b", &proxy.brokers, "replay", "start", "--yes"]).exits(0);

    let times: Vec<i64> =
        cluster.kafka.read_all(&site.input).iter().skip(10).flat_map(|record| record.timestamp).collect();
    let rate = 10_000 * 1000 / (times[times.len() - 1] - times[0]);
    println!("{rate} a second");
    // The benchmark holds it to nine tenths of the cap. This leaves room for a machine that runs other tests too.
    assert!((350..=505).contains(&rate), "{rate} a second");
    site.assert_each_park_was_sent_once(&cluster.kafka);
}
