use super::*;

fn found(flows: &Value) -> Vec<String> {
    let cycles = analyse(flows).cycles;
    cycles.iter().map(|cycle| format!("{} {}", cycle.workflows.join(","), cycle.certainty.word())).collect()
}

fn pair() -> Value {
    json!([flow("a", "+x", &["set y"]), flow("b", "+y", &["set x"])])
}

#[test]
fn the_cases_have_their_answers() {
    let cases: Vec<Value> = serde_json::from_str(include_str!("../../../../../tests/cases/hog-flows.json")).unwrap();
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
