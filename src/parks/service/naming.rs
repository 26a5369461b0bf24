//! Names the group of each park that is read apart from the index, as by a tail.

use super::handle::Parks;
use crate::parks::{Causes, Decoded, Selection};
use crate::pipeline::PipelineId;
use crate::runtime::prelude::*;

/// A topic with more offsets is not indexed for its names alone, since that would take the budget from the tail.
const MOST_OFFSETS: i64 = 100_000;
const PATIENCE: Duration = Duration::from_secs(10);
const LEAST_PAUSE: Duration = Duration::from_millis(100);

pub struct GroupNamer {
    parks: Parks,
    pipeline: PipelineId,
    causes: Arc<Causes>,
    next_look: Instant,
}

impl GroupNamer {
    /// Waits a while for the index to read the topic, which has this many offsets.
    pub fn start(parks: &Parks, pipeline: PipelineId, offsets: i64, job: &Job) -> Self {
        if offsets <= MOST_OFFSETS && !parks.read(|index| index.of(pipeline).loaded) {
            let (reading, deadline) =
                (parks.read_to_end(Selection::matching(Some(pipeline), None)), Instant::now() + PATIENCE);
            while reading.wait(LEAST_PAUSE).is_none() && Instant::now() < deadline && job.check().is_ok() {}
        }
        Self { parks: parks.clone(), pipeline, causes: Arc::default(), next_look: Instant::now() }
    }

    pub fn name(&mut self, park: &Decoded) -> Arc<str> {
        let started = Instant::now();
        if started >= self.next_look {
            self.causes = self.parks.read(|index| index.of(self.pipeline).causes());
            self.next_look = started + LEAST_PAUSE.max(started.elapsed() * 20);
        }
        self.causes.name_of(&park.reason)
    }
}
