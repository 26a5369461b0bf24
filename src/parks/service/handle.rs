//! Starts the workers that read parks, and publishes each pipeline's summary.

use std::ops::Deref;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use arc_swap::ArcSwap;

use super::read::{self, ParkReader};
use super::retention::{self, RetentionReader};
use super::shared::{SharedIndex, StandingsSource};
use crate::parks::{Index, ParkSettings, PipelineParks};
use crate::pipeline::{Context, Pipeline, Watchers};
use crate::runtime::{millis, now};

/// A cheap handle.
#[derive(Clone)]
pub struct Parks {
    shared: Arc<SharedIndex>,
    expiring_within: Duration,
    workers: Arc<OnceLock<(Watchers<ParkReader>, Watchers<RetentionReader>)>>,
    published: Arc<ArcSwap<Vec<PipelineParks>>>,
}

impl Deref for Parks {
    type Target = SharedIndex;

    fn deref(&self) -> &SharedIndex {
        &self.shared
    }
}

impl Parks {
    /// Unless `watch` is set, it publishes no snapshot, and reads nothing until a request needs the parks.
    pub fn start(
        context: &Arc<Context>,
        settings: &ParkSettings,
        expiring_within: Duration,
        ledger: Arc<dyn StandingsSource>,
        watch: bool,
    ) -> Self {
        let index = Index::new(settings.limit).into();
        let shared = Arc::new(SharedIndex { context: context.clone(), ledger, index, changes: 0.into() });
        let parks = Self { shared, expiring_within, workers: Arc::default(), published: Arc::default() };
        if watch {
            parks.workers();
            let publisher = parks.clone();
            context.spawn("park summary", move |_| publisher.publish());
        }
        parks
    }

    pub(super) fn workers(&self) -> &(Watchers<ParkReader>, Watchers<RetentionReader>) {
        self.workers.get_or_init(|| (read::start(&self.shared), retention::start(&self.shared)))
    }

    /// One for each pipeline, in the registry's order, or none before the first summary.
    pub fn snapshot(&self) -> Arc<Vec<PipelineParks>> {
        self.published.load_full()
    }

    /// The figures as they are now, where the snapshot may be a moment behind.
    pub fn summaries(&self) -> Vec<PipelineParks> {
        let soon = millis(self.expiring_within);
        let summarize =
            |pipeline: &Arc<Pipeline>| self.ask(|index, standings| index.report(pipeline, standings, now(), soon));
        self.context.pipelines.all().iter().map(summarize).collect()
    }

    /// A summary walks every park, so a larger index is summed up less often.
    fn publish(&self) {
        while !self.context.is_stopping() {
            let (version, started) = (self.version(), Instant::now());
            self.published.store(Arc::new(self.summaries()));
            let cost = started.elapsed();
            let pause = || if self.version() == version { cost * 200 + Duration::from_secs(2) } else { cost * 20 };
            while self.context.sleep(Duration::from_millis(200)) && started.elapsed() <= pause() {}
        }
    }
}
