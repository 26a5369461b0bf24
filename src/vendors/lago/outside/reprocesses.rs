//! The progress of Lago's own reprocessing, as its inputs and outputs show it.

use crate::replay::{OUTSIDE_IDLE, OUTSIDE_SHOWN_FOR, OutsideRun, RecentRate};
use crate::runtime::prelude::*;

/// The most events whose commit or output is awaited.
const MOST_AWAITED: usize = 500_000;
const MOST_TENANTS: usize = 20;

#[derive(Default)]
struct Reprocess {
    run: OutsideRun,
    pace: RecentRate,
    /// By partition, the offsets that the group has not committed past.
    unconsumed: BTreeMap<i32, VecDeque<i64>>,
    /// The events whose output has not shown, each with whether it is partial.
    awaited: HashSet<(Identity, bool)>,
}

/// Reprocessed events on a consumer's input, by tenant.
#[derive(Default)]
pub struct Reprocesses(BTreeMap<String, Reprocess>);

impl Reprocesses {
    pub fn see_input(
        &mut self,
        tenant: &str,
        (identity, partial): (Identity, bool),
        (partition, offset): (i32, i64),
        at: Millis,
    ) {
        let tenant =
            if self.0.len() < MOST_TENANTS || self.0.contains_key(tenant) { tenant } else { "other organizations" };
        let one = self.0.entry(tenant.to_owned()).or_default();
        if one.run.seen == 0 || (!one.run.active && at - one.run.last > OUTSIDE_IDLE) {
            let what = format!("reprocess of {}", text::shorten(tenant, 60));
            *one = Reprocess::default();
            one.run =
                OutsideRun { what, since: at, produced: Some(0), whole: true, active: true, ..OutsideRun::default() };
        }
        (one.run.seen, one.run.last) = (one.run.seen + 1, one.run.last.max(at));
        if one.awaited.len().max(one.run.lag as usize) < MOST_AWAITED {
            one.awaited.insert((identity, partial));
            one.unconsumed.entry(partition).or_default().push_back(offset);
            one.run.lag += 1;
        } else {
            one.run.whole = false;
        }
    }

    pub fn see_output(&mut self, identity: Identity, expanded: bool) {
        for one in self.0.values_mut() {
            if one.awaited.remove(&(identity, expanded)) {
                one.run.produced = one.run.produced.map(|produced| produced + 1);
            }
        }
    }

    /// Whether any event awaits its output on the expanded topic, or on the enriched one.
    pub fn awaits(&self, expanded: bool) -> bool {
        self.0.values().any(|one| one.awaited.iter().any(|(_, partial)| *partial == expanded))
    }

    /// Records were skipped.
    pub fn miss(&mut self) {
        self.0.values_mut().filter(|one| one.run.active).for_each(|one| one.run.whole = false);
    }

    pub fn is_active(&self) -> bool {
        self.0.values().any(|one| one.run.active)
    }

    pub fn update(&mut self, commits: &BTreeMap<i32, i64>, now: Millis) -> Vec<OutsideRun> {
        for one in self.0.values_mut() {
            for (partition, offsets) in &mut one.unconsumed {
                let passed =
                    offsets.partition_point(|offset| commits.get(partition).is_some_and(|commit| offset < commit));
                offsets.drain(..passed);
                (one.run.consumed, one.run.lag) = (one.run.consumed + passed as u64, one.run.lag - passed as u64);
                one.run.last = if passed > 0 { now } else { one.run.last };
            }
            (one.run.active, one.run.rate) =
                (one.run.lag > 0 || now - one.run.last < OUTSIDE_IDLE, one.pace.update(now, one.run.consumed));
            if !one.run.active {
                one.awaited = HashSet::new();
            }
        }
        self.0.retain(|_, one| one.run.active || now - one.run.last < OUTSIDE_SHOWN_FOR);
        self.0.values().map(|one| one.run.clone()).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_event_with_many_charges_is_produced_once_and_one_with_none_is_only_consumed() {
        let (mut runs, event) = (Reprocesses::default(), |n: u8| Identity::of(&[&[n]]));
        (0..3).for_each(|n| runs.see_input("org", (event(n), true), (0, i64::from(n) * 2), 0));
        [0, 0, 0, 9].into_iter().for_each(|n| runs.see_output(event(n), true));
        let run = runs.update(&[(0, 3)].into(), 1000).remove(0);
        assert_eq!((run.seen, run.consumed, run.produced, run.lag, run.total), (3, 2, Some(1), 1, None));
        runs.update(&[(0, 5)].into(), 2000);
        assert!(!runs.update(&[(0, 5)].into(), 2000 + OUTSIDE_IDLE)[0].active);
    }
}
