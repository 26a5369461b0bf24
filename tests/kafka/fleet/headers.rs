//! Extra headers for metrics, as Mimir needs for its tenant.

use std::sync::mpsc::{self, Receiver};

use tiny_http::{Header, Response, Server};

use super::pods::Pod;
use crate::support::Parkwatch;

/// Redirects every request to `location`, and tells its `X-` headers.
fn redirecting(location: String) -> (String, Receiver<Vec<String>>) {
    let (server, (sender, requests)) = (Server::http("127.0.0.1:0").unwrap(), mpsc::channel());
    let url = format!("http://{}", server.server_addr());
    std::thread::spawn(move || {
        for request in server.incoming_requests() {
            let headers = request.headers().iter().map(|header| header.to_string().to_lowercase());
            let mut extra = Vec::from_iter(headers.filter(|header| header.starts_with("x-")));
            extra.sort();
            drop(sender.send(extra));
            drop(
                request.respond(Response::empty(307).with_header(Header::from_bytes("Location", &*location).unwrap())),
            );
        }
    });
    (url, requests)
}

#[test]
fn a_pod_that_needs_a_header_gets_it_from_the_flag() {
    let pod = Pod::with(|process| process.login = Some("x-scope-orgid: a=b|c".into()));
    let parkwatch = Parkwatch::new().args(&["--metrics", &pod.url()]);
    parkwatch.run(&["rollout", "--for", "0s"]).exits(3).warns("HTTP 401");
    for header in ["X-Scope-OrgID=a=b|c", "X-Scope-OrgID: a=b|c"] {
        let report = parkwatch.json(&["--metrics-header", header, "rollout", "--for", "0s"]);
        assert_eq!(report["metrics"]["header"], 1_000_000);
    }
}

#[test]
fn prometheus_gets_the_profiles_headers_and_no_other_host_does() {
    let elsewhere = Pod::start();
    let (url, requests) = redirecting(elsewhere.url());
    let headers = "headers = { X-Scope-OrgID = 'prod', X-Key = { env = 'KEY' } }";
    let profile = format!("[metrics]\nprometheus = '{url}'\nselector = 'job=\"a\"'\n{headers}");
    let parkwatch = Parkwatch::with_profile(&profile).env("KEY", "hunter2");
    let outcome = parkwatch.run(&["--metrics-header", "x-scope-orgid=eu", "rollout", "--for", "0s"]);
    assert!(!format!("{:?}", outcome.exits(3).warns("a redirect to another server")).contains("hunter2"));
    assert_eq!(requests.recv().unwrap(), ["x-key: hunter2", "x-scope-orgid: eu"]);

    let (pod, requests) = redirecting(elsewhere.url());
    parkwatch.run(&["--metrics", &pod, "rollout", "--for", "0s"]).exits(3);
    assert_eq!((requests.recv().unwrap(), elsewhere.process().scrapes), (Vec::new(), 0));
}

#[test]
fn a_bad_header_is_refused_without_being_quoted() {
    let pod = Pod::start();
    for (flag, table, words) in [
        ("hunter2", "", "--metrics-header: a header is NAME=VALUE"),
        ("Bearer hunter2=", "", "a header's name is letters"),
        ("X-Key=hunter2\r\nX-Other: 1", "", "`X-Key` has a line break"),
        ("X-Key=", "", "`X-Key` has no value"),
        ("Content-Length=1", "", "is set by parkwatch"),
        ("Authorization=hunter2", "bearer = 'hunter2'", "not both"),
        ("A=b", "headers = { 'X Key' = 'hunter2' }", "line 2, at `headers`: a header's name"),
        ("A=b", "headers = { X-Key = 'hunter2', x-key = 'b' }", "given twice"),
    ] {
        let parkwatch = Parkwatch::with_profile(&format!("[metrics]\n{table}"));
        let outcome = parkwatch.run(&["--metrics", &pod.url(), "--metrics-header", flag, "rollout"]);
        assert!(!outcome.exits(2).warns(words).stderr.contains("hunter2"), "{flag}");
    }
}
