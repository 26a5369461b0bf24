//! Sorts repeated changes into loops: first the workflows on one account, then the accounts of one team.

use petgraph::unionfind::UnionFind;

use super::made_up::OtherCauses;
use super::track::{LapRun, LoopThresholds, TaggedAccount};
use crate::runtime::prelude::*;
use crate::vendors::posthog::event::Actor;
use crate::vendors::posthog::loops::{Certainty, Definitions};

/// One workflow's repeated changes to one account.
pub struct RepeatedChanges<'a> {
    pub id: &'a str,
    pub runs: Vec<LapRun<'a>>,
    /// The run by which its laps are counted.
    pub lead: LapRun<'a>,
    cycle: Option<usize>,
}

impl RepeatedChanges<'_> {
    pub fn undoes(&self, other: &LapRun) -> bool {
        self.runs.iter().any(|run| run.edit.tag == other.edit.tag && run.edit.change != other.edit.change)
    }

    /// Workflows on one cycle take turns, so neither gets far ahead.
    fn keeps_step_with(&self, other: &Self) -> bool {
        let (from, to) = (self.lead.since.max(other.lead.since), self.lead.last.max(other.lead.last));
        let (these, those) = (self.lead.laps_between(from, to), other.lead.laps_between(from, to));
        these.min(those) > 0 && these.abs_diff(those) <= (these.max(those) / 8).max(1)
    }
}

/// The workflows that go round together on one account.
pub struct AccountLoop<'a> {
    pub account: &'a TaggedAccount,
    pub members: Vec<RepeatedChanges<'a>>,
}

impl<'a> AccountLoop<'a> {
    pub fn last(&self) -> Millis {
        self.members.iter().flat_map(|member| &member.runs).map(|run| run.last).max().unwrap_or_default()
    }

    pub fn lead(&self) -> Option<LapRun<'a>> {
        self.members.iter().map(|member| member.lead).min_by_key(|run| (std::cmp::Reverse(run.laps), run.since))
    }
}

/// `is_capped` says that the account may have been dropped for want of room, with what was known of it.
pub fn loops_on_account<'a>(
    account: &'a TaggedAccount,
    is_capped: bool,
    rules: &LoopThresholds,
    definitions: &Definitions,
) -> Vec<AccountLoop<'a>> {
    if !account.tracks.iter().any(|track| track.runs(rules).any(|run| run.is_loop)) {
        return Vec::new();
    }
    let mut members = members(account, is_capped, rules, definitions);
    drop_followers(&mut members, account.team, definitions);
    let sets = link(&members, rules.window);
    let rings = (0..members.len()).map(|index| sets.find(index)).zip(members).into_group_map();
    let rings = rings.into_iter().sorted_by_key(|(set, _)| *set).map(|(_, members)| members);
    let looping = rings.filter(|members| members.iter().any(|member| member.lead.is_loop));
    looping.map(|members| AccountLoop { account, members }).collect()
}

fn members<'a>(
    account: &'a TaggedAccount,
    is_capped: bool,
    rules: &LoopThresholds,
    known: &Definitions,
) -> Vec<RepeatedChanges<'a>> {
    let mut by_workflow = BTreeMap::<_, Vec<_>>::new();
    let (mut outside, causes) = (Vec::new(), OtherCauses::on(account, is_capped, rules));
    for track in &account.tracks {
        match &track.edit.actor {
            Actor::Workflow(id) => {
                let best = track.runs(rules).filter(|run| run.laps > 1).max_by_key(|run| (run.is_loop, run.last));
                by_workflow.entry(id.as_str()).or_default().extend(best);
            }
            Actor::User | Actor::System => outside.extend(track.runs(rules)),
            Actor::Unknown => {}
        }
    }
    let member = |(id, mut runs): (&'a str, Vec<LapRun<'a>>)| {
        let cycle = known.cycle_of(account.team, id);
        if cycle.is_none_or(|cycle| known.cycles[cycle].certainty != Certainty::Likely) {
            runs.retain(|run| !outside.iter().any(|outside| drives(outside, run)));
        }
        runs.retain(|run| !causes.explain(run));
        let latest = runs.iter().max_by_key(|run| (run.is_loop, run.last))?.last;
        runs.retain(|run| (run.last - latest).abs() <= rules.window);
        runs.sort_by_key(|run| (!run.is_loop, std::cmp::Reverse(run.laps), run.edit));
        Some(RepeatedChanges { id, lead: *runs.first()?, runs, cycle })
    };
    by_workflow.into_iter().filter_map(member).collect()
}

