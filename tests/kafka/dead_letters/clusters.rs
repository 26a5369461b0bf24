//! One topic name on two clusters that share a ledger.

use super::shop::{DRY_RUN, START, Shop, fields, first_plan, id, run_id};
use crate::support::{Parkwatch, PrivateBroker, StandIn, kafka, now_ms};

#[test]
fn runs_and_dismissals_keep_to_the_cluster_that_they_were_made_for() {
    let (shop, other) = (Shop::new(), PrivateBroker::new());
    // A mirror has the same parks at the same offsets and times.
    let (orders, now) = (shop.orders(4), now_ms());
    let parks = Vec::from_iter(orders.iter().map(|order| shop.spring_park(&shop.billing, order).at(now)));
    [&shop.topic, &shop.dlq].into_iter().for_each(|topic| other.kafka.create_topic(topic, 1));
    other.kafka.produce(&shop.topic, orders);
    other.kafka.commit_ends(&shop.billing, &shop.topic);
    [kafka(), &other.kafka].into_iter().for_each(|cluster| drop(cluster.produce(&shop.dlq, parks.clone())));
    let own = shop.clone();
    let _consumer = StandIn::start(&other.kafka, &shop.billing, &shop.topic, move |kafka, batch| {
        let failed = batch.iter().filter(|order| id(order) == 1);
        kafka.produce(&own.dlq, failed.map(|order| own.spring_park(&own.billing, order)));
        true
    });
    let profile = |us: &str| {
        let pipeline = |name, cluster| format!("{}cluster = '{cluster}'\n", shop.spring(name, &shop.billing));
        Parkwatch::with_profile(&format!(
            "[clusters.eu]\nbrokers = '{}'\n[clusters.us]\nbrokers = '{}'\n[ledger]\ntopic = '{}'\ncluster = 'eu'\n{}{}",
            kafka().brokers,
            other.kafka.brokers,
            shop.ledger,
            pipeline("eu", "eu"),
            pipeline(us, "us")
        ))
    };
    let on = |name| profile("us").args(&["--pipeline", name]);

    let report = on("us").run(&[&START[..], &["--filter", ".id < 3", "--json"]].concat()).exits(1).json();
    on("us").run(&["replay", "dismiss", "--filter", ".id = 3", "--note", "a test order", "--yes"]).exits(0);
    assert_eq!(["eu", "us"].map(|name| fields(&on(name).json(&["parks"]), "total waiting")), ["4 4", "5 1"]);
    assert_eq!(first_plan(&on("eu").json(&DRY_RUN)), "4 planned");

    let id = run_id(&report["runs"][0]);
    let leftovers = [&DRY_RUN[..], &["--run", &id]].concat();
    let plans = profile("renamed").json(&leftovers);
    assert_eq!(fields(&plans["plans"][0], "pipeline planned"), "renamed 1");
    on("eu").run(&leftovers).warns("no pipeline of this profile has the parks");
    assert_eq!(shop.sent(), []);
}
