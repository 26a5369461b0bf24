//! What every dialog that leads to a write shares: the wait for its plans, the question, and the offer to create the ledger.

use super::figures;
use super::sheet::{PlanLayout, refusal, signed};
use crate::app::CreatedTopic;
use crate::replay::plan::{PlanLine, PlanLineKind, PlanSheet};
use crate::tui::prelude::*;

/// Gives a task's answer, or else its progress.
type PollPlans<T> = Box<dyn Fn() -> Result<anyhow::Result<Vec<T>>, Progress>>;

pub enum PendingPlans<T> {
    Waiting(PollPlans<T>, Progress),
    Failed(String),
    /// One plan for each pipeline. These, and nothing newer, are what a yes carries out.
    Ready(Vec<T>),
}

impl<T: 'static> PendingPlans<T> {
    pub fn of<A: 'static>(task: Task<A>, plans: fn(A) -> Vec<T>) -> Self {
        let poll = move || task.poll().map(|answer| answer.map(plans)).ok_or_else(|| task.progress());
        Self::Waiting(Box::new(poll), Progress::default())
    }

    fn poll(&mut self) {
        let Self::Waiting(poll, progress) = self else { return };
        match poll() {
            Ok(Ok(plans)) => *self = Self::Ready(plans),
            Ok(Err(error)) => *self = Self::Failed(format!("{error:#}")),
            Err(latest) => *progress = latest,
        }
    }
}

fn waiting_text(progress: &Progress, scene: &Scene) -> Vec<Line<'static>> {
    let theme = scene.theme;
    let label = if progress.label.is_empty() { "Planning".into() } else { figures::progress(progress) };
    let share = progress.total.map(|total| progress.done as f64 / total as f64);
    let bar = share.into_iter().flat_map(|share| bar(share, 34, theme.accent, theme));
    let spinner = span!(theme.accent; "{}  ", spinner(scene.now));
    vec![spans![spinner, label], bar.collect(), Line::styled("Nothing is sent until you confirm the plan.", theme.dim)]
}

/// Keys that were typed before a plan was on screen are no answer to it. So its question opens only once it has been
/// drawn and the keyboard has then been still for a moment.
#[derive(Default)]
struct TypeAheadGuard {
    still_since: Option<Instant>,
    is_open: bool,
}

impl TypeAheadGuard {
    const STILL_FOR: Duration = Duration::from_millis(300);
    /// After a yes, its key may still be down, and a held key starts to repeat only after half a second or more.
    const STILL_AFTER_YES: Duration = Duration::from_secs(1);

    fn drawn(&mut self, now: Instant) {
        self.still_since.get_or_insert(now);
    }

    fn key_pressed(&mut self) {
        self.still_since = None;
    }

    fn tick(&mut self, now: Instant, ledger: &LedgerCreation) {
        let needed = if matches!(ledger, LedgerCreation::NotAsked) { Self::STILL_FOR } else { Self::STILL_AFTER_YES };
        self.is_open |= self.still_since.is_some_and(|since| now - since >= needed);
    }
}

/// What a yes would do.
#[derive(Clone, Copy, Debug, PartialEq)]
enum PlanOffer {
    Nothing,
    CreateLedger,
    CarryOut,
}

impl PlanOffer {
    fn of(sheet: &PlanSheet, read_only: bool) -> Self {
        let mut refusals = sheet.of_kind(PlanLineKind::Refusal).peekable();
        match () {
            () if !sheet.has_work || read_only => Self::Nothing,
            () if refusals.peek().is_none() => Self::CarryOut,
            () if refusals.all(PlanLine::is_missing_ledger) => Self::CreateLedger,
            () => Self::Nothing,
        }
    }
}

enum LedgerCreation {
    NotAsked,
    Running(Task<Vec<Result<CreatedTopic>>>),
    Failed(String),
    Done,
}

