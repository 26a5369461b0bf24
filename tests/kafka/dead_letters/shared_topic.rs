//! Two real Spring listeners, and two real connectors, that read one topic and park on one.

use super::consumers::Consumer;
use super::orders;
use super::shop::{DRY_RUN, START, count, fields, first_plan, run_id};
use crate::support::{Parkwatch, kafka};

/// The first group parks the ten orders of the outage. The second parks those, and the ten of the quota.
fn park_in_both(consumer: &Consumer) {
    consumer.groups[0].mend("quota");
    kafka().produce(&consumer.topic, orders());
    consumer.await_parks(30);
    consumer.await_commits();
}

/// The pipelines that `init` finds, which must be one for each group.
fn as_init_writes(consumer: &Consumer, ledger: &str) -> Parkwatch {
    let init = Parkwatch::new().run(&["-b", &kafka().brokers, "init", "--only", &consumer.topic]).exits(0);
    let profile: toml::Table = toml::from_str(&init.stdout).unwrap();
    let groups = profile["pipelines"].as_table().unwrap().values().map(|table| table["group"].as_str().unwrap());
    assert_eq!(Vec::from_iter(groups), Vec::from_iter(consumer.groups.iter().map(|group| &group.name)));
    Parkwatch::with_profile(&init.stdout.replace("parkwatch.ledger", ledger))
}

/// Replays the largest group of parks from the dashboard, which must be the second group's ten of the quota.
fn replay_the_quota_from_a_key(consumer: &Consumer, parkwatch: &Parkwatch) {
    consumer.groups[1].mend("quota");
    let mut terminal = parkwatch.terminal(&[], 80, 24);
    terminal.sees("q quit").press("3").sees("10 waiting").press("/reason:quota\r").sees("matches 10 of").sees("│▸");
    terminal.press("r").sees("Send 10 records").sees("[ No ]").press("y").sees("Started r-");
    terminal.sees("is done").press("3").sees("0 waiting");
    assert_eq!(consumer.groups[1].done(), Vec::from_iter(0..30));
}

#[test]
fn a_spring_record_that_failed_in_two_groups_goes_once_and_settles_in_each() {
    let (consumer, ledger) = (Consumer::spring(&["billing", "shipping"]), kafka().create_ledger());
    let [billing, shipping] = &consumer.groups[..] else { unreachable!() };
    park_in_both(&consumer);
    shipping.stop();
    consumer.groups.iter().for_each(|group| group.mend("outage"));
    let flags = ["--preset", "spring", "--dlq-topic", &consumer.dlq, "--group", &billing.name];
    let as_billing = |replay: &str| Parkwatch::with_profile(&(kafka().profile(&ledger) + replay)).args(&flags);
    let (parkwatch, impatient) = (as_billing(""), as_billing("[replay]\nstall_after = '5s'"));

    let paused = impatient.run(&[&START[..], &["--json"]].concat()).exits(1).warns(&shipping.name).json();
    let run = &paused["runs"][0];
    assert_eq!(first_plan(&paused), "10 planned, 10 other-group");
    assert_eq!(fields(run, "state guard confirmed"), "paused stalled 10");
    assert_eq!(fields(&parkwatch.json(&["parks"]), "total waiting held"), "30 10 10");
    assert_eq!((billing.done(), shipping.done()), (Vec::from_iter(0..30), Vec::from_iter(0..10)));

    shipping.start();
    let run = &parkwatch.json(&["replay", "resume", &run_id(run), "--yes"])["runs"][0];
    assert_eq!(run["other_groups"][&shipping.name]["confirmed"], 10);
    assert_eq!((shipping.done(), count(&consumer.topic)), (Vec::from_iter(0..20), 40));
    assert_eq!(first_plan(&parkwatch.json(&DRY_RUN)), "0 planned, 10 other-group, 20 already-replayed");

    replay_the_quota_from_a_key(&consumer, &as_init_writes(&consumer, &ledger));
}

#[test]
fn a_record_that_fails_again_in_one_of_two_connectors_counts_against_that_one() {
    let (consumer, ledger) = (Consumer::connect(&["archive", "search"]), kafka().create_ledger());
    let [archive, search] = &consumer.groups[..] else { unreachable!() };
    park_in_both(&consumer);
    let parkwatch = as_init_writes(&consumer, &ledger);
    assert_eq!(fields(&parkwatch.json(&["parks"]), "total waiting"), "30 30");

    archive.mend("outage");
    let report = parkwatch.run(&[&START[..], &["--filter", "reason:outage", "--json"]].concat()).exits(1).json();
    let run = &report["runs"][0];
    assert_eq!(fields(run, "state sent confirmed reparked"), "incomplete 10 10 0");
    assert_eq!(run["other_groups"][&search.name]["reparked"], 10);
    assert_eq!((archive.done(), count(&consumer.topic)), (Vec::from_iter(0..30), 40));
    assert_eq!(fields(&parkwatch.json(&["parks"]), "total waiting"), "40 20");

    search.mend("outage");
    parkwatch.run(&[&START[..], &["--run", &run_id(run)]].concat()).exits(0).prints("10 sent: 10 confirmed");
    assert_eq!(search.done(), Vec::from_iter(0..20));

    replay_the_quota_from_a_key(&consumer, &parkwatch);
}
