//! Parks that lack a part of their record. The tests write them, and an ordinary group stands in for the consumer.

use super::shop::{DRY_RUN, START, Shop, count, fields, first_plan, latest_run, run_id};
use crate::support::{Parkwatch, Rec, kafka, now_ms, rig};

/// As a broker parks for a share group by default: with no key and no value. The original is on partition 0.
pub fn share_park(group: &str, topic: &str, offset: i64) -> Rec {
    Rec::default()
        .header("__dlq.errors.topic", topic)
        .header("__dlq.errors.partition", "0")
        .header("__dlq.errors.offset", offset.to_string())
        .header("__dlq.errors.group", group)
        .header("__dlq.errors.message", "Offset rejected by client.")
}

fn park_offsets(shop: &Shop, offsets: impl IntoIterator<Item = i64>) {
    kafka().produce(&shop.dlq, offsets.into_iter().map(|offset| share_park(&shop.billing, &shop.topic, offset)));
}

fn operator(shop: &Shop) -> Parkwatch {
    shop.parkwatch(&shop.table("billing", "share-group", &shop.billing))
}

fn make_topic_again(shop: &Shop) {
    kafka().delete_topic(&shop.topic);
    kafka().create_topic(&shop.topic, 1);
}

/// Starts a run whose canary of one is consumed, and that then stays paused. Gives its id.
fn paused_after_one(shop: &Shop, parkwatch: &Parkwatch) -> String {
    let holder = parkwatch.spawn(&[&START[..], &["--canary", "1"]].concat());
    shop.await_sent(1);
    let id = run_id(&latest_run(parkwatch));
    parkwatch.run(&["replay", "pause", &id, "--yes"]);
    kafka().commit_ends(&shop.billing, &shop.topic);
    holder.wait().exits(1);
    id
}

