//! Scraping pods directly, without a broker.

use std::process::{Command, Stdio};

use serde_json::{Value, json};

use super::pods::{Fault, Pod, Ticker, metrics_table};
use crate::support::{Parkwatch, rig, wait_for};

const CASE: &str = include_str!("../../cases/consumer-metrics.prom");

fn pod<'a>(report: &'a Value, pod: &Pod) -> &'a Value {
    let pods = report["metrics"]["pods"].as_array().unwrap();
    pods.iter().find(|row| row["name"] == pod.address.to_string()).unwrap()
}

#[test]
fn the_case_gives_its_answers_from_a_flag_alone() {
    let pod = Pod::with(|process| process.fault = Fault::Page(CASE.into()));
    let report = Parkwatch::new().json(&["--metrics", &pod.url(), "rollout", "--for", "1s"]);
    let expected: Value = serde_json::from_str(include_str!("../../cases/consumer-metrics.expected.json")).unwrap();
    for (field, value) in expected.as_object().unwrap() {
        assert_eq!(&report["metrics"][field], value, "{field}");
    }
    assert_eq!([&report["wire"], &report["metrics"]["share"]], [&Value::Null; 2]);
    assert_eq!(report["verdict"]["answer"], "cannot_judge");
}

#[test]
fn a_deploy_that_the_pods_show_is_reported_unasked() {
    for (minutes_ago, new_pods) in [(2, json!(1)), (200, Value::Null)] {
        let pod = Pod::with(|process| process.started_ms = crate::support::now_ms() - minutes_ago * 60_000);
        let report = Parkwatch::new().json(&["--metrics", &pod.url(), "rollout", "--for", "0s"]);
        assert_eq!((&report["deploy"]["new_pods"], report["deploy"].is_null()), (&new_pods, new_pods.is_null()));
    }
}

#[test]
fn quoted_names_are_read() {
    let header = "cdp_events_team_id_source{\"source\"=\"header\"} 90\n";
    let more = "{\"a.b\"} 1\n{\"cdp_events_team_id_source\",source=\"body\"} 10\n";
    let pods = [header.to_owned(), header.to_owned() + more].map(|page| Pod::with(|it| it.fault = Fault::Page(page)));
    let report = Parkwatch::with_profile(&metrics_table(&pods)).json(&["rollout", "--for", "0s"]);
    let counts = pods.each_ref().map(|one| [&pod(&report, one)["header"], &pod(&report, one)["body"]]);
    assert_eq!(json!(counts), json!([[90, 0], [90, 10]]));
}

#[test]
fn the_share_is_that_of_the_increase() {
    let pod = Pod::with(|process| process.body = 5_000_000);
    let parkwatch = Parkwatch::new().args(&["--metrics", &pod.url()]);
    let _traffic = Ticker::start(move || {
        let mut process = pod.process();
        (process.header, process.body) = (process.header + 30, process.body + 10);
    });
    let share = parkwatch.json(&["rollout", "--for", "1s"])["metrics"]["share"].as_f64().unwrap();
    assert!((share - 0.75).abs() < 1e-9, "{share}");
    parkwatch.run(&["rollout", "--for", "1s"]).exits(0).prints("75.0%").prints("still needed");
}

#[test]
fn each_bad_page_fails_its_own_scrape_and_is_no_zero() {
    let page = |text: &str| Fault::Page(text.into());
    let faults = [
        (page("<html>\n<body>Bad gateway</body></html>\n"), "a web page"),
        (Fault::CutOff, "cut off"),
        (page("cdp_events_team_id_source{source=\"header\"} 97"), "cut off"),
        (page("cdp_events_team_id_source{source=\"header\"} Nan\n"), "no count"),
        (page("cdp_events_team_id_source{source=header} 97\n"), "line 1 is not a metric"),
        (page("cdp_events_team_id_source{origin=\"body\"} 97\n"), "lacks its `source` label"),
        (page(""), "no samples"),
        (page(&"filler 1\n".repeat(20_000)), "larger than the limit"),
        (Fault::Slow, "no answer within 3s"),
    ];
    let mut bad = Vec::from(faults.map(|(fault, words)| (Pod::with(|process| process.fault = fault), words)));
    bad.push((Pod::with(|process| process.login = Some("Bearer other".into())), "HTTP 401"));
    let good = Pod::start();
    let table = metrics_table(bad.iter().map(|(pod, _)| pod).chain([&good]));
    let report =
        Parkwatch::with_profile(&(table + "timeout = '3s'\nmax_size = '100KB'")).json(&["rollout", "--for", "0s"]);
    for (bad, words) in &bad {
        let row = pod(&report, bad);
        assert!(row["state"] == "down" && row["error"].as_str().unwrap().contains(words), "{words}: {row}");
        assert_eq!([&row["header"], &row["share"]], [&Value::Null; 2]);
    }
    assert_eq!([&report["metrics"]["header"], &pod(&report, &good)["state"]], [&json!(1_000_000), &json!("reporting")]);
}

