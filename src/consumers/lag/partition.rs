//! One partition's offsets over the last minute, and what they say about its consumer.

use std::ops::Range;

use crate::consumers::{LagState, PartitionLag};
use crate::runtime::prelude::*;

const HISTORY: Millis = 60_000;
/// Consumers commit every few seconds, so a record this young is not late.
const FRESH: Millis = 10_000;
/// Rates need at least this long.
const MEASURABLE: Millis = 3000;
const PROBE_EVERY: Millis = 10_000;
/// The usual interval between automatic commits.
const COMMIT_EVERY: Millis = 5000;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct PartitionOffsets {
    pub committed: Option<i64>,
    pub start: i64,
    pub end: i64,
}

impl PartitionOffsets {
    /// Where the consumer reads on. A commit below the log's start resumes at the start, and one past its end belongs
    /// to a topic that has since been recreated.
    fn position(&self) -> Option<i64> {
        match self.committed {
            Some(committed) => (committed <= self.end).then_some(committed.max(self.start)),
            None => (self.start == self.end).then_some(self.end),
        }
    }
}

/// What a read of the offsets after the commit found.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct UnreadRecords {
    /// The offsets that were read through.
    pub offsets: Range<i64>,
    pub records: u64,
    /// The first record's timestamp.
    pub oldest: Option<Millis>,
}

impl UnreadRecords {
    pub fn add(&mut self, offset: i64, timestamp: Millis) {
        self.oldest = self.oldest.or((timestamp >= 0).then_some(timestamp));
        (self.records, self.offsets.end) = (self.records + 1, offset + 1);
    }
}

#[derive(Clone, Copy, Debug)]
struct OffsetSample {
    at: Millis,
    position: i64,
    end: i64,
    /// How far the commit had come since the watch began.
    advanced: u64,
    moved: bool,
}

impl OffsetSample {
    fn lag(&self) -> i64 {
        self.end - self.position
    }
}

#[derive(Clone, Debug, Default)]
pub struct PartitionHistory {
    offsets: PartitionOffsets,
    samples: VecDeque<OffsetSample>,
    /// Since when something has been unread with the commit standing still.
    stuck_since: Option<Millis>,
    probe: Option<(Millis, UnreadRecords)>,
    /// Some offsets are not records: the topic is compacted, or holds transaction markers.
    has_gaps: bool,
}

impl PartitionHistory {
    /// Returns how far the commit moved.
    pub fn observe(&mut self, at: Millis, offsets: PartitionOffsets) -> u64 {
        let before = std::mem::replace(&mut self.offsets, offsets);
        if offsets.end < before.end || offsets.committed < before.committed {
            *self = Self { offsets, ..Self::default() };
        }
        let Some(position) = offsets.position() else {
            self.samples.clear();
            return 0;
        };
        let last = self.samples.back().copied();
        let step = last.filter(|_| offsets.committed != before.committed).map_or(0, |last| position - last.position);
        let step = step.max(0) as u64;
        let advanced = last.map_or(0, |last| last.advanced) + step;
        // Markers at the end are not unread, so the wait starts when something follows them.
        let was_idle = last.is_some_and(|last| self.unread(&last) == 0);
        if step > 0 || was_idle || last.is_none() {
            self.stuck_since = Some(at);
        }
        self.samples.push_back(OffsetSample { at, position, end: offsets.end, advanced, moved: step > 0 });
        self.samples.drain(..self.samples.partition_point(|sample| at - sample.at > HISTORY));
        step
    }

    pub fn lag(&self) -> Option<u64> {
        self.samples.back().map(|last| self.unread(last))
    }

    pub fn probed_at(&self) -> Option<Millis> {
        self.probe.as_ref().map(|(at, _)| *at)
    }

    /// Offsets alone tell enough while the commit keeps near the end.
    pub fn probe_due(&self, now: Millis) -> Option<Range<i64>> {
        let last = self.samples.back().filter(|last| last.lag() > 0)?;
        let rested = self.probed_at().is_none_or(|at| now - at >= PROBE_EVERY);
        let due = match self.current_probe(last) {
            Some(unread) if unread.offsets.is_empty() => rested,
            Some(unread) => unread.records == 0 && unread.offsets.end < last.end,
            None if self.stuck_since.is_some_and(|since| now - since > COMMIT_EVERY) => true,
            None => self.arrival(last).is_none() && rested,
        };
        due.then_some(last.position..last.end)
    }

    pub fn probed(&mut self, at: Millis, unread: UnreadRecords) {
        self.has_gaps |= (unread.records as i64) < unread.offsets.end - unread.offsets.start;
        self.probe = Some((at, unread));
    }

    fn current_probe(&self, sample: &OffsetSample) -> Option<&UnreadRecords> {
        self.probe.as_ref().map(|(_, unread)| unread).filter(|unread| unread.offsets.start == sample.position)
    }

