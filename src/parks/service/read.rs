//! Reads every pipeline's dead letters from the start, and follows them. It keeps to the budget and never samples.

use super::shared::SharedIndex;
use crate::kafka::{Cluster, Fault, KafkaError, Offsets, SpansAnswer, Subscription, TopicEvent};
use crate::parks::{Decoded, PipelineIndex};
use crate::pipeline::{Context, Pipeline, Watcher, Watchers};
use crate::runtime::prelude::*;

/// How long the ledger must stand still before the parks past the limit are read again, to learn their states.
const RECOUNT_AFTER: Duration = Duration::from_secs(30);
/// The pause between two polls of a cluster's topics, which doubles while nothing arrives.
const SHORTEST_PAUSE: Duration = Duration::from_millis(1);
const LONGEST_PAUSE: Duration = Duration::from_millis(50);

pub(super) fn start(shared: &Arc<SharedIndex>) -> Watchers<ParkReader> {
    let (context, parks) = (&shared.context, shared.clone());
    let make = move |pipeline: &Arc<Pipeline>, cluster: &Arc<Cluster>| {
        let subscription = Subscription::following(cluster, &pipeline.dlq_topic, Priority::Parks);
        parks.context.sources.expect(&subscription.source());
        Some(ParkReader {
            parks: parks.clone(),
            pipeline: pipeline.clone(),
            sharing: parks.context.sharing_dlq(pipeline),
            subscription,
            asked_at: Offsets::new(),
            is_healthy: false,
            may_poll: false,
            is_behind: false,
            ledger_version: (0, Instant::now()),
        })
    };
    let readers = Watchers::start(context, "park offsets", |pipeline| &pipeline.dlq_cluster, make);
    for cluster in context.clusters.iter() {
        let (readers, cluster) = (readers.clone(), cluster.config.name.clone());
        context.spawn("parks", move |context| poll_cluster(context, &readers, &cluster));
    }
    readers
}

/// Takes one batch from each topic in turn. Each is first as often as any other, since the first may use up the budget.
fn poll_cluster(context: &Context, readers: &Watchers<ParkReader>, cluster: &str) {
    let (mut pause, mut turn) = (SHORTEST_PAUSE, 0);
    while context.sleep(pause) {
        let mut own = readers.all();
        own.retain(|reader| reader.cluster == cluster);
        turn = (turn + 1) % own.len().max(1);
        own.rotate_left(turn);
        let (mut has_read, mut longest) = (false, LONGEST_PAUSE);
        for mut reader in own.iter().filter_map(|it| it.watcher.try_lock()).filter(|reader| reader.may_poll) {
            has_read |= reader.poll();
            longest = longest.min(if reader.is_behind { SHORTEST_PAUSE * 5 } else { LONGEST_PAUSE });
        }
        pause = if has_read { Duration::ZERO } else { (pause * 2).clamp(SHORTEST_PAUSE, longest) };
    }
}

pub(super) struct ParkReader {
    parks: Arc<SharedIndex>,
    pipeline: Arc<Pipeline>,
    /// All the pipelines that read this topic.
    sharing: Vec<Arc<Pipeline>>,
    subscription: Subscription,
    /// Where the subscription stood when the topic's offsets were last asked for.
    asked_at: Offsets,
    is_healthy: bool,
    /// A poll that fails is not tried again before the next check.
    may_poll: bool,
    is_behind: bool,
    /// The ledger's version, and since when it has had it.
    ledger_version: (u64, Instant),
}

impl Watcher for ParkReader {
    type Reading = ();

    fn begin(&mut self) -> Option<String> {
        self.asked_at = self.subscription.positions().clone();
        Some(self.pipeline.dlq_topic.clone())
    }

    fn finish(&mut self, found: SpansAnswer) {
        let result = self.check(found);
        self.report(result);
        self.may_poll = true;
    }

    fn reading(&self) {}

    fn interval(&self) -> Duration {
        Duration::from_secs(if self.is_healthy { 2 } else { 1 })
    }
}

