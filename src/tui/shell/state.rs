//! The state around the views: the tabs and their stacks, freezing, toasts, and what each key does.

use crossterm::clipboard::CopyToClipboard;
use crossterm::event::KeyEventKind;

use crate::tui::editor::EditorOutcome;
use crate::tui::keys::{Key, KeyScope};
use crate::tui::prelude::*;
use crate::tui::theme::Appearance;
use crate::tui::view::{AfterEdit, Effect, Poller};
use crate::tui::views;

const TOAST_TIME: Duration = Duration::from_secs(4);
/// What fits in the 100,000 bytes of OSC 52 that terminals commonly accept. They drop a longer one in silence.
const CLIPBOARD_BYTES: usize = 74_000;

/// What only the owner of the terminal can do.
#[derive(Debug, PartialEq, Eq)]
pub enum TerminalRequest {
    Leave(Departure),
    Suspend,
    Repaint,
    Write(Vec<u8>),
    /// To be answered with [`Shell::finish_edit`].
    Edit(Vec<u8>),
}

pub struct Toast {
    pub text: String,
    /// `None` for an error, which stays until the next key.
    pub until: Option<Instant>,
    /// A dialog left no room for all of it. An error then stays until the dialog has closed, so that it can be read.
    pub is_hidden_by_dialog: bool,
}

/// What a [`Scene`] borrows, kept apart from the views so that they can change while it is lent.
pub struct SharedState {
    app: App,
    pub appearance: Appearance,
    keys: Keymap,
    pub snapshot: Snapshot,
    pub frozen_since: Option<Instant>,
}

impl SharedState {
    pub fn scene(&self) -> Scene<'_> {
        Scene {
            pipelines: self.app.pipelines(),
            snapshot: &self.snapshot,
            config: self.app.config(),
            theme: self.appearance.theme(),
            keys: &self.keys,
            now: self.snapshot.now,
            frozen: self.frozen_since.is_some(),
        }
    }
}

pub struct Shell {
    pub(super) shared: SharedState,
    pub(super) stacks: [Vec<Box<dyn View>>; Tab::ALL.len()],
    pub(super) tab: Tab,
    pub(super) toast: Option<Toast>,
    pub requests: Vec<TerminalRequest>,
    /// `None` where the profile may not be changed.
    pub profiles: Option<views::ProfileSwitch>,
    pollers: Vec<Poller>,
    after_edits: VecDeque<AfterEdit>,
    /// Whether the last frame was too small to show the views.
    pub(super) is_too_small: bool,
    /// The newest alert that the bell has rung for.
    last_alert_rung: u64,
}

impl Shell {
    pub fn new(app: App, appearance: Appearance, keys: Keymap) -> Self {
        let shared = SharedState { snapshot: app.snapshot(), app, appearance, keys, frozen_since: None };
        let stacks = Tab::ALL.map(|tab| vec![views::first(tab)]);
        let (requests, pollers) = Default::default();
        Self {
            shared,
            stacks,
            tab: Tab::Overview,
            toast: None,
            requests,
            profiles: None,
            pollers,
            after_edits: VecDeque::new(),
            is_too_small: false,
            last_alert_rung: 0,
        }
    }

    /// Takes a new snapshot, unless the screen is frozen. The bell rings even then.
    pub fn refresh(&mut self) {
        let snapshot = self.shared.app.snapshot();
        let newest = snapshot.alerts.newest_loud();
        if newest > self.last_alert_rung && self.shared.app.config().alerts.bell {
            self.last_alert_rung = newest;
            self.requests.push(TerminalRequest::Write(b"\x07".into()));
        }
        if self.shared.frozen_since.is_none() {
            self.shared.snapshot = snapshot;
        }
        self.toast.take_if(|toast| toast.until.is_some_and(|until| until <= Instant::now()));
    }

    /// Ticks the open tab's views, and says whether any awaits an answer.
    pub fn tick(&mut self) -> bool {
        let mut pollers = std::mem::take(&mut self.pollers);
        pollers.retain_mut(|poller| !self.on_top(|_, cx| poller(cx)));
        self.pollers.append(&mut pollers);
        let (mut is_busy, mut depth) = (false, 0);
        while depth < self.stack().len() {
            is_busy |= self.call(depth, |view, cx| view.tick(cx));
            depth += 1;
        }
        is_busy
    }

    pub fn handle(&mut self, event: &Event) {
        let is_typing = !self.is_too_small && self.top().typing();
        match event {
            Event::Key(press) if press.kind != KeyEventKind::Release => {
                self.toast.take_if(|toast| toast.until.is_some() || !toast.is_hidden_by_dialog);
                let key = Key::from(*press);
                let action = self.shared.keys.action(key, &self.top().keys(&self.shared.scene()));
                let is_urgent = matches!(action, Some(Action::Quit | Action::Suspend | Action::Redraw));
                match action {
                    _ if is_typing && !(is_urgent && key.is_control()) => self.on_top(|view, cx| view.input(event, cx)),
                    // Nothing may be confirmed that cannot be seen.
                    Some(action) if is_urgent || !self.is_too_small => self.act(action),
                    _ => {}
                }
            }
            Event::Paste(_) if is_typing => self.on_top(|view, cx| view.input(event, cx)),
            Event::Paste(_) => self.apply(Effect::Toast("Paste ignored: no text field is open".into())),
            _ => {}
        }
    }

