//! What a plan learnt goes stale. Before each batch, this reads what has happened since, and stops what must no longer go.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::ops::ControlFlow::Continue;
use std::sync::Arc;

use anyhow::{Result, bail, ensure};

use crate::kafka::{Reader, Span};
use crate::pipeline::Pipeline;
use crate::record::{Identity, Record};
use crate::replay::RecordState::{InFlight, Planned};
use crate::replay::ledger::Ends;
use crate::replay::{DoneWhen, Fingerprint, Item, Plan, Reason, Replays, RunRecords};
use crate::runtime::Job;
use crate::vendors::lago::{LagoEvent, events};
use crate::vendors::posthog::staging::worker;

const SENT_BY_OTHERS: &str = "something else has replayed its event since the plan";
const SUPERSEDED: &str = "the compacted target has got a later value for its key since the plan";
const PASSED: &str = "the worker has read it from the dead-letter topic since the plan";

pub struct Recheck {
    replays: Replays,
    id: String,
    pipeline: Arc<Pipeline>,
    plan: Arc<Plan>,
    records: RunRecords,
    /// How far the targets have been read. `None` until the first check, and after the group's offsets were moved back.
    read_to: Option<Ends>,
    /// Where the reading of the outputs begins.
    checked: Ends,
    /// The group's commits when the reading began.
    commits: Ends,
    readers: BTreeMap<String, Reader>,
    /// The run's events that something else has sent or that have an output, each with whether that was a partial pass.
    replayed: HashSet<(Identity, bool)>,
    /// The hash of the latest value that others wrote to a compacted target, by the target's place and the key's hash.
    latest: HashMap<(usize, u64), u64>,
}

impl Recheck {
    pub fn new(replays: &Replays, id: &str, pipeline: &Arc<Pipeline>, plan: &Arc<Plan>) -> Self {
        Self {
            records: RunRecords::new(replays, id, pipeline, plan),
            replays: replays.clone(),
            id: id.to_owned(),
            pipeline: pipeline.clone(),
            plan: plan.clone(),
            read_to: None,
            checked: replays.with_run(id, |run| run.checked.clone()).unwrap_or_default(),
            commits: Ends::default(),
            readers: BTreeMap::new(),
            replayed: HashSet::new(),
            latest: HashMap::new(),
        }
    }

    /// The run's own record needs no reading, so a target that nobody else writes to is never read.
    pub fn skip_own(&mut self, partition: i32, offset: i64) {
        if let ([topic], Some(read_to)) = (&self.plan.targets[..], &mut self.read_to)
            && read_to.at(topic, partition) == offset
        {
            read_to.raise(topic, partition, offset + 1);
        }
    }

    /// A group whose offsets were moved back reads old records again, so the check has to start over.
    pub fn note_commits(&mut self, commits: &Ends) {
        if self.plan.targets.iter().any(|topic| !commits.reaches(&self.commits, topic)) {
            (self.read_to, self.commits) = (None, Ends::default());
        }
    }

    pub fn check(&mut self, items: &mut [Item], ends: &Ends, job: &Job) -> Result<()> {
        let plan = self.plan.clone();
        let stop = |items: &mut [Item], why, must_stop: &dyn Fn(&Item) -> bool| {
            items.iter_mut().filter(|item| item.load.is_ok() && must_stop(item)).for_each(|item| item.load = Err(why));
        };
        match &plan.proof {
            DoneWhen::Output { expanded, .. } => {
                if self.read_to.is_none() {
                    self.begin_with_outputs(expanded.is_some(), ends, job)?;
                }
                if !plan.is_partial() {
                    self.read_targets(ends, job)?;
                    stop(items, SENT_BY_OTHERS, &|item| {
                        // A full pass stands in for a partial one, and not the other way round.
                        [false, item.partial].iter().any(|partial| self.replayed.contains(&(item.identity, *partial)))
                    });
                }
            }
            DoneWhen::NoPark { .. } if plan.checked.0.is_empty() || plan.includes(Reason::Superseded.name()) => {}
            DoneWhen::NoPark { .. } => {
                self.read_to.get_or_insert_with(|| plan.checked.clone());
                self.read_targets(ends, job)?;
                stop(items, SUPERSEDED, &|item| {
                    let (Fingerprint { key, value }, target) = (item.bytes(), item.load.as_ref().map_or(0, |it| it.0));
                    key.and_then(|key| self.latest.get(&(target, key))).is_some_and(|latest| *latest != value)
                });
            }
            DoneWhen::Worker { passed: then, .. } => {
                let (now, _) = self.replays.worker_passed(&self.pipeline, &plan)?;
                let parks = self.replays.with_run(&self.id, |run| {
                    let of = |item: &Item| Some((item.slot?, run.parks_of(item.slot?).copied().collect::<Vec<_>>()));
                    items.iter().filter_map(of).collect::<HashMap<_, _>>()
                })?;
                stop(items, PASSED, &|item| {
                    let mut parks = item.slot.and_then(|slot| parks.get(&slot)).into_iter().flatten();
                    parks.any(|park| worker::has_passed(&now, park) && !worker::has_passed(then, park))
                });
            }
        }
        Ok(())
    }

