//! The runs that this process holds: a thread for each, and their orderly end.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Context as _, Result, ensure};
use futures_util::FutureExt;
use parking_lot::Mutex;

use super::world::Kafka;
use super::{Replays, worker};
use crate::engine::Pen;
use crate::formats::{Pipeline, Route, text};
use crate::io::{Job, Progress};
use crate::ledger::{Dlq, Event, HookKind, Plan};
use crate::replay::{Ending, Picked, Purpose, Trouble, hold};

/// How many ended holds are remembered, and how many notes of each.
const KEPT: usize = 50;
/// How long a holder that is quitting may go on with a long read.
const READS_END_AFTER: Duration = Duration::from_secs(2);

/// A hold, as it stands.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Hold {
    pub id: String,
    /// What it is waiting for or reading, if anything. Safe for a terminal.
    pub waiting: Option<Progress>,
    /// For this operator alone, oldest first: steps to take, a hook's output, the canary's groups. Safe for a terminal.
    pub notes: Vec<String>,
    pub ending: Option<Result<Ending, Trouble>>,
}

pub(super) struct Held {
    pub id: String,
    pub job: Job,
    leaving: AtomicBool,
    hold: Mutex<Hold>,
    /// The claim, and when the holder last wrote under it.
    wrote: Mutex<Option<(i64, Instant)>>,
}

impl Held {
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

    fn is_active(&self) -> bool {
        self.hold.lock().ending.is_none()
    }
}

impl Replays {
    /// Oldest first.
    pub fn holds(&self) -> Vec<Hold> {
        let view = |held: &Arc<Held>| {
            let (hold, reading) = (held.hold.lock().clone(), held.job.progress());
            let waiting = Some(reading)
                .filter(|reading| !reading.label.is_empty())
                .or(hold.waiting)
                .filter(|_| hold.ending.is_none());
            Hold { waiting, ..hold }
        };
        self.holds.lock().iter().map(view).collect()
    }

    /// Starts to claim a run and work on it, unless this process is already doing so.
    pub(super) fn hold(&self, id: &str, purpose: Purpose, picked: Option<Arc<Picked>>) -> Result<()> {
        let number = self.pipeline_for(&*self.with_run(id, |run| run.plan.clone())?)?;
        let mut holds = self.holds.lock();
        if holds.iter().any(|held| held.id == id && held.is_active()) {
            ensure!(
                purpose == Purpose::Settle,
                "this process holds the run {id} already; if it is pausing, try again in a moment"
            );
            return Ok(());
        }
        ensure!(!self.context.is_stopping(), "parkwatch is quitting");
        let view = Mutex::new(Hold { id: id.to_owned(), ..Hold::default() });
        let held = Arc::new(Held {
            id: id.to_owned(),
            job: Job::default(),
            leaving: AtomicBool::new(false),
            hold: view,
            wrote: Mutex::default(),
        });
        let mut world = Kafka::new(self, &held, number, picked)?;
        let mut excess = holds.len().saturating_sub(KEPT);
        holds.retain(|old| old.is_active() || excess.checked_sub(1).inspect(|left| excess = *left).is_none());
        holds.push(held.clone());
        self.keep_alive(held.clone());
        self.context.spawn("holder", move |context| {
            let ending = hold(&mut world, &context.config.replay, purpose, fastrand::u64(..)).now_or_never();
            held.hold.lock().ending =
                Some(ending.unwrap_or(Err(Trouble::Lasting("the holder did not run to its end".into()))));
        });
        Ok(())
    }

    /// Renews the lease while the holder is in a long call, such as a hook or a search. It gives no leave to send.
    fn keep_alive(&self, held: Arc<Held>) {
        let (mut pen, lease) = (Pen::new(&self.context, &self.ledger, &held.id), self.context.config.replay.lease);
        self.context.spawn("heartbeat", move |_| {
            while held.is_active() {
                let silent = held.wrote.lock().filter(|(_, at)| at.elapsed() > lease / 3);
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
    fn pipeline_for(&self, plan: &Plan) -> Result<usize> {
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
            self.context.dlq(pipeline).is(&plan.dlq)
                && group == Some(&plan.group)
                && target.is_none_or(|target| plan.targets == [target.clone()])
                && is_here()
        };
        let pipelines = &self.context.config.pipelines;
        let mut likeliest_first = self.find_pipeline(plan).into_iter().chain(0..pipelines.len());
        let number = likeliest_first.find(|number| fits(&pipelines[*number])).with_context(|| {
            let Plan { dlq: Dlq { topic: dlq_topic, .. }, targets, cluster, group, .. } = plan;
            format!(
                "no pipeline here fits this run, which sends from {dlq_topic} to {} on {cluster} for the group {group}; use the \
                 profile that planned it",
                targets.join(", ")
            )
        })?;
        for topic in plan.targets.iter().filter(|_| pipelines[number].route == Route::Origin) {
            self.target_problem(&pipelines[number], topic)?.map_or(Ok(()), |problem| Err(anyhow::anyhow!(problem)))?;
        }
        Ok(number)
    }

    /// Ends each batch in flight, and leaves the runs paused and unclaimed. It waits no longer than that can take.
    pub fn leave(&self) {
        let holds = self.holds.lock().clone();
        holds.iter().for_each(|held| held.leaving.store(true, Ordering::Relaxed));
        let hooks = self
            .context
            .config
            .pipelines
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
