//! Whether a replay could start, and how to start one.

use super::sheet::signed;
use crate::parks::{ParkFigures, PipelineParks, Unsettled};
use crate::replay::report::NO_RUNS;
use crate::replay::{LedgerHealth, Readiness, is_missing_ledger};
use crate::tui::prelude::*;

/// With more pipelines than this, their readiness is summed up.
const FEW_PIPELINES: usize = 4;

/// The first plan offers to create a missing ledger, so that is in nobody's way.
fn problems<'a>(pipeline: &'a Readiness, scene: &Scene) -> Vec<&'a String> {
    pipeline.problems.iter().filter(|problem| scene.config.read_only || !is_missing_ledger(problem)).collect()
}

fn crossed(problem: &str, scene: &Scene) -> Line<'static> {
    spans![span!(scene.theme.bad; "✗  "), worded(problem)]
}

/// What discovery could not work out can also be named in the dialog.
fn worded(problem: &str) -> String {
    let is_for_plan = ["; give --group", "`group` in a profile"].iter().any(|remedy| problem.ends_with(remedy));
    format!("{}{}", clean(problem), if is_for_plan { ", or say so in its plan" } else { "" })
}

/// The problems that every pipeline has.
fn common_problems(scene: &Scene) -> Vec<String> {
    let replays = &scene.snapshot.replays;
    let all = Vec::from_iter(replays.readiness.iter().map(|pipeline| problems(pipeline, scene)));
    let is_common = |problem: &&&String| all.iter().all(|problems| problems.contains(problem));
    match &replays.ledger {
        LedgerHealth::Down(error) => vec![format!("the ledger cannot be read, so runs are as last seen: {error}")],
        LedgerHealth::Broken(why) => vec![why.clone()],
        _ => all.iter().take(1).flatten().filter(is_common).map(|problem| problem.to_string()).collect(),
    }
}

/// Why the runs on screen may be out of date, or why no new one could start on any pipeline.
pub fn common_obstacles(scene: &Scene) -> Vec<Line<'static>> {
    common_problems(scene).iter().map(|problem| crossed(problem, scene)).collect()
}

/// Those, and what stops single pipelines.
pub fn obstacles(scene: &Scene) -> Vec<Line<'static>> {
    let (replays, common) = (&scene.snapshot.replays, common_problems(scene));
    let is_readable = !matches!(replays.ledger, LedgerHealth::Down(_) | LedgerHealth::Broken(_));
    let own = |pipeline: &Readiness| {
        let own = problems(pipeline, scene).into_iter().filter(|problem| is_readable && !common.contains(problem));
        own.map(|problem| format!("{}: {problem}", pipeline.pipeline)).collect_vec()
    };
    let own = Vec::from_iter(replays.readiness.iter().map(own).filter(|problems| !problems.is_empty()));
    let (all, key) = (replays.readiness.len(), scene.keys.name(Action::Pipelines));
    let own = match own.len() {
        some @ 1.. if all > FEW_PIPELINES => {
            vec![format!("{some} of {all} pipelines are not ready; press {key} to see why")]
        }
        _ => own.concat(),
    };
    common.iter().chain(&own).map(|problem| crossed(problem, scene)).collect()
}

pub fn ledger_note(scene: &Scene) -> Option<Line<'static>> {
    let is_missing = scene.snapshot.replays.ledger == LedgerHealth::Missing && !scene.config.read_only;
    let note =
        "The ledger, a topic that records every replay, does not exist yet. Your first plan offers to create it.";
    is_missing.then(|| signed(scene.theme.info, "•", note))
}

/// Draws the obstacles, if there are any, at the top of `area`, and returns the rest of it.
pub fn banner(area: Rect, buf: &mut Buffer, scene: &Scene) -> Rect {
    draw_banner(area, buf, scene, obstacles(scene))
}

