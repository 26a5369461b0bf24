//! The Pipelines view: one row for each dead-letter topic, under their total.

mod detail;
mod table;

use self::table::PipelineCursor;
use super::parks::{ParksView, discovery_notes};
use super::replays;
use crate::app::{PipelineSort, PipelinesReport};
use crate::parks::Selection;
use crate::pipeline::Pipeline;
use crate::tui::prelude::*;

pub use table::overview;

const SORTS: [PipelineSort; 5] = {
    use PipelineSort::*;
    [Attention, Waiting, Rate, Expires, Name]
};

#[derive(Default)]
pub struct PipelinesView {
    table: PipelineCursor,
    sort: PipelineSort,
    /// Words that every row must have.
    search: Prompt,
    is_typing: bool,
}

impl PipelinesView {
    fn is_narrowed(&self) -> bool {
        !self.search.value().trim().is_empty()
    }

    /// Looks in its names, its preset and the reasons of its parks.
    fn matches(&self, pipeline: &Pipeline, scene: &Scene) -> bool {
        let has = |word: &str| {
            let word = word.to_lowercase();
            let reasons = scene.snapshot.parks.get(pipeline.id.0).into_iter().flat_map(|it| &it.summary.reasons);
            let names = [&*pipeline.name, &pipeline.dlq_topic, &pipeline.preset].into_iter();
            let mut texts =
                names.chain(pipeline.origins()).chain(pipeline.groups()).chain(reasons.map(|it| &*it.reason));
            texts.any(|text| text.to_lowercase().contains(&word))
        };
        self.search.value().split_whitespace().all(has)
    }

    /// The parks of the row under the cursor.
    fn selection(&self, scene: &Scene) -> Option<Selection> {
        let pipeline = *self.table.selected()?;
        let all = scene.pipelines.all();
        let matching = || all.iter().filter(|it| self.matches(it, scene)).map(|it| it.id).collect();
        let among = (pipeline.is_none() && self.is_narrowed()).then(matching);
        Some(Selection { pipeline, among, ..Selection::default() })
    }

    /// The search, and what discovery has to say.
    fn notes(&self, scene: &Scene, width: u16) -> Vec<Line<'static>> {
        let search = (self.is_narrowed() && !self.is_typing)
            .then(|| spans!["/ ", Span::styled(clean(self.search.value()).into_owned(), scene.theme.key)]);
        search.into_iter().chain(discovery_notes(scene)).map(|note| fit(note, width)).collect()
    }
}

impl View for PipelinesView {
    fn title(&self) -> String {
        "Pipelines".into()
    }

    fn draw(&mut self, area: Rect, buf: &mut Buffer, scene: &Scene) {
        let (theme, all) = (scene.theme, scene.pipelines.all());
        let shown = all.iter().filter(|pipeline| self.matches(pipeline, scene));
        let report = PipelinesReport::new(shown, scene.snapshot, scene.config, self.sort);
        let [area, field] = vertical![*=1, ==u16::from(self.is_typing)].areas(area);
        let notes = self.notes(scene, area.width.saturating_sub(4));
        // The borders, the heading and the total take four rows.
        let needed = u16::try_from(report.rows.len() + notes.len() + 4).unwrap_or(u16::MAX);
        let [top, beside] = match needed {
            _ if report.rows.is_empty() || area.height < 16 => [area, Rect::ZERO],
            _ if needed <= area.height / 2 => vertical![==needed, *=1].areas(area),
            _ => list_and_detail(area, 60, (area.height / 4).clamp(7, 12)),
        };
        if self.is_typing {
            self.search.draw(field, buf, theme, " / ");
        }
        let inner = panel(top, buf, theme, "Pipelines");
        corner(top, buf, Line::styled(report.extent(), theme.dim));
        if all.is_empty() {
            self.table = Table::default();
            return notice(inner, buf, theme, &detail::why_empty(scene));
        }
        let [above, inner] = vertical![==(notes.len() as u16).min(inner.height / 3), *=1].areas(inner);
        lines(above, buf, notes);
        if report.rows.is_empty() {
            self.table = Table::default();
            return notice(inner, buf, theme, "No pipeline matches.");
        }
        table::draw(&mut self.table, inner, buf, scene, &report, self.sort);
        if let Some(id) = self.table.selected().filter(|_| !beside.is_empty()) {
            detail::draw(beside, buf, scene, &report, report.rows.iter().find(|row| Some(row.pipeline.id) == *id));
        }
    }

    fn keys(&self, scene: &Scene) -> Vec<Hint> {
        let replay = match self.table.selected() {
            _ if scene.pipelines.all().is_empty() => return Vec::new(),
            Some(None) => Action::Replay.labelled("replay all"),
            _ => Action::Replay.hint(),
        };
        vec![Action::Open.labelled("parks"), replay, Action::Filter.hint(), Action::Details.hint(), Action::Sort.hint()]
    }

    fn act(&mut self, action: Action, cx: &mut Cx) {
        match (action, self.selection(cx)) {
            (Action::Open, Some(selection)) => cx.push(ParksView::of(selection)),
            (Action::Replay, Some(selection)) => replays::act_on(action, selection, cx),
            (Action::Details, Some(selection)) => cx.push(detail::PipelineDetails::of(selection)),
            (Action::Filter, _) => self.is_typing = true,
            (Action::Sort, _) => self.sort = next_after(self.sort, &SORTS),
            _ => drop(self.table.act(action)),
        }
    }

    fn back(&mut self, _: &mut Cx) -> bool {
        !std::mem::take(&mut self.search).value().is_empty()
    }

    fn typing(&self) -> bool {
        self.is_typing
    }

    fn input(&mut self, event: &Event, _: &mut Cx) {
        match self.search.handle(event) {
            Typed::Submit => self.is_typing = false,
            Typed::Cancel => (self.is_typing, self.search) = (false, Prompt::default()),
            Typed::Up => drop(self.table.act(Action::Up)),
            Typed::Down => drop(self.table.act(Action::Down)),
            _ => {}
        }
    }
}
