//! Reads the record that failed from its own topic, for a park whose writer did not keep all of it.
//!
//! A park's headers can name any place, and offsets are used again, so what is found there is checked against the park.

use std::ops::ControlFlow::{self, Continue};

use crate::kafka::{Fault, Span, Subscription, TopicSpans};
use crate::pipeline::{Lacks, Pipeline};
use crate::record::Outgoing;
use crate::replay::context::fault_of;
use crate::replay::ledger::OriginLog;
use crate::replay::{Fingerprint, ReplayContext};
use crate::runtime::prelude::*;

/// How far a producer's clock may be ahead of the clock that stamped the park.
const CLOCK_SKEW: Millis = 2000;

/// Why a park's original cannot be had.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::IntoStaticStr)]
pub enum NoOriginal {
    #[strum(serialize = "the park does not say where its original is")]
    NotNamed,
    #[strum(serialize = "the original's topic could not be read for the plan")]
    NotRead,
    #[strum(serialize = "the original has expired from its topic")]
    Expired,
    #[strum(serialize = "the original is not on its topic: it was compacted away, or its transaction did not commit")]
    Removed,
    #[strum(serialize = "the original's topic has no such offset, so it may have been made again")]
    PastTheEnd,
    #[strum(serialize = "the record at the original's offset is later than the park, so it is not the one that failed")]
    Later,
    #[strum(serialize = "the record at the original's offset has another key or value than the park")]
    Different,
    #[strum(serialize = "the original's topic was made again after the plan")]
    MadeAgain,
}

impl NoOriginal {
    pub fn why(self) -> &'static str {
        self.into()
    }
}

/// Where a park says that its original is, and what it shows of that record.
#[derive(Clone, Copy, Debug)]
pub struct WantedOriginal {
    pub partition: i32,
    pub offset: i64,
    parked_at: Millis,
    lacks: Lacks,
    held: Fingerprint,
}

impl WantedOriginal {
    /// `held` is what the park itself would send.
    pub fn new(park: &Record, (partition, offset): (i32, i64), lacks: Lacks, held: &Outgoing) -> Self {
        let held = Fingerprint::of(held.key.as_deref(), held.value.as_deref());
        Self { partition, offset, parked_at: park.timestamp, lacks, held }
    }

    fn check_offset(&self, log: &[Span]) -> Result<(), NoOriginal> {
        match log.iter().find(|span| span.partition == self.partition) {
            Some(span) if self.offset < span.start => Err(NoOriginal::Expired),
            Some(span) if self.offset < span.end => Ok(()),
            _ => Err(NoOriginal::PastTheEnd),
        }
    }

    /// `oldest` is the time of the partition's first record. A log that began before the park was not made again since,
    /// and only there is a slightly later record put down to two clocks' difference.
    fn check_record(&self, found: &Record, oldest: Millis) -> Result<(), NoOriginal> {
        let skew = if oldest <= self.parked_at { CLOCK_SKEW } else { 0 };
        let Fingerprint { key, value } = Fingerprint::of_record(found);
        match () {
            () if !self.lacks.key && key != self.held.key => Err(NoOriginal::Different),
            () if !self.lacks.value && value != self.held.value => Err(NoOriginal::Different),
            () if found.timestamp > self.parked_at.saturating_add(skew) => Err(NoOriginal::Later),
            () => Ok(()),
        }
    }
}

/// A topic that parks name as their origin.
pub struct OriginReader {
    reader: Subscription,
    log: TopicSpans,
}

impl OriginReader {
    /// Fails for a topic that no replay may go to.
    pub fn open(replays: &ReplayContext, pipeline: &Pipeline, topic: &str, priority: Priority) -> Result<Self> {
        if let Some(why) = replays.forbidden_target(pipeline, topic)? {
            bail!(why);
        }
        let cluster = replays.target_cluster(pipeline)?;
        Ok(Self { log: cluster.spans_and_id(topic)?, reader: Subscription::scanning(cluster, topic, priority) })
    }

    pub fn log(&self) -> OriginLog {
        OriginLog { id: self.log.id.clone(), starts: self.log.spans.iter().map(|span| span.start).collect() }
    }

    /// Gives `take` each place in `wanted` once, in no set order, with its original or why there is none.
    pub fn read(
        &mut self,
        wanted: &[WantedOriginal],
        job: &Job,
        mut take: impl FnMut(usize, Result<&Record, NoOriginal>) -> ControlFlow<()>,
    ) -> Result<()> {
        let mut unread = BTreeMap::<(i32, i64), Vec<usize>>::new();
        for (at, one) in wanted.iter().enumerate() {
            match one.check_offset(&self.log.spans) {
                Ok(()) => unread.entry((one.partition, one.offset)).or_default().push(at),
                Err(why) if take(at, Err(why)).is_break() => return Ok(()),
                Err(_) => {}
            }
        }
        let partitions = BTreeSet::from_iter(unread.keys().map(|(partition, _)| *partition));
        let spans = self.log.spans.iter().filter(|span| partitions.contains(&span.partition));
        let starts = spans.map(|span| (span.partition, span.start));
        let offsets = starts.merge(unread.keys().copied()).dedup().collect_vec();
        if offsets.is_empty() {
            return Ok(());
        }
        let (mut oldest, mut flow) = (HashMap::new(), Continue(()));
        self.reader.visit_offsets(&offsets, job, |record| {
            let oldest = *oldest.entry(record.partition).or_insert(record.timestamp);
            let mut parks = unread.remove(&(record.partition, record.offset)).into_iter().flatten();
            flow = parks.try_for_each(|at| take(at, wanted[at].check_record(record, oldest).map(|()| record)));
            flow
        })?;
        let topic = self.reader.topic();
        ensure!(self.reader.cluster().topic_id(topic)? == self.log.id, "`{topic}` was made again while it was read");
        if flow.is_continue() {
            _ = unread.into_values().flatten().try_for_each(|at| take(at, Err(NoOriginal::Removed)));
        }
        Ok(())
    }
}

