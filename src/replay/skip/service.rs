//! The handle on skips: those in the ledger, and those that this process is working on.

use std::panic::{AssertUnwindSafe, catch_unwind};

use futures_util::FutureExt;

use super::kafka_world::KafkaSkipWorld;
use super::{SkipProposal, SkipResult, SkipSummary, carry_out};
use crate::pipeline::{Pipeline, Preset};
use crate::replay::context::{check_note, new_id};
use crate::replay::ledger::{Skip, SkipEvent};
use crate::replay::running::send_error;
use crate::replay::{Event, ReplayContext, SendError};
use crate::runtime::prelude::*;

/// A cheap handle.
#[derive(Clone, derive_more::Deref)]
pub struct Skips {
    #[deref]
    replays: ReplayContext,
    /// The profile's pipelines as they are written, whatever the flags choose or rename.
    pub(super) profile: Arc<[Arc<Pipeline>]>,
    /// The presets whose dead letters a vendor's own program reads.
    pub(super) vendors: Arc<[Preset]>,
    running: Arc<Mutex<Vec<RunningSkip>>>,
}

/// A skip that this process is working on. It goes on when this is dropped.
#[derive(Clone)]
pub struct RunningSkip {
    pub id: String,
    job: Job,
    result: Arc<Mutex<Option<SkipResult>>>,
    /// The longest that it can take to come to rest, once it is called off.
    patience: Duration,
}

impl RunningSkip {
    pub fn status(&self) -> String {
        self.job.progress().label
    }

    /// Gives the skip up, unless it has begun to park. A consumer that a hook has stopped is started again.
    pub fn call_off(&self) {
        self.job.cancel();
    }

    pub fn result(&self) -> Option<SkipResult> {
        self.result.lock().clone()
    }
}

impl Skips {
    pub fn new(replays: ReplayContext, profile: &[Arc<Pipeline>], vendors: Vec<Preset>) -> Self {
        Self { replays, profile: profile.into(), vendors: vendors.into(), running: Arc::default() }
    }

    pub(super) fn all(&self) -> Vec<Skip> {
        self.ledger.last_known(|ledger| ledger.skips.all().to_vec())
    }

    /// Oldest first, by as much of the ledger as has been read.
    pub fn list(&self) -> Vec<SkipSummary> {
        self.all().into_iter().map(SkipSummary::of).collect()
    }

    /// Those that are not over.
    pub fn unfinished(&self) -> Vec<SkipSummary> {
        self.ledger.last_known(|it| {
            it.skips.all().iter().filter(|skip| !skip.is_over()).cloned().map(SkipSummary::of).collect()
        })
    }

    /// Those that this process is working on.
    pub fn running(&self) -> Vec<RunningSkip> {
        self.running.lock().iter().filter(|skip| skip.result.lock().is_none()).cloned().collect()
    }

    /// Records a confirmed plan and carries it out, or finishes the skip that it names.
    pub fn begin(&self, plan: SkipProposal, note: String) -> RunningSkip {
        let hooks: Duration = plan.hooks.iter().flatten().map(|hook| hook.timeout).sum();
        let running = RunningSkip {
            id: plan.unfinished.clone().unwrap_or_else(|| new_id('s')),
            job: Job::default(),
            result: Arc::default(),
            patience: self.settings.lease.max(Duration::from_secs(10)) + self.settings.still_for + hooks,
        };
        *self.running.lock() = self.running().into_iter().chain([running.clone()]).collect();
        let (skips, RunningSkip { id, job, result, .. }) = (self.clone(), running.clone());
        self.context.spawn("skip", move |_| {
            let mut notes = Vec::new();
            let work = AssertUnwindSafe(|| skips.work(&id, plan, note, &job, &mut notes));
            let broken = |_| Err(SendError::Lasting("the skip's thread failed".into()));
            let error = catch_unwind(work).unwrap_or_else(broken).err();
            let skip = skips.ledger.last_known(|ledger| ledger.skips.get(&id).cloned()).map(SkipSummary::of);
            *result.lock() = Some(SkipResult { skip, error, notes });
        });
        running
    }

    fn work(
        &self,
        id: &str,
        plan: SkipProposal,
        note: String,
        job: &Job,
        notes: &mut Vec<String>,
    ) -> Result<(), SendError> {
        let permit = self.context.permit.clone().ok_or(SendError::Lasting("parkwatch is read-only".into()))?;
        if !plan.refusals.is_empty() {
            return Err(SendError::Lasting(plan.refusals.join("; ")));
        }
        check_note(&note).map_err(send_error)?;
        let mut writer = self.ledger_writer(id, job).map_err(send_error)?;
        if plan.unfinished.is_none() {
            let (intent, seen) = (Box::new(plan.intent.clone()), plan.seen);
            self.ledger.last_known(|ledger| ledger.skips.check(&intent, seen)).map_err(SendError::Lasting)?;
            // An entry that comes twice counts once.
            let planned = Event::Skip(SkipEvent::Planned { intent, note, seen });
            let write = || {
                job.check()?;
                writer.write(None, [planned.clone()])
            };
            self.retrying(write).map_err(send_error)?;
            self.ledger
                .last_known(|it| it.skips.refusal(id).map_or(Ok(()), |why| Err(SendError::Lasting(why.into()))))?;
        }
        let (replays, id, job, wait) = (self.replays.clone(), id.to_owned(), job.clone(), plan.wait);
        let mut world = KafkaSkipWorld { replays, permit, id, plan, writer, job, notes: Vec::new(), ready: None };
        // Every call of this world blocks, so the future is ready at its first poll.
        let result = carry_out(&mut world, &self.settings, wait, fastrand::u64(..)).now_or_never();
        notes.append(&mut world.notes);
        result.unwrap_or_else(|| unreachable!("this world never yields"))
    }

    /// Calls off this process's skips, and waits for them to come to rest, for no longer than that can take.
    pub fn leave(&self) {
        let (running, started) = (self.running(), Instant::now());
        running.iter().for_each(RunningSkip::call_off);
        while running.iter().any(|skip| skip.result.lock().is_none() && started.elapsed() < skip.patience) {
            std::thread::sleep(Duration::from_millis(10));
        }
    }
}
