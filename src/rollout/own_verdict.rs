//! Whether everything has moved, for a rollout of the user's own. Each of its sources must clear it.

use super::fleet::FleetReport;
use super::spec::RolloutSpec;
use super::verdict::{Observation, Rollout, can_go, needed, unsure};
use crate::consumers::Consumer;
use crate::record::text::{age, share};
use crate::runtime::prelude::*;

/// Fewer new messages than this say too little of the old ones that did not come.
const LEAST_MESSAGES: u64 = 50;

impl Rollout<'_> {
    pub(super) fn own_evidence(&self) -> Vec<Observation> {
        let on_topic = self.spec.filter(|spec| spec.new.is_some());
        let mut evidence = Vec::from_iter(on_topic.and_then(|_| self.topic_evidence()));
        evidence.extend(on_topic.and_then(|spec| self.backlog(spec)));
        evidence.extend(self.metrics.into_iter().flat_map(|fleet| self.counter_evidence(fleet)));
        if evidence.is_empty() {
            evidence
                .push(unsure("nothing tells the new form from the old: give --new, or --new-series and --old-series"));
        }
        evidence
    }

    /// `None` for a sample without an old record, where the pods' counters can decide.
    fn topic_evidence(&self) -> Option<Observation> {
        let Some(topic) = self.topic else {
            return Some(unsure(self.topic_error.unwrap_or("the topic has not been read")));
        };
        let (start, wire) = (self.start(), &topic.wire);
        let records = if topic.is_live { topic.recent(self.window).total() as u64 } else { wire.new + wire.old };
        let covered = if topic.is_live { topic.coverage.since(start) } else { topic.coverage.overall() };
        let problem = topic.caveats.problems.first();
        Some(match (problem, wire.last_old, topic.gap(self.topic_error, start, self.now)) {
            (Some(problem), ..) => unsure(problem),
            (_, Some(last), _) if last >= start => {
                needed(format!("the topic had an old record {} ago", age(self.now - last)))
            }
            (.., Some(_)) if self.topic_error.is_none() && topic.since > start => self.too_short(topic.since),
            (.., Some(gap)) => unsure(gap),
            _ if topic.is_cut_short => {
                unsure("retention may have deleted part of that time; --from start judges what is left")
            }
            _ if topic.caveats.last_unjudged >= Some(start) => unsure("some records could not be decoded"),
            _ if covered.fraction < 1.0 && self.metrics.is_some() => return None,
            _ if covered.fraction < 1.0 => {
                unsure(format!("only {} of the topic was read; --from reads all of it", share(covered.fraction)))
            }
            _ if records < LEAST_MESSAGES => too_few(records, "record"),
            _ => can_go(format!("all {} on the topic were new", plural(records, "record"))),
        })
    }

    /// A consumer that is behind has yet to meet records that nobody has judged.
    fn backlog(&self, spec: &RolloutSpec) -> Option<Observation> {
        let mut consumers = spec.consumers(self.all_consumers);
        consumers.retain(|it| spec.group.is_some() || !it.is_dormant());
        let is_unknown = |it: &&&Consumer| it.error.is_some() || (spec.group.is_some() && it.lag.lag.is_none());
        if let Some(group) = consumers
            .iter()
            .find(is_unknown)
            .map(|it| &it.group)
            .or(spec.group.as_ref().filter(|_| consumers.is_empty()))
        {
            return Some(unsure(format!("the offsets of {group} on this topic are unknown")));
        }
        let (oldest, group) = consumers.iter().filter_map(|it| Some((it.lag.oldest_unread_at?, &it.group))).min()?;
        let age = age(self.now.saturating_sub(oldest));
        (oldest < self.start())
            .then(|| unsure(format!("{group} has yet to read records from {age} ago, which may be old")))
    }

    fn counter_evidence(&self, fleet: &FleetReport) -> Vec<Observation> {
        if fleet.as_of.is_none() {
            return vec![unsure("no pod's metrics have been read")];
        }
        if !fleet.problems.is_empty() {
            return fleet.problems.iter().map(unsure).collect();
        }
        let messages = fleet.recent(self.now, self.window).consumed().round() as u64;
        let since = fleet.last_baseline.max(fleet.first_round).filter(|since| *since > self.start());
        let gap = since.map(|since| self.too_short(since));
        let gap = gap.or((messages < LEAST_MESSAGES).then(|| too_few(messages, "message")));
        self.every_pod_reports(fleet)
            .into_iter()
            .chain(self.old_counted(fleet))
            .chain(fleet.doubt.iter().map(unsure))
            .chain(gap)
            .collect()
    }
}

fn too_few(seen: u64, noun: &str) -> Observation {
    unsure(format!("only {} came, and it takes {LEAST_MESSAGES}", plural(seen, noun)))
}
