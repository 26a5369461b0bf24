//! The one way to follow or scan a topic.
//!
//! It alone deals with what a log does to its readers: retention, truncation, a topic that is made again, new
//! partitions, transaction markers and open transactions.

use std::ops::ControlFlow;

use super::{Cluster, Fault, FetchMode, Isolation, KafkaError, Offsets, Read, Reader, ReaderOptions};
use super::{Span, SpansAnswer, TopicSpans};
use crate::record::SortedLookup;
use crate::runtime::SourceId;
use crate::runtime::prelude::*;

/// How long a read may get nothing, with budget to spare, before it fails.
const PATIENCE: Duration = Duration::from_secs(12);

/// A gap between wanted offsets that is cheaper to jump than to read through.
const WORTH_A_JUMP: i64 = 2000;

pub enum TopicEvent<'a> {
    /// Those of a partition come in order, and none from past a span's end.
    Record(&'a Record<'a>),
    /// The partition has nothing more for now. `end` is past any markers, and short of any open transaction.
    CaughtUp { partition: i32, end: i64 },
    /// Retention deleted so many offsets before they were read. The partition goes on at `next`.
    Lost { partition: i32, offsets: u64, next: i64 },
    /// The log was truncated or the topic made again: records that were handed out may be gone, and their offsets may
    /// belong to others. The next poll reads the partition from its start. A span ends instead, with its rest lost.
    CutBack { partition: i32 },
    /// A span is no longer read. `reached` is its end, unless an open transaction or a cut came first.
    Finished { partition: i32, reached: i64 },
}

impl TopicEvent<'_> {
    pub fn partition(&self) -> i32 {
        match *self {
            Self::Record(record) => record.partition,
            Self::CaughtUp { partition, .. }
            | Self::Lost { partition, .. }
            | Self::CutBack { partition }
            | Self::Finished { partition, .. } => partition,
        }
    }
}

/// Why what has been read may no longer be what the topic holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Renewal {
    /// An earlier check did not find the topic.
    WasMissing,
    CutBack,
    /// It has a new id.
    MadeAgain,
}

/// What a topic holds now.
pub struct Layout {
    /// If so, every partition has been stopped.
    pub renewal: Option<Renewal>,
    /// Each ends at its first open transaction, once the subscription has come to that.
    pub spans: Vec<Span>,
}

/// Tells a partition that is stuck short of its end from one that ends in an open transaction.
#[derive(Clone, Copy, PartialEq)]
enum Standstill {
    Seen(i64),
    /// Fetched again, so that its next end is a fresh one.
    Probed(i64),
    Confirmed(i64),
}

/// A place in one topic. Making one costs nothing and cannot fail.
#[derive(derive_more::Deref)]
pub struct Subscription {
    #[deref]
    reader: Reader,
    /// Where each partition that was started with a span ends.
    span_ends: Offsets,
    topic_id: Option<String>,
    renewal: Option<Renewal>,
    standstills: BTreeMap<i32, Standstill>,
    last_heard: Instant,
}

/// Lends the reader's questions, such as `positions`. Only the subscription starts, stops and polls it.
impl Subscription {
    pub fn new(cluster: &Arc<Cluster>, topic: &str, options: ReaderOptions) -> Self {
        Self {
            reader: Reader::new(cluster, topic, options),
            span_ends: Offsets::new(),
            topic_id: None,
            renewal: None,
            standstills: BTreeMap::new(),
            last_heard: Instant::now(),
        }
    }

    /// For `start` and `poll`: it gets each new record at once.
    pub fn following(cluster: &Arc<Cluster>, topic: &str, priority: Priority) -> Self {
        Self::new(cluster, topic, ReaderOptions::new(priority, FetchMode::Follow))
    }

    /// For `scan`, `visit` and `fetch`: it never waits for new records.
    pub fn scanning(cluster: &Arc<Cluster>, topic: &str, priority: Priority) -> Self {
        Self::new(cluster, topic, ReaderOptions::new(priority, FetchMode::Scan))
    }

