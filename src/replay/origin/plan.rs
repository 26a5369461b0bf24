//! Plans for parks that go back to where they came from: their targets, their groups, and their retry topics.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ops::ControlFlow::Continue;
use std::sync::Arc;

use anyhow::Result;

use super::retries;
use crate::kafka::check_topic_name;
use crate::kafka::{Cluster, Fault, Span, scan};
use crate::pipeline::{NewParksKeep, Pipeline, Route};
use crate::record::text::{self, plural};
use crate::replay::ledger::{FollowedGroup, Retry};
use crate::replay::planner::commit_problem;
use crate::replay::{Candidate, DoneWhen, Fingerprint, Proposal, Reason, Replays};
use crate::runtime::{Job, Priority};
use crate::vendors::posthog::staging::worker::dense;

/// The most topics that the parks of one plan may name, and the most groups that it follows.
const MOST_TARGETS: usize = 50;
const MOST_FOLLOWERS: usize = 20;

fn reads(cluster: &Cluster, group: &str, topic: &str) -> Result<bool> {
    Ok(commit_problem(cluster, group, topic)?.is_none())
}

/// A retry topic's group has no commits until something has failed, so its members count too.
fn reads_or_has_joined(cluster: &Cluster, group: &str, topic: &str) -> Result<bool> {
    let has_joined = || cluster.assigned_topics(group).is_ok_and(|topics| topics.iter().any(|own| own == topic));
    Ok(reads(cluster, group, topic)? || has_joined())
}

impl Replays {
    pub fn check_origins(
        &self,
        proposal: &mut Proposal,
        candidates: &mut [Candidate],
        include: &[Reason],
        job: &Job,
    ) -> Result<()> {
        self.check_targets(&proposal.pipeline, candidates)?;
        self.check_compaction(proposal, candidates, job)?;
        let going = || candidates.iter().filter(|it| it.is_asked_for() && it.barred(include).is_none());
        let mut targets = BTreeMap::<&str, u64>::new();
        going().flat_map(|candidate| &candidate.target).for_each(|topic| *targets.entry(topic).or_default() += 1);
        for (topic, records) in &targets {
            proposal.say("Target", format!("{topic}: {}", plural(*records, "record")));
        }
        proposal.plan.targets = targets.into_keys().map(String::from).collect();
        proposal.plan.checked.0.retain(|topic, _| proposal.plan.targets.contains(topic));
        let events: BTreeSet<_> = going().map(|candidate| candidate.identity).collect();
        let riding = || candidates.iter().filter(|it| it.other_group.is_some() && events.contains(&it.identity));
        job.stage("Looking for retry topics");
        let others = riding().filter_map(|it| Some((it.other_group.as_deref()?, it.target.as_deref())));
        let mut found = self.find_followers(proposal, others)?;
        // A group whose retry topics cannot be found would seem to have succeeded as soon as it committed.
        let retrying: BTreeSet<_> = riding().filter(|it| it.retried).flat_map(|it| it.other_group.as_deref()).collect();
        found.retain(|follower| !follower.retries.is_empty() || !retrying.contains(&*follower.group));
        let has_hidden_retries = found[0].retries.is_empty() && going().any(|candidate| candidate.retried);
        if has_hidden_retries {
            let why = "these parks came through retry topics, and none was found; name them in `retry_topics`";
            proposal.warn("Not followed", why);
        }
        if let DoneWhen::NoPark { followers, blind, .. } = &mut proposal.plan.proof {
            (*followers, *blind) =
                (found, has_hidden_retries || proposal.pipeline.format.new_parks() == NewParksKeep::KeepNothing);
        }
        proposal
            .say("Checked", "only against the ledger: this pipeline cannot tell whether something else replayed them");
        Ok(())
    }

