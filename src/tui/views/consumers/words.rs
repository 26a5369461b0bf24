//! Figures and states as both tables show them.

use crate::consumers::LagState;
use crate::tui::prelude::*;

pub fn rate(rate: Option<f64>) -> String {
    or_unknown(rate, |rate| format!("{}/s", text::compact(rate)))
}

/// Nothing is green that nobody is seen to read.
pub fn outlook(theme: &Theme, state: LagState, has_reader: bool, words: String) -> Line<'static> {
    let (sign, style) = match state {
        LagState::KeepingUp | LagState::CatchingUp if !has_reader => ("○", theme.warn),
        LagState::KeepingUp => ("✓", theme.good),
        LagState::CatchingUp => ("↓", theme.info),
        LagState::Unknown => ("·", theme.dim),
        LagState::FallingBehind => ("↑", theme.warn),
        LagState::NoMembers => ("○", theme.warn),
        LagState::NoCommits => ("?", theme.warn),
        LagState::Stalled => ("✗", theme.bad),
    };
    Line::styled(format!("{sign} {words}"), style)
}
