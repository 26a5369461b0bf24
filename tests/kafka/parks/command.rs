use std::os::unix::fs::PermissionsExt;
use std::time::Duration;

use rdkafka::producer::{BaseProducer, BaseRecord, Producer};
use serde_json::json;

use super::*;
use crate::support::{PATIENCE, posthog, rig, unique};

fn groups(report: &Value, by: &str) -> Vec<(String, u64)> {
    let group = |group: &Value| (group[by].as_str().unwrap().to_owned(), group["count"].as_u64().unwrap());
    report["groups"].as_array().unwrap().iter().map(group).collect()
}

#[test]
fn parks_of_two_pipelines_are_grouped_by_cause() {
    let hog = posthog::Pipeline::create(kafka());
    let (lago, parkwatch) = lago_with(&hog.table());
    kafka().produce(&lago.dlq, lago_parks(0..30));
    let broken = |n| {
        hog.park(Rec::new("{").header("team_id", "7"), n, "parse", &format!("Expected ':' in JSON at position {n}"))
    };
    let mismatch = hog.park(posthog::event(42, "e").set_header("team_id", "7"), 9, "parse", "team_id_header_mismatch");
    kafka().produce(&hog.dlq, (0..3).map(broken).chain([mismatch]));

    let report = parkwatch.json(&["parks"]);
    assert_eq!((&report["total"], &report["waiting"]), (&json!(34), &json!(34)));
    let expected = [
        ("build_enriched_event: strconv.ParseFloat: parsing \"…\": invalid syntax", 20),
        ("fetch_subscription: subscription <*> not found", 10),
        ("parse: Expected '…' in JSON at position <*>", 3),
        ("team_id_header_mismatch", 1),
    ];
    assert_eq!(groups(&report, "reason"), expected.map(|(reason, count)| (reason.to_owned(), count)));
    let first = &report["groups"][0];
    assert_eq!((&first["pipeline"], &first["waiting"], &first["tenants"]), (&json!("lago"), &json!(20), &json!(5)));
    assert!(first["expires"].as_str().unwrap() > "2100", "{first}");
    assert_eq!(
        groups(&parkwatch.json(&["parks", "--by", "team", "--pipeline", "posthog"]), "tenant"),
        [("7".into(), 4)]
    );
    parkwatch.run(&["parks"]).exits(0).prints("34 parks, 34 waiting").prints("team_id_header_mismatch");
    parkwatch
        .run(&["parks", "--markdown"])
        .exits(0)
        .prints("| 1 | 1 | `posthog` | `team_id_header_mismatch` | 1: `7` |");
}

#[test]
fn a_filter_selects_by_fields_and_bodies_and_is_never_silent() {
    let (lago, parkwatch) = lago_with("");
    kafka().grow_topic(&lago.dlq, 3);
    kafka().produce(&lago.dlq, lago_parks(0..60).zip(0..).map(|(park, n)| park.partition(n / 20)));
    for (filter, total) in [
        ("reason = fetch_subscription", 20),
        ("org = org-1 and not reason:subscription", 8),
        (".event.transaction_id ~ /^tx-1\\d$/ or tx-59", 11),
        ("state = waiting and time > 1h and partition = 2", 20),
    ] {
        assert_eq!(parkwatch.json(&["parks", "--filter", filter])["total"], total, "{filter}");
    }
    let run = |filter| parkwatch.run(&["parks", "--filter", filter]);
    run("not .event.cod = x").exits(0).warns("matches all of 60 parks").warns("no record read has .event.cod");
    run("org = nobody").exits(0).warns("matches none of 60 parks");
    run("x and tennant = 4").exits(2).warns("did you mean `tenant`").warns("\n        ^^^^^^^");
}

#[test]
fn odd_records_are_counted_hide_nothing_and_export_whole() {
    let (lago, parkwatch, records) = odd_pipeline();
    let report = parkwatch.json(&["parks"]);
    let undecodable: u64 =
        groups(&report, "reason").iter().filter(|group| group.0.starts_with("undecodable")).map(|group| group.1).sum();
    assert_eq!((&report["total"], undecodable), (&json!(10), 8));

    let path = parkwatch.write("out.jsonl", "mine");
    parkwatch.run(&["parks", "--export", &path]).exits(2).warns("--overwrite");
    assert_eq!(std::fs::read_to_string(&path).unwrap(), "mine");
    parkwatch.run(&["parks", "--export", &path, "--overwrite"]).exits(0).warns("Exported 10 parks");
    assert_eq!(std::fs::metadata(&path).unwrap().permissions().mode() & 0o777, 0o600);
    let exported = std::fs::read_to_string(&path).unwrap();
    assert!(exported.lines().map(restored).eq(records) && has_no_control(&exported));
    assert!(has_no_control(&parkwatch.run(&["tail", &lago.dlq, "--from", "start"]).exits(0).prints("\\x1b[2J").stdout));
    kafka().delete_topic(&lago.dlq);
}

