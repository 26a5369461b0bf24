//! The plan of a replay or a backfill, and its confirmation. A yes starts exactly the proposals that were shown.

use std::cell::Cell;
use std::rc::Rc;

use super::dismiss::DismissDialog;
use super::edits;
use super::planning::{PendingPlans, PlanPanel};
use super::sheet::{refusal, signed, with_group_key};
use super::steer::{announce_when_released, parse_count};
use crate::edit::EditSpec;
use crate::parks::Selection;
use crate::replay::plan::{Choices, PlanLineKind, PlanSheet, Proposal, Reason, RunOrder};
use crate::replay::{ParkChoice, RecordState, RunSummary};
use crate::tui::prelude::*;
use crate::tui::views::topic_dialog::TopicDialog;

/// Starts to make the plans, with the operator's choices.
type Propose = Box<dyn Fn(Choices, &Cx) -> PendingPlans<Proposal>>;

/// What the bottom rows of the dialog show.
enum PlanFooter {
    Asking,
    /// The action that opened the field, and why its text was refused.
    Editing(Action, Prompt, Option<String>),
    /// The list of doubts, to choose one to include or leave out.
    Including(Table<Reason>),
}

pub struct PlanDialog {
    title: &'static str,
    propose: Propose,
    choices: Choices,
    panel: PlanPanel<Proposal>,
    /// The reasons that can be included, or that are.
    doubts: Vec<Reason>,
    /// Whether nothing would be sent unless the operator includes something.
    is_all_in_doubt: bool,
    /// Whether the plans are of parks, which alone can be edited or sent elsewhere.
    is_of_parks: bool,
    /// Whether all that a yes would send goes as copies.
    is_copy: bool,
    /// Whether the operator may name the group that failed.
    lacks_group: bool,
    /// The cluster that the plans send to, and the retry topic that they offer, as last known.
    target_cluster: Option<String>,
    retry_topic: Option<String>,
    /// The topic dialog's answer, until the next tick, which comes before the next key.
    chosen_target: Rc<Cell<Option<Option<String>>>>,
    footer: PlanFooter,
}

/// Whether nothing tells which group failed on the parks of one discovered topic. One name cannot be right for several.
fn can_name_group(plans: &[Proposal], choices: &Choices) -> bool {
    let lacks_group = |plan: &&Proposal| plan.pipeline.is_for_any_group() && plan.pipeline.group.is_none();
    choices.failed_group.is_some() || plans.iter().filter(lacks_group).count() == 1
}

/// Where the command line's remedy is a flag or a profile, the dialog has a key.
fn sheet(plans: &[Proposal], choices: &Choices, scene: &Scene) -> PlanSheet {
    let (mut sheet, can_name_group) =
        (Proposal::sheet(plans, RunOrder::AtOnce, scene.now), can_name_group(plans, choices));
    if can_name_group {
        for line in sheet.lines.iter_mut().filter(|line| line.kind != PlanLineKind::Edit) {
            line.text = with_group_key(&line.text, scene.keys);
        }
    }
    if let [Proposal { pipeline, .. }] = plans
        && can_name_group
        && pipeline.topic.is_none()
        && plans[0].plan.targets.is_empty()
        && choices.to.is_none()
    {
        let [target, group] = [Action::Target, Action::FailedGroup].map(|action| scene.keys.name(action));
        let group = choices.failed_group.is_none().then(|| format!(", and {group} to name the group that failed"));
        let advice = format!("press {target} to name the topic that they came from{}", group.unwrap_or_default());
        let at = sheet.lines.partition_point(|line| line.kind <= PlanLineKind::Advice);
        sheet.lines.insert(at, PlanLineKind::Advice.line("Where to", advice));
    }
    sheet
}

impl PlanDialog {
    pub fn new(title: &'static str, cx: &Cx, propose: Propose) -> Self {
        Self::with_choices(title, Choices::default(), cx, propose)
    }

    fn of_parks(parks: ParkChoice, choices: Choices, cx: &Cx) -> Self {
        let propose =
            move |choices, cx: &Cx| PendingPlans::of(cx.app.replays.propose(parks.clone(), choices), |all| all);
        Self { is_of_parks: true, ..Self::with_choices("Replay plan", choices, cx, Box::new(propose)) }
    }

    fn with_choices(title: &'static str, choices: Choices, cx: &Cx, propose: Propose) -> Self {
        Self {
            title,
            panel: PlanPanel::new(propose(choices.clone(), cx), cx),
            propose,
            choices,
            doubts: Vec::new(),
            is_all_in_doubt: false,
            is_of_parks: false,
            is_copy: false,
            lacks_group: false,
            target_cluster: None,
            retry_topic: None,
            chosen_target: Rc::default(),
            footer: PlanFooter::Asking,
        }
    }

