//! Reads that end: a topic between fixed offsets, and records by position.

use std::ops::ControlFlow;

use super::read::{PATIENCE, Subscription, TopicEvent};
use crate::kafka::{Cluster, Span};
use crate::runtime::prelude::*;

/// A gap between wanted offsets that is cheaper to jump than to read through.
const WORTH_A_JUMP: i64 = 2000;

/// `Subscription::scan`, once.
pub fn scan(
    cluster: &Arc<Cluster>,
    topic: &str,
    spans: &[Span],
    priority: Priority,
    job: &Job,
    take: impl FnMut(&Record) -> ControlFlow<()>,
) -> Result<u64> {
    Subscription::scanning(cluster, topic, priority).scan(spans, job, take)
}

/// `Subscription::fetch`, once.
pub fn fetch(
    cluster: &Arc<Cluster>,
    topic: &str,
    positions: &[Position],
    priority: Priority,
    job: &Job,
) -> Result<Vec<Option<Record<'static>>>> {
    Subscription::scanning(cluster, topic, priority).fetch(positions, job)
}

impl Subscription {
    /// Hands out every record in `spans`, in order within each partition, and reports progress in offsets.
    ///
    /// It slows down to keep to the budget, and never samples. It gives the number of offsets that were gone before
    /// they could be read. An open transaction is treated as in `start_span`.
    pub fn scan(&mut self, spans: &[Span], job: &Job, take: impl FnMut(&Record) -> ControlFlow<()>) -> Result<u64> {
        self.stop_all();
        spans.iter().for_each(|span| self.start_span(*span));
        let lost = self.read_spans(spans.iter().map(Span::offsets).sum(), job, take);
        self.stop_all();
        lost
    }

    fn read_spans(&mut self, total: u64, job: &Job, mut take: impl FnMut(&Record) -> ControlFlow<()>) -> Result<u64> {
        let (mut lost, mut flow) = (0, ControlFlow::Continue(()));
        while !self.span_ends.is_empty() && flow.is_continue() {
            job.check()?;
            self.poll(Duration::from_millis(100), |event| match event {
                TopicEvent::Record(record) if flow.is_continue() => flow = take(record),
                TopicEvent::Lost { offsets, .. } => lost += offsets,
                _ => {}
            })?;
            job.report(total.saturating_sub(self.left_in_spans()), Some(total));
            if self.silent_for() > PATIENCE {
                return Err(self.silence().into());
            }
        }
        Ok(lost)
    }

    /// How many offsets of the spans that were started are still to be read.
    pub fn left_in_spans(&self) -> u64 {
        let left = |(partition, end): (&i32, &i64)| u64::try_from(end - self.positions().get(partition)?).ok();
        self.span_ends.iter().filter_map(left).sum()
    }

    /// The records at `positions`, in that order. One that has expired, or whose topic was made again, is `None`.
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
