//! Sources and alerts stay apart where their names are the same.

use serde_json::{Value, json};

use crate::support::posthog::{Pipeline, event};
use crate::support::{Parkwatch, kafka, lago, rig, unique};

fn column(rows: &Value, keep: impl Fn(&Value) -> bool, fields: [&str; 2]) -> Value {
    rows.as_array().unwrap().iter().filter(|row| keep(row)).map(|row| json!(fields.map(|name| &row[name]))).collect()
}

#[test]
fn a_healthy_cluster_does_not_hide_the_outage_of_one_with_the_same_names() {
    let lago = lago::Pipeline::create(kafka());
    let on = |cluster: &str| {
        lago.table().replace("pipelines.lago", &format!("pipelines.{cluster}")) + &format!("cluster = '{cluster}'\n")
    };
    let profile = format!(
        "[clusters.eu]\nbrokers = '{}'\n[clusters.us]\nbrokers = '{}'\n[ledger]\ncluster = 'eu'\ntopic = '{}'\n\
         [alerts]\nstale_after = '3s'\n{}{}",
        kafka().brokers,
        rig().var("CLOSED_ADDRESS"),
        kafka().create_ledger(),
        on("eu"),
        on("us"),
    );
    let parkwatch = Parkwatch::with_profile(&profile);
    let status = parkwatch.run(&["status", "--for", "4s", "--json"]).exits(3).json();
    for name in [lago.dlq.clone(), format!("group {}", lago.group)] {
        let states = column(&status["sources"], |source| source["name"] == name, ["cluster", "state"]);
        assert_eq!(states, json!([["eu", "ok"], ["us", "down"]]), "{name}");
        let stale =
            column(&status["alerts"], |alert| alert["subject"] == format!("{name} on us"), ["rule", "clearing"]);
        assert_eq!(stale, json!([["stale_source", false]]), "{name}");
    }
    parkwatch.run(&["tail", &lago.dlq, "--from", "start"]).exits(2).warns("CLUSTER is one of eu, us");
    parkwatch.run(&["tail", &format!("eu/{}", lago.dlq), "--from", "start"]).exits(0);
}

#[test]
fn a_group_is_down_on_the_one_of_its_topics_that_is_missing() {
    let lago = lago::Pipeline::create(kafka());
    let (other, missing) = (lago::Pipeline::create(kafka()), unique("missing"));
    let other = lago::Pipeline { raw: missing.clone(), group: lago.group.clone(), ..other };
    let profile = lago.profile(&kafka().create_ledger()) + &other.table().replace("pipelines.lago", "pipelines.other");
    let status = Parkwatch::with_profile(&profile).run(&["status", "--for", "2s", "--json"]).json();
    let is_group = |source: &Value| source["name"].as_str().unwrap().starts_with("group ");
    let name = |topic: &str| format!("group {} reading {topic}", lago.group);
    let expected = json!([[name(&lago.raw), "ok"], [name(&missing), "down"]]);
    assert_eq!(column(&status["sources"], is_group, ["name", "state"]), expected);
}

#[test]
fn one_new_reason_in_two_pipelines_is_two_alerts() {
    let pipelines = [(); 2].map(|()| Pipeline::create(kafka()));
    for pipeline in &pipelines {
        kafka().produce(&pipeline.dlq, [pipeline.park(event(7, "e"), 0, "filter", "novel")]);
    }
    let second = pipelines[1].table().replace("pipelines.posthog", "pipelines.second");
    let parkwatch = Parkwatch::with_profile(&(pipelines[0].profile(&kafka().create_ledger()) + &second));
    let status = parkwatch.run(&["status", "--for", "4s"]).exits(0);
    status.prints("NEW REASON  posthog, 1 park: filter: novel").prints("NEW REASON  second, 1 park: filter: novel");
}
