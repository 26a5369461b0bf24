use serde_json::{Value, json};

use super::*;
use crate::record::Millis;
use crate::vendors::posthog::event::{Actor, Change, TagEvent, Tagging};
use crate::vendors::posthog::flows::Page;

pub const NOW: Millis = 1_793_696_640_000;
pub const RULES: LoopThresholds = LoopThresholds { laps: 3, window: 600_000, bulk_per_minute: 300 };

pub fn analyse(flows: &Value) -> Definitions {
    let page = Page::parse(&flows.to_string()).unwrap();
    Definitions::analyse(page.flows, page.unreadable, false, None)
}

fn signed(tag: &str) -> (Change, &str) {
    (if tag.starts_with('+') { Change::Added } else { Change::Removed }, &tag[1..])
}

/// `who` is a workflow or `user`, `what` is `+tag` or `-tag`, and `at` is seconds from `NOW`.
pub fn change(who: &str, what: &str, account: &str, at: i64) -> TagEvent {
    let (change, tag) = signed(what);
    TagEvent {
        uuid: Some(format!("{who} {what} {account} {at}")),
        team: 42,
        time: Some(NOW + at * 1000),
        account: account.into(),
        account_name: None,
        tag: tag.into(),
        change,
        actor: if who == "user" { Actor::User } else { Actor::Workflow(who.into()) },
    }
}

/// A workflow that runs on `+tag` or `-tag`, or on any tag for a bare sign, and takes actions like `set x y`.
pub fn flow(id: &str, on: &str, actions: &[&str]) -> Value {
    let (change, tag) = signed(on);
    let event = if change == Change::Added { "$account_tag_added" } else { "$account_tag_removed" };
    let filter = if tag.is_empty() { json!([]) } else { json!([{"key": "tag", "value": [tag], "operator": "exact"}]) };
    let action = |action: &&str| {
        let words: Vec<_> = action.split(' ').collect();
        let inputs = json!({"tags": {"value": words[1..]}, "tags_mode": {"value": words[0]}});
        json!({"config": {"template_id": "template-posthog-tag-account", "inputs": inputs}})
    };
    json!({
        "id": id, "name": id.to_uppercase(), "status": "active", "actions": actions.iter().map(action).collect::<Value>(),
        "trigger": {"type": "event", "filters": {"events": [{"id": event}], "properties": filter}},
    })
}

pub fn found(flows: &Value) -> Vec<String> {
    let cycles = analyse(flows).cycles;
    cycles.iter().map(|cycle| format!("{} {}", cycle.workflows.join(","), cycle.certainty.word())).collect()
}

pub fn pair() -> Value {
    json!([flow("a", "+x", &["set y"]), flow("b", "+y", &["set x"])])
}

#[test]
fn the_cases_have_their_answers() {
    let cases: Vec<Value> = serde_json::from_str(include_str!("../../../../tests/cases/hog-flows.json")).unwrap();
    for case in cases {
        let cycles = analyse(&case["flows"]).cycles;
        let brief = cycles.iter().map(|cycle| json!({"workflows": cycle.workflows, "certainty": cycle.certainty}));
        assert_eq!(brief.collect::<Value>(), case["cycles"], "{}", case["case"]);
    }
}

#[test]
fn a_workflow_that_only_undoes_belongs_to_the_explanation() {
    let flows = json!([flow("a", "+x", &["add y"]), flow("b", "+y", &["add x"]), flow("c", "+y", &["remove x y"])]);
    assert_eq!(found(&flows), ["a,b likely"]);
    let explanation = &analyse(&flows).cycles[0].explanation;
    assert_eq!(explanation.route(), "A → B → A");
    assert!(explanation.steps.iter().all(|step| step.undone_by.as_ref().unwrap().id == "c"));
}

#[test]
fn an_undoing_that_the_cycle_does_not_reach_sustains_nothing() {
    let flows = json!([flow("a", "+x", &["add y"]), flow("b", "+y", &["add x"]), flow("c", "+z", &["remove x y"])]);
    assert_eq!(found(&flows), [""; 0]);
}

#[test]
fn cycles_are_one_finding_only_if_they_share_a_workflow() {
    let apart = json!([pair()[0], pair()[1], flow("c", "+p", &["set q"]), flow("d", "+q", &["set p"])]);
    assert_eq!(found(&apart), ["a,b likely", "c,d likely"]);
    let shared = json!([flow("a", "+y", &["set x"]), flow("b", "+x", &["set y z"]), flow("c", "+z", &["set x"])]);
    assert_eq!(found(&shared), ["a,b,c likely"]);
    let explanation = &analyse(&shared).cycles[0].explanation;
    assert_eq!((explanation.switch_off.id.as_str(), explanation.breaks_it), ("b", true));
}