/// A workflow that repeats itself no more often than a person or a sync does is only reacting to them.
fn drives(outside: &LapRun, run: &LapRun) -> bool {
    let Some(first) = run.sightings.first() else { return false };
    let changes = outside.laps_between(first.time() - run.period() as Millis, run.last);
    changes > 1 && changes + 1 >= run.sightings.len()
}

/// Where a predicted cycle is running, a workflow that it merely triggers is not part of it.
fn drop_followers(members: &mut Vec<RepeatedChanges>, team: u32, definitions: &Definitions) {
    if !members.iter().any(|member| member.cycle.is_some() && member.lead.is_loop) {
        return;
    }
    let edits: Vec<_> = members.iter().flat_map(|member| &member.runs).map(|run| run.edit).collect();
    members.retain(|member| {
        let flow = definitions.flow(team, member.id).filter(|_| member.cycle.is_none());
        !flow.is_some_and(|flow| edits.iter().any(|edit| flow.can_hear(edit.change, edit.tag.as_deref())))
    });
}

/// Joins workflows by the strongest evidence that there is: definitions, then shared tags, then timing.
fn link(members: &[RepeatedChanges], window: Millis) -> UnionFind<usize> {
    let mut sets = UnionFind::new(members.len());
    let all = || members.iter().enumerate();
    let peers =
        |a: usize| all().filter(move |&(b, other)| a != b && (members[a].lead.last - other.lead.last).abs() <= window);
    for (a, one) in all() {
        for (b, other) in peers(a) {
            let linked = match (one.cycle, other.cycle) {
                (Some(this), Some(that)) => this == that,
                _ => other.runs.iter().any(|run| one.undoes(run)),
            };
            if linked {
                sets.union(a, b);
            }
        }
    }
    // A set that is predicted, or that undoes all its own changes, is a whole loop. The rest are joined by timing.
    let is_whole = |a: usize| {
        let set: Vec<_> = all().filter(|&(b, _)| sets.equiv(a, b)).map(|(_, member)| member).collect();
        let undone = |run| set.iter().any(|member| member.undoes(run));
        members[a].cycle.is_some() || (set.len() > 1 && set.iter().flat_map(|member| &member.runs).all(undone))
    };
    let whole: Vec<_> = (0..members.len()).map(is_whole).collect();
    for (a, one) in all().filter(|&(a, _)| !whole[a]) {
        let mut in_step = peers(a).filter(|(_, other)| one.keeps_step_with(other)).map(|(b, _)| b).peekable();
        let first = in_step.peek().copied();
        let loose: Vec<_> = in_step.filter(|&b| !whole[b]).collect();
        for &b in if loose.is_empty() { first.as_slice() } else { &loose } {
            sets.union(a, b);
        }
    }
    // Sampling or a late partition makes lap counts differ, so a workflow that is still alone joins the nearest in pace.
    for (a, one) in all().filter(|&(a, one)| !whole[a] && one.lead.is_loop && !one.undoes(&one.lead)) {
        let gap = |other: &RepeatedChanges| (one.lead.period() - other.lead.period()).abs() as u64;
        if !peers(a).any(|(b, _)| sets.equiv(a, b))
            && let Some((b, _)) = peers(a).min_by_key(|(_, other)| gap(other))
        {
            sets.union(a, b);
        }
    }
    sets
}

#[derive(PartialEq, Eq, Hash)]
enum SharedPart<'a> {
    Workflow(&'a str),
    Cycle(usize),
}

/// The account loops of one team that share a workflow, or a simple predicted cycle, are one loop.
pub fn across_accounts<'a>(rings: Vec<AccountLoop<'a>>, definitions: &Definitions) -> Vec<Vec<AccountLoop<'a>>> {
    let mut sets = UnionFind::new(rings.len());
    let mut first_with = HashMap::new();
    for (index, ring) in rings.iter().enumerate() {
        for member in &ring.members {
            let cycle = member.cycle.filter(|&cycle| definitions.cycles[cycle].is_drawn_whole());
            let shared = cycle.map_or(SharedPart::Workflow(member.id), SharedPart::Cycle);
            sets.union(index, *first_with.entry((ring.account.team, shared)).or_insert(index));
        }
    }
    (0..rings.len()).map(|index| sets.find(index)).zip(rings).into_group_map().into_values().collect()
}
