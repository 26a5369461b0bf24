//! The plan of a replay or a backfill, and its confirmation. A yes starts exactly the proposals that were shown.

use super::dismiss::DismissDialog;
use super::planning::{LABEL, PendingPlans, PlanLayout, fact, left_out, refusal};
use super::steer::{announce_when_released, parse_count};
use crate::parks::Selection;
use crate::replay::plan::{Choices, Proposal, Reason};
use crate::replay::{ParkChoice, RecordState, RunSummary};
use crate::tui::prelude::*;

/// Starts to make the plans, with the operator's choices.
type Propose = Box<dyn Fn(Choices, &Cx) -> PendingPlans<Proposal>>;

/// What the bottom rows of the dialog show.
enum PlanFooter {
    Asking(Question),
    /// The action that opened the field, and why its text was refused.
    Editing(Action, Prompt, Option<String>),
    /// The list of doubts, to choose one to include or leave out.
    Including(Table<Reason>),
}

pub struct PlanDialog {
    title: &'static str,
    propose: Propose,
    choices: Choices,
    pending: PendingPlans<Proposal>,
    /// The reasons that can be included, or that are.
    doubts: Vec<Reason>,
    can_start: bool,
    footer: PlanFooter,
    layout: PlanLayout,
}

fn describe(proposal: &Proposal, scene: &Scene) -> Vec<Line<'static>> {
    let (theme, facts) = (scene.theme, proposal.lines(scene.now));
    let mut text: Vec<_> = proposal.refusals.iter().map(|why| refusal(why, theme)).collect();
    for (at, (label, value)) in facts.iter().enumerate() {
        match at.checked_sub(1).map(|before| &facts[before]) {
            Some(("Sample", before)) => {
                text.push(field(theme, label, LABEL, underline_edit(&clean(before), &clean(value), theme)))
            }
            _ => text.extend(fact(theme, label, value)),
        }
        if at == 0 {
            text.extend(left_out(&proposal.left_out, theme));
        }
    }
    text
}

/// Why plans that have records to send cannot start.
fn obstacle(is_refused: bool, read_only: bool) -> Option<&'static str> {
    let refused = is_refused.then_some("Refused, for the reason above.");
    refused.or(read_only.then_some("Read-only: this plan cannot be started."))
}

/// `after`, with the part that differs from `before` underlined.
fn underline_edit(before: &str, after: &str, theme: &Theme) -> Line<'static> {
    let same = |(a, b): (char, char)| (a == b).then(|| a.len_utf8());
    let start: usize = before.chars().zip(after.chars()).map_while(same).sum();
    let tails = before[start..].chars().rev().zip(after[start..].chars().rev());
    let end = after.len() - tails.map_while(same).sum::<usize>();
    let (head, changed, tail) = (&after[..start], &after[start..end], &after[end..]);
    spans![span!("{head}"), span!(theme.key.underlined(); "{changed}"), span!("{tail}")]
}

impl PlanDialog {
    pub fn new(title: &'static str, cx: &Cx, propose: Propose) -> Self {
        let (choices, doubts, layout) = Default::default();
        let (pending, footer) = (propose(Choices::default(), cx), Self::asking(cx));
        Self { title, propose, choices, pending, doubts, can_start: false, footer, layout }
    }

    fn asking(cx: &Cx) -> PlanFooter {
        PlanFooter::Asking(Question::before_write(cx.config))
    }

