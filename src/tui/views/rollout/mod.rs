//! The Rollout view: the verdict, the counter beside the topic, whether the deploy hurt, and the lists behind them.

mod figures;
mod harm;
mod lists;
mod overview;
mod picker;

use crate::rollout::share::WINDOW_MINUTES;
use crate::rollout::wire::SenderRow;
use crate::rollout::{Rollout, RolloutForm};
use crate::runtime::Report;
use crate::tui::prelude::*;
use crate::vendors::ROLLOUT_PRESET;

pub use overview::{overview, overview_title};

/// From this size on, every section is in sight at once.
const ALL_AT_ONCE: Size = Size::new(140, 34);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Section {
    Pods,
    Senders,
    Mismatches,
    Impact,
    Evidence,
}

impl Section {
    const ALL: [Self; 5] = [Self::Pods, Self::Senders, Self::Mismatches, Self::Impact, Self::Evidence];

    /// Those that have something behind them.
    fn all_of(rollout: &Rollout) -> Vec<Self> {
        if rollout.form == RolloutForm::TeamId {
            let has_impact = rollout.pods.is_some() || rollout.deploy.is_some_and(|report| report.deploy.is_some());
            let (pods, impact) = (rollout.pods.map(|_| Self::Pods), has_impact.then_some(Self::Impact));
            return [pods, Some(Self::Senders), Some(Self::Mismatches), impact, Some(Self::Evidence)]
                .into_iter()
                .flatten()
                .collect();
        }
        let senders = rollout.spec.is_some_and(|spec| spec.new.is_some()).then_some(Self::Senders);
        let evidence = (rollout.form == RolloutForm::Own).then_some(Self::Evidence);
        [senders, Some(Self::Impact), rollout.pods.map(|_| Self::Pods), evidence].into_iter().flatten().collect()
    }

    /// The subject that reveals it.
    pub fn name(self) -> &'static str {
        ["Pods", "No header", "Mismatches", "Before/after", "Evidence"][self as usize]
    }

    /// The subject that reveals it in one rollout.
    pub fn of(self, rollout: &str) -> String {
        format!("{}:{rollout}", self.name())
    }

    fn title(self, rollout: &Rollout) -> String {
        let (name, count) = match (self, rollout.form == RolloutForm::TeamId) {
            (Self::Pods, _) => (self.name(), rollout.fleet().map(|(fleet, _)| fleet.pods.len())),
            (Self::Senders, true) => (self.name(), rollout.wire().map(|wire| wire.senders.len())),
            (Self::Senders, false) => ("Still old", rollout.wire().map(|wire| wire.senders.len())),
            (Self::Mismatches, _) => (self.name(), rollout.wire().map(|wire| wire.mismatches.len())),
            (Self::Impact, false) => ("Did it hurt?", None),
            (Self::Impact | Self::Evidence, _) => (self.name(), None),
        };
        count.map_or(name.into(), |count| format!("{name} {count}"))
    }
}

#[derive(Default)]
pub struct RolloutView {
    /// A place among the profile's rollouts.
    rollout: usize,
    /// Chosen by the user; until then, the first that has a source.
    section: Option<Section>,
    /// An index into `WINDOW_MINUTES`.
    window: usize,
    pods: Table<String>,
    senders: Table<u64>,
    mismatches: Table<u64>,
    impact: Pager,
    evidence: Pager,
}

