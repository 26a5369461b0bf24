//! A stand-in for Lago's events processor, in each of its three generations.
//!
//! An event's `code` chooses its metric. Each has one charge, grouped by `region`, unless the table says otherwise.
//!
//! | Code | Metric |
//! | --- | --- |
//! | `bytes` | The sum of the property `n` |
//! | `kilobytes` | The same, with the expression `event.properties.n * 1000`, which writes to `n` |
//! | `prepaid` | A count, paid in advance |
//! | `free` | A count without a charge |
//! | any other | A count |

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::{Pipeline, go, output, park};
use crate::support::{Rec, StandIn, now_ms};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Generation {
    /// Ignores `reprocess`, and writes `Failed to push to` with a capital.
    BeforeReprocess,
    Reprocess,
    /// Ignores `reprocess`, and writes no expanded record.
    AfterReprocess,
}

#[derive(Clone)]
pub struct Processor {
    lago: Pipeline,
    generation: Generation,
    failing: Option<&'static str>,
}

/// Records, each with its topic.
type Outputs<'a> = Vec<(&'a str, Rec)>;
/// A park's `error_code` and `initial_error_message`.
type Failure = (&'static str, String);

impl Processor {
    pub(super) fn new(lago: &Pipeline, generation: Generation) -> Self {
        Self { lago: lago.clone(), generation, failing: None }
    }

    /// Fails every event at the step of this `error_code`, or with `push` at its expanded record.
    pub fn failing(self, step: &'static str) -> Self {
        Self { failing: Some(step), ..self }
    }

    pub fn start(self) -> StandIn {
        let Pipeline { kafka, group, raw, .. } = self.lago.clone();
        StandIn::start(&kafka, &group, &raw, move |_, batch| {
            self.process(&batch);
            true
        })
    }

    /// Puts records on the raw topic, processes them and commits, while no processor is running.
    pub fn ingest(&self, records: impl IntoIterator<Item = Rec>) {
        let (Pipeline { kafka, group, raw, .. }, records) = (&self.lago, Vec::from_iter(records));
        kafka.produce(raw, records.clone());
        self.process(&records);
        kafka.commit_ends(group, raw);
    }

    fn process(&self, batch: &[Rec]) {
        let mut topics: BTreeMap<&str, Vec<Rec>> = BTreeMap::new();
        for record in batch {
            let Some(mut event) = self.decode(record) else { continue };
            let mut outputs = Outputs::new();
            if let Err((code, cause)) = self.enrich(&mut event, &mut outputs) {
                outputs.push((&self.lago.dlq, park(&event.to_string(), code, &cause, now_ms())));
            }
            outputs.into_iter().for_each(|(topic, output)| topics.entry(topic).or_default().push(output));
        }
        topics.into_iter().for_each(|(topic, records)| drop(self.lago.kafka.produce(topic, records)));
    }

    /// The event as the processor holds it, and so as it parks it.
    fn decode(&self, record: &Rec) -> Option<Value> {
        let raw = go::decode(record.value.as_ref()?)?;
        let mut event =
            json!({"properties": raw["properties"], "timestamp": raw["timestamp"], "source_metadata": null});
        let texts =
            ["organization_id", "external_subscription_id", "transaction_id", "code", "precise_total_amount_cents"];
        for field in texts {
            event[field] = if raw[field].is_null() { "" } else { raw[field].as_str()? }.into();
        }
        event["ingested_at"] = raw["ingested_at"].clone();
        if !raw["source"].is_null() {
            event["source"] = raw["source"].as_str()?.into();
        }
        if let Some(metadata) = raw["source_metadata"].as_object() {
            let known = ["api_post_processed"]
                .into_iter()
                .chain((self.generation == Generation::Reprocess).then_some("reprocess"));
            event["source_metadata"] = known.map(|flag| (flag, metadata.get(flag) == Some(&json!(true)))).collect();
        }
        Some(event)
    }

    fn step(&self, code: &'static str) -> Result<(), Failure> {
        if self.failing == Some(code) { Err((code, "context deadline exceeded".into())) } else { Ok(()) }
    }

    fn enrich<'a>(&'a self, event: &mut Value, outputs: &mut Outputs<'a>) -> Result<(), Failure> {
        go::seconds(&event["timestamp"])
            .ok_or(("build_enriched_event", "strconv.ParseFloat: invalid syntax".into()))?;
        self.step("fetch_billable_metric")?;
        let is_from_api = event["source"] == "http_ruby";
        if event["code"] == "kilobytes" && !is_from_api {
            let n = printed(&event["properties"]["n"]).parse::<f64>();
            let n = n.map_err(|_| ("evaluate_expression", "Failed to evaluate expr".into()))?;
            event["properties"]["n"] = (n * 1000.0).to_string().into();
        }
        let is_sum = event["code"] == "bytes" || event["code"] == "kilobytes";
        let value = if is_sum { printed(&event["properties"]["n"]) } else { "1".into() };
        self.step("fetch_subscription")?;

        let (is_partial, enriched) =
            (event["source_metadata"]["reprocess"] == true, output(event, json!({"value": value})));
        if !is_partial {
            outputs.push((&self.lago.enriched, enriched.clone()));
        }
        let mut pushed = Ok(());
        if self.failing == Some("push") {
            let failed = if self.generation == Generation::BeforeReprocess { "Failed" } else { "failed" };
            pushed = Err(("", format!("{failed} to push to {} topic", self.lago.expanded)));
        } else if self.generation != Generation::AfterReprocess && event["code"] != "free" {
            let charge = json!({
                "value": value, "subscription_id": "lago-sub-1", "charge_id": "charge-1", "charge_filter_id": "",
                "grouped_by": {"region": event["properties"]["region"].as_str().unwrap_or_default()},
            });
            outputs.push((&self.lago.expanded, output(event, charge)));
        }
        let is_post_processed = is_from_api && event["source_metadata"]["api_post_processed"] == true;
        if !is_partial && !is_post_processed {
            if self.generation == Generation::AfterReprocess {
                self.step("fetch_pay_in_advance_charge")?;
            }
            if event["code"] == "prepaid" {
                outputs.push((&self.lago.in_advance, enriched));
            }
            self.step("flag_subscription_refresh")?;
        }
        pushed
    }
}

/// As Go's `%v` prints a property.
fn printed(value: &Value) -> String {
    match value {
        Value::Null => "<nil>".into(),
        Value::String(text) => text.clone(),
        other => other.to_string(),
    }
}
