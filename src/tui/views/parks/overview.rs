//! The Parks panel of the Overview, and the notes on how far the reading of parks has come.

use std::cmp::Reverse;

use crate::parks::{ParkFigures, PipelineParks, ReasonSummary};
use crate::pipeline::PipelineId;
use crate::tui::prelude::*;
use crate::tui::views::chart_marks;

/// How many pipelines get a note each.
const FEW: usize = 2;

/// A label, a bar and a share, in `width` cells.
pub fn progress(scene: &Scene, label: &str, (done, all): (u64, u64), width: u16) -> Line<'static> {
    let (theme, share) = (scene.theme, done as f64 / all.max(1) as f64);
    let label = format!("{} {label} {} ", spinner(scene.now), text::share(share));
    let room = width.saturating_sub(Line::raw(&label).width() as u16).min(30);
    [Span::styled(label, theme.warn)].into_iter().chain(bar(share, room, theme.accent, theme)).collect()
}

/// Notes on the wanted pipelines whose parks are not all known. Where many have a note of one kind, they share a line.
pub fn reading_notes(scene: &Scene, wanted: impl Fn(PipelineId) -> bool, width: u16) -> Vec<Line<'static>> {
    let (theme, mut notes) = (scene.theme, Vec::new());
    let all = || scene.snapshot.parks.iter().filter(|parks| wanted(parks.id));
    let topics = |some: &[&PipelineParks]| plural(some.len() as u64, "topic");
    let (down, up): (Vec<_>, Vec<_>) = all().partition(|parks| parks.error.is_some());
    let why = |parks: &PipelineParks| {
        let age = parks.read_at.filter(|_| parks.loaded).map(|at| format!(" as of {} ago", text::age(scene.now - at)));
        let error = clean(parks.error.as_deref().unwrap_or_default());
        format!("{}{}: {error}", parks.summary.pipeline, age.unwrap_or_default())
    };
    if down.len() > FEW {
        notes.push(Line::styled(format!("✗ {} cannot be read, such as {}", topics(&down), why(down[0])), theme.bad));
    } else {
        notes.extend(down.iter().map(|parks| Line::styled(format!("✗ {}", why(parks)), theme.bad)));
    }
    let is_behind = |parks: &&PipelineParks| parks.summary.progress.is_some_and(|(read, all)| all - read > 1000);
    let reading = Vec::from_iter(up.into_iter().filter(|parks| !parks.is_current() || is_behind(parks)));
    for some in reading.chunks(if reading.len() > FEW { reading.len() } else { 1 }) {
        let name = if let [one] = some { one.summary.pipeline.clone() } else { topics(some) };
        notes.push(
            match some.iter().filter_map(|parks| parks.summary.progress).reduce(|a, b| (a.0 + b.0, a.1 + b.1)) {
                Some(offsets) => progress(scene, &format!("reading {name}"), offsets, width),
                None => Line::styled(format!("{} {name}: connecting", spinner(scene.now)), theme.dim),
            },
        );
    }
    let late = Vec::from_iter(all().filter(|parks| parks.missed > 0));
    for some in late.chunks(if late.len() > FEW { late.len() } else { 1 }) {
        let name = if let [one] = some { one.summary.pipeline.clone() } else { topics(some) };
        let missed = plural(some.iter().map(|parks| parks.missed).sum(), "offset");
        notes.push(Line::styled(format!("▲ {name}: retention deleted {missed} before they were read"), theme.warn));
    }
    notes
}

/// How far discovery has come, until it has finished, and then what it did not examine.
pub fn discovery_notes(scene: &Scene) -> Vec<Line<'static>> {
    let (theme, Some(discovery)) = (scene.theme, &scene.snapshot.discovery) else { return Vec::new() };
    let headline = clean(&discovery.headline()).into_owned();
    let headline = match (&discovery.error, discovery.finished) {
        (Some(_), _) => Some(Line::styled(format!("✗ {headline}"), theme.bad)),
        (None, false) => Some(Line::styled(format!("{} {headline}", spinner(scene.now)), theme.dim)),
        (None, true) => None,
    };
    let caveats = discovery.caveats().into_iter().map(|it| Line::styled(format!("▲ {}", clean(&it)), theme.warn));
    headline.into_iter().chain(caveats).collect()
}

