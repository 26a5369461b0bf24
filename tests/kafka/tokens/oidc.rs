//! Client credentials, against Kafka's own validator.

use std::collections::BTreeSet;

use super::servers::{CLIENT_SECRET, Provider, jwt};
use super::{Site, assert_no_secret, broker_log, check, with_flags};
use crate::support::{Parkwatch, kafka, rig, unique, wait_for, wait_until};

fn by_oidc(site: &Site, table: &str) -> Parkwatch {
    site.parkwatch("OIDC_BROKERS", table).env("OIDC_SECRET", CLIENT_SECRET)
}

#[test]
fn one_token_serves_every_client_of_a_replay_and_its_extensions_arrive() {
    let (site, provider, pool) = (Site::with_parks(3), Provider::start("kafka", 3600), unique("pool"));
    let extensions = format!("extensions = {{ logicalCluster = 'lkc-1', identityPoolId = '{pool},b' }}");
    let parkwatch = by_oidc(&site, &(provider.table() + &extensions));
    let _processor = site.lago.processor();
    assert_eq!(parkwatch.json(&["replay", "start", "--yes"])["runs"][0]["confirmed"], 3);
    assert_eq!(provider.state().requests, 1);
    assert!(broker_log().contains(&format!("extension identityPoolId={pool},b\n")));

    let doctor = parkwatch.run(&["doctor", "--json"]).exits(0);
    assert!(
        check(&doctor, "token main").starts_with(&format!("ok: got a token from {}; it expires in", provider.url()))
    );
    assert!(check(&doctor, "cluster main").ends_with("over TLS, with a token"));
}

#[test]
fn tokens_expire_during_a_replay_that_still_sends_each_event_once() {
    replay_through_an_outage(1);
}

/// Renewal starts after 4 seconds, and the fourth attempt is made as the token ends.
#[test]
fn a_replay_that_is_left_without_a_token_for_a_while_still_sends_each_event_once() {
    replay_through_an_outage(4);
}

/// The tokens last 8 seconds, and the run 25. Once it has begun, so many renewals in a row fail.
fn replay_through_an_outage(failures: usize) {
    let (site, provider) = (Site::with_parks(150), Provider::start("kafka", 8));
    let _processor = site.lago.processor();
    let replay = by_oidc(&site, &provider.table()).spawn(&["replay", "start", "--yes", "--rate", "6", "--json"]);
    wait_until("the first records", || kafka().ends(&site.lago.raw).iter().sum::<i64>() > 0);
    let before = provider.state().issued.len();
    provider.state().is_down = true;
    let asked = provider.state().requests;
    wait_until("renewals that fail", || provider.state().requests >= asked + failures);
    provider.state().is_down = false;

    let outcome = replay.wait().exits(0);
    let run = &outcome.json()["runs"][0];
    assert_eq!((run["state"].as_str(), run["confirmed"].as_u64()), (Some("done"), Some(150)), "{run}");
    let sent = kafka().read_all(&site.lago.raw);
    let events = BTreeSet::from_iter(sent.iter().map(|record| record.json()["transaction_id"].to_string()));
    assert_eq!((sent.len(), events.len()), (150, 150));
    assert!(provider.state().issued.len() >= before + 3, "the run did not outlast a token");
    let ledger = String::from_iter(kafka().read_all(&site.ledger).iter().map(|entry| entry.text().to_owned()));
    assert_no_secret(&format!("{outcome:?}{ledger}"), &provider.secrets());
}

#[test]
fn each_step_that_fails_is_named_and_exits_3() {
    let (site, good, stranger) = (Site::with_parks(1), Provider::start("kafka", 600), Provider::start("other", 600));
    let closed = good.table().replace(&good.url(), &format!("http://{}/token", rig().var("CLOSED_ADDRESS")));
    let proxy = format!("socks5://{}", rig().var("CLOSED_ADDRESS"));
    let wrong_secret = "Hk4pN9-wrong-s3cret-Rt7yB";
    for (parkwatch, step, message) in [
        (by_oidc(&site, &closed), "token main", "/token cannot be reached"),
        (by_oidc(&site, &good.table()).args(&["--proxy", &proxy]), "token main", "the proxy socks5://"),
        (by_oidc(&site, &good.table()).env("OIDC_SECRET", wrong_secret), "token main", "refused the client"),
        (by_oidc(&site, &good.table().replace("kafka all", "x")), "token main", "refused the scope"),
        (by_oidc(&site, &stranger.table()), "cluster main", "refused the token; check its audience"),
    ] {
        let (parks, doctor) = (parkwatch.spawn(&["parks"]), parkwatch.spawn(&["doctor", "--json"]));
        let (parks, doctor) = (parks.wait().exits(3).warns(message), doctor.wait().exits(3));
        assert!(check(&doctor, step).starts_with("failed") && check(&doctor, step).contains(message), "{doctor:?}");
        assert_no_secret(&format!("{parks:?}{doctor:?}"), &[stranger.secrets(), vec![wrong_secret.into()]].concat());
    }
}

