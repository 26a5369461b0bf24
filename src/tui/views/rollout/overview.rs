//! The first rollout's panel on the Overview.

use super::figures::{coverage, look, pods, verdict};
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
    let plot = if area.height >= 10 { area.height - 8 } else { 0 };
    let [first, plot, second, rest] = vertical![==1, ==plot, ==1, *=1].areas(area);

    let share = or_unknown(minute.share, text::share);
    let mut head = spans![span!(theme.dim; "{new_word:<7}"), span!(theme.accent.bold(); "{share:<6}")];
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

    let old = minute.describe_rate(minute.split.old);
    let mut figures = spans![span!(theme.dim; "{old_word:<7}"), span!("{old:<9}")];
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
