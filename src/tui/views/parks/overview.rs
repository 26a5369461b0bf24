//! The Parks panel of the Overview, and the notes on how far the reading of parks has come.

use crate::parks::Unsettled;
use crate::pipeline::PipelineId;
use crate::tui::prelude::*;

/// A label, a bar and a share, in `width` cells.
pub fn progress(scene: &Scene, label: &str, (done, all): (u64, u64), width: u16) -> Line<'static> {
    let (theme, share) = (scene.theme, done as f64 / all.max(1) as f64);
    let label = format!("{} {label} {} ", spinner(scene.now), text::share(share));
    let room = width.saturating_sub(Line::raw(&label).width() as u16).min(30);
    [Span::styled(label, theme.warn)].into_iter().chain(bar(share, room, theme.accent, theme)).collect()
}

/// A line for each of the wanted pipelines whose parks are not all known.
pub fn reading_notes(scene: &Scene, wanted: impl Fn(PipelineId) -> bool, width: u16) -> Vec<Line<'static>> {
    let (theme, mut notes) = (scene.theme, Vec::new());
    for parks in scene.snapshot.parks.iter().filter(|parks| wanted(parks.id)) {
        let name = &parks.summary.pipeline;
        match (&parks.error, parks.summary.progress) {
            (Some(error), _) => {
                let age = parks.read_at.map(|at| format!(" as of {} ago", text::age(scene.now - at)));
                notes.push(Line::styled(format!("✗ {name}{}: {}", age.unwrap_or_default(), clean(error)), theme.bad));
            }
            (None, None) => notes.push(Line::styled(format!("{} {name}: connecting", spinner(scene.now)), theme.dim)),
            (None, Some((read, all))) if !parks.loaded || all - read > 1000 => {
                notes.push(progress(scene, &format!("reading {name}"), (read, all), width));
            }
            _ => {}
        }
        if parks.missed > 0 {
            let note = format!("▲ {name}: retention deleted {} before they were read", plural(parks.missed, "offset"));
            notes.push(Line::styled(note, theme.warn));
        }
    }
    notes
}

/// The inside of its panel on the Overview.
pub fn overview(area: Rect, buf: &mut Buffer, scene: &Scene) {
    let (theme, all) = (scene.theme, &scene.snapshot.parks);
    let summaries = || all.iter().map(|parks| &parks.summary);
    let mut text = reading_notes(scene, |_| true, area.width);
    if summaries().all(|summary| summary.progress.is_none()) {
        return lines(area, buf, text.iter().flat_map(|line| wrap(line, area.width)));
    }
    let total = summaries().map(|summary| summary.tally.count).sum();
    let unsettled: Option<Unsettled> = summaries().map(|summary| summary.unsettled()).sum();
    let [top, rest] = vertical![==1 + if area.height >= 9 { area.height / 3 } else { 0 }, *=1].areas(area);
    draw_head(top, buf, scene, total, unsettled);
    text.extend(reasons(scene, unsettled.is_some()));
    if text.is_empty() {
        return notice(rest, buf, theme, if total == 0 { "Nothing is parked." } else { "Nothing is waiting." });
    }
    lines(rest, buf, text);
}

/// The count and the rate, and the trend: as a chart below them if there is room.
fn draw_head(area: Rect, buf: &mut Buffer, scene: &Scene, total: u64, unsettled: Option<Unsettled>) {
    let (theme, all) = (scene.theme, &scene.snapshot.parks);
    let at_least = if all.iter().all(|parks| parks.loaded) { "" } else { "≥" };
    let figure =
        unsettled.map_or_else(|| format!("{at_least}{} parked", count(total)), |parks| format!("{at_least}{parks}"));
    let rate: Option<u64> = all.iter().map(|parks| parks.summary.per_minute().filter(|_| parks.is_current())).sum();
    let shown_rate = or_unknown(rate, |rate| format!("+{}", count(rate)));
    let mut head = spans![span!(theme.accent.bold(); figure), "  ", shown_rate, span!(theme.dim; "/min  ")];
    let minute = |at: usize| rate.map(|_| all.iter().map(|parks| f64::from(parks.summary.minutes[at])).sum());
    let minutes: Vec<_> = (0..60).map(minute).collect();
    let [top, bars] = vertical![==1, *=1].areas(area);
    if bars.is_empty() {
        let room = area.width.saturating_sub(head.width() as u16).min(30);
        head.push_span(Span::styled(spark(&minutes[45..], room, None), theme.accent));
        return lines(top, buf, [head]);
    }
    head.push_span(Span::styled(format!("{} in all", plural(total, "park")), theme.dim));
    split_line(top, buf, head, Line::styled("last hour", theme.dim));
    chart(bars, buf, &minutes, None, theme.accent);
}

/// The reasons of every pipeline, by their unsettled parks if those are known, and else by all their parks.
fn reasons<'a>(scene: &Scene<'a>, has_states: bool) -> Vec<Line<'a>> {
    let mut rows = Vec::new();
    for summary in scene.snapshot.parks.iter().map(|parks| &parks.summary) {
        for reason in &summary.reasons {
            let parks = reason.tally.unsettled().filter(|_| has_states).map_or(reason.tally.count, Unsettled::total);
            rows.extend((parks > 0).then_some((parks, &summary.pipeline, &reason.reason)));
        }
    }
    rows.sort_by_key(|row| std::cmp::Reverse(row.0));
    let digits = rows.first().map_or(0, |row| count(row.0).len());
    let names = scene.snapshot.parks.iter().map(|parks| parks.summary.pipeline.len()).max().unwrap_or(0);
    let row = |(parks, pipeline, reason): (u64, &String, &'a Arc<str>)| {
        let pipeline = if scene.snapshot.parks.len() > 1 { format!("{pipeline:names$} ") } else { String::new() };
        spans![format!("{:>digits$} ", count(parks)), Span::styled(pipeline, scene.theme.info), clean(reason)]
    };
    rows.into_iter().take(60).map(row).collect()
}