#[test]
fn a_template_on_any_tag_can_make_up_tags_for_ever() {
    assert_eq!(found(&json!([flow("a", "+", &["add seen-{event.uuid}"])])), ["a possible"]);
    assert_eq!(found(&json!([flow("a", "+x", &["add seen-{event.uuid}"])])), [""; 0]);
}

#[test]
fn teams_are_kept_apart() {
    let mut flows = pair();
    flows[0]["team_id"] = 1.into();
    assert_eq!(analyse(&flows).cycles[0].explanation.link, "/project/1/workflows/a/workflow");
    flows[1]["team_id"] = 2.into();
    assert_eq!(found(&flows), [""; 0]);
}

#[test]
fn a_filter_is_evaluated_or_makes_the_cycle_only_possible() {
    let with = |filter: Value| {
        let mut flows = pair();
        flows[0]["trigger"]["filters"]["properties"].as_array_mut().unwrap().push(filter);
        found(&flows)
    };
    assert_eq!(with(json!({"key": "plan", "value": "free", "type": "person"})), ["a,b possible"]);
    assert_eq!(with(json!({"key": "tag", "value": "^x", "operator": "regex"})), ["a,b possible"]);
    assert_eq!(with(json!({"key": "tag", "value": ["q"], "operator": "is_not"})), ["a,b likely"]);
    assert_eq!(with(json!({"key": "tag", "value": ["x"], "operator": "is_not"})), [""; 0]);
    assert_eq!(with(json!({"key": "actor_type", "value": ["user"], "operator": "exact"})), [""; 0]);
}

#[test]
fn drafts_count_when_asked() {
    let mut flows = pair();
    flows[1]["status"] = "draft".into();
    let page = Page::parse(&flows.to_string()).unwrap();
    assert_eq!(Definitions::analyse(page.flows, Vec::new(), true, None).cycles[0].drafts, ["b"]);
}

