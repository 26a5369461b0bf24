//! The index against a plain model of its topics, through seeded orders of reading, retention and compaction.

use super::*;
use crate::parks::tests::{HeaderFormat, NOW, Replayed, add_older, park};
use crate::parks::{Pick, Selection};

const PARTITIONS: i32 = 3;

/// One partition as Kafka has it. Markers and aborted or compacted records are offsets without a park.
#[derive(Default)]
struct ModelLog {
    start: i64,
    end: i64,
    /// The timestamp of each park, by its offset.
    parks: BTreeMap<i64, Millis>,
}

struct ModelCluster {
    index: Index,
    logs: BTreeMap<(PipelineId, i32), ModelLog>,
    ledger: Replayed,
    /// Chunks that have been read and not yet added.
    in_flight: Vec<(PipelineId, Span, Vec<Decoded>)>,
    clock: Millis,
    random: fastrand::Rng,
}

impl ModelCluster {
    fn new(seed: u64, limit: u64) -> Self {
        let random = fastrand::Rng::with_seed(seed);
        let (logs, in_flight, ledger) = (BTreeMap::new(), Vec::new(), Replayed(Some(0), HashSet::new()));
        Self { index: Index::new(limit), logs, ledger, in_flight, clock: 0, random }
    }

    /// A topic of so many offsets, begun somewhere in each partition.
    fn create(&mut self, id: PipelineId, offsets: u64) {
        self.index.include(id, "topic").clear();
        self.in_flight.retain(|chunk| chunk.0 != id);
        self.logs.extend((0..PARTITIONS).map(|partition| ((id, partition), ModelLog::default())));
        self.produce(id, offsets);
        for partition in 0..PARTITIONS {
            let end = self.logs[&(id, partition)].end;
            let from = self.random.i64(0..=end);
            self.index.include(id, "topic").begin_partition(Span { partition, start: 0, end }, from);
        }
    }

    fn produce(&mut self, id: PipelineId, offsets: u64) {
        for _ in 0..offsets {
            let log = self.logs.get_mut(&(id, self.random.i32(0..PARTITIONS))).unwrap();
            self.clock += 1;
            log.parks.extend((self.random.u8(..5) > 0).then_some((log.end, self.clock)));
            log.end += 1;
        }
    }

    fn read(&self, id: PipelineId, Span { partition, start, end }: Span) -> Vec<Decoded> {
        let record = |(&offset, &timestamp)| Record { partition, timestamp, ..park(offset) };
        let parks = self.logs[&(id, partition)].parks.range(start..end);
        parks.map(|it| Decoded::without_rules(&HeaderFormat, &record(it))).collect()
    }

    fn check_offsets(&mut self, id: PipelineId) {
        for partition in 0..PARTITIONS {
            let log = &self.logs[&(id, partition)];
            self.index.include(id, "topic").set_offsets(partition, log.start, log.end);
        }
    }

    /// It fetches a few offsets twice, as after a change of client.
    fn follow(&mut self, id: PipelineId, partition: i32, most: i64) {
        let (log, next) = (&self.logs[&(id, partition)], self.index.of(id).cursors()[&partition]);
        if next < log.start {
            self.index.include(id, "topic").set_start(partition, log.start);
            return;
        }
        let span = Span { partition, start: next - 2, end: log.end.min(next + most) };
        self.index.add(id, self.read(id, span), &self.ledger);
        self.index.include(id, "topic").advance(partition, span.end);
    }

    fn read_chunk(&mut self, id: PipelineId, size: i64) {
        let Some(&unread) = self.index.older_spans([id].into_iter()).first() else { return };
        let span = Span { start: unread.start.max(unread.end - size), ..unread };
        if span.start >= self.logs[&(id, span.partition)].start {
            self.in_flight.push((id, span, self.read(id, span)));
        }
    }

    fn add_chunks(&mut self) {
        for (id, span, parks) in std::mem::take(&mut self.in_flight) {
            add_older(&mut self.index, id, span, parks, &self.ledger);
        }
    }

    fn look_for_compaction(&mut self, id: PipelineId) {
        for span in self.index.of(id).known_spans() {
            let left = Vec::from_iter(self.read(id, span).iter().map(|park| park.position.offset));
            self.index.include(id, "topic").keep_only(span, &left);
        }
    }

