use std::process::Stdio;

use serde_json::json;

use super::*;

#[test]
fn a_stalled_partition_has_its_member_and_the_first_real_record_after_its_commit() {
    let Stuck { topic, group } = Stuck::on(kafka());
    let _member = Member::join(kafka(), &group, &topic, "shop-pod-1");
    let parkwatch = without_pipelines(kafka()).args(&["--group", &group]);
    let text = parkwatch.spawn(&["consumers", "--for", "9s"]);
    let report = parkwatch.json(&["consumers", "--for", "9s"]);
    let [entry] = &report["consumers"].as_array().unwrap()[..] else { panic!("{report}") };
    let figures = ["topic", "state", "members", "lag", "rebalances", "pipeline"].map(|field| &entry[field]);
    assert_eq!(json!(figures), json!([topic, "stalled", 1, 2, 0, null]));
    let [fine, stuck] = [0, 1].map(|partition| &entry["partitions"][partition]);
    assert_eq!(
        json!([fine["member"], fine["member_host"], fine["blocking"]]),
        json!(["shop-pod-1", "127.0.0.1", null])
    );
    let line = parkwatch.run(&["tail", &topic, "--offset", "1:4", "-n", "1", "--json"]).exits(0).json();
    assert_eq!((&stuck["blocking"], &line["value"]), (&line, &json!("poison")));
    text.wait().exits(0).prints("shop-pod-1@127.0.0.1").prints("Partition 1 is stuck on offset 4");
}

#[test]
fn a_named_pipeline_gets_its_members_and_no_other_group() {
    let (group, topic) = idle_group(kafka());
    let pipeline = format!("[pipelines.p]\npreset = 'lago'\ntopic = '{topic}'\ngroup = '{group}'\n");
    let parkwatch = Parkwatch::with_profile(&(kafka().profile("unused") + &pipeline));
    let look = || {
        let report = parkwatch.json(&["consumers", "--for", "0s"]);
        let [entry] = &report["consumers"].as_array().unwrap()[..] else { panic!("{report}") };
        json!([entry["pipeline"], entry["state"], entry["members"], entry["partitions"][0]["member"]])
    };
    assert_eq!(look(), json!(["p", "no_members", 0, null]));
    let _member = Member::join(kafka(), &group, &topic, "pod");
    assert_eq!(look(), json!(["p", "keeping_up", 1, "pod"]));
}

#[test]
fn a_group_that_does_not_exist_is_an_error_and_is_not_created() {
    let (group, parkwatch) = (unique("typo"), without_pipelines(kafka()));
    parkwatch.run(&["consumers", "--group", &group, "--for", "0s"]).exits(3).warns("does not exist");
    parkwatch.run(&["check", "--group", &group, "--max-lag", "9", "--for", "0s"]).exits(1).prints("NO DATA");
    assert!(!kafka().groups().contains(&group));
}

#[test]
fn a_cluster_that_is_down_has_no_list_and_passes_no_gate() {
    let parkwatch = Parkwatch::new().args(&["-b", rig().var("CLOSED_ADDRESS")]);
    let check = parkwatch.spawn(&["check", "--max-lag", "9"]);
    assert!(!parkwatch.run(&["consumers"]).exits(3).warns("cannot be reached").stdout.contains("No consumer group"));
    check.wait().exits(3).prints("groups may be missing");
}

