//! What is wanted of each pod's metrics, and what one scrape found of it, whether on a page or in Prometheus.

use super::catalog::MetricCatalog;
use super::reading::{LabelError, MetricNames, Reading, is_count};
use super::series::SeriesSelector;

#[derive(Clone, Debug, Default)]
pub struct WantedSeries {
    pub names: MetricNames,
    pub selectors: Vec<SeriesSelector>,
    /// The first selectors are this many pairs, each of a rollout's new and old series.
    pub pairs: usize,
}

impl WantedSeries {
    pub fn has(&self, metric: &[u8]) -> bool {
        self.names.find(metric).is_some() || self.selectors.iter().any(|it| it.metric.as_bytes() == metric)
    }
}

/// What one scrape has of one selector.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct SeriesFound {
    /// Over the series that match. It is NaN if any of their values is no count.
    pub sum: Option<f64>,
    /// Whether the metric has any series, matching or not.
    pub has_series: bool,
    pub is_declared: bool,
    pub is_gauge: bool,
    /// A bit for each label of the selector that some series of the metric has.
    pub labels: u32,
    /// Whether a series matches both this and the other selector of its pair.
    pub overlaps: bool,
    /// Of an old selector: whether a series that has counted something passes what the pair has in common, and neither.
    pub has_stray: bool,
}

#[derive(Clone, Debug, thiserror::Error)]
pub enum SampleError {
    #[error("a counter's value is no count")]
    NotACount,
    #[error(transparent)]
    Label(#[from] LabelError),
}

#[derive(Clone, Debug, Default)]
pub struct PodPage {
    /// The start time, and the team id's counters.
    pub reading: Reading,
    /// One for each selector.
    pub found: Vec<SeriesFound>,
    /// Only where it was asked for.
    pub catalog: Option<MetricCatalog>,
}

impl PodPage {
    pub fn new(wanted: &WantedSeries) -> Self {
        Self { found: vec![SeriesFound::default(); wanted.selectors.len()], ..Self::default() }
    }

    /// Takes in a `# TYPE` line, which a labelled counter has before its first series.
    pub fn declare(&mut self, wanted: &WantedSeries, metric: &str, kind: &str) {
        self.catalog.iter_mut().for_each(|catalog| catalog.declare(metric, kind));
        for (selector, found) in wanted.selectors.iter().zip(&mut self.found) {
            match (selector.metric.strip_prefix(metric), kind) {
                (Some(""), "counter" | "gauge") => (found.is_declared, found.is_gauge) = (true, kind == "gauge"),
                (Some("_total"), "counter") | (Some("_sum" | "_count"), "histogram" | "summary") => {
                    found.is_declared = true;
                }
                _ => {}
            }
        }
    }

    /// Takes in one sample. `label` looks up that sample's labels.
    pub fn add<'a>(
        &mut self,
        wanted: &WantedSeries,
        metric: &str,
        label: impl Fn(&str) -> Option<&'a str>,
        value: f64,
    ) -> Result<(), SampleError> {
        let mut last_match = None;
        for (at, (selector, found)) in wanted.selectors.iter().zip(&mut self.found).enumerate() {
            if selector.metric != metric {
                continue;
            }
            found.has_series = true;
            let has = |(bit, name)| u32::from(label(name).is_some_and(|value| !value.is_empty())) << bit;
            found.labels |= selector.labels().enumerate().map(has).sum::<u32>();
            if selector.matches(&label) {
                *found.sum.get_or_insert(0.0) += if is_count(value) { value } else { f64::NAN };
                found.overlaps |= at < 2 * wanted.pairs && last_match.replace(at / 2) == Some(at / 2);
            } else if at < 2 * wanted.pairs && at % 2 == 1 && last_match != Some(at / 2) {
                found.has_stray |= value > 0.0 && selector.matches_like(&wanted.selectors[at - 1], &label);
            }
        }
        match wanted.names.find(metric.as_bytes()) {
            Some(_) if !is_count(value) => Err(SampleError::NotACount),
            Some(metric) => Ok(self.reading.add(metric, label, value)?),
            None => Ok(()),
        }
    }
}