#[test]
fn unreadable_rows_are_named_and_the_rest_analysed() {
    let mut broken = flow("c", "+x", &["swap y"]);
    let deep = format!("{}{}", "[".repeat(10_000), "]".repeat(10_000));
    let rows = format!("[{}, {broken}, 7, {deep}, {}", pair()[0], pair()[1]);
    broken["actions"] = "none".into();
    let page = Page::parse(&format!(r#"{{"count": 6, "next": null, "results": {rows}, {broken}]}}"#)).unwrap();
    let definitions = Definitions::analyse(page.flows, page.unreadable, false, None);
    let named: Vec<_> = definitions.unreadable.iter().map(|row| &row.workflow).collect();
    assert_eq!(named, ["c", "row 3", "row 4", "c"]);
    assert_eq!(definitions.cycles.len(), 1);
}

#[test]
fn an_id_stays_one_segment_of_its_link() {
    let page = Page::parse(&json!([flow("../a?b c", "+x", &["remove x", "add x"])]).to_string()).unwrap();
    let definitions = Definitions::analyse(page.flows, Vec::new(), false, "https://ph.example/".parse().ok());
    assert_eq!(definitions.cycles[0].explanation.link, "https://ph.example/workflows/..%2Fa%3Fb%20c/workflow");
}

#[test]
fn more_cycles_than_one_pass_follows_are_all_found() {
    let toggling = |n: usize| {
        let actions = [format!("add t{n} t{}", n + 1), format!("remove {}{n}", ["t", "other"][n % 2])];
        flow(&n.to_string(), &format!("+t{n}"), &[&actions[0], &actions[1]])
    };
    assert_eq!(analyse(&(0..600).map(toggling).collect()).cycles.len(), 300);
}

/// `count` laps of `turns`, each a `who` and a `what`, a second apart and ending just before `NOW`.
pub fn laps(turns: &[(&str, &str)], account: &str, count: i64, period: i64) -> Vec<TagEvent> {
    let lap = |lap: i64| {
        turns.iter().zip(0..).map(move |((who, what), at)| change(who, what, account, at - 9 - lap * period))
    };
    (0..count).rev().flat_map(lap).collect()
}

const PAIR: [(&str, &str); 2] = [("a", "+y"), ("b", "+x")];

fn feed(detector: &mut Detector, events: impl IntoIterator<Item = TagEvent>) {
    events.into_iter().for_each(|event| detector.add(Tagging::Event(event), None, 1.0, NOW));
}

pub fn watch(events: impl IntoIterator<Item = TagEvent>) -> Detector {
    watch_knowing(&Definitions::default(), events)
}

pub fn watch_knowing(definitions: &Definitions, events: impl IntoIterator<Item = TagEvent>) -> Detector {
    let mut detector = Detector::new(RULES);
    detector.learn(definitions);
    feed(&mut detector, events);
    detector
}

fn report(events: impl IntoIterator<Item = TagEvent>) -> TagActivity {
    watch(events).report(&Definitions::default(), NOW)
}

pub fn brief(loops: &[LiveLoop]) -> Vec<String> {
    loops.iter().map(|one| format!("{} {} on {}", one.team, one.workflows.join(","), one.accounts)).collect()
}

fn live(events: impl IntoIterator<Item = TagEvent>) -> Vec<String> {
    brief(&report(events).live)
}

#[test]
fn three_laps_in_the_window_are_a_loop_from_added_events_alone() {
    assert_eq!(live(laps(&PAIR, "acme", 2, 30)), [""; 0]);
    assert_eq!(live(laps(&PAIR, "acme", 3, 301)), [""; 0]);
    assert_eq!(live(laps(&PAIR, "acme", 3, 300)), ["42 a,b on 1"]);
    assert_eq!(live(laps(&PAIR, "acme", 3, 30).into_iter().take(5)), ["42 a,b on 1"], "b is a lap behind");
}

#[test]
fn a_wider_window_finds_a_loop_with_delays() {
    let mut detector = Detector::new(LoopThresholds { window: 3 * 3_600_000, ..RULES });
    feed(&mut detector, laps(&PAIR, "acme", 3, 3600));
    assert_eq!(brief(&detector.report(&Definitions::default(), NOW).live), ["42 a,b on 1"]);
}

#[test]
fn order_and_redelivery_change_nothing() {
    let events = laps(&[("c", "+x"), ("a", "+y"), ("b", "+z")], "acme", 31, 30);
    let mut shuffled = [events.clone(), events.clone()].concat();
    fastrand::Rng::with_seed(1).shuffle(&mut shuffled);
    let found = report(events).live;
    assert_eq!(report(shuffled).live, found);
    assert_eq!((found[0].laps, found[0].laps_per_minute), (31, Some(2.0)));
    assert_eq!((found[0].explanation.route().as_str(), found[0].explanation.basis()), ("a → b → c → a", Basis::Timing));
}

#[test]
fn laps_are_counted_past_what_is_kept_of_them() {
    assert_eq!(report(laps(&PAIR, "acme", 1500, 2)).live[0].laps, 1500);
}

#[test]
fn one_loop_on_many_accounts_is_one_and_two_loops_are_two() {
    let many = (0..50).flat_map(|n| laps(&PAIR, &format!("acme-{n}"), 4, 30));
    let other = laps(&[("c", "+p"), ("d", "+q")], "other", 4, 30);
    assert_eq!(live(many.chain(other)), ["42 a,b on 50", "42 c,d on 1"]);
}

#[test]
fn two_loops_on_one_account_are_told_apart_by_their_tags_or_their_pace() {
    let by_tags = [("a", "+y"), ("c", "+p"), ("b", "-y"), ("d", "-p")];
    assert_eq!(live(laps(&by_tags, "acme", 5, 30)), ["42 a,b on 1", "42 c,d on 1"]);
    let by_pace = [laps(&PAIR, "acme", 20, 10), laps(&[("c", "+p"), ("d", "+q")], "acme", 5, 45)];
    assert_eq!(live(by_pace.concat()), ["42 a,b on 1", "42 c,d on 1"]);
}

#[test]
fn look_alikes_are_no_loops() {
    let sync = (0..5000).map(|n| change("a", "+x", &n.to_string(), -1));
    let person = laps(&[("user", "+x"), ("user", "-x")], "acme", 9, 10);
    let mirrored = laps(&[("user", "+x"), ("a", "+y"), ("user", "-x"), ("b", "-y")], "mirror", 9, 10);
    let redelivered = (0..9).map(|at| TagEvent { time: Some(NOW - at), ..change("a", "+x", "again", -1) });
    let chain = (0..99).map(|n| change(&format!("w{n}"), &format!("+t{n}"), "chain", n - 99));
    let teams =
        laps(&[("a", "+x")], "shared", 9, 10).into_iter().zip(1..).map(|(event, team)| TagEvent { team, ..event });
    assert_eq!(live(sync.chain(person).chain(mirrored).chain(redelivered).chain(chain).chain(teams)), [""; 0]);
}

#[test]
fn a_person_who_tries_to_stop_a_loop_does_not_hide_it() {
    let tries = laps(&[("user", "-x")], "acme", 3, 50);
    assert_eq!(live([laps(&PAIR, "acme", 9, 20), tries].concat()), ["42 a,b on 1"]);
}

#[test]
fn a_loop_ends_after_a_whole_window_without_a_lap() {
    let mut detector = watch(laps(&PAIR, "acme", 3, 200));
    let mut at = |seconds: i64| {
        detector.expire(NOW + seconds * 1000);
        let activity = detector.report(&Definitions::default(), NOW + seconds * 1000);
        (brief(&activity.live), brief(&activity.ended))
    };
    assert_eq!(at(592), (vec!["42 a,b on 1".into()], vec![]));
    assert_eq!(at(593), (vec![], vec!["42 a,b on 1".into()]));
    assert_eq!(at(7200), (vec![], vec![]));
    assert_eq!(detector.size(), (0, 0));
}

#[test]
fn a_timestamp_far_in_the_future_blinds_nothing() {
    let mut detector = watch([change("a", "+y", "acme", 86_400 * 365 * 500)]);
    detector.expire(NOW);
    feed(&mut detector, laps(&PAIR, "acme", 3, 30));
    assert_eq!(brief(&detector.report(&Definitions::default(), NOW).live), ["42 a,b on 1"]);
    assert_eq!(detector.report(&Definitions::default(), NOW + 601_000).live, []);
}

#[test]
fn a_sampled_loop_is_found_from_the_laps_that_are_seen() {
    for seed in 0..50 {
        let mut rng = fastrand::Rng::with_seed(seed);
        assert_eq!(live(laps(&PAIR, "acme", 150, 4).into_iter().filter(|_| rng.u8(..10) == 0)), ["42 a,b on 1"]);
    }
}

#[test]
fn definitions_give_names_edges_and_one_finding() {
    let flows = json!([flow("a", "+x", &["set y"]), flow("b", "+y", &["set x"]), flow("log", "+y", &["add seen"])]);
    let definitions = analyse(&flows);
    let events = laps(&[("a", "+y"), ("log", "+seen"), ("b", "+x"), ("b", "-seen")], "acme", 4, 30);
    let found = watch(events).report(&definitions, NOW).live;
    assert_eq!(brief(&found), ["42 a,b on 1"]);
    let explanation = &found[0].explanation;
    assert_eq!((explanation.route().as_str(), explanation.basis()), ("A → B → A", Basis::Definitions));
    assert_eq!((explanation.link.as_str(), explanation.breaks_it), ("/project/42/workflows/a/workflow", true));
    assert!(found[0].is_run_of(&definitions.cycles[0]));
}

#[test]
fn a_loop_is_found_amid_a_million_accounts_in_bounded_memory() {
    let mut detector = Detector::new(RULES);
    let mut once = (0..).map(|n: u32| change("sync", "+imported", &n.to_string(), -5));
    for lap in laps(&PAIR, "acme", 3, 30).chunks(2) {
        feed(&mut detector, lap.to_vec());
        feed(&mut detector, once.by_ref().take(334_000));
    }
    assert_eq!(brief(&detector.report(&Definitions::default(), NOW).live), ["42 a,b on 1"]);
    let (fingerprints, bytes) = detector.size();
    assert!(fingerprints < 1 << 21 && bytes < 1000, "{fingerprints} {bytes}");
}

#[test]
fn a_loop_too_wide_to_hold_says_so_and_hides_no_other() {
    let small = laps(&[("c", "+p"), ("d", "+q")], "other", 3, 30);
    let wide = (0..20_000).flat_map(|n| laps(&PAIR, &format!("{n:0900}"), 3, 30));
    let detector = watch(small.into_iter().chain(wide));
    let found = detector.report(&Definitions::default(), NOW).live;
    assert_eq!(brief(&found[1..]), ["42 c,d on 1"]);
    assert!(found[0].accounts_capped && found[0].accounts > 5000 && detector.size().1 <= 12 << 20);
}

#[test]
fn a_surge_of_writes_names_its_actor_and_counts_each_event_once() {
    let sync = |count: i64| (0..count).map(|n| change("sync", "+x", &n.to_string(), -(n % 40)));
    assert_eq!(report(sync(299).chain(sync(299))).bulk, []);
    let activity = report(sync(900).chain([change("user", "+x", "acme", -1)]));
    let [bulk] = &activity.bulk[..] else { panic!("{activity:?}") };
    assert_eq!((bulk.team, bulk.who().as_str(), bulk.per_minute, bulk.ongoing), (42, "workflow sync", 901, true));
}

#[test]
fn a_few_writes_in_a_thin_sample_are_no_surge() {
    let surges = |seen: u32| {
        let mut detector = Detector::new(RULES);
        let write = |n: u32| Tagging::Event(change("sync", "+x", &n.to_string(), -1));
        (0..seen).for_each(|n| detector.add(write(n), None, 100.0, NOW));
        detector.report(&Definitions::default(), NOW).bulk.iter().map(|bulk| bulk.per_minute).collect::<Vec<_>>()
    };
    assert_eq!((surges(4), surges(20)), (vec![], vec![2000]));
}
