//! Finds the groups whose progress a run follows, and the topics on which each tries a record again.

use super::retries::{self, is_retry_topic_of, main_topic};
use crate::kafka::Cluster;
use crate::pipeline::{NewParksKeep, Pipeline, Preset, SKIPPED, TopicReaders, conventions};
use crate::replay::{FollowedGroup, Plan, ReplayContext, Retry, commit_problem};
use crate::runtime::prelude::*;

/// The most groups that one plan follows.
const MOST_FOLLOWERS: usize = 20;

pub struct GroupSearch<'a> {
    replays: &'a ReplayContext,
    pipeline: &'a Arc<Pipeline>,
    cluster: &'a Cluster,
    topics: Vec<String>,
}

impl<'a> GroupSearch<'a> {
    pub fn new(replays: &'a ReplayContext, pipeline: &'a Arc<Pipeline>) -> Result<Self> {
        let cluster = replays.target_cluster(pipeline)?;
        let topics = cluster.topic_names()?;
        Ok(Self { replays, pipeline, cluster, topics })
    }

    fn has_commits(&self, group: &str, topic: &str) -> Result<bool> {
        Ok(commit_problem(self.cluster, group, topic)?.is_none())
    }

    /// A retry topic's group has no commits until something has failed, so its members count too.
    pub fn reads(&self, group: &str, topic: &str) -> Result<bool> {
        Ok(self.has_commits(group, topic)?
            || self.cluster.assigned_topics(group).iter().flatten().any(|it| it == topic))
    }

    /// The topics on which a group tries again what failed on these.
    fn retries(&self, group: &str, failed_on: &[&str]) -> Result<Vec<Retry>> {
        let pipelines = &self.replays.context.pipelines;
        let owner = match self.pipeline.group.as_deref() == Some(group) {
            true => Some(self.pipeline.clone()),
            false => pipelines.owner_of_group(&self.pipeline.dlq_topic, group),
        };
        let named = owner.iter().flat_map(|owner| &owner.retry_topics);
        let mut retries: Vec<_> =
            named.map(|(topic, group)| Retry { topic: topic.clone(), group: Some(group.clone()) }).collect();
        let all = pipelines.all();
        let may_be_one =
            |topic: &&String| !all.iter().any(|it| it.dlq_topic == **topic) && !failed_on.contains(&&***topic);
        let topics = self.topics.iter().filter(may_be_one).cloned().collect_vec();
        for topic in failed_on {
            retries.extend(retries::find(topic, group, &topics, |group, topic| self.reads(group, topic))?);
        }
        Ok(retries.into_iter().unique_by(|retry| retry.topic.clone()).collect())
    }

    /// The group that reads `topic` for `failed`, if it is one of that group's retry topics.
    pub fn retry_group(&self, failed: &str, origins: &[String], topic: &str) -> Result<Option<String>> {
        let retries = self.retries(failed, &origins.iter().map(|origin| main_topic(origin)).collect_vec())?;
        let is_sure = origins.iter().any(|origin| is_retry_topic_of(self.pipeline, topic, origin));
        Ok(retries.into_iter().find(|retry| is_sure && retry.topic == topic).and_then(|retry| retry.group))
    }

    /// Whether a record that the plan's reader fails on comes to the plan's dead-letter topic. A group that the operator
    /// has named may park anywhere.
    pub fn is_known_to_park_here(&self, plan: &Plan) -> Result<bool> {
        let (reader, origins) = (plan.reader(), plan.redirect.as_ref().map_or(&[][..], |it| &it.origins));
        Ok(plan.is_own_group(self.pipeline, reader)
            || self.replays.context.pipelines.owner_of_group(&plan.dlq.topic, reader).is_some()
            || self.retry_group(&plan.group, origins, &plan.targets[0])?.is_some_and(|group| group == reader))
    }

