//! Plans a backfill: chooses its source, counts what goes, and shows the edit.

mod cleanup;
mod pick;
mod select;
mod source;

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use anyhow::{Context as _, Result, bail, ensure};

use self::pick::{Exclusions, RawCopy};
use self::select::{BackfillSearch, read_copies};
use super::ClickHouse;
use super::clickhouse::WhichRows;
use super::partial::PROBE;
use super::records::StoredEvent;
use crate::kafka::fetch;
use crate::pipeline::PipelineId;
use crate::record::text::{self, plural};
use crate::record::{Identity, Millis};
use crate::replay::{Backfill, BackfillSource, Choices, Cursor, DoneWhen, Listed, Proposal, Reason, Replays, Scope};
use crate::runtime::{Job, Priority, Task, now};

pub use cleanup::Cleanup;
pub use pick::{CanaryChoice, Picked};

const PARTIAL: &str = "makes each event's expanded records again, one for each of its charges, and nothing else: no enriched \
                       record, no in-advance charge, no refresh. An event without a charge rightly has no output";
const FULL: &str = "processes each event as if it were new: its enriched record, its expanded records, in-advance charges \
                    and refreshes. So only events that were never enriched go";
const REBUILT_PARTIAL: &str = "each event is rebuilt as Lago's own task does it, but with the time and the properties of its \
                               enriched row. ClickHouse does not store `source`, and those properties hold the result of \
                               any expression";
const REBUILT_FULL: &str = "ClickHouse does not store `source`, so an event with a park goes as its park has it. Any other \
                            is rebuilt as Lago's own task does it";

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum SourceChoice {
    /// Kafka, unless ClickHouse has more of them. With --full, Kafka if it has any
    #[default]
    Auto,
    Kafka,
    Clickhouse,
}

#[derive(Clone, Debug)]
pub struct BackfillRequest {
    pub pipeline: PipelineId,
    pub scope: Scope,
    pub partial: bool,
    pub source: SourceChoice,
}

/// A backfill's plan, as its source is gone through.
struct BackfillDraft {
    proposal: Proposal,
    /// The parks of the events that may go, and those of the events that do.
    parked: HashMap<Identity, Listed>,
    listed: Vec<Listed>,
    had_output: HashSet<Identity>,
    first: CanaryChoice<Cursor>,
}

impl BackfillDraft {
    fn leave(&mut self, (reason, why): (Reason, &str)) {
        self.proposal.left_out.add(reason, why, 1, None::<&str>);
    }

    /// `form` is whether the event goes as already evaluated, and why it is inexact if it is.
    fn take(&mut self, identity: Identity, time: Millis, form: (bool, Option<&str>), place: impl FnOnce() -> Cursor) {
        self.proposal.count(time);
        form.1.into_iter().for_each(|why| self.proposal.included.add(Reason::Inexact, why, 1, None::<&str>));
        self.listed.extend(self.parked.remove(&identity));
        self.first.offer(identity, self.had_output.contains(&identity), form.0, place);
    }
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
        if let Some(why) = partial.then(|| self.why_no_partial_pass(&pipeline, job)).transpose()?.flatten() {
            bail!("refused, and nothing was written: {why}. Only --full can work here");
        }
        topics.note_ends(topics.enriched, &mut proposal.plan)?;
        topics.note_expanded_ends(&mut proposal.plan)?;

