//! The fields that parks can be grouped by, and the name of one group.

use super::index::HOUR;
use super::names::{Symbol, TextColumn};
use super::{ParkEntry, PipelineIndex};
use crate::pipeline::PipelineId;
use crate::runtime::prelude::*;

/// The group of the parks past the index's limit, of which only the reason is known.
pub(super) const UNLISTED: i64 = i64::MIN;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, clap::ValueEnum)]
pub enum GroupBy {
    #[default]
    Reason,
    Step,
    #[value(aliases = ["team", "org"])]
    Tenant,
    #[value(alias = "metric")]
    Event,
    #[value(alias = "workflow")]
    Destination,
    Hour,
}

impl GroupBy {
    pub const ALL: [Self; 6] = [Self::Reason, Self::Step, Self::Tenant, Self::Event, Self::Destination, Self::Hour];

    pub fn name(self) -> &'static str {
        ["reason", "step", "tenant", "event", "destination", "hour"][self as usize]
    }

    pub(super) fn column(self) -> Option<TextColumn> {
        use TextColumn::{Destination, Event, Reason, Step, Tenant};
        [Reason, Step, Tenant, Event, Destination].get(self as usize).copied()
    }

    pub(super) fn id(self, entry: &ParkEntry) -> i64 {
        self.column().map_or_else(|| entry.failed_at.div_euclid(HOUR), |column| entry.symbol(column).into())
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct GroupKey {
    pub pipeline: PipelineId,
    pub by: GroupBy,
    pub label: Arc<str>,
    id: i64,
}

impl GroupKey {
    pub(super) fn new(pipeline: PipelineId, index: &PipelineIndex, by: GroupBy, id: i64) -> Self {
        let label = match by.column() {
            _ if id == UNLISTED => "(past the limit, not listed)".into(),
            Some(column) => index.names[column as usize].label(id as Symbol).clone(),
            None => text::time(id.saturating_mul(HOUR)).replace(":00:00Z", ":00Z").into(),
        };
        Self { pipeline, by, label, id }
    }

    pub(super) fn holds(&self, entry: &ParkEntry) -> bool {
        self.by.id(entry) == self.id
    }

    pub(super) fn may_hold_unlisted(&self, reason: Symbol) -> bool {
        self.by != GroupBy::Reason || self.id == i64::from(reason)
    }
}
