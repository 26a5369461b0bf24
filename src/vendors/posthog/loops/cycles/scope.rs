//! The workflows and tags that can affect one cycle, and what a run of one of them does to an account.

use crate::runtime::prelude::*;
use crate::vendors::posthog::event::Change;
use crate::vendors::posthog::flows::{Changes, Flow, TagMode, Tags};

/// The work that a search may still do. A step is about one tag or one waiting run that is looked at.
pub struct SearchSteps(pub usize);

impl SearchSteps {
    /// `None` once they are used up.
    pub fn spend(&mut self, steps: usize) -> Option<()> {
        self.0 = self.0.saturating_sub(steps);
        (self.0 > 0).then_some(())
    }
}

/// An account's tags, as places in `CycleScope::tags`.
pub type AccountTags = BTreeSet<usize>;
/// A place in `CycleScope::tags`, and what happens to that tag.
pub type TagFlip = (usize, Change);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct WaitingRun {
    /// A place in `CycleScope::flows`.
    pub flow: usize,
    pub descent: Descent,
}

impl WaitingRun {
    pub fn is_own(&self) -> bool {
        self.descent == Descent::Own
    }
}

/// The runs that led from the first change to a run. Without an `Own` run the cycle has stopped, even if another cycle
/// goes on and triggers its workflows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Descent {
    /// So many runs of other workflows, which may yet start the cycle.
    BeforeCycle(u8),
    /// Any such runs, and then only the cycle's workflows.
    Own,
    Other,
}

impl Descent {
    const MOST_RUNS_BEFORE: u8 = 4;

    fn followed_by(self, is_member: bool) -> Self {
        match self {
            Self::BeforeCycle(_) | Self::Own if is_member => Self::Own,
            Self::BeforeCycle(runs) if runs < Self::MOST_RUNS_BEFORE => Self::BeforeCycle(runs + 1),
            _ => Self::Other,
        }
    }
}

/// Stands for a tag that no definition names.
const SPARE_TAG: &str = "other-tag";

/// One team's workflows, by the tags that trigger them.
pub struct Triggers<'a> {
    flows: &'a [&'a Flow],
    by_tag: HashMap<&'a str, Vec<usize>>,
    on_any_tag: Vec<usize>,
}

fn is_open(changes: &Changes) -> bool {
    matches!(changes.tags, Tags::AllBut(_))
}

fn named(all: &[Changes]) -> impl Iterator<Item = &str> {
    all.iter().flat_map(|changes| changes.tags.named()).map(String::as_str)
}

impl<'a> Triggers<'a> {
    pub fn new(flows: &'a [&'a Flow]) -> Self {
        // A workflow that writes no tag affects no cycle.
        let writers = || (0..flows.len()).filter(|&index| !flows[index].makes.is_empty());
        let by_tag = writers().flat_map(|index| named(&flows[index].hears).map(move |tag| (tag, index)));
        let on_any_tag = writers().filter(|&index| flows[index].hears.iter().any(is_open)).collect();
        Self { flows, by_tag: by_tag.into_group_map(), on_any_tag }
    }

    pub fn workflows(&self) -> usize {
        self.flows.len()
    }

    /// The workflows that can run on an account that has only tags which they or `seeds` name, and those tags.
    fn in_play(&self, seeds: &[usize], steps: &mut SearchSteps) -> Option<(BTreeSet<usize>, BTreeSet<&'a str>)> {
        let (mut flows, mut tags) = (BTreeSet::new(), BTreeSet::new());
        steps.spend(seeds.len() + self.on_any_tag.len())?;
        let mut next = [seeds, &self.on_any_tag].concat();
        while let Some(index) = next.pop() {
            if !flows.insert(index) {
                continue;
            }
            for tag in named(&self.flows[index].hears).chain(named(&self.flows[index].makes)) {
                let triggered = self.by_tag.get(tag).filter(|_| !tags.contains(tag)).map_or(&[][..], Vec::as_slice);
                steps.spend(2 + triggered.len())?;
                tags.insert(tag);
                next.extend(triggered);
            }
        }
        Some((flows, tags))
    }

    /// Of those in play, the workflows that can trigger one of `members`, however indirectly, or keep it from being
    /// triggered. With them go the tags that trigger them.
    fn that_matter(
        &self,
        members: &[usize],
        seeds: &[usize],
        steps: &mut SearchSteps,
    ) -> Option<(Vec<usize>, Vec<&'a str>)> {
        let (in_play, mut all_tags) = self.in_play(seeds, steps)?;
        let writers = in_play.iter().flat_map(|&index| named(&self.flows[index].makes).map(move |tag| (tag, index)));
        let writers = writers.into_group_map();
        let writing_any_tag = in_play.iter().filter(|&&index| self.flows[index].makes.iter().any(is_open));
        let mut next = writing_any_tag.chain(members).copied().collect_vec();
        let (mut flows, mut tags) = (BTreeSet::new(), BTreeSet::new());
        while let Some(index) = next.pop() {
            if !flows.insert(index) {
                continue;
            }
            if self.flows[index].hears.iter().any(is_open) {
                all_tags.insert(SPARE_TAG);
                let writing = in_play.iter().copied().filter(|&index| !self.flows[index].makes.is_empty());
                return Some((writing.collect(), Vec::from_iter(all_tags)));
            }
            for tag in named(&self.flows[index].hears).filter(|&tag| tags.insert(tag)) {
                next.extend(writers.get(tag).into_iter().flatten());
            }
        }
        Some((Vec::from_iter(flows), Vec::from_iter(tags)))
    }

    /// `members` are places in the team's workflows, sorted. The account may have any tag that `seeds` name.
    pub fn scope(&self, members: &[usize], seeds: &[usize], steps: &mut SearchSteps) -> Option<CycleScope<'a>> {
        let (indices, tags) = self.that_matter(members, seeds, steps)?;
        let place = |tag: &String| tags.binary_search(&tag.as_str()).ok();
        let (mut flows, mut hearers) = (Vec::new(), vec![[Vec::<Hearer>::new(), Vec::new()]; tags.len()]);
        for index in indices {
            let flow = self.flows[index];
            // Where two triggers overlap, the first is kept.
            for heard in flow.hears.iter().sorted_by_key(|heard| (!heard.sure, heard.ignores_people)) {
                let places = match &heard.tags {
                    Tags::Only(named) => named.iter().filter_map(place).collect_vec(),
                    open => (0..tags.len()).filter(|&tag| open.contains(Some(tags[tag]))).collect(),
                };
                steps.spend(1 + places.len())?;
                for tag in places {
                    let hearers = &mut hearers[tag][heard.change as usize];
                    if hearers.last().is_none_or(|last| last.flow != flows.len()) {
                        hearers.push(Hearer {
                            flow: flows.len(),
                            sure: heard.sure,
                            ignores_people: heard.ignores_people,
                        });
                    }
                }
            }
            let written = flow.actions.iter().flatten().map(|action| action.tags.iter().filter_map(place).collect());
            let is_member = members.binary_search(&index).is_ok();
            flows.push(ScopedFlow { flow, index, is_member, written: written.collect() });
        }
        Some(CycleScope { tags, flows, hearers })
    }
}

