//! What a producer has given up on must not leave its socket afterwards.

use std::time::Duration;

use parkwatch::kafka::Producer;
use parkwatch::record::{Delivery, Outgoing};
use parkwatch::runtime::Permit;

use super::{client, parks};
use crate::support::{ThreeBrokers, unique, wait_for};

/// More than the broker's socket takes in, and less than ours holds.
const LARGE: usize = 600_000;

fn send(producer: &Producer, topic: &str, size: usize) {
    producer.send(topic, &Outgoing { partition: Some(0), value: Some(vec![b'x'; size]), ..Outgoing::default() }, 0);
}

/// Has a producer send a large record to a frozen broker, calls `give_up`, and checks that the record never arrives.
fn assert_never_arrives(timeout: Duration, give_up: impl FnOnce(Producer) -> Option<Producer>) {
    let (cluster, topic) = (ThreeBrokers::take(), unique("target"));
    // With other replicas, one could become the leader and take the record before the producer gives up.
    cluster.create_topic_on(&topic, &[1], &[("min.insync.replicas", "1")]);
    let (permit, client) = (Permit::unless(false).unwrap(), client(&cluster.kafka.brokers, &[]));
    let producer = client.producer(&permit, timeout).unwrap();
    producer.prepare(&topic);
    send(&producer, &topic, 10);
    let (_, delivery) = wait_for("the first delivery", || producer.poll(Duration::ZERO).pop());
    assert!(matches!(delivery, Delivery::Acknowledged { offset: 0, .. }), "{delivery:?}");

    cluster.freeze(1);
    send(&producer, &topic, LARGE);
    assert!(producer.poll(Duration::from_millis(500)).is_empty());
    let _kept = give_up(producer);
    // librdkafka closes the socket on a thread of its own. The sender allows far longer before it sends a record again.
    std::thread::sleep(Duration::from_secs(1));
    cluster.thaw(1);

    // What has not arrived cannot be waited for. A socket that still held the record would empty within this time.
    std::thread::sleep(Duration::from_secs(3));
    assert_eq!(cluster.kafka.produce(&topic, parks(0..1)), [1]);
}

#[test]
fn a_record_in_the_socket_of_a_dropped_producer_never_arrives() {
    assert_never_arrives(Duration::from_secs(30), |_| None);
}

#[test]
fn a_record_in_the_socket_of_a_producer_that_timed_out_never_arrives() {
    assert_never_arrives(Duration::from_secs(6), |producer| {
        let (_, delivery) = wait_for("the timeout", || producer.poll(Duration::ZERO).pop());
        assert!(matches!(delivery, Delivery::InDoubt(_)), "{delivery:?}");
        Some(producer)
    });
}
