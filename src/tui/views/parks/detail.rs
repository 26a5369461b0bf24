//! The panel about the group under the cursor.

use std::slice::from_ref;

use crate::filter::Field;
use crate::parks::{Groups, ParkGroup, ParkState, Retention};
use crate::tui::prelude::*;
use crate::tui::views::{chart_marks, own_word};

const LABEL: usize = 9;

pub fn ago(at: Millis, now: Millis) -> String {
    or_unknown((at >= 0).then_some(at), |at| text::age(now.saturating_sub(at)))
}

/// Nothing is known of the time since one of its topics could last be read.
pub fn trend(group: &ParkGroup, groups: &Groups, scene: &Scene) -> Vec<Option<f64>> {
    let topics = group.key.pipelines().filter_map(|id| scene.snapshot.parks.get(id.0));
    let known_until = topics.filter(|it| it.error.is_some()).map(|it| it.read_at.unwrap_or(Millis::MIN)).min();
    let step = (groups.span.end - groups.span.start) / group.trend.len().max(1) as Millis;
    let is_known =
        |steps| group.unlisted == 0 && known_until.is_none_or(|until| groups.span.start + steps * step <= until);
    (1..).zip(&group.trend).map(|(steps, parks)| is_known(steps).then_some(f64::from(*parks))).collect()
}

pub fn expiry_style(group: &ParkGroup, scene: &Scene) -> Style {
    let soon = scene.now + scene.config.alerts.expiring_within.as_millis() as Millis;
    if group.expires().is_some_and(|at| at < soon) { scene.theme.warn } else { scene.theme.dim }
}

pub fn draw(area: Rect, buf: &mut Buffer, scene: &Scene, groups: &Groups, group: &ParkGroup) {
    let theme = scene.theme;
    let inner = panel(area, buf, theme, group.pipeline_text());
    let describe = |state| Some(format!("{} {}", count(group.tally.in_state(state).filter(|n| *n > 0)?), state.name()));
    corner(area, buf, Line::styled(ParkState::ALL.into_iter().filter_map(describe).join(", "), theme.dim));
    let is_tall = inner.height >= 12;
    let (label, facts) = (Line::raw(clean(&group.key.label)).bold(), facts(group, is_tall, scene));
    // A tall panel has the chart under the text, and a flat one beside it if it is wide enough.
    let [words, plot] = if is_tall {
        let rows = wrapped_height(&facts, inner.width).saturating_add(wrapped_height(from_ref(&label), inner.width));
        vertical![==rows.min(inner.height - 6), *=1].spacing(1).areas(inner)
    } else if inner.width >= 110 {
        horizontal![*=3, *=2].spacing(3).areas(inner)
    } else {
        [inner, Rect::ZERO]
    };
    let wrapped = facts.iter().flat_map(|fact| wrap(fact, words.width)).collect_vec();
    let facts = if is_tall && wrapped.len() < words.height.into() { wrapped } else { facts };
    let mut text = wrap(&label, words.width);
    text.truncate(usize::from(words.height).saturating_sub(facts.len()).max(1));
    lines(words, buf, text.into_iter().chain(facts));
    if !plot.is_empty() && group.unlisted == 0 {
        let (values, period) = (&trend(group, groups, scene), groups.span.clone());
        let caption = count_caption(values, &period, theme);
        let marks = chart_marks(scene, |pipeline| group.pipelines.iter().any(|own| &**own == pipeline));
        Chart { values, period, scale: ChartScale::Count, caption, marks }.draw(plot, buf, theme, scene.now);
    }
}

fn facts<'a>(group: &'a ParkGroup, is_roomy: bool, scene: &Scene) -> Vec<Line<'a>> {
    let (theme, tally) = (scene.theme, &group.tally);
    let dim = |text: String| Span::styled(text, theme.dim);
    let when = |at| spans![text::time(at), dim(format!(" ({} ago)", ago(at, scene.now)))];
    let seen = match is_roomy {
        true => vec![("first", when(tally.first)), ("last", when(tally.last))],
        false => vec![(
            "first",
            when(tally.first) + dim(", last ".into()) + Span::raw(ago(tally.last, scene.now)) + dim(" ago".into()),
        )],
    };
    let word = own_word(group.key.pipelines().map(|id| scene.pipelines.get(id)), Field::Tenant, "tenant");
    let mut tenants = spans![or_unknown(group.tenants, |tenants| format!("{}: ", plural(tenants, &word)))];
    for (tenant, parks) in &group.top_tenants {
        tenants.extend([Span::styled(clean(tenant), theme.info), dim(format!(" ×{} ", count(*parks)))]);
    }
    let expires = match (group.retention, group.expires()) {
        (Retention::Unknown, _) => spans![text::UNKNOWN, dim("  the topic's retention is not known".into())],
        (Retention::For(_), None) => spans![text::UNKNOWN, dim("  none of these needs a replay".into())],
        (_, at) => {
            let at = at.map(|at| format!("  retention may delete the oldest at {}", text::time(at)));
            let expiry = Span::styled(group.expiry_text(scene.now), expiry_style(group, scene)).not_dim();
            spans![expiry, dim(at.unwrap_or_default())]
        }
    };
    let hazard = group.hazards.map(|(parks, hazard)| format!("▲ {}: {}", plural(parks, "park"), hazard.why));
    let hazard = hazard.map(|hazard| ("unsafe", Line::styled(hazard, theme.warn)));
    let pipelines = (group.pipelines.len() > 1).then(|| ("on", Line::styled(group.pipelines.join(", "), theme.info)));
    let tenants = (!group.top_tenants.is_empty()).then_some(("affects", tenants));
    let facts = pipelines.into_iter().chain(seen).chain(tenants).chain([("expires", expires)]).chain(hazard);
    facts.map(|(label, value)| field(theme, label, LABEL, value)).collect()
}
