//! The records that a run has in one state, down to each one's park.

use crate::parks::Selection;
use crate::pipeline::PipelineId;
use crate::replay::{RecordRow, RecordState, RunSummary};
use crate::tui::prelude::*;
use crate::tui::views::RecordView;

const MOST_LISTED: usize = 10_000;

pub struct RecordsView {
    /// The run as it was when its records were last asked for.
    run: RunSummary,
    state: RecordState,
    rows: Option<Vec<RecordRow>>,
    asking: Option<Task<Vec<RecordRow>>>,
    table: Table<String>,
}

impl RecordsView {
    pub fn new(run: &RunSummary, state: RecordState) -> Self {
        Self { run: run.clone(), state, rows: None, asking: None, table: Table::default() }
    }

    /// The pipeline and the park of the record under the cursor.
    fn park(&self, scene: &Scene) -> Option<(PipelineId, Position)> {
        let pipeline = scene.pipelines.all().iter().find(|pipeline| pipeline.dlq_topic == self.run.dlq_topic)?.id;
        Some((pipeline, self.rows.as_ref()?.get(self.table.index())?.park?))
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
                super::act_on(action, Selection::at(pipeline, [park]), cx);
            }
            _ => _ = self.table.act(action),
        }
    }
}
