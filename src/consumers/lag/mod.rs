//! Lag per group and partition: whether a consumer keeps up, how old its oldest unread record is, and when it will
//! have caught up.

mod partition;

use std::collections::{BTreeMap, VecDeque};

use serde::Serialize;

use self::partition::PartitionHistory;
use crate::record::Millis;
use crate::record::text::{UNKNOWN, age, count, or_unknown, plural};

pub use partition::{PartitionLag, PartitionOffsets, UnreadRecords};

/// A little over the longest window that a verdict can ask about.
const KEPT_ADVANCE: Millis = 65 * 60_000;
/// A look at a few offsets is cheap, and only a look tells a transaction marker from a record.
const FEW_OFFSETS: i64 = 16;
/// A look at a backlog can fetch a whole batch, so after a first burst there is one every few seconds.
const PROBE_PACE: Millis = 3000;
const PROBE_BURST: Millis = 12;

/// The steps in a group's trend, which spans five minutes.
pub const TREND: usize = 60;
const TREND_STEP: Millis = 5000;

/// From the best to the worst. A group is in the state of its worst partition.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum LagState {
    KeepingUp,
    CatchingUp,
    #[default]
    Unknown,
    FallingBehind,
    NoCommits,
    Stalled,
}

impl LagState {
    fn outlook(self, catch_up_seconds: Option<u64>) -> String {
        match (self, catch_up_seconds) {
            (Self::CatchingUp, Some(seconds)) => {
                format!("caught up in {}", age((seconds as Millis).saturating_mul(1000)))
            }
            (Self::KeepingUp | Self::CatchingUp, None) => "keeping up, still behind".into(),
            _ => self.name().into(),
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::KeepingUp => "keeping up",
            Self::CatchingUp => "catching up",
            Self::Unknown => "measuring",
            Self::FallingBehind => "falling behind",
            Self::NoCommits => "no commits",
            Self::Stalled => "stalled",
        }
    }
}

/// Follows one group on one topic.
#[derive(Clone, Debug, Default)]
pub struct Lag {
    stall_after: Millis,
    partitions: BTreeMap<i32, PartitionHistory>,
    advanced: u64,
    advance: Advance,
    read_at: Option<Millis>,
    /// The time that the looks at backlogs have used up.
    probed_until: Millis,
    /// The least lag in each step, which leaves out the sawtooth of commits.
    trend: BTreeMap<i64, u64>,
}

impl Lag {
    pub fn new(stall_after: Millis) -> Self {
        Self { stall_after, ..Self::default() }
    }

    /// Takes in every partition's offsets. The commits must have been read before the ends.
    pub fn observe(&mut self, at: Millis, offsets: BTreeMap<i32, PartitionOffsets>) {
        self.partitions.retain(|id, _| offsets.contains_key(id));
        let before = self.advanced;
        for (id, offsets) in offsets {
            self.advanced += self.partitions.entry(id).or_default().observe(at, offsets);
        }
        let Advance { since, moves } = &mut self.advance;
        since.get_or_insert(at);
        if self.advanced > before {
            moves.push_back((at, self.read_at.unwrap_or(at), self.advanced));
        }
        moves.drain(..moves.partition_point(|&(then, ..)| at - then > KEPT_ADVANCE));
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
        GroupLag {
            trend: (0..TREND as i64).rev().map(|ago| self.trend.get(&(newest - ago)).map(|&lag| lag as f64)).collect(),
            state,
            lag: all().map(|partition| partition.lag).sum::<Option<u64>>().filter(|_| committed),
            lag_is_upper_bound: all().any(|partition| partition.lag_is_upper_bound),
            rate: all().filter_map(|partition| partition.rate).reduce(|sum, rate| sum + rate),
            oldest_unread_at: all().filter_map(|partition| partition.oldest_unread_at).min(),
            catch_up_seconds: all()
                .map(|partition| partition.catch_up_seconds)
                .try_fold(0, |slowest, seconds| Some(seconds?.max(slowest)))
                .filter(|_| committed),
            expired: all().map(|partition| partition.expired).sum(),
            read_at: self.read_at,
            advance: self.advance.clone(),
            partitions,
        }
    }
}

