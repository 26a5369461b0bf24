//! Lago's events processor as one pipeline has it: its topics, its group, and ClickHouse if the profile names one.

use std::ops::ControlFlow::{self, Break, Continue};

use super::{ClickHouse, ClickHouseSettings, LagoEvent, read_event};
use crate::kafka::{Cluster, Fault, KafkaError, Span, Subscription};
use crate::pipeline::Pipeline;
use crate::replay::{Plan, ReplayContext, RunRecords, Scope, unconsumed};
use crate::runtime::prelude::*;

/// How many transactions one query names, which keeps its URL short.
const PER_QUERY: usize = 400;

pub struct Processor {
    pub replays: ReplayContext,
    pub pipeline: Arc<Pipeline>,
    pub cluster: Arc<Cluster>,
    pub group: String,
    pub raw: String,
    pub enriched: String,
    pub expanded: String,
    pub clickhouse: Option<ClickHouseSettings>,
}

impl Processor {
    /// `clickhouse` is by the pipeline's name.
    pub fn new(
        replays: &ReplayContext,
        pipeline: Arc<Pipeline>,
        clickhouse: &BTreeMap<String, ClickHouseSettings>,
    ) -> Result<Self> {
        let [enriched, expanded] = ["enriched_topic", "expanded_topic"].map(|key| pipeline.output(key));
        let names = [pipeline.target_group(), pipeline.target_topic(), enriched, expanded];
        let [Some(group), Some(raw), Some(enriched), Some(expanded)] = names.map(|name| name.map(String::from)) else {
            bail!("the pipeline `{}` has no raw events to backfill", pipeline.name)
        };
        let (cluster, clickhouse) =
            (replays.target_cluster(&pipeline)?.clone(), clickhouse.get(&pipeline.name).cloned());
        Ok(Self { replays: replays.clone(), pipeline, cluster, group, raw, enriched, expanded, clickhouse })
    }

    pub fn clickhouse(&self) -> Result<Option<ClickHouse>> {
        Ok(self.clickhouse.as_ref().map(ClickHouse::new).transpose()?)
    }

    pub fn wait<T>(&self, query: impl Future<Output = T>) -> T {
        self.replays.context.tokio.block_on(query)
    }

    /// Hands over the events of one of its topics, until `take` has enough.
    pub fn read_while(
        &self,
        topic: &str,
        spans: &[Span],
        job: &Job,
        mut take: impl FnMut(Option<LagoEvent>, &Record) -> ControlFlow<()>,
    ) -> Result<()> {
        if spans.iter().all(|span| span.offsets() == 0) {
            return Ok(());
        }
        // The processor reads its input uncommitted.
        let reader = Subscription::scanning(&self.cluster, topic, Priority::Outcomes);
        let mut reader = if topic == self.raw { reader.uncommitted() } else { reader };
        reader.scan(spans, job, |record| take(read_event(record.body()), record)).map(drop)
    }

    pub fn read(&self, topic: &str, spans: &[Span], job: &Job, mut take: impl FnMut(LagoEvent, &Record)) -> Result<()> {
        self.read_while(topic, spans, job, |event, record| {
            event.into_iter().for_each(|event| take(event, record));
            Continue(())
        })
    }

    /// The inputs that the processor has not come to. Read them before the outputs, so that none slips between.
    pub fn read_queued(&self, job: &Job, take: impl FnMut(LagoEvent, &Record)) -> Result<()> {
        job.stage(format!("Checking what is queued on {}", self.raw));
        let commits = self.cluster.committed(&self.group, &self.raw)?;
        self.read(&self.raw, &unconsumed(&self.cluster, &self.raw, &commits)?, job, take)
    }

    /// Notes the ends of an output, if it exists, so that a holder can check on from there.
    pub fn note_ends(&self, topic: &str, plan: &mut Plan) -> Result<(), KafkaError> {
        match self.cluster.ends(topic) {
            Err(error) if error.fault == Fault::Missing => {}
            ends => plan.checked.set(topic, &ends?),
        }
        Ok(())
    }

    /// The time before which the topic may have lost records: the latest start among its partitions that are cut.
    pub fn blind_before(&self, topic: &str, job: &Job) -> Result<Option<Millis>> {
        let mut latest = None;
        for span in self.cluster.spans(topic)?.into_iter().filter(|span| span.start > 0) {
            let mut oldest = Millis::MAX;
            self.read_while(topic, &[span], job, |_, record| {
                oldest = record.timestamp;
                Break(())
            })?;
            latest = latest.max(Some(oldest));
        }
        Ok(latest)
    }
}

/// The scope and the transactions of each query that asks ClickHouse about these events.
pub fn queries_for(events: impl IntoIterator<Item = LagoEvent>) -> Vec<(Scope, Vec<String>)> {
    let by_metric = events.into_iter().map(|event| ((event.tenant, event.code), event.transaction)).into_group_map();
    let mut queries = Vec::new();
    for ((organization, code), transactions) in by_metric.into_iter().sorted() {
        let scope = Scope { organization, codes: vec![code], ..Scope::default() };
        queries.extend(transactions.chunks(PER_QUERY).map(|some| (scope.clone(), some.to_vec())));
    }
    queries
}

/// Whether an event is among those that a run sends. A backfill's scope is taken a millisecond wide, as ClickHouse's is.
pub fn is_of_run(event: &LagoEvent, run: &RunRecords) -> bool {
    match &run.plan.backfill {
        Some(backfill) => event.is_in(&backfill.scope.widened()),
        None => run.slot_of(event.identity).is_some(),
    }
}
