//! Takes a reading of every pipeline at an interval, with one worker for each cluster.
//!
//! A worker asks for the offsets of all its topics in one request. A topic that fails or is slow is asked about alone,
//! on a thread of its own, so that it holds up no other.

use std::iter::repeat;

use arc_swap::ArcSwap;
use crossbeam_channel::{Receiver, Sender, TryRecvError};

use super::{Context, Pipeline, PipelineId};
use crate::kafka::{Cluster, Fault, SpansAnswer};
use crate::runtime::prelude::*;
use crate::runtime::{RoundEnded, ThreadPool};

/// Rounds begin only this often, unless they are hurried, so that they fall together.
const TICK: Duration = Duration::from_secs(1);
/// How long a request for many topics waits for the last of their watchers to begin.
const GATHER_FOR: Duration = Duration::from_millis(500);
/// An answer that takes longer than this is slow.
const SLOW: Duration = Duration::from_millis(1500);

/// What a feature does for one pipeline in each round. Its calls may block.
pub trait Watcher: Send + 'static {
    type Reading: Send + Sync;

    /// Names the topic whose offsets `finish` is to get. They are read after this returns. `None` ends the round.
    fn begin(&mut self) -> Option<String>;
    fn finish(&mut self, _found: SpansAnswer) {}
    fn reading(&self) -> Self::Reading;
    /// In whole seconds.
    fn interval(&self) -> Duration;
}

/// One pipeline's watcher.
pub struct Watched<W: Watcher> {
    pub pipeline: PipelineId,
    pub cluster: String,
    pub watcher: Mutex<W>,
    latest: ArcSwap<W::Reading>,
    first: RoundEnded,
    /// `None` during a round.
    next_round: Mutex<Option<NextRound>>,
}

#[derive(Clone, Copy)]
struct NextRound {
    due: Instant,
    /// Whether the last was slow or failed.
    is_alone: bool,
}

/// Asks a worker for a round of this watcher, and to say when that has ended.
type RoundRequest<W> = (Arc<Watched<W>>, Sender<()>);
type MakeWatcher<W> = dyn Fn(&Arc<Pipeline>, &Arc<Cluster>) -> Option<W> + Send + Sync;

/// The watchers of one feature. A cheap handle, whose default has none.
pub struct Watchers<W: Watcher>(Option<Arc<Roster<W>>>);

struct Roster<W: Watcher> {
    context: Arc<Context>,
    cluster_of: fn(&Pipeline) -> &str,
    make: Box<MakeWatcher<W>>,
    workers: BTreeMap<String, Sender<RoundRequest<W>>>,
    /// `None` for a pipeline that the feature has nothing to do for.
    by_pipeline: Mutex<BTreeMap<PipelineId, Option<Arc<Watched<W>>>>>,
}

impl<W: Watcher> Default for Watchers<W> {
    fn default() -> Self {
        Self(None)
    }
}

impl<W: Watcher> Clone for Watchers<W> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<W: Watcher> Watchers<W> {
    /// `make` is called once for each pipeline, now or when it is added.
    pub fn start(
        context: &Arc<Context>,
        name: &'static str,
        cluster_of: fn(&Pipeline) -> &str,
        make: impl Fn(&Arc<Pipeline>, &Arc<Cluster>) -> Option<W> + Send + Sync + 'static,
    ) -> Self {
        let channels = Vec::from_iter(context.clusters.iter().map(|cluster| (cluster, crossbeam_channel::unbounded())));
        let workers = channels.iter().map(|(cluster, (worker, _))| (cluster.config.name.clone(), worker.clone()));
        let (workers, make, by_pipeline) = (workers.collect(), Box::new(make), Mutex::default());
        let watchers =
            Self(Some(Arc::new(Roster { context: context.clone(), cluster_of, make, workers, by_pipeline })));
        watchers.adopt_new_pipelines();
        for (cluster, (_, requests)) in channels {
            let worker = ClusterWorker { cluster: cluster.clone(), pool: ThreadPool::new(context, name) };
            let watchers = watchers.clone();
            context.spawn(name, move |context| worker.run(context, &watchers, &requests));
        }
        watchers
    }

