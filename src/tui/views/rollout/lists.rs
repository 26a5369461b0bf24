//! The Rollout view's lists: pods, who sends the old form, and mismatches.

use crate::rollout::pod::{PodReport, PodState};
use crate::rollout::wire::SenderRow;
use crate::rollout::{Rollout, RolloutForm};
use crate::tui::prelude::*;

fn state(theme: &Theme, pod: &PodReport, form: RolloutForm) -> Line<'static> {
    let (sign, style) = match pod.state {
        PodState::Down => ("✗", theme.bad),
        _ if form == RolloutForm::None => ("✓", theme.good),
        PodState::OldCode => ("▲", theme.warn),
        PodState::Idle | PodState::Worker => ("·", theme.dim),
        PodState::Reporting => ("✓", theme.good),
    };
    Line::styled(format!("{sign} {}", form.pod_state(pod.state)), style)
}

fn ago(scene: &Scene, at: Option<i64>) -> String {
    or_unknown(at, |at| text::age(scene.now.saturating_sub(at)))
}

pub fn pods(table: &mut Table<String>, area: Rect, buf: &mut Buffer, scene: &Scene, rollout: &Rollout) {
    let theme = scene.theme;
    let Some((fleet, form)) = rollout.fleet().filter(|(fleet, _)| !fleet.pods.is_empty()) else {
        return notice(area, buf, theme, &rollout.why_no_metrics());
    };
    let longest = fleet.pods.iter().map(|pod| pod.name.len()).max().unwrap_or(0);
    let only_if = |is_shown: bool, width| if is_shown { width } else { u16::MAX };
    let has_counts = form != RolloutForm::None;
    let columns = [
        Column::left("Pod", longest.clamp(3, usize::from(area.width * 2 / 5).max(3)) as u16),
        Column::left("State", 11),
        Column::left("Code", 4).when_wider(only_if(rollout.form != RolloutForm::TeamId, 0)),
        Column::right("Share", 6).when_wider(only_if(has_counts, 0)),
        Column::right("Rate", 8).when_wider(only_if(has_counts, 50)),
        Column::right("Age", 7).when_wider(60),
        Column::fill("", 1).when_wider(60),
    ];
    let cells = |pod: &PodReport| {
        let note = match (&pod.error, pod.share) {
            (Some(error), _) => Line::styled(clean(error).into_owned(), theme.bad),
            (None, Some(share)) if has_counts => Line::from_iter(bar(share, 12, theme.accent, theme)),
            (None, _) => Line::default(),
        };
        vec![
            Line::raw(clean(&pod.name).into_owned()),
            state(theme, pod, form),
            rollout.code_of(pod).unwrap_or(text::UNKNOWN).into(),
            or_unknown(pod.share, text::share).into(),
            or_unknown(pod.rate, |rate| format!("{}/s", text::compact(rate))).into(),
            ago(scene, pod.started_at).into(),
            note,
        ]
    };
    table.draw(area, buf, theme, &columns, &fleet.pods, |pod| pod.name.clone(), cells);
}