#[test]
fn a_failed_renewal_shows_among_the_sources_and_no_secret_reaches_the_screen_the_log_or_a_hook() {
    let (site, provider) = (Site::with_parks(1), Provider::start("kafka", 16));
    let alerts = "[alerts]\nstale_after = '1s'\nhook = { command = ['sh', '-c', 'env > new; mv new told'] }\n";
    let parkwatch = by_oidc(&site, &(provider.table() + alerts)).args(&["-X", "debug=security,protocol,conf"]);
    let mut screen = parkwatch.terminal(&["--log-file", "log"], 200, 40);
    screen.sees("token ok").sees("1 waiting");
    provider.state().is_down = true;
    screen.sees("token down").press("H").sees("cannot renew the token, so the old one is still in use");
    screen.sees("the token no longer works, and cannot be renewed");
    let told = wait_for("the hook", || std::fs::read_to_string(parkwatch.home().join("told")).ok());
    assert!(provider.state().requests < 15, "there were no pauses");

    provider.state().is_down = false;
    screen.sees("token ok").sees("kafka ok");
    assert_eq!(screen.press("q").exit_code(), Some(0));
    let log = std::fs::read_to_string(parkwatch.home().join("log")).unwrap();
    assert!(log.contains("temporarily_unavailable") && told.contains("HOME="));
    assert_no_secret(&format!("{log}{told}{}", String::from_utf8_lossy(&screen.bytes())), &provider.secrets());
}

#[test]
fn a_process_that_slept_past_its_token_logs_in_again() {
    let (site, provider) = (Site::with_parks(1), Provider::start("kafka", 5));
    let mut screen = by_oidc(&site, &provider.table()).terminal(&[], 100, 30);
    screen.sees("1 waiting").signal(libc::SIGSTOP);
    std::thread::sleep(std::time::Duration::from_secs(7));
    kafka().produce(&site.lago.dlq, [crate::support::lago::Event::new("later").park("build_enriched_event")]);
    screen.signal(libc::SIGCONT);
    screen.sees("2 waiting").sees("kafka ok");
}

#[test]
fn init_writes_a_profile_that_logs_in_and_holds_no_secret() {
    let provider = Provider::start("kafka", 600);
    let (url, secret) = (format!("~token.endpoint.url={}", provider.url()), format!("~client.secret={CLIENT_SECRET}"));
    let login = ["~method=oidc", &url, "~client.id=parkwatch", &secret, "~scope=kafka all"];
    let init = with_flags("OIDC_BROKERS", &login).run(&["init", "--only", &unique("nothing")]).exits(0);
    assert_no_secret(&format!("{init:?}"), &provider.secrets());
    assert!(!init.stderr.contains("ignoring"), "{init:?}");
    let profile = init.stdout.replace("parkwatch.ledger", &kafka().create_ledger()) + "\n[discovery]\nenabled = false";
    let parkwatch = Parkwatch::with_profile(&profile).env("KAFKA_SASL_OAUTHBEARER_CLIENT_SECRET", CLIENT_SECRET);
    parkwatch.run(&["doctor"]).exits(0).prints("with a token");
}

#[test]
fn a_file_holds_the_token_itself() {
    let files = Parkwatch::new();
    let doctor = |token: &str| {
        let url = format!("~token.endpoint.url=file:{}", files.write("token", format!("{token}\n")));
        with_flags("OIDC_BROKERS", &[&url]).run(&["tail", &kafka().create_ledger(), "--from", "start"])
    };
    doctor(&jwt("kafka", 600)).exits(0);
    doctor(&jwt("kafka", -600)).exits(3).warns("the token file").warns("expired 10m ago");
}

#[test]
fn a_file_for_javas_client_logs_in() {
    let (provider, parkwatch, mark) = (Provider::start("kafka", 600), Parkwatch::new(), unique("mark"));
    let module = "org.apache.kafka.common.security.oauthbearer.OAuthBearerLoginModule";
    let file = format!(
        "bootstrap.servers={}\nsecurity.protocol=SASL_SSL\nsasl.mechanism=OAUTHBEARER\n\
         ssl.truststore.type=PEM\nssl.truststore.location={}\nsasl.oauthbearer.token.endpoint.url={}\n\
         sasl.jaas.config={module} required clientId='parkwatch' clientSecret='{CLIENT_SECRET}' scope='kafka all' \
         extension_mark='{mark}';\n",
        rig().var("OIDC_BROKERS"),
        rig().file("ca.pem"),
        provider.url()
    );
    let file = parkwatch.write("client.properties", file);
    parkwatch.run(&["--command-config", &file, "tail", &kafka().create_ledger(), "--from", "start"]).exits(0);
    assert!(broker_log().contains(&format!("extension mark={mark}\n")));
}
