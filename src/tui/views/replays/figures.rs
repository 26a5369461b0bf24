//! How a run reads wherever it is shown: its state, its bars and what it needs now.

use super::sheet::{signed, with_keys};
use crate::replay::RecordState::{self, *};
use crate::replay::report::{AWAITING_CONSUMER, why_hold_was_lost};
use crate::replay::{Counts, OutsideRun, RunState, RunSummary};
use crate::tui::prelude::*;

pub const LABEL: usize = 11;

pub fn state(run: &RunSummary, theme: &Theme) -> Span<'static> {
    let (sign, style) = match run.state {
        RunState::Running => ("●", theme.accent),
        RunState::Done => ("✓", theme.good),
        RunState::Paused => ("■", theme.warn),
        RunState::Interrupted | RunState::Incomplete => ("▲", theme.bad),
        RunState::Aborted => ("✗", theme.dim),
    };
    span!(style; "{sign} {}", run.state.label())
}

/// Such as "orders parks, edited".
pub fn what(run: &RunSummary) -> String {
    format!("{}{}", clean(&run.what()), if run.edit.is_some() { ", edited" } else { "" })
}

pub fn outside_state(run: &OutsideRun, theme: &Theme) -> Span<'static> {
    if run.active { span!(theme.info; "◆ outside") } else { span!(theme.dim; "◇ ended") }
}

/// A record that has only been sent never looks like a success.
pub fn record_style(state: RecordState, ends_as_consumed: bool, theme: &Theme) -> Style {
    match state {
        Confirmed | NothingDue => theme.good,
        Consumed if ends_as_consumed => theme.good,
        Planned => theme.dim,
        InFlight | Sent | Consumed | Copied => theme.accent,
        NoOutput | Unknown => theme.warn,
        Reparked | Valueless | Failed => theme.bad,
    }
}

/// A label, a bar of `part` in `whole`, and the figure.
fn gauge(label: &str, (part, whole): (u64, u64), style: Style, width: u16, theme: &Theme) -> Line<'static> {
    let digits = count(whole).len();
    let bar = bar(part as f64 / whole as f64, width.saturating_sub((LABEL + digits + 1) as u16), style, theme);
    field(theme, label, LABEL, Line::from_iter(bar) + span!(" {:>digits$}", count(part)))
}

/// A bar for each step that a record takes, then the exceptions.
/// A staged record's last step is consumed, since that is all we know. A share group's is sent.
pub fn bars(run: &RunSummary, width: u16, with_consumed: bool, theme: &Theme) -> Vec<Line<'static>> {
    let steps = [
        Some((Sent, run.sent)),
        ((with_consumed && !run.share_group) || run.ends_as_consumed).then_some((Consumed, run.consumed)),
        (!run.ends_as_consumed && !run.share_group).then_some((Confirmed, run.confirmed)),
    ];
    let steps = if run.is_copy() { [Some((Copied, run.copied)), None, None] } else { steps };
    let step = |(state, part): (RecordState, u64)| {
        gauge(state.label(), (part, run.planned), record_style(state, run.ends_as_consumed, theme), width, theme)
    };
    let exceptions = Some(exceptions(run, theme)).filter(|line| line.width() > 0);
    steps.into_iter().flatten().map(step).chain(exceptions).collect()
}

/// The records that went wrong, then the pace and the time left. Re-parked shows even at 0, where that is known.
fn exceptions(run: &RunSummary, theme: &Theme) -> Line<'static> {
    let mut line = Line::default();
    if run.doubled > 0 {
        line.extend([span!(theme.alarm; " {} DOUBLED ", count(run.doubled)), Span::raw("  ")]);
    }
    for state in [Reparked, NoOutput, NothingDue, Valueless, Unknown, Failed] {
        let records = run.records[state];
        if records > 0 || (state == Reparked && !run.ends_as_consumed && !run.is_copy()) {
            let style = if records > 0 { record_style(state, run.ends_as_consumed, theme) } else { theme.text };
            line.extend([span!(theme.dim; "{:<1$} ", state.label(), LABEL - 1), span!(style; "{}   ", count(records))]);
        }
    }
    match pace(run) {
        Some(pace) if line.spans.is_empty() => field(theme, "pace", LABEL, pace),
        pace => line + Span::raw(pace.unwrap_or_default()),
    }
}

pub fn pace(run: &RunSummary) -> Option<String> {
    match run.pace_and_time_left() {
        _ if run.state != RunState::Running => None,
        _ if run.in_canary => Some("canary first".into()),
        _ if run.records.of(&[Planned, InFlight]) == 0 => Some("all sent".into()),
        Some(both) => Some(both.join("  ")),
        None => Some(format!("{}/s", or_unknown(run.pace, text::compact))),
    }
}

