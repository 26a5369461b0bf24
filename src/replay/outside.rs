//! Replays that something else started, such as a script, or a replay worker that was scaled up by hand.

use crate::record::text::or_unknown;
use crate::runtime::prelude::*;

pub const OUTSIDE_EVERY: Duration = Duration::from_secs(2);
/// How long a run may be still before it counts as ended, and how long an ended one is shown.
pub const OUTSIDE_IDLE: Millis = 30_000;
pub const OUTSIDE_SHOWN_FOR: Millis = 3_600_000;
const RATE_OVER: Millis = 10_000;

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct OutsideRun {
    pub pipeline: String,
    /// Such as "reprocess of org-1", or "worker on orders-dlq". Untrusted.
    pub what: String,
    pub active: bool,
    pub since: Millis,
    pub last: Millis,
    /// The events that came to the topic. For a worker, its offsets: those consumed and those left.
    pub seen: u64,
    pub consumed: u64,
    /// The events with an output. For a worker, its invocations, if its metrics are scraped.
    pub produced: Option<u64>,
    pub lag: u64,
    /// Consumed a second, lately.
    pub rate: Option<f64>,
    /// `None` where it cannot be known, and then there is no percentage.
    pub total: Option<u64>,
    /// False if some of it was missed, so that the counts are lower bounds.
    pub whole: bool,
    /// Whether this is a worker, and if so, whether it reads the dead-letter topic itself.
    #[serde(skip)]
    pub worker_on_dead_letters: Option<bool>,
}

impl OutsideRun {
    /// Such as "1,200 seen, 1,150 consumed, 1,100 produced, lag 50, 200/s".
    pub fn figures(&self) -> String {
        let (least, produced) = (if self.whole { "" } else { "at least " }, or_unknown(self.produced, count));
        let rate =
            self.rate.filter(|_| self.active).map(|rate| format!(", {}/s", text::compact(rate))).unwrap_or_default();
        let [seen, consumed, lag] = [self.seen, self.consumed, self.lag].map(count);
        format!("{least}{seen} seen, {consumed} consumed, {produced} produced, lag {lag}{rate}")
    }
}

#[derive(Default)]
pub struct RecentRate(VecDeque<(Millis, u64)>);

impl RecentRate {
    pub fn update(&mut self, now: Millis, total: u64) -> Option<f64> {
        self.0.push_back((now, total));
        self.0.retain(|(at, _)| now - at <= RATE_OVER);
        let (since, before) = self.0.front().filter(|(since, _)| now - since >= 1000)?;
        Some(total.saturating_sub(*before) as f64 * 1000.0 / (now - since) as f64)
    }
}
