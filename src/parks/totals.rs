//! Groups while they are being counted, laid out for one quick pass over a million parks.

use std::ops::Range;

use super::group_key::{GroupPart, Grouping};
use super::names::{NONE, OTHER, Symbol};
use super::packed::PackedPark;
use super::{ParkCounts, PipelineIndex, Retention};
use crate::pipeline::{Hazard, PipelineId};
use crate::runtime::prelude::*;

pub(super) struct GroupTotals {
    /// One, until the groups of several pipelines are joined.
    pub parts: Vec<GroupPart>,
    pub label: Arc<str>,
    pub retention: Retention,
    pub expires: Option<Millis>,
    pub tally: ParkCounts,
    pub unlisted: u64,
    pub recent: u64,
    pub hazards: Option<(u64, &'static Hazard)>,
    /// Its part of the members, once they are sorted, and the tenants in that.
    pub members: Range<usize>,
    pub tenants: Option<u64>,
}

impl GroupTotals {
    fn new(grouping: &Grouping, index: &PipelineIndex, id: i64) -> Self {
        let (parts, label) = (vec![GroupPart { grouping: grouping.clone(), id }], grouping.label(index, id));
        let (tally, members, expires, hazards, tenants) = Default::default();
        Self {
            parts,
            label,
            retention: index.retention,
            expires,
            tally,
            members,
            unlisted: 0,
            recent: 0,
            hazards,
            tenants,
        }
    }

    /// The pipeline of its first part, and its number there.
    pub fn place(&self) -> (PipelineId, i64) {
        (self.parts[0].grouping.pipeline, self.parts[0].id)
    }
}

#[derive(Default)]
pub(super) struct AllGroupTotals {
    pub groups: Vec<GroupTotals>,
    slots: HashMap<(PipelineId, i64), u32>,
    /// The slots of recent ids, which spare most parks a hashing.
    cache: Vec<Option<((PipelineId, i64), u32)>>,
}

impl AllGroupTotals {
    pub fn slot(&mut self, grouping: &Grouping, index: &PipelineIndex, id: i64) -> u32 {
        self.cache.resize(4096, None);
        let (place, cached) = ((grouping.pipeline, id), &mut self.cache[id as usize % 4096]);
        if let Some((_, slot)) = cached.filter(|(recent, _)| *recent == place) {
            return slot;
        }
        let slot = *self.slots.entry(place).or_insert_with(|| {
            self.groups.push(GroupTotals::new(grouping, index, id));
            self.groups.len() as u32 - 1
        });
        *cached = Some((place, slot));
        slot
    }
}

pub fn tenants(members: &[PackedPark]) -> impl Iterator<Item = (Symbol, u64)> {
    members.chunk_by(|a, b| a.tenant() == b.tenant()).map(|run| (run[0].tenant(), run.len() as u64))
}

pub(super) fn count_tenants(groups: &mut [GroupTotals], members: &mut [PackedPark]) {
    members.sort_unstable_by_key(|member| member.order());
    let mut start = 0;
    for run in members.chunk_by(|a, b| a.slot() == b.slot()) {
        let group = &mut groups[run[0].slot()];
        let named = tenants(run).filter(|(tenant, _)| *tenant != NONE).count() as u64;
        let is_known = named > 0 && group.unlisted == 0 && tenants(run).all(|(tenant, _)| tenant != OTHER);
        (group.members, group.tenants) = (start..start + run.len(), is_known.then_some(named));
        start += run.len();
    }
}
