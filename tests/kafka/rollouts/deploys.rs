//! `check --no-regression` on a service that has nothing set up: its parks, its throughput and its lag.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use serde_json::{Value, json};

use super::shop::{ERRORS, STEADY, ShopPods, UPGRADED, Work};
use crate::dead_letters::shop::Shop;
use crate::fleet::pods::{Ticker, metrics_table};
use crate::support::{Parkwatch, Rec, kafka, now_ms, rig};

const MINUTE: i64 = 60_000;

/// A service that for ten minutes, until a deploy two minutes ago, took 200 orders a minute and parked 4 of them.
struct Service {
    shop: Shop,
    is_consuming: Arc<AtomicBool>,
    _traffic: Ticker,
}

impl Service {
    /// Since the deploy it has had `traffic` times the orders, and parked `parks` times as many.
    fn deployed(traffic: i64, parks: i64) -> Self {
        let (shop, now) = (Shop::new(), now_ms());
        let times = |before: i64, factor: i64| {
            let spread = move |from: i64, minutes: i64, each: i64| {
                (0..minutes * each).map(move |at| now - from * MINUTE + at * MINUTE / each)
            };
            spread(12, 10, before).chain(spread(2, 2, before * factor))
        };
        let order = shop.consumed(times(200, traffic).map(|at| Rec::new("{}").at(at))).swap_remove(0);
        kafka().produce(&shop.dlq, times(4, parks).map(|at| shop.spring_park(&shop.billing, &order).at(at)));
        let (busy, is_consuming) = (shop.clone(), Arc::new(AtomicBool::new(true)));
        let commits = is_consuming.clone();
        let _traffic = Ticker::start(move || {
            let offsets = kafka().produce(&busy.topic, [(); 3].map(|()| Rec::new("{}")));
            if commits.load(Ordering::Relaxed) {
                kafka().commit(&busy.billing, &busy.topic, &[(0, offsets[2] + 1)]);
            }
        });
        Self { shop, is_consuming, _traffic }
    }

    fn parkwatch(&self, more: &str) -> Parkwatch {
        let Shop { topic, dlq, ledger, billing, .. } = &self.shop;
        let pipeline = format!(
            "[pipelines.billing]\npreset = 'spring'\ntopic = '{topic}'\ngroup = '{billing}'\ndlq_topic = '{dlq}'\n"
        );
        Parkwatch::with_profile(&format!("{}{pipeline}{more}", kafka().profile(ledger)))
    }
}

const CHECK: [&str; 7] = ["check", "--no-regression", "--json", "--deployed-at", "2m", "--for", "6s"];

fn results(report: &Value) -> Value {
    let signals = report["gates"][0]["deploy"]["signals"].as_array().unwrap();
    signals.iter().map(|row| (row["kind"].as_str().unwrap().to_owned(), row["result"].clone())).collect()
}

#[test]
fn parks_that_rise_with_the_traffic_pass_and_more_parks_for_the_same_traffic_fail() {
    let services = [Service::deployed(8, 8), Service::deployed(1, 12)];
    let paths = services.each_ref().map(|service| service.parkwatch(""));
    let (busy, broken) = (paths[0].spawn(&[&CHECK[..], &["--wait", "30s"]].concat()), paths[1].spawn(&CHECK));
    let fine = json!({ "parks": "no_change", "throughput": "no_change", "lag": "no_change" });
    assert_eq!(results(&busy.wait().exits(0).json()), fine);
    let broken = broken.wait().exits(1).json();
    let parks = &broken["gates"][0]["deploy"]["signals"][0];
    assert_eq!(
        json!([broken["gates"][0]["result"], parks["signal"]]),
        json!(["fail", "parks of billing"]),
        "{broken:#}"
    );
    assert!((0.019..0.021).contains(&parks["old"].as_f64().unwrap()) && parks["low"].as_f64() > Some(1.0), "{parks:#}");
}

#[test]
fn a_cause_that_came_with_the_deploy_is_named_on_a_discovered_topic() {
    let service = Service::deployed(1, 1);
    let shop = &service.shop;
    let park =
        shop.spring_park(&shop.billing, &Rec::new("{}")).set_header("kafka_dlt-exception-message", "unknown currency");
    kafka().produce(&shop.dlq, vec![park; 25]);
    let parkwatch =
        Parkwatch::with_profile(&format!("{}[discovery]\nonly = ['{}']\n", kafka().profile(&shop.ledger), shop.dlq));
    let checked =
        parkwatch.run(&["check", "--no-regression", "--deployed-at", "2m", "--for", "1s", "--group", &shop.billing]);
    checked.exits(1).prints("FAIL").prints("worse: new cause: unknown currency").prints("25 parks since the deploy");
}

#[test]
fn a_consumer_that_stopped_never_passes() {
    let service = Service::deployed(8, 8);
    service.is_consuming.store(false, Ordering::Relaxed);
    let report = service.parkwatch("").run(&CHECK).exits(1).json();
    assert_eq!(
        json!([report["gates"][0]["result"], results(&report)["throughput"]]),
        json!(["no_data", "too_little_data"])
    );
    let Shop { dlq, billing, .. } = &service.shop;
    let by_flags = Parkwatch::new().args(&["-b", rig().var("BROKERS"), "--dlq-topic", dlq]);
    let named = by_flags.run(&[&CHECK[..], &["--group", billing]].concat()).exits(1).json();
    assert_eq!(results(&named)["throughput"], "too_little_data", "{named:#}");
    by_flags
        .run(&[&CHECK[..6], &["0s", "--preset", "plain"]].concat())
        .exits(1)
        .prints("Nothing shows the service at work");
    let impatient = service.parkwatch("[alerts]\nstalled_after = '2s'\n").run(&CHECK).exits(1).json();
    assert_eq!(results(&impatient)["lag"], "worse", "{impatient:#}");
}

#[test]
fn the_gate_needs_a_deploy_and_enough_pods_and_passes_a_harmless_one() {
    let bad = Work { errors: 20, ..UPGRADED };
    let shops = [&[STEADY; 3][..], &[STEADY, bad], &[STEADY, STEADY, UPGRADED, UPGRADED]].map(ShopPods::start);
    let paths = shops
        .each_ref()
        .map(|shop| Parkwatch::with_profile(&format!("{}signals.errors = '{ERRORS}'\n", metrics_table(&*shop.pods))));
    let check = ["check", "--no-regression", "--for", "6s"];
    let (steady, pair) = (paths[0].spawn(&check), paths[1].spawn(&check));
    paths[2]
        .run(&[&check[..], &["--wait", "30s"]].concat())
        .exits(0)
        .prints("nothing is worse")
        .prints("1.00% → 1.00%");
    steady.wait().exits(1).prints("NO DATA").prints("No pod has started in the last hour");
    pair.wait().exits(1).prints("NO DATA").prints("two pods are too few");
}
