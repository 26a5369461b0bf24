//! The first parks of a selection in some order, as rows of a table.

use std::cmp::Ordering;
use std::sync::Arc;

use super::index::Index;
use super::names::Column;
use super::selection::{Found, Reach, Selection};
use super::tally::{Standings, State, Tally};
use crate::formats::{Hazard, Millis, Position};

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
pub struct Row {
    pub pipeline: usize,
    pub position: Position,
    pub failed_at: Millis,
    pub state: Option<State>,
    pub reason: Arc<str>,
    pub tenant: Option<Arc<str>>,
    pub event: Option<Arc<str>>,
    pub size: u32,
    pub hazard: Option<&'static Hazard>,
}

#[derive(Clone, Debug)]
pub struct Rows {
    pub list: Vec<Row>,
    /// Of the whole selection.
    pub tally: Tally,
    pub reach: Reach,
}

impl Found<'_> {
    pub fn row(&self) -> Row {
        let Self { pipeline, shelf, entry, state } = *self;
        Row {
            pipeline,
            position: entry.position,
            failed_at: entry.failed_at,
            state,
            reason: shelf.label(entry, Column::Reason).clone(),
            tenant: shelf.text(entry, Column::Tenant),
            event: shelf.text(entry, Column::Event),
            size: entry.size,
            hazard: entry.hazard,
        }
    }
}

impl Index {
    pub fn rows(
        &self,
        selection: &Selection,
        (sort, reversed): (RowSort, bool),
        most: usize,
        standings: &dyn Standings,
    ) -> Rows {
        let order = |a: &Found, b: &Found| if reversed { order(sort, b, a) } else { order(sort, a, b) };
        let (mut best, mut tally) = (Vec::new(), Tally::default());
        let reach = self.walk(selection, standings, |found| {
            tally.add(found.entry.failed_at, found.entry.position.timestamp, found.state);
            best.push(found);
            if best.len() > most * 2 + 8192 {
                best.select_nth_unstable_by(most, order);
                best.truncate(most);
            }
        });
        best.sort_unstable_by(order);
        Rows { list: best.iter().take(most).map(Found::row).collect(), tally, reach }
    }
}

fn order(sort: RowSort, a: &Found, b: &Found) -> Ordering {
    let by_text = |column| a.shelf.label(a.entry, column).cmp(b.shelf.label(b.entry, column));
    let place = |found: &Found| (found.pipeline, found.entry.position);
    let first = match sort {
        RowSort::Time => Ordering::Equal,
        RowSort::State => a.state.cmp(&b.state),
        RowSort::Tenant => by_text(Column::Tenant),
        RowSort::Event => by_text(Column::Event),
        RowSort::Reason => by_text(Column::Reason),
        RowSort::Size => b.entry.size.cmp(&a.entry.size),
        RowSort::Position => place(a).cmp(&place(b)),
    };
    first.then(b.entry.failed_at.cmp(&a.entry.failed_at)).then_with(|| place(b).cmp(&place(a)))
}
