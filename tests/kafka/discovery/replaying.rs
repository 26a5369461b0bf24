//! Replays of discovered topics: what is guessed is shown, and only the group that failed settles a park.

use serde_json::Value;

use super::company::{Company, order};
use crate::dead_letters::shop::{DRY_RUN, START, Shop, count, fields, is_replayed, latest_run, run_id};
use crate::support::{Parkwatch, Rec, StandIn, kafka};

fn discovering(shop: &Shop, tables: &str) -> Parkwatch {
    shop.parkwatch(&format!("[discovery]\nonly = ['{}*']\n{tables}", shop.topic))
}

fn planned(report: &Value) -> Vec<String> {
    report["plans"].as_array().unwrap().iter().map(|plan| fields(plan, "planned")).collect()
}

#[test]
fn a_guess_is_shown_and_needs_the_pipelines_name_to_go_unattended() {
    let shop = Shop::new();
    shop.park(&shop.billing, &shop.orders(3));
    let (parkwatch, _billing) = (discovering(&shop, ""), shop.consumer(&shop.billing, |_| None));

    let guess = format!("the group is {}, judging by the parks' headers", shop.billing);
    parkwatch.run(&DRY_RUN).exits(0).prints("Guessed").prints(&guess);
    for flags in [&[][..], &["--group", &shop.billing], &["--dlq-topic", &shop.dlq]] {
        parkwatch.run(&[&START, flags].concat()).exits(2).warns(&format!("add --pipeline {}", shop.dlq));
    }
    assert_eq!((count(&shop.topic), count(&shop.ledger)), (3, 0));

    parkwatch.run(&[&START[..], &["--pipeline", &shop.dlq]].concat()).exits(0).prints("3 confirmed");
    assert_eq!(shop.sent_ids(), [0, 1, 2]);
    // The same parks are settled for whoever describes the topic in a profile.
    assert_eq!(fields(&shop.parkwatch(&shop.spring("shop", &shop.billing)).json(&["parks"]), "total waiting"), "3 0");
}

#[test]
fn each_group_that_failed_has_a_plan_and_an_event_goes_once() {
    let shop = Shop::new();
    let orders = shop.orders(6);
    shop.park(&shop.billing, &orders[..4]);
    shop.park(&shop.shipping, &orders[3..]);
    let parkwatch = discovering(&shop, "[replay]\nstall_after = '3s'").args(&["--pipeline", &shop.dlq]);
    assert_eq!(planned(&parkwatch.json(&DRY_RUN)), ["4", "2"]);
    assert_eq!(planned(&parkwatch.json(&[&DRY_RUN[..], &["--group", &shop.shipping]].concat())), ["3"]);

    // Billing reads these records too, and its commits prove nothing about shipping's parks.
    let _billing = shop.consumer(&shop.billing, |_| None);
    parkwatch.run(&[&START[..], &["--filter", ".id > 3"]].concat()).exits(1);
    let run = latest_run(&parkwatch);
    assert_eq!(fields(&run, "state confirmed"), "paused 0");

    let (_shipping, patient) = (shop.consumer(&shop.shipping, |_| None), discovering(&shop, ""));
    patient.run(&["replay", "resume", &run_id(&run), "--yes"]).exits(0).prints("2 confirmed");
    patient.run(&[&START[..], &["--pipeline", &shop.dlq]].concat()).exits(0);
    assert_eq!(shop.sent_ids(), [0, 1, 2, 3, 4, 5]);
    assert_eq!(fields(&patient.json(&["parks"]), "total waiting"), "7 0");
}

#[test]
fn parks_that_name_no_group_get_the_only_reader_and_never_one_of_several() {
    let co = Company::new();
    let [prices, stock] = ["prices", "stock"].map(|name| co.topic(name, (0..2).map(order)));
    [("pricer", "prices"), ("counter", "stock"), ("audit", "stock")]
        .into_iter()
        .for_each(|(group, topic)| co.commit(group, topic));
    let parks = [co.streams_park("prices", 0), co.streams_park("prices", 1), co.streams_park("stock", 0)];
    let parkwatch = co.parkwatch("").args(&["--pipeline", &co.topic("app-dlq", parks)]);
    let _readers = [("pricer", &prices), ("counter", &stock)]
        .map(|(group, topic)| StandIn::start(kafka(), &co.name(group), topic, |_, _| true));
    let sent = |topic| kafka().read_all(topic).into_iter().filter(is_replayed).count();

    parkwatch.run(&START).exits(0).prints("the only one with commits on").prints("all read").prints("give --group");
    assert_eq!((sent(&prices), sent(&stock)), (2, 0));
    parkwatch.run(&[&START[..], &["--group", &co.name("counter")]].concat()).exits(0);
    assert_eq!((sent(&prices), sent(&stock)), (2, 1));
}

