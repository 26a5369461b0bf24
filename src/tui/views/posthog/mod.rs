//! PostHog's own view, Loops: every finding in one list, with the one under the cursor explained below it.

mod findings;
mod overview;

use self::findings::{LoopRow, coverage, findings, nothing_found};
use crate::tui::prelude::*;
use crate::vendors::posthog::loops::LiveLoop;

pub use overview::overview;

/// The least width at which the timeline stands beside the cycle.
const SIDE_BY_SIDE: u16 = 120;

#[derive(Default)]
pub struct LoopsView {
    table: Table<String>,
    /// Until the user chooses a row, the cursor stays on the most urgent one.
    has_chosen: bool,
}

impl LoopsView {
    fn chosen<'a>(&self, scene: &Scene<'a>) -> Option<LoopRow<'a>> {
        self.table.pick(&findings(&scene.snapshot.loops()), LoopRow::key).copied()
    }
}

impl View for LoopsView {
    fn title(&self) -> String {
        "Loops".into()
    }

    fn draw(&mut self, area: Rect, buf: &mut Buffer, scene: &Scene) {
        let (theme, loops) = (scene.theme, scene.snapshot.loops());
        let rows = findings(&loops);
        if rows.is_empty() {
            return notice(panel(area, buf, theme, "Loops"), buf, theme, &nothing_found(&loops, scene).join("\n\n"));
        }
        let height = u16::try_from(rows.len() + 2).unwrap_or(u16::MAX).min((area.height / 3).max(3));
        let [list, detail] = vertical![==height, *=1].areas(area);
        let inside = panel(list, buf, theme, "Loops");
        corner(list, buf, coverage(&loops, theme));
        let columns =
            [Column::left("", 10), Column::left("", 11), Column::fill("", 3), Column::fill("", 2).when_wider(60)];
        if !self.has_chosen {
            self.table.act(Action::Top);
        }
        self.table.draw(inside, buf, theme, &columns, &rows, LoopRow::key, |row| row.cells(scene));
        match self.table.pick(&rows, LoopRow::key) {
            Some(found @ (LoopRow::Live(one) | LoopRow::Ended(one))) if area.width >= SIDE_BY_SIDE => {
                wide(detail, buf, scene, *found, one);
            }
            Some(found) => text_panel(detail, buf, theme, &found.title(), &findings::whole(*found, scene)),
            None => {}
        }
    }

    fn keys(&self, scene: &Scene) -> Vec<Hint> {
        let found = self.chosen(scene);
        found.map(|_| Action::Open.labelled("details")).into_iter().chain(copy_hint(found)).collect()
    }

    fn act(&mut self, action: Action, cx: &mut Cx) {
        match (action, self.chosen(cx)) {
            (Action::Open, Some(found)) => cx.push(Details { key: found.key(), pager: Pager::default() }),
            (Action::Copy, found) => copy_link(found, cx),
            _ => self.has_chosen |= self.table.act(action),
        }
    }

    /// `subject` is a live loop's key, or `bulk/TEAM`.
    fn reveal(&mut self, subject: &str, _: &mut Cx) {
        self.table.select(subject.to_owned());
        self.has_chosen = true;
    }
}

fn copy_hint(found: Option<LoopRow>) -> Option<Hint> {
    found?.explanation().map(|_| Action::Copy.labelled("copy link"))
}

fn copy_link(found: Option<LoopRow>, cx: &mut Cx) {
    if let Some(explanation) = found.and_then(LoopRow::explanation) {
        cx.copy(explanation.link.clone());
    }
}

fn text_panel(area: Rect, buf: &mut Buffer, theme: &Theme, title: &str, text: &[Line]) {
    Pager::default().draw(panel(area, buf, theme, title), buf, theme, text);
}

fn wide(area: Rect, buf: &mut Buffer, scene: &Scene, found: LoopRow, one: &LiveLoop) {
    let theme = scene.theme;
    let [left, right] = horizontal![*=3, *=2].areas(area);
    let summary = findings::summary(found, scene);
    let rows = wrapped_height(&summary, left.width.saturating_sub(4));
    let [top, below] = vertical![==rows.saturating_add(2), *=1].areas(left);
    text_panel(top, buf, theme, &found.title(), &summary);
    let chart_height = if below.height >= 12 { (below.height / 2).min(14) } else { 0 };
    let [pace, accounts] = vertical![==chart_height, *=1].areas(below);
    findings::draw_pace(panel(pace, buf, theme, "Laps on all accounts"), buf, scene, one);
    text_panel(accounts, buf, theme, "Accounts caught", &findings::accounts(one, theme));
    text_panel(right, buf, theme, &findings::timeline_title(one), &findings::timeline(one, theme));
}

/// One finding on the whole screen, where its text can scroll.
struct Details {
    key: String,
    pager: Pager,
}

impl Details {
    fn finding<'a>(&self, scene: &Scene<'a>) -> Option<LoopRow<'a>> {
        findings(&scene.snapshot.loops()).into_iter().find(|found| found.key() == self.key)
    }
}

impl View for Details {
    fn title(&self) -> String {
        "Loop".into()
    }

    fn draw(&mut self, area: Rect, buf: &mut Buffer, scene: &Scene) {
        let Some(found) = self.finding(scene) else {
            return notice(panel(area, buf, scene.theme, "Loop"), buf, scene.theme, "This is no longer listed.");
        };
        let inside = panel(area, buf, scene.theme, found.title());
        corner(area, buf, coverage(&scene.snapshot.loops(), scene.theme));
        self.pager.draw(inside, buf, scene.theme, &findings::whole(found, scene));
    }

    fn keys(&self, scene: &Scene) -> Vec<Hint> {
        copy_hint(self.finding(scene)).into_iter().collect()
    }

    fn act(&mut self, action: Action, cx: &mut Cx) {
        if !self.pager.act(action) && action == Action::Copy {
            copy_link(self.finding(cx), cx);
        }
    }
}
