//! Many pipelines on one cluster: what they cost, and that none spoils another.

use std::time::Duration;

use parkwatch::app::{App, Config, Options, Watch};
use parkwatch::parks::Selection;
use parkwatch::pipeline::Pipeline;
use parkwatch::runtime::Job;
use serde_json::Value;

use crate::support::{Parkwatch, Rec, ThreeBrokers, kafka, unique, wait_until};

fn table(name: &str, input: &str, dlq: &str) -> String {
    format!("[pipelines.{name}]\npreset = 'connect'\ntopic = '{input}'\ngroup = '{input}-group'\ndlq_topic = '{dlq}'\n")
}

/// The table of a pipeline with so many parks, whose group has read its input.
fn pipeline(name: &str, parks: usize) -> String {
    let [input, dlq] = ["input", "dlq"].map(unique);
    [&input, &dlq].into_iter().for_each(|topic| kafka().create_topic(topic, 1));
    kafka().produce(&dlq, vec![Rec::new("order"); parks]);
    kafka().commit(&format!("{input}-group"), &input, &[(0, 0)]);
    table(name, &input, &dlq)
}

fn start(tables: &str, watch: &Watch) -> App {
    let parkwatch = Parkwatch::with_profile(&(kafka().profile(&kafka().create_ledger()) + tables));
    let options = Options { config: Some(parkwatch.home().join("profile.toml")), ..Options::default() };
    App::start(Config::load(&options, None).unwrap(), watch).unwrap()
}

/// The dashboard's threads and descriptors once it has read everything. The least of many looks leaves out what passes.
fn cost(tables: &[String]) -> [usize; 2] {
    let parkwatch = Parkwatch::with_profile(&(kafka().profile(&kafka().create_ledger()) + &tables.concat()));
    let mut dashboard = parkwatch.terminal(&[], 200, 50);
    dashboard.sees(&format!("{} waiting", tables.len())).sees("kafka ok");
    let look = |folder| {
        std::thread::sleep(Duration::from_millis(250));
        std::fs::read_dir(format!("/proc/{}/{folder}", dashboard.pid())).unwrap().count()
    };
    ["task", "fd"].map(|folder| (0..20).map(|_| look(folder)).min().unwrap())
}

#[test]
fn threads_and_descriptors_do_not_grow_with_pipelines() {
    let tables = Vec::from_iter((0..60).map(|number| pipeline(&format!("p{number}"), 1)));
    let (few, many) = (cost(&tables[..2]), cost(&tables));
    // A few topics at a time may have a client to themselves, each with its threads, pipes and sockets.
    assert!(many[0] <= few[0] + 20 && many[1] <= few[1] + 30, "{few:?} for 2 pipelines, and {many:?} for 60");
}

#[test]
fn a_topic_that_has_been_quiet_among_many_still_shows_every_change() {
    let tables = String::from_iter((0..22).map(|number| pipeline(&format!("p{number}"), 2)));
    let app = start(&tables, &Watch { parks: true, ..Watch::default() });
    let counts =
        || Vec::from_iter(app.parks.summaries().iter().map(|it| it.is_current().then_some(it.summary.tally.count)));
    wait_until("every pipeline's parks", || counts() == [Some(2); 22]);
    // Long enough for them to be no longer followed.
    std::thread::sleep(Duration::from_secs(14));

    let [grown, recreated, expired] = [0, 1, 2].map(|at| app.pipelines().all()[at].dlq_topic.clone());
    kafka().produce(&grown, [Rec::new("order")]);
    kafka().delete_topic(&recreated);
    kafka().create_topic(&recreated, 1);
    super::fresh().produce(&recreated, vec![Rec::new("order"); 5]);
    kafka().expire(&expired, 0, 1);
    wait_until("the changes", || counts()[..4] == [3, 5, 1, 2].map(Some));
    app.stop();
}

