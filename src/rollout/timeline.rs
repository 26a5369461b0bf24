//! The fleet's increases over the last hour, second by second.

use super::reading::Counters;
use crate::runtime::prelude::*;

/// The longest window, and a margin since windows end at the last complete scrape.
const KEPT_SECONDS: i64 = 3600 + 300;

#[derive(Clone, Debug, Default)]
pub struct Timeline {
    seconds: BTreeMap<i64, Counters>,
}

impl Timeline {
    /// Spreads an increase evenly over the time that it took, so that a missed scrape makes no spike.
    pub fn spread(&mut self, from: Millis, to: Millis, increase: &Counters) {
        if increase.is_zero() {
            return;
        }
        let from = from.min(to - 1);
        let last = (to - 1).div_euclid(1000);
        for second in from.div_euclid(1000).max(last - KEPT_SECONDS)..=last {
            let part = overlap(second, from, to) as f64 / (to - from) as f64;
            *self.seconds.entry(second).or_default() += increase.scaled(part);
        }
    }

    /// The increase in whole seconds, from the one that holds `from` to the one that ends at or after `to`.
    pub fn sum(&self, from: Millis, to: Millis) -> Counters {
        self.weighted(from, to, |_| 1.0)
    }

    /// The increase between two moments, taking the seconds at either end in part.
    pub fn between(&self, from: Millis, to: Millis) -> Counters {
        self.weighted(from, to, |second| overlap(second, from, to) as f64 / 1000.0)
    }

    fn weighted(&self, from: Millis, to: Millis, weight: impl Fn(i64) -> f64) -> Counters {
        let mut sum = Counters::default();
        if from < to {
            for (&second, increase) in self.seconds.range(from.div_euclid(1000)..=(to - 1).div_euclid(1000)) {
                sum += increase.scaled(weight(second));
            }
        }
        sum
    }

    pub fn trim(&mut self, now: Millis) {
        self.seconds = self.seconds.split_off(&(now.div_euclid(1000) - KEPT_SECONDS));
    }
}

fn overlap(second: i64, from: Millis, to: Millis) -> Millis {
    to.min((second + 1) * 1000) - from.max(second * 1000)
}
