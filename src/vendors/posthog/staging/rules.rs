//! The replay worker of a staged run: starting it, watching what it reads, and stopping it.

use std::time::Duration;

use crate::record::text::plural;
use crate::replay::sender::Holder;
use crate::replay::sender::guards::{self, GuardPause, span};
use crate::replay::{Event, Guard, HookKind, RecordState, SendError, WorkerStatus, World};

const LOOK_EVERY: Duration = Duration::from_millis(500);
/// How long to wait for a started worker to show its assignment, before anything is staged for it.
const JOIN_WAIT: Duration = Duration::from_secs(5);

pub struct WorkerWatch {
    /// Whether this hold has started the worker, or told the operator to.
    asked: bool,
    by_hook: bool,
    /// Whether the worker may be running on this run's account.
    to_stop: bool,
    seen: bool,
    looked: Option<Duration>,
}

impl WorkerWatch {
    pub fn new(to_stop: bool) -> Self {
        Self { asked: false, by_hook: false, to_stop, seen: false, looked: None }
    }
}

impl<W: World> Holder<'_, W> {
    /// Starts the worker before anything is staged: a hook that fails, or a worker on the wrong topic, then costs nothing.
    pub async fn tend_worker(&mut self) -> Result<(), SendError> {
        let has_work = self.run(|run| run.counts.of(&[RecordState::Planned, RecordState::Sent]) > 0)?;
        if !self.plan.is_staged() || self.worker.asked || !has_work {
            return Ok(());
        }
        if let Some(why) = self.world.worker_would_repeat().await? {
            self.trip = Some(guards::fault(&why));
            return Ok(());
        }
        (self.worker.asked, self.worker.to_stop) = (true, true);
        self.worker.by_hook = self.run_hook(HookKind::Start).await?;
        let started = self.world.now();
        while self.worker.by_hook
            && self.trip.is_none()
            && self.world.now() - started < JOIN_WAIT
            && !self.world.is_leaving()
        {
            let worker = self.world.worker().await;
            if worker.on_dead_letters || worker.on_staging != Some(false) {
                break;
            }
            self.world.sleep(LOOK_EVERY / 2).await;
        }
        self.tracker.forgive_stalls(self.world.now());
        Ok(())
    }

    pub async fn stop_worker(&mut self) -> Result<(), SendError> {
        if std::mem::take(&mut self.worker.to_stop) {
            self.run_hook(HookKind::Stop).await?;
            let WorkerStatus { on_dead_letters, passed, .. } = self.world.worker().await;
            if on_dead_letters {
                self.record(Event::WorkerPassed { passed }).await?;
            }
        }
        Ok(())
    }

    /// False if there is no such hook.
    async fn run_hook(&mut self, hook: HookKind) -> Result<bool, SendError> {
        let Some((ok, status)) = self.world.hook(hook).await else { return Ok(false) };
        // An earlier guard's reason stays: it says what has happened to the records.
        if !ok && self.run(|run| run.pause.as_ref().is_none_or(|pause| pause.guard.is_none()))? {
            let why = format!(
                "the {hook} hook failed: {status}. Mend it and resume, or overrule this (--skip-hooks) and do its work by hand"
            );
            self.trip = Some(GuardPause { guard: Guard::Hook, why });
        }
        self.record(Event::Hook { hook, ok, status }).await?;
        Ok(true)
    }

    pub async fn check_worker(&mut self) -> Option<GuardPause> {
        let (now, group, dlq) = (self.world.now(), self.plan.group.clone(), self.plan.dlq.topic.clone());
        if self.worker.looked.is_none_or(|at| now - at >= LOOK_EVERY) {
            self.worker.looked = Some(now);
            let worker = self.world.worker().await;
            if worker.on_dead_letters {
                let why = format!(
                    "the worker {group} reads the dead-letter topic {dlq}, and so delivers every park on it, unsafe ones too. \
                     Stop it now. Whatever is staged may already have been delivered from there. Set CDP_DLQ_REPLAY_TOPIC to {} \
                     before it starts again",
                    self.plan.targets.join(", ")
                );
                return Some(GuardPause { guard: Guard::WrongTopic, why });
            }
            if worker.on_staging == Some(true) && !std::mem::replace(&mut self.worker.seen, true) {
                self.tracker.forgive_stalls(self.world.now());
            }
        }
        let alive = self.worker.seen || self.tracker.consumer_moved();
        let limit = if alive { self.tracker.consumer.patience(self.settings, now) } else { self.settings.worker_wait };
        let stalled = self.tracker.stalled_for(0, self.world.now());
        self.world.status((!stalled.is_zero()).then(|| format!("Waiting for the worker {group} to commit")));
        if stalled <= limit {
            return None;
        }
        let staged = plural(self.tracker.unconsumed(0) as u64, "staged record");
        Some(if alive || self.worker.by_hook {
            let stuck = self.world.describe_stuck().await;
            let why =
                format!("the worker {group} is stuck: no commit for {}, with {staged} waiting. {stuck}", span(limit));
            GuardPause { guard: Guard::WorkerStuck, why }
        } else {
            let why = format!(
                "the worker {group} has not started within {}, with {staged} waiting. Start it, then resume",
                span(limit)
            );
            GuardPause { guard: Guard::NoWorker, why }
        })
    }
}
