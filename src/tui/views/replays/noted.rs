//! A plan that takes a note first, and then asks: a dismissal, or a skip.

use super::planning::{PendingPlans, PlanPanel};
use crate::replay::plan::{PlanLineKind, PlanSheet};
use crate::tui::prelude::*;

type StartPlanning<T> = Box<dyn Fn(&Cx) -> PendingPlans<T>>;

pub struct NotedPlan<T> {
    pub panel: PlanPanel<T>,
    propose: StartPlanning<T>,
    note: Prompt,
    needs_note: bool,
    /// Whether the note is finished, and the question has taken its place.
    pub is_asking: bool,
}

impl<T: 'static> NotedPlan<T> {
    pub fn new(needs_note: bool, cx: &Cx, propose: impl Fn(&Cx) -> PendingPlans<T> + 'static) -> Self {
        let panel = PlanPanel::new(propose(cx), cx);
        Self { panel, propose: Box::new(propose), note: Prompt::default(), needs_note, is_asking: false }
    }

    pub fn note(&self) -> String {
        self.note.value().trim().into()
    }

    pub fn tick(&mut self, cx: &Cx, sheet: impl FnOnce(&[T]) -> PlanSheet) -> bool {
        let note = Some(self.note()).filter(|note| self.is_asking && !note.is_empty());
        let with_note = |plans: &[T]| {
            let mut sheet = sheet(plans);
            sheet.lines.extend(note.map(|note| PlanLineKind::Routine.line("Note", note)));
            sheet
        };
        self.panel.tick(cx, || (self.propose)(cx), with_note)
    }

    pub fn draw(&mut self, area: Rect, buf: &mut Buffer, scene: &Scene, yes: &str) {
        let controls = self.panel.draw(area, buf, scene);
        let label = if self.needs_note { "Why (required): " } else { "Note (optional): " };
        match self.is_asking {
            true => self.panel.draw_question(controls, buf, scene.theme, yes),
            false => self.note.draw(controls, buf, scene.theme, label),
        }
    }

    pub fn keys(&self) -> Vec<Hint> {
        if self.is_asking { self.panel.keys() } else { Vec::new() }
    }

    /// A note that is typed while the plan is on its way is text too, and must not act as keys.
    pub fn typing(&self) -> bool {
        !self.is_asking || self.panel.typing()
    }

    /// Gives `true` for a yes, and `false` if the dialog should close without one.
    pub fn input(&mut self, event: &Event, cx: &Cx) -> Option<bool> {
        if self.is_asking {
            return self.panel.input(event, cx);
        }
        self.panel.key_pressed();
        match self.note.handle(event) {
            Typed::Cancel => return Some(false),
            Typed::Up => _ = self.panel.layout.pager.act(Action::Up),
            Typed::Down => _ = self.panel.layout.pager.act(Action::Down),
            Typed::Submit if self.panel.has_question() => self.is_asking = !(self.needs_note && self.note().is_empty()),
            Typed::Submit if !self.panel.is_waiting() => return Some(false),
            _ => {}
        }
        None
    }
}