    /// In the order of their pipelines. One that has just been added gets its watcher here.
    pub fn all(&self) -> Vec<Arc<Watched<W>>> {
        self.adopt_new_pipelines();
        self.0.as_ref().map_or_else(Vec::new, |roster| roster.by_pipeline.lock().values().flatten().cloned().collect())
    }

    fn adopt_new_pipelines(&self) {
        let Some(roster) = &self.0 else { return };
        let mut by_pipeline = roster.by_pipeline.lock();
        for pipeline in roster.context.pipelines.all().iter().skip(by_pipeline.len()) {
            by_pipeline.insert(pipeline.id, roster.watch(pipeline));
        }
    }

    pub fn latest(&self) -> Vec<Arc<W::Reading>> {
        self.all().iter().map(|watched| watched.latest()).collect()
    }

    /// Closes as each has had its first round.
    pub fn first(&self) -> Vec<RoundEnded> {
        self.all().iter().map(|watched| watched.first.clone()).collect()
    }

    /// Asks each of the `wanted` for a round that begins after this call. Each answer carries one message once that
    /// round has ended, and closes without any if the worker has stopped.
    pub fn run_now(&self, wanted: impl Fn(&Watched<W>) -> bool) -> Vec<RoundEnded> {
        let run_now = |watched: Arc<Watched<W>>| {
            let (ended, done) = crossbeam_channel::bounded(1);
            drop(self.0.as_ref()?.workers.get(&watched.cluster)?.send((watched, ended)));
            Some(done)
        };
        self.all().into_iter().filter(|watched| wanted(watched)).filter_map(run_now).collect()
    }
}

impl<W: Watcher> Watched<W> {
    pub fn latest(&self) -> Arc<W::Reading> {
        self.latest.load_full()
    }
}

impl<W: Watcher> Roster<W> {
    fn watch(&self, pipeline: &Arc<Pipeline>) -> Option<Arc<Watched<W>>> {
        let cluster = (self.cluster_of)(pipeline);
        let watcher = (self.make)(pipeline, self.context.cluster(cluster).ok()?)?;
        let (ended, first) = crossbeam_channel::bounded(1);
        let watched = Arc::new(Watched {
            pipeline: pipeline.id,
            cluster: cluster.to_owned(),
            latest: ArcSwap::from_pointee(watcher.reading()),
            watcher: Mutex::new(watcher),
            first,
            next_round: Mutex::new(Some(NextRound { due: Instant::now(), is_alone: false })),
        });
        drop(self.workers.get(cluster)?.send((watched.clone(), ended)));
        Some(watched)
    }
}

/// One round of one watcher.
struct WatcherRound<W: Watcher> {
    watched: Arc<Watched<W>>,
    began: Instant,
    /// When it began, or last stopped waiting for other watchers.
    asked: Instant,
    is_alone: bool,
    waiting: Vec<Sender<()>>,
}

impl<W: Watcher> WatcherRound<W> {
    fn begin(self, go_on: impl FnOnce(Self, String)) {
        let topic = self.watched.watcher.lock().begin();
        match topic {
            Some(topic) => go_on(self, topic),
            None => self.end(true),
        }
    }

    fn finish(self, found: SpansAnswer) {
        let is_troubled = is_unreachable(&found) || self.asked.elapsed() > SLOW;
        self.watched.watcher.lock().finish(found);
        self.end(is_troubled);
    }

    fn end(self, is_alone: bool) {
        let watcher = self.watched.watcher.lock();
        self.watched.latest.store(Arc::new(watcher.reading()));
        *self.watched.next_round.lock() = Some(NextRound { due: self.began + watcher.interval() - TICK / 2, is_alone });
        self.waiting.iter().for_each(|ended| ended.send(()).unwrap_or_default());
    }
}

fn is_unreachable(found: &SpansAnswer) -> bool {
    found.as_ref().is_err_and(|error| error.fault == Fault::Unreachable)
}

#[derive(Clone)]
struct ClusterWorker {
    cluster: Arc<Cluster>,
    pool: ThreadPool,
}

