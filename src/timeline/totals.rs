//! What the parks of the period add up to, for one cause or for several.

use super::sentence::as_time;
use crate::pipeline::PipelineId;
use crate::runtime::prelude::*;

#[derive(Clone, Copy, Debug, Serialize)]
pub struct PeriodTotals {
    pub parks: u64,
    /// False if there may be more parks than were counted.
    pub all_counted: bool,
    pub waiting: Option<u64>,
    /// Those that a replay has taken, with no outcome so far.
    pub unsettled: Option<u64>,
    #[serde(serialize_with = "as_time")]
    pub first: Millis,
    #[serde(serialize_with = "as_time")]
    pub last: Millis,
}

impl PeriodTotals {
    pub(super) fn plus(self, other: Self) -> Self {
        let sum = |a: Option<u64>, b: Option<u64>| Some(a? + b?);
        Self {
            parks: self.parks + other.parks,
            all_counted: self.all_counted && other.all_counted,
            waiting: sum(self.waiting, other.waiting),
            unsettled: sum(self.unsettled, other.unsettled),
            first: self.first.min(other.first),
            last: self.last.max(other.last),
        }
    }
}

/// One cause in one pipeline.
#[derive(Clone, Debug, Serialize)]
pub struct CauseSummary {
    pub pipeline: Arc<str>,
    pub dlq_topic: Arc<str>,
    #[serde(rename = "reason")]
    pub cause: Arc<str>,
    #[serde(flatten)]
    pub totals: PeriodTotals,
    /// The first line of its first park's error, with nothing masked.
    pub example: Option<String>,
    #[serde(skip)]
    pub example_at: Option<(PipelineId, Position)>,
    #[serde(skip)]
    pub episodes_left_out: u64,
}
