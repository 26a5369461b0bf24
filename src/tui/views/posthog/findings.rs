//! How a finding of any kind reads, as a row and in full, and what is said where there is none.

use crate::tui::prelude::*;
use crate::vendors::posthog::event::Change;
use crate::vendors::posthog::loops::{BulkTagging, Certainty, Cycle, Explanation, LiveLoop, LoopsReport};
use crate::vendors::posthog::loops::{LoopStep, LoopingAccount, Workflow};

const LABELS: usize = 10;
const STEPS_SHOWN: usize = 100;
const UNREADABLE_SHOWN: usize = 500;

type Text = Vec<Line<'static>>;

#[derive(Clone, Copy)]
pub enum LoopRow<'a> {
    Live(&'a LiveLoop),
    Cycle(&'a Cycle),
    Bulk(&'a BulkTagging),
    Ended(&'a LiveLoop),
    /// Reasons why the list may be short of something.
    Caveats,
}

/// The most urgent first.
pub fn findings<'a>(loops: &LoopsReport<'a>) -> Vec<LoopRow<'a>> {
    let mut all: Vec<_> = loops.live().iter().map(LoopRow::Live).collect();
    all.extend((!loops.caveats().is_empty()).then_some(LoopRow::Caveats));
    all.extend(loops.cycles().into_iter().flatten().map(LoopRow::Cycle));
    all.extend(loops.bulk().iter().map(LoopRow::Bulk));
    all.extend(loops.ended().iter().map(LoopRow::Ended));
    all
}

impl<'a> LoopRow<'a> {
    /// A loop keeps its key when it ends, so that the cursor stays on it.
    pub fn key(&self) -> String {
        match self {
            Self::Live(one) | Self::Ended(one) => one.key(),
            Self::Cycle(cycle) => format!("cycle/{:?}/{:?}", cycle.team, cycle.workflows.first()),
            Self::Bulk(bulk) => bulk.key(),
            Self::Caveats => String::new(),
        }
    }

    pub fn explanation(self) -> Option<&'a Explanation> {
        match self {
            Self::Live(one) | Self::Ended(one) => Some(&one.explanation),
            Self::Cycle(cycle) => Some(&cycle.explanation),
            Self::Bulk(_) | Self::Caveats => None,
        }
    }

    pub fn team(self) -> String {
        let team = match self {
            Self::Live(one) | Self::Ended(one) => Some(one.team),
            Self::Cycle(cycle) => cycle.team,
            Self::Bulk(bulk) => Some(bulk.team),
            Self::Caveats => None,
        };
        team.map(|team| format!("team {team}")).unwrap_or_default()
    }

    pub fn title(self) -> String {
        let kind = match self {
            Self::Live(_) => "Live loop",
            Self::Ended(_) => "Ended loop",
            Self::Cycle(_) => "Predicted cycle",
            Self::Bulk(_) => "Bulk tagging",
            Self::Caveats => "What may be missing",
        };
        if self.team().is_empty() { kind.into() } else { format!("{kind} in {}", self.team()) }
    }

    pub fn badge(self, theme: &Theme) -> Span<'static> {
        match self {
            Self::Live(_) => Span::styled("▲ LOOP", theme.bad),
            Self::Cycle(cycle) if cycle.certainty == Certainty::Likely => Span::styled("◆ likely", theme.warn),
            Self::Cycle(_) => Span::styled("◇ possible", theme.info),
            Self::Bulk(bulk) => Span::styled("• bulk", if bulk.ongoing { theme.info } else { theme.dim }),
            Self::Ended(_) => Span::styled("○ ended", theme.dim),
            Self::Caveats => Span::styled("△ gaps", theme.warn),
        }
    }

    pub fn what(self, scene: &Scene) -> String {
        match self {
            Self::Live(one) | Self::Ended(one) => one.explanation.route(),
            Self::Cycle(cycle) => cycle.explanation.route(),
            Self::Bulk(bulk) => bulk.who(),
            Self::Caveats => scene.snapshot.loops().caveats().join(" "),
        }
    }

    pub fn cells(self, scene: &Scene) -> Vec<Line<'static>> {
        let figures = match self {
            Self::Live(one) => format!("{}, {}", plural(one.laps, "lap"), one.describe_accounts()),
            Self::Ended(one) => format!("last lap {}", one.describe_last_lap(scene.now)),
            Self::Cycle(cycle) if !cycle.drafts.is_empty() => "waits for a draft".into(),
            Self::Cycle(_) => "not seen running".into(),
            Self::Bulk(bulk) => {
                format!("{} writes/min{}", count(bulk.per_minute), if bulk.ongoing { "" } else { ", over" })
            }
            Self::Caveats => String::new(),
        };
        let what = Line::raw(clean(&self.what(scene)).into_owned());
        vec![self.badge(scene.theme).into(), self.team().into(), what, Line::styled(figures, scene.theme.dim)]
    }
}

