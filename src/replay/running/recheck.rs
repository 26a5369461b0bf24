//! What a plan learnt goes stale. Before each batch, its checks are repeated on what has happened since.

use crate::kafka::Span;
use crate::replay::{Ends, ListedParks, OutputRecord, Plan, ReplaySource, RunRecords, SourceItem};
use crate::runtime::prelude::*;

/// The part of a proof that reads the cluster during a run.
pub trait RunChecks {
    /// The source of a run that another process planned.
    fn source(&self, _run: &RunRecords, _job: &Job) -> Result<Arc<dyn ReplaySource>> {
        Ok(Arc::new(ListedParks))
    }

    /// As `World::recheck`.
    fn recheck(
        &mut self,
        run: &RunRecords,
        others: &mut OtherWriters,
        items: &mut [SourceItem],
        job: &Job,
    ) -> Result<bool>;

    /// Says what a record on one of the plan's outputs shows.
    fn read_output(&mut self, _run: &RunRecords, _topic: &str, _record: &Record, _take: &mut dyn FnMut(OutputRecord)) {}

    /// How long one of its calls may take without a sign of life, if that is longer than Kafka's.
    fn longest_call(&self) -> Option<Duration> {
        None
    }
}

/// Gives the items that must no longer go their reason.
pub fn withhold(items: &mut [SourceItem], why: &'static str, must_stop: impl Fn(&SourceItem) -> bool) {
    items.iter_mut().filter(|item| item.load.is_ok() && must_stop(item)).for_each(|item| item.load = Err(why));
}

/// Reads what others write to a run's targets.
#[derive(Default)]
pub struct OtherWriters {
    /// How far the targets have been read. `None` until a check sets it, and after the group's offsets were moved back.
    pub read_to: Option<Ends>,
    /// The group's commits when the reading began, if it depends on them.
    pub commits: Ends,
    /// Where the targets ended before the batch that is being checked.
    pub ends: Ends,
}

impl OtherWriters {
    /// The run's own record needs no reading, so a target that nobody else writes to is never read.
    pub fn skip_own(&mut self, plan: &Plan, partition: i32, offset: i64) {
        if let ([topic], Some(read_to)) = (&plan.targets[..], &mut self.read_to)
            && read_to.at(topic, partition) == offset
        {
            read_to.raise(topic, partition, offset + 1);
        }
    }

    /// A group whose offsets were moved back reads old records again, so the check has to start over.
    pub fn note_commits(&mut self, plan: &Plan, commits: &Ends) {
        if plan.targets.iter().any(|topic| !commits.reaches(&self.commits, topic)) {
            (self.read_to, self.commits) = (None, Ends::default());
        }
    }

    /// Hands over each new record that is not the run's, with its target's place in the plan.
    pub fn read(&mut self, run: &RunRecords, job: &Job, mut take: impl FnMut(usize, &Record)) -> Result<()> {
        for (target, topic) in run.plan.targets.iter().enumerate() {
            let Some(read_to) = self.read_to.as_mut().filter(|read_to| read_to.has(topic)) else { continue };
            let unread = |(partition, end)| Span { partition, start: read_to.at(topic, partition), end };
            let spans: Vec<Span> = self.ends.of(topic).map(unread).filter(|span| span.offsets() > 0).collect();
            if spans.is_empty() {
                continue;
            }
            run.scan_target(topic, &spans, job, |record| {
                if !run.is_stamped(record) {
                    take(target, record);
                }
            })?;
            spans.iter().for_each(|span| read_to.raise(topic, span.partition, span.end));
        }
        Ok(())
    }
}

#[test]
fn only_the_next_record_is_skipped_and_moved_back_commits_start_the_reading_over() {
    let (plan, at) = (crate::replay::fixtures::plan(1), |offset| Ends([("raw".into(), vec![offset])].into()));
    let mut others = OtherWriters { read_to: Some(at(5)), commits: at(3), ends: at(9) };
    [5, 7].into_iter().for_each(|offset| others.skip_own(&plan, 0, offset));
    others.note_commits(&plan, &at(3));
    assert_eq!(others.read_to, Some(at(6)));
    others.note_commits(&plan, &at(2));
    assert_eq!(others.read_to, None);
}
