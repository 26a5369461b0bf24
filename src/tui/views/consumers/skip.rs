//! Skipping the record that a partition is stuck on: the dialog from its plan to its outcome, and the list of skips.

use crate::consumers::Consumer;
use crate::kafka::{Topic, check_topic_name};
use crate::replay::skip::{RunningSkip, SkipProposal, SkipRequest, SkipResult, SkipSummary};
use crate::tui::prelude::*;
use crate::tui::views::replays::{NotedPlan, PendingPlans, refusal, signed};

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
    Planning,
    Running(RunningSkip),
    Ended(Box<SkipResult>),
}

struct SkipDialog {
    plan: NotedPlan<SkipProposal>,
    stage: SkipStage,
}

impl SkipDialog {
    fn new(request: SkipRequest, cx: &Cx) -> Self {
        let propose = move |cx: &Cx| PendingPlans::of(cx.app.skips.propose(request.clone()), |plan| vec![plan]);
        Self { plan: NotedPlan::new(false, cx, propose), stage: SkipStage::Planning }
    }

    fn answer(&mut self, answer: Option<bool>, cx: &mut Cx) {
        let (Some(yes), note) = (answer, self.plan.note()) else { return };
        let Some(plan) = self.plan.panel.plans().first().filter(|_| yes) else { return cx.pop() };
        let skip = cx.app.skips.begin(plan.clone(), note);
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
        let (theme, layout) = (cx.theme, &mut self.plan.panel.layout);
        if let SkipStage::Running(skip) = &self.stage
            && let Some(result) = skip.result()
        {
            (self.stage, layout.pager) = (SkipStage::Ended(Box::new(result)), Pager::default());
        }
        match &self.stage {
            SkipStage::Planning => {
                let is_busy = self.plan.tick(cx, |plans| plans.first().map(SkipProposal::sheet).unwrap_or_default());
                // An unfinished skip has its note already.
                self.plan.is_asking |= self.plan.panel.plans().iter().any(|plan| plan.unfinished.is_some());
                return is_busy;
            }
            SkipStage::Running(skip) => {
                let status = spans![span!(theme.accent; "{}  ", spinner(cx.now)), clean(&skip.status()).into_owned()];
                let way_out = Line::styled(format!("{} calls it off.", cx.keys.name(Action::Back)), theme.dim);
                (layout.foot, layout.controls) = (vec![status, way_out], 0);
            }
            SkipStage::Ended(result) => {
                let headline = result.headline();
                let headline =
                    if result.is_done() { signed(theme.good, "✓", &headline) } else { refusal(&headline, theme) };
                let details = result.details().into_iter().map(|line| Line::raw(clean(&line).into_owned()));
                layout.show_text([headline, Line::default()].into_iter().chain(details).collect());
            }
        }
        false
    }

    fn dialog(&self, screen: Size) -> Option<Size> {
        Some(self.plan.panel.layout.size(screen))
    }

    fn draw(&mut self, area: Rect, buf: &mut Buffer, scene: &Scene) {
        match &self.stage {
            SkipStage::Planning => self.plan.draw(area, buf, scene, "park it and move the commit"),
            _ => _ = self.plan.panel.layout.draw(area, buf, scene),
        }
    }

    fn keys(&self, _: &Scene) -> Vec<Hint> {
        match &self.stage {
            SkipStage::Planning => self.plan.keys(),
            SkipStage::Running(_) => Vec::new(),
            SkipStage::Ended(_) => vec![Action::Open.labelled("close")],
        }
    }

    fn act(&mut self, action: Action, cx: &mut Cx) {
        match &self.stage {
            SkipStage::Planning => {
                let answer = self.plan.panel.act(action, cx);
                self.answer(answer, cx);
            }
            SkipStage::Ended(_) if action == Action::Open => cx.pop(),
            _ => _ = self.plan.panel.layout.pager.act(action),
        }
    }

    fn back(&mut self, cx: &mut Cx) -> bool {
        let SkipStage::Running(skip) = &self.stage else { return false };
        skip.call_off();
        cx.toast("Calling it off, unless the record is being parked already");
        true
    }

    fn typing(&self) -> bool {
        matches!(self.stage, SkipStage::Planning) && self.plan.typing()
    }

    fn input(&mut self, event: &Event, cx: &mut Cx) {
        let answer = self.plan.input(event, cx);
        self.answer(answer, cx);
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
