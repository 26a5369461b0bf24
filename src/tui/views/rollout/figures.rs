//! The rollout's figures: the verdict, the effect on the consumer, and the shares over time.

use super::harm;
use crate::rollout::pod::PodState;
use crate::rollout::share::Window;
use crate::rollout::verdict::{Answer, Verdict};
use crate::rollout::{Rollout, RolloutForm};
use crate::tui::prelude::*;
use crate::tui::views::rollout_marks;

const TWO_COLUMNS: u16 = 70;
/// Room for `15m  97.4% `.
const LABEL: u16 = 11;
/// One for each window.
const SPARKLINES: u16 = 3;

pub fn look(theme: &Theme, answer: Answer) -> Style {
    match answer {
        Answer::CanGo => theme.good,
        Answer::StillNeeded => theme.warn,
        Answer::CannotJudge => theme.info,
    }
}

pub fn verdict(theme: &Theme, verdict: &Verdict) -> Vec<Line<'static>> {
    let answer = span!(look(theme, verdict.answer).bold(); "{}", verdict.text);
    let evidence = verdict.evidence.iter().map(|evidence| {
        let sign = span!(look(theme, evidence.points_to); "{}  ", evidence.points_to.sign());
        spans![sign, span!(clean(&evidence.text).into_owned())]
    });
    std::iter::once(spans![answer, span!(theme.dim; "  {}", verdict.period())]).chain(evidence).collect()
}

/// Whether the deploy hurt. For the team id, first batch time and parse parks, and what the consumer failed on.
pub fn impact(scene: &Scene, rollout: &Rollout) -> Vec<Line<'static>> {
    if rollout.form != RolloutForm::TeamId {
        return harm::lines(scene, rollout);
    }
    let has_deploy = rollout.deploy.is_some_and(|report| report.deploy.is_some() || !report.signals.is_empty());
    let general = [Line::default()].into_iter().chain(harm::lines(scene, rollout)).filter(|_| has_deploy);
    team_id_impact(scene.theme, rollout).into_iter().chain(general).collect()
}

fn team_id_impact(theme: &Theme, rollout: &Rollout) -> Vec<Line<'static>> {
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

/// The new form's share over time: the pods' counter beside the topic.
pub fn draw_shares(area: Rect, buf: &mut Buffer, scene: &Scene, rollout: &Rollout, window: usize) {
    let reads_topic = rollout.spec.is_some_and(|spec| spec.new.is_some());
    let has_both = match rollout.form {
        RolloutForm::TeamId => rollout.pods.is_some(),
        _ => reads_topic && rollout.metrics.is_some(),
    };
    let widths = match rollout.metrics {
        _ if area.width >= TWO_COLUMNS && has_both => horizontal![*=1, *=1],
        Some(_) => horizontal![*=1, ==0],
        None => horizontal![==0, *=1],
    };
    let ([left, right], theme) = (widths.areas(area), scene.theme);
    let no_share = |problems: &[String]| format!("No share: {}", clean(&problems.join("; ")));
    let inside = panel(left, buf, theme, "Counter");
    corner(left, buf, pods(scene, rollout));
    match rollout.scraped() {
        Some(fleet) if !fleet.problems.is_empty() => notice(inside, buf, theme, &no_share(&fleet.problems)),
        Some(fleet) => draw_source(inside, buf, scene, (&fleet.windows, rollout), &fleet.restarts, window),
        None => notice(inside, buf, theme, &rollout.why_no_metrics()),
    }
    let topic = rollout.spec.and_then(|spec| spec.topic.as_ref()).filter(|_| reads_topic);
    let inside = panel(right, buf, theme, topic.map_or("Topic".into(), |topic| format!("Topic {}", topic.name)));
    corner(right, buf, coverage(scene, rollout));
    match (rollout.topic, rollout.topic_error) {
        (Some(topic), _) if !topic.caveats.problems.is_empty() => {
            notice(inside, buf, theme, &no_share(&topic.caveats.problems))
        }
        (Some(topic), _) => draw_source(inside, buf, scene, (&topic.wire.windows, rollout), &[], window),
        (None, Some(error)) if reads_topic => notice(inside, buf, theme, &clean(error)),
        (None, _) => notice(inside, buf, theme, "The topic is not being read."),
    }
}

fn draw_source(
    area: Rect,
    buf: &mut Buffer,
    scene: &Scene,
    (windows, rollout): (&[Window; 3], &Rollout),
    restarts: &[Millis],
    chosen: usize,
) {
    let (theme, window, width) = (scene.theme, &windows[chosen], area.width.saturating_sub(LABEL));
    let tall = if area.height > SPARKLINES + Chart::LEAST_HEIGHT { area.height - SPARKLINES } else { 0 };
    let [plot, figures] = vertical![==tall, *=1].areas(area);
    let row = |(index, window): (usize, &Window)| {
        let (pointer, style) = if index == chosen { ("▸", theme.key) } else { (" ", theme.dim) };
        let share = or_unknown(window.share, text::share);
        let series = spark(&window.shares(), width, Some(1.0));
        let label = span!(style; "{pointer}{:<3}", format!("{}m", window.minutes));
        spans![label, span!("{share:>6} "), span!(theme.accent; series)]
    };
    let mut rows: Vec<_> = windows.iter().enumerate().map(row).collect();
    if tall > 0 {
        draw_share_chart(plot, buf, scene, window, rates(theme, window, rollout.form), (rollout, restarts));
    } else {
        rows.insert(
            if restarts.is_empty() { rows.len() } else { chosen + 1 },
            restart_marks(theme, restarts, window, width),
        );
        rows.push(rates(theme, window, rollout.form));
    }
    lines(figures, buf, rows);
}

/// The new form from below and the old from above.
pub fn draw_share_chart(
    area: Rect,
    buf: &mut Buffer,
    scene: &Scene,
    window: &Window,
    caption: Line,
    (rollout, restarts): (&Rollout, &[Millis]),
) {
    let mut marks = rollout_marks(scene, rollout.spec);
    marks.extend(restarts.iter().map(|&at| ChartMark { at, sign: '▴', name: "restart", style: scene.theme.info }));
    let (values, period) = (&window.shares(), window.start()..window.end);
    Chart { values, period, scale: ChartScale::Share, caption, marks }.draw(area, buf, scene.theme, scene.now);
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

/// Each form's rate over a window, under its name in the chart's colour.
fn rates(theme: &Theme, window: &Window, form: RolloutForm) -> Line<'static> {
    let (rate, [new_word, old_word]) = (|count| window.describe_rate(count), form.words());
    let old = if window.split.old > 0.0 { theme.warn } else { theme.text };
    let (new, old) = (span!(rate(window.split.new)), span!(old; rate(window.split.old)));
    spans![span!(theme.accent; "{new_word} "), new, span!(theme.warn; "  {old_word} "), old]
}
