//! The entries about what people did, from the ledger: replays, skips and dismissals.

use super::entry::{EntrySubject, IncidentEntry, TimelineKind};
use super::narrowing::Narrowing;
use super::sentence::{Sentence, quote, say};
use crate::edit::EditSpec;
use crate::pipeline::Pipeline;
use crate::replay::skip::SkipSummary;
use crate::replay::{Dismissal, Ledger, Run, RunState, RunSummary, TrailStep};
use crate::runtime::prelude::*;

const MOST_ENTRIES: usize = 200;

enum LedgerStep<'a> {
    OfRun(&'a Run, &'a TrailStep),
    Skip(usize),
    Dismissal(&'a Dismissal),
}

/// The latest entries, and how many came before them. With `only`, those of other pipelines are left out.
///
/// A run or a skip that is not over is the next operator's to finish, so its plan is there however old it is.
pub(super) fn ledger_entries(
    ledger: &Ledger,
    only: Option<&[Arc<Pipeline>]>,
    narrowing: &Narrowing,
    (from, now): (Millis, Millis),
) -> (Vec<IncidentEntry>, u64) {
    let is_wanted = |topic: &str| {
        narrowing.keeps_actions_on(topic)
            && only.is_none_or(|only| only.iter().any(|pipeline| pipeline.dlq_topic == topic))
    };
    let is_recent = |trail: &[TrailStep]| trail.iter().any(|step| step.at >= from);
    let mut steps = Vec::new();
    let runs = ledger.runs().iter().filter(|run| !run.is_over() || is_recent(&run.trail));
    for run in runs.filter(|run| is_wanted(&run.plan.dlq.topic)) {
        let told = run.trail.iter().filter(|step| is_told(step) && (step.at >= from || step.offset == run.offset));
        steps.extend(told.map(|step| (step.offset, LedgerStep::OfRun(run, step))));
    }
    for (number, skip) in ledger.skips.all().iter().enumerate() {
        let is_its_consumer = |pipeline: &Arc<Pipeline>| {
            pipeline.group.as_ref() == Some(&skip.intent.group) && narrowing.keeps_actions_on(&pipeline.dlq_topic)
        };
        let is_wanted = is_wanted(&skip.intent.dlq.topic) || only.is_some_and(|it| it.iter().any(is_its_consumer));
        if is_wanted && (!skip.is_over() || is_recent(&skip.trail)) {
            steps.extend(skip.trail.first().map(|step| (step.offset, LedgerStep::Skip(number))));
        }
    }
    let dismissals = ledger.dismissals().iter().filter(|it| it.at >= from && is_wanted(&it.dlq.topic));
    steps.extend(dismissals.map(|dismissal| (dismissal.offset, LedgerStep::Dismissal(dismissal))));
    steps.sort_by_key(|(offset, _)| *offset);
    let earlier = steps.len().saturating_sub(MOST_ENTRIES);
    let mut summaries = HashMap::new();
    let entry = |(_, step): &(i64, LedgerStep)| match *step {
        LedgerStep::OfRun(run, step) => {
            run_entry(run, summaries.entry(run.offset).or_insert_with(|| RunSummary::of(run, now)), step)
        }
        LedgerStep::Skip(number) => skip_entry(SkipSummary::of(ledger.skips.all()[number].clone())),
        LedgerStep::Dismissal(dismissal) => dismissal_entry(dismissal),
    };
    (steps[earlier..].iter().map(entry).collect(), earlier as u64)
}

/// `replay show` has the other steps, such as claims, hooks and changes of rate.
fn is_told(step: &TrailStep) -> bool {
    match step.action {
        "claimed" => !step.detail.is_empty(),
        action => matches!(action, "planned" | "paused" | "resumed" | "aborted" | "finished" | "late" | "doubled"),
    }
}

/// They name other groups, if the run sent their parks too.
fn figures(run: &RunSummary) -> Sentence {
    if run.other_groups.is_empty() { say(run.figures()) } else { quote(run.figures()) }.say(".")
}

/// A run as it stands now, in one line.
pub(super) fn run_outcome(run: &RunSummary) -> Sentence {
    let route = quote(&run.id).say(", from ").quote(&run.dlq_topic).say(" to ").quote(run.targets.join(", "));
    let edited = if run.edit.is_some() { ", with an edit" } else { "" };
    route.say(format!("{edited}, is {}. ", run.state.label())).then(figures(run))
}

