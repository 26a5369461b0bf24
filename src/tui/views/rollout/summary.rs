//! The rollout in a few lines: the verdict, the effect on the consumer, and the Overview's panel.

use crate::rollout::Rollout;
use crate::rollout::pod::PodState;
use crate::rollout::verdict::{Answer, Verdict};
use crate::tui::prelude::*;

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
pub fn pods(scene: &Scene, rollout: &Rollout) -> Span<'static> {
    let Some(fleet) = rollout.metrics else { return Span::default() };
    let (reporting, size) = (fleet.count(PodState::Reporting), fleet.size());
    match fleet.as_of {
        Some(at) if fleet.is_stale() => Span::styled(format!("{} old", text::age(scene.now - at)), scene.theme.bad),
        _ if size == 0 => Span::default(),
        _ => span!(if reporting == size { scene.theme.dim } else { scene.theme.warn }; "{reporting}/{size} pods"),
    }
}

pub fn coverage(scene: &Scene, rollout: &Rollout) -> Span<'static> {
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
