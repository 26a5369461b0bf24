//! Reads a tail's records on a thread of its own, and passes on those that match.

use std::ops::ControlFlow;

use crossbeam_channel::{Receiver, SendTimeoutError, Sender};

use super::{TailPace, TailRecord, TailRequest, TailStart, TailStats};
use crate::filter::{Filter, FilterNeeds, Matcher};
use crate::kafka::{Cluster, Fault, KafkaError, Offsets, Span, Subscription, TopicEvent};
use crate::parks::export::{About, RecordLine};
use crate::parks::{GroupNamer, Parks, judge_record};
use crate::pipeline::{Context, PathUse, Pipeline};
use crate::runtime::prelude::*;
use crate::schema::{MissedSchemas, TopicDecoder};

const CHECK_EVERY: Duration = Duration::from_secs(2);
/// How many records of all the partitions make one turn, when they are read side by side.
const TURN: usize = 600;
/// How far before the end a tail lands when it skips ahead.
const LANDING: i64 = 20;

/// A running tail. It waits while nobody takes its items, and ends when it is dropped.
pub struct RunningTail<T> {
    pub items: Receiver<T>,
    pub task: Task<()>,
    stats: Arc<Mutex<TailStats>>,
}

impl<T: Send + 'static> RunningTail<T> {
    /// Feeds what `make` makes of each record that passes. At most `room` items wait to be taken.
    pub fn start(
        context: &Arc<Context>,
        parks: &Parks,
        request: TailRequest,
        room: usize,
        make: fn(&TailRecord) -> T,
    ) -> Self {
        Self::start_with(context, parks, request, room, false, move |record| Some(make(record)))
    }

    /// Has `take` deal with each record that passes, on the tail's thread, until it gives an item. That is the only one.
    pub fn until_item(
        context: &Arc<Context>,
        parks: &Parks,
        request: TailRequest,
        take: impl FnMut(&TailRecord) -> Option<T> + Send + 'static,
    ) -> Self {
        Self::start_with(context, parks, request, 1, true, take)
    }

    fn start_with(
        context: &Arc<Context>,
        parks: &Parks,
        request: TailRequest,
        room: usize,
        ends_at_item: bool,
        mut make: impl FnMut(&TailRecord) -> Option<T> + Send + 'static,
    ) -> Self {
        let ((sender, items), stats) = (crossbeam_channel::bounded(room), Arc::<Mutex<TailStats>>::default());
        let (parks, shared, cluster) = (parks.clone(), stats.clone(), context.cluster(&request.topic.cluster).cloned());
        let pipeline = context.pipelines.parking_on(&request.topic).into_iter().next();
        let decoder = context.decoder(&request.topic, request.schema_wait);
        let has_paths = pipeline.as_ref().is_some_and(|pipeline| pipeline.format.path_use() != PathUse::Nothing);
        let needs =
            request.filter.as_ref().map_or(FilterNeeds::EVERYTHING, |it| it.needs().with_whole_value(has_paths));
        let task = context.task(move |job| {
            let matcher = request.filter.as_ref().map(Filter::matcher);
            TailWorker {
                request: &request,
                parks,
                pipeline,
                namer: None,
                matcher,
                decoder,
                needs,
                make: &mut make,
                ends_at_item,
                has_ended: false,
                sender,
                stats: shared,
                job,
            }
            .run(&cluster?)
        });
        Self { items, task, stats }
    }

    pub fn stats(&self) -> TailStats {
        self.stats.lock().clone()
    }
}

struct TailWorker<'a, T> {
    request: &'a TailRequest,
    parks: Parks,
    /// The pipeline whose dead letters the topic holds.
    pipeline: Option<Arc<Pipeline>>,
    namer: Option<GroupNamer>,
    matcher: Option<Matcher>,
    decoder: TopicDecoder,
    /// What is decoded of a record before it is known to match.
    needs: FilterNeeds,
    make: &'a mut dyn FnMut(&TailRecord) -> Option<T>,
    ends_at_item: bool,
    /// Nothing more is counted, so that the counts are of what was shown.
    has_ended: bool,
    sender: Sender<T>,
    stats: Arc<Mutex<TailStats>>,
    job: &'a Job,
}

