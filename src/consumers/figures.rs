//! The figures of a group on one topic and on each partition, and the words for them.

use std::ops::Range;

use serde::Serializer;
use serde_json::value::RawValue;

use crate::record::text::{UNKNOWN, age, or_unknown};
use crate::runtime::prelude::*;

/// Some consumers commit only once a minute.
const STILL_COMMITTING: Millis = 90_000;

/// From the best to the worst. A group is in the state of its worst partition.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum LagState {
    KeepingUp,
    CatchingUp,
    #[default]
    Unknown,
    FallingBehind,
    /// Of a group, and never of a partition.
    NoMembers,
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
            Self::NoMembers => "no members",
            Self::NoCommits => "no commits",
            Self::Stalled => "stalled",
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct PartitionLag {
    pub partition: i32,
    pub state: LagState,
    pub committed: Option<i64>,
    pub start: i64,
    pub end: i64,
    pub lag: Option<u64>,
    pub lag_is_upper_bound: bool,
    pub rate: Option<f64>,
    pub oldest_unread_at: Option<Millis>,
    pub catch_up_seconds: Option<u64>,
    /// How long the commit has been seen standing still with something unread.
    pub stuck_seconds: u64,
    pub expired: u64,
    /// The client id of the member that it is assigned to.
    pub member: Option<String>,
    pub member_id: Option<String>,
    pub member_host: Option<String>,
    /// The record that a stalled partition is stuck on, as a line of an export. Only a command fetches it.
    pub blocking: Option<BlockingRecord>,
}

/// Its line stays text, so that the numbers of a decoded value keep every digit.
#[derive(Clone, Debug, PartialEq)]
pub struct BlockingRecord {
    pub offset: i64,
    pub line: String,
}

impl Serialize for BlockingRecord {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serde_json::from_str::<&RawValue>(&self.line).ok().serialize(serializer)
    }
}

impl PartitionLag {
    /// From where the consumer reads on, to the end. `None` without a commit to go by, or with nothing after it.
    pub fn unread_offsets(&self) -> Option<Range<i64>> {
        Some(self.committed?.max(self.start)..self.end).filter(|offsets| !offsets.is_empty())
    }

    pub fn owner(&self) -> String {
        let member = self.member.as_ref().zip(self.member_host.as_ref());
        member.map_or(UNKNOWN.into(), |(client, host)| format!("{client}@{host}"))
    }

    pub fn lag_text(&self) -> String {
        lag_text(self.lag, self.lag_is_upper_bound)
    }

    pub fn outlook(&self) -> String {
        match (self.state, self.committed) {
            (LagState::Stalled, _) => {
                format!("stalled, no commit seen for {}", age(self.stuck_seconds as Millis * 1000))
            }
            (LagState::NoCommits, Some(_)) => "commit past the end: topic recreated?".into(),
            (state, _) => state.outlook(self.catch_up_seconds),
        }
    }
}

/// How far a group's commits have moved, over time.
#[derive(Clone, Debug, Default)]
pub struct Advance {
    pub since: Option<Millis>,
    /// When the commits were seen to have moved, when they were read before that, and how far they had come in all.
    pub(super) moves: VecDeque<(Millis, Millis, u64)>,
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
    /// When a commit was last seen to have moved.
    #[serde(skip)]
    pub moved_at: Option<Millis>,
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

    /// What its commits say, whether or not it has members.
    pub fn progress(&self) -> LagState {
        match self.state {
            LagState::NoMembers => self.partitions.iter().map(|partition| partition.state).max().unwrap_or_default(),
            state => state,
        }
    }

    pub fn is_committing(&self) -> bool {
        self.moved_at.zip(self.read_at).is_some_and(|(moved, read)| read - moved <= STILL_COMMITTING)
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
        // A consumer that assigns itself partitions commits without being a member.
        if self.state == LagState::NoMembers && self.is_committing() {
            return format!("{}, {}", self.state.name(), self.progress().outlook(self.catch_up_seconds));
        }
        let affected = self.partitions_in(self.state).count();
        let is_trouble = matches!(self.state, LagState::Stalled | LagState::NoCommits | LagState::FallingBehind);
        if is_trouble && (1..self.partitions.len()).contains(&affected) {
            return format!("{} on {}", self.state.name(), plural(affected as u64, "partition"));
        }
        self.state.outlook(self.catch_up_seconds)
    }
}

fn lag_text(lag: Option<u64>, is_upper_bound: bool) -> String {
    or_unknown(lag, |lag| format!("{}{}", if is_upper_bound { "≤" } else { "" }, count(lag)))
}
