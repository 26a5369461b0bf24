//! Adds parks to the index, and decides which of them stay listed once there are more than its limit.
//!
//! Pipelines share the limit equally, and what one does not need goes to the others. A pipeline that is over its share
//! spends half of it on its newest parks, which say what is going wrong. The other half goes to its oldest parks that
//! may need a replay, which retention deletes first. The parks in between are only counted.

use super::index::{PartitionIndex, entry};
use super::partition::CountedPark;
use super::tally::is_unsettled;
use super::{Decoded, Index, ParkEntry, PipelineIndex, Standings};
use crate::kafka::Span;
use crate::pipeline::PipelineId;
use crate::runtime::prelude::*;

/// Up to this many entries are searched for settled parks whenever new ones arrive. More are only as older ones do.
const CHEAP_TO_SEARCH: u64 = 10_000;

impl Index {
    /// Adds parks from the live end, in the order that they were read. One that is already in is ignored.
    pub(super) fn add(&mut self, id: PipelineId, parks: impl IntoIterator<Item = Decoded>, standings: &dyn Standings) {
        let Some(index) = self.pipelines.get_mut(&id) else { return };
        for park in parks {
            let partition = index.partitions.get_mut(&park.position.partition);
            let Some(partition) = partition.filter(|it| park.position.offset >= it.next) else { continue };
            partition.next = park.position.offset + 1;
            partition.newer.push_back(entry(&park, &mut index.names));
            index.names.shapes.parks += 1;
        }
        let thorough = (index.listed() <= CHEAP_TO_SEARCH).then_some(id);
        self.keep_to_limit(thorough, standings);
    }

    /// What `add_older` takes of a park. Its texts are added at once, so that little waits in memory.
    pub(super) fn entry_for(&mut self, id: PipelineId, park: &Decoded) -> Option<ParkEntry> {
        Some(entry(park, &mut self.pipelines.get_mut(&id)?.names))
    }

    /// Adds all of a pipeline's parks in `span`. They are ignored unless the span joins what has been read.
    pub(super) fn add_older(
        &mut self,
        id: PipelineId,
        span: Span,
        mut parks: Vec<ParkEntry>,
        standings: &dyn Standings,
    ) {
        let Some(index) = self.pipelines.get_mut(&id) else { return };
        let Some(partition) = index.partitions.get_mut(&span.partition) else { return };
        let unread = span.start.max(partition.start)..partition.low;
        if unread.is_empty() || span.end < unread.end {
            return;
        }
        parks.retain(|park| unread.contains(&park.position.offset));
        index.names.shapes.parks += parks.len() as u64;
        partition.add_older(unread.start, parks);
        self.keep_to_limit(Some(id), standings);
    }

    fn listed(&self) -> u64 {
        self.pipelines.values().map(PipelineIndex::listed).sum()
    }

    /// Whether enough places have come free to be worth reading a pipeline's unlisted parks again.
    pub(super) fn has_room_for_unlisted(&self, id: PipelineId) -> bool {
        let unlisted = self.of(id).unlisted();
        unlisted > 0 && self.limit.saturating_sub(self.listed()) >= unlisted.min(self.limit / 10).max(1)
    }

    /// The pipeline that is `thorough` looks at all its entries to choose those that go.
    fn keep_to_limit(&mut self, thorough: Option<PipelineId>, standings: &dyn Standings) {
        if self.listed() <= self.limit {
            return;
        }
        let shares = fair_shares(self.limit, &Vec::from_iter(self.pipelines.values().map(PipelineIndex::listed)));
        for ((id, index), share) in self.pipelines.iter_mut().zip(shares) {
            if index.listed() > share {
                index.shrink_to(share, *id, thorough == Some(*id), standings);
            }
        }
    }
}

/// Divides `limit` so that nobody gets more than they want, and nobody who wants more gets less than another, but for 1.
fn fair_shares(limit: u64, wants: &[u64]) -> Vec<u64> {
    let (mut shares, mut left) = (vec![0; wants.len()], limit);
    for (served, at) in (0..wants.len()).sorted_by_key(|at| wants[*at]).enumerate() {
        shares[at] = wants[at].min(left / (wants.len() - served) as u64);
        left -= shares[at];
    }
    shares
}

impl PipelineIndex {
    fn shrink_to(&mut self, share: u64, id: PipelineId, is_thorough: bool, standings: &dyn Standings) {
        self.mark_newest(share / 2, is_thorough);
        let mut gone = Vec::new();
        if is_thorough {
            let older = self.partitions.values().flat_map(|partition| &partition.older);
            let settled = older.filter(|entry| !is_unsettled(entry.state(id, self, standings)));
            let excess = (self.listed() - share) as usize;
            gone.extend(settled.take(excess).map(|entry| self.counted(entry, id, standings)));
            for partition in self.partitions.values_mut().filter(|_| !gone.is_empty()) {
                partition.older.retain(|entry| gone.binary_search_by_key(&entry.position, |it| it.position).is_err());
            }
        }
        for _ in share..self.listed() {
            let entry = self.with_latest_older().and_then(|partition| partition.older.pop_back());
            gone.extend(entry.map(|entry| self.counted(&entry, id, standings)));
        }
        for park in gone {
            let partition = self.partitions.get_mut(&park.position.partition);
            partition.into_iter().for_each(|partition| partition.count_unlisted(&park, standings.revision()));
        }
        self.partitions.values_mut().for_each(PartitionIndex::release_spare_memory);
    }

    /// Moves entries between each partition's `older` and `newer`, until the `newer` are the latest `wanted` of all.
    fn mark_newest(&mut self, wanted: u64, is_thorough: bool) {
        let mut newer: u64 = self.partitions.values().map(|partition| partition.newer.len() as u64).sum();
        // One partition's older parks can be read after another's that are older still.
        let earliest_newer = self.partitions.values().filter_map(|it| it.newer.front()).map(written_at).min();
        let is_misplaced = |entry: &ParkEntry| is_thorough && earliest_newer.is_some_and(|at| written_at(entry) > at);
        while let Some(partition) = self.with_latest_older()
            && let Some(entry) = partition.older.pop_back_if(|entry| newer < wanted || is_misplaced(entry))
        {
            partition.newer.push_front(entry);
            newer += 1;
        }
        for _ in wanted..newer {
            let with_newer = self.partitions.values_mut().filter(|partition| !partition.newer.is_empty());
            if let Some(partition) = with_newer.min_by_key(|partition| partition.newer.front().map(written_at)) {
                partition.older.extend(partition.newer.pop_front());
            }
        }
    }

    fn with_latest_older(&mut self) -> Option<&mut PartitionIndex> {
        self.partitions.values_mut().max_by_key(|partition| partition.older.back().map(written_at))
    }

    fn counted(&self, entry: &ParkEntry, id: PipelineId, standings: &dyn Standings) -> CountedPark {
        let (reason, state) = (entry.shape, entry.state(id, self, standings));
        CountedPark { position: entry.position, failed_at: entry.failed_at, reason, state }
    }
}

/// Orders the parks of different partitions.
fn written_at(entry: &ParkEntry) -> (Millis, i64) {
    (entry.position.timestamp, entry.position.offset)
}

#[cfg(test)]
mod tests;