    fn ids(&self) -> Vec<PipelineId> {
        self.logs.keys().map(|(id, _)| *id).dedup().collect()
    }

    fn replay(&mut self, offsets: impl IntoIterator<Item = i64>) {
        self.ledger.1.extend(offsets);
        self.ledger.0 = self.ledger.0.map(|revision| revision + 1);
    }

    fn step(&mut self) {
        let ids = self.ids();
        let (id, partition) = (ids[self.random.usize(0..ids.len())], self.random.i32(0..PARTITIONS));
        let (size, log) = (self.random.i64(1..40), self.logs.get_mut(&(id, partition)).unwrap());
        match self.random.u8(0..100) {
            0..10 => self.produce(id, size as u64),
            10..30 => self.follow(id, partition, size),
            30..55 => self.read_chunk(id, size),
            55..72 => self.add_chunks(),
            72..82 => self.check_offsets(id),
            82..86 => {
                log.start = (log.start + size / 2).min(log.end);
                log.parks = log.parks.split_off(&log.start);
            }
            86..89 => log.parks.retain(|offset, _| (offset + size) % 11 != 0),
            89..92 => self.look_for_compaction(id),
            92..95 => self.replay((0..5).map(|step| size + step * 17)),
            95..98 => self.index.include(id, "topic").recount(self.ledger.0.unwrap()),
            98 => self.create(id, size as u64 * 8),
            _ => self.create(PipelineId(ids.len()), size as u64),
        }
    }

    /// Does what the workers do while nothing changes, until they have nothing left to do.
    fn settle(&mut self) {
        self.add_chunks();
        let mut has_read = true;
        while std::mem::take(&mut has_read) {
            for id in self.ids() {
                self.check_offsets(id);
                self.look_for_compaction(id);
                if self.index.has_room_for_unlisted(id) {
                    self.index.include(id, "topic").read_unlisted_again();
                }
                self.index.include(id, "topic").recount(self.ledger.0.unwrap());
                while self.index.of(id).unread() > 0 {
                    (0..PARTITIONS).for_each(|partition| self.follow(id, partition, 30));
                    self.read_chunk(id, 30);
                    self.add_chunks();
                    has_read = true;
                }
            }
        }
    }

    /// With their timestamps first, oldest first.
    fn parks(&self, id: PipelineId) -> Vec<(Millis, i64)> {
        let logs = self.logs.range((id, 0)..(id, PARTITIONS));
        logs.flat_map(|(_, log)| log.parks.iter().map(|(offset, at)| (*at, *offset))).sorted().collect()
    }

    fn listed(&self, id: PipelineId) -> Vec<(Millis, i64)> {
        self.index.of(id).entries().map(written_at).sorted().collect()
    }

    fn assert_exact(&self, id: PipelineId, seed: u64) {
        let (summary, parks) = (self.index.summary(id, &self.ledger, NOW, 0), self.parks(id));
        let waiting = Vec::from_iter(parks.iter().filter(|(_, offset)| !self.ledger.1.contains(offset)));
        let mismatches = parks.iter().filter(|(_, offset)| offset % 10 == 0).count();
        let reason = summary.reasons.iter().find(|it| it.reason.contains("mismatch"));
        assert_eq!(
            (summary.tally.count, summary.waiting, reason.map_or(0, |it| it.tally.count)),
            (parks.len() as u64, Some(waiting.len() as u64), mismatches as u64),
            "seed {seed}"
        );
        assert_eq!(summary.tally.oldest_unsettled, waiting.first().map(|park| park.0), "seed {seed}");
        assert!(self.listed(id).iter().all(|park| parks.contains(park)), "seed {seed}");
    }
}

#[test]
fn counts_are_exact_whatever_happens_while_the_topics_are_read() {
    let mut seeds_over_limit = 0;
    for seed in 0..200 {
        let limit = [0, 7, 60, 200, 10_000][seed as usize % 5];
        let mut cluster = ModelCluster::new(seed, limit);
        [400, 25].into_iter().enumerate().for_each(|(id, offsets)| cluster.create(PipelineId(id), offsets));
        for step in 1..=300 {
            cluster.step();
            assert!(cluster.index.listed() <= limit, "seed {seed}");
            for (_, index) in cluster.index.pipelines() {
                assert!(index.entries().tuple_windows().all(|(a, b)| a.position < b.position), "seed {seed}");
            }
            if step % 100 == 0 {
                cluster.settle();
                cluster.ids().into_iter().for_each(|id| cluster.assert_exact(id, seed));
            }
        }
        seeds_over_limit += u32::from(cluster.index.of(PipelineId(0)).unlisted() > 0);
    }
    assert!(seeds_over_limit > 100, "{seeds_over_limit}");
}

