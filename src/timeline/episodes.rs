//! Splits one cause's parks into episodes, and decides what can be said of each one's beginning and end.

use std::cmp::Reverse;
use std::ops::Range;

use super::sentence::{Sentence, as_time};
use super::totals::{CauseSummary, PeriodTotals};
use crate::parks::{CauseTimes, ParkOrigin, ParkState, ParkTimes, TimedPark};
use crate::runtime::prelude::*;

const MINUTE: Millis = 60_000;
/// It takes this many parks to tell how often a cause fails.
pub(super) const ENOUGH_PARKS: usize = 10;
/// A cause that fails at random and at a steady rate is quiet for this many times its longest gap once in 90,000 gaps.
const GAP_FACTOR: Millis = 10;
const SHORTEST_QUIET: Millis = 5 * MINUTE;
/// A pause of this length divides two episodes, however slow the cause is.
const LONG_PAUSE: Millis = 360 * MINUTE;
const MOST_EPISODES: usize = 4;
const TOP_TENANTS: usize = 5;

pub(super) const QUIET_RULE: &str = "A cause went quiet if it had no dead letter for 5 minutes, or for longer if it was \
    rare. That alone shows no fix, since a consumer that has stopped writes no dead letters either.";
pub(super) const ENDED_RULE: &str = "A cause counts as ended if it has had no dead letter for 5 minutes, or for longer if \
    it was rare, while its consumer group read enough new records for the error to have shown again.";

/// The times around a cause's last park, once it has gone quiet.
#[derive(Clone, Copy, Debug)]
pub struct QuietTimes {
    /// The first of the parks that tell how often it failed.
    pub last_parks_from: Millis,
    pub long_enough_at: Millis,
}

#[derive(Clone, Debug, Serialize)]
pub struct GroupAdvance {
    pub group: String,
    pub topic: String,
    /// How many it has committed of those that were written after the last park.
    pub offsets: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Onset {
    /// The topic's parks go back well before its first.
    New,
    /// No earlier park is missing, but the topic has none from well before it either.
    WithTopic,
    /// It came back after a pause of this length.
    After(Millis),
    BeforePeriod,
    /// Earlier parks may have left the topic, or may not have been read.
    Unknown,
}

/// A run of one cause's parks in one pipeline. Its figures are those of the parks in the period.
#[derive(Clone, Debug, Serialize)]
pub struct Episode {
    pub pipeline: Arc<str>,
    #[serde(rename = "reason")]
    pub cause: Arc<str>,
    /// Its first park that is known, which can be before the period.
    #[serde(serialize_with = "as_time")]
    pub first: Millis,
    #[serde(skip)]
    pub first_in_period: Millis,
    #[serde(serialize_with = "as_time")]
    pub last: Millis,
    #[serde(skip)]
    pub onset: Onset,
    /// Whether it may be older than `first`.
    pub may_be_older: bool,
    /// `None` unless the pause after it is too long to be one of its usual gaps.
    #[serde(skip)]
    pub quiet: Option<QuietTimes>,
    /// Whether it is quiet although its consumers went on working. `evidence` has what they did.
    pub ended: bool,
    pub evidence: Vec<GroupAdvance>,
    /// Why it is not known to have ended, though it is quiet.
    #[serde(skip)]
    pub doubt: Option<Sentence>,
    #[serde(skip)]
    pub origins: Vec<ParkOrigin>,
    /// The pause after it, if the cause came back.
    #[serde(skip)]
    pub came_back_after: Option<Millis>,
    pub parks: u64,
    /// False if there may be more parks than were counted.
    pub all_counted: bool,
    pub waiting: Option<u64>,
    pub tenants: Option<u64>,
    pub top_tenants: Vec<TenantParks>,
    /// The most parks in any 60 seconds.
    pub peak: Option<BusiestMinute>,
}

#[derive(Clone, Debug, Serialize)]
pub struct TenantParks {
    pub tenant: Arc<str>,
    pub count: u64,
}

#[derive(Clone, Copy, Debug, Serialize)]
pub struct BusiestMinute {
    #[serde(serialize_with = "as_time")]
    pub from: Millis,
    pub parks: u64,
}

/// One cause in the period.
pub(super) struct CauseEpisodes {
    /// The first, the last and the largest.
    pub shown: Vec<Episode>,
    /// Those that are not shown are counted too.
    pub summary: CauseSummary,
}

fn gaps(parks: &[TimedPark]) -> impl Iterator<Item = Millis> {
    parks.windows(2).map(|pair| pair[1].at - pair[0].at)
}

/// The shortest pause that is too long to be one of the usual gaps of these parks, if they are enough to tell.
fn shortest_quiet(parks: &[TimedPark]) -> Option<Millis> {
    let longest_gap = gaps(parks).max().filter(|_| parks.len() >= ENOUGH_PARKS)?;
    Some(longest_gap.saturating_mul(GAP_FACTOR).max(SHORTEST_QUIET))
}

fn is_quiet(pause: Millis, beside: &[TimedPark]) -> bool {
    shortest_quiet(beside).is_some_and(|shortest| pause >= shortest)
}

fn head(parks: &[TimedPark]) -> &[TimedPark] {
    &parks[..parks.len().min(ENOUGH_PARKS)]
}

fn tail(parks: &[TimedPark]) -> &[TimedPark] {
    &parks[parks.len().saturating_sub(ENOUGH_PARKS)..]
}

/// One cause's parks in the order of their times, those before the period too, so that the period changes no episode.
struct SortedCause<'a> {
    topic: &'a ParkTimes,
    name: Arc<str>,
    origins: Vec<ParkOrigin>,
    parks: Vec<TimedPark>,
    /// The first and the last time of the parks past the index's limit. Those two parks are among `parks`.
    unlisted: Option<(Millis, Millis)>,
    /// How many more of them there are.
    hidden: u64,
    from: Millis,
}