impl LedgerCreation {
    fn line(&self, offer: PlanOffer, scene: &Scene) -> Option<Line<'static>> {
        let (theme, ledger) = (scene.theme, scene.config.ledger.as_ref()?);
        let topic = &ledger.topic;
        Some(match self {
            Self::Running(_) => signed(theme.accent, spinner(scene.now), &format!("Creating {topic}")),
            Self::Done if offer == PlanOffer::CarryOut => {
                signed(theme.good, "✓", "The ledger is ready. Nothing else has been written yet.")
            }
            _ if offer != PlanOffer::CreateLedger => return None,
            Self::Failed(why) => {
                let settings = "one partition, cleanup.policy=delete, retention.ms=-1 and retention.bytes=-1";
                refusal(
                    &format!("{why}. Have an administrator create it with {settings}, and answer yes again."),
                    theme,
                )
            }
            Self::NotAsked | Self::Done => {
                let cluster = scene.config.clusters.get(&ledger.cluster)?.describe();
                let why = format!(
                    "First parkwatch needs its ledger, a topic that records every replay so that nothing is sent twice. \
                     {topic} is not on {cluster} yet. If your team has a ledger under another name, use their profile."
                );
                signed(theme.info, "•", &why)
            }
        })
    }
}

pub struct PlanPanel<T> {
    pending: PendingPlans<T>,
    pub layout: PlanLayout,
    offer: PlanOffer,
    question: Question,
    guard: TypeAheadGuard,
    ledger: LedgerCreation,
}

