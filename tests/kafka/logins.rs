//! Logins to a broker whose authorizer is on, under exactly the ACLs that the manual lists.

use std::ops::ControlFlow;
use std::time::{Duration, Instant};

use parkwatch::app::{App, Config, Options, Watch};
use parkwatch::kafka::{Fault, KafkaError, Subscription};
use parkwatch::runtime::{Job, Priority};

use crate::dead_letters::shop::{Shop, fields};
use crate::support::{Outcome, Parkwatch, Rec, StandIn, kafka, lago, posthog, rig, unique};

/// Both pipelines, with a park each, and a ledger.
struct Site {
    lago: lago::Pipeline,
    posthog: posthog::Pipeline,
    ledger: String,
}

impl Site {
    fn create(ledger: String) -> Self {
        let (lago, posthog) = (lago::Pipeline::create(kafka()), posthog::Pipeline::create(kafka()));
        kafka().produce(&lago.dlq, [lago::Event::new("tx-1").park("build_enriched_event")]);
        kafka().produce(&posthog.dlq, [posthog.park(posthog::event(42, "$pageview"), 0, "filter", "no such global")]);
        kafka().produce(&posthog.events, [posthog::event(42, "$pageview")]);
        Self { lago, posthog, ledger }
    }

    fn named_by(&self, key: &str) -> Vec<&String> {
        let Self { lago, posthog, ledger } = self;
        match key {
            "topic" => vec![&lago.raw, &posthog.events],
            "lago.topic" => vec![&lago.raw],
            "dlq_topic" => vec![&lago.dlq, &posthog.dlq],
            "enriched_topic" => vec![&lago.enriched],
            "expanded_topic" => vec![&lago.expanded],
            "staging_topic" => vec![&posthog.staging],
            "ledger.topic" => vec![ledger],
            "group" => vec![&lago.group, &posthog.group],
            "worker_group" => vec![&posthog.worker_group],
            other => panic!("the manual's ACLs name an unknown key, {other}"),
        }
    }

    fn allow(&self, user: &str, purpose: &str) {
        allow(user, purpose, |key| self.named_by(key));
    }

    fn parkwatch(&self, listener: &str, properties: &str) -> Parkwatch {
        let Self { lago, posthog, ledger } = self;
        let cluster =
            format!("[clusters.main]\nbrokers = '{}'\n[clusters.main.properties]\n{properties}", rig().var(listener));
        let profile = format!("{cluster}\n[ledger]\ntopic = '{ledger}'\n{}{}", lago.table(), posthog.table());
        Parkwatch::with_profile(&profile).env("KAFKA_PASSWORD", password())
    }
}

/// Grants the manual's rows for this purpose, on the resources that `named_by` gives for each key.
fn allow<'a>(user: &str, purpose: &str, named_by: impl Fn(&str) -> Vec<&'a String>) {
    let rows = include_str!("../../docs/reference/logins.md")
        .lines()
        .filter(|line| line.starts_with(&format!("| {purpose} |")));
    let mut granted = 0;
    for row in rows {
        let cells: Vec<&str> = row.split('|').map(str::trim).collect();
        for name in cells[4].split('`').skip(1).step_by(2).flat_map(&named_by) {
            kafka().allow(user, cells[2], cells[3], name);
            granted += 1;
        }
    }
    assert!(granted > 0, "the manual lists no ACL for {purpose}");
    await_acls();
}

/// The broker applies its metadata in order, so it has the ACLs once it has a later topic.
fn await_acls() {
    kafka().create_topic(&unique("after-acls"), 1);
}

fn password() -> &'static str {
    rig().var("PASSWORD")
}

fn scram(user: &str) -> String {
    format!(
        "'security.protocol' = 'sasl_ssl'\n'ssl.ca.location' = '{}'\n'sasl.mechanism' = 'SCRAM-SHA-512'\n\
         'sasl.username' = '{user}'\n'sasl.password' = {{ env = 'KAFKA_PASSWORD' }}\n",
        rig().file("ca.pem")
    )
}

fn certificate(user: &str) -> String {
    let [ca, certificate, key] =
        ["ca.pem", &format!("{user}.pem"), &format!("{user}.key")].map(|name| rig().file(name));
    format!(
        "'security.protocol' = 'ssl'\n'ssl.ca.location' = '{ca}'\n\
         'ssl.certificate.location' = '{certificate}'\n'ssl.key.location' = '{key}'\n"
    )
}

