//! A filter over parks: judged from the index where that is enough, and else from records, which are read once.

use std::borrow::Cow;
use std::cell::OnceCell;
use std::fmt;

use parking_lot::MutexGuard;

use super::export::About;
use super::names::{COLUMNS, NONE, OTHER, TextColumn};
use super::shape::{Shape, Shaper};
use super::{Decoded, FoundPark, ParkState};
use crate::filter::{Field, Filter, Filterable, Matcher, ReasonShape, Value};
use crate::pipeline::{Format, PipelineId};
use crate::runtime::prelude::*;

/// Whether a record, with its park if it is one, passes a filter. `None` if that depends on what could not be decoded.
pub fn judge_record(matcher: &mut Matcher, record: &Record, about: Option<&About>) -> Option<bool> {
    match about {
        Some(about) => matcher.judge(&ParkWithRecord { about, record, error: OnceCell::new() }),
        None => matcher.judge(record),
    }
}

fn column(field: Field) -> Option<TextColumn> {
    match field {
        Field::Reason => Some(TextColumn::Outline),
        Field::Step => Some(TextColumn::Step),
        Field::Tenant => Some(TextColumn::Tenant),
        Field::Event => Some(TextColumn::Event),
        Field::Destination => Some(TextColumn::Destination),
        Field::Target => Some(TextColumn::Target),
        _ => None,
    }
}

fn state_value(state: Option<ParkState>) -> Value<'static> {
    state.map_or(Value::Absent, |state| Value::Text(state.name()))
}

struct ParkWithRecord<'a> {
    about: &'a About<'a>,
    record: &'a Record<'a>,
    error: OnceCell<Cow<'a, str>>,
}

impl Filterable for ParkWithRecord<'_> {
    fn field(&self, field: Field) -> Value<'_> {
        let About { pipeline, format, decoded, state, .. } = *self.about;
        match field {
            _ if decoded.is_unknown(field) => Value::Unknown,
            Field::Pipeline => Value::Text(pipeline),
            Field::State => state_value(state),
            Field::Error => Value::Text(self.error.get_or_init(|| decoded.error(format, self.record))),
            Field::Time => Value::Number(decoded.failed_at()),
            _ => match column(field) {
                Some(column) => decoded.text(column).map_or(Value::Absent, Value::Text),
                None => self.record.field(field),
            },
        }
    }

    fn record(&self) -> Option<&Record<'_>> {
        Some(self.record)
    }

    fn shape(&self) -> Option<(&dyn ReasonShape, Option<u32>)> {
        Some((&*self.about.decoded.reason.shape, None))
    }
}

impl ReasonShape for Shape {
    fn text(&self) -> Option<&str> {
        Some(self.text())
    }

    fn is_named(&self, name: &str) -> Option<bool> {
        Some(self.is_named(name))
    }
}

impl Filterable for FoundPark<'_> {
    fn field(&self, field: Field) -> Value<'_> {
        match (field, column(field)) {
            (Field::Time, _) | (_, Some(_)) if self.entry.lacks_labels => Value::Unknown,
            (_, Some(column)) => match self.entry.symbol(column) {
                NONE => Value::Absent,
                OTHER => Value::Unknown,
                symbol => Value::Shared(symbol * COLUMNS as u32 + column as u32, self.index.label(self.entry, column)),
            },
            (Field::Pipeline, _) => Value::Shared(0, &self.index.name),
            (Field::State, _) => state_value(self.state),
            (Field::Time, _) => Value::Number(self.entry.failed_at),
            (Field::Partition, _) => Value::Number(self.entry.position.partition.into()),
            (Field::Offset, _) => Value::Number(self.entry.position.offset),
            (Field::Size, _) => Value::Number(self.entry.size.into()),
            _ => Value::Unknown,
        }
    }

    fn record(&self) -> Option<&Record<'_>> {
        None
    }

    fn shape(&self) -> Option<(&dyn ReasonShape, Option<u32>)> {
        Some((&self.index.names.shapes.all()[self.entry.shape as usize], Some(self.entry.shape)))
    }
}

/// The records of one pipeline to read next, for [`Search::learn`].
#[derive(Clone, Debug)]
pub struct RecordsToRead {
    pub pipeline: PipelineId,
    pub positions: Vec<Position>,
    pub(super) name: Arc<str>,
    pub(super) epoch: u32,
}