impl ClusterWorker {
    fn run<W: Watcher>(&self, context: &Context, watchers: &Watchers<W>, requests: &Receiver<RoundRequest<W>>) {
        let (mut own, mut tick, mut request) = (BTreeMap::new(), Instant::now(), None);
        while !context.is_stopping() {
            // A pipeline that has been added gets its watcher, which arrives as a request.
            watchers.adopt_new_pipelines();
            for (watched, ended) in request.into_iter().chain(requests.try_iter()) {
                own.entry(watched.pipeline).or_insert((watched, Vec::new())).1.push(ended);
            }
            let (began, mut rounds) = (Instant::now(), Vec::new());
            for (watched, waiting) in own.values_mut() {
                let is_due = |next: &mut NextRound| !waiting.is_empty() || began >= next.due.max(tick);
                if let Some(NextRound { is_alone, .. }) = watched.next_round.lock().take_if(is_due) {
                    let (watched, waiting) = (watched.clone(), std::mem::take(waiting));
                    rounds.push(WatcherRound { watched, began, asked: began, is_alone, waiting });
                }
            }
            tick = if began >= tick { began + TICK } else { tick };
            self.run_rounds(rounds);
            // A watcher that was hurried during a round gets its next as soon as that ends.
            let is_awaited = own.values().any(|(_, waiting)| !waiting.is_empty());
            request = requests.recv_deadline(if is_awaited { Instant::now() + TICK / 100 } else { tick }).ok();
        }
    }

    fn run_rounds<W: Watcher>(&self, rounds: Vec<WatcherRound<W>>) {
        let ((ready, begun), is_only_one) = (crossbeam_channel::unbounded(), rounds.len() == 1);
        let (alone, together): (Vec<_>, _) = rounds.into_iter().partition(|round| round.is_alone || is_only_one);
        let begin = |(round, ready): (WatcherRound<W>, Sender<_>)| {
            move || round.begin(|round, topic| drop(ready.send((round, topic))))
        };
        self.pool.run_all(together.into_iter().zip(repeat(ready)).map(begin));
        let deadline = Instant::now() + GATHER_FOR;
        self.ask_together(std::iter::from_fn(|| begun.recv_deadline(deadline).ok()).collect());
        // Whoever is still beginning holds the channel open, and asks alone.
        let first_late = begun.try_recv();
        if !matches!(first_late, Err(TryRecvError::Disconnected)) {
            let (worker, late) = (self.clone(), first_late.into_iter().chain(begun));
            self.pool.run(move || late.for_each(|(round, topic)| worker.pool.run(worker.finish(round, topic, None))));
        }
        for (round, cluster) in alone.into_iter().zip(repeat(self.cluster.clone())) {
            self.pool.run(move || round.begin(|round, topic| round.finish(cluster.spans_and_id(&topic))));
        }
    }

    fn ask_together<W: Watcher>(&self, batch: Vec<(WatcherRound<W>, String)>) {
        if batch.is_empty() {
            return;
        }
        let (answer, answered) = crossbeam_channel::bounded(1);
        let (cluster, topics) = (self.cluster.clone(), Vec::from_iter(batch.iter().map(|(_, topic)| topic.clone())));
        self.pool.run(move || drop(answer.send(cluster.spans_of(&topics))));
        let found = answered.recv_timeout(SLOW).ok().and_then(Result::ok).unwrap_or_default();
        self.pool.run_all(batch.into_iter().map(|(round, topic)| {
            let found = found.get(&topic).cloned();
            self.finish(round, topic, found)
        }));
    }

    /// The call that ends a round. Without an answer, or with a fault that may pass, the topic is asked about again alone.
    fn finish<W: Watcher>(
        &self,
        round: WatcherRound<W>,
        topic: String,
        found: Option<SpansAnswer>,
    ) -> impl FnOnce() + use<W> {
        let (round, cluster) = (WatcherRound { asked: Instant::now(), ..round }, self.cluster.clone());
        let found = found.filter(|found| !is_unreachable(found));
        move || round.finish(found.unwrap_or_else(|| cluster.spans_and_id(&topic)))
    }
}
