//! The Rollout view: the verdict, the counter beside the topic, and the lists behind them.

mod figures;
mod lists;

use crate::rollout::Rollout;
use crate::rollout::share::WINDOW_MINUTES;
use crate::rollout::wire::FaultGroup;
use crate::tui::prelude::*;
use crate::vendors::ROLLOUT_PRESET;

pub use figures::overview;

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

    pub fn name(self) -> &'static str {
        ["Pods", "No header", "Mismatches", "Before/after", "Evidence"][self as usize]
    }

    fn title(self, rollout: &Rollout) -> String {
        let count = match self {
            Self::Pods => rollout.metrics.map(|fleet| fleet.pods.len()),
            Self::Senders => rollout.wire().map(|wire| wire.senders.len()),
            Self::Mismatches => rollout.wire().map(|wire| wire.mismatches.len()),
            Self::Impact | Self::Evidence => None,
        };
        count.map_or(self.name().into(), |count| format!("{} {count}", self.name()))
    }
}

#[derive(Default)]
pub struct RolloutView {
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
    fn section(&self, config: &Config) -> Section {
        self.section.unwrap_or(if config.metrics.is_set() { Section::Pods } else { Section::Senders })
    }

    fn chosen_group<'a>(&self, scene: &Scene<'a>) -> Option<&'a FaultGroup> {
        let wire = &scene.snapshot.busy_topic()?.wire;
        match self.section(scene.config) {
            Section::Senders => self.senders.pick(&wire.senders, |group| group.key),
            Section::Mismatches => self.mismatches.pick(&wire.mismatches, |group| group.key),
            _ => None,
        }
    }

    fn draw_section(&mut self, section: Section, area: Rect, buf: &mut Buffer, scene: &Scene, rollout: &Rollout) {
        let theme = scene.theme;
        let focused = section == self.section(scene.config);
        (self.pods.focused, self.senders.focused, self.mismatches.focused) = (focused, focused, focused);
        match section {
            Section::Pods => lists::pods(&mut self.pods, area, buf, scene, rollout),
            Section::Senders => lists::faults(&mut self.senders, area, buf, scene, false),
            Section::Mismatches => lists::faults(&mut self.mismatches, area, buf, scene, true),
            Section::Impact => self.impact.draw(area, buf, theme, &figures::impact(theme, rollout)),
            Section::Evidence => self.evidence.draw(area, buf, theme, &figures::verdict(theme, &rollout.verdict())),
        }
    }

    fn draw_all(&mut self, area: Rect, buf: &mut Buffer, scene: &Scene, rollout: &Rollout) {
        let [top, charts, bottom] = vertical![==9, *=1, *=1].areas(area);
        let [evidence, impact] = horizontal![*=1, *=1].areas(top);
        let [pods, faults] = horizontal![*=1, *=1].areas(bottom);
        let [senders, mismatches] = vertical![*=3, *=2].areas(faults);
        figures::draw_shares(charts, buf, scene, rollout, self.window);
        for (section, area) in Section::ALL.into_iter().zip([pods, senders, mismatches, impact, evidence]) {
            let title = if section == Section::Evidence { "Verdict".into() } else { section.title(rollout) };
            let inside = pane(area, buf, scene.theme, &title, section == self.section(scene.config));
            self.draw_section(section, inside, buf, scene, rollout);
        }
    }

    fn draw_tabbed(&mut self, area: Rect, buf: &mut Buffer, scene: &Scene, rollout: &Rollout) {
        let (theme, open) = (scene.theme, self.section(scene.config));
        let charts = if area.height < 16 { 0 } else { (area.height * 2 / 5 - 1).max(7) };
        let [top, charts, bottom] = vertical![==(if charts == 0 { 0 } else { 4 }), ==charts, *=1].areas(area);
        if !top.is_empty() {
            lines(panel(top, buf, theme, "Verdict"), buf, figures::verdict(theme, &rollout.verdict()));
            figures::draw_shares(charts, buf, scene, rollout, self.window);
        }
        let tab = |section: Section| match section == open {
            true => span!(theme.badge; " {} ", section.title(rollout)),
            false => span!(theme.dim; " {} ", section.title(rollout)),
        };
        let all = Line::from_iter(Section::ALL.map(tab));
        let title = if all.width() + 6 <= usize::from(area.width) { all } else { spans!["‹", tab(open), "›"] };
        let inside = frame(bottom, buf, theme.border, title);
        self.draw_section(open, inside, buf, scene, rollout);
    }
}

impl View for RolloutView {
    fn title(&self) -> String {
        "Rollout".into()
    }

    fn draw(&mut self, area: Rect, buf: &mut Buffer, scene: &Scene) {
        let rollout = scene.snapshot.rollout(scene.config);
        if !scene.config.has_rollout() {
            let advice = format!("Add --preset {ROLLOUT_PRESET}, or --metrics with a pod's URL.");
            let text = format!("No pipeline has a team-id rollout.\n{advice}");
            notice(panel(area, buf, scene.theme, "Rollout"), buf, scene.theme, &text);
        } else if area.width >= ALL_AT_ONCE.width && area.height >= ALL_AT_ONCE.height {
            self.draw_all(area, buf, scene, &rollout);
        } else {
            self.draw_tabbed(area, buf, scene, &rollout);
        }
    }

    fn keys(&self, scene: &Scene) -> Vec<Hint> {
        let open = match self.section(scene.config) {
            Section::Pods => self.pods.selected().map(|_| Action::Open.labelled("pod")),
            _ => self.chosen_group(scene).map(|_| Action::Open.labelled("sample")),
        };
        let rest = [Action::Right.labelled("next list"), Action::Window.hint(), Action::Copy.labelled("copy verdict")];
        open.into_iter().chain(rest).collect()
    }

    fn act(&mut self, action: Action, cx: &mut Cx) {
        let section = self.section(cx.config);
        let step = |by: usize| Some(Section::ALL[(section as usize + by) % Section::ALL.len()]);
        match (action, section) {
            (Action::Right, _) => self.section = step(1),
            (Action::Left, _) => self.section = step(Section::ALL.len() - 1),
            (Action::Window, _) => self.window = (self.window + 1) % WINDOW_MINUTES.len(),
            (Action::Copy, _) => cx.copy(cx.snapshot.rollout(cx.config).verdict().to_string()),
            (Action::Open, Section::Pods) => {
                let Some(name) = self.pods.selected() else { return };
                cx.push(lists::PodDialog(name.clone()));
            }
            (Action::Open, _) => {
                if let Some((group, (_, topic))) = self.chosen_group(cx).zip(cx.config.busy_topic()) {
                    super::RecordView::open(topic, group.sample, cx);
                }
            }
            (_, Section::Pods) => drop(self.pods.act(action)),
            (_, Section::Senders) => drop(self.senders.act(action)),
            (_, Section::Mismatches) => drop(self.mismatches.act(action)),
            (_, Section::Impact) => drop(self.impact.act(action)),
            (_, Section::Evidence) => drop(self.evidence.act(action)),
        }
    }

    fn reveal(&mut self, subject: &str, _: &mut Cx) {
        self.section = Section::ALL.into_iter().find(|section| section.name() == subject);
    }
}
