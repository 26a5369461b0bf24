//! `init`, `doctor`, and the pages that the binary generates.

use std::os::unix::fs::PermissionsExt;

use crate::support::{ClickHouse, Parkwatch, Rec, kafka, lago, posthog, rig, unique};

fn on_the_broker() -> Parkwatch {
    Parkwatch::new().args(&["-b", &kafka().brokers])
}

fn prefix(topic: &str) -> &str {
    topic.split('.').next().unwrap()
}

fn pipelines(profile: &str) -> toml::Value {
    toml::from_str::<toml::Table>(profile).unwrap()["pipelines"].clone()
}

#[test]
fn init_recognises_pipelines_under_their_own_names() {
    let (lago, posthog) = (lago::Pipeline::create(kafka()), posthog::Pipeline::create(kafka()));
    for (topic, table) in [(&lago.raw, lago.table()), (&posthog.events, posthog.table())] {
        let written = on_the_broker().run(&["init", "--only", prefix(topic)]).exits(0).stdout;
        // A worker that has never run has no group to be found.
        assert_eq!(pipelines(&written), pipelines(&table.replace(&posthog.worker_group, "cdp-dlq-replay")));
        assert!(!written.contains("# Check: "), "{written}");
    }
}

#[test]
fn init_recognises_connect_and_spring_by_their_last_parks() {
    let name = unique("shop");
    let [orders, connect, spring, other] =
        ["orders", "sink-dlq", "orders-dlt", "other-dlq"].map(|topic| format!("{name}.{topic}"));
    [&orders, &connect, &spring, &other].into_iter().for_each(|topic| kafka().create_topic(topic, 1));
    let (sink, listener) = (format!("connect-{name}"), format!("{name}-billing"));
    [&sink, &listener].into_iter().for_each(|group| kafka().commit_ends(group, &orders));
    kafka().produce(
        &connect,
        [Rec::new("x").header("__connect.errors.topic", &orders).header("__connect.errors.connector.name", &name)],
    );
    kafka().produce(
        &spring,
        [Rec::new("x")
            .header("kafka_dlt-original-topic", &orders)
            .header("kafka_dlt-original-consumer-group", &listener)],
    );
    kafka().produce(&other, [Rec::new("x")]);

    let written = on_the_broker().run(&["init", "--only", &name]).exits(0).warns("check its topic, group").stdout;
    let expected = format!(
        "[pipelines.connect]\npreset = 'connect'\ndlq_topic = '{connect}'\ngroup = '{sink}'\n\
         [pipelines.spring]\npreset = 'spring'\ndlq_topic = '{spring}'\ngroup = '{listener}'\n\
         [pipelines.plain]\npreset = 'plain'\ndlq_topic = '{other}'\n"
    );
    assert_eq!(pipelines(&written), pipelines(&expected));
}

#[test]
fn init_writes_a_private_profile_that_works_and_holds_no_secret_and_overwrites_nothing() {
    let lago = lago::Pipeline::create(kafka());
    [&lago.raw, &lago.dlq].into_iter().for_each(|topic| kafka().allow("watcher", "Read", "topic", topic));
    kafka().produce(&lago.dlq, [lago::Event::new("tx-1").park("build_enriched_event")]);
    let password = rig().var("PASSWORD");
    let login = format!(
        "-b {} -X security.protocol=sasl_plaintext -X sasl.mechanism=PLAIN -X sasl.username=watcher -X sasl.password={password}",
        rig().var("SASL_BROKERS")
    );
    let init: Vec<&str> = login.split(' ').chain(["init", "--only", prefix(&lago.raw)]).collect();
    let parkwatch = Parkwatch::new().args(&["-p", "prod"]);
    parkwatch.run(&init).exits(0).warns("Set KAFKA_SASL_PASSWORD");

    let path = parkwatch.home().join(".config/parkwatch/prod.toml");
    let written = std::fs::read_to_string(&path).unwrap();
    assert!(!written.contains(password) && written.contains("name = \"prod\""), "{written}");
    assert_eq!(path.metadata().unwrap().permissions().mode() & 0o777, 0o600);
    parkwatch.run(&init).exits(2).warns("overwrites nothing");
    assert_eq!(std::fs::read_to_string(&path).unwrap(), written);
    parkwatch
        .env("KAFKA_SASL_PASSWORD", password)
        .run(&["doctor"])
        .prints(&format!("{}: 1 partition, 1 offset", lago.dlq));
}

