//! A replay worker as Kafka shows it: what it has passed, what it reads, and where it is stuck.

use std::collections::{BTreeMap, HashMap};
use std::ops::ControlFlow::Continue;
use std::sync::Arc;

use anyhow::Result;

use crate::kafka::{Cluster, Offsets, Span, scan};
use crate::pipeline::{HazardKind, Pipeline, Recipient, Route};
use crate::record::text::plural;
use crate::record::{Millis, ORIGIN_HEADER, Position, RUN_HEADER};
use crate::replay::{
    Candidate, DoneWhen, HookKind, Plan, Proposal, Reason, RecordState, Replays, RunRecords, RunState, raise,
};
use crate::runtime::hook::Hook;
use crate::runtime::{Job, Priority, now};

/// How many unconsumed records of a partition are searched for one that is known to crash the worker.
const SEARCHED: i64 = 2000;
/// How long Kafka keeps the offsets of an idle group, by default. No commit shows nothing about an older record.
const OFFSETS_LAST: Millis = 7 * 24 * 3_600_000;

/// Each partition's offset, by its place.
pub fn dense(offsets: &Offsets) -> Vec<i64> {
    let last = offsets.keys().next_back().copied().unwrap_or(-1);
    (0..=last).map(|partition| offsets.get(&partition).copied().unwrap_or(0)).collect()
}

/// What a group has yet to commit on a topic.
pub fn unconsumed(cluster: &Cluster, group: &str, topic: &str) -> Result<Vec<Span>> {
    let commits = cluster.committed(group, topic)?;
    let unread = |span: Span| Span {
        start: commits.get(&span.partition).map_or(span.start, |commit| span.start.max(*commit)),
        ..span
    };
    Ok(cluster.spans(topic)?.into_iter().map(unread).collect())
}

pub fn has_passed(commits: &[i64], park: &Position) -> bool {
    commits.get(park.partition as usize).is_some_and(|commit| park.offset < *commit)
}

pub fn hook_of(pipeline: &Pipeline, kind: HookKind) -> Option<&Hook> {
    let Route::Staged { start_hook, stop_hook, .. } = &pipeline.route else { return None };
    if kind == HookKind::Start { start_hook.as_ref() } else { stop_hook.as_ref() }
}

/// What the operator does where there is no hook.
pub fn steps(plan: &Plan, kind: HookKind) -> String {
    match kind {
        HookKind::Start => format!(
            "set CDP_DLQ_REPLAY_TOPIC={} on the worker, and only then scale it from 0 to 1; the run goes on when {} commits",
            plan.targets.join(","),
            plan.group
        ),
        HookKind::Stop => format!("scale the worker back to 0, and do not point it at {} again", plan.dlq.topic),
    }
}

impl Replays {
    /// The worker's commits on the dead-letter topic, as Kafka has them or any run recorded them, and that topic's id.
    pub fn worker_passed(&self, pipeline: &Pipeline, plan: &Plan) -> Result<(Vec<i64>, Option<String>)> {
        let (cluster, topic) = (self.target_cluster(pipeline)?, &plan.dlq.topic);
        let (mut passed, id) = (dense(&cluster.committed(&plan.group, topic)?), cluster.topic_id(topic)?);
        raise(
            &mut passed,
            &self.ledger.last_known(|ledger| ledger.worker_passed(&plan.dlq, &plan.group, id.as_deref())),
        );
        Ok((passed, id))
    }

