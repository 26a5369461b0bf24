//! Describes one live loop: its cycle, its pace, its accounts, and what to switch off.

use std::cmp::Reverse;

use petgraph::algo::is_cyclic_directed;
use petgraph::graphmap::DiGraphMap;

use super::group::{AccountLoop, RepeatedChanges};
use super::track::{LapRun, TaggedAccount};
use crate::runtime::prelude::*;
use crate::vendors::posthog::event::Change;
use crate::vendors::posthog::loops::finding::timestamp;
use crate::vendors::posthog::loops::{
    Basis, Definitions, Explanation, LiveLoop, LoopStep, LoopingAccount, TimelineEntry,
};

const ACCOUNTS_SHOWN: usize = 20;
const MOMENTS_SHOWN: usize = 40;
const PACE_SLOTS: usize = 60;

/// `rings` are the same loop as it runs on each account.
pub fn describe(
    mut rings: Vec<AccountLoop>,
    capped: bool,
    window: Millis,
    definitions: &Definitions,
    now: Millis,
) -> Option<LiveLoop> {
    rings.sort_by_cached_key(|ring| (Reverse(ring.lead().map(|run| run.laps)), &ring.account.id));
    let (first, lead) = (rings.first()?, rings.first()?.lead()?);
    let team = first.account.team;
    let mut workflows: BTreeSet<_> = rings.iter().flat_map(|ring| &ring.members).map(|member| member.id).collect();
    let cycle = workflows.iter().find_map(|id| definitions.cycle_of(team, id)).map(|index| &definitions.cycles[index]);
    let simple = cycle.filter(|cycle| cycle.is_drawn_whole());
    workflows.extend(simple.iter().flat_map(|cycle| &cycle.workflows).map(String::as_str));
    let fullest = rings.iter().rev().max_by_key(|ring| ring.members.len())?;
    let explanation = match simple.filter(|_| fullest.members.len() < workflows.len()) {
        // Not every workflow's laps have been seen yet, so the definitions give a fuller cycle.
        Some(cycle) => {
            let Explanation { steps, switch_off, breaks_it, .. } = cycle.explanation.clone();
            definitions.explain(Some(team), steps, switch_off, breaks_it)
        }
        None => {
            let steps = steps(fullest, definitions);
            let breaker = breaker(fullest, &steps).filter(|_| fullest.members.len() == workflows.len());
            // Cycles that keep each other going have no workflow in common, yet one switch stops both.
            let predicted = simple.map(|cycle| &cycle.explanation).filter(|explanation| explanation.breaks_it);
            let breaker = breaker.or(predicted.map(|explanation| explanation.switch_off.id.as_str()));
            let switch_off = definitions.workflow(team, breaker.unwrap_or(fullest.members.first()?.id));
            definitions.explain(Some(team), steps, switch_off, breaker.is_some())
        }
    };
    let distinct = rings.iter().unique_by(|ring| &ring.account.id).collect_vec();
    Some(LiveLoop {
        team,
        workflows: workflows.into_iter().map(str::to_owned).collect(),
        accounts: distinct.len(),
        accounts_capped: capped,
        laps: lead.laps,
        laps_per_minute: (lead.period() > 0.0).then(|| 60_000.0 / lead.period()),
        since: timestamp(rings.iter().filter_map(AccountLoop::lead).map(|run| run.since).min()?),
        last_lap: timestamp(rings.iter().map(AccountLoop::last).max()?),
        predicted: cycle.map(|cycle| cycle.certainty),
        explanation,
        caught: distinct.iter().take(ACCOUNTS_SHOWN).filter_map(|ring| caught(ring)).collect(),
        timeline: timeline(first, definitions),
        pace: pace(&rings, window, now),
    })
}

fn caught(ring: &AccountLoop) -> Option<LoopingAccount> {
    let TaggedAccount { id, name, .. } = ring.account;
    Some(LoopingAccount { account_id: id.clone(), name: name.clone(), laps: ring.lead()?.laps })
}

/// The members in the order in which they usually follow the first one.
fn in_turn<'a>(ring: &'a AccountLoop<'a>) -> Vec<&'a RepeatedChanges<'a>> {
    let starts = ring.members.first().map_or(&[][..], |member| member.lead.sightings);
    let mut members: Vec<_> = ring.members.iter().collect();
    members.sort_by_cached_key(|member| {
        let delays = member.lead.sightings.iter().filter_map(|lap| {
            let start = starts[..starts.partition_point(|start| start.time() <= lap.time())].last()?;
            Some(lap.time() - start.time())
        });
        let delays = delays.sorted().collect_vec();
        delays.get(delays.len().saturating_sub(1) / 2).copied().unwrap_or(Millis::MAX)
    });
    members
}

