//! Chooses which records to read, round by round, so that each has the same chance whatever its partition, and
//! says how good that sample is.
//!
//! A jump costs a fetch that is partly wasted, so a round probes (reads a span of) only a few partitions. Each
//! partition earns credit with its traffic and spends it when probed, which keeps the sample in proportion.

use std::ops::AddAssign;

use crate::kafka::{Offsets, Span};
use crate::runtime::prelude::*;

const MOST_PROBES: f64 = 16.0;
/// The pieces in which a round's quota is handed out.
const SLICES: u64 = 64;
const KEPT_SECONDS: usize = 3600;
/// Fewer sampled stretches than this say too little about their spread.
const LEAST_SAMPLES: u32 = 3;
const NINETY_FIVE_PERCENT: f64 = 1.96;

/// What a round took.
#[derive(Clone, Copy, Debug)]
pub struct Cost {
    pub records: u64,
    pub probes: usize,
    /// The bytes fetched, as a number of average records.
    pub fetched: f64,
    /// With the wait for the budget.
    pub time: Duration,
}

#[derive(Debug, Default)]
struct SampledPartition {
    /// Nothing below this may be read, since some of it has been.
    unread: i64,
    end: i64,
    /// Offsets that are new in this round.
    fresh: i64,
    credit: f64,
    wanted: i64,
}

#[derive(Debug)]
pub struct Sampler {
    partitions: BTreeMap<i32, SampledPartition>,
    /// Records a round.
    quota: f64,
    probes: f64,
    random: fastrand::Rng,
}

impl Sampler {
    /// Takes over from a reader that was last up to date at `caught_up`, and then got as far as `reached`. That reader
    /// favoured quiet partitions, so they start in debt.
    pub fn new(caught_up: &Offsets, reached: &Offsets, per_second: f64, seed: u64) -> Self {
        let state = |(&partition, &unread): (&i32, &i64)| {
            let end = caught_up.get(&partition).map_or(unread, |&end| end.min(unread));
            (partition, SampledPartition { unread, end, credit: (end - unread) as f64, ..SampledPartition::default() })
        };
        let partitions = reached.iter().map(state).collect();
        Self { partitions, quota: per_second.max(1.0), probes: 4.0, random: fastrand::Rng::with_seed(seed) }
    }

    /// The offsets up to `ends` that no round has covered yet.
    pub fn unplanned(&self, ends: &Offsets) -> u64 {
        let fresh = |(partition, end): (&i32, &i64)| end - self.partitions.get(partition).map_or(0, |state| state.end);
        ends.iter().map(|end| fresh(end).max(0) as u64).sum()
    }

    /// The probes that stand for everything up to `ends`.
    pub fn plan(&mut self, ends: &Offsets) -> Vec<Span> {
        let all = self.unplanned(ends) as f64;
        // Credits sum to zero between rounds, so any deficit is records that were read before sampling began.
        let read_ahead = -self.partitions.values().map(|state| state.credit).sum::<f64>();
        let quota = self.quota.min(all - read_ahead.max(0.0)).max(0.0).round();
        self.partitions.values_mut().for_each(|state| state.fresh = 0);
        for (&partition, &end) in ends {
            let state = self.partitions.entry(partition).or_default();
            (state.fresh, state.end) = ((end - state.end).max(0), end.max(state.end));
            state.credit += state.fresh as f64 * (quota + read_ahead) / all.max(1.0);
        }
        if self.quota >= all - read_ahead {
            // All of it fits, so no partition has to wait for its turn.
            for state in self.partitions.values_mut() {
                (state.wanted, state.credit) = (state.fresh.min(state.end - state.unread).max(0), 0.0);
            }
        } else {
            self.hand_out(quota as u64);
        }
        let wanted = self.partitions.iter_mut().filter(|(_, state)| state.wanted > 0);
        let probe = |(&partition, state): (&i32, &mut SampledPartition)| {
            let wanted = std::mem::take(&mut state.wanted);
            let earliest = (state.end - state.fresh.max(wanted)).max(state.unread);
            // Centred on a random record, so that a periodic producer is not always met in the same phase. A
            // random start would hardly ever reach the ends of a burst.
            let start = (self.random.i64(earliest..state.end) - wanted / 2).clamp(earliest, state.end - wanted);
            state.unread = start + wanted;
            Span { partition, start, end: state.unread }
        };
        wanted.map(probe).collect()
    }

    fn hand_out(&mut self, quota: u64) {
        let (mut left, mut probes) = (quota as i64, 0);
        while left > 0 {
            let is_open = |state: &&mut SampledPartition| {
                state.unread + state.wanted < state.end && (state.wanted > 0 || probes < self.probes.round() as usize)
            };
            let open = self.partitions.values_mut().filter(is_open);
            let Some(state) = open.max_by(|a, b| a.credit.total_cmp(&b.credit)) else { return };
            let slice = (quota.div_ceil(SLICES) as i64).min(left).min(state.end - state.unread - state.wanted);
            probes += usize::from(state.wanted == 0);
            state.wanted += slice;
            state.credit -= slice as f64;
            left -= slice;
        }
    }

    /// Sizes the next round to take a second, with at least half of what it fetches put to use.
    pub fn learn(&mut self, cost: Cost) {
        if cost.probes == 0 {
            return;
        }
        let (records, seconds) = (cost.records as f64, cost.time.as_secs_f64().max(0.25));
        let waste = ((cost.fetched - records) / cost.probes as f64).max(1.0);
        let probes = (cost.fetched / seconds / (2.0 * waste)).clamp(1.0, MOST_PROBES);
        self.probes = f64::midpoint(self.probes, probes);
        self.quota = f64::midpoint(self.quota, records / seconds).max(waste / 2.0).max(1.0);
    }

    /// Where a reader of everything can take over.
    pub fn ends(&self) -> Offsets {
        self.partitions.iter().map(|(&partition, state)| (partition, state.end)).collect()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Covered {
    /// The part of the records that was read. It is 1 only if none was skipped.
    pub fraction: f64,
    /// The new form's share is within this of the truth, 19 times in 20. Unknown in the first seconds of a sample.
    pub margin: Option<f64>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
struct Sums {
    read: u64,
    skipped: u64,
    samples: u32,
    /// Of the estimated number of records in the new form.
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

/// How much of a topic was read, second by second, and how far that lets the new form's share be off.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Coverage {
    total: Sums,
    seconds: VecDeque<(Millis, Sums)>,
    forgotten_until: Option<Millis>,
    last_share: Option<f64>,
}

impl Coverage {
    /// Records a stretch of the topic. `new` of the records that were `read` were in the new form.
    pub fn add(&mut self, at: Millis, read: u64, new: u64, skipped: u64) {
        let mut sums = Sums { read, skipped, ..Sums::default() };
        let all = (read + skipped) as f64;
        if skipped > 0 && read == 0 {
            sums.variance = (all / 2.0).powi(2);
        } else if skipped > 0 {
            // Records come in runs from one producer, so they are not independent draws. The step from one stretch
            // to the next shows the real spread, and does not mistake a rollout's trend for noise.
            let share = new as f64 / read as f64;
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

#[cfg(test)]
mod tests;
