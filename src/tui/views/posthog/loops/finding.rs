//! One row of the Loops view, of whatever kind.

use crate::tui::prelude::*;
use crate::vendors::{Bulk, Certainty, Cycle, Explanation, Live, Loops};

#[derive(Clone, Copy)]
pub enum LoopRow<'a> {
    Live(&'a Live),
    Cycle(&'a Cycle),
    Bulk(&'a Bulk),
    Ended(&'a Live),
    /// Reasons why the list may be short of something.
    Caveats,
}

/// The most urgent first.
pub fn findings<'a>(loops: &Loops<'a>) -> Vec<LoopRow<'a>> {
    let mut all: Vec<_> = loops.live().iter().map(LoopRow::Live).collect();
    all.extend((!loops.caveats(0).is_empty()).then_some(LoopRow::Caveats));
    all.extend(loops.cycles.iter().flatten().copied().map(LoopRow::Cycle));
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
        Some(self.team())
            .filter(|team| !team.is_empty())
            .map_or_else(|| kind.into(), |team| format!("{kind} in {team}"))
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
            Self::Caveats => scene.snapshot.loops().caveats(scene.now).join(" "),
        }
    }

    pub fn cells(self, scene: &Scene) -> Vec<Line<'static>> {
        let figures = match self {
            Self::Live(one) => format!("{}, {}", text::plural(one.laps, "lap"), one.describe_accounts()),
            Self::Ended(one) => format!("last lap {} ago", text::age(scene.now - one.last_lap.as_millisecond())),
            Self::Cycle(cycle) if !cycle.drafts.is_empty() => "waits for a draft".into(),
            Self::Cycle(_) => "not seen running".into(),
            Self::Bulk(bulk) => {
                format!("{} writes/min{}", text::count(bulk.per_minute), if bulk.ongoing { "" } else { ", over" })
            }
            Self::Caveats => String::new(),
        };
        let what = Line::raw(clean(&self.what(scene)).into_owned());
        vec![self.badge(scene.theme).into(), self.team().into(), what, Line::styled(figures, scene.theme.dim)]
    }
}
