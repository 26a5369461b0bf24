//! The rollout's figures: the verdict, the effect on the consumer, the shares over time, and the Overview's panel.

use crate::rollout::Rollout;
use crate::rollout::pod::PodState;
use crate::rollout::share::Window;
use crate::rollout::verdict::{Answer, Verdict};
use crate::tui::prelude::*;

const TWO_COLUMNS: u16 = 70;
/// Room for `15m  97.4% `.
const LABEL: u16 = 11;
/// The rows that three sparklines, the restarts and the rates take.
const FIGURES: u16 = 5;

fn look(theme: &Theme, answer: Answer) -> Style {
    match answer {
        Answer::CanGo => theme.good,
        Answer::StillNeeded => theme.warn,
        Answer::CannotJudge => theme.info,
    }
}

pub fn verdict(theme: &Theme, verdict: &Verdict) -> Vec<Line<'static>> {
    let answer = span!(look(theme, verdict.answer).bold(); "{}", verdict.answer.text());
    let evidence = verdict.evidence.iter().map(|evidence| {
        let sign = span!(look(theme, evidence.points_to); "{}  ", evidence.points_to.sign());
        spans![sign, span!(clean(&evidence.text).into_owned())]
    });
    std::iter::once(spans![answer, span!(theme.dim; "  {}", verdict.period())]).chain(evidence).collect()
}

/// Batch time and parse parks before and after, then what the consumer failed on.
pub fn impact(theme: &Theme, rollout: &Rollout) -> Vec<Line<'static>> {
    let Some(fleet) = rollout.scraped() else {
        return vec![Line::styled("These figures come from the pods' metrics.", theme.dim)];
    };
    let mut rows =
        vec![Line::styled(format!("{:24}{:>16}{:>16}", "", "before (body)", "after (header)"), theme.heading)];
    for (label, before, after) in fleet.impact() {
        rows.push(spans![span!(theme.dim; "{label:<24}"), span!("{before:>16}{after:>16}")]);
    }
    for (count, failure) in fleet.failures() {
        rows.push(spans![span!(theme.warn; "{:>8}  ", text::count(count)), span!(clean(&failure).into_owned())]);
    }
    rows
}

/// `11/12 pods`, or the age of the figures once no pod answers.
fn pods(scene: &Scene, rollout: &Rollout) -> Span<'static> {
    let Some(fleet) = rollout.metrics else { return Span::default() };
    let (reporting, size) = (fleet.count(PodState::Reporting), fleet.size());
    match fleet.as_of {
        Some(at) if fleet.is_stale() => Span::styled(format!("{} old", text::age(scene.now - at)), scene.theme.bad),
        _ if size == 0 => Span::default(),
        _ => span!(if reporting == size { scene.theme.dim } else { scene.theme.warn }; "{reporting}/{size} pods"),
    }
}

fn coverage(scene: &Scene, rollout: &Rollout) -> Span<'static> {
    if let Some(silence) = rollout.topic.and_then(|topic| topic.stale_for(scene.now)) {
        return Span::styled(format!("{} old", text::age(silence)), scene.theme.bad);
    }
    let is_whole = rollout.topic.is_some_and(|topic| topic.coverage.overall().fraction == 1.0);
    Span::styled(rollout.coverage_text(), if is_whole { scene.theme.dim } else { scene.theme.warn })
}

/// The inside of the Overview's panel. It follows the counter, or else the topic.
pub fn overview(area: Rect, buf: &mut Buffer, scene: &Scene) {
    let (theme, rollout) = (scene.theme, scene.snapshot.rollout(scene.config));
    let counter = rollout.metrics.map(|fleet| (&fleet.windows, pods(scene, &rollout)));
    let topic = rollout.wire().map(|wire| (&wire.windows, coverage(scene, &rollout)));
    let counter_first = counter.as_ref().is_some_and(|(windows, _)| windows[1].share.is_some());
    let Some(([minute, quarter, _], note)) = (if counter_first { counter } else { topic.or(counter) }) else {
        return notice(area, buf, theme, "Waiting for the topic or the metrics.");
    };
    let plot = if area.height >= 10 { area.height - 8 } else { 0 };
    let [first, plot, second, rest] = vertical![==1, ==plot, ==1, *=1].areas(area);

    let share = or_unknown(minute.share, text::share);
    let mut head = spans![span!(theme.dim; "header "), span!(theme.accent.bold(); "{share:<6}")];
    head.extend(minute.share.into_iter().flat_map(|it| bar(it, area.width.saturating_sub(13), theme.accent, theme)));
    lines(first, buf, [head]);
    // Until the longer window has something to show, the last minute says more.
    let window = if quarter.covered_seconds > 180.0 { quarter } else { minute };
    let label = span!(theme.dim; "{:<7}", format!("{}m", window.minutes));
    if plot.is_empty() {
        let series = spark(&window.shares(), area.width.saturating_sub(9 + note.width() as u16), Some(1.0));
        split_line(second, buf, spans![label, span!(theme.accent; series)], note);
    } else {
        chart(plot, buf, &window.shares(), Some(1.0), theme.accent);
        split_line(second, buf, spans![span!(theme.dim; "last "), label], note);
    }

    let body = minute.describe_rate(minute.split.body);
    let mismatches = rollout.mismatches();
    let style = if mismatches > Some(0) { theme.bad } else { theme.text };
    let mismatches = span!(style; or_unknown(mismatches, text::count));
    let figures = spans![span!(theme.dim; "body   "), span!("{body:<9}"), span!(theme.dim; "mismatch "), mismatches];
    let beside = rollout.wire().filter(|_| counter_first && rest.height > 2).map(|wire| {
        let share = or_unknown(wire.windows[0].share, text::share);
        spans![span!(theme.dim; "topic  "), span!("{share:<9}"), coverage(scene, &rollout)]
    });
    let judged = rollout.verdict();
    let brief = brief_verdict(theme, &rollout, judged.answer);
    let evidence = verdict(theme, &judged).into_iter().skip(1).filter(|_| area.width >= 50);
    lines(rest, buf, [figures].into_iter().chain(beside).chain([brief]).chain(evidence));
}