/// Who sends the old form or, with `of_mismatches`, the records whose header and body name two teams.
pub fn senders(
    table: &mut Table<u64>,
    area: Rect,
    buf: &mut Buffer,
    scene: &Scene,
    rollout: &Rollout,
    of_mismatches: bool,
) {
    let (theme, is_team_id) = (scene.theme, rollout.form == RolloutForm::TeamId);
    let (found, claim) = match of_mismatches {
        true => (rollout.wire().map(|wire| (&wire.mismatches, wire.mismatch)), "None named two teams"),
        false => {
            let claim = if is_team_id { "Every one had a usable header" } else { "None was in the old form" };
            (rollout.wire().map(|wire| (&wire.senders, wire.old)), claim)
        }
    };
    let [area, notes] = vertical![*=1, ==rollout.notes().len() as u16].areas(area);
    lines(notes, buf, rollout.notes().iter().map(|note| Line::styled(clean(note), theme.warn)));
    let Some((rows, total)) = found.filter(|(rows, _)| !rows.is_empty()) else {
        return notice(area, buf, theme, &none_found(claim, rollout));
    };
    let teams = [
        Column::right(if of_mismatches { "Header" } else { "Team" }, 10),
        if of_mismatches { Column::left("  Body", 12) } else { Column::left("Header", 9) },
    ];
    let rest = [
        Column::fill(if is_team_id { "Event".into() } else { rollout.sender_heading() }, 1),
        Column::right("Records", 9).when_wider(48),
        Column::right("Last", 6).when_wider(56),
    ];
    let columns = Vec::from_iter(teams.into_iter().filter(|_| is_team_id).chain(rest));
    let cells = |row: &SenderRow| {
        let teams = row.team().into_iter().flat_map(|team| {
            let header = or_unknown(team.header_team, |team| team.to_string());
            let body = clean(team.body_team()).into_owned();
            match of_mismatches {
                true => [header.into(), spans![span!(theme.bad; "≠ "), body]],
                false => [body.into(), Line::styled(team.cause.name(), theme.warn)],
            }
        });
        let label = clean(row.label().unwrap_or(text::UNKNOWN)).into_owned();
        teams.chain([label, count(row.count), ago(scene, Some(row.last_seen))].map(Line::raw)).collect()
    };
    let list = note_unlisted(area, buf, scene, total, rows);
    table.draw(list, buf, theme, &columns, rows, |row| row.key, cells);
}

/// Says how much was read without finding a row to list.
fn none_found(claim: &str, rollout: &Rollout) -> String {
    match rollout.wire().filter(|wire| wire.records > 0) {
        Some(wire) if wire.share.is_none() => "New and old cannot be told apart yet.".into(),
        Some(wire) => format!("{claim}: {}, {}.", plural(wire.records, "record"), rollout.coverage_text()),
        None => "No record of the topic has been read yet.".into(),
    }
}

/// Says how many of the `total` records no row holds, and returns the room that is left.
fn note_unlisted(area: Rect, buf: &mut Buffer, scene: &Scene, total: u64, rows: &[SenderRow]) -> Rect {
    let records = total - rows.iter().map(|row| row.count).sum::<u64>();
    let [list, note] = vertical![*=1, ==u16::from(records > 0)].areas(area);
    let words = format!("and {} in rows that are not listed", plural(records, "more record"));
    lines(note, buf, [Line::styled(words, scene.theme.dim)]);
    list
}

/// All that is known of one pod, above all the whole of its error.
pub struct PodDialog {
    pub rollout: String,
    pub pod: String,
}

impl View for PodDialog {
    fn title(&self) -> String {
        self.pod.clone()
    }

    fn dialog(&self, screen: Size) -> Option<Size> {
        Some(Size::new(screen.width.min(64), screen.height.min(9)))
    }

    fn draw(&mut self, area: Rect, buf: &mut Buffer, scene: &Scene) {
        let rollouts = scene.snapshot.rollouts(scene.config);
        let fleet = rollouts.iter().find(|rollout| rollout.name() == self.rollout).and_then(Rollout::fleet);
        let found = fleet.and_then(|(fleet, form)| Some((fleet.pods.iter().find(|pod| pod.name == self.pod)?, form)));
        let Some((pod, form)) = found else {
            return notice(area, buf, scene.theme, "This pod is no longer listed.");
        };
        let [new, old] = if form == RolloutForm::TeamId { ["Header", "Body"] } else { ["New", "Old"] };
        let fields = [
            ("State", state(scene.theme, pod, form)),
            ("Started", or_unknown(pod.started_at, text::time).into()),
            ("Scraped", or_unknown(pod.scraped_at, text::time).into()),
            (new, or_unknown(pod.new, count).into()),
            (old, or_unknown(pod.old, count).into()),
        ];
        let fields = fields.into_iter().take(if form == RolloutForm::None { 3 } else { 5 });
        let error = pod.error.as_deref().map(|error| ("Error", Line::styled(clean(error), scene.theme.bad)));
        let fields = fields.chain(error).map(|(label, value)| field(scene.theme, label, 9, value));
        lines(area, buf, fields.flat_map(|line| wrap(&line, area.width)));
    }
}