    fn act(&mut self, action: Action) {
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
                self.shared.appearance.next_theme();
                self.apply(Effect::Toast(format!("Theme: {}", self.shared.appearance.theme().name)));
            }
            Action::Help => self.toggle(views::Help::of(self.top(), &self.shared.scene())),
            Action::NextView => self.open(next_after(self.tab, &self.shown_tabs())),
            Action::PreviousView => self.open(next_after(self.tab, &self.shown_tabs().into_iter().rev().collect_vec())),
            // The remaining actions could cover an open dialog.
            _ if self.top().is_dialog() => {}
            Action::Freeze => {
                self.shared.frozen_since = self.shared.frozen_since.xor(Some(Instant::now()));
                self.refresh();
            }
            Action::Logs => self.toggle(views::logs::Logs::default()),
            Action::Alerts => self.toggle(views::alerts::AlertsView::default()),
            Action::Evidence => self.on_top(|_, cx| views::alerts::show_foremost(cx)),
            Action::Sources => self.toggle(views::SourcesView::default()),
            Action::Profiles => self.apply(match self.profiles.clone() {
                Some(switch) => Effect::Push(Box::new(views::ProfilesView::new(switch))),
                None => Effect::Error("The demo cannot switch to another profile. Quit it, and give -p NAME.".into()),
            }),
            _ => {}
        }
    }

    /// Asks first if this process holds a run. Pressing the key again counts as a yes.
    fn quit(&mut self) {
        let is_asked = |confirm: &Confirm| self.top().title() == confirm.title();
        let confirm = views::confirm_leaving(&self.shared.app.replays, Departure::Quit).ok();
        match confirm.filter(|confirm| !self.is_too_small && !is_asked(confirm)) {
            Some(confirm) => self.apply(Effect::Push(Box::new(confirm))),
            None => self.apply(Effect::Leave(Departure::Quit)),
        }
    }

    /// Refuses while this process holds a run: stopped for longer than its lease, it could deliver a batch late.
    pub fn suspend(&mut self) {
        match self.shared.app.snapshot().replays.is_holding() {
            true => self.apply(Effect::Error("Not suspended: this process holds a run. Pause that first.".into())),
            false => self.requests.push(TerminalRequest::Suspend),
        }
    }

    pub fn finish_edit(&mut self, outcome: EditorOutcome) {
        if let Some(then) = self.after_edits.pop_front() {
            self.on_top(|_, cx| then(outcome, cx));
        }
    }

    fn back(&mut self) {
        let is_handled = self.on_top(|view, cx| view.back(cx));
        match self.stack().len() {
            _ if is_handled => {}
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

    pub(super) fn shown_tabs(&self) -> Vec<Tab> {
        Tab::ALL.into_iter().filter(|tab| *tab == self.tab || tab.has_content(&self.shared.scene())).collect()
    }

    fn stack(&self) -> &[Box<dyn View>] {
        &self.stacks[self.tab as usize]
    }

    fn stack_mut(&mut self) -> &mut Vec<Box<dyn View>> {
        &mut self.stacks[self.tab as usize]
    }

    /// A stack always keeps its first view.
    fn top(&self) -> &dyn View {
        self.stack()[self.stack().len() - 1].as_ref()
    }

    fn on_top<T>(&mut self, call: impl FnOnce(&mut dyn View, &mut Cx) -> T) -> T {
        self.call(self.stack().len() - 1, call)
    }

    /// Calls one view of the open tab, then does what it asked for.
    fn call<T>(&mut self, depth: usize, call: impl FnOnce(&mut dyn View, &mut Cx) -> T) -> T {
        let stack = &mut self.stacks[self.tab as usize];
        let mut cx = Cx { app: &self.shared.app, scene: self.shared.scene(), closed: false, effects: Vec::new() };
        let result = call(stack[depth].as_mut(), &mut cx);
        if cx.closed && depth > 0 {
            stack.remove(depth);
        }
        for effect in cx.effects {
            self.apply(effect);
        }
        result
    }

    pub(super) fn apply(&mut self, effect: Effect) {
        let toast = |text, until| Some(Toast { text, until, is_hidden_by_dialog: false });
        match effect {
            Effect::Push(view) => self.stack_mut().push(view),
            Effect::Go(tab) => {
                self.open(tab);
                self.stack_mut().truncate(1);
            }
            Effect::Reveal(subject) => self.on_top(|view, cx| view.reveal(&subject, cx)),
            // Good news must not cover an error that nobody has seen.
            Effect::Toast(_) if self.toast.as_ref().is_some_and(|toast| toast.until.is_none()) => {}
            Effect::Toast(text) => self.toast = toast(text, Some(Instant::now() + TOAST_TIME)),
            Effect::Error(text) => {
                log::error!("{text}");
                self.toast = toast(text, None);
            }
            Effect::Copy(text) => self.copy(&text),
            Effect::Edit(text, then) => {
                self.requests.push(TerminalRequest::Edit(text));
                self.after_edits.push_back(then);
            }
            Effect::Act(action) => self.act(action),
            Effect::Poll(poller) => self.pollers.push(poller),
            Effect::Unfreeze => self.shared.frozen_since = None,
            Effect::Leave(why) => self.requests.push(TerminalRequest::Leave(why)),
        }
    }

    fn copy(&mut self, content: &str) {
        let size = plural(content.len() as u64, "byte");
        let mut bytes = Vec::new();
        if content.len() > CLIPBOARD_BYTES {
            let limit = count(CLIPBOARD_BYTES as u64);
            self.apply(Effect::Error(format!("Not copied: {size} is more than terminals take ({limit}). Export it.")));
        } else if crossterm::queue!(bytes, CopyToClipboard::to_clipboard_from(content)).is_ok() {
            self.requests.push(TerminalRequest::Write(bytes));
            self.apply(Effect::Toast(format!("Copied {size} to the terminal's clipboard")));
        }
    }
}
