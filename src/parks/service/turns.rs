//! The thread that reads all of a cluster's dead-letter topics, and how they share the budget.
//!
//! Every topic's newest parks come before anybody's older ones, and then the topic that has fetched least goes first.

use super::history::HistoryTurns;
use super::read::ParkReader;
use super::shared::SharedIndex;
use crate::kafka::Cluster;
use crate::pipeline::{Context, Pipeline, Watchers};
use crate::runtime::prelude::*;

/// The pause between two passes over the topics, which doubles while nothing arrives.
const SHORTEST_PAUSE: Duration = Duration::from_millis(1);
const LONGEST_PAUSE_WHILE_BEHIND: Duration = Duration::from_millis(5);
const LONGEST_PAUSE: Duration = Duration::from_millis(50);
/// Once nothing has arrived for `REST_AFTER`. Each pass wakes a thread, which is much of what a quiet cluster costs.
const PAUSE_AT_REST: Duration = Duration::from_millis(200);
const REST_AFTER: Duration = Duration::from_secs(3);
/// How often a topic is polled for which nothing has arrived. Its reader may have to move to another client.
const POLL_QUIET_EVERY: Duration = Duration::from_millis(500);

pub(super) fn start(shared: &Arc<SharedIndex>) -> Watchers<ParkReader> {
    let (context, parks) = (&shared.context, shared.clone());
    let make = move |pipeline: &Arc<Pipeline>, cluster: &Arc<Cluster>| ParkReader::new(&parks, pipeline, cluster);
    let readers = Watchers::start(context, "park offsets", |pipeline| &pipeline.dlq_cluster, make);
    for cluster in context.clusters.iter() {
        let (readers, cluster) = (readers.clone(), cluster.config.name.clone());
        context.spawn("parks", move |context| poll_cluster(context, &readers, &cluster));
    }
    readers
}

/// Takes one batch from each topic in turn. Each is first as often as any other, since the first may use up the budget.
fn poll_cluster(context: &Context, readers: &Watchers<ParkReader>, cluster: &str) {
    let (mut own, mut pipelines, turns) = (VecDeque::new(), 0, HistoryTurns::default());
    let (mut pause, mut polled_quiet, mut busy_at) = (SHORTEST_PAUSE, Instant::now(), Instant::now());
    while context.sleep(pause) {
        if pipelines != context.pipelines.all().len() {
            pipelines = context.pipelines.all().len();
            own = readers.all().into_iter().filter(|reader| reader.cluster == cluster).collect();
        }
        own.rotate_left(own.len().min(1));
        let quiet_too = polled_quiet.elapsed() > POLL_QUIET_EVERY;
        if quiet_too {
            polled_quiet = Instant::now();
        }
        let (mut has_read, mut is_behind, mut awaits_newest, mut with_history) = (false, false, false, Vec::new());
        for watched in &own {
            let Some(mut reader) = watched.watcher.try_lock() else { continue };
            has_read |= reader.poll_live(quiet_too);
            is_behind |= reader.is_behind();
            awaits_newest |= reader.is_getting_newest();
            with_history.extend(reader.history_fetched().map(|fetched| (fetched, watched)));
        }
        if !awaits_newest {
            with_history.sort_by_key(|(fetched, _)| *fetched);
            for mut reader in with_history.iter().filter_map(|(_, watched)| watched.watcher.try_lock()) {
                has_read |= reader.poll_history(&turns);
            }
        }
        if has_read || is_behind {
            busy_at = Instant::now();
        }
        let longest = match is_behind {
            true => LONGEST_PAUSE_WHILE_BEHIND,
            false if busy_at.elapsed() > REST_AFTER => PAUSE_AT_REST,
            false => LONGEST_PAUSE,
        };
        pause = if has_read { Duration::ZERO } else { (pause * 2).clamp(SHORTEST_PAUSE, longest) };
    }
}
