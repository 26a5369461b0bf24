//! The parks of one group.

use super::browser::{Browser, IndexAnswer, heading};
use super::excerpts::{Excerpts, ParkPlace};
use crate::filter::Field;
use crate::parks::{GroupKey, ParkRow, ParkRows, ParkState, Pick, Reach, RowSort, Search, Selection, Unsettled};
use crate::tui::prelude::*;
use crate::tui::views::{RecordView, own_word};

const SORTS: [RowSort; 7] = {
    use RowSort::*;
    [Time, State, Tenant, Event, Reason, Size, Position]
};

impl IndexAnswer for ParkRows {
    type Key = ParkPlace;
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
    browser: Browser<ParkRows>,
    excerpts: Excerpts,
    /// The park whose record there was room for beside the list, and that record.
    wanted_beside: Option<ParkPlace>,
    beside: Option<(ParkPlace, RecordView)>,
    /// Whether the rows in sight may change at the next draw.
    moved: bool,
}

impl ParkList {
    pub fn of(group: GroupKey, search: Option<Search>) -> Self {
        let mut browser = Browser::default();
        browser.selection.search = search.clone();
        browser.selection.pick = Pick::Groups(vec![group.clone()]);
        Self {
            group,
            inherited: search,
            browser,
            excerpts: Excerpts::default(),
            wanted_beside: None,
            beside: None,
            moved: true,
        }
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

    /// Keeps a preview up to date. The list of groups does the reading of records for a filter.
    pub fn refresh(&mut self, cx: &mut Cx) -> bool {
        self.browser.refresh(cx) | self.follow_rows(cx)
    }

    /// Reads what the last draw lacked, and says whether the next tick should come soon.
    fn follow_rows(&mut self, cx: &mut Cx) -> bool {
        if self.beside.as_ref().map(|(place, _)| *place) != self.wanted_beside {
            let open = |place: ParkPlace| (place, RecordView::new(cx.pipelines.get(place.0).dlq(), place.1, cx));
            self.beside = self.wanted_beside.map(open);
        }
        let is_loading = self.beside.as_mut().is_some_and(|(_, record)| record.tick(cx));
        // Which rows are in sight is known only after the draw that follows the first answer, or a key.
        let moved = self.browser.answer().is_some() && std::mem::take(&mut self.moved);
        self.excerpts.tick(cx) || is_loading || moved
    }

    fn draw_rows(&mut self, area: Rect, buf: &mut Buffer, scene: &Scene) {
        let Some(rows) = self.browser.answer() else { return };
        let is_today = |row: &ParkRow| (0..24 * 3_600_000).contains(&(scene.now - row.failed_at));
        let time = if area.width < 150 && rows.list.iter().all(is_today) { text::clock } else { text::time };
        let columns = if rows.list.is_empty() { Vec::new() } else { self.columns(&rows.list, time, scene) };
        let (browser, excerpts) = (&mut self.browser, &self.excerpts);
        let row = |row| cells(row, browser.marks.span(&key(row), scene.theme), time, excerpts, scene);
        browser.table.draw(area, buf, scene.theme, &columns, &rows.list, key, row);
        self.excerpts.in_sight = rows.list[browser.table.in_sight()].iter().map(key).collect();
    }

    fn columns(&self, rows: &[ParkRow], time: fn(Millis) -> String, scene: &Scene) -> Vec<Column> {
        let (sort, reversed) = self.browser.order;
        let title = |name: &str, own: RowSort| heading(name, own == sort, reversed);
        // The column that the rows are sorted by shows at any width.
        let from = |own: RowSort, width: u16| if own == sort { 0 } else { width };
        let word = |field, usual| own_word(self.group.pipelines().map(|id| scene.pipelines.get(id)), field, usual);
        let has = |field: fn(&ParkRow) -> &Option<Arc<str>>| rows.iter().any(|row| field(row).is_some());
        // The title of a reason's parks says nearly all of their error.
        let error = if self.group.by.is_reason() { 100 } else { 0 };
        vec![
            Column::left(title("failed", RowSort::Time), time(scene.now).len() as u16 + self.browser.marks.width()),
            Column::left(title("state", RowSort::State), 9),
            Column::fill("Pipeline", 2).only_if(self.group.pipelines().count() > 1),
            Column::fill(title(&word(Field::Tenant, "tenant"), RowSort::Tenant), 2).only_if(has(|row| &row.tenant)),
            Column::fill(title(&word(Field::Event, "event"), RowSort::Event), 2)
                .when_wider(from(RowSort::Event, 110))
                .only_if(has(|row| &row.event)),
            Column::fill("Key", 2).only_if(self.excerpts.have_keys()),
            Column::fill(title("error", RowSort::Reason), 3).when_wider(from(RowSort::Reason, error)),
            Column::fill("Payload", 4),
            Column::right(title("size", RowSort::Size), 9).when_wider(from(RowSort::Size, 150)),
            Column::right(
                title("offset", RowSort::Position),
                rows.iter().take(500).map(|row| row.position.to_string().len() as u16).fold(7, u16::max),
            )
            .when_wider(from(RowSort::Position, 70)),
        ]
    }
}

fn key(row: &ParkRow) -> ParkPlace {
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

fn cells<'a>(
    row: &'a ParkRow,
    mark: Span<'a>,
    time: fn(Millis) -> String,
    excerpts: &'a Excerpts,
    scene: &Scene,
) -> Vec<Line<'a>> {
    let (theme, excerpt) = (scene.theme, excerpts.get(&key(row)));
    let name = |name: &'a Option<Arc<str>>| Line::raw(clean(name.as_deref().unwrap_or(text::UNKNOWN)));
    let hazard = if row.hazard.is_some() && row.state == Some(ParkState::Waiting) { " ▲" } else { "" };
    vec![
        spans![mark, time(row.failed_at)],
        spans![state_span(row.state, theme), Span::styled(hazard, theme.warn)],
        Line::styled(scene.pipelines.get(row.pipeline).name.clone(), theme.info),
        name(&row.tenant),
        name(&row.event),
        excerpt.map_or("", |it| it.key.as_deref().unwrap_or("(null)")).into(),
        excerpt
            .filter(|it| !it.error.is_empty())
            .map_or_else(|| clean(&row.reason), |it| it.error.as_str().into())
            .into(),
        Line::styled(excerpt.map_or("…", |it| &it.payload), theme.dim),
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
        let [list, detail] = list_and_detail(area, 62, 0);
        let inner = self.browser.frame(list, buf, scene, title);
        self.draw_rows(inner, buf, scene);
        self.wanted_beside = self.browser.table.selected().copied().filter(|_| !detail.is_empty());
        match &mut self.beside {
            Some((place, record)) if Some(*place) == self.wanted_beside => record.preview(detail, buf, scene),
            _ => drop(panel(detail, buf, scene.theme, "")),
        }
    }

    fn keys(&self, scene: &Scene) -> Vec<Hint> {
        self.browser.keys(scene, [])
    }

    fn act(&mut self, action: Action, cx: &mut Cx) {
        let (sort, reversed) = self.browser.order;
        self.moved = true;
        self.excerpts.hurry();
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
        self.browser.tick(cx) | self.follow_rows(cx)
    }

    fn typing(&self) -> bool {
        self.browser.bar.is_open()
    }

    fn input(&mut self, event: &Event, _: &mut Cx) {
        self.browser.input(event);
    }
}
