//! The replay worker as Kafka shows it: what it has passed, what it would read again, and where it is stuck.

use std::ops::ControlFlow::{Break, Continue};

use super::delivered::Repeats;
use crate::kafka::{Cluster, KafkaError, Offsets, Span, Subscription};
use crate::pipeline::{HazardKind, Pipeline};
use crate::record::{ORIGIN_HEADER, RUN_HEADER};
use crate::replay::ledger::dense;
use crate::replay::{Dlq, HookKind, ReplayContext, RunRecords, raise, unconsumed};
use crate::runtime::hook::Hook;
use crate::runtime::prelude::*;

/// How many unconsumed records of a partition are searched for one that is known to crash the worker.
const SEARCHED: i64 = 2000;

pub struct Worker {
    pub replays: ReplayContext,
    pub pipeline: Arc<Pipeline>,
    /// The cluster of the dead letters and the staging topic.
    pub cluster: Arc<Cluster>,
    pub group: String,
    pub staging: String,
}

impl Worker {
    pub fn new(replays: &ReplayContext, pipeline: Arc<Pipeline>) -> Result<Self> {
        let (group, staging) =
            pipeline.target_group().zip(pipeline.target_topic()).context("it has no staging topic")?;
        let (cluster, group, staging) = (replays.target_cluster(&pipeline)?.clone(), group.into(), staging.into());
        Ok(Self { replays: replays.clone(), pipeline, cluster, group, staging })
    }

    pub fn commits_on_dead_letters(&self) -> Result<Offsets, KafkaError> {
        self.cluster.committed(&self.group, &self.pipeline.dlq_topic)
    }

    /// Those commits, raised to the highest that any run has recorded, and the id of that topic.
    pub fn passed(&self, dlq: &Dlq, commits: &Offsets) -> Result<(Vec<i64>, Option<String>)> {
        let (mut passed, id) = (dense(commits), self.cluster.topic_id(&dlq.topic)?);
        let recorded = self.replays.ledger.last_known(|ledger| ledger.worker_passed(dlq, &self.group, id.as_deref()));
        raise(&mut passed, &recorded);
        Ok((passed, id))
    }

    /// Its commits on the staging topic, and what lies past them.
    pub fn backlog(&self) -> Result<(Offsets, Vec<Span>)> {
        let commits = self.cluster.committed(&self.group, &self.staging)?;
        let spans = unconsumed(&self.cluster, &self.staging, &commits)?;
        Ok((commits, spans))
    }

    /// Why it must not be started, if it would deliver again what the ledger has as consumed.
    pub fn would_repeat(&self, job: &Job) -> Result<Option<String>> {
        let ((commits, spans), mut runs, mut repeats) = (self.backlog()?, HashMap::new(), Repeats::default());
        Subscription::scanning(&self.cluster, &self.staging, Priority::Outcomes).scan(&spans, job, |record| {
            let Some(id) = record.header_text(RUN_HEADER) else { return Continue(()) };
            let run =
                runs.entry(id.to_string()).or_insert_with(|| RunRecords::new(&self.replays, &id, &self.pipeline).ok());
            let state = |run: &RunRecords| {
                let (slot, _) = run.sent_park(record)?;
                run.with_run(|run| run.slots.state(slot)).ok()?
            };
            repeats.see(record.position(), run.as_ref().and_then(state), &commits, now());
            Continue(())
        })?;
        Ok(repeats.refusal(&self.cluster.config.brokers, &self.group, &self.staging))
    }

    /// Names positions only, since this goes into the ledger.
    pub fn describe_stuck(&self, job: &Job) -> Result<String> {
        let (topic, (_, spans)) = (&self.staging, self.backlog()?);
        let Some(span) = spans.iter().find(|span| span.offsets() > 0) else {
            return Ok("It has caught up since; resume".into());
        };
        let name = |record: &Record| match record.header_text(ORIGIN_HEADER) {
            Some(origin) => format!("{topic}:{} (the park {origin})", record.position()),
            None => format!("{topic}:{} (which parkwatch did not stage)", record.position()),
        };
        let (start, mut found) = (Span { end: span.end.min(span.start + SEARCHED), ..*span }, None);
        Subscription::scanning(&self.cluster, topic, Priority::Outcomes).scan(&[start], job, |record| {
            let hazard = self.pipeline.format.park(record).ok().and_then(|park| park.hazard);
            if let Some(poison) = hazard.filter(|hazard| hazard.kind == HazardKind::Poison) {
                let good = plural((record.offset - span.start) as u64, "good record");
                found = Some((format!("{}: {}", name(record), poison.why), format!("the {good} before it")));
                return Break(());
            }
            found.get_or_insert_with(|| {
                let place = format!(
                    "the batch that starts at {}; its log names the record whose function still fails",
                    name(record)
                );
                (place, format!("the good records before it in that batch: up to {}", span.offsets() - 1))
            });
            Continue(())
        })?;
        let describe = |(place, cost)| {
            format!(
                "It is stuck on {place}. Moving its offset past that record by hand also skips {cost}. Mend the function, \
                 resume, and only then start the worker"
            )
        };
        Ok(found.map(describe).unwrap_or_default())
    }

    pub fn hook(&self, kind: HookKind) -> Option<&Hook> {
        self.pipeline.hooks()[usize::from(kind == HookKind::Stop)]
    }

    /// What the operator does where there is no hook.
    pub fn steps(&self, kind: HookKind) -> String {
        let Self { staging, group, pipeline, .. } = self;
        match kind {
            HookKind::Start => format!(
                "set CDP_DLQ_REPLAY_TOPIC={staging} on the worker, and only then scale it from 0 to 1; the run goes on when {group} commits"
            ),
            HookKind::Stop => {
                format!("scale the worker back to 0, and do not point it at {} again", pipeline.dlq_topic)
            }
        }
    }
}
