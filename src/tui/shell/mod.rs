//! The state around the views: the tabs and their stacks, freezing, toasts, and what each key does.

mod chrome;
mod draw;
mod status;
#[cfg(test)]
mod tests;

use std::time::{Duration, Instant};

use crossterm::clipboard::CopyToClipboard;
use crossterm::event::KeyEventKind;

use super::keys::{Key, KeyScope, Keymap};
use super::prelude::*;
use super::theme::Look;
use super::view::{Effect, Errand};
use super::views;
use crate::app::{App, Snapshot};

pub use chrome::profile_color;

const TOAST_TIME: Duration = Duration::from_secs(4);
/// What fits in the 100,000 bytes of OSC 52 that terminals commonly accept. They drop a longer one in silence.
const CLIPBOARD_BYTES: usize = 74_000;

/// What only the owner of the terminal can do.
#[derive(Debug, PartialEq, Eq)]
pub enum TerminalRequest {
    Quit,
    Suspend,
    Repaint,
    Write(Vec<u8>),
}

struct Toast {
    text: String,
    /// None for an error, which stays until the next key.
    until: Option<Instant>,
    /// A dialog left no room for all of it. An error then outlasts the dialog's keys, so that it can be read.
    is_crowded_out: bool,
}

/// What a [`Scene`] borrows, kept apart from the views so that they can change while it is lent.
struct SceneState {
    app: App,
    look: Look,
    keys: Keymap,
    snapshot: Snapshot,
    frozen_since: Option<Instant>,
}

impl SceneState {
    fn scene(&self) -> Scene<'_> {
        Scene {
            pipelines: self.app.pipelines(),
            snapshot: &self.snapshot,
            config: self.app.config(),
            theme: self.look.theme(),
            keys: &self.keys,
            now: self.snapshot.now,
            frozen: self.frozen_since.is_some(),
        }
    }
}

pub struct Shell {
    stage: SceneState,
    stacks: [Vec<Box<dyn View>>; Tab::ALL.len()],
    tab: Tab,
    toast: Option<Toast>,
    requests: Vec<TerminalRequest>,
    errands: Vec<Errand>,
    /// Whether the last frame was too small to show the views.
    cramped: bool,
    /// The newest alert that the bell has rung for.
    rung: u64,
}

impl Shell {
    pub fn new(app: App, look: Look, keys: Keymap) -> Self {
        let stage = SceneState { snapshot: app.snapshot(), app, look, keys, frozen_since: None };
        let stacks = Tab::ALL.map(|tab| vec![views::first(tab)]);
        let (requests, errands) = Default::default();
        Self { stage, stacks, tab: Tab::Overview, toast: None, requests, errands, cramped: false, rung: 0 }
    }

    /// Takes a new snapshot, unless the screen is frozen. The bell rings even then.
    pub fn refresh(&mut self) {
        let snapshot = self.stage.app.snapshot();
        let newest = snapshot.alerts.newest_loud();
        if newest > self.rung && self.stage.app.config().alerts.bell {
            self.rung = newest;
            self.requests.push(TerminalRequest::Write(b"\x07".into()));
        }
        if self.stage.frozen_since.is_none() {
            self.stage.snapshot = snapshot;
        }
        self.toast.take_if(|toast| toast.until.is_some_and(|until| until <= Instant::now()));
    }

    /// Ticks the open tab's views, and says whether any awaits an answer.
    pub fn tick(&mut self) -> bool {
        let mut errands = std::mem::take(&mut self.errands);
        errands.retain_mut(|errand| !self.on_top(|_, cx| errand(cx)));
        self.errands.append(&mut errands);
        let (mut is_busy, mut depth) = (false, 0);
        while depth < self.stack().len() {
            is_busy |= self.call(depth, |view, cx| view.tick(cx));
            depth += 1;
        }
        is_busy
    }

    pub fn take_requests(&mut self) -> Vec<TerminalRequest> {
        std::mem::take(&mut self.requests)
    }

    pub fn handle(&mut self, event: &Event) {
        let is_typing = !self.cramped && self.stack().last().is_some_and(|view| view.typing());
        match event {
            Event::Key(press) if press.kind != KeyEventKind::Release => {
                self.toast.take_if(|toast| toast.until.is_some() || !toast.is_crowded_out);
                let key = Key::from(*press);
                let action = self.stage.keys.action(key, &self.offered());
                let is_urgent = matches!(action, Some(Action::Quit | Action::Suspend | Action::Redraw));
                match action {
                    _ if is_typing && !(is_urgent && key.is_control()) => self.on_top(|view, cx| view.input(event, cx)),
                    // Nothing may be confirmed that cannot be seen.
                    Some(action) if is_urgent || !self.cramped => self.act(action),
                    _ => {}
                }
            }
            Event::Paste(_) if is_typing => self.on_top(|view, cx| view.input(event, cx)),
            Event::Paste(_) => self.apply(Effect::Toast("Paste ignored: no text field is open".into())),
            _ => {}
        }
    }