#[test]
fn only_create_topics_makes_the_ledger_and_the_staging_topic() {
    let (posthog, ledger) = (posthog::Pipeline::create(kafka()), unique("ledger"));
    kafka().delete_topic(&posthog.staging);
    let parkwatch = Parkwatch::with_profile(&posthog.profile(&ledger));
    parkwatch.run(&["doctor"]).exits(1).prints("init --create-topics");
    parkwatch.run(&["--read-only", "init", "--create-topics"]).exits(2);
    Parkwatch::with_profile(&format!("read_only = true\n{}", posthog.profile(&ledger)))
        .run(&["init", "--create-topics"])
        .exits(2);
    assert_eq!([&ledger, &posthog.staging].map(|topic| kafka().partitions(topic)), [0, 0]);

    parkwatch.run(&["init", "--create-topics"]).exits(0).warns(&format!("Created {ledger}"));
    assert_eq!([&ledger, &posthog.staging].map(|topic| kafka().partitions(topic)), [1, 1]);
    let settings =
        ["retention.ms", "retention.bytes", "cleanup.policy"].map(|name| kafka().topic_setting(&ledger, name).unwrap());
    assert_eq!(settings, ["-1", "-1", "delete"]);
    parkwatch.run(&["init", "--create-topics"]).exits(0).warns("already");
    parkwatch.run(&["doctor"]).exits(0);
}

#[test]
fn doctor_gives_the_remedy_for_a_misspelt_topic_and_a_group_without_commits() {
    let lago = lago::Pipeline::create(kafka());
    let parkwatch = Parkwatch::with_profile(&lago.profile(&kafka().create_ledger()));
    parkwatch
        .run(&["--dlq-topic", &format!("{}s", lago.dlq), "doctor"])
        .exits(3)
        .prints(&format!("is it `{}`?", lago.dlq));
    parkwatch.run(&["--group", &unique("idle"), "doctor"]).exits(1).prints("has no commits");
}

#[test]
fn doctor_fails_a_ledger_that_expires_and_a_source_that_is_down() {
    let (lago, ledger) = (lago::Pipeline::create(kafka()), unique("ledger"));
    kafka().create_topic(&ledger, 1);
    Parkwatch::with_profile(&lago.profile(&ledger)).run(&["doctor"]).exits(1).prints("retention.ms=-1");

    let down = rig().var("CLOSED_ADDRESS");
    let sources = format!("[metrics]\nurls = ['http://{down}/']\n[loops]\nurl = 'http://{down}'\nprojects = [1]\n");
    let report =
        Parkwatch::with_profile(&(lago.profile(&ledger) + &sources)).run(&["doctor", "--json"]).exits(3).json();
    let failed = report["checks"].as_array().unwrap().iter().filter(|check| check["state"] == "failed");
    assert_eq!(failed.map(|check| &check["subject"]).collect::<Vec<_>>(), ["metrics", "workflows"]);
}

#[test]
fn doctor_tests_clickhouses_login_and_tables() {
    let (clickhouse, password) = (ClickHouse::with_lago_tables(), rig().var("PASSWORD"));
    let profile = lago::Pipeline::create(kafka()).profile(&kafka().create_ledger());
    let doctor = |password: &str, more: &str| {
        let table = format!("[pipelines.lago.clickhouse]\nurl = '{}'\nusername = 'reader'\n", clickhouse.url);
        Parkwatch::with_profile(&format!("{profile}{table}password = '{password}'\n{more}")).run(&["doctor"])
    };
    doctor(password, "").exits(0).prints("lago clickhouse");
    doctor(password, "raw_table = 'nowhere'").exits(3).prints("nowhere");
    let refused = doctor(&format!("{password}x"), "").exits(3).prints("AUTHENTICATION_FAILED");
    assert!(!format!("{refused:?}").contains(password));
}

#[test]
fn completions_and_man_pages_cover_the_commands() {
    let parkwatch = Parkwatch::new();
    for shell in ["bash", "zsh", "fish"] {
        parkwatch.run(&["completions", shell]).exits(0).prints("create-topics");
    }
    parkwatch.run(&["man"]).exits(0).prints(".TH parkwatch 1");
    parkwatch.run(&["man", "pages"]).exits(0);
    assert!(
        std::fs::read_to_string(parkwatch.home().join("pages/parkwatch-init.1")).unwrap().contains("create\\-topics")
    );
}
