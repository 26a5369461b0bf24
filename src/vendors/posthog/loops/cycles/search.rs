//! Looks for a start from which a cycle repeats, by running its workflows in the order of their triggers.

use super::growth::never_empties;
use super::scope::{AccountTags, CycleScope, Descent, SearchSteps, TagFlip, Triggers, WaitingRun, toggle};
use crate::runtime::prelude::*;
use crate::vendors::posthog::event::Change;
use crate::vendors::posthog::flows::Tags;
use crate::vendors::posthog::loops::{ExampleRun, TagChange, WorkflowRun};

/// Every cycle gets these, which is ample for a plain ring of any length.
const STEPS_A_WORKFLOW: usize = 100;
/// A cycle that needs more may use a part of what is left of these.
const SHARED_STEPS: usize = 2_000_000;
/// A queue that is longer than this, and than twice the number of workflows, is taken to be growing.
const LONG_QUEUE: usize = 32;

/// The steps that all cycles share, in whatever team.
pub struct SharedSteps {
    left: usize,
    /// Among many workflows each cycle gets less, so that the first few hard ones leave some for the rest.
    parts: usize,
}

impl SharedSteps {
    pub fn among(workflows: usize) -> Self {
        Self { left: SHARED_STEPS, parts: (workflows / 25).max(10) }
    }
}

/// A workflow, by its place in the team's, and its change that triggers the next.
pub type Turn<'a> = (usize, Change, &'a str);

pub struct Repetition<'a> {
    pub example: ExampleRun,
    /// A cycle that goes round in the example.
    pub ring: Vec<Turn<'a>>,
}

/// `members` are the places of the cycle's workflows in the team's, sorted.
pub fn find<'a>(triggers: &Triggers<'a>, members: &[usize], shared: &mut SharedSteps) -> Option<Repetition<'a>> {
    let extra = shared.left / shared.parts;
    let mut steps = SearchSteps(STEPS_A_WORKFLOW * members.len() + extra);
    let found = triggers.scope(members, members, &mut steps).and_then(|near| {
        try_starts(&near, &mut steps).or_else(|| {
            // Some cycles can be started only by another workflow, from a tag that they do not name.
            steps.spend(triggers.workflows())?;
            let wide = triggers.scope(members, &Vec::from_iter(0..triggers.workflows()), &mut steps)?;
            if wide.flows.len() > near.flows.len() { try_starts(&wide, &mut steps) } else { None }
        })
    });
    shared.left -= extra.saturating_sub(steps.0);
    found
}

/// The simplest starts go first: one change to an account with the usual tags, then more changes or other tags.
fn try_starts<'a>(scope: &CycleScope<'a>, steps: &mut SearchSteps) -> Option<Repetition<'a>> {
    let flips = [Change::Added, Change::Removed].into_iter().cartesian_product(0..scope.tags.len());
    let heard = flips.map(|(change, tag)| (tag, change)).filter(|&flip| scope.is_heard(flip));
    let heard = heard.sorted_by_cached_key(|&flip| {
        (scope.needs_workflow(flip), scope.members_hearing(flip).next().unwrap_or(usize::MAX))
    });
    let heard = heard.collect_vec();
    let usual = usual_tags(scope);
    for effort in 1..=scope.tags.len() {
        for changes in 1..=effort.min(heard.len()) {
            for first in heard.iter().copied().combinations(changes) {
                for toggled in (0..scope.tags.len()).combinations(effort - changes) {
                    steps.spend(effort)?;
                    if !first.iter().map(|(tag, _)| tag).chain(&toggled).all_unique() {
                        continue;
                    }
                    steps.spend(1 + usual.len())?;
                    let mut tags = usual.clone();
                    tags.retain(|&tag| !first.contains(&(tag, Change::Added)));
                    tags.extend(first.iter().filter(|flip| flip.1 == Change::Removed).map(|flip| flip.0));
                    for &tag in &toggled {
                        toggle(&mut tags, tag);
                    }
                    let first = first.iter().copied().sorted().collect();
                    if let Some(found) = Trial::new(scope, tags, first).repetition(steps) {
                        return Some(found);
                    }
                }
            }
        }
    }
    None
}

/// A tag must be there before its removal can trigger anything.
fn usual_tags(scope: &CycleScope) -> AccountTags {
    let triggers = scope.flows.iter().filter(|flow| flow.is_member).flat_map(|member| &member.flow.hears);
    let removals = triggers.filter(|heard| heard.change == Change::Removed && matches!(heard.tags, Tags::Only(_)));
    let named = removals.flat_map(|heard| heard.tags.named());
    named.filter_map(|tag| scope.tags.binary_search(&tag.as_str()).ok()).collect()
}

