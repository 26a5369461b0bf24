//! The runs that this process holds: a thread for each, and their orderly end.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Context as _, Result, ensure};
use futures_util::FutureExt;
use parking_lot::Mutex;

use super::kafka_world::KafkaWorld;
use crate::pipeline::{Pipeline, PipelineId, Route};
use crate::record::text;
use crate::replay::ledger::Dlq;
use crate::replay::ledger_topic::LedgerWriter;
use crate::replay::standings::dlq_of;
use crate::replay::{Ending, Event, HookKind, Overruled, Plan, Purpose, Replays, SendError, hold};
use crate::runtime::{Job, Progress};
use crate::vendors::Picked;
use crate::vendors::lago::clickhouse;
use crate::vendors::posthog::staging::worker;

/// How many ended holds are remembered, and how many notes of each.
const KEPT: usize = 50;
/// How long a holder that is quitting may go on with a long read.
const READS_END_AFTER: Duration = Duration::from_secs(2);

/// A hold, as it stands.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct HoldStatus {
    pub id: String,
    /// What it is waiting for or reading, if anything. Safe for a terminal.
    pub waiting: Option<Progress>,
    /// For this operator alone, oldest first: steps to take, a hook's output, the canary's groups. Safe for a terminal.
    pub notes: Vec<String>,
    pub ending: Option<Result<Ending, SendError>>,
}

pub struct Hold {
    pub id: String,
    pub job: Job,
    leaving: AtomicBool,
    hold: Mutex<HoldStatus>,
    /// The claim, and when the holder last wrote under it.
    wrote: Mutex<Option<(i64, Instant)>>,
    /// Until when the holder may be in one call, and show no life.
    may_be_silent_until: Mutex<Instant>,
}

impl Hold {
    pub fn is_leaving(&self) -> bool {
        self.leaving.load(Ordering::Relaxed)
    }

    pub fn set_status(&self, status: Option<String>) {
        self.hold.lock().waiting =
            status.map(|label| Progress { label: text::clean(&label).into_owned(), ..Progress::default() });
    }

    pub fn say(&self, note: String) {
        let notes = &mut self.hold.lock().notes;
        if notes.len() < KEPT {
            notes.push(text::clean_lines(&note));
        }
    }

    pub fn wrote_under(&self, claim: i64) {
        *self.wrote.lock() = Some((claim, Instant::now()));
    }

    /// Gives the holder at least this long, from now, for the call that it is about to make.
    pub fn allow_silence(&self, time: Duration) {
        let mut until = self.may_be_silent_until.lock();
        *until = (*until).max(Instant::now() + time);
    }

    fn is_active(&self) -> bool {
        self.hold.lock().ending.is_none()
    }
}

impl Replays {
    /// Oldest first.
    pub fn holds(&self) -> Vec<HoldStatus> {
        let view = |held: &Arc<Hold>| {
            let (hold, reading) = (held.hold.lock().clone(), held.job.progress());
            let waiting = Some(reading)
                .filter(|reading| !reading.label.is_empty())
                .or(hold.waiting)
                .filter(|_| hold.ending.is_none());
            HoldStatus { waiting, ..hold }
        };
        self.holds.lock().iter().map(view).collect()
    }

    /// Starts to claim a run and work on it, unless this process is already doing so.
    pub fn hold(&self, id: &str, purpose: Purpose, picked: Option<Arc<Picked>>, overruled: Overruled) -> Result<()> {
        let plan = self.with_run(id, |run| run.plan.clone())?;
        let number = self.riding_out(|| self.pipeline_for(&plan))?;
        let mut holds = self.holds.lock();
        if holds.iter().any(|held| held.id == id && held.is_active()) {
            ensure!(
                purpose == Purpose::Settle,
                "this process holds the run {id} already; if it is pausing, try again in a moment"
            );
            return Ok(());
        }
        ensure!(!self.context.is_stopping(), "parkwatch is quitting");
        let view = Mutex::new(HoldStatus { id: id.to_owned(), ..HoldStatus::default() });
        let held = Arc::new(Hold {
            id: id.to_owned(),
            job: Job::default(),
            leaving: AtomicBool::new(false),
            hold: view,
            wrote: Mutex::default(),
            may_be_silent_until: Mutex::new(Instant::now()),
        });
        let mut world = KafkaWorld::new(self, &held, number, picked, overruled.skip_hooks)?;
        let mut excess = holds.len().saturating_sub(KEPT);
        holds.retain(|old| old.is_active() || excess.checked_sub(1).inspect(|left| excess = *left).is_none());
        holds.push(held.clone());
        self.keep_alive(
            held.clone(),
            self.context.config.clickhouse.contains_key(&self.context.pipelines.get(number).name),
        );
        self.context.spawn("holder", move |context| {
            let mut settings = context.config.replay.clone();
            settings.max_reparks = overruled.max_reparks.unwrap_or(settings.max_reparks);
            let work = AssertUnwindSafe(hold(&mut world, &settings, purpose, fastrand::u64(..))).catch_unwind();
            let broken = || Err(SendError::Lasting("the holder failed, and its lease will run out".into()));
            held.hold.lock().ending = Some(work.now_or_never().and_then(Result::ok).unwrap_or_else(broken));
        });
        Ok(())
    }

