//! Dismissing parks that should never be replayed, and undoing that.

use std::collections::HashSet;
use std::sync::Arc;

use anyhow::{Context as _, ensure};

use super::ParkChoice;
use crate::pipeline::Pipeline;
use crate::record::text::plural;
use crate::replay::control::check_note;
use crate::replay::service::new_id;
use crate::replay::standings::dlq_of;
use crate::replay::{Candidate, Dismissal, Event, Listed, Omissions, Replays};
use crate::runtime::Task;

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
    pub caveats: Vec<String>,
    cluster: String,
    events: Arc<Vec<Listed>>,
}

impl DismissalPlan {
    pub fn headline(&self) -> String {
        let verb = if self.undo { "Restore" } else { "Dismiss" };
        match self.parks {
            0 => format!("Nothing to {} for {}", verb.to_lowercase(), self.pipeline.name),
            parks => format!("{verb} {} of {} on {}", plural(parks, "park"), self.pipeline.dlq_topic, self.cluster),
        }
    }
}

impl Replays {
    /// One plan for each pipeline that the subject reaches.
    pub fn propose_dismissal(&self, subject: ParkChoice, undo: bool) -> Task<Vec<DismissalPlan>> {
        self.task(move |replays, job| {
            let mut plans = Vec::new();
            for chosen in replays.choose(&subject, job)? {
                let (pipeline, mut left_out) = (replays.context.pipelines.get(chosen.pipeline), Omissions::default());
                let dlq = dlq_of(&replays.context, &pipeline);
                let events: Vec<Listed> = match undo {
                    false => replays
                        .candidates(chosen.pipeline, |entry| chosen.has(entry), &mut left_out)
                        .0
                        .into_iter()
                        .filter(|candidate| candidate.selected > 0)
                        .map(Candidate::into_dismissed)
                        .collect(),
                    true => replays.ledger.last_known(|ledger| {
                        replays.parks.read(|index| {
                            let dismissed = || {
                                index
                                    .of(chosen.pipeline)
                                    .entries()
                                    .filter(|entry| ledger.dismissal_of(&dlq, entry.position).is_some())
                            };
                            // Each group's or function's parks of an event are dismissed and restored by themselves.
                            let event = |entry| {
                                let key = index.of(chosen.pipeline).key(entry);
                                (key.identity, key.recipients)
                            };
                            let events: HashSet<_> = dismissed().filter(|entry| chosen.has(entry)).map(event).collect();
                            let parks = dismissed().filter(|entry| events.contains(&event(entry)));
                            parks
                                .map(|entry| Listed {
                                    identity: Some(entry.identity),
                                    parks: vec![entry.position],
                                    ..Listed::default()
                                })
                                .collect()
                        })
                    }),
                };
                plans.push(DismissalPlan {
                    cluster: replays.context.cluster(&pipeline.dlq_cluster)?.config.describe(),
                    parks: events.iter().map(|event| event.parks.len() as u64).sum(),
                    events: Arc::new(events),
                    selection: chosen.words,
                    caveats: chosen.caveats,
                    pipeline,
                    undo,
                    left_out,
                });
            }
            Ok(plans)
        })
    }

    /// A dismissal needs a note. Parks that a run has taken since the plan are left alone.
    pub fn dismiss(&self, plan: DismissalPlan, note: String) -> Task<Dismissal> {
        self.task(move |replays, job| {
            check_note(&note)?;
            ensure!(plan.undo || !note.trim().is_empty(), "a dismissal needs a note that says why");
            let (id, dlq, mut entries) =
                (new_id('d'), dlq_of(&replays.context, &plan.pipeline), Event::list(&plan.events));
            let parts = entries.len() as u32;
            entries.push(if plan.undo {
                Event::Restored { dlq, note, parts }
            } else {
                Event::Dismissed { dlq, note, parts }
            });
            replays.pen(&id, job)?.write(None, entries)?;
            replays
                .dismissals()
                .into_iter()
                .find(|dismissal| dismissal.id == id)
                .context("the ledger did not take the dismissal")
        })
    }

    /// Oldest first, by as much of the ledger as has been read.
    pub fn dismissals(&self) -> Vec<Dismissal> {
        self.ledger.last_known(|ledger| ledger.dismissals().to_vec())
    }
}