/// What follows from one start. A round is the runs that the round before it triggered.
struct Trial<'s, 'a> {
    scope: &'s CycleScope<'a>,
    starting_tags: AccountTags,
    first_change: Vec<TagFlip>,
    runs: Vec<(WaitingRun, Vec<TagFlip>)>,
    /// The tags and the queue before each round, and how many runs had gone by then.
    rounds: BTreeMap<(AccountTags, Vec<WaitingRun>), usize>,
}

impl<'s, 'a> Trial<'s, 'a> {
    fn new(scope: &'s CycleScope<'a>, starting_tags: AccountTags, first_change: Vec<TagFlip>) -> Self {
        Self { scope, starting_tags, first_change, runs: Vec::new(), rounds: BTreeMap::new() }
    }

    fn repetition(mut self, steps: &mut SearchSteps) -> Option<Repetition<'a>> {
        let (scope, mut tags, mut queue) = (self.scope, self.starting_tags.clone(), Vec::new());
        for &flip in &self.first_change {
            toggle(&mut tags, flip.0);
            let is_known = scope.trigger(flip, Descent::BeforeCycle(0), &mut queue);
            steps.spend(queue.len()).and(is_known)?;
        }
        while queue.iter().any(|run| run.descent != Descent::Other) {
            steps.spend(1 + tags.len() / 8 + queue.len())?;
            if let Some(from) = self.rounds.insert((tags.clone(), queue.clone()), self.runs.len()) {
                return self.describe(from, self.runs.len(), false);
            }
            if queue.len() > LONG_QUEUE.max(2 * scope.flows.len()) {
                let (from, to) = self.growing_lap(steps).filter(|_| never_empties(scope, &tags, &queue, steps))?;
                return self.describe(from, to, true);
            }
            let round = std::mem::take(&mut queue);
            for (&run, place) in round.iter().zip(1..) {
                self.runs.push((run, scope.run(run, place == round.len(), &mut tags, &mut queue, steps)?));
            }
        }
        None
    }

    /// The first runs that bring back the same tags, and the same waiting runs with more beside them.
    fn growing_lap(&self, steps: &mut SearchSteps) -> Option<(usize, usize)> {
        let mut earlier = HashMap::<_, Vec<(HashMap<&WaitingRun, usize>, usize)>>::new();
        for ((tags, queue), &to) in self.rounds.iter().sorted_by_key(|(_, runs)| **runs) {
            let (waiting, earlier) = (queue.iter().counts(), earlier.entry(tags).or_default());
            for (before, from) in earlier.iter().rev() {
                steps.spend(before.len())?;
                if before.keys().any(|run| run.is_own())
                    && *before != waiting
                    && before.iter().all(|(run, count)| waiting.get(run) >= Some(count))
                {
                    return Some((*from, to));
                }
            }
            earlier.push((waiting, to));
        }
        None
    }

    fn describe(&self, from: usize, to: usize, grows: bool) -> Option<Repetition<'a>> {
        let scope = self.scope;
        let changes = |flips: &[TagFlip]| {
            flips.iter().map(|&(tag, change)| TagChange { change, tag: scope.tags[tag].into() }).collect()
        };
        let run = |(run, flips): &(WaitingRun, Vec<TagFlip>)| WorkflowRun {
            workflow: scope.flows[run.flow].flow.into(),
            changes: changes(flips),
        };
        let example = ExampleRun {
            starting_tags: self.starting_tags.iter().map(|&tag| scope.tags[tag].into()).collect(),
            first_change: changes(&self.first_change),
            needs_workflow: self.first_change.iter().any(|&flip| scope.needs_workflow(flip)),
            runs: self.runs[..to].iter().map(run).collect(),
            repeats_from: from,
            grows,
        };
        Some(Repetition { example, ring: ring(scope, &self.runs[from..to])? })
    }
}

/// Each of the cycle's own runs in a lap is triggered by another, so going back from one of them leads round a ring.
fn ring<'a>(scope: &CycleScope<'a>, lap: &[(WaitingRun, Vec<TagFlip>)]) -> Option<Vec<Turn<'a>>> {
    let own = || lap.iter().filter(|(run, _)| run.is_own());
    let made = own().flat_map(|(run, flips)| flips.iter().map(|&flip| (run.flow, flip)));
    let causes: HashMap<_, _> =
        made.flat_map(|(from, flip)| scope.members_hearing(flip).map(move |to| (to, (from, flip)))).collect();
    let (mut at, mut turns, mut seen) = (own().next()?.0.flow, Vec::new(), HashMap::new());
    while !seen.contains_key(&at) {
        seen.insert(at, turns.len());
        let &(from, (tag, change)) = causes.get(&at)?;
        turns.push((scope.flows[from].index, change, scope.tags[tag]));
        at = from;
    }
    let mut ring = turns.split_off(seen[&at]);
    ring.reverse();
    let first = ring.iter().position_min()?;
    ring.rotate_left(first);
    Some(ring)
}
