//! The Replays view: every run, ours or not, and the one under the cursor in full.

use super::details::RunDetails;
use super::figures::{self, LABEL};
use super::plan::act_on_run;
use super::{dismiss, readiness, run, steer};
use crate::replay::{OutsideRun, RunSummary};
use crate::tui::prelude::*;
use crate::tui::views::backfill;

/// The least height for a panel that only adds to the view.
const SPARE_PANEL: u16 = 6;

#[derive(Clone, Copy)]
enum RunRow<'a> {
    Own(&'a RunSummary),
    Outside(&'a OutsideRun),
}

impl RunRow<'_> {
    fn key(&self) -> String {
        match self {
            Self::Own(run) => run.id.clone(),
            Self::Outside(run) => format!("{} {} {}", run.pipeline, run.what, run.since),
        }
    }

    fn cells(&self, scene: &Scene) -> Vec<Line<'static>> {
        let theme = scene.theme;
        let unknown = || span!(theme.dim; text::UNKNOWN);
        let ago = |at| span!(theme.dim; text::age(scene.now - at));
        let cells = match self {
            Self::Own(run) => [
                span!(clean(&run.id).into_owned()),
                figures::state(run, theme),
                span!(figures::what(run)),
                span!(count(run.planned)),
                span!(count(run.sent)),
                if run.ends_as_consumed || run.is_copy() { unknown() } else { span!(count(run.confirmed)) },
                match run.reparked {
                    0 if run.ends_as_consumed || run.is_copy() => unknown(),
                    0 => span!("0"),
                    reparked => span!(theme.bad; count(reparked)),
                },
                span!(figures::pace(run).unwrap_or_default()),
                span!(theme.info; "{}", clean(&run.by.to_string())),
                ago(run.planned_at),
                span!(theme.dim; "{}", clean(if run.note.is_empty() { &run.selection } else { &run.note })),
            ],
            Self::Outside(run) => [
                span!(theme.info; clean(&run.pipeline).into_owned()),
                figures::outside_state(run, theme),
                span!(clean(&run.what).into_owned()),
                run.total.map_or_else(unknown, |total| span!(count(total))),
                span!("{}{}", if run.whole { "" } else { "≥" }, count(run.seen)),
                unknown(),
                unknown(),
                span!(run.rate.filter(|_| run.active).map(|rate| text::compact(rate) + "/s").unwrap_or_default()),
                unknown(),
                ago(run.since),
                span!(theme.dim; "started elsewhere"),
            ],
        };
        cells.map(Line::from).into()
    }
}

/// What is under way comes first.
fn rows<'a>(scene: &Scene<'a>) -> Vec<RunRow<'a>> {
    let replays = &scene.snapshot.replays;
    let mut rows: Vec<_> =
        replays.runs.iter().map(RunRow::Own).chain(replays.outside.iter().map(RunRow::Outside)).collect();
    rows.sort_by_key(|row| match row {
        RunRow::Own(run) => run.over,
        RunRow::Outside(run) => !run.active,
    });
    rows
}

#[derive(Default)]
pub struct ReplaysView {
    table: Table<String>,
    details: RunDetails,
    /// The cursor jumps, once, to each run that this process begins to hold. This is the last such run.
    latest_hold: Option<String>,
}

