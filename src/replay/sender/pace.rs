//! The rate cap, and the size of a batch.
//!
//! Nothing is sent while the holder waits for the ledger or asks for commits. Over a slow link that is a good part of the
//! time, so batches grow with those waits, and the records that fell due meanwhile go afterwards.

use crate::runtime::prelude::*;

const SECOND: Duration = Duration::from_secs(1);
/// A batch lasts this many times the wait before it, within these bounds.
const BATCH_PER_WAIT: u32 = 10;
const LONGEST_BATCH: Duration = Duration::from_secs(5);

#[derive(Default)]
pub struct Pace {
    /// When the next record is due.
    next: Option<Duration>,
    /// When records went in the last second, and how many.
    recent: VecDeque<(Duration, u64)>,
    /// When the last batch was all handed over, unless the run has been held back since.
    batch_ended: Option<Duration>,
    was_held_back: bool,
    /// How long it took from there to the next batch's first record.
    wait_between_batches: Duration,
}

impl Pace {
    /// How many of `most` records may go now, at `rate` a second. A rate of 0 is no cap.
    ///
    /// A wait of up to a second is made up for, though no second gets more than a tenth above the rate. A longer one is not.
    pub fn take(&mut self, now: Duration, rate: u32, most: usize) -> usize {
        if let Some(ended) = self.batch_ended.take() {
            self.wait_between_batches = now - ended;
        }
        if rate == 0 {
            return most;
        }
        let gap = SECOND / rate;
        let was_idle = self.recent.back().is_none_or(|(at, _)| now - *at > SECOND + gap);
        let earliest = if std::mem::take(&mut self.was_held_back) { now } else { now.saturating_sub(SECOND) };
        let next = self.next.filter(|_| !was_idle).unwrap_or(now).clamp(earliest, now + gap);
        while self.recent.front().is_some_and(|(at, _)| now - *at >= SECOND) && self.recent.len() > 1 {
            self.recent.pop_front();
        }
        let in_last_second: u64 = self.recent.iter().filter(|(at, _)| now - *at < SECOND).map(|(_, count)| count).sum();
        let room = (u64::from(rate) * 11 / 10).saturating_sub(in_last_second).min(most as u64);
        let due = now.checked_sub(next).map_or(0, |late| 1 + late.as_nanos() / gap.as_nanos().max(1)).min(room.into());
        self.next = Some(next + gap * due as u32);
        self.recent.extend((due > 0).then_some((now, due as u64)));
        due as usize
    }

    pub fn end_batch(&mut self, now: Duration) {
        self.batch_ended = Some(now);
    }

    /// The run is waiting for its consumer, which says nothing about the link and is not made up for.
    pub fn hold_back(&mut self) {
        (self.batch_ended, self.was_held_back) = (None, true);
    }

    /// How long the next batch should take to send.
    pub fn batch_time(&self) -> Duration {
        (self.wait_between_batches * BATCH_PER_WAIT).clamp(SECOND, LONGEST_BATCH)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// How many records go in each tick of 10 ms, over a minute in which `is_busy` ticks send nothing.
    fn sent(rate: u32, is_busy: impl Fn(u64) -> bool) -> Vec<usize> {
        let mut pace = Pace::default();
        let send = |tick| if is_busy(tick) { 0 } else { pace.take(Duration::from_millis(tick * 10), rate, 1000) };
        (0..6000).map(send).collect()
    }

    #[test]
    fn the_cap_holds_and_a_pause_earns_no_burst() {
        let total: usize = sent(500, |_| false).iter().sum();
        assert!((29_990..=30_000).contains(&total), "{total}");
        assert_eq!(sent(500, |tick| (100..3000).contains(&tick))[3000], 1);
        assert_eq!(sent(1, |_| false).iter().sum::<usize>(), 60);
    }

    #[test]
    fn a_wait_for_the_consumer_earns_no_burst() {
        let mut pace = Pace::default();
        pace.take(Duration::ZERO, 500, 1000);
        pace.hold_back();
        assert_eq!(pace.take(Duration::from_millis(900), 500, 1000), 1);
    }

    #[test]
    fn short_waits_are_made_up_for_within_a_tenth_of_the_cap() {
        let ticks = sent(500, |tick| tick % 400 < 40 || tick % 100 > 87);
        assert!((28_500..=30_000).contains(&ticks.iter().sum::<usize>()), "{}", ticks.iter().sum::<usize>());
        assert_eq!(ticks.windows(100).map(|second| second.iter().sum::<usize>()).max(), Some(550));
    }
}
