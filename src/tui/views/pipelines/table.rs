//! A row for each dead-letter topic under their total, in the Pipelines view and on the Overview.

use super::detail::why_empty;
use crate::app::{PipelineRow, PipelineSort, PipelinesReport};
use crate::parks::ParkFigures;
use crate::pipeline::PipelineId;
use crate::replay::LedgerHealth;
use crate::runtime::millis;
use crate::tui::prelude::*;
use crate::tui::views::parks::{discovery_notes, heading};

/// The total's key is `None`.
pub type PipelineCursor = Table<Option<PipelineId>>;

pub fn draw(
    table: &mut PipelineCursor,
    area: Rect,
    buf: &mut Buffer,
    scene: &Scene,
    report: &PipelinesReport,
    sort: PipelineSort,
) {
    let rows = Vec::from_iter([None].into_iter().chain(report.rows.iter().map(Some)));
    let key = |row: &Option<&PipelineRow>| row.map(|row| row.pipeline.id);
    let is_brief = !table.focused;
    let widths = PipelineWidths { is_brief, ..PipelineWidths::new(report, area.width) };
    let mut columns = columns(report, sort, &widths);
    if let [.., expires, ready] = &mut columns[..]
        && is_brief
    {
        // The Overview has room for these two only when they hold bad news.
        *expires = expires.clone().only_if(expires_soon(&report.total, scene));
        // The status row says so once if there is no ledger.
        let has_ledger = scene.snapshot.replays.ledger != LedgerHealth::Missing;
        *ready = ready.clone().only_if(has_ledger && report.rows.iter().any(|row| row.is_ready() == Some(false)));
    }
    table.draw(area, buf, scene.theme, &columns, &rows, key, |row| cells(*row, report, &widths, scene));
}

/// The inside of its panel on the Overview. Of more than fit, it shows those that need attention most.
pub fn overview(area: Rect, buf: &mut Buffer, scene: &Scene) {
    let (theme, all, sort) = (scene.theme, scene.pipelines.all(), PipelineSort::default());
    if all.is_empty() {
        return notice(area, buf, theme, &why_empty(scene));
    }
    let report = PipelinesReport::new(all.iter(), scene.snapshot, scene.config, sort);
    let note = discovery_notes(scene).into_iter().next();
    let [above, rest] = vertical![==u16::from(note.is_some()), *=1].areas(area);
    lines(above, buf, note);
    // The heading and the total take two rows.
    let is_cut = report.rows.len() + 2 > rest.height.into();
    let [list, below] = vertical![*=1, ==u16::from(is_cut && rest.height > 3)].areas(rest);
    let mut table = Table::plain();
    draw(&mut table, list, buf, scene, &report, sort);
    let hidden = (report.rows.len() + 1 - table.in_sight().len()) as u64;
    let more = format!("and {} more: press {}", count(hidden), scene.keys.name(Action::Pipelines));
    lines(below, buf, [Line::styled(more, theme.dim)]);
}

fn columns(report: &PipelinesReport, sort: PipelineSort, widths: &PipelineWidths) -> Vec<Column> {
    let title = |name: &str, own: PipelineSort| heading(name, own == sort, false);
    // The total is the longest figure of its column.
    let figure = |title: String, total: String| {
        let width = title.chars().count().max(total.chars().count());
        Column::right(title, width as u16)
    };
    let total = &report.total;
    vec![
        Column::left(title("pipeline", PipelineSort::Name), widths.name),
        Column::left("Preset", 19).when_wider(150),
        figure("Parks".into(), total.parks_text()).when_wider(110),
        figure(title("waiting", PipelineSort::Waiting), total.waiting_text()),
        figure("Held".into(), total.held_text()).only_if(total.has_held()),
        figure(title("/min", PipelineSort::Rate), total.rate_text()),
        Column::left(if widths.is_wide { "Last hour" } else { "Trend" }, widths.trend).when_wider(70),
        Column::fill("Top cause", 1).when_wider(60),
        Column::right(title("expires", PipelineSort::Expires), if widths.is_wide { 10 } else { 8 }).when_wider(50),
        figure(
            if widths.is_wide { "Can replay" } else { "Ready" }.into(),
            if widths.is_wide { report.ready_text() } else { String::new() },
        ),
    ]
}

struct PipelineWidths {
    is_wide: bool,
    /// On the Overview, which has no room to explain a guess.
    is_brief: bool,
    name: u16,
    trend: u16,
}

impl PipelineWidths {
    fn new(report: &PipelinesReport, table: u16) -> Self {
        let longest = report.rows.iter().map(|row| row.pipeline.name.len() + row.guess_mark().len()).max();
        let name = longest.unwrap_or(0).min(usize::from(table) * 2 / 7).max(9) as u16;
        Self { is_wide: table >= 100, is_brief: false, name, trend: if table >= 100 { 15 } else { 5 } }
    }
}

fn expires_soon(figures: &ParkFigures, scene: &Scene) -> bool {
    figures.expires.is_some_and(|at| at <= scene.now + millis(scene.config.alerts.expiring_within))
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
            let mark = if widths.is_brief { "" } else { row.guess_mark() };
            fit(name, widths.name - mark.len() as u16) + span!(theme.warn; mark)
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
        Line::styled(expiry, lit(expires_soon(figures, scene), theme.warn)),
        ready.into(),
    ]
}
