//! Joins the groups of different pipelines that are one cause.

use super::causes::Cause;
use super::names::{OTHER, Symbol, TextColumn, TextPool};
use super::packed::PackedPark;
use super::totals::GroupTotals;
use super::{Index, Retention};
use crate::runtime::prelude::*;

/// How many templates of one frame are tried on the other pipelines' causes.
const MOST_TRIED: usize = 32;

impl Index {
    /// Also renumbers `members` for the joined groups, with their tenants' names in `tenants`.
    pub(super) fn join_causes(
        &self,
        groups: Vec<GroupTotals>,
        members: &mut [PackedPark],
        tenants: &mut TextPool,
    ) -> Vec<GroupTotals> {
        let causes = Vec::from_iter(groups.iter().filter_map(|group| {
            let part = group.parts.first()?;
            part.grouping.causes.as_ref()?.list.get(part.id as usize)
        }));
        let (places, names) = join(&causes);
        let pipelines = Vec::from_iter(groups.iter().map(|group| group.place().0));
        let mut joined = Vec::<GroupTotals>::new();
        for (group, place) in groups.into_iter().zip(&places) {
            match joined.get_mut(*place) {
                Some(first) => first.absorb(group),
                None => joined.push(GroupTotals { label: names[*place].clone(), ..group }),
            }
        }
        let mut renumbered = HashMap::<_, Symbol, foldhash::fast::FixedState>::default();
        for member in members {
            let (pipeline, own) = (pipelines[member.slot()], member.tenant());
            let intern = || tenants.intern(Some(self.of(pipeline).names[TextColumn::Tenant].label(own)));
            let tenant = if own <= OTHER { own } else { *renumbered.entry((pipeline, own)).or_insert_with(intern) };
            *member = PackedPark::new(places[member.slot()] as u32, tenant, member.age());
        }
        joined
    }
}

/// Numbers the joined causes in the order that they come, and names each. A pipeline with few parks of a cause has not
/// learnt what varies in it, so its groups join the most general template that they fit.
fn join(causes: &[&Cause]) -> (Vec<usize>, Vec<Arc<str>>) {
    let general = causes.iter().map(|cause| &cause.template).filter(|template| template.wildcards() > 0);
    let general = general
        .sorted_by_key(|it| (std::cmp::Reverse(it.wildcards()), it.text()))
        .dedup_by(|a, b| a.text() == b.text());
    let by_frame = general.into_group_map_by(|template| template.frame());
    let (mut places, mut names) = (HashMap::<&str, usize>::new(), Vec::<Arc<str>>::new());
    let mut all = Vec::new();
    for cause in causes {
        let mut tried = by_frame.get(&cause.template.frame()).into_iter().flatten().take(MOST_TRIED);
        let template = tried.find(|it| cause.template.fits(it.text())).copied().unwrap_or(&cause.template);
        let place = *places.entry(template.text()).or_insert(names.len());
        match names.get_mut(place) {
            None if template.text() == cause.template.text() => names.push(cause.name.clone()),
            None => names.push(template.name(None).into()),
            Some(name) if *name != cause.name => *name = template.name(None).into(),
            Some(_) => {}
        }
        all.push(place);
    }
    (all, names)
}

impl GroupTotals {
    fn absorb(&mut self, other: Self) {
        self.tally.merge(&other.tally, true);
        self.unlisted += other.unlisted;
        self.recent += other.recent;
        self.hazards = self.hazards.into_iter().chain(other.hazards).reduce(|own, more| (own.0 + more.0, own.1));
        self.parts.extend(other.parts);
        self.parts.sort_by_key(|part| part.grouping.pipeline);
        // The topic that loses a park first speaks for all. It is "never" only if every topic keeps its parks for ever.
        let urgency = |expires: Option<Millis>, retention| {
            (expires.unwrap_or(Millis::MAX), retention != Retention::Unknown, retention == Retention::Forever)
        };
        if urgency(other.expires, other.retention) < urgency(self.expires, self.retention) {
            (self.expires, self.retention) = (other.expires, other.retention);
        }
    }
}
