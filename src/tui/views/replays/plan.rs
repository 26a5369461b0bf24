//! The plan of a replay or a backfill, and its confirmation. A yes starts the very proposals that were shown.

use super::planning::{LABEL, Planning, Sheet, fact, left_out};
use super::refusal;
use super::steer::{await_rest, parse_count};
use crate::replay::{Choices, ParkChoice, Proposal, Reason};
use crate::tui::prelude::*;
use crate::vendors::BackfillRequest;

#[derive(Clone)]
pub enum PlanRequest {
    Parks(ParkChoice),
    Backfill(BackfillRequest),
}

impl PlanRequest {
    fn propose(&self, choices: &Choices, cx: &Cx) -> Planning<Proposal> {
        match self.clone() {
            Self::Parks(subject) => Planning::of(cx.app.replays.propose(subject, choices.clone()), |all| all),
            Self::Backfill(request) => {
                Planning::of(cx.app.replays.propose_backfill(request, choices.clone()), |one| vec![one])
            }
        }
    }
}

/// What the foot of the dialog is for.
enum PlanFooter {
    Asking(Question),
    /// The action that opened the field, and why its text was refused.
    Editing(Action, Prompt, Option<String>),
    Including(Table<Reason>),
}

pub struct PlanDialog {
    request: PlanRequest,
    choices: Choices,
    planning: Planning<Proposal>,
    /// The reasons that can be included, or that are.
    doubts: Vec<Reason>,
    can_start: bool,
    mode: PlanFooter,
    sheet: Sheet,
}

fn describe(proposal: &Proposal, scene: &Scene) -> Vec<Line<'static>> {
    let (theme, facts) = (scene.theme, proposal.lines(scene.now));
    let mut text: Vec<_> = proposal.refusals.iter().map(|why| refusal(why, theme)).collect();
    for (at, (label, value)) in facts.iter().enumerate() {
        match at.checked_sub(1).map(|before| &facts[before]) {
            Some(("Sample", before)) => {
                text.push(field(theme, label, LABEL, edit(&clean(before), &clean(value), theme)))
            }
            _ => text.extend(fact(theme, label, value)),
        }
        if at == 0 {
            text.extend(left_out(&proposal.left_out, theme));
        }
    }
    text
}

/// `after`, with the part that differs from `before` picked out.
fn edit(before: &str, after: &str, theme: &Theme) -> Line<'static> {
    let same = |(a, b): (char, char)| (a == b).then(|| a.len_utf8());
    let start: usize = before.chars().zip(after.chars()).map_while(same).sum();
    let tails = before[start..].chars().rev().zip(after[start..].chars().rev());
    let end = after.len() - tails.map_while(same).sum::<usize>();
    let (head, changed, tail) = (&after[..start], &after[start..end], &after[end..]);
    spans![span!("{head}"), span!(theme.key.underlined(); "{changed}"), span!("{tail}")]
}

impl PlanDialog {
    pub fn new(request: PlanRequest, cx: &Cx) -> Self {
        let (choices, doubts, sheet) = Default::default();
        let (planning, mode) = (request.propose(&choices, cx), Self::asking(cx));
        Self { request, choices, planning, doubts, can_start: false, mode, sheet }
    }

    fn asking(cx: &Cx) -> PlanFooter {
        PlanFooter::Asking(Question::before_write(cx.config))
    }

    /// Decides whether a yes is on offer, and says what it would do or why it is not.
    fn judge(&mut self, scene: &Scene) -> Vec<Line<'static>> {
        let (theme, plans) = (scene.theme, &*self.planning.plans());
        let doubts =
            plans.iter().flat_map(|plan| plan.left_out.iter()).filter(|left| left.doubt).map(|left| left.reason);
        let doubts: std::collections::BTreeSet<_> = doubts.chain(self.choices.include.iter().copied()).collect();
        self.doubts = doubts.into_iter().filter(|_| !plans.is_empty()).collect();
        let going: Vec<_> = plans.iter().filter(|plan| !plan.is_empty()).collect();
        let obstacle = match () {
            () if going.iter().any(|plan| !plan.refusals.is_empty()) => Some("Refused, for the reason above."),
            () if scene.config.read_only && !going.is_empty() => Some("Read-only: this plan cannot be started."),
            () => None,
        };
        self.can_start = !going.is_empty() && obstacle.is_none();
        let headlines = plans.iter().map(|plan| Line::styled(plan.headline(), theme.title));
        headlines.chain(obstacle.map(|why| refusal(why, theme))).collect()
    }

    fn answer(&mut self, answer: Option<bool>, cx: &mut Cx) {
        let Some(yes) = answer.filter(|yes| !(*yes && self.sheet.is_cut)) else { return };
        cx.pop();
        if yes && self.can_start {
            cx.unfreeze();
            cx.go(Tab::Replays);
            cx.toast("Recording the run in the ledger…");
            for proposal in self.planning.plans().iter().filter(|plan| !plan.is_empty()) {
                cx.follow(cx.app.replays.begin(proposal.clone()), |id, cx| {
                    cx.toast(format!("Started {id}"));
                    await_rest(id, cx);
                });
            }
        }
    }

    fn toggle(&mut self, reason: Reason, cx: &Cx) {
        let include = &mut self.choices.include;
        if include.extract_if(.., |included| *included == reason).count() == 0 {
            include.push(reason);
        }
        (self.planning, self.mode, self.can_start) = (self.request.propose(&self.choices, cx), Self::asking(cx), false);
    }

    /// These change no record of the plan, so it need not be made again.
    fn choose(&mut self, field: Action, typed: &str) -> Result<(), String> {
        match field {
            Action::Rate => self.choices.rate = Some(parse_count(typed)?),
            Action::Canary => self.choices.canary = Some(parse_count(typed)?),
            _ => self.choices.note = typed.trim().into(),
        }
        for proposal in self.planning.plans() {
            proposal.plan.rate = self.choices.rate.unwrap_or(proposal.plan.rate);
            proposal.plan.canary = self.choices.canary.unwrap_or(proposal.plan.canary);
            proposal.note = self.choices.note.clone();
        }
        Ok(())
    }
}

