//! Finds where a moment lies in each partition of a topic.

use std::ops::ControlFlow;

use rdkafka::Offset;

use super::{Cluster, KafkaError, Offsets, Span, Subscription};
use crate::runtime::prelude::*;

impl Cluster {
    /// Each partition from its first record stamped at or after `time`, to its end.
    pub fn spans_since(self: &Arc<Self>, topic: &str, time: Millis) -> Result<Vec<Span>, KafkaError> {
        let mut spans = self.spans(topic)?;
        let partitions: Vec<_> = spans.iter().map(|span| span.partition).collect();
        let at = |time: Millis| self.list_offsets(topic, &partitions, Offset::Offset(time.max(0)));
        let mut found = at(time)?;
        // Some brokers answer "the end" to any time at all, which would pass for "nothing since".
        let is_nowhere = |found: &Offsets| found.values().all(|&offset| offset < 0);
        if is_nowhere(&found) && spans.iter().any(|span| span.offsets() > 0) && is_nowhere(&at(0)?) {
            found = self.search(topic, &spans, time)?;
        }
        for span in &mut spans {
            let offset = found.get(&span.partition).filter(|&&offset| offset >= 0);
            span.start = offset.map_or(span.end, |&offset| offset.min(span.end).max(span.start));
        }
        Ok(spans)
    }

    /// Finds each partition's first record stamped at or after `time` by reading up to it.
    fn search(self: &Arc<Self>, topic: &str, spans: &[Span], time: Millis) -> Result<Offsets, KafkaError> {
        let mut found = Offsets::new();
        let read = Subscription::scanning(self, topic, Priority::Parks).scan(spans, &Job::default(), |record| {
            if record.timestamp >= time {
                found.entry(record.partition).or_insert(record.offset);
            }
            if found.len() == spans.len() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        });
        read.map_err(|error| error.downcast().unwrap_or_else(|other| KafkaError::unreachable(other.to_string())))?;
        Ok(found)
    }
}
