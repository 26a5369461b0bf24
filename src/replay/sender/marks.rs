//! Records' states, packed for the ledger.

use crate::replay::ledger::{Mark, Plan, RecordState};
use crate::runtime::prelude::*;

/// How many origins one mark names. Its count includes the others.
pub const LISTED_ORIGINS: usize = 100;

pub struct Marks {
    /// Whether origins are needed, because the records are not listed parks.
    backfill: bool,
    partial: bool,
    groups: BTreeMap<(RecordState, Option<&'static str>), Members>,
}

/// A count, and the slots and origins among it.
type Members = (u64, Vec<u32>, Vec<String>);

impl Marks {
    pub fn new(plan: &Plan) -> Self {
        Self { backfill: plan.backfill.is_some(), partial: plan.is_partial(), groups: BTreeMap::new() }
    }

    pub fn add(&mut self, state: RecordState, why: Option<&'static str>, slot: Option<u32>, origin: Option<&str>) {
        let (records, slots, origins) = self.groups.entry((state, why)).or_default();
        *records += 1;
        slots.extend(slot);
        let expected = matches!(state, RecordState::Planned | RecordState::Confirmed)
            || (self.partial && state == RecordState::NoOutput);
        origins
            .extend(origin.filter(|_| self.backfill && !expected && origins.len() < LISTED_ORIGINS).map(String::from));
    }

    pub fn finish(self) -> Vec<Mark> {
        let mark = |((state, why), (records, mut places, origins)): ((_, Option<&str>), (_, Vec<u32>, _))| {
            places.sort_unstable();
            let slots = places.chunk_by(|a, b| a + 1 == *b).map(|run| (run[0], run[0] + run.len() as u32)).collect();
            Mark { state, records, slots, origins, why: why.map(String::from) }
        };
        self.groups.into_iter().map(mark).collect()
    }
}