/// A filter, and what records have told it. Copies share that, so a plan selects just what the view showed.
#[derive(Clone)]
pub struct Search {
    filter: Filter,
    progress: Arc<Mutex<SearchProgress>>,
}

/// A pipeline, the epoch of its topic, and a partition.
type IndexedPartition = (PipelineId, u32, i32);

pub(super) struct SearchProgress {
    /// One for each pipeline, since each numbers its names in its own way.
    by_index: HashMap<PipelineId, Matcher>,
    by_record: Matcher,
    verdicts: HashMap<IndexedPartition, Vec<MatchedStates>>,
    /// Why the latest record that could not be judged could not be decoded.
    pub decode_failure: Option<Arc<str>>,
}

/// What a search says of a park.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum ParkVerdict {
    Matches,
    Differs,
    /// Its record has to be read first.
    Unread,
    Undecodable,
}

/// An offset, then a byte of the states in which its park cannot be judged, and one of those in which it matches. The
/// state can change after the record is read.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct MatchedStates(i64);

fn bit(state: Option<ParkState>) -> i64 {
    1 << state.map_or(ParkState::ALL.len(), |state| state as usize)
}

impl Search {
    pub fn new(filter: Filter) -> Self {
        let progress = SearchProgress {
            by_index: HashMap::new(),
            by_record: filter.matcher(),
            verdicts: HashMap::new(),
            decode_failure: None,
        };
        Self { filter, progress: Arc::new(Mutex::new(progress)) }
    }

    pub fn filter(&self) -> &Filter {
        &self.filter
    }

    pub fn warnings(&self) -> Vec<String> {
        self.progress.lock().by_record.warnings()
    }

    pub(super) fn lock(&self) -> MutexGuard<'_, SearchProgress> {
        self.progress.lock()
    }

    /// Judges a record that the index could not. `None` is one that has gone from its topic, which nothing matches.
    pub(super) fn learn(
        &self,
        unread: &RecordsToRead,
        position: Position,
        record: Option<(&Record, &dyn Format, &Shaper)>,
    ) {
        let mut progress = self.progress.lock();
        let failure = record.as_ref().and_then(|(record, ..)| record.decode_failure());
        let matching = record.map_or(0, |(record, format, shaper)| {
            let decoded = self.filter.reads_parks().then(|| Decoded::new(shaper, format, record));
            let about =
                |state| Some(About { pipeline: &unread.name, format, decoded: decoded.as_ref()?, reason: "", state });
            let mut marks =
                |state, states: i64| match judge_record(&mut progress.by_record, record, about(state).as_ref()) {
                    Some(holds) => states * i64::from(holds),
                    None => states << 8,
                };
            if self.filter.uses(Field::State) {
                ParkState::ALL.map(Some).into_iter().chain([None]).map(|state| marks(state, bit(state))).sum()
            } else {
                marks(None, 0xff)
            }
        });
        if matching > 0xff {
            progress.decode_failure = failure.cloned();
        }
        let verdicts = progress.verdicts.entry((unread.pipeline, unread.epoch, position.partition)).or_default();
        verdicts.push(MatchedStates(position.offset << 16 | matching));
    }
}

impl SearchProgress {
    /// The judge of one partition's entries.
    pub fn judge(&mut self, filter: &Filter, place: IndexedPartition) -> impl FnMut(&FoundPark) -> ParkVerdict {
        let matcher = self.by_index.entry(place.0).or_insert_with(|| filter.matcher());
        let verdicts = self.verdicts.entry(place).or_default();
        verdicts.sort();
        let mut verdicts = verdicts.as_slice();
        move |park| {
            let offset = park.entry.position.offset;
            while verdicts.first().is_some_and(|verdict| verdict.0 >> 16 < offset) {
                verdicts = &verdicts[1..];
            }
            match verdicts.first().filter(|verdict| verdict.0 >> 16 == offset) {
                Some(verdict) if verdict.0 & bit(park.state) != 0 => ParkVerdict::Matches,
                Some(verdict) if verdict.0 >> 8 & bit(park.state) != 0 => ParkVerdict::Undecodable,
                Some(_) => ParkVerdict::Differs,
                None => match matcher.judge(park) {
                    Some(true) => ParkVerdict::Matches,
                    Some(false) => ParkVerdict::Differs,
                    None => ParkVerdict::Unread,
                },
            }
        }
    }
}

impl fmt::Debug for Search {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_tuple("Search").field(&self.filter.text()).finish()
    }
}

impl PartialEq for Search {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.progress, &other.progress)
    }
}
