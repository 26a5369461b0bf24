//! Plans a backfill: chooses its source, counts what goes, and shows the edit.

mod cleanup;
mod select;

use std::sync::Arc;

use anyhow::{Context as _, Result, ensure};

use self::select::read_copies;
use super::Replays;
use crate::engine::{Task, now};
use crate::formats::text::{self, plural};
use crate::formats::{Millis, Stored};
use crate::io::kafka::fetch;
use crate::io::{Job, Priority};
use crate::ledger::{Backfill, Proof, Scope, Source};
use crate::replay::{Choices, Copy, Picked, Proposal, Reason};

pub use cleanup::Cleanup;

const PARTIAL: &str = "makes each event's expanded records again, one for each of its charges, and nothing else: no enriched \
                       record, no in-advance charge, no refresh. An event without a charge rightly has no output";
const FULL: &str = "processes each event as if it were new: its enriched record, its expanded records, in-advance charges \
                    and refreshes. So only events that were never enriched go";

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum SourceChoice {
    /// Kafka, unless ClickHouse has more of them
    #[default]
    Auto,
    Kafka,
    Clickhouse,
}

#[derive(Clone, Debug)]
pub struct BackfillRequest {
    pub pipeline: usize,
    pub scope: Scope,
    pub partial: bool,
    pub source: SourceChoice,
}

impl Replays {
    pub fn propose_backfill(&self, request: BackfillRequest, choices: Choices) -> Task<Proposal> {
        self.task(move |replays, job| replays.plan_backfill(&request, &choices, job))
    }

    fn plan_backfill(&self, request: &BackfillRequest, choices: &Choices, job: &Job) -> Result<Proposal> {
        self.ledger.sync(job)?;
        let BackfillRequest { scope, partial, .. } = request;
        let mut proposal = self.blank(request.pipeline, scope.describe(), choices)?;
        let pipeline = proposal.pipeline.clone();
        let (topics, warehouse) = (self.topics(&pipeline)?, self.warehouse(&pipeline)?);
        ensure!(
            request.source != SourceChoice::Clickhouse || warehouse.is_some(),
            "the profile names no `clickhouse` for `{}`",
            pipeline.name
        );
        proposal.refusals = self.pipeline_problems(&pipeline)?;
        proposal.say("What it does", if *partial { PARTIAL } else { FULL });

        let (planned_at, spans) = (now(), topics.cluster.spans(topics.raw)?);
        let mut copies = if request.source == SourceChoice::Clickhouse {
            Vec::new()
        } else {
            read_copies(&topics, scope, &spans, job)?
        };
        let on_kafka = Copy::best(&mut copies).count() as u64;
        let from_warehouse = match (&warehouse, request.source) {
            (Some(warehouse), SourceChoice::Auto) => {
                let (mut stored, mut shared) = (0, 0);
                let mut compare = |event: &Stored| {
                    stored += 1;
                    shared += u64::from(copies.binary_search_by_key(&event.identity(), |copy| copy.identity).is_ok());
                };
                self.each_stored(warehouse, scope, planned_at, job, &mut compare).context(
                    "cannot tell whether ClickHouse has events that Kafka lacks; --source kafka does without it",
                )?;
                let (missed, why) = match stored > on_kafka {
                    true => (
                        on_kafka - shared,
                        "only Kafka has them, and this plan reads ClickHouse; --source kafka reads them",
                    ),
                    false => (
                        stored - shared,
                        "only ClickHouse has them, and this plan reads Kafka; --source clickhouse reads them",
                    ),
                };
                proposal.left_out.add(Reason::OtherSource, why, missed, None::<&str>);
                (stored > on_kafka).then_some(warehouse)
            }
            (warehouse, source) => warehouse.as_ref().filter(|_| source == SourceChoice::Clickhouse),
        };
        let (sieve, mut parked, seen) = self.sieve(request.pipeline, (scope, *partial), &choices.include, None, job)?;
        let mut events = Vec::new();
        let mut judge = |identity, since, time| {
            let bar = sieve.bar(identity, since);
            if let Some((reason, why)) = bar {
                proposal.left_out.add(reason, why, 1, None::<&str>);
                return false;
            }
            proposal.count(time);
            events.extend(parked.remove(&identity));
            true
        };
        let (source, picked) = match from_warehouse {
            Some(warehouse) => {
                self.each_stored(warehouse, scope, planned_at, job, |event| {
                    _ = judge(event.identity(), Millis::MAX, event.time)
                })?;
                (Source::Clickhouse { ingested_until: planned_at }, Picked::Clickhouse(sieve))
            }
            None => {
                let going = Copy::best(&mut copies).filter(|(copy, since)| judge(copy.identity, *since, copy.time));
                let mut positions: Vec<_> = going.map(|(copy, _)| copy.position()).collect();
                positions.sort_unstable();
                let (starts, ends) = spans.iter().map(|span| (span.start, span.end)).unzip();
                (
                    Source::Kafka { starts, ends, id: topics.cluster.topic_id(topics.raw).ok().flatten() },
                    Picked::Kafka(positions),
                )
            }
        };
        let why = "the raw topic has their events more than once, and each event goes once";
        proposal.left_out.add(
            Reason::Duplicate,
            why,
            if from_warehouse.is_some() { 0 } else { copies.len() as u64 - on_kafka },
            None::<&str>,
        );
        drop(copies);
        let output = |topic: &str, wanted: bool| wanted.then(|| topic.to_owned());
        proposal.plan.proof =
            Proof::Output { enriched: output(topics.enriched, !partial), expanded: output(topics.expanded, *partial) };
        let backfill = Backfill { scope: scope.clone(), partial: *partial, source };
        (proposal.seen, proposal.events) = (seen, Arc::new(events));
        self.explain(&mut proposal, &backfill, &picked, job)?;
        proposal.plan.backfill = Some(backfill);
        proposal.picked = Some(Arc::new(picked));
        self.conclude(&mut proposal, job)?;
        Ok(proposal)
    }