#[track_caller]
fn keeps_the_password(outcome: Outcome) -> Outcome {
    assert!(!format!("{outcome:?}").contains(password()), "{outcome:?}");
    outcome
}

#[track_caller]
fn all_checks_pass(parkwatch: &Parkwatch, args: &[&str]) {
    let report = parkwatch.json(&[args, &["doctor"]].concat());
    assert!(report["checks"].as_array().unwrap().iter().all(|check| check["state"] == "ok"), "{report:#}");
}

#[test]
fn the_manuals_acls_for_watching_show_everything_and_write_nothing() {
    let site = Site::create(kafka().create_ledger());
    site.allow("watcher", "watching");
    for parkwatch in
        [site.parkwatch("SASL_TLS_BROKERS", &scram("watcher")), site.parkwatch("TLS_BROKERS", &certificate("watcher"))]
    {
        all_checks_pass(&parkwatch, &["--read-only"]);
        assert_eq!(parkwatch.json(&["parks"])["waiting"], 2);
        assert_eq!(parkwatch.json(&["rollout", "--from", "start"])["wire"]["header"], 1);
        parkwatch.run(&["status", "--for", "2s"]).exits(0);
    }
    let parkwatch = site.parkwatch("SASL_TLS_BROKERS", &scram("watcher"));
    parkwatch.run(&["doctor"]).exits(1).prints(&format!("writing to the topic `{}` is denied", site.lago.raw));
    parkwatch.run(&["--preset", "lago", "replay", "start", "--yes"]).exits(1).warns(&site.ledger);
    assert_eq!(kafka().ends(&site.lago.raw), [0, 0, 0]);
}

#[test]
fn the_manuals_acls_for_replaying_are_enough_with_scram_and_with_a_certificate() {
    let site = Site::create(unique("ledger"));
    kafka().delete_topic(&site.posthog.staging);
    ["watching", "replaying", "creating"].into_iter().for_each(|purpose| site.allow("replayer", purpose));
    let by_scram = site.parkwatch("SASL_TLS_BROKERS", &scram("replayer"));
    by_scram.run(&["init", "--create-topics"]).exits(0);
    all_checks_pass(&by_scram, &[]);

    let _processor = site.lago.processor();
    let _worker = StandIn::start(kafka(), &site.posthog.worker_group, &site.posthog.staging, |_, _| true);
    keeps_the_password(by_scram.run(&["--preset", "lago", "replay", "start", "--yes"])).exits(0);
    site.parkwatch("TLS_BROKERS", &certificate("replayer"))
        .run(&["--preset", "posthog", "replay", "start", "--yes"])
        .exits(0);

    assert_eq!(kafka().read_all(&site.lago.raw)[0].text(), lago::Event::new("tx-1").parked_bytes());
    assert_eq!(kafka().ends(&site.posthog.staging), [1]);
    assert_eq!(by_scram.json(&["parks"])["waiting"], 0);
    assert!(kafka().read_all(&site.ledger).iter().all(|entry| !entry.text().contains(password())));
}

fn as_replayer(shop: &Shop, table: &str) -> Parkwatch {
    let cluster = format!("[clusters.main]\nbrokers = '{}'\n", rig().var("TLS_BROKERS"));
    let login = format!("[clusters.main.properties]\n{}", certificate("replayer"));
    Parkwatch::with_profile(&format!("{cluster}{login}[ledger]\ntopic = '{}'\n{table}", shop.ledger))
}

/// The rows that every pipeline needs, for one that replays to its parks' origin.
fn allow_replays_to_origin(shop: &Shop) {
    for purpose in ["watching", "replaying", "sending back"] {
        allow("replayer", purpose, |key| match key {
            "origin" => vec![&shop.topic],
            "dlq_topic" => vec![&shop.dlq],
            "ledger.topic" => vec![&shop.ledger],
            "group" => vec![&shop.billing],
            _ => Vec::new(),
        });
    }
}

