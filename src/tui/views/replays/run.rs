//! One run: how many of its records are in each state, and its audit trail.

use super::details::RunDetails;
use super::plan::act_on_run;
use super::records::RecordsView;
use super::{figures, steer};
use crate::replay::RecordState::{self, *};
use crate::replay::RunSummary;
use crate::tui::prelude::*;

#[derive(Default)]
pub struct RunView {
    id: String,
    details: RunDetails,
    /// Its `focused` says which pane the moves go to.
    states: Table<RecordState>,
    pager: Pager,
}

fn meaning(state: RecordState, run: &RunSummary) -> &'static str {
    match state {
        Planned => "never left this run",
        InFlight => "in the batch that is being sent",
        Sent if run.staged => "staged: the worker's next start delivers them",
        Sent => "on the target, and not consumed yet",
        Consumed if run.staged => "the worker committed past them",
        Consumed if !run.awaits_outputs => "committed past; a new failure would go unseen",
        Consumed => "committed past; the outcome is awaited",
        Confirmed => "processed this time",
        Reparked => "failed again, and wait as new parks",
        NoOutput => "consumed, with no output and no park",
        NothingDue => "it asked only for expanded records, and had none",
        Valueless => "came out without their value",
        Unknown => "may or may not have been processed: you decide",
        Failed => "could not be sent",
    }
}

impl RunView {
    pub fn new(id: &str) -> Self {
        Self { id: id.into(), ..Self::default() }
    }

    fn run<'a>(&self, scene: &Scene<'a>) -> Option<&'a RunSummary> {
        scene.snapshot.replays.runs.iter().find(|run| run.id == self.id)
    }
}

impl View for RunView {
    fn title(&self) -> String {
        format!("Run {}", clean(&self.id))
    }

    fn tick(&mut self, cx: &mut Cx) -> bool {
        self.run(cx).is_some_and(|run| self.details.follow(run, cx))
    }

    fn draw(&mut self, area: Rect, buf: &mut Buffer, scene: &Scene) {
        let theme = scene.theme;
        let Some(run) = self.run(scene) else {
            return notice(panel(area, buf, theme, self.title()), buf, theme, "This run is no longer listed.");
        };
        let states: Vec<_> = run.records.iter().collect();
        let [top, bottom] = vertical![==(states.len() as u16 + 2).min(area.height / 2), *=1].areas(area);
        let inside = pane(top, buf, theme, &self.title(), self.states.focused);
        corner(top, buf, figures::state(run, theme));
        let columns =
            [Column::left("", 9), Column::right("", 10), Column::left("", 30).when_wider(100), Column::fill("", 1)];
        let cells = |(state, records): &(RecordState, u64)| {
            let style = figures::record_style(*state, run.ends_as_consumed, theme);
            let bar = Line::from_iter(bar(*records as f64 / run.planned as f64, 30, style, theme));
            let meaning = Line::styled(meaning(*state, run), theme.dim);
            vec![Line::styled(state.label(), style), count(*records).into(), bar, meaning]
        };
        self.states.draw(inside, buf, theme, &columns, &states, |(state, _)| *state, cells);
        let text = [self.details.description(run, scene), self.details.trail(run, theme)].join(&Line::default());
        self.pager.draw(pane(bottom, buf, theme, "Audit trail", !self.states.focused), buf, theme, &text);
    }

    fn keys(&self, scene: &Scene) -> Vec<Hint> {
        let Some(run) = self.run(scene) else { return Vec::new() };
        let mut keys = vec![Action::Left.labelled("states")];
        if let Some(state) = self.states.selected().filter(|_| self.states.focused) {
            keys = vec![Action::Open.labelled("records"), Action::Right.labelled("trail")];
            if run.leftovers().contains(state) {
                keys.extend([Action::Replay.hint(), Action::Dismiss.hint()]);
            }
        }
        keys.extend(steer::keys(run, scene));
        keys.push(Action::Copy.labelled("copy report"));
        keys
    }

    fn act(&mut self, action: Action, cx: &mut Cx) {
        let Some(run) = self.run(cx) else { return };
        match (action, self.states.selected().copied()) {
            (Action::Left | Action::Right, _) => self.states.focused = action == Action::Left,
            _ if self.states.focused && self.states.act(action) => {}
            _ if self.pager.act(action) => {}
            (Action::Copy, _) => self.details.copy(run, cx),
            (Action::Open, Some(state)) => cx.push(RecordsView::new(run, state)),
            (Action::Replay | Action::Dismiss, Some(state)) => act_on_run(action, run, vec![state], cx),
            _ => steer::act(action, run, cx),
        }
    }
}
