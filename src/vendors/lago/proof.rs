//! The proof for Lago: each event shows on the processor's outputs. A run reads those, and what others replay meanwhile.

use super::canary::Canary;
use super::dropped::DropCheck;
use super::outside::ReprocessWatch;
use super::processor::{Processor, is_of_run};
use super::renamed::check_collisions;
use super::{Fields, LagoEvent, OutputRules, ProcessorWorld, read_event};
use crate::kafka::Span;
use crate::replay::RecordState::{InFlight, Planned};
use crate::replay::plan::{Candidate, Proposal, Reason};
use crate::replay::sender::Ending;
use crate::replay::{
    Arrival, DoneWhen, Ends, HeldRun, KafkaWorld, OtherWriters, OutputRecord, OutsideWatch, Plan, Proof, ReplaySource,
    RunChecks, RunRecords, SendError, SourceItem, answered, commit_problem, unconsumed, withhold, write_problem,
};
use crate::runtime::prelude::*;

impl Proof for Processor {
    fn done_when(&self) -> DoneWhen {
        DoneWhen::Output { enriched: Some(self.enriched.clone()), expanded: None }
    }

    fn problems(&self) -> Result<Vec<String>> {
        let unread = commit_problem(&self.cluster, &self.group, &self.raw)?;
        let denied = write_problem(&self.replays, &self.cluster, &self.raw);
        let unreadable = answered(self.cluster.partitions(&self.enriched))?.err();
        let unreadable =
            unreadable.map(|error| format!("{error}; outcomes are read from it, so check `enriched_topic`"));
        Ok([unread, denied, unreadable].into_iter().flatten().collect())
    }

    fn check_plan(&self, proposal: &mut Proposal, found: &mut [Candidate], job: &Job) -> Result<HashSet<Identity>> {
        self.check_partial_parks(found, job)?;
        let mut renamed = Vec::new();
        self.replays.check_edits(proposal, found, job, |candidate, record| {
            renamed.extend(candidate.becomes().and_then(|_| read_event(record.value.as_ref()?)))
        })?;
        self.check_replayed(proposal, found, renamed, job)?;
        if let events @ 1.. = check_collisions(found, &Reason::included_in(&proposal.plan)) {
            let how = "Earlier replays were looked for under the old and the new name, and the run follows the new one";
            proposal.warn("New identity", format!("the edit changes what names {}. {how}", plural(events, "event")));
        }
        self.lead_partial_parks(proposal, found, job)
    }

    fn other_effects(&self) -> Option<&'static str> {
        Some("ClickHouse stores the raw topic, so each event adds a row to events_raw")
    }

    fn hold(self: Arc<Self>, mut run: HeldRun) -> Result<Ending, SendError> {
        // Version 1 did not watch the enriched topic during a partial backfill, and so could not see a full pass.
        if let DoneWhen::Output { enriched, .. } = &mut Arc::make_mut(&mut run.records.plan).proof {
            enriched.get_or_insert_with(|| self.enriched.clone());
        }
        let checks = OutputChecks::new(self, &run.records);
        KafkaWorld::hold::<OutputRules>(run, checks)
    }

    fn watch_outside(self: Arc<Self>) -> Option<OutsideWatch> {
        let mut watch = ReprocessWatch::default();
        Some(Box::new(move || watch.round(&self)))
    }
}

pub struct OutputChecks {
    processor: Arc<Processor>,
    /// Where the reading of the outputs begins.
    checked: Ends,
    replayed: ReplayedByOthers,
    drops: DropCheck,
    canary: Canary,
}

/// The run's events that something else has sent or that have an output, each with whether that was a partial pass.
#[derive(Default)]
struct ReplayedByOthers(HashSet<(Identity, bool)>);

impl ReplayedByOthers {
    fn note(&mut self, run: &RunRecords, event: &LagoEvent, partial: bool) {
        self.0.extend(is_of_run(event, run).then_some((event.identity, partial)));
    }

    /// A full pass stands in for a partial one, and not the other way round.
    fn has(&self, event: Identity, partial: bool) -> bool {
        self.0.contains(&(event, false)) || self.0.contains(&(event, partial))
    }
}

