//! Watching leaves no trace.

use crate::support::{Kafka, Parkwatch, PrivateBroker, lago, posthog};

/// Every group and topic, with each end offset. Any commit or join would move that of `__consumer_offsets`.
fn everything(kafka: &Kafka) -> String {
    let ends: Vec<_> = kafka.topics().into_iter().map(|topic| (kafka.ends(&topic), topic)).collect();
    format!("{:?} {ends:?}", kafka.groups())
}

#[test]
fn watching_changes_no_offset_group_or_topic_whatever_the_properties_say() {
    let broker = PrivateBroker::with_settings("auto.create.topics.enable=true");
    let kafka = &broker.kafka;
    let (lago, posthog) = (lago::Pipeline::create(kafka), posthog::Pipeline::create(kafka));
    kafka.produce(&lago.raw, [lago::Event::new("tx-1").raw()]);
    kafka.produce(&lago.dlq, [lago::Event::new("tx-2").park("build_enriched_event")]);
    kafka.produce(&posthog.events, (0..3).map(|partition| posthog::event(42, "$pageview").partition(partition)));
    // Like the ledger, these are asked about and are not there, which is when a client creates a topic.
    kafka.delete_topic(&posthog.staging);
    kafka.delete_topic(&lago.expanded);
    let before = everything(kafka);
    assert!(before.contains("__consumer_offsets"));

    let mut parkwatch = Parkwatch::with_profile(&(lago.profile("no-ledger") + &posthog.table()));
    for property in [
        &format!("group.id={}", posthog.group),
        "group.instance.id=intruder",
        "enable.auto.commit=true",
        "auto.commit.enable=true",
        "topic.auto.commit.enable=true",
        "auto.commit.interval.ms=10",
        "enable.auto.offset.store=true",
        "offset.store.method=broker",
        "auto.offset.reset=earliest",
        "allow.auto.create.topics=true",
        "transactional.id=intruder",
    ] {
        parkwatch = parkwatch.args(&["-X", property]);
    }

    let mut terminal = parkwatch.terminal(&[], 120, 40);
    // The tabs' names and the park's reason are on the Overview too, so each wait is for what only that view reads.
    terminal.sees("1 waiting").press("3").sees("api_calls").press("6").sees("following").sees(" 0:0 ");
    parkwatch.run(&["parks"]).exits(0).warns("ignoring allow.auto.create.topics");
    assert_eq!(parkwatch.json(&["rollout", "--from", "start"])["wire"]["records"], 3);
    parkwatch.run(&["tail", &posthog.events, "--from", "start"]).exits(0).prints("$pageview");
    // Two of them exit 1 because the ledger is missing.
    for (command, code) in [
        ("status --for 1s", 0),
        ("loops --for 1s", 0),
        ("doctor", 1),
        ("replay list", 0),
        ("--preset lago replay start --dry-run", 1),
    ] {
        parkwatch.run(&command.split(' ').collect::<Vec<_>>()).exits(code);
    }
    assert!(terminal.press("q").wait().success());

    assert_eq!(everything(kafka), before);
}
