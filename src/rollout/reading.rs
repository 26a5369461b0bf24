//! The metrics that are read, and what one pod said of them at one moment: enough to tell a restart or old code.

use std::cmp::Reverse;
use std::ops::{AddAssign, Index, IndexMut};

use super::share::Split;
use crate::runtime::prelude::*;

/// The consumer skips these events on purpose, so they are no sign of loss.
pub const SKIPPED_ON_PURPOSE: &str = "invalid_team_id";
/// Holds the count of every error text past the bound.
const OTHER_ERRORS: &str = "(other errors)";
pub const MAX_ERROR_TEXTS: usize = 100;
const MAX_ERROR_BYTES: usize = 300;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Counter {
    New,
    Old,
    Mismatch,
    /// Without those skipped on purpose.
    ParseErrors,
    Parks,
    ParseParks,
    ParkFailures,
    BatchFailures,
    BatchMs,
    Batches,
    Rebuilt,
    Unreplayable,
    FilteredOut,
    Invocations,
}

/// The counters that only a replay worker has.
pub const REPLAY_COUNTERS: [Counter; 4] =
    [Counter::Rebuilt, Counter::Unreplayable, Counter::FilteredOut, Counter::Invocations];
const COUNTERS: usize = Counter::Invocations as usize + 1;

/// A value, or an increase, of every counter.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Counters([f64; COUNTERS]);

impl Counters {
    pub fn consumed(&self) -> f64 {
        self[Counter::New] + self[Counter::Old]
    }

    pub fn scaled(&self, factor: f64) -> Self {
        Self(self.0.map(|value| value * factor))
    }

    pub fn any_below(&self, other: &Self) -> bool {
        self.0.iter().zip(other.0).any(|(value, other)| *value < other)
    }

    /// The increase from `before`, which must be no greater in any counter.
    pub fn since(&self, before: &Self) -> Self {
        Self(std::array::from_fn(|index| self.0[index] - before.0[index]))
    }
}

impl From<&Counters> for Split {
    fn from(counters: &Counters) -> Self {
        Self { new: counters[Counter::New], old: counters[Counter::Old], mismatch: counters[Counter::Mismatch] }
    }
}

impl Index<Counter> for Counters {
    type Output = f64;

    fn index(&self, counter: Counter) -> &f64 {
        &self.0[counter as usize]
    }
}

impl IndexMut<Counter> for Counters {
    fn index_mut(&mut self, counter: Counter) -> &mut f64 {
        &mut self.0[counter as usize]
    }
}

impl AddAssign for Counters {
    fn add_assign(&mut self, other: Self) {
        self.0.iter_mut().zip(other.0).for_each(|(value, more)| *value += more);
    }
}

/// Parse errors by their text. The label is unbounded, so this is bounded, and its total stays true.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct ErrorTexts(BTreeMap<String, u64>);

impl ErrorTexts {
    pub fn add(&mut self, text: &str, count: u64) {
        let text = &text[..text.floor_char_boundary(MAX_ERROR_BYTES)];
        let fits = self.0.len() < MAX_ERROR_TEXTS || self.0.contains_key(text);
        let total = self.0.entry(if fits { text } else { OTHER_ERRORS }.to_owned()).or_default();
        *total = total.saturating_add(count);
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, u64)> {
        self.0.iter().map(|(text, &count)| (text.as_str(), count))
    }