#[test]
fn metrics_that_cannot_be_reached_are_null_and_exit_3() {
    let url = format!("http://me:hunter2@{}/_metrics?key=hunter2", rig().var("CLOSED_ADDRESS"));
    let outcome = Parkwatch::new().run(&["--metrics", &url, "rollout", "--for", "0s", "--json"]).exits(3);
    assert_eq!(outcome.json()["metrics"], Value::Null);
    assert!(!format!("{outcome:?}").contains("hunter2"));
    outcome.warns(rig().var("CLOSED_ADDRESS"));
}

#[test]
fn bearer_and_basic_logins_and_a_dns_name() {
    let logins = [
        ("Bearer hunter2", "bearer = { env = 'SECRET' }"),
        ("Basic bWU6aHVudGVyMg==", "username = 'me'\npassword = { env = 'SECRET' }"),
    ];
    for (header, login) in logins {
        let pod = Pod::with(|process| process.login = Some(header.into()));
        let profile = format!("[metrics]\nurls = ['dns+http://localhost:{}/_metrics']\n{login}", pod.address.port());
        let report = Parkwatch::with_profile(&profile).env("SECRET", "hunter2").json(&["rollout", "--for", "0s"]);
        assert_eq!(self::pod(&report, &pod)["header"], 1_000_000);
    }
}

#[test]
fn a_private_ca_is_trusted_only_when_named() {
    let parkwatch = Parkwatch::new();
    parkwatch.write("_metrics", CASE);
    let openssl = |args: &str| {
        let mut command = Command::new("openssl");
        command.args(args.split(' ')).current_dir(parkwatch.home()).stderr(Stdio::null());
        command
    };
    let subject = "-subj /CN=localhost -addext subjectAltName=DNS:localhost";
    let key = "-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key.pem";
    assert!(openssl(&format!("req -x509 {key} {subject} -out ca.pem")).status().unwrap().success());
    let said = parkwatch.write("said", "");
    let mut server = openssl("s_server -WWW -accept 127.0.0.1:0 -cert ca.pem -key key.pem");
    let _server = super::pods::Server(server.stdout(std::fs::File::create(&said).unwrap()).spawn().unwrap());
    let port = wait_for("the port", || {
        Some(std::fs::read_to_string(&said).ok()?.split_once("127.0.0.1:")?.1.split_once('\n')?.0.to_owned())
    });
    let run = |scheme: &str, more: &str| {
        let profile =
            parkwatch.write("p.toml", format!("[metrics]\nurls = ['{scheme}://localhost:{port}/_metrics']\n{more}"));
        parkwatch.run(&["-c", &profile, "rollout", "--for", "0s"])
    };
    run("dns+https", "").exits(3).warns("certificate is not trusted");
    run("dns+https", "ca_file = 'ca.pem'").exits(0).prints("9,740");
    run("https", "ca_file = 'ca.pem'").exits(0).prints("9,740");
    run("https", "ca_file = '_metrics'").exits(2).warns("no PEM certificate");
}

#[test]
fn the_dashboard_needs_no_broker() {
    let pod = Pod::start();
    let mut screen = Parkwatch::new().terminal(&["--metrics", &pod.url()], 80, 24);
    screen.sees("metrics 1/1");
    assert!(!screen.text().contains("kafka"), "{}", screen.text());
    screen.press("\r").sees("✓ reporting").sees("The topic is not being read");
}
