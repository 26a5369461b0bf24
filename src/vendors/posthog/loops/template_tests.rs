//! Live loops that make up a new tag on every lap, and what only looks like one.

use serde_json::{Value, json};

use super::tests::{NOW, analyse, brief, change, flow, watch_knowing};
use super::*;
use crate::runtime::prelude::*;
use crate::vendors::posthog::event::TagEvent;

fn stamping() -> Value {
    json!([flow("a", "+", &["add seen-{event.uuid}"])])
}

/// `who` adds `count` new tags, a second apart and ending just before `NOW`.
fn new_tags(who: &str, account: &str, count: i64) -> Vec<TagEvent> {
    (0..count).map(|n| change(who, &format!("+{who}-{n}"), account, n - count)).collect()
}

/// `who` adds `count` new tags, `gap` seconds apart and ending just before `NOW`.
fn paced_tags(who: &str, count: i64, gap: i64) -> Vec<TagEvent> {
    (0..count).map(|n| change(who, &format!("+{who}-{n}"), "acme", (n + 1 - count) * gap - 1)).collect()
}

/// Makes up a tag for every tag but its own, by a filter that cannot be evaluated.
fn on_others_tags(id: &str) -> Value {
    let mut one = flow(id, "+", &[&format!("add {id}-{{event.uuid}}")]);
    let filter = json!({"key": "tag", "value": format!("{id}-"), "operator": "not_icontains"});
    one["trigger"]["filters"]["properties"] = json!([filter]);
    one
}

fn delayed(mut flow: Value, at: usize, length: Value) -> Value {
    flow["actions"].as_array_mut().unwrap().insert(at, json!({"type": "delay", "config": {"delay_duration": length}}));
    flow
}

fn on_signup_too(mut flow: Value) -> Value {
    flow["trigger"]["filters"]["events"].as_array_mut().unwrap().push(json!({"id": "signed_up"}));
    flow
}

fn assert_never_a_loop(flows: &Value, events: impl IntoIterator<Item = TagEvent>) {
    let definitions = analyse(flows);
    let mut detector = watch_knowing(&definitions, events);
    for minutes in 0..80 {
        detector.expire(NOW + minutes * 60_000);
        let activity = detector.report(&definitions, NOW + minutes * 60_000);
        assert_eq!((activity.live, activity.ended), (vec![], vec![]), "after {minutes} minutes");
    }
    assert_eq!(detector.size(), (0, 0));
}

fn live(flows: &Value, events: impl IntoIterator<Item = TagEvent>) -> Vec<LiveLoop> {
    let definitions = analyse(flows);
    watch_knowing(&definitions, events).report(&definitions, NOW).live
}

#[test]
fn a_workflow_that_triggers_itself_with_new_tags_is_a_loop() {
    let run = |laps| [vec![change("user", "+vip", "acme", -99)], new_tags("a", "acme", laps)].concat();
    assert_eq!(live(&stamping(), [run(2), run(2)].concat()), []);
    let found = live(&stamping(), run(3).into_iter().rev().chain(run(3)));
    assert_eq!((brief(&found), found[0].laps), (vec!["42 a on 1".into()], 3));
    let found = &live(&stamping(), run(1500))[0];
    assert_eq!((found.laps, found.timeline.last().unwrap().tag.as_str()), (1500, "a-1499"));
    assert_eq!((found.explanation.route().as_str(), found.explanation.basis()), ("A → A", Basis::Definitions));
    assert_eq!(found.explanation.steps[0].action(), "adds a templated tag");
}

#[test]
fn so_is_a_cycle_of_them_whatever_follows_it() {
    let events = [new_tags("a", "acme", 3), new_tags("b", "acme", 3)].concat();
    assert_eq!(brief(&live(&json!([on_others_tags("a"), on_others_tags("b")]), events)), ["42 a,b on 1"]);

    let by_removal = json!([flow("a", "-", &["add {event.uuid}"]), flow("b", "+", &["remove {event.properties.tag}"])]);
    let removals = (0..3).map(|n| change("b", &format!("-a-{n}"), "acme", n - 3));
    let found = live(&by_removal, removals.chain(new_tags("a", "acme", 3)));
    assert_eq!((brief(&found), found[0].explanation.basis()), (vec!["42 a,b on 1".into()], Basis::Definitions));

    let replacing = json!([flow("a", "+", &["set {event.uuid}"])]);
    let removals = (0..3).map(|n| change("a", &format!("-a-{n}"), "acme", n - 2));
    assert_eq!(brief(&live(&replacing, removals.chain(new_tags("a", "acme", 3)))), ["42 a on 1"]);
}

#[test]
fn new_tags_are_no_loop_unless_the_definitions_show_a_way_back() {
    for flows in [json!([]), json!([flow("a", "+x", &["add {event.uuid}"])]), json!([flow("a", "+x", &["set {plan}"])])]
    {
        assert_eq!(live(&flows, new_tags("a", "acme", 50)), []);
    }
}

#[test]
fn the_tags_of_one_run_are_one_lap() {
    let flows = json!([flow("a", "+", &["add {plan} {region} a-0", "add {size}"])]);
    assert_eq!(live(&flows, new_tags("a", "acme", 4)), []);
    assert_eq!(live(&flows, new_tags("a", "acme", 10))[0].laps, 3);
}