pub struct ScopedFlow<'a> {
    pub flow: &'a Flow,
    /// Its place in the team's workflows.
    pub index: usize,
    pub is_member: bool,
    /// The tags of each of its actions.
    written: Vec<AccountTags>,
}

/// A workflow that a change may trigger, with what its trigger says of that change.
#[derive(Clone, Copy)]
struct Hearer {
    flow: usize,
    sure: bool,
    ignores_people: bool,
}

pub struct CycleScope<'a> {
    /// Sorted, like `flows`. One action's changes, and the runs that one change triggers, go in these orders.
    pub tags: Vec<&'a str>,
    pub flows: Vec<ScopedFlow<'a>>,
    /// For each tag and change.
    hearers: Vec<[Vec<Hearer>; 2]>,
}

impl CycleScope<'_> {
    pub fn is_heard(&self, (tag, change): TagFlip) -> bool {
        !self.hearers[tag][change as usize].is_empty()
    }

    /// Whether the change would trigger fewer workflows if a person made it.
    pub fn needs_workflow(&self, (tag, change): TagFlip) -> bool {
        self.hearers[tag][change as usize].iter().any(|hearer| hearer.ignores_people)
    }

    /// The cycle's workflows that a change triggers.
    pub fn members_hearing(&self, (tag, change): TagFlip) -> impl Iterator<Item = usize> {
        self.hearers[tag][change as usize].iter().map(|hearer| hearer.flow).filter(|&flow| self.flows[flow].is_member)
    }

    /// Queues the runs that a change triggers. `None` if that depends on a filter that cannot be evaluated.
    pub fn trigger(&self, (tag, change): TagFlip, by: Descent, queue: &mut Vec<WaitingRun>) -> Option<()> {
        for &Hearer { flow, sure, .. } in &self.hearers[tag][change as usize] {
            queue.push(sure.then_some(WaitingRun { flow, descent: by.followed_by(self.flows[flow].is_member) })?);
        }
        Some(())
    }

    /// Runs one workflow, queues what it triggers, and gives its changes. `None` if the definitions do not say what
    /// happens. That is so after a delay, in which other runs could overtake it, unless it `is_last` and none is queued.
    pub fn run(
        &self,
        run: WaitingRun,
        is_last: bool,
        tags: &mut AccountTags,
        queue: &mut Vec<WaitingRun>,
        steps: &mut SearchSteps,
    ) -> Option<Vec<TagFlip>> {
        let ScopedFlow { flow, written, .. } = &self.flows[run.flow];
        let mut flips = Vec::new();
        for (action, written) in flow.actions.as_ref()?.iter().zip(written) {
            let can_matter = action.mode == TagMode::Set || !written.is_empty();
            if can_matter && action.after_delay && !(is_last && queue.is_empty()) {
                return None;
            }
            let changed = match action.mode {
                TagMode::Add => written.difference(tags).copied().collect_vec(),
                TagMode::Remove => written.intersection(tags).copied().collect(),
                TagMode::Set => written.symmetric_difference(tags).copied().collect(),
            };
            steps.spend(1 + written.len())?;
            for tag in changed {
                let (flip, queued) = ((tag, toggle(tags, tag)), queue.len());
                flips.push(flip);
                let is_known = self.trigger(flip, run.descent, queue);
                steps.spend(1 + queue.len() - queued).and(is_known)?;
            }
        }
        Some(flips)
    }
}

pub fn toggle(tags: &mut AccountTags, tag: usize) -> Change {
    if tags.remove(&tag) {
        return Change::Removed;
    }
    tags.insert(tag);
    Change::Added
}