#[test]
fn the_manuals_acls_replay_a_spring_pipeline_and_follow_its_retries_and_other_groups() {
    let shop = Shop::new();
    let (retry_topic, retry_group) = (format!("{}-retry", shop.topic), format!("{}-retry", shop.billing));
    kafka().create_topic(&retry_topic, 1);
    kafka().commit_ends(&retry_group, &retry_topic);
    let orders = shop.orders(4);
    shop.park(&shop.shipping, &orders);
    let retried = |order| shop.spring_park(&shop.billing, order).header("retry_topic-attempts", 3i32.to_be_bytes());
    kafka().produce(&shop.dlq, orders.iter().map(retried));
    let _consumers = [&shop.billing, &shop.shipping].map(|group| shop.consumer(group, |_| None));
    let parkwatch = as_replayer(&shop, &shop.spring("billing", &shop.billing));

    allow_replays_to_origin(&shop);
    let plan = parkwatch.run(&["replay", "start", "--yes", "--filter", ".id < 2"]).exits(0);
    plan.prints("become `unknown`").prints("Not followed").prints("2 sent: 2 consumed");

    allow("replayer", "following", |key| match key {
        "retry_topics" => vec![&retry_topic],
        "retry_groups" => vec![&retry_group],
        "other_groups" => vec![&shop.shipping],
        other => panic!("the manual's ACLs name an unknown key, {other}"),
    });
    let run = &parkwatch.json(&["replay", "start", "--yes"])["runs"][0];
    assert_eq!(fields(run, "state confirmed"), "done 2");
    assert_eq!(run["other_groups"][&shop.shipping]["confirmed"], 2);
}

#[test]
fn keyed_parks_are_doubted_where_the_login_cannot_see_whether_their_target_is_compacted() {
    let shop = Shop::new();
    shop.park(&shop.billing, &[shop.orders(2), shop.consumed([crate::support::Rec::new("no key")])].concat());
    for topic in [&shop.topic, &shop.dlq, &shop.ledger] {
        ["Read", "Write"].into_iter().for_each(|right| kafka().allow("replayer", right, "topic", topic));
    }
    kafka().allow("replayer", "Describe", "group", &shop.billing);
    await_acls();
    let parkwatch = as_replayer(&shop, &shop.spring("billing", &shop.billing));
    let plan = parkwatch.run(&["replay", "start", "--dry-run"]).exits(0);
    plan.prints("Send 1 record").prints("2 superseded").prints("DescribeConfigs");
}

#[test]
fn a_kcat_file_from_windows_logs_in_with_plain_and_the_hosts_certificates() {
    let ledger = kafka().create_ledger();
    kafka().allow("nobody", "Read", "topic", &ledger);
    await_acls();
    let parkwatch =
        Parkwatch::with_profile(&format!("[ledger]\ntopic = '{ledger}'")).env("SSL_CERT_FILE", &rig().file("ca.pem"));
    let text = format!(
        "\u{feff}bootstrap.servers={}\nsecurity.protocol=SASL_SSL\nsasl.mechanisms=PLAIN\nsasl.username=nobody\nsasl.password={}\n",
        rig().var("SASL_TLS_BROKERS"),
        password()
    );
    let file = parkwatch.write("kcat.conf", text.replace('\n', "\r\n"));
    keeps_the_password(parkwatch.run(&["-F", &file, "doctor"])).exits(0).prints("over TLS, with a PLAIN login");
}

#[test]
fn lagos_variables_give_the_connection_and_the_names_but_never_to_other_brokers() {
    let site = Site::create(kafka().create_ledger());
    site.allow("watcher", "watching");
    let parkwatch = Parkwatch::with_profile(&format!("read_only = true\n[ledger]\ntopic = '{}'", site.ledger))
        .args(&["--preset", "lago"])
        .env("SSL_CERT_FILE", &rig().file("ca.pem"))
        .env("LAGO_KAFKA_BOOTSTRAP_SERVERS", rig().var("SASL_TLS_BROKERS"))
        .env("LAGO_KAFKA_TLS", "true")
        .env("LAGO_KAFKA_SCRAM_ALGORITHM", "SCRAM-SHA-256")
        .env("LAGO_KAFKA_USERNAME", "watcher")
        .env("LAGO_KAFKA_PASSWORD", password())
        .env("LAGO_KAFKA_CONSUMER_GROUP", "lago_dev")
        .env("LAGO_KAFKA_RAW_EVENTS_TOPIC", &site.lago.raw)
        .env("LAGO_KAFKA_ENRICHED_EVENTS_TOPIC", &site.lago.enriched)
        .env("LAGO_KAFKA_ENRICHED_EVENTS_EXPANDED_TOPIC", &site.lago.expanded)
        .env("LAGO_KAFKA_EVENTS_DEAD_LETTER_TOPIC", &site.lago.dlq);
    all_checks_pass(&parkwatch, &[]);
    parkwatch.run(&["doctor"]).exits(0).prints("with a SCRAM-SHA-256 login");
    parkwatch
        .run(&["-b", &kafka().brokers, "doctor"])
        .exits(0)
        .prints("without TLS, with no login")
        .prints(&site.lago.dlq);
}