#[test]
fn tags_made_up_because_of_bulk_tagging_are_no_loop_now_or_later() {
    let followed = |who: &str, account: &str| [new_tags(who, account, 5), new_tags("a", account, 5)].concat();
    let events = (0..200).flat_map(|n| followed(["user", "sync"][n % 2], &n.to_string()));
    let early = new_tags("user", "slow", 4).into_iter().update(|event| event.time = Some(NOW - 300_000));
    assert_never_a_loop(&stamping(), events.chain(early).chain(new_tags("a", "slow", 4)));
    let runaway = [new_tags("user", "acme", 5), new_tags("a", "acme", 11)].concat();
    assert_eq!(brief(&live(&stamping(), runaway)), ["42 a on 1"]);
}

#[test]
fn a_workflow_that_other_events_trigger_too_needs_ten_times_the_laps() {
    let mut flows = stamping();
    flows[0]["trigger"]["filters"]["events"] = json!([{"id": null}]);
    assert_eq!(live(&flows, new_tags("a", "acme", 29)), []);
    assert_eq!(brief(&live(&flows, new_tags("a", "acme", 30))), ["42 a on 1"]);
    assert_eq!(brief(&live(&flows, paced_tags("a", 30, 120))), ["42 a on 1"], "however slow they are");
}

#[test]
fn the_other_workflows_of_its_team_need_no_more() {
    let flows = json!([stamping()[0], on_signup_too(flow("plan", "+", &["add plan-{p}"]))]);
    let events = [change("user", "+vip", "acme", -99), change("plan", "+plan-pro", "acme", -98)];
    assert_eq!(brief(&live(&flows, events.into_iter().chain(paced_tags("a", 3, 30)))), ["42 a on 1"]);
}

#[test]
fn tags_made_up_by_a_workflow_that_is_not_going_round_explain_those_of_the_next() {
    let vip = || vec![change("user", "+vip", "acme", -300)];
    let enriched = vec![change("enrich", "+plan-pro", "acme", -299), change("enrich", "+region-eu", "acme", -299)];
    let enrich = flow("enrich", "+", &["add plan-{p} region-{r}"]);
    let events = [vip(), enriched, new_tags("audit", "acme", 3)].concat();
    assert_never_a_loop(&json!([enrich, on_others_tags("audit")]), events.clone());
    let chain = json!([enrich, on_others_tags("audit"), on_others_tags("log")]);
    assert_never_a_loop(&chain, [events, new_tags("log", "acme", 6)].concat());

    let one_each = json!([flow("p", "+", &["add {p}"]), flow("r", "+", &["add {r}"]), on_others_tags("audit")]);
    let events = [vip(), new_tags("p", "acme", 1), new_tags("r", "acme", 1), new_tags("audit", "acme", 3)];
    assert_never_a_loop(&one_each, events.concat());

    let by_other_events = json!([on_signup_too(on_others_tags("visit")), on_others_tags("audit")]);
    assert_never_a_loop(&by_other_events, [new_tags("visit", "acme", 9), new_tags("audit", "acme", 9)].concat());
}

#[test]
fn the_laps_of_a_delayed_workflow_must_be_as_far_apart_as_its_delay() {
    let audit = |length: Value| json!([delayed(on_others_tags("a"), 0, length)]);
    assert_never_a_loop(&audit("15m".into()), new_tags("a", "acme", 3));
    assert_never_a_loop(&audit("15m".into()), paced_tags("a", 40, 10));
    assert_never_a_loop(&audit(Value::Null), new_tags("a", "acme", 3));
    for length in [json!("2m"), json!("soon"), Value::Null] {
        assert_eq!(brief(&live(&audit(length), paced_tags("a", 3, 120))), ["42 a on 1"]);
    }
    let waits_afterwards = json!([delayed(on_others_tags("a"), 1, "15m".into())]);
    assert_eq!(brief(&live(&waits_afterwards, new_tags("a", "acme", 3))), ["42 a on 1"]);
}

#[test]
fn a_delayed_workflow_that_follows_a_loop_does_not_hide_it() {
    let flows = json!([stamping()[0], delayed(on_others_tags("b"), 0, "15m".into())]);
    let found = live(&flows, [paced_tags("a", 240, 10), paced_tags("b", 150, 10)].concat());
    assert!(found.iter().any(|one| one.workflows.contains(&"a".into())), "{found:?}");
}

#[test]
fn memory_stays_bounded_and_tags_whose_triggers_were_dropped_are_no_loop() {
    let all = |who: &'static str| (0..12_000).flat_map(move |n| new_tags(who, &format!("{n:0900}"), 3));
    let definitions = analyse(&stamping());
    let detector = watch_knowing(&definitions, all("sync").chain(all("a")).chain(new_tags("a", "acme", 40)));
    let found = detector.report(&definitions, NOW).live;
    assert_eq!((brief(&found), found[0].accounts_capped), (vec!["42 a on 1".into()], true));
    assert!(detector.size().1 <= 12 << 20);
}