/// What is left to read of an output since the plan's check. `None` if some of that has gone, or the topic is a new one.
fn since_check(span: Span, checked: i64, is_excused: bool) -> Option<Span> {
    (is_excused || (span.start..=span.end).contains(&checked))
        .then(|| Span { start: checked.clamp(span.start, span.end), ..span })
}

/// Whether the value `<nil>` can be the run's doing. An event that lacks its metric's property gets it on any pass.
fn may_lose_values(plan: &Plan) -> bool {
    plan.reads_table() && (plan.version == 1 || plan.includes(Reason::Inexact.name()))
}

fn expanded_topic(plan: &Plan) -> Option<&str> {
    if let DoneWhen::Output { expanded, .. } = &plan.proof { expanded.as_deref() } else { None }
}

impl OutputChecks {
    fn new(processor: Arc<Processor>, run: &RunRecords) -> Self {
        let checked = run.with_run(|run| run.checked.clone()).unwrap_or_default();
        let drops = DropCheck { processor: processor.clone(), on_topic: None };
        Self { processor, checked, replayed: ReplayedByOthers::default(), drops, canary: Canary::default() }
    }

    /// What is queued comes before what was enriched, so that no event slips between the two.
    fn first_check(&mut self, run: &RunRecords, others: &mut OtherWriters, job: &Job) -> Result<()> {
        let (processor, has_partial) = (self.processor.clone(), expanded_topic(&run.plan).is_some());
        if let Some(why) = has_partial.then(|| processor.why_no_partial_pass(job)).transpose()?.flatten() {
            bail!("{why}; abort this run");
        }
        let read_to = others.read_to.insert(Ends::default());
        if run.plan.is_partial() {
            return Ok(());
        }
        let commits = processor.cluster.committed(&processor.group, &processor.raw)?;
        let queued = unconsumed(&processor.cluster, &processor.raw, &commits)?;
        read_to.set(&processor.raw, &queued.iter().map(|span| (span.partition, span.start)).collect());
        others.commits.set(&processor.raw, &commits);
        self.read_inputs(run, others, job)?;
        self.read_since_plan(run, &processor.enriched, false, job)?;
        if has_partial { self.read_since_plan(run, &processor.expanded, true, job) } else { Ok(()) }
    }

    fn read_inputs(&mut self, run: &RunRecords, others: &mut OtherWriters, job: &Job) -> Result<()> {
        others.read(run, job, |_, record| {
            read_event(record.body()).iter().for_each(|event| self.replayed.note(run, event, event.partial))
        })
    }

    fn read_since_plan(&mut self, run: &RunRecords, topic: &str, partial: bool, job: &Job) -> Result<()> {
        let cluster = &self.processor.cluster;
        // A backfill's later holders search all over again, in ClickHouse too.
        let is_excused = run.plan.backfill.is_some() || run.plan.includes(Reason::Unverified.name());
        let spans = if self.checked.has(topic) {
            let left = |span: Span| since_check(span, self.checked.at(topic, span.partition), is_excused);
            cluster.spans(topic)?.into_iter().map(left).collect::<Option<Vec<_>>>().with_context(|| {
                format!(
                    "{topic} no longer reaches back to the plan, so something else may have replayed these parks; abort this \
                     run, and plan anew"
                )
            })?
        } else {
            cluster.spans_since(topic, run.with_run(|run| run.planned_at)?)?
        };
        job.stage(format!("Checking {topic} for what was replayed since the plan"));
        self.processor.read(topic, &spans, job, |event, _| self.replayed.note(run, &event, partial))
    }

    /// Forgets the events that the run no longer has to send, and says whether that was all of them.
    fn is_clear(&mut self, run: &RunRecords) -> Result<bool> {
        let slots: Vec<_> = self.replayed.0.drain().map(|found| (found, run.slot_of(found.0))).collect();
        run.with_run(|run| {
            let is_to_go = |slot: u32| matches!(run.slots.state(slot), Some(Planned | InFlight));
            self.replayed.0.extend(slots.iter().filter(|(_, slot)| slot.is_some_and(is_to_go)).map(|(found, _)| found));
            self.replayed.0.is_empty()
        })
    }
}

