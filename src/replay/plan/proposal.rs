//! A plan before it is confirmed: the exact records that it would send, and all that the operator is told about them.

use super::{Candidate, EditPreview, Omissions, PlanLine, PlanLineKind, Reason};
use crate::edit::EditSpec;
use crate::pipeline::Pipeline;
use crate::replay::source::ReplaySource;
use crate::replay::{Listed, Plan, Rider};
use crate::runtime::prelude::*;

/// What the operator chose. What is `None` comes from the profile.
#[derive(Clone, Debug, Default)]
pub struct Choices {
    pub include: Vec<Reason>,
    pub rate: Option<u32>,
    pub canary: Option<u32>,
    pub note: String,
    /// What to change in each record. An empty one is no edit.
    pub edit: EditSpec,
    /// The topic to send to, in place of the pipeline's own.
    pub to: Option<String>,
    /// The group whose commits on that topic settle the parks, where it is not the failed group or its retry group.
    pub settled_by: Option<String>,
    /// The group that failed on those parks of a discovered topic for which none can be worked out.
    pub failed_group: Option<String>,
}

/// `note`, `plan.rate` and `plan.canary` may be changed before it starts. Any other choice needs a new proposal.
#[derive(Clone)]
pub struct Proposal {
    pub pipeline: Arc<Pipeline>,
    pub plan: Plan,
    pub note: String,
    /// How much of the ledger it was judged by.
    pub seen: i64,
    pub events: Arc<Vec<Listed>>,
    /// A backfill's source, which spares its first holder the search for its events.
    pub source: Option<Arc<dyn ReplaySource>>,
    /// The times of the oldest and the newest record.
    pub times: Option<(Millis, Millis)>,
    pub left_out: Omissions,
    /// How many of those the filter could not judge, since they could not be decoded.
    pub undecodable: u64,
    /// What goes only because the operator overruled an objection.
    pub included: Omissions,
    /// More to know before confirming.
    pub facts: Vec<PlanLine>,
    /// Why it cannot start, each with its remedy.
    pub refusals: Vec<String>,
    /// A retry topic that only the failed group reads, for the operator to choose as `Choices::to`.
    pub retry_topic: Option<String>,
    /// Set if the plan has an edit.
    pub edit: Option<EditPreview>,
}

impl Proposal {
    pub fn new(pipeline: Arc<Pipeline>, plan: Plan, note: String) -> Self {
        let (seen, events, source, times, left_out, included, facts, refusals) = Default::default();
        let (undecodable, retry_topic) = Default::default();
        let edit = plan.edit.clone().map(|spec| EditPreview { spec, ..EditPreview::default() });
        Self {
            pipeline,
            plan,
            note,
            seen,
            events,
            source,
            times,
            left_out,
            included,
            facts,
            refusals,
            undecodable,
            retry_topic,
            edit,
        }
    }

    pub fn is_empty(&self) -> bool {
        self.plan.records == 0
    }

    pub fn say(&mut self, label: &'static str, fact: impl Into<String>) {
        self.facts.push(PlanLineKind::Routine.line(label, fact));
    }

    pub fn advise(&mut self, label: &'static str, advice: impl Into<String>) {
        self.facts.push(PlanLineKind::Advice.line(label, advice));
    }

    pub fn warn(&mut self, label: &'static str, risk: impl Into<String>) {
        self.facts.push(PlanLineKind::Risk.line(label, risk));
    }

    /// Counts one more record, of this time.
    pub fn count(&mut self, time: Millis) {
        self.plan.records += 1;
        self.times = Some(self.times.map_or((time, time), |(oldest, newest)| (oldest.min(time), newest.max(time))));
    }

    pub fn why_it_takes_an_event(&self) -> Arc<str> {
        let reach = if self.plan.redirect.is_some() { " to the same topic" } else { ", and every group gets it" };
        format!("the plan for {} sends the same record{reach}", self.pipeline.name).into()
    }

    /// Leaves out the events that a plan for another group of the same dead-letter topic already sends.
    pub fn yield_to(&self, earlier: &[Self], candidates: &mut [Candidate]) {
        for other in earlier.iter().filter(|other| other.plan.dlq.is(&self.plan.dlq)) {
            let taken: HashSet<_> = other.events.iter().flat_map(|event| &event.parks).collect();
            let sent: HashSet<_> = other.events.iter().filter_map(|event| event.identity).collect();
            let why = other.why_it_takes_an_event();
            let is_taken =
                |it: &&mut Candidate| sent.contains(&it.identity) || it.parks.iter().any(|park| taken.contains(park));
            candidates.iter_mut().filter(is_taken).for_each(|it| it.object(Reason::Duplicate, why.clone()));
        }
    }