    /// Renews the lease while the holder is in a long call, such as a hook or a search. It gives no leave to send.
    ///
    /// The lease follows the holder's progress: one that hangs is left to fall silent, so that someone can take over.
    fn keep_alive(&self, held: Arc<Hold>, asks_clickhouse: bool) {
        let (mut pen, lease) =
            (LedgerWriter::new(&self.context, &self.ledger, &held.id), self.context.config.replay.lease);
        self.context.spawn("heartbeat", move |_| {
            while held.is_active() {
                if held.job.has_shown_life() {
                    held.allow_silence(if asks_clickhouse { clickhouse::TIMEOUT } else { lease / 2 });
                }
                let is_alive = Instant::now() < *held.may_be_silent_until.lock();
                let silent = held.wrote.lock().filter(|(_, at)| is_alive && at.elapsed() > lease / 3);
                if let Some((claim, _)) = silent {
                    held.wrote_under(claim);
                    pen.write(Some((claim, None)), [Event::Heartbeat])
                        .unwrap_or_else(|error| log::warn!("heartbeat: {error:#}"));
                }
                std::thread::sleep(lease / 20);
            }
        });
    }

    /// The profile's pipeline for a plan. The profile, and not the ledger, says where records may go.
    fn pipeline_for(&self, plan: &Plan) -> Result<PipelineId> {
        let fits = |pipeline: &Arc<Pipeline>| {
            let (target, group) = match &pipeline.route {
                Route::Staged { topic, worker_group, .. } => (Some(topic), Some(worker_group)),
                Route::Input { .. } => (pipeline.topic.as_ref(), pipeline.group.as_ref()),
                Route::Origin => (None, pipeline.group.as_ref()),
            };
            let is_here = || {
                self.target_cluster(pipeline)
                    .is_ok_and(|cluster| plan.cluster_id.is_none() || cluster.id() == plan.cluster_id)
            };
            dlq_of(&self.context, pipeline).is(&plan.dlq)
                && group == Some(&plan.group)
                && target.is_none_or(|target| plan.targets == [target.clone()])
                && is_here()
        };
        let pipelines = &self.context.pipelines.all();
        let mut likeliest_first = self.find_pipeline(plan).into_iter().chain(pipelines.iter().map(|it| it.id));
        let number = likeliest_first.find(|number| fits(&pipelines[number.0])).with_context(|| {
            let Plan { dlq: Dlq { topic: dlq_topic, .. }, targets, cluster, group, .. } = plan;
            format!(
                "no pipeline here fits this run, which sends from {dlq_topic} to {} on {cluster} for the group {group}; use the \
                 profile that planned it",
                targets.join(", ")
            )
        })?;
        for topic in plan.targets.iter().filter(|_| pipelines[number.0].route == Route::Origin) {
            self.target_problem(&pipelines[number.0], topic)?
                .map_or(Ok(()), |problem| Err(anyhow::anyhow!(problem)))?;
        }
        Ok(number)
    }

    /// Ends each batch in flight, and leaves the runs paused and unclaimed. It waits no longer than that can take.
    pub fn leave(&self) {
        let holds = self.holds.lock().clone();
        holds.iter().for_each(|held| held.leaving.store(true, Ordering::Relaxed));
        let all = self.context.pipelines.all();
        let hooks = all
            .iter()
            .flat_map(|pipeline| [HookKind::Start, HookKind::Stop].map(|kind| worker::hook_of(pipeline, kind)));
        let patience = self.context.config.replay.lease.max(Duration::from_secs(10))
            + hooks.flatten().map(|hook| hook.timeout).sum::<Duration>();
        let started = Instant::now();
        while holds.iter().any(|held| held.is_active()) && started.elapsed() < patience {
            if started.elapsed() > READS_END_AFTER {
                holds.iter().for_each(|held| held.job.cancel());
            }
            std::thread::sleep(Duration::from_millis(10));
        }
    }
}
