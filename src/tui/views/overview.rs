//! The Overview: one panel for each question. Panels that no configured pipeline needs give way to the others.

use super::{consumers, parks, posthog, replays, rollout};
use crate::parks::Selection;
use crate::tui::prelude::*;

/// The least width for two panels side by side.
const TWO_COLUMNS: u16 = 70;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
enum Panel {
    Rollout,
    #[default]
    Parks,
    Replays,
    Loops,
    Consumers,
}

impl Panel {
    fn draw(self, area: Rect, buf: &mut Buffer, scene: &Scene, is_focused: bool) {
        let rollout = (self == Self::Rollout).then(|| rollout::overview_title(scene));
        let (title, fill): (_, fn(Rect, &mut Buffer, &Scene)) = match self {
            Self::Rollout => (rollout.as_deref().unwrap_or_default(), rollout::overview),
            Self::Parks => ("Parks", parks::overview),
            Self::Replays => ("Replays", replays::overview),
            Self::Loops => ("Loops", posthog::overview),
            Self::Consumers => ("Consumers", consumers::overview),
        };
        let inside = pane(area, buf, scene.theme, title, is_focused);
        if !inside.is_empty() {
            fill(inside, buf, scene);
        }
    }
}

#[derive(Default)]
pub struct Overview {
    focus: Panel,
    /// The rows of panels, as last drawn.
    grid: Vec<Vec<Panel>>,
}

impl Overview {
    fn shift(&mut self, down: isize, right: isize) {
        let place = |(y, row): (usize, &Vec<Panel>)| Some((y, row.iter().position(|panel| *panel == self.focus)?));
        let Some((y, x)) = self.grid.iter().enumerate().find_map(place) else { return };
        let row = &self.grid[y.saturating_add_signed(down).min(self.grid.len() - 1)];
        self.focus = row[x.saturating_add_signed(right).min(row.len() - 1)];
    }
}

impl View for Overview {
    fn title(&self) -> String {
        "Overview".into()
    }

    fn draw(&mut self, area: Rect, buf: &mut Buffer, scene: &Scene) {
        let pipelines = scene.pipelines.all();
        let panels = match scene.config.has_rollout() {
            true if pipelines.is_empty() => vec![Panel::Rollout],
            true if scene.config.busy_topic().is_none() => vec![Panel::Rollout, Panel::Parks, Panel::Replays],
            true => vec![Panel::Rollout, Panel::Parks, Panel::Replays, Panel::Loops],
            false => vec![Panel::Parks, Panel::Replays],
        };
        let columns = if scene.config.has_rollout() && area.width >= TWO_COLUMNS { 2 } else { 1 };
        self.grid = panels.chunks(columns).map(Vec::from).collect();
        let mut heights = vec![Constraint::Fill(1); self.grid.len()];
        let named = scene.config.pipelines.iter().filter(|pipeline| pipeline.group.is_some()).count();
        let groups = named.max(scene.snapshot.consumers.len()).min(area.height.into()) as u16;
        if groups > 0 {
            // A tall screen has a row to spare for the columns' names.
            let rows = groups + u16::from(area.height >= 30);
            heights.push(Constraint::Length((rows + 2).min(area.height / 3).max(3)));
            self.grid.push(vec![Panel::Consumers]);
        }
        if !self.grid.concat().contains(&self.focus) {
            self.focus = self.grid[0][0];
        }
        for (row, area) in self.grid.iter().zip(Layout::vertical(heights).split(area).iter()) {
            let areas = Layout::horizontal(vec![Constraint::Fill(1); row.len()]).split(*area);
            for (panel, area) in row.iter().zip(areas.iter()) {
                panel.draw(*area, buf, scene, *panel == self.focus);
            }
        }
    }

    fn keys(&self, scene: &Scene) -> Vec<Hint> {
        let on_parks = [Action::Replay.labelled("replay all"), Action::Filter.hint()];
        let on_parks = on_parks.into_iter().filter(|_| !scene.pipelines.all().is_empty());
        [Action::Open.hint()].into_iter().chain(on_parks).chain(super::backfill::hint(scene)).collect()
    }

    fn act(&mut self, action: Action, cx: &mut Cx) {
        match (action, self.focus) {
            (Action::Up, _) => self.shift(-1, 0),
            (Action::Down, _) => self.shift(1, 0),
            (Action::Left, _) => self.shift(0, -1),
            (Action::Right, _) => self.shift(0, 1),
            (Action::Open, Panel::Rollout) => cx.go(Tab::Rollout),
            (Action::Open, Panel::Parks) => cx.go(Tab::Parks),
            (Action::Open, Panel::Replays) => cx.go(Tab::Replays),
            (Action::Open, Panel::Loops) => cx.go(Tab::Loops),
            (Action::Open, Panel::Consumers) => cx.go(Tab::Consumers),
            (Action::Replay, _) => replays::act_on(action, Selection::default(), cx),
            (Action::Backfill, _) => super::backfill::open(cx),
            (Action::Filter, _) => cx.forward(Tab::Parks, action),
            _ => {}
        }
    }
}