/// Each member's causes: the changes that its definition hears, or else the change that comes before it in time.
fn steps(ring: &AccountLoop, definitions: &Definitions) -> Vec<LoopStep> {
    let team = ring.account.team;
    let members = in_turn(ring);
    let step = |from: &RepeatedChanges, run: &LapRun, to: &RepeatedChanges, basis| LoopStep {
        from: definitions.workflow(team, from.id),
        to: definitions.workflow(team, to.id),
        change: run.edit.change,
        tag: run.edit.tag.clone(),
        basis,
        undone_by: members.iter().find(|member| member.undoes(run)).map(|member| definitions.workflow(team, member.id)),
    };
    let mut steps = Vec::new();
    for (before, to) in members.iter().zip(members.iter().cycle().skip(1)) {
        let flow = definitions.flow(team, to.id);
        let heard = |run: &&LapRun| flow.is_some_and(|flow| flow.can_hear(run.edit.change, run.edit.tag.as_deref()));
        let known =
            members.iter().filter_map(|from| Some(step(from, from.runs.iter().find(heard)?, to, Basis::Definitions)));
        let known: Vec<_> = known.collect();
        if known.is_empty() {
            let run = before.runs.iter().find(|run| run.edit.change == Change::Added).unwrap_or(&before.lead);
            steps.push(step(before, run, to, Basis::Timing));
        }
        steps.extend(known);
    }
    steps
}

/// A workflow that lies on every cycle. Timing alone cannot tell a member from a bystander that merely follows, so one
/// that undoes another's change is preferred: without it, that change cannot happen again.
fn breaker<'a>(ring: &AccountLoop<'a>, steps: &[LoopStep]) -> Option<&'a str> {
    let undoes_another = |member: &RepeatedChanges| {
        ring.members.iter().any(|other| other.id != member.id && other.runs.iter().any(|run| member.undoes(run)))
    };
    let is_cyclic_without = |off: Option<&str>| {
        let edges = steps.iter().map(|step| (step.from.id.as_str(), step.to.id.as_str()));
        let edges = edges.filter(|&(from, to)| off != Some(from) && off != Some(to));
        is_cyclic_directed(&DiGraphMap::<_, ()>::from_edges(edges))
    };
    let breakers = ring.members.iter().filter(|member| !is_cyclic_without(Some(member.id)));
    Some(breakers.min_by_key(|member| !undoes_another(member))?.id)
}

fn timeline(ring: &AccountLoop, definitions: &Definitions) -> Vec<TimelineEntry> {
    let mut moments = Vec::new();
    for member in &ring.members {
        for run in &member.runs {
            let latest = run.sightings.iter().tail(MOMENTS_SHOWN);
            let repeated = latest.filter_map(|sighting| Some((sighting, run.edit.tag.as_ref()?)));
            let made_up = run.made_up.iter().flat_map(|made_up| &made_up.latest).map(|(sighting, tag)| (sighting, tag));
            let all = repeated.chain(made_up);
            moments.extend(all.map(|(sighting, tag)| (sighting.time(), member.id, run.edit.change, tag, sighting)));
        }
    }
    moments.sort_unstable();
    // A made-up tag that comes again is in two runs.
    moments.dedup();
    let moment = |&(time, id, change, tag, _): &(Millis, &str, Change, &String, _)| TimelineEntry {
        time: timestamp(time),
        workflow: definitions.workflow(ring.account.team, id),
        change,
        tag: tag.clone(),
    };
    moments.iter().tail(MOMENTS_SHOWN).map(moment).collect()
}

fn pace(rings: &[AccountLoop], window: Millis, now: Millis) -> Vec<u64> {
    let width = (window / PACE_SLOTS as Millis).max(1);
    let mut slots = vec![0; PACE_SLOTS];
    for lap in rings.iter().filter_map(AccountLoop::lead).flat_map(LapRun::lap_times) {
        if let Some(slot) = slots.get_mut((now / width - lap / width).max(0) as usize) {
            *slot += 1;
        }
    }
    slots.reverse();
    slots
}