    /// The same, reading aborted records too, and past open transactions. Nothing is started in it.
    pub fn uncommitted(self) -> Self {
        let options = ReaderOptions { isolation: Isolation::Uncommitted, ..self.reader.options };
        Self::new(self.cluster(), self.topic(), options)
    }

    /// The name under which the topic's health is reported.
    pub fn source(&self) -> SourceId {
        SourceId::kafka(&self.cluster().config.name, self.topic())
    }

    /// Follows a partition from `offset`, dropping whatever was fetched from elsewhere in it.
    pub fn start(&mut self, partition: i32, offset: i64) {
        if self.is_idle() {
            self.last_heard = Instant::now();
        }
        self.span_ends.remove(&partition);
        self.reader.start(partition, offset);
    }

    /// Reads a partition up to the span's end, and then stops it. An empty span is not started.
    ///
    /// An open transaction ends the span early, except at `Priority::Outcomes`, where the span waits for it.
    pub fn start_span(&mut self, span: Span) {
        if span.offsets() > 0 {
            self.start(span.partition, span.start);
            self.span_ends.insert(span.partition, span.end);
        }
    }

    pub fn stop(&mut self, partition: i32) {
        self.span_ends.remove(&partition);
        self.reader.stop(partition);
    }

    /// While this is false no poll waits for a broker's answer, and a partition that needs one stands still.
    pub fn set_may_ask_broker(&mut self, may_ask: bool) {
        self.reader.may_ask_broker = may_ask;
    }

    /// Goes on with a client that knows nothing of the topic.
    pub fn reconnect(&self) {
        self.cluster().pool.drop_clients_that_know(self.topic());
    }

    pub fn stop_all(&mut self) {
        while let Some((&partition, _)) = self.positions().first_key_value() {
            self.stop(partition);
        }
    }

    /// Whether no partition is being read, as when every span has finished.
    pub fn is_idle(&self) -> bool {
        self.positions().is_empty()
    }

    /// How long the polls have got nothing, with budget to spare.
    pub fn silent_for(&self) -> Duration {
        self.last_heard.elapsed()
    }

