//! The names of the consumer's metrics. A profile can override each under `[metrics.names]`.

use serde::Deserialize;

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct MetricNames {
    pub source: String,
    pub mismatch: String,
    pub parse_error: String,
    pub parks: String,
    pub park_failures: String,
    pub batch_failures: String,
    pub batch_ms_sum: String,
    pub batch_ms_count: String,
    pub replay_records: String,
    pub replay_invocations: String,
    pub start_time: String,
}

impl Default for MetricNames {
    fn default() -> Self {
        Self {
            source: "cdp_events_team_id_source".into(),
            mismatch: "cdp_events_team_id_header_mismatch".into(),
            parse_error: "cdp_function_parse_error".into(),
            parks: "cdp_dead_letter_messages_total".into(),
            park_failures: "cdp_dead_letter_produce_failures_total".into(),
            batch_failures: "cdp_dead_letter_batch_failures_total".into(),
            batch_ms_sum: "consumed_batch_duration_ms_sum".into(),
            batch_ms_count: "consumed_batch_duration_ms_count".into(),
            replay_records: "cdp_dlq_replay_records_total".into(),
            replay_invocations: "cdp_dlq_replay_invocations_total".into(),
            start_time: "process_start_time_seconds".into(),
        }
    }
}

/// The metrics that parkwatch reads.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Metric {
    Source,
    Mismatch,
    ParseError,
    Parks,
    ParkFailures,
    BatchFailures,
    BatchMs,
    Batches,
    ReplayRecords,
    ReplayInvocations,
    StartTime,
}

impl MetricNames {
    pub fn all(&self) -> [(&str, Metric); 11] {
        [
            (&self.source, Metric::Source),
            (&self.mismatch, Metric::Mismatch),
            (&self.parse_error, Metric::ParseError),
            (&self.parks, Metric::Parks),
            (&self.park_failures, Metric::ParkFailures),
            (&self.batch_failures, Metric::BatchFailures),
            (&self.batch_ms_sum, Metric::BatchMs),
            (&self.batch_ms_count, Metric::Batches),
            (&self.replay_records, Metric::ReplayRecords),
            (&self.replay_invocations, Metric::ReplayInvocations),
            (&self.start_time, Metric::StartTime),
        ]
    }

    pub fn find(&self, name: &[u8]) -> Option<Metric> {
        self.all().into_iter().find(|(known, _)| known.as_bytes() == name).map(|(_, metric)| metric)
    }
}

pub fn is_name_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b'_' || byte == b':'
}