    /// The group that reads the plan's targets, then each of `others` that has commits on the target named with it.
    pub fn followers(&self, plan: &mut Plan, others: BTreeMap<&str, &str>) -> Result<Vec<FollowedGroup>> {
        let origins = plan.redirect.as_ref().map_or(&plan.targets, |redirect| &redirect.origins);
        let mains = origins.iter().map(|origin| main_topic(origin)).filter(|_| plan.redirect.is_some()).collect_vec();
        let mut own = self.retries(&plan.group, &mains)?;
        let is_retry_topic = plan.redirect.is_some() && own.iter().any(|retry| plan.targets.contains(&retry.topic));
        let targets = plan.targets.iter().map(String::as_str).collect_vec();
        if !is_retry_topic {
            own.retain(|_| plan.reader() == plan.group);
            own.extend(self.retries(plan.reader(), &targets)?);
        }
        let mut followers = vec![FollowedGroup { group: plan.reader().into(), retries: own }];
        let others = others.into_iter().filter(|(group, _)| !plan.is_private() && *group != plan.reader());
        for (group, target) in others.take(MOST_FOLLOWERS - 1) {
            if self.has_commits(group, target)? {
                followers.push(FollowedGroup { group: group.into(), retries: self.retries(group, &targets)? });
            }
        }
        // A retry topic's reader may name its dead letters after that topic, or after the main one.
        let both = [&mains[..], &targets].concat();
        let failing_on = if is_retry_topic { &both } else { &targets };
        let (mut siblings, absent) = self.other_dead_letters(&both, failing_on);
        if self.pipeline.preset == SKIPPED {
            siblings.extend(self.consumers_own_dead_letters(&plan.group, failing_on));
        }
        for FollowedGroup { retries, .. } in &mut followers {
            let siblings = siblings.iter().map(|topic| Retry { topic: topic.clone(), group: None });
            *retries = retries.drain(..).chain(siblings).unique_by(|retry| retry.topic.clone()).collect();
        }
        if let Some(redirect) = &mut plan.redirect {
            redirect.absent = absent;
        }
        Ok(followers)
    }

    /// Where else a record of `targets` may park, if the dead-letter topic has a usual name for one of `origins`: a
    /// consumer that was upgraded uses its framework's other name, and each topic has its own. Those that exist come first.
    fn other_dead_letters(&self, origins: &[&str], targets: &[&str]) -> (Vec<String>, Vec<String>) {
        let usual = |topics: &[&str]| {
            let presets = conventions().iter().filter(|preset| preset.name == self.pipeline.preset);
            let names = presets.flat_map(Preset::dlq_topic_patterns).cartesian_product(topics);
            names.map(|(pattern, topic)| pattern.replace("{topic}", topic)).collect_vec()
        };
        let own = &self.pipeline.dlq_topic;
        let others = usual(targets).into_iter().filter(|name| name != own && !name.contains('{'));
        if usual(origins).contains(own) {
            others.partition(|name| self.topics.contains(name))
        } else {
            Default::default()
        }
    }

    /// Where a group itself may park a record of `targets` that was skipped onto another topic.
    fn consumers_own_dead_letters(&self, group: &str, targets: &[&str]) -> Vec<String> {
        let known = self.own_pipelines(group).map(|it| it.dlq_topic.clone());
        let names = usual_dead_letters(group, targets).chain(known);
        names.filter(|name| *name != self.pipeline.dlq_topic && self.topics.contains(name)).collect()
    }

    fn own_pipelines(&self, group: &str) -> impl Iterator<Item = Arc<Pipeline>> {
        let all = self.replays.context.pipelines.all_known().into_iter();
        all.filter(move |it| it.preset != SKIPPED && it.groups().contains(&group))
    }

    /// Whether a skipped record could fail again unseen: on a topic that only skips write to, silence proves nothing.
    pub fn may_miss_failures_of_skipped(&self, plan: &Plan) -> bool {
        let targets = plan.targets.iter().map(String::as_str).collect_vec();
        let own = self.own_pipelines(&plan.group).collect_vec();
        let is_seen = match &own[..] {
            [] => usual_dead_letters(&plan.group, &targets).contains(&self.pipeline.dlq_topic),
            own => own.iter().all(|it| it.replays_to_origin() && it.format.new_parks() == NewParksKeep::KeepHeaders),
        };
        self.pipeline.preset == SKIPPED && !is_seen
    }

    /// The first retry topic of a group that no other group is seen to read.
    pub fn own_retry_topic(&self, follower: &FollowedGroup, origin: &str) -> Option<String> {
        let sure = follower.retries.iter().filter(|retry| is_retry_topic_of(self.pipeline, &retry.topic, origin));
        let read = sure.filter_map(|retry| Some((&retry.topic, retry.group.as_ref()?)));
        let (topic, group) = read.min_by_key(|(topic, _)| (topic.len(), *topic))?;
        let readers = TopicReaders::ask(self.cluster);
        (readers.is_whole && readers.of(topic).iter().all(|reader| reader == group)).then(|| topic.clone())
    }
}

/// What any framework would call the group's dead-letter topic.
fn usual_dead_letters(group: &str, topics: &[&str]) -> impl Iterator<Item = String> {
    let patterns = conventions().iter().flat_map(Preset::dlq_topic_patterns).cartesian_product(topics);
    patterns.map(move |(pattern, topic)| pattern.replace("{topic}", topic).replace("{group}", group))
}
