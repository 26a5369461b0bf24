//! The proof that a log hides nothing, and which brokers it can be trusted on.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use parkwatch::kafka::{Cluster, Fault, Offsets};
use rdkafka::mocking::MockCluster;
use rdkafka::producer::{BaseProducer, BaseRecord, Producer};

use super::{client, parks};
use crate::support::{PATIENCE, Rec, ThreeBrokers, kafka, rig, unique, wait_for, wait_until};

fn proof(client: &Arc<Cluster>, topic: &str) -> Option<Vec<i64>> {
    client.log_ends(topic).ok().flatten().map(|ends: Offsets| ends.into_values().collect())
}

#[test]
fn there_is_no_proof_while_records_are_hidden_above_the_watermark() {
    let (cluster, topic) = (ThreeBrokers::take(), unique("target"));
    cluster.kafka.create_topic(&topic, 1);
    cluster.kafka.produce(&topic, parks(0..10));
    let client = client(&cluster.kafka.brokers, &[]);
    assert_eq!(proof(&client, &topic), Some(vec![10]));
    let producer: BaseProducer = cluster.kafka.config().set("acks", "1").create().unwrap();
    let append = || {
        producer.send(BaseRecord::<(), _>::to(&topic).payload("record")).unwrap();
        producer.flush(PATIENCE).unwrap();
    };
    append();

    // Without the controller the in-sync set cannot shrink, so the watermark stands still.
    wait_until("the watermark", || cluster.kafka.ends(&topic) == [11]);
    cluster.freeze(ThreeBrokers::CONTROLLER);
    cluster.freeze(cluster.followers(&topic, 0)[0]);
    (0..3).for_each(|_| append());
    assert_eq!(wait_for("the watermark", || client.ends(&topic).ok())[&0], 11);
    assert_eq!(proof(&client, &topic), None);

    cluster.heal();
    assert_eq!(wait_for("the proof", || proof(&client, &topic)), [14]);
}

/// Every broker answers here, so only the fetches can show that records are hidden.
#[test]
fn there_is_no_proof_while_too_few_replicas_hold_the_watermark_back() {
    let (cluster, topic) = (ThreeBrokers::take(), unique("target"));
    cluster.create_topic_on(&topic, &[1, 2], &[]);
    cluster.kafka.produce(&topic, parks(0..10));
    cluster.stop(2);
    wait_until("the in-sync set to shrink", || cluster.placement(&topic, 0).in_sync == [1]);
    let client = client(&cluster.address(1), &[]);
    assert_eq!(proof(&client, &topic), Some(vec![10]));

    let producer: BaseProducer = cluster.fresh_client().config().set("acks", "1").create().unwrap();
    producer.send(BaseRecord::<(), _>::to(&topic).payload("hidden")).unwrap();
    producer.flush(PATIENCE).unwrap();
    assert_eq!((client.ends(&topic).unwrap()[&0], client.log_ends(&topic)), (10, Ok(None)));

    cluster.heal();
    assert_eq!(wait_for("the proof", || proof(&client, &topic)), [11]);
}

#[test]
fn a_wide_topic_and_a_busy_one_are_proved_quickly_from_far_away() {
    let (cluster, wide, busy) = (ThreeBrokers::take(), unique("wide"), unique("busy"));
    let (kafka, proxy) = (&cluster.kafka, cluster.proxy(Duration::from_millis(60)));
    kafka.create_topic(&wide, 200);
    kafka.create_topic(&busy, 3);
    kafka.produce(&wide, (0..400).map(|n| Rec::new("record").partition(n % 200)));
    let client = client(&proxy.brokers, &[]);
    let timed_proof = |topic: &str| {
        client.ends(topic).unwrap();
        let started = Instant::now();
        (client.log_ends(topic).unwrap().map(|ends| Vec::from_iter(ends.into_values())), started.elapsed())
    };

    let (found, took) = timed_proof(&wide);
    println!("200 partitions: {took:?}");
    assert!(found == Some(vec![2; 200]) && took < Duration::from_secs(3), "{found:?} after {took:?}");
    kafka.delete_topic(&wide);

    let stop = AtomicBool::new(false);
    let (before, (found, took)) = std::thread::scope(|scope| {
        scope.spawn(|| {
            let started = Instant::now();
            while !stop.load(Ordering::Relaxed) && started.elapsed() < PATIENCE {
                kafka.produce(&busy, (0..30).map(|n| Rec::new("record").partition(n % 3)));
            }
        });
        let before = wait_for("traffic", || Some(kafka.ends(&busy)).filter(|ends| ends[0] > 500));
        let proof = timed_proof(&busy);
        stop.store(true, Ordering::Relaxed);
        (before, proof)
    });
    println!("a busy topic: {took:?}");
    assert!(found.expect("no proof").iter().zip(before).all(|(end, before)| *end >= before));
}

#[test]
fn the_proof_needs_only_read_and_apache_kafka_is_told_from_the_mock() {
    let (readable, described) = (unique("readable"), unique("described"));
    kafka().allow("watcher", "Read", "topic", &readable);
    kafka().allow("watcher", "Describe", "topic", &described);
    [&readable, &described].into_iter().for_each(|topic| kafka().create_topic(topic, 2));
    kafka().produce(&readable, parks(0..4));
    let password = format!("sasl.password={}", rig().var("PASSWORD"));
    let login = ["security.protocol=sasl_plaintext", "sasl.mechanism=PLAIN", "sasl.username=watcher", &password];
    let watcher = client(rig().var("SASL_BROKERS"), &login);
    assert_eq!(proof(&watcher, &readable), Some(vec![4, 0]));
    assert_eq!(watcher.log_ends(&described).unwrap_err().fault, Fault::Denied);
    assert!(watcher.is_apache_kafka(&readable) && client(&kafka().brokers, &[]).is_apache_kafka(&readable));

    let mock = MockCluster::new(1).unwrap();
    mock.create_topic("mocked", 1, 1).unwrap();
    let mocked = client(&mock.bootstrap_servers(), &[]);
    assert!(mocked.ends("mocked").is_ok() && !mocked.is_apache_kafka("mocked"));
}
