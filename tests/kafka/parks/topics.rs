//! `pipelines` and its view, and that a topic which cannot be read spoils only its own row.

use serde_json::{Value, json};

use crate::support::keys::{ENTER, ESC};
use crate::support::{Parkwatch, Rec, kafka, now_ms, rig, unique};

/// A Kafka Connect park that failed so many minutes ago.
pub fn park(error: &str, minutes_ago: i64) -> Rec {
    Rec::new("order").header("__connect.errors.exception.message", error).at(now_ms() - minutes_ago * 60_000)
}

pub fn table(name: &str, dlq: &str) -> String {
    format!("[pipelines.{name}]\npreset = 'connect'\ndlq_topic = '{dlq}'\n")
}

fn topic(parks: impl IntoIterator<Item = Rec>) -> String {
    let dlq = unique("dlq");
    kafka().create_topic_with(&dlq, 1, &[("retention.ms", "864000000")]);
    kafka().produce(&dlq, parks);
    dlq
}

/// The table of a pipeline whose group has read its input, so that it is ready.
fn ready_table(name: &str, dlq: &str) -> String {
    let input = unique("input");
    kafka().create_topic(&input, 1);
    kafka().commit(&format!("{input}-group"), &input, &[(0, 0)]);
    format!("{}topic = '{input}'\ngroup = '{input}-group'\n", table(name, dlq))
}

fn three_pipelines() -> String {
    let billing = topic([vec![park("disk full", 30); 5], vec![park("no such tenant", 20); 2]].concat());
    let tables =
        [table("quiet", &topic([])), ready_table("billing", &billing), table("mail", &topic([park("bounced", 9)]))];
    kafka().profile(&kafka().create_ledger()) + &tables.concat()
}

fn columns(report: &Value, names: &[&str]) -> Value {
    let row = |row: &Value| names.iter().map(|name| row[name].clone()).collect::<Value>();
    report["pipelines"].as_array().unwrap().iter().map(row).collect()
}

#[test]
fn each_topic_has_a_row_and_those_that_need_attention_come_first() {
    let parkwatch = Parkwatch::with_profile(&three_pipelines());
    let report = parkwatch.json(&["pipelines"]);
    assert_eq!(
        columns(&report, &["name", "preset", "parks", "waiting", "ready"]),
        json!([
            ["billing", "connect", 7, 7, true],
            ["mail", "connect", 1, 1, false],
            ["quiet", "connect", 0, 0, false]
        ])
    );
    let billing = &report["pipelines"][0];
    assert_eq!(
        (&report["total"]["waiting"], &billing["top_cause"]),
        (&json!(8), &json!({"reason": "disk full", "count": 5}))
    );
    assert_eq!([&billing["per_minute"], &billing["trend"][29], &billing["trend"][39]], [0, 5, 2]);
    assert!(billing["expires"].is_string() && report["pipelines"][2]["expires"].is_null(), "{report:#}");

    kafka().produce(report["pipelines"][2]["dlq_topic"].as_str().unwrap(), [park("timeout", 0)]);
    assert_eq!(columns(&parkwatch.json(&["pipelines"]), &["name"]), json!([["quiet"], ["billing"], ["mail"]]));
    let text = parkwatch.run(&["pipelines"]).exits(0).prints("3 dead-letter topics: 9 waiting of 9 parks");
    text.prints("quiet, mail: not ready: the consumer's group is not known");
}

#[test]
fn the_cursor_stays_on_its_row_and_keys_act_on_that_pipeline() {
    let parkwatch = Parkwatch::with_profile(&three_pipelines());
    let quiet = parkwatch.json(&["pipelines"])["pipelines"][2]["dlq_topic"].as_str().unwrap().to_owned();
    let mut screen = parkwatch.terminal(&[], 80, 24);
    screen.sees("8 waiting").press("7").sees("▸Total").sees("1/3").press("jj").sees("▸mail");
    screen.sees("the consumer's group is not known");
    kafka().produce(&quiet, [park("timeout", 0)]);
    screen.until("the rows to move", |text| text.find("│ quiet").is_some_and(|at| Some(at) < text.find("│ billing")));
    screen.sees("▸mail").press(ENTER).sees("Parks of mail").sees("1 park  1 waiting").sees("bounced");
    assert!(!screen.text().contains("disk full"));

    screen.press(ESC).sees("▸mail").press("/tenant\r").sees("1 dead-letter topic ").sees("▸billing");
    screen.press("r").sees("Replay plan").sees("billing").press(ESC);
    screen.until("the plan to close", |text| !text.contains("Replay plan")).press(ESC).sees("3 dead-letter topics");
}

#[test]
fn a_missing_or_denied_topic_spoils_only_its_own_row() {
    let (ledger, missing) = (kafka().create_ledger(), unique("missing"));
    let [sound, unreadable, hidden] = [(); 3].map(|()| topic(vec![park("disk full", 5); 3]));
    for (operation, topic) in [("Read", &ledger), ("Read", &sound), ("Describe", &unreadable)] {
        kafka().allow("nobody", operation, "topic", topic);
    }
    let login = format!(
        "[clusters.main]\nbrokers = '{}'\n[clusters.main.properties]\n'security.protocol' = 'sasl_plaintext'\n\
         'sasl.mechanism' = 'PLAIN'\n'sasl.username' = 'nobody'\n'sasl.password' = {{ env = 'KAFKA_PASSWORD' }}\n\
         [ledger]\ntopic = '{ledger}'\n",
        rig().var("SASL_BROKERS")
    );
    let tables = [("hidden", &hidden), ("missing", &missing), ("sound", &sound), ("unreadable", &unreadable)];
    let profile = login + &tables.map(|(name, dlq)| table(name, dlq)).concat();
    let parkwatch = Parkwatch::with_profile(&profile).env("KAFKA_PASSWORD", rig().var("PASSWORD"));

    let report = parkwatch.run(&["pipelines", "--json", "--sort", "name"]).exits(3).json();
    assert_eq!(columns(&report, &["parks", "waiting"]), json!([[null, null], [null, null], [3, 3], [null, null]]));
    assert!(report["pipelines"][3]["error"].as_str().unwrap().contains("denied"), "{report:#}");
    assert_eq!(report["total"]["waiting"], Value::Null);
    parkwatch.run(&["pipelines"]).exits(3).prints("4 dead-letter topics, 3 unreadable: ≥3 waiting of ≥3 parks");

    let parks = parkwatch.run(&["parks", "--json"]).exits(3).warns("unreadable is left out").json();
    assert_eq!(json!([parks["total"], parks["groups"][0]["count"], parks["groups"][1]]), json!([null, 3, null]));
    let status = parkwatch.run(&["status", "--json", "--for", "0s"]).exits(3).json();
    assert_eq!(columns(&status["parks"], &["waiting"]), json!([[null], [null], [3], [null]]));

    let mut screen = parkwatch.terminal(&[], 120, 30);
    screen.sees("≥3 waiting").sees("3 topics cannot be read").press("7").sees("3 unreadable");
    // A check of the offsets succeeds where only reading is denied, and must not make the row look well.
    for _ in 0..30 {
        assert!(screen.text().contains("3 unreadable"), "{}", screen.text());
        std::thread::sleep(std::time::Duration::from_millis(100));
    }
    kafka().allow("nobody", "Read", "topic", &unreadable);
    screen.sees("2 unreadable").sees("≥6");
}
