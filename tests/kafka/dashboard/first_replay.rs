//! A first replay on a cluster that has no ledger, with no pipeline described: nothing sends the operator away.

use crate::dead_letters::shop::is_replayed;
use crate::discovery::company::{Company, order};
use crate::support::{Rec, StandIn, Terminal, kafka, unique};

fn company() -> Company {
    let mut company = Company::new();
    company.ledger = unique("ledger");
    company
}

fn at_parks(company: &Company) -> Terminal {
    let mut terminal = company.parkwatch("").terminal(&[], 80, 24);
    terminal.sees("q quit").press("3").sees("│▸");
    terminal
}

fn consumer(company: &Company, group: &str, topic: &str) -> StandIn {
    company.commit(group, topic);
    StandIn::start(kafka(), &company.name(group), &company.name(topic), |_, _| true)
}

fn sent(topic: &str) -> Vec<String> {
    kafka().read_all(topic).into_iter().filter(is_replayed).map(|record| record.text().to_owned()).collect()
}

#[test]
fn the_plan_creates_the_ledger_keeps_its_edit_and_asks_again() {
    let co = company();
    let orders = co.topic("orders", (0..2).map(order));
    co.topic("orders-dlt", (0..2).map(|id| co.spring_park("orders", "shop", id)));
    let _consumers = ["shop", "audit"].map(|group| consumer(&co, group, "orders"));
    let mut terminal = at_parks(&co);
    terminal.press("r").sees("Send 2 records").sees("▲ Other groups").sees(&co.name("audit"));
    terminal.press("e.id += 10\r").sees("2 change").sees("Yes, create the ledger");
    // The second yes is no answer to the plan that follows.
    terminal.press("yy").sees("The ledger is ready").sees("with your edit").sees("Yes, send");
    assert_eq!((kafka().ends(&co.ledger), sent(&orders).len()), (vec![0], 0));
    terminal.press("y").sees("✓ done");
    assert_eq!(sent(&orders), [r#"{"id":10}"#, r#"{"id":11}"#]);
}

#[test]
fn a_ledger_that_the_broker_refuses_to_create_is_explained_and_nothing_is_sent() {
    let mut co = company();
    let orders = co.topic("orders", [order(0)]);
    co.topic("orders-dlt", [co.spring_park("orders", "shop", 0)]);
    co.commit("shop", "orders");
    // Kafka takes no name that differs from another only in dots and underscores.
    co.ledger = orders.replace('.', "_");
    let mut terminal = at_parks(&co);
    terminal.press("r").sees("Yes, create the ledger").press("y").sees("cannot create").sees("retention.ms=-1");
    terminal.sees("Yes, create the ledger");
    assert_eq!(sent(&orders).len(), 0);
}

#[test]
fn a_dry_run_without_a_ledger_is_refused_as_the_command_would_be() {
    let co = company();
    co.topic("orders", [order(0)]);
    co.topic("orders-dlt", [co.spring_park("orders", "shop", 0)]);
    co.commit("shop", "orders");
    let (parkwatch, dismiss) = (co.parkwatch(""), ["replay", "dismiss", "--all", "--note", "junk"]);
    for last in ["--dry-run", "--yes"] {
        parkwatch.run(&[&dismiss[..], &[last]].concat()).exits(1).prints("Dismiss 1 park").warns("--create-topics");
    }
    parkwatch.run(&[&dismiss[..], &["--dry-run", "--json"]].concat()).exits(1).prints("\"dismissals\"");
    parkwatch.run(&["replay", "start", "--dry-run"]).exits(1).warns("--create-topics");
}

#[test]
fn a_dismissal_creates_the_ledger_too() {
    let co = company();
    co.topic("orders", [order(0)]);
    co.topic("orders-dlt", [co.spring_park("orders", "shop", 0)]);
    let mut terminal = at_parks(&co);
    terminal.press("d").sees("Dismiss 1 park").press("junk\r").sees("Yes, create the ledger").press("y");
    terminal.sees("Yes, dismiss").press("y").sees("Dismissed 1 park");
    assert_eq!(co.parkwatch("").json(&["replay", "list"])["dismissals"][0]["note"], "junk");
}

#[test]
fn the_group_and_the_topic_that_parks_do_not_name_can_be_named_in_the_plan() {
    let park = |id| -> Rec { order(id).header("error", "no stock") };
    for (dlq, is_origin_known) in [("orders-dlq", true), ("failed-dlq", false)] {
        let co = Company::new();
        let orders = co.topic("orders", (0..2).map(order));
        co.topic(dlq, (0..2).map(park));
        let _shop = consumer(&co, "shop", "orders");
        // It never commits again, so a run that followed it would not end.
        co.commit("audit", "orders");
        let mut terminal = at_parks(&co);
        terminal.press("r").sees("✗ Refused").sees("F name group");
        terminal.press(&format!("F{}\r", co.name("shop"))).until("a new plan", |screen| !screen.contains("Refused"));
        if !is_origin_known {
            terminal.sees("they name no topic").sees("• Where to").press(&format!("t{orders}\r"));
        }
        terminal.sees("2 inexact").sees("press i to include").press("i").sees("Include inexact").press("\r");
        terminal.sees("Send 2 records").sees("▲ Other groups").sees("Yes, send").press("y").sees("✓ done");
        assert_eq!(sent(&orders), [r#"{"id":0}"#, r#"{"id":1}"#]);
    }
}