    /// Decides whether a yes is on offer, and says what it would do or why it is not.
    fn verdict(&mut self, scene: &Scene) -> Vec<Line<'static>> {
        let (theme, plans) = (scene.theme, &*self.pending.plans());
        let doubts = plans.iter().flat_map(|plan| plan.left_out.iter()).filter(|left| left.can_be_overruled);
        let doubts: BTreeSet<_> = doubts.map(|left| left.reason).chain(self.choices.include.clone()).collect();
        self.doubts = doubts.into_iter().filter(|_| !plans.is_empty()).collect();
        let has_records = plans.iter().any(|plan| !plan.is_empty());
        let is_refused = !Proposal::refusals_of(plans).is_empty();
        let obstacle = obstacle(is_refused, scene.config.read_only).filter(|_| has_records);
        self.can_start = has_records && obstacle.is_none();
        let headlines = plans.iter().map(|plan| Line::styled(plan.headline(), theme.title));
        headlines.chain(obstacle.map(|why| refusal(why, theme))).collect()
    }

    fn answer(&mut self, answer: Option<bool>, cx: &mut Cx) {
        let Some(yes) = self.layout.accept(answer) else { return };
        cx.pop();
        if yes && self.can_start {
            cx.unfreeze();
            cx.go(Tab::Replays);
            cx.toast("Recording the run in the ledger…");
            for proposal in self.pending.plans().iter().filter(|plan| !plan.is_empty()) {
                cx.follow(cx.app.replays.begin(proposal.clone()), |id, cx| {
                    cx.toast(format!("Started {id}"));
                    announce_when_released(id, cx);
                });
            }
        }
    }

    fn toggle(&mut self, reason: Reason, cx: &Cx) {
        let include = &mut self.choices.include;
        if include.extract_if(.., |included| *included == reason).count() == 0 {
            include.push(reason);
        }
        self.pending = (self.propose)(self.choices.clone(), cx);
        (self.footer, self.can_start) = (Self::asking(cx), false);
    }

    /// Sets the rate, the canary or the note. None of them changes the plan's records, so it is not made again.
    fn choose(&mut self, field: Action, typed: &str) -> Result<(), String> {
        match field {
            Action::Rate => self.choices.rate = Some(parse_count(typed)?),
            Action::Canary => self.choices.canary = Some(parse_count(typed)?),
            _ => self.choices.note = typed.trim().into(),
        }
        for proposal in self.pending.plans() {
            proposal.plan.rate = self.choices.rate.unwrap_or(proposal.plan.rate);
            proposal.plan.canary = self.choices.canary.unwrap_or(proposal.plan.canary);
            proposal.note = self.choices.note.clone();
        }
        Ok(())
    }
}

impl View for PlanDialog {
    fn title(&self) -> String {
        self.title.into()
    }

    fn tick(&mut self, cx: &mut Cx) -> bool {
        let is_waiting = self.pending.poll();
        self.layout.text = self.pending.text(cx, |proposal| describe(proposal, cx));
        self.layout.verdict = self.verdict(cx);
        self.layout.controls = match &self.footer {
            PlanFooter::Asking(_) => u16::from(self.can_start),
            PlanFooter::Editing(.., error) => {
                self.layout.verdict.extend(error.iter().map(|why| refusal(why, cx.theme)));
                1
            }
            PlanFooter::Including(_) => self.doubts.len() as u16,
        };
        is_waiting
    }

    fn dialog(&self, screen: Size) -> Option<Size> {
        Some(self.layout.size(screen))
    }

    fn draw(&mut self, area: Rect, buf: &mut Buffer, scene: &Scene) {
        let (theme, controls) = (scene.theme, self.layout.draw(area, buf, scene));
        match &mut self.footer {
            PlanFooter::Asking(question) => question.draw(controls, buf, theme, "send"),
            PlanFooter::Editing(field, prompt, _) => {
                let label = match field {
                    Action::Rate => "Records a second (0: no cap): ",
                    Action::Canary => "Records in the canary: ",
                    _ => "Note: ",
                };
                prompt.draw(controls, buf, theme, label)
            }
            PlanFooter::Including(table) => {
                let verb = |reason| if self.choices.include.contains(reason) { "Leave out" } else { "Include" };
                let cells = |reason| vec![format!("{} {}", verb(reason), reason.name()).into()];
                table.draw(controls, buf, theme, &[Column::fill("", 1)], &self.doubts, |reason| *reason, cells);
            }
        }
    }

    fn keys(&self, _: &Scene) -> Vec<Hint> {
        let include = (!self.doubts.is_empty()).then(|| Action::Include.hint());
        let settings = [Action::Rate, Action::Note, Action::Canary].map(Action::hint);
        match &self.footer {
            PlanFooter::Asking(question) if self.can_start => {
                let mut keys = question.keys();
                keys.splice(2..2, include.into_iter().chain(settings));
                keys
            }
            PlanFooter::Including(_) => vec![Action::Open.labelled("choose")],
            _ => include.into_iter().chain([Action::No.labelled("close")]).collect(),
        }
    }

