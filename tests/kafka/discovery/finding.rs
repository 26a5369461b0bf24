//! What is found, and what is left alone.

use super::company::{Company, order};
use crate::dead_letters::shop::fields;
use crate::support::{Parkwatch, Rec, kafka, lago, posthog, rig, wait_until};

const FIELDS: &str = "name preset parks origins groups";

#[test]
fn brokers_alone_find_dead_letters_by_headers_and_by_words_and_nothing_else() {
    let co = Company::new();
    let spring = || (0..3).map(|offset| co.spring_park("orders", "billing", offset));
    for input in ["orders", "prices", "invoices", "deadline-reminders", "error-rates-hourly", "login-failed"] {
        co.topic(input, (0..3).map(order));
    }
    [("billing", "orders"), ("pricer", "prices"), ("mailer", "login-failed")]
        .into_iter()
        .for_each(|(group, topic)| co.commit(group, topic));
    co.topic("orders-dlt", spring());
    co.topic("sidelined", [co.streams_park("prices", 0)]);
    co.topic("invoices.failed", [order(1).header("error", "no VAT number")]);
    co.topic("ParkingLot", []);
    co.topic("leftovers", [order(1).header("x-error", "boom").header("x-original-topic", co.name("prices"))]);
    ["orders-retry-1000", "orders-dlt-replay", "orders-again"]
        .into_iter()
        .for_each(|name| drop(co.topic(name, spring())));
    co.commit("billing", "orders-again");
    // One forged record makes no dead-letter topic of an ordinary one.
    co.topic("clicks", (0..9).map(order).chain(spring().take(1)));
    co.topic("returns", (0..3).map(|offset| co.spring_park("returns", "billing", offset)));

    // Other tests make and delete topics on this broker, which can spoil their rows and so the exit code.
    let report = Parkwatch::new().run(&["-b", &kafka().brokers, "pipelines", "--json"]).json();
    let expected = [
        "ParkingLot plain 0 [] []",
        "invoices.failed plain 1 [invoices] []",
        "leftovers plain 1 [prices] [pricer]",
        "orders-dlt spring 3 [orders] [billing]",
        "sidelined streams 1 [prices] [pricer]",
    ];
    assert_eq!(co.rows(&report, FIELDS), expected);
    let passed_over = report["discovery"]["passed_over"].to_string();
    assert!(
        ["orders-again", "orders-dlt-replay", "login-failed", "returns"]
            .iter()
            .all(|it| passed_over.contains(&co.name(it)))
    );

    let written = Parkwatch::new().run(&["-b", &kafka().brokers, "init", "--only", &co.name("")]).exits(0).stdout;
    let from_profile = Parkwatch::with_profile(&written.replace("parkwatch.ledger", &co.ledger)).json(&["pipelines"]);
    assert_eq!(co.rows(&from_profile, "dlq_topic preset parks"), co.rows(&report, "dlq_topic preset parks"));
    assert!(written.contains("# Check: a guess, since it reads"), "{written}");
}