/// `None` if it has no park in the period.
pub(super) fn episodes(cause: CauseTimes, topic: &ParkTimes, from: Millis) -> Option<CauseEpisodes> {
    let CauseTimes { name, mut parks, unlisted: tally, origins, example } = cause;
    let (first, last) = (tally.first.max(0), tally.last.max(0));
    parks.extend([first, last].map(|at| TimedPark { at, ..TimedPark::default() }).iter().take(tally.count as usize));
    if parks.iter().all(|park| park.at < from) {
        return None;
    }
    parks.sort_unstable_by_key(|park| park.at);
    let (unlisted, hidden) = ((tally.count > 0).then_some((first, last)), tally.count.saturating_sub(2));
    let cause = SortedCause { topic, name, origins, parks, unlisted, hidden, from };
    let starts = (0..cause.parks.len()).filter(|at| *at == 0 || cause.begins_episode(*at));
    let all = starts.chain([cause.parks.len()]).tuple_windows().map(|(start, end)| start..end);
    let all = Vec::from_iter(all.filter(|range| cause.parks[range.end - 1].at >= from));
    let rank = |at: &usize| Reverse((*at == 0 || at + 1 == all.len(), cause.count(&all[*at]), *at));
    let shown = (0..all.len()).sorted_by_key(rank).take(MOST_EPISODES).sorted();
    let shown = Vec::from_iter(shown.map(|at| cause.describe(&all[at])));
    let summary = CauseSummary {
        pipeline: topic.pipeline.clone(),
        dlq_topic: topic.dlq_topic.clone(),
        totals: cause.totals(),
        cause: cause.name,
        example: None,
        example_at: example,
        episodes_left_out: (all.len() - shown.len()) as u64,
    };
    Some(CauseEpisodes { shown, summary })
}

