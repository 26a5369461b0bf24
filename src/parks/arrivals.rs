//! Counts the parks that arrive while watching, without reading those that are already there.

use crate::kafka::{Cluster, KafkaError, Layout, Offsets, Renewal, Span, SpansAnswer, Subscription, TopicEvent};
use crate::pipeline::{Context, Pipeline, Watcher, Watchers};
use crate::runtime::prelude::*;
use crate::runtime::{LONGEST_WINDOW, millis};

/// How long one round waits for an open transaction to end. The next round goes on from there.
const PATIENCE: Duration = Duration::from_secs(5);

/// One dead-letter topic's arrivals. Only committed records count.
#[derive(Clone, Debug, Default)]
pub struct NewParks {
    pub error: Option<String>,
    topic: String,
    /// The first reading.
    since: Option<Millis>,
    /// When parks were found, and how many.
    arrivals: VecDeque<(Millis, u64)>,
    /// Offsets that are written and cannot be read yet. They may or may not turn out to be parks.
    unread: u64,
}

impl NewParks {
    /// The parks that were seen after `time`.
    pub fn after(&self, time: Millis) -> u64 {
        self.arrivals.iter().filter(|(at, _)| *at > time).map(|(_, count)| count).sum()
    }

    /// Why there may have been more since `time`.
    pub fn gap(&self, time: Millis) -> Option<String> {
        if self.error.is_some() || self.since.is_none_or(|since| since > time) {
            return Some(format!("{} was not read throughout", self.topic));
        }
        let unread = plural(self.unread, "offset");
        (self.unread > 0).then(|| format!("{unread} of {} cannot be read yet, as in an open transaction", self.topic))
    }
}

/// Counts on each dead-letter topic once, however many pipelines share it.
pub fn start(context: &Arc<Context>) -> Watchers<ArrivalCounter> {
    let shared = context.clone();
    let make = move |pipeline: &Arc<Pipeline>, cluster: &Arc<Cluster>| {
        // A topic that is found while watching can be counted only if all that it holds is new.
        let is_all_new = pipeline.discovered.as_ref().is_some_and(|found| found.was_empty);
        (shared.pipelines.parking_on(&pipeline.dlq()).first()?.id == pipeline.id).then(|| ArrivalCounter {
            context: shared.clone(),
            subscription: Subscription::following(cluster, &pipeline.dlq_topic, Priority::Outcomes),
            read_to: is_all_new.then(Offsets::new),
            parks: NewParks {
                topic: pipeline.dlq_topic.clone(),
                since: is_all_new.then_some(0),
                ..NewParks::default()
            },
        })
    };
    Watchers::start(context, "new parks", |pipeline| &pipeline.dlq_cluster, make)
}

/// Reads the new records rather than subtracting offsets, which would count aborted records and transaction markers.
pub struct ArrivalCounter {
    context: Arc<Context>,
    subscription: Subscription,
    /// `None` until the topic has answered.
    read_to: Option<Offsets>,
    parks: NewParks,
}

impl Watcher for ArrivalCounter {
    type Reading = NewParks;

    fn begin(&mut self) -> Option<String> {
        Some(self.parks.topic.clone())
    }

    fn finish(&mut self, topic: SpansAnswer) {
        let mut found = 0;
        let result = self.read_on(topic, &mut found);
        let (at, parks) = (now(), &mut self.parks);
        parks.arrivals.extend((found > 0).then_some((at, found)));
        parks.arrivals.retain(|(then, _)| at - then <= 2 * millis(LONGEST_WINDOW));
        parks.error = result.as_ref().err().map(ToString::to_string);
        if let Some(unread) = self.context.sources.report(&self.subscription.source(), result) {
            parks.since.get_or_insert(at);
            parks.unread = unread;
        }
    }

    fn reading(&self) -> NewParks {
        self.parks.clone()
    }

    fn interval(&self) -> Duration {
        Duration::from_secs(1)
    }
}

impl ArrivalCounter {
    /// Reads toward the topic's present end, and says how many offsets short of it that came.
    fn read_on(&mut self, topic: SpansAnswer, found: &mut u64) -> Result<u64, KafkaError> {
        let Layout { renewal, spans } = self.subscription.check_against(topic, &Offsets::new())?;
        let read_to = self.read_to.get_or_insert_with(|| spans.iter().map(|span| (span.partition, span.end)).collect());
        for span in spans {
            let is_still_there = |at: &i64| *at <= span.end && renewal != Some(Renewal::MadeAgain);
            let start = read_to.get(&span.partition).copied().filter(is_still_there).unwrap_or(span.start);
            read_to.insert(span.partition, start);
            self.subscription.start_span(Span { start, ..span });
        }
        let (mut polled, mut cut_back) = (Ok(0), Vec::new());
        while polled.is_ok() && !self.subscription.is_idle() && self.subscription.silent_for() < PATIENCE {
            polled = self.subscription.poll(Duration::from_millis(100), |event| match event {
                TopicEvent::Record(_) => *found += 1,
                // Offsets that were lost unread are taken for parks, which errs on the side of not passing.
                TopicEvent::Lost { offsets, .. } => *found += offsets,
                TopicEvent::Finished { partition, reached } => drop(read_to.insert(partition, reached)),
                TopicEvent::CutBack { partition } => cut_back.push(partition),
                TopicEvent::CaughtUp { .. } => {}
            });
        }
        read_to.extend(self.subscription.positions());
        read_to.retain(|partition, _| !cut_back.contains(partition));
        let unread = self.subscription.left_in_spans();
        self.subscription.stop_all();
        polled.map(|_| unread)
    }
}
