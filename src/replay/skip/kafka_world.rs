//! The world of a skip, on real clusters.

use super::{GroupLook, ProvenEnd, SkipProposal, SkipWorld, reading};
use crate::kafka::{Committer, Span};
use crate::pipeline::SkipLabels;
use crate::record::{Delivery, Outgoing};
use crate::replay::ledger::{Skip, SkipEvent};
use crate::replay::ledger_topic::LedgerWriter;
use crate::replay::running::{FencedProducer, send_error};
use crate::replay::{Event, HookKind, ReplayContext, SendError};
use crate::runtime::hook::{self, Hook};
use crate::runtime::prelude::*;
use crate::runtime::{KillTimer, Permit, since_boot};

pub(super) struct KafkaSkipWorld {
    pub replays: ReplayContext,
    pub permit: Permit,
    pub id: String,
    pub plan: SkipProposal,
    pub writer: LedgerWriter,
    /// Takes the status, and is cancelled when the operator quits. The reads do not heed it, since they must end.
    pub job: Job,
    pub notes: Vec<String>,
    /// The park, and the producer that is to send it.
    pub ready: Option<(Outgoing, FencedProducer)>,
}

impl KafkaSkipWorld {
    fn hook(&self, kind: HookKind) -> Option<&Hook> {
        self.plan.hooks.as_ref().map(|[start, stop]| if kind == HookKind::Start { start } else { stop })
    }

    /// The log of the park's partition, and whether the topic is another than the one that was planned.
    fn park_log(&self) -> Result<(Span, bool), SendError> {
        let intent = &self.plan.intent;
        let found = self.plan.dlq_cluster.spans_and_id(&intent.dlq.topic).map_err(send_error)?;
        let nothing = Span { partition: intent.dlq_partition, start: 0, end: 0 };
        let log = found.spans.iter().find(|span| span.partition == intent.dlq_partition).copied().unwrap_or(nothing);
        Ok((log, is_made_again(&intent.dlq_topic_id, &found.id)))
    }
}

fn is_made_again(then: &Option<String>, now: &Option<String>) -> bool {
    then.is_some() && now.is_some() && then != now
}

impl SkipWorld for KafkaSkipWorld {
    fn now(&self) -> Duration {
        since_boot()
    }

    fn is_leaving(&self) -> bool {
        self.job.check().is_err()
    }

    fn is_proxied(&self) -> bool {
        self.plan.dlq_cluster.config.proxy.is_some()
    }

    fn skip(&self) -> Option<Skip> {
        self.replays.ledger.last_known(|ledger| ledger.skips.get(&self.id).cloned())
    }

    fn status(&mut self, status: String) {
        self.job.stage(status);
    }

    fn say(&mut self, note: String) {
        self.notes.push(note);
    }

    fn hook_timeout(&self, kind: HookKind) -> Option<Duration> {
        self.hook(kind).map(|hook| hook.timeout)
    }

    async fn run_hook(&mut self, kind: HookKind) -> (bool, String) {
        let (Some(hook), intent) = (self.hook(kind), &self.plan.intent) else { return (false, "there is none".into()) };
        let env = [
            ("PARKWATCH_SKIP", self.id.clone()),
            ("PARKWATCH_GROUP", intent.group.clone()),
            ("PARKWATCH_TOPIC", intent.topic.clone()),
            ("PARKWATCH_PARTITION", intent.record.partition.to_string()),
        ];
        let result = self.replays.context.tokio.block_on(hook::run(&self.permit, hook, &env));
        // What a hook prints may hold a secret, so it is shown here and kept out of the ledger.
        if !result.ok {
            let printed = if result.output.is_empty() { " nothing.".into() } else { format!(":\n{}", result.output) };
            self.say(format!("The {kind} hook failed ({}). It printed{printed}", result.status));
        }
        (result.ok, result.status)
    }

    async fn sleep(&mut self, time: Duration) {
        std::thread::sleep(time);
    }

    async fn append(&mut self, held: Option<(i64, u64)>, event: SkipEvent) -> Result<(), SendError> {
        self.replays.ledger.require_whole().map_err(|error| SendError::Lasting(error.to_string()))?;
        self.writer.write(held.map(|(claim, seq)| (claim, Some(seq))), [Event::Skip(event)]).map_err(send_error)
    }

