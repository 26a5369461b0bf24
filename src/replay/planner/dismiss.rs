//! Dismissing parks that should never be replayed, and undoing that.

use super::propose::{Chosen, ParkChoice};
use super::readiness::ledger_problems;
use crate::parks::ParkEntry;
use crate::pipeline::Pipeline;
use crate::replay::context::{check_note, new_id};
use crate::replay::plan::{Candidate, Omissions, PlanLine, PlanLineKind, PlanSheet, SheetPart, name_topics};
use crate::replay::{Dismissal, Event, LedgerHealth, Listed, Replays};
use crate::runtime::prelude::*;

/// The exact parks that a confirmation covers.
#[derive(Clone, Debug)]
pub struct DismissalPlan {
    pub pipeline: Arc<Pipeline>,
    /// Whether it makes dismissed parks wait again.
    pub undo: bool,
    pub selection: String,
    /// With the other parks of the same events.
    pub parks: u64,
    /// Selected parks that it does not touch.
    pub left_out: Omissions,
    /// How many of those the filter could not judge, since they could not be decoded.
    pub undecodable: u64,
    caveats: Vec<PlanLine>,
    refusals: Vec<String>,
    cluster: String,
    events: Arc<Vec<Listed>>,
}

impl DismissalPlan {
    /// All that one yes covers.
    pub fn sheet(plans: &[Self]) -> PlanSheet {
        let (working, undo) = (|| plans.iter().filter(|plan| plan.parks > 0), plans.iter().any(|plan| plan.undo));
        let (verb, parks) = (if undo { "Restore" } else { "Dismiss" }, working().map(|plan| plan.parks).sum());
        let topics = name_topics(working().map(|plan| &plan.pipeline.dlq_topic), "dead-letter topic");
        let clusters = working().map(|plan| &plan.cluster).unique().join(" and ");
        let headline = match parks {
            0 => format!("Nothing to {}", verb.to_lowercase()),
            parks => format!("{verb} {} of {topics} on {clusters}", plural(parks, "park")),
        };
        let part = |plan: &Self| SheetPart {
            name: plan.pipeline.dlq_topic.clone(),
            cells: vec![count(plan.parks), plan.pipeline.dlq_topic.clone(), count(plan.left_out.total())],
            has_work: plan.parks > 0,
            lines: plan.lines(),
        };
        let says_something = |plan: &&Self| plan.parks + plan.left_out.total() > 0 || !plan.caveats.is_empty();
        let mut sheet = match &plans.iter().filter(says_something).collect_vec()[..] {
            [] => PlanSheet::new(&headline, false, plans.first().map(Self::lines).unwrap_or_default()),
            [plan] => PlanSheet::new(&headline, parks > 0, plan.lines()),
            all => PlanSheet::of_several(
                &headline,
                &[">PARKS", "TOPIC", ">LEFT OUT"],
                all.iter().copied().map(part).collect(),
            ),
        };
        let effect = match undo {
            true => "they wait for a replay again",
            false => "they stay on the topic, but no replay will send them. This can be undone",
        };
        sheet.lines.extend((parks > 0).then(|| PlanLineKind::Routine.line("Effect", effect)));
        sheet
    }

    fn lines(&self) -> Vec<PlanLine> {
        let mut lines = vec![PlanLineKind::Routine.line("Selection", &self.selection)];
        lines.extend(self.refusals.iter().filter(|_| self.parks > 0).map(PlanLine::refusal));
        lines.into_iter().chain(self.left_out.lines()).chain(self.caveats.clone()).collect()
    }
}

impl Replays {
    /// One plan for each pipeline that the choice reaches.
    pub fn propose_dismissal(&self, choice: ParkChoice, undo: bool) -> Task<Vec<DismissalPlan>> {
        self.task(move |replays, job| {
            let mut plans = Vec::new();
            for chosen in replays.choose(&choice, job)? {
                let has_ledger = replays.ledger.health() != LedgerHealth::Missing;
                let (pipeline, mut left_out) = (chosen.pipeline.clone(), chosen.omissions());
                let events: Vec<Listed> = if undo {
                    replays.dismissed_among(&chosen)
                } else {
                    let (candidates, _) = replays.candidates(&pipeline, |entry| chosen.has(entry), &mut left_out);
                    candidates.into_iter().filter(|it| it.selected > 0).map(Candidate::into_dismissed).collect()
                };
                plans.push(DismissalPlan {
                    cluster: replays.context.cluster(&pipeline.dlq_cluster)?.config.describe(),
                    parks: events.iter().map(|event| event.parks.len() as u64).sum(),
                    events: Arc::new(events),
                    undecodable: chosen.undecodable,
                    selection: chosen.words,
                    caveats: chosen.caveats,
                    refusals: if has_ledger { Vec::new() } else { ledger_problems(replays)? },
                    pipeline,
                    undo,
                    left_out,
                });
            }
            Ok(plans)
        })
    }

    /// The chosen parks that are dismissed, with the other dismissed parks of their events and recipients.
    fn dismissed_among(&self, chosen: &Chosen) -> Vec<Listed> {
        let dlq = self.dlq(&chosen.pipeline);
        self.ledger.last_known(|ledger| {
            self.parks.read(|index| {
                let indexed = index.of(chosen.pipeline.id);
                let dismissed =
                    || indexed.entries().filter(|entry| ledger.dismissal_of(&dlq, entry.position).is_some());
                let event = |entry: &ParkEntry| (entry.identity, indexed.key(entry).recipients);
                let events: HashSet<_> = dismissed().filter(|entry| chosen.has(entry)).map(event).collect();
                let listed = |entry: &ParkEntry| Listed {
                    identity: Some(entry.identity),
                    parks: vec![entry.position],
                    ..Listed::default()
                };
                dismissed().filter(|entry| events.contains(&event(entry))).map(listed).collect()
            })
        })
    }

    /// A dismissal needs a note. Parks that a run has taken since the plan are left alone.
    pub fn dismiss(&self, plan: DismissalPlan, note: String) -> Task<Dismissal> {
        self.task(move |replays, job| {
            check_note(&note)?;
            ensure!(plan.undo || !note.trim().is_empty(), "a dismissal needs a note that says why");
            let (id, dlq) = (new_id('d'), replays.dlq(&plan.pipeline));
            let entries = Event::list_before(&plan.events, |parts| match plan.undo {
                true => Event::Restored { dlq, note, parts },
                false => Event::Dismissed { dlq, note, parts },
            });
            replays.ledger_writer(&id, job)?.write(None, entries)?;
            replays.dismissals().into_iter().find(|it| it.id == id).context("the ledger did not take the dismissal")
        })
    }

    /// Oldest first, by as much of the ledger as has been read.
    pub fn dismissals(&self) -> Vec<Dismissal> {
        self.ledger.last_known(|ledger| ledger.dismissals().to_vec())
    }
}