fn brief_verdict(theme: &Theme, rollout: &Rollout, answer: Answer) -> Line<'static> {
    let event = rollout.wire().and_then(|wire| wire.senders.first()?.event.as_deref());
    let words = match (answer, event) {
        (Answer::StillNeeded, Some(event)) => format!("fallback still needed: {}", clean(event)),
        (Answer::StillNeeded, None) => "fallback still needed".into(),
        (Answer::CanGo, _) => "fallback can go".into(),
        (Answer::CannotJudge, _) => "fallback cannot be judged".into(),
    };
    Line::styled(words, look(theme, answer))
}

/// Header against body over time: the consumer's counter beside the topic.
pub fn draw_shares(area: Rect, buf: &mut Buffer, scene: &Scene, rollout: &Rollout, window: usize) {
    let widths = match rollout.metrics {
        _ if area.width >= TWO_COLUMNS => horizontal![*=1, *=1],
        Some(_) => horizontal![*=1, ==0],
        None => horizontal![==0, *=1],
    };
    let ([left, right], theme) = (widths.areas(area), scene.theme);
    let inside = panel(left, buf, theme, "Counter");
    corner(left, buf, pods(scene, rollout));
    match rollout.scraped() {
        Some(fleet) => draw_source(inside, buf, theme, &fleet.windows, &fleet.restarts, window),
        None => notice(inside, buf, theme, &rollout.why_no_metrics()),
    }
    let inside = panel(right, buf, theme, "Topic");
    corner(right, buf, coverage(scene, rollout));
    match rollout.wire() {
        Some(wire) => draw_source(inside, buf, theme, &wire.windows, &[], window),
        None => notice(inside, buf, theme, "The topic is not being read."),
    }
}

fn draw_source(area: Rect, buf: &mut Buffer, theme: &Theme, windows: &[Window; 3], restarts: &[Millis], chosen: usize) {
    let (window, width) = (&windows[chosen], area.width.saturating_sub(LABEL));
    let tall = if area.height >= FIGURES + 4 { area.height - FIGURES } else { 0 };
    let [plot, figures] = vertical![==tall, *=1].areas(area);
    let row = |(index, window): (usize, &Window)| {
        let (pointer, style) = if index == chosen { ("▸", theme.key) } else { (" ", theme.dim) };
        let share = or_unknown(window.share, text::share);
        let series = spark(&window.shares(), width, Some(1.0));
        let label = span!(style; "{pointer}{:<3}", format!("{}m", window.minutes));
        spans![label, span!("{share:>6} "), span!(theme.accent; series)]
    };
    let mut rows: Vec<_> = windows.iter().enumerate().map(row).collect();
    rows.insert(if tall > 0 { 0 } else { chosen + 1 }, restart_marks(theme, restarts, window, width));
    if restarts.is_empty() && tall == 0 {
        rows[chosen + 1..].rotate_left(1);
    }
    rows.push(rates(theme, window));
    lines(figures, buf, rows);
    if tall > 0 {
        let [axis, plot] = horizontal![==LABEL, *=1].areas(plot);
        chart(plot, buf, &window.shares(), Some(1.0), theme.accent);
        let label = |row| match row {
            0 => "100% ┤".into(),
            _ if row == tall - 1 => "0% ┤".into(),
            _ if row == tall / 2 => format!("last {}m │", window.minutes),
            _ => "│".into(),
        };
        lines(axis, buf, (0..tall).map(|row| Line::styled(label(row), theme.dim).right_aligned()));
    }
}

/// A mark under each column of the window in which a pod started.
fn restart_marks(theme: &Theme, restarts: &[Millis], window: &Window, width: u16) -> Line<'static> {
    let mut marks = vec![' '; usize::from(width)];
    for at in restarts.iter().filter(|&&at| at >= window.start()) {
        let column = (at - window.start()) * Millis::from(width) / (window.end - window.start());
        if let Some(mark) = marks.get_mut((column as usize).min(usize::from(width).saturating_sub(1))) {
            *mark = '▴';
        }
    }
    let label = if marks.contains(&'▴') { "restarts" } else { "" };
    spans![span!(theme.dim; "{label:>10} "), span!(theme.info; String::from_iter(marks))]
}

fn rates(theme: &Theme, window: &Window) -> Line<'static> {
    let rate = |count| window.describe_rate(count);
    let body = if window.split.body > 0.0 { theme.warn } else { theme.text };
    let (header, body) = (span!(rate(window.split.header)), span!(body; rate(window.split.body)));
    spans![span!(theme.dim; "header "), header, span!(theme.dim; "  body "), body]
}
