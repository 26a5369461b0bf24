//! One pipeline's parks in a few figures, for the Overview and the alerts.

use super::causes::Cause;
use super::tally::is_unsettled;
use super::{Index, ParkCounts, Retention, Standings, Unsettled};
use crate::pipeline::PipelineId;
use crate::runtime::prelude::*;

const MINUTE: Millis = 60_000;
const MOST_REASONS: usize = 200;

#[derive(Clone, Debug)]
pub struct ReasonSummary {
    pub reason: Arc<str>,
    /// Stays the same when the reason becomes more general, and so is renamed.
    pub id: u32,
    pub tally: ParkCounts,
}

impl ReasonSummary {
    /// Its parks that may need a replay, or all of them if their states are not known.
    pub fn open_parks(&self) -> u64 {
        self.tally.unsettled().map_or(self.tally.count, Unsettled::total)
    }
}

#[derive(Clone, Debug)]
pub struct Summary {
    pub pipeline: String,
    /// The offsets read, and all the offsets. `None` until the topic has been reached, when no figure means anything.
    pub progress: Option<(u64, u64)>,
    pub tally: ParkCounts,
    /// `None` while the ledger cannot be read.
    pub waiting: Option<u64>,
    /// The parks past the index's limit. They are in the tallies, and not in `minutes` or `expiring`.
    pub unlisted: u64,
    /// The offsets that are still to be read, or read again, going backwards.
    pub older_unread: u64,
    /// The parks that failed in each of the last 60 minutes, counted back from now, oldest first.
    pub minutes: [u32; 60],
    /// How many of the latest minutes have all their parks counted.
    pub whole_minutes: usize,
    /// The reasons with the most parks, the greatest first.
    pub reasons: Vec<ReasonSummary>,
    pub retention: Retention,
    /// The parks that may need a replay, and that retention may delete within the span that was asked about.
    pub expiring: ParkCounts,
}

impl Summary {
    /// `None` while the ledger cannot be read.
    pub fn unsettled(&self) -> Option<Unsettled> {
        self.waiting.and(self.tally.unsettled())
    }

    /// When retention may delete the oldest park that may need a replay.
    pub fn expires(&self) -> Option<Millis> {
        self.retention.expiry_of(self.tally.oldest_unsettled)
    }

    /// The parks of the last minute. `None` if some may not have been counted.
    pub fn per_minute(&self) -> Option<u64> {
        self.minute(59)
    }

    /// One of `minutes`. `None` if some of its parks may not have been counted.
    pub fn minute(&self, at: usize) -> Option<u64> {
        (at + self.whole_minutes >= self.minutes.len()).then(|| self.minutes[at].into())
    }
}

/// One pipeline's part of the snapshot.
#[derive(Clone, Debug)]
pub struct PipelineParks {
    pub id: PipelineId,
    pub summary: Summary,
    /// Whether the topic has been read to its end once. Until then every count is too low.
    pub loaded: bool,
    /// The offsets that retention deleted before they could be read.
    pub missed: u64,
    /// Why the topic cannot be read now. The summary is then as it last was.
    pub error: Option<String>,
    /// When the topic last answered.
    pub read_at: Option<Millis>,
}

impl PipelineParks {
    /// Whether its figures can be taken for the present truth.
    pub fn is_current(&self) -> bool {
        self.loaded && self.error.is_none() && self.summary.older_unread == 0
    }
}

impl Index {
    /// `soon` is the span within which a park counts as expiring.
    pub(super) fn summary(&self, id: PipelineId, standings: &dyn Standings, now: Millis, soon: Millis) -> Summary {
        let index = self.of(id);
        let causes = index.causes();
        let (mut tallies, mut minutes, mut expiring) =
            (vec![ParkCounts::default(); causes.list.len()], [0; 60], ParkCounts::default());
        for entry in index.entries() {
            let (timestamp, state) = (entry.position.timestamp, entry.state(id, index, standings));
            tallies[causes.place(entry.shape)].add(entry.failed_at, timestamp, state);
            // A producer's clock may run a little ahead.
            if let ago @ -59_999..3_600_000 = now.saturating_sub(entry.failed_at) {
                minutes[59 - (ago / MINUTE) as usize] += 1;
            }
            let is_due =
                index.retention.expiry_of(Some(timestamp)).is_some_and(|at| timestamp >= 0 && at <= now + soon);
            if is_due && is_unsettled(state) {
                expiring.add(entry.failed_at, timestamp, state);
            }
        }
        for (reason, tally, current) in index.unlisted_tallies(standings.revision()) {
            tallies[causes.place(reason)].merge(tally, current);
        }
        let mut tally = ParkCounts::default();
        tallies.iter().for_each(|part| tally.merge(part, true));
        let named =
            |(cause, tally): (&Cause, _)| ReasonSummary { reason: cause.name.clone(), id: cause.first_shape, tally };
        let reasons = causes.list.iter().zip(tallies).map(named);
        Summary {
            pipeline: index.name.to_string(),
            progress: index.progress(),
            waiting: standings.revision().and(index.progress()).and(tally.waiting()),
            tally,
            unlisted: index.unlisted(),
            older_unread: index.older_unread(),
            minutes,
            whole_minutes: (now.saturating_sub(index.listed_since()) / MINUTE).clamp(0, 60) as usize,
            reasons: reasons.sorted_by_key(|it| std::cmp::Reverse(it.tally.count)).take(MOST_REASONS).collect(),
            retention: index.retention,
            expiring,
        }
    }
}
