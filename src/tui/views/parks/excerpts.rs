//! The key, the error and the start of the payload of the parks in sight. The index keeps none of them.

use std::ops::ControlFlow;

use crate::parks::{Decoded, Parks};
use crate::pipeline::{Context, Format, PipelineId};
use crate::record::RecordPart;
use crate::tui::prelude::*;

const MOST_BYTES: usize = 300;
/// Past this many, those out of sight are forgotten.
const MOST_KEPT: usize = 2000;
/// Between two reads, unless a key was pressed. New parks would otherwise have the topic read without a pause.
const PAUSE: Duration = Duration::from_secs(1);

pub type ParkPlace = (PipelineId, Position);

pub struct ParkExcerpt {
    pub key: Option<String>,
    pub error: String,
    pub payload: String,
}

impl ParkExcerpt {
    /// Where a park wraps its payload, that is shown without the wrapper.
    fn of(format: &dyn Format, record: &Record) -> Self {
        let payload = match format.outgoing(record).ok().and_then(|sent| sent.value) {
            Some(sent) if sent != record.body() => text::clean_bytes(&sent[..sent.len().min(MOST_BYTES)]),
            _ => text::excerpt(record, RecordPart::Value, MOST_BYTES),
        };
        let error = Decoded::without_rules(format, record).park.map_or_else(|why| why.0.into(), |park| park.reason);
        Self {
            key: record.key.as_ref().map(|_| text::excerpt(record, RecordPart::Key, MOST_BYTES)),
            error: clean(&text::shorten(error.trim_start().lines().next().unwrap_or_default(), MOST_BYTES))
                .into_owned(),
            payload,
        }
    }
}

/// `None` for a park that the topic no longer has.
type ExcerptsByPlace = BTreeMap<ParkPlace, Option<ParkExcerpt>>;

#[derive(Default)]
pub struct Excerpts {
    known: ExcerptsByPlace,
    pub in_sight: BTreeSet<ParkPlace>,
    task: Option<Task<ExcerptsByPlace>>,
    last_read: Option<Instant>,
}

impl Excerpts {
    pub fn get(&self, place: &ParkPlace) -> Option<&ParkExcerpt> {
        self.known.get(place)?.as_ref()
    }

    pub fn have_keys(&self) -> bool {
        self.known.values().flatten().any(|excerpt| excerpt.key.is_some())
    }

    pub fn hurry(&mut self) {
        self.last_read = None;
    }

    /// Reads those in sight that are not known, and says whether an answer is awaited.
    pub fn tick(&mut self, cx: &Cx) -> bool {
        if let Some(answer) = self.task.as_ref().and_then(Task::poll) {
            self.task = None;
            if self.known.len() > MOST_KEPT {
                self.known.retain(|place, _| self.in_sight.contains(place));
            }
            // The list itself says when a topic cannot be read.
            self.known.extend(answer.unwrap_or_default());
        }
        let wanted = self.in_sight.iter().filter(|place| !self.known.contains_key(place)).copied().collect_vec();
        if self.task.is_none() && !wanted.is_empty() && self.last_read.is_none_or(|at| at.elapsed() > PAUSE) {
            let (context, parks) = (cx.app.context.clone(), cx.app.parks.clone());
            (self.task, self.last_read) =
                (Some(cx.app.context.task(move |job| read(&context, &parks, &wanted, job))), Some(Instant::now()));
        }
        self.task.is_some() && self.last_read.is_none_or(|at| at.elapsed() < PAUSE)
    }
}

fn read(context: &Context, parks: &Parks, sorted: &[ParkPlace], job: &Job) -> Result<ExcerptsByPlace> {
    let mut found = ExcerptsByPlace::from_iter(sorted.iter().map(|place| (*place, None)));
    for places in sorted.chunk_by(|a, b| a.0 == b.0) {
        let pipeline = context.pipelines.get(places[0].0);
        parks.visit_decoded(&pipeline, &places.iter().map(|place| place.1).collect_vec(), job, |record| {
            let excerpt = ParkExcerpt::of(&*pipeline.format, record);
            found.insert((pipeline.id, record.position()), Some(excerpt));
            ControlFlow::Continue(())
        })?;
    }
    Ok(found)
}