    fn act(&mut self, action: Action) {
        let step = |by: usize| Tab::ALL[(self.tab as usize + by) % Tab::ALL.len()];
        if let Some(tab) = Tab::ALL.into_iter().find(|tab| tab.action() == action) {
            return if tab == self.tab { self.apply(Effect::Go(tab)) } else { self.open(tab) };
        }
        match action {
            _ if action.row().scope != KeyScope::Global => self.on_top(|view, cx| view.act(action, cx)),
            Action::Quit => self.quit(),
            Action::Suspend => self.suspend(),
            Action::Redraw => self.requests.push(TerminalRequest::Repaint),
            Action::Back => self.back(),
            Action::Theme => {
                self.stage.look.switch();
                self.apply(Effect::Toast(format!("Theme: {}", self.stage.look.theme().name)));
            }
            Action::Help => {
                let title = self.stack().last().map(|view| view.title()).unwrap_or_default();
                self.toggle(views::Help::new(title, self.offered()));
            }
            Action::NextView => self.open(step(1)),
            Action::PreviousView => self.open(step(Tab::ALL.len() - 1)),
            // A dialog waits on its own tab, where nothing may cover it.
            _ if self.is_asking() => {}
            Action::Freeze => {
                self.stage.frozen_since = self.stage.frozen_since.xor(Some(Instant::now()));
                self.refresh();
            }
            Action::Logs => self.toggle(views::Logs::default()),
            Action::Alerts => self.toggle(views::alerts::AlertsView::default()),
            Action::Evidence => self.on_top(|_, cx| views::alerts::show_foremost(cx)),
            Action::Sources => self.toggle(views::SourcesView::default()),
            _ => {}
        }
    }

    /// Asks first if this process holds a run. The key a second time is a yes.
    fn quit(&mut self) {
        let is_asked = |confirm: &Confirm| self.stack().last().is_some_and(|top| top.title() == confirm.title());
        match views::confirm_quit(&self.stage.app.replays).filter(|confirm| !self.cramped && !is_asked(confirm)) {
            Some(confirm) => self.apply(Effect::Push(Box::new(confirm))),
            None => self.apply(Effect::Quit),
        }
    }

    /// A holder that is stopped past its lease could deliver a batch late, so it refuses.
    pub fn suspend(&mut self) {
        match self.stage.app.snapshot().replays.is_holding() {
            true => self.apply(Effect::Error("Not suspended: this process holds a run. Pause that first.".into())),
            false => self.requests.push(TerminalRequest::Suspend),
        }
    }

    fn back(&mut self) {
        if self.on_top(|view, cx| view.back(cx)) {
            return;
        }
        match self.stack().len() {
            1 => self.open(Tab::Overview),
            _ => drop(self.stack_mut().pop()),
        }
    }

    /// Opens a view, or closes it if it is the one on top.
    fn toggle(&mut self, view: impl View + 'static) {
        if self.stack_mut().pop_if(|top| top.title() == view.title()).is_none() {
            self.apply(Effect::Push(Box::new(view)));
        }
    }

    fn open(&mut self, tab: Tab) {
        if tab != self.tab {
            self.stack_mut().iter_mut().for_each(|view| view.hide());
            self.tab = tab;
        }
    }

    fn stack(&self) -> &[Box<dyn View>] {
        &self.stacks[self.tab as usize]
    }

    fn stack_mut(&mut self) -> &mut Vec<Box<dyn View>> {
        &mut self.stacks[self.tab as usize]
    }

    fn is_asking(&self) -> bool {
        self.stack().last().is_some_and(|view| view.dialog(draw::SMALLEST).is_some())
    }

    fn offered(&self) -> Vec<Hint> {
        self.stack().last().map(|view| view.keys(&self.stage.scene())).unwrap_or_default()
    }

    fn on_top<T>(&mut self, call: impl FnOnce(&mut dyn View, &mut Cx) -> T) -> T {
        self.call(self.stack().len() - 1, call)
    }

    /// Calls one view of the open tab, then does what it asked for.
    fn call<T>(&mut self, depth: usize, call: impl FnOnce(&mut dyn View, &mut Cx) -> T) -> T {
        let stack = &mut self.stacks[self.tab as usize];
        let mut cx = Cx { app: &self.stage.app, scene: self.stage.scene(), closed: false, effects: Vec::new() };
        let result = call(stack[depth].as_mut(), &mut cx);
        if cx.closed && depth > 0 {
            stack.remove(depth);
        }
        for effect in cx.effects {
            self.apply(effect);
        }
        result
    }

    fn apply(&mut self, effect: Effect) {
        match effect {
            Effect::Push(view) => self.stack_mut().push(view),
            Effect::Go(tab) => {
                self.open(tab);
                self.stack_mut().truncate(1);
            }
            Effect::Reveal(tab, subject) => {
                self.apply(Effect::Go(tab));
                self.on_top(|view, cx| view.reveal(&subject, cx));
            }
            // Good news must not cover an error that nobody has seen.
            Effect::Toast(_) if self.toast.as_ref().is_some_and(|toast| toast.until.is_none()) => {}
            Effect::Toast(text) => {
                self.toast = Some(Toast { text, until: Some(Instant::now() + TOAST_TIME), is_crowded_out: false })
            }
            Effect::Error(text) => {
                log::error!("{text}");
                self.toast = Some(Toast { text, until: None, is_crowded_out: false });
            }
            Effect::Copy(text) => self.copy(&text),
            Effect::Forward(tab, action) => {
                self.apply(Effect::Go(tab));
                self.act(action);
            }
            Effect::Errand(errand) => self.errands.push(errand),
            Effect::Thaw => self.stage.frozen_since = None,
            Effect::Quit => self.requests.push(TerminalRequest::Quit),
        }
    }

    fn copy(&mut self, content: &str) {
        let size = text::plural(content.len() as u64, "byte");
        let mut bytes = Vec::new();
        if content.len() > CLIPBOARD_BYTES {
            let limit = text::count(CLIPBOARD_BYTES as u64);
            self.apply(Effect::Error(format!("Not copied: {size} is more than terminals take ({limit}). Export it.")));
        } else if crossterm::queue!(bytes, CopyToClipboard::to_clipboard_from(content)).is_ok() {
            self.requests.push(TerminalRequest::Write(bytes));
            self.apply(Effect::Toast(format!("Copied {size} to the terminal's clipboard")));
        }
    }
}
