//! Finds records that reached a target after their run had ended, and reports them as doubled.
//!
//! A holder's machine can stand still, kernel and all, with a record on its way out. It is killed as it wakes, so it may
//! send that record and not live to say so. Whoever looks at the run afterwards therefore searches for it.

use anyhow::Result;

use super::RecordState::Planned;
use super::{Ends, Replays, Run, RunRecords};
use crate::kafka::Reader;
use crate::record::Millis;
use crate::runtime::{Job, now};

/// For how long after its last step a run is searched without being asked for by its id.
const RECENT: Millis = 3_600_000;
/// How many offsets of a target are searched after a run's last record.
const SEARCHED: i64 = 1_000_000;

fn is_recent(run: &Run) -> bool {
    run.trail.last().is_some_and(|step| now() - step.at < RECENT)
}

impl Replays {
    /// Searches for one run, or for all recent ones.
    pub fn search_late_records(&self, only: Option<&str>, job: &Job) -> Result<()> {
        self.search_runs(|run| only.map_or(is_recent(run), |id| id == run.id), job)
    }

    /// An aborted run gives its unsent parks back, and a plan must not take one that arrived after all.
    pub fn search_aborted_runs(&self, job: &Job) -> Result<()> {
        self.search_runs(|run| run.aborted && run.sent_slots().iter().any(|slot| slot.state == Planned), job)
    }

    /// Only a run that changed hands with a batch in flight can have late records.
    fn search_runs(&self, is_asked_for: impl Fn(&Run) -> bool, job: &Job) -> Result<()> {
        let is_wanted = |run: &&Run| run.contested.is_some() && run.is_over() && is_asked_for(run);
        let runs: Vec<_> = self.ledger.last_known(|ledger| {
            let wanted = ledger.runs().iter().filter(is_wanted);
            wanted.map(|run| (run.id.clone(), run.plan.clone(), run.range.clone().unwrap_or_default())).collect()
        });
        for (id, plan, (mut run_end, sent_until)) in runs {
            let Some(number) = self.find_pipeline(&plan) else { continue };
            let pipeline = &self.context.pipelines.get(number);
            let (cluster, records) = (self.target_cluster(pipeline)?, RunRecords::new(self, &id, pipeline, &plan));
            run_end.raise_to(&sent_until);
            let from = self.searched_to.lock().get(&id).cloned().unwrap_or_else(|| run_end.clone());
            let (mut until, mut origins, mut slots) = (Ends::default(), Vec::new(), Vec::new());
            for topic in &plan.targets {
                let ends = cluster.ends(topic)?;
                for (partition, end) in &ends {
                    let furthest = run_end.at(topic, *partition) + SEARCHED / ends.len() as i64;
                    until.raise(topic, *partition, furthest.min(*end));
                }
                if !from.reaches(&until, topic) {
                    job.stage(format!("Checking {topic} for late records"));
                    records.read_target(
                        &mut Reader::uncommitted(cluster, topic)?,
                        (&from, &until),
                        job,
                        &mut |late| {
                            slots.extend(late.slot);
                            origins.push(late.origin);
                        },
                    )?;
                }
            }
            until.raise_to(&from);
            self.searched_to.lock().insert(id.clone(), until);
            if !origins.is_empty() {
                self.ledger.note_late_records(&id, origins, &slots);
            }
        }
        Ok(())
    }
}