fn run_entry(run: &Run, summary: &RunSummary, step: &TrailStep) -> IncidentEntry {
    let name = || quote(&run.id).say(" of ").quote(&summary.pipeline);
    let entry = |kind, sentence| {
        let subject = EntrySubject::Run(Box::new(summary.clone()));
        IncidentEntry::new(format!("ledger {}", step.offset), step.at, kind, sentence, subject)
    };
    let by_person = |kind, rest: Sentence, note: &str| {
        entry(kind, name().say(", by ").quote(&step.by).then(rest)).done_by(&step.by, note)
    };
    let by_guard = || name().say(", by a guard: ").quote(&step.detail).say(".");
    let outcome = || say(" ").then(figures(summary));
    match step.action {
        "planned" => by_person(TimelineKind::ReplayPlanned, plan(summary), &run.note),
        "paused" if run.guard_pauses.contains(&step.offset) => entry(TimelineKind::ReplayPaused, by_guard()),
        "paused" => by_person(TimelineKind::ReplayPaused, say("."), &step.detail),
        "resumed" if step.detail.is_empty() => by_person(TimelineKind::ReplayResumed, say("."), ""),
        "resumed" => by_person(TimelineKind::ReplayResumed, say(format!(", {}.", step.detail)), ""),
        "claimed" => by_person(TimelineKind::ReplayTakenOver, say(": ").quote(&step.detail).say("."), ""),
        "aborted" if run.ended_by_guard.is_some() => entry(TimelineKind::ReplayAborted, by_guard().then(outcome())),
        "aborted" => by_person(TimelineKind::ReplayAborted, say(".").then(outcome()), &step.detail),
        "finished" if summary.state == RunState::Done => {
            entry(TimelineKind::ReplayDone, name().say(".").then(outcome()))
        }
        "finished" => entry(TimelineKind::ReplayIncomplete, name().say(".").then(outcome())),
        _ => entry(TimelineKind::ReplayTrouble, name().say(format!(": {}.", step.detail))),
    }
}

fn plan(run: &RunSummary) -> Sentence {
    let (records, edit) = (plural(run.planned, "record"), run.edit.as_ref().map(EditSpec::describe));
    let kind = match run.kind {
        kind if run.backfill => format!(", as a {kind}"),
        _ if run.is_copy() => ", as copies".into(),
        _ => String::new(),
    };
    let plan = say(format!(": {records} to ")).quote(run.targets.join(", ")).say(kind);
    let plan = plan.quote_after(". Selection: ", &run.selection).quote_after(". Edit: ", &edit.unwrap_or_default());
    match run.state {
        RunState::Done | RunState::Incomplete | RunState::Aborted => plan.say("."),
        state => plan.say(format!(". It is {} now. ", state.label())).then(figures(run)),
    }
}

fn skip_entry(skip: SkipSummary) -> IncidentEntry {
    let sentence = quote(skip.record()).say(" for ").quote(&skip.group).say(", by ").quote(&skip.by);
    let why = skip.why.as_deref().filter(|_| !skip.is_done()).unwrap_or_default();
    let sentence = sentence.say(format!(": {}", skip.state_label())).quote_after(", ", why);
    let sentence = sentence.quote_after(". Parked at ", skip.park.as_deref().unwrap_or_default()).say(".");
    let (id, at, by, note) = (skip.id.clone(), skip.at, skip.by.clone(), skip.note.clone());
    IncidentEntry::new(id, at, TimelineKind::Skip, sentence, EntrySubject::Skip(Box::new(skip))).done_by(&by, &note)
}

fn dismissal_entry(dismissal: &Dismissal) -> IncidentEntry {
    let Dismissal { id, undo, at, by, dlq, note, .. } = dismissal;
    let kind = if *undo { TimelineKind::DismissalUndone } else { TimelineKind::Dismissal };
    let sentence = say(dismissal.headline()).say(" of ").quote(&dlq.topic).say(", by ").quote(by).say(".");
    IncidentEntry::new(id.clone(), *at, kind, sentence, EntrySubject::Dismissal(Box::new(dismissal.clone())))
        .done_by(by, note)
}