#[test]
fn pipelines_that_share_a_dead_letter_topic_share_its_reader() {
    let dlq = unique("dlq");
    kafka().create_topic(&dlq, 1);
    let shared = |parks| {
        kafka().produce(&dlq, vec![Rec::new("order"); parks]);
        let table = |number| format!("[pipelines.p{number}]\npreset = 'connect'\ndlq_topic = '{dlq}'\n");
        cost(&Vec::from_iter((0..kafka().ends(&dlq)[0]).map(table)))
    };
    let (few, many) = (shared(2), shared(22));
    assert!(many[0] <= few[0] + 10 && many[1] <= few[1] + 10, "{few:?} for 2 pipelines, and {many:?} for 24");
}

#[test]
fn a_pipeline_that_is_added_while_watching_is_read() {
    let app = start(&pipeline("first", 2), &Watch { ledger: true, parks: true, lag: true, ..Watch::default() });
    let counts = || Vec::from_iter(app.snapshot().parks.iter().map(|it| (it.is_current(), it.summary.tally.count)));
    wait_until("the first pipeline's parks", || counts() == [(true, 2)]);
    let seen = app.parks.read(|index| index.bounded(&Selection::default()));

    let other = start(&pipeline("second", 3), &Watch::default());
    app.pipelines().add(&Pipeline::clone(&other.pipelines().all()[0]));
    let resolve = |selection| app.parks.resolve(selection, &Job::default(), |_| Some(())).unwrap().parks.len();
    assert_eq!([&Selection::default(), &seen].map(resolve), [5, 2]);
    wait_until("both pipelines' parks", || counts() == [(true, 2), (true, 3)]);
    let lags = || Vec::from_iter(app.snapshot().consumers.iter().map(|consumer| consumer.lag.lag));
    wait_until("both consumers", || lags() == [Some(0); 2]);
    [app, other].iter().for_each(App::stop);
}

#[test]
fn parks_that_were_not_watched_are_read_on_first_use() {
    let app = start(&pipeline("orders", 3), &Watch::default());
    assert!(app.snapshot().sources.is_empty());
    assert_eq!(app.parks.resolve(&Selection::default(), &Job::default(), |_| Some(())).unwrap().parks.len(), 3);
    app.stop();
}

#[test]
fn a_missing_topic_and_a_frozen_broker_spoil_only_their_own_pipelines() {
    let cluster = ThreeBrokers::take();
    let frozen = ThreeBrokers::BROKERS.into_iter().find(|broker| *broker != cluster.coordinator("any")).unwrap();
    let [ledger, sound, stuck, missing] = ["ledger", "sound", "stuck", "missing"].map(unique);
    for (topic, broker) in [(&ledger, frozen % 3 + 1), (&sound, frozen % 3 + 1), (&stuck, frozen)] {
        cluster.create_topic_on(topic, &[broker], &[("retention.ms", "-1"), ("min.insync.replicas", "1")]);
    }
    let table = |dlq: &String| format!("[pipelines.{dlq}]\npreset = 'connect'\ndlq_topic = '{dlq}'\n");
    let tables = [&sound, &stuck, &missing].map(table).concat();
    let parkwatch = Parkwatch::with_profile(&(cluster.kafka.profile(&ledger) + &tables));
    let options = Options { config: Some(parkwatch.home().join("profile.toml")), ..Options::default() };
    let app = App::start(Config::load(&options, None).unwrap(), &Watch { parks: true, ..Watch::default() }).unwrap();
    let state = |topic: &str| {
        let sources = app.snapshot().sources;
        serde_json::json!(sources.iter().find(|source| source.id.name == topic).map(|source| source.state))
    };
    let states = || [&sound, &stuck, &missing].map(|topic| state(topic));
    wait_until("every topic's first answer", || states() == ["ok", "ok", "down"].map(Value::from));

    cluster.freeze(frozen);
    for _ in 0..80 {
        assert_eq!(state(&sound), "ok");
        std::thread::sleep(Duration::from_millis(100));
    }
    assert_eq!(states(), ["ok", "down", "down"].map(Value::from));
    cluster.thaw(frozen);
    wait_until("the thawed topic", || state(&stuck) == "ok");
    app.stop();
}
