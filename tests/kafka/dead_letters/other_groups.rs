//! A park belongs to the group that failed on it, and only that group's progress settles it.

use super::shop::{DRY_RUN, START, Shop, count, fields, first_plan, id, latest_run, run_id};
use crate::support::{kafka, unique, wait_until};

/// Both groups have parked the same orders.
fn parked_in_both(orders: u32) -> Shop {
    let shop = Shop::new();
    let orders = shop.orders(orders);
    [&shop.billing, &shop.shipping].into_iter().for_each(|group| shop.park(group, &orders));
    shop
}

#[test]
fn parks_of_a_group_that_was_not_asked_for_are_left_out_by_name() {
    let shop = Shop::new();
    shop.park(&shop.shipping, &shop.orders(3));
    let _billing = shop.consumer(&shop.billing, |_| None);
    let parkwatch = shop.parkwatch(&shop.spring("billing", &shop.billing));
    parkwatch.run(&START).exits(0).prints(&format!("3 other-group: they failed in the group {}", shop.shipping));
    assert_eq!((shop.sent_ids(), fields(&parkwatch.json(&["parks"]), "waiting")), (vec![], "3".into()));
}

#[test]
fn a_stopped_group_holds_nothing_back_and_settles_after_the_holder_was_killed() {
    let shop = parked_in_both(25);
    let _billing = shop.consumer(&shop.billing, |_| None);
    let parkwatch = shop.parkwatch(&(shop.spring("billing", &shop.billing) + "[replay]\nlease = '3s'"));
    let mut holder = parkwatch.spawn(&START);
    wait_until("the run's own group", || latest_run(&parkwatch)["confirmed"] == 25);
    holder.signal(libc::SIGKILL);
    assert_eq!(fields(&parkwatch.json(&["parks"]), "waiting held"), "0 25");

    let own = shop.clone();
    let _shipping = shop
        .consumer(&shop.shipping, move |order| (id(order) % 10 == 3).then(|| own.spring_park(&own.shipping, order)));
    let id = run_id(&latest_run(&parkwatch));
    let outcome = format!("25 confirmed; in {}: 22 confirmed, 3 re-parked", shop.shipping);
    parkwatch.run(&["replay", "resume", &id, "--yes"]).exits(1).prints(&outcome);
    assert_eq!(shop.sent_ids(), Vec::from_iter(0..25));
    assert_eq!(fields(&parkwatch.json(&["parks"]), "waiting held"), "3 0");
    let leftovers = parkwatch.json(&[&["--group", &shop.shipping], &DRY_RUN[..], &["--run", &id]].concat());
    assert_eq!(first_plan(&leftovers), "3 planned, 3 already-replayed");
    parkwatch.terminal(&[], 80, 24).sees("q quit").press("4").sees("22 confirmed  3 re-parked");
}

#[test]
fn the_parks_of_a_group_that_never_comes_back_end_as_unknown() {
    let shop = parked_in_both(3);
    let _billing = shop.consumer(&shop.billing, |_| None);
    let with = |setting: &str| shop.parkwatch(&format!("{}[replay]\n{setting}", shop.spring("billing", &shop.billing)));
    with("stall_after = '4s'").run(&START).exits(1).warns("has not committed");
    let (parkwatch, id) = (with(""), run_id(&latest_run(&with(""))));
    parkwatch.run(&["replay", "abort", &id, "--yes"]).exits(0);
    assert_eq!(fields(&parkwatch.json(&["parks"]), "waiting held unknown"), "0 3 0");
    with("settle_within = '1s'").run(&["replay", "resume", &id, "--yes"]).exits(1);
    assert_eq!(fields(&parkwatch.json(&["parks"]), "waiting held unknown"), "0 0 3");
}

