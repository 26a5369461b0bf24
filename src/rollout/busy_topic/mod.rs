//! The busy topic. Its records are folded on the thread that reads them, and only summaries leave that thread.

mod fold;
mod follow;
mod history;
mod sample;
mod watcher;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::Result;
use arc_swap::ArcSwapOption;

use super::sampling::Coverage;
use super::wire::WireReport;
use crate::app::{App, Config};
use crate::pipeline::{Context, Pipeline};
use crate::record::Millis;
use crate::runtime::{Job, SourceId, Task};
use crate::vendors::posthog::loops::Activity;
use crate::vendors::posthog::loops::load::FlowsSlot;
use crate::vendors::posthog::park::is_posthog;

pub use follow::follow;

/// More than a few missed answers from the broker.
const SILENCE: Millis = 10_000;

#[derive(Clone, Debug, Default)]
pub struct Events {
    pub topic: String,
    pub wire: WireReport,
    pub activity: Activity,
    pub coverage: Coverage,
    /// Records that retention took before they were read. They also count against the coverage.
    pub expired: u64,
    /// Where the watch starts.
    pub since: Millis,
    /// When the broker last said where the topic ends.
    pub as_of: Millis,
    /// False for a read of the past.
    pub is_live: bool,
}

impl Events {
    /// How long the broker has been silent, if that is long enough to matter.
    pub fn stale_for(&self, now: Millis) -> Option<Millis> {
        Some(now - self.as_of).filter(|&silence| self.is_live && silence > SILENCE)
    }
}

#[derive(Default)]
pub struct EventsSlot {
    latest: ArcSwapOption<Events>,
    /// Asks the watcher to read up to the topic's end, publish, and stop.
    finishing: AtomicBool,
    running: AtomicBool,
}

impl EventsSlot {
    pub fn latest(&self) -> Option<Arc<Events>> {
        self.latest.load_full()
    }
}

/// The pipeline whose input carries the team-id header and the tag events, with that topic.
pub fn events_pipeline(config: &Config) -> Option<(&Pipeline, &str)> {
    let mut with_rollout = config.pipelines.iter().filter(|pipeline| is_posthog(pipeline));
    with_rollout.find_map(|pipeline| Some((&**pipeline, pipeline.topic.as_deref()?)))
}

/// Whether the profile has more such topics than the one that is watched.
pub fn has_other_events(config: &Config) -> bool {
    let with_rollout = config.pipelines.iter().filter(|pipeline| is_posthog(pipeline));
    let topics = with_rollout.filter_map(|pipeline| Some((&pipeline.cluster, pipeline.topic.as_ref()?)));
    BTreeSet::from_iter(topics).len() > 1
}

fn events_source(config: &Config) -> Option<SourceId> {
    events_pipeline(config).map(|(pipeline, topic)| SourceId::kafka(&pipeline.cluster, topic))
}

pub fn start(context: &Arc<Context>, slot: &Arc<EventsSlot>, flows: &Arc<FlowsSlot>) {
    let Some(source) = events_source(&context.config) else { return };
    context.sources.expect(&source);
    slot.running.store(true, Ordering::Release);
    let (slot, flows) = (slot.clone(), flows.clone());
    context.spawn("events", move |context| {
        watcher::run(context, &slot, &flows);
        slot.running.store(false, Ordering::Release);
    });
}

fn wait_until(job: &Job, holds: impl Fn() -> bool) -> Result<()> {
    while !holds() {
        job.check()?;
        std::thread::sleep(Duration::from_millis(5));
    }
    Ok(())
}

impl App {
    pub fn events_error(&self) -> Option<String> {
        self.context.sources.error(&events_source(self.config())?)
    }

    /// Waits until the live watch has found the topic's end, or has failed to.
    pub(super) fn await_events(&self) {
        let slot = &self.events;
        while slot.running.load(Ordering::Acquire) && slot.latest().is_none() && self.events_error().is_none() {
            std::thread::sleep(Duration::from_millis(5));
        }
    }

    /// Ends a live watch at the topic's present end. A topic that cannot be read shows among the sources.
    pub fn finish_events(&self) -> Task<()> {
        let (slot, flows) = (self.events.clone(), self.flows.clone());
        self.context.task(move |job| {
            job.stage("Reading the workflows");
            wait_until(job, || !flows.is_loading())?;
            job.stage("Reading the last events");
            slot.finishing.store(true, Ordering::Release);
            wait_until(job, || !slot.running.load(Ordering::Acquire))
        })
    }

    /// Reads every record from a time, or from the start, to the present end. Use it in place of `Watch::events`.
    pub fn read_events(&self, from: Option<Millis>) -> Task<()> {
        let (slot, flows) = (self.events.clone(), self.flows.clone());
        let context = self.context.clone();
        self.context.task(move |job| {
            let context = &context;
            let Some((pipeline, topic)) = events_pipeline(&context.config) else { return Ok(()) };
            let read = history::read(context, context.cluster(&pipeline.cluster)?, topic, from, job);
            if let Some(fold) = context.sources.report(&SourceId::kafka(&pipeline.cluster, topic), read) {
                wait_until(job, || !flows.is_loading())?;
                slot.latest.store(Some(Arc::new(Events { is_live: false, ..fold.events(&flows.definitions(), None) })));
            }
            Ok(())
        })
    }
}
