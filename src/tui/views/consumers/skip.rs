//! Skipping the record that a partition is stuck on: the dialog from its plan to its outcome, and the list of skips.

use crate::consumers::Consumer;
use crate::kafka::{Topic, check_topic_name};
use crate::replay::skip::{RunningSkip, SkipProposal, SkipRequest, SkipResult, SkipSummary};
use crate::tui::prelude::*;
use crate::tui::views::replays::{PendingPlans, PlanLayout, fact, refusal};

/// The skip of this partition that is not over, if there is one.
pub fn unfinished<'a>(consumer: &Consumer, partition: i32, scene: &Scene<'a>) -> Option<&'a SkipSummary> {
    scene.snapshot.unfinished_skips.iter().find(|skip| is_of(skip, consumer) && skip.partition == partition)
}

pub fn is_of(skip: &SkipSummary, consumer: &Consumer) -> bool {
    skip.group == consumer.group && Some(&skip.topic) == consumer.topic.as_ref()
}

/// Asks for the dead-letter topic, and then shows the plan. An unfinished skip has its topic already.
pub fn open(consumer: &Consumer, partition: i32, cx: &mut Cx) {
    let Some(name) = &consumer.topic else { return };
    let (topic, group) = (Topic::on(&consumer.cluster, name), consumer.group.clone());
    let usual = cx.app.skips.usual_target(&topic, &group).unwrap_or_default();
    let request = SkipRequest {
        topic,
        partition,
        group,
        to: String::new(),
        offset: None,
        skip_hooks: false,
        is_unattended: false,
        wait: None,
    };
    if let Some(skip) = unfinished(consumer, partition, cx) {
        return cx.push(SkipDialog::new(SkipRequest { to: skip.to.clone(), offset: Some(skip.offset), ..request }, cx));
    }
    let advice =
        format!("The dead-letter topic for the record that {} is stuck on. A plan comes next.", clean(&request.group));
    cx.push(TextDialog::new(&format!("Skip on {name}:{partition}"), advice, &usual, move |to, cx| {
        check_topic_name(to)?;
        cx.push(SkipDialog::new(SkipRequest { to: to.into(), ..request.clone() }, cx));
        Ok(())
    }));
}

enum SkipStage {
    /// The plan is on its way, or shown while the note is typed.
    Note,
    Asking(Question),
    Running(RunningSkip),
    Ended(Box<SkipResult>),
}

struct SkipDialog {
    pending: PendingPlans<SkipProposal>,
    note: Prompt,
    stage: SkipStage,
    can_write: bool,
    layout: PlanLayout,
}

impl SkipDialog {
    fn new(request: SkipRequest, cx: &Cx) -> Self {
        let pending = PendingPlans::of(cx.app.skips.propose(request), |plan| vec![plan]);
        Self {
            pending,
            note: Prompt::default(),
            stage: SkipStage::Note,
            can_write: false,
            layout: PlanLayout::default(),
        }
    }

    /// Warnings come first, so that a small screen shows them.
    fn describe(&self, plan: &SkipProposal, theme: &Theme) -> Vec<Line<'static>> {
        let warning = |text: &String| spans![span!(theme.warn; "!  "), span!(theme.warn; "{}", clean(text))];
        let mut text = Vec::from_iter(plan.warnings.iter().map(warning));
        text.extend(plan.all_facts().iter().flat_map(|(label, value)| fact(theme, label, value)));
        text.extend(fact(theme, "Note", if matches!(self.stage, SkipStage::Note) { "" } else { self.note.value() }));
        text
    }

    fn show_plan(&mut self, cx: &Cx) {
        self.layout.text = self.pending.text(cx, |plan| self.describe(plan, cx.theme));
        let Some(plan) = self.pending.plans().first() else { return };
        let read_only = cx.config.read_only.then_some("Read-only: nothing is written.");
        let refusals = plan.refusals.iter().map(String::as_str).chain(read_only).map(|why| refusal(why, cx.theme));
        self.layout.verdict = vec![Line::styled(clean(&plan.headline()).into_owned(), cx.theme.title)];
        self.layout.verdict.extend(refusals);
        self.can_write = self.layout.verdict.len() == 1;
        self.layout.controls = self.can_write.into();
        if self.can_write && plan.unfinished.is_some() && matches!(self.stage, SkipStage::Note) {
            self.stage = SkipStage::Asking(Question::before_write(cx.config));
        }
    }

    fn answer(&mut self, answer: Option<bool>, cx: &mut Cx) {
        let Some(yes) = self.layout.accept(answer) else { return };
        let Some(plan) = self.pending.plans().first().filter(|_| yes) else { return cx.pop() };
        let skip = cx.app.skips.begin(plan.clone(), self.note.value().trim().into());
        self.stage = SkipStage::Running(skip.clone());
        cx.unfreeze();
        // The outcome is told whichever view is open then.
        cx.poll_until(move |cx| {
            let Some(result) = skip.result() else { return false };
            if result.is_done() {
                cx.toast(result.headline())
            } else {
                cx.error(result.headline())
            }
            true
        });
    }
}

impl View for SkipDialog {
    fn title(&self) -> String {
        "Skip".into()
    }

