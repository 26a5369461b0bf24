//! Plans and runs as they are drawn. Review changes with `cargo insta review`.

use super::sheet::{PlanLayout, with_group_key, with_keys};
use super::{ReplaysView, overview};
use crate::app::{Colors, Options, Watch};
use crate::pipeline::Pipeline;
use crate::replay::plan::{Proposal, Reason, RunOrder, missing_ledger};
use crate::replay::sender::Ending;
use crate::replay::{
    DoneWhen, HoldStatus, LedgerHealth, OutsideRun, Plan, Readiness, RecordState, RunState, RunSummary, Who, fixtures,
};
use crate::tui::prelude::*;
use crate::tui::theme::Appearance;

const NOW: i64 = 1_772_700_000_000;
/// The inside of a dialog on a screen of 80 by 24.
const SMALL: Size = Size::new(76, 18);

/// Draws with an app that has no workers, and so connects to nothing.
fn drawn(snapshot: &Snapshot, size: Size, draw: impl FnOnce(Rect, &mut Buffer, &Scene)) -> String {
    let [brokers, dlq_topic, group] = ["kafka:9092", "orders-dlt", "shop"].map(|name| Some(name.into()));
    let options = Options { brokers, dlq_topic, group, preset: vec!["spring".into()], ..Options::default() };
    let app = App::start(Config::load(&options, None).unwrap(), &Watch::default()).unwrap();
    let (appearance, keys) = (Appearance::load(None, None, Colors::True, false).unwrap(), default_keys());
    let (config, pipelines, theme) = (app.config(), app.pipelines(), appearance.theme());
    let scene = Scene { snapshot, config, pipelines, theme, keys: &keys, now: NOW, frozen: false };
    let mut buf = Buffer::empty(Rect::from((Default::default(), size)));
    draw(buf.area, &mut buf, &scene);
    let rows = buf.content.chunks(size.width.into()).map(|row| row.iter().map(|cell| cell.symbol()).join(""));
    rows.map(|row| row.trim_end().to_owned()).join("\n")
}

fn default_keys() -> Keymap {
    Keymap::new(&Default::default()).unwrap()
}

fn proposal(topic: &str, records: usize) -> Proposal {
    let name = format!("{topic}-dlt");
    let plan = Plan {
        pipeline: name.clone(),
        dlq: fixtures::dlq(&name),
        targets: vec![topic.into()],
        proof: DoneWhen::NoPark { followers: Vec::new(), aliases: Vec::new(), blind: false },
        canary: 10,
        ..fixtures::plan(records)
    };
    let mut proposal = Proposal::new(Arc::new(Pipeline { name, ..fixtures::pipeline() }), plan, String::new());
    proposal.times = Some((NOW - 7_200_000, NOW - 60_000));
    proposal.say("Edits", "the headers that parking added are removed");
    proposal
}

fn plan_frame(plans: &[Proposal], size: Size) -> String {
    drawn(&Snapshot::default(), size, |area, buf, scene| {
        let mut layout = PlanLayout::default();
        layout.show_sheet(&Proposal::sheet(plans, RunOrder::AtOnce, NOW), scene);
        layout.controls = 1;
        let controls = layout.draw(area, buf, scene);
        Question::default().draw(controls, buf, scene.theme, "send");
    })
}

#[test]
fn a_plan_starts_with_what_goes_where_and_its_risks_are_in_sight() {
    let mut plan = proposal("orders", 903);
    (0..9).for_each(|_| plan.say("Checked", "something routine"));
    plan.left_out.add(Reason::Inexact, "their writer did not keep the key", 12, Some("0:7"));
    plan.warn("Other groups", "audit reads the target too, and will get these records again");
    insta::assert_snapshot!("plan", plan_frame(&[plan], SMALL));
}

#[test]
fn many_plans_are_a_table_and_risks_that_do_not_fit_are_named_above_it() {
    let mut plans = (1..=16).map(|n| proposal(&format!("topic-{n}"), n * 100)).collect_vec();
    plans[6].warn("Other groups", "audit reads the target too, and will get these records again");
    plans[9].warn("No consumer", "processor has no members now");
    insta::assert_snapshot!("many_plans", plan_frame(&plans, SMALL));
    assert!(!plan_frame(&plans, Size::new(110, 44)).contains("Read below"));
}

