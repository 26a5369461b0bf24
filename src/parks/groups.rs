//! Parks grouped by one of their fields, with each group's counts, times, trend and tenants.

use std::cmp::Ordering;
use std::ops::Range;

use super::group_key::{GroupBy, GroupKey, Grouping, UNLISTED};
use super::index::HOUR;
use super::names::{OTHER, Symbol, TextColumn, TextPool};
use super::packed::PackedPark;
use super::totals::{AllGroupTotals, GroupTotals, count_tenants, tenants};
use super::{Index, ParkCounts, Pick, Reach, Retention, Selection, Standings, Unsettled};
use crate::pipeline::Hazard;
use crate::runtime::prelude::*;

/// The number of steps in a trend.
pub const TREND: usize = 48;
const TOP_TENANTS: usize = 8;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum GroupSort {
    #[default]
    Count,
    Waiting,
    Pipeline,
    Name,
    Tenants,
    First,
    Last,
    /// Most parks in the last 15 minutes first
    Trend,
    Expires,
}

/// The field to group by, the column to sort by, and whether that order is turned round.
pub type GroupOrder = (GroupBy, GroupSort, bool);

#[derive(Clone, Debug)]
pub struct ParkGroup {
    pub key: GroupKey,
    /// One, unless it is a cause that hits several.
    pub pipelines: Vec<Arc<str>>,
    pub tally: ParkCounts,
    /// The parks past the index's limit. They are in the tally, and not in the trend or the tenants.
    pub unlisted: u64,
    /// Of several pipelines, that of the one that loses a park first.
    pub retention: Retention,
    expires: Option<Millis>,
    /// Parks in each equal step of [`Groups::span`].
    pub trend: Vec<u32>,
    /// How many tenants its parks name. `None` if that cannot be told.
    pub tenants: Option<u64>,
    pub top_tenants: Vec<(Arc<str>, u64)>,
    /// How many parks a plan would leave out, and why the first of them.
    pub hazards: Option<(u64, &'static Hazard)>,
}

impl ParkGroup {
    pub fn key(&self) -> GroupKey {
        self.key.clone()
    }

    /// When retention may delete its oldest park that may need a replay.
    pub fn expires(&self) -> Option<Millis> {
        self.expires
    }

    /// Its pipeline's name, or how many it hits.
    pub fn pipeline_text(&self) -> String {
        match &self.pipelines[..] {
            [only] => only.to_string(),
            several => plural(several.len() as u64, "pipeline"),
        }
    }
}

#[derive(Clone, Debug)]
pub struct Groups {
    pub by: GroupBy,
    /// The first groups in the order that was asked for, and how many there are in all.
    pub list: Vec<ParkGroup>,
    pub count: usize,
    pub tally: ParkCounts,
    /// `None` while the ledger cannot be read, even if there are no parks.
    pub waiting: Option<u64>,
    pub span: Range<Millis>,
    pub reach: Reach,
}

impl Groups {
    /// `None` while the ledger cannot be read.
    pub fn unsettled(&self) -> Option<Unsettled> {
        self.waiting.and(self.tally.unsettled())
    }

    /// Whether a table of the groups needs a column for held parks.
    pub fn has_held(&self) -> bool {
        self.tally.held() > Some(0)
    }
}

impl Index {
    /// Groups the selection, and returns up to `most` groups. Parks past the limit count only where nothing narrows it.
    pub fn groups(
        &self,
        selection: &Selection,
        (by, sort, reversed): GroupOrder,
        most: usize,
        standings: &dyn Standings,
        now: Millis,
    ) -> Groups {
        let (mut totals, mut members) = (AllGroupTotals::default(), self.members.lock());
        members.clear();
        let mut current: Option<Grouping> = None;
        let reach = self.walk(selection, standings, |found| {
            current.take_if(|grouping| grouping.pipeline != found.pipeline);
            let grouping = current.get_or_insert_with(|| Grouping::new(found.pipeline, found.index, by));
            let (entry, slot) = (found.entry, totals.slot(grouping, found.index, grouping.id(found.entry)));
            let group = &mut totals.groups[slot as usize];
            group.tally.add(entry.failed_at, entry.position.timestamp, found.state);
            group.recent += u64::from(entry.failed_at > now - HOUR / 4);
            if let Some(hazard) = entry.hazard {
                group.hazards.get_or_insert((0, hazard)).0 += 1;
            }
            members.push(PackedPark::new(slot, entry.symbol(TextColumn::Tenant), now.saturating_sub(entry.failed_at)));
        });
        if selection.search.is_none() && selection.pick == Pick::All {
            self.add_unlisted(&mut totals, selection, by, standings.revision());
        }
        let (mut totals, mut joined_tenants) = (totals.groups, None);
        totals.iter_mut().for_each(|group| group.expires = group.retention.expiry_of(group.tally.oldest_unsettled));
        if by == GroupBy::Cause {
            totals = self.join_causes(totals, &mut members, joined_tenants.insert(TextPool::default()));
        }
        count_tenants(&mut totals, &mut members);
        let mut tally = ParkCounts::default();
        totals.iter().for_each(|group| tally.merge(&group.tally, true));
        totals.sort_by(|a, b| if reversed { self.order(by, sort, b, a) } else { self.order(by, sort, a, b) });
        let span = tally.first.clamp(now - 90 * 24 * HOUR, now - HOUR / 4)..now;
        let list = totals.iter().take(most).map(|group| {
            let own_tenants = &self.of(group.place().0).names[TextColumn::Tenant];
            self.group(
                group,
                by,
                &members[group.members.clone()],
                joined_tenants.as_ref().unwrap_or(own_tenants),
                &span,
            )
        });
        let waiting = standings.revision().and(tally.waiting());
        Groups { by, list: list.collect(), count: totals.len(), waiting, tally, span, reach }
    }