/// What the live findings rest on. It stands out unless that is the whole topic, up to now.
pub fn coverage(loops: &LoopsReport, theme: &Theme) -> Line<'static> {
    let words = loops.evidence().map_or_else(|| "no events read".into(), |evidence| format!("watched {evidence}"));
    Line::styled(words, if loops.is_whole() { theme.dim } else { theme.warn })
}

/// What is known where no loop is, live and predicted.
pub fn nothing_found(loops: &LoopsReport, scene: &Scene) -> [String; 2] {
    let live = match loops.evidence() {
        Some(evidence) => format!("No loops in {evidence}"),
        None if scene.config.busy_topic().is_none() => "No pipeline here has workflows".into(),
        None => format!("Live loops {}  no events read yet", text::UNKNOWN),
    };
    let predicted = match (&loops.flows.definitions, &loops.flows.origin) {
        (Some(all), _) => format!("No cycles in {}", plural(all.workflows as u64, "workflow")),
        (None, Some(_)) => format!("Cycles {}  no definitions read yet", text::UNKNOWN),
        (None, None) => "Give --flows to predict loops".into(),
    };
    [live, predicted]
}

fn safe(words: &str, style: Style) -> Span<'static> {
    Span::styled(clean(words).into_owned(), style)
}

pub fn whole(found: LoopRow, scene: &Scene) -> Text {
    let (theme, mut text) = (scene.theme, summary(found, scene));
    let heading = |title: String| [Line::default(), Line::styled(title, theme.heading)];
    if let LoopRow::Cycle(Cycle { example: Some(example), .. }) = found {
        text.extend(heading("A run that repeats".into()));
        text.extend(example.lines().iter().map(|(label, what)| field(theme, label, LABELS, safe(what, theme.text))));
    }
    if let LoopRow::Live(one) | LoopRow::Ended(one) = found {
        text.extend(heading("Accounts caught".into()).into_iter().chain(accounts(one, theme)));
        text.extend(heading(timeline_title(one)).into_iter().chain(timeline(one, theme)));
    }
    text
}

pub fn summary(found: LoopRow, scene: &Scene) -> Text {
    let theme = scene.theme;
    let mut text = found.explanation().map(|explanation| cycle(explanation, theme)).unwrap_or_default();
    match found {
        LoopRow::Live(one) | LoopRow::Ended(one) => text.extend(figures(one, scene)),
        LoopRow::Cycle(cycle) => {
            text.extend(cycle.remarks().into_iter().map(|note| field(theme, "Note", LABELS, note)))
        }
        LoopRow::Bulk(bulk) => text.extend([
            safe(&bulk.describe(scene.now), theme.text).into(),
            Line::styled("Each write holds up a PostHog request thread. Volume alone is no loop.", theme.dim),
        ]),
        LoopRow::Caveats => {
            let loops = scene.snapshot.loops();
            text.extend(loops.caveats().iter().map(|caveat| safe(caveat, theme.warn).into()));
            text.extend(loops.unreadable().take(UNREADABLE_SHOWN).map(|row| Line::styled(row, theme.text)));
        }
    }
    if let Some(explanation) = found.explanation() {
        if !matches!(found, LoopRow::Ended(_)) {
            text.push(field(theme, "Remedy", LABELS, safe(&explanation.advice(), theme.title)));
        }
        // Without a label it fits on one row, where a terminal can pick it up as a link.
        text.push(safe(&explanation.link, theme.accent).into());
    }
    text
}

/// Steps that lead back to their start are drawn as a ring, and any others as arrows.
fn cycle(explanation: &Explanation, theme: &Theme) -> Text {
    let edge = |glyphs: &'static str| Span::styled(glyphs, theme.accent);
    let name = |workflow: &Workflow| safe(workflow.label(), theme.title);
    let said = |step: &LoopStep| [safe(&step.action(), theme.text), "  ".into(), safe(&step.grounds(), theme.dim)];
    let mut text = Text::new();
    let (shown, rest) = explanation.steps.split_at(explanation.steps.len().min(STEPS_SHOWN));
    for chain in shown.chunk_by(|a, b| a.to == b.from) {
        let is_ring = chain.first().map(|step| &step.from) == chain.last().map(|step| &step.to);
        for (index, step) in chain.iter().enumerate() {
            if is_ring {
                text.push(spans![edge(if index == 0 { "╭→ " } else { "│  " }), name(&step.from)]);
                let arrow = edge(if index + 1 == chain.len() { "╰───╯ " } else { "│   ↓ " });
                text.push(std::iter::once(arrow).chain(said(step)).collect());
            } else {
                let arrow = [name(&step.from), edge(" → "), name(&step.to), "  ".into()];
                text.push(arrow.into_iter().chain(said(step)).collect());
            }
        }
    }
    if !rest.is_empty() {
        text.push(Line::styled(format!("and {} more", count(rest.len() as u64)), theme.dim));
    }
    text.push(Line::default());
    text
}