impl RunChecks for OutputChecks {
    fn source(&self, run: &RunRecords, job: &Job) -> Result<Arc<dyn ReplaySource>> {
        self.processor.select_again(run, job)
    }

    fn recheck(
        &mut self,
        run: &RunRecords,
        others: &mut OtherWriters,
        items: &mut [SourceItem],
        job: &Job,
    ) -> Result<bool> {
        if others.read_to.is_none() {
            self.first_check(run, others, job).inspect_err(|_| others.read_to = None)?;
        }
        if !run.plan.is_partial() {
            self.read_inputs(run, others, job)?;
            run.with_run(|run| {
                withhold(items, "something else has replayed its event since the plan", |item| {
                    let unedited = item.slot.and_then(|slot| run.slots.get(slot)).map(|slot| slot.identity);
                    unedited.into_iter().chain([item.identity]).any(|event| self.replayed.has(event, item.partial))
                })
            })?;
        }
        Ok(run.plan.backfill.is_none() && self.is_clear(run)?)
    }

    fn read_output(&mut self, run: &RunRecords, topic: &str, record: &Record, take: &mut dyn FnMut(OutputRecord)) {
        if topic == run.plan.dlq.topic {
            let park = run.pipeline.format.park(record);
            return park.into_iter().for_each(|park| take(OutputRecord::EventParked(park.identity)));
        }
        let Some(event) = Fields::read(record.body()) else { return };
        let (identity, valueless) = (event.identity(), event.is_valueless() && may_lose_values(&run.plan));
        if expanded_topic(&run.plan) == Some(topic) {
            self.canary.see(&event.event());
            take(OutputRecord::Partial { identity, valueless });
        } else {
            take(OutputRecord::Full { identity, valueless });
        }
    }

    fn longest_call(&self) -> Option<Duration> {
        self.processor.clickhouse.is_some().then_some(super::clickhouse::TIMEOUT)
    }
}

impl ProcessorWorld for KafkaWorld<OutputChecks> {
    async fn make_harmless(&mut self, item: &mut SourceItem) -> Result<bool, SendError> {
        let Ok((_, record)) = &mut item.load else { return Ok(false) };
        let Some(value) = &mut Arc::make_mut(record).value else { return Ok(false) };
        let harmless = self.with_progress(|world, job| world.checks.processor.harmless(value, item.came_at, job))?;
        Ok(harmless.map(|harmless| *value = harmless).is_some())
    }

    async fn may_have_dropped(&mut self, silent: &[Arrival]) -> Result<HashSet<Identity>, SendError> {
        self.with_progress(|Self { checks, run, .. }, job| checks.drops.among(&run.records, silent, job))
    }

    async fn canary(&mut self, items: Option<&[SourceItem]>) {
        let Some(items) = items.filter(|_| self.run.records.plan.is_partial()) else {
            return self.checks.canary.report().into_iter().for_each(|report| self.run.hold.say(report));
        };
        let looked =
            self.with_progress(|Self { checks, .. }, job| checks.canary.look_back(&checks.processor, items, job));
        if let Err(error) = looked {
            self.run.hold.say(format!("The canary's old groups cannot be looked up: {error}"));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::replay::fixtures::identity;

    #[test]
    fn what_others_replayed_stops_a_record_unless_theirs_was_only_partial() {
        let replayed = ReplayedByOthers([(identity(1), false), (identity(2), true)].into());
        let stops = |event| [false, true].map(|partial| replayed.has(identity(event), partial));
        assert_eq!([1, 2, 3].map(stops), [[true, true], [false, true], [false, false]]);
    }

    #[test]
    fn an_output_must_reach_back_to_the_plan() {
        let span = Span { partition: 0, start: 5, end: 9 };
        let start = |checked, is_excused| Some(since_check(span, checked, is_excused)?.start);
        assert_eq!([start(7, false), start(4, true)], [Some(7), Some(5)]);
        assert_eq!([start(4, false), start(10, false)], [None, None]);
    }
}
