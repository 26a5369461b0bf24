//! Dismissing parks with a note, undoing that, and the list of both.

use super::noted::NotedPlan;
use super::planning::PendingPlans;
use crate::replay::{Dismissal, DismissalPlan, ParkChoice};
use crate::tui::prelude::*;

pub struct DismissDialog {
    undo: bool,
    plan: NotedPlan<DismissalPlan>,
}

impl DismissDialog {
    pub fn new(parks: ParkChoice, undo: bool, cx: &Cx) -> Self {
        let propose = move |cx: &Cx| PendingPlans::of(cx.app.replays.propose_dismissal(parks.clone(), undo), |all| all);
        Self { undo, plan: NotedPlan::new(!undo, cx, propose) }
    }

    fn answer(&mut self, answer: Option<bool>, cx: &mut Cx) {
        let (Some(yes), note) = (answer, self.plan.note()) else { return };
        cx.pop();
        for plan in self.plan.panel.plans().iter().filter(|plan| yes && plan.parks > 0) {
            cx.unfreeze();
            cx.follow(cx.app.replays.dismiss(plan.clone(), note.clone()), |done, cx| cx.toast(done.headline()));
        }
    }
}

impl View for DismissDialog {
    fn title(&self) -> String {
        if self.undo { "Undo a dismissal" } else { "Dismiss" }.into()
    }

    fn tick(&mut self, cx: &mut Cx) -> bool {
        self.plan.tick(cx, DismissalPlan::sheet)
    }

    fn dialog(&self, screen: Size) -> Option<Size> {
        Some(self.plan.panel.layout.size(screen))
    }

    fn draw(&mut self, area: Rect, buf: &mut Buffer, scene: &Scene) {
        self.plan.draw(area, buf, scene, if self.undo { "restore" } else { "dismiss" });
    }

    fn keys(&self, _: &Scene) -> Vec<Hint> {
        self.plan.keys()
    }

    fn act(&mut self, action: Action, cx: &mut Cx) {
        let answer = self.plan.panel.act(action, cx);
        self.answer(answer, cx);
    }

    fn typing(&self) -> bool {
        self.plan.typing()
    }

    fn input(&mut self, event: &Event, cx: &mut Cx) {
        let answer = self.plan.input(event, cx);
        self.answer(answer, cx);
    }
}

/// Who dismissed or restored what, and why, newest first.
#[derive(Default)]
pub struct Dismissals {
    dismissals: Vec<Dismissal>,
    pager: Pager,
}

impl View for Dismissals {
    fn title(&self) -> String {
        "Dismissals".into()
    }

    fn tick(&mut self, cx: &mut Cx) -> bool {
        if !cx.frozen || self.dismissals.is_empty() {
            self.dismissals = cx.app.replays.dismissals();
        }
        false
    }

    fn draw(&mut self, area: Rect, buf: &mut Buffer, scene: &Scene) {
        let theme = scene.theme;
        let inside = panel(area, buf, theme, self.title());
        let line = |it: &Dismissal| {
            let who = span!(theme.info; "{}", clean(&it.by.to_string()));
            let text = spans![who, span!(" {}  ", clean(&it.what())), span!(theme.title; "{}", clean(&it.note))];
            field(theme, &text::time(it.at), 0, text)
        };
        let mut text = super::readiness::obstacles(scene);
        text.extend(self.dismissals.iter().rev().map(line));
        match text.is_empty() {
            true => notice(inside, buf, theme, "No dismissal has been read from the ledger."),
            false => self.pager.draw(inside, buf, theme, &text),
        }
    }

    fn act(&mut self, action: Action, _: &mut Cx) {
        self.pager.act(action);
    }
}
