//! ClickHouse's engine behind `tests/rig/clickhouse.py`, for one test.

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};

use super::broker::rig_script;
use super::{Rec, lago, rig, utc};

/// Its users are `default`, without a password, and the read-only `reader`, with the rig's. Ends when dropped.
pub struct ClickHouse {
    child: Child,
    pub url: String,
}

impl ClickHouse {
    pub fn start() -> Self {
        let mut python = Command::new(format!("{}/venv/bin/python", rig().var("CACHE")));
        let mut child =
            python.arg(rig_script("clickhouse.py")).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let url = BufReader::new(child.stdout.take().unwrap()).lines().next().expect("ClickHouse did not start");
        Self { child, url: url.unwrap() }
    }

    /// Creates Lago's three tables in the `default` database.
    pub fn with_lago_tables() -> Self {
        let clickhouse = Self::start();
        for statement in std::fs::read_to_string(rig_script("lago.sql")).unwrap().trim().split_terminator(';') {
            clickhouse.sql(statement);
        }
        clickhouse
    }

    /// Fills Lago's raw and enriched tables anew from its topics, as its materialized views do.
    pub fn consume(&self, lago: &lago::Pipeline) {
        let text = |field: &str| format!("JSONExtractString(json, '{field}')");
        let [organization, customer, subscription, transaction, code] =
            ["organization_id", "external_customer_id", "external_subscription_id", "transaction_id", "code"].map(text);
        let time = r#"toDateTime64(trim(BOTH '"' FROM simpleJSONExtractRaw(json, 'timestamp')), 3)"#;
        let properties = "JSONExtract(json, 'properties', 'Map(String, String)')";
        let raw = format!(
            "{organization}, {customer}, {subscription}, {transaction}, {time}, {code}, {properties}, NULL, at"
        );
        let enriched = format!("{organization}, {subscription}, {code}, {time}, {transaction}, at, {properties}");
        for (table, topic, columns) in [("events_raw", &lago.raw, raw), ("events_enriched", &lago.enriched, enriched)] {
            let row = |record: &Rec| {
                let json = record.text().replace('\\', r"\\").replace('\'', r"\'");
                format!("('{json}', '{}')", utc(record.timestamp.unwrap(), "%F %T%.3f"))
            };
            let rows: Vec<String> = lago.kafka.read_all(topic).iter().map(row).collect();
            self.sql(&format!("TRUNCATE TABLE {table}"));
            if !rows.is_empty() {
                let rows = format!("values('json String, at DateTime64(3, \\'UTC\\')', {})", rows.join(", "));
                self.sql(&format!("INSERT INTO {table} SELECT {columns} FROM {rows}"));
            }
        }
    }

    /// The status and body of a POST to `path`.
    pub fn post(&self, path: &str, body: &str) -> reqwest::Result<(u16, String)> {
        tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(async {
            let client = reqwest::Client::builder().no_proxy().build()?;
            let reply = client.post(format!("{}{path}", self.url)).body(body.to_owned()).send().await?;
            Ok((reply.status().as_u16(), reply.text().await?))
        })
    }

    #[track_caller]
    pub fn sql(&self, sql: &str) -> String {
        let (status, body) = self.post("/", sql).unwrap();
        assert_eq!(status, 200, "{body}");
        body
    }

    /// Lets `skip` replies pass, and ends the next after `rows` rows: `tagged`, `json`, `text` or `cut`.
    pub fn fail_part_way(&self, style: &str, skip: usize, rows: usize) {
        self.post(&format!("/rig/fail?style={style}&skip={skip}&rows={rows}"), "").unwrap();
    }

    /// Each query so far: `query`, `user` and the URL's parameters.
    pub fn queries(&self) -> Vec<serde_json::Value> {
        serde_json::from_str(&self.post("/rig/queries", "").unwrap().1).unwrap()
    }
}

impl Drop for ClickHouse {
    fn drop(&mut self) {
        // `wait` closes its input, which ends it.
        self.child.wait().unwrap();
    }
}