    async fn look(&mut self) -> Result<GroupLook, SendError> {
        let (cluster, intent) = (&self.plan.cluster, &self.plan.intent);
        if is_made_again(&intent.topic_id, &cluster.topic_id(&intent.topic).map_err(send_error)?) {
            return Err(SendError::Lasting(format!("{} was deleted and made again", intent.topic)));
        }
        // A member commits as it leaves, so the commits are read second.
        let members = reading::members(cluster, &intent.group).map_err(send_error)?;
        Ok(GroupLook { members, commits: cluster.committed(&intent.group, &intent.topic).map_err(send_error)? })
    }

    async fn load_record(&mut self) -> Result<(), SendError> {
        if let Some((_, producer)) = &self.ready {
            producer.get_ready();
            return Ok(());
        }
        let (SkipProposal { intent, cluster, dlq_cluster, .. }, settings) = (&self.plan, &self.replays.settings);
        if self.park_log()?.1 {
            return Err(SendError::Lasting(format!("{} was deleted and made again", intent.dlq.topic)));
        }
        let record = reading::confirmed_record(cluster, intent, &Job::default()).map_err(send_error)?;
        let record = record.ok_or_else(|| SendError::Lasting("the record is no longer on its topic".into()))?;
        let note = self.skip().map(|skip| skip.note).unwrap_or_default();
        let labels = SkipLabels {
            skip: &self.id,
            topic: &intent.topic,
            group: &intent.group,
            note: &note,
            aborted: intent.aborted,
        };
        let producer = dlq_cluster.producer(&self.permit, settings.delivery_timeout()).map_err(send_error)?;
        producer.prepare(&intent.dlq.topic);
        let producer = FencedProducer::new(&self.replays.context, settings.clone(), producer);
        self.ready = Some((labels.park(&record, intent.dlq_partition), producer));
        Ok(())
    }

    async fn park_end(&mut self) -> Result<i64, SendError> {
        Ok(self.park_log()?.0.end)
    }

    async fn proven_end(&mut self) -> Result<Option<ProvenEnd>, SendError> {
        let intent = &self.plan.intent;
        let proof = self.plan.dlq_cluster.proven_ends(&intent.dlq.topic).map_err(send_error)?;
        let end = |ends: &crate::kafka::Offsets| ends.get(&intent.dlq_partition).copied().unwrap_or(0);
        Ok(proof.map(|(ends, is_trusted)| ProvenEnd { end: end(&ends), is_trusted }))
    }

    async fn find_park(&mut self, skip: &str, from: i64, until: i64) -> Result<Option<i64>, SendError> {
        let ((log, is_made_again), topic) = (self.park_log()?, &self.plan.intent.dlq.topic);
        let span = if is_made_again { log } else { Span { start: from.max(log.start), end: until, ..log } };
        if span.end > log.end {
            return Err(SendError::Missing(format!("{topic}:{} ends before offset {until}", log.partition)));
        }
        reading::find_park(&self.plan.dlq_cluster, topic, skip, span, &Job::default()).map_err(send_error)
    }

    async fn send_park(&mut self, renewed: Duration) -> Delivery {
        let Some((park, producer)) = &self.ready else { return Delivery::InDoubt("there is no producer".into()) };
        producer.send(&self.plan.intent.dlq.topic, park, 0, renewed);
        let delivery = loop {
            if let Some((_, delivery)) = producer.poll(Duration::from_millis(50)).pop() {
                break delivery;
            }
        };
        // Only a rejected park is tried again, on the producer that has learnt to compress.
        self.ready.take_if(|_| !matches!(delivery, Delivery::Rejected(_)));
        delivery
    }

    async fn move_commit(&mut self, renewed: Duration) -> Result<bool, SendError> {
        let (SkipProposal { intent, cluster, .. }, settings) = (&self.plan, &self.replays.settings);
        let committer = Committer::connect(&self.permit, cluster, &intent.group, settings.delivery_timeout());
        let committer = committer.map_err(send_error)?;
        if since_boot() >= renewed + settings.permit() {
            return Ok(false);
        }
        // Sent by a process that wakes after its lease, the commit would take the group back. The kernel kills it first.
        let timer = KillTimer::new().and_then(|timer| timer.arm(renewed + settings.kill_after()).map(|()| timer));
        let _timer = timer.inspect_err(|error| log::warn!("a frozen skip could move the commit late: {error}"));
        committer.set(&intent.topic, intent.record.partition, intent.new_commit()).map_err(send_error)
    }
}