    /// Records as far as they were counted, and offsets from there on.
    fn unread(&self, sample: &OffsetSample) -> u64 {
        match self.current_probe(sample) {
            Some(unread) => unread.records + (sample.end - unread.offsets.end).max(0) as u64,
            None => sample.lag() as u64,
        }
    }

    /// When the end was first seen past the commit, if it was seen short of that before.
    fn arrival(&self, last: &OffsetSample) -> Option<Millis> {
        let after = self.samples.partition_point(|sample| sample.end <= last.position);
        self.samples.get(after).filter(|_| after > 0).map(|sample| sample.at)
    }

    /// A probe from before the commit's last moves gives the age as it was then.
    fn oldest_unread(&self, last: &OffsetSample) -> Option<Millis> {
        let earlier = || {
            let (at, unread) = self.probe.as_ref().filter(|(at, _)| last.at - at <= HISTORY)?;
            Some(unread.oldest?.saturating_add(last.at - at))
        };
        self.current_probe(last).and_then(|unread| unread.oldest).or_else(|| self.arrival(last)).or_else(earlier)
    }

    /// Two samples to compare. Taking both just after a commit cancels the sawtooth that commits draw.
    fn span(&self, last: &OffsetSample) -> Option<[OffsetSample; 2]> {
        let mut moves = self.samples.iter().filter(|sample| sample.moved);
        let commits = moves.next().zip(moves.next_back());
        let commits = commits.filter(|(first, latest)| last.at - latest.at <= FRESH.max(latest.at - first.at));
        commits.map(|(first, latest)| [*first, *latest])
    }

    pub fn report(&self, partition: i32, stall_after: Millis) -> PartitionLag {
        let PartitionOffsets { committed, start, end } = self.offsets;
        let expired = committed.map_or(0, |committed| (start - committed).max(0) as u64);
        let known = PartitionLag { partition, committed, start, end, expired, ..PartitionLag::default() };
        let (Some(first), Some(last)) = (self.samples.front(), self.samples.back()) else {
            return PartitionLag { state: LagState::NoCommits, ..known };
        };
        let lag = self.unread(last);
        let counted = self.current_probe(last).is_some_and(|unread| unread.offsets.end >= last.end);
        let oldest_unread_at = self.oldest_unread(last).filter(|_| lag > 0);
        let stuck = self.stuck_since.filter(|_| lag > 0).map_or(0, |since| last.at - since);
        let waited = oldest_unread_at.map(|oldest| last.at.saturating_sub(oldest));
        let never_moved = last.advanced == 0 && stuck >= last.at - first.at;
        let long_before = never_moved && stuck >= FRESH - 2000 && waited.is_some_and(|waited| waited >= stall_after);
        let span = self.span(last);
        let (state, catch_up_seconds) = match span {
            _ if lag == 0 => (LagState::KeepingUp, Some(0)),
            _ if stuck >= stall_after || long_before => (LagState::Stalled, None),
            Some(span) => trend(span, lag, waited, seconds(first, last) / (self.samples.len() - 1) as f64),
            None if waited.is_some_and(|waited| waited <= FRESH) => (LagState::KeepingUp, Some(0)),
            None if stuck > FRESH && last.lag() > first.lag() => (LagState::FallingBehind, None),
            None => (LagState::Unknown, None),
        };
        let [from, to] = span.unwrap_or([*first, *last]);
        let measurable = span.is_some() || to.at - from.at >= MEASURABLE;
        PartitionLag {
            state,
            lag: Some(lag),
            lag_is_upper_bound: self.has_gaps && lag > 0 && !counted,
            rate: committed.filter(|_| measurable).map(|_| (to.advanced - from.advanced) as f64 / seconds(&from, &to)),
            oldest_unread_at,
            catch_up_seconds,
            stuck_seconds: (stuck / 1000) as u64,
            ..known
        }
    }
}

fn seconds(from: &OffsetSample, to: &OffsetSample) -> f64 {
    (to.at - from.at).max(1) as f64 / 1000.0
}

/// A commit is seen up to `interval` seconds late, so a change in lag of about that much traffic is no trend.
fn trend([from, to]: [OffsetSample; 2], lag: u64, waited: Option<Millis>, interval: f64) -> (LagState, Option<u64>) {
    let seconds = seconds(&from, &to);
    let noise = (to.end - from.end) as f64 / seconds * (interval + 1.0) + 2.0;
    let growth = (to.lag() - from.lag()) as f64;
    match growth {
        _ if growth > noise => (LagState::FallingBehind, None),
        _ if growth < -noise => (LagState::CatchingUp, Some((lag as f64 * seconds / -growth).ceil() as u64)),
        _ if waited.is_some_and(|waited| waited <= FRESH) => (LagState::KeepingUp, Some(0)),
        _ if seconds * 1000.0 < FRESH as f64 => (LagState::Unknown, None),
        _ => (LagState::KeepingUp, None),
    }
}
