//! The Overview's panel: the latest runs, or else whether one could start and how.

use super::figures;
use crate::parks::{ParkFigures, PipelineParks, Unsettled};
use crate::replay::{OutsideRun, RunSummary};
use crate::tui::prelude::*;

const WIDEST_BAR: u16 = 100;

pub fn overview(area: Rect, buf: &mut Buffer, scene: &Scene) {
    let (replays, height) = (&scene.snapshot.replays, usize::from(area.height));
    let (width, is_tall) = (area.width.min(WIDEST_BAR), height >= 9);
    let (unfinished, over): (Vec<_>, Vec<_>) = replays.runs.iter().take(height).partition(|run| !run.over);
    let own = |run| own(run, width, is_tall, scene);
    let outside = replays.outside.iter().filter(|run| run.active).map(|run| outside(run, width, scene.theme));
    let blocks: Vec<_> = unfinished.into_iter().map(own).chain(outside).chain(over.into_iter().map(own)).collect();

    let obstacles = figures::obstacles(scene);
    let mut rows: Vec<_> = obstacles.iter().flat_map(|line| wrap(line, area.width)).collect();
    rows.truncate(if blocks.is_empty() { height } else { 1 + height / 5 });
    if blocks.is_empty() {
        rows.push(Line::styled(figures::no_runs(scene), scene.theme.dim));
    }
    // The first run gets its bars. Later ones do while there is room, and then a line each.
    let count = blocks.len();
    for (at, mut block) in blocks.into_iter().enumerate() {
        if at > 0 && rows.len() + block.len() + (count - at) > height {
            block.truncate(1);
        } else if at > 0 {
            rows.push(Line::default());
        }
        rows.extend(block);
    }
    let advice = if obstacles.is_empty() { readiness(scene) } else { Vec::new() };
    if rows.len() + advice.len() < height {
        let [_, foot] = vertical![*=1, ==advice.len() as u16].areas(area);
        lines(foot, buf, advice);
    }
    lines(area, buf, rows);
}

fn own(run: &RunSummary, width: u16, is_tall: bool, scene: &Scene) -> Vec<Line<'static>> {
    let theme = scene.theme;
    let heading = spans![
        figures::state(run, theme),
        span!(theme.info; "  {}", clean(&run.pipeline)),
        match run.backfill {
            true => span!(" {} of {}", run.kind, text::count(run.planned)),
            false => span!(" {} {}", text::count(run.planned), run.kind),
        },
        span!(theme.dim; "  by {}", clean(&run.by.user)),
        span!(theme.dim; if width >= 60 { format!("  {}", clean(&run.id)) } else { String::new() }),
    ];
    let first_notice = figures::notices(run, scene).into_iter().take(1);
    [heading].into_iter().chain(figures::bars(run, width, is_tall, theme)).chain(first_notice).collect()
}

fn outside(run: &OutsideRun, width: u16, theme: &Theme) -> Vec<Line<'static>> {
    let heading = spans![figures::outside_state(run, theme), span!("  {}", clean(&run.what))];
    [heading].into_iter().chain(figures::outside(run, width, theme)).collect()
}

fn readiness(scene: &Scene) -> Vec<Line<'static>> {
    let theme = scene.theme;
    let (readiness, parks) = (&scene.snapshot.replays.readiness, &scene.snapshot.parks);
    let line = |name: &str, parks: &[PipelineParks]| {
        let waiting = ParkFigures::of(parks.iter().map(Some)).unsettled();
        let state =
            if scene.config.read_only { span!(theme.warn; "• read-only") } else { span!(theme.good; "✓ ready") };
        spans![state, span!(theme.info; "  {}", clean(name)), span!(theme.dim; " {}", Unsettled::describe(waiting))]
    };
    if readiness.len() > figures::FEW_PIPELINES {
        return vec![line(&plural(readiness.len() as u64, "pipeline"), parks)];
    }
    readiness.iter().zip(parks.chunks(1)).map(|(readiness, parks)| line(&readiness.pipeline, parks)).collect()
}
