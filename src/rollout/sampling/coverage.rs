//! How much of a topic was read, second by second, and how far that lets the header's share be off.

use std::ops::AddAssign;

use crate::runtime::prelude::*;

const KEPT_SECONDS: usize = 3600;
/// Fewer sampled stretches than this say too little about their spread.
const LEAST_SAMPLES: u32 = 3;
const NINETY_FIVE_PERCENT: f64 = 1.96;

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Covered {
    /// The part of the records that was read. It is 1 only if none was skipped.
    pub fraction: f64,
    /// The header's share is within this of the truth, 19 times in 20. Unknown in the first seconds of a sample.
    pub margin: Option<f64>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
struct Sums {
    read: u64,
    skipped: u64,
    samples: u32,
    /// Of the estimated number of records with a header.
    variance: f64,
}

impl AddAssign for Sums {
    fn add_assign(&mut self, other: Self) {
        self.read += other.read;
        self.skipped += other.skipped;
        self.samples += other.samples;
        self.variance += other.variance;
    }
}

impl Sums {
    fn covered(self) -> Covered {
        if self.skipped == 0 {
            return Covered { fraction: 1.0, margin: Some(0.0) };
        }
        let (read, all) = (self.read as f64, (self.read + self.skipped) as f64);
        // The rule of three: a kind of record that a sample of n never met can still have a share of 3/n.
        let margin = (NINETY_FIVE_PERCENT * self.variance.sqrt() / all).max(3.0 / read).min(1.0 - read / all);
        let is_known = self.samples >= LEAST_SAMPLES || self.skipped < self.read / 10;
        Covered { fraction: read / all, margin: is_known.then_some(margin) }
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Coverage {
    total: Sums,
    seconds: VecDeque<(Millis, Sums)>,
    forgotten_until: Option<Millis>,
    last_share: Option<f64>,
}

impl Coverage {
    /// Records a stretch of the topic. `header` of the records that were `read` had the header.
    pub fn add(&mut self, at: Millis, read: u64, header: u64, skipped: u64) {
        let mut sums = Sums { read, skipped, ..Sums::default() };
        let all = (read + skipped) as f64;
        if skipped > 0 && read == 0 {
            sums.variance = (all / 2.0).powi(2);
        } else if skipped > 0 {
            // Records come in runs from one producer, so they are not independent draws. The step from one stretch
            // to the next shows the real spread, and does not mistake a rollout's trend for noise.
            let share = header as f64 / read as f64;
            let stepped = self.last_share.replace(share).map_or(0.0, |last| (share - last).powi(2) / 2.0);
            sums.variance = all * skipped as f64 * stepped.max(share * (1.0 - share) / read as f64);
            sums.samples = 1;
        }
        self.total += sums;
        match self.seconds.back_mut() {
            Some((last, same_second)) if at / 1000 <= *last / 1000 => {
                *last = at.max(*last);
                *same_second += sums;
            }
            _ => self.seconds.push_back((at, sums)),
        }
        if self.seconds.len() > KEPT_SECONDS {
            self.forgotten_until = self.seconds.pop_front().map(|(at, _)| at);
        }
    }

    pub fn overall(&self) -> Covered {
        self.total.covered()
    }

    /// Past the hour that is kept, this is the coverage since launch.
    pub fn since(&self, time: Millis) -> Covered {
        if self.forgotten_until.is_some_and(|until| time <= until) {
            return self.overall();
        }
        let mut sums = Sums::default();
        self.seconds.iter().rev().take_while(|(at, _)| *at >= time).for_each(|(_, second)| sums += *second);
        sums.covered()
    }
}
