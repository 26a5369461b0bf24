//! Finds records that reached a target after their run had ended, and reports them as doubled.
//!
//! A holder's machine can stand still, kernel and all, with a record on its way out. It is killed as it wakes, so it may
//! send that record and not live to say so. Whoever looks at the run afterwards therefore searches for it.

use crate::replay::{Ends, ReplayContext, Run, RunRecords};
use crate::runtime::prelude::*;

/// How many offsets of a target are searched after a run's last record.
const SEARCHED: i64 = 1_000_000;

/// How far each run's targets have been searched.
#[derive(Default)]
pub struct LateRecords(HashMap<String, Ends>);

impl LateRecords {
    /// Only a run that changed hands with a batch in flight can have late records.
    pub fn search(&mut self, replays: &ReplayContext, is_asked_for: impl Fn(&Run) -> bool, job: &Job) -> Result<()> {
        let runs: Vec<_> = replays.ledger.last_known(|ledger| {
            let wanted =
                ledger.runs().iter().filter(|run| run.contested.is_some() && run.is_over() && is_asked_for(run));
            wanted.map(|run| (run.id.clone(), run.plan.clone(), run.range.clone().unwrap_or_default())).collect()
        });
        for (id, plan, (mut run_end, sent_until)) in runs {
            let Some(pipeline) = replays.find_pipeline(&plan) else { continue };
            let run = RunRecords::new(replays, &id, &pipeline)?;
            run_end.raise_to(&sent_until);
            let from = self.0.get(&id).unwrap_or(&run_end).clone();
            let (mut until, mut origins, mut slots) = (from.clone(), Vec::new(), Vec::new());
            for topic in &plan.targets {
                let ends = run.target_cluster()?.ends(topic)?;
                for (partition, end) in &ends {
                    let furthest = run_end.at(topic, *partition) + SEARCHED / ends.len() as i64;
                    until.raise(topic, *partition, furthest.min(*end));
                }
            }
            if plan.targets.iter().any(|topic| !from.reaches(&until, topic)) {
                job.stage(format!("Checking {} for late records", plan.targets.join(", ")));
                run.read_targets(&from, &until, job, &mut |late| {
                    slots.extend(late.slot);
                    origins.push(late.origin);
                })?;
            }
            if !origins.is_empty() {
                replays.ledger.note_late_records(&id, origins, &slots);
            }
            self.0.insert(id, until);
        }
        Ok(())
    }
}
