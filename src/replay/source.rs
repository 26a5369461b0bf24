//! Where the records of a run come from, a page at a time from its cursor.

use super::{Cursor, RunRecords, SourceItem};
use crate::runtime::prelude::*;

/// Gives the same records for the same cursor on any host, so that any holder can carry on.
pub trait ReplaySource: Send + Sync {
    /// The next records after `from`, in the order of their cursors. Empty only at the source's end.
    fn page(&self, run: &RunRecords, from: &Cursor, job: &Job) -> Result<Vec<SourceItem>>;
}

/// The page that a holder is sending from.
#[derive(Default)]
pub struct CurrentPage {
    from: Cursor,
    items: Vec<SourceItem>,
}

impl CurrentPage {
    /// The records after `from`, stamped with the run's headers. They come from `source` if this page has none.
    pub fn after(
        &mut self,
        from: &Cursor,
        source: &dyn ReplaySource,
        run: &RunRecords,
        job: &Job,
    ) -> Result<&[SourceItem]> {
        if *from < self.from || self.items.last().is_none_or(|last| *from >= last.after) {
            self.items.clear();
            (self.items, self.from) = (source.page(run, from, job)?, from.clone());
            for item in &mut self.items {
                item.load.iter_mut().for_each(|(_, record)| record.stamp(&run.id, &item.origin));
            }
        }
        Ok(&self.items[self.items.partition_point(|item| item.after <= *from)..])
    }
}
