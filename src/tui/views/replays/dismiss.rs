//! Dismissing parks with a note, undoing that, and the list of both.

use super::planning::{PendingPlans, PlanLayout, fact, left_out, refusal};
use crate::replay::{Dismissal, DismissalPlan, ParkChoice};
use crate::tui::prelude::*;

pub struct DismissDialog {
    undo: bool,
    pending: PendingPlans<DismissalPlan>,
    can_write: bool,
    note: Prompt,
    /// Asked once the note is written.
    question: Option<Question>,
    layout: PlanLayout,
}

impl DismissDialog {
    pub fn new(parks: ParkChoice, undo: bool, cx: &Cx) -> Self {
        let pending = PendingPlans::of(cx.app.replays.propose_dismissal(parks, undo), |all| all);
        Self { undo, pending, can_write: false, note: Prompt::default(), question: None, layout: PlanLayout::default() }
    }

    fn describe(&self, plan: &DismissalPlan, theme: &Theme) -> Vec<Line<'static>> {
        let effect = match self.undo {
            true => "They wait for a replay again.",
            false => "They stay on the topic, but no longer wait, and no plan takes them. This can be undone.",
        };
        let selection = format!("{}: {}", plan.pipeline.name, plan.selection);
        let mut text: Vec<_> = fact(theme, "Selection", &selection).chain(left_out(&plan.left_out, theme)).collect();
        text.extend(fact(theme, "Reach", &plan.caveats.join("\n")));
        text.extend(fact(theme, "Effect", if plan.parks > 0 { effect } else { "" }));
        text.extend(fact(theme, "Note", if self.question.is_some() { self.note.value() } else { "" }));
        text
    }

    fn answer(&mut self, answer: Option<bool>, cx: &mut Cx) {
        let Some(yes) = self.layout.accept(answer) else { return };
        cx.pop();
        for plan in self.pending.plans().iter().filter(|plan| yes && plan.parks > 0) {
            cx.unfreeze();
            let dismissal = cx.app.replays.dismiss(plan.clone(), self.note.value().trim().into());
            cx.follow(dismissal, |done, cx| cx.toast(done.headline()));
        }
    }
}

impl View for DismissDialog {
    fn title(&self) -> String {
        if self.undo { "Undo a dismissal" } else { "Dismiss" }.into()
    }

    fn tick(&mut self, cx: &mut Cx) -> bool {
        let is_waiting = self.pending.poll();
        self.layout.text = self.pending.text(cx, |plan| self.describe(plan, cx.theme));
        let plans = self.pending.plans();
        let has_parks = plans.iter().any(|plan| plan.parks > 0);
        let headlines = plans.iter().map(|plan| Line::styled(clean(&plan.headline()).into_owned(), cx.theme.title));
        let refused = (has_parks && cx.config.read_only).then(|| refusal("Read-only: nothing is written.", cx.theme));
        self.can_write = has_parks && refused.is_none();
        (self.layout.verdict, self.layout.controls) = (headlines.chain(refused).collect(), self.can_write.into());
        is_waiting
    }

    fn dialog(&self, screen: Size) -> Option<Size> {
        Some(self.layout.size(screen))
    }

    fn draw(&mut self, area: Rect, buf: &mut Buffer, scene: &Scene) {
        let controls = self.layout.draw(area, buf, scene);
        let (yes, label) = if self.undo { ("restore", "Note (optional): ") } else { ("dismiss", "Why (required): ") };
        match &self.question {
            Some(question) => question.draw(controls, buf, scene.theme, yes),
            None => self.note.draw(controls, buf, scene.theme, label),
        }
    }

    fn keys(&self, _: &Scene) -> Vec<Hint> {
        self.question.as_ref().map(Question::keys).unwrap_or_default()
    }

    fn act(&mut self, action: Action, cx: &mut Cx) {
        self.layout.pager.act(action);
        let answer = self.question.as_mut().and_then(|question| question.act(action));
        self.answer(answer, cx);
    }

    /// A note that is typed while the plan is on its way is text too, and must not act as keys.
    fn typing(&self) -> bool {
        self.question.as_ref().is_none_or(Question::typing)
    }

    fn input(&mut self, event: &Event, cx: &mut Cx) {
        if let Some(question) = &mut self.question {
            let answer = question.input(event);
            return self.answer(answer, cx);
        }
        match self.note.handle(event) {
            Typed::Cancel => cx.pop(),
            Typed::Up => _ = self.layout.pager.act(Action::Up),
            Typed::Down => _ = self.layout.pager.act(Action::Down),
            Typed::Submit if !self.can_write && !self.layout.verdict.is_empty() => cx.pop(),
            Typed::Submit if self.can_write && (self.undo || !self.note.value().trim().is_empty()) => {
                self.question = Some(Question::before_write(cx.config));
            }
            _ => {}
        }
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
        let mut text = super::figures::obstacles(scene);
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