/// The foremost of those, or else that discovery found nothing.
pub fn discovery_note(scene: &Scene) -> Option<Line<'static>> {
    let discovery = scene.snapshot.discovery.as_ref()?;
    if !scene.pipelines.all().is_empty() || !discovery.finished || discovery.error.is_some() {
        return discovery_notes(scene).into_iter().next();
    }
    let (headline, key) = (discovery.headline(), scene.keys.name(Action::Pipelines));
    Some(Line::styled(format!("No dead-letter topic was found. {headline} Press {key} for more."), scene.theme.dim))
}

/// The inside of its panel on the Overview.
pub fn overview(area: Rect, buf: &mut Buffer, scene: &Scene) {
    let (theme, all) = (scene.theme, &scene.snapshot.parks);
    let mut text = reading_notes(scene, |_| true, area.width);
    text.extend(discovery_note(scene));
    if all.iter().all(|parks| parks.summary.progress.is_none()) {
        return lines(area, buf, text.iter().flat_map(|line| wrap(line, area.width)));
    }
    let has_more = scene.snapshot.is_discovering() || all.len() < scene.pipelines.all().len();
    let total = ParkFigures::of(all.iter().map(Some).chain(has_more.then_some(None)));
    let [top, rest] = vertical![==if area.height >= 9 { (area.height / 2).min(12) } else { 1 }, *=1].areas(area);
    draw_head(top, buf, scene, &total, |_| true);
    text.extend(reason_lines(scene, area, |_| true));
    if text.is_empty() && total.is_whole() {
        let words = if total.parks() == Some(0) { "Nothing is parked." } else { "Nothing is waiting." };
        return notice(rest, buf, theme, words);
    }
    lines(rest, buf, text);
}

/// The count and the rate, and the last hour: as a chart below them if there is room. `is_wanted` picks the pipelines
/// whose replays are marked.
pub fn draw_head(area: Rect, buf: &mut Buffer, scene: &Scene, total: &ParkFigures, is_wanted: impl Fn(&str) -> bool) {
    let theme = scene.theme;
    let figure = total.unsettled_text().unwrap_or_else(|| format!("{} parked", total.parks_text()));
    let rate = format!("{}{}", if total.per_minute().is_some() { "+" } else { "" }, total.rate_text());
    let mut caption = spans![span!(theme.accent.bold(); figure), "  ", rate, span!(theme.dim; "/min  ")];
    let values = &total.minutes.map(|parks| parks.map(|parks| parks as f64));
    if area.height < Chart::LEAST_HEIGHT {
        let room = area.width.saturating_sub(caption.width() as u16).min(30);
        caption.push_span(Span::styled(spark(&values[45..], room, None), theme.accent));
        return lines(area, buf, [caption]);
    }
    caption.push_span(span!(theme.dim; "{} in all", total.parks_in_words()));
    let (period, marks) = (scene.now - values.len() as Millis * 60_000..scene.now, chart_marks(scene, is_wanted));
    Chart { values, period, scale: ChartScale::Count, caption, marks }.draw(area, buf, theme, scene.now);
}

/// The reasons of the wanted pipelines that have the most parks which may need a replay.
pub fn reason_lines<'a>(scene: &Scene<'a>, area: Rect, is_wanted: impl Fn(&str) -> bool) -> Vec<Line<'a>> {
    let summaries = scene.snapshot.parks.iter().map(|parks| &parks.summary).filter(|it| is_wanted(&it.pipeline));
    let has_several = summaries.clone().count() > 1;
    let rows = summaries.flat_map(|it| it.reasons.iter().map(|reason| (reason.open_parks(), &it.pipeline, reason)));
    let rows = rows.filter(|row| row.0 > 0).enumerate();
    let rows = rows.k_smallest_by_key(area.height.into(), |(place, row)| (Reverse(row.0), *place));
    let rows = Vec::from_iter(rows.map(|(_, row)| row));
    let digits = rows.first().map_or(0, |row| count(row.0).len());
    let names = rows.iter().map(|row| row.1.len()).max().unwrap_or(0).min(usize::from(area.width / 3));
    let row = |(parks, pipeline, reason): (u64, &String, &'a ReasonSummary)| {
        let pipeline = fit(Line::raw(clean(pipeline)), names as u16).to_string();
        let pipeline = if has_several { format!("{pipeline:names$} ") } else { String::new() };
        spans![format!("{:>digits$} ", count(parks)), Span::styled(pipeline, scene.theme.info), clean(&reason.reason)]
    };
    rows.into_iter().map(row).collect()
}
