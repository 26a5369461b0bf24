//! The row above the footer: how far the numbers on screen can be trusted, and the time that they are from.

use std::time::Duration;

use crate::engine::{SourceKind, SourceState};
use crate::tui::prelude::*;
use crate::watch::rollout::pod::PodState;

pub fn draw(area: Rect, buf: &mut Buffer, scene: &Scene, frozen_for: Option<Duration>) {
    let theme = scene.theme;
    let clock = span!(theme.dim; text::clock(scene.now));
    let clock = match frozen_for {
        Some(time) => spans![span!(theme.alarm; " FROZEN {} ", text::age(time.as_millis() as i64)), " ", clock],
        None => spans![clock],
    };
    let kinds = [(SourceKind::Kafka, "kafka"), (SourceKind::Metrics, "metrics"), (SourceKind::Flows, "flows")];
    let items = kinds.into_iter().filter_map(|(kind, name)| sources(scene, kind, name));
    let row = Line::from_iter(items.flat_map(|item| item.spans.into_iter().chain([Span::raw("  ")])));
    split_line(area, buf, row, clock);
}

fn item(theme: &Theme, name: &'static str, style: Style, state: impl Into<String>) -> Line<'static> {
    spans![span!(theme.dim; "{name} "), Span::styled(state.into(), style)]
}

/// One word for all the sources of a kind, if there are any.
fn sources(scene: &Scene, kind: SourceKind, name: &'static str) -> Option<Line<'static>> {
    let theme = scene.theme;
    let all: Vec<_> = scene.snapshot.sources.iter().filter(|source| source.kind == kind).collect();
    let count = |state| all.iter().filter(|source| source.state == state).count();
    let (ok, down) = (count(SourceState::Ok), count(SourceState::Down));
    let (style, state) = match all.iter().filter_map(|source| source.last_ok).max() {
        _ if all.is_empty() && (kind != SourceKind::Kafka || scene.config.clusters.is_empty()) => return None,
        _ if down > 0 && ok > 0 => (theme.bad, format!("{down}/{} down", all.len())),
        Some(last_ok) if down > 0 => (theme.bad, format!("down {}", text::age(scene.now - last_ok))),
        None if down > 0 => (theme.bad, "down".into()),
        _ if all.is_empty() || ok < all.len() => (theme.warn, "connecting".into()),
        _ => match scene.snapshot.metrics.as_ref().filter(|_| kind == SourceKind::Metrics) {
            Some(fleet) => {
                let (pods, down) = (fleet.pods.len(), fleet.count(PodState::Down));
                (if down > 0 { theme.warn } else { theme.good }, format!("{}/{pods}", pods - down))
            }
            None => (theme.good, "ok".into()),
        },
    };
    Some(item(theme, name, style, state))
}
