//! Real share groups. The broker parks for them, keeps none of a record's headers, and shows no commits.

use super::consumers::Consumer;
use super::originals::share_park;
use super::shop::{DRY_RUN, START, count, fields, first_plan, latest_run, run_id};
use super::{assert_causes, orders, replayed};
use crate::support::{Parkwatch, Rec, kafka, unique, wait_until};

const REJECTED: [&str; 2] = ["--filter", "reason:rejected"];

/// A consumer that has parked its twenty faulty orders.
fn after_failures(copies: bool) -> Consumer {
    let consumer = Consumer::share_group(copies);
    kafka().produce(&consumer.topic, orders());
    consumer.await_parks(20);
    wait_until("the other orders", || consumer.groups[0].done().len() == 10);
    consumer
}

#[test]
fn parks_without_a_key_or_a_value_are_replayed_from_their_originals_and_never_confirmed() {
    let consumer = after_failures(false);
    let (topic, group) = (&consumer.topic, &consumer.groups[0]);
    assert!(kafka().read_all(&consumer.dlq).iter().all(|park| park.key.is_none() && park.value.is_none()));
    let [parkwatch, discovering] = consumer.operators("share-group");
    assert_causes(&discovering, &[("Offset rejected by client", 10), ("Offset delivery count exceeded", 10)]);

    group.mend("outage");
    let canary = discovering.run(&[&START[..], &REJECTED, &["--canary", "4"]].concat()).exits(1);
    canary.prints("cannot be learnt").prints("10 records read from the target").warns("Check that it was processed");
    let run = latest_run(&parkwatch);
    assert_eq!(fields(&run, "state guard sent unknown"), "paused review 4 4");
    parkwatch.run(&["replay", "resume", &run_id(&run), "--yes"]).exits(1).warns("every record was sent");
    assert_eq!(fields(&latest_run(&parkwatch), "state sent confirmed unknown"), "incomplete 10 0 10");
    assert_eq!(group.done(), Vec::from_iter(0..20));
    assert_eq!(replayed(topic), Vec::from_iter(orders().skip(10).take(10)));
    assert_eq!(first_plan(&parkwatch.json(&[&START[..], &REJECTED].concat())), "0 planned, 10 unknown");

    parkwatch.run(&[&START[..], &["--canary", "3"]].concat()).exits(1).warns("the canary of 3 failed: 3 re-parked");
    assert_eq!([count(topic), count(&consumer.dlq)], [43, 23]);
    let dismiss = ["replay", "dismiss", "--run", &run_id(&run), "--state", "unknown", "--note", "checked", "--yes"];
    parkwatch.run(&dismiss).exits(0).prints("10 parks");

    let mut terminal = parkwatch.terminal(&[], 80, 24);
    terminal.sees("Overview").press("3").sees("23 parks").press("/reason:rejected\r").sees("matches 10 of 23");
    terminal
        .press("\r")
        .sees("matches all of 10 parks")
        .press("\r")
        .sees("Original (read from its origin")
        .press("/outage\r");
    terminal.sees(r#""fault": "outage""#);
}

#[test]
fn copied_records_get_their_headers_back_and_a_new_park_counts_after_the_run_has_ended() {
    let consumer = after_failures(true);
    let (topic, group) = (&consumer.topic, &consumer.groups[0]);
    let [parkwatch, _] = consumer.operators("share-group");
    kafka().expire(topic, 0, 5);
    assert_eq!(first_plan(&parkwatch.json(&[&DRY_RUN[..], &REJECTED].concat())), "9 planned, 1 inexact");

    // It reads nothing while the run lasts, and then fails on all of it.
    consumer.signal(libc::SIGSTOP);
    parkwatch.run(&[&START[..], &REJECTED].concat()).exits(1).prints("9 sent: 9 unknown");
    let has_original = |order: &Rec| order.json()["id"] != 12;
    assert_eq!(replayed(topic), Vec::from_iter(orders().skip(10).take(10).filter(has_original)));
    consumer.signal(libc::SIGCONT);
    consumer.await_parks(29);
    assert_eq!(fields(&latest_run(&parkwatch), "state reparked unknown"), "incomplete 9 0");

    // Their new parks name the records that the run sent, and those go with one set of parkwatch's headers.
    group.mend("outage");
    let again = parkwatch.run(&[&START[..], &REJECTED, &["--include", "inexact"]].concat());
    again.exits(1).prints("1 inexact").prints("10 sent: 10 unknown");
    assert_eq!(group.done(), Vec::from_iter(0..20));
}

#[test]
fn a_run_whose_holder_is_killed_sends_each_record_once_and_ignores_another_groups_parks() {
    let consumer = after_failures(false);
    let (topic, group) = (&consumer.topic, &consumer.groups[0]);
    ["outage", "quota"].into_iter().for_each(|fault| group.mend(fault));
    let profile = kafka().profile(&kafka().create_ledger()) + "[replay]\nlease = '5s'\nstall_after = '9s'\n";
    let pipeline = ["--preset", "share-group", "--dlq-topic", &consumer.dlq, "--group", &group.name];
    let parkwatch = Parkwatch::with_profile(&profile).args(&pipeline);
    let holder = parkwatch.spawn(&[&START[..], &["--canary", "0", "--rate", "5"]].concat());
    wait_until("the first records", || kafka().ends(topic)[0] > 11);
    drop(holder);

    kafka().produce(&consumer.dlq, [share_park("another-group", topic, 10)]);
    let id = run_id(&latest_run(&parkwatch));
    parkwatch.run(&["replay", "resume", &id, "--yes"]).exits(1).prints("20 sent: 20 unknown");
    assert_eq!(replayed(topic), Vec::from_iter(orders().skip(10)));
    wait_until("every order, once", || group.done() == Vec::from_iter(0..30));
}

#[test]
fn a_pipeline_that_is_given_a_topic_sends_to_no_other() {
    let (consumer, other) = (after_failures(false), unique("payments"));
    kafka().create_topic(&other, 1);
    kafka().produce(&other, [Rec::new("paid")]);
    kafka().produce(&consumer.dlq, [share_park(&consumer.groups[0].name, &other, 0)]);
    let Consumer { topic, dlq, groups, .. } = &consumer;
    let pipeline =
        format!("preset = 'share-group'\ntopic = '{topic}'\ndlq_topic = '{dlq}'\ngroup = '{}'", groups[0].name);
    let profile = format!("{}[pipelines.orders]\n{pipeline}", kafka().profile(&kafka().create_ledger()));
    assert_eq!(first_plan(&Parkwatch::with_profile(&profile).json(&DRY_RUN)), "20 planned, 1 unsafe-target");
}

#[test]
fn headers_alone_do_not_make_a_share_group() {
    let (topic, dlq, group) = (unique("payments"), unique("dlq"), unique("nobody"));
    [&topic, &dlq].into_iter().for_each(|name| kafka().create_topic(name, 1));
    kafka().produce(&topic, [Rec::new("paid")]);
    kafka().produce(&dlq, [share_park(&group, &topic, 0)]);
    let parkwatch = Parkwatch::with_profile(&kafka().profile(&kafka().create_ledger()));
    let plan = parkwatch.args(&["--preset", "share-group", "--dlq-topic", &dlq, "--group", &group]).run(&START);
    plan.prints("1 unsafe-target: there is no share group");
    assert_eq!(count(&topic), 1);
}
