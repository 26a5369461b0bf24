//! The parks of one group.

use super::browser::{Browser, IndexAnswer, heading};
use crate::parks::{GroupKey, ParkRow, ParkRows, ParkState, Pick, Reach, RowSort, Search, Selection, Unsettled};
use crate::pipeline::PipelineId;
use crate::tui::prelude::*;
use crate::tui::views::RecordView;

const SORTS: [RowSort; 7] = {
    use RowSort::*;
    [Time, State, Tenant, Event, Reason, Size, Position]
};

impl IndexAnswer for ParkRows {
    type Key = (PipelineId, Position);
    type Order = (RowSort, bool);

    fn ask(cx: &Cx, selection: Selection, order: Self::Order, most: usize) -> Task<(Self, Selection)> {
        cx.app.parks.rows(selection, order, most)
    }

    fn pick(keys: Vec<Self::Key>) -> Pick {
        Pick::Parks(keys.into_iter().collect())
    }

    fn extent(&self) -> (usize, u64) {
        (self.list.len(), self.tally.count)
    }

    fn counts(&self) -> (u64, Option<Unsettled>, &Reach) {
        (self.tally.count, self.tally.unsettled(), &self.reach)
    }
}

pub struct ParkList {
    group: GroupKey,
    /// The filter of the view below, which Esc leaves in place.
    inherited: Option<Search>,
    pub browser: Browser<ParkRows>,
}

impl ParkList {
    pub fn of(group: GroupKey, search: Option<Search>) -> Self {
        let mut browser = Browser::default();
        browser.selection.search = search.clone();
        browser.selection.pick = Pick::Groups(vec![group.clone()]);
        Self { group, inherited: search, browser }
    }

    pub fn is_of(&self, group: &GroupKey, search: Option<&Search>) -> bool {
        self.group == *group && self.inherited.as_ref() == search
    }

    /// Draws the rows alone, without a cursor, under the list of groups.
    pub fn preview(&mut self, area: Rect, buf: &mut Buffer, scene: &Scene) {
        self.browser.table.focused = false;
        self.browser.table.act(Action::Top);
        self.draw_rows(panel(area, buf, scene.theme, "Its newest parks"), buf, scene);
    }

    fn draw_rows(&mut self, area: Rect, buf: &mut Buffer, scene: &Scene) {
        let Some(rows) = self.browser.answer() else { return };
        let (columns, browser) = (if rows.list.is_empty() { Vec::new() } else { self.columns() }, &mut self.browser);
        let row = |row| cells(row, browser.marks.span(&key(row), scene.theme), scene);
        browser.table.draw(area, buf, scene.theme, &columns, &rows.list, key, row);
    }

    fn columns(&self) -> Vec<Column> {
        let (sort, reversed) = self.browser.order;
        let title = |name: &str, own: RowSort| heading(name, own == sort, reversed);
        let from = |own: RowSort, width: u16| if own == sort { 0 } else { width };
        // The parks of one reason need no column for it, which leaves room for the event.
        let (event, reason) = if self.group.by.is_reason() { (0, u16::MAX) } else { (100, 0) };
        vec![
            Column::left(title("failed", RowSort::Time), 22),
            Column::left(title("state", RowSort::State), 9),
            Column::fill("Pipeline", 1).when_wider(if self.group.pipelines().count() > 1 { 0 } else { u16::MAX }),
            Column::fill(title("tenant", RowSort::Tenant), 1),
            Column::fill(title("event", RowSort::Event), 1).when_wider(from(RowSort::Event, event)),
            Column::fill(title("reason", RowSort::Reason), 2).when_wider(from(RowSort::Reason, reason)),
            Column::right(title("size", RowSort::Size), 9).when_wider(from(RowSort::Size, 90)),
            Column::right(title("offset", RowSort::Position), 11).when_wider(from(RowSort::Position, 70)),
        ]
    }
}

fn key(row: &ParkRow) -> (PipelineId, Position) {
    (row.pipeline, row.position)
}

fn state_span(state: Option<ParkState>, theme: &Theme) -> Span<'static> {
    let style = match state {
        Some(ParkState::Waiting) => theme.accent,
        Some(ParkState::Held) => theme.info,
        Some(ParkState::Replayed) => theme.good,
        Some(ParkState::Unknown) => theme.warn,
        Some(ParkState::Dismissed) | None => theme.dim,
    };
    Span::styled(state.map_or(text::UNKNOWN, ParkState::name), style)
}

fn cells<'a>(row: &'a ParkRow, mark: Span<'a>, scene: &Scene) -> Vec<Line<'a>> {
    let theme = scene.theme;
    let name = |name: &'a Option<Arc<str>>| Line::raw(clean(name.as_deref().unwrap_or(text::UNKNOWN)));
    let hazard = if row.hazard.is_some() && row.state == Some(ParkState::Waiting) { " ▲" } else { "" };
    vec![
        spans![mark, text::time(row.failed_at)],
        spans![state_span(row.state, theme), Span::styled(hazard, theme.warn)],
        Line::styled(scene.pipelines.get(row.pipeline).name.clone(), theme.info),
        name(&row.tenant),
        name(&row.event),
        clean(&row.reason).into(),
        Line::styled(bytesize::ByteSize(row.size.into()).to_string(), theme.dim),
        Line::styled(row.position.to_string(), theme.dim),
    ]
}

impl View for ParkList {
    fn title(&self) -> String {
        "Parks of a group".into()
    }

    fn draw(&mut self, area: Rect, buf: &mut Buffer, scene: &Scene) {
        let area = self.browser.bar.draw(area, buf, scene.theme);
        let place = match self.group.pipelines().exactly_one() {
            Ok(pipeline) => scene.pipelines.get(pipeline).name.clone(),
            Err(several) => plural(several.count() as u64, "pipeline"),
        };
        let title = format!("{place} › {}", clean(&self.group.label));
        let inner = self.browser.frame(area, buf, scene, title);
        self.draw_rows(inner, buf, scene);
    }

    fn keys(&self, scene: &Scene) -> Vec<Hint> {
        self.browser.keys(scene, [])
    }

    fn act(&mut self, action: Action, cx: &mut Cx) {
        let (sort, reversed) = self.browser.order;
        match (action, self.browser.table.selected()) {
            (Action::Open, Some(&(pipeline, at))) => RecordView::open(cx.pipelines.get(pipeline).dlq(), at, cx),
            (Action::Sort, _) => self.browser.sort((next_after(sort, &SORTS), false)),
            (Action::Reverse, _) => self.browser.sort((sort, !reversed)),
            _ => self.browser.act(action, cx),
        }
    }

    fn back(&mut self, cx: &mut Cx) -> bool {
        self.browser.back(self.inherited.as_ref(), cx)
    }

    fn tick(&mut self, cx: &mut Cx) -> bool {
        self.browser.tick(cx)
    }

    fn typing(&self) -> bool {
        self.browser.bar.is_open()
    }

    fn input(&mut self, event: &Event, _: &mut Cx) {
        self.browser.input(event);
    }
}