impl View for PlanDialog {
    fn title(&self) -> String {
        if matches!(self.request, PlanRequest::Parks(_)) { "Replay plan" } else { "Backfill plan" }.into()
    }

    fn tick(&mut self, cx: &mut Cx) -> bool {
        let is_waiting = self.planning.poll();
        self.sheet.text = self.planning.text(cx, |proposal| describe(proposal, cx));
        self.sheet.verdict = self.judge(cx);
        self.sheet.controls = match &self.mode {
            PlanFooter::Asking(_) => u16::from(self.can_start),
            PlanFooter::Editing(.., error) => {
                self.sheet.verdict.extend(error.iter().map(|why| refusal(why, cx.theme)));
                1
            }
            PlanFooter::Including(_) => self.doubts.len() as u16,
        };
        is_waiting
    }

    fn dialog(&self, screen: Size) -> Option<Size> {
        Some(self.sheet.size(screen))
    }

    fn draw(&mut self, area: Rect, buf: &mut Buffer, scene: &Scene) {
        let (theme, controls) = (scene.theme, self.sheet.draw(area, buf, scene));
        match &mut self.mode {
            PlanFooter::Asking(question) => question.draw(controls, buf, theme, "send"),
            PlanFooter::Editing(Action::Rate, prompt, _) => {
                prompt.draw(controls, buf, theme, "Records a second (0: no cap): ")
            }
            PlanFooter::Editing(Action::Canary, prompt, _) => {
                prompt.draw(controls, buf, theme, "Records in the canary: ")
            }
            PlanFooter::Editing(_, prompt, _) => prompt.draw(controls, buf, theme, "Note: "),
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
        match &self.mode {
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
        match (&mut self.mode, action) {
            (PlanFooter::Including(table), Action::Open) => {
                table.selected().copied().into_iter().for_each(|it| self.toggle(it, cx))
            }
            (PlanFooter::Including(table), _) => _ = table.act(action),
            (_, Action::Include) => self.mode = PlanFooter::Including(Table::default()),
            (_, Action::Note) => self.mode = PlanFooter::Editing(action, Prompt::new(&self.choices.note), None),
            (_, Action::Rate | Action::Canary) => self.mode = PlanFooter::Editing(action, Prompt::default(), None),
            (PlanFooter::Asking(question), _)
                if !self.sheet.pager.act(action) && (self.can_start || action == Action::No) =>
            {
                let answer = question.act(action);
                self.answer(answer, cx);
            }
            _ => {}
        }
    }

    fn back(&mut self, cx: &mut Cx) -> bool {
        !matches!(std::mem::replace(&mut self.mode, Self::asking(cx)), PlanFooter::Asking(_))
    }

    fn typing(&self) -> bool {
        matches!(&self.mode, PlanFooter::Editing(..))
            || matches!(&self.mode, PlanFooter::Asking(question) if question.typing())
    }

    fn input(&mut self, event: &Event, cx: &mut Cx) {
        match &mut self.mode {
            PlanFooter::Asking(question) => {
                let answer = question.input(event);
                self.answer(answer, cx);
            }
            PlanFooter::Editing(field, prompt, _) => match prompt.handle(event) {
                Typed::Cancel => self.mode = Self::asking(cx),
                Typed::Submit => {
                    let (field, typed) = (*field, prompt.value().to_owned());
                    self.mode = match self.choose(field, &typed) {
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
