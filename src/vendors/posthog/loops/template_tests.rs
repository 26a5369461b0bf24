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
    let all_but = |id: &str, own: &str| {
        let mut one = flow(id, "+", &[&format!("add {id}-{{event.uuid}}")]);
        one["trigger"]["filters"]["properties"] = json!([{"key": "tag", "value": own, "operator": "not_icontains"}]);
        one
    };
    let events = [new_tags("a", "acme", 3), new_tags("b", "acme", 3)].concat();
    assert_eq!(brief(&live(&json!([all_but("a", "a-"), all_but("b", "b-")]), events)), ["42 a,b on 1"]);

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
fn answers_to_bulk_tagging_are_no_loop_now_or_later() {
    let answered = |who: &str, account: &str| [new_tags(who, account, 5), new_tags("a", account, 5)].concat();
    let events = (0..200).flat_map(|n| answered(["user", "sync"][n % 2], &n.to_string()));
    let early_prompts = new_tags("user", "slow", 4).into_iter().update(|event| event.time = Some(NOW - 300_000));
    let definitions = analyse(&stamping());
    let mut detector = watch_knowing(&definitions, events.chain(early_prompts).chain(new_tags("a", "slow", 4)));
    for minutes in 0..80 {
        detector.expire(NOW + minutes * 60_000);
        let activity = detector.report(&definitions, NOW + minutes * 60_000);
        assert_eq!((activity.live, activity.ended), (vec![], vec![]));
    }
    assert_eq!(detector.size(), (0, 0));
    let runaway = [new_tags("user", "acme", 5), new_tags("a", "acme", 11)].concat();
    assert_eq!(brief(&live(&stamping(), runaway)), ["42 a on 1"]);
}

#[test]
fn a_workflow_that_other_events_trigger_too_needs_ten_times_the_laps() {
    let mut flows = stamping();
    flows[0]["trigger"]["filters"]["events"] = json!([{"id": null}]);
    assert_eq!(live(&flows, new_tags("a", "acme", 29)), []);
    assert_eq!(brief(&live(&flows, new_tags("a", "acme", 30))), ["42 a on 1"]);
}

#[test]
fn memory_stays_bounded_and_answers_whose_prompts_were_dropped_are_no_loop() {
    let all = |who: &'static str| (0..12_000).flat_map(move |n| new_tags(who, &format!("{n:0900}"), 3));
    let definitions = analyse(&stamping());
    let detector = watch_knowing(&definitions, all("sync").chain(all("a")).chain(new_tags("a", "acme", 40)));
    let found = detector.report(&definitions, NOW).live;
    assert_eq!((brief(&found), found[0].accounts_capped), (vec!["42 a on 1".into()], true));
    assert!(detector.size().1 <= 12 << 20);
}
