//! One run: its records in each state, and its audit trail.

use super::details::RunDetails;
use super::plan::{act_on, act_on_run};
use super::{figures, steer};
use crate::parks::Selection;
use crate::pipeline::PipelineId;
use crate::replay::RecordState;
use crate::replay::{RecordRow, RunSummary};
use crate::tui::prelude::*;
use crate::tui::views::RecordView;

const MOST_LISTED: usize = 10_000;

#[derive(Default)]
pub struct RunView {
    id: String,
    details: RunDetails,
    /// Its `focused` says which pane the moves go to.
    states: Table<RecordState>,
    pager: Pager,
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
            [Column::left("", 13), Column::right("", 10), Column::left("", 30).when_wider(100), Column::fill("", 1)];
        let cells = |(state, records): &(RecordState, u64)| {
            let style = figures::record_style(*state, run.ends_as_consumed, theme);
            let bar = Line::from_iter(bar(*records as f64 / run.planned as f64, 30, style, theme));
            let meaning = Line::styled(figures::meaning(*state, run), theme.dim);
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
            (Action::Open, Some(state)) => {
                cx.push(RecordsView { run: run.clone(), state, rows: None, asking: None, table: Table::default() })
            }
            (Action::Replay | Action::Dismiss, Some(state)) => act_on_run(action, run, vec![state], cx),
            _ => steer::act(action, run, cx),
        }
    }
}

/// The records that a run has in one state, down to each one's park.
struct RecordsView {
    /// The run as it was when its records were last asked for.
    run: RunSummary,
    state: RecordState,
    rows: Option<Vec<RecordRow>>,
    asking: Option<Task<Vec<RecordRow>>>,
    table: Table<String>,
}

impl RecordsView {
    /// The pipeline and the park of the record under the cursor.
    fn park(&self, scene: &Scene) -> Option<(PipelineId, Position)> {
        let pipeline = scene.pipelines.all().iter().find(|pipeline| pipeline.dlq_topic == self.run.dlq_topic)?.id;
        Some((pipeline, self.rows.as_ref()?.get(self.table.index)?.park?))
    }
}

impl View for RecordsView {
    fn title(&self) -> String {
        format!("Run {}: {}", clean(&self.run.id), self.state.label())
    }

    fn tick(&mut self, cx: &mut Cx) -> bool {
        if let Some(rows) = self.asking.as_ref().and_then(Task::poll) {
            (self.rows, self.asking) = (Some(rows.inspect_err(|error| cx.error(error)).unwrap_or_default()), None);
        }
        let run = cx.snapshot.replays.runs.iter().find(|run| run.id == self.run.id);
        let is_stale = |run: &&RunSummary| self.rows.is_none() || run.records != self.run.records;
        if let Some(run) = run.filter(is_stale).filter(|_| self.asking.is_none()) {
            (self.run, self.asking) = (run.clone(), Some(cx.app.replays.records(&run.id, &[self.state], MOST_LISTED)));
        }
        self.asking.is_some() && self.rows.is_none()
    }

    fn draw(&mut self, area: Rect, buf: &mut Buffer, scene: &Scene) {
        let theme = scene.theme;
        let inside = panel(area, buf, theme, self.title());
        let Some(rows) = &self.rows else { return notice(inside, buf, theme, "Reading…") };
        let (listed, all) = (rows.len() as u64, self.run.records[self.state]);
        let part = if listed < all { format!("{} of ", count(listed)) } else { String::new() };
        corner(area, buf, span!(theme.dim; "{part}{}", plural(all, "record")));
        let columns = [Column::fill("Origin", 1), Column::left("Parked", 20).when_wider(70), Column::fill("Why", 1)];
        let why = usize::from(rows.iter().any(|row| row.why.is_some()));
        let cells = |row: &RecordRow| {
            let parked = Line::styled(or_unknown(row.park, |park| text::time(park.timestamp)), theme.dim);
            let why = clean(row.why.as_deref().unwrap_or_default()).into_owned();
            vec![clean(&row.origin).into_owned().into(), parked, why.into()]
        };
        self.table.draw(inside, buf, theme, &columns[..2 + why], rows, |row| row.origin.clone(), cells);
        match rows.is_empty() {
            true if all > 0 => notice(inside, buf, theme, "A backfill counts its records, and lists only exceptions."),
            true => notice(inside, buf, theme, "No record is in this state now."),
            false => {}
        }
    }

    fn keys(&self, scene: &Scene) -> Vec<Hint> {
        let mut keys = Vec::new();
        if self.park(scene).is_some() {
            keys.push(Action::Open.labelled("record"));
            // What waits after a re-park is the new park, and these rows know only the old one.
            if self.state != RecordState::Reparked && self.run.leftovers().contains(&self.state) {
                keys.extend([Action::Replay.labelled("replay this one"), Action::Dismiss.labelled("dismiss this one")]);
            }
        }
        keys.extend(self.table.selected().map(|_| Action::Copy.labelled("copy origin")));
        keys
    }

    fn act(&mut self, action: Action, cx: &mut Cx) {
        match (action, self.park(cx)) {
            (Action::Copy, _) => self.table.selected().into_iter().for_each(|origin| cx.copy(clean(origin))),
            (Action::Open, Some((pipeline, park))) => RecordView::open(cx.pipelines.get(pipeline).dlq(), park, cx),
            (Action::Replay | Action::Dismiss, Some((pipeline, park))) => {
                act_on(action, Selection::at(pipeline, [park]), cx);
            }
            _ => _ = self.table.act(action),
        }
    }
}
