//! A bounded table of the records that are not fine, by team, event name and cause, each with a sample.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::hash::BuildHasher;

use serde::Serialize;

use super::Seen;
use crate::record::text::shorten;
use crate::record::{Millis, Position};
use crate::rollout::BodyTeam;
use crate::rollout::team::TeamHeader;

const KEPT: usize = 2000;
const LISTED: usize = 200;
const MOST_CHARACTERS: usize = 100;
/// A culprit seen this lately ranks above any that has stopped, however busy that one was.
const RECENT: Millis = 5 * 60_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Cause {
    Missing,
    Malformed,
    Mismatch,
}

impl Cause {
    pub fn name(self) -> &'static str {
        match self {
            Self::Missing => "missing",
            Self::Malformed => "malformed",
            Self::Mismatch => "mismatch",
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Culprit {
    /// The same from one report to the next.
    #[serde(skip)]
    pub key: u64,
    pub cause: Cause,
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
pub struct Culprits {
    table: HashMap<u64, Culprit>,
    last: Option<Millis>,
}

impl Culprits {
    pub fn add(&mut self, seen: &Seen) {
        let (cause, header_team) = match seen.header {
            TeamHeader::Usable(team) => (Cause::Mismatch, Some(team)),
            TeamHeader::Missing => (Cause::Missing, None),
            TeamHeader::Malformed => (Cause::Malformed, None),
        };
        let (number, other) = match &seen.body {
            BodyTeam::Is(team) => (Some(*team), None),
            BodyTeam::Other(text) => (None, Some(text.as_ref())),
            BodyTeam::Missing | BodyTeam::NotAnObject => (None, None),
        };
        let key = self.table.hasher().hash_one((cause, header_team, number, other, seen.event));
        let short = |text| shorten(text, MOST_CHARACTERS).into_owned();
        let (last_seen, sample) = (seen.at, seen.record.position());
        let culprit = self.table.entry(key).or_insert_with(|| {
            let body_team = number.map(|team| team.to_string()).or(other.map(short));
            Culprit { key, cause, header_team, body_team, event: seen.event.map(short), count: 0, last_seen, sample }
        });
        culprit.count += 1;
        if last_seen >= culprit.last_seen {
            (culprit.last_seen, culprit.sample) = (last_seen, sample);
        }
        self.last = self.last.max(Some(last_seen));
        self.prune();
    }

    /// Waits for the table to double, so that the cost per record stays constant.
    fn prune(&mut self) {
        if self.table.len() >= 2 * KEPT {
            let now = self.last.unwrap_or_default();
            let mut ranks: Vec<_> = self.table.values().map(|culprit| culprit.rank(now)).collect();
            let first_dropped = *ranks.select_nth_unstable(KEPT).1;
            self.table.retain(|_, culprit| culprit.rank(now) < first_dropped);
        }
    }

    pub fn last(&self) -> Option<Millis> {
        self.last
    }

    pub fn listed(&self, now: Millis) -> Vec<Culprit> {
        let mut culprits = Vec::from_iter(self.table.values());
        culprits.sort_unstable_by_key(|culprit| culprit.rank(now));
        culprits.into_iter().take(LISTED).cloned().collect()
    }
}

impl Culprit {
    fn rank(&self, now: Millis) -> (bool, Reverse<u64>, u64) {
        (now.saturating_sub(self.last_seen) > RECENT, Reverse(self.count), self.key)
    }
}