    /// Works out which changes the plans on screen allow.
    fn take_stock(&mut self) {
        let plans = &*self.panel.plans();
        let doubts = plans.iter().flat_map(|plan| plan.left_out.iter()).filter(|left| left.can_be_overruled);
        let doubts: BTreeSet<_> = doubts.map(|left| left.reason).chain(self.choices.include.clone()).collect();
        self.doubts = doubts.into_iter().filter(|_| !plans.is_empty()).collect();
        let sending = || plans.iter().filter(|plan| !plan.is_empty());
        let has_records = sending().next().is_some();
        self.is_all_in_doubt = !has_records && self.doubts.iter().any(|doubt| !self.choices.include.contains(doubt));
        self.is_copy = has_records && sending().all(|plan| plan.plan.is_copy());
        self.lacks_group = can_name_group(plans, &self.choices);
        if has_records {
            self.target_cluster = sending().map(|it| it.pipeline.target_cluster().to_owned()).all_equal_value().ok();
        }
        if has_records && self.choices.to.is_none() {
            self.retry_topic = sending().exactly_one().ok().and_then(|plan| plan.retry_topic.clone());
        }
    }

    fn answer(&mut self, answer: Option<bool>, cx: &mut Cx) {
        let Some(yes) = answer else { return };
        cx.pop();
        if yes {
            cx.unfreeze();
            cx.go(Tab::Replays);
            cx.toast("Recording the run in the ledger…");
            for proposal in self.panel.plans().iter().filter(|plan| !plan.is_empty()) {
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
        self.plan_again(cx);
    }

    fn plan_again(&mut self, cx: &Cx) {
        self.panel.replace((self.propose)(self.choices.clone(), cx), cx);
        self.footer = PlanFooter::Asking;
    }

    /// The question starts again from no, so that a second Enter after the field cannot be a yes.
    fn open_field(&mut self, field: Action, cx: &Cx) {
        self.panel.reset_question(cx);
        let typed = match field {
            Action::Note => Some(&self.choices.note),
            Action::Edit => self.choices.edit.program.as_ref(),
            Action::SettledBy => self.choices.settled_by.as_ref(),
            Action::FailedGroup => self.choices.failed_group.as_ref(),
            _ => None,
        };
        self.footer = PlanFooter::Editing(field, Prompt::new(typed.cloned().unwrap_or_default()), None);
    }

    fn ask_for_target(&self, cx: &mut Cx) {
        let (typed, chosen) = (self.choices.to.as_ref().or(self.retry_topic.as_ref()), self.chosen_target.clone());
        let on_target = move |topic| chosen.set(Some(topic));
        TopicDialog::open_for_target(self.target_cluster.clone(), typed.map_or("", String::as_str), cx, on_target);
    }

    /// The rate, the canary and the note change none of the plan's records. Any other field makes a new plan.
    fn choose(&mut self, field: Action, typed: &str, cx: &Cx) -> Result<(), String> {
        match field {
            Action::Rate => self.choices.rate = Some(parse_count(typed)?),
            Action::Canary => self.choices.canary = Some(parse_count(typed)?),
            Action::Note => self.choices.note = typed.trim().into(),
            _ => {
                self.choices = edits::with_typed(&self.choices, field, typed)?;
                self.plan_again(cx);
            }
        }
        for proposal in self.panel.plans() {
            proposal.plan.rate = self.choices.rate.unwrap_or(proposal.plan.rate);
            proposal.plan.canary =
                self.choices.canary.filter(|_| !proposal.plan.is_copy()).unwrap_or(proposal.plan.canary);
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
        if let Some(to) = self.chosen_target.take() {
            // A group was named, and doubts were overruled, for one topic and not for another.
            if to != self.choices.to {
                self.choices.settled_by = None;
                self.choices.include.clear();
            }
            self.choices.to = to;
            self.plan_again(cx);
        }
        let sheet = |plans: &[Proposal]| sheet(plans, &self.choices, cx);
        let is_busy = self.panel.tick(cx, || (self.propose)(self.choices.clone(), cx), sheet);
        self.take_stock();
        let layout = &mut self.panel.layout;
        match &self.footer {
            PlanFooter::Asking if self.is_all_in_doubt => {
                let advice = format!(
                    "If you have checked that they are safe to send, press {} to include them.",
                    cx.keys.name(Action::Include)
                );
                layout.foot.push(signed(cx.theme.info, "•", &advice));
            }
            PlanFooter::Asking => {}
            PlanFooter::Editing(field, _, error) => {
                let error = error.as_ref().map(|why| refusal(&text::shorten(why, 400), cx.theme));
                (layout.foot, layout.controls) = (Vec::from_iter(error.or_else(|| edits::advice(*field, cx))), 1);
            }
            PlanFooter::Including(_) => (layout.foot, layout.controls) = (Vec::new(), self.doubts.len() as u16),
        }
        is_busy
    }

    fn dialog(&self, screen: Size) -> Option<Size> {
        Some(self.panel.layout.size(screen))
    }

    fn draw(&mut self, area: Rect, buf: &mut Buffer, scene: &Scene) {
        let (theme, controls) = (scene.theme, self.panel.draw(area, buf, scene));
        match &mut self.footer {
            PlanFooter::Asking => {
                self.panel.draw_question(controls, buf, theme, if self.is_copy { "copy" } else { "send" })
            }
            PlanFooter::Editing(field, prompt, _) => prompt.draw(controls, buf, theme, edits::label(*field)),
            PlanFooter::Including(table) => {
                let verb = |reason| if self.choices.include.contains(reason) { "Leave out" } else { "Include" };
                let cells = |reason| {
                    let meaning = Reason::overrulable().find(|(it, _)| it == reason).map_or("", |(_, meaning)| meaning);
                    vec![format!("{} {}", verb(reason), reason.name()).into(), Line::styled(meaning, theme.dim)]
                };
                let columns = [Column::left("", 26), Column::fill("", 1)];
                table.draw(controls, buf, theme, &columns, &self.doubts, |reason| *reason, cells);
            }
        }
    }

    fn keys(&self, _: &Scene) -> Vec<Hint> {
        if matches!(self.footer, PlanFooter::Including(_)) {
            return vec![Action::Open.labelled("choose")];
        }
        let (parks, can_start) = (self.is_of_parks, self.panel.has_question());
        let changes = [
            (Action::FailedGroup, parks && self.lacks_group),
            (Action::Include, !self.doubts.is_empty()),
            (Action::Edit, parks),
            (Action::Target, parks),
            (Action::SettledBy, self.choices.to.is_some()),
            (Action::Rate, can_start),
            (Action::Note, can_start),
            (Action::Canary, can_start && !self.is_copy),
            (Action::SetHeader, parks),
            (Action::DropHeader, parks),
        ];
        let mut keys = self.panel.keys();
        let at = keys.len().min(2);
        keys.splice(at..at, changes.into_iter().filter(|it| it.1).map(|it| it.0.hint()));
        keys
    }

    fn act(&mut self, action: Action, cx: &mut Cx) {
        self.panel.key_pressed();
        match (&mut self.footer, action) {
            (PlanFooter::Including(table), Action::Open) => {
                table.selected().copied().into_iter().for_each(|it| self.toggle(it, cx))
            }
            (PlanFooter::Including(table), _) => _ = table.act(action),
            (_, Action::Include) => self.footer = PlanFooter::Including(Table::default()),
            (_, Action::Target) => self.ask_for_target(cx),
            (_, Action::Note | Action::Rate | Action::Canary | Action::SettledBy) => self.open_field(action, cx),
            (_, Action::Edit | Action::SetHeader | Action::DropHeader | Action::FailedGroup) => {
                self.open_field(action, cx)
            }
            _ => {
                let answer = self.panel.act(action, cx);
                self.answer(answer, cx);
            }
        }
    }

    fn back(&mut self, cx: &mut Cx) -> bool {
        self.panel.reset_question(cx);
        !matches!(std::mem::replace(&mut self.footer, PlanFooter::Asking), PlanFooter::Asking)
    }

    fn typing(&self) -> bool {
        matches!(&self.footer, PlanFooter::Editing(..)) || self.panel.typing()
    }

    fn input(&mut self, event: &Event, cx: &mut Cx) {
        self.panel.key_pressed();
        match &mut self.footer {
            PlanFooter::Asking => {
                let answer = self.panel.input(event, cx);
                self.answer(answer, cx);
            }
            PlanFooter::Editing(Action::Edit, _, error) if edits::pastes_a_comment(event) => {
                *error =
                    Some("the program is one line here, so a # would hide all after it; take its comments out".into())
            }
            PlanFooter::Editing(field, prompt, _) => match prompt.handle(event) {
                Typed::Cancel => self.footer = PlanFooter::Asking,
                Typed::Submit => {
                    let (field, typed) = (*field, prompt.value().to_owned());
                    match (self.choose(field, &typed, cx), &mut self.footer) {
                        (Err(why), PlanFooter::Editing(.., error)) => *error = Some(why),
                        (_, footer) => *footer = PlanFooter::Asking,
                    }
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
    cx.push(PlanDialog::of_parks(parks, Choices::default(), cx));
}

/// Opens the plan of a replay that starts with an edit.
pub fn plan_edit(parks: Selection, edit: EditSpec, cx: &mut Cx) {
    cx.push(PlanDialog::of_parks(ParkChoice::Parks(parks), Choices { edit, ..Choices::default() }, cx));
}
