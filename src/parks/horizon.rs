//! Which parks a selection is bounded to: those that were on the topics at some moment, or those that were shown then.

use std::ops::Range;

use super::index::PartitionIndex;
use super::{Index, PipelineIndex};
use crate::pipeline::PipelineId;
use crate::runtime::prelude::*;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(super) struct PartitionBounds {
    /// The offsets that the selection may take.
    pub covered: Range<i64>,
    /// Where the partition ended.
    pub end: i64,
}

/// The bounds of every partition of each pipeline, with the epoch of its topic.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Horizon(pub(super) BTreeMap<PipelineId, (u32, BTreeMap<i32, PartitionBounds>)>);

impl Horizon {
    /// Takes in the parks that were on the topics but had not been read.
    pub fn include_unread(&mut self) {
        self.0.values_mut().flat_map(|(_, partitions)| partitions.values_mut()).for_each(|it| it.covered = 0..it.end);
    }

    /// Whether the pipeline's topic was made again, or read anew, since this was taken.
    pub(super) fn is_outdated(&self, pipeline: PipelineId, index: &PipelineIndex) -> bool {
        self.0.get(&pipeline).is_some_and(|(epoch, _)| *epoch != index.epoch)
    }

    /// Nothing is within the horizon of a pipeline, a topic or a partition that came later.
    pub(super) fn bounds(&self, pipeline: PipelineId, epoch: u32, partition: i32) -> PartitionBounds {
        let partitions = self.0.get(&pipeline).filter(|(then, _)| *then == epoch);
        partitions.and_then(|(_, partitions)| partitions.get(&partition).cloned()).unwrap_or_default()
    }
}

impl Index {
    /// Covers every park that is known to be on the topics.
    pub fn horizon(&self) -> Horizon {
        let mut horizon = self.horizon_of_read();
        horizon.include_unread();
        horizon
    }

    /// Covers the parks that have been read, and so can be shown.
    pub(super) fn horizon_of_read(&self) -> Horizon {
        let bounds =
            |it: &PartitionIndex| PartitionBounds { covered: it.lowest_read..it.next, end: it.end.max(it.next) };
        let partitions = |index: &PipelineIndex| index.partitions.iter().map(|(id, it)| (*id, bounds(it))).collect();
        Horizon(self.pipelines().map(|(pipeline, index)| (pipeline, (index.epoch, partitions(index)))).collect())
    }

    /// How many offsets of a pipeline are still to be read below `horizon`. `None` if the horizon is no measure of that,
    /// since the topic has been forgotten and is not known again yet, or is known again as another log.
    pub(super) fn short_of(&self, horizon: &Horizon, pipeline: PipelineId) -> Option<u64> {
        let (index, Some((_, goal))) = (self.of(pipeline), horizon.0.get(&pipeline)) else { return Some(0) };
        if horizon.is_outdated(pipeline, index) || (index.epoch > 0 && goal.is_empty()) {
            return None;
        }
        let left = |(id, it): (&i32, &PartitionIndex)| u64::try_from(it.end.min(goal.get(id)?.end) - it.next).ok();
        Some(index.older_unread() + index.partitions.iter().filter_map(left).sum::<u64>())
    }
}