#[test]
fn on_a_topic_that_mixes_conventions_each_park_is_read_and_replayed_as_its_own() {
    let shop = Shop::new();
    let (orders, connect) = (shop.orders(4), format!("connect-{}", shop.shipping));
    kafka().commit_ends(&connect, &shop.topic);
    shop.park(&shop.billing, &orders[..2]);
    let forged = shop.spring_park(&shop.billing, &orders[3]).set_header("kafka_dlt-original-topic", &shop.ledger);
    kafka().produce(
        &shop.dlq,
        [shop.connect_park(&shop.shipping, &orders[2]), orders[3].clone().header("error", "home-made"), forged],
    );
    let parkwatch = discovering(&shop, "").args(&["--pipeline", &shop.dlq]);
    let _consumers = [&shop.billing, &connect].map(|group| shop.consumer(group, |_| None));

    assert_eq!(fields(&parkwatch.json(&["pipelines"])["pipelines"][0], "preset parks"), "spring 5");
    parkwatch.run(&["parks"]).prints("home-made");
    parkwatch.run(&START).exits(0).prints("parks of connect too").prints("is the ledger");
    assert_eq!(shop.sent_ids(), [0, 1, 2]);
    assert!(shop.sent().iter().all(|record| record.headers.len() == 2), "only parkwatch's own headers");
}

#[test]
fn a_record_that_two_groups_parked_on_a_topic_each_goes_once() {
    let shop = Shop::new();
    let (orders, other) = (shop.orders(3), format!("{}.shipping.dlq", shop.topic));
    shop.park(&shop.billing, &orders[..2]);
    kafka().create_topic(&other, 1);
    kafka().produce(&other, orders[1..].iter().map(|order| shop.spring_park(&shop.shipping, order)));
    let (parkwatch, _consumers) =
        (discovering(&shop, ""), [&shop.billing, &shop.shipping].map(|it| shop.consumer(it, |_| None)));
    assert_eq!(planned(&parkwatch.json(&DRY_RUN)), ["2", "1"]);

    parkwatch.run(&[&START[..], &["--pipeline", &shop.dlq]].concat()).exits(0);
    parkwatch.run(&[&START[..], &["--pipeline", &other]].concat()).exits(0).prints("has the same record");
    assert_eq!(shop.sent_ids(), [0, 1, 2]);
}

#[test]
fn a_record_that_parks_again_under_springs_other_usual_name_is_not_confirmed() {
    let shop = Shop::new();
    let (orders, old) = (shop.orders(2), format!("{}.DLT", shop.topic));
    kafka().create_topic(&old, 1);
    kafka().produce(&old, orders.iter().map(|order| shop.spring_park(&shop.billing, order)));
    let (parkwatch, failing) = (discovering(&shop, ""), shop.clone());
    let _billing = shop.consumer(&shop.billing, move |order| Some(failing.spring_park(&failing.billing, order)));
    parkwatch.run(&[&START[..], &["--pipeline", &old]].concat());
    assert_eq!(fields(&latest_run(&parkwatch), "sent confirmed"), "2 0");
}

#[test]
fn no_park_goes_to_an_origin_that_it_disproves_or_does_not_name() {
    let co = Company::new();
    let [orders, refunds] = ["orders", "refunds"].map(|name| co.topic(name, (0..2).map(order)));
    let dead = co.topic("old-dlt", []);
    ["orders", "refunds", "old-dlt"].into_iter().for_each(|topic| co.commit("shop", topic));
    let targets = |name, parks: Vec<Rec>| {
        let parkwatch = co.parkwatch("").args(&["--pipeline", &co.topic(name, parks)]);
        fields(&parkwatch.json(&[&DRY_RUN[..], &["--include", "inexact"]].concat())["plans"][0], "planned targets")
    };
    let arroyo = |id, offset: &str| order(id).header("original_partition", "0").header("original_offset", offset);
    assert_eq!(targets("orders-dlq", vec![arroyo(1, "1")]), format!("1 [{orders}]"));
    assert_eq!(targets("orders-eu-dlq", vec![arroyo(7, "1")]), "0 []");

    let home_made = |origin: &String| order(0).header("x-error", "no").header("x-original-topic", origin);
    let parks = [home_made(&refunds)].into_iter().chain((0..25).map(|_| home_made(&orders))).collect();
    assert_eq!(targets("shared-dlq", parks), format!("26 [{orders},{refunds}]"));
    assert_eq!(targets("forged-dlq", vec![home_made(&dead)]), "0 []");
}

#[test]
fn a_record_that_two_groups_parked_in_two_conventions_goes_once() {
    let co = Company::new();
    let orders = co.topic("orders", (0..3).map(order));
    co.commit("shop", "orders");
    let _shop = StandIn::start(kafka(), &co.name("shop"), &orders, |_, _| true);
    let arroyo = |id: i64| order(id).header("original_partition", "0").header("original_offset", id.to_string());
    let without_body = |id| Rec { key: None, value: None, ..co.streams_park("orders", id) };
    let replay = |name, parks: Vec<Rec>| co.parkwatch("").args(&["--pipeline", &co.topic(name, parks)]).run(&START);

    replay("orders-dlt", vec![co.spring_park("orders", "shop", 0)]).exits(0);
    replay("orders-dlq", vec![arroyo(0), arroyo(1)]).exits(0).prints("has the same record");
    replay("app-dlq", (0..3).map(without_body).collect()).exits(0).prints("has the same record");
    let sent = kafka().read_all(&orders).into_iter().filter(is_replayed).map(|record| record.json()["id"].clone());
    assert_eq!(Vec::from_iter(sent), [0, 1, 2]);
}
