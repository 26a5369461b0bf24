//! `--to`: copies, retry topics, a group that the operator names, and the topics that are never targets.

use super::consumers::Consumer;
use super::orders;
use super::shop::{DRY_RUN, START, Shop, count, fields, first_plan, id, latest_run, run_id};
use crate::support::{Parkwatch, Rec, StandIn, kafka, unique, wait_until};

pub fn new_topic(stem: &str, partitions: i32) -> String {
    let topic = unique(stem);
    kafka().create_topic(&topic, partitions);
    topic
}

/// A group that has commits on the topic, and fails on nothing.
pub fn reader(group: &str, topic: &str) -> StandIn {
    kafka().commit_ends(group, topic);
    StandIn::start(kafka(), group, topic, |_, _| true)
}

fn to<'a>(command: [&'a str; 3], topic: &'a str, more: &[&'a str]) -> Vec<&'a str> {
    [&command[..], &["--to", topic], more].concat()
}

fn waiting(parkwatch: &Parkwatch) -> String {
    fields(&parkwatch.json(&["parks"]), "waiting")
}

#[test]
fn a_copy_goes_once_and_its_park_keeps_waiting() {
    let (shop, scratch) = (Shop::new(), new_topic("scratch", 2));
    shop.park(&shop.billing, &shop.orders(60));
    let parkwatch = shop.parkwatch(&(shop.spring("billing", &shop.billing) + "[replay]\nlease = '3s'"));
    let plan = parkwatch.json(&to(DRY_RUN, &scratch, &[]));
    assert_eq!(fields(&plan["plans"][0], "planned copies settled_by"), "60 true null");

    let mut first = parkwatch.spawn(&to(START, &scratch, &["--rate", "10"]));
    wait_until("some copies", || count(&scratch) >= 5);
    first.signal(libc::SIGKILL);
    assert!(first.stdout().contains("Copy 60 records from") && first.stdout().contains("the parks keep waiting"));
    assert_eq!(first_plan(&parkwatch.json(&to(DRY_RUN, &scratch, &["--filter", ".id = 59"]))), "0 planned, 1 held");
    let run = run_id(&latest_run(&parkwatch));
    parkwatch.run(&["replay", "resume", &run, "--yes", "--rate", "0"]).exits(0).prints("60 sent: 60 copied");
    let mut ids = Vec::from_iter(kafka().read_all(&scratch).iter().map(id));
    ids.sort();
    assert_eq!(ids, Vec::from_iter(0..60));
    assert_eq!(fields(&latest_run(&parkwatch), "state kind copied consumed confirmed"), "done copies 60 0 0");
    assert_eq!(waiting(&parkwatch), "60");
    parkwatch.run(&["replay", "show", &run]).prints(&format!("60 records to {scratch}, as copies"));

    assert_eq!(first_plan(&parkwatch.json(&to(START, &scratch, &[]))), "0 planned, 60 already-copied");
    let late_reader = reader(&shop.billing, &scratch);
    assert_eq!(first_plan(&parkwatch.json(&to(START, &scratch, &[]))), "0 planned, 60 already-copied");
    let again = to(DRY_RUN, &scratch, &["--include", "already-copied"]);
    assert_eq!((first_plan(&parkwatch.json(&again)), count(&scratch)), ("60 planned".into(), 60));
    drop(late_reader);
    let _consumer = shop.consumer(&shop.billing, |_| None);
    parkwatch.run(&START).exits(0).prints("60 confirmed");
    assert_eq!((shop.sent_ids(), waiting(&parkwatch)), (Vec::from_iter(0..60), "0".into()));
}

