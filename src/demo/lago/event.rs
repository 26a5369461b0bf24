//! A billing event in each form that Lago writes it, and the topics that hold them, by their default names.

use serde_json::{Value, json};

use crate::demo::broker::DemoRecord;
use crate::demo::clock::utc;

pub const RAW: &str = "events-raw";
pub const ENRICHED: &str = "events_enriched";
pub const EXPANDED: &str = "events_enriched_expanded";
pub const DEAD_LETTERS: &str = "events_dead_letter";
pub const PARTITIONS: i32 = 2;

pub const ORGANIZATIONS: [&str; 5] = ["org-acme", "org-birch", "org-cobalt", "org-dune", "org-ember"];
const CODES: [&str; 6] = ["api_calls", "api_calls", "api_calls", "tokens", "tokens", "seats"];
const REGIONS: [&str; 3] = ["eu", "us", "apac"];

pub struct DemoEvent {
    pub organization: String,
    subscription: String,
    transaction: String,
    code: String,
    region: String,
    pub at_ms: i64,
    /// Whether its sender writes `timestamp` in ISO 8601 rather than in seconds.
    pub iso: bool,
}

impl DemoEvent {
    /// The same number always gives the same event.
    pub fn numbered(number: u64, at_ms: i64) -> Self {
        let mut random = fastrand::Rng::with_seed(number);
        let mut pick = |options: &[&str]| options[random.usize(..options.len())].to_owned();
        let organization = pick(&ORGANIZATIONS);
        Self {
            subscription: format!("{}-{}", organization.replace("org-", "sub-"), pick(&["1", "2", "3"])),
            organization,
            transaction: format!("tx-{number:06}"),
            code: pick(&CODES),
            region: pick(&REGIONS),
            at_ms,
            iso: false,
        }
    }

    pub fn decode(raw: &Value) -> Option<Self> {
        let text = |field: &str| raw[field].as_str().map(str::to_owned);
        let timestamp = text("timestamp").unwrap_or_else(|| raw["timestamp"].to_string());
        let at_ms = match timestamp.parse::<f64>() {
            Ok(seconds) => (seconds * 1000.0).round() as i64,
            Err(_) => timestamp.parse::<jiff::Timestamp>().ok()?.as_millisecond(),
        };
        Some(Self {
            organization: text("organization_id")?,
            subscription: text("external_subscription_id")?,
            transaction: text("transaction_id")?,
            code: text("code")?,
            region: raw["properties"]["region"].as_str().unwrap_or_default().to_owned(),
            at_ms,
            iso: false,
        })
    }

    fn seconds(&self) -> String {
        format!("{}.{:03}", self.at_ms / 1000, self.at_ms % 1000)
    }

    pub fn timestamp_text(&self) -> String {
        if self.iso { utc(self.at_ms, "%Y-%m-%dT%H:%M:%S%.3fZ") } else { self.seconds() }
    }

    /// The members that every form opens with.
    fn members(&self) -> String {
        let [organization, subscription, transaction, code, region] =
            [&self.organization, &self.subscription, &self.transaction, &self.code, &self.region]
                .map(|text| json!(text));
        format!(
            r#""organization_id":{organization},"external_subscription_id":{subscription},"transaction_id":{transaction},"code":{code},"properties":{{"region":{region}}},"precise_total_amount_cents":"0.0""#
        )
    }

    fn raw_json(&self, ingested_ms: i64, metadata: &str) -> String {
        format!(
            r#"{{{},"timestamp":"{}","ingested_at":"{}","source":"http_ruby","source_metadata":{metadata}}}"#,
            self.members(),
            self.timestamp_text(),
            utc(ingested_ms, "%Y-%m-%dT%H:%M:%S%.3f"),
        )
    }

    fn first_json(&self) -> String {
        self.raw_json(self.at_ms, r#"{"api_post_processed":false}"#)
    }

    fn keyed(&self, key_suffix: &str, value: String, at_ms: i64) -> DemoRecord {
        let key = format!("{}-{key_suffix}", self.organization);
        let partition = key.bytes().map(i32::from).sum::<i32>() % PARTITIONS;
        DemoRecord { key: Some(key), value: value.into(), partition, at_ms, ..DemoRecord::default() }
    }

    pub fn raw(&self) -> DemoRecord {
        self.keyed(&self.subscription, self.first_json(), self.at_ms)
    }

    /// As Lago's own reprocess task sends it.
    pub fn reprocess(&self, now_ms: i64) -> DemoRecord {
        let value = self.raw_json(now_ms, r#"{"api_post_processed":true,"reprocess":true}"#);
        self.keyed(&self.subscription, value, now_ms)
    }

    fn output(&self, more: &str, now_ms: i64) -> DemoRecord {
        let value = format!(r#"{{{},"timestamp":{},"value":"1"{more}}}"#, self.members(), self.seconds());
        self.keyed(&self.transaction, value, now_ms)
    }

    pub fn enriched(&self, now_ms: i64) -> DemoRecord {
        self.output("", now_ms)
    }

    /// One record for each charge on the event's metric, which may be none.
    pub fn expanded(&self, grouped: bool, now_ms: i64) -> impl Iterator<Item = DemoRecord> {
        let charges: &[&str] = match self.code.as_str() {
            "api_calls" => &["charge-calls"],
            "tokens" => &["charge-tokens-in", "charge-tokens-out"],
            _ => &[],
        };
        let grouped_by = if grouped { json!({"region": self.region}) } else { json!({}) };
        let subscription = json!(format!("lago-{}", self.subscription));
        charges.iter().map(move |charge| {
            let more = format!(
                r#","subscription_id":{subscription},"charge_id":"{charge}","charge_filter_id":null,"grouped_by":{grouped_by}"#
            );
            DemoRecord { partition: 0, ..self.output(&more, now_ms) }
        })
    }

    pub fn park(&self, code: &str, message: &str, cause: &str) -> DemoRecord {
        let at_ms = self.at_ms + 40;
        let value = format!(
            r#"{{"event":{},"initial_error_message":{},"error_message":"{message}","error_code":"{code}","failed_at":"{}"}}"#,
            self.first_json(),
            json!(cause),
            utc(at_ms, "%Y-%m-%dT%H:%M:%S%.9fZ"),
        );
        DemoRecord { value: value.into(), at_ms, ..DemoRecord::default() }
    }
}
