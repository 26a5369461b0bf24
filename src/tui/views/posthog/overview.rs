//! The Loops panel of the Overview.

use super::findings::{LoopRow, coverage, draw_pace, findings, nothing_found, pace_line};
use crate::tui::prelude::*;
use crate::vendors::posthog::event::Change;
use crate::vendors::posthog::loops::{LiveLoop, LoopStep};

/// The inside of its panel on the Overview.
pub fn overview(area: Rect, buf: &mut Buffer, scene: &Scene) {
    let (theme, loops) = (scene.theme, scene.snapshot.loops());
    let (all, height) = (findings(&loops), usize::from(area.height));
    let is_whole = loops.is_whole();
    let mut text = match loops.live().first() {
        Some(one) if is_whole => running(one, area, scene),
        Some(one) => [running(one, area, scene), vec![coverage(&loops, theme)]].concat(),
        None => {
            let [live, predicted] = nothing_found(&loops, scene);
            let live =
                if is_whole { Line::styled(format!("✓ {live}"), theme.good) } else { Line::styled(live, theme.warn) };
            let is_clear = !all.iter().any(|found| matches!(found, LoopRow::Cycle(_) | LoopRow::Caveats));
            std::iter::once(live).chain(is_clear.then(|| Line::styled(predicted, theme.dim))).collect()
        }
    };
    let rest = &all[loops.live().len().min(1)..];
    if text.len() + rest.len() < height {
        text.push(Line::default());
    }
    let room = height.saturating_sub(text.len());
    let shown = if rest.len() > room { room.saturating_sub(1) } else { rest.len() };
    text.extend(rest[..shown].iter().map(|found| {
        spans![found.badge(theme), format!(" {}  ", found.team()), span!(theme.dim; "{}", clean(&found.what(scene)))]
    }));
    if shown < rest.len() {
        text.push(Line::styled(tally(&rest[shown..]), theme.dim));
    }
    let [top, spare] = vertical![==text.len() as u16 + 1, *=1].areas(area);
    lines(top, buf, text);
    if let Some(one) = loops.live().first().filter(|_| spare.height >= Chart::LEAST_HEIGHT) {
        draw_pace(spare, buf, scene, one);
    }
}

fn running(one: &LiveLoop, area: Rect, scene: &Scene) -> Vec<Line<'static>> {
    let theme = scene.theme;
    let workflows = plural(one.workflows.len() as u64, "workflow");
    let head = spans![span!(theme.bad; "▲ team {}", one.team), format!("  {workflows}  {}", one.describe_accounts())];
    let step = |step: &LoopStep| {
        let sign = if step.change == Change::Added { "" } else { "no " };
        let arrow = span!(theme.accent; " ─{sign}{}→ ", clean(step.tag.as_deref().unwrap_or("…")));
        spans![format!("  {}", clean(step.from.label())), arrow, clean(step.to.label()).into_owned()]
    };
    let steps = one.explanation.steps.iter().take(usize::from(area.height / 2).max(1)).map(step);
    let remedy = (area.height >= 9).then(|| Line::styled(clean(&one.explanation.advice()).into_owned(), theme.title));
    std::iter::once(head).chain(steps).chain([pace_line(one, area.width, scene)]).chain(remedy).collect()
}

/// `+ 1 live, 2 predicted`
fn tally(rest: &[LoopRow]) -> String {
    let kind = |found: &LoopRow| match found {
        LoopRow::Live(_) => "live",
        LoopRow::Cycle(_) => "predicted",
        LoopRow::Bulk(_) => "bulk",
        LoopRow::Ended(_) => "ended",
        LoopRow::Caveats => "warning",
    };
    let mut kinds = rest.iter().map(kind).dedup_with_count().map(|(rows, kind)| format!("{rows} {kind}"));
    format!("+ {}", kinds.join(", "))
}
