//! `timeline` and its view.

use serde_json::Value;

use crate::dead_letters::shop::{Shop, fields};
use crate::fleet::pods::{Fault, Pod, metrics_table};
use crate::support::{Parkwatch, Rec, kafka, now_ms, rig, unique};

const MINUTE: i64 = 60_000;

/// Parks each order a second after the last, the first of them some minutes ago.
fn park(shop: &Shop, orders: &[Rec], error: &str, minutes_ago: i64) {
    let times = (now_ms() - minutes_ago * MINUTE..).step_by(1000);
    let park =
        |(order, at)| shop.spring_park(&shop.billing, order).set_header("kafka_dlt-exception-message", error).at(at);
    kafka().produce(&shop.dlq, orders.iter().zip(times).map(park));
}

fn kinds(timeline: &Value) -> String {
    Vec::from_iter(timeline["entries"].as_array().unwrap().iter().map(|entry| fields(entry, "kind"))).join(" ")
}

#[test]
fn two_operators_and_the_view_get_the_same_incident_in_order() {
    let shop = Shop::new();
    let orders = shop.orders(32);
    park(&shop, &orders[..20], "no stock", 80);
    park(&shop, &orders[20..], "unknown currency @here", 1);
    let pods = [90, 88].map(|minutes_ago| Pod::with(|pod| pod.started_ms = now_ms() - minutes_ago * MINUTE));
    let tables =
        format!("{}[replay]\nstill_for = '1s'\n{}", shop.spring("billing", &shop.billing), metrics_table(&pods));
    let operator = shop.parkwatch(&tables);
    let consumer = shop.consumer(&shop.billing, |_| None);
    let replay = ["replay", "start", "--filter", "reason ~ stock", "--set-header", "v=2", "--note", "stock is back"];
    operator.run(&[&replay[..], &["--yes"]].concat()).exits(0);
    drop(consumer);
    operator.run(&["replay", "dismiss", "--filter", "reason ~ currency", "--note", "test | orders", "--yes"]).exits(0);
    kafka().commit(&shop.shipping, &shop.topic, &[(0, 3)]);
    let stuck = format!("{}:0", shop.topic);
    operator
        .run(&["skip", &stuck, "--group", &shop.shipping, "--to", &shop.dlq, "--note", "bad bytes", "--yes"])
        .exits(0);

    let timeline = operator.json(&["timeline", "--from", "2h"]);
    // The skipped record is a park too.
    let expected = "cause_first_seen cause_ended cause_began cause_last_seen replay_planned replay_done dismissal skip cause_first_seen";
    assert_eq!(kinds(&timeline), format!("deploy {expected}"), "{timeline:#}");
    let entries = &timeline["entries"];
    assert_eq!(fields(&timeline, "complete causes parks"), "true 3 33");
    assert_eq!(fields(&entries[2]["cause"], "reason parks waiting ended"), "no stock 20 0 true");
    assert_eq!([5, 7, 8].map(|at| fields(&entries[at], "note")), ["stock is back", "test | orders", "bad bytes"]);
    assert_eq!(shop.parkwatch(&tables).json(&["timeline", "--from", "3h", "--read-only"])["entries"], *entries);
    let later = kinds(&operator.json(&["timeline", "--from", "30m"]));
    assert_eq!(later, expected.strip_prefix("cause_first_seen cause_ended ").unwrap());

    let printed = operator.run(&["timeline"]).exits(0).prints("All 2 pods started").prints("Edit: `set header v=2`");
    let printed = printed.prints("20 planned, 20 sent: 20 confirmed").prints("`unknown currency @here` in `billing`");
    let mut screen = operator.terminal(&[], 200, 50);
    screen.sees("Parks").press("9").sees("3 causes, 33 parks").sees("Deploy").sees("Replay done").sees("bad bytes");
    let file = operator.home().join("incident.md");
    screen.press("e").sees("Write the timeline").press(&format!("\x15{}\r", file.display())).sees("Wrote");
    let items = |text: &str| Vec::from_iter(text.lines().filter(|line| line.contains("- ")).map(String::from));
    assert_eq!(items(&std::fs::read_to_string(file).unwrap()), items(&printed.stdout));
    screen.press("J").sees("Start the timeline").press("30m\r").sees("2 causes, 13 parks");
    screen.press("g").sees("12 in the period").press("\r").sees("by reason").sees("unknown currency");
}