#[test]
fn a_real_retry_topic_is_offered_and_its_group_settles_the_parks() {
    let consumer = Consumer::retrying_spring();
    let (topic, group) = (&consumer.topic, &consumer.groups[0]);
    kafka().produce(topic, orders());
    consumer.await_parks(20);
    let ([parkwatch, discovering], retry) = (consumer.operators("spring"), format!("{topic}-retry-1000"));
    for operator in [&parkwatch, &discovering] {
        assert_eq!(operator.json(&DRY_RUN)["plans"][0]["retry_topic"], retry);
    }

    let failing = parkwatch.run(&to(START, &retry, &["--filter", ".id = 20 or .id = 21"])).exits(1);
    failing.prints(&format!("{}-retry-1000, which retries for", group.name)).prints("2 sent: 2 re-parked");
    group.mend("outage");
    discovering.run(&to(START, &retry, &["--filter", "reason:outage"])).exits(0).prints("10 sent: 10 confirmed");
    assert_eq!(group.done(), Vec::from_iter(0..20));

    // The new parks name the retry topic as their origin.
    let new_parks = ["--filter", "has header.parkwatch-run"];
    parkwatch.run(&[&DRY_RUN[..], &new_parks].concat()).prints(&format!("--to {retry} sends them"));
    let mended = [&new_parks[..], &["--edit", r#".fault = "none""#]].concat();
    parkwatch.run(&to(START, &retry, &mended)).exits(0).prints("2 sent: 2 confirmed");
    assert_eq!((group.done(), count(topic)), (Vec::from_iter(0..22), 30));
}

#[test]
fn a_retry_topic_that_gets_a_record_again_is_followed_until_it_lets_go() {
    let shop = Shop::new();
    let (retry, retrier) = (format!("{}-retry", shop.topic), format!("{}-retry", shop.billing));
    kafka().create_topic(&retry, 1);
    kafka().commit_ends(&retrier, &retry);
    shop.park(&shop.billing, &shop.orders(1));
    let parkwatch = shop.parkwatch(&shop.spring("billing", &shop.billing));
    let holder = parkwatch.spawn(&to(START, &retry, &[]));
    wait_until("the record", || count(&retry) == 1);
    kafka().produce(&retry, [shop.spring_park(&retrier, &kafka().read_all(&retry)[0])]);
    kafka().commit(&retrier, &retry, &[(0, 1)]);
    wait_until("the wait", || holder.stderr().contains("Waiting for the retry topics: 1 record"));
    kafka().commit_ends(&retrier, &retry);
    holder.wait().exits(0).prints("1 sent: 1 confirmed");
}

#[test]
fn other_groups_parks_keep_waiting_unless_they_may_read_the_target() {
    for is_shared in [false, true] {
        let shop = Shop::new();
        let (orders, retry) = (shop.orders(3), format!("{}-retry", shop.topic));
        kafka().create_topic(&retry, 1);
        [&shop.billing, &shop.shipping].into_iter().for_each(|group| shop.park(group, &orders));
        let _retrier = reader(&format!("{}-retry", shop.billing), &retry);
        if is_shared {
            kafka().commit_ends(&format!("{}-retry", shop.shipping), &retry);
        }
        let billing = shop.parkwatch(&shop.spring("billing", &shop.billing));
        assert_eq!(billing.json(&DRY_RUN)["plans"][0]["retry_topic"].is_null(), is_shared);
        let both = shop.parkwatch(&(shop.spring("billing", &shop.billing) + &shop.spring("shipping", &shop.shipping)));
        shop.park(&shop.shipping, &shop.consumed([Rec::new(r#"{"id":9}"#)]));
        both.run(&to(START, &retry, &[])).exits(1).warns("the target is for one");

        billing.run(&to(START, &retry, &[])).exits(0).prints("3 sent: 3 confirmed");
        let theirs = first_plan(&shop.parkwatch(&shop.spring("shipping", &shop.shipping)).json(&DRY_RUN));
        assert!(theirs.starts_with(if is_shared { "1 planned, 3 unknown" } else { "4 planned" }), "{theirs}");
        assert_eq!((count(&retry), shop.sent().len()), (3, 0));
    }
}

#[test]
fn a_group_that_the_operator_names_settles_parks_but_confirms_none() {
    let (shop, private, mender) = (Shop::new(), new_topic("private", 1), unique("mender"));
    // The target has no such partition as their origin's.
    let orders = Vec::from_iter(shop.orders(3).into_iter().map(|order| order.partition(5)));
    let park = |group| kafka().produce(&shop.dlq, orders.iter().map(|it| shop.spring_park(group, it).partition(0)));
    park(&shop.billing);
    let (parkwatch, named) = (shop.parkwatch(&shop.spring("billing", &shop.billing)), ["--settled-by", &mender]);
    parkwatch.run(&to(START, &private, &named)).exits(1).warns("so it cannot settle these parks");
    let _mender = reader(&mender, &private);
    let outcome = parkwatch.run(&to(START, &private, &named)).exits(0);
    outcome.prints(&format!("{mender}, which you named")).prints("3 sent: 3 consumed");
    assert_eq!((waiting(&parkwatch), count(&private)), ("0".into(), 3));

    park(&shop.shipping);
    let theirs = shop.parkwatch(&shop.spring("shipping", &shop.shipping)).json(&to(DRY_RUN, &private, &named));
    assert!(first_plan(&theirs).starts_with("0 planned, 3 already-copied"), "{theirs:#}");
}

#[test]
fn a_record_that_may_have_parked_under_the_targets_own_name_is_not_confirmed() {
    let (shop, private) = (Shop::new(), new_topic("private", 1));
    kafka().commit_ends(&shop.billing, &private);
    shop.park(&shop.billing, &shop.orders(1));
    let holder = shop.parkwatch(&shop.spring("billing", &shop.billing)).spawn(&to(START, &private, &[]));
    wait_until("the record", || count(&private) == 1);
    kafka().create_topic(&format!("{private}-dlt"), 1);
    kafka().commit_ends(&shop.billing, &private);
    holder.wait().prints("1 sent: 1 consumed");
}

#[test]
fn some_topics_are_never_targets() {
    let shop = Shop::new();
    shop.park(&shop.billing, &shop.orders(1));
    let [theirs, by_name, events] = ["rejected", "payments-dlq", "renamed"].map(|stem| new_topic(stem, 1));
    let others = format!("[pipelines.posthog]\ntopic = '{events}'\n[pipelines.plain]\ndlq_topic = '{theirs}'\n");
    let parkwatch = shop.parkwatch(&(shop.spring("billing", &shop.billing) + &others)).args(&["--pipeline", "billing"]);
    for topic in [&shop.ledger, &shop.dlq, &theirs, &by_name, &events, "__consumer_offsets", "a b", "no-such-topic"] {
        for more in [&[][..], &["--settled-by", &shop.billing]] {
            parkwatch.run(&to(START, topic, more)).exits(1).warns("refused, and nothing was written").warns(topic);
        }
    }
    assert_eq!([&shop.ledger, &theirs, &by_name, &events].map(|topic| count(topic)), [0; 4]);
    assert!(!kafka().topics().contains("no-such-topic"));
}

#[test]
fn a_copy_does_not_overwrite_another_value_on_a_compacted_target() {
    let (shop, table) = (Shop::new(), unique("table"));
    kafka().create_topic_with(&table, 1, &[("cleanup.policy", "compact")]);
    kafka().produce(&table, [Rec::new("later").key("order-1")]);
    shop.park(&shop.billing, &shop.orders(2));
    let report = shop.parkwatch(&shop.spring("billing", &shop.billing)).json(&to(START, &table, &[]));
    assert_eq!((first_plan(&report), count(&table)), ("1 planned, 1 superseded".into(), 2));
}

#[test]
fn a_look_alike_is_no_retry_topic_and_a_retry_topic_takes_no_copies_nor_another_origins_parks() {
    let shop = Shop::new();
    let ([staging, retry], refunds) =
        (["staging", "retry"].map(|it| format!("{}-{it}", shop.topic)), new_topic("refunds", 1));
    [&staging, &retry].into_iter().for_each(|topic| kafka().create_topic(topic, 1));
    kafka().commit_ends(&format!("{}-staging", shop.billing), &staging);
    kafka().commit_ends(&shop.billing, &refunds);
    let orders = shop.orders(2);
    let refund = shop.spring_park(&shop.billing, &orders[1]).set_header("kafka_dlt-original-topic", &refunds);
    shop.park(&shop.billing, &orders[..1]);
    let parkwatch = shop.parkwatch(&shop.spring("billing", &shop.billing));
    assert!(parkwatch.json(&DRY_RUN)["plans"][0]["retry_topic"].is_null());
    assert_eq!(fields(&parkwatch.json(&to(DRY_RUN, &staging, &[]))["plans"][0], "copies"), "true");
    parkwatch.run(&to(START, &retry, &[])).exits(1).warns("is a retry topic");

    kafka().produce(&shop.dlq, [refund]);
    kafka().commit_ends(&format!("{}-retry", shop.billing), &retry);
    assert_eq!(first_plan(&parkwatch.json(&to(DRY_RUN, &retry, &[]))), "1 planned, 1 unsafe-target");
    assert_eq!(count(&retry), 0);
}

#[test]
fn a_record_that_parks_under_its_retry_topics_name_is_not_confirmed_nor_sent_again_from_another_topic() {
    let shop = Shop::new();
    let [retry, its_dlq, old_dlq] = ["-retry", "-retry-dlt", ".DLT"].map(|it| format!("{}{it}", shop.topic));
    [&retry, &its_dlq, &old_dlq].into_iter().for_each(|topic| kafka().create_topic(topic, 1));
    kafka().commit_ends(&shop.billing, &retry);
    let orders = shop.orders(1);
    shop.park(&shop.billing, &orders);
    kafka().produce(&old_dlq, [shop.spring_park(&shop.billing, &orders[0])]);
    let profile = shop.spring("billing", &shop.billing);
    let holder = shop.parkwatch(&profile).spawn(&to(START, &retry, &[]));
    wait_until("the record", || count(&retry) == 1);
    kafka().produce(&its_dlq, [shop.spring_park(&shop.billing, &kafka().read_all(&retry)[0])]);
    kafka().commit_ends(&shop.billing, &retry);
    assert!(!holder.wait().stdout.contains("1 confirmed"));

    let of_old = shop.parkwatch(&profile.replace(&shop.dlq, &old_dlq)).json(&DRY_RUN);
    assert_eq!(first_plan(&of_old), "0 planned, 1 unknown");
}
