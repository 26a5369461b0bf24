//! A format whose parks are amended once they are read. What it sends stays the same.

use super::ParkWords;
use super::format::{Format, Lacks, NewParksKeep, Park, PathUse, Recipient, Retrying, Undecodable};
use crate::record::Outgoing;
use crate::runtime::prelude::*;

type Amend = dyn Fn(Park, &Record) -> Park + Send + Sync;

#[derive(derive_more::Debug)]
pub struct AmendedFormat {
    pub format: Arc<dyn Format>,
    #[debug(skip)]
    pub amend: Box<Amend>,
    /// Whether `amend` gives another reason, which the format's whole error would not match.
    pub replaces_reason: bool,
    /// That of `amend`.
    pub path_use: PathUse,
    /// In place of the format's own.
    pub words: Option<ParkWords>,
}

impl AmendedFormat {
    /// For an `amend` that reads no value, and leaves the reason and the labels' meaning as they are.
    pub fn new(format: Arc<dyn Format>, amend: Box<Amend>) -> Self {
        Self { format, amend, replaces_reason: false, path_use: PathUse::Nothing, words: None }
    }
}

// A method that is left to its default here would change what is sent.
#[deny(clippy::missing_trait_methods)]
impl Format for AmendedFormat {
    fn park(&self, record: &Record) -> Result<Park, Undecodable> {
        Ok((self.amend)(self.format.park(record)?, record))
    }

    fn words(&self) -> ParkWords {
        self.words.clone().unwrap_or_else(|| self.format.words())
    }

    fn path_use(&self) -> PathUse {
        self.format.path_use().max(self.path_use)
    }

    fn recognises(&self, record: &Record) -> bool {
        self.format.recognises(record)
    }

    fn retrying(&self, record: &Record) -> Retrying {
        self.format.retrying(record)
    }

    fn lacks(&self, park: &Record) -> Lacks {
        self.format.lacks(park)
    }

    fn is_share_group(&self) -> bool {
        self.format.is_share_group()
    }

    fn whole_error(&self, park: &Record) -> Option<String> {
        self.format.whole_error(park).filter(|_| !self.replaces_reason)
    }

    fn outgoing(&self, park: &Record) -> Result<Outgoing, Undecodable> {
        self.format.outgoing(park)
    }

    fn outgoing_to(&self, first: &Record, others: &[Record], to: &[Recipient]) -> Result<Outgoing, Undecodable> {
        self.format.outgoing_to(first, others, to)
    }

    fn new_parks(&self) -> NewParksKeep {
        self.format.new_parks()
    }

    fn edits(&self) -> &str {
        self.format.edits()
    }

    fn event_of(&self, input: &Record) -> Option<(Identity, bool)> {
        self.format.event_of(input)
    }

    fn parks_again_as_itself(&self) -> bool {
        self.format.parks_again_as_itself()
    }
}