#[test]
fn what_retention_took_and_what_cannot_be_read_are_said() {
    let shop = Shop::new();
    park(&shop, &shop.orders(20), "no stock", 60);
    kafka().expire(&shop.dlq, 0, 5);
    let by_flags = Parkwatch::new().args(&["-b", rig().var("BROKERS"), "--pipeline", &shop.dlq]);
    assert_eq!(kinds(&by_flags.json(&["timeline"])), "cause_first_seen cause_ended");
    by_flags.run(&["timeline"]).exits(0).prints("It may have begun earlier").prints("Deploys are not shown");
    by_flags.run(&["timeline", "--from", "soon"]).exits(2);

    let pod = Pod::with(|pod| pod.fault = Fault::HangsUp);
    let gone = format!("[pipelines.gone]\npreset = 'plain'\ndlq_topic = '{}'\n", unique("gone"));
    kafka().produce(&shop.ledger, [Rec::new("no entry")]);
    let broken = shop.parkwatch(&(shop.spring("billing", &shop.billing) + &gone + &metrics_table([&pod])));
    let printed = broken.run(&["timeline"]).exits(3).warns("the timeline is not whole").prints("**Cause ended:**");
    printed.prints("The parks of `gone` cannot be read").prints("the ledger cannot be read").prints("the metrics fail");
    let timeline = broken.run(&["timeline", "--json"]).exits(3).json();
    assert_eq!(fields(&timeline, "complete parks"), "false null");
    assert_eq!(fields(&timeline["entries"][0]["cause"], "parks waiting"), "15 null");
}

#[test]
fn a_discovered_cause_has_ended_only_once_its_own_group_has_gone_on() {
    let shop = Shop::new();
    let order = |minutes_ago| Rec::new("{}").at(now_ms() - minutes_ago * MINUTE);
    park(&shop, &shop.consumed(vec![order(61); 20]), "no stock", 60);
    // There is no ledger either.
    let profile = format!("{}[discovery]\nonly = ['{}']\n", kafka().profile(&unique("ledger")), shop.dlq);
    let parkwatch = Parkwatch::with_profile(&profile);
    let timeline = || parkwatch.run(&["timeline"]).exits(0).prints("there is no ledger topic");
    timeline().prints("**Went quiet:**").prints("has since had too few records");

    kafka().produce(&shop.topic, [vec![order(58); 30], vec![order(30); 30]].concat());
    kafka().commit_ends(&shop.shipping, &shop.topic);
    kafka().commit(&shop.billing, &shop.topic, &[(0, 40)]);
    timeline().prints("**Went quiet:**").prints(&format!("`{}` has stopped, or is far behind", shop.billing));

    kafka().commit(&shop.billing, &shop.topic, &[(0, 55)]);
    timeline().prints("**Cause ended:**").prints("20 waiting now");
    let evidence = &parkwatch.json(&["timeline"])["entries"][1]["cause"]["evidence"][0];
    assert_eq!(fields(evidence, "group topic offsets"), format!("{} {} 35", shop.billing, shop.topic));
}

#[test]
fn words_narrow_the_command_the_view_and_its_export_and_a_real_error_is_quoted() {
    let shop = Shop::new();
    let orders = shop.orders(30);
    park(&shop, &orders[..1], "Order 4711 has no stock", 60);
    park(&shop, &orders[1..20], "Order 4712 has no stock", 59);
    park(&shop, &orders[20..], "unknown currency", 1);
    let operator = shop.parkwatch(&shop.spring("billing", &shop.billing));
    let timeline = operator.json(&["timeline", "--match", "Stock"]);
    assert_eq!(fields(&timeline, "matching causes parks waiting"), "stock 1 20 20");
    assert_eq!(
        fields(&timeline["main_causes"][0], "dlq_topic example"),
        format!("{} Order 4711 has no stock", shop.dlq)
    );

    let mut screen = operator.terminal(&[], 80, 24);
    screen.sees("Parks").press("9").sees("2 causes, 30 parks").sees("Pipeline  Parks");
    screen.press("/").sees("Words of a topic").press("stock\r").sees("1 cause, 20 parks");
    let file = operator.home().join("incident.md");
    screen.press("e").sees("Write the timeline").press(&format!("\x15{}\r", file.display())).sees("Wrote");
    let text = std::fs::read_to_string(file).unwrap();
    assert!(text.contains("**20 dead letters, from 1 cause. Of these, still waiting: 20.**"), "{text}");
    assert!(text.contains("`Order 4711 has no stock`") && !text.contains("currency"), "{text}");
    screen.press("\x1b").sees("2 causes, 30 parks");
}

#[test]
fn a_cause_has_not_ended_while_records_fail_into_a_retry_topic_or_in_another_way() {
    let shop = Shop::new();
    let order = |minutes_ago| Rec::new("{}").at(now_ms() - minutes_ago * MINUTE);
    park(&shop, &shop.consumed(vec![order(61); 20]), "no stock", 60);
    let later = shop.consumed(vec![order(2); 40]);
    let parkwatch = shop.parkwatch(&shop.spring("billing", &shop.billing));
    let timeline = || parkwatch.run(&["timeline"]).exits(0);
    timeline().prints("**Cause ended:**");

    let retry_topic = format!("{}-retry-0", shop.topic);
    kafka().create_topic(&retry_topic, 1);
    kafka().produce(&retry_topic, vec![order(2); 5]);
    timeline().prints("**Went quiet:**").prints(&format!("still waiting on `{retry_topic}`"));
    kafka().commit_ends(&format!("{}-retry-0", shop.billing), &retry_topic);
    timeline().prints("**Cause ended:**");

    park(&shop, &later, "the database is down", 2);
    timeline().prints("**Went quiet:**").prints("has since failed in other ways");
}
