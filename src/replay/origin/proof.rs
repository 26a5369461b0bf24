//! The proof for parks that go back to where they came from: they are consumed, and do not park again.

use super::FailureReader;
use super::compaction::{LatestValues, check_compaction};
use super::guessed_target::check_guessed_target;
use super::incomplete::check_originals;
use super::retries::drop_unfollowable;
use super::rules::OriginRules;
use super::share_group::{GroupProgress, group_progress, no_outcome, other_topic};
use super::targets::check_targets;
use crate::pipeline::{NewParksKeep, Pipeline, Preset, conventions};
use crate::replay::ledger::{DoneWhen, FollowedGroup, Plan, Retry};
use crate::replay::plan::{Candidate, Proposal, Reason};
use crate::replay::running::{HeldRun, KafkaWorld, OtherWriters, RunChecks, withhold};
use crate::replay::sender::{Ending, OutputRecord, SendError, SourceItem};
use crate::replay::{Proof, ReplayContext, RunRecords, answered, commit_problem};
use crate::runtime::prelude::*;

/// The most groups that one plan follows.
const MOST_FOLLOWERS: usize = 20;

pub struct NotParkedAgain {
    pub replays: ReplayContext,
    pub pipeline: Arc<Pipeline>,
}

impl Proof for NotParkedAgain {
    fn done_when(&self) -> DoneWhen {
        DoneWhen::NoPark { followers: Vec::new(), aliases: self.pipeline.group_aliases.clone(), blind: false }
    }

    fn problems(&self) -> Result<Vec<String>> {
        if let Some(problem) = self.pipeline.problem() {
            return Ok(vec![problem.to_owned()]);
        }
        // A discovered topic is ready if some of its parks can go. Each plan checks its own group and targets.
        let routes = self.pipeline.discovered.iter().flat_map(|found| &found.routes);
        let mut problems = Vec::new();
        for (group, origin) in routes.filter_map(|route| Some((route.group.as_ref()?, &route.origin))) {
            let Some(problem) = self.reading_problem(group, origin)? else { return Ok(Vec::new()) };
            problems.push(problem);
        }
        if !problems.is_empty() {
            return Ok(problems);
        }
        Ok(Vec::from_iter(match (&self.pipeline.group, &self.pipeline.topic) {
            (None, _) => Some("the consumer's group is not known; give --group, or `group` in the profile".into()),
            (Some(group), Some(topic)) => self.reading_problem(group, topic)?,
            (Some(group), None) => match self.progress(group)? {
                GroupProgress::NoGroup(problem) => Some(problem),
                GroupProgress::Commits | GroupProgress::Hidden => None,
            },
        }))
    }

    fn check_plan(&self, proposal: &mut Proposal, found: &mut [Candidate], job: &Job) -> Result<HashSet<Identity>> {
        let unnamed = found.iter().positions(|candidate| candidate.target.is_none()).collect();
        check_targets(found, self.pipeline.topic.as_deref(), |topic| self.target_problem(topic))?;
        check_guessed_target(&self.replays, proposal, found, unnamed, job)?;
        check_originals(&self.replays, &self.pipeline, &mut proposal.plan, found, job)?;
        check_compaction(&self.replays, proposal, found, job)?;
        let include = &Reason::included_in(&proposal.plan);
        let going = || found.iter().filter(|it| it.is_asked_for() && it.barred(include).is_none());
        let targets = BTreeMap::from_iter(going().filter_map(|candidate| candidate.target.as_deref()).counts());
        for (topic, records) in &targets {
            let is_internal = topic.starts_with(&proposal.plan.group) && topic.ends_with("-repartition");
            let kind = if is_internal { ". It is the Streams application's own repartition topic" } else { "" };
            proposal.say("Target", format!("{topic}: {}{kind}", plural(*records as u64, "record")));
        }
        if let originals @ 1.. = going().filter(|candidate| candidate.original.is_some()).count() as u64 {
            let how = "read from the target itself, with key, value and headers, since the parks do not hold them all. \
                       One that expires before its turn is not sent";
            proposal.say("Originals", format!("{} {how}", plural(originals, "record")));
        }
        proposal.plan.targets = targets.into_keys().map(String::from).collect();
        proposal.plan.checked.0.retain(|topic, _| proposal.plan.targets.contains(topic));
        proposal.plan.origins.retain(|topic, _| proposal.plan.targets.contains(topic));
        proposal
            .say("Checked", "only against the ledger: this pipeline cannot tell whether something else replayed them");
        if !proposal.plan.targets.is_empty() && self.progress(&proposal.plan.group)? == GroupProgress::Hidden {
            proposal.plan.share_group = true;
            proposal.warn("Outcome", no_outcome(&proposal.plan.group, &self.replays.settings));
            return Ok(HashSet::new());
        }

        let events: BTreeSet<_> = going().map(|candidate| candidate.identity).collect();
        let riding = || found.iter().filter(|it| it.other_group.is_some() && events.contains(&it.identity));
        job.stage("Looking for retry topics");
        let others = riding().filter_map(|it| Some((it.other_group.as_deref()?, it.target.as_deref()?)));
        let mut followers = self.find_followers(&proposal.plan, others.collect())?;
        let retrying: Vec<_> = riding().filter(|it| it.retried).flat_map(|it| it.other_group.as_deref()).collect();
        let has_hidden_retries = drop_unfollowable(&mut followers, &retrying, going().any(|it| it.retried));
        if has_hidden_retries {
            let why = "these parks came through retry topics, and none was found; name them in `retry_topics`";
            proposal.warn("Not followed", why);
        }
        let blind = has_hidden_retries || self.pipeline.format.new_parks() == NewParksKeep::KeepNothing;
        proposal.plan.proof = DoneWhen::NoPark { followers, aliases: self.pipeline.group_aliases.clone(), blind };
        Ok(HashSet::new())
    }