    fn tick(&mut self, cx: &mut Cx) -> bool {
        let (is_waiting, theme) = (self.pending.poll(), cx.theme);
        if let SkipStage::Running(skip) = &self.stage
            && let Some(result) = skip.result()
        {
            (self.stage, self.layout) = (SkipStage::Ended(Box::new(result)), PlanLayout::default());
        }
        match &self.stage {
            SkipStage::Note | SkipStage::Asking(_) => self.show_plan(cx),
            SkipStage::Running(skip) => {
                let status = spans![span!(theme.accent; "{}  ", spinner(cx.now)), clean(&skip.status()).into_owned()];
                let way_out = Line::styled(format!("{} calls it off.", cx.keys.name(Action::Back)), theme.dim);
                (self.layout.verdict, self.layout.controls) = (vec![status, way_out], 0);
            }
            SkipStage::Ended(result) => {
                let done = || spans![span!(theme.good; "✓  "), span!(theme.good; "{}", clean(&result.headline()))];
                self.layout.text =
                    vec![if result.is_done() { done() } else { refusal(&result.headline(), theme) }, Line::default()];
                self.layout.text.extend(result.details().iter().map(|line| Line::raw(clean(line).into_owned())));
            }
        }
        is_waiting
    }

    fn dialog(&self, screen: Size) -> Option<Size> {
        Some(self.layout.size(screen))
    }

    fn draw(&mut self, area: Rect, buf: &mut Buffer, scene: &Scene) {
        let controls = self.layout.draw(area, buf, scene);
        match &self.stage {
            SkipStage::Note => self.note.draw(controls, buf, scene.theme, "Note (optional): "),
            SkipStage::Asking(question) => question.draw(controls, buf, scene.theme, "park it and move the commit"),
            SkipStage::Running(_) | SkipStage::Ended(_) => {}
        }
    }

    fn keys(&self, _: &Scene) -> Vec<Hint> {
        match &self.stage {
            SkipStage::Note | SkipStage::Running(_) => Vec::new(),
            SkipStage::Asking(question) => question.keys(),
            SkipStage::Ended(_) => vec![Action::Open.labelled("close")],
        }
    }

    fn act(&mut self, action: Action, cx: &mut Cx) {
        self.layout.pager.act(action);
        match &mut self.stage {
            SkipStage::Asking(question) => {
                let answer = question.act(action);
                self.answer(answer, cx);
            }
            SkipStage::Ended(_) if action == Action::Open => cx.pop(),
            _ => {}
        }
    }

    fn back(&mut self, cx: &mut Cx) -> bool {
        let SkipStage::Running(skip) = &self.stage else { return false };
        skip.call_off();
        cx.toast("Calling it off, unless the record is being parked already");
        true
    }

    /// A note that is typed while the plan is on its way is text too, and must not act as keys.
    fn typing(&self) -> bool {
        match &self.stage {
            SkipStage::Note => true,
            SkipStage::Asking(question) => question.typing(),
            SkipStage::Running(_) | SkipStage::Ended(_) => false,
        }
    }

    fn input(&mut self, event: &Event, cx: &mut Cx) {
        if let SkipStage::Asking(question) = &mut self.stage {
            let answer = question.input(event);
            return self.answer(answer, cx);
        }
        match self.note.handle(event) {
            Typed::Cancel => cx.pop(),
            Typed::Up => _ = self.layout.pager.act(Action::Up),
            Typed::Down => _ = self.layout.pager.act(Action::Down),
            Typed::Submit if self.can_write => self.stage = SkipStage::Asking(Question::before_write(cx.config)),
            Typed::Submit if !matches!(self.pending, PendingPlans::Waiting(..)) => cx.pop(),
            _ => {}
        }
    }
}

/// Who skipped what, and why, newest first.
#[derive(Default)]
pub struct SkipList {
    skips: Vec<SkipSummary>,
    pager: Pager,
}

impl View for SkipList {
    fn title(&self) -> String {
        "Skips".into()
    }

    fn tick(&mut self, cx: &mut Cx) -> bool {
        if !cx.frozen || self.skips.is_empty() {
            self.skips = cx.app.skips.list();
        }
        false
    }

    fn draw(&mut self, area: Rect, buf: &mut Buffer, scene: &Scene) {
        let theme = scene.theme;
        let inside = panel(area, buf, theme, self.title());
        let lines = |skip: &SkipSummary| {
            let style = if skip.is_done() { theme.title } else { theme.warn };
            let title = Line::styled(clean(&format!("{}  {}", skip.id, skip.what())).into_owned(), style);
            let advice = skip.advice().into_iter().filter(|_| !skip.is_over()).map(|line| clean(&line).into_owned());
            [title]
                .into_iter()
                .chain(skip.trail_lines().chain(advice).map(Line::raw))
                .chain([Line::default()])
                .collect_vec()
        };
        match Vec::from_iter(self.skips.iter().rev().flat_map(lines)) {
            text if text.is_empty() => notice(inside, buf, theme, "No skip has been read from the ledger."),
            text => self.pager.draw(inside, buf, theme, &text),
        }
    }

    fn act(&mut self, action: Action, _: &mut Cx) {
        self.pager.act(action);
    }
}
