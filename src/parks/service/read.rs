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
        let sharing = parks.context.sharing_dlq(pipeline);
        sharing.iter().find(|other| other.dlq() == pipeline.dlq()).filter(|first| first.id == pipeline.id)?;
        let subscription = Subscription::following(cluster, &pipeline.dlq_topic, Priority::Parks);
        parks.context.sources.expect(&subscription.source());
        Some(ParkReader {
            parks: parks.clone(),
            pipeline: pipeline.clone(),
            counted_for: sharing.len(),
            sharing,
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

/// Reads one topic for all its pipelines. It belongs to the first of them.
pub(super) struct ParkReader {
    parks: Arc<SharedIndex>,
    pipeline: Arc<Pipeline>,
    /// All the pipelines of this topic, also those that know its cluster by another name and have their own reader.
    sharing: Vec<Arc<Pipeline>>,
    /// How many those were at the last check that succeeded.
    counted_for: usize,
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
        if found.is_ok() && self.subscription.must_ask_broker() {
            self.subscription.set_may_ask_broker(true);
            self.poll();
        }
        // The other polls are on the thread that reads all the cluster's topics.
        self.subscription.set_may_ask_broker(false);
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
    fn edit_each(&self, mut change: impl FnMut(&mut PipelineIndex)) {
        let served = self.sharing.iter().filter(|other| other.dlq_cluster == self.pipeline.dlq_cluster);
        served.for_each(|pipeline| self.parks.edit(pipeline.id, &mut change));
    }

    fn report(&mut self, result: Result<(), KafkaError>) {
        self.is_healthy = self.parks.context.sources.report(&self.subscription.source(), result.clone()).is_some();
        if result.as_ref().is_err_and(|error| error.fault == Fault::Missing) {
            self.edit_each(PipelineIndex::clear);
            self.subscription.stop_all();
        }
        let read_at = result.is_ok().then(now);
        self.edit_each(|index| (index.read_at, index.error) = (read_at.or(index.read_at), result.clone().err()));
    }

    fn check(&mut self, found: SpansAnswer) -> Result<(), KafkaError> {
        self.sharing = self.parks.context.sharing_dlq(&self.pipeline);
        let (layout, parks) = (self.subscription.check_against(found, &self.asked_at)?, &self.parks);
        parks.context.clusters.learn_id(&self.pipeline.dlq_cluster);
        if layout.renewal.is_some() {
            log::warn!("{} was made again or cut back, so its parks are read anew", self.pipeline.dlq_topic);
        }
        // A pipeline that is added to the topic may own parks that another has counted.
        let is_added_to = std::mem::replace(&mut self.counted_for, self.sharing.len()) != self.sharing.len();
        if self.ledger_version.0 != parks.ledger.version() {
            self.ledger_version = (parks.ledger.version(), Instant::now());
        }
        let (revision, mut cursors) = (parks.with_standings(|standings| standings.revision()), Vec::new());
        self.edit_each(|index| {
            if layout.renewal.is_some() || is_added_to {
                index.clear();
            }
            let missed = layout.spans.iter().map(|span| index.set_offsets(span.partition, span.start, span.end)).sum();
            note_missed(index, missed);
            let is_due = std::mem::take(&mut index.wants_recount) || self.ledger_version.1.elapsed() > RECOUNT_AFTER;
            revision.filter(|_| is_due).into_iter().for_each(|revision| index.recount(revision));
            cursors.extend(index.cursors());
        });
        for (partition, next) in cursors.into_iter().into_grouping_map().min() {
            if self.subscription.positions().get(&partition) != Some(&next) {
                self.subscription.start(partition, next);
            }
        }
        self.is_behind = self.parks.read(|index| index.of(self.pipeline.id).unread() > 0);
        Ok(())
    }

    /// Indexes what has arrived, and says whether anything had.
    fn poll(&mut self) -> bool {
        let (mut parks, mut reached) = (BTreeMap::<_, Vec<_>>::new(), Offsets::new());
        let (mut gaps, mut is_cut_back) = (Vec::new(), false);
        let polled = self.subscription.poll(Duration::ZERO, |event| match event {
            TopicEvent::Record(record) => {
                reached.insert(record.partition, record.offset + 1);
                let owner = owner(&self.sharing, record).filter(|it| it.dlq_cluster == self.pipeline.dlq_cluster);
                owner.inspect(|it| parks.entry(it.id).or_default().push(Decoded::new(&*it.format, record)));
            }
            TopicEvent::CaughtUp { partition, end } => drop(reached.insert(partition, end)),
            TopicEvent::Lost { partition, offsets, next } => {
                gaps.push((partition, offsets, next));
                reached.insert(partition, next);
            }
            TopicEvent::CutBack { .. } => is_cut_back = true,
            TopicEvent::Finished { .. } => {}
        });
        for (partition, offsets, next) in gaps {
            // While one pipeline counts its parks again, the others have read those offsets already.
            let unread = |index: &PipelineIndex| u64::try_from(next - index.cursors().get(&partition)?).ok();
            self.edit_each(|index| note_missed(index, offsets.min(unread(index).unwrap_or(0))));
        }
        if !reached.is_empty() {
            for (pipeline, parks) in parks {
                self.parks.with_standings(|standings| self.parks.index.write().add(pipeline, parks, standings));
            }
            self.edit_each(|index| reached.iter().for_each(|(partition, next)| index.advance(*partition, *next)));
            self.is_behind = self.parks.read(|index| index.of(self.pipeline.id).unread() > 0);
            self.parks.changed();
        }
        if is_cut_back {
            self.subscription.stop_all();
        }
        if let Err(error) = polled {
            self.report(Err(error));
            self.may_poll = false;
        }
        !reached.is_empty()
    }
}

fn note_missed(index: &mut PipelineIndex, offsets: u64) {
    if offsets > 0 {
        log::warn!("retention deleted {offsets} offsets of the parks of {} before they were read", index.name);
        index.missed += offsets;
    }
}

/// Each record of a shared topic is counted once: by the first of the pipelines that it fits best.
fn owner<'a>(sharing: &'a [Arc<Pipeline>], record: &Record) -> Option<&'a Arc<Pipeline>> {
    sharing.iter().exactly_one().ok().or_else(|| sharing.iter().rev().max_by_key(|it| it.fit(record)))
}