/// The broker is private, since what is said of all the groups depends on every one.
#[test]
fn a_whole_cluster_is_listed_judged_and_alerted_on() {
    let broker = PrivateBroker::new();
    let (kafka, parkwatch) = (&broker.kafka, without_pipelines(&broker.kafka));
    let ((idle, audit), stuck) = (idle_group(kafka), Stuck::on(kafka));
    let max_lag = |most, more: &[&str]| parkwatch.run(&[&["check", "--for", "0s", "--max-lag", most], more].concat());
    max_lag("2", &[]).exits(0);
    max_lag("1", &[]).exits(1).prints(&format!("2 on {}", stuck.group));
    max_lag("0", &["--group", &idle]).exits(0);

    // A denied topic spoils its own row. The member's assignment is what names it.
    kafka.commit_ends(&stuck.group, &audit);
    let _member = Member::join(kafka, &stuck.group, &stuck.topic, "pod");
    kafka.allow("watcher", "Describe", "group", &stuck.group);
    kafka.allow("watcher", "Describe", "topic", &audit);
    let password = format!("sasl.password={}", broker.var("PASSWORD"));
    let login = ["security.protocol=sasl_plaintext", "sasl.mechanism=PLAIN", "sasl.username=watcher", &password];
    let watcher =
        Parkwatch::new().args(&["-b", &broker.var("SASL_BROKERS")]).args(&login.map(|it| ["-X", it]).concat());
    let report = wait_for("the ACLs", || {
        Some(watcher.json(&["consumers", "--for", "0s"])).filter(|report| report["consumers"][0]["lag"] == 0)
    });
    let [readable, denied] = &report["consumers"].as_array().unwrap()[..] else { panic!("{report}") };
    assert_eq!(json!([readable["topic"], readable["error"], denied["lag"]]), json!([audit, null, null]));
    assert!(denied["error"].as_str().unwrap().contains("is denied"));
    watcher.run(&["check", "--for", "0s", "--max-lag", "9"]).exits(1).prints("cannot be read");
    watcher.run(&["consumers", "--for", "0s", "--group", &idle]).exits(3).warns("is denied");

    let source = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/kafka/cluster/NewerGroups.java");
    let mut java = rig().java(None);
    let joined = java.args([source, &kafka.brokers, &audit, "queue-workers", "totals-app"]).stdin(Stdio::null());
    assert!(joined.output().unwrap().status.success());
    (0..30).for_each(|n| kafka.commit(&format!("abandoned-{n}"), &stuck.topic, &[(0, 0), (1, 0)]));
    let state = || (kafka.groups(), kafka.topics(), kafka.committed(&stuck.group, &stuck.topic));
    let before = state();

    let report = parkwatch.json(&["consumers", "--for", "0s"]);
    assert_eq!((entries(&report, &stuck.group).len(), &entries(&report, &idle)[0]["state"]), (2, &json!("no_members")));
    let streams = entries(&report, "totals-app")[0];
    assert_eq!(json!([streams["members"], streams["lag"]]), json!([null, 1]));
    assert_eq!(report["listing"]["name_only"], json!(["queue-workers"]));

    let profile = kafka.profile(&kafka.create_ledger()) + "[alerts]\nstalled_after = '2s'\n";
    let status = Parkwatch::with_profile(&profile).json(&["status", "--for", "5s"]);
    let stalled = status["alerts"].as_array().unwrap().iter().filter(|alert| alert["rule"] == "stalled");
    let (own, many): (Vec<_>, Vec<_>) = stalled.partition(|alert| alert["severity"] == "critical");
    assert!(own.iter().any(|alert| alert["subject"] == *stuck.group) && own.len() <= 2, "{own:?}");
    assert!(many.len() == 1 && many[0]["summary"].as_str().unwrap().starts_with("30 groups"), "{many:?}");
    assert_eq!(entries(&status, "abandoned-7")[0]["partitions"][1]["blocking"]["value"], "fine");
    let after = state();
    assert_eq!((after.0, after.1.len(), after.2), (before.0, before.1.len() + 1, before.2));
}

#[test]
fn a_discovered_pipeline_and_its_group_are_one_entry() {
    let ((group, topic), dlt) = (idle_group(kafka()), unique("orders") + ".DLT");
    kafka().create_topic(&dlt, 1);
    let headers = [("topic", topic.as_bytes()), ("partition", &[0; 4]), ("offset", &[0; 8])];
    let park = headers.into_iter().chain([("consumer-group", group.as_bytes())]).fold(
        Rec::new("x").header("kafka_dlt-exception-fqcn", "java.lang.IllegalStateException"),
        |park, (name, value)| park.header(format!("kafka_dlt-original-{name}"), value),
    );
    kafka().produce(&dlt, [park]);
    let report = without_pipelines(kafka()).json(&["consumers", "--pipeline", &dlt, "--for", "0s"]);
    let [entry] = &report["consumers"].as_array().unwrap()[..] else { panic!("{report}") };
    assert_eq!([&entry["pipeline"], &entry["group"], &entry["topic"]], [&dlt, &group, &topic]);
}
