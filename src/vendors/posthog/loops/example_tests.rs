//! Which cycles are shown to repeat, and by what run.

use serde_json::{Value, json};

use super::tests::{analyse, flow, found, pair};
use crate::runtime::prelude::*;

fn example(flows: &Value) -> Vec<String> {
    let lines = analyse(flows).cycles[0].example.as_ref().unwrap().lines();
    lines.into_iter().map(|(_, sentence)| sentence).collect()
}

fn pair_and(other: Value) -> Vec<String> {
    found(&json!([pair()[0], pair()[1], other]))
}

fn insert(mut flow: Value, at: usize, kind: &str) -> Value {
    flow["actions"].as_array_mut().unwrap().insert(at, json!({"type": kind}));
    flow
}

fn filtered(mut flow: Value) -> Value {
    flow["trigger"]["filters"]["properties"].as_array_mut().unwrap().push(json!({"key": "plan", "type": "person"}));
    flow
}

#[test]
fn a_likely_cycle_shows_its_run() {
    let expected = [
        "An account has no tags. Someone adds x.",
        "A removes x, adds y",
        "B adds x, removes y",
        "The tags and the waiting runs are as before run 1. It repeats.",
    ];
    assert_eq!(example(&pair()), expected);
    let on_removal = json!([flow("a", "-x", &["add x", "remove x"])]);
    assert_eq!(example(&on_removal)[..2], ["An account has x. Someone removes x.", "A adds x, removes x"]);
}

#[test]
fn the_order_of_actions_decides() {
    assert_eq!(found(&json!([flow("a", "+x", &["remove x", "add x"])])), ["a likely"]);
    assert_eq!(found(&json!([flow("a", "+x", &["add x", "remove x"])])), ["a possible"]);
}

#[test]
fn a_start_may_need_another_workflow_or_a_tag_that_nothing_names() {
    let by_another = json!([flow("a", "+x", &["add x", "remove x"]), flow("b", "+go", &["add x", "remove x"])]);
    assert_eq!(example(&by_another)[0], "An account has no tags. Someone adds go.");
    let any_tag = json!([flow("a", "+", &["add x", "remove x"])]);
    assert_eq!(example(&any_tag)[0], "An account has no tags. Someone adds other-tag.");
}

#[test]
fn a_queue_that_grows_for_ever_is_likely() {
    let doubling = json!([flow("a", "+x", &["remove x", "add x"]), flow("b", "+x", &["remove x", "add x"])]);
    assert_eq!(example(&doubling).last().unwrap(), "The tags are as before run 1, and more runs wait. It never ends.");
}

#[test]
fn a_wide_burst_that_dies_out_is_not() {
    // Each stage doubles the queue and leaves the tags as they were. The last one fails to start the first again.
    let stage = |n: usize| {
        let (remove, add) = (format!("remove s{}", n + 1), format!("add s{}", n + 1));
        flow(&n.to_string(), &format!("+s{n}"), &[&add, &remove, &add, &remove])
    };
    let last = flow("last", "+s8", &["add s0"]);
    let undoer = filtered(flow("undo", "+s8", &["remove s0"]));
    let cycles = analyse(&(0..8).map(stage).chain([last, undoer]).collect()).cycles;
    assert_eq!(cycles.iter().map(|cycle| cycle.certainty.word()).collect_vec(), ["possible"]);
}

#[test]
fn a_cycle_is_not_likely_for_being_triggered_by_one_that_is() {
    let spinning = flow("a", "+x", &["remove x", "add x"]);
    let flows = json!([spinning, flow("b", "+x", &["add y"]), flow("c", "+y", &["add y", "remove y"])]);
    assert_eq!(found(&flows), ["a likely", "c possible"]);
}

#[test]
fn a_bystander_whose_run_is_unknown_matters_only_if_it_can_touch_the_cycle() {
    assert_eq!(pair_and(filtered(flow("c", "+y", &["add seen"]))), ["a,b likely"]);
    assert_eq!(pair_and(insert(flow("c", "+y", &["add seen"]), 0, "delay")), ["a,b likely"]);
    assert_eq!(pair_and(filtered(flow("c", "+elsewhere", &["remove x"]))), ["a,b likely"]);
    assert_eq!(pair_and(filtered(flow("c", "+y", &["remove x"]))), ["a,b possible"]);
    assert_eq!(pair_and(flow("c", "+y", &["remove {tag}"])), ["a,b possible"]);
}

#[test]
fn a_delay_matters_only_where_another_run_could_overtake() {
    let delayed = insert(pair()[0].clone(), 0, "delay");
    assert_eq!(found(&json!([delayed, pair()[1]])), ["a,b likely"]);
    assert_eq!(found(&json!([delayed, pair()[1], flow("c", "+x", &["remove y"])])), ["a,b possible"]);
}