#[test]
fn a_table_drops_its_last_columns_before_it_would_wrap() {
    let plans = ["payments-and-refunds-of-eu", "orders"].map(|topic| proposal(topic, 5));
    let headings = |width| {
        plan_frame(&plans, Size::new(width, 18)).lines().find(|row| row.contains("RECORDS")).unwrap().to_owned()
    };
    assert!(headings(76).ends_with("TO") && headings(110).ends_with("LEFT OUT"));
}

#[test]
fn a_table_of_long_names_shortens_them_and_keeps_one_row_for_each_plan() {
    let plans = ["eu", "us"].map(|region| proposal(&format!("com.example.payments.refunds.requested.{region}"), 1234));
    for width in 30..=120 {
        let frame = plan_frame(&plans, Size::new(width, 40));
        let table = frame.lines().skip_while(|row| !row.contains("RECORDS")).take_while(|row| !row.is_empty());
        let rows = table.skip(1).collect_vec();
        assert_eq!(rows.len(), 2, "{frame}");
        assert!(rows[0].contains("1,234") && rows[0].matches("eu").count() >= 1, "{frame}");
    }
}

#[test]
fn a_missing_ledger_marks_no_row_and_hides_no_risk() {
    let mut plans = ["plain", "risky", "denied"].map(|topic| proposal(topic, 5));
    plans.iter_mut().for_each(|plan| plan.refusals.push(missing_ledger("ledger")));
    plans[1].warn("No consumer", "processor has no members now");
    plans[2].refusals.push("writing is denied".into());
    let rows = Proposal::sheet(&plans, RunOrder::AtOnce, NOW).table.rows;
    let signs = rows.iter().map(|(kind, cells)| (kind.sign(), &*cells[2])).collect_vec();
    assert_eq!(signs, [('✗', "denied"), ('▲', "risky"), (' ', "plain")]);
}

#[test]
fn several_plans_say_how_each_run_goes_and_ends_and_what_their_rates_add_up_to() {
    let mut plans = [("big", 5000), ("small", 20), ("medium", 1000), ("empty", 0)].map(|(it, n)| proposal(it, n));
    plans[1].plan.share_group = true;
    let said = |plans: &[Proposal], order, label| {
        let lines = Proposal::sheet(plans, order, NOW).lines.into_iter();
        lines.filter(|line| line.label == label).map(|line| line.text).collect_vec()
    };
    let canary = "at most 500 a second; a canary of 10 goes first, and the rest";
    assert_eq!(
        said(&plans, RunOrder::AtOnce, "Pace"),
        [
            format!("big-dlt, medium-dlt: {canary} follow only if it gets through"),
            format!("small-dlt: {canary} wait until you resume the run"),
        ]
    );
    assert_eq!(
        said(&plans, RunOrder::AtOnce, "Done when"),
        [
            "big-dlt, medium-dlt: processor commits past each record, and none is parked again",
            "small-dlt: processor has had time to park each record again, which proves nothing",
        ]
    );
    assert!(said(&plans, RunOrder::AtOnce, "Order")[0].starts_with("each plan that is not empty: "));
    assert_eq!(
        said(&plans, RunOrder::AtOnce, "Total pace"),
        ["the 3 runs start at once, with at most 1,500 a second in all, so it takes 10s or more"]
    );
    assert!(said(&plans, RunOrder::InTurn, "Total pace")[0].contains("one after another, so it takes 12s or more"));
    (plans[1].plan.rate, plans[1].plan.canary) = (0, 0);
    assert!(said(&plans, RunOrder::AtOnce, "Total pace")[0].contains("no cap on the rate"));
    assert_eq!(
        said(&plans[1..2], RunOrder::AtOnce, "Pace"),
        ["no cap on the rate; no canary, so it does not try a few records before it sends the rest"]
    );
}

#[test]
fn no_question_is_asked_where_the_headline_does_not_fit() {
    let frame = plan_frame(&[proposal("orders", 3)], Size::new(30, 4));
    assert!(frame.contains("Enlarge the window") && !frame.contains("[ No ]"), "{frame}");
}

#[test]
fn on_screen_a_remedy_names_a_key_in_place_of_its_flag() {
    let shown =
        ["2 inexact: why; --include inexact sends them anyway", "overrule it (--skip-canary)", "reset --to 4 now"];
    assert_eq!(
        shown.map(|text| with_keys(text, &default_keys())),
        ["2 inexact: why; the key i sends them anyway", "overrule it (the key O)", "reset --to 4 now"]
    );
}

