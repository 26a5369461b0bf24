//! The first parks of a selection in some order, as rows of a table.

use std::cmp::Ordering;

use super::names::TextColumn;
use super::{FoundPark, Index, ParkCounts, ParkState, Reach, Selection, Standings};
use crate::pipeline::{Hazard, PipelineId};
use crate::runtime::prelude::*;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum RowSort {
    #[default]
    Time,
    State,
    Tenant,
    Event,
    Reason,
    Size,
    Position,
}

#[derive(Clone, Debug)]
pub struct ParkRow {
    pub pipeline: PipelineId,
    pub position: Position,
    pub failed_at: Millis,
    pub state: Option<ParkState>,
    pub reason: Arc<str>,
    pub tenant: Option<Arc<str>>,
    pub event: Option<Arc<str>>,
    pub size: u32,
    pub hazard: Option<&'static Hazard>,
}

#[derive(Clone, Debug)]
pub struct ParkRows {
    pub list: Vec<ParkRow>,
    /// Of the whole selection.
    pub tally: ParkCounts,
    pub reach: Reach,
}

impl FoundPark<'_> {
    pub fn row(&self) -> ParkRow {
        let Self { pipeline, index, entry, state } = *self;
        ParkRow {
            pipeline,
            position: entry.position,
            failed_at: entry.failed_at,
            state,
            reason: index.reason(entry),
            tenant: index.text(entry, TextColumn::Tenant),
            event: index.text(entry, TextColumn::Event),
            size: entry.size,
            hazard: entry.hazard,
        }
    }
}

impl Index {
    pub fn rows(&self, selection: &Selection, order: (RowSort, bool), most: usize, ledger: &dyn Standings) -> ParkRows {
        let (sort, reversed) = order;
        let order = |a: &FoundPark, b: &FoundPark| if reversed { compare(sort, b, a) } else { compare(sort, a, b) };
        let (mut best, mut tally) = (Vec::new(), ParkCounts::default());
        let reach = self.walk(selection, ledger, |found| {
            tally.add(found.entry.failed_at, found.entry.position.timestamp, found.state);
            best.push(found);
            if best.len() > most * 2 + 8192 {
                best.select_nth_unstable_by(most, order);
                best.truncate(most);
            }
        });
        best.sort_unstable_by(order);
        ParkRows { list: best.iter().take(most).map(FoundPark::row).collect(), tally, reach }
    }
}

fn shape<'a>(found: &FoundPark<'a>) -> &'a str {
    found.index.names.shapes.all()[found.entry.shape as usize].shape.text()
}

fn compare(sort: RowSort, a: &FoundPark, b: &FoundPark) -> Ordering {
    let by_text = |column| a.index.label(a.entry, column).cmp(b.index.label(b.entry, column));
    let place = |found: &FoundPark| (found.pipeline, found.entry.position);
    let first = match sort {
        RowSort::Time => Ordering::Equal,
        RowSort::State => a.state.cmp(&b.state),
        RowSort::Tenant => by_text(TextColumn::Tenant),
        RowSort::Event => by_text(TextColumn::Event),
        RowSort::Reason => shape(a).cmp(shape(b)),
        RowSort::Size => b.entry.size.cmp(&a.entry.size),
        RowSort::Position => place(a).cmp(&place(b)),
    };
    first.then(b.entry.failed_at.cmp(&a.entry.failed_at)).then_with(|| place(b).cmp(&place(a)))
}