    /// Kafka drops an idle group's offsets, and the worker then starts from the oldest record that is still staged.
    pub fn worker_would_repeat(&self, pipeline: &Arc<Pipeline>, plan: &Plan, job: &Job) -> Result<Option<String>> {
        let (cluster, topic) = (self.target_cluster(pipeline)?, plan.targets.concat());
        let (spans, commits) = (unconsumed(cluster, &plan.group, &topic)?, cluster.committed(&plan.group, &topic)?);
        let (mut runs, mut repeats, mut past, mut unseen) = (HashMap::new(), 0, BTreeMap::new(), 0);
        scan(cluster, &topic, &spans, Priority::Outcomes, job, |record| {
            let Some(id) = record.header_text(RUN_HEADER) else { return Continue(()) };
            let run = runs.entry(id.to_string()).or_insert_with(|| {
                self.with_run(&id, |run| run.plan.clone()).ok().map(|plan| RunRecords::new(self, &id, pipeline, &plan))
            });
            let slot = run.as_ref().and_then(|run| run.sent_park(record));
            let state = slot.and_then(|(slot, _)| self.with_run(&id, |run| run.slots[slot as usize].state).ok());
            // The worker may have read it while no holder was watching.
            let is_unseen = state == Some(RecordState::Sent)
                && !commits.contains_key(&record.partition)
                && now() - record.timestamp > OFFSETS_LAST;
            if is_unseen || matches!(state, Some(RecordState::Consumed | RecordState::Unknown)) {
                (repeats, unseen) = (repeats + 1, unseen + u64::from(is_unseen));
                past.insert(record.partition, record.offset + 1);
            }
            Continue(())
        })?;
        let reset = |(partition, offset)| {
            let words =
                ["kafka-consumer-groups.sh", "--bootstrap-server", &cluster.config.brokers, "--group", &plan.group];
            let command = shlex::try_join(words).unwrap_or_default();
            format!("`{command} --topic {topic}:{partition} --reset-offsets --to-offset {offset} --execute`")
        };
        let unless = (unseen > 0).then(|| {
            format!(
                ". No holder saw it read the last {}: if its log shows that it did not, lower the offset by that",
                plural(unseen, "record")
            )
        });
        Ok((repeats > 0).then(|| {
            format!(
                "the worker {} has lost its offsets on {topic}, as an idle group does, and would deliver {} again. With the \
                 worker stopped, run {}{}",
                plan.group,
                plural(repeats, "consumed record"),
                past.into_iter().map(reset).collect::<Vec<_>>().join(" and "),
                unless.unwrap_or_default()
            )
        }))
    }

    /// Each function is to get an event once, however many parks name it and whichever run sends them.
    fn check_recipients(&self, proposal: &mut Proposal, candidates: &mut [Candidate], job: &Job) -> Result<()> {
        let (pipeline, mut lists) = (proposal.pipeline.clone(), BTreeMap::<usize, Vec<Option<String>>>::new());
        let unsure = candidates.iter().zip(0..).filter(|(candidate, _)| !candidate.agrees_on_recipients);
        let parks = unsure.flat_map(|(candidate, at)| candidate.parks.iter().map(move |park| (*park, at)));
        self.read_parks_of(&pipeline, parks, job, |at, record| {
            lists.entry(at).or_default().extend(pipeline.format.park(record).map(|park| park.recipients));
        })?;
        let mut edited = 0;
        for (at, candidate) in candidates.iter_mut().enumerate() {
            if let Some(lists) = lists.get(&at) {
                candidate.recipients = Recipient::all_of(lists.iter().map(Option::as_deref));
            }
            let served = self.ledger.last_known(|ledger| ledger.served(&proposal.plan.dlq, candidate.identity));
            let is_united = lists.get(&at).is_some_and(|lists| lists.len() > 1) && !candidate.recipients.is_empty();
            edited += u64::from((candidate.leave_out_served(&served) || is_united) && candidate.is_sendable());
        }
        if edited > 0 {
            proposal.facts.retain(|(label, _)| *label != "Edits");
            let edit = "the lists of functions and `dlq_kinds` are set to those that failed in any park of the event, and \
                        have not had it yet. All else is copied; parkwatch adds two headers, and the time of sending";
            proposal.say("Edits", format!("in {}, {edit}", plural(edited, "record")));
        }
        Ok(())
    }