#[test]
fn only_a_record_that_can_be_the_one_that_failed_is_sent() {
    let shop = Shop::new();
    let orders = shop.orders(4);
    shop.consumed([Rec::new(r#"{"id":4}"#).at(now_ms() + 60_000)]);
    park_offsets(&shop, [0, 1, 4, 5, i64::MAX]);
    let copied = |offset, order: &Rec| Rec {
        key: order.key.clone(),
        value: order.value.clone(),
        ..share_park(&shop.billing, &shop.topic, offset)
    };
    let forbidden = [&shop.ledger, &shop.dlq, "__consumer_offsets"].map(|topic| share_park(&shop.billing, topic, 0));
    kafka().produce(&shop.dlq, [copied(2, &orders[2]), copied(3, &orders[0])].into_iter().chain(forbidden));
    kafka().expire(&shop.topic, 0, 1);

    let _consumer = shop.consumer(&shop.billing, |_| None);
    let outcome = operator(&shop).run(&START).exits(0).prints("2 sent: 2 confirmed");
    let lacking = "their writer did not keep the record's key or value or headers, and";
    outcome
        .prints(&format!("1 no-original: {lacking} the original has expired"))
        .prints(&format!("1 no-original: {lacking} the record at the original's offset is later than the park"))
        .prints(&format!("2 no-original: {lacking} the original's topic has no such offset"))
        .prints(
            "1 inexact: their writer did not keep the record's headers, and the record at the original's offset has",
        )
        .prints("is the ledger")
        .prints("is an internal topic")
        .prints("is a topic that takes no replays");
    assert_eq!(shop.sent_ids(), [1, 2]);
}

#[test]
fn a_topic_that_was_made_again_before_the_plan_gives_no_originals() {
    let shop = Shop::new();
    shop.orders(2);
    park_offsets(&shop, 0..2);
    make_topic_again(&shop);
    shop.orders(2);
    assert_eq!(first_plan(&operator(&shop).json(&START)), "0 planned, 2 no-original");
}

#[test]
fn a_topic_that_is_made_again_after_the_plan_gives_none_even_if_its_records_look_old() {
    let shop = Shop::new();
    shop.orders(3);
    park_offsets(&shop, 0..3);
    let id = paused_after_one(&shop, &operator(&shop));
    make_topic_again(&shop);
    shop.consumed((0..9).map(|_| Rec::new("restored").at(1000)));
    operator(&shop)
        .run(&["replay", "resume", &id, "--yes"])
        .exits(1)
        .prints("2 records failed: the original's topic was");
    assert_eq!(count(&shop.topic), 9);
}

#[test]
fn an_original_that_expires_before_its_turn_is_withheld_on_another_host_and_its_park_waits() {
    let shop = Shop::new();
    shop.orders(4);
    park_offsets(&shop, 0..4);
    let id = paused_after_one(&shop, &operator(&shop));
    kafka().expire(&shop.topic, 0, 2);
    let (_consumer, other_host) = (shop.consumer(&shop.billing, |_| None), operator(&shop));
    other_host.run(&["replay", "resume", &id, "--yes"]).exits(1).prints("1 record failed: the original has expired");
    assert_eq!(shop.sent_ids(), [0, 2, 3]);
    assert_eq!(fields(&other_host.json(&["parks"]), "total waiting"), "4 1");
}

#[test]
fn large_originals_go_once_each_over_several_pages_whatever_the_order_of_their_parks() {
    let shop = Shop::new();
    shop.consumed((0..40).map(|id| Rec::new(format!(r#"{{"id":{id},"pad":"{}"}}"#, "x".repeat(900_000)))));
    park_offsets(&shop, (0..40).map(|n| n * 7 % 40));
    let _consumer = shop.consumer(&shop.billing, |_| None);
    operator(&shop).args(&["--budget", "500MB"]).run(&START).exits(0).prints("40 confirmed");
    assert_eq!(shop.sent_ids(), Vec::from_iter(0..40));
}

#[test]
fn on_a_compacted_topic_it_is_the_originals_key_that_must_have_no_later_value() {
    let shop = Shop::with_topic_settings(&[("cleanup.policy", "compact")]);
    shop.orders(2);
    park_offsets(&shop, 0..2);
    shop.consumed([Rec::new("newer").key("order-0")]);
    assert_eq!(first_plan(&operator(&shop).json(&DRY_RUN)), "1 planned, 1 superseded");
}

#[test]
fn an_origin_that_the_login_may_not_read_leaves_its_parks_out() {
    let shop = Shop::new();
    shop.orders(2);
    park_offsets(&shop, 0..2);
    [&shop.dlq, &shop.ledger].into_iter().for_each(|topic| kafka().allow("watcher", "Read", "topic", topic));
    kafka().allow("watcher", "Describe", "topic", &shop.topic);
    kafka().allow("watcher", "Describe", "group", &shop.billing);
    let login = format!(
        "[clusters.main]\nbrokers = '{}'\n[clusters.main.properties]\n'security.protocol' = 'sasl_plaintext'\n\
         'sasl.mechanism' = 'PLAIN'\n'sasl.username' = 'watcher'\n'sasl.password' = '{}'\n[ledger]\ntopic = '{}'\n",
        rig().var("SASL_BROKERS"),
        rig().var("PASSWORD"),
        shop.ledger
    );
    let parkwatch = Parkwatch::with_profile(&(login + &shop.table("billing", "share-group", &shop.billing)));
    parkwatch.run(&DRY_RUN).prints("2 no-original").prints("denied");
}

#[test]
fn a_park_that_lost_its_key_and_names_no_offset_goes_only_if_it_is_included() {
    let shop = Shop::new();
    let poisoned = |order: &Rec| {
        let park = Rec { key: None, timestamp: None, ..order.clone() };
        park.header("topic_poisoned", &shop.topic).header("reason_poisoned", "no stock")
    };
    kafka().produce(&shop.dlq, shop.orders(2).iter().map(poisoned));
    let _consumer = shop.consumer(&shop.billing, |_| None);
    let parkwatch = shop.parkwatch(&shop.table("billing", "watermill", &shop.billing));
    parkwatch
        .run(&START)
        .exits(0)
        .prints("2 inexact: their writer did not keep the record's key, and the park does not");
    assert_eq!(shop.sent(), []);
    parkwatch.run(&[&START[..], &["--include", "inexact"]].concat()).exits(0).prints("2 confirmed");
    assert_eq!(shop.sent_ids(), [0, 1]);
}
