//! Chooses which records to read, round by round, so that each has the same chance whatever its partition.
//!
//! A jump costs a fetch that is partly wasted, so a round probes only a few partitions. Each partition earns credit
//! with its traffic and spends it when probed, which keeps the sample in proportion from the first rounds on.

use std::collections::BTreeMap;
use std::time::Duration;

const MOST_PROBES: f64 = 16.0;
/// The pieces in which a round's quota is handed out.
const SLICES: u64 = 64;

/// Read a partition from `start` up to, and without, `end`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Probe {
    pub partition: i32,
    pub start: i64,
    pub end: i64,
}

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
    lanes: BTreeMap<i32, SampledPartition>,
    /// Records a round.
    quota: f64,
    probes: f64,
    chance: fastrand::Rng,
}

impl Sampler {
    /// Takes over from a reader that was last up to date at `fair`, and then got as far as `reached`. That reader
    /// favoured quiet partitions, so they start in debt.
    pub fn new(fair: &BTreeMap<i32, i64>, reached: &BTreeMap<i32, i64>, per_second: f64, seed: u64) -> Self {
        let lane = |(&partition, &unread): (&i32, &i64)| {
            let end = fair.get(&partition).map_or(unread, |&end| end.min(unread));
            (partition, SampledPartition { unread, end, credit: (end - unread) as f64, ..SampledPartition::default() })
        };
        let lanes = reached.iter().map(lane).collect();
        Self { lanes, quota: per_second.max(1.0), probes: 4.0, chance: fastrand::Rng::with_seed(seed) }
    }

    /// The offsets up to `ends` that no round has answered for yet.
    pub fn unplanned(&self, ends: &BTreeMap<i32, i64>) -> u64 {
        let fresh = |(partition, end): (&i32, &i64)| end - self.lanes.get(partition).map_or(0, |lane| lane.end);
        ends.iter().map(|end| fresh(end).max(0) as u64).sum()
    }

    /// The probes that stand for everything up to `ends`.
    pub fn plan(&mut self, ends: &BTreeMap<i32, i64>) -> Vec<Probe> {
        let all = self.unplanned(ends) as f64;
        // Credits sum to nothing between rounds. What they lack was read outside a plan.
        let read_ahead = -self.lanes.values().map(|lane| lane.credit).sum::<f64>();
        let quota = self.quota.min(all - read_ahead.max(0.0)).max(0.0).round();
        self.lanes.values_mut().for_each(|lane| lane.fresh = 0);
        for (&partition, &end) in ends {
            let lane = self.lanes.entry(partition).or_default();
            (lane.fresh, lane.end) = ((end - lane.end).max(0), end.max(lane.end));
            lane.credit += lane.fresh as f64 * (quota + read_ahead) / all.max(1.0);
        }
        if self.quota >= all - read_ahead {
            // All of it fits, so no partition has to wait for its turn.
            for lane in self.lanes.values_mut() {
                (lane.wanted, lane.credit) = (lane.fresh.min(lane.end - lane.unread).max(0), 0.0);
            }
        } else {
            self.hand_out(quota as u64);
        }
        let wanted = self.lanes.iter_mut().filter(|(_, lane)| lane.wanted > 0);
        let probe = |(&partition, lane): (&i32, &mut SampledPartition)| {
            let wanted = std::mem::take(&mut lane.wanted);
            let earliest = (lane.end - lane.fresh.max(wanted)).max(lane.unread);
            // Around a chance record, so that a producer with a beat of its own is not always met on the same beat. A
            // chance start would hardly ever reach the ends of a burst.
            let start = (self.chance.i64(earliest..lane.end) - wanted / 2).clamp(earliest, lane.end - wanted);
            lane.unread = start + wanted;
            Probe { partition, start, end: lane.unread }
        };
        wanted.map(probe).collect()
    }

    fn hand_out(&mut self, quota: u64) {
        let (mut left, mut probes) = (quota as i64, 0);
        while left > 0 {
            let is_open = |lane: &&mut SampledPartition| {
                lane.unread + lane.wanted < lane.end && (lane.wanted > 0 || probes < self.probes.round() as usize)
            };
            let open = self.lanes.values_mut().filter(is_open);
            let Some(lane) = open.max_by(|a, b| a.credit.total_cmp(&b.credit)) else { return };
            let slice = (quota.div_ceil(SLICES) as i64).min(left).min(lane.end - lane.unread - lane.wanted);
            probes += usize::from(lane.wanted == 0);
            lane.wanted += slice;
            lane.credit -= slice as f64;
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
    pub fn ends(&self) -> BTreeMap<i32, i64> {
        self.lanes.iter().map(|(&partition, lane)| (partition, lane.end)).collect()
    }
}