    /// Whether the last check read all that others wrote, and found none of the parks that are still to go.
    pub fn is_clear(&mut self) -> Result<bool> {
        if self.plan.backfill.is_some() || !matches!(self.plan.proof, DoneWhen::Output { .. }) {
            return Ok(false);
        }
        let slots: Vec<_> = self.replayed.drain().map(|found| (found, self.records.slot_of(found.0))).collect();
        self.replays.with_run(&self.id, |run| {
            let is_to_go = |slot: u32| matches!(run.slots[slot as usize].state, Planned | InFlight);
            self.replayed.extend(slots.iter().filter(|(_, slot)| slot.is_some_and(is_to_go)).map(|(found, _)| found));
            self.replayed.is_empty()
        })
    }

    /// What is queued comes before what was enriched, so that no event slips between the two.
    fn begin_with_outputs(&mut self, needs_partial_pass: bool, ends: &Ends, job: &Job) -> Result<()> {
        let (replays, pipeline) = (self.replays.clone(), self.pipeline.clone());
        let topics = replays.topics(&pipeline)?;
        if let Some(why) =
            needs_partial_pass.then(|| replays.why_no_partial_pass(&pipeline, job)).transpose()?.flatten()
        {
            bail!("{why}; abort this run");
        }
        if self.plan.is_partial() {
            self.read_to = Some(Ends::default());
            return Ok(());
        }
        let commits = worker::dense(&topics.cluster.committed(topics.group, topics.raw)?);
        self.commits = Ends([(topics.raw.to_owned(), commits)].into());
        let queued = worker::unconsumed(topics.cluster, topics.group, topics.raw)?;
        self.read_to = Some(Ends([(topics.raw.to_owned(), queued.iter().map(|span| span.start).collect())].into()));
        let began = self.read_targets(ends, job).and_then(|()| self.read_output(topics.enriched, false, job));
        let began =
            began.and_then(|()| if needs_partial_pass { self.read_output(topics.expanded, true, job) } else { Ok(()) });
        self.read_to.take_if(|_| began.is_err());
        began
    }

    fn read_output(&mut self, topic: &str, partial: bool, job: &Job) -> Result<()> {
        let (replays, pipeline, checked) = (self.replays.clone(), self.pipeline.clone(), self.checked.clone());
        let topics = replays.topics(&pipeline)?;
        let mut spans = match checked.has(topic) {
            true => topics.cluster.spans(topic)?,
            false => topics.cluster.spans_since(topic, replays.with_run(&self.id, |run| run.planned_at)?)?,
        };
        for span in spans.iter_mut().filter(|_| checked.has(topic)) {
            let from = checked.at(topic, span.partition);
            // A backfill's later holders search all over again, in ClickHouse too.
            let is_excused = self.plan.backfill.is_some() || self.plan.includes(Reason::Unverified.name());
            ensure!(
                is_excused || (span.start..=span.end).contains(&from),
                "{topic} no longer reaches back to the plan, so something else may have replayed these parks; abort this \
                 run, and plan anew"
            );
            span.start = from.clamp(span.start, span.end);
        }
        job.stage(format!("Checking {topic} for what was replayed since the plan"));
        topics.read(topic, &spans, job, |event, _| self.note_replayed(&event, partial)).map(drop)
    }

    fn note_replayed(&mut self, event: &LagoEvent, partial: bool) {
        let is_own = match &self.plan.backfill {
            Some(backfill) => backfill.scope.widened().holds(event),
            None => self.records.slot_of(event.identity).is_some(),
        };
        self.replayed.extend(is_own.then_some((event.identity, partial)));
    }

    fn read_targets(&mut self, ends: &Ends, job: &Job) -> Result<()> {
        for (target, topic) in self.plan.clone().targets.iter().enumerate() {
            let Some(read_to) = self.read_to.as_ref().filter(|read_to| read_to.has(topic)) else { continue };
            let unread = |(partition, end)| Span { partition, start: read_to.at(topic, partition), end };
            let spans: Vec<Span> = ends.of(topic).map(unread).filter(|span| span.offsets() > 0).collect();
            if spans.is_empty() {
                continue;
            }
            let mut reader = match self.readers.remove(topic) {
                Some(reader) => reader,
                None => Reader::uncommitted(self.replays.target_cluster(&self.pipeline)?, topic)?,
            };
            reader.scan(&spans, job, |record| {
                self.note_input(target, record);
                Continue(())
            })?;
            self.readers.insert(topic.clone(), reader);
            let read_to = self.read_to.get_or_insert_default();
            spans.iter().for_each(|span| read_to.raise(topic, span.partition, span.end));
        }
        Ok(())
    }

    fn note_input(&mut self, target: usize, record: &Record) {
        match events(&self.pipeline.clone()) {
            _ if self.records.is_stamped(record) => {}
            Some(format) => {
                format.event(record.body()).iter().for_each(|event| self.note_replayed(event, event.partial))
            }
            None => {
                let Fingerprint { key, value } = Fingerprint::of(record.key.as_deref(), record.value.as_deref());
                self.latest.extend(key.map(|key| ((target, key), value)));
            }
        }
    }
}