impl RolloutView {
    fn rollout<'a>(&self, scene: &Scene<'a>) -> Option<Rollout<'a>> {
        scene.snapshot.rollouts(scene.config).get(self.rollout).copied()
    }

    fn section(&self, rollout: &Rollout) -> Section {
        let all = Section::all_of(rollout);
        self.section.filter(|section| all.contains(section)).unwrap_or(all[0])
    }

    fn chosen_sender<'a>(&self, rollout: &Rollout<'a>) -> Option<&'a SenderRow> {
        let wire = rollout.wire()?;
        match self.section(rollout) {
            Section::Senders => self.senders.pick(&wire.senders, |row| row.key),
            Section::Mismatches => self.mismatches.pick(&wire.mismatches, |row| row.key),
            _ => None,
        }
    }

    fn draw_section(&mut self, section: Section, area: Rect, buf: &mut Buffer, scene: &Scene, rollout: &Rollout) {
        let theme = scene.theme;
        let focused = section == self.section(rollout);
        (self.pods.focused, self.senders.focused, self.mismatches.focused) = (focused, focused, focused);
        match section {
            Section::Pods => lists::pods(&mut self.pods, area, buf, scene, rollout),
            Section::Senders => lists::senders(&mut self.senders, area, buf, scene, rollout, false),
            Section::Mismatches => lists::senders(&mut self.mismatches, area, buf, scene, rollout, true),
            Section::Impact => self.impact.draw(area, buf, theme, &figures::impact(scene, rollout)),
            Section::Evidence => self.evidence.draw(area, buf, theme, &figures::verdict(theme, &rollout.verdict())),
        }
    }

    fn draw_all(&mut self, area: Rect, buf: &mut Buffer, scene: &Scene, rollout: &Rollout) {
        let all = Section::all_of(rollout);
        let room = |sections: &[Section]| u16::from(sections.iter().any(|section| all.contains(section)));
        let (has_pods, has_senders) = (room(&[Section::Pods]), room(&[Section::Senders]));
        let top = if rollout.form == RolloutForm::TeamId { (area.height / 4).max(9) } else { area.height / 3 };
        let [top, charts, bottom] = match rollout.form {
            RolloutForm::None => [Constraint::Fill(1), Constraint::Length(0), share(has_pods)],
            _ => [Constraint::Length(top), Constraint::Fill(1), Constraint::Fill(1)],
        };
        let [top, charts, bottom] = Layout::vertical([top, charts, bottom]).areas(area);
        let wider = if rollout.form == RolloutForm::TeamId { 3 } else { 4 };
        let [evidence, impact] =
            Layout::horizontal([2 * room(&[Section::Evidence]), wider * room(&[Section::Impact])].map(share))
                .areas(top);
        let [pods, faults] = Layout::horizontal([has_pods, has_senders].map(share)).areas(bottom);
        let [senders, mismatches] = Layout::vertical([3, 2 * room(&[Section::Mismatches])].map(share)).areas(faults);
        figures::draw_shares(charts, buf, scene, rollout, self.window);
        for (section, area) in Section::ALL.into_iter().zip([pods, senders, mismatches, impact, evidence]) {
            if all.contains(&section) {
                let title = if section == Section::Evidence { "Verdict".into() } else { section.title(rollout) };
                let inside = pane(area, buf, scene.theme, &title, section == self.section(rollout));
                self.draw_section(section, inside, buf, scene, rollout);
            }
        }
        self.name_rollouts(if evidence.is_empty() { impact } else { evidence }, buf, scene, rollout);
    }

    fn draw_tabbed(&mut self, area: Rect, buf: &mut Buffer, scene: &Scene, rollout: &Rollout) {
        let (theme, open) = (scene.theme, self.section(rollout));
        let has_top = area.height >= 16 && rollout.form != RolloutForm::None;
        let mut verdict = figures::verdict(theme, &rollout.verdict());
        let harm = rollout.deploy.filter(|report| rollout.form == RolloutForm::Own && report.deploy.is_some());
        if let Some(report) = harm {
            verdict.insert(1, field(theme, "Did it hurt?", 14, harm::headline(theme, report)));
        }
        let (top, charts) = if has_top { (4, (area.height * 2 / 5 - 1).max(7)) } else { (0, 0) };
        let [top, charts, bottom] = vertical![==top, ==charts, *=1].areas(area);
        if has_top {
            lines(panel(top, buf, theme, "Verdict"), buf, verdict);
            figures::draw_shares(charts, buf, scene, rollout, self.window);
        }
        let tab = |section: Section| match section == open {
            true => span!(theme.badge; " {} ", section.title(rollout)),
            false => span!(theme.dim; " {} ", section.title(rollout)),
        };
        let all = Line::from_iter(Section::all_of(rollout).into_iter().map(tab));
        let title = if all.width() + 6 <= usize::from(area.width) { all } else { spans!["‹", tab(open), "›"] };
        let inside = frame(bottom, buf, theme.border, title);
        self.draw_section(open, inside, buf, scene, rollout);
        self.name_rollouts(if has_top { top } else { bottom }, buf, scene, rollout);
    }

    /// Says on a panel's border which rollout is shown, unless it is the built-in one alone.
    fn name_rollouts(&self, area: Rect, buf: &mut Buffer, scene: &Scene, rollout: &Rollout) {
        let (theme, all) = (scene.theme, scene.config.rollouts.len());
        let name = span!(theme.accent; clean(rollout.name()).into_owned());
        match all {
            1 if rollout.form == RolloutForm::Own => corner(area, buf, name),
            1 => {}
            _ => corner(
                area,
                buf,
                spans![
                    name,
                    span!(theme.dim; ", {} of {all} ({})", self.rollout + 1, scene.keys.name(Action::NextRollout))
                ],
            ),
        }
    }
}

