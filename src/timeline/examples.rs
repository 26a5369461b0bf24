//! One real error for each of the main causes, whose names are masked. It reads one record for each.

use std::ops::ControlFlow;

use super::totals::CauseSummary;
use crate::parks::{Decoded, Parks};
use crate::pipeline::{Context, PipelineId};
use crate::runtime::prelude::*;

const LONGEST_EXAMPLE: usize = 300;
/// How long it reads nothing after a read has failed.
const PAUSE_AFTER_FAILURE: Duration = Duration::from_secs(60);

#[derive(Default)]
pub struct ExampleReader {
    /// Those that were last asked for. `None` for a record that is gone, or has no error.
    known: BTreeMap<(PipelineId, Position), Option<String>>,
    failed_at: Option<Instant>,
}

impl ExampleReader {
    /// A cause whose record cannot be read goes without. The timeline itself names a topic that cannot be read.
    pub fn fill(&mut self, causes: &mut [CauseSummary], context: &Context, parks: &Parks, job: &Job) {
        self.known.retain(|place, _| causes.iter().any(|cause| cause.example_at == Some(*place)));
        let wanted = causes.iter().filter_map(|cause| cause.example_at).filter(|place| !self.known.contains_key(place));
        for (pipeline, positions) in wanted.sorted().into_group_map() {
            if self.failed_at.is_some_and(|at| at.elapsed() < PAUSE_AFTER_FAILURE) {
                break;
            }
            match read(context, parks, pipeline, &positions, job) {
                Ok(mut found) => self.known.extend(positions.iter().map(|at| ((pipeline, *at), found.remove(at)))),
                Err(_) if job.check().is_err() => break,
                Err(_) => self.failed_at = Some(Instant::now()),
            }
        }
        for cause in causes {
            cause.example = cause.example_at.and_then(|place| self.known.get(&place)?.clone());
        }
    }
}

fn read(
    context: &Context,
    parks: &Parks,
    id: PipelineId,
    sorted: &[Position],
    job: &Job,
) -> Result<BTreeMap<Position, String>> {
    let (pipeline, mut found) = (context.pipelines.get(id), BTreeMap::new());
    parks.visit_decoded(&pipeline, sorted, job, |record| {
        let park = Decoded::without_rules(&*pipeline.format, record).park.ok();
        let line = park.as_ref().and_then(|park| park.reason.trim_start().lines().next());
        found.extend(line.map(|line| (record.position(), text::shorten(line, LONGEST_EXAMPLE).into_owned())));
        ControlFlow::Continue(())
    })?;
    Ok(found)
}
