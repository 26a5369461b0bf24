//! Targets that parks name, which nobody vouches for, and pipelines that only a profile describes.

use super::shop::count;
use crate::support::{Parkwatch, Rec, StandIn, kafka, unique};

/// A topic of two partitions that `group` has committed on, if one is given.
fn topic(stem: &str, group: Option<&str>) -> String {
    let name = unique(stem);
    kafka().create_topic(&name, 2);
    group.into_iter().for_each(|group| kafka().commit_ends(group, &name));
    name
}

#[test]
fn a_replay_goes_only_to_topics_that_the_group_reads() {
    let (group, ledger) = (unique("group"), kafka().create_ledger());
    let [read, also_read, dlq, internal] =
        ["read", "also-read", "dlq", "__internal"].map(|stem| topic(stem, Some(&group)));
    let (unread, missing) = (topic("unread", None), unique("missing"));
    kafka().commit_ends(&group, &ledger);
    let targets = [&read, &also_read, &unread, &missing, &ledger, &dlq, &internal, "no such\x1b[2J/name"];
    let park = |target: &str, partition: &str| {
        Rec::new("payload").header("__connect.errors.topic", target).header("__connect.errors.partition", partition)
    };
    kafka().produce(&dlq, targets.map(|target| park(target, "0")).into_iter().chain([Rec::new("no headers")]));
    let _consumers = [&read, &also_read].map(|topic| StandIn::start(kafka(), &group, topic, |_, _| true));
    let parkwatch = Parkwatch::with_profile(&kafka().profile(&ledger)).args(&[
        "--preset",
        "connect",
        "--dlq-topic",
        &dlq,
        "--group",
        &group,
    ]);

    let plan = parkwatch.run(&["replay", "start", "--dry-run"]).exits(0).stdout;
    assert!(targets[..7].iter().all(|target| plan.contains(target)) && !plan.contains('\x1b'), "{plan}");
    parkwatch.run(&["replay", "start", "--yes"]).exits(0);
    assert_eq!([&read, &also_read, &unread, &internal, &dlq].map(|topic| count(topic)), [1, 1, 0, 0, 9]);
    assert!(
        kafka().read_all(&ledger).iter().all(|entry| entry.text() != "payload") && !kafka().topics().contains(&missing)
    );
    assert_eq!(parkwatch.json(&["parks"])["waiting"], 7);
}

#[test]
fn connect_without_context_headers_replays_to_the_profiles_topic() {
    let group = unique("group");
    let (input, dlq) = (topic("input", Some(&group)), topic("dlq", None));
    kafka().produce(&dlq, [Rec::new("same"), Rec::new("same"), Rec::default().key("deleted")]);
    let _consumer = StandIn::start(kafka(), &group, &input, |_, _| true);
    let table = format!("[pipelines.connect]\ntopic = '{input}'\ngroup = '{group}'\ndlq_topic = '{dlq}'\n");
    let parkwatch = Parkwatch::with_profile(&(kafka().profile(&kafka().create_ledger()) + &table));
    parkwatch.run(&["parks"]).exits(0).prints("(no reason given)");
    parkwatch.run(&["replay", "start", "--yes"]).exits(0);
    let mut values: Vec<_> = kafka().read_all(&input).into_iter().map(|record| record.value).collect();
    values.sort();
    assert_eq!(values, [None, Some(b"same".into()), Some(b"same".into())]);
}

#[test]
fn a_custom_pipeline_needs_only_its_profile() {
    let group = unique("group");
    let (input, dlq) = (topic("input", Some(&group)), topic("dlq", None));
    let payload = |n| format!(r#"{{"z":{n}, "price":1.10}}"#);
    let park = |n| {
        let value =
            format!(r#"{{"error":{{"text":"no stock for item {n}"}},"from":"{input}","payload":{}}}"#, payload(n));
        Rec::new(value).key("k").header("x-shop", format!("shop-{}", n % 2)).header("x-retry-count", "3")
    };
    kafka().produce(&dlq, (0..6).map(park));
    let _consumer = StandIn::start(kafka(), &group, &input, |_, _| true);
    let profile = kafka().profile(&kafka().create_ledger())
        + &format!(
            "[pipelines.orders]\npreset = 'custom'\ngroup = '{group}'\ndlq_topic = '{dlq}'\n[pipelines.orders.format]\n\
             reason = '.error.text'\ntenant = 'header.x-shop'\norigin_topic = '.from'\npayload = '.payload'\n\
             remove_headers = ['x-retry-*']\n"
        );
    let parkwatch = Parkwatch::with_profile(&profile);
    assert_eq!(parkwatch.json(&["parks"])["groups"][0]["reason"], "no stock for item <*>");
    parkwatch.run(&["replay", "start", "--filter", "tenant = shop-1", "--yes"]).exits(0);
    let sent = kafka().read_all(&input);
    assert_eq!(sent.iter().map(Rec::text).collect::<Vec<_>>(), [1, 3, 5].map(payload));
    assert_eq!((sent[0].header_text("x-shop"), sent[0].header_text("x-retry-count")), (Some("shop-1"), None));
    assert_eq!(parkwatch.json(&["parks"])["waiting"], 3);

    Parkwatch::with_profile(&profile.replace("'.error.text'", "'error'"))
        .run(&["parks"])
        .exits(2)
        .warns("\"header.error\"")
        .warns("12");
    Parkwatch::with_profile(&profile.replace("origin_topic = '.from'", ""))
        .run(&["parks"])
        .exits(2)
        .warns("origin_topic");
}

#[test]
fn a_park_for_a_partition_that_its_target_lacks_goes_nowhere_and_keeps_waiting() {
    let group = unique("group");
    let (input, dlq) = (topic("input", Some(&group)), topic("dlq", None));
    let park = |partition: i32| {
        Rec::new("v")
            .header("kafka_dlt-original-topic", &input)
            .header("kafka_dlt-original-partition", partition.to_be_bytes())
    };
    kafka().produce(&dlq, [park(1), park(7)]);
    let _consumer = StandIn::start(kafka(), &group, &input, |_, _| true);
    let parkwatch = Parkwatch::with_profile(&kafka().profile(&kafka().create_ledger()));
    let parkwatch = parkwatch.args(&["--preset", "spring", "--dlq-topic", &dlq]);
    let refusal = parkwatch.run(&["replay", "start", "--yes"]).warns("--group");
    assert!(refusal.code != Some(0) && count(&input) == 0);
    parkwatch.run(&["--group", &group, "replay", "start", "--yes"]).exits(1).prints("no such partition");
    assert_eq!((kafka().ends(&input), &parkwatch.json(&["parks"])["waiting"]), (vec![0, 1], &1.into()));
}
