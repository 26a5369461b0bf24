//! `[metrics]`: where the consumer's pods are, how to log in, and what the verdict asks for.

use bytesize::ByteSize;
use url::Url;

use super::reading::{MetricNames, is_name_byte};
use super::series::{LABEL_MATCHER, MetricSignal, SeriesSelector};
use crate::http::{ExtraHeaders, SocksProxy};
use crate::runtime::prelude::*;
use crate::runtime::{FilePath, LONGEST_WINDOW, Secret};

pub const MOST_PODS: usize = 2000;
pub const MOST_SIGNALS: usize = 20;

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Metrics {
    pub urls: Vec<Endpoint>,
    pub prometheus: Option<Endpoint>,
    pub selector: Option<Selector>,
    /// The label that tells one pod from another in Prometheus.
    pub pod_label: String,
    /// The replay worker is usually scaled to zero, so these being down is no fault.
    pub worker_urls: Vec<Endpoint>,
    pub worker_selector: Option<Selector>,
    #[serde(with = "humantime_serde")]
    pub interval: Duration,
    #[serde(with = "humantime_serde")]
    pub timeout: Duration,
    #[serde(deserialize_with = "size")]
    pub max_size: ByteSize,
    pub bearer: Option<Secret>,
    pub username: Option<String>,
    pub password: Option<Secret>,
    pub ca_file: Option<FilePath>,
    /// Sent with each request, such as Mimir's `X-Scope-OrgID`.
    pub headers: ExtraHeaders,
    #[serde(skip)]
    pub proxy: Option<SocksProxy>,
    #[serde(with = "humantime_serde")]
    pub window: Duration,
    /// The percentage of the group's advance that the counters may leave unexplained.
    pub tolerance: Option<f64>,
    /// The profile's own. `Scrapers::start` is given the rest.
    pub names: MetricNames,
    /// A pod that has such a series runs the new code. Without it, start times tell.
    pub new_pods: Option<SeriesSelector>,
    /// What a process counts this soon after its start is left out of the signals.
    #[serde(with = "humantime_serde")]
    pub warm_up: Duration,
    /// By name.
    pub signals: BTreeMap<String, MetricSignal>,
}

impl Default for Metrics {
    fn default() -> Self {
        Self {
            urls: Vec::new(),
            prometheus: None,
            selector: None,
            pod_label: "instance".into(),
            worker_urls: Vec::new(),
            worker_selector: None,
            interval: Duration::from_secs(5),
            timeout: Duration::from_secs(4),
            max_size: ByteSize::mib(16),
            bearer: None,
            username: None,
            password: None,
            ca_file: None,
            headers: ExtraHeaders::default(),
            proxy: None,
            window: Duration::from_secs(15 * 60),
            tolerance: None,
            names: MetricNames::default(),
            new_pods: None,
            warm_up: Duration::from_secs(15),
            signals: BTreeMap::new(),
        }
    }
}

impl Metrics {
    pub fn is_set(&self) -> bool {
        !self.urls.is_empty() || self.prometheus.is_some()
    }

