//! The plan of a replay or a backfill, and its confirmation. A yes starts exactly the proposals that were shown.

use std::cell::Cell;
use std::rc::Rc;

use super::dismiss::DismissDialog;
use super::edits;
use super::planning::{LABEL, PendingPlans, PlanLayout, fact, left_out, refusal};
use super::steer::{announce_when_released, parse_count};
use crate::edit::EditSpec;
use crate::parks::Selection;
use crate::replay::plan::{Choices, Proposal, Reason};
use crate::replay::{ParkChoice, RecordState, RunSummary};
use crate::tui::prelude::*;
use crate::tui::views::topic_dialog::TopicDialog;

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
    /// Whether the plans are of parks, which alone can be edited or sent elsewhere.
    is_of_parks: bool,
    /// Whether all that a yes would send goes as copies.
    is_copy: bool,
    /// The cluster that the plans send to, and the retry topic that they offer, as last known.
    target_cluster: Option<String>,
    retry_topic: Option<String>,
    /// The topic dialog's answer, until the next tick, which comes before the next key.
    chosen_target: Rc<Cell<Option<Option<String>>>>,
    footer: PlanFooter,
    layout: PlanLayout,
}

fn describe(proposal: &Proposal, scene: &Scene) -> Vec<Line<'static>> {
    let (theme, facts) = (scene.theme, proposal.lines(scene.now));
    let with_key =
        |text: &str| text.replace("--settled-by", &format!("the key {}", scene.keys.name(Action::SettledBy)));
    let mut text: Vec<_> = proposal.refusals.iter().map(|why| refusal(&with_key(why), theme)).collect();
    // The first diff follows the edit, and the others come last, so that they push no warning out of sight.
    let mut diffs = proposal.edit.iter().flat_map(|edit| &edit.samples).map(|sample| edits::diff(sample, theme));
    let has_failures = proposal.edit.as_ref().is_some_and(|edit| edit.failed > 0);
    for (at, (label, value)) in facts.iter().enumerate() {
        if *label == "Age" {
            text.extend(diffs.next().into_iter().flatten());
        }
        match at.checked_sub(1).map(|before| &facts[before]) {
            Some(("Sample", before)) => {
                text.push(field(theme, label, LABEL, underline_edit(&clean(before), &clean(value), theme)))
            }
            _ if *label == "Kept" || (*label == "Records" && has_failures) => {
                text.push(field(theme, label, LABEL, span!(theme.warn; "{}", clean(value))))
            }
            _ if *label == "Copies" => text.extend(fact(theme, label, &with_key(value))),
            _ => text.extend(fact(theme, label, value)),
        }
        if at == 0 {
            text.extend(left_out(&proposal.left_out, theme));
        }
    }
    text.extend(diffs.flatten());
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
            pending: propose(choices.clone(), cx),
            propose,
            choices,
            doubts: Vec::new(),
            can_start: false,
            is_of_parks: false,
            is_copy: false,
            target_cluster: None,
            retry_topic: None,
            chosen_target: Rc::default(),
            footer: Self::asking(cx),
            layout: PlanLayout::default(),
        }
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
        let sending = || plans.iter().filter(|plan| !plan.is_empty());
        self.is_copy = has_records && sending().all(|plan| plan.plan.is_copy());
        if has_records {
            self.target_cluster = sending().map(|it| it.pipeline.target_cluster().to_owned()).all_equal_value().ok();
        }
        if has_records && self.choices.to.is_none() {
            self.retry_topic = sending().exactly_one().ok().and_then(|plan| plan.retry_topic.clone());
        }
        let copies = sending().any(|plan| plan.plan.is_copy());
        let copies = copies.then(|| Line::styled("A copy settles nothing: its park keeps waiting.", theme.warn));
        let offer = self.retry_topic.as_ref().filter(|_| has_records && self.choices.to.is_none()).map(|topic| {
            let key = scene.keys.name(Action::Target);
            Line::styled(format!("{key} offers {}, which only the failed group reads.", clean(topic)), theme.info)
        });
        let readers = sending().filter_map(|plan| plan.plan.redirect.as_ref()?.reader.as_ref());
        let readers = readers.map(|group| Line::styled(format!("{} settles the parks.", clean(group)), theme.info));
        headlines.chain(copies).chain(readers).chain(offer).chain(obstacle.map(|why| refusal(why, theme))).collect()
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
        self.plan_again(cx);
    }

    /// Drops the plans on screen at once, so that no yes can start them under other choices.
    fn plan_again(&mut self, cx: &Cx) {
        self.pending = (self.propose)(self.choices.clone(), cx);
        (self.footer, self.can_start, self.layout.pager) = (Self::asking(cx), false, Pager::default());
    }

    fn open_field(&mut self, field: Action) {
        let typed = match field {
            Action::Note => Some(&self.choices.note),
            Action::Edit => self.choices.edit.program.as_ref(),
            Action::SettledBy => self.choices.settled_by.as_ref(),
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
        for proposal in self.pending.plans() {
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
        let is_waiting = self.pending.poll();
        self.layout.text = self.pending.text(cx, |proposal| describe(proposal, cx));
        self.layout.verdict = self.verdict(cx);
        self.layout.controls = match &self.footer {
            PlanFooter::Asking(_) => u16::from(self.can_start),
            PlanFooter::Editing(field, _, error) => {
                let error = error.as_ref().map(|why| refusal(&text::shorten(why, 400), cx.theme));
                self.layout.verdict.extend(error.or_else(|| edits::advice(*field, cx)));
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
            PlanFooter::Asking(question) => {
                question.draw(controls, buf, theme, if self.is_copy { "copy" } else { "send" })
            }
            PlanFooter::Editing(field, prompt, _) => {
                let label = match field {
                    Action::Rate => "Records a second (0: no cap): ",
                    Action::Canary => "Records in the canary: ",
                    Action::Edit => "jq: ",
                    Action::SetHeader => "Set header: ",
                    Action::DropHeader => "Drop header: ",
                    Action::SettledBy => "Settled by: ",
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
        let offered = |actions: &[(Action, bool)]| actions.iter().filter(|it| it.1).map(|it| it.0.hint()).collect_vec();
        let (parks, has_target) = (self.is_of_parks, self.choices.to.is_some());
        let changes = offered(&[(Action::Edit, parks), (Action::Target, parks), (Action::SettledBy, has_target)]);
        let headers = offered(&[(Action::SetHeader, parks), (Action::DropHeader, parks)]);
        let settings = offered(&[(Action::Rate, true), (Action::Note, true), (Action::Canary, !self.is_copy)]);
        match &self.footer {
            PlanFooter::Asking(question) if self.can_start => {
                let mut keys = question.keys();
                keys.splice(2..2, include.into_iter().chain(changes).chain(settings).chain(headers));
                keys
            }
            PlanFooter::Including(_) => vec![Action::Open.labelled("choose")],
            _ => include.into_iter().chain([Action::No.labelled("close")]).chain(changes).chain(headers).collect(),
        }
    }

    fn act(&mut self, action: Action, cx: &mut Cx) {
        match (&mut self.footer, action) {
            (PlanFooter::Including(table), Action::Open) => {
                table.selected().copied().into_iter().for_each(|it| self.toggle(it, cx))
            }
            (PlanFooter::Including(table), _) => _ = table.act(action),
            (_, Action::Include) => self.footer = PlanFooter::Including(Table::default()),
            (_, Action::Target) => self.ask_for_target(cx),
            (_, Action::Note | Action::Rate | Action::Canary | Action::SettledBy) => self.open_field(action),
            (_, Action::Edit | Action::SetHeader | Action::DropHeader) => self.open_field(action),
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
            PlanFooter::Editing(Action::Edit, _, error) if edits::pastes_a_comment(event) => {
                *error =
                    Some("the program is one line here, so a # would hide all after it; take its comments out".into())
            }
            PlanFooter::Editing(field, prompt, _) => match prompt.handle(event) {
                Typed::Cancel => self.footer = Self::asking(cx),
                Typed::Submit => {
                    let (field, typed) = (*field, prompt.value().to_owned());
                    match (self.choose(field, &typed, cx), &mut self.footer) {
                        (Err(why), PlanFooter::Editing(.., error)) => *error = Some(why),
                        (_, footer) => *footer = Self::asking(cx),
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

#[cfg(test)]
mod tests {
    #[test]
    fn a_refusal_or_read_only_mode_stops_a_plan() {
        let stops = |(is_refused, read_only)| super::obstacle(is_refused, read_only).is_some();
        assert_eq!([(false, false), (true, false), (false, true)].map(stops), [false, true, true]);
    }
}