#[test]
fn a_delayed_action_on_a_tag_that_nothing_hears_changes_nothing() {
    let then = |action: &str| found(&json!([insert(flow("a", "+x", &["set y", action]), 1, "delay"), pair()[1]]));
    assert_eq!([then("add emailed"), then("remove emailed")], [["a,b likely"]; 2]);
    assert_eq!([then("set emailed"), then("remove x")], [["a,b possible"]; 2]);
}

#[test]
fn a_value_in_a_tag_filter_that_is_not_in_lower_case_may_or_may_not_match() {
    let with = |operator: &str, values: &[&str]| {
        let mut one = flow("a", "+", &["remove y", "add y"]);
        one["trigger"]["filters"]["properties"] = json!([{"key": "tag", "value": values, "operator": operator}]);
        found(&json!([one]))
    };
    assert_eq!([with("exact", &["other", "Y"]), with("is_not", &["Y"])], [["a possible"]; 2]);
    assert_eq!([with("exact", &["Other", "y"]), with("exact", &["Y", "y"]), with("is_not", &["Z"])], [["a likely"]; 3]);
    assert_eq!(with("is_not", &["Y", "y"]), [""; 0]);
}

#[test]
fn a_start_that_a_person_cannot_make_is_a_workflows() {
    let start = |filtered: &[usize], operator: &str, actors: &[&str]| {
        let mut flows = pair();
        for &at in filtered {
            let filter = json!({"key": "actor_type", "value": actors, "operator": operator});
            flows[at]["trigger"]["filters"]["properties"].as_array_mut().unwrap().push(filter);
        }
        example(&flows).remove(0)
    };
    assert_eq!(start(&[0, 1], "exact", &["workflow"]), "An account has no tags. A workflow adds x.");
    assert_eq!(start(&[0, 1], "is_not", &["user"]), "An account has no tags. A workflow adds x.");
    assert_eq!(start(&[0, 1], "exact", &["workflow", "user"]), "An account has no tags. Someone adds x.");
    assert_eq!(start(&[0], "exact", &["workflow"]), "An account has no tags. Someone adds y.");
}

#[test]
fn edges_give_the_order_and_a_fork_leaves_it_unknown() {
    let with_edges = |edges: &[[&str; 2]]| {
        let mut one = insert(insert(flow("a", "+x", &["add x", "remove x"]), 0, "trigger"), 3, "conditional_branch");
        for (action, id) in one["actions"].as_array_mut().unwrap().iter_mut().zip(["start", "add", "remove", "if"]) {
            action["id"] = id.into();
        }
        one["edges"] = edges.iter().map(|[from, to]| json!({"from": from, "to": to})).collect();
        found(&json!([one]))
    };
    assert_eq!(with_edges(&[["start", "remove"], ["remove", "add"], ["add", "if"], ["if", "add"]]), ["a likely"]);
    assert_eq!(with_edges(&[["start", "add"], ["add", "remove"]]), ["a possible"]);
    assert_eq!(with_edges(&[["start", "if"], ["if", "remove"], ["if", "exit"], ["remove", "add"]]), ["a possible"]);
    let mut skippable = pair();
    skippable[0]["actions"][0]["filters"] = json!({"properties": [{"key": "plan"}]});
    assert_eq!(found(&skippable), ["a,b possible"]);
    assert_eq!(found(&json!([insert(pair()[0].clone(), 0, "conditional_branch"), pair()[1]])), ["a,b possible"]);
}

#[test]
fn searches_that_run_out_of_steps_leave_enough_for_a_plain_ring() {
    let hopeless = |n: usize| {
        let tags = (0..40).map(|tag| format!("t{n}-{tag}")).join(" ");
        let mut one = flow(&format!("h{n}"), "+x", &[&format!("add {tags}"), &format!("remove {tags}")]);
        one["trigger"]["filters"]["properties"][0]["value"] = tags.split(' ').collect();
        // Whichever tag starts it, a run comes to this one, whose outcome is unknown.
        [one, filtered(flow(&format!("i{n}"), &format!("-t{n}-0"), &[&format!("remove t{n}-1")]))]
    };
    let link = |n: usize| flow(&format!("r{n:03}"), &format!("+r{n}"), &[&format!("set r{}", (n + 1) % 300)]);
    let mut flows = (0..3).flat_map(hopeless).update(|flow| flow["team_id"] = 1.into()).collect_vec();
    flows.extend((0..300).map(link).update(|flow| flow["team_id"] = 2.into()));
    let cycles = analyse(&flows.into()).cycles;
    assert_eq!(
        cycles.iter().map(|it| it.certainty.word()).collect_vec(),
        ["likely", "possible", "possible", "possible"]
    );
    let example = cycles[0].example.as_ref().unwrap();
    assert_eq!((example.runs.len(), example.lines()[101].1.as_str()), (300, "and 200 more"));
}