/// A share of the room, which at 0 is none at all.
fn share(weight: u16) -> Constraint {
    if weight == 0 { Constraint::Length(0) } else { Constraint::Fill(weight) }
}

impl View for RolloutView {
    fn title(&self) -> String {
        "Rollout".into()
    }

    fn draw(&mut self, area: Rect, buf: &mut Buffer, scene: &Scene) {
        match self.rollout(scene) {
            None => {
                let advice = format!(
                    "Give --topic TOPIC --new FILTER, --metrics with a pod's URL, or --preset {ROLLOUT_PRESET}."
                );
                notice(
                    panel(area, buf, scene.theme, "Rollout"),
                    buf,
                    scene.theme,
                    &format!("No rollout is being watched.\n{advice}"),
                );
            }
            Some(rollout) if area.width >= ALL_AT_ONCE.width && area.height >= ALL_AT_ONCE.height => {
                self.draw_all(area, buf, scene, &rollout);
            }
            Some(rollout) => self.draw_tabbed(area, buf, scene, &rollout),
        }
    }

    fn keys(&self, scene: &Scene) -> Vec<Hint> {
        let Some(rollout) = self.rollout(scene) else { return Vec::new() };
        let open = match self.section(&rollout) {
            Section::Pods => self.pods.selected().map(|_| Action::Open.labelled("pod")),
            _ => self.chosen_sender(&rollout).map(|_| Action::Open.labelled("sample")),
        };
        let metrics = rollout.pods.map(|_| Action::Metrics.hint());
        let [sooner, later] = if rollout.form == RolloutForm::TeamId { [None, metrics] } else { [metrics, None] };
        let hints = [
            open,
            Some(Action::Right.labelled("next list")),
            (scene.config.rollouts.len() > 1).then(|| Action::NextRollout.hint()),
            sooner,
            (rollout.form != RolloutForm::None).then(|| Action::Window.hint()),
            Some(Action::Copy.labelled("copy verdict")),
            later,
        ];
        hints.into_iter().flatten().collect()
    }

    fn act(&mut self, action: Action, cx: &mut Cx) {
        let scene = **cx;
        let Some(rollout) = self.rollout(&scene) else { return };
        let (section, mut all) = (self.section(&rollout), Section::all_of(&rollout));
        match (action, section) {
            (Action::Right, _) => self.section = Some(next_after(section, &all)),
            (Action::Left, _) => {
                all.reverse();
                self.section = Some(next_after(section, &all));
            }
            (Action::NextRollout, _) => {
                *self = Self {
                    rollout: (self.rollout + 1) % scene.config.rollouts.len(),
                    window: self.window,
                    ..Self::default()
                };
            }
            (Action::Metrics, _) => cx.push(picker::MetricPicker::new(rollout.name())),
            (Action::Window, _) => self.window = (self.window + 1) % WINDOW_MINUTES.len(),
            (Action::Copy, _) => {
                let verdict = (rollout.form != RolloutForm::None).then(|| rollout.verdict().to_string());
                let harm = rollout.deploy.filter(|_| rollout.form != RolloutForm::TeamId).map(Report::text);
                cx.copy(verdict.into_iter().chain(harm).join("\n\n"));
            }
            (Action::Open, Section::Pods) => {
                let Some(pod) = self.pods.selected().cloned() else { return };
                cx.push(lists::PodDialog { rollout: rollout.name().into(), pod });
            }
            (Action::Open, _) => {
                if let Some((sender, topic)) =
                    self.chosen_sender(&rollout).zip(rollout.spec.and_then(|it| it.topic.clone()))
                {
                    super::RecordView::open(topic, sender.sample, cx);
                }
            }
            (_, Section::Pods) => drop(self.pods.act(action)),
            (_, Section::Senders) => drop(self.senders.act(action)),
            (_, Section::Mismatches) => drop(self.mismatches.act(action)),
            (_, Section::Impact) => drop(self.impact.act(action)),
            (_, Section::Evidence) => drop(self.evidence.act(action)),
        }
    }

    fn reveal(&mut self, subject: &str, cx: &mut Cx) {
        let (name, rollout) = subject.split_once(':').unwrap_or((subject, ""));
        self.rollout = cx.config.rollouts.iter().position(|spec| spec.name == rollout).unwrap_or(0);
        self.section = Section::ALL.into_iter().find(|section| section.name() == name);
    }
}