/// How far a group's commits have moved, over time.
#[derive(Clone, Debug, Default)]
pub struct Advance {
    pub since: Option<Millis>,
    /// When the commits were seen to have moved, when they were read before that, and how far they had come in all.
    moves: VecDeque<(Millis, Millis, u64)>,
}

/// The offsets that a group committed from one of its commits to a later one.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct CommittedRange {
    /// The first commit came after this moment.
    pub from: Millis,
    /// The last came before this one.
    pub to: Millis,
    /// How long after `from` the first commit was seen.
    pub slack: Millis,
    pub offsets: u64,
}

impl Advance {
    /// Measures from commit to commit, since a consumer commits in steps that a fixed span would cut through.
    pub fn within(&self, from: Millis, to: Millis) -> Option<CommittedRange> {
        let mut moves = self.moves.iter().filter(|&&(at, before, _)| before >= from && at <= to);
        let (first, last) = (moves.next()?, moves.next_back()?);
        Some(CommittedRange { from: first.1, to: last.0, slack: first.0 - first.1, offsets: last.2 - first.2 })
    }
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct GroupLag {
    pub state: LagState,
    /// Unknown if that of any partition is.
    pub lag: Option<u64>,
    /// Offsets were counted on a topic where some are not records.
    pub lag_is_upper_bound: bool,
    /// Offsets committed per second.
    pub rate: Option<f64>,
    pub oldest_unread_at: Option<Millis>,
    /// That of the slowest partition. Unknown if any is not gaining.
    pub catch_up_seconds: Option<u64>,
    /// Offsets that retention deleted before the group read them.
    pub expired: u64,
    pub read_at: Option<Millis>,
    pub partitions: Vec<PartitionLag>,
    #[serde(skip)]
    pub advance: Advance,
    /// The oldest first.
    #[serde(skip)]
    pub trend: Vec<Option<f64>>,
}

impl GroupLag {
    pub fn partitions_in(&self, state: LagState) -> impl Iterator<Item = &PartitionLag> {
        self.partitions.iter().filter(move |partition| partition.state == state)
    }

    /// That of the partitions whose lag is known.
    pub fn known_lag(&self) -> u64 {
        self.partitions.iter().filter_map(|partition| partition.lag).sum()
    }

    /// `4,210`, `≤4,210` where offsets overcount, or `≥4,210` where some partitions' lag is unknown.
    pub fn lag_text(&self) -> String {
        let known = self.known_lag();
        match self.lag {
            None if known > 0 && !self.lag_is_upper_bound => format!("≥{}", count(known)),
            lag => lag_text(lag, self.lag_is_upper_bound),
        }
    }

    /// How old something was when the offsets were read.
    pub fn age_text(&self, at: Option<Millis>) -> String {
        or_unknown(at.zip(self.read_at), |(at, read)| age(read.saturating_sub(at)))
    }

    pub fn loss(&self) -> Option<String> {
        (self.expired > 0).then(|| format!("Retention deleted {} unread.", plural(self.expired, "offset")))
    }

    /// The state in a few words: `caught up in 6s`, `stalled on 2 partitions`.
    pub fn outlook(&self) -> String {
        let affected = self.partitions_in(self.state).count();
        match (self.state, self.catch_up_seconds) {
            (LagState::Stalled | LagState::NoCommits | LagState::FallingBehind, _)
                if (1..self.partitions.len()).contains(&affected) =>
            {
                format!("{} on {}", self.state.name(), plural(affected as u64, "partition"))
            }
            (state, seconds) => state.outlook(seconds),
        }
    }
}

pub fn lag_text(lag: Option<u64>, is_upper_bound: bool) -> String {
    match lag {
        Some(lag) => format!("{}{}", if is_upper_bound { "≤" } else { "" }, count(lag)),
        None => UNKNOWN.into(),
    }
}

/// A pipeline's consumer.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Consumer {
    pub pipeline: String,
    pub group: String,
    pub topic: String,
    /// Why the last reading failed. The figures are then those of `read_at`.
    pub error: Option<String>,
    /// The hosts that the group's members connect from, where the broker tells.
    pub member_hosts: Option<usize>,
    #[serde(flatten)]
    pub lag: GroupLag,
}

#[cfg(test)]
pub(crate) mod tests;