impl ParkReader {
    fn report(&mut self, result: Result<(), KafkaError>) {
        self.is_healthy = self.parks.context.sources.report(&self.subscription.source(), result.clone()).is_some();
        self.parks.edit(self.pipeline.id, |index| {
            if result.as_ref().is_err_and(|error| error.fault == Fault::Missing) {
                index.clear();
                self.subscription.stop_all();
            }
            (index.read_at, index.error) = (result.is_ok().then(now).or(index.read_at), result.err());
        });
    }

    fn check(&mut self, found: SpansAnswer) -> Result<(), KafkaError> {
        let layout = self.subscription.check_against(found, &self.asked_at)?;
        let (parks, topic) = (&self.parks, &self.pipeline.dlq_topic);
        parks.context.clusters.learn_id(&self.pipeline.dlq_cluster);
        if layout.renewal.is_some() {
            log::warn!("{topic} was made again or cut back, so its parks are read anew");
        }
        // A pipeline that is added to the topic may own parks that this one has counted.
        let shared_before = std::mem::replace(&mut self.sharing, parks.context.sharing_dlq(&self.pipeline)).len();
        if layout.renewal.is_some() || shared_before != self.sharing.len() {
            parks.edit(self.pipeline.id, PipelineIndex::clear);
        }
        if self.ledger_version.0 != parks.ledger.version() {
            self.ledger_version = (parks.ledger.version(), Instant::now());
        }
        let revision = parks.with_standings(|standings| standings.revision());
        let (missed, cursors) = parks.edit(self.pipeline.id, |index| {
            let missed = layout.spans.iter().map(|span| index.set_offsets(span.partition, span.start, span.end)).sum();
            let is_due = std::mem::take(&mut index.wants_recount) || self.ledger_version.1.elapsed() > RECOUNT_AFTER;
            revision.filter(|_| is_due).into_iter().for_each(|revision| index.recount(revision));
            self.is_behind = index.unread() > 0;
            (missed, index.cursors())
        });
        self.note_missed(missed);
        for (partition, next) in cursors {
            if self.subscription.positions().get(&partition) != Some(&next) {
                self.subscription.start(partition, next);
            }
        }
        Ok(())
    }

    fn note_missed(&self, offsets: u64) {
        if offsets > 0 {
            log::warn!("retention deleted {offsets} offsets of {} before they were read", self.pipeline.dlq_topic);
            self.parks.edit(self.pipeline.id, |index| index.missed += offsets);
        }
    }

    /// Indexes what has arrived, and says whether anything had.
    fn poll(&mut self) -> bool {
        let (pipeline, mut parks, mut reached) = (&self.pipeline, Vec::new(), Offsets::new());
        let (mut missed, mut is_cut_back) = (0, false);
        let polled = self.subscription.poll(Duration::ZERO, |event| match event {
            TopicEvent::Record(record) if is_own(pipeline, &self.sharing, record) => {
                parks.push(Decoded::new(&*pipeline.format, record));
            }
            TopicEvent::Record(record) => drop(reached.insert(record.partition, record.offset + 1)),
            TopicEvent::CaughtUp { partition, end } => drop(reached.insert(partition, end)),
            TopicEvent::Lost { partition, offsets, next } => {
                missed += offsets;
                reached.insert(partition, next);
            }
            TopicEvent::CutBack { .. } => is_cut_back = true,
            TopicEvent::Finished { .. } => {}
        });
        self.note_missed(missed);
        let has_read = !(parks.is_empty() && reached.is_empty());
        if has_read {
            self.parks.with_standings(|standings| self.parks.index.write().add(pipeline.id, parks, standings));
            self.is_behind = self.parks.edit(pipeline.id, |index| {
                reached.into_iter().for_each(|(partition, next)| index.advance(partition, next));
                index.unread() > 0
            });
            self.parks.changed();
        }
        if is_cut_back {
            self.subscription.stop_all();
        }
        if let Err(error) = polled {
            self.report(Err(error));
            self.may_poll = false;
        }
        has_read
    }
}

/// Each record of a shared topic is counted once: by the first of the pipelines that it fits best.
fn is_own(pipeline: &Pipeline, sharing: &[Arc<Pipeline>], record: &Record) -> bool {
    sharing.len() == 1
        || sharing.iter().rev().max_by_key(|other| other.fit(record)).is_some_and(|it| it.id == pipeline.id)
}
