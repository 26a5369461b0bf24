//! A replay worker as Kafka shows it: what it has passed, what it reads, and where it is stuck.

use std::ops::ControlFlow::Continue;
use std::sync::Arc;

use anyhow::Result;

use super::Replays;
use crate::formats::text::plural;
use crate::formats::{HazardKind, Hook, ORIGIN_HEADER, Pipeline, Route};
use crate::io::kafka::{Cluster, Offsets, Span, scan};
use crate::io::{Job, Priority};
use crate::ledger::{HookKind, Plan, Proof};
use crate::replay::{Candidate, Proposal, Reason, RunState};

/// How many unconsumed records of a partition are searched for one that is known to crash the worker.
const SEARCHED: i64 = 2000;

/// Each partition's offset, by its place.
pub(super) fn dense(offsets: &Offsets) -> Vec<i64> {
    let last = offsets.keys().next_back().copied().unwrap_or(-1);
    (0..=last).map(|partition| offsets.get(&partition).copied().unwrap_or(0)).collect()
}

/// What a group has yet to commit on a topic.
pub(super) fn unconsumed(cluster: &Cluster, group: &str, topic: &str) -> Result<Vec<Span>> {
    let commits = cluster.committed(group, topic)?;
    let unread = |span: Span| Span {
        start: commits.get(&span.partition).map_or(span.start, |commit| span.start.max(*commit)),
        ..span
    };
    Ok(cluster.spans(topic)?.into_iter().map(unread).collect())
}

pub(super) fn hook_of(pipeline: &Pipeline, kind: HookKind) -> Option<&Hook> {
    let Route::Staged { start_hook, stop_hook, .. } = &pipeline.route else { return None };
    if kind == HookKind::Start { start_hook.as_ref() } else { stop_hook.as_ref() }
}

/// What the operator does where there is no hook.
pub(super) fn steps(plan: &Plan, kind: HookKind) -> String {
    match kind {
        HookKind::Start => format!(
            "set CDP_DLQ_REPLAY_TOPIC={} on the worker, and only then scale it from 0 to 1; the run goes on when {} commits",
            plan.targets.join(","),
            plan.group
        ),
        HookKind::Stop => format!("scale the worker back to 0, and do not point it at {} again", plan.dlq_topic),
    }
}

impl Replays {
    pub(super) fn check_worker(&self, proposal: &mut Proposal, candidates: &mut [Candidate]) -> Result<()> {
        let (pipeline, plan) = (proposal.pipeline.clone(), proposal.plan.clone());
        let cluster = self.target_cluster(&pipeline)?;
        let passed = cluster.committed(&plan.group, &plan.dlq_topic)?;
        let why: Arc<str> = format!(
            "{} has committed past them on {}: they were replayed, or skipped by hand",
            plan.group, plan.dlq_topic
        )
        .into();
        for candidate in candidates {
            if candidate
                .parks
                .iter()
                .any(|park| passed.get(&park.partition).is_some_and(|commit| park.offset < *commit))
            {
                candidate.object(Reason::WorkerPassed, why.clone());
            }
        }
        proposal.plan.proof = Proof::Worker { passed: dense(&passed) };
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
            plan.dlq_topic
        );
        proposal.say("Checked", once);
        if cluster.assigned_topics(&plan.group).is_ok_and(|topics| topics.contains(&plan.dlq_topic)) {
            proposal.refusals.push(format!(
                "the worker {} is reading {} now, and will deliver these parks itself; stop it first",
                plan.group, plan.dlq_topic
            ));
        }
        let runs = self.summaries(usize::MAX);
        let rival = runs.iter().find(|run| run.state == RunState::Running && run.targets == plan.targets);
        proposal.refusals.extend(
            rival.map(|run| format!("the run {} of {} is using the worker; wait for it, or pause it", run.id, run.by)),
        );
        let left = plan
            .targets
            .iter()
            .flat_map(|topic| unconsumed(cluster, &plan.group, topic))
            .flatten()
            .map(|span| span.offsets())
            .sum();
        if left > 0 {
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
    pub(super) fn describe_stuck(&self, pipeline: &Pipeline, plan: &Plan, job: &Job) -> Result<String> {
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
        let name = |(at, origin): &(crate::formats::Position, Option<String>)| match origin {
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
