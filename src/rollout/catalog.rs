//! Which metrics the pods have, from one pod's page now and then: for picking a signal, and for near names.

use super::series::MetricSignal;
use crate::runtime::prelude::*;

const MOST_METRICS: usize = 5000;
const MOST_LABELS: usize = 24;
/// A label with more values than this names no kind of outcome, so its values are not offered.
const FEW_VALUES: usize = 12;
const LONGEST_TEXT: usize = 200;
/// What a client library or Prometheus itself adds. It says nothing of which program a pod runs.
const GENERIC: [&str; 3] = ["process_", "nodejs_", "scrape_"];

#[derive(Clone, Debug, Default)]
struct CatalogEntry {
    /// By its `# TYPE` line, which Prometheus does not pass on.
    is_counter: Option<bool>,
    /// Each label's values, up to one more than a few.
    labels: BTreeMap<String, BTreeSet<String>>,
}

#[derive(Clone, Debug, Default)]
pub struct MetricCatalog(BTreeMap<String, CatalogEntry>);

/// A signal that the pods' metrics allow.
pub struct SignalChoice {
    pub signal: MetricSignal,
    /// Short enough for a list.
    pub name: String,
    pub what: &'static str,
}

impl MetricCatalog {
    fn entry(&mut self, metric: &str) -> Option<&mut CatalogEntry> {
        let fits = self.0.contains_key(metric) || (self.0.len() < MOST_METRICS && metric.len() <= LONGEST_TEXT);
        fits.then(|| self.0.entry(metric.to_owned()).or_default())
    }

    pub fn declare(&mut self, metric: &str, kind: &str) {
        if let ("counter" | "gauge", Some(entry)) = (kind, self.entry(metric)) {
            entry.is_counter = Some(kind == "counter");
        }
    }

    pub fn add<'a>(&mut self, metric: &str, labels: impl Iterator<Item = (&'a str, &'a str)>) {
        let Some(entry) = self.entry(metric) else { return };
        for (label, value) in labels.filter(|(label, value)| label.len().max(value.len()) <= LONGEST_TEXT) {
            if entry.labels.len() < MOST_LABELS || entry.labels.contains_key(label) {
                let values = entry.labels.entry(label.to_owned()).or_default();
                values.extend((values.len() <= FEW_VALUES).then(|| value.to_owned()));
            }
        }
    }

    /// Takes in one pod's. A label with one value there may only name that pod, so its value is not kept.
    pub fn merge(&mut self, page: Self) {
        for (metric, found) in page.0 {
            let Some(entry) = self.entry(&metric) else { continue };
            entry.is_counter = found.is_counter.or(entry.is_counter);
            for (label, values) in found.labels {
                if entry.labels.len() < MOST_LABELS || entry.labels.contains_key(&label) {
                    let known = entry.labels.entry(label).or_default();
                    let room = if values.len() > 1 { (FEW_VALUES + 1).saturating_sub(known.len()) } else { 0 };
                    known.extend(Vec::from_iter(values.difference(known).take(room).cloned()));
                }
            }
        }
    }

    pub fn metrics(&self) -> impl Iterator<Item = &str> {
        self.0.keys().map(String::as_str)
    }

    pub fn labels(&self, metric: &str) -> impl Iterator<Item = &str> {
        self.0.get(metric).into_iter().flat_map(|entry| entry.labels.keys()).map(String::as_str)
    }

    /// Whether the pods have metrics of their own, and none of them starts with one of `prefixes`.
    pub fn is_of_another_program(&self, prefixes: &[&str]) -> bool {
        let starts = |metric: &str, prefixes: &[&str]| prefixes.iter().any(|prefix| metric.starts_with(prefix));
        self.metrics().any(|metric| metric != "up" && !starts(metric, &GENERIC))
            && !self.metrics().any(|metric| starts(metric, prefixes))
    }

    /// Each histogram's mean, each counter's rate, and the share of each of a counter's few kinds.
    pub fn choices(&self) -> Vec<SignalChoice> {
        let mut choices = Vec::new();
        let mut offer = |text: String, name: &str, what| {
            choices.extend(text.parse().map(|signal| SignalChoice { signal, name: name.to_owned(), what }));
        };
        for (metric, entry) in &self.0 {
            if let Some(name) = metric.strip_suffix("_sum").filter(|name| self.0.contains_key(&format!("{name}_count")))
            {
                offer(format!("mean({name})"), name, "mean");
            } else if entry.is_counter.unwrap_or(metric.ends_with("_total") || metric.ends_with("_count")) {
                offer(format!("rate({metric})"), metric, "per second");
                for (label, values) in entry.labels.iter().filter(|(_, values)| values.len() <= FEW_VALUES) {
                    for value in values {
                        let value = value.replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n");
                        let part = format!("{metric}{{{label}=\"{value}\"}}");
                        offer(format!("{part} / {metric}"), &part, "share of all");
                    }
                }
            }
        }
        choices
    }
}
