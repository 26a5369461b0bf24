//! The Overview's panel: the latest runs, or else whether one could start and how.

use super::{figures, readiness};
use crate::replay::{OutsideRun, RunSummary};
use crate::tui::prelude::*;

const WIDEST_BAR: u16 = 100;

pub fn overview(area: Rect, buf: &mut Buffer, scene: &Scene) {
    let (replays, height) = (&scene.snapshot.replays, usize::from(area.height));
    let (width, is_tall) = (area.width.min(WIDEST_BAR), height >= 9);
    let (unfinished, over): (Vec<_>, Vec<_>) = replays.runs.iter().take(height).partition(|run| !run.over);
    let own = |run| own(run, width, is_tall, scene);
    let outside = |is_active| {
        let runs = replays.outside.iter().filter(move |run| run.active == is_active);
        runs.map(|run| outside(run, width, scene))
    };
    let (unfinished, over) = (unfinished.into_iter().map(own), over.into_iter().map(own));
    let blocks: Vec<_> = unfinished.chain(outside(true)).chain(over).chain(outside(false)).collect();

    // What stops one pipeline must not push the run of another out of sight.
    let obstacles = if blocks.is_empty() { readiness::obstacles(scene) } else { readiness::common_obstacles(scene) };
    let mut rows: Vec<_> = obstacles.iter().flat_map(|line| wrap(line, area.width)).collect();
    rows.truncate(if blocks.is_empty() { height } else { 1 + height / 5 });
    if blocks.is_empty() {
        rows.push(Line::styled(readiness::no_runs(scene), scene.theme.dim));
        rows.extend(readiness::ledger_note(scene).iter().flat_map(|note| wrap(note, area.width)));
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
    let advice = if obstacles.is_empty() { readiness::summary(scene) } else { Vec::new() };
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
        span!(theme.dim; if run.over { format!(", {} ago", text::age(scene.now - run.planned_at)) } else { String::new() }),
        span!(theme.dim; if width >= 60 { format!("  {}", clean(&run.id)) } else { String::new() }),
    ];
    let first_notice = figures::notices(run, scene).into_iter().take(1);
    [heading].into_iter().chain(figures::bars(run, width, is_tall, theme)).chain(first_notice).collect()
}

fn outside(run: &OutsideRun, width: u16, scene: &Scene) -> Vec<Line<'static>> {
    let theme = scene.theme;
    let mut heading = spans![figures::outside_state(run, theme), span!("  {}", clean(&run.what))];
    heading.extend((!run.active).then(|| span!(theme.dim; "  {} ago", text::age(scene.now - run.last))));
    [heading].into_iter().chain(figures::outside(run, width, theme)).collect()
}