    /// Hands out what has arrived, waiting up to `wait` for the first of it. It gives 0 if nothing had.
    ///
    /// After an error it carries on where it was. A broker that is down is silence here, not an error.
    pub fn poll(&mut self, wait: Duration, mut take: impl FnMut(TopicEvent)) -> Result<usize, KafkaError> {
        let (waits_for_transactions, reader) = (self.reader.options.is_urgent(), &mut self.reader);
        let (mut at_open_transaction, mut cut_at) = (Vec::new(), Offsets::new());
        let polled = reader.poll(wait, |read| match read {
            Read::Record(record) => {
                if self.span_ends.get(&record.partition).is_none_or(|end| record.offset < *end) {
                    take(TopicEvent::Record(record));
                }
            }
            Read::End { partition, offset } => {
                let was_probed = self.standstills.get(&partition) == Some(&Standstill::Probed(offset));
                let standstill = if was_probed { Standstill::Confirmed(offset) } else { Standstill::Seen(offset) };
                self.standstills.insert(partition, standstill);
                if !waits_for_transactions {
                    at_open_transaction.push(partition);
                }
                take(TopicEvent::CaughtUp { partition, end: offset });
            }
            Read::Jump { partition, from, to } => {
                let offsets = lost_in_jump(from, to, self.span_ends.get(&partition).copied());
                if offsets > 0 {
                    take(TopicEvent::Lost { partition, offsets, next: to });
                }
                if to < from {
                    self.renewal = self.renewal.max(Some(Renewal::CutBack));
                    cut_at.insert(partition, from);
                    take(TopicEvent::CutBack { partition });
                }
            }
        });
        self.span_ends.retain(|&partition, &mut end| {
            let reached = cut_at.get(&partition).or(reader.positions().get(&partition)).copied().unwrap_or(0);
            let is_finished =
                reached >= end || cut_at.contains_key(&partition) || at_open_transaction.contains(&partition);
            if is_finished {
                reader.stop(partition);
                take(TopicEvent::Finished { partition, reached: reached.min(end) });
            }
            !is_finished
        });
        if polled.as_ref().is_ok_and(|count| *count > 0) || self.is_throttled() {
            self.last_heard = Instant::now();
        }
        polled
    }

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
        let offsets = sorted.iter().map(|at| (at.partition, at.offset)).collect_vec();
        let mut wanted = SortedLookup::new(sorted);
        self.visit_offsets(&offsets, job, |record| match wanted.find(&record.position()) {
            Some(_) => take(record),
            None => ControlFlow::Continue(()),
        })
    }

    /// As `visit`, for whichever records have these partitions and offsets now.
    pub fn visit_offsets(
        &mut self,
        sorted: &[(i32, i64)],
        job: &Job,
        mut take: impl FnMut(&Record) -> ControlFlow<()>,
    ) -> Result<()> {
        let mut spans: Vec<Span> = Vec::new();
        for &(partition, offset) in sorted {
            match spans.last_mut() {
                Some(span) if span.partition == partition && offset - span.end < WORTH_A_JUMP => span.end = offset + 1,
                _ => spans.push(Span { partition, start: offset, end: offset + 1 }),
            }
        }
        let partitions = self.cluster().partitions(self.topic())?;
        spans.retain(|span| partitions.contains(&span.partition));
        let (mut wanted, mut flow) = (SortedLookup::new(sorted), ControlFlow::Continue(()));
        while !spans.is_empty() && flow.is_continue() {
            let mut last = None;
            let round: Vec<Span> =
                spans.extract_if(.., |span| last.replace(span.partition) != Some(span.partition)).collect();
            self.scan(&round, job, |record| {
                if wanted.find(&(record.partition, record.offset)).is_some() {
                    flow = take(record);
                }
                flow
            })?;
        }
        Ok(())
    }

    /// Asks what the topic holds. Call it every second or two, and start the partitions that are not being read.
    ///
    /// It also fails when there is more to read and nothing has arrived for long. A missing topic stops every partition.
    pub fn check(&mut self) -> Result<Layout, KafkaError> {
        self.check_against(self.cluster().spans_and_id(self.topic()), &self.positions().clone())
    }

    /// As `check`, for an answer that was asked for elsewhere, when the subscription stood at `asked_at`.
    pub fn check_against(&mut self, found: SpansAnswer, asked_at: &Offsets) -> Result<Layout, KafkaError> {
        if found.as_ref().is_err_and(|error| error.fault == Fault::Missing) && !self.is_idle() {
            self.renewal = self.renewal.max(Some(Renewal::WasMissing));
            self.stop_all();
        }
        let found = found?;
        let renewal = self.renewal.take().max(renewal(self.topic_id.as_ref(), asked_at, &found));
        let TopicSpans { id, mut spans } = found;
        self.topic_id = id.or(self.topic_id.take());
        if renewal.is_some() {
            self.stop_all();
            self.standstills.clear();
            // On brokers without topic ids, nothing else tells the pool that the topic may be a new one.
            self.reconnect();
        }
        spans.iter_mut().for_each(|span| self.end_at_open_transaction(span));
        if !spans.iter().any(|span| self.position_short_of(span).is_some()) {
            self.last_heard = Instant::now();
        } else if self.silent_for() > PATIENCE && !self.reader.has_unread() {
            return Err(self.silence());
        }
        Ok(Layout { renewal, spans })
    }

    fn position_short_of(&self, span: &Span) -> Option<i64> {
        self.positions().get(&span.partition).copied().filter(|at| *at < span.end)
    }

    fn end_at_open_transaction(&mut self, span: &mut Span) {
        let Some(at) = self.position_short_of(span) else { return };
        let standstill = self.standstills.get(&span.partition).copied();
        if standstill == Some(Standstill::Confirmed(at)) {
            span.end = at;
        } else if standstill == Some(Standstill::Seen(at)) && !self.is_throttled() {
            self.reader.start(span.partition, at);
            self.standstills.insert(span.partition, Standstill::Probed(at));
        }
    }
}

