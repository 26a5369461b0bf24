//! What a view is, what it draws from, and what it may ask of the shell.

use super::editor::EditorOutcome;
use super::prelude::*;
use crate::pipeline::Registry;

/// A screen or a dialog. Each tab has a stack of them, and the top one gets the keys.
pub trait View {
    /// Its name in the help, and on its border if it is a dialog.
    fn title(&self) -> String;

    /// Draws a screen with its own panels, or the inside of a dialog.
    fn draw(&mut self, area: Rect, buf: &mut Buffer, scene: &Scene);

    /// What it offers now, the most useful first: the footer shows as many as fit.
    fn keys(&self, _scene: &Scene) -> Vec<Hint> {
        Vec::new()
    }

    /// Handles a move, or an action that it offers.
    fn act(&mut self, _action: Action, _cx: &mut Cx) {}

    /// Undoes something of its own on Esc, such as a filter. If it returns false, the view is closed.
    fn back(&mut self, _cx: &mut Cx) -> bool {
        false
    }

    /// Polls its tasks: before it is first drawn, after each key, and twice a second while its tab is open.
    /// True asks for the next tick within 50 ms, so return it only while an answer is awaited.
    fn tick(&mut self, _cx: &mut Cx) -> bool {
        false
    }

    /// Whether a text field is open. Keys and pastes then go to [`View::input`].
    fn typing(&self) -> bool {
        false
    }

    /// The footer while a text field is open: keys, which are not remapped there, and their words.
    fn typing_keys(&self) -> &'static [(&'static str, &'static str)] {
        &[("↵", "accept"), ("esc", "cancel")]
    }

    fn input(&mut self, _event: &Event, _cx: &mut Cx) {}

    /// Shows the evidence for an alert. `subject` is a name that this view knows: a reason, a group, a loop.
    fn reveal(&mut self, _subject: &str, _cx: &mut Cx) {}

    /// Another tab was opened.
    fn hide(&mut self) {}

    /// The size of its inside, if it is a dialog. The shell draws the border, over the view below.
    fn dialog(&self, _screen: Size) -> Option<Size> {
        None
    }

    fn is_dialog(&self) -> bool {
        self.dialog(Size::new(80, 24)).is_some()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tab {
    Overview,
    Rollout,
    Parks,
    Replays,
    Loops,
    Tail,
    Pipelines,
    Consumers,
    Timeline,
}

impl Tab {
    pub const ALL: [Self; 9] = [
        Self::Overview,
        Self::Rollout,
        Self::Parks,
        Self::Replays,
        Self::Loops,
        Self::Tail,
        Self::Pipelines,
        Self::Consumers,
        Self::Timeline,
    ];

    /// Whether the profile or the cluster can put anything on it. The others are left out of the header, and of the
    /// round that Tab makes. Their digits still open them, to say what they would need.
    pub fn has_content(self, scene: &Scene) -> bool {
        let config = scene.config;
        match self {
            Self::Overview => true,
            Self::Rollout => config.has_rollout(),
            Self::Parks | Self::Replays | Self::Pipelines => config.has_pipelines(),
            Self::Loops => config.busy_topic().is_some() || scene.snapshot.flows.origin.is_some(),
            Self::Tail | Self::Consumers | Self::Timeline => !config.clusters.is_empty(),
        }
    }

    pub fn action(self) -> Action {
        [
            Action::Overview,
            Action::Rollout,
            Action::Parks,
            Action::Replays,
            Action::Loops,
            Action::Tail,
            Action::Pipelines,
            Action::Consumers,
            Action::Timeline,
        ][self as usize]
    }
}

/// All that a view may read while it draws. It cannot change anything.
#[derive(Clone, Copy)]
pub struct Scene<'a> {
    pub snapshot: &'a Snapshot,
    pub config: &'a Config,
    pub pipelines: &'a Registry,
    pub theme: &'a Theme,
    pub keys: &'a Keymap,
    /// The time of the snapshot, which stands still while the screen is frozen.
    pub now: Millis,
    pub frozen: bool,
}

/// The context of a key or a tick: a [`Scene`], the app, and requests to the shell, which carries them out once the
/// view has returned.
pub struct Cx<'a> {
    pub app: &'a App,
    pub(super) scene: Scene<'a>,
    pub(super) closed: bool,
    pub(super) effects: Vec<Effect>,
}