        let (planned_at, spans) = (now(), topics.cluster.spans(topics.raw)?);
        let mut copies = if request.source == SourceChoice::Clickhouse {
            Vec::new()
        } else {
            read_copies(&topics, scope, &spans, job)?
        };
        let on_kafka = RawCopy::best(&mut copies).count() as u64;
        let from_warehouse = match (&warehouse, request.source) {
            (Some(warehouse), SourceChoice::Auto) => {
                let (mut stored, mut shared, mut last) = (0, 0, None);
                let is_on_kafka =
                    |identity: &Identity| copies.binary_search_by_key(identity, |copy| copy.identity).is_ok();
                let compare = |event: &StoredEvent| {
                    let twin = event.possible_identities().into_iter().map(|(_, identity)| identity).find(is_on_kafka);
                    // Two rows, a millisecond apart, can be one event.
                    if twin.is_none() || std::mem::replace(&mut last, twin) != twin {
                        stored += 1;
                        shared += u64::from(twin.is_some());
                    }
                };
                self.each_stored(warehouse, scope, planned_at, job, compare).context(
                    "cannot tell whether ClickHouse has events that Kafka lacks; --source kafka does without it",
                )?;
                // For a full pass ClickHouse is exact only for parked events, and Kafka for all that it has.
                let may_stand_in = *partial || on_kafka == 0 || choices.include.contains(&Reason::Inexact);
                let chosen = (stored > on_kafka && may_stand_in).then_some(warehouse);
                let (missed, why) = match chosen {
                    Some(_) => (
                        on_kafka.saturating_sub(shared),
                        "only Kafka has them, and this plan reads ClickHouse; --source kafka reads them",
                    ),
                    None => (
                        stored - shared,
                        "only ClickHouse has them, and this plan reads Kafka; --source clickhouse reads them",
                    ),
                };
                proposal.left_out.add(Reason::OtherSource, why, missed, None::<&str>);
                chosen
            }
            (warehouse, source) => warehouse.as_ref().filter(|_| source == SourceChoice::Clickhouse),
        };
        let search = BackfillSearch {
            number: request.pipeline,
            scope,
            partial: *partial,
            from_warehouse: from_warehouse.is_some(),
            include: &choices.include,
            run: None,
        };
        let (mut sieve, parked, seen) = self.sieve(&search, job)?;
        let oldest = copies.iter().map(|copy| copy.timestamp).min().filter(|_| from_warehouse.is_none());
        let had_output = match partial {
            true => {
                self.some_expanded(&pipeline, (Some(scope), oldest.unwrap_or(0)), job, |event| scope.holds(event))?
            }
            false => HashSet::new(),
        };
        let mut tally =
            BackfillDraft { proposal, parked, had_output, listed: Vec::new(), first: CanaryChoice::default() };
        let mut rebuilt = None;
        let (source, picked) = match from_warehouse {
            Some(warehouse) => {
                self.each_stored(warehouse, scope, planned_at, job, |event| {
                    sieve.note_row(event);
                    match sieve.judge_stored(event) {
                        Ok((time, identity)) => {
                            let inexact = (!sieve.is_exact(identity)).then(|| sieve.why_inexact());
                            if rebuilt.is_none() && (*partial || inexact.is_some()) {
                                rebuilt = Some(event.clone());
                            }
                            tally.take(identity, time, (true, inexact), || Cursor::after(event))
                        }
                        Err(bar) => tally.leave(bar),
                    }
                })?;
                (BackfillSource::Clickhouse { ingested_until: planned_at }, Picked::Clickhouse(Box::new(sieve)))
            }
            None => {
                let why = "the raw topic has their events more than once, and each event goes once";
                tally.proposal.left_out.add(Reason::Duplicate, why, copies.len() as u64 - on_kafka, None::<&str>);
                let mut positions = Vec::new();
                for (copy, since) in RawCopy::best(&mut copies) {
                    if let Some(bar) = sieve.bar_copy(copy, since) {
                        tally.leave(bar);
                        continue;
                    }
                    let form = (copy.evaluated, (!copy.original).then_some(Exclusions::ONLY_A_COPY));
                    tally.take(copy.identity, copy.time, form, || Cursor::past(copy.position()));
                    positions.push(copy.position());
                }
                positions.sort_unstable();
                let (starts, ends) = spans.iter().map(|span| (span.start, span.end)).unzip();
                (
                    BackfillSource::Kafka { starts, ends, id: topics.cluster.topic_id(topics.raw).ok().flatten() },
                    Picked::Kafka(positions),
                )
            }
        };
        drop(copies);
        let BackfillDraft { mut proposal, listed, first, .. } = tally;
        proposal.plan.proof = DoneWhen::Output {
            enriched: Some(topics.enriched.into()),
            expanded: partial.then(|| topics.expanded.into()),
        };
        let first = if *partial { first.finish() } else { Vec::new() };
        let backfill = Backfill { scope: scope.clone(), partial: *partial, source, first };
        (proposal.seen, proposal.events) = (seen, Arc::new(listed));
        self.explain(&mut proposal, &backfill, &picked, rebuilt, job)?;
        proposal.plan.backfill = Some(backfill);
        proposal.picked = Some(Arc::new(picked));
        self.conclude(&mut proposal, job)?;
        Ok(proposal)
    }

    /// Says where the events come from, and shows the edit on one of them. `rebuilt` is a row that goes, if any does.
    fn explain(
        &self,
        proposal: &mut Proposal,
        backfill: &Backfill,
        picked: &Picked,
        rebuilt: Option<StoredEvent>,
        job: &Job,
    ) -> Result<()> {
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
                    Some((shown(record.body()), topics.format.backfill(record.body(), backfill.partial)?))
                }) {
                    let edit = if backfill.partial {
                        "source_metadata.reprocess is set to true, and on events from Lago's API api_post_processed too"
                    } else {
                        "a `reprocess` that is true is set to false"
                    };
                    proposal.say("Edits", format!("{edit}; every other byte stays, `source` too"));
                    proposal.facts.extend([("Sample", before), ("becomes", shown(&after))]);
                }
            }
            (Picked::Clickhouse(sieve), BackfillSource::Clickhouse { ingested_until }, Some(warehouse)) => {
                proposal.say(
                    "Source",
                    format!(
                        "ClickHouse, the latest version of each event ingested up to {}",
                        text::time(*ingested_until)
                    ),
                );
                proposal.say("Edits", if backfill.partial { REBUILT_PARTIAL } else { REBUILT_FULL });
                if let Some(row) = rebuilt {
                    let sample = self.as_it_goes(&warehouse, (backfill, *ingested_until), sieve, &row)?;
                    let sample = sample.and_then(|event| topics.format.rebuild(&event, backfill.partial, now()).value);
                    proposal.facts.extend(sample.map(|value| ("Sample", shown(&value))));
                }
            }
            _ => {}
        }
        if backfill.partial {
            proposal.say("Probe", PROBE);
        }
        if let parks @ 1.. = proposal.events.iter().map(|event| event.parks.len() as u64).sum() {
            proposal.say("Also", format!("settles {} of these events", plural(parks, "waiting park")));
        }
        Ok(())
    }

    /// The whole event of a row, with the time and the properties that it is sent with.
    fn as_it_goes(
        &self,
        warehouse: &ClickHouse,
        (backfill, ingested_until): (&Backfill, Millis),
        sieve: &Exclusions,
        row: &StoredEvent,
    ) -> Result<Option<StoredEvent>> {
        let (tokio, rows) = (&self.context.tokio, WhichRows::Between(row, row));
        let found = tokio.block_on(warehouse.events(&backfill.scope, ingested_until, rows, true))?;
        let whole = found.into_iter().find(|event| event.time == row.time);
        let Some((whole, (time, identity))) = whole.zip(sieve.judge_stored(row).ok()) else { return Ok(None) };
        let enriched = match backfill.partial {
            true => tokio.block_on(warehouse.enriched_properties(&backfill.scope.widened(), rows))?.remove(&identity),
            false => None,
        };
        Ok(Some(StoredEvent { time, properties: enriched.or(whole.properties), ..whole }))
    }
}
