//! Avro, Protobuf and JSON Schema, on records that Confluent's Python serializers wrote.

mod apicurio;
mod edits;
mod failures;
mod logins;
mod parks;
mod reading;
mod registry;
mod written;

use serde_json::Value;

use crate::support::{Outcome, Parkwatch, Rec, kafka, unique};

/// The first of the orders, as parkwatch is to show it.
const ORDER: &str = r#"{"id":1669859068457630240,"account":"acme","note":"rush","total":-12345678901234567890.10,"placed":"2026-03-05T08:40:00.123Z","due":"1969-12-31","cutoff":"17:30:00.00025","ref":"00000000-0000-0000-0000-000000000007","state":"PAID","items":[{"sku":"a","weight":1.5},{"sku":"b","weight":"NaN"}],"gift":{"sku":"g","weight":0.1},"tags":{"z":true,"a":false},"blob":"/wA="}"#;

fn topic_with(records: impl IntoIterator<Item = Rec>) -> String {
    let topic = unique("schemas");
    kafka().create_topic(&topic, 1);
    kafka().produce(&topic, records);
    topic
}

/// With no profile.
fn parkwatch(args: &[&str]) -> Parkwatch {
    Parkwatch::new().args(&["-b", &kafka().brokers]).args(args)
}

/// All of a topic as JSON lines, through a filter unless that is empty.
#[track_caller]
fn tail(parkwatch: &Parkwatch, topic: &str, filter: &str) -> Outcome {
    let args = ["tail", topic, "--from", "start", "--json", "--filter", filter];
    parkwatch.run(&args[..if filter.is_empty() { 5 } else { 7 }]).exits(0)
}

fn lines(outcome: &Outcome) -> Vec<Value> {
    outcome.stdout.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

fn offsets(outcome: &Outcome) -> Vec<i64> {
    lines(outcome).iter().map(|line| line["offset"].as_i64().unwrap()).collect()
}

/// A body after Confluent's prefix.
fn framed(id: i32, body: &[u8]) -> Rec {
    Rec::new([&[0][..], &id.to_be_bytes(), body].concat())
}
