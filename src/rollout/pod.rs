//! One pod's readings, turned into increases that a restart or a bad page cannot distort.

use super::reading::{Counter, Counters, Reading};
use super::share::Split;
use crate::record::text::age;
use crate::runtime::prelude::*;

/// The time over which a pod's share and rate are taken.
const RECENT: Millis = 60_000;
/// How many suspect pages in a row are refused before one is taken as a new baseline.
const MOST_REFUSALS: u8 = 3;
/// Start times are rounded differently by different clients.
pub const SAME_START: Millis = 500;

/// What a reading adds to the one before it.
#[derive(Debug, PartialEq)]
pub enum Increase {
    /// It cannot be compared with an earlier one: its counts accrued at unknown times.
    Baseline,
    /// What was counted since `from`. If the counters began again at zero, `restarted` is when, by the pod's clock.
    Counted { from: Millis, restarted: Option<Millis>, increase: Counters },
    /// The page is suspect, and counts as a failed scrape.
    Refused,
}

#[derive(Clone, Debug, Default)]
pub struct Pod {
    last: Option<(Millis, Reading)>,
    /// The time of the latest scrape, whether or not it succeeded.
    pub last_attempt: Millis,
    /// Since when it has failed, and the latest reason.
    error: Option<(Millis, String)>,
    refusals: u8,
    recent: VecDeque<(Millis, Millis, Split)>,
}

impl Pod {
    pub fn last(&self) -> Option<(Millis, &Reading)> {
        self.last.as_ref().map(|(at, reading)| (*at, reading))
    }

    pub fn fail(&mut self, at: Millis, error: String) {
        let since = self.error.as_ref().map_or(at, |(since, _)| *since);
        (self.last_attempt, self.error) = (at, Some((since, error)));
    }

    /// A pod that started after `watched_since` began at zero, so its first reading is all increase.
    pub fn read(&mut self, at: Millis, mut reading: Reading, watched_since: Option<Millis>) -> Increase {
        let increase = match self.compare(at, &mut reading, watched_since) {
            Ok(increase) => increase,
            Err(_) if self.refusals >= MOST_REFUSALS => Increase::Baseline,
            Err(why) => {
                self.refusals += 1;
                self.fail(at, why.into());
                return Increase::Refused;
            }
        };
        if let Increase::Counted { from, increase, .. } = &increase {
            self.recent.push_back((*from, at, Split::from(increase)));
        }
        self.recent.retain(|&(_, to, _)| at - to < RECENT);
        (self.last, self.last_attempt, self.error, self.refusals) = (Some((at, reading)), at, None, 0);
        increase
    }

    fn compare(&mut self, at: Millis, now: &mut Reading, since: Option<Millis>) -> Result<Increase, &'static str> {
        const CUT_OFF: &str = "series have vanished though the process has not restarted; the page may be cut off";
        let restarted = |from, started, now: &mut Reading| {
            now.without_errors = false;
            Ok(Increase::Counted { from, restarted: Some(started), increase: now.counters })
        };
        let Some((from, before)) = &mut self.last else {
            return match (now.started_at(), since) {
                (Some(start), Some(after)) if (after..=at).contains(&start) => restarted(start, start, now),
                _ => Ok(Increase::Baseline),
            };
        };
        match (before.started_at(), now.started_at()) {
            (Some(old), Some(new)) if new.saturating_sub(old) > SAME_START => return restarted(*from, new, now),
            (Some(old), Some(new)) if old.saturating_sub(new) > SAME_START => {
                return Err("an older process answered; give each pod's own address, not a load balancer's");
            }
            (Some(_), None) => return Err(CUT_OFF),
            (None, Some(_)) => return Ok(Increase::Baseline),
            _ => {}
        }
        let fell = |counter| now.counters[counter] > 0.0 && now.counters[counter] < before.counters[counter];
        if fell(Counter::New) || fell(Counter::Old) {
            return if now.started.is_none() { restarted(*from, at, now) } else { Ok(Increase::Baseline) };
        }
        now.align_errors(before);
        if now.counters.any_below(&before.counters) {
            return Err(CUT_OFF);
        }
        Ok(Increase::Counted { from: *from, restarted: None, increase: now.counters.since(&before.counters) })
    }

    pub fn report(&self, name: &str, now: Millis, stale_after: Millis) -> PodReport {
        let stale = self.last().filter(|(at, _)| now - at > stale_after);
        let stale = stale.map(|(at, _)| (at, format!("not scraped for {}", age(now - at))));
        let (down_since, error) = self.error.clone().or(stale).unzip();
        let state = match self.last() {
            Some((_, reading)) if error.is_none() => PodState::of(reading),
            _ => PodState::Down,
        };
        let (mut split, mut millis) = (Split::default(), 0);
        for (from, to, more) in self.recent.iter().filter(|_| state == PodState::Reporting) {
            split += *more;
            millis += to - from;
        }
        let counter = |counter| Some(self.last().filter(|(_, reading)| reading.reports)?.1.counters[counter] as u64);
        PodReport {
            name: name.to_owned(),
            state,
            error,
            down_since,
            share: split.share(),
            rate: (millis > 0).then(|| split.total() * 1000.0 / millis as f64),
            new: counter(Counter::New),
            old: counter(Counter::Old),
            started_at: self.last().and_then(|(_, reading)| reading.started_at()),
            scraped_at: self.last().map(|(at, _)| at),
        }
    }
}

/// The most worrying first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, strum::IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "lowercase")]
pub enum PodState {
    Down,
    #[strum(serialize = "old code")]
    OldCode,
    /// On the new code, but it has consumed nothing.
    Idle,
    Reporting,
    /// The replay worker, which is no part of the consumer's fleet.
    #[strum(serialize = "replay worker")]
    Worker,
}

impl PodState {
    fn of(reading: &Reading) -> Self {
        match reading {
            Reading { reports: true, .. } => Self::Reporting,
            _ if reading.is_replay_worker() => Self::Worker,
            Reading { new_code: true, .. } => Self::Idle,
            _ => Self::OldCode,
        }
    }

    pub fn name(self) -> &'static str {
        self.into()
    }
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct PodReport {
    pub name: String,
    pub state: PodState,
    pub error: Option<String>,
    pub down_since: Option<Millis>,
    /// Over the last minute, like `rate`.
    pub share: Option<f64>,
    pub rate: Option<f64>,
    /// As last scraped, like `old`.
    #[serde(rename = "header")]
    pub new: Option<u64>,
    #[serde(rename = "body")]
    pub old: Option<u64>,
    pub started_at: Option<Millis>,
    pub scraped_at: Option<Millis>,
}
