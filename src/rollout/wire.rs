//! The topic's side of a rollout: how many records are in each form, and who still sends the old one.

use std::cmp::Reverse;
use std::hash::{BuildHasher, Hash};

use super::share::{Split, Window, sum, windows};
use crate::record::text::shorten;
use crate::runtime::prelude::*;

const KEPT_SECONDS: usize = 3600 + 300;
const KEPT_GROUPS: usize = 2000;
const LISTED_GROUPS: usize = 200;
const MOST_CHARACTERS: usize = 100;
/// A group seen this lately ranks above any that has stopped, however busy that one was.
const RECENT: Millis = 5 * 60_000;

/// A sender's field, cut to the length that is kept.
pub fn short(text: &str) -> String {
    shorten(text, MOST_CHARACTERS).into_owned()
}

/// A bounded summary of records.
#[derive(Clone, Debug, Default)]
pub struct Wire {
    total: Split,
    seconds: BTreeMap<i64, Split>,
    /// The records that a sample stands for but did not read. They are in `seconds`, and not in `total`.
    unread: Split,
    senders: SenderTable,
    mismatches: SenderTable,
    first_new: Option<Millis>,
}

impl Wire {
    /// `at` is the time of reading for a live watch, and the record's own timestamp for a read of the past.
    /// Like the two below, it gives what the record counted as.
    pub fn add_new(&mut self, at: Millis) -> Split {
        self.first_new = Some(self.first_new.map_or(at, |first| first.min(at)));
        self.add(at, Split { new: 1.0, ..Split::default() })
    }

    /// Records with one `key` share a row, and `name` is called only for the first of them.
    pub fn add_old(&mut self, record: &Record, at: Millis, key: impl Hash, name: impl FnOnce() -> SenderName) -> Split {
        self.senders.add(record, at, key, name);
        self.add(at, Split { old: 1.0, ..Split::default() })
    }

    pub fn add_mismatch(
        &mut self,
        record: &Record,
        at: Millis,
        key: impl Hash,
        name: impl FnOnce() -> SenderName,
    ) -> Split {
        self.mismatches.add(record, at, key, name);
        self.add(at, Split { new: 1.0, mismatch: 1.0, old: 0.0 })
    }

    fn add(&mut self, at: Millis, counts: Split) -> Split {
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
            new: self.total.new as u64,
            old: self.total.old as u64,
            mismatch: self.total.mismatch as u64,
            share: sum([self.total, self.unread].iter()).share(),
            windows: windows(since, now + 1, between),
            first_new: self.first_new,
            last_old: self.senders.last,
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
    #[serde(rename = "header")]
    pub new: u64,
    #[serde(rename = "body")]
    pub old: u64,
    pub mismatch: u64,
    pub share: Option<f64>,
    pub windows: [Window; 3],
    #[serde(skip)]
    pub first_new: Option<Millis>,
    #[serde(rename = "last_body")]
    pub last_old: Option<Millis>,
    pub last_mismatch: Option<Millis>,
    /// Who sends the old form: the recent first, then the most frequent.
    pub senders: Vec<SenderRow>,
    pub mismatches: Vec<SenderRow>,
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

/// One fault of the header, from one team, on one event name.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct TeamSender {
    pub cause: HeaderFault,
    pub header_team: Option<u32>,
    /// The body's team id as JSON text, since it may be anything.
    pub body_team: Option<String>,
    pub event: Option<String>,
}

impl TeamSender {
    pub fn body_team(&self) -> &str {
        self.body_team.as_deref().unwrap_or("none")
    }
}

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(untagged)]
pub enum SenderName {
    Team(TeamSender),
    /// The values of the fields that the user chose.
    Fields {
        by: String,
    },
}

/// The records of one sender.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct SenderRow {
    /// The same from one report to the next.
    #[serde(skip)]
    pub key: u64,
    #[serde(flatten)]
    pub name: SenderName,
    pub count: u64,
    pub last_seen: Millis,
    /// The latest such record.
    pub sample: Position,
}

/// A bounded table of senders.
#[derive(Clone, Debug, Default)]
struct SenderTable {
    table: HashMap<u64, SenderRow, foldhash::fast::RandomState>,
    /// The time of the latest record.
    last: Option<Millis>,
}

impl SenderTable {
    fn add(&mut self, record: &Record, at: Millis, key: impl Hash, name: impl FnOnce() -> SenderName) {
        let (key, last_seen, sample) = (self.table.hasher().hash_one(key), at, record.position());
        let group =
            self.table.entry(key).or_insert_with(|| SenderRow { key, name: name(), count: 0, last_seen, sample });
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

    fn listed(&self, now: Millis) -> Vec<SenderRow> {
        self.table.values().sorted_unstable_by_key(|group| group.rank(now)).take(LISTED_GROUPS).cloned().collect()
    }
}

impl SenderRow {
    pub fn team(&self) -> Option<&TeamSender> {
        if let SenderName::Team(team) = &self.name { Some(team) } else { None }
    }

    /// The event's name, or the values of the user's fields.
    pub fn label(&self) -> Option<&str> {
        match &self.name {
            SenderName::Team(team) => team.event.as_deref(),
            SenderName::Fields { by } => Some(by),
        }
    }

    fn rank(&self, now: Millis) -> (bool, Reverse<u64>, u64) {
        (now.saturating_sub(self.last_seen) > RECENT, Reverse(self.count), self.key)
    }
}

#[cfg(test)]
mod tests;
