//! Finds where a moment lies in each partition of a topic.

use std::ops::ControlFlow;

use rdkafka::Offset;

use super::{Cluster, KafkaError, Offsets, Span, Subscription};
use crate::runtime::prelude::*;

impl Cluster {
    /// Each partition from its first record stamped at or after `time`, to its end.
    pub fn spans_since(self: &Arc<Self>, topic: &str, time: Millis) -> Result<Vec<Span>, KafkaError> {
        let spans = self.spans(topic)?;
        let found = match self.look_up(topic, &spans, time)? {
            Some(found) => found,
            None => self.search(topic, &spans, time)?,
        };
        Ok(spans.into_iter().map(|span| starting_at(span, &found)).collect())
    }

    /// The sum of the partitions' offsets at each time, unless only reading the topic would tell it.
    pub fn offsets_at(&self, topic: &str, times: impl Iterator<Item = Millis>) -> Result<Option<Vec<i64>>, KafkaError> {
        let spans = self.spans(topic)?;
        let sum = |found: Offsets| spans.iter().map(|span| starting_at(*span, &found).start).sum::<i64>();
        times.map(|time| Ok(self.look_up(topic, &spans, time)?.map(sum))).collect()
    }

    /// `None` from a broker that answers "the end" to any time at all, which would pass for "nothing since".
    fn look_up(&self, topic: &str, spans: &[Span], time: Millis) -> Result<Option<Offsets>, KafkaError> {
        let partitions: Vec<_> = spans.iter().map(|span| span.partition).collect();
        let at = |time: Millis| self.list_offsets(topic, &partitions, Offset::Offset(time.max(0)));
        let found = at(time)?;
        let is_nowhere = |found: &Offsets| found.values().all(|&offset| offset < 0);
        let cannot_tell = is_nowhere(&found) && spans.iter().any(|span| span.offsets() > 0) && is_nowhere(&at(0)?);
        Ok((!cannot_tell).then_some(found))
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

fn starting_at(span: Span, found: &Offsets) -> Span {
    let offset = found.get(&span.partition).filter(|&&offset| offset >= 0);
    Span { start: offset.map_or(span.end, |&offset| offset.min(span.end).max(span.start)), ..span }
}