    fn act(&mut self, action: Action, cx: &mut Cx) {
        match (&mut self.footer, action) {
            (PlanFooter::Including(table), Action::Open) => {
                table.selected().copied().into_iter().for_each(|it| self.toggle(it, cx))
            }
            (PlanFooter::Including(table), _) => _ = table.act(action),
            (_, Action::Include) => self.footer = PlanFooter::Including(Table::default()),
            (_, Action::Note) => self.footer = PlanFooter::Editing(action, Prompt::new(&self.choices.note), None),
            (_, Action::Rate | Action::Canary) => self.footer = PlanFooter::Editing(action, Prompt::default(), None),
            (PlanFooter::Asking(_), _) if self.layout.pager.act(action) => {}
            (PlanFooter::Asking(question), _) if self.can_start || action == Action::No => {
                let answer = question.act(action);
                self.answer(answer, cx);
            }
            _ => {}
        }
    }

    fn back(&mut self, cx: &mut Cx) -> bool {
        !matches!(std::mem::replace(&mut self.footer, Self::asking(cx)), PlanFooter::Asking(_))
    }

    fn typing(&self) -> bool {
        matches!(&self.footer, PlanFooter::Editing(..))
            || matches!(&self.footer, PlanFooter::Asking(question) if question.typing())
    }

    fn input(&mut self, event: &Event, cx: &mut Cx) {
        match &mut self.footer {
            PlanFooter::Asking(question) => {
                let answer = question.input(event);
                self.answer(answer, cx);
            }
            PlanFooter::Editing(field, prompt, _) => match prompt.handle(event) {
                Typed::Cancel => self.footer = Self::asking(cx),
                Typed::Submit => {
                    let (field, typed) = (*field, prompt.value().to_owned());
                    self.footer = match self.choose(field, &typed) {
                        Ok(()) => Self::asking(cx),
                        Err(why) => PlanFooter::Editing(field, Prompt::new(typed), Some(why)),
                    };
                }
                _ => {}
            },
            PlanFooter::Including(_) => {}
        }
    }
}

/// Opens the dialog for `action`, which is `Replay`, `Dismiss` or `Restore`. A topic that cannot be read is left out,
/// unless there is no other.
pub fn act_on(action: Action, mut selection: Selection, cx: &mut Cx) {
    let covered = cx.snapshot.parks.iter().filter(|parks| selection.covers(parks.id));
    let (readable, unreadable): (Vec<_>, Vec<_>) = covered.partition(|parks| parks.error.is_none());
    if !readable.is_empty() && !unreadable.is_empty() {
        let names = unreadable.iter().map(|parks| &parks.summary.pipeline).join(", ");
        selection.among = Some(readable.iter().map(|parks| parks.id).collect());
        cx.error(format!("Left out, since their dead letters cannot be read: {}", text::shorten(&names, 120)));
    }
    open(action, ParkChoice::Parks(selection), cx);
}

/// As [`act_on`], for the parks of a run's records in some states.
pub fn act_on_run(action: Action, run: &RunSummary, states: Vec<RecordState>, cx: &mut Cx) {
    open(action, ParkChoice::Run { id: run.id.clone(), states }, cx);
}

fn open(action: Action, parks: ParkChoice, cx: &mut Cx) {
    if action != Action::Replay {
        return cx.push(DismissDialog::new(parks, action == Action::Restore, cx));
    }
    let propose = move |choices, cx: &Cx| PendingPlans::of(cx.app.replays.propose(parks.clone(), choices), |all| all);
    cx.push(PlanDialog::new("Replay plan", cx, Box::new(propose)));
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_refusal_or_read_only_mode_stops_a_plan() {
        let stops = |(is_refused, read_only)| super::obstacle(is_refused, read_only).is_some();
        assert_eq!([(false, false), (true, false), (false, true)].map(stops), [false, true, true]);
    }
}
