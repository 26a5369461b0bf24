//! The Rollout view's lists: pods, who sends no usable header, and mismatches.

use crate::rollout::Rollout;
use crate::rollout::pod::{PodReport, PodState};
use crate::rollout::wire::FaultGroup;
use crate::tui::prelude::*;

fn state(theme: &Theme, pod: &PodReport) -> Line<'static> {
    let (sign, style) = match pod.state {
        PodState::Down => ("✗", theme.bad),
        PodState::OldCode => ("▲", theme.warn),
        PodState::Idle | PodState::Worker => ("·", theme.dim),
        PodState::Reporting => ("✓", theme.good),
    };
    Line::styled(format!("{sign} {}", pod.state.name()), style)
}

fn ago(scene: &Scene, at: Option<i64>) -> String {
    or_unknown(at, |at| text::age(scene.now.saturating_sub(at)))
}

pub fn pods(table: &mut Table<String>, area: Rect, buf: &mut Buffer, scene: &Scene, rollout: &Rollout) {
    let theme = scene.theme;
    let Some(fleet) = rollout.metrics.filter(|fleet| !fleet.pods.is_empty()) else {
        return notice(area, buf, theme, &rollout.why_no_metrics());
    };
    let longest = fleet.pods.iter().map(|pod| pod.name.len()).max().unwrap_or(0);
    let columns = [
        Column::left("Pod", longest.clamp(3, usize::from(area.width / 3).max(3)) as u16),
        Column::left("State", 11),
        Column::right("Share", 6),
        Column::right("Rate", 8).when_wider(50),
        Column::right("Age", 7).when_wider(60),
        Column::fill("", 1).when_wider(60),
    ];
    let cells = |pod: &PodReport| {
        let note = match (&pod.error, pod.share) {
            (Some(error), _) => Line::styled(clean(error).into_owned(), theme.bad),
            (None, Some(share)) => Line::from_iter(bar(share, 12, theme.accent, theme)),
            (None, None) => Line::default(),
        };
        vec![
            Line::raw(clean(&pod.name).into_owned()),
            state(theme, pod),
            or_unknown(pod.share, text::share).into(),
            or_unknown(pod.rate, |rate| format!("{}/s", text::compact(rate))).into(),
            ago(scene, pod.started_at).into(),
            note,
        ]
    };
    table.draw(area, buf, theme, &columns, &fleet.pods, |pod| pod.name.clone(), cells);
}

/// The records without a usable header or, with `of_mismatches`, those whose header and body name two teams.
pub fn faults(table: &mut Table<u64>, area: Rect, buf: &mut Buffer, scene: &Scene, of_mismatches: bool) {
    let (theme, rollout) = (scene.theme, scene.snapshot.rollout(scene.config));
    let (found, claim) = match of_mismatches {
        true => (rollout.wire().map(|wire| (&wire.mismatches, wire.mismatch)), "None named two teams"),
        false => (rollout.wire().map(|wire| (&wire.senders, wire.body)), "Every one had a usable header"),
    };
    let Some((rows, total)) = found.filter(|(rows, _)| !rows.is_empty()) else {
        return notice(area, buf, theme, &none_found(claim, &rollout));
    };
    let columns = [
        Column::right(if of_mismatches { "Header" } else { "Team" }, 10),
        if of_mismatches { Column::left("  Body", 12) } else { Column::left("Header", 9) },
        Column::fill("Event", 1),
        Column::right("Records", 9).when_wider(48),
        Column::right("Last", 6).when_wider(56),
    ];
    let cells = |row: &FaultGroup| {
        let header = or_unknown(row.header_team, |team| team.to_string());
        let body = clean(row.body_team()).into_owned();
        let teams = match of_mismatches {
            true => [header.into(), spans![span!(theme.bad; "≠ "), body]],
            false => [body.into(), Line::styled(row.cause.name(), theme.warn)],
        };
        let event = clean(row.event.as_deref().unwrap_or(text::UNKNOWN)).into_owned();
        let rest = [event, count(row.count), ago(scene, Some(row.last_seen))];
        teams.into_iter().chain(rest.map(Line::raw)).collect()
    };
    let list = note_unlisted(area, buf, scene, total, rows);
    table.draw(list, buf, theme, &columns, rows, |row| row.key, cells);
}

/// Says how much was read without finding a row to list.
fn none_found(claim: &str, rollout: &Rollout) -> String {
    match rollout.wire().filter(|wire| wire.records > 0) {
        Some(wire) => format!("{claim}: {}, {}.", plural(wire.records, "record"), rollout.coverage_text()),
        None => "No record of the topic has been read yet.".into(),
    }
}

/// Says how many of the `total` records no row holds, and returns the room that is left.
fn note_unlisted(area: Rect, buf: &mut Buffer, scene: &Scene, total: u64, rows: &[FaultGroup]) -> Rect {
    let records = total - rows.iter().map(|row| row.count).sum::<u64>();
    let [list, note] = vertical![*=1, ==u16::from(records > 0)].areas(area);
    let words = format!("and {} in rows that are not listed", plural(records, "more record"));
    lines(note, buf, [Line::styled(words, scene.theme.dim)]);
    list
}

/// All that is known of one pod, above all the whole of its error.
pub struct PodDialog(pub String);

impl View for PodDialog {
    fn title(&self) -> String {
        self.0.clone()
    }

    fn dialog(&self, screen: Size) -> Option<Size> {
        Some(Size::new(screen.width.min(64), screen.height.min(9)))
    }

    fn draw(&mut self, area: Rect, buf: &mut Buffer, scene: &Scene) {
        let fleet = scene.snapshot.metrics.as_ref();
        let Some(pod) = fleet.and_then(|fleet| fleet.pods.iter().find(|pod| pod.name == self.0)) else {
            return notice(area, buf, scene.theme, "This pod is no longer listed.");
        };
        let fields = [
            ("State", state(scene.theme, pod)),
            ("Started", or_unknown(pod.started_at, text::time).into()),
            ("Scraped", or_unknown(pod.scraped_at, text::time).into()),
            ("Header", or_unknown(pod.header, count).into()),
            ("Body", or_unknown(pod.body, count).into()),
        ];
        let error = pod.error.as_deref().map(|error| ("Error", Line::styled(clean(error), scene.theme.bad)));
        let fields = fields.into_iter().chain(error).map(|(label, value)| field(scene.theme, label, 9, value));
        lines(area, buf, fields.flat_map(|line| wrap(&line, area.width)));
    }
}
