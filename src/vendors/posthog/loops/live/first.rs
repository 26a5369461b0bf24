//! Changes that were seen just once, which is nearly all of them, at 16 bytes each.

use super::track::TimedChange;
use crate::runtime::prelude::*;

/// Shards keep each rebuild short, and its spare copy small.
const SHARDS: usize = 16;
/// Just under what a table of 2¹⁷ buckets holds before it doubles. All shards together take 36 MB at most.
const SHARD_SIZE: usize = 114_000;

#[derive(Default)]
pub struct FirstSightings {
    shards: [HashMap<u64, TimedChange>; SHARDS],
}

impl FirstSightings {
    /// Gives the earlier sighting of `key`, or else remembers this one.
    pub fn earlier_or_insert(&mut self, key: u64, sighting: TimedChange) -> Option<TimedChange> {
        let shard = &mut self.shards[key as usize % SHARDS];
        if let Some(&earlier) = shard.get(&key) {
            return Some(earlier);
        }
        if shard.len() >= SHARD_SIZE {
            // At random and not by age: a flood that outruns the oldest-first order would hide every loop for good.
            let mut random = fastrand::Rng::with_seed(key);
            rebuild(shard, |_| random.u8(..4) > 0);
        }
        shard.insert(key, sighting);
        None
    }

    pub fn expire(&mut self, before: Millis) {
        for shard in &mut self.shards {
            if shard.values().any(|sighting| sighting.time() < before) {
                rebuild(shard, |sighting| sighting.time() >= before);
            }
        }
    }

    #[cfg(test)]
    pub fn capacity(&self) -> usize {
        self.shards.iter().map(HashMap::capacity).sum()
    }
}

/// `retain` would leave tombstones, which make a nearly full table double.
fn rebuild(shard: &mut HashMap<u64, TimedChange>, mut keep: impl FnMut(TimedChange) -> bool) {
    *shard = std::mem::take(shard).into_iter().filter(|&(_, sighting)| keep(sighting)).collect();
}
