//! Lag per group and partition: whether a consumer keeps up, how old its oldest unread record is, and when it will
//! have caught up.

mod partition;

use self::partition::PartitionHistory;
use super::figures::{Advance, GroupLag, LagState};
use crate::kafka::{Offsets, Span};
use crate::runtime::prelude::*;

pub use partition::{PartitionOffsets, UnreadRecords};

/// A little over the longest window that a verdict can ask about.
const KEPT_ADVANCE: Millis = 65 * 60_000;
/// A look at a few offsets is cheap, and only a look tells a transaction marker from a record.
const FEW_OFFSETS: i64 = 16;
/// A look at a backlog can fetch a whole batch, so after a first burst there is one every few seconds.
const PROBE_PACE: Millis = 3000;
const PROBE_BURST: Millis = 12;

/// A group's trend spans five minutes, in this many steps.
const TREND: usize = 60;
const TREND_STEP: Millis = 5000;
pub const TREND_SPAN: Millis = TREND as Millis * TREND_STEP;

/// Follows one group on one topic.
#[derive(Clone, Debug, Default)]
pub struct Lag {
    stall_after: Millis,
    partitions: BTreeMap<i32, PartitionHistory>,
    advanced: u64,
    /// `None` where no verdict will ask for it.
    advance: Option<Advance>,
    moved_at: Option<Millis>,
    read_at: Option<Millis>,
    /// The time that the looks at backlogs have used up.
    probed_until: Millis,
    /// The least lag in each step, which leaves out the sawtooth of commits.
    trend: BTreeMap<i64, u64>,
}

impl Lag {
    pub fn new(stall_after: Millis) -> Self {
        Self { advance: Some(Advance::default()), ..Self::without_advance(stall_after) }
    }

    /// Keeps no history of its commits, which is most of the memory of a busy group.
    pub fn without_advance(stall_after: Millis) -> Self {
        Self { stall_after, ..Self::default() }
    }

    /// As `observe`, for offsets as the cluster gives them.
    pub fn observe_spans(&mut self, at: Millis, commits: &Offsets, spans: &[Span]) {
        let offsets = spans.iter().map(|&Span { partition, start, end }| {
            (partition, PartitionOffsets { committed: commits.get(&partition).copied(), start, end })
        });
        self.observe(at, offsets.collect());
    }

    /// Takes in every partition's offsets. The commits must have been read before the ends.
    pub fn observe(&mut self, at: Millis, offsets: BTreeMap<i32, PartitionOffsets>) {
        self.partitions.retain(|id, _| offsets.contains_key(id));
        let before = self.advanced;
        for (id, offsets) in offsets {
            self.advanced += self.partitions.entry(id).or_default().observe(at, offsets);
        }
        let has_moved = self.advanced > before;
        self.moved_at = has_moved.then_some(at).or(self.moved_at);
        if let Some(Advance { since, moves }) = &mut self.advance {
            since.get_or_insert(at);
            moves.extend(has_moved.then_some((at, self.read_at.unwrap_or(at), self.advanced)));
            moves.drain(..moves.partition_point(|&(then, ..)| at - then > KEPT_ADVANCE));
        }
        self.read_at = Some(at);
        if let Some(lag) = self.partitions.values().map(PartitionHistory::lag).sum::<Option<u64>>() {
            self.trend.entry(at / TREND_STEP).and_modify(|least| *least = lag.min(*least)).or_insert(lag);
        }
        self.trend.retain(|step, _| at / TREND_STEP - step < TREND as i64);
    }

    /// The partitions whose unread records are worth a look now, each with the offsets to look between.
    pub fn probes(&mut self, now: Millis) -> Vec<(i32, std::ops::Range<i64>)> {
        let mut due: Vec<_> = self.partitions.iter().filter_map(|(&id, one)| Some((id, one.probe_due(now)?))).collect();
        due.sort_by_key(|(id, range)| (self.partitions[id].probed_at(), range.start - range.end));
        let (few, backlogs): (Vec<_>, _) = due.into_iter().partition(|(_, due)| due.end - due.start <= FEW_OFFSETS);
        self.probed_until = self.probed_until.max(now - PROBE_BURST * PROBE_PACE);
        let allowed = backlogs.len().min(((now - self.probed_until) / PROBE_PACE).max(0) as usize);
        self.probed_until += allowed as Millis * PROBE_PACE;
        few.into_iter().chain(backlogs.into_iter().take(allowed)).collect()
    }

    pub fn probed(&mut self, at: Millis, partition: i32, unread: UnreadRecords) {
        if let Some(partition) = self.partitions.get_mut(&partition) {
            partition.probed(at, unread);
        }
    }

    pub fn report(&self) -> GroupLag {
        let partitions: Vec<_> = self.partitions.iter().map(|(&id, one)| one.report(id, self.stall_after)).collect();
        let all = || partitions.iter();
        let committed = all().any(|partition| partition.committed.is_some());
        let state = match all().map(|partition| partition.state).max() {
            Some(_) if !committed => LagState::NoCommits,
            state => state.unwrap_or_default(),
        };
        let newest = self.read_at.unwrap_or_default() / TREND_STEP;
        let slowest = all().try_fold(0, |slowest, partition| Some(partition.catch_up_seconds?.max(slowest)));
        GroupLag {
            trend: (0..TREND as i64).rev().map(|ago| self.trend.get(&(newest - ago)).map(|&lag| lag as f64)).collect(),
            state,
            lag: all().map(|partition| partition.lag).sum::<Option<u64>>().filter(|_| committed),
            lag_is_upper_bound: all().any(|partition| partition.lag_is_upper_bound),
            rate: all().filter_map(|partition| partition.rate).reduce(|sum, rate| sum + rate),
            oldest_unread_at: all().filter_map(|partition| partition.oldest_unread_at).min(),
            catch_up_seconds: slowest.filter(|_| committed),
            expired: all().map(|partition| partition.expired).sum(),
            read_at: self.read_at,
            moved_at: self.moved_at,
            advance: self.advance.clone().unwrap_or_default(),
            partitions,
        }
    }
}

#[cfg(test)]
pub(crate) mod tests;
