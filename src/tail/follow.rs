//! A tail that has no end, at each of its paces.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;

use super::{TailPace, TailRequest, TailSink, TailStart};
use crate::kafka::{Cluster, Fault, KafkaError, Span, Subscription, TopicEvent};
use crate::parks::export::About;
use crate::record::Record;
use crate::runtime::Priority;

const CHECK_EVERY: Duration = Duration::from_secs(2);
/// How many records of all the partitions make one turn, when they are read side by side.
const TURN: usize = 600;
/// How far before the end a tail lands when it skips ahead.
const LANDING: i64 = 20;

pub(super) fn follow<T>(
    cluster: &Arc<Cluster>,
    tail: &TailRequest,
    spans: &[Span],
    sieve: &mut TailSink<T, impl Fn(&Record, Option<About>) -> T>,
) -> Result<()> {
    let mut subscription = Subscription::following(cluster, &tail.topic.name, Priority::Events);
    spans.iter().for_each(|span| subscription.start(span.partition, span.start));
    let mut place = TailPosition { ends: BTreeMap::new(), resting: BTreeMap::new(), turns: BTreeMap::new() };
    let share =
        if tail.pace == TailPace::SideBySide && spans.len() > 1 { (TURN / spans.len()).max(10) } else { usize::MAX };
    let mut checked = None::<Instant>;
    loop {
        sieve.job.check()?;
        if checked.is_none_or(|at| at.elapsed() > CHECK_EVERY) {
            let result = place.check(&mut subscription, tail);
            sieve.update(|stats| {
                stats.skipped += result.as_ref().map_or(0, |skipped| *skipped);
                stats.error = result.err();
            });
            checked = Some(Instant::now());
        }
        let (mut lost, mut is_cut_back) = (0, false);
        let polled = subscription.poll(Duration::from_millis(100), |read| match read {
            TopicEvent::Record(record) if place.resting.contains_key(&record.partition) => {}
            TopicEvent::Record(record) => {
                let turn = place.turns.entry(record.partition).or_default();
                *turn += usize::from(sieve.take(record));
                place.resting.extend((*turn >= share).then_some((record.partition, record.offset + 1)));
            }
            TopicEvent::Lost { offsets, .. } => lost += offsets,
            TopicEvent::CutBack { .. } => is_cut_back = true,
            _ => {}
        });
        if is_cut_back {
            subscription.stop_all();
            place.resting.clear();
        }
        place.take_turns(&mut subscription);
        sieve.update(|stats| {
            (stats.behind, stats.throttled) = (place.behind(&subscription), subscription.is_throttled());
            (stats.skipped, stats.checked) = (stats.skipped + lost, true);
            stats.error = polled.err().or(stats.error.take());
        });
    }
}

/// Where a tail stands in each partition.
struct TailPosition {
    /// The end offsets at the last check.
    ends: BTreeMap<i32, i64>,
    /// The partitions that have had their turn, and where they go on.
    resting: BTreeMap<i32, i64>,
    /// How many records each partition has given in this turn.
    turns: BTreeMap<i32, usize>,
}

impl TailPosition {
    /// Takes in new partitions and a new topic, and gives the offsets that it skipped to stay live.
    fn check(&mut self, subscription: &mut Subscription, tail: &TailRequest) -> Result<u64, KafkaError> {
        let layout = subscription.check().inspect_err(|error| {
            if error.fault == Fault::Missing {
                self.resting.clear();
            }
        })?;
        if layout.renewal.is_some() {
            self.resting.clear();
        }
        let mut skipped = 0;
        let wanted = |span: &Span| !matches!(tail.start, TailStart::Offset(Some(only), _) if only != span.partition);
        for span in layout.spans.into_iter().filter(wanted) {
            let old_end = self.ends.insert(span.partition, span.end);
            match subscription.positions().get(&span.partition).copied() {
                None if !self.resting.contains_key(&span.partition) => subscription.start(span.partition, span.start),
                Some(at)
                    if tail.pace == TailPace::StayLive
                        && old_end.is_some_and(|end| at < end)
                        && at < span.end - LANDING =>
                {
                    skipped += (span.end - LANDING).abs_diff(at);
                    subscription.start(span.partition, span.end - LANDING);
                }
                _ => {}
            }
        }
        Ok(skipped)
    }

    /// Stops the partitions that have had their turn, and starts a new turn once the rest have nothing more.
    fn take_turns(&mut self, subscription: &mut Subscription) {
        self.resting.keys().for_each(|partition| subscription.stop(*partition));
        let has_more = |(partition, at): (&i32, &i64)| self.ends.get(partition).is_some_and(|end| at < end);
        if !self.resting.is_empty() && !subscription.positions().iter().any(has_more) {
            std::mem::take(&mut self.resting).into_iter().for_each(|(partition, at)| subscription.start(partition, at));
            self.turns.clear();
        }
    }

    fn behind(&self, subscription: &Subscription) -> u64 {
        let places = subscription.positions().iter().chain(&self.resting);
        places.filter_map(|(partition, at)| u64::try_from(self.ends.get(partition)? - at).ok()).sum()
    }
}