/// Flags are replaced by the words around them, and most of these sentences need a cluster to come about. So this reads
/// them where they are written.
#[test]
fn every_sentence_whose_flag_has_a_key_is_worded_so_that_the_key_replaces_it() {
    let sources: [(&str, &[&str]); 8] = [
        ("replay/plan/reason.rs", &["--include"]),
        ("replay/origin/proof.rs", &["--to", "--group"]),
        ("replay/origin/share_group.rs", &["--group"]),
        ("replay/planner/readiness.rs", &["--group"]),
        ("replay/redirect/route.rs", &["--settled-by", " --group\""]),
        ("replay/sender/guards.rs", &["--skip-canary", "--max-reparks", "--budget"]),
        ("pipeline/discovery/groups.rs", &["--group"]),
        ("replay/skip/planner.rs", &["--skip-hooks"]),
    ];
    let keys = default_keys();
    for (file, flags) in sources {
        let source = std::fs::read_to_string(format!("{}/src/{file}", env!("CARGO_MANIFEST_DIR"))).unwrap();
        for flag in flags {
            let lines = source.lines().filter(|line| line.contains(flag) && !line.trim().starts_with("//"));
            let shown = lines.map(|line| with_keys(&with_group_key(line, &keys), &keys)).collect_vec();
            assert!(!shown.is_empty(), "{file} no longer names {flag}; list the file that does");
            assert!(shown.iter().all(|line| !line.contains(flag)), "{flag} of {file} stays on screen: {shown:?}");
        }
    }
}

fn with_ledger() -> Snapshot {
    let mut snapshot = Snapshot { now: NOW, ..Snapshot::default() };
    snapshot.replays.ledger = LedgerHealth::Readable;
    snapshot.replays.readiness =
        Arc::new(vec![Readiness { pipeline: "shop".into(), ready: true, problems: Vec::new() }]);
    snapshot
}

fn view_frame(snapshot: &Snapshot, size: Size) -> String {
    drawn(snapshot, size, |area, buf, scene| ReplaysView::default().draw(area, buf, scene))
}

#[test]
fn without_runs_the_view_says_how_to_start_one() {
    insta::assert_snapshot!("no_runs", view_frame(&with_ledger(), Size::new(80, 20)));
}

#[test]
fn a_finished_staged_run_says_only_to_stop_its_worker() {
    let mut run = RunSummary {
        id: "r-7f3a0c11".into(),
        state: RunState::Done,
        pipeline: "shop".into(),
        kind: "staged parks",
        by: Who { user: "oncall".into(), host: "bastion".into(), pid: 7 },
        planned_at: NOW - 9000,
        dlq_topic: "shop-dlq".into(),
        targets: vec!["shop-dlq-replay".into()],
        cluster: "kafka:9092".into(),
        selection: "all parks".into(),
        ..RunSummary::default()
    };
    (run.planned, run.sent, run.consumed, run.records[RecordState::Consumed]) = (15, 15, 15, 15);
    (run.over, run.staged, run.ends_as_consumed) = (true, true, true);
    let (mut snapshot, notes) = (with_ledger(), vec!["Now start the worker.".into(), "Now stop the worker.".into()]);
    let hold =
        HoldStatus { id: run.id.clone(), notes, steps: vec![0, 1], ending: Some(Ok(Ending::AtRest)), waiting: None };
    (snapshot.replays.runs, snapshot.replays.holds) = (Arc::new(vec![run]), vec![hold]);
    let frame = view_frame(&snapshot, Size::new(200, 24));
    assert!(frame.contains("Now stop the worker") && !frame.contains("Now start"), "{frame}");
    insta::assert_snapshot!("wide", frame);
}

#[test]
fn the_overview_lists_an_outside_run_that_has_ended() {
    let mut snapshot = with_ledger();
    snapshot.replays.outside =
        vec![OutsideRun { what: "reprocess of org-1".into(), last: NOW - 120_000, ..Default::default() }];
    let frame = drawn(&snapshot, Size::new(60, 8), overview);
    assert!(frame.starts_with("◇ ended  reprocess of org-1  2m ago") && !frame.contains("No replays"), "{frame}");
}