    fn check_run(&self, plan: &Plan) -> Result<()> {
        plan.targets.iter().try_for_each(|topic| self.target_problem(topic)?.map_or(Ok(()), |problem| bail!(problem)))
    }

    fn hold(self: Arc<Self>, run: HeldRun) -> Result<Ending, SendError> {
        let checks = OriginChecks { failures: FailureReader::new(&run.records.plan), latest: LatestValues::default() };
        KafkaWorld::hold::<OriginRules>(run, checks)
    }
}

impl NotParkedAgain {
    fn progress(&self, group: &str) -> Result<GroupProgress> {
        group_progress(self.replays.target_cluster(&self.pipeline)?, &self.pipeline, group)
    }

    /// Why a record that is sent to `topic` might never reach `group`.
    fn reading_problem(&self, group: &str, topic: &str) -> Result<Option<String>> {
        let cluster = self.replays.target_cluster(&self.pipeline)?;
        Ok(match self.progress(group)? {
            GroupProgress::Commits => commit_problem(cluster, group, topic)?,
            GroupProgress::NoGroup(problem) => Some(problem),
            GroupProgress::Hidden => match other_topic(&self.pipeline, topic) {
                None => answered(cluster.partitions(topic))?.err().map(|error| error.message),
                problem => problem,
            },
        })
    }

    /// Why a topic that a park names must not be written to.
    fn target_problem(&self, topic: &str) -> Result<Option<String>> {
        Ok(match (self.replays.forbidden_target(&self.pipeline, topic)?, &self.pipeline.group) {
            (None, Some(group)) => self.reading_problem(group, topic)?,
            (problem, _) => problem,
        })
    }

    /// The plan's own group, then each of `others` that has commits on the target named with it.
    fn find_followers(&self, plan: &Plan, others: BTreeMap<&str, &str>) -> Result<Vec<FollowedGroup>> {
        let (cluster, pipelines) = (self.replays.target_cluster(&self.pipeline)?, &self.replays.context.pipelines);
        let reads = |group: &str, topic: &str| anyhow::Ok(commit_problem(cluster, group, topic)?.is_none());
        // A retry topic's group has no commits until something has failed, so its members count too.
        let has_joined =
            |group: &str, topic: &str| cluster.assigned_topics(group).iter().flatten().any(|it| it == topic);
        let reads_or_has_joined =
            |group: &str, topic: &str| anyhow::Ok(reads(group, topic)? || has_joined(group, topic));
        let mut groups = vec![&*plan.group];
        for (group, target) in others.into_iter().take(MOST_FOLLOWERS - 1) {
            groups.extend(reads(group, target)?.then_some(group));
        }
        let mut topics: Vec<String> = match plan.targets.is_empty() {
            true => Vec::new(),
            false => cluster.metadata(None)?.topics().iter().map(|topic| topic.name().to_owned()).collect(),
        };
        // A consumer that was upgraded may park under its framework's other usual name.
        let usual = conventions().iter().filter(|preset| preset.name == self.pipeline.preset);
        let usual = usual.flat_map(Preset::dlq_topic_patterns).cartesian_product(&plan.targets);
        let mut siblings = usual.map(|(pattern, target)| pattern.replace("{topic}", target)).collect_vec();
        let is_under_usual_name = siblings.contains(&self.pipeline.dlq_topic);
        siblings.retain(|name| is_under_usual_name && *name != self.pipeline.dlq_topic && topics.contains(name));
        let all = pipelines.all();
        topics.retain(|topic| !all.iter().any(|other| other.dlq_topic == *topic) && !plan.targets.contains(topic));
        let follower = |group: &str| {
            let owner = match group == plan.group {
                true => Some(self.pipeline.clone()),
                false => pipelines.owner_of_group(&self.pipeline.dlq_topic, group),
            };
            let named = owner.iter().flat_map(|owner| &owner.retry_topics);
            let mut retries: Vec<_> =
                named.map(|(topic, group)| Retry { topic: topic.clone(), group: Some(group.clone()) }).collect();
            retries.extend(siblings.iter().map(|topic| Retry { topic: topic.clone(), group: None }));
            for target in &plan.targets {
                for retry in super::retries::find(target, group, &topics, reads_or_has_joined)? {
                    retries.extend((!retries.iter().any(|known| known.topic == retry.topic)).then_some(retry));
                }
            }
            Ok(FollowedGroup { group: group.to_owned(), retries })
        };
        groups.into_iter().map(follower).collect()
    }
}

struct OriginChecks {
    failures: FailureReader,
    latest: LatestValues,
}

impl RunChecks for OriginChecks {
    fn recheck(
        &mut self,
        run: &RunRecords,
        others: &mut OtherWriters,
        items: &mut [SourceItem],
        job: &Job,
    ) -> Result<bool> {
        // A plan notes the ends of a target only if that is compacted.
        if !run.plan.checked.0.is_empty() && !run.plan.includes(Reason::Superseded.name()) {
            others.read_to.get_or_insert_with(|| run.plan.checked.clone());
            others.read(run, job, |target, record| self.latest.note(target, record))?;
            let why = "the compacted target has got a later value for its key since the plan";
            withhold(items, why, |item| self.latest.supersedes(item.load.as_ref().map_or(0, |it| it.0), item.bytes()));
        }
        Ok(false)
    }

    fn read_output(&mut self, run: &RunRecords, _: &str, record: &Record, take: &mut dyn FnMut(OutputRecord)) {
        self.failures.read(run, record).for_each(take);
    }
}