impl SortedCause<'_> {
    fn begins_episode(&self, at: usize) -> bool {
        let (before, after) = self.parks.split_at(at);
        let (since, until) = (before[at - 1].at, after[0].at);
        let pause = until - since;
        (pause >= LONG_PAUSE || is_quiet(pause, tail(before)) || is_quiet(pause, head(after)))
            && self.unlisted.is_none_or(|(first, last)| until <= first || last <= since)
    }

    fn in_period(&self, range: &Range<usize>) -> &[TimedPark] {
        let parks = &self.parks[range.clone()];
        &parks[parks.partition_point(|park| park.at < self.from)..]
    }

    /// When the unlisted parks begin, if the episode has some of them in the period.
    fn unlisted_since(&self, range: &Range<usize>) -> Option<Millis> {
        let times = self.parks[range.start].at.max(self.from)..=self.parks[range.end - 1].at;
        self.unlisted.filter(|(_, last)| times.contains(last)).map(|(first, _)| first)
    }

    fn count(&self, range: &Range<usize>) -> u64 {
        let has_all_hidden = self.unlisted_since(range).is_some_and(|since| since >= self.from);
        self.in_period(range).len() as u64 + if has_all_hidden { self.hidden } else { 0 }
    }

    fn onset(&self, range: &Range<usize>) -> Onset {
        let (parks, before) = (&self.parks[range.clone()], self.parks[..range.start].last().map(|park| park.at));
        let is_clear = |pause| pause >= LONG_PAUSE || is_quiet(pause, head(parks));
        match self.topic.whole_since.filter(|since| Some(*since) > before) {
            Some(since) if !is_clear(parks[0].at.saturating_sub(since)) => Onset::Unknown,
            Some(_) => Onset::New,
            None => match before {
                Some(before) => Onset::After(parks[0].at - before),
                None if self.topic.oldest.is_some_and(|oldest| is_clear(parks[0].at - oldest)) => Onset::New,
                None => Onset::WithTopic,
            },
        }
    }

    /// Over all its episodes.
    fn totals(&self) -> PeriodTotals {
        let all = 0..self.parks.len();
        let (parks, is_unread) =
            (self.in_period(&all), self.topic.is_loading && self.topic.whole_since > Some(self.from));
        let in_state = |states| in_states(parks, states).filter(|_| !is_unread);
        PeriodTotals {
            parks: self.count(&all),
            all_counted: !is_unread && self.unlisted_since(&all).is_none_or(|since| since >= self.from),
            waiting: in_state(&[ParkState::Waiting]),
            unsettled: in_state(&[ParkState::Held, ParkState::Unknown]),
            first: parks[0].at,
            last: parks[parks.len() - 1].at,
        }
    }

    fn quiet(&self, range: &Range<usize>) -> Option<QuietTimes> {
        let (last_parks, last) = (tail(&self.parks[range.clone()]), self.parks[range.end - 1].at);
        let (until, between_bursts) = match self.parks.get(range.end) {
            Some(next) => (next.at, 0),
            // A cause that comes in bursts may only be between two of them.
            None => {
                let lately = &self.parks[self.parks.partition_point(|park| park.at < last - LONG_PAUSE)..];
                (self.topic.read_until?, 2 * gaps(lately).max().unwrap_or(0))
            }
        };
        let since = last.max(self.topic.whole_since.unwrap_or(last));
        let long_enough_at = since.saturating_add(shortest_quiet(last_parks)?.max(between_bursts));
        (long_enough_at <= until).then_some(QuietTimes { last_parks_from: last_parks[0].at, long_enough_at })
    }

    fn describe(&self, range: &Range<usize>) -> Episode {
        let (parks, onset, unlisted) = (self.in_period(range), self.onset(range), self.unlisted_since(range));
        let (first, last) = (self.parks[range.start].at, self.parks[range.end - 1].at);
        let listed = Some(parks).filter(|_| unlisted.is_none());
        let tenants = listed.and_then(|parks| self.tenants(parks));
        let is_unread = self.topic.is_loading && self.topic.whole_since > Some(first.max(self.from));
        Episode {
            pipeline: self.topic.pipeline.clone(),
            cause: self.name.clone(),
            first,
            first_in_period: parks[0].at,
            last,
            onset: if first < self.from { Onset::BeforePeriod } else { onset },
            may_be_older: onset == Onset::Unknown,
            quiet: self.quiet(range),
            ended: false,
            evidence: Vec::new(),
            doubt: None,
            origins: self.origins.clone(),
            came_back_after: self.parks.get(range.end).map(|next| next.at - last),
            parks: self.count(range),
            all_counted: !is_unread && unlisted.is_none_or(|since| since >= self.from),
            waiting: in_states(parks, &[ParkState::Waiting]).filter(|_| !is_unread),
            tenants: tenants.as_ref().map(|all| all.len() as u64),
            top_tenants: tenants.into_iter().flatten().take(TOP_TENANTS).collect(),
            peak: listed.map(busiest_minute),
        }
    }

    /// Those with the most parks first. `None` if the parks name none, or not all are known.
    fn tenants(&self, parks: &[TimedPark]) -> Option<Vec<TenantParks>> {
        let counts = parks.iter().filter(|park| park.has_tenant()).map(|park| park.tenant).sorted_unstable();
        let named = |(parks, tenant): (usize, u32)| TenantParks {
            tenant: self.topic.tenants[tenant as usize].clone(),
            count: parks as u64,
        };
        let mut tenants = Vec::from_iter(counts.dedup_with_count().map(named));
        tenants.sort_by(|a, b| b.count.cmp(&a.count).then_with(|| a.tenant.cmp(&b.tenant)));
        Some(tenants).filter(|all| !all.is_empty() && parks.iter().all(TimedPark::is_tenant_known))
    }
}

/// `None` unless the state of each is known.
fn in_states(parks: &[TimedPark], states: &[ParkState]) -> Option<u64> {
    parks.iter().map(|park| Some(u64::from(states.contains(&park.state?)))).sum()
}

fn busiest_minute(parks: &[TimedPark]) -> BusiestMinute {
    let (mut best, mut start) = (BusiestMinute { from: 0, parks: 0 }, 0);
    for (end, park) in parks.iter().enumerate() {
        start += parks[start..].iter().take_while(|earlier| park.at - earlier.at >= MINUTE).count();
        if (end + 1 - start) as u64 > best.parks {
            best = BusiestMinute { from: parks[start].at, parks: (end + 1 - start) as u64 };
        }
    }
    best
}