fn figures(one: &LiveLoop, scene: &Scene) -> Text {
    let theme = scene.theme;
    let sampled = if scene.snapshot.loops().coverage() == Some(1.0) { "" } else { " (those that were sampled)" };
    let last = one.describe_last_lap(scene.now);
    let mut text = vec![
        field(theme, "Laps", LABELS, format!("{}{sampled}, the last {last}", one.describe_laps())),
        field(theme, "Pace", LABELS, pace_line(one, 30, scene)),
        field(theme, "Caught", LABELS, one.describe_accounts()),
    ];
    let drawn = |id: &&String| one.explanation.steps.iter().any(|step| step.from.id == **id || step.to.id == **id);
    let others: Vec<_> = one.workflows.iter().filter(|id| !drawn(id)).take(20).map(String::as_str).collect();
    if !others.is_empty() {
        text.push(field(theme, "Also", LABELS, safe(&others.join(", "), theme.text)));
    }
    text
}

/// Laps over the last window. What came before the watch began is unknown.
fn pace(one: &LiveLoop, scene: &Scene) -> Vec<Option<f64>> {
    let (watched, slots) = (scene.snapshot.loops().watched().unwrap_or(0), one.pace.len() as i64);
    let slot = |(&laps, before): (&u64, i64)| {
        (laps > 0 || before * scene.config.loops.window_millis() < watched * slots).then_some(laps as f64)
    };
    one.pace.iter().zip((0..slots).rev()).map(slot).collect()
}

pub fn draw_pace(area: Rect, buf: &mut Buffer, scene: &Scene, one: &LiveLoop) {
    let (values, period) = (&pace(one, scene), scene.now - scene.config.loops.window_millis()..scene.now);
    let mut caption = spans![span!(scene.theme.dim; "Laps: ")];
    caption.extend(count_caption(values, &period, scene.theme));
    let marks = crate::tui::views::rollout_marks(scene, scene.config.team_id_rollout());
    Chart { values, period, scale: ChartScale::Count, caption, marks }.draw(area, buf, scene.theme, scene.now);
}

/// `8 laps/min  ▂▃▅▆▇▇▇`, in `width` cells.
pub fn pace_line(one: &LiveLoop, width: u16, scene: &Scene) -> Line<'static> {
    let rate = match one.laps_per_minute {
        Some(rate) if rate < 1.0 => format!("a lap every {} ", text::age((60_000.0 / rate) as i64)),
        rate => format!("{} laps/min ", or_unknown(rate, text::compact)),
    };
    let room = width.saturating_sub(rate.len() as u16).min(30);
    let spark = spark(&pace(one, scene), room, None);
    spans![rate, Span::styled(spark, scene.theme.accent)]
}

pub fn accounts(one: &LiveLoop, theme: &Theme) -> Text {
    let line = |caught: &LoopingAccount| {
        let laps = format!("{:>10}  ", plural(caught.laps, "lap"));
        let name = caught.name.as_ref().map(|name| format!("{name}  ")).unwrap_or_default();
        spans![Span::styled(laps, theme.dim), safe(&name, theme.text), safe(&caught.account_id, theme.dim)]
    };
    let more = one.accounts.saturating_sub(one.caught.len()) as u64;
    let more = (more > 0).then(|| Line::styled(format!("{:12}and {} more", "", count(more)), theme.dim));
    one.caught.iter().map(line).chain(more).collect()
}

pub fn timeline_title(one: &LiveLoop) -> String {
    let account = one.caught.first().map_or("", |caught| caught.name.as_ref().unwrap_or(&caught.account_id));
    format!("Timeline of {}", clean(account))
}

/// The newest first.
pub fn timeline(one: &LiveLoop, theme: &Theme) -> Text {
    let changes: Vec<_> = one.timeline.iter().rev().map(|moment| (moment, text::shorten(&moment.tag, 24))).collect();
    let width = changes.iter().map(|(_, tag)| tag.chars().count()).max().unwrap_or(0);
    let lines = changes.iter().map(|(moment, tag)| {
        let (sign, style) = if moment.change == Change::Added { ('+', theme.good) } else { ('−', theme.warn) };
        let time = Span::styled(format!("{}  ", text::clock(moment.time.as_millisecond())), theme.dim);
        spans![time, safe(&format!("{sign} {tag:width$}  "), style), safe(moment.workflow.label(), theme.text)]
    });
    lines.collect()
}