    pub fn check_worker(&self, proposal: &mut Proposal, candidates: &mut [Candidate], job: &Job) -> Result<()> {
        self.check_recipients(proposal, candidates, job)?;
        let (pipeline, plan) = (proposal.pipeline.clone(), proposal.plan.clone());
        let (cluster, (passed, topic_id)) = (self.target_cluster(&pipeline)?, self.worker_passed(&pipeline, &plan)?);
        let why: Arc<str> = format!(
            "{} has committed past them on {}: they were replayed, or skipped by hand",
            plan.group, plan.dlq.topic
        )
        .into();
        for candidate in candidates.iter_mut().filter(|it| it.parks.iter().any(|park| has_passed(&passed, park))) {
            candidate.object(Reason::WorkerPassed, why.clone());
        }
        let commits = cluster.committed(&plan.group, &plan.dlq.topic)?;
        let may_be_forgotten =
            |park: &Position| !commits.contains_key(&park.partition) && now() - park.timestamp > OFFSETS_LAST;
        let why: Arc<str> = format!(
            "they are more than 7 days old, so Kafka would have forgotten it if {} had read them from {}",
            plan.group, plan.dlq.topic
        )
        .into();
        for candidate in candidates.iter_mut().filter(|it| it.parks.iter().any(may_be_forgotten)) {
            if !candidate.has(Reason::WorkerPassed) {
                candidate.object(Reason::Unverified, why.clone());
            }
        }
        proposal.plan.proof = DoneWhen::Worker { passed, topic_id };
        if proposal.refusals.is_empty() {
            proposal.refusals.extend(self.worker_would_repeat(&pipeline, &plan, job)?);
        }
        for (label, kind) in [("Start", HookKind::Start), ("Stop", HookKind::Stop)] {
            let by_hook = |hook: &Hook| {
                format!("runs {}, for at most {}", hook.describe(), humantime::format_duration(hook.timeout))
            };
            proposal.say(
                label,
                hook_of(&pipeline, kind).map_or_else(|| format!("by hand: {}", steps(&plan, kind)), by_hook),
            );
        }
        let once = format!(
            "against the ledger and the worker's commits. A worker that later reads {} would deliver these again",
            plan.dlq.topic
        );
        proposal.say("Checked", once);
        if cluster.assigned_topics(&plan.group).is_ok_and(|topics| topics.contains(&plan.dlq.topic)) {
            proposal.refusals.push(format!(
                "the worker {} is reading {} now, and will deliver these parks itself; stop it first",
                plan.group, plan.dlq.topic
            ));
        }
        proposal.refusals.extend(self.ledger.last_known(|ledger| {
            let mut rivals = ledger.runs().iter().filter(|run| run.plan.shares_targets(&plan));
            let run = rivals.find(|run| RunState::of(run, now()) == RunState::Running)?;
            Some(format!("the run {} of {} is using the worker; wait for it, or pause it", run.id, run.by))
        }));
        let left = plan
            .targets
            .iter()
            .flat_map(|topic| unconsumed(cluster, &plan.group, topic))
            .flatten()
            .map(|span| span.offsets())
            .sum();
        if left > 0 && proposal.refusals.is_empty() {
            proposal.say(
                "Also",
                format!(
                    "the staging topic has {} from before, which the worker will deliver too",
                    plural(left, "unconsumed record")
                ),
            );
        }
        Ok(())
    }

    /// Names positions only, since this goes into the ledger.
    pub fn describe_stuck(&self, pipeline: &Pipeline, plan: &Plan, job: &Job) -> Result<String> {
        let (cluster, topic) = (self.target_cluster(pipeline)?, plan.targets.concat());
        let spans: Vec<Span> =
            unconsumed(cluster, &plan.group, &topic)?.into_iter().filter(|span| span.offsets() > 0).collect();
        let Some(span) = spans.first() else { return Ok("It has caught up since; resume".into()) };
        let (mut first, mut poison) = (None, None);
        scan(
            cluster,
            &topic,
            &[Span { end: span.end.min(span.start + SEARCHED), ..*span }],
            Priority::Outcomes,
            job,
            |record| {
                let found = || (record.position(), record.header_text(ORIGIN_HEADER).map(String::from));
                first.get_or_insert_with(found);
                let hazard = pipeline
                    .format
                    .park(record)
                    .ok()
                    .and_then(|park| park.hazard)
                    .filter(|hazard| hazard.kind == HazardKind::Poison);
                poison = poison.take().or_else(|| hazard.map(|hazard| (found(), hazard.why)));
                Continue(())
            },
        )?;
        let name = |(at, origin): &(Position, Option<String>)| match origin {
            Some(origin) => format!("{topic}:{at} (the park {origin})"),
            None => format!("{topic}:{at} (which parkwatch did not stage)"),
        };
        let (place, cost) = match (&poison, &first) {
            (Some((found, why)), _) => {
                let good = (found.0.offset - span.start) as u64;
                (
                    format!("It is stuck on {}: {why}", name(found)),
                    format!("also skips the {} before it", plural(good, "good record")),
                )
            }
            (None, Some(found)) => (
                format!(
                    "It is stuck on the batch that starts at {}; its log names the record whose function still fails",
                    name(found)
                ),
                format!("also skips the good records before it in that batch: up to {}", span.offsets() - 1),
            ),
            (None, None) => return Ok(String::new()),
        };
        Ok(format!(
            "{place}. Moving its offset past that record by hand {cost}. Mend the function, resume, and only then start the worker"
        ))
    }
}
