//! A tail that has no end, at each of its paces.

use super::{TailPace, TailRequest, TailStart, TailStats};
use crate::kafka::{Cluster, Fault, KafkaError, Offsets, Span, Subscription, TopicEvent};
use crate::runtime::prelude::*;

const CHECK_EVERY: Duration = Duration::from_secs(2);
/// How many records of all the partitions make one turn, when they are read side by side.
const TURN: usize = 600;
/// How far before the end a tail lands when it skips ahead.
const LANDING: i64 = 20;

pub(super) struct TailFollower<'a> {
    request: &'a TailRequest,
    subscription: Subscription,
    next_check: Instant,
    /// The end offsets at the last check.
    ends: Offsets,
    /// How many records a partition may give in one turn, and how many each has given in this one.
    share: usize,
    given: BTreeMap<i32, usize>,
    /// The partitions that have had their turn, and where they go on.
    resting: Offsets,
    skipped: u64,
    error: Option<KafkaError>,
}

impl<'a> TailFollower<'a> {
    pub fn new(cluster: &Arc<Cluster>, request: &'a TailRequest, spans: &[Span]) -> Self {
        let mut subscription = Subscription::following(cluster, &request.topic.name, Priority::Events);
        spans.iter().for_each(|span| subscription.start(span.partition, span.start));
        let takes_turns = request.pace == TailPace::SideBySide && spans.len() > 1;
        let share = if takes_turns { (TURN / spans.len()).max(10) } else { usize::MAX };
        let (ends, given, resting, skipped, error) = Default::default();
        Self { request, subscription, next_check: Instant::now(), ends, share, given, resting, skipped, error }
    }

    /// Reads for a moment. `take` says whether it passed a record on.
    pub fn read(&mut self, mut take: impl FnMut(&Record) -> bool) {
        if Instant::now() >= self.next_check {
            (self.error, self.next_check) = (self.check().err(), Instant::now() + CHECK_EVERY);
        }
        let mut is_cut_back = false;
        let polled = self.subscription.poll(Duration::from_millis(100), |event| match event {
            TopicEvent::Record(record) if !self.resting.contains_key(&record.partition) => {
                let given = self.given.entry(record.partition).or_default();
                *given += usize::from(take(record));
                self.resting.extend((*given >= self.share).then_some((record.partition, record.offset + 1)));
            }
            TopicEvent::Lost { offsets, .. } => self.skipped += offsets,
            TopicEvent::CutBack { .. } => is_cut_back = true,
            _ => {}
        });
        self.error = polled.err().or(self.error.take());
        if is_cut_back {
            self.subscription.stop_all();
            self.resting.clear();
        }
        self.take_turns();
    }

    pub fn describe(&self, stats: &mut TailStats) {
        let places = self.subscription.positions().iter().chain(&self.resting);
        stats.behind = places.filter_map(|(partition, at)| u64::try_from(self.ends.get(partition)? - at).ok()).sum();
        (stats.checked, stats.throttled) = (true, self.subscription.is_throttled());
        (stats.skipped, stats.error) = (self.skipped, self.error.clone());
    }

    /// Takes in new partitions and a new topic, and skips ahead where it has to stay live.
    fn check(&mut self) -> Result<(), KafkaError> {
        let layout = self.subscription.check();
        if layout.as_ref().map_or_else(|error| error.fault == Fault::Missing, |layout| layout.renewal.is_some()) {
            self.resting.clear();
        }
        let TailRequest { start, pace, .. } = *self.request;
        let wanted = |span: &Span| !matches!(start, TailStart::Offset(Some(only), _) if only != span.partition);
        for Span { partition, start, end } in layout?.spans.into_iter().filter(wanted) {
            let (old_end, landing) = (self.ends.insert(partition, end), end - LANDING);
            match self.subscription.positions().get(&partition).copied() {
                None if !self.resting.contains_key(&partition) => self.subscription.start(partition, start),
                Some(at) if pace == TailPace::StayLive && Some(at) < old_end && at < landing => {
                    self.skipped += landing.abs_diff(at);
                    self.subscription.start(partition, landing);
                }
                _ => {}
            }
        }
        Ok(())
    }

    /// Stops the partitions that have had their turn, and starts a new turn once the rest have nothing more.
    fn take_turns(&mut self) {
        self.resting.keys().for_each(|partition| self.subscription.stop(*partition));
        let has_more = |(partition, at): (&i32, &i64)| self.ends.get(partition).is_some_and(|end| at < end);
        if !self.resting.is_empty() && !self.subscription.positions().iter().any(has_more) {
            std::mem::take(&mut self.resting).into_iter().for_each(|(id, at)| self.subscription.start(id, at));
            self.given.clear();
        }
    }
}
