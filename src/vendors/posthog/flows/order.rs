//! The order in which a workflow's run takes its actions, as far as that is the same for every run.

use serde_json::Value;

use crate::runtime::prelude::*;

const BRANCHES: [&str; 3] = ["conditional_branch", "random_cohort_branch", "wait_until_condition"];
const DELAYS: [&str; 2] = ["delay", "wait_until_time_window"];
/// Stands for a wait of unknown length. It need only outlast a burst of runs that wake together.
const SHORTEST_WAIT: Millis = 10_000;

fn is_one_of(action: &Value, types: &[&str]) -> bool {
    action["type"].as_str().is_some_and(|kind| types.contains(&kind))
}

/// The places in `actions` that a run goes through, up to its first fork. Without edges, the list gives the order.
pub fn always_reached(actions: &[Value], edges: &Value) -> Vec<usize> {
    let Some(edges) = edges.as_array().filter(|edges| !edges.is_empty()) else {
        return (0..actions.len()).take_while(|&index| !is_one_of(&actions[index], &BRANCHES)).collect();
    };
    let places: HashMap<_, _> = actions.iter().map(|action| action["id"].as_str()).zip(0usize..).collect();
    let onward = edges.iter().map(|edge| (edge["from"].as_str(), edge["to"].as_str())).into_group_map();
    let next = |&index: &usize| {
        let only_way = onward.get(&actions[index]["id"].as_str())?.iter().all_equal_value().ok()?;
        places.get(only_way).copied()
    };
    let (trigger, mut seen) = (actions.iter().position(|action| action["type"] == "trigger"), HashSet::new());
    std::iter::successors(trigger, next).take_while(|&index| seen.insert(index)).collect()
}

/// How long a run waits before the first action that `is_wanted`, by its place in `actions`.
pub fn wait_before(actions: &[Value], edges: &Value, is_wanted: impl Fn(usize) -> bool) -> Millis {
    let reached = always_reached(actions, edges);
    let before = reached.iter().take_while(|&&index| !is_wanted(index)).map(|&index| &actions[index]).collect_vec();
    let waits = |action: &Value| is_one_of(action, &DELAYS) || action["type"] == "wait_until_condition";
    let is_past_a_fork = before.len() == reached.len();
    let has_waited = if is_past_a_fork { actions.iter().any(waits) } else { before.iter().copied().any(waits) };
    let known = before.into_iter().filter_map(delay_length).fold(0, Millis::saturating_add);
    if has_waited { known.max(SHORTEST_WAIT) } else { 0 }
}

fn delay_length(action: &Value) -> Option<Millis> {
    let length = action["config"]["delay_duration"].as_str().filter(|_| !may_be_skipped(action))?;
    humantime::parse_duration(length).ok()?.as_millis().try_into().ok()
}

/// A branch can wait for its condition.
pub fn may_wait(action: &Value) -> bool {
    is_one_of(action, &DELAYS) || is_one_of(action, &BRANCHES)
}

/// An action can have filters of its own.
pub fn may_be_skipped(action: &Value) -> bool {
    let has = |field: &&str| action["filters"][field].as_array().is_some_and(|entries| !entries.is_empty());
    ["properties", "events", "actions"].iter().any(has)
}
