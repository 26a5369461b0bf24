//! The topic's side of the rollout: where each record's team id would come from, and who still sends no header.
//!
//! `add` runs once per record of the busy topic, so a record with a good header costs only a few additions.

use std::borrow::Cow;
use std::cmp::Reverse;
use std::hash::BuildHasher;

use super::share::{Split, Window, sum, windows};
use crate::record::text::shorten;
use crate::runtime::prelude::*;

const KEPT_SECONDS: usize = 3600 + 300;
const KEPT_GROUPS: usize = 2000;
const LISTED_GROUPS: usize = 200;
const MOST_CHARACTERS: usize = 100;
/// A group seen this lately ranks above any that has stopped, however busy that one was.
const RECENT: Millis = 5 * 60_000;

/// What the team header says.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TeamHeader {
    Usable(u32),
    Missing,
    Malformed,
}

/// What the body's top-level team id says.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum BodyTeam<'a> {
    Is(u32),
    /// The JSON text of any value that is not a team id.
    Other(Cow<'a, str>),
    /// An object without a team id.
    Missing,
    /// Not a JSON object, so it names no team and contradicts no header.
    NotAnObject,
}

/// Where one record names its team.
pub struct TeamIds<'a> {
    pub header: TeamHeader,
    pub body: BodyTeam<'a>,
    /// The event's name. It is needed only where `agree` is false, so an observer may skip it otherwise.
    pub event: Option<Cow<'a, str>>,
}

impl TeamIds<'_> {
    /// Whether the header is usable and the body does not contradict it.
    pub fn agree(&self) -> bool {
        match (self.header, &self.body) {
            (TeamHeader::Usable(team), BodyTeam::Is(other)) => team == *other,
            (TeamHeader::Usable(_), BodyTeam::NotAnObject) => true,
            _ => false,
        }
    }
}

/// A bounded summary of records.
#[derive(Clone, Debug, Default)]
pub struct Wire {
    total: Split,
    seconds: BTreeMap<i64, Split>,
    /// The records that a sample stands for but did not read. They are in `seconds`, and not in `total`.
    unread: Split,
    senders: FaultTable,
    mismatches: FaultTable,
}

impl Wire {
    /// `at` is the time of reading for a live watch, and the record's own timestamp for a read of the past.
    /// Gives what the record counted as.
    pub fn add(&mut self, record: &Record, at: Millis, teams: &TeamIds) -> Split {
        let counts = match teams.header {
            _ if teams.agree() => Split { header: 1.0, ..Split::default() },
            TeamHeader::Usable(_) => {
                self.mismatches.add(record, at, teams);
                Split { header: 1.0, mismatch: 1.0, body: 0.0 }
            }
            TeamHeader::Missing | TeamHeader::Malformed => {
                self.senders.add(record, at, teams);
                Split { body: 1.0, ..Split::default() }
            }
        };
        self.count(at.div_euclid(1000), counts);
        self.total += counts;
        counts
    }

    /// Adds `times` as many records again as a `sample` had to the share and the windows, which are then estimates for
    /// the whole topic. Without it, a sampled burst would weigh no more than a calm second.
    pub fn extrapolate(&mut self, at: Millis, sample: Split, times: f64) {
        let unread = sample.map(|count| (count * times).round());
        self.count(at.div_euclid(1000), unread);
        self.unread += unread;
    }

    fn count(&mut self, second: i64, counts: Split) {
        if let Some(mut newest) = self.seconds.last_entry().filter(|newest| *newest.key() == second) {
            return *newest.get_mut() += counts;
        }
        *self.seconds.entry(second).or_default() += counts;
        if self.seconds.len() > KEPT_SECONDS {
            self.seconds.pop_first();
        }
    }

    pub fn report(&self, now: Millis) -> WireReport {
        let since = self.seconds.keys().next().map_or(now, |second| second.saturating_mul(1000));
        let between = |from: Millis, to: Millis| {
            sum(self.seconds.range(from.div_euclid(1000)..=(to - 1).div_euclid(1000)).map(|(_, counts)| counts))
        };
        WireReport {
            records: self.total.total() as u64,
            header: self.total.header as u64,
            body: self.total.body as u64,
            mismatch: self.total.mismatch as u64,
            share: sum([self.total, self.unread].iter()).share(),
            windows: windows(since, now + 1, between),
            last_body: self.senders.last,
            last_mismatch: self.mismatches.last,
            senders: self.senders.listed(now),
            mismatches: self.mismatches.listed(now),
        }
    }
}

/// Counts are of the records that were read; the share and the windows are estimates for the whole topic.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct WireReport {
    pub records: u64,
    pub header: u64,
    pub body: u64,
    pub mismatch: u64,
    pub share: Option<f64>,
    pub windows: [Window; 3],
    pub last_body: Option<Millis>,
    pub last_mismatch: Option<Millis>,
    /// Who sends no usable header: the recent first, then the most frequent.
    pub senders: Vec<FaultGroup>,
    pub mismatches: Vec<FaultGroup>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
#[serde(rename_all = "snake_case")]
pub enum HeaderFault {
    Missing,
    Malformed,
    Mismatch,
}

impl HeaderFault {
    pub fn name(self) -> &'static str {
        self.into()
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

/// A bounded table of the records whose header is unusable or contradicted.
#[derive(Clone, Debug, Default)]
struct FaultTable {
    table: HashMap<u64, FaultGroup>,
    /// The time of the latest record.
    last: Option<Millis>,
}

impl FaultTable {
    fn add(&mut self, record: &Record, at: Millis, teams: &TeamIds) {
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
            let event = teams.event.as_deref().map(short);
            FaultGroup { key, cause, header_team, body_team, event, count: 0, last_seen, sample }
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
        if self.table.len() >= 2 * KEPT_GROUPS {
            let now = self.last.unwrap_or_default();
            let mut ranks: Vec<_> = self.table.values().map(|group| group.rank(now)).collect();
            let first_dropped = *ranks.select_nth_unstable(KEPT_GROUPS).1;
            self.table.retain(|_, group| group.rank(now) < first_dropped);
        }
    }

    fn listed(&self, now: Millis) -> Vec<FaultGroup> {
        self.table.values().sorted_unstable_by_key(|group| group.rank(now)).take(LISTED_GROUPS).cloned().collect()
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

#[cfg(test)]
mod tests;
