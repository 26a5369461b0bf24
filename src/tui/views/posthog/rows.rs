//! The rows of the Loops view, of whatever kind, and what is said where there are none.

use crate::tui::prelude::*;
use crate::vendors::posthog::loops::{BulkTagging, Certainty, Cycle, Explanation, LiveLoop, LoopsReport};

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
