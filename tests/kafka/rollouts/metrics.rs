//! Two selectors tell new from old in the pods' counters, read directly or through a real Prometheus.

use serde_json::{Value, json};

use super::shop::{ERRORS, NEW, OLD, STEADY, ShopPods, UPGRADED, Work};
use crate::fleet::pods::metrics_table;
use crate::fleet::prometheus::{Prometheus, await_scrapes};
use crate::support::{Parkwatch, now_ms, wait_for};

fn direct(shop: &ShopPods) -> Parkwatch {
    Parkwatch::with_profile(&metrics_table(&*shop.pods))
}

fn near(value: &Value, wanted: f64, within: f64) -> bool {
    value.as_f64().is_some_and(|value| (value - wanted).abs() < within)
}

#[test]
fn pods_and_prometheus_agree_on_a_rollout_its_deploy_and_its_typos() {
    let bad = Work { errors: 6, ..UPGRADED };
    let shop = ShopPods::start(&[STEADY, STEADY, STEADY, bad, bad]);
    let prometheus = Prometheus::scraping(&[("shop", &shop.pods)]);
    shop.pods.iter().for_each(|pod| await_scrapes(pod, 3));
    let through = format!("[metrics]\nprometheus = '{}'\nselector = 'job=\"shop\"'\ninterval = '1s'\n", prometheus.url);
    let paths = [Parkwatch::with_profile(&through), direct(&shop)];
    let rollout = ["rollout", "--json", "--new-series", NEW, "--old-series", OLD, "--for", "10s"];
    let signals = ["--signal", ERRORS, "--signal", "mean(call_seconds)", "--new-pods", r#"build_info{version="2"}"#];
    for watch in paths.each_ref().map(|path| path.spawn(&[&rollout[..], &signals].concat())) {
        let report = watch.wait().exits(0).json();
        let (metrics, deploy) = (&report["metrics"], &report["deploy"]);
        assert!(near(&metrics["share"], 0.4, 0.03) && metrics["new"].as_u64() < metrics["old"].as_u64(), "{report:#}");
        let mut pods = Vec::from_iter(
            metrics["pods"].as_array().unwrap().iter().map(|it| format!("{} {}", it["code"], it["share"])),
        );
        pods.sort();
        pods.dedup();
        assert_eq!(pods, [r#""new" 1.0"#, r#""old" 0.0"#]);
        let [errors, time] = [0, 1].map(|at| &deploy["signals"][at]);
        assert_eq!(
            json!([report["verdict"]["answer"], errors["result"], time["result"]]),
            json!(["still_needed", "worse", "no_change"]),
            "{report:#}"
        );
        assert!(
            near(&errors["old"], 0.01, 1e-4) && near(&errors["new"], 0.03, 1e-4) && near(&time["new"], 0.02, 1e-4),
            "{deploy:#}"
        );
        assert!(errors["low"].as_f64() < Some(2.0) && errors["high"].as_f64() > Some(2.0), "{deploy:#}");
    }
    for (new, old, words) in [
        ("order_total", OLD, "no pod has the metric `order_total`; did you mean `orders_total`?"),
        (r#"orders_total{fromat="v2"}"#, OLD, "has the label `fromat`; did you mean `format`?"),
        (NEW, "orders_total", "matches both the new selector and the old"),
    ] {
        for path in &paths {
            let run = path.run(&["rollout", "--json", "--for", "0s", "--new-series", new, "--old-series", old]);
            let report = run.exits(0).warns(words).json();
            assert_eq!(json!([report["metrics"]["share"], report["verdict"]["answer"]]), json!([null, "cannot_judge"]));
        }
    }
}

/// By default Prometheus scrapes once a minute, and each pod at a moment of its own.
#[test]
fn a_canary_from_before_the_launch_is_judged_on_prometheus_usual_scrapes() {
    let (now, mut samples) = (now_ms() / 1000, String::new());
    for (pod, age, errors, moment) in
        [(0, 9000, 1, 2), (1, 9000, 1, 7), (2, 9000, 1, 12), (3, 600, 3, 33), (4, 590, 3, 48)]
    {
        let (labels, started) = (format!("job=\"shop\",instance=\"{pod}\""), now - age);
        for at in (started.max(now - 1800)..now).filter(|at| at % 60 == moment) {
            samples += &format!("up{{{labels}}} 1 {at}\nprocess_start_time_seconds{{{labels}}} {started} {at}\n");
            for (status, rate) in [(200, 100 - errors), (503, errors)] {
                samples += &format!("calls_total{{{labels},status=\"{status}\"}} {} {at}\n", (at - started) * rate);
            }
        }
    }
    let prometheus = Prometheus::remembering(&samples);
    let parkwatch =
        Parkwatch::with_profile(&format!("[metrics]\nprometheus = '{}'\nselector = 'job=\"shop\"'\n", prometheus.url));
    let deploy = wait_for("Prometheus", || {
        let mut report =
            parkwatch.run(&["check", "--no-regression", "--for", "0s", "--json", "--signal", ERRORS]).json();
        Some(report["gates"][0]["deploy"].take()).filter(|deploy| deploy["new_pods"] == 2)
    });
    let errors = &deploy["signals"][0];
    assert_eq!(
        json!([errors["result"], errors["side_by_side"], deploy["old_pods"]]),
        json!(["worse", true, 3]),
        "{deploy:#}"
    );
    assert!(near(&errors["change"], 2.0, 0.01), "{errors:#}");
}

#[test]
fn an_empty_side_is_a_real_share_and_a_pod_with_neither_series_withholds_the_verdict() {
    let silent = Work { new: 0, ..UPGRADED };
    let shops = [[UPGRADED; 2], [STEADY; 2], [UPGRADED, silent]].map(|work| ShopPods::start(&work));
    let paths = shops.each_ref().map(direct);
    let watches = paths
        .each_ref()
        .map(|it| it.spawn(&["rollout", "--json", "--for", "3s", "--new-series", NEW, "--old-series", OLD]));
    let found = watches.map(|watch| {
        let report = watch.wait().exits(0).json();
        json!([report["metrics"]["share"], report["verdict"]["answer"]])
    });
    assert_eq!(found, [json!([1.0, "can_go"]), json!([0.0, "still_needed"]), json!([1.0, "cannot_judge"])]);
    let typo = [
        "check",
        "--for",
        "1s",
        "--min-share",
        "0%",
        "--new-series",
        NEW,
        "--old-series",
        r#"orders_total{format="1"}"#,
    ];
    let mixed = ShopPods::start(&[Work { old: 10, ..UPGRADED }]);
    direct(&mixed).run(&typo).exits(1).prints("match neither selector");
    let gauge = ["rollout", "--for", "0s", "--new-series", r#"build_info{version="2"}"#, "--old-series", OLD];
    paths[0].run(&gauge).warns("`build_info` is a gauge");
}

#[test]
fn other_pods_are_not_called_old_code_and_any_of_their_metrics_can_be_picked() {
    let shop = ShopPods::start(&[STEADY, STEADY, Work { errors: 20, ..UPGRADED }]);
    let flags = shop.flags();
    let by_flags = Parkwatch::new().args(&Vec::from_iter(flags.iter().map(String::as_str)));
    for command in ["rollout", "status"] {
        let text = by_flags.run(&[command, "--for", "0s"]).exits(0).prints("Did it hurt?").stdout;
        assert!(!text.contains("old code") && !text.contains("Team id"), "{text}");
    }
    by_flags.run(&["check", "--for", "1s", "--min-share", "1%"]).exits(1).prints("--new-series");

    let mut screen = direct(&shop).terminal(&[], 80, 24);
    screen.sees("Deploy").sees("1 pod on new code").press("2m").sees("call_seconds").sees("share of all");
    screen.press("calls 503").until("one row", |screen| !screen.contains("call_seconds")).press("\r");
    screen.sees("✗ worse").sees("1.00% → 10.0%").sees("WORSE");
}
