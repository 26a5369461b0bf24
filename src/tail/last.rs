//! Finds where the last so many records of each partition begin.
//!
//! Offsets cannot tell: transaction markers, aborted records and compacted ones have them too. So it counts backwards,
//! in stretches that double.

use std::ops::ControlFlow;

use crate::kafka::{Cluster, Span, Subscription};
use crate::runtime::prelude::*;

/// The search in one partition.
struct BackwardCount {
    /// From the log's start to the earliest offset that has been counted.
    uncounted: Span,
    /// How many more records are wanted.
    wanted: usize,
    stretch: i64,
    /// The offsets of the last records in the stretch that is being read.
    found: VecDeque<i64>,
}

impl BackwardCount {
    fn new(span: Span, records: u32) -> Self {
        Self { uncounted: span, wanted: records as usize, stretch: records.into(), found: VecDeque::new() }
    }

    /// The offsets to count next. `None` once the start is known.
    fn next_stretch(&self) -> Option<Span> {
        let Span { start, end, .. } = self.uncounted;
        let is_open = self.wanted > 0 && self.uncounted.offsets() > self.wanted as u64;
        is_open.then_some(Span { start: start.max(end - self.stretch), ..self.uncounted })
    }

    fn add(&mut self, offset: i64) {
        self.found.push_back(offset);
        self.found.drain(..self.found.len().saturating_sub(self.wanted));
    }

    fn end_stretch(&mut self, stretch: Span) {
        let found = std::mem::take(&mut self.found);
        self.wanted -= found.len();
        self.uncounted.end = found.front().copied().filter(|_| self.wanted == 0).unwrap_or(stretch.start);
        self.stretch = self.stretch.saturating_mul(2);
    }

    fn start(&self) -> i64 {
        if self.wanted == 0 { self.uncounted.end } else { self.uncounted.start }
    }
}

/// Each partition from its last `records` committed records, up to its first open transaction or its end.
pub fn last_records(cluster: &Arc<Cluster>, topic: &str, records: u32, job: &Job) -> Result<Vec<Span>> {
    job.stage(format!("Looking for the last records of {topic}"));
    let mut subscription = Subscription::scanning(cluster, topic, Priority::Events);
    let spans = cluster.stable_spans(topic, &cluster.spans(topic)?)?;
    let mut counts = BTreeMap::from_iter(spans.iter().map(|span| (span.partition, BackwardCount::new(*span, records))));
    loop {
        let stretches = Vec::from_iter(counts.values().filter_map(BackwardCount::next_stretch));
        if stretches.is_empty() {
            return Ok(spans.into_iter().map(|span| Span { start: counts[&span.partition].start(), ..span }).collect());
        }
        subscription.scan(&stretches, job, |record| {
            counts.entry(record.partition).and_modify(|count| count.add(record.offset));
            ControlFlow::Continue(())
        })?;
        for stretch in stretches {
            counts.entry(stretch.partition).and_modify(|count| count.end_stretch(stretch));
        }
    }
}

#[cfg(test)]
proptest::proptest! {
    #[test]
    fn exactly_the_last_records_follow_the_start(offsets in proptest::collection::btree_set(7..400i64, 0..40), records in 0..50u32) {
        let mut count = BackwardCount::new(Span { partition: 0, start: 7, end: 400 }, records);
        while let Some(stretch) = count.next_stretch() {
            offsets.range(stretch.start..stretch.end).for_each(|offset| count.add(*offset));
            count.end_stretch(stretch);
        }
        assert_eq!(offsets.range(count.start()..).count(), offsets.len().min(records as usize));
    }
}
