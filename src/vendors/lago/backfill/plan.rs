//! Plans a backfill: chooses its source, counts what goes, and shows the edit.

use super::exclusions::{CanaryChoice, Exclusions, RawCopy, prefers_table};
use super::select::BackfillSearch;
use super::source::{RawEvents, StoredEvents};
use crate::kafka::{Fault, Subscription};
use crate::pipeline::PipelineId;
use crate::replay::plan::{Choices, Proposal, Reason};
use crate::replay::{Backfill, BackfillSource, Cursor, DoneWhen, Listed, Proof, ReplaySource, Scope};
use crate::runtime::prelude::*;
use crate::vendors::lago::partial::PROBE;
use crate::vendors::lago::{ClickHouse, Processor, StoredEvent, for_backfill};

const PARTIAL: &str = "makes each event's expanded records again, one for each of its charges, and nothing else: no enriched \
                       record, no in-advance charge, no refresh. An event without a charge has no output, which is no fault";
const FULL: &str = "processes each event as if it were new: its enriched record, its expanded records, in-advance charges \
                    and refreshes. So only events that were never enriched go";
const FLAG_SET: &str = "source_metadata.reprocess is set to true, and on events from Lago's API api_post_processed too";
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
    /// True if the row goes rebuilt, and not as its park has it.
    fn take_row(&mut self, exclusions: &mut Exclusions, row: &StoredEvent) -> bool {
        exclusions.note_row(row);
        let Ok((time, identity)) = exclusions.judge_stored(row).map_err(|bar| self.leave_out(bar)) else {
            return false;
        };
        let inexact = (!exclusions.is_exact(identity)).then(|| exclusions.why_inexact());
        self.take(identity, time, (true, inexact), || row.cursor());
        exclusions.partial || inexact.is_some()
    }

    /// Gives the positions of the copies that go, of so many `events`.
    fn take_copies(&mut self, mut copies: Vec<RawCopy>, events: u64, exclusions: &Exclusions) -> Vec<Position> {
        let why = "the raw topic has their events more than once, and each event goes once";
        self.proposal.left_out.add(Reason::Duplicate, why, copies.len() as u64 - events, None::<&str>);
        let mut positions = Vec::new();
        for (copy, since) in RawCopy::best(&mut copies) {
            if let Some(bar) = exclusions.bar_copy(copy, since) {
                self.leave_out(bar);
                continue;
            }
            let form = (copy.evaluated, (!copy.original).then_some(Exclusions::ONLY_A_COPY));
            self.take(copy.identity, copy.time, form, || Cursor::past(copy.position()));
            positions.push(copy.position());
        }
        positions.sort_unstable();
        positions
    }

    fn set_backfill(&mut self, request: &BackfillRequest, source: BackfillSource) -> Backfill {
        let first = if request.partial { std::mem::take(&mut self.first).finish() } else { Vec::new() };
        let backfill = Backfill { scope: request.scope.clone(), partial: request.partial, source, first };
        self.proposal.plan.backfill.insert(backfill).clone()
    }

    fn leave_out(&mut self, (reason, why): (Reason, &str)) {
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

impl Processor {
    pub fn propose(self: &Arc<Self>, request: &BackfillRequest, choices: &Choices, job: &Job) -> Result<Proposal> {
        let (BackfillRequest { scope, partial, source, .. }, replays) = (request.clone(), &self.replays);
        let is_plain = choices.edit.is_empty() && choices.to.is_none() && choices.settled_by.is_none();
        ensure!(is_plain, "a backfill takes no edit and no other target; only a replay of parks does");
        replays.ledger.sync(job)?;
        let mut proposal = replays.begin_proposal(&self.pipeline, &**self, scope.describe(), choices)?;
        let clickhouse = self.clickhouse()?.filter(|_| source != SourceChoice::Kafka);
        if source == SourceChoice::Clickhouse && clickhouse.is_none() {
            bail!("the profile names no `clickhouse` for `{}`", self.pipeline.name);
        }
        proposal.refusals = self.problems()?;
        proposal.advise("What it does", if partial { PARTIAL } else { FULL });
        if let Some(why) = partial.then(|| self.why_no_partial_pass(job)).transpose()?.flatten() {
            bail!("refused, and nothing was written: {why}. Only --full can work here");
        }
        self.note_ends(&self.enriched, &mut proposal.plan)?;
        match self.note_ends(&self.expanded, &mut proposal.plan) {
            // The newest Lago has no expanded topic, and Kafka says "denied" of a missing topic that no ACL names.
            Err(error) if error.fault == Fault::Denied => {}
            noted => noted?,
        }

        let (planned_at, spans) = (now(), self.cluster.spans(&self.raw)?);
        let mut copies =
            if source == SourceChoice::Clickhouse { Vec::new() } else { self.read_copies(&scope, &spans, job)? };
        let (on_kafka, mut from_table) = (RawCopy::best(&mut copies).count() as u64, clickhouse.is_some());
        if let Some(clickhouse) = clickhouse.as_ref().filter(|_| source == SourceChoice::Auto) {
            let (in_table, in_both) = self.count_stored(clickhouse, &scope, planned_at, &copies, job).context(
                "cannot tell whether ClickHouse has events that Kafka lacks; --source kafka does without it",
            )?;
            from_table = prefers_table(in_table, on_kafka, partial, choices.include.contains(&Reason::Inexact));
            let (all, why) = match from_table {
                true => (on_kafka, "only Kafka has them, and this plan reads ClickHouse; --source kafka reads them"),
                false => {
                    (in_table, "only ClickHouse has them, and this plan reads Kafka; --source clickhouse reads them")
                }
            };
            proposal.left_out.add(Reason::OtherSource, why, all.saturating_sub(in_both), None::<&str>);
        }
        let search = BackfillSearch { scope: &scope, partial, from_table, include: &choices.include, run: None };
        let (mut exclusions, parked, seen) = self.exclusions(&search, job)?;
        let oldest = copies.iter().map(|copy| copy.timestamp).min().filter(|_| !from_table).unwrap_or(0);
        let had_output =
            partial.then(|| self.some_expanded(Some(&scope), oldest, job, |event| event.is_in(&scope))).transpose()?;
        let had_output = had_output.unwrap_or_default();
        let mut draft = BackfillDraft { proposal, parked, had_output, listed: Vec::new(), first: Default::default() };

        let source: Arc<dyn ReplaySource> = if let Some(clickhouse) = clickhouse.filter(|_| from_table) {
            let mut sample = None;
            self.each_stored(&clickhouse, &scope, planned_at, job, |row| {
                if draft.take_row(&mut exclusions, row) {
                    sample.get_or_insert_with(|| row.clone());
                }
            })?;
            let backfill = draft.set_backfill(request, BackfillSource::Table { ingested_until: planned_at });
            let source = StoredEvents { processor: self.clone(), backfill, ingested_until: planned_at, exclusions };
            explain_table(&mut draft.proposal, &source, sample)?;
            Arc::new(source)
        } else {
            let positions = draft.take_copies(copies, on_kafka, &exclusions);
            let (starts, ends) = spans.iter().map(|span| (span.start, span.end)).unzip();
            let id = self.cluster.topic_id(&self.raw).ok().flatten();
            let backfill = draft.set_backfill(request, BackfillSource::Kafka { starts, ends, id });
            let source = RawEvents { backfill, positions };
            self.explain_raw(&mut draft.proposal, &source, job)?;
            Arc::new(source)
        };
        let BackfillDraft { mut proposal, listed, .. } = draft;
        if partial {
            proposal.plan.proof =
                DoneWhen::Output { enriched: Some(self.enriched.clone()), expanded: Some(self.expanded.clone()) };
            proposal.say("Probe", PROBE);
        }
        if let parks @ 1.. = listed.iter().map(|event| event.parks.len() as u64).sum() {
            proposal
                .say("Also", format!("this counts as the replay of {} of these events", plural(parks, "waiting park")));
        }
        (proposal.seen, proposal.events, proposal.source) = (seen, Arc::new(listed), Some(source));
        replays.finish_proposal(&mut proposal, &**self, job)?;
        Ok(proposal)
    }

    /// How many events ClickHouse has, and how many of those are among `copies`, which are sorted.
    fn count_stored(
        &self,
        clickhouse: &ClickHouse,
        scope: &Scope,
        until: Millis,
        copies: &[RawCopy],
        job: &Job,
    ) -> Result<(u64, u64)> {
        let (mut stored, mut in_both, mut last) = (0, 0, None);
        let is_on_kafka = |identity: &Identity| copies.binary_search_by_key(identity, |copy| copy.identity).is_ok();
        self.each_stored(clickhouse, scope, until, job, |event| {
            let twin = event.possible_identities().into_iter().map(|(_, identity)| identity).find(is_on_kafka);
            // Two rows, a millisecond apart, can be one event.
            if twin.is_none() || std::mem::replace(&mut last, twin) != twin {
                (stored, in_both) = (stored + 1, in_both + u64::from(twin.is_some()));
            }
        })?;
        Ok((stored, in_both))
    }

    /// Says where the events come from, and shows the edit on one of them.
    fn explain_raw(&self, proposal: &mut Proposal, source: &RawEvents, job: &Job) -> Result<()> {
        let RawEvents { backfill, positions } = source;
        proposal.say("Source", format!("{}, up to its end as it is now", self.raw));
        let horizon = self.blind_before(&self.raw, job)?.map(|horizon| horizon.min(now()));
        if let Some(horizon) = horizon.filter(|horizon| backfill.scope.since.is_none_or(|since| since < *horizon)) {
            let cut = format!(
                "retention cuts the range short: events that came before {} may be gone from Kafka. ClickHouse keeps \
                 them: name it in the profile, and use --source clickhouse",
                text::time(horizon)
            );
            proposal.warn("Source", cut);
        }
        let first = &positions[..positions.len().min(1)];
        if let Some(before) =
            Subscription::scanning(&self.cluster, &self.raw, Priority::Parks).fetch(first, job)?.pop().flatten()
            && let Some(after) = for_backfill(before.body(), backfill.partial)
        {
            let edit = if backfill.partial { FLAG_SET } else { "a `reprocess` that is true is set to false" };
            proposal.say("Edits", format!("{edit}; every other byte stays, `source` too"));
            proposal.say("Sample", shown(before.body()));
            proposal.say("becomes", shown(&after));
        }
        Ok(())
    }
}

/// As `explain_raw`. `sample` is a row that is rebuilt, if any is.
fn explain_table(proposal: &mut Proposal, source: &StoredEvents, sample: Option<StoredEvent>) -> Result<()> {
    let until = text::time(source.ingested_until);
    proposal.say("Source", format!("ClickHouse, the latest version of each event ingested up to {until}"));
    proposal.say("Edits", if source.backfill.partial { REBUILT_PARTIAL } else { REBUILT_FULL });
    let value = sample.map(|row| source.sample(&row)).transpose()?.flatten();
    value.iter().for_each(|value| proposal.say("Sample", shown(value)));
    Ok(())
}

fn shown(bytes: &[u8]) -> String {
    text::shorten(&String::from_utf8_lossy(bytes), 1500).into_owned()
}