impl<'a> std::ops::Deref for Cx<'a> {
    type Target = Scene<'a>;

    fn deref(&self) -> &Scene<'a> {
        &self.scene
    }
}

/// Work that outlives the view that began it. It is called on every tick until it returns true.
pub(super) type Poller = Box<dyn FnMut(&mut Cx) -> bool>;

pub(super) type AfterEdit = Box<dyn FnOnce(EditorOutcome, &mut Cx)>;

/// Why the dashboard ends.
#[derive(Debug, PartialEq, Eq)]
pub enum Departure {
    Quit,
    /// To open the user's profile of this name.
    Switch(String),
}

pub(super) enum Effect {
    Push(Box<dyn View>),
    Go(Tab),
    Reveal(String),
    Toast(String),
    Error(String),
    Copy(String),
    Edit(Vec<u8>, AfterEdit),
    Act(Action),
    Poll(Poller),
    Unfreeze,
    Leave(Departure),
}

impl Cx<'_> {
    /// Opens a view or a dialog on top of the open tab.
    pub fn push(&mut self, view: impl View + 'static) {
        self.effects.push(Effect::Push(Box::new(view)));
    }

    /// Closes the view that asks, which cancels its tasks.
    pub fn pop(&mut self) {
        self.closed = true;
    }

    /// Opens a tab at its first view.
    pub fn go(&mut self, tab: Tab) {
        self.effects.push(Effect::Go(tab));
    }

    /// Opens a tab, and has its first view [reveal](View::reveal) `subject`.
    pub fn reveal(&mut self, tab: Tab, subject: impl Into<String>) {
        self.effects.extend([Effect::Go(tab), Effect::Reveal(subject.into())]);
    }

    pub fn toast(&mut self, text: impl Into<String>) {
        self.effects.push(Effect::Toast(text.into()));
    }

    /// A toast that stays until the next key, and goes to the log.
    pub fn error(&mut self, text: impl ToString) {
        self.effects.push(Effect::Error(text.to_string()));
    }

    /// Puts text on the clipboard of the machine that the terminal runs on, and says so.
    pub fn copy(&mut self, text: impl Into<String>) {
        self.effects.push(Effect::Copy(text.into()));
    }

    /// Gives the terminal to the operator's editor with `text`, and then calls `then`.
    pub fn edit(&mut self, text: Vec<u8>, then: impl FnOnce(EditorOutcome, &mut Cx) + 'static) {
        self.effects.push(Effect::Edit(text, Box::new(then)));
    }

    /// Opens a tab, and hands its first view an action.
    pub fn forward(&mut self, tab: Tab, action: Action) {
        self.effects.extend([Effect::Go(tab), Effect::Act(action)]);
    }

    /// Calls `poller` on every tick until it returns true, whichever view is open.
    pub fn poll_until(&mut self, poller: impl FnMut(&mut Cx) -> bool + 'static) {
        self.effects.push(Effect::Poll(Box::new(poller)));
    }

    /// Keeps a task running even if its view closes, as a write needs, and then calls `then`. A failure shows as an error.
    pub fn follow<T: 'static>(&mut self, task: Task<T>, then: impl FnOnce(T, &mut Cx) + 'static) {
        let mut then = Some(then);
        self.poll_until(move |cx| {
            let Some(answer) = task.poll() else { return false };
            match (answer, then.take()) {
                (Ok(answer), Some(then)) => then(answer, cx),
                (Ok(_), None) => {}
                (Err(error), _) => cx.error(format!("{error:#}")),
            }
            true
        });
    }

    /// Lets a frozen screen run, so that a write is not followed by figures from before it.
    pub fn unfreeze(&mut self) {
        self.effects.push(Effect::Unfreeze);
    }

    pub fn leave(&mut self, why: Departure) {
        self.effects.push(Effect::Leave(why));
    }
}

/// The choice after `current`, going round at the end.
pub fn next_after<T: Copy + PartialEq>(current: T, all: &[T]) -> T {
    all.iter().position(|it| *it == current).map_or(current, |at| all[(at + 1) % all.len()])
}
