//! The first rollout's panel on the Overview.

use super::figures::{coverage, draw_share_chart, look, pods, verdict};
use super::harm;
use crate::rollout::verdict::Answer;
use crate::rollout::{Rollout, RolloutForm};
use crate::tui::prelude::*;

pub fn overview_title(scene: &Scene) -> String {
    scene.snapshot.rollouts(scene.config).first().map(Rollout::title).unwrap_or_default()
}

/// The inside of the Overview's panel. It follows the counter, or else the topic.
pub fn overview(area: Rect, buf: &mut Buffer, scene: &Scene) {
    let Some(&rollout) = scene.snapshot.rollouts(scene.config).first() else { return };
    let (theme, [new_word, old_word]) = (scene.theme, rollout.form.words());
    if rollout.form == RolloutForm::None {
        return lines(area, buf, harm::lines(scene, &rollout).iter().flat_map(|line| wrap(line, area.width)));
    }
    if let Some(problem) = rollout.problems().next() {
        return notice(area, buf, theme, &format!("No share: {}", clean(problem)));
    }
    let counter = rollout.metrics.map(|fleet| (&fleet.windows, pods(scene, &rollout)));
    let topic = rollout.wire().map(|wire| (&wire.windows, coverage(scene, &rollout)));
    let counter_first = counter.as_ref().is_some_and(|(windows, _)| windows[1].share.is_some());
    let Some(([minute, quarter, _], note)) = (if counter_first { counter } else { topic.or(counter) }) else {
        return notice(area, buf, theme, "Waiting for the topic or the metrics.");
    };
    let plot = if area.height >= 9 { (area.height - 5).min(area.height * 2 / 3) } else { 1 };
    let [first, plot, rest] = vertical![==1, ==plot, *=1].areas(area);

    let share = or_unknown(minute.share, text::share);
    let mut head = spans![span!(theme.accent; "{new_word:<7}"), span!(theme.accent.bold(); "{share:<6}")];
    let has_chart = plot.height >= Chart::LEAST_HEIGHT;
    let room = area.width.saturating_sub(13 + if has_chart { note.width() as u16 + 2 } else { 0 });
    head.extend(minute.share.into_iter().flat_map(|it| bar(it, room, theme.accent, theme)));
    // Until the longer window has something to show, the last minute says more.
    let window = if quarter.covered_seconds > 180.0 { quarter } else { minute };
    if has_chart {
        split_line(first, buf, head, note);
        draw_share_chart(plot, buf, scene, window, Line::default(), (&rollout, &[]));
    } else {
        lines(first, buf, [head]);
        let label = span!(theme.dim; "{:<7}", format!("{}m", window.minutes));
        let series = spark(&window.shares(), area.width.saturating_sub(9 + note.width() as u16), Some(1.0));
        split_line(plot, buf, spans![label, span!(theme.accent; series)], note);
    }

    let old = minute.describe_rate(minute.split.old);
    let mut figures = spans![span!(theme.warn; "{old_word:<7}"), span!("{old:<9}")];
    let is_team_id = rollout.form == RolloutForm::TeamId;
    if is_team_id {
        let mismatches = rollout.mismatches();
        let style = if mismatches > Some(0) { theme.bad } else { theme.text };
        figures.extend([span!(theme.dim; "mismatch "), span!(style; or_unknown(mismatches, text::count))]);
    }
    let harm =
        rollout.deploy.filter(|report| !is_team_id && report.deploy.is_some()).map(|it| harm::headline(theme, it));
    let beside = rollout.wire().filter(|_| counter_first && rest.height > 2).map(|wire| {
        let share = or_unknown(wire.windows[0].share, text::share);
        spans![span!(theme.dim; "topic  "), span!("{share:<9}"), coverage(scene, &rollout)]
    });
    let judged = rollout.verdict();
    let brief = brief_verdict(theme, &rollout, judged.answer);
    let evidence = verdict(theme, &judged).into_iter().skip(1).filter(|_| area.width >= 50);
    lines(
        rest,
        buf,
        [figures]
            .into_iter()
            .chain(beside.filter(|_| harm.is_none() || rest.height > 3))
            .chain([brief])
            .chain(harm)
            .chain(evidence),
    );
}

fn brief_verdict(theme: &Theme, rollout: &Rollout, answer: Answer) -> Line<'static> {
    let sender = rollout.wire().and_then(|wire| wire.senders.first()?.label());
    let is_named = rollout.form == RolloutForm::TeamId || rollout.spec.is_some_and(|spec| !spec.by.is_empty());
    let sender = sender.filter(|_| is_named).map(|sender| format!(": {}", clean(sender))).unwrap_or_default();
    let words = match (answer, rollout.form) {
        (Answer::StillNeeded, RolloutForm::TeamId) => format!("fallback still needed{sender}"),
        (Answer::CanGo, RolloutForm::TeamId) => "fallback can go".into(),
        (Answer::CannotJudge, RolloutForm::TeamId) => "fallback cannot be judged".into(),
        (Answer::StillNeeded, _) => format!("old form still in use{sender}"),
        (Answer::CanGo, _) => "everything has moved".into(),
        (Answer::CannotJudge, _) => "too early to call it done".into(),
    };
    Line::styled(words, look(theme, answer))
}
