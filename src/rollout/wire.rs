//! The topic's side of the rollout: where each record's team id would come from, and who still sends no header.
//!
//! `add` runs once per record of the busy topic, so a record with a good header costs two additions.

mod culprits;

use std::collections::BTreeMap;
use std::ops::AddAssign;

use serde::Serialize;

use self::culprits::Culprits;
use super::share::{Split, Window, windows};
use super::{BodyTeam, TeamHeader};
use crate::record::{Millis, Record};

pub use culprits::{Cause, Culprit};

const KEPT_SECONDS: usize = 3600 + 300;

/// One record of the topic, with its header and body already looked at.
pub struct Seen<'a> {
    pub record: &'a Record<'a>,
    /// When it counts: the time of reading for a live watch, and its own timestamp for a read of the past.
    pub at: Millis,
    pub header: TeamHeader,
    pub body: BodyTeam<'a>,
    /// Looked at only where `Seen::is_fine` is false.
    pub event: Option<&'a str>,
}

impl Seen<'_> {
    /// Whether the header is usable and the body does not contradict it.
    pub fn is_fine(header: TeamHeader, body: &BodyTeam) -> bool {
        match (header, body) {
            (TeamHeader::Usable(team), BodyTeam::Is(other)) => team == *other,
            (TeamHeader::Usable(_), BodyTeam::NotAnObject) => true,
            _ => false,
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct WireCounts {
    pub header: u64,
    pub body: u64,
    /// A part of `header`.
    pub mismatch: u64,
}

impl AddAssign for WireCounts {
    fn add_assign(&mut self, other: Self) {
        self.header += other.header;
        self.body += other.body;
        self.mismatch += other.mismatch;
    }
}

impl WireCounts {
    fn split(self) -> Split {
        Split { header: self.header as f64, body: self.body as f64, mismatch: self.mismatch as f64 }
    }
}

/// A bounded summary of records.
#[derive(Clone, Debug, Default)]
pub struct Wire {
    total: WireCounts,
    seconds: BTreeMap<i64, WireCounts>,
    /// The records that a sample stands for but did not read. They are in `seconds`, and not in `total`.
    unseen: WireCounts,
    senders: Culprits,
    mismatches: Culprits,
}

impl Wire {
    pub fn add(&mut self, seen: Seen) {
        let tally = match seen.header {
            _ if Seen::is_fine(seen.header, &seen.body) => WireCounts { header: 1, ..WireCounts::default() },
            TeamHeader::Usable(_) => {
                self.mismatches.add(&seen);
                WireCounts { header: 1, mismatch: 1, body: 0 }
            }
            TeamHeader::Missing | TeamHeader::Malformed => {
                self.senders.add(&seen);
                WireCounts { body: 1, ..WireCounts::default() }
            }
        };
        self.count(seen.at.div_euclid(1000), tally);
        self.total += tally;
    }

    pub fn total(&self) -> WireCounts {
        self.total
    }

    /// Adds `times` as many records again as a `sample` had to the share and the windows, which are then estimates for
    /// the whole topic. Without it, a sampled burst would weigh no more than a calm second.
    pub fn extrapolate(&mut self, at: Millis, sample: WireCounts, times: f64) {
        let scaled = |count: u64| (count as f64 * times).round() as u64;
        let unseen =
            WireCounts { header: scaled(sample.header), body: scaled(sample.body), mismatch: scaled(sample.mismatch) };
        self.count(at.div_euclid(1000), unseen);
        self.unseen += unseen;
    }

    fn count(&mut self, second: i64, tally: WireCounts) {
        if let Some(mut newest) = self.seconds.last_entry().filter(|newest| *newest.key() == second) {
            return *newest.get_mut() += tally;
        }
        *self.seconds.entry(second).or_default() += tally;
        if self.seconds.len() > KEPT_SECONDS {
            self.seconds.pop_first();
        }
    }

    pub fn report(&self, now: Millis) -> WireReport {
        let since = self.seconds.keys().next().map_or(now, |second| second.saturating_mul(1000));
        let between = |from: Millis, to: Millis| {
            let mut sum = WireCounts::default();
            self.seconds.range(from.div_euclid(1000)..=(to - 1).div_euclid(1000)).for_each(|(_, &tally)| sum += tally);
            sum.split()
        };
        let WireCounts { header, body, mismatch } = self.total;
        let mut estimate = self.total;
        estimate += self.unseen;
        WireReport {
            records: header + body,
            header,
            body,
            mismatch,
            share: estimate.split().share(),
            windows: windows(since, now + 1, between),
            last_body: self.senders.last(),
            last_mismatch: self.mismatches.last(),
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
    pub senders: Vec<Culprit>,
    pub mismatches: Vec<Culprit>,
}

impl WireReport {
    /// The records without a usable header that no listed sender accounts for.
    pub fn unlisted_senders(&self) -> u64 {
        self.body - self.senders.iter().map(|sender| sender.count).sum::<u64>()
    }

    pub fn unlisted_mismatches(&self) -> u64 {
        self.mismatch - self.mismatches.iter().map(|mismatch| mismatch.count).sum::<u64>()
    }
}

#[cfg(test)]
mod tests;
