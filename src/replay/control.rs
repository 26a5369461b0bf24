//! Starting a run, and steering anyone's.

use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};

use super::service::new_id;
use super::{Event, LedgerHealth, LedgerWriter, Proposal, Purpose, Replays};
use crate::kafka::{Fault, KafkaError};
use crate::runtime::{Job, Task};

/// The longest note, which keeps every entry small.
const MAX_NOTE: usize = 2000;

/// What an operator overrules on resuming a run.
#[derive(Clone, Copy, Debug, Default)]
pub struct Overruled {
    pub skip_canary: bool,
    /// The operator starts and stops the worker by hand.
    pub skip_hooks: bool,
    /// In place of the profile's.
    pub max_reparks: Option<u64>,
}

pub fn check_note(note: &str) -> Result<()> {
    ensure!(note.chars().count() <= MAX_NOTE, "a note has at most {MAX_NOTE} characters");
    Ok(())
}

impl Replays {
    /// Reads the ledger to its end, and refuses unless it can take a write.
    pub fn pen(&self, id: &str, job: &Job) -> Result<LedgerWriter> {
        ensure!(self.context.permit.is_some(), "read-only: nothing is written");
        self.ledger.sync(job)?;
        ensure!(
            self.ledger.health() != LedgerHealth::Missing,
            "the ledger does not exist; run `parkwatch init --create-topics`"
        );
        job.stage("Writing to the ledger");
        Ok(LedgerWriter::new(&self.context, &self.ledger, id))
    }

    /// Records the proposal as a run, and holds it. Gives the run's id.
    pub fn begin(&self, proposal: Proposal) -> Task<String> {
        self.task(move |replays, job| {
            let Proposal { plan, note, seen, events, picked, refusals, .. } = proposal;
            ensure!(refusals.is_empty(), "{}", refusals.join("; "));
            ensure!(plan.records > 0, "there is nothing to send");
            check_note(&note)?;
            let id = new_id('r');
            let mut pen = replays.pen(&id, job)?;
            let pipeline = plan.pipeline.clone();
            let lost = |why: &str| anyhow::anyhow!("nothing was sent for {pipeline}: {why}");
            replays.ledger.last_known(|ledger| ledger.check(&plan, &events, seen)).map_err(|why| lost(&why))?;
            let mut entries = Event::list(&std::sync::Arc::unwrap_or_clone(events));
            entries.push(Event::Planned { plan: Box::new(plan), note, parts: entries.len() as u32, seen });
            // An entry that comes twice counts once.
            replays.riding_out(|| {
                job.check()?;
                pen.write(None, entries.iter().cloned())
            })?;
            if let Some(why) = replays.ledger.last_known(|ledger| ledger.refusal(&id).map(String::from)) {
                return Err(lost(&why));
            }
            replays.hold(&id, Purpose::Run { skip_canary: false }, picked, Overruled::default())?;
            Ok(id)
        })
    }

    /// Tries again while Kafka cannot be reached, for as long as a run would.
    pub fn riding_out<T>(&self, mut attempt: impl FnMut() -> Result<T>) -> Result<T> {
        let started = Instant::now();
        loop {
            let result = attempt();
            let fault =
                result.as_ref().err().and_then(|error| error.downcast_ref::<KafkaError>()).map(|error| error.fault);
            let passes = fault == Some(Fault::Unreachable) && started.elapsed() < self.context.config.replay.ride_out;
            if !passes || !self.context.rest(Duration::from_millis(500)) {
                return result;
            }
        }
    }

    /// Starts to take a run over. Its hold says how that goes.
    pub fn resume(&self, id: &str, overruled: Overruled) -> Task<()> {
        let (id, skip_canary) = (id.to_owned(), overruled.skip_canary);
        self.task(move |replays, job| {
            replays.pen(&id, job)?;
            let may_skip = replays.with_run(&id, |run| run.canary.is_none() || run.canary_failed)?;
            ensure!(!skip_canary || may_skip, "the canary can be overruled only once its outcome is known");
            // Parks that came during the pause count towards the guard. The holder reports a topic that it cannot read.
            drop(replays.search_late_parks(Some(&id), job));
            replays.hold(&id, Purpose::Run { skip_canary }, None, overruled)
        })
    }

    /// A staged run is then held until its worker is stopped.
    pub fn pause(&self, id: &str, note: String) -> Task<()> {
        self.steer(id, note.clone(), Event::Paused { guard: None, why: note })
    }

    /// The run is then held until its batch in flight is settled.
    pub fn abort(&self, id: &str, note: String) -> Task<()> {
        self.steer(id, note.clone(), Event::Aborted { note })
    }

    /// 0 is no cap.
    pub fn set_rate(&self, id: &str, rate: u32) -> Task<()> {
        self.steer(id, String::new(), Event::Rate { rate })
    }

    fn steer(&self, id: &str, note: String, event: Event) -> Task<()> {
        let id = id.to_owned();
        self.task(move |replays, job| {
            check_note(&note)?;
            let mut pen = replays.pen(&id, job)?;
            let (finished, aborted, staged) =
                replays.with_run(&id, |run| (run.finished, run.aborted, run.plan.is_staged()))?;
            let settles = matches!(event, Event::Aborted { .. }) || (staged && matches!(event, Event::Paused { .. }));
            match event {
                _ if finished => bail!("the run {id} has finished"),
                Event::Aborted { .. } if aborted => {}
                _ if aborted => bail!("the run {id} was aborted"),
                event => pen.write(None, [event])?,
            }
            let at_rest = replays.with_run(&id, |run| {
                run.holder.is_none() && run.unsettled.is_empty() && !run.worker_started && !run.needs_audit()
            })?;
            if settles && !at_rest { replays.hold(&id, Purpose::Settle, None, Overruled::default()) } else { Ok(()) }
        })
    }
}