#[test]
fn the_parks_of_a_group_without_commits_become_unknown_when_their_event_goes() {
    let shop = Shop::new();
    let orders = shop.orders(3);
    shop.park(&shop.billing, &orders[..2]);
    shop.park(&unique("gone"), &orders);
    let _billing = shop.consumer(&shop.billing, |_| None);
    let parkwatch = shop.parkwatch(&shop.spring("billing", &shop.billing));
    parkwatch.run(&START).exits(0).prints("has 2 parks of them, which become `unknown`").prints("1 other-group");
    assert_eq!(fields(&parkwatch.json(&["parks"]), "waiting held unknown"), "1 0 2");
}

#[test]
fn another_groups_failure_on_a_replayed_record_is_not_the_runs_whoever_looks() {
    let shop = Shop::new();
    shop.park(&shop.billing, &shop.orders(15));
    let own = shop.clone();
    let _shipping = shop.consumer(&shop.shipping, move |order| Some(own.spring_park(&own.shipping, order)));
    let _billing = shop.consumer(&shop.billing, |_| None);
    shop.parkwatch(&shop.spring("billing", &shop.billing)).run(&START).exits(0);
    wait_until("the other group's parks", || count(&shop.dlq) == 30);
    for group in [&shop.billing, &shop.shipping] {
        let run = latest_run(&shop.parkwatch(&shop.spring("any", group)));
        assert_eq!(fields(&run, "state confirmed reparked"), "done 15 0");
    }
}

#[test]
fn a_renamed_group_keeps_its_parks_through_an_alias() {
    let (shop, former) = (Shop::new(), unique("former"));
    let orders = shop.orders(4);
    kafka().commit_ends(&former, &shop.topic);
    shop.park(&former, &orders);
    let shipping = format!("{}group_aliases = ['{former}']\n", shop.spring("shipping", &shop.shipping));
    let as_billing = shop.parkwatch(&shipping).json(&[&["--group", &shop.billing], &DRY_RUN[..]].concat());
    assert_eq!(first_plan(&as_billing), "0 planned, 4 other-group", "the alias is not that of every group");

    shop.park(&shop.billing, &orders[..2]);
    let _consumers = [&shop.billing, &shop.shipping].map(|group| shop.consumer(group, |_| None));
    let parkwatch = shop.parkwatch(&(shop.spring("billing", &shop.billing) + &shipping));
    let runs = &parkwatch.json(&START)["runs"];
    assert_eq!([0, 1].map(|run| fields(&runs[run], "pipeline confirmed")), ["billing 2", "shipping 2"]);
    assert_eq!(runs[0]["other_groups"][&shop.shipping]["confirmed"], 2);
    assert_eq!(shop.sent_ids(), [0, 1, 2, 3]);
}

#[test]
fn a_connector_whose_group_has_no_commits_is_the_pipelines_own_only_by_an_alias() {
    let (shop, connector) = (Shop::new(), unique("sink"));
    kafka().produce(&shop.dlq, shop.orders(3).iter().map(|order| shop.connect_park(&connector, order)));
    let table = shop.table("billing", "connect", &shop.billing);
    let aliased = shop.parkwatch(&format!("{table}group_aliases = ['connect-{connector}']"));
    shop.parkwatch(&table).run(&START).exits(0).prints("3 other-group").prints("`group_aliases`");

    let own = shop.clone();
    let _sink =
        shop.consumer(&shop.billing, move |order| (id(order) == 1).then(|| own.connect_park(&connector, order)));
    aliased.run(&START).exits(1).prints("2 confirmed, 1 re-parked");
}

#[test]
fn a_custom_format_names_the_group_that_failed() {
    let shop = Shop::new();
    let orders = shop.orders(3);
    let groups = [&shop.billing, &shop.shipping, &shop.shipping];
    kafka().produce(&shop.dlq, orders.into_iter().zip(groups).map(|(order, group)| order.header("by", group)));
    let _billing = shop.consumer(&shop.billing, |_| None);
    let parkwatch = shop.parkwatch(&shop.custom("own", &shop.billing, "reason = 'header.why'\ngroup = 'header.by'"));
    assert_eq!(first_plan(&parkwatch.json(&START)), "1 planned, 2 other-group");
    assert_eq!(Vec::from_iter(shop.sent().iter().map(|sent| (id(sent), sent.header_text("by")))), [(0, None)]);
}
