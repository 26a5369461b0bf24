//! The proof for parks that go back to where they came from: they are consumed, and do not park again.

use super::compaction::{LatestValues, check_compaction};
use super::guessed_target::check_guessed_target;
use super::incomplete::check_originals;
use super::retries::{drop_unfollowable, main_topic};
use super::rules::OriginRules;
use super::share_group::{GroupProgress, group_progress, no_outcome, other_topic};
use super::targets::check_targets;
use super::{FailureReader, GroupSearch};
use crate::pipeline::{NewParksKeep, Pipeline};
use crate::replay::ledger::{DoneWhen, Plan};
use crate::replay::plan::{Candidate, Proposal, Reason};
use crate::replay::running::{HeldRun, KafkaWorld, OtherWriters, RunChecks};
use crate::replay::sender::{Ending, OutputRecord, SendError, SourceItem};
use crate::replay::{Proof, ReplayContext, RunRecords, answered, commit_problem};
use crate::runtime::prelude::*;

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
        let is_redirected = proposal.plan.redirect.is_some();
        if is_redirected {
            check_redirected(&self.replays, proposal, found, job)?;
        } else {
            let unnamed = found.iter().positions(|candidate| candidate.target.is_none()).collect();
            check_targets(found, self.pipeline.topic.as_deref(), false, |topic| self.target_problem(topic))?;
            check_guessed_target(&self.replays, proposal, found, unnamed, job)?;
            check_originals(&self.replays, &self.pipeline, &mut proposal.plan, found, job)?;
        }
        check_compaction(&self.replays, proposal, found, job)?;
        self.replays.check_edits(proposal, found, job, |_, _| {})?;
        let include = &Reason::included_in(&proposal.plan);
        let going = || found.iter().filter(|it| it.goes(include));
        let origins = BTreeMap::from_iter(going().filter_map(|candidate| candidate.target.as_deref()).counts());
        if !is_redirected {
            for (topic, records) in &origins {
                let is_internal = topic.starts_with(&proposal.plan.group) && topic.ends_with("-repartition");
                let kind = if is_internal { ". It is the Streams application's own repartition topic" } else { "" };
                if is_internal || origins.len() > 1 {
                    proposal.say("Target", format!("{topic}: {}{kind}", plural(*records as u64, "record")));
                }
            }
            proposal.plan.targets = origins.keys().map(|topic| topic.to_string()).collect();
        }
        say_originals(proposal, found);
        proposal.plan.checked.0.retain(|topic, _| proposal.plan.targets.contains(topic));
        proposal.plan.origins.retain(|topic, _| origins.contains_key(&**topic));
        proposal.say("Checked", "for earlier replays by parkwatch. One by another tool would not be noticed");
        let is_sending_back = !is_redirected && !origins.is_empty();
        if is_sending_back && self.progress(&proposal.plan.group)? == GroupProgress::Hidden {
            proposal.plan.share_group = true;
            proposal.warn("No outcome", no_outcome(&proposal.plan.group, &self.replays.settings));
            return Ok(HashSet::new());
        }

        let events: BTreeSet<_> = going().map(|candidate| candidate.identity).collect();
        let riding = || found.iter().filter(|it| it.other_group.is_some() && events.contains(&it.identity));
        job.stage("Looking for retry topics");
        let chosen = proposal.plan.targets.first().filter(|_| is_redirected).cloned();
        let others =
            riding().filter_map(|it| Some((it.other_group.as_deref()?, chosen.as_deref().or(it.target.as_deref())?)));
        let search = GroupSearch::new(&self.replays, &self.pipeline)?;
        let mut followers = search.followers(&mut proposal.plan, others.collect())?;
        if !is_redirected && origins.len() == 1 {
            let topic = search.own_retry_topic(&followers[0], &proposal.plan.targets[0]);
            offer_retry_topic(proposal, topic);
        }
        let retrying: Vec<_> = riding().filter(|it| it.retried).flat_map(|it| it.other_group.as_deref()).collect();
        let has_hidden_retries = drop_unfollowable(&mut followers, &retrying, going().any(|it| it.retried));
        if has_hidden_retries {
            let why = "these parks came through retry topics, and none was found; name them in `retry_topics`";
            proposal.warn("Not followed", why);
        }
        let blind = has_hidden_retries
            || self.pipeline.format.new_parks() == NewParksKeep::KeepNothing
            || search.may_miss_failures_of_skipped(&proposal.plan)
            || (is_redirected && !search.is_known_to_park_here(&proposal.plan)?);
        proposal.plan.proof = DoneWhen::NoPark { followers, aliases: self.pipeline.group_aliases.clone(), blind };
        Ok(HashSet::new())
    }

    fn check_run(&self, plan: &Plan) -> Result<()> {
        if plan.redirect.is_some() {
            return self.replays.check_chosen_target(&self.pipeline, &plan.targets[0]);
        }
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
            (None, Some(group)) => self.reading_problem(group, topic)?.map(|problem| match main_topic(topic) {
                main if main == topic => problem,
                _ => format!("{problem}. If it is that group's retry topic, --to {topic} sends them"),
            }),
            (problem, _) => problem,
        })
    }
}

/// Checks the origins of parks that go to a topic of the operator's choice, and reads the originals that they need.
pub fn check_redirected(
    replays: &ReplayContext,
    proposal: &mut Proposal,
    found: &mut [Candidate],
    job: &Job,
) -> Result<()> {
    let pipeline = &*proposal.pipeline.clone();
    let unnamed = found.iter().positions(|candidate| candidate.target.is_none()).collect();
    check_targets(found, pipeline.topic.as_deref(), true, |topic| replays.forbidden_target(pipeline, topic))?;
    if !proposal.plan.is_copy() {
        check_guessed_target(replays, proposal, found, unnamed, job)?;
    }
    check_originals(replays, pipeline, &mut proposal.plan, found, job)
}

pub fn say_originals(proposal: &mut Proposal, found: &[Candidate]) {
    let include = &Reason::included_in(&proposal.plan);
    if let originals @ 1.. = found.iter().filter(|it| it.goes(include) && it.original.is_some()).count() as u64 {
        let from = if proposal.plan.redirect.is_some() { "their origin" } else { "the target itself" };
        let how =
            "since the parks lack the key, the value or the headers. One that expires before its turn is not sent";
        proposal.say("Originals", format!("{} read from {from}, {how}", plural(originals, "record")));
    }
}

fn offer_retry_topic(proposal: &mut Proposal, topic: Option<String>) {
    if let Some(topic) = &topic {
        let group = &proposal.plan.group;
        proposal.advise(
            "Retry topic",
            format!("only {group} gets records from {topic}, and --to {topic} sends them there"),
        );
    }
    proposal.retry_topic = topic;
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
        self.latest.recheck(run, others, items, job).map(|()| false)
    }

    fn read_output(&mut self, run: &RunRecords, _: &str, record: &Record, take: &mut dyn FnMut(OutputRecord)) {
        self.failures.read(run, record).for_each(take);
    }
}
