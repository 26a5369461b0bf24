//! What else happened to the event of one park.

use super::{Ledger, RecordState, Replays, Run};
use crate::parks::{Decoded, ParkRow, Selection};
use crate::pipeline::PipelineId;
use crate::record::ORIGIN_HEADER;
use crate::runtime::prelude::*;

const MOST_PARKS: usize = 100;
/// How many replays back an event is traced, where each gave it a new identity.
const MOST_HOPS: usize = 5;

#[derive(Default)]
pub struct EventHistory {
    /// Oldest first, with the park that was asked about.
    pub parks: Vec<ParkRow>,
    /// Each run that had the event, in words, oldest first.
    pub replays: Vec<String>,
    /// Who dismissed this park, when and why.
    pub dismissal: Option<String>,
    /// Where this park lacks a part of the record that failed: that record, or why it cannot be read from its origin.
    pub original: Option<Result<Record<'static>, String>>,
}

impl Replays {
    pub fn history(&self, number: PipelineId, record: &Record, job: &Job) -> EventHistory {
        let pipeline = &self.context.pipelines.get(number);
        let mut identities = vec![Decoded::without_rules(&*pipeline.format, record).identity()];
        let mut origin = self.origin(number, record);
        while let Some((position, identity)) =
            origin.filter(|(_, found)| !identities.contains(found) && identities.len() <= MOST_HOPS)
        {
            identities.push(identity);
            let earlier = self.parks.reader(number).and_then(|mut reader| reader.fetch(&[position], job));
            origin = earlier.ok().and_then(|mut found| self.origin(number, &found.pop()??));
        }
        let mut parks = Vec::new();
        self.parks.ask(|index, standings| {
            index.walk(&Selection::matching(Some(number), None), standings, |found| {
                let has_room = parks.len() < MOST_PARKS || found.entry.position == record.position();
                parks.extend((has_room && identities.contains(&found.entry.identity)).then(|| found.row()));
            })
        });
        parks.sort_by_key(|row: &ParkRow| (row.failed_at, row.position));
        let original = self.original_of(pipeline, record, job).map(|found| found.map_err(|why| format!("{why:#}")));
        self.ledger.last_known(|ledger: &Ledger| {
            let dlq = self.dlq(pipeline);
            let listed_as = ledger.listed_as(&dlq, record.position());
            let mut runs: Vec<_> =
                identities.iter().chain(&listed_as).flat_map(|identity| ledger.history(&dlq, *identity)).collect();
            runs.sort_by_key(|(run, _)| run.offset);
            runs.dedup_by_key(|(run, _)| run.offset);
            let dismissal = ledger.dismissal_of(&dlq, record.position());
            let dismissal = dismissal.map(|entry| format!("{} by {}: {}", text::time(entry.at), entry.by, entry.note));
            EventHistory { parks, replays: runs.into_iter().map(describe).collect(), dismissal, original }
        })
    }

    /// The park that a replay made this one from, by the header that the replay gave it.
    fn origin(&self, pipeline: PipelineId, record: &Record) -> Option<(Position, Identity)> {
        let origin = record.header_text(ORIGIN_HEADER)?;
        let place = origin.strip_prefix(self.context.pipelines.get(pipeline).dlq_topic.as_str())?;
        let mut numbers = place.get(1..)?.split(|c: char| !c.is_ascii_digit());
        let (partition, offset) = (numbers.next()?.parse().ok()?, numbers.next()?.parse().ok()?);
        self.parks
            .read(|index| index.of(pipeline).entry(partition, offset).map(|entry| (entry.position, entry.identity)))
    }
}

fn describe((run, state): (&Run, RecordState)) -> String {
    let note = if run.note.is_empty() { String::new() } else { format!(" ({})", run.note) };
    format!("{} {} by {}: {}{note}", text::time(run.planned_at), run.id, run.by, state.label())
}
