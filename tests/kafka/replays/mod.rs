//! Replays on Apache Kafka, judged by an independent reader of the target.

mod backfill;
mod canary;
mod control;
mod dropped;
mod edits;
mod error_codes;
mod faults;
mod generations;
mod guards;
mod identities;
mod other_senders;
mod outside;
mod plan;
mod soak;
mod staged;
mod upgrade;
mod values;
mod warehouse;

use std::collections::BTreeMap;

use serde_json::Value;

use crate::support::lago::Generation::{AfterReprocess, BeforeReprocess, Reprocess};
use crate::support::lago::{self, Event};
use crate::support::{Kafka, Parkwatch, Rec, Running, StandIn, kafka, wait_until};

const START: [&str; 3] = ["replay", "start", "--yes"];
/// A lease that tests can wait out.
const SHORT_LEASE: &str = "lease = '3s'";

/// A Lago pipeline with a ledger of its own.
struct Site {
    lago: lago::Pipeline,
    ledger: String,
    parkwatch: Parkwatch,
}

impl Site {
    /// `settings` are the lines of the `[replay]` table.
    fn new(settings: &str) -> Self {
        Self::on(kafka(), settings)
    }

    fn on(kafka: &Kafka, settings: &str) -> Self {
        let (lago, ledger) = (lago::Pipeline::create(kafka), kafka.create_ledger());
        let parkwatch = Parkwatch::with_profile(&format!("{}\n[replay]\n{settings}\n", lago.profile(&ledger)));
        Self { lago, ledger, parkwatch }
    }

    fn park(&self, count: usize) -> Vec<Event> {
        let events = events(count);
        self.lago.kafka.produce(&self.lago.dlq, events.iter().map(|event| event.park("build_enriched_event")));
        events
    }

    fn start(&self, flags: &[&str]) -> Running {
        self.parkwatch.spawn(&[&START[..], flags].concat())
    }

    fn on_target(&self) -> i64 {
        self.lago.kafka.ends(&self.lago.raw).iter().sum()
    }

    fn await_target(&self, records: i64) {
        wait_until("records on the target", || self.on_target() >= records);
    }

    /// How many records the enriched, the expanded and the in-advance topic have. A missing topic has none.
    fn outputs(&self) -> [i64; 3] {
        let lago::Pipeline { kafka, enriched, expanded, in_advance, .. } = &self.lago;
        [enriched, expanded, in_advance].map(|topic| kafka.ends(topic).iter().sum())
    }

    /// What parkwatch sent to the raw topic.
    fn sent(&self) -> Vec<Rec> {
        let mut records = self.lago.kafka.read_all(&self.lago.raw);
        records.retain(|record| record.header_text("parkwatch-run").is_some());
        records
    }

    /// How many of `events` were never sent, and how many records are too many.
    fn lost_and_doubled(&self, events: &[Event]) -> (usize, usize) {
        let mut copies: BTreeMap<String, usize> = BTreeMap::new();
        self.sent().iter().for_each(|record| *copies.entry(transaction(record)).or_default() += 1);
        let found = events.iter().filter(|event| copies.contains_key(&event.transaction)).count();
        (events.len() - found, copies.values().sum::<usize>() - found)
    }

    fn run(&self) -> Value {
        latest_run(&self.parkwatch)
    }

    fn id(&self) -> String {
        self.run()["id"].as_str().unwrap().to_owned()
    }

    fn waiting(&self) -> Value {
        self.parkwatch.json(&["parks"])["waiting"].clone()
    }

    /// A processor that does with each event what `process` says: it gives the records and their topics.
    fn processor(&self, process: impl Fn(&lago::Pipeline, &Rec) -> Vec<(String, Rec)> + Send + 'static) -> StandIn {
        let lago = self.lago.clone();
        StandIn::start(&self.lago.kafka, &self.lago.group, &self.lago.raw, move |kafka, batch| {
            let mut outputs: BTreeMap<String, Vec<Rec>> = BTreeMap::new();
            batch
                .iter()
                .flat_map(|record| process(&lago, record))
                .for_each(|(topic, record)| outputs.entry(topic).or_default().push(record));
            outputs.into_iter().for_each(|(topic, records)| drop(kafka.produce(&topic, records)));
            true
        })
    }
}

fn events(count: usize) -> Vec<Event> {
    (0..count).map(|n| Event { subscription: format!("sub-{}", n % 7), ..Event::new(format!("tx-{n}")) }).collect()
}

/// Events of one of the stand-in's metrics, with the property `n` at 5. Their ids start with its code.
fn events_of(code: &str, count: usize) -> Vec<Event> {
    let of_code = |(n, event)| Event {
        transaction: format!("{code}-{n}"),
        code: code.into(),
        properties: r#"{"region":"eu","n":5}"#.into(),
        ..event
    };
    (0..).zip(events(count)).map(of_code).collect()
}

/// An event as Lago's own reprocess sends it.
fn flagged(event: &Event) -> Rec {
    Rec::new(event.raw().text().replace("false}", r#"true,"reprocess":true}"#))
}

fn transaction(record: &Rec) -> String {
    record.json()["transaction_id"].as_str().unwrap().to_owned()
}

fn number(record: &Rec) -> usize {
    transaction(record)[3..].parse().unwrap()
}

fn enrich(lago: &lago::Pipeline, record: &Rec) -> Vec<(String, Rec)> {
    vec![(lago.enriched.clone(), lago::enriched(&record.json()))]
}

fn park_again(lago: &lago::Pipeline, record: &Rec) -> Vec<(String, Rec)> {
    vec![(lago.dlq.clone(), lago::park(record.text(), "fetch_subscription", "timeout", crate::support::now_ms()))]
}

fn latest_run(parkwatch: &Parkwatch) -> Value {
    let runs = parkwatch.json(&["replay", "list"])["runs"].as_array().unwrap().clone();
    runs.into_iter().rev().max_by_key(|run| run["planned_at"].as_str().map(String::from)).expect("no run")
}

/// The named fields of a run, as a line that a test can compare whole.
fn fields(run: &Value, names: &str) -> String {
    names.split(' ').map(|name| run[name].to_string().replace('"', "")).collect::<Vec<_>>().join(" ")
}

/// How many parks or events the first plan leaves out, by reason.
fn left_out(report: &Value) -> BTreeMap<String, u64> {
    let mut reasons = BTreeMap::new();
    for left in report["plans"][0]["left_out"].as_array().unwrap() {
        *reasons.entry(left["reason"].as_str().unwrap().to_owned()).or_default() += left["count"].as_u64().unwrap();
    }
    reasons
}

fn reasons<const N: usize>(counts: [(&str, u64); N]) -> BTreeMap<String, u64> {
    counts.map(|(reason, count)| (reason.to_owned(), count)).into()
}