impl<T> TailWorker<'_, T> {
    fn run(&mut self, cluster: &Arc<Cluster>) -> Result<()> {
        let (request, job) = (self.request, self.job);
        if self.pipeline.is_some() {
            self.parks.await_ledger(job);
        }
        self.stats.lock().throttled = !cluster.budget.delay(Priority::Events).is_zero();
        let spans = request.start.spans(cluster, &request.topic.name, job)?;
        if let Some(pipeline) = &self.pipeline {
            let whole = TailStart::Beginning.spans(cluster, &request.topic.name, job)?;
            let offsets = whole.iter().map(|span| span.end - span.start).sum();
            self.namer = Some(GroupNamer::start(&self.parks, pipeline.id, offsets, job));
        }
        self.stats.lock().started = true;
        if request.pace == TailPace::ToTheEnd {
            job.stage(format!("Reading {}", request.topic.name));
            let mut topic = Subscription::scanning(cluster, &request.topic.name, Priority::Events);
            let skipped = topic.scan(&spans, job, |record| {
                self.take(record);
                ControlFlow::Continue(())
            })?;
            self.update(|stats| stats.skipped = skipped);
            return Ok(());
        }
        let mut follower = TailFollower::new(cluster, request, &spans);
        loop {
            job.check()?;
            follower.read(|record| self.take(record));
            let has_late_schemas = self.decoder.review() == MissedSchemas::Arrived;
            self.update(|stats| {
                follower.describe(stats);
                stats.has_late_schemas |= has_late_schemas;
            });
        }
    }

    /// Passes a record on if it matches, and says whether it did.
    fn take(&mut self, raw: &Record) -> bool {
        if self.has_ended {
            return false;
        }
        let record = &*self.decoder.decode_for(raw, &self.needs);
        let park = self.pipeline.as_ref().map(|pipeline| (pipeline, self.parks.decode(&*pipeline.format, record)));
        let reason = self.namer.as_mut().zip(park.as_ref()).map(|(namer, (_, decoded))| namer.name(decoded));
        let about = park.as_ref().map(|(pipeline, decoded)| About {
            pipeline: &pipeline.name,
            format: &*pipeline.format,
            decoded,
            reason: reason.as_deref().unwrap_or_default(),
            state: self.parks.state(pipeline.id, decoded),
        });
        let verdict = self.matcher.as_mut().map_or(Some(true), |matcher| judge_record(matcher, record, about.as_ref()));
        let matches = verdict == Some(true);
        let whole = (matches && self.needs != FilterNeeds::EVERYTHING).then(|| self.decoder.decode(raw));
        let record = whole.as_deref().unwrap_or(record);
        let mut stats = self.stats.lock();
        (stats.read, stats.matched) = (stats.read + 1, stats.matched + u64::from(matches));
        match (verdict, record.decode_failure()) {
            (None, why) => stats.unjudged.add(why),
            (Some(true), why @ Some(_)) => stats.shown_undecoded.add(why),
            _ => {}
        }
        drop(stats);
        let topic = &self.request.topic.name;
        let mut unsent = matches.then(|| (self.make)(&TailRecord(RecordLine { topic, record, about }))).flatten();
        self.has_ended = self.ends_at_item && unsent.is_some();
        while let Some(item) = unsent.take().filter(|_| self.job.check().is_ok()) {
            if let Err(SendTimeoutError::Timeout(item)) = self.sender.send_timeout(item, Duration::from_millis(200)) {
                unsent = Some(item);
            }
        }
        matches
    }

    fn update(&self, change: impl FnOnce(&mut TailStats)) {
        let mut stats = self.stats.lock();
        stats.warnings = self.matcher.as_ref().map(Matcher::warnings).unwrap_or_default();
        change(&mut stats);
    }
}

/// A tail that has no end, at each of its paces.
struct TailFollower<'a> {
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
    fn new(cluster: &Arc<Cluster>, request: &'a TailRequest, spans: &[Span]) -> Self {
        let mut subscription = Subscription::following(cluster, &request.topic.name, Priority::Events);
        spans.iter().for_each(|span| subscription.start(span.partition, span.start));
        let takes_turns = request.pace == TailPace::SideBySide && spans.len() > 1;
        let share = if takes_turns { (TURN / spans.len()).max(10) } else { usize::MAX };
        let (ends, given, resting, skipped, error) = Default::default();
        Self { request, subscription, next_check: Instant::now(), ends, share, given, resting, skipped, error }
    }

    /// Reads for a moment. `take` says whether it passed a record on.
    fn read(&mut self, mut take: impl FnMut(&Record) -> bool) {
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

    fn describe(&self, stats: &mut TailStats) {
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
