//! What the consumer's own topics and tables say about an event: that it is queued, or was already processed.

use std::collections::BTreeMap;
use std::ops::ControlFlow::{Break, Continue};
use std::sync::Arc;

use anyhow::{Context as _, Result};

use super::records::{EventFormat, LagoEvent};
use super::{ClickHouse, events};
use crate::kafka::{Cluster, Fault, KafkaError, Reader, Span};
use crate::pipeline::{Pipeline, Route};
use crate::record::{Identity, Millis, Record};
use crate::replay::{Candidate, Plan, Proposal, Reason, Replays, Scope};
use crate::runtime::{Job, Priority};

/// How many transactions one query names, which keeps its URL short.
pub const PER_QUERY: usize = 400;
/// How far ClickHouse may be behind the enriched topic.
const WAREHOUSE_LAG: Millis = 3_600_000;

/// For each event that has an output: whether one came after it failed, and where that shows.
type Outputs = BTreeMap<Identity, (bool, Arc<str>)>;

/// The topics of a pipeline whose outputs name their events.
pub struct Topics<'a> {
    pub cluster: &'a Arc<Cluster>,
    pub format: &'a dyn EventFormat,
    pub group: &'a str,
    pub raw: &'a str,
    pub enriched: &'a str,
    pub expanded: &'a str,
}

impl Topics<'_> {
    pub fn read(
        &self,
        topic: &str,
        spans: &[Span],
        job: &Job,
        mut take: impl FnMut(LagoEvent, &Record),
    ) -> Result<u64> {
        if spans.iter().all(|span| span.offsets() == 0) {
            return Ok(0);
        }
        // The processor reads its input uncommitted.
        let mut reader = match topic == self.raw {
            true => Reader::uncommitted(self.cluster, topic)?,
            false => Reader::for_scans(self.cluster, topic, Priority::Outcomes)?,
        };
        reader.scan(spans, job, |record| {
            self.format.event(record.body()).into_iter().for_each(|event| take(event, record));
            Continue(())
        })
    }

    /// The inputs that the consumer has not come to. Read them before the outputs, so that none slips between.
    pub fn read_queued(&self, job: &Job, take: impl FnMut(LagoEvent, &Record)) -> Result<()> {
        job.stage(format!("Checking what is queued on {}", self.raw));
        self.read(
            self.raw,
            &crate::vendors::posthog::staging::worker::unconsumed(self.cluster, self.group, self.raw)?,
            job,
            take,
        )
        .map(drop)
    }

    /// Notes the ends of an output, if it exists, so that a holder can check on from there.
    pub fn note_ends(&self, topic: &str, plan: &mut Plan) -> Result<()> {
        match self.cluster.ends(topic) {
            Err(error) if error.fault == Fault::Missing => {}
            ends => {
                drop(plan.checked.0.insert(topic.to_owned(), crate::vendors::posthog::staging::worker::dense(&ends?)))
            }
        }
        Ok(())
    }

    /// The newest Lago has no expanded topic, and Kafka says "denied" of a missing topic that no ACL names.
    pub fn note_expanded_ends(&self, plan: &mut Plan) -> Result<()> {
        let is_denied =
            |error: &anyhow::Error| error.downcast_ref::<KafkaError>().is_some_and(|it| it.fault == Fault::Denied);
        self.note_ends(self.expanded, plan).or_else(|error| if is_denied(&error) { Ok(()) } else { Err(error) })
    }

    /// The time before which the topic may have lost records: the latest start among its partitions that are cut.
    pub fn blind_before(&self, topic: &str, job: &Job) -> Result<Option<Millis>> {
        let (mut reader, mut latest) = (Reader::open(self.cluster, topic, Priority::Outcomes)?, None);
        for span in self.cluster.spans(topic)?.into_iter().filter(|span| span.start > 0) {
            let mut oldest = Millis::MAX;
            reader.scan(&[span], job, |record| {
                oldest = record.timestamp;
                Break(())
            })?;
            latest = latest.max(Some(oldest));
        }
        Ok(latest)
    }
}

impl Replays {
    pub fn topics<'a>(&'a self, pipeline: &'a Pipeline) -> Result<Topics<'a>> {
        let cluster = self.context.cluster(&pipeline.cluster)?;
        let found = || {
            let Route::Input { enriched, expanded } = &pipeline.route else { return None };
            let (format, group, raw) = (events(&pipeline)?, pipeline.group.as_deref()?, pipeline.topic.as_deref()?);
            Some(Topics { cluster, format, group, raw, enriched, expanded })
        };
        found().with_context(|| format!("the pipeline `{}` has no raw events to backfill", pipeline.name))
    }