    /// Checks what no single key can get wrong by itself.
    pub fn check(&self) -> Result<(), &'static str> {
        let is_name = |name: &str| !name.is_empty() && name.bytes().all(is_name_byte);
        let selects = self.selector.is_some() || self.worker_selector.is_some();
        let logs_in = self.bearer.is_some() || self.username.is_some();
        let needs_selector =
            "prometheus needs a selector, such as 'job=\"events\"': other deployments share these counters";
        let faults = [
            (self.prometheus.is_some() && !self.urls.is_empty(), "give urls or prometheus, not both"),
            (self.prometheus.is_some() && self.selector.is_none(), needs_selector),
            (self.prometheus.is_none() && selects, "a selector needs prometheus, the server's URL"),
            (self.prometheus.as_ref().is_some_and(|server| server.by_dns), "prometheus takes a URL without dns+"),
            (self.urls.len().max(self.worker_urls.len()) > MOST_PODS, "at most 2,000 pods can be scraped"),
            (self.interval < Duration::from_millis(100), "interval must be at least 100ms"),
            (self.interval.max(self.timeout) > LONGEST_WINDOW, "interval and timeout must be at most 1h"),
            (self.signals.len() > MOST_SIGNALS, "at most 20 signals can be watched"),
            (self.warm_up > LONGEST_WINDOW, "warm_up must be at most 1h"),
            (self.timeout.is_zero(), "timeout must be more than 0s"),
            (!(1..=LONGEST_WINDOW.as_secs()).contains(&self.window.as_secs()), "window must be from 1s to 1h"),
            (!(0.0..=50.0).contains(&self.tolerance.unwrap_or_default()), "tolerance is a percentage from 0 to 50"),
            (logs_in && self.headers.contains("authorization"), "give an Authorization header or a login, not both"),
            (!is_name(&self.pod_label), "pod_label must be the name of a label"),
            (!self.names.0.values().all(|name| is_name(name)), "names may hold only letters, digits, _ and :"),
        ];
        faults.iter().find(|(wrong, _)| *wrong).map_or(Ok(()), |(_, fault)| Err(fault))
    }

    /// `--metrics` takes the place of the profile's pods. A login or a header meant for Prometheus is not sent to them.
    pub fn with_flags(self, urls: &[String]) -> Result<Self> {
        if urls.is_empty() {
            return Ok(self);
        }
        let fault = |why| anyhow!("--metrics: {why}");
        let urls = urls.iter().cloned().map(Endpoint::try_from).collect::<Result<_, _>>().map_err(fault)?;
        let base = match self.prometheus {
            Some(_) => Self { bearer: None, username: None, password: None, headers: ExtraHeaders::default(), ..self },
            None => self,
        };
        let metrics = Self { urls, prometheus: None, selector: None, worker_selector: None, ..base };
        metrics.check().map(|()| metrics).map_err(fault)
    }

    /// Each `--metrics-header` is added, or replaces the profile's of that name.
    pub fn with_headers(mut self, pairs: &[String]) -> Result<Self> {
        let added = pairs.iter().try_for_each(|pair| self.headers.set_pair(pair));
        added.and_then(|()| Ok(self.check()?)).map_err(|why| anyhow!("--metrics-header: {why}"))?;
        Ok(self)
    }
}

fn size<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<ByteSize, D::Error> {
    let text = String::deserialize(deserializer)?;
    text.parse().map_err(|_| serde::de::Error::custom("expected a size such as \"16MiB\""))
}

/// An HTTP URL. With `dns+` before it, every address of its host is a pod.
#[derive(Clone, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub struct Endpoint {
    pub url: Url,
    pub by_dns: bool,
}

impl std::fmt::Debug for Endpoint {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.url.origin().ascii_serialization())
    }
}

impl TryFrom<String> for Endpoint {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let plain = text.trim().strip_prefix("dns+");
        match Url::parse(plain.unwrap_or(&text)) {
            Ok(url) if matches!(url.scheme(), "http" | "https") => Ok(Self { url, by_dns: plain.is_some() }),
            _ => Err("expected a URL such as http://pod:6738/_metrics, or dns+http://service:6738/_metrics"),
        }
    }
}

/// PromQL label matchers, without their braces.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub struct Selector(pub String);

impl TryFrom<String> for Selector {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let text = text.trim();
        let bare = text.strip_prefix('{').and_then(|text| text.strip_suffix('}')).unwrap_or(text);
        let bare = bare.trim().trim_end_matches(',');
        match regex::Regex::new(&format!("^{LABEL_MATCHER}(,{LABEL_MATCHER})*$")) {
            Ok(matchers) if matchers.is_match(bare) => Ok(Self(bare.to_owned())),
            _ => Err("expected label matchers with quoted values, such as 'job=\"events\",env=\"prod\"'"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(text: &str) -> Result<Metrics, String> {
        let metrics: Metrics = toml::from_str(text).map_err(|error| error.message().to_owned())?;
        Ok(metrics.check().map(|()| metrics)?)
    }

    #[test]
    fn a_selector_reads_with_or_without_braces() {
        for selector in [r#"job="a", env=~"p.*\"x""#, r#"{ job="a", env=~"p.*\"x", }"#] {
            let metrics = read(&format!("prometheus = 'http://p'\nselector = '{selector}'")).unwrap();
            assert_eq!(metrics.selector.unwrap().0, r#"job="a", env=~"p.*\"x""#);
        }
    }

    #[test]
    fn wrong_settings_say_what_is_expected() {
        for (text, fault) in [
            ("urls = ['pod:6738/_metrics']", "expected a URL"),
            ("prometheus = 'http://p'", "needs a selector"),
            ("prometheus = 'http://p'\nselector = 'job=a'", "quoted values"),
            ("prometheus = 'http://p'\nselector = 'a=\"b\"} or {c=\"d\"'", "quoted values"),
            ("window = '2h'", "from 1s to 1h"),
            ("max_size = 'big'", "a size such as"),
            ("names.source = 'a|b'", "only letters"),
            ("names.sauce = 'a'", "unknown field `sauce`, expected one of `source`, `mismatch`, `parse_error`"),
        ] {
            assert!(read(text).unwrap_err().contains(fault), "{text}");
        }
    }
}