    /// Takes the pipeline's own candidates that nothing bars, and accounts for every other park.
    ///
    /// They go in the order of their parks, but partial ones last, since those may rightly have no output for a canary to
    /// see. Among the partial ones, those of `first` lead.
    pub fn take(&mut self, mut candidates: Vec<Candidate>, include: &[Reason], first: &HashSet<Identity>) {
        let others = candidates.extract_if(.., |it| it.other_group.is_some()).collect();
        candidates.retain(|candidate| candidate.selected > 0);
        // Candidates are large, so only their places are sorted.
        let turn =
            |(at, it): (usize, &Candidate)| (it.partial, !first.contains(&it.identity), it.parks.first().copied(), at);
        let order = candidates.iter().enumerate().map(turn).sorted_unstable();
        let (mut events, mut unselected) = (Vec::with_capacity(candidates.len()), 0);
        for candidate in order.map(|(.., at)| std::mem::take(&mut candidates[at])) {
            let (first, selected) = (candidate.parks.first(), u64::from(candidate.selected));
            if let Some((reason, why)) = candidate.barred(include) {
                self.left_out.add(*reason, why, selected, first);
                continue;
            }
            candidate.objections.iter().for_each(|(reason, why)| self.included.add(*reason, why, 1, first));
            if selected > 1 {
                let why = "the same record was parked more than once. It is sent once, which counts for all";
                self.left_out.add(Reason::Duplicate, why, selected - 1, candidate.parks.get(1));
            }
            unselected += candidate.parks.len() as u64 - selected;
            self.count(candidate.failed_at);
            if let Some((preview, (_, is_changed))) = self.edit.as_mut().zip(candidate.edit) {
                *if is_changed { &mut preview.changed } else { &mut preview.unchanged } += 1;
            }
            events.push(candidate.into_listed());
        }
        if let Some(EditPreview { samples, .. }) = &mut self.edit {
            samples.retain(|sample| events.iter().any(|event| event.parks.first() == Some(&sample.park)));
            samples.truncate(EditPreview::SAMPLES);
        }
        if unselected > 0 {
            let parks = plural(unselected, "park");
            self.say("Also", format!("this counts as the replay of {parks} of the same records outside the selection"));
        }
        self.take_riders(others, &mut events);
        self.events = Arc::new(events);
    }

    /// Another group's park rides on its event if that goes anyway, and to a target that the group may read.
    fn take_riders(&mut self, others: Vec<Candidate>, events: &mut Vec<Listed>) {
        let sent =
            (0..).zip(&*events).filter(|_| !others.is_empty() && !self.plan.is_private() && !self.plan.is_copy());
        let slots: HashMap<Option<Identity>, u32> = sent.map(|(slot, event)| (event.identity, slot)).collect();
        let (followers, mut riding) = (self.plan.followers(), BTreeMap::<_, u64>::new());
        for other in others {
            let group = other.other_group.clone().unwrap_or_default();
            let follower = (1..).zip(&followers[1..]).find(|(_, it)| *it.group == *group).map(|(place, _)| place);
            let Some(&slot) = slots.get(&Some(other.identity)) else {
                let (group, pipeline) = (text::shorten(&group, 80), &self.pipeline.name);
                let why = format!(
                    "they failed in the group {group}; --pipeline {pipeline} --group {group} replays them. If that group \
                     runs as {}, list it in `group_aliases`",
                    self.plan.group
                );
                self.left_out.add(Reason::OtherGroup, &why, other.selected.into(), other.parks.first());
                continue;
            };
            *riding.entry((group, follower.is_some())).or_default() += other.parks.len() as u64;
            if let Some(follower) = follower {
                events.push(Listed { rider: Some(Rider { slot, follower }), ..other.into_listed() });
            }
        }
        for ((group, is_followed), parks) in riding {
            let (group, parks) = (text::shorten(&group, 80), plural(parks, "park"));
            let fate = match is_followed {
                true => "which count as replayed once it has processed them",
                false => "which become `unknown`, since its progress cannot be followed",
            };
            self.warn("Other parks", format!("{group} gets these records too, and has {parks} of them, {fate}"));
        }
    }
}
