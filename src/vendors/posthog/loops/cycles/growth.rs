//! Proves that a growing queue of runs never empties. Such a queue is never in the same state twice.
//!
//! Runs that wait side by side go one after the other, so the runs that they trigger wait side by side too. Take some
//! short rows of runs. If each row, whatever the account's tags, triggers runs that hold one of the rows, there is no end.

use super::scope::{AccountTags, CycleScope, Descent, SearchSteps, WaitingRun};
use crate::runtime::prelude::*;

/// A longer row does more that can be relied on, but there are more rows to check.
const ROW_LENGTHS: [usize; 3] = [2, 6, 24];
const MOST_ROWS: usize = 64;

pub fn never_empties(scope: &CycleScope, tags: &AccountTags, queue: &[WaitingRun], steps: &mut SearchSteps) -> bool {
    let Some(states) = reachable_tags(scope, tags, queue, steps) else { return false };
    ROW_LENGTHS.iter().any(|&length| rows_recur(scope, &states, queue, length, steps).is_some())
}

/// The tags that the account can come to have, were the runs to go in any order. `None` if it can come to a run whose
/// outcome is unknown.
fn reachable_tags(
    scope: &CycleScope,
    tags: &AccountTags,
    queue: &[WaitingRun],
    steps: &mut SearchSteps,
) -> Option<BTreeSet<AccountTags>> {
    let mut states = BTreeSet::from([tags.clone()]);
    let mut flows: BTreeSet<_> = queue.iter().map(|run| run.flow).collect();
    loop {
        let (known_states, known_flows) = (states.clone(), flows.clone());
        for (state, &flow) in known_states.iter().cartesian_product(&known_flows) {
            steps.spend(1 + state.len())?;
            let (mut tags, mut triggered) = (state.clone(), Vec::new());
            scope.run(WaitingRun { flow, descent: Descent::Other }, false, &mut tags, &mut triggered, steps)?;
            states.insert(tags);
            flows.extend(triggered.iter().map(|run| run.flow));
        }
        if (states.len(), flows.len()) == (known_states.len(), known_flows.len()) {
            return Some(states);
        }
    }
}

/// Each row starts with one of the cycle's own runs, so it is this cycle that goes on.
fn rows_recur(
    scope: &CycleScope,
    states: &BTreeSet<AccountTags>,
    queue: &[WaitingRun],
    length: usize,
    steps: &mut SearchSteps,
) -> Option<()> {
    let first_row = |runs: &[WaitingRun]| {
        let row = runs.iter().skip_while(|run| !run.is_own()).take(length).copied().collect_vec();
        (!row.is_empty()).then_some(row)
    };
    let mut rows = vec![first_row(queue)?];
    for checked in 0..MOST_ROWS {
        let Some(row) = rows.get(checked).cloned() else { return Some(()) };
        for state in states {
            let (mut tags, mut triggered) = (state.clone(), Vec::new());
            for &run in &row {
                scope.run(run, false, &mut tags, &mut triggered, steps)?;
            }
            steps.spend(state.len() + rows.len() * (1 + triggered.len() / 8))?;
            if !rows.iter().any(|known| triggered.windows(known.len()).any(|some| some == known)) {
                rows.push(first_row(&triggered)?);
            }
        }
    }
    None
}