    /// The sum of several, listing the most frequent texts.
    pub fn sum<'a>(parts: impl Iterator<Item = &'a Self>) -> Self {
        let mut totals = BTreeMap::<&str, u64>::new();
        for (text, count) in parts.flat_map(Self::iter) {
            let total = totals.entry(text).or_default();
            *total = total.saturating_add(count);
        }
        let mut sum = Self::default();
        totals.into_iter().sorted_by_key(|&(_, count)| Reverse(count)).for_each(|(text, count)| sum.add(text, count));
        sum
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Reading {
    /// An absent counter is 0.
    pub counters: Counters,
    pub errors: ErrorTexts,
    /// Seconds since the epoch, on the pod's clock.
    pub started: Option<f64>,
    /// It has a series of the new form or of the old.
    pub reports: bool,
    /// It has the mismatch counter, which has no label and so shows from the start on the new code.
    pub new_code: bool,
    /// Its parse errors were not read, so they are unknown rather than 0.
    pub without_errors: bool,
}

/// Why a sample cannot be assigned to a counter. Leaving it out would make that counter read too low.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum LabelError {
    #[error("a counter lacks its `{0}` label")]
    Missing(&'static str),
    #[error("a counter's `source` is neither `header` nor `body`")]
    UnknownSource,
}

impl Reading {
    /// Takes in one sample. `label` looks up that sample's labels.
    pub fn add<'a>(
        &mut self,
        metric: Metric,
        label: impl Fn(&str) -> Option<&'a str>,
        value: f64,
    ) -> Result<(), LabelError> {
        let is_counted = value > 0.0;
        let counter = match (metric, label("source"), label("outcome")) {
            (Metric::StartTime, ..) => {
                self.started = Some(value);
                return Ok(());
            }
            (Metric::Source, Some("header"), _) => Counter::New,
            (Metric::Source, Some("body"), _) => Counter::Old,
            (Metric::ReplayRecords, _, Some("rebuilt")) => Counter::Rebuilt,
            (Metric::ReplayRecords, _, Some("unreplayable")) => Counter::Unreplayable,
            (Metric::ReplayRecords, _, Some("filtered_out")) => Counter::FilteredOut,
            (Metric::Source, Some(_), _) if is_counted => return Err(LabelError::UnknownSource),
            (Metric::Source, None, _) if is_counted => return Err(LabelError::Missing("source")),
            (Metric::ReplayRecords, _, None) if is_counted => return Err(LabelError::Missing("outcome")),
            (Metric::Parks, ..) if is_counted && label("step").is_none() => return Err(LabelError::Missing("step")),
            // The worker's outcomes overlap, so one that is not known takes nothing from the others.
            (Metric::Source | Metric::ReplayRecords, ..) => return Ok(()),
            (Metric::Mismatch, ..) => Counter::Mismatch,
            (Metric::ParseError, ..) => Counter::ParseErrors,
            (Metric::Parks, ..) => Counter::Parks,
            (Metric::ParkFailures, ..) => Counter::ParkFailures,
            (Metric::BatchFailures, ..) => Counter::BatchFailures,
            (Metric::BatchMsSum, ..) => Counter::BatchMs,
            (Metric::BatchMsCount, ..) => Counter::Batches,
            (Metric::ReplayInvocations, ..) => Counter::Invocations,
        };
        match counter {
            Counter::New | Counter::Old => self.reports = true,
            Counter::Mismatch => self.new_code = true,
            Counter::Parks if label("step") == Some("parse") => self.counters[Counter::ParseParks] += value,
            Counter::ParseErrors => {
                let text = label("error").unwrap_or_default();
                self.errors.add(text, value as u64);
                if text == SKIPPED_ON_PURPOSE {
                    return Ok(());
                }
            }
            _ => {}
        }
        self.counters[counter] += value;
        Ok(())
    }

    pub fn started_at(&self) -> Option<Millis> {
        self.started.map(|seconds| (seconds * 1000.0) as Millis)
    }

    /// Where either reading lacks its parse errors, makes them show no increase between the two.
    pub fn align_errors(&mut self, before: &mut Self) {
        if self.without_errors {
            self.counters[Counter::ParseErrors] = before.counters[Counter::ParseErrors];
            self.without_errors = before.without_errors;
        } else if before.without_errors {
            before.counters[Counter::ParseErrors] = self.counters[Counter::ParseErrors];
        }
    }

    pub fn is_replay_worker(&self) -> bool {
        !self.reports && REPLAY_COUNTERS.iter().any(|&counter| self.counters[counter] > 0.0)
    }
}

/// Whether a sample's value can be a count. NaN, infinities and negatives cannot.
pub fn is_count(value: f64) -> bool {
    (0.0..=u64::MAX as f64).contains(&value)
}

/// The metrics that parkwatch reads. Each is also a key of `[metrics.names]`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(field_identifier, rename_all = "snake_case")]
pub enum Metric {
    Source,
    Mismatch,
    ParseError,
    Parks,
    ParkFailures,
    BatchFailures,
    BatchMsSum,
    BatchMsCount,
    ReplayRecords,
    ReplayInvocations,
    StartTime,
}

/// The names of the consumer's metrics. A profile can override each.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(transparent)]
pub struct MetricNames(pub BTreeMap<Metric, String>);

impl MetricNames {
    /// These names, with `defaults` for the metrics that have none.
    pub fn or(self, defaults: &[(Metric, &str)]) -> Self {
        Self(defaults.iter().map(|&(metric, name)| (metric, name.to_owned())).chain(self.0).collect())
    }

    pub fn get(&self, metric: Metric) -> &str {
        self.0.get(&metric).map_or("", String::as_str)
    }

    pub fn find(&self, name: &[u8]) -> Option<Metric> {
        self.0.iter().find(|(_, known)| known.as_bytes() == name).map(|(metric, _)| *metric)
    }
}

pub fn is_name_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b'_' || byte == b':'
}
