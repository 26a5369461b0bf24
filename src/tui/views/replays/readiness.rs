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

/// Why the runs on screen may be out of date, and why no new one could start.
pub fn obstacles(scene: &Scene) -> Vec<Line<'static>> {
    let replays = &scene.snapshot.replays;
    let problems = match &replays.ledger {
        LedgerHealth::Down(error) => vec![format!("the ledger cannot be read, so runs are as last seen: {error}")],
        LedgerHealth::Broken(why) => vec![why.clone()],
        _ if replays.readiness.len() > FEW_PIPELINES => many_problems(scene),
        _ => replays.readiness.iter().flat_map(|pipeline| problems(pipeline, scene)).cloned().collect(),
    };
    problems.iter().unique().map(|problem| spans![span!(scene.theme.bad; "✗  "), clean(problem).into_owned()]).collect()
}

/// The problems that every pipeline has, and how many pipelines have others.
fn many_problems(scene: &Scene) -> Vec<String> {
    let all = Vec::from_iter(scene.snapshot.replays.readiness.iter().map(|pipeline| problems(pipeline, scene)));
    let is_common = |problem: &&&String| all.iter().all(|problems| problems.contains(problem));
    let common = Vec::from_iter(all.iter().take(1).flatten().filter(is_common).map(|it| it.to_string()));
    let others = all.iter().filter(|problems| problems.len() > common.len()).count();
    let key = scene.keys.name(Action::Pipelines);
    let others =
        (others > 0).then(|| format!("{others} of {} pipelines cannot be replayed; press {key} to see why", all.len()));
    common.into_iter().chain(others).collect()
}

pub fn ledger_note(scene: &Scene) -> Option<Line<'static>> {
    let is_missing = scene.snapshot.replays.ledger == LedgerHealth::Missing && !scene.config.read_only;
    let note =
        "The ledger, a topic that records every replay, does not exist yet. Your first plan offers to create it.";
    is_missing.then(|| signed(scene.theme.info, "•", note))
}

/// Draws the obstacles, if there are any, at the top of `area`, and returns the rest of it.
pub fn banner(area: Rect, buf: &mut Buffer, scene: &Scene) -> Rect {
    let (obstacles, theme) = (obstacles(scene), scene.theme);
    let (style, title) = match obstacles.is_empty() {
        true => (theme.info, "Before the first replay"),
        false if scene.snapshot.replays.readiness.iter().any(|it| problems(it, scene).is_empty()) => {
            (theme.bad, "Some replays are not ready")
        }
        false => (theme.bad, "Replays are not ready"),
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

/// A line for each pipeline, or one for all of many. It is for when there are no obstacles.
pub fn summary(scene: &Scene) -> Vec<Line<'static>> {
    let (theme, readiness, parks) = (scene.theme, &scene.snapshot.replays.readiness, &scene.snapshot.parks);
    let line = |name: &str, parks: &[PipelineParks]| {
        let waiting = Unsettled::describe(ParkFigures::of(parks.iter().map(Some)).unsettled());
        spans![state(&[], scene), span!(theme.info; "  {}", clean(name)), span!(theme.dim; " {waiting}")]
    };
    if readiness.len() > FEW_PIPELINES {
        return vec![line(&plural(readiness.len() as u64, "pipeline"), parks)];
    }
    readiness.iter().zip(parks.chunks(1)).map(|(readiness, parks)| line(&readiness.pipeline, parks)).collect()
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
            (Some(problem), _) => span!(theme.bad; "{}", clean(problem)),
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