#[test]
fn a_huge_topic_lists_its_newest_and_oldest_and_leaves_room_for_a_small_one_that_comes_later() {
    let [huge, small] = [0, 1].map(PipelineId);
    for seed in 0..30 {
        let mut cluster = ModelCluster::new(seed, 100);
        cluster.create(huge, 1500);
        cluster.settle();
        let ends =
            |parks: Vec<_>, share: usize| [&parks[..share - share / 2], &parks[parks.len() - share / 2..]].concat();
        assert_eq!(cluster.listed(huge), ends(cluster.parks(huge), 100), "seed {seed}");

        cluster.create(small, 40);
        cluster.produce(huge, 200);
        cluster.settle();
        assert_eq!(cluster.listed(small), cluster.parks(small), "seed {seed}");
        assert_eq!(cluster.listed(huge), ends(cluster.parks(huge), 100 - cluster.parks(small).len()), "seed {seed}");
    }
}

#[test]
fn replaying_what_is_listed_again_and_again_reaches_every_park() {
    let (mut cluster, id) = (ModelCluster::new(1, 40), PipelineId(0));
    cluster.create(id, 600);
    for _ in 0..cluster.parks(id).len() / 20 {
        cluster.settle();
        cluster.replay(cluster.listed(id).into_iter().map(|(_, offset)| offset));
    }
    cluster.settle();
    assert_eq!(cluster.index.summary(id, &cluster.ledger, NOW, 0).waiting, Some(0));
}

#[test]
fn what_is_not_read_yet_shows_and_is_missed_only_if_it_never_was() {
    let (mut index, id, ledger) = (Index::new(1000), PipelineId(0), Replayed(Some(0), HashSet::new()));
    let parks = |offsets: std::ops::Range<i64>| {
        Vec::from_iter(offsets.map(|it| Decoded::without_rules(&HeaderFormat, &park(it))))
    };
    let summary = |index: &Index| index.summary(id, &ledger, NOW, 0);
    index.include(id, "topic").begin_partition(Span { partition: 0, start: 0, end: 100 }, 90);
    assert_eq!(summary(&index).per_minute(), None);
    index.add(id, parks(90..100), &ledger);
    let newest = summary(&index);
    assert_eq!((newest.progress, newest.older_unread), (Some((10, 100)), 90));
    assert_eq!([59, 51, 50].map(|at| newest.minute(at)), [Some(1), Some(1), None]);

    add_older(&mut index, id, Span { partition: 0, start: 50, end: 80 }, parks(50..80), &ledger);
    assert_eq!(summary(&index).tally.count, 10);
    add_older(&mut index, id, Span { partition: 0, start: 50, end: 90 }, parks(50..90), &ledger);
    assert_eq!([20, 60, 105].map(|start| index.include(id, "topic").set_offsets(0, start, 110)), [20, 30, 5]);
}

#[test]
fn a_chosen_park_that_has_lost_its_place_is_owned_up_to() {
    let (mut cluster, id) = (ModelCluster::new(1, 10), PipelineId(0));
    cluster.create(id, 50);
    cluster.settle();
    let shown = cluster.index.of(id).entries().map(|entry| (id, entry.position)).collect();
    cluster.produce(id, 50);
    cluster.settle();
    let reach =
        cluster.index.walk(&Selection { pick: Pick::Parks(shown), ..Selection::default() }, &cluster.ledger, drop);
    assert_eq!((reach.searched, reach.unlisted), (5, 5));
}

#[test]
fn nobody_is_short_while_another_has_more() {
    assert_eq!(fair_shares(100, &[1_000_000, 10, 0, 500]), [45, 10, 0, 45]);
    assert_eq!(fair_shares(5, &[9, 9]), [2, 3]);
    assert_eq!(fair_shares(100, &[3, 4]), [3, 4]);
}
