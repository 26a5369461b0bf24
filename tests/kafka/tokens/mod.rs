//! Logins with a token, on the broker's OIDC, MSK and unsigned listeners. Every other server is on loopback too.

mod command;
mod msk;
mod oidc;
mod servers;

use crate::support::{Outcome, Parkwatch, kafka, lago, rig};

/// A Lago pipeline with parks, and a ledger.
struct Site {
    lago: lago::Pipeline,
    ledger: String,
}

impl Site {
    fn with_parks(count: usize) -> Self {
        let lago = lago::Pipeline::create(kafka());
        let park = |number| lago::Event::new(format!("tx-{number}")).park("build_enriched_event");
        kafka().produce(&lago.dlq, (0..count).map(park));
        Self { lago, ledger: kafka().create_ledger() }
    }

    /// `login` continues the cluster's table.
    fn parkwatch(&self, listener: &str, login: &str) -> Parkwatch {
        let (brokers, ca, ledger) = (rig().var(listener), rig().file("ca.pem"), &self.ledger);
        let cluster = format!("[clusters.main]\nbrokers = '{brokers}'\nproperties = {{ 'ssl.ca.location' = '{ca}' }}");
        let profile = format!("{cluster}\n{login}\n[ledger]\ntopic = '{ledger}'\n{}", self.lago.table());
        // A request for a real cloud's https address would end at this closed port.
        Parkwatch::with_profile(&profile).env("HTTPS_PROXY", &format!("http://{}", rig().var("CLOSED_ADDRESS")))
    }
}

/// A run with no profile. `~` stands for `sasl.oauthbearer.`.
fn with_flags(listener: &str, properties: &[&str]) -> Parkwatch {
    let ca = format!("ssl.ca.location={}", rig().file("ca.pem"));
    let all = ["security.protocol=sasl_ssl", "sasl.mechanism=OAUTHBEARER", &ca].into_iter().chain(properties.to_vec());
    let add = |parkwatch: Parkwatch, pair: &str| parkwatch.args(&["-X", &pair.replace('~', "sasl.oauthbearer.")]);
    all.fold(Parkwatch::new().args(&["-b", rig().var(listener)]), add)
}

/// What the validators have printed.
fn broker_log() -> String {
    String::from_utf8_lossy(&std::fs::read(rig().file("broker.log")).unwrap()).into_owned()
}

/// The state and the detail of one of `doctor`'s checks.
#[track_caller]
fn check(doctor: &Outcome, subject: &str) -> String {
    let report = doctor.json();
    let found = report["checks"].as_array().unwrap().iter().find(|check| check["subject"] == subject);
    let found = found.unwrap_or_else(|| panic!("no check of {subject}: {report:#}"));
    format!("{}: {}", found["state"].as_str().unwrap(), found["detail"].as_str().unwrap())
}

/// Not even twenty characters of one may be there.
#[track_caller]
fn assert_no_secret(text: &str, secrets: &[impl AsRef<str>]) {
    assert!(!secrets.is_empty());
    for secret in secrets.iter().map(AsRef::as_ref) {
        let length = secret.len().min(20);
        let mut pieces = (0..=secret.len() - length).map(|start| &secret[start..start + length]);
        assert_eq!(pieces.find(|piece| text.contains(piece)), None, "in {text}");
    }
}

#[test]
fn librdkafkas_own_unsigned_tokens_still_log_in() {
    let login = ["security.protocol=sasl_plaintext", "enable.~unsecure.jwt=true", "~config=principal=token-holder"];
    with_flags("UNSIGNED_BROKERS", &login).run(&["--read-only", "doctor"]).exits(0).prints("with a OAUTHBEARER login");
}

#[test]
fn a_token_login_that_cannot_work_exits_2() {
    for (properties, message) in [
        (&[][..], "OAUTHBEARER needs a token"),
        (&["~method=oidc", "~grant.type=urn:ietf:params:oauth:grant-type:jwt-bearer"], "JWT-bearer grant"),
        (&["~token.endpoint.url=http://127.0.0.1:1/", "~client.id=me"], "needs `sasl.oauthbearer.client.secret`"),
        (&["sasl.mechanism=AWS_MSK_IAM"], "set `aws.region`"),
    ] {
        with_flags("CLOSED_ADDRESS", properties).run(&["doctor"]).exits(2).warns(message);
    }
}
