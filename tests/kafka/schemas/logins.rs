//! A registry's settings and logins, and what `doctor` and `init` make of them.

use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};

use super::registry::StandInRegistry;
use super::written::written;
use super::{ORDER, parkwatch, tail, topic_with};
use crate::dead_letters::shop::Shop;
use crate::support::{Parkwatch, kafka, rig, rig_script};

/// For `ann` and `s3cret:@`.
const BASIC: &str = "Basic YW5uOnMzY3JldDpA";

#[test]
fn each_login_of_a_properties_file_reaches_the_registry() {
    let (registry, topic) = (StandInRegistry::start(), topic_with(written().records("orders")));
    let url = &registry.url;
    let cloud = "bearer.auth.logical.cluster=lsrc-1\nbearer.auth.identity.pool.id=pool-1";
    let oidc =
        format!("bearer.auth.issuer.endpoint.url={url}/token\nbearer.auth.client.id=me\nbearer.auth.client.secret=x");
    for (login, url, more) in [
        (BASIC, url.clone(), "basic.auth.credentials.source=USER_INFO\nbasic.auth.user.info=ann:s3cret:@".into()),
        (BASIC, url.replace("//", "//ann:s3cret%3A%40@"), String::new()),
        (
            BASIC,
            url.clone(),
            "basic.auth.credentials.source=SASL_INHERIT\nsasl.username=ann\nsasl.password=s3cret:@".into(),
        ),
        ("Bearer fixed", url.clone(), "bearer.auth.token=fixed".into()),
        ("Bearer issued", url.clone(), format!("bearer.auth.credentials.source=OAUTHBEARER\n{oidc}\n{cloud}")),
    ] {
        registry.state().login = Some(login.into());
        let parkwatch = parkwatch(&["-F", "kcat.conf"]);
        parkwatch.write("kcat.conf", format!("schema.registry.url={url}\n{more}"));
        let found = tail(&parkwatch, &topic, "").prints(ORDER);
        assert!(!found.stderr.contains("registry") && !found.stderr.contains("auth"), "{}", found.stderr);
    }
    assert_eq!(registry.take_paths().iter().filter(|path| *path == "/token").count(), 1);
    let headers = registry.state().headers.join("\n");
    assert!(headers.contains("target-sr-cluster: lsrc-1") && headers.contains("confluent-identity-pool-id: pool-1"));
}

fn with_registry(shop: &Shop, keys: &str) -> Parkwatch {
    let cluster = format!("[clusters.main]\nbrokers = '{}'\n[clusters.main.registry]\n{keys}\n", kafka().brokers);
    Parkwatch::with_profile(&format!(
        "{cluster}[ledger]\ntopic = '{}'\n{}",
        shop.ledger,
        shop.spring("orders", &shop.billing)
    ))
}

/// The state and the detail of the registry's check.
fn checked(parkwatch: &Parkwatch) -> String {
    let report = parkwatch.run(&["doctor", "--json"]).json();
    let check = report["checks"].as_array().unwrap().iter().find(|check| check["subject"] == "registry").unwrap();
    format!("{} {}", check["state"].as_str().unwrap(), check["detail"].as_str().unwrap())
}

#[test]
fn doctor_names_the_step_that_failed_and_no_secret() {
    let (registry, shop) = (StandInRegistry::start(), Shop::new());
    registry.state().login = Some(BASIC.into());
    for (url, password, state, words) in [
        (registry.url.clone(), "s3cret:@", "ok", "subjects, with a password"),
        (registry.url.clone(), "s3cret-old", "failed", "HTTP 401: the login was refused"),
        (format!("{}/wrong", registry.url), "s3cret:@", "failed", "is no schema registry"),
        (format!("http://{}", rig().var("CLOSED_ADDRESS")), "s3cret:@", "failed", "refused"),
    ] {
        let seen = checked(&with_registry(&shop, &format!("url = '{url}'\nusername = 'ann'\npassword = '{password}'")));
        assert!(seen.starts_with(state) && seen.contains(words) && !seen.contains("s3cret"), "{seen}");
    }
    let refused =
        parkwatch(&["--registry", "ann:s3cret@registry:8081"]).run(&["doctor"]).exits(2).warns("http://HOST:PORT");
    assert!(!refused.stderr.contains("s3cret"));
}

#[test]
fn a_registry_can_ask_for_a_client_certificate() {
    let mut python = Command::new("python3");
    python.arg(rig_script("tls_registry.py")).args(["keystore.pem", "ca.pem"].map(|name| rig().file(name)));
    let mut server = python.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    let url = BufReader::new(server.stdout.take().unwrap()).lines().next().unwrap().unwrap();
    let (shop, [ca, certificate, key]) =
        (Shop::new(), ["ca.pem", "watcher.pem", "watcher.key"].map(|name| rig().file(name)));
    let with = |keys: &str| checked(&with_registry(&shop, &format!("url = '{url}'\n{keys}")));
    let own = format!("certificate_file = '{certificate}'\nkey_file = '{key}'\n");
    assert_eq!(
        with(&format!("{own}ca_file = '{ca}'")),
        format!("ok {url} lists 0 subjects, with a client certificate")
    );
    assert!(with(&own).contains("certificate is not trusted"));
    assert!(with(&format!("ca_file = '{ca}'")).starts_with("failed"));
    // `wait` closes its input, which ends it.
    server.wait().unwrap();
}

#[test]
fn each_cluster_has_a_registry_of_its_own() {
    let ([east, west], topic) = ([(); 2].map(|()| StandInRegistry::start()), topic_with(written().records("orders")));
    west.state().replies = serde_json::json!({});
    let table =
        |name, url: &str| format!("[clusters.{name}]\nbrokers = '{}'\nregistry.url = '{url}'\n", kafka().brokers);
    let parkwatch = Parkwatch::with_profile(&(table("east", &east.url) + &table("west", &west.url)));
    tail(&parkwatch, &format!("east/{topic}"), "").prints(ORDER);
    tail(&parkwatch, &format!("west/{topic}"), "").warns(&format!("is not in the registry at {}", west.url));
}

#[test]
fn init_keeps_the_registry_and_leaves_its_secret_out() {
    let parkwatch = parkwatch(&["--registry", "http://127.0.0.1:1", "-X", "basic.auth.user.info=ann:s3cret"]);
    let draft = parkwatch
        .run(&["init", "--only", "no-such-topic"])
        .exits(0)
        .prints(r#""schema.registry.url" = "http://127.0.0.1:1""#);
    assert!(!draft.prints(r#"{ env = "KAFKA_BASIC_AUTH_USER_INFO" }"#).stdout.contains("s3cret"));
}
