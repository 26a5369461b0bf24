//! The Pipelines view: one row for each dead-letter topic, under their total.

mod detail;

use super::parks::{ParksView, discovery_notes, heading};
use super::replays;
use crate::app::{PipelineRow, PipelineSort, PipelinesReport};
use crate::parks::{ParkFigures, Selection};
use crate::pipeline::{Pipeline, PipelineId};
use crate::runtime::millis;
use crate::tui::prelude::*;

const SORTS: [PipelineSort; 5] = {
    use PipelineSort::*;
    [Attention, Waiting, Rate, Expires, Name]
};

#[derive(Default)]
pub struct PipelinesView {
    /// The total's key is `None`.
    table: Table<Option<PipelineId>>,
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

    fn columns(&self, report: &PipelinesReport, widths: &PipelineWidths) -> Vec<Column> {
        let title = |name: &str, own: PipelineSort| heading(name, own == self.sort, false);
        // The total is the longest figure of its column.
        let figure = |title: String, total: String| {
            let width = title.chars().count().max(total.chars().count());
            Column::right(title, width as u16)
        };
        let total = &report.total;
        vec![
            Column::left(title("pipeline", PipelineSort::Name), widths.name),
            Column::left("Preset", 19).when_wider(150),
            figure("Parks".into(), total.parks_text()).when_wider(120),
            figure(title("waiting", PipelineSort::Waiting), total.waiting_text()),
            figure("Held".into(), total.held_text()).when_wider(if total.has_held() { 0 } else { u16::MAX }),
            figure(title("/min", PipelineSort::Rate), total.rate_text()),
            Column::left(if widths.is_wide { "Last hour" } else { "Trend" }, widths.trend).when_wider(70),
            Column::fill("Top cause", 1).when_wider(60),
            Column::right(title("expires", PipelineSort::Expires), if widths.is_wide { 10 } else { 8 }).when_wider(50),
            figure("Ready".into(), if widths.is_wide { report.ready_text() } else { String::new() }),
        ]
    }

    /// The search, and what discovery has to say.
    fn notes(&self, scene: &Scene, width: u16) -> Vec<Line<'static>> {
        let search = (self.is_narrowed() && !self.is_typing)
            .then(|| spans!["/ ", Span::styled(clean(self.search.value()).into_owned(), scene.theme.key)]);
        search.into_iter().chain(discovery_notes(scene)).map(|note| fit(note, width)).collect()
    }
}

struct PipelineWidths {
    is_wide: bool,
    name: u16,
    trend: u16,
}

impl PipelineWidths {
    fn new(report: &PipelinesReport, table: u16) -> Self {
        let longest = report.rows.iter().map(|row| row.pipeline.name.len() + row.guess_mark().len()).max();
        let name = longest.unwrap_or(0).min(usize::from(table) * 2 / 7).max(9) as u16;
        Self { is_wide: table >= 100, name, trend: if table >= 100 { 15 } else { 5 } }
    }
}

fn expiry_style(figures: &ParkFigures, scene: &Scene) -> Style {
    let soon = scene.now + millis(scene.config.alerts.expiring_within);
    if figures.expires.is_some_and(|at| at <= soon) { scene.theme.warn } else { scene.theme.dim }
}

