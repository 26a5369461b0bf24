//! Triage: `parks`, `tail`, export, and their views.

mod causes;
mod command;
mod held;
mod many;
mod newest_first;
mod search;
mod tail;
mod topics;
mod view;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;

use crate::support::lago::{self, Event};
use crate::support::{Kafka, Parkwatch, Rec, kafka, now_ms};

/// A Lago pipeline with an empty ledger. `more` goes at the end of its profile.
fn lago_with(more: &str) -> (lago::Pipeline, Parkwatch) {
    let pipeline = lago::Pipeline::create(kafka());
    let parkwatch = Parkwatch::with_profile(&(pipeline.profile(&kafka().create_ledger()) + more));
    (pipeline, parkwatch)
}

/// Two in three fail on a timestamp that each quotes, and the rest on a subscription, over five organizations.
fn lago_parks(numbers: std::ops::Range<u32>) -> impl Iterator<Item = Rec> {
    numbers.map(|n| {
        let event = Event { organization: format!("org-{}", n % 5), ..Event::new(format!("tx-{n}")) };
        let (code, error) = match n % 3 {
            0 => ("fetch_subscription", format!("subscription {n:08x}-7d52-4c1b-9d0e-5a6b7c8d9e0f not found")),
            _ => ("build_enriched_event", format!("strconv.ParseFloat: parsing \"{n}T\": invalid syntax")),
        };
        lago::park(&event.parked_bytes(), code, &error, now_ms() - 600_000 + i64::from(n))
    })
}

/// Every kind of record that has broken another tool.
fn odd_records() -> Vec<Rec> {
    let mut headers = Rec::new("{}").header("a", "1").header("a", "2").header(b"\xff\xfe", b"\x00\xc3");
    headers.headers.push((b"null".into(), None));
    vec![
        headers,
        Rec::new(b"\xff\x00binary").key(b"\xc3\x28"),
        Rec::default(),
        Rec::new("").key(""),
        Rec::new("[".repeat(10_000) + &"]".repeat(10_000)),
        Rec::new("\x1b]0;title\x07\x1b[2J\u{9b}31m\u{202e}").key("\x1b[31m").header("\x1b[5m", "\x1b[5m"),
        Rec::new(r#"{"z":1669859068457630240,"a":1.10}"#),
        Rec::new(format!("\"{}\"", "x".repeat(10_000_000))),
    ]
}

/// The key, value and headers of an exported line.
fn restored(line: &str) -> Rec {
    let bytes = |object: &Value, name: &str| {
        let encoded = object[format!("{name}_base64")].as_str().map(|text| BASE64_STANDARD.decode(text).unwrap());
        encoded.or(object[name].as_str().map(Vec::from))
    };
    let json: Value = serde_json::from_str(line).unwrap();
    let header = |header| (bytes(header, "name").unwrap(), bytes(header, "value"));
    let headers = json["headers"].as_array().unwrap().iter().map(header).collect();
    Rec { key: bytes(&json, "key"), value: bytes(&json, "value"), headers, ..Rec::default() }
}

/// A pipeline whose dead letters are the odd records, between two parks.
fn odd_pipeline() -> (lago::Pipeline, Parkwatch, Vec<Rec>) {
    let (pipeline, parkwatch) = lago_with("");
    kafka().delete_topic(&pipeline.dlq);
    kafka().create_topic_with(&pipeline.dlq, 1, &[("max.message.bytes", "16000000")]);
    let records: Vec<_> = lago_parks(0..1).chain(odd_records()).chain(lago_parks(1..2)).collect();
    kafka().produce(&pipeline.dlq, records.clone());
    (
        pipeline,
        parkwatch.args(&["--budget", "off"]),
        records.into_iter().map(|record| Rec { timestamp: None, ..record }).collect(),
    )
}

/// A client that has not cached a topic's old partitions.
fn fresh() -> Kafka {
    Kafka::connect(&kafka().brokers)
}

fn has_no_control(text: &str) -> bool {
    !text.chars().any(|c| (c.is_control() && c != '\n') || c == '\u{202e}')
}