    fn add_unlisted(&self, totals: &mut AllGroupTotals, selection: &Selection, by: GroupBy, revision: Option<u64>) {
        for (pipeline, index) in self.pipelines().filter(|(pipeline, _)| selection.covers(*pipeline)) {
            let grouping = Grouping::new(pipeline, index, by);
            for (shape, tally, current) in index.unlisted_tallies(revision) {
                let slot = totals.slot(&grouping, index, grouping.id_of_unlisted(shape));
                let group = &mut totals.groups[slot as usize];
                group.tally.merge(tally, current);
                group.unlisted += tally.count;
            }
        }
    }

    fn order(&self, by: GroupBy, sort: GroupSort, a: &GroupTotals, b: &GroupTotals) -> Ordering {
        // Names that are numbers, as team ids are, go in the order of numbers.
        fn name(group: &GroupTotals) -> (Option<u64>, Option<&str>) {
            (group.label.parse().ok(), (group.place().1 != UNLISTED).then_some(&group.label))
        }
        let expiry = |group: &GroupTotals| group.expires.unwrap_or(Millis::MAX);
        let pipelines = |group: &GroupTotals| group.parts.iter().map(|part| part.grouping.pipeline).dedup().count();
        let first = match sort {
            GroupSort::Count => Ordering::Equal,
            GroupSort::Waiting => b.tally.waiting().cmp(&a.tally.waiting()),
            GroupSort::Pipeline if by == GroupBy::Cause => pipelines(b).cmp(&pipelines(a)),
            GroupSort::Pipeline => self.of(a.place().0).name.cmp(&self.of(b.place().0).name),
            GroupSort::Name => name(a).cmp(&name(b)),
            GroupSort::Tenants => b.tenants.cmp(&a.tenants),
            GroupSort::First => a.tally.first.cmp(&b.tally.first),
            GroupSort::Last => b.tally.last.cmp(&a.tally.last),
            GroupSort::Trend => b.recent.cmp(&a.recent),
            GroupSort::Expires => expiry(a).cmp(&expiry(b)),
        };
        first.then(b.tally.count.cmp(&a.tally.count)).then(a.place().cmp(&b.place()))
    }

    fn group(
        &self,
        group: &GroupTotals,
        by: GroupBy,
        members: &[PackedPark],
        names: &TextPool,
        span: &Range<Millis>,
    ) -> ParkGroup {
        let key = GroupKey { by, label: group.label.clone(), parts: group.parts.as_slice().into() };
        let mut trend = vec![0; TREND];
        let step = (span.end - span.start) / TREND as Millis;
        for failed_at in members.iter().map(|member| span.end - member.age()).filter(|at| *at >= span.start) {
            trend[(((failed_at - span.start) / step) as usize).min(TREND - 1)] += 1;
        }
        let mut top: Vec<_> = tenants(members).filter(|(tenant, _)| *tenant > OTHER).collect();
        top.sort_by_key(|(_, parks)| std::cmp::Reverse(*parks));
        let named = |&(tenant, parks): &(Symbol, u64)| (names.label(tenant).clone(), parks);
        ParkGroup {
            pipelines: key.pipelines().map(|pipeline| self.of(pipeline).name.clone()).collect(),
            key,
            tally: group.tally.clone(),
            unlisted: group.unlisted,
            retention: group.retention,
            expires: group.expires,
            trend,
            tenants: group.tenants,
            top_tenants: top.iter().take(TOP_TENANTS).map(named).collect(),
            hazards: group.hazards,
        }
    }
}
