//! The replay worker of a staged run: starting it, watching what it reads, and stopping it.

use crate::kafka::Offsets;
use crate::replay::ledger::dense;
use crate::replay::sender::guards::{self, GuardPause, pause, span};
use crate::replay::sender::{Circumstances, Evidence, Holder, NOT_SETTLED, RecordVerdict, RunRules};
use crate::replay::{Event, Guard, HookKind, Plan, RecordState, Run, RunState, SendError, World};
use crate::runtime::prelude::*;

const LOOK_EVERY: Duration = Duration::from_millis(500);
/// How long to wait for a started worker to show its assignment, before anything is staged for it.
const JOIN_WAIT: Duration = Duration::from_secs(5);

/// What a replay worker is doing.
#[derive(Clone, Debug, Default)]
pub struct WorkerStatus {
    /// Whether it is assigned the staging topic. `None` where the cluster will not say.
    pub on_staging: Option<bool>,
    /// Whether it is assigned the dead-letter topic, or has committed there since this process took the run.
    pub on_dead_letters: bool,
    /// Its commits on the dead-letter topic.
    pub passed: Vec<i64>,
}

impl WorkerStatus {
    /// `commits` are those on the dead-letter topic when the run was taken, and now.
    pub fn new(
        [staging, dlq]: [&String; 2],
        assigned: Option<BTreeSet<String>>,
        commits: Option<(&Offsets, &Offsets)>,
    ) -> Self {
        let has_moved = |(then, now): (&Offsets, &Offsets)| now.iter().any(|(id, at)| at > then.get(id).unwrap_or(&0));
        Self {
            passed: commits.map(|(_, now)| dense(now)).unwrap_or_default(),
            on_dead_letters: commits.is_some_and(has_moved) || assigned.iter().flatten().contains(dlq),
            on_staging: assigned.map(|topics| topics.contains(staging)),
        }
    }
}

/// Why the worker, with the topics that it is `assigned`, cannot serve a plan now.
pub fn why_busy(plan: &Plan, assigned: &BTreeSet<String>, runs: &[Run], now: Millis) -> Vec<String> {
    let (group, dlq) = (&plan.group, &plan.dlq.topic);
    let reading =
        format!("the worker {group} is reading {dlq} now, and will deliver these parks itself; stop it first");
    let rival = runs.iter().find(|run| run.plan.shares_targets(plan) && RunState::of(run, now) == RunState::Running);
    let used =
        rival.map(|run| format!("the run {} of {} is using the worker; wait for it, or pause it", run.id, run.by));
    assigned.contains(dlq).then_some(reading).into_iter().chain(used).collect()
}

/// What these rules need of the outside, besides what every holder does.
#[allow(async_fn_in_trait)]
pub trait WorkerWorld: World {
    /// Whether the hook succeeded, and its status. `None` without a hook, when the operator is shown the steps.
    async fn hook(&mut self, hook: HookKind) -> Option<(bool, String)>;

    async fn worker(&mut self) -> WorkerStatus;

    /// Why the worker must not be started, if it would deliver again what the ledger has as consumed.
    async fn worker_would_repeat(&mut self) -> Result<Option<String>, SendError>;

    /// Which record the worker is stuck on, and what skipping it would cost.
    async fn describe_stuck(&mut self) -> String;
}

pub struct StagingRules {
    /// Whether this hold has started the worker, or told the operator to.
    asked: bool,
    by_hook: bool,
    /// Whether the worker may be running on this run's account.
    to_stop: bool,
    seen: bool,
    looked: Option<Duration>,
}

impl<W: WorkerWorld> RunRules<W> for StagingRules {
    /// A staged record cannot be called back, so few are staged at a time.
    const ONE_BATCH_OF: Option<usize> = Some(500);

    fn new(run: &Run, took_over: bool) -> Self {
        Self { asked: false, by_hook: false, to_stop: run.worker_started || took_over, seen: false, looked: None }
    }

    /// There are no outputs to judge by.
    fn verdict(_: &Plan, _: &Evidence, _: Circumstances) -> RecordVerdict {
        (RecordState::Unknown, Some(NOT_SETTLED))
    }

    /// Starts the worker before anything is staged: a hook that fails, or a worker on the wrong topic, then costs nothing.
    async fn before_sending(holder: &mut Holder<'_, W, Self>) -> Result<(), SendError> {
        let has_work = holder.run(|run| run.counts.of(&[RecordState::Planned, RecordState::Sent]) > 0)?;
        if holder.rules.asked || !has_work {
            return Ok(());
        }
        if let Some(why) = holder.world.worker_would_repeat().await? {
            holder.pause_due = Some(guards::fault(&why));
            return Ok(());
        }
        (holder.rules.asked, holder.rules.to_stop) = (true, true);
        holder.rules.by_hook = run_hook(holder, HookKind::Start).await?;
        let started = holder.world.now();
        while holder.rules.by_hook
            && holder.pause_due.is_none()
            && holder.world.now() - started < JOIN_WAIT
            && !holder.world.is_leaving()
        {
            let worker = holder.world.worker().await;
            if worker.on_dead_letters || worker.on_staging != Some(false) {
                break;
            }
            holder.world.sleep(LOOK_EVERY / 2).await;
        }
        holder.tracker.forgive_stalls(holder.world.now());
        Ok(())
    }

