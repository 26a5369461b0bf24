//! Where the records of a run come from, a page at a time from its cursor.

use super::{Cursor, RunRecords, SourceItem};
use crate::runtime::prelude::*;

/// Gives the same records for the same cursor on any host, so that any holder can carry on.
pub trait ReplaySource: Send + Sync {
    /// The next records after `from`, in the order of their cursors. Empty only at the source's end.
    fn page(&self, run: &RunRecords, from: &Cursor, job: &Job) -> Result<Vec<SourceItem>>;

    /// Whether the next page may be loaded while the last batches of this one are being sent.
    fn may_load_ahead(&self) -> bool {
        false
    }
}

/// The next page is loaded once so many batches are left of this one. Any sooner, and it would only go stale.
const BATCHES_AHEAD: usize = 4;
/// One that has waited longer is loaded again, since its records may have expired meanwhile.
const LONGEST_AHEAD: Duration = Duration::from_secs(30);

/// The page that a holder is sending from.
#[derive(Default)]
pub struct CurrentPage {
    from: Cursor,
    items: Vec<SourceItem>,
    /// The page after it, while that is being loaded, and when that began.
    next: Option<(Task<Vec<SourceItem>>, Instant)>,
}

impl CurrentPage {
    /// At most `most` records after `from`, stamped with the run's headers. They come from `source` if this page has none.
    pub fn after(
        &mut self,
        (from, most): (&Cursor, usize),
        source: &Arc<dyn ReplaySource>,
        run: &RunRecords,
        job: &Job,
    ) -> Result<&[SourceItem]> {
        let end = self.items.last().map(|last| last.after.clone());
        if *from < self.from || end.as_ref().is_none_or(|end| from >= end) {
            self.items.clear();
            let ahead =
                self.next.take().filter(|(_, began)| end.as_ref() == Some(from) && began.elapsed() < LONGEST_AHEAD);
            // Whatever failed then may have passed by now.
            let ahead = ahead.and_then(|(next, _)| next.finish_within(job).ok());
            self.items = ahead.map_or_else(|| stamped_page(&**source, run, from, job), Ok)?;
            self.from = from.clone();
        }
        let left = &self.items[self.items.partition_point(|item| item.after <= *from)..];
        let is_due = self.next.is_none() && source.may_load_ahead() && left.len().div_ceil(BATCHES_AHEAD) <= most;
        if let Some(end) = left.last().filter(|_| is_due).map(|last| last.after.clone()) {
            let (source, records) = (source.clone(), run.clone());
            let next = run.replays.context.task(move |job| stamped_page(&*source, &records, &end, job));
            self.next = Some((next, Instant::now()));
        }
        Ok(&left[..most.min(left.len())])
    }
}

fn stamped_page(source: &dyn ReplaySource, run: &RunRecords, from: &Cursor, job: &Job) -> Result<Vec<SourceItem>> {
    let mut items = source.page(run, from, job)?;
    for item in &mut items {
        item.load.iter_mut().for_each(|(_, record)| Arc::make_mut(record).stamp(&run.id, &item.origin));
    }
    Ok(items)
}
