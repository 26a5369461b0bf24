//! The same pods through a real Prometheus, and scraped directly.

use std::net::TcpListener;
use std::process::{Command, Stdio};
use std::sync::Arc;

use serde_json::{Value, json};

use super::pods::{Fault, Pod, Server, Ticker, metrics_table};
use crate::support::{Parkwatch, now_ms, wait_for, wait_until};

pub struct Prometheus {
    _server: Server,
    pub url: String,
    _folder: tempfile::TempDir,
}

impl Prometheus {
    pub fn scraping(jobs: &[(&str, &[Pod])]) -> Self {
        Self::start(tempfile::tempdir().unwrap(), jobs)
    }

    /// Starts on a database that holds `samples`, in the OpenMetrics format.
    pub fn remembering(samples: &str) -> Self {
        let folder = tempfile::tempdir().unwrap();
        std::fs::write(folder.path().join("samples"), format!("{samples}# EOF\n")).unwrap();
        let mut import = Command::new("promtool");
        import.args(["tsdb", "create-blocks-from", "openmetrics", "samples", "data"]).current_dir(folder.path());
        assert!(import.output().unwrap().status.success());
        Self::start(folder, &[])
    }

    fn start(folder: tempfile::TempDir, jobs: &[(&str, &[Pod])]) -> Self {
        let job = |(name, pods): &(&str, &[Pod])| {
            let targets: Vec<_> = pods.iter().map(|pod| pod.address.to_string()).collect();
            json!({ "job_name": name, "metrics_path": "/_metrics", "static_configs": [{ "targets": targets }] })
        };
        let config =
            json!({ "global": { "scrape_interval": "1s" }, "scrape_configs": Vec::from_iter(jobs.iter().map(job)) });
        std::fs::write(folder.path().join("prometheus.yml"), config.to_string()).unwrap();
        let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
        let mut command = Command::new("prometheus");
        command.args([
            "--config.file=prometheus.yml",
            "--storage.tsdb.path=data",
            &format!("--web.listen-address={address}"),
        ]);
        let child = command.current_dir(folder.path()).stderr(Stdio::null()).spawn().expect("tests/run installs it");
        Self { _server: Server(child), url: format!("http://{address}"), _folder: folder }
    }

    fn parkwatch(&self, selector: &str) -> Parkwatch {
        let url = &self.url;
        Parkwatch::with_profile(&format!("[metrics]\nprometheus = '{url}'\nselector = '{selector}'\ninterval = '1s'"))
    }
}

pub fn await_scrapes(pod: &Pod, more: u64) {
    let wanted = pod.process().scrapes + more;
    wait_until("scrapes", || pod.process().scrapes >= wanted);
}

fn states(report: &Value) -> Vec<&str> {
    report["metrics"]["pods"].as_array().into_iter().flatten().map(|pod| pod["state"].as_str().unwrap()).collect()
}

#[test]
fn prometheus_and_direct_scrapes_agree_through_a_rolling_restart() {
    let pods = Arc::new([(); 4].map(|()| Pod::with(|process| process.body = 3_000_000)));
    let matcher = Arc::new([Pod::start()]);
    let prometheus = Prometheus::scraping(&[("consumer", &*pods), ("matcher", &*matcher)]);
    let (busy, other) = (pods.clone(), matcher.clone());
    let _traffic = Ticker::start(move || {
        for (pod, bodies) in busy.iter().zip([8, 10, 10, 12]) {
            let mut process = pod.process();
            (process.header, process.body) = (process.header + 100 - bodies, process.body + bodies);
        }
        other[0].process().body += 1000;
    });
    pods.iter().for_each(|pod| await_scrapes(pod, 3));

    let paths = [prometheus.parkwatch("job=\"consumer\""), Parkwatch::with_profile(&metrics_table(&*pods))];
    let watches = paths.each_ref().map(|path| path.spawn(&["rollout", "--for", "16s", "--json"]));
    for pod in pods.iter() {
        await_scrapes(pod, 4);
        pod.process().fault = Fault::HangsUp;
        await_scrapes(pod, 3);
        pod.process().restart();
    }
    let reports = watches.map(|watch| watch.wait().exits(0).json());
    let [through, direct] = reports.each_ref().map(|report| report["metrics"]["share"].as_f64().unwrap());
    assert!((through - direct).abs() < 0.01 && (direct - 0.9).abs() < 0.01, "{through} and {direct}");
    for report in &reports {
        assert_eq!(
            (states(report), report["metrics"]["restarts"].as_array().unwrap().len()),
            (vec!["reporting"; 4], 4)
        );
    }

    let history = &paths[0].json(&["rollout", "--for", "0s"])["metrics"]["windows"][1];
    assert!(history["covered_seconds"].as_f64().unwrap() > 15.0, "{history}");
    assert!((history["share"].as_f64().unwrap() - 0.9).abs() < 0.01, "{history}");
}

#[test]
fn prometheus_tells_pods_that_are_down_or_old_and_gives_the_error_texts() {
    let case = Fault::Page(include_str!("../../cases/consumer-metrics.prom").into());
    let pods = [
        Pod::with(|process| process.fault = case),
        Pod::with(|process| process.fault = Fault::HangsUp),
        Pod::with(|process| process.old_code = true),
    ];
    let prometheus = Prometheus::scraping(&[("consumer", &pods)]);
    let report = wait_for("every pod", || {
        let report = prometheus.parkwatch("job=\"consumer\"").run(&["rollout", "--for", "0s", "--json"]).json();
        (states(&report) == ["down", "old_code", "reporting"]).then_some(report)
    });
    let expected: Value = serde_json::from_str(include_str!("../../cases/consumer-metrics.expected.json")).unwrap();
    for (field, value) in expected.as_object().unwrap() {
        assert_eq!(&report["metrics"][field], value, "{field}");
    }
    prometheus.parkwatch("job=\"typo\"").run(&["rollout", "--for", "0s"]).exits(3).warns("matches no target");
}

#[test]
fn the_hour_before_launch_is_filled_in_through_a_replaced_pod() {
    let (now, mut samples) = (now_ms() / 1000, String::new());
    // Each pod consumes ten a second: one from the body until half an hour ago, and its successor from the header.
    for (pod, source, started, ended) in [("old", "body", now - 5000, now - 1800), ("new", "header", now - 1800, now)] {
        let labels = format!("job=\"consumer\",instance=\"{pod}\"");
        for at in (started + 20..=ended).step_by(20) {
            let count = (at - started) * 10;
            samples += &format!("up{{{labels}}} 1 {at}\nprocess_start_time_seconds{{{labels}}} {started} {at}\n");
            samples += &format!("cdp_events_team_id_source{{{labels},source=\"{source}\"}} {count} {at}\n");
        }
    }
    let prometheus = Prometheus::remembering(&samples);
    let metrics = wait_for("Prometheus", || {
        let mut report = prometheus.parkwatch("job=\"consumer\"").run(&["rollout", "--for", "0s", "--json"]).json();
        (states(&report) == ["reporting"]).then(|| report["metrics"].take())
    });
    let figures =
        |window: usize| ["header", "body"].map(|source| metrics["windows"][window][source].as_f64().unwrap().round());
    assert_eq!([figures(0), figures(1), figures(2)], [[600.0, 0.0], [9000.0, 0.0], [18_000.0, 18_000.0]]);
    assert_eq!(metrics["restarts"], json!([(now - 1800) * 1000]));
}
