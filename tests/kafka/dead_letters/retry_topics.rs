//! Consumers that commit a failed record at once, and try it again on other topics before they park it.

use std::time::Duration;

use rdkafka::consumer::Consumer as _;

use super::consumers::Consumer;
use super::shop::{DRY_RUN, START, Shop, count, fields, first_plan, latest_run};
use super::{orders, replayed};
use crate::support::{Parkwatch, Rec, StandIn, kafka, unique, wait_until};

/// Replays the parks of a mended cause and of a live one, through the pipeline that `table` describes, or that is discovered.
fn replay_through_real_retry_topics(table: Option<&str>, reason: &str) {
    let consumer = Consumer::retrying_spring();
    let (topic, dlq, group) = (&consumer.topic, &consumer.dlq, &consumer.groups[0]);
    kafka().produce(topic, orders());
    consumer.await_parks(20);
    let described = |table| {
        let pipeline = format!("[pipelines.orders]\ngroup = '{}'\ndlq_topic = '{dlq}'\n{table}", group.name);
        Parkwatch::with_profile(&(kafka().profile(&kafka().create_ledger()) + &pipeline))
    };
    let parkwatch = table.map_or_else(|| consumer.operators("spring")[1].clone(), described);

    let failing = parkwatch.run(&[&START[..], &["--filter", ".id >= 20 and .id < 24"]].concat()).exits(1);
    failing.prints(&format!("{topic}-retry-1000, {topic}-retry-2000")).warns("Waiting for the retry topics");
    assert_eq!(fields(&latest_run(&parkwatch), "sent confirmed reparked"), "4 0 4");
    assert_eq!([format!("{topic}-retry-2000"), dlq.clone()].map(|topic| count(&topic)), [24, 24], "every attempt");

    let causes = parkwatch.json(&["parks", "--filter", "reason:outage"]);
    assert!(causes["groups"][0]["reason"].as_str().unwrap().ends_with(reason), "{causes:#}");
    assert_eq!(fields(&causes["groups"][0], "count waiting"), "10 10");

    // The fault ends while the records are on a retry topic, so it is there that they succeed.
    let holder = parkwatch.spawn(&[&START[..], &["--filter", "reason:outage"]].concat());
    wait_until("the first failures", || count(&format!("{topic}-retry-1000")) == 34);
    group.mend("outage");
    holder.wait().exits(0).prints("10 sent: 10 confirmed");
    assert_eq!(group.done(), Vec::from_iter(0..20));
    assert_eq!(replayed(topic), Vec::from_iter(orders().skip(10).take(14)));
}

#[test]
fn retryable_topics_are_read_replayed_clean_and_followed() {
    replay_through_real_retry_topics(Some("preset = 'spring'"), "IllegalStateException: order <*> hit outage");
}

#[test]
fn retryable_topics_that_are_discovered_fare_the_same() {
    replay_through_real_retry_topics(None, "IllegalStateException: order <*> hit outage");
}

#[test]
fn retryable_topics_that_are_described_as_custom_fare_the_same() {
    let format = "reason = 'header.kafka_exception-message'\norigin_topic = 'header.kafka_original-topic'";
    replay_through_real_retry_topics(Some(&format!("[pipelines.orders.format]\n{format}")), "order <*> hit outage");
}

/// A main consumer that puts every record on `retry_topic`.
fn always_retrying(shop: &Shop, group: &str, retry_topic: &str) -> StandIn {
    let (own, retry_topic, failed) = (shop.clone(), retry_topic.to_owned(), group.to_owned());
    StandIn::start(kafka(), group, &shop.topic, move |kafka, batch| {
        kafka.produce(&retry_topic, batch.iter().map(|record| own.spring_park(&failed, record)));
        true
    })
}

fn park_after_retries(shop: &Shop, group: &str, orders: &[Rec]) {
    let park = |order| shop.spring_park(group, order).header("retry_topic-attempts", 4i32.to_be_bytes());
    kafka().produce(&shop.dlq, orders.iter().map(park));
}

#[test]
fn a_retry_topic_of_any_name_is_followed_once_the_profile_names_it() {
    let (shop, retry_topic, retrier) = (Shop::new(), unique("later"), unique("retrier"));
    kafka().create_topic(&retry_topic, 1);
    park_after_retries(&shop, &shop.billing, &shop.orders(4));
    let _consumer = always_retrying(&shop, &shop.billing, &retry_topic);
    let table = shop.spring("billing", &shop.billing);
    let unnamed = shop.parkwatch(&table).run(&[&START[..], &["--filter", ".id < 2"]].concat()).exits(0);
    unnamed.prints("name them in `retry_topics`").prints("2 sent: 2 consumed");

    let parkwatch = shop.parkwatch(&format!("{table}retry_topics = {{ '{retry_topic}' = '{retrier}' }}"));
    let holder = parkwatch.spawn(&START);
    wait_until("the wait", || holder.stderr().contains("Waiting for the retry topics: 2 records"));
    assert_eq!(fields(&latest_run(&parkwatch), "state sent confirmed"), "running 2 0");
    kafka().commit_ends(&retrier, &retry_topic);
    holder.wait().exits(0).prints("2 sent: 2 confirmed");
}

#[test]
fn a_retry_topic_on_which_nothing_has_failed_yet_is_followed_by_its_members() {
    let shop = Shop::new();
    let (retry_topic, retrier) = (format!("{}-retry", shop.topic), format!("{}-retry", shop.billing));
    kafka().create_topic(&retry_topic, 1);
    shop.park(&shop.billing, &shop.orders(4));
    let _consumer = always_retrying(&shop, &shop.billing, &retry_topic);
    let parkwatch = shop.parkwatch(&shop.spring("billing", &shop.billing));
    let idle = kafka().consumer(&retrier);
    idle.subscribe(&[&retry_topic]).unwrap();
    // The end of the empty partition is the first thing that a member hears.
    wait_until("the member", || idle.poll(Duration::from_millis(50)).is_some());

    let holder = parkwatch.spawn(&START);
    wait_until("the retries", || count(&retry_topic) == 4);
    drop(idle);
    kafka().commit_ends(&retrier, &retry_topic);
    holder.wait().exits(0).prints("4 sent: 4 confirmed");
}

#[test]
fn another_groups_parks_are_not_confirmed_while_its_retry_topics_are_unknown() {
    let shop = Shop::new();
    let orders = shop.orders(2);
    shop.park(&shop.billing, &orders);
    park_after_retries(&shop, &shop.shipping, &orders);
    let _consumers = [&shop.billing, &shop.shipping].map(|group| shop.consumer(group, |_| None));
    shop.parkwatch(&shop.spring("billing", &shop.billing)).run(&START).exits(0).prints("become `unknown`");
    let as_shipping = shop.parkwatch(&shop.spring("shipping", &shop.shipping));
    assert_eq!(first_plan(&as_shipping.json(&DRY_RUN)), "0 planned, 2 unknown, 2 already-replayed");
}
