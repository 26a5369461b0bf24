//! On a compacted target the last value of a key is the one that lasts, so a replay must not undo a later one.

use super::shop::{DRY_RUN, START, Shop, fields, first_plan, latest_run};
use crate::support::{Rec, kafka};

fn compacted_shop() -> Shop {
    Shop::with_topic_settings(&[("cleanup.policy", "compact")])
}

fn stock(sku: &str, level: &str) -> Rec {
    Rec::new(level).key(sku)
}

fn sent(shop: &Shop) -> Vec<String> {
    let pair = |sent: &Rec| format!("{}={}", String::from_utf8_lossy(sent.key.as_ref().unwrap()), sent.text());
    shop.sent().iter().map(pair).collect()
}

#[test]
fn a_park_whose_key_has_a_later_value_or_a_tombstone_is_left_out_on_a_doubt() {
    let shop = compacted_shop();
    let parked = shop.consumed(["sku1", "sku2", "sku3", "sku4"].map(|sku| stock(sku, "10")));
    shop.consumed([stock("sku1", "12"), Rec::default().key("sku2"), stock("sku3", "12"), stock("sku3", "10")]);
    shop.park(&shop.billing, &parked);
    let _consumer = shop.consumer(&shop.billing, |_| None);
    let parkwatch = shop.parkwatch(&shop.spring("billing", &shop.billing));
    assert_eq!(first_plan(&parkwatch.json(&START)), "2 planned, 2 superseded");
    assert_eq!(sent(&shop), ["sku3=10", "sku4=10"]);
    parkwatch.run(&[&START[..], &["--include", "superseded"]].concat()).exits(0);
    assert_eq!(sent(&shop)[2..], ["sku1=10", "sku2=10"]);
}

#[test]
fn a_park_whose_key_was_compacted_away_with_its_tombstone_is_left_out_too() {
    let shop = compacted_shop();
    // The log has no record of the key, though it still spans the park's offset.
    let others = shop.consumed([stock("sku2", "1"), stock("sku3", "1")]);
    shop.park(&shop.billing, &[Rec { offset: others[1].offset, ..stock("sku1", "10") }]);
    let parkwatch = shop.parkwatch(&shop.spring("billing", &shop.billing));
    assert_eq!(first_plan(&parkwatch.json(&DRY_RUN)), "0 planned, 1 superseded");
}

#[test]
fn a_later_value_that_comes_while_the_run_is_sending_stops_its_park() {
    let shop = compacted_shop();
    shop.park(&shop.billing, &shop.consumed(["sku1", "sku2", "sku3"].map(|sku| stock(sku, "10"))));
    let parkwatch = shop.parkwatch(&shop.spring("billing", &shop.billing));
    let holder = parkwatch.spawn(&[&START[..], &["--canary", "1"]].concat());
    shop.await_sent(1);
    kafka().produce(&shop.topic, [stock("sku2", "12")]);
    let _consumer = shop.consumer(&shop.billing, |_| None);
    holder.wait().exits(1).prints("a later value for its key since the plan");
    assert_eq!(sent(&shop), ["sku1=10", "sku3=10"]);
    assert_eq!(fields(&latest_run(&parkwatch), "confirmed failed"), "2 1");
    assert_eq!(first_plan(&parkwatch.json(&DRY_RUN)), "0 planned, 1 superseded, 2 already-replayed");
}