/// Whether `found` is another log than the one with `known_id` that was read up to `positions`.
fn renewal(known_id: Option<&String>, positions: &Offsets, found: &TopicSpans) -> Option<Renewal> {
    if known_id.zip(found.id.as_ref()).is_some_and(|(known, id)| known != id) {
        return Some(Renewal::MadeAgain);
    }
    let has_shrunk = |(partition, at): (&i32, &i64)| found.spans.get(*partition as usize).is_none_or(|it| it.end < *at);
    positions.iter().any(has_shrunk).then_some(Renewal::CutBack)
}

/// The offsets that can no longer be read, when a read that ends at `end` has to go from `from` to `to`.
fn lost_in_jump(from: i64, to: i64, end: Option<i64>) -> u64 {
    let lost_until = match end {
        Some(end) if to < from => end,
        Some(end) => to.min(end),
        None => to,
    };
    u64::try_from(lost_until - from).unwrap_or(0)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::kafka::ClusterConfig;
    use crate::runtime::Budget;

    fn judge(known_id: Option<&str>, id: Option<&str>, position: (i32, i64)) -> Option<Renewal> {
        let found = TopicSpans { id: id.map(String::from), spans: vec![Span { partition: 0, start: 5, end: 10 }] };
        renewal(known_id.map(String::from).as_ref(), &Offsets::from([position]), &found)
    }

    #[test]
    fn only_two_known_ids_that_differ_mean_a_new_topic() {
        assert_eq!(judge(Some("a"), Some("b"), (0, 10)), Some(Renewal::MadeAgain));
        assert_eq!(judge(Some("a"), Some("a"), (0, 10)), None);
        assert_eq!(judge(Some("a"), None, (0, 10)), None);
        assert_eq!(judge(None, Some("b"), (0, 10)), None);
    }

    #[test]
    fn a_renewal_drops_the_clients_that_knew_the_topic() {
        let mock = rdkafka::mocking::MockCluster::new(1).unwrap();
        let config = ClusterConfig {
            name: "mock".into(),
            brokers: mock.bootstrap_servers(),
            properties: [].into(),
            proxy: None,
        };
        let cluster = Arc::new(Cluster::new(config, Arc::new(Budget::new(None))));
        let mut subscription = Subscription::following(&cluster, "orders", Priority::Parks);
        subscription.start(0, 10);
        for (end, renewal, clients) in [(10, None, 1), (3, Some(Renewal::CutBack), 0)] {
            let found = TopicSpans { id: None, spans: vec![Span { partition: 0, start: 0, end }] };
            assert_eq!(subscription.check_against(Ok(found), &[(0, 10)].into()).unwrap().renewal, renewal);
            assert_eq!(cluster.connections.open_clients().len(), clients);
        }
    }

    #[test]
    fn a_log_that_ends_before_what_was_read_is_cut_back() {
        assert_eq!(judge(None, None, (0, 11)), Some(Renewal::CutBack));
        assert_eq!(judge(None, None, (1, 0)), Some(Renewal::CutBack));
        assert_eq!(judge(None, None, (0, 2)), None);
    }

    #[test]
    fn retention_loses_only_offsets_that_were_wanted() {
        assert_eq!(lost_in_jump(10, 30, None), 20);
        assert_eq!(lost_in_jump(10, 30, Some(50)), 20);
        assert_eq!(lost_in_jump(10, 30, Some(15)), 5);
        assert_eq!(lost_in_jump(20, 30, Some(15)), 0);
    }

    #[test]
    fn a_cut_loses_the_rest_of_a_span() {
        assert_eq!(lost_in_jump(10, 0, Some(50)), 40);
        assert_eq!(lost_in_jump(10, 0, None), 0);
    }
}
