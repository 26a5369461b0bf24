//! Reads Lago's ClickHouse over HTTP. Every query is a GET, which the server runs read-only, and every value that a
//! user or a record gave is a query parameter.

use serde::de::DeserializeOwned;
use serde_json::value::RawValue;

use super::records::StoredEvent;
use crate::http::{self, Access, Http, HttpError, SocksProxy};
use crate::replay::Scope;
use crate::runtime::prelude::*;
use crate::runtime::{FilePath, Secret};

/// The most that one query may take.
pub const TIMEOUT: Duration = Duration::from_secs(120);
const MAX_REPLY: u64 = 256_000_000;

const IN_SCOPE: &str = "organization_id = {organization:String}
    AND (empty({subscriptions:Array(String)}) OR external_subscription_id IN {subscriptions:Array(String)})
    AND (empty({codes:Array(String)}) OR code IN {codes:Array(String)})
    AND timestamp >= fromUnixTimestamp64Milli({since:Int64}) AND timestamp < fromUnixTimestamp64Milli({until:Int64})";
/// The bounds of `DateTime64`.
const ALL_TIME: (Millis, Millis) = (-2_208_988_800_000, 9_214_646_400_000);
const KEY: &str = "external_subscription_id, code, transaction_id, toString(toUnixTimestamp64Milli(timestamp))";

/// Each table is paged in the order that it is stored in.
const RAW_ORDER: [&str; 4] = ["external_subscription_id", "code", "transaction_id", "timestamp"];
const ENRICHED_ORDER: [&str; 4] = ["code", "external_subscription_id", "timestamp", "transaction_id"];

#[derive(Clone, Debug, thiserror::Error)]
#[error("ClickHouse at {url}: {why}")]
pub struct ClickHouseError {
    url: String,
    why: String,
}

/// Where a backfill finds the events that Kafka no longer has.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ClickHouseSettings {
    pub url: url::Url,
    pub database: Option<String>,
    pub username: Option<String>,
    pub password: Option<Secret>,
    pub ca_file: Option<FilePath>,
    pub raw_table: Option<String>,
    pub enriched_table: Option<String>,
    pub expanded_table: Option<String>,
    #[serde(skip)]
    pub proxy: Option<SocksProxy>,
}

/// Which of a scope's rows a query is about.
#[derive(Clone, Copy)]
pub enum WhichRows<'a> {
    /// In the raw table's order.
    After(Option<&'a StoredEvent>),
    /// Those of the transactions from the first to the last, in the raw table's order.
    Between(&'a StoredEvent, &'a StoredEvent),
    Of(&'a [String]),
}

impl WhichRows<'_> {
    fn condition(self) -> (String, Parameters) {
        match self {
            Self::After(after) => (further(&RAW_ORDER, after), of_cursor(after)),
            Self::Of(transactions) => {
                ("transaction_id IN {transactions:Array(String)}".into(), vec![("transactions", list(transactions))])
            }
            Self::Between(first, last) => {
                let bound =
                    |row: &StoredEvent| list(&[&row.subscription, &row.code, &row.transaction].map(String::clone));
                let condition = "external_subscription_id BETWEEN {first:Array(String)}[1] AND {last:Array(String)}[1]
                    AND [external_subscription_id, code, transaction_id] BETWEEN {first:Array(String)} AND {last:Array(String)}";
                (condition.into(), vec![("first", bound(first)), ("last", bound(last))])
            }
        }
    }
}

