//! Scans on a bare `Reader`, for the callers that do not use `Subscription` yet.

use std::collections::BTreeMap;
use std::ops::ControlFlow;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;

use super::{Cluster, KafkaError, Read, Reader, Span};
use crate::record::{Position, Record};
use crate::runtime::{Job, Priority};

const PATIENCE: Duration = Duration::from_secs(12);
const WORTH_A_JUMP: i64 = 2000;

impl Reader {
    /// A reader that never waits for new records. A fetch that waits at one partition's end holds up the next.
    pub fn for_scans(cluster: &Arc<Cluster>, topic: &str, priority: Priority) -> Result<Self, KafkaError> {
        Self::open_with(cluster, topic, priority, &[("fetch.wait.max.ms", 10)])
    }

    /// As `scan`, on a reader that is kept.
    pub fn scan(&mut self, spans: &[Span], job: &Job, mut take: impl FnMut(&Record) -> ControlFlow<()>) -> Result<u64> {
        let mut open: BTreeMap<i32, Span> =
            spans.iter().filter(|span| span.offsets() > 0).map(|span| (span.partition, *span)).collect();
        let total = spans.iter().map(Span::offsets).sum();
        open.values().for_each(|span| self.start(span.partition, span.start));
        let (mut lost, mut stopped, mut heard) = (0, false, Instant::now());
        while !open.is_empty() && !stopped {
            job.check()?;
            let mut done = Vec::new();
            let count = self.poll(Duration::from_millis(100), |read| match read {
                Read::Record(record)
                    if !stopped && open.get(&record.partition).is_some_and(|span| record.offset < span.end) =>
                {
                    stopped = take(record).is_break();
                }
                Read::Record(_) => {}
                // The last offsets may be transaction markers, or compacted away.
                Read::End { partition, offset } => done.push((partition, offset)),
                Read::Jump { partition, from, to } => {
                    let end = open.get(&partition).map_or(from, |span| span.end);
                    lost += (if to < from { end } else { to.min(end) } - from).max(0) as u64;
                    done.extend((to < from).then_some((partition, i64::MAX)));
                }
            })?;
            let position = |span: &Span| self.positions().get(&span.partition).copied().unwrap_or(span.start);
            let is_done = |span: &&Span| {
                let ended = |(partition, offset): &(i32, i64)| {
                    *partition == span.partition && (*offset >= span.end || self.stops_at_open_transaction())
                };
                position(span) >= span.end || done.iter().any(ended)
            };
            let finished: Vec<i32> = open.values().filter(is_done).map(|span| span.partition).collect();
            open.retain(|partition, _| !finished.contains(partition));
            let left: u64 =
                open.values().map(|span| Span { start: position(span).max(span.start), ..*span }.offsets()).sum();
            job.report(total - left, Some(total));
            finished.into_iter().for_each(|partition| self.stop(partition));
            if count > 0 || self.is_throttled() {
                heard = Instant::now();
            } else if heard.elapsed() > PATIENCE {
                return Err(self.silence().into());
            }
        }
        open.into_keys().for_each(|partition| self.stop(partition));
        Ok(lost)
    }

    /// As `fetch`, on a reader that is kept.
    pub fn fetch(&mut self, positions: &[Position], job: &Job) -> Result<Vec<Option<Record<'static>>>> {
        let mut found: BTreeMap<Position, Option<Record<'static>>> = positions.iter().map(|at| (*at, None)).collect();
        let sorted: Vec<Position> = found.keys().copied().collect();
        self.visit(&sorted, job, |record| {
            found.insert(record.position(), Some(record.to_static()));
            ControlFlow::Continue(())
        })?;
        Ok(positions.iter().map(|at| found.get_mut(at).and_then(Option::take)).collect())
    }

    /// Hands out those of the records at `sorted` that still exist, without keeping any.
    pub fn visit(
        &mut self,
        sorted: &[Position],
        job: &Job,
        mut take: impl FnMut(&Record) -> ControlFlow<()>,
    ) -> Result<()> {
        let mut spans: Vec<Span> = Vec::new();
        for at in sorted {
            match spans.last_mut() {
                Some(span) if span.partition == at.partition && at.offset - span.end < WORTH_A_JUMP => {
                    span.end = at.offset + 1
                }
                _ => spans.push(Span { partition: at.partition, start: at.offset, end: at.offset + 1 }),
            }
        }
        let partitions = self.cluster().partitions(self.topic())?;
        spans.retain(|span| partitions.contains(&span.partition));
        let mut flow = ControlFlow::Continue(());
        while !spans.is_empty() && flow.is_continue() {
            let mut last = None;
            let round: Vec<Span> =
                spans.extract_if(.., |span| last.replace(span.partition) != Some(span.partition)).collect();
            self.scan(&round, job, |record| {
                if sorted.binary_search(&record.position()).is_ok() {
                    flow = take(record);
                }
                flow
            })?;
        }
        Ok(())
    }
}