pub fn progress(progress: &Progress) -> String {
    let label = clean(&progress.label);
    match progress.total {
        Some(total) if total > 0 => format!("{label}: {} of {}", count(progress.done), count(total)),
        _ if progress.done > 0 => format!("{label}: {}", count(progress.done)),
        _ => label.into_owned(),
    }
}

pub fn is_held_here(run: &RunSummary, scene: &Scene) -> bool {
    scene.snapshot.replays.hold(&run.id).is_some_and(|hold| hold.ending.is_none())
}

/// What the run is waiting for, why it stopped, and what the operator has to do.
pub fn notices(run: &RunSummary, scene: &Scene) -> Vec<Line<'static>> {
    let (theme, hold) = (scene.theme, scene.snapshot.replays.hold(&run.id));
    let waiting = hold.and_then(|hold| hold.waiting.as_ref());
    let silent = (run.state == RunState::Interrupted && waiting.is_none()).then(|| {
        let holder =
            run.holder.as_ref().map_or("Nobody is running it".into(), |holder| format!("{holder} has gone silent"));
        format!("{holder}. Nothing is lost: {} takes it over.", scene.keys.name(Action::Resume))
    });
    let lost = hold.and_then(|hold| why_hold_was_lost(hold.ending.as_ref()?)).filter(|_| !run.over);
    // Once another process has the run, that one says what to do.
    let step = hold.filter(|hold| hold.ending.is_none() || run.holder.is_none()).and_then(|hold| hold.step());
    let lines = [
        waiting.map(|waiting| signed(theme.accent, spinner(scene.now), &progress(waiting))),
        run.waiting_for
            .filter(|_| waiting.is_none())
            .map(|what| signed(theme.warn, "■", &format!("Waiting for {what}"))),
        run.why.as_ref().map(|why| signed(theme.warn, "■", &with_keys(why, scene.keys))),
        step.map(|step| signed(theme.info.bold(), "→", step)),
        run.is_copy().then(|| signed(theme.info, "•", "These are copies: their parks keep waiting.")),
        silent.map(|why| signed(theme.warn, "▲", &why)),
        lost.map(|why| signed(theme.bad, "✗", &why)),
    ];
    lines.into_iter().flatten().chain(other_groups(run, theme)).collect()
}

/// The bars count only the run's own group, so each other group whose parks it settles gets a line.
fn other_groups(run: &RunSummary, theme: &Theme) -> Vec<Line<'static>> {
    let line = |(group, parks): (&String, &Counts)| {
        let states = parks.iter().map(|(state, parks)| {
            let label = if state == Sent { AWAITING_CONSUMER } else { state.label() };
            span!(record_style(state, run.ends_as_consumed, theme); "  {} {label}", count(parks))
        });
        Line::from_iter([span!(theme.dim; "•  "), span!("Parks of {}:", clean(group))].into_iter().chain(states))
    };
    run.other_groups.iter().map(line).collect()
}

pub fn outside(run: &OutsideRun, width: u16, theme: &Theme) -> Vec<Line<'static>> {
    let least = if run.whole { "" } else { "at least " };
    let figure = |label, figure| field(theme, label, LABEL, or_unknown(figure, |n| format!("{least}{}", count(n))));
    let rate = or_unknown(run.rate.filter(|_| run.active), text::compact);
    let consumed = match run.total {
        Some(total) => gauge("consumed", (run.consumed, total), theme.info, width, theme),
        None => figure("consumed", Some(run.consumed)),
    };
    let lag = field(theme, "lag", LABEL, format!("{}   {rate}/s", count(run.lag)));
    vec![figure("seen", Some(run.seen)), consumed, figure("produced", run.produced), lag]
}

pub fn meaning(state: RecordState, run: &RunSummary) -> &'static str {
    match state {
        Planned if run.over => "another run can send them",
        Planned => "waiting for their turn",
        InFlight => "in the batch that is being sent",
        Sent if run.staged => "staged: the worker delivers them when it runs",
        Sent => "on the target, and not consumed yet",
        Consumed if run.staged => "the worker committed past them",
        Consumed if !run.awaits_outputs => "read by the consumer; a new failure would go unseen",
        Consumed => "read by the consumer; the outcome is not known yet",
        Confirmed => "processed, and not parked again",
        Reparked => "failed again, and wait as new parks",
        NoOutput => "consumed, with no output and no park",
        NothingDue => "asked only for expanded records, and needed none",
        Valueless => "came out without their value",
        Unknown => "may have been processed: check, then replay or dismiss",
        Failed => "could not be sent",
        Copied => "on the target as copies; their parks keep waiting",
    }
}
