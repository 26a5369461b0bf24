//! Watches for replays that were started elsewhere.

use std::collections::BTreeMap;
use std::ops::ControlFlow::Continue;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use memchr::memmem;

use super::outside::{Reprocesses, WorkerRun};
use super::{OutsideRun, Replays};
use crate::kafka::{Cluster, Fault, Offsets, Reader, Span};
use crate::pipeline::{Pipeline, Route};
use crate::record::{Millis, RUN_HEADER, Record};
use crate::runtime::{Job, Priority, Rounds, now};

const EVERY: Duration = Duration::from_secs(2);
/// How far before launch a reprocess is looked for.
const LOOK_BACK: Millis = 120_000;
/// The most offsets of a topic that one round reads. A topic that brings more is read from near its end.
const MOST_PER_ROUND: i64 = 40_000;

impl Replays {
    pub fn watch_outside(&self) -> Vec<Rounds<Vec<OutsideRun>>> {
        let watch = |pipeline: &Arc<Pipeline>| {
            let mut watcher = OutsideWatcher {
                replays: self.clone(),
                pipeline: pipeline.clone(),
                tails: BTreeMap::new(),
                inputs: Reprocesses::default(),
                workers: Default::default(),
            };
            let mut runs = Vec::new();
            Rounds::start(
                &self.context,
                "outside runs",
                |_| EVERY,
                Vec::new(),
                move |_| {
                    match watcher.round() {
                        Ok(found) => {
                            runs = found
                                .into_iter()
                                .map(|run| OutsideRun { pipeline: watcher.pipeline.name.clone(), ..run })
                                .collect()
                        }
                        // The board of sources already shows these topics and groups as down.
                        Err(_) => runs
                            .iter_mut()
                            .for_each(|run: &mut OutsideRun| (run.rate, run.whole) = (None, run.whole && !run.active)),
                    }
                    runs.clone()
                },
            )
        };
        self.context.pipelines.all().iter().filter(|pipeline| pipeline.route != Route::Origin).map(watch).collect()
    }
}

struct OutsideWatcher {
    replays: Replays,
    pipeline: Arc<Pipeline>,
    tails: BTreeMap<String, RecentRecords>,
    inputs: Reprocesses,
    /// On the dead-letter topic, and on the staging topic.
    workers: [WorkerRun; 2],
}

#[derive(Default)]
struct RecentRecords {
    reader: Option<Reader>,
    next: Offsets,
}

impl RecentRecords {
    /// Reads on to the ends of `spans`, or from `since` the first time. False if that skipped records.
    fn read(
        &mut self,
        cluster: &Arc<Cluster>,
        topic: &str,
        spans: &[Span],
        since: Millis,
        mut take: impl FnMut(&Record),
    ) -> Result<bool> {
        if self.next.is_empty() {
            self.next = cluster.spans_since(topic, since)?.iter().map(|span| (span.partition, span.start)).collect();
        }
        let share = MOST_PER_ROUND / spans.len().max(1) as i64;
        let new: Vec<Span> = spans
            .iter()
            .map(|span| Span {
                start: self.next.get(&span.partition).map_or(span.start, |next| span.start.max(*next)),
                ..*span
            })
            .collect();
        let whole = new.iter().map(Span::offsets).sum::<u64>() <= MOST_PER_ROUND as u64;
        let near: Vec<Span> = new
            .iter()
            .map(|span| Span { start: if whole { span.start } else { span.start.max(span.end - share) }, ..*span })
            .collect();
        self.next = spans.iter().map(|span| (span.partition, span.end)).collect();
        if near.iter().any(|span| span.offsets() > 0) {
            let reader = match &mut self.reader {
                Some(reader) => reader,
                none => none.insert(Reader::open(cluster, topic, Priority::Events)?),
            };
            reader.scan(&near, &Job::default(), |record| {
                take(record);
                Continue(())
            })?;
        }
        Ok(whole)
    }
}