/// The cells of a pipeline's row, or of the total's.
fn cells(
    row: Option<&PipelineRow>,
    report: &PipelinesReport,
    widths: &PipelineWidths,
    scene: &Scene,
) -> Vec<Line<'static>> {
    let (theme, figures) = (scene.theme, row.map_or(&report.total, |row| &row.figures));
    let name = match row {
        Some(row) => {
            let name = spans![span!(theme.info; clean(&row.pipeline.name))];
            fit(name, widths.name - row.guess_mark().len() as u16) + span!(theme.warn; row.guess_mark())
        }
        None => spans!["Total".bold()],
    };
    let is_down = row.is_some_and(|row| row.error().is_some());
    let caveat = row.and_then(|row| row.caveat(scene.now)).map(|caveat| match is_down {
        true => span!(theme.bad; "✗ {}", clean(&caveat)),
        false => span!(theme.warn; "{} {caveat} ", spinner(scene.now)),
    });
    let cause = figures.top_cause.iter().filter(|_| !is_down).map(|(reason, _)| span!(clean(reason)));
    let ready = match row.map(|row| (row.is_ready(), row.ready_text())) {
        Some((Some(true), _)) if scene.config.read_only => span!(theme.warn; "off"),
        Some((Some(is_ready), text)) => span!(if is_ready { theme.good } else { theme.bad }; text),
        Some((None, text)) => span!(theme.dim; text),
        None if widths.is_wide || report.rows.len() < 100 => span!(theme.dim; report.ready_text()),
        None => Span::default(),
    };
    let lit = |is_lit: bool, style| if is_lit { style } else { theme.dim };
    let minutes = figures.minutes.map(|parks| parks.map(|parks| parks as f64));
    // A narrow column has room for "in 6d" of "in 6d 23h".
    let expiry = figures.expiry_text(scene.now).split(' ').take(if widths.is_wide { 3 } else { 2 }).join(" ");
    let has_trend = figures.minutes.iter().any(|parks| *parks > Some(0));
    vec![
        name,
        Line::styled(row.map(|row| row.pipeline.preset.clone()).unwrap_or_default(), theme.dim),
        figures.parks_text().into(),
        Line::styled(figures.waiting_text(), lit(figures.open_parks() > 0 && !is_down, theme.accent)),
        Line::styled(figures.held_text(), lit(figures.has_held(), theme.info)),
        Line::styled(figures.rate_text(), lit(figures.minutes[59] > Some(0), theme.warn)),
        Line::styled(spark(&minutes, widths.trend, None), lit(has_trend, theme.accent)),
        caveat.into_iter().chain(cause).collect(),
        Line::styled(expiry, expiry_style(figures, scene)),
        ready.into(),
    ]
}

impl View for PipelinesView {
    fn title(&self) -> String {
        "Pipelines".into()
    }

    fn draw(&mut self, area: Rect, buf: &mut Buffer, scene: &Scene) {
        let (theme, all) = (scene.theme, scene.pipelines.all());
        let shown = all.iter().filter(|pipeline| self.matches(pipeline, scene));
        let report = PipelinesReport::new(shown, scene.snapshot, scene.config, self.sort);
        let about = if report.rows.is_empty() || area.height < 16 { 0 } else { (area.height / 4).clamp(7, 12) };
        let [top, bottom, field] = vertical![*=1, ==about, ==u16::from(self.is_typing)].areas(area);
        if self.is_typing {
            self.search.draw(field, buf, theme, " / ");
        }
        let inner = panel(top, buf, theme, "Pipelines");
        corner(top, buf, Line::styled(report.extent(), theme.dim));
        if all.is_empty() {
            self.table = Table::default();
            return notice(inner, buf, theme, &detail::why_empty(scene));
        }
        let notes = self.notes(scene, inner.width);
        let [above, inner] = vertical![==(notes.len() as u16).min(inner.height / 3), *=1].areas(inner);
        lines(above, buf, notes);
        if report.rows.is_empty() {
            self.table = Table::default();
            return notice(inner, buf, theme, "No pipeline matches.");
        }
        let rows = Vec::from_iter([None].into_iter().chain(report.rows.iter().map(Some)));
        let key = |row: &Option<&PipelineRow>| row.map(|row| row.pipeline.id);
        let widths = PipelineWidths::new(&report, inner.width);
        let columns = self.columns(&report, &widths);
        self.table.draw(inner, buf, theme, &columns, &rows, key, |row| cells(*row, &report, &widths, scene));
        if let Some(row) = self.table.pick(&rows, key).filter(|_| about > 0) {
            detail::draw(bottom, buf, scene, &report, *row);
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