impl ReplaysView {
    fn selected<'a>(&self, scene: &Scene<'a>) -> Option<&'a RunSummary> {
        self.table.pick(&scene.snapshot.replays.runs, |run| run.id.clone())
    }

    fn draw_list(&mut self, area: Rect, buf: &mut Buffer, scene: &Scene, rows: &[RunRow]) {
        let most = rows.iter().map(|row| match row {
            RunRow::Own(run) => run.planned,
            RunRow::Outside(run) => run.total.unwrap_or(run.seen),
        });
        let digits = count(most.max().unwrap_or(0)).len() as u16 + 1;
        let columns = [
            Column::left("Run", 10).when_wider(90),
            Column::left("State", 13),
            Column::fill("What", 1).when_wider(56),
            Column::right("Planned", digits.max(7)).when_wider(70),
            Column::right("Sent", digits.max(4)),
            Column::right("Confirmed", digits.max(9)),
            Column::right("Re-parked", 9).when_wider(70),
            Column::left("Pace", 18).when_wider(116),
            Column::left("By", 20).when_wider(150),
            Column::right("Age", 7).when_wider(84),
            Column::fill("Why", 2).when_wider(170),
        ];
        let inside = panel(area, buf, scene.theme, "Replays");
        self.table.draw(inside, buf, scene.theme, &columns, rows, RunRow::key, |row| row.cells(scene));
    }

    /// Given the room, it also says what each state means, and has the audit trail.
    fn draw_run(&self, area: Rect, buf: &mut Buffer, scene: &Scene, run: &RunSummary) {
        let (theme, width) = (scene.theme, area.width.saturating_sub(4));
        let mut text = figures::bars(run, width, true, theme);
        text.push(Line::default());
        text.extend(self.details.description(run, scene));
        let states = run.records.iter().map(|(state, records)| {
            let style = figures::record_style(state, run.ends_as_consumed, theme);
            let figure = format!("{:>1$} {2:<13}  ", count(records), count(run.planned).len(), state.label());
            spans![span!(style; figure), span!(theme.dim; figures::meaning(state, run))]
        });
        let longer = [text.clone(), states.collect()].join(&Line::default());
        let height = wrapped_height(&longer, width).saturating_add(2);
        let has_room = height.saturating_add(SPARE_PANEL) <= area.height;
        let [area, below] = vertical![==if has_room { height } else { area.height }, *=1].areas(area);
        let inside = panel(area, buf, theme, format!("{}  {}", clean(&run.id), figures::what(run)));
        corner(area, buf, figures::state(run, theme));
        let mut pager = Pager::default();
        pager.draw(inside, buf, theme, if has_room { &longer } else { &text });
        if has_room {
            pager.act(Action::Bottom);
            pager.draw(panel(below, buf, theme, "Audit trail"), buf, theme, &self.details.trail(run, theme));
        }
    }
}

fn draw_outside(area: Rect, buf: &mut Buffer, scene: &Scene, run: &OutsideRun) {
    let theme = scene.theme;
    let inside = panel(area, buf, theme, format!("{}  {}", clean(&run.pipeline), clean(&run.what)));
    corner(area, buf, figures::outside_state(run, theme));
    let mut text = figures::outside(run, inside.width, theme);
    let total = if run.total.is_some() { "" } else { " Its total cannot be known, so there is no percentage." };
    text.extend([
        Line::default(),
        field(theme, "Since", LABEL, text::time(run.since)),
        field(theme, "Last seen", LABEL, format!("{} ago", text::age(scene.now - run.last))),
        Line::default(),
        Line::styled(format!("Another tool started this replay, and parkwatch only watches it.{total}"), theme.dim),
    ]);
    Pager::default().draw(inside, buf, theme, &text);
}

fn how_to_start(scene: &Scene) -> Vec<Line<'static>> {
    let theme = scene.theme;
    let step = |action, what: &str| spans![span!(theme.key; "{}  ", scene.keys.name(action)), what.to_owned()];
    let mut text = vec![
        Line::styled(readiness::no_runs(scene), theme.title),
        Line::raw("A replay sends parked records to their consumer again, once each, and shows what became of them."),
        Line::default(),
        step(Action::Parks, "Open Parks, and put the cursor on a cause."),
        step(Action::Replay, "There, see the plan. Nothing is sent until you confirm it."),
        step(Action::Edit, "In the plan, mend the records with jq, if they need it."),
    ];
    text.extend(
        backfill::hint(scene).map(|_| step(Action::Backfill, "Or plan a backfill here, to process past events again.")),
    );
    text
}