    /// A target that a header names is untrusted.
    fn check_targets(&self, pipeline: &Pipeline, candidates: &mut [Candidate]) -> Result<()> {
        let mut verdicts: BTreeMap<Option<Arc<str>>, Option<Arc<str>>> = BTreeMap::new();
        for candidate in candidates.iter_mut().filter(|candidate| !candidate.has(Reason::Unreadable)) {
            candidate.target = candidate.target.take().or_else(|| pipeline.topic.as_deref().map(Arc::from));
            let verdict = match (verdicts.get(&candidate.target), &candidate.target) {
                _ if !candidate.is_asked_for() => None,
                (Some(verdict), _) => verdict.clone(),
                (None, None) => Some("they name no topic; set `topic` in the profile".into()),
                (None, _) if verdicts.len() >= MOST_TARGETS => {
                    Some(format!("one plan takes {MOST_TARGETS} targets; narrow it").into())
                }
                (None, Some(topic)) => {
                    let verdict = self.target_problem(pipeline, topic)?.map(Arc::from);
                    verdicts.entry(candidate.target.clone()).or_insert(verdict).clone()
                }
            };
            verdict.into_iter().for_each(|why| candidate.object(Reason::UnsafeTarget, why));
        }
        Ok(())
    }

    /// Why a topic that a park names must not be written to.
    pub fn target_problem(&self, pipeline: &Pipeline, topic: &str) -> Result<Option<String>> {
        let config = &self.context.config;
        let is_off_limits = |other: &Arc<Pipeline>| {
            other.dlq_topic == topic
                || (matches!(other.route, Route::Staged { .. }) && other.topic.as_deref() == Some(topic))
        };
        let flaw = match &pipeline.group {
            _ if check_topic_name(topic).is_err() => "is no topic name",
            _ if topic.starts_with('_') => "is an internal topic",
            _ if config.ledger.as_ref().is_some_and(|ledger| ledger.topic == topic) => "is the ledger",
            _ if config.pipelines.iter().any(is_off_limits) => "is a topic that takes no replays",
            Some(group) => return Ok(commit_problem(self.target_cluster(pipeline)?, group, topic)?),
            None => return Ok(None),
        };
        Ok(Some(format!("their target `{}` {flaw}", text::shorten(topic, 80))))
    }