impl OutsideWatcher {
    fn round(&mut self) -> Result<Vec<OutsideRun>> {
        match self.pipeline.route.clone() {
            Route::Staged { topic, worker_group, .. } => self.watch_worker(&topic, &worker_group),
            _ => self.watch_inputs(),
        }
    }

    fn watch_inputs(&mut self) -> Result<Vec<OutsideRun>> {
        let (topics, inputs) = (self.replays.topics(&self.pipeline)?, &mut self.inputs);
        let (cluster, since) = (topics.cluster, now() - LOOK_BACK);
        // The outputs' ends come first, so that every output that is read has had its input read.
        let outputs = [(topics.enriched, false), (topics.expanded, true)];
        // The newest Lago has no expanded topic.
        let is_missing = |topic| cluster.partitions(topic).is_err_and(|error| error.fault == Fault::Missing);
        let is_awaited = |(topic, expanded): &(_, bool)| inputs.awaits(*expanded) && !(*expanded && is_missing(*topic));
        let awaited: Vec<_> = outputs.into_iter().filter(is_awaited).collect();
        let ends = awaited.iter().map(|(topic, _)| cluster.spans(topic)).collect::<Result<Vec<_>, _>>()?;
        let flag = memmem::Finder::new(b"reprocess");
        let mut whole = self.tails.entry(topics.raw.into()).or_default().read(
            cluster,
            topics.raw,
            &cluster.spans(topics.raw)?,
            since,
            |record| {
                let is_foreign = record.header(RUN_HEADER).is_none() && flag.find(record.body()).is_some();
                if let Some(event) =
                    is_foreign.then(|| topics.format.event(record.body())).flatten().filter(|event| event.reprocessed)
                {
                    inputs.see_input(
                        &event.tenant,
                        (event.identity, event.partial),
                        (record.partition, record.offset),
                        record.timestamp.min(now()),
                    );
                }
            },
        )?;
        let commits = if inputs.is_active() { cluster.committed(topics.group, topics.raw)? } else { Offsets::new() };
        let began = inputs.update(&commits, now()).iter().filter(|run| run.active).map(|run| run.since).min();
        for ((topic, expanded), spans) in awaited.iter().zip(&ends) {
            whole &= self.tails.entry((*topic).into()).or_default().read(
                cluster,
                topic,
                spans,
                began.unwrap_or(since),
                |record| {
                    topics
                        .format
                        .event(record.body())
                        .into_iter()
                        .for_each(|event| inputs.see_output(event.identity, *expanded));
                },
            )?;
        }
        self.tails.retain(|topic, _| topic == topics.raw || awaited.iter().any(|(awaited, _)| awaited == topic));
        if !whole {
            inputs.miss();
        }
        Ok(inputs.update(&commits, now()))
    }

    fn watch_worker(&mut self, staging: &str, group: &str) -> Result<Vec<OutsideRun>> {
        let cluster = self.replays.target_cluster(&self.pipeline)?;
        let ours = self.replays.ledger.last_known(|ledger| {
            let lately = |run: &super::Run| {
                run.trail.last().is_some_and(|step| now() - step.at < 3 * EVERY.as_millis() as Millis)
            };
            ledger.runs().iter().any(|run| run.plan.targets == [staging] && (run.holder.is_some() || lately(run)))
        });
        let mut runs = Vec::new();
        for ((topic, on_dead_letters), worker) in
            [(&*self.pipeline.dlq_topic, true), (staging, false)].into_iter().zip(&mut self.workers)
        {
            let (Ok(commits), Ok(spans)) = (cluster.committed(group, topic), cluster.spans(topic)) else { continue };
            let lanes =
                spans.iter().map(|span| (span.partition, span.start..span.end, commits.get(&span.partition).copied()));
            let run = worker.update(&format!("worker {group} on {topic}"), lanes, ours && !on_dead_letters, now());
            runs.extend(run.map(|run| OutsideRun { worker_on_dead_letters: Some(on_dead_letters), ..run }));
        }
        Ok(runs)
    }
}
