//! Reads any topic for the Tail view and command: from some place, through a filter, to its end or for ever.

use std::collections::BTreeMap;
use std::ops::ControlFlow;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context as _, Result, ensure};
use crossbeam_channel::{Receiver, SendTimeoutError, Sender};
use parking_lot::Mutex;

use super::{Engine, History, Parks, Task};
use crate::config::Config;
use crate::filter::{Filter, FilterError, Matcher};
use crate::formats::{Millis, Pipeline, Position, Record, Route};
use crate::io::kafka::{self, Cluster, Fault, Follower, KafkaError, Read, Span};
use crate::io::{Job, Priority};
use crate::watch::parks::Decoded;
use crate::watch::parks::export::About;

const CHECK_EVERY: Duration = Duration::from_secs(2);
/// How many records of all the partitions make one turn, when they are read side by side.
const TURN: usize = 600;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Topic {
    pub cluster: String,
    pub name: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Start {
    Beginning,
    /// This many offsets before the end of each partition.
    Last(i64),
    Time(Millis),
    /// In one partition alone, or in all.
    Offset(Option<i32>, i64),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pace {
    /// Every record, up to the end offsets taken at the start.
    ToTheEnd,
    /// Every record, for ever.
    Follow,
    /// As `Follow`, with the partitions taking turns, so that any page of records holds some of each.
    SideBySide,
    /// For ever, skipping ahead where it falls behind.
    StayLive,
}

#[derive(Clone, Debug)]
pub struct Tail {
    pub topic: Topic,
    pub start: Start,
    pub pace: Pace,
    pub filter: Option<Filter>,
}

#[derive(Clone, Debug, Default)]
pub struct TailStats {
    /// Whether the place to start has been fixed.
    pub started: bool,
    /// Whether `behind` has been worked out.
    pub checked: bool,
    pub read: u64,
    pub matched: u64,
    /// Offsets that were passed over to stay live, or that retention took first.
    pub skipped: u64,
    /// Offsets left to read at the last check.
    pub behind: u64,
    pub throttled: bool,
    /// What is wrong at the moment. The tail carries on once it passes.
    pub error: Option<KafkaError>,
    pub warnings: Vec<String>,
}

/// A running tail. It waits while nobody takes its items, and ends when it is dropped.
pub struct Feed<T> {
    pub items: Receiver<T>,
    pub task: Task<()>,
    stats: Arc<Mutex<TailStats>>,
}

impl<T> Feed<T> {
    pub fn stats(&self) -> TailStats {
        self.stats.lock().clone()
    }
}

impl Topic {
    pub fn dead_letters_of(pipeline: &Pipeline) -> Self {
        Self { cluster: pipeline.dlq_cluster.clone(), name: pipeline.dlq_topic.clone() }
    }

    /// The topics that the profile names, each pipeline's input first.
    pub fn known(config: &Config) -> Vec<Self> {
        let mut known = Vec::new();
        for pipeline in &config.pipelines {
            let on = |cluster: &String, name: &String| Self { cluster: cluster.clone(), name: name.clone() };
            known.extend(pipeline.topic.iter().map(|name| on(&pipeline.cluster, name)));
            known.push(Self::dead_letters_of(pipeline));
            match &pipeline.route {
                Route::Input { enriched, expanded } => {
                    known.extend([enriched, expanded].map(|name| on(&pipeline.cluster, name)));
                }
                Route::Staged { topic, .. } => known.push(on(&pipeline.dlq_cluster, topic)),
                Route::Origin => {}
            }
        }
        known.extend(
            config.ledger.iter().map(|ledger| Self { cluster: ledger.cluster.clone(), name: ledger.topic.clone() }),
        );
        known
    }

    /// Reads `NAME`, or `CLUSTER/NAME` where the profile has several clusters and does not name the topic.
    pub fn named(text: &str, config: &Config) -> Result<Self> {
        let (cluster, name) = text.split_once('/').map_or((None, text), |(cluster, name)| (Some(cluster), name));
        crate::config::check_topic_name(name).map_err(anyhow::Error::msg)?;
        let clusters = || config.clusters.keys().map(String::as_str).collect::<Vec<_>>().join(", ");
        let known = Self::known(config).into_iter().find(|topic| topic.name == name).map(|topic| topic.cluster);
        let only = config.clusters.keys().next().filter(|_| config.clusters.len() == 1).cloned();
        let cluster =
            cluster.map(String::from).or(known).or(only).filter(|cluster| config.clusters.contains_key(cluster));
        let cluster =
            cluster.with_context(|| format!("write CLUSTER/{name}, where CLUSTER is one of {}", clusters()))?;
        Ok(Self { cluster, name: name.to_owned() })
    }

    /// The number of the pipeline whose dead letters it holds.
    pub fn pipeline(&self, config: &Config) -> Option<usize> {
        config.pipelines.iter().position(|pipeline| Self::dead_letters_of(pipeline) == *self)
    }

    /// Refuses a filter that asks for what this topic's records cannot have.
    pub fn check(&self, filter: &Filter, config: &Config) -> Result<(), FilterError> {
        self.pipeline(config).map_or_else(|| filter.check_for_plain_records(&self.name), |_| Ok(()))
    }
}

impl Start {
    /// Reads `OFFSET` or `PARTITION:OFFSET`.
    pub fn offset(text: &str) -> Option<Self> {
        let (partition, offset) =
            text.split_once(':').map_or((None, text), |(partition, offset)| (Some(partition), offset));
        let partition = partition.map(str::parse::<u16>).transpose().ok()?;
        Some(Self::Offset(partition.map(i32::from), offset.parse().ok().filter(|offset| *offset >= 0)?))
    }

    /// Reads `start`, or a time as a filter does.
    pub fn time(text: &str, now: Millis) -> Option<Self> {
        if text == "start" { Some(Self::Beginning) } else { crate::filter::instant(text, now).map(Self::Time) }
    }

    fn spans(self, cluster: &Arc<Cluster>, topic: &str) -> Result<Vec<Span>> {
        let mut spans =
            if let Self::Time(time) = self { cluster.spans_since(topic, time)? } else { cluster.spans(topic)? };
        if let Self::Offset(Some(only), _) = self {
            ensure!((only as usize) < spans.len(), "{topic} has no partition {only}: its last is {}", spans.len() - 1);
            spans.retain(|span| span.partition == only);
        }
        for span in &mut spans {
            span.start = match self {
                Self::Last(count) => span.end.saturating_sub(count).max(span.start),
                Self::Offset(_, offset) => offset.max(span.start).min(span.end),
                Self::Beginning | Self::Time(_) => span.start,
            };
        }
        Ok(spans)
    }
}

impl Engine {
    /// One record and its event's history, or `None` if its topic no longer has it.
    pub fn record(&self, topic: Topic, position: Position) -> Task<Option<(Arc<Record<'static>>, History)>> {
        let parks = self.parks.clone();
        self.context.task(move |context, job| {
            let found = kafka::fetch(context.cluster(&topic.cluster)?, &topic.name, &[position], Priority::Parks, job)?;
            let Some(record) = found.into_iter().flatten().next() else { return Ok(None) };
            let history = topic.pipeline(&context.config).map(|pipeline| parks.history(pipeline, &record, job));
            Ok(Some((Arc::new(record), history.unwrap_or_default())))
        })
    }

    /// Feeds what `make` makes of each record that passes. At most `room` items wait to be taken.
    pub fn tail<T: Send + 'static>(
        &self,
        tail: Tail,
        room: usize,
        make: impl Fn(&Record, Option<About>) -> T + Send + 'static,
    ) -> Feed<T> {
        let ((sender, items), stats) = (crossbeam_channel::bounded(room), Arc::<Mutex<TailStats>>::default());
        let (parks, shared) = (self.parks.clone(), stats.clone());
        let task = self.context.task(move |context, job| {
            let pipeline = tail.topic.pipeline(&context.config).map(|at| (at, context.config.pipelines[at].clone()));
            let matcher = tail.filter.as_ref().map(Filter::matcher);
            let mut sieve = Sieve { parks, pipeline, matcher, make, sender, stats: shared, job };
            if sieve.pipeline.is_some() {
                sieve.parks.await_ledger(job);
            }
            let cluster = context.cluster(&tail.topic.cluster)?;
            let spans = tail.start.spans(cluster, &tail.topic.name)?;
            sieve.stats.lock().started = true;
            if tail.pace != Pace::ToTheEnd {
                return follow(cluster, &tail, &spans, &mut sieve);
            }
            job.stage(format!("Reading {}", tail.topic.name));
            let skipped = kafka::scan(cluster, &tail.topic.name, &spans, Priority::Events, job, |record| {
                sieve.take(record);
                ControlFlow::Continue(())
            })?;
            sieve.update(|stats| stats.skipped = skipped);
            Ok(())
        });
        Feed { items, task, stats }
    }
}

struct Sieve<'a, T, F> {
    parks: Parks,
    pipeline: Option<(usize, Arc<Pipeline>)>,
    matcher: Option<Matcher>,
    make: F,
    sender: Sender<T>,
    stats: Arc<Mutex<TailStats>>,
    job: &'a Job,
}

