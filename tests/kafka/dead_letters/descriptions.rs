//! One dead-letter topic that is described in several ways, one after another or all at once.

use super::shop::{DRY_RUN, START, Shop, fields, first_plan};

const AS_CUSTOM: &str = "reason = 'header.kafka_dlt-exception-message'";

#[test]
fn replayed_parks_stay_replayed_however_their_topic_is_described() {
    let shop = Shop::new();
    shop.park(&shop.billing, &shop.orders(460));
    let _billing = shop.consumer(&shop.billing, |_| None);
    let as_spring = shop.parkwatch(&shop.spring("billing", &shop.billing));
    as_spring.run(&[&START[..], &["--filter", ".id < 134"]].concat()).exits(0);
    // Another key gives each park another identity.
    for format in [AS_CUSTOM.into(), format!("{AS_CUSTOM}\nkey = '.id'")] {
        let parkwatch = shop.parkwatch(&shop.custom("other", &shop.billing, &format));
        assert_eq!(fields(&parkwatch.json(&["parks"]), "total waiting"), "460 326");
        assert_eq!(first_plan(&parkwatch.json(&DRY_RUN)), "326 planned, 134 already-replayed");
    }
}

#[test]
fn two_pipelines_on_one_topic_count_and_send_each_park_once() {
    let shop = Shop::new();
    shop.park(&shop.billing, &shop.orders(200));
    let _billing = shop.consumer(&shop.billing, |_| None);
    for second in [shop.custom("second", &shop.billing, AS_CUSTOM), shop.spring("second", &shop.billing)] {
        let parkwatch = shop.parkwatch(&(shop.spring("first", &shop.billing) + &second));
        assert_eq!(fields(&parkwatch.json(&["parks"]), "total waiting"), "200 200");
    }
    let parkwatch = shop.parkwatch(&(shop.spring("first", &shop.billing) + &shop.spring("second", &shop.billing)));
    let report = parkwatch.json(&[&START[..], &["--filter", ".id < 100"]].concat());
    assert_eq!((first_plan(&report), report["runs"].as_array().unwrap().len()), ("100 planned".into(), 1));
    assert_eq!(shop.sent_ids(), Vec::from_iter(0..100));
    assert_eq!(fields(&parkwatch.json(&["parks"]), "total waiting"), "200 100");
}

#[test]
fn the_plans_of_two_groups_send_an_event_once_between_them() {
    for is_custom in [false, true] {
        let shop = Shop::new();
        let orders = shop.orders(6);
        shop.park(&shop.billing, &orders[..4]);
        shop.park(&shop.shipping, &orders[2..]);
        let _consumers = [&shop.billing, &shop.shipping].map(|group| shop.consumer(group, |_| None));
        let table =
            |name, group| if is_custom { shop.custom(name, group, AS_CUSTOM) } else { shop.spring(name, group) };
        let parkwatch = shop.parkwatch(&(table("billing", &shop.billing) + &table("shipping", &shop.shipping)));
        let runs = &parkwatch.json(&START)["runs"];
        assert_eq!([0, 1].map(|run| fields(&runs[run], "pipeline confirmed")), ["billing 4", "shipping 2"]);
        assert_eq!(shop.sent_ids(), Vec::from_iter(0..6));
        assert!(shop.sent().iter().all(|sent| sent.headers.len() == 2), "only parkwatch's headers are left");
        assert_eq!(fields(&parkwatch.json(&["parks"]), "total waiting"), "8 0");
    }
}