#[test]
fn past_the_limit_counts_stay_true_and_an_export_says_what_it_lacks() {
    let (lago, parkwatch) = lago_with("[parks]\nlimit = 12\n");
    kafka().produce(&lago.dlq, lago_parks(0..30));
    let outcome = parkwatch.run(&["parks", "--json"]).exits(0).warns("18 parks past the limit");
    let report = outcome.json();
    assert_eq!(
        [&report["total"], &report["waiting"], &report["unlisted"], &report["groups"][0]["count"]],
        [30, 30, 18, 20]
    );
    let outcome = parkwatch.run(&["parks", "--export", "-"]).exits(1).warns("not whole");
    assert_eq!(outcome.stdout.lines().count(), 12);
}

#[test]
fn transactions_neither_count_nor_hang() {
    let (lago, parkwatch) = lago_with("");
    let producer: BaseProducer = kafka().config().set("transactional.id", unique("txn")).create().unwrap();
    producer.init_transactions(PATIENCE).unwrap();
    let begin = |numbers| {
        producer.begin_transaction().unwrap();
        lago_parks(numbers)
            .for_each(|park| producer.send(BaseRecord::<(), _>::to(&lago.dlq).payload(park.text())).unwrap());
        producer.flush(Duration::from_secs(30)).unwrap();
    };
    begin(0..3);
    producer.commit_transaction(PATIENCE).unwrap();
    begin(3..5);
    producer.abort_transaction(PATIENCE).unwrap();
    assert_eq!(parkwatch.json(&["parks"])["total"], 3);
    begin(5..9);
    let report = parkwatch.json(&["parks"]);
    assert_eq!((&report["total"], &report["held_back"]), (&3.into(), &4.into()));
    producer.abort_transaction(PATIENCE).unwrap();
}

#[test]
fn an_unreadable_ledger_leaves_waiting_unknown() {
    let (lago, ledger) = (lago::Pipeline::create(kafka()), kafka().create_ledger());
    kafka().produce(&ledger, [Rec::new("not an entry")]);
    kafka().produce(&lago.dlq, lago_parks(0..3));
    let parkwatch = Parkwatch::with_profile(&lago.profile(&ledger));
    let report = parkwatch.json(&["parks"]);
    assert_eq!(
        (&report["total"], &report["waiting"], &report["groups"][0]["waiting"]),
        (&json!(3), &Value::Null, &Value::Null)
    );
    parkwatch.run(&["parks", "--filter", "state = waiting"]).exits(1).warns("ledger cannot be read");
}

#[test]
fn a_topic_or_broker_that_is_not_there_is_no_empty_topic() {
    let missing = unique("missing");
    let run = |brokers| {
        Parkwatch::new().run(&["-b", brokers, "--preset", "lago", "--dlq-topic", &missing, "parks", "--json"])
    };
    assert_eq!(run(&kafka().brokers).exits(3).warns(&missing).stdout, "");
    run(rig().var("CLOSED_ADDRESS")).exits(3).warns(rig().var("CLOSED_ADDRESS"));
}

#[test]
fn a_replay_selects_what_its_filter_shows_and_claims_nothing_past_the_limit() {
    let (lago, parkwatch) = lago_with("[parks]\nlimit = 20\n");
    kafka().produce(&lago.dlq, lago_parks(0..30));
    let _processor = lago.processor();
    let filter = "not reason:subscription and (org = org-1 or .event.transaction_id ~ /7$/)";
    let shown = parkwatch.run(&["parks", "--filter", filter, "--export", "-"]).stdout;
    let shown: Vec<_> = shown.lines().map(|line| restored(line).json()["event"]["transaction_id"].clone()).collect();
    // The oldest ten and the newest ten are listed.
    assert_eq!(shown, ["tx-1", "tx-7", "tx-26"]);

    parkwatch.run(&["replay", "start", "--filter", filter, "--dry-run"]).exits(0).prints("10 parks past the limit");
    parkwatch.run(&["replay", "start", "--filter", filter, "--yes"]).exits(0);
    let sent: Vec<_> = kafka().read_all(&lago.raw).iter().map(|event| event.json()["transaction_id"].clone()).collect();
    assert!(sent.len() == shown.len() && shown.iter().all(|id| sent.contains(id)), "{sent:?}");
    let report = parkwatch.json(&["parks"]);
    assert_eq!([&report["total"], &report["waiting"], &report["groups"][0]["replayed"]], [30, 27, 3]);
}
