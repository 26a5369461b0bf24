//! The figures of one dead-letter topic or the total of several, and how far they can be trusted.

use super::{PipelineParks, Retention, Unsettled};
use crate::record::text::{UNKNOWN, or_unknown};
use crate::runtime::prelude::*;

/// Counts cover what has been read. The methods that give an `Option` give `None` unless that is everything.
#[derive(Clone, Debug)]
pub struct ParkFigures {
    parks: u64,
    /// `None` while the ledger cannot be read.
    unsettled: Option<Unsettled>,
    /// The parks that failed in each of the last 60 minutes, oldest first, on the topics where that minute is known.
    pub minutes: [Option<u64>; 60],
    /// When retention may first delete a park that may need a replay.
    pub expires: Option<Millis>,
    keeps_for_ever: bool,
    /// The reason with the most parks that may need a replay, and how many it has.
    pub top_cause: Option<(Arc<str>, u64)>,
    is_whole: bool,
    is_rate_whole: bool,
}

impl ParkFigures {
    /// `None` stands for topics of which nothing is known yet.
    pub fn of<'a>(topics: impl IntoIterator<Item = Option<&'a PipelineParks>>) -> Self {
        let topics = Vec::from_iter(topics);
        let reached = || topics.iter().flatten().filter(|parks| parks.summary.progress.is_some());
        let summaries = || reached().map(|parks| &parks.summary);
        let answering = || reached().filter(|parks| parks.error.is_none());
        let minute = |at| answering().filter_map(|parks| parks.summary.minute(at)).reduce(|sum, more| sum + more);
        let mut causes = BTreeMap::<&Arc<str>, u64>::new();
        for reason in summaries().flat_map(|summary| &summary.reasons) {
            *causes.entry(&reason.reason).or_default() += reason.open_parks();
        }
        let top_cause = causes.into_iter().rev().filter(|(_, parks)| *parks > 0).max_by_key(|(_, parks)| *parks);
        Self {
            parks: summaries().map(|summary| summary.tally.count).sum(),
            unsettled: summaries().map(|summary| summary.unsettled()).sum(),
            minutes: std::array::from_fn(minute),
            expires: summaries().filter_map(|summary| summary.expires()).min(),
            keeps_for_ever: !topics.is_empty()
                && summaries().filter(|summary| summary.retention == Retention::Forever).count() == topics.len(),
            top_cause: top_cause.map(|(reason, parks)| (reason.clone(), parks)),
            is_whole: topics.iter().all(|parks| parks.is_some_and(PipelineParks::is_current)),
            is_rate_whole: answering().filter_map(|parks| parks.summary.per_minute()).count() == topics.len(),
        }
    }

    pub fn is_whole(&self) -> bool {
        self.is_whole
    }

    pub fn parks(&self) -> Option<u64> {
        self.is_whole.then_some(self.parks)
    }

    pub fn unsettled(&self) -> Option<Unsettled> {
        self.unsettled.filter(|_| self.is_whole)
    }

    pub fn per_minute(&self) -> Option<u64> {
        self.is_rate_whole.then(|| self.minutes[59].unwrap_or(0))
    }

    /// The parks that were read and may need a replay, or all that were read if the ledger does not say.
    pub fn open_parks(&self) -> u64 {
        self.unsettled.map_or(self.parks, Unsettled::total)
    }

    pub fn parks_text(&self) -> String {
        at_least(self.parks, self.is_whole)
    }

    pub fn parks_in_words(&self) -> String {
        format!("{} {}", self.parks_text(), if self.parks == 1 { "park" } else { "parks" })
    }

    pub fn waiting_text(&self) -> String {
        or_unknown(self.unsettled, |parks| at_least(parks.waiting, self.is_whole))
    }

    pub fn held_text(&self) -> String {
        or_unknown(self.unsettled, |parks| at_least(parks.held, self.is_whole))
    }

    pub fn has_held(&self) -> bool {
        self.unsettled.is_some_and(|parks| parks.held > 0)
    }

    /// The parks of the last minute.
    pub fn rate_text(&self) -> String {
        at_least(self.minutes[59].unwrap_or(0), self.is_rate_whole)
    }

    pub fn expiry_text(&self, now: Millis) -> String {
        expiry_text(self.expires, self.keeps_for_ever, now)
    }

    /// Such as "15 waiting, 170 held". `None` while the ledger cannot be read.
    pub fn unsettled_text(&self) -> Option<String> {
        self.unsettled.map(|parks| match self.is_whole {
            true => parks.to_string(),
            false if parks.total() == 0 => Unsettled::describe(None),
            false => format!("≥{parks}"),
        })
    }

    /// Such as "15 waiting of 40 parks".
    pub fn headline(&self) -> String {
        let unsettled = self.unsettled_text().unwrap_or_else(|| Unsettled::describe(None));
        format!("{unsettled} of {}", self.parks_in_words())
    }
}

/// When retention may delete a park, in a few words.
pub(super) fn expiry_text(expires: Option<Millis>, keeps_for_ever: bool, now: Millis) -> String {
    match expires {
        _ if keeps_for_ever => "never".into(),
        Some(at) if at <= now => "due".into(),
        expires => or_unknown(expires, |at| format!("in {}", text::age(at - now))),
    }
}

/// A count that may lack something is a lower bound, and as 0 it says nothing.
fn at_least(parks: u64, is_whole: bool) -> String {
    match parks {
        _ if is_whole => count(parks),
        0 => UNKNOWN.into(),
        _ => format!("≥{}", count(parks)),
    }
}