#[test]
fn each_read_of_a_topic_that_may_only_be_described_is_told_that_it_is_denied() {
    let topic = unique("described");
    kafka().create_topic(&topic, 1);
    kafka().produce(&topic, [Rec::new("secret")]);
    kafka().allow("watcher", "Describe", "topic", &topic);
    await_acls();
    let login = scram("watcher").replace("{ env = 'KAFKA_PASSWORD' }", &format!("'{}'", password()));
    let brokers = rig().var("SASL_TLS_BROKERS");
    let parkwatch = Parkwatch::with_profile(&format!(
        "[clusters.main]\nbrokers = '{brokers}'\n[clusters.main.properties]\n{login}"
    ));
    let options = Options { config: Some(parkwatch.home().join("profile.toml")), ..Options::default() };
    let app = App::start(Config::load(&options, None).unwrap(), &Watch::default()).unwrap();
    let cluster = app.context.cluster("main").unwrap();
    for _ in 0..2 {
        let mut reader = Subscription::scanning(cluster, &topic, Priority::Parks);
        let read = reader.scan(&cluster.spans(&topic).unwrap(), &Job::default(), |_| ControlFlow::Continue(()));
        assert_eq!(read.unwrap_err().downcast::<KafkaError>().unwrap().fault, Fault::Denied);
    }
    app.stop();
}

/// How soon a command gives up on a cluster that it cannot use.
const GIVES_UP_WITHIN: Duration = Duration::from_secs(15);

fn timed(run: impl FnOnce() -> Outcome) -> (Outcome, Duration) {
    let began = Instant::now();
    (run(), began.elapsed())
}

#[test]
fn each_fault_has_its_own_message_and_exits_3() {
    let site = Site::create(kafka().create_ledger());
    let address = |listener| rig().var(listener).to_owned();
    let wrong_password = scram("watcher").replace("{ env = 'KAFKA_PASSWORD' }", &format!("'{}x'", password()));
    let faults = [
        ("CLOSED_ADDRESS", String::new(), format!("{} cannot be reached", address("CLOSED_ADDRESS"))),
        ("TUNNEL_BROKERS", String::new(), format!("advertises the broker {}", address("CLOSED_ADDRESS"))),
        ("SASL_TLS_BROKERS", wrong_password, format!("{} refused the login", address("SASL_TLS_BROKERS"))),
        (
            "TLS_BROKERS",
            "'security.protocol' = 'ssl'".into(),
            format!("{} has a TLS certificate that", address("TLS_BROKERS")),
        ),
        ("TLS_BROKERS", certificate("stranger"), format!("{} refused this client's TLS", address("TLS_BROKERS"))),
        ("TLS_BROKERS", String::new(), "`security.protocol`".into()),
        (
            "SASL_TLS_BROKERS",
            scram("nobody"),
            format!("access to the topic `{}", site.lago.raw.split('.').next().unwrap()),
        ),
    ];
    for command in [&["parks"][..], &["doctor"], &["status", "--for", "1s"]] {
        let start = |(listener, properties, _): &(&str, String, String)| {
            site.parkwatch(listener, properties).args(&["--preset", "lago"]).spawn(command)
        };
        let run = |fault| timed(|| start(fault).wait());
        let outcomes: Vec<_> = std::thread::scope(|scope| {
            let runs = faults.each_ref().map(|fault| scope.spawn(move || run(fault)));
            runs.map(|run| run.join().unwrap()).into()
        });
        for ((outcome, took), fault @ (.., message)) in outcomes.into_iter().zip(&faults) {
            // A busy machine only adds time, so one run within the limit shows that the timeouts keep it.
            let mut times = std::iter::once(took).chain((0..3).map(|_| {
                let (again, took) = run(fault);
                again.exits(3);
                took
            }));
            assert!(times.any(|took| took < GIVES_UP_WITHIN), "{command:?} took {took:?} to say {message:?}");
            // Among so many handshakes the broker's refusal may not come in time, so that case is tried again alone.
            let is_unanswered = outcome.stderr.contains("does not answer") && !outcome.stderr.contains(message);
            let outcome = keeps_the_password(if is_unanswered { start(fault).wait() } else { outcome }).exits(3);
            assert!(format!("{}{}", outcome.stdout, outcome.stderr).contains(message), "{command:?}: {outcome:?}");
        }
    }
}