impl<T: 'static> PlanPanel<T> {
    pub fn new(pending: PendingPlans<T>, cx: &Cx) -> Self {
        let ((layout, guard), question) = (Default::default(), Question::before_write(cx.config));
        Self { pending, layout, offer: PlanOffer::Nothing, question, guard, ledger: LedgerCreation::NotAsked }
    }

    /// Drops the plans on screen at once, so that no yes can start them under other choices.
    pub fn replace(&mut self, pending: PendingPlans<T>, cx: &Cx) {
        let ledger = std::mem::replace(&mut self.ledger, LedgerCreation::NotAsked);
        *self = Self { ledger, ..Self::new(pending, cx) };
    }

    pub fn plans(&mut self) -> &mut [T] {
        if let PendingPlans::Ready(plans) = &mut self.pending { plans } else { &mut [] }
    }

    pub fn is_waiting(&self) -> bool {
        matches!(self.pending, PendingPlans::Waiting(..)) || matches!(self.ledger, LedgerCreation::Running(_))
    }

    pub fn has_question(&self) -> bool {
        self.offer != PlanOffer::Nothing
    }

    /// Keeps the layout up to date, and says whether the next tick should come soon.
    pub fn tick(
        &mut self,
        cx: &Cx,
        plan_again: impl FnOnce() -> PendingPlans<T>,
        sheet: impl FnOnce(&[T]) -> PlanSheet,
    ) -> bool {
        if let LedgerCreation::Running(task) = &self.ledger
            && let Some(made) = task.poll()
        {
            match made.and_then(|made| made.into_iter().try_for_each(|topic| topic.map(drop))) {
                Ok(()) => {
                    self.ledger = LedgerCreation::Done;
                    self.replace(plan_again(), cx);
                }
                Err(why) => self.ledger = LedgerCreation::Failed(format!("{why:#}")),
            }
        }
        self.pending.poll();
        let mut offer = PlanOffer::Nothing;
        match &self.pending {
            PendingPlans::Waiting(_, progress) => self.layout.show_text(waiting_text(progress, cx)),
            PendingPlans::Failed(why) => self.layout.show_text(vec![refusal(why, cx.theme)]),
            PendingPlans::Ready(plans) => {
                let mut sheet = sheet(plans);
                offer = PlanOffer::of(&sheet, cx.config.read_only);
                // The ledger's turn comes when nothing else is in the way.
                sheet.lines.retain(|line| !line.is_missing_ledger() || cx.config.read_only);
                self.layout.show_sheet(&sheet, cx);
                let why = match cx.config.read_only {
                    true => "Read-only: nothing is written.",
                    false => "This cannot start, for the reason above.",
                };
                self.layout
                    .foot
                    .extend((sheet.has_work && offer == PlanOffer::Nothing).then(|| refusal(why, cx.theme)));
            }
        }
        self.layout.foot.extend(self.ledger.line(offer, cx));
        offer = if self.is_waiting() { PlanOffer::Nothing } else { offer };
        if offer != self.offer {
            (self.offer, self.guard, self.question) = (offer, Default::default(), Question::before_write(cx.config));
        }
        self.layout.controls = self.has_question().into();
        self.guard.tick(Instant::now(), &self.ledger);
        self.is_waiting() || (self.has_question() && !self.guard.is_open)
    }

    /// Returns the room for the question, or for a field in its place.
    pub fn draw(&mut self, area: Rect, buf: &mut Buffer, scene: &Scene) -> Rect {
        let controls = self.layout.draw(area, buf, scene);
        if self.has_question() && self.layout.is_whole() {
            self.guard.drawn(Instant::now());
        }
        controls
    }

    /// `yes` says what carrying the plans out does.
    pub fn draw_question(&self, area: Rect, buf: &mut Buffer, theme: &Theme, yes: &str) {
        if self.guard.is_open {
            let yes = if self.offer == PlanOffer::CreateLedger { "create the ledger" } else { yes };
            self.question.draw(area, buf, theme, yes);
        }
    }

    pub fn keys(&self) -> Vec<Hint> {
        if self.has_question() { self.question.keys() } else { vec![Action::No.labelled("close")] }
    }

    /// Whether the profile's name is being typed.
    pub fn typing(&self) -> bool {
        self.question.typing()
    }

    /// For a key that a field of the dialog has taken.
    pub fn key_pressed(&mut self) {
        self.guard.key_pressed();
    }

    /// Gives `true` for a yes to the plans, and `false` for a no.
    pub fn act(&mut self, action: Action, cx: &Cx) -> Option<bool> {
        self.key_pressed();
        if self.layout.pager.act(action) || !(self.guard.is_open || action == Action::No) {
            return None;
        }
        let answer = self.question.act(action);
        self.take_answer(answer, cx)
    }

    /// As `act`, while the name is typed.
    pub fn input(&mut self, event: &Event, cx: &Cx) -> Option<bool> {
        let answer = self.question.input(event);
        self.take_answer(answer, cx)
    }

    pub fn reset_question(&mut self, cx: &Cx) {
        self.question = Question::before_write(cx.config);
    }

    fn take_answer(&mut self, answer: Option<bool>, cx: &Cx) -> Option<bool> {
        match (answer?, self.offer) {
            (false, _) => Some(false),
            _ if !self.layout.is_whole() => None,
            (true, PlanOffer::Nothing) => None,
            (true, PlanOffer::CarryOut) => Some(true),
            (true, PlanOffer::CreateLedger) => {
                self.ledger = LedgerCreation::Running(cx.app.create_topics(Vec::new()));
                (self.offer, self.guard) = (PlanOffer::Nothing, TypeAheadGuard::default());
                self.reset_question(cx);
                None
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_question_opens_only_after_the_plan_has_been_in_sight_with_no_key_pressed() {
        let (mut guard, start) = (TypeAheadGuard::default(), Instant::now());
        let at = |millis| start + Duration::from_millis(millis);
        guard.tick(at(5000), &LedgerCreation::NotAsked);
        assert!(!guard.is_open, "it was never drawn");
        // A key that is held down.
        for millis in (5000..6000).step_by(30) {
            guard.tick(at(millis), &LedgerCreation::NotAsked);
            guard.drawn(at(millis));
            guard.key_pressed();
        }
        assert!(!guard.is_open);
        guard.drawn(at(6000));
        guard.tick(at(6300), &LedgerCreation::NotAsked);
        assert!(guard.is_open);
    }

    #[test]
    fn a_key_that_is_held_since_it_created_the_ledger_does_not_answer_the_plan() {
        let (mut guard, start) = (TypeAheadGuard::default(), Instant::now());
        let at = |millis| start + Duration::from_millis(millis);
        guard.drawn(at(0));
        // X11 waits 660 ms before it repeats a key.
        for millis in (660..2000).step_by(40) {
            guard.tick(at(millis), &LedgerCreation::Done);
            guard.key_pressed();
            guard.drawn(at(millis));
        }
        assert!(!guard.is_open);
        guard.tick(at(3000), &LedgerCreation::Done);
        assert!(guard.is_open);
    }

    #[test]
    fn a_yes_is_offered_only_for_work_that_nothing_refuses() {
        let offer = |has_work, refusals: &[&str], read_only| {
            PlanOffer::of(
                &PlanSheet::new("", has_work, refusals.iter().copied().map(PlanLine::refusal).collect()),
                read_only,
            )
        };
        assert_eq!(offer(true, &[], false), PlanOffer::CarryOut);
        let no_ledger = crate::replay::plan::missing_ledger("ledger");
        assert_eq!(offer(true, &[&no_ledger], false), PlanOffer::CreateLedger);
        assert_eq!(offer(true, &[&no_ledger, "denied"], false), PlanOffer::Nothing);
        assert_eq!(
            [offer(false, &[], false), offer(true, &["denied"], false), offer(true, &[], true)],
            [PlanOffer::Nothing; 3]
        );
    }
}
