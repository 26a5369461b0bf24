//! Lago's records as its API and events processor write them, and a pipeline under names of its own.

mod go;
mod processor;

use serde_json::{Value, json};

use super::{Kafka, Rec, StandIn, now_ms, unique, utc};

pub use processor::{Generation, Processor};

#[derive(Clone, Debug)]
pub struct Event {
    pub organization: String,
    pub subscription: String,
    pub transaction: String,
    pub code: String,
    /// JSON text: seconds as a number or a string, or RFC 3339.
    pub timestamp: String,
    /// JSON text.
    pub properties: String,
}

impl Event {
    pub fn new(transaction: impl Into<String>) -> Self {
        Self {
            organization: "org-1".into(),
            subscription: "sub-1".into(),
            transaction: transaction.into(),
            code: "api_calls".into(),
            timestamp: r#""1772700000.123""#.into(),
            // A big integer, a trailing zero and unsorted keys: whatever parses and prints this changes it.
            properties: r#"{"region":"eu","id":1669859068457630240,"amount":1.10}"#.into(),
        }
    }

    pub fn raw_key(&self) -> String {
        format!("{}-{}", self.organization, self.subscription)
    }

    fn identity(&self) -> String {
        let [organization, subscription, transaction, code] =
            [&self.organization, &self.subscription, &self.transaction, &self.code].map(|text| json!(text));
        format!(
            r#""organization_id":{organization},"external_subscription_id":{subscription},"transaction_id":{transaction},"code":{code},"timestamp":{},"properties":{}"#,
            self.timestamp, self.properties
        )
    }

    /// As Lago's API writes it to the raw topic.
    pub fn raw(&self) -> Rec {
        let rest = r#""external_customer_id":"cus-1","precise_total_amount_cents":"0.0","ingested_at":"2026-03-05T08:40:00.456","source":"http_ruby","source_metadata":{"api_post_processed":false}"#;
        Rec::new(format!("{{{},{rest}}}", self.identity())).key(self.raw_key())
    }

    /// As a connector writes it: with no `source`, so that the processor evaluates its metric's expression.
    pub fn connector_raw(&self) -> Rec {
        Rec::new(format!(r#"{{{},"ingested_at":1772700000}}"#, self.identity())).key(self.raw_key())
    }

    /// The `event` of its parks: the bytes that a replay must send.
    pub fn parked_bytes(&self) -> String {
        let rest = r#""precise_total_amount_cents":"0.0","source_metadata":null,"ingested_at":"2026-03-05T08:40:00""#;
        format!("{{{},{rest}}}", self.identity())
    }

    /// Parked just now with this `error_code`.
    pub fn park(&self, error_code: &str) -> Rec {
        park(&self.parked_bytes(), error_code, "strconv.ParseFloat: invalid syntax", now_ms())
    }

    pub fn enriched(&self) -> Rec {
        enriched(&self.raw().json())
    }
}

/// A park of `event`, which is JSON text.
pub fn park(event: &str, error_code: &str, initial_error: &str, failed_at_ms: i64) -> Rec {
    Rec::new(format!(
        r#"{{"event":{event},"initial_error_message":{},"error_message":"Error while converting event to enriched event","error_code":{},"failed_at":"{}"}}"#,
        json!(initial_error),
        json!(error_code),
        utc(failed_at_ms, "%Y-%m-%dT%H:%M:%S%.9fZ"),
    ))
    .at(failed_at_ms)
}

fn output(raw: &Value, more: Value) -> Rec {
    let mut value = more;
    for field in ["organization_id", "external_subscription_id", "transaction_id", "code", "properties"] {
        value[field] = raw[field].clone();
    }
    value["timestamp"] = json!(go::seconds(&raw["timestamp"]).unwrap());
    let key = format!("{}-{}", raw["organization_id"].as_str().unwrap(), raw["transaction_id"].as_str().unwrap());
    Rec::new(value.to_string()).key(key)
}

/// The enriched record of a raw event.
pub fn enriched(raw: &Value) -> Rec {
    output(raw, json!({"value": "1"}))
}

/// The expanded record of a raw event for one charge.
pub fn expanded(raw: &Value, charge: &str, grouped_by: Value) -> Rec {
    let more = json!({
        "value": "1", "subscription_id": "lago-sub-1", "charge_id": charge, "charge_filter_id": "", "grouped_by": grouped_by
    });
    output(raw, more)
}

/// Lago's five topics, and a group that has committed on the raw one.
#[derive(Clone)]
pub struct Pipeline {
    pub kafka: Kafka,
    pub raw: String,
    pub enriched: String,
    pub expanded: String,
    pub in_advance: String,
    pub dlq: String,
    pub group: String,
}

impl Pipeline {
    /// The raw topic has three partitions, and the others one.
    pub fn create(kafka: &Kafka) -> Self {
        let prefix = unique("lago");
        let topic = |name: &str, partitions| {
            let name = format!("{prefix}.{name}");
            kafka.create_topic(&name, partitions);
            name
        };
        let raw = topic("events-raw", 3);
        let group = format!("lago_dev_{raw}");
        kafka.commit_ends(&group, &raw);
        let (enriched, expanded) = (topic("events_enriched", 1), topic("events_enriched_expanded", 1));
        let (in_advance, dlq) = (topic("events_charged_in_advance", 1), topic("events_dead_letter", 1));
        Self { kafka: kafka.clone(), raw, enriched, expanded, in_advance, dlq, group }
    }

    /// The profile's `[pipelines.lago]` table. More keys can be appended.
    pub fn table(&self) -> String {
        let Self { raw, enriched, expanded, dlq, group, .. } = self;
        format!(
            "[pipelines.lago]\npreset = 'lago'\ntopic = '{raw}'\ngroup = '{group}'\ndlq_topic = '{dlq}'\n\
             enriched_topic = '{enriched}'\nexpanded_topic = '{expanded}'\n"
        )
    }

    /// A whole profile, which ends in the pipeline's table.
    pub fn profile(&self, ledger: &str) -> String {
        self.kafka.profile(ledger) + &self.table()
    }

    /// A healthy processor of the generation that honours `reprocess`.
    pub fn processor(&self) -> StandIn {
        self.playing(Generation::Reprocess).start()
    }

    pub fn playing(&self, generation: Generation) -> Processor {
        Processor::new(self, generation)
    }
}