    async fn before_release(holder: &mut Holder<'_, W, Self>) -> Result<(), SendError> {
        if std::mem::take(&mut holder.rules.to_stop) {
            run_hook(holder, HookKind::Stop).await?;
            let WorkerStatus { on_dead_letters, passed, .. } = holder.world.worker().await;
            if on_dead_letters {
                holder.record(Event::WorkerPassed { passed }).await?;
            }
        }
        Ok(())
    }

    async fn check_consumer(holder: &mut Holder<'_, W, Self>) -> Result<Option<GuardPause>, SendError> {
        let (now, group, dlq) = (holder.world.now(), holder.plan.group.clone(), holder.plan.dlq.topic.clone());
        if holder.rules.looked.is_none_or(|at| now - at >= LOOK_EVERY) {
            holder.rules.looked = Some(now);
            let worker = holder.world.worker().await;
            if worker.on_dead_letters {
                let why = format!(
                    "the worker {group} reads the dead-letter topic {dlq}, and so delivers every park on it, unsafe ones too. \
                     Stop it now. Whatever is staged may already have been delivered from there. Set CDP_DLQ_REPLAY_TOPIC to {} \
                     before it starts again",
                    holder.plan.targets.join(", ")
                );
                return Ok(pause(Guard::WrongTopic, why));
            }
            if worker.on_staging == Some(true) && !std::mem::replace(&mut holder.rules.seen, true) {
                holder.tracker.forgive_stalls(holder.world.now());
            }
        }
        let alive = holder.rules.seen || holder.tracker.consumer_moved();
        let limit =
            if alive { holder.tracker.consumer.patience(holder.settings, now) } else { holder.settings.worker_wait };
        let stalled = holder.tracker.stalled_for(0, holder.world.now());
        holder.world.status((!stalled.is_zero()).then(|| format!("Waiting for the worker {group} to commit")));
        if stalled <= limit {
            return Ok(None);
        }
        let staged = plural(holder.tracker.unconsumed(0) as u64, "staged record");
        Ok(if alive || holder.rules.by_hook {
            let stuck = holder.world.describe_stuck().await;
            let why =
                format!("the worker {group} is stuck: no commit for {}, with {staged} waiting. {stuck}", span(limit));
            pause(Guard::WorkerStuck, why)
        } else {
            let why = format!(
                "the worker {group} has not started within {}, with {staged} waiting. Resume the run, and then start the worker",
                span(limit)
            );
            pause(Guard::NoWorker, why)
        })
    }
}

/// False if there is no such hook.
async fn run_hook<W: WorkerWorld>(holder: &mut Holder<'_, W, StagingRules>, hook: HookKind) -> Result<bool, SendError> {
    let Some((ok, status)) = holder.world.hook(hook).await else { return Ok(false) };
    // An earlier guard's reason stays: it says what has happened to the records.
    if !ok && holder.run(|run| run.pause.as_ref().is_none_or(|pause| pause.guard.is_none()))? {
        let why = format!(
            "the {hook} hook failed: {status}. Mend it and resume, or overrule this (--skip-hooks) and do its work by hand"
        );
        holder.pause_due = pause(Guard::Hook, why);
    }
    holder.record(Event::Hook { hook, ok, status }).await?;
    Ok(true)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::replay::fixtures::plan;

    #[test]
    fn a_worker_is_on_the_dead_letters_if_it_is_assigned_them_or_has_committed_there() {
        let (topics, at) = (["staging", "dlq"].map(String::from), |offset| Offsets::from([(0, offset)]));
        let is_on = |assigned: &str, now| {
            WorkerStatus::new(topics.each_ref(), Some([assigned.into()].into()), Some((&at(4), &at(now))))
                .on_dead_letters
        };
        assert_eq!([is_on("staging", 4), is_on("staging", 5), is_on("dlq", 4)], [false, true, true]);
    }

    #[test]
    fn a_worker_serves_one_run_at_a_time_and_none_while_it_reads_the_dead_letters() {
        let mut rival = Run::default();
        rival.plan = plan(1).into();
        let reasons = |assigned: &str, rival: &Run| {
            why_busy(&plan(1), &[assigned.into()].into(), std::slice::from_ref(rival), 0).len()
        };
        assert_eq!([reasons("raw", &rival), reasons("dlq", &rival)], [1, 2]);
        rival.finished = true;
        assert_eq!(reasons("raw", &rival), 0);
    }
}
