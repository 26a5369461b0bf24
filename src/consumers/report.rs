//! What is known of each consumer, and the words for it.

use serde::Serializer;

use crate::record::text::{age, compact, or_unknown, table};
use crate::runtime::Report;
use crate::runtime::prelude::*;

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
}

impl PartitionLag {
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

pub struct ConsumersReport<'a>(pub &'a [Arc<Consumer>]);

impl Serialize for ConsumersReport<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serde_json::json!({ "consumers": self.0 }).serialize(serializer)
    }
}

impl Report for ConsumersReport<'_> {
    fn text(&self) -> String {
        let details = self.0.iter().filter(|consumer| consumer.lag.read_at.is_some()).map(|it| partition_table(it));
        Vec::from_iter([self.summary()].into_iter().chain(details)).join("\n\n")
    }
}

impl ConsumersReport<'_> {
    /// A row for each group.
    pub fn summary(&self) -> String {
        let row = |consumer: &Arc<Consumer>| {
            let (lag, group) = (&consumer.lag, consumer.group.clone());
            let state = consumer.error.clone().unwrap_or_else(|| lag.outlook());
            vec![group, or_unknown(lag.rate, compact), lag.lag_text(), lag.age_text(lag.oldest_unread_at), state]
        };
        table(&["GROUP", ">PER SECOND", ">LAG", ">OLDEST UNREAD", "STATE"], self.0.iter().map(row))
    }
}

fn partition_table(Consumer { group, topic, lag, .. }: &Consumer) -> String {
    let row = |row: &PartitionLag| {
        let committed = or_unknown(row.committed, |at| at.to_string());
        let (rate, oldest) = (or_unknown(row.rate, compact), lag.age_text(row.oldest_unread_at));
        vec![row.partition.to_string(), committed, row.end.to_string(), row.lag_text(), rate, oldest, row.outlook()]
    };
    let headings = [">PARTITION", ">COMMITTED", ">END", ">LAG", ">PER SECOND", ">OLDEST UNREAD", "STATE"];
    let loss = lag.loss().map(|loss| format!("\n{loss}")).unwrap_or_default();
    format!("{group} on {topic}:\n{}{loss}", table(&headings, lag.partitions.iter().map(row)))
}