pub fn draw_banner(area: Rect, buf: &mut Buffer, scene: &Scene, obstacles: Vec<Line<'static>>) -> Rect {
    let (style, title) = match () {
        () if obstacles.is_empty() => (scene.theme.info, "Before the first replay"),
        () if common_problems(scene).is_empty() => (scene.theme.bad, "Some replays are not ready"),
        () => (scene.theme.bad, "Replays are not ready"),
    };
    let text = obstacles.into_iter().chain(ledger_note(scene));
    let rows: Vec<_> = text.flat_map(|line| wrap(&line, area.width.saturating_sub(4))).collect();
    let height = if rows.is_empty() { 0 } else { (rows.len() as u16 + 2).min(area.height / 2) };
    let [banner, rest] = vertical![==height, *=1].areas(area);
    lines(frame(banner, buf, style, Line::styled(title, style)), buf, rows);
    rest
}

/// The text for an empty list of runs. It says that there are none only if the ledger has been read.
pub fn no_runs(scene: &Scene) -> &'static str {
    match scene.snapshot.replays.ledger {
        LedgerHealth::Readable | LedgerHealth::Missing => NO_RUNS,
        LedgerHealth::Loading => "Reading the ledger…",
        LedgerHealth::Broken(_) | LedgerHealth::Down(_) => "The runs are unknown, since the ledger cannot be read.",
    }
}

fn state(problems: &[&String], scene: &Scene) -> Span<'static> {
    match () {
        () if !problems.is_empty() => span!(scene.theme.bad; "✗ not ready"),
        () if scene.config.read_only => span!(scene.theme.warn; "• read-only"),
        () if scene.snapshot.replays.ledger == LedgerHealth::Missing => span!(scene.theme.info; "• no ledger"),
        () => span!(scene.theme.good; "✓ ready"),
    }
}

/// A line for each pipeline, or one for all of many.
pub fn summary(scene: &Scene) -> Vec<Line<'static>> {
    let (theme, readiness, parks) = (scene.theme, &scene.snapshot.replays.readiness, &scene.snapshot.parks);
    let line = |state: Span<'static>, name: &str, parks: &[PipelineParks]| {
        let waiting = Unsettled::describe(ParkFigures::of(parks.iter().map(Some)).unsettled());
        spans![state, span!(theme.info; "  {}", clean(name)), span!(theme.dim; " {waiting}")]
    };
    if readiness.len() > FEW_PIPELINES {
        let state = match readiness.iter().filter(|pipeline| !problems(pipeline, scene).is_empty()).count() {
            0 => state(&[], scene),
            some => span!(theme.bad; "✗ {some} not ready"),
        };
        return vec![line(state, &plural(readiness.len() as u64, "pipeline"), parks)];
    }
    let each = readiness.iter().zip(parks.chunks(1));
    each.map(|(readiness, parks)| line(state(&problems(readiness, scene), scene), &readiness.pipeline, parks)).collect()
}

/// What each pipeline has left to replay, the most first, and whether it could be.
pub fn draw_waiting(area: Rect, buf: &mut Buffer, scene: &Scene) {
    let (theme, snapshot) = (scene.theme, scene.snapshot);
    let inside = panel(area, buf, theme, "Waiting for a replay");
    let rows = snapshot.replays.readiness.iter().enumerate();
    let rows = rows.map(|(at, readiness)| (readiness, ParkFigures::of([snapshot.parks.get(at)])));
    let rows = rows.sorted_by_key(|(_, figures)| std::cmp::Reverse(figures.open_parks())).collect_vec();
    if rows.is_empty() {
        let why = if scene.pipelines.all().is_empty() { "No dead-letter topic is known yet." } else { "Checking…" };
        return notice(inside, buf, theme, why);
    }
    let columns = [
        Column::fill("Pipeline", 1),
        Column::right("Waiting", 9),
        Column::left("Replay", 11),
        Column::fill("Top cause, or obstacle", 2),
    ];
    let cells = |(readiness, figures): &(&Readiness, ParkFigures)| {
        let problems = problems(readiness, scene);
        let remark = match (problems.first(), &figures.top_cause) {
            (Some(problem), _) => span!(theme.bad; worded(problem)),
            (None, cause) => span!(theme.dim; "{}", clean(cause.as_ref().map_or("", |(cause, _)| cause))),
        };
        let cells =
            [span!("{}", clean(&readiness.pipeline)), span!(figures.waiting_text()), state(&problems, scene), remark];
        cells.map(Line::from).into()
    };
    let mut table = Table::default();
    table.focused = false;
    table.draw(inside, buf, theme, &columns, &rows, |(readiness, _)| readiness.pipeline.clone(), cells);
}