    /// Says where the events come from, and shows the edit on one of them.
    fn explain(&self, proposal: &mut Proposal, backfill: &Backfill, picked: &Picked, job: &Job) -> Result<()> {
        let pipeline = proposal.pipeline.clone();
        let (topics, shown) =
            (self.topics(&pipeline)?, |bytes: &[u8]| text::shorten(&String::from_utf8_lossy(bytes), 1500).into_owned());
        match (picked, &backfill.source, self.warehouse(&pipeline)?) {
            (Picked::Kafka(positions), ..) => {
                proposal.say("Source", format!("{}, up to its end as it is now", topics.raw));
                let horizon = topics.blind_before(topics.raw, job)?.map(|horizon| horizon.min(now()));
                if let Some(horizon) =
                    horizon.filter(|horizon| backfill.scope.since.is_none_or(|since| since < *horizon))
                {
                    let cut = format!(
                        "retention cuts the range short: events that came before {} may be gone from Kafka",
                        text::time(horizon)
                    );
                    proposal.say(
                        "Source",
                        cut + ". ClickHouse keeps them: name it in the profile, and use --source clickhouse",
                    );
                }
                let sample =
                    fetch(topics.cluster, topics.raw, &positions[..positions.len().min(1)], Priority::Parks, job)?
                        .pop()
                        .flatten();
                if let Some((before, after)) = sample.and_then(|record| {
                    Some((shown(record.body()), topics.format.backfill(record.body(), backfill.partial)?.value?))
                }) {
                    let edit = if backfill.partial {
                        "source_metadata.reprocess is set to true"
                    } else {
                        "a `reprocess` that is true is set to false"
                    };
                    proposal.say("Edits", format!("{edit}; every other byte stays, `source` too"));
                    proposal.facts.extend([("Sample", before), ("becomes", shown(&after))]);
                }
            }
            (_, Source::Clickhouse { ingested_until }, Some(warehouse)) => {
                proposal.say(
                    "Source",
                    format!(
                        "ClickHouse, the latest version of each event ingested up to {}",
                        text::time(*ingested_until)
                    ),
                );
                let rebuilt = "each event is rebuilt as Lago's own task does it. ClickHouse does not store `source`, so it is sent as \
                               http_ruby, and no metric's expression is evaluated; the run pauses if an event comes out as <nil>";
                proposal.say("Edits", rebuilt);
                let sample =
                    self.context.tokio.block_on(warehouse.events(&backfill.scope, *ingested_until, None, true))?;
                let sample =
                    sample.first().and_then(|event| topics.format.rebuild(event, backfill.partial, now()).value);
                proposal.facts.extend(sample.map(|value| ("Sample", shown(&value))));
            }
            _ => {}
        }
        if let parks @ 1.. = proposal.events.iter().map(|event| event.parks.len() as u64).sum() {
            proposal.say("Also", format!("settles {} of these events", plural(parks, "waiting park")));
        }
        Ok(())
    }
}
