//! The format of a topic that may hold the parks of several conventions.

use super::ParkWords;
use super::format::{Format, Lacks, NewParksKeep, Park, PathUse, Recipient, Retrying, Undecodable};
use crate::record::Outgoing;
use crate::runtime::prelude::*;

/// Reads each record as the convention whose marks it has, so a park has one identity wherever it is found.
#[derive(Debug)]
pub struct MixedFormat {
    /// Reads what it recognises, even if `main` recognises that too.
    pub first: Option<Arc<dyn Format>>,
    /// Reads what it recognises, and what no other does. It also speaks for the whole topic.
    pub main: Arc<dyn Format>,
    /// Formats that replay to the origin, in the order in which they are asked.
    pub others: Vec<Arc<dyn Format>>,
    /// Reads what none recognises, unless `main` finds its origin in it.
    pub last_resort: Option<Arc<dyn Format>>,
}

impl MixedFormat {
    fn all(&self) -> impl Iterator<Item = &Arc<dyn Format>> {
        self.first.iter().chain([&self.main]).chain(&self.others)
    }

    fn of(&self, record: &Record) -> &dyn Format {
        let last_resort =
            || self.last_resort.as_ref().filter(|_| !self.main.park(record).is_ok_and(|it| it.target.is_some()));
        // Where `main` would read the record in any case, it need not be asked.
        let asked = if self.others.is_empty() && self.last_resort.is_none() { 1 } else { usize::MAX };
        &**self.all().take(asked).find(|format| format.recognises(record)).or_else(last_resort).unwrap_or(&self.main)
    }
}

// A method that is left to its default here would change what is sent.
#[deny(clippy::missing_trait_methods)]
impl Format for MixedFormat {
    fn park(&self, record: &Record) -> Result<Park, Undecodable> {
        self.of(record).park(record)
    }

    fn words(&self) -> ParkWords {
        self.main.words()
    }

    fn path_use(&self) -> PathUse {
        self.all().map(|format| format.path_use()).max().unwrap_or_default()
    }

    fn recognises(&self, record: &Record) -> bool {
        self.main.recognises(record)
    }

    fn retrying(&self, record: &Record) -> Retrying {
        self.of(record).retrying(record)
    }

    fn lacks(&self, park: &Record) -> Lacks {
        self.of(park).lacks(park)
    }

    fn is_share_group(&self) -> bool {
        self.main.is_share_group()
    }

    fn whole_error(&self, park: &Record) -> Option<String> {
        self.of(park).whole_error(park)
    }

    fn outgoing(&self, park: &Record) -> Result<Outgoing, Undecodable> {
        self.of(park).outgoing(park)
    }

    fn outgoing_to(&self, first: &Record, others: &[Record], to: &[Recipient]) -> Result<Outgoing, Undecodable> {
        self.of(first).outgoing_to(first, others, to)
    }

    /// Some writer on the topic may drop headers.
    fn new_parks(&self) -> NewParksKeep {
        match self.main.new_parks() {
            NewParksKeep::KeepHeaders if !self.others.is_empty() => NewParksKeep::KeepOriginOrBytes,
            less => less,
        }
    }

    fn edits(&self) -> &str {
        self.main.edits()
    }

    fn event_of(&self, input: &Record) -> Option<(Identity, bool)> {
        self.main.event_of(input)
    }

    fn parks_again_as_itself(&self) -> bool {
        self.main.parks_again_as_itself()
    }
}