    /// Objects to the candidates, which are in the order of their identities, that something else has replayed.
    pub fn check_earlier_replays(
        &self,
        proposal: &mut Proposal,
        candidates: &mut [Candidate],
        job: &Job,
    ) -> Result<()> {
        let pipeline = proposal.pipeline.clone();
        let topics = self.topics(&pipeline)?;
        topics.note_ends(topics.enriched, &mut proposal.plan)?;
        if candidates.iter().any(|it| it.partial && it.is_sendable()) {
            topics.note_ends(topics.expanded, &mut proposal.plan)?;
        }
        if proposal.refusals.is_empty() {
            let why: Arc<str> =
                format!("their events are on {}, and the consumer has yet to read them", topics.raw).into();
            topics.read_queued(job, |event, _| {
                let again = |it: &&mut Candidate| it.is_sendable() && (it.partial || !event.partial);
                find(candidates, event.identity)
                    .filter(again)
                    .into_iter()
                    .for_each(|it| it.object(Reason::Queued, why.clone()));
            })?;
        }
        let (mut checked, mut blind, mut outputs) = (vec!["the ledger".to_owned()], [None, None], Outputs::new());
        let mut has_warehouse = false;
        if let Some(warehouse) = self.warehouse(&pipeline)? {
            match self.ask_warehouse(&warehouse, &pipeline, candidates, &mut outputs, job) {
                Ok(()) => has_warehouse = true,
                Err(error) => {
                    job.check()?;
                    proposal.say("Not checked", format!("{error:#}"));
                }
            }
        }
        for (topic, partial) in [(topics.enriched, false), (topics.expanded, true)] {
            // A processor that restarts reads its last batch again, so an event can be enriched first and park later.
            let since = |it: &Candidate| match (partial, has_warehouse) {
                (true, _) => it.failed_at,
                (false, true) => it.failed_at.saturating_sub(WAREHOUSE_LAG),
                (false, false) => it.came_at,
            };
            let is_wanted = |it: &Candidate| is_checkable(it) && it.partial == partial;
            let Some(since) = candidates.iter().filter(|it| is_wanted(it)).map(since).min() else { continue };
            job.stage(format!("Checking {topic} for earlier replays"));
            let source: Arc<str> = topic.into();
            topics.read(topic, &topics.cluster.spans_since(topic, since)?, job, |event, record| {
                if let Some(it) = find(candidates, event.identity).filter(|it| is_wanted(it)) {
                    note_output(&mut outputs, it, record.timestamp >= it.failed_at, &source);
                }
            })?;
            blind[usize::from(partial)] = topics.blind_before(topic, job)?.filter(|_| partial || !has_warehouse);
            checked.push(topic.to_owned());
        }
        checked.extend(has_warehouse.then(|| "ClickHouse".into()));
        for (identity, (is_later, source)) in outputs {
            let Some(candidate) = find(candidates, identity) else { continue };
            match (is_later, candidate.has(Reason::UnknownError)) {
                (true, false) => candidate
                    .object(Reason::AlreadyReplayed, format!("their events show on {source} after they failed")),
                // The output may be that of the very pass that failed.
                _ => candidate.object(
                    Reason::PartlyProcessed,
                    format!("their events show on {source}, so the enriched record and any charge would repeat"),
                ),
            }
        }
        let why: Arc<str> = "the outputs of their time have expired, so something else may have replayed them".into();
        for candidate in candidates.iter_mut().filter(|it| is_checkable(it)) {
            if blind[usize::from(candidate.partial)].is_some_and(|horizon| candidate.failed_at < horizon) {
                candidate.object(Reason::Unverified, why.clone());
            }
        }
        proposal.say("Checked", format!("for earlier replays, against {}", checked.join(", ")));
        Ok(())
    }

    /// The index keeps only hashes, so the parks are read again for the fields that a query needs.
    fn ask_warehouse(
        &self,
        warehouse: &ClickHouse,
        pipeline: &Pipeline,
        candidates: &mut [Candidate],
        outputs: &mut Outputs,
        job: &Job,
    ) -> Result<()> {
        job.stage("Checking ClickHouse for earlier replays");
        let wanted = |it: &Candidate| is_checkable(it) && !it.partial;
        let parks: Vec<_> = candidates.iter().filter(|it| wanted(it)).map(|it| (it.parks[0], ())).collect();
        let (format, mut asks) = (self.topics(pipeline)?.format, BTreeMap::<(String, String), Vec<String>>::new());
        self.read_parks_of(pipeline, parks.iter().copied(), job, |(), park| {
            let event = pipeline.format.outgoing(park).ok().and_then(|record| format.event(&record.value?));
            event
                .into_iter()
                .for_each(|event| asks.entry((event.tenant, event.code)).or_default().push(event.transaction));
        })?;
        let (source, mut asked): (Arc<str>, _) = ("ClickHouse".into(), 0);
        for ((organization, code), transactions) in asks {
            let scope = Scope { organization, codes: vec![code], ..Scope::default() };
            for some in transactions.chunks(PER_QUERY) {
                job.check()?;
                for (event, enriched_at) in self.context.tokio.block_on(warehouse.enriched_at(&scope, some))? {
                    if let Some(it) = find(candidates, event.identity()).filter(|it| wanted(it)) {
                        // The column's default has whole seconds.
                        note_output(outputs, it, enriched_at >= it.failed_at / 1000 * 1000, &source);
                    }
                }
                asked += some.len() as u64;
                job.report(asked, Some(parks.len() as u64));
            }
        }
        Ok(())
    }
}

/// An event that is known to be partly processed has outputs that no replay made.
fn is_checkable(candidate: &Candidate) -> bool {
    candidate.is_sendable() && !candidate.has(Reason::PartlyProcessed)
}

/// `is_later` is whether the output came after the failure. A partial park's event had expanded records before it anyway.
fn note_output(outputs: &mut Outputs, candidate: &Candidate, is_later: bool, source: &Arc<str>) {
    if is_later || !(candidate.partial || outputs.contains_key(&candidate.identity)) {
        outputs.insert(candidate.identity, (is_later, source.clone()));
    }
}

fn find(candidates: &mut [Candidate], identity: Identity) -> Option<&mut Candidate> {
    let at = candidates.binary_search_by_key(&identity, |candidate| candidate.identity).ok()?;
    candidates.get_mut(at)
}
