//! Counts the parks that arrive while watching, without reading those that are already there.

use std::collections::VecDeque;
use std::ops::ControlFlow;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;

use super::rounds::Rounds;
use super::{Context, SourceId, now};
use crate::config::metrics::LONGEST_WINDOW;
use crate::formats::Millis;
use crate::io::kafka::{Cluster, Offsets, Reader, Span};
use crate::io::{Job, Priority};
use crate::watch::alerts::rules::millis;

const INTERVAL: Duration = Duration::from_secs(1);

/// One dead-letter topic's arrivals.
#[derive(Clone, Debug, Default)]
pub struct NewParks {
    pub error: Option<String>,
    /// The first reading.
    since: Option<Millis>,
    /// When parks were found, and how many.
    arrivals: VecDeque<(Millis, u64)>,
}

impl NewParks {
    /// Unknown unless the topic was watched from then until now.
    pub fn after(&self, time: Millis) -> Option<u64> {
        let is_whole = self.error.is_none() && self.since.is_some_and(|since| since <= time);
        is_whole.then(|| self.arrivals.iter().filter(|(at, _)| *at > time).map(|(_, count)| count).sum())
    }
}

/// Starts a worker for each dead-letter topic.
pub(super) fn start(context: &Arc<Context>) -> Result<Vec<Rounds<NewParks>>> {
    let topics = context.config.pipelines.iter().map(|pipeline| (&pipeline.dlq_cluster, &pipeline.dlq_topic));
    let mut workers = Vec::new();
    for (cluster, topic) in std::collections::BTreeSet::from_iter(topics) {
        let cluster = context.cluster(cluster)?.clone();
        let mut counter = Counter { cluster, topic: topic.clone(), reader: None, read_to: None };
        let mut parks = NewParks::default();
        workers.push(Rounds::start(
            context,
            "new parks",
            |_| INTERVAL,
            parks.clone(),
            move |context| {
                let result = counter.count();
                parks.error = result.as_ref().err().map(ToString::to_string);
                if let Some(count) =
                    context.sources.report(&SourceId::kafka(&counter.cluster.config.name, &counter.topic), result)
                {
                    let at = now();
                    parks.since.get_or_insert(at);
                    parks.arrivals.extend((count > 0).then_some((at, count)));
                    parks.arrivals.retain(|(then, _)| at - then <= 2 * millis(LONGEST_WINDOW));
                }
                parks.clone()
            },
        ));
    }
    Ok(workers)
}

struct Counter {
    cluster: Arc<Cluster>,
    topic: String,
    reader: Option<Reader>,
    read_to: Option<Offsets>,
}

impl Counter {
    /// Reads the new records rather than subtracting offsets, which would count transaction markers too.
    fn count(&mut self) -> Result<u64> {
        let spans = self.cluster.spans(&self.topic)?;
        let unread = |span: &Span| {
            let from = self.read_to.as_ref()?.get(&span.partition).copied().filter(|&from| from <= span.end);
            Some(Span { start: from.unwrap_or(span.start), ..*span }).filter(|span| span.offsets() > 0)
        };
        let (unread, mut count) = (Vec::from_iter(spans.iter().filter_map(unread)), 0);
        if !unread.is_empty() {
            let reader = match &mut self.reader {
                Some(reader) => reader,
                none => none.insert(Reader::open(&self.cluster, &self.topic, Priority::Outcomes)?),
            };
            let expired = reader.scan(&unread, &Job::default(), |_| {
                count += 1;
                ControlFlow::Continue(())
            })?;
            count += expired;
        }
        self.read_to = Some(spans.iter().map(|span| (span.partition, span.end)).collect());
        Ok(count)
    }
}