fn draw_without_runs(area: Rect, buf: &mut Buffer, scene: &Scene) {
    let text = how_to_start(scene);
    let spare = area.height.saturating_sub(wrapped_height(&text, area.width.saturating_sub(4)) + 2);
    let [steps, waiting] = list_and_detail(area, 40, if spare >= 4 { spare } else { 0 });
    Pager::default().draw(panel(steps, buf, scene.theme, "Replays"), buf, scene.theme, &text);
    readiness::draw_waiting(waiting, buf, scene);
}

impl View for ReplaysView {
    fn title(&self) -> String {
        "Replays".into()
    }

    fn tick(&mut self, cx: &mut Cx) -> bool {
        let replays = &cx.snapshot.replays;
        let is_listed = |id: &&String| replays.runs.iter().any(|run| run.id == **id);
        let latest = replays.holds.last().map(|hold| &hold.id).filter(is_listed);
        if let Some(id) = latest.filter(|id| self.latest_hold.as_ref() != Some(id)) {
            self.table.select(id.clone());
            self.latest_hold = Some(id.clone());
        }
        self.selected(cx).is_some_and(|run| self.details.follow(run, cx))
    }

    fn reveal(&mut self, subject: &str, _: &mut Cx) {
        self.table.select(subject.into());
    }

    fn draw(&mut self, area: Rect, buf: &mut Buffer, scene: &Scene) {
        let (rows, area) = (rows(scene), readiness::draw_banner(area, buf, scene, readiness::common_obstacles(scene)));
        if rows.is_empty() {
            return draw_without_runs(area, buf, scene);
        }
        let list_height = rows.len() as u16 + 3;
        let [mut list, detail] =
            list_and_detail(area, 52, area.height.saturating_sub(list_height.min((area.height * 2 / 5).max(4))));
        if is_wide(area) && area.height >= 3 * SPARE_PANEL {
            let wanted = scene.snapshot.replays.readiness.len().min(area.height.into()) as u16 + 3;
            let height = area.height.saturating_sub(list_height.max(area.height / 3)).max(wanted.min(area.height / 3));
            let [runs, waiting] = vertical![*=1, ==height].areas(list);
            readiness::draw_waiting(waiting, buf, scene);
            list = runs;
        }
        self.draw_list(list, buf, scene, &rows);
        match self.table.pick(&rows, RunRow::key) {
            Some(RunRow::Own(run)) => self.draw_run(detail, buf, scene, run),
            Some(RunRow::Outside(run)) => draw_outside(detail, buf, scene, run),
            None => {}
        }
    }

    fn keys(&self, scene: &Scene) -> Vec<Hint> {
        let mut keys = Vec::new();
        let run = self.selected(scene);
        if let Some(run) = run {
            keys.push(Action::Open.hint());
            keys.extend(steer::keys(run, scene));
            if !run.leftovers().is_empty() {
                keys.extend([Action::Replay.labelled("replay the rest"), Action::Dismiss.labelled("dismiss the rest")]);
            }
        }
        keys.extend(backfill::hint(scene));
        keys.extend(run.map(|_| Action::Copy.labelled("copy report")));
        keys.push(Action::Dismissals.hint());
        keys
    }

    fn act(&mut self, action: Action, cx: &mut Cx) {
        match (action, self.selected(cx)) {
            _ if self.table.act(action) => {}
            (Action::Backfill, _) => backfill::open(cx),
            (Action::Dismissals, _) => cx.push(dismiss::Dismissals::default()),
            (Action::Open, Some(run)) => cx.push(run::RunView::new(&run.id)),
            (Action::Copy, Some(run)) => self.details.copy(run, cx),
            (Action::Replay | Action::Dismiss, Some(run)) => act_on_run(action, run, run.leftovers(), cx),
            (_, Some(run)) => steer::act(action, run, cx),
            _ => {}
        }
    }
}
