//! The Overview: one panel for each question that this profile and cluster can answer.

use super::{consumers, parks, pipelines, posthog, replays, rollout};
use crate::parks::Selection;
use crate::tui::prelude::*;

/// The least width for two panels side by side.
const TWO_COLUMNS: u16 = 70;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Panel {
    Rollout,
    Topics,
    Parks,
    Replays,
    Loops,
    Consumers,
}

impl Panel {
    fn tab(self) -> Tab {
        match self {
            Self::Rollout => Tab::Rollout,
            Self::Topics => Tab::Pipelines,
            Self::Parks => Tab::Parks,
            Self::Replays => Tab::Replays,
            Self::Loops => Tab::Loops,
            Self::Consumers => Tab::Consumers,
        }
    }

    fn draw(self, area: Rect, buf: &mut Buffer, scene: &Scene, is_focused: bool) {
        let rollout = (self == Self::Rollout).then(|| rollout::overview_title(scene));
        let (title, fill): (_, fn(Rect, &mut Buffer, &Scene)) = match self {
            Self::Rollout => (rollout.as_deref().unwrap_or_default(), rollout::overview),
            Self::Topics => ("Dead-letter topics", pipelines::overview),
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

/// Rows of panels, each with its height.
type Grid = Vec<(Constraint, Vec<Panel>)>;

fn count_groups(scene: &Scene) -> u16 {
    let named = scene.config.pipelines.iter().filter(|pipeline| pipeline.group.is_some()).count();
    u16::try_from(named.max(scene.snapshot.consumers.len())).unwrap_or(u16::MAX)
}

fn has_replays(scene: &Scene) -> bool {
    !scene.snapshot.replays.runs.is_empty() || !scene.snapshot.replays.outside.is_empty()
}

/// For a profile that says what to watch: a rollout, or pipelines by name.
fn profile_grid(area: Rect, scene: &Scene) -> Grid {
    let config = scene.config;
    let panels = [
        config.has_rollout().then_some(Panel::Rollout),
        (!scene.pipelines.all().is_empty() || !config.has_rollout()).then_some(Panel::Parks),
        (!config.pipelines.is_empty() || has_replays(scene)).then_some(Panel::Replays),
        config.busy_topic().map(|_| Panel::Loops),
    ];
    let columns = if is_wide(area) || config.has_rollout() && area.width >= TWO_COLUMNS { 2 } else { 1 };
    let panels = panels.into_iter().flatten().collect_vec();
    let mut grid = Grid::from_iter(panels.chunks(columns).map(|row| (Constraint::Fill(1), row.to_vec())));
    if let groups @ 1.. = count_groups(scene) {
        // A tall screen has a row to spare for the columns' names.
        let rows = groups.saturating_add(2 + u16::from(area.height >= 30));
        grid.push((Constraint::Length(rows.min(area.height / 3).max(3)), vec![Panel::Consumers]));
    }
    grid
}

/// For a cluster that is left to discovery. The topics get the height that they need, and the consumers at least a third.
fn discovered_grid(area: Rect, scene: &Scene) -> Grid {
    let (topics, groups) = (scene.pipelines.all().len().min(area.height.into()) as u16, count_groups(scene));
    let has_chart = is_wide(area) && topics > 0;
    let replays = if has_replays(scene) { (area.height / 4).min(9) } else { 0 };
    let rest = area.height - replays;
    // The borders, the heading, the total and a note take five rows.
    let needed = (topics + 5).max(if has_chart { 20 } else { 7 });
    let height = if groups > 0 { needed.min(rest - groups.saturating_add(3).min(rest / 3)) } else { rest };
    let first = [Panel::Topics].into_iter().chain(has_chart.then_some(Panel::Parks)).collect();
    let mut grid = vec![(Constraint::Length(height), first)];
    grid.extend((replays > 0).then(|| (Constraint::Length(replays), vec![Panel::Replays])));
    grid.extend((groups > 0).then(|| (Constraint::Fill(1), vec![Panel::Consumers])));
    grid
}

#[derive(Default)]
pub struct Overview {
    /// `None` until the user moves it.
    focus: Option<Panel>,
    /// The rows of panels, as last drawn.
    grid: Vec<Vec<Panel>>,
}

impl Overview {
    /// It starts on the dead letters.
    fn focus(&self) -> Option<Panel> {
        let shown = self.grid.concat();
        let wanted = self.focus.into_iter().chain([Panel::Topics, Panel::Parks]);
        wanted.chain(shown.first().copied()).find(|panel| shown.contains(panel))
    }

    fn shift(&mut self, down: isize, right: isize) {
        let focus = self.focus();
        let place = |(y, row): (usize, &Vec<Panel>)| Some((y, row.iter().position(|panel| Some(*panel) == focus)?));
        let Some((y, x)) = self.grid.iter().enumerate().find_map(place) else { return };
        let row = &self.grid[y.saturating_add_signed(down).min(self.grid.len() - 1)];
        self.focus = Some(row[x.saturating_add_signed(right).min(row.len() - 1)]);
    }
}

impl View for Overview {
    fn title(&self) -> String {
        "Overview".into()
    }

    fn draw(&mut self, area: Rect, buf: &mut Buffer, scene: &Scene) {
        let is_discovered = scene.config.discovery.is_some() && !scene.config.has_rollout();
        let heights: Vec<_>;
        (heights, self.grid) =
            if is_discovered { discovered_grid } else { profile_grid }(area, scene).into_iter().unzip();
        for (row, area) in self.grid.iter().zip(Layout::vertical(heights).split(area).iter()) {
            let widths = row.iter().map(|panel| Constraint::Fill(if *panel == Panel::Topics { 3 } else { 2 }));
            let areas = Layout::horizontal(widths).split(*area);
            for (panel, area) in row.iter().zip(areas.iter()) {
                panel.draw(*area, buf, scene, Some(*panel) == self.focus());
            }
        }
    }

    fn keys(&self, scene: &Scene) -> Vec<Hint> {
        let on_parks = [Action::Replay.hint(), Action::Filter.hint()];
        let on_parks = on_parks.into_iter().filter(|_| !scene.pipelines.all().is_empty());
        [Action::Open.hint()].into_iter().chain(on_parks).chain(super::backfill::hint(scene)).collect()
    }

    fn act(&mut self, action: Action, cx: &mut Cx) {
        match action {
            Action::Up => self.shift(-1, 0),
            Action::Down => self.shift(1, 0),
            Action::Left => self.shift(0, -1),
            Action::Right => self.shift(0, 1),
            Action::Open => self.focus().into_iter().for_each(|panel| cx.go(panel.tab())),
            Action::Replay if cx.pipelines.all().len() > 1 || cx.snapshot.is_discovering() => {
                cx.go(Tab::Parks);
                cx.toast(format!("Choose the cause to replay, and press {} again", cx.keys.name(action)));
            }
            Action::Replay => replays::act_on(action, Selection::default(), cx),
            Action::Backfill => super::backfill::open(cx),
            Action::Filter => cx.forward(Tab::Parks, action),
            _ => {}
        }
    }
}
