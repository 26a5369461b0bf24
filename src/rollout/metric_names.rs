//! The names of the consumer's metrics. A profile can override each under `[metrics.names]`.

use crate::runtime::prelude::*;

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