#[test]
fn vendors_pipelines_are_found_whole_and_their_staging_topics_are_not_dead_letters() {
    let (lago, posthog) = (lago::Pipeline::create(kafka()), posthog::Pipeline::create(kafka()));
    let park = posthog.park(posthog::event(7, "click"), 0, "filter", "boom");
    kafka().produce(&posthog.dlq, [park.clone()]);
    kafka().produce(&posthog.staging, [park.clone().header("parkwatch-run", "r-1")]);
    kafka().produce(&lago.dlq, [lago::Event::new("tx-1").park("fetch_subscription")]);
    let co = Company::new();
    let renamed = co.topic("cdp-rejects", [park]);
    let stray = co.topic("billing-dlq", [lago::Event::new("tx-2").park("fetch_subscription")]);
    let prefixes = [&lago.dlq, &posthog.dlq, &renamed].map(|topic| format!("{}.*", topic.split('.').next().unwrap()));
    let parkwatch =
        Parkwatch::with_profile(&format!("{}[discovery]\nonly = {prefixes:?}", kafka().profile(&co.ledger)));

    let report = parkwatch.json(&["pipelines", "--sort", "name"]);
    let rows =
        Vec::from_iter(report["pipelines"].as_array().unwrap().iter().map(|row| fields(row, "name preset ready")));
    let expected =
        [(&stray, "lago false"), (&renamed, "posthog false"), (&lago.dlq, "lago true"), (&posthog.dlq, "posthog true")];
    assert_eq!(rows, expected.map(|(name, rest)| format!("{name} {rest}")));
    for (dlq, target) in [(&posthog.dlq, &posthog.staging), (&lago.dlq, &lago.raw)] {
        let plans = parkwatch.json(&["replay", "start", "--dry-run", "--pipeline", dlq]);
        assert_eq!(fields(&plans["plans"][0], "planned targets"), format!("1 [{target}]"));
    }
    parkwatch.run(&["replay", "start", "--yes", "--pipeline", &stray]).exits(1).warns("name them in a profile");
    parkwatch.run(&["replay", "start", "--yes", "--pipeline", &renamed]).exits(1);
    assert_eq!(kafka().ends(&posthog.events), [0, 0, 0]);
}

#[test]
fn the_dashboard_finds_a_new_topic_and_the_convention_of_one_that_was_empty() {
    let co = Company::new();
    co.topic("orders", (0..3).map(order));
    let (empty, unnamed) = (co.topic("orders.dlq", []), co.topic("aside", []));
    let mut terminal = co.parkwatch("").terminal(&[], 160, 40);
    terminal.sees("q quit").press("7").sees("orders.dlq").sees("plain");

    kafka().produce(&empty, [co.spring_park("orders", "billing", 0)]);
    terminal.sees("spring").sees("no stock");
    kafka().produce(&unnamed, [co.streams_park("orders", 1)]);
    co.topic("refunds-dlt", [co.spring_park("orders", "refunder", 2)]);
    terminal.sees(".aside").sees("refunds-dlt").sees("3 dead-letter topics").press("1").sees("3 waiting");
}

#[test]
fn a_gate_counts_the_parks_of_a_topic_that_is_made_while_it_watches() {
    let co = Company::new();
    co.topic("old-dlq", [order(0)]);
    let parkwatch = co.parkwatch("");
    parkwatch.run(&["check", "--max-new-parks", "0", "--for", "1s"]).exits(0);

    let mut check = parkwatch.spawn(&["check", "--max-new-parks", "0", "--for", "20s", "--json"]);
    // It has looked at the cluster once it follows the topic that was there.
    wait_until("its first readings", || !check.is_running() || has_thread(check.pid(), "new parks"));
    co.topic("new-dlq", (0..2).map(order));
    assert_eq!(fields(&check.wait().exits(1).json()["gates"][0], "result value"), "fail 2.0");
}

fn has_thread(pid: u32, name: &str) -> bool {
    let threads = std::fs::read_dir(format!("/proc/{pid}/task")).into_iter().flatten().flatten();
    threads.into_iter().any(|it| std::fs::read_to_string(it.path().join("comm")).is_ok_and(|it| it.trim() == name))
}