impl<T, F: Fn(&Record, Option<About>) -> T> Sieve<'_, T, F> {
    /// Passes a record on if it matches, and says whether it did.
    fn take(&mut self, record: &Record) -> bool {
        let park =
            self.pipeline.as_ref().map(|(at, pipeline)| (*at, pipeline, Decoded::new(&*pipeline.format, record)));
        let about = park.as_ref().map(|(at, pipeline, decoded)| About {
            pipeline: &pipeline.name,
            decoded,
            state: self.parks.state(*at, decoded),
        });
        let matches = self.matcher.as_mut().is_none_or(|matcher| match &about {
            Some(about) => matcher.judge(&about.decoded.subject(about.pipeline, record, about.state)) == Some(true),
            None => matcher.judge(record) == Some(true),
        });
        let mut stats = self.stats.lock();
        (stats.read, stats.matched) = (stats.read + 1, stats.matched + u64::from(matches));
        drop(stats);
        let mut unsent = matches.then(|| (self.make)(record, about));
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

fn follow<T>(
    cluster: &Arc<Cluster>,
    tail: &Tail,
    spans: &[Span],
    sieve: &mut Sieve<T, impl Fn(&Record, Option<About>) -> T>,
) -> Result<()> {
    let mut follower = Follower::open(cluster, &tail.topic.name, Priority::Events)?;
    spans.iter().for_each(|span| follower.reader.start(span.partition, span.start));
    let mut place = Place { ends: BTreeMap::new(), resting: BTreeMap::new(), turns: BTreeMap::new() };
    let share =
        if tail.pace == Pace::SideBySide && spans.len() > 1 { (TURN / spans.len()).max(10) } else { usize::MAX };
    let mut checked = None::<Instant>;
    loop {
        sieve.job.check()?;
        if checked.is_none_or(|at| at.elapsed() > CHECK_EVERY) {
            let result = place.check(&mut follower, tail);
            sieve.update(|stats| {
                stats.skipped += result.as_ref().map_or(0, |skipped| *skipped);
                stats.error = result.err();
            });
            checked = Some(Instant::now());
        }
        let mut lost = 0;
        let polled = follower.poll(Duration::from_millis(100), |read| match read {
            Read::Record(record) if place.resting.contains_key(&record.partition) => {}
            Read::Record(record) => {
                let turn = place.turns.entry(record.partition).or_default();
                *turn += usize::from(sieve.take(record));
                place.resting.extend((*turn >= share).then_some((record.partition, record.offset + 1)));
            }
            Read::Jump { from, to, .. } => lost += to.abs_diff(from),
            Read::End { .. } => {}
        });
        place.take_turns(&mut follower);
        sieve.update(|stats| {
            (stats.behind, stats.throttled) = (place.behind(&follower), follower.reader.is_throttled());
            (stats.skipped, stats.checked) = (stats.skipped + lost, true);
            stats.error = polled.err().or(stats.error.take());
        });
    }
}

/// Where a tail stands in each partition.
struct Place {
    /// The end offsets at the last check.
    ends: BTreeMap<i32, i64>,
    /// The partitions that have had their turn, and where they go on.
    resting: BTreeMap<i32, i64>,
    /// How many records each partition has given in this turn.
    turns: BTreeMap<i32, usize>,
}

impl Place {
    /// Takes in new partitions and a new topic, and gives the offsets that it skipped to stay live.
    fn check(&mut self, follower: &mut Follower, tail: &Tail) -> Result<u64, KafkaError> {
        let layout = follower.check().inspect_err(|error| {
            if error.fault == Fault::Missing {
                follower.forget();
            }
        })?;
        if layout.renewed {
            self.resting.clear();
        }
        let mut skipped = 0;
        let wanted = |span: &Span| !matches!(tail.start, Start::Offset(Some(only), _) if only != span.partition);
        for span in layout.spans.into_iter().filter(wanted) {
            let old_end = self.ends.insert(span.partition, span.end);
            match follower.reader.positions().get(&span.partition).copied() {
                None if !self.resting.contains_key(&span.partition) => {
                    follower.reader.start(span.partition, span.start)
                }
                Some(at)
                    if tail.pace == Pace::StayLive && old_end.is_some_and(|end| at < end) && at < span.end - 20 =>
                {
                    skipped += (span.end - 20).abs_diff(at);
                    follower.reader.start(span.partition, span.end - 20);
                }
                _ => {}
            }
        }
        Ok(skipped)
    }

    /// Stops the partitions that have had their turn, and starts a new turn once the rest have nothing more.
    fn take_turns(&mut self, follower: &mut Follower) {
        self.resting.keys().for_each(|partition| follower.reader.stop(*partition));
        let has_more = |(partition, at): (&i32, &i64)| self.ends.get(partition).is_some_and(|end| at < end);
        if !self.resting.is_empty() && !follower.reader.positions().iter().any(has_more) {
            std::mem::take(&mut self.resting)
                .into_iter()
                .for_each(|(partition, at)| follower.reader.start(partition, at));
            self.turns.clear();
        }
    }

    fn behind(&self, follower: &Follower) -> u64 {
        let places = follower.reader.positions().iter().chain(&self.resting);
        places.filter_map(|(partition, at)| u64::try_from(self.ends.get(partition)? - at).ok()).sum()
    }
}
