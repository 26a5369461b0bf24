//! Whole frames, from a snapshot that is made by hand. Review changes with `cargo insta review`.

use super::{Shell, draw};
use crate::app::{Colors, Options, Watch};
use crate::replay::RecordState::{self, *};
use crate::replay::{Counts, Guard, LedgerHealth, OutsideRun, Readiness, RunState, RunSummary, Who};
use crate::tui::prelude::*;
use crate::tui::theme::Appearance;
use crate::tui::view::Effect;

const NOW: i64 = 1_772_700_000_000;

fn run(id: &str, state: RunState, states: &[(RecordState, u64)]) -> RunSummary {
    let mut records = Counts::default();
    states.iter().for_each(|(state, count)| records[*state] = *count);
    let (planned, is_running) = (records.of(RecordState::ALL), state == RunState::Running);
    let by = Who { user: "oncall".into(), host: "bastion".into(), pid: 7 };
    RunSummary {
        awaits_outputs: true,
        id: id.into(),
        state,
        pipeline: "shop".into(),
        kind: "parks",
        planned,
        sent: planned - records[Planned],
        consumed: records.of(&[Confirmed, Reparked]),
        confirmed: records[Confirmed],
        reparked: records[Reparked],
        records,
        succeeded: records[Confirmed],
        rate: 100,
        pace: is_running.then_some(100.0),
        seconds_left: is_running.then_some(2),
        holder: is_running.then(|| by.clone()),
        by,
        planned_at: NOW - 9000,
        why: (!is_running).then(|| "the canary of 10 failed: 3 re-parked".into()),
        guard: (!is_running).then_some(Guard::Canary),
        canary_failed: !is_running,
        in_canary: !is_running,
        dlq_topic: "events_dead_letter".into(),
        targets: vec!["events-raw".into()],
        cluster: "kafka:9092".into(),
        selection: "parks of reason \x1b[2Jbuild_enriched_event".into(),
        note: "INC-42".into(),
        ..RunSummary::default()
    }
}

/// A shell on an app that has no workers, and so connects to nothing.
fn shell(read_only: bool) -> Shell {
    let [brokers, dlq_topic, group] = ["kafka:9092", "events_dead_letter", "shop"].map(|name| Some(name.into()));
    let options =
        Options { brokers, dlq_topic, group, preset: vec!["connect".into()], read_only, ..Options::default() };
    let app = App::start(Config::load(&options, None).unwrap(), &Watch::default()).unwrap();
    let appearance = Appearance::load(None, None, Colors::True, false).unwrap();
    let mut shell = Shell::new(app, appearance, Keymap::new(&Default::default()).unwrap());
    shell.shared.snapshot = Snapshot { now: NOW, ..Snapshot::default() };
    shell
}

fn with_runs() -> Shell {
    let mut shell = shell(false);
    let replays = &mut shell.shared.snapshot.replays;
    replays.ledger = LedgerHealth::Readable;
    replays.readiness = Arc::new(vec![Readiness { pipeline: "shop".into(), ready: true, problems: Vec::new() }]);
    replays.runs = Arc::new(vec![
        run("r-7f3a0c11", RunState::Running, &[(Planned, 201), (Sent, 62), (Confirmed, 640)]),
        run("r-02b9e4d5", RunState::Paused, &[(Planned, 30), (Confirmed, 7), (Reparked, 3)]),
    ]);
    let (pipeline, what) = ("shop".into(), "reprocess of org-1".into());
    let outside = OutsideRun { pipeline, what, active: true, since: NOW - 5000, last: NOW, ..OutsideRun::default() };
    replays.outside =
        vec![OutsideRun { seen: 1200, consumed: 1150, lag: 50, rate: Some(200.0), whole: true, ..outside }];
    shell
}

fn frame(shell: &mut Shell, keys: &str) -> String {
    let size = Size::new(80, 24);
    for key in keys.chars() {
        shell.draw(size);
        shell.handle(&Event::Key(if key == '\r' { KeyCode::Enter } else { KeyCode::Char(key) }.into()));
    }
    rows(shell, size).iter().map(|row| row.trim_end()).join("\n")
}

fn rows(shell: &mut Shell, size: Size) -> Vec<String> {
    let cells = shell.draw(size).content;
    cells.chunks(size.width.into()).map(|row| row.iter().map(|cell| cell.symbol()).collect()).collect()
}

#[test]
fn before_any_answer_nothing_is_called_well_or_zero() {
    insta::assert_snapshot!("first_frame", frame(&mut shell(true), ""));
}

#[test]
fn replays() {
    for (name, keys) in [("overview", ""), ("running", "4"), ("outside", "4G"), ("states", "4j\r"), ("overrule", "4jO")]
    {
        insta::assert_snapshot!(name, frame(&mut with_runs(), keys));
    }
}

#[test]
fn a_run_that_moves_in_the_list_keeps_the_cursor() {
    let mut shell = with_runs();
    frame(&mut shell, "4");
    Arc::make_mut(&mut shell.shared.snapshot.replays.runs).reverse();
    assert!(frame(&mut shell, "p").contains("Pause r-7f3a0c11?"));
}

/// The rows inside the dialog's border, from its title to its buttons.
fn dialog_rows(shell: &mut Shell, size: Size) -> Vec<String> {
    let rows: Vec<_> = rows(shell, size).into_iter().skip_while(|row| !row.contains("Pause r-7f3a0c11?")).collect();
    let last = rows.iter().position(|row| row.contains("[ No ]")).expect("the buttons are in sight");
    let left = rows[last].chars().count() - rows[last].split_once("[ No ]").unwrap().1.chars().count() - "[ No ]".len();
    rows[..=last].iter().map(|row| row.chars().skip(left).take(usize::from(size.width - 4).min(70)).collect()).collect()
}

#[test]
fn no_toast_covers_or_shortens_a_confirmation_at_any_size() {
    for (width, height) in [40, 57, 80, 200].into_iter().cartesian_product(12..=30) {
        let (mut shell, size) = (with_runs(), Size::new(width, height));
        frame(&mut shell, "4p");
        let before = dialog_rows(&mut shell, size);
        shell.apply(Effect::Error("r-02b9e4d5 is paused. ".repeat(12)));
        assert_eq!(dialog_rows(&mut shell, size), before, "{width}x{height}");
        assert!(rows(&mut shell, size).concat().contains("✗  r-02b9e4d5 is paused."), "{width}x{height}");
    }
}

#[test]
fn an_error_that_a_dialog_left_no_room_for_is_shown_whole_after_it() {
    let mut shell = with_runs();
    frame(&mut shell, "4p");
    shell.apply(Effect::Error("Much went wrong. ".repeat(8) + "The end."));
    shell.draw(draw::SMALLEST);
    shell.handle(&Event::Key(KeyCode::Char('n').into()));
    assert!(frame(&mut shell, "").contains("The end."));
    assert!(!frame(&mut shell, "j").contains("The end."));
}