impl ReplayContext {
    /// As `OriginReader::read`. Gives the topic as it was, or says that it is missing or that this login may not read it.
    pub(super) fn read_originals_if_able(
        &self,
        pipeline: &Pipeline,
        topic: &str,
        wanted: &[WantedOriginal],
        job: &Job,
        mut take: impl FnMut(usize, Result<&Record, NoOriginal>),
    ) -> Result<Result<OriginLog, String>> {
        let read = OriginReader::open(self, pipeline, topic, Priority::Parks).and_then(|mut reader| {
            reader.read(wanted, job, |at, original| {
                take(at, original);
                Continue(())
            })?;
            Ok(reader.log())
        });
        read.map(Ok).or_else(|error| match fault_of(&error) {
            Some(Fault::Denied | Fault::Missing) => Ok(Err(error.to_string())),
            _ => Err(error),
        })
    }

    /// For showing a park: its original, or why there is none. `None` for a park that lacks nothing.
    pub fn original_of(&self, pipeline: &Pipeline, park: &Record, job: &Job) -> Option<Result<Record<'static>>> {
        let lacks = Some(pipeline.format.lacks(park)).filter(|lacks| lacks.anything())?;
        let (read, held) = (pipeline.format.park(park).ok()?, pipeline.format.outgoing(park).ok()?);
        let Some((topic, origin)) = read.target.as_ref().or(pipeline.topic.as_ref()).zip(read.origin) else {
            return Some(Err(anyhow!(NoOriginal::NotNamed.why())));
        };
        Some(OriginReader::open(self, pipeline, topic, Priority::Parks).and_then(|mut reader| {
            let mut original = Err(NoOriginal::Removed);
            reader.read(&[WantedOriginal::new(park, origin, lacks, &held)], job, |_, found| {
                original = found.map(Record::to_static);
                Continue(())
            })?;
            original.map_err(|missing| anyhow!(missing.why()))
        }))
    }
}

#[cfg(test)]
mod tests {
    use super::NoOriginal::*;
    use super::*;

    const NOTHING_KEPT: Lacks = Lacks { key: true, value: true, headers: true };

    /// Of a park from the time 5000, which holds the key `k` and the value `v` unless it lacks them.
    fn wanted(origin: (i32, i64), lacks: Lacks) -> WantedOriginal {
        let held = Outgoing { key: Some(b"k".into()), value: Some(b"v".into()), ..Outgoing::default() };
        WantedOriginal::new(&Record { timestamp: 5000, ..Record::default() }, origin, lacks, &held)
    }

    #[test]
    fn only_an_offset_within_the_log_is_read() {
        let check =
            |origin| wanted(origin, NOTHING_KEPT).check_offset(&[Span { partition: 0, start: 3, end: 6 }]).err();
        assert_eq!([(0, 2), (0, 3), (0, 5)].map(check), [Some(Expired), None, None]);
        assert_eq!([(0, 6), (0, i64::MAX), (1, 4)].map(check), [Some(PastTheEnd); 3]);
    }

    #[test]
    fn a_record_that_is_later_than_the_park_passes_only_as_clock_skew_on_an_older_log() {
        let check = |(timestamp, oldest)| {
            wanted((0, 0), NOTHING_KEPT).check_record(&Record { timestamp, ..Record::default() }, oldest).err()
        };
        assert_eq!([(5000, 5000), (7000, 5000)].map(check), [None, None]);
        assert_eq!([(5001, 5001), (7001, 1)].map(check), [Some(Later); 2]);
    }

    #[test]
    fn what_the_park_does_hold_must_be_the_originals() {
        let check = |lacks, key: &[u8], value: &[u8]| {
            let found = Record { key: Some(key.into()), value: Some(value.into()), ..Record::default() };
            wanted((0, 0), lacks).check_record(&found, 0).err()
        };
        let later = Record { timestamp: 9000, ..Record::default() };
        assert_eq!(wanted((0, 0), Lacks::default()).check_record(&later, 0), Err(Different), "which disproves a guess");
        let (key, headers) = (Lacks { key: true, ..Lacks::default() }, Lacks { headers: true, ..Lacks::default() });
        assert_eq!([check(headers, b"k", b"v"), check(key, b"j", b"v"), check(NOTHING_KEPT, b"j", b"w")], [None; 3]);
        assert_eq!([check(headers, b"j", b"v"), check(key, b"k", b"w")], [Some(Different); 2]);
    }
}