type Result<T> = std::result::Result<T, ClickHouseError>;
type Rows = Result<Vec<StoredEvent>>;
type RowsWith<T> = Result<Vec<(StoredEvent, T)>>;
type PropertiesByEvent = HashMap<Identity, Box<RawValue>>;
type Parameters = Vec<(&'static str, String)>;

pub struct ClickHouse {
    http: Http,
    settings: ClickHouseSettings,
    raw: String,
    enriched: String,
    expanded: String,
}

/// One JSON document, so that a reply which fails part-way cannot parse, whatever its status said.
#[derive(Deserialize)]
struct ClickHouseReply<T> {
    data: Vec<T>,
    rows: usize,
    exception: Option<String>,
}

impl ClickHouse {
    pub fn new(settings: &ClickHouseSettings) -> Result<Self> {
        let username = settings.username.as_deref().or(settings.password.is_some().then_some("default"));
        let (password, ca_file) = (settings.password.as_ref(), settings.ca_file.as_deref());
        let access = Access { username, password, ca_file, proxy: settings.proxy.as_ref(), ..Access::default() };
        let http = Http::new(&access, TIMEOUT).map_err(|error| fault(settings, error))?;
        let raw = settings.raw_table.as_deref().unwrap_or("events_raw").into();
        let enriched = settings.enriched_table.as_deref().unwrap_or("events_enriched").into();
        let expanded = settings.expanded_table.as_deref().unwrap_or("events_enriched_expanded").into();
        Ok(Self { http, settings: settings.clone(), raw, enriched, expanded })
    }

    /// Reads a row of each table.
    pub async fn probe(&self) -> Result<String> {
        self.read_one(&self.raw).await?;
        self.read_one(&self.enriched).await?;
        let tables = match self.has_expanded_table().await? {
            true => "Lago's three tables",
            false => "Lago's raw and enriched tables. It has no expanded table, as is right for the newest Lago",
        };
        Ok(format!("{} answers, and has {tables}", http::shown(&self.settings.url)))
    }

    pub async fn has_expanded_table(&self) -> Result<bool> {
        match self.read_one(&self.expanded).await {
            Err(error) if error.why.ends_with("UNKNOWN_TABLE") => Ok(false),
            result => result.map(|()| true),
        }
    }

    async fn read_one(&self, table: &str) -> Result<()> {
        let name = text::clean(table);
        let row = self.query::<(u8,)>("SELECT 1 FROM {table:Identifier} LIMIT 1", of_table(table)).await;
        row.map(drop).map_err(|error| ClickHouseError { why: format!("reading `{name}`: {}", error.why), ..error })
    }

    /// A page of raw events, each in its latest version up to `ingested_until`. None only at the end.
    pub async fn events(&self, scope: &Scope, ingested_until: Millis, rows: WhichRows<'_>, whole: bool) -> Rows {
        let (rest, most) = match whole {
            true => ("external_customer_id, properties, toString(precise_total_amount_cents)", 5000),
            false => ("'', NULL, NULL", 50_000),
        };
        let (order, (further, bounds)) = (RAW_ORDER.join(", "), rows.condition());
        let sql = format!(
            "SELECT {KEY}, {rest} FROM {{table:Identifier}}
             WHERE {IN_SCOPE} AND ingested_at <= fromUnixTimestamp64Milli({{ingested:Int64}}) AND {further}
             ORDER BY {order}, ingested_at DESC LIMIT 1 BY {order} LIMIT {most}"
        );
        let table = vec![("table", self.raw.clone()), ("ingested", ingested_until.to_string())];
        let row = |(subscription, code, transaction, time, customer, properties, amount)| {
            let key = self.key(scope, [subscription, code, transaction, time])?;
            Ok(StoredEvent { customer, properties, amount, ..key })
        };
        self.query(&sql, [of_scope(scope), bounds, table].concat()).await?.into_iter().map(row).collect()
    }

    /// The next enriched events after `after`. None only at the end.
    pub async fn enriched_events(&self, scope: &Scope, after: Option<&StoredEvent>) -> Rows {
        let (order, further) = (ENRICHED_ORDER.join(", "), further(&ENRICHED_ORDER, after));
        let sql = format!(
            "SELECT {KEY} FROM {{table:Identifier}} WHERE {IN_SCOPE} AND {further} ORDER BY {order} LIMIT 50000"
        );
        let rows = self.query(&sql, [of_scope(scope), of_cursor(after), of_table(&self.enriched)].concat()).await?;
        rows.into_iter().map(|key| self.key(scope, key)).collect()
    }

    /// Some of the events that have an expanded row.
    pub async fn some_expanded(&self, scope: &Scope) -> Rows {
        let sql = format!("SELECT {KEY} FROM {{table:Identifier}} WHERE {IN_SCOPE} LIMIT 5000");
        let rows = self.query(&sql, [of_scope(scope), of_table(&self.expanded)].concat()).await?;
        rows.into_iter().map(|key| self.key(scope, key)).collect()
    }

    /// The properties of each event's latest enriched row, which hold the result of its metric's expression.
    pub async fn enriched_properties(&self, scope: &Scope, rows: WhichRows<'_>) -> Result<PropertiesByEvent> {
        let (order, (among, bounds)) = (ENRICHED_ORDER.join(", "), rows.condition());
        let sql = format!(
            "SELECT {KEY}, properties FROM {{table:Identifier}} WHERE {IN_SCOPE} AND {among}
             ORDER BY enriched_at DESC LIMIT 1 BY {order}"
        );
        let rows = self.query(&sql, [of_scope(scope), bounds, of_table(&self.enriched)].concat()).await?;
        let row = |(a, b, c, time, properties)| Ok((self.key(scope, [a, b, c, time])?.identity(), properties));
        rows.into_iter().map(row).collect()
    }

    /// The enriched rows of these transactions, each with the time at which it was enriched.
    pub async fn enriched_at(&self, scope: &Scope, transactions: &[String]) -> RowsWith<Millis> {
        let column = "toString(toUnixTimestamp64Milli(toDateTime64(enriched_at, 3)))";
        let rows = self.rows_with(column, &self.enriched, scope, transactions).await?;
        rows.into_iter().map(|(event, at)| Ok((event, self.number(&at)?))).collect()
    }

    /// The expanded rows of these transactions, each with its groups as JSON.
    pub async fn grouped_by(&self, scope: &Scope, transactions: &[String]) -> RowsWith<String> {
        self.rows_with("toJSONString(grouped_by)", &self.expanded, scope, transactions).await
    }

    async fn rows_with(&self, column: &str, table: &str, scope: &Scope, transactions: &[String]) -> RowsWith<String> {
        let (among, bounds) = WhichRows::Of(transactions).condition();
        let sql = format!("SELECT {KEY}, {column} FROM {{table:Identifier}} WHERE {IN_SCOPE} AND {among}");
        let rows = self.query(&sql, [of_scope(scope), bounds, of_table(table)].concat()).await?;
        rows.into_iter().map(|(a, b, c, time, value)| Ok((self.key(scope, [a, b, c, time])?, value))).collect()
    }

    /// For each of Lago's own subscription ids, the expanded rows beyond one for each event, charge and filter.
    pub async fn duplicates(&self, scope: &Scope) -> Result<Vec<(String, u64)>> {
        let sql = format!(
            "SELECT subscription_id, toString(count() - uniqExact(code, transaction_id, timestamp, charge_id, charge_filter_id))
             FROM {{table:Identifier}} WHERE {IN_SCOPE} GROUP BY subscription_id ORDER BY subscription_id"
        );
        let rows: Vec<(String, String)> =
            self.query(&sql, [of_scope(scope), of_table(&self.expanded)].concat()).await?;
        rows.into_iter().map(|(subscription, extra)| Ok((subscription, self.number(&extra)?))).collect()
    }

    /// Takes the columns of `KEY`.
    fn key(&self, scope: &Scope, [subscription, code, transaction, time]: [String; 4]) -> Result<StoredEvent> {
        let (tenant, time) = (scope.organization.clone(), self.number(&time)?);
        Ok(StoredEvent { tenant, subscription, code, transaction, time, ..StoredEvent::default() })
    }

    /// Numbers are asked for as text, since whether a 64-bit one is quoted depends on the server's version.
    fn number<T: std::str::FromStr>(&self, text: &str) -> Result<T> {
        text.parse().map_err(|_| fault(&self.settings, "a number in the reply cannot be read"))
    }

    async fn query<T: DeserializeOwned>(&self, sql: &str, parameters: Parameters) -> Result<Vec<T>> {
        let mut url = self.settings.url.clone();
        url.query_pairs_mut()
            .append_pair("query", &format!("{sql} FORMAT JSONCompact"))
            .extend_pairs(self.settings.database.iter().map(|database| ("database", database)))
            .extend_pairs(parameters.iter().map(|(name, value)| (format!("param_{name}"), value)));
        let body = async { self.http.send(self.http.get(url)).await?.bytes(MAX_REPLY).await };
        let body = body.await.map_err(|error| match error {
            HttpError::Status { code, body, .. } if body.contains("DB::Exception") => {
                fault(&self.settings, format!("HTTP {code}: {}", exception(&body)))
            }
            error => fault(&self.settings, error),
        })?;
        match serde_json::from_slice::<ClickHouseReply<T>>(&body) {
            Ok(ClickHouseReply { data, rows, exception: None }) if rows == data.len() => Ok(data),
            _ => {
                let end = String::from_utf8_lossy(&body[body.len().saturating_sub(2000)..]);
                let why = if end.contains("DB::Exception") { exception(&end) } else { "it is not whole".into() };
                Err(fault(&self.settings, format!("the reply failed part-way: {why}")))
            }
        }
    }
}

/// The server's name for the error. Its message may quote rows, and a pause's reason goes into the ledger.
fn exception(text: &str) -> String {
    let is_name = |word: &&str| word.len() > 3 && word.bytes().all(|byte| byte.is_ascii_uppercase() || byte == b'_');
    let from = text.rfind("DB::Exception").unwrap_or(0);
    text[from..].split(['(', ')']).rfind(is_name).unwrap_or("DB::Exception").to_owned()
}

fn fault(settings: &ClickHouseSettings, why: impl std::fmt::Display) -> ClickHouseError {
    ClickHouseError { url: http::shown(&settings.url), why: text::clean(&why.to_string()).into_owned() }
}

/// The rows after a cursor, spelt out because a comparison of tuples does not use the primary key.
fn further(order: &[&str], after: Option<&StoredEvent>) -> String {
    let bound = |column: &str| match column {
        "timestamp" => "fromUnixTimestamp64Milli({after_timestamp:Int64})".to_owned(),
        column => format!("{{after_{column}:String}}"),
    };
    let step = |rest: String, column: &&str| format!("({column} > {0} OR ({column} = {0} AND {rest}))", bound(column));
    if after.is_some() { order.iter().rev().fold("0".into(), step) } else { "1".into() }
}

fn of_cursor(after: Option<&StoredEvent>) -> Parameters {
    let Some(after) = after else { return Vec::new() };
    vec![
        ("after_external_subscription_id", escaped(&after.subscription)),
        ("after_code", escaped(&after.code)),
        ("after_transaction_id", escaped(&after.transaction)),
        ("after_timestamp", after.time.to_string()),
    ]
}

fn of_scope(scope: &Scope) -> Parameters {
    let time = |bound: Option<Millis>, otherwise| {
        bound.map_or(otherwise, |time| time.clamp(ALL_TIME.0, ALL_TIME.1)).to_string()
    };
    vec![
        ("organization", escaped(&scope.organization)),
        ("subscriptions", list(&scope.subscriptions)),
        ("codes", list(&scope.codes)),
        ("since", time(scope.since, ALL_TIME.0)),
        ("until", time(scope.until, ALL_TIME.1)),
    ]
}

/// The server reads a parameter as a field of tab-separated text.
fn escaped(value: &str) -> String {
    let escapes = [('\\', r"\\"), ('\'', r"\'"), ('\t', r"\t"), ('\n', r"\n"), ('\r', r"\r"), ('\0', r"\0")];
    escapes.into_iter().fold(value.to_owned(), |text, (plain, escape)| text.replace(plain, escape))
}

fn of_table(table: &str) -> Parameters {
    vec![("table", table.to_owned())]
}

fn list(values: &[String]) -> String {
    format!("[{}]", values.iter().map(|value| format!("'{}'", escaped(value))).join(","))
}