#[test]
fn a_profile_adds_discovery_to_its_own_pipelines_and_excludes_topics() {
    let co = Company::new();
    let [own, found, _] =
        ["own-dlq", "found-dlq", "test-dlq"].map(|name| co.topic(name, [co.spring_park("orders", "billing", 0)]));
    let table = format!("[pipelines.mine]\npreset = 'spring'\ndlq_topic = '{own}'\n");
    let parkwatch = co.parkwatch(&format!("exclude = ['*.test-*']\n{table}"));
    let names =
        |parkwatch: &Parkwatch, flags: &[&str]| co.rows(&parkwatch.json(&[&["pipelines"], flags].concat()), "name");
    assert_eq!(names(&parkwatch, &[]), ["found-dlq", "mine"]);
    assert_eq!(names(&parkwatch, &["--pipeline", "mine"]), ["mine"]);
    assert_eq!(names(&parkwatch, &["--pipeline", &found]), ["found-dlq"]);
    parkwatch.run(&["parks", "--pipeline", &own]).exits(2).warns("was not found as a dead-letter topic");
    assert_eq!(names(&Parkwatch::with_profile(&(kafka().profile(&co.ledger) + &table)), &[]), ["mine"]);

    let ordinary = co.topic("orders", [order(0)]);
    assert_eq!(names(&co.parkwatch(""), &["--dlq-topic", &ordinary]), ["orders"]);
    co.parkwatch("").run(&["tail", &found, "--from", "start", "--filter", "reason:stock"]).exits(0).prints("order-0");
    co.parkwatch("exclude = ['^test-.*$']").run(&["pipelines"]).exits(2).warns("matches no topic");
}

#[test]
fn denied_topics_and_hostile_headers_leave_the_rest_working() {
    let co = Company::new();
    let park = co.spring_park("orders", "billing", 0);
    let hostile = (0..30).map(|n| match n % 3 {
        0 => park.clone().set_header("kafka_dlt-original-topic", "\x1b]0;owned\x07"),
        1 => park.clone().set_header("kafka_dlt-original-consumer-group", "\x1b[2J".repeat(5000)),
        _ => Rec::new([0xff]).header([0xff, 0xfe], [0xff]).header("x-error", [0xff]).header("x-original-topic", [0xff]),
    });
    let readable =
        [co.topic("orders", [order(0)]), co.topic("orders-dlt", [park.clone()]), co.topic("hostile-dlt", hostile)];
    readable.iter().chain([&co.ledger]).for_each(|topic| kafka().allow("watcher", "Read", "topic", topic));
    let denied = ["secret-dlt", "secrets"].map(|name| co.topic(name, [park.clone()]));
    denied.iter().for_each(|topic| kafka().allow("watcher", "Describe", "topic", topic));
    let login = format!(
        "-b {} -X security.protocol=sasl_plaintext -X sasl.mechanism=PLAIN -X sasl.username=watcher -X sasl.password={}",
        rig().var("SASL_BROKERS"),
        rig().var("PASSWORD")
    );
    let parkwatch = co.parkwatch("").args(&Vec::from_iter(login.split(' ')));

    let unexamined = format!("Not examined (this login may not read them): {}", denied[1]);
    let report = parkwatch.run(&["pipelines", "--json"]).exits(3).warns(&unexamined).json();
    assert_eq!(co.rows(&report, "name parks"), ["hostile-dlt 30", "orders-dlt 1", "secret-dlt null"]);
    let hidden = co.parkwatch("exclude = ['*-dlt']").args(&Vec::from_iter(login.split(' ')));
    kafka().allow("watcher", "Read", "topic", &co.topic("quiet-dlq", []));
    hidden.run(&["check", "--max-new-parks", "0", "--for", "1s"]).exits(1).prints("1 topic could not be examined");
    let text = parkwatch.run(&["pipelines"]).prints("is denied");
    assert!(!(text.stdout + &text.stderr).contains('\x1b'));
}

#[test]
fn a_topic_is_examined_up_to_its_open_transaction() {
    let co = Company::new();
    co.topic("orders", (0..3).map(order));
    let sidelined = co.topic("sidelined", (0..3).map(|offset| co.spring_park("orders", "shop", offset)));
    let transactions = crate::support::Transactions::on(kafka(), &sidelined, 0);
    transactions.leave_open(&["open"; 50]);
    let report = co.parkwatch("").json(&["pipelines"]);
    assert_eq!(
        (&report["pipelines"][0]["dlq_topic"], &report["pipelines"][0]["parks"]),
        (&sidelined.into(), &3.into())
    );
}
