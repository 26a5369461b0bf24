//! The topic's side of the rollout: where each record's team id would come from, and who still sends no header.
//!
//! `add` runs once per record of the busy topic, so a record with a good header costs only a few additions.

mod faults;

use self::faults::FaultTable;
use super::share::{Split, Window, sum, windows};
use super::team::{TeamHeader, TeamIds};
use crate::runtime::prelude::*;

pub use faults::FaultGroup;

const KEPT_SECONDS: usize = 3600 + 300;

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

#[cfg(test)]
mod tests;