#[test]
fn a_topic_that_may_be_described_but_not_read_is_denied() {
    let lago = lago::Pipeline::create(kafka());
    kafka().produce(&lago.dlq, [lago::Event::new("tx-1").park("build_enriched_event")]);
    kafka().allow("nobody", "Describe", "topic", &lago.dlq);
    let site = Site { lago, ..Site::create(kafka().create_ledger()) };
    let parkwatch = site.parkwatch("SASL_TLS_BROKERS", &scram("nobody")).args(&["--preset", "lago"]);
    let denied = format!("access to the topic `{}`", site.lago.dlq);
    parkwatch.run(&["doctor"]).exits(3).prints(&denied);
    parkwatch.run(&["parks"]).exits(3).warns(&denied);
}

#[test]
fn a_login_that_cannot_work_is_refused_before_it_connects() {
    let parkwatch =
        Parkwatch::new().args(&["-b", rig().var("CLOSED_ADDRESS"), "-X", &format!("sasl.password={}", password())]);
    let (watcher, stranger) = (rig().file("watcher.pem"), rig().file("stranger.key"));
    for (properties, message) in [
        ("sasl.usernme=me".to_owned(), "did you mean `sasl.username`?"),
        ("security.protocol=tls".into(), "is plaintext, ssl, sasl_plaintext or sasl_ssl"),
        ("security.protocol=sasl_ssl".into(), "needs `sasl.mechanism`"),
        ("security.protocol=sasl_ssl sasl.mechanism=PLAIN".into(), "needs `sasl.username`"),
        ("security.protocol=ssl ssl.ca.location=gone.pem".into(), "cannot read gone.pem"),
        ("ssl.truststore.location=ca.jks".into(), "export the CA as PEM"),
        (format!("security.protocol=ssl ssl.certificate.location={watcher} ssl.key.location={stranger}"), "mismatch"),
        (format!("sasl.jaas.config={}", password()), "cannot read `sasl.jaas.config`"),
    ] {
        let args: Vec<&str> = properties.split(' ').flat_map(|property| ["-X", property]).chain(["doctor"]).collect();
        keeps_the_password(parkwatch.run(&args)).exits(2).warns(message);
    }
}

#[test]
fn the_most_talkative_log_holds_no_password() {
    let site = Site::create(kafka().create_ledger());
    let plain = scram("nobody").replace("SCRAM-SHA-512", "PLAIN") + "debug = 'all'";
    let parkwatch = site.parkwatch("SASL_TLS_BROKERS", &plain);
    let mut terminal = parkwatch.terminal(&["--log-file", "log"], 200, 50);
    terminal.sees("q quit").press("L").sees("╭ Log").sees("is denied");
    assert_eq!(terminal.press("q").exit_code(), Some(0));
    let log = std::fs::read_to_string(parkwatch.home().join("log")).unwrap();
    assert!(log.contains("is denied") && !log.contains(password()));
    assert!(!String::from_utf8_lossy(&terminal.bytes()).contains(password()));
}

#[test]
fn the_manuals_acls_for_skipping_are_enough_and_less_is_refused_before_any_write() {
    let stuck = crate::skips::Stuck::new();
    let cluster = format!("[clusters.main]\nbrokers = '{}'\n[clusters.main.properties]\n", rig().var("TLS_BROKERS"));
    let parkwatch =
        Parkwatch::with_profile(&format!("{cluster}{}[ledger]\ntopic = '{}'\n", certificate("replayer"), stuck.ledger));
    let grant = |with_group: bool| {
        allow("replayer", "skipping", |key| match key {
            "TOPIC" => vec![&stuck.topic],
            "--to" => vec![&stuck.dlt],
            "ledger.topic" => vec![&stuck.ledger],
            "--group" => Vec::from_iter(with_group.then_some(&stuck.group)),
            other => panic!("the manual's ACLs name an unknown key, {other}"),
        })
    };
    kafka().allow("replayer", "Describe", "group", &stuck.group);
    grant(false);
    stuck.start(&parkwatch, &["--yes"]).wait().exits(1).warns("grant this login Read on it");
    assert_eq!((stuck.state(), kafka().ends(&stuck.ledger)), ((1, 0), vec![0]));
    grant(true);
    stuck.start(&parkwatch, &["--yes"]).wait().exits(0);
    assert_eq!(stuck.state(), (2, 1));
}
