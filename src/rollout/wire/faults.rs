//! A bounded table of the records whose header is unusable or contradicted, by team, event name and cause, each with a sample.

use std::cmp::Reverse;
use std::hash::BuildHasher;

use crate::record::text::shorten;
use crate::rollout::team::{BodyTeam, TeamHeader, TeamIds};
use crate::runtime::prelude::*;

const KEPT: usize = 2000;
const LISTED: usize = 200;
const MOST_CHARACTERS: usize = 100;
/// A group seen this lately ranks above any that has stopped, however busy that one was.
const RECENT: Millis = 5 * 60_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum HeaderFault {
    Missing,
    Malformed,
    Mismatch,
}

impl HeaderFault {
    pub fn name(self) -> &'static str {
        match self {
            Self::Missing => "missing",
            Self::Malformed => "malformed",
            Self::Mismatch => "mismatch",
        }
    }
}

/// The records with one fault, from one team, of one event name.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct FaultGroup {
    /// The same from one report to the next.
    #[serde(skip)]
    pub key: u64,
    pub cause: HeaderFault,
    pub header_team: Option<u32>,
    /// The body's team id as JSON text, since it may be anything.
    pub body_team: Option<String>,
    pub event: Option<String>,
    pub count: u64,
    pub last_seen: Millis,
    /// The latest such record.
    pub sample: Position,
}

#[derive(Clone, Debug, Default)]
pub struct FaultTable {
    table: HashMap<u64, FaultGroup>,
    /// The time of the latest record.
    pub last: Option<Millis>,
}

impl FaultTable {
    pub fn add(&mut self, record: &Record, at: Millis, teams: &TeamIds) {
        let (cause, header_team) = match teams.header {
            TeamHeader::Usable(team) => (HeaderFault::Mismatch, Some(team)),
            TeamHeader::Missing => (HeaderFault::Missing, None),
            TeamHeader::Malformed => (HeaderFault::Malformed, None),
        };
        let (number, other) = match &teams.body {
            BodyTeam::Is(team) => (Some(*team), None),
            BodyTeam::Other(text) => (None, Some(text.as_ref())),
            BodyTeam::Missing | BodyTeam::NotAnObject => (None, None),
        };
        let key = self.table.hasher().hash_one((cause, header_team, number, other, &teams.event));
        let short = |text| shorten(text, MOST_CHARACTERS).into_owned();
        let (last_seen, sample) = (at, record.position());
        let group = self.table.entry(key).or_insert_with(|| {
            let body_team = number.map(|team| team.to_string()).or(other.map(short));
            FaultGroup {
                key,
                cause,
                header_team,
                body_team,
                event: teams.event.as_deref().map(short),
                count: 0,
                last_seen,
                sample,
            }
        });
        group.count += 1;
        if last_seen >= group.last_seen {
            (group.last_seen, group.sample) = (last_seen, sample);
        }
        self.last = self.last.max(Some(last_seen));
        self.prune();
    }

    /// Waits for the table to double, so that the cost per record stays constant.
    fn prune(&mut self) {
        if self.table.len() >= 2 * KEPT {
            let now = self.last.unwrap_or_default();
            let mut ranks: Vec<_> = self.table.values().map(|group| group.rank(now)).collect();
            let first_dropped = *ranks.select_nth_unstable(KEPT).1;
            self.table.retain(|_, group| group.rank(now) < first_dropped);
        }
    }

    pub fn listed(&self, now: Millis) -> Vec<FaultGroup> {
        let mut groups = Vec::from_iter(self.table.values());
        groups.sort_unstable_by_key(|group| group.rank(now));
        groups.into_iter().take(LISTED).cloned().collect()
    }
}

impl FaultGroup {
    pub fn body_team(&self) -> &str {
        self.body_team.as_deref().unwrap_or("none")
    }

    fn rank(&self, now: Millis) -> (bool, Reverse<u64>, u64) {
        (now.saturating_sub(self.last_seen) > RECENT, Reverse(self.count), self.key)
    }
}