    /// The plan's own group, then each of `others` that has commits on the target named with it.
    fn find_followers<'a>(
        &self,
        proposal: &Proposal,
        others: impl Iterator<Item = (&'a str, Option<&'a str>)>,
    ) -> Result<Vec<FollowedGroup>> {
        let (Proposal { pipeline, plan, .. }, mut groups) = (proposal, vec![&*proposal.plan.group]);
        let cluster = self.target_cluster(pipeline)?;
        let others: BTreeMap<_, _> = others.filter_map(|(group, target)| Some((group, target?))).collect();
        for (group, target) in others.into_iter().take(MOST_FOLLOWERS - 1) {
            groups.extend(reads(cluster, group, target)?.then_some(group));
        }
        let mut topics: Vec<String> = match plan.targets.is_empty() {
            true => Vec::new(),
            false => cluster.metadata(None)?.topics().iter().map(|topic| topic.name().to_owned()).collect(),
        };
        let is_parked_on = |topic: &String| self.context.pipelines.all().iter().any(|other| other.dlq_topic == *topic);
        topics.retain(|topic| !is_parked_on(topic) && !plan.targets.contains(topic));
        let follower = |group: &str| {
            let owner = match group == plan.group {
                true => Some(pipeline.clone()),
                false => self.context.pipelines.owner_of_group(&pipeline.dlq_topic, group),
            };
            let named = owner.iter().flat_map(|owner| &owner.retry_topics);
            let mut retries: Vec<_> =
                named.map(|(topic, group)| Retry { topic: topic.clone(), group: Some(group.clone()) }).collect();
            for target in &plan.targets {
                for retry in
                    retries::find(target, group, &topics, |group, topic| reads_or_has_joined(cluster, group, topic))?
                {
                    retries.extend((!retries.iter().any(|known| known.topic == retry.topic)).then_some(retry));
                }
            }
            Ok(FollowedGroup { group: group.to_owned(), retries })
        };
        groups.into_iter().map(follower).collect()
    }

    /// On a compacted topic the last value of a key is the one that lasts, so an old one must not follow a newer.
    fn check_compaction(&self, proposal: &mut Proposal, candidates: &mut [Candidate], job: &Job) -> Result<()> {
        let pipeline = proposal.pipeline.clone();
        let cluster = self.target_cluster(&pipeline)?;
        let is_open = |candidate: &Candidate| candidate.is_asked_for() && candidate.is_sendable();
        for topic in BTreeSet::from_iter(candidates.iter().filter(|it| is_open(it)).filter_map(|it| it.target.clone()))
        {
            let is_known = match cluster.topic_settings(&topic) {
                Ok(settings) if settings.compacted => true,
                Ok(_) => continue,
                Err(error) if error.fault == Fault::Unreachable => return Err(error.into()),
                Err(_) => false,
            };
            job.stage(format!("Checking {topic} for later values"));
            let mut own: Vec<_> =
                candidates.iter_mut().filter(|it| is_open(it) && it.target.as_ref() == Some(&topic)).collect();
            let (mut keyed, mut spans) = (HashMap::<u64, Vec<Keyed>>::new(), cluster.spans(&topic)?);
            self.read_parks_of(
                &pipeline,
                own.iter().enumerate().map(|(at, it)| (it.parks[0], at)),
                job,
                |at, record| {
                    let Some((park, outgoing)) =
                        pipeline.format.park(record).ok().zip(pipeline.format.outgoing(record).ok())
                    else {
                        return;
                    };
                    let Fingerprint { key, value } =
                        Fingerprint::of(outgoing.key.as_deref(), outgoing.value.as_deref());
                    let found = Keyed::new(at, value, park.origin, &spans);
                    key.into_iter().for_each(|key| keyed.entry(key).or_default().push(found));
                },
            )?;
            if !is_known {
                let why: Arc<str> = format!(
                    "{topic} may be compacted, and they could then overwrite a later value; allow DescribeConfigs on it"
                )
                .into();
                keyed.into_values().flatten().for_each(|park| own[park.at].object(Reason::Superseded, why.clone()));
                continue;
            }
            proposal
                .plan
                .checked
                .0
                .insert(topic.to_string(), dense(&spans.iter().map(|it| (it.partition, it.end)).collect()));
            for Span { partition, start, end } in &mut spans {
                let from = keyed.values().flatten().map(|park| park.first_offset(*partition).unwrap_or(*end)).min();
                *start = from.unwrap_or(*end).max(*start);
            }
            scan(cluster, &topic, &spans, Priority::Outcomes, job, |record| {
                let Fingerprint { key, value } = Fingerprint::of(record.key.as_deref(), record.value.as_deref());
                let same_key = key.and_then(|key| keyed.get_mut(&key)).into_iter().flatten();
                same_key.for_each(|park| park.see(record.partition, record.offset, value));
                Continue(())
            })?;
            let why: Arc<str> = format!(
                "{topic} is compacted, and their key has since got a later value or been deleted, which they would undo"
            )
            .into();
            for park in keyed.into_values().flatten().filter(|park| park.is_superseded) {
                own[park.at].object(Reason::Superseded, why.clone());
            }
        }
        Ok(())
    }
}

/// A park for a compacted target.
#[derive(Clone, Copy)]
struct Keyed {
    /// Its place among the candidates.
    at: usize,
    value: u64,
    origin: Option<(i32, i64)>,
    is_superseded: bool,
}

impl Keyed {
    /// An original that is missing from the log was compacted away. What replaced it may be a tombstone that has gone
    /// too, so it counts as superseded until it is seen.
    fn new(at: usize, value: u64, origin: Option<(i32, i64)>, log: &[Span]) -> Self {
        let is_within_log = |(partition, offset)| {
            log.iter().any(|span| span.partition == partition && (span.start..span.end).contains(&offset))
        };
        Self { at, value, origin, is_superseded: origin.is_some_and(is_within_log) }
    }

    /// The first offset of a partition that may be its original or later.
    fn first_offset(&self, partition: i32) -> Option<i64> {
        self.origin.map_or(Some(0), |(own, offset)| (own == partition).then_some(offset))
    }

    /// Takes the target's records of its key, in order. A park's value may have been serialized again, so its original
    /// is known by its place.
    fn see(&mut self, partition: i32, offset: i64, value: u64) {
        if self.first_offset(partition).is_some_and(|from| offset >= from) {
            self.is_superseded = value != self.value && self.origin != Some((partition, offset));
        }
    }
}
