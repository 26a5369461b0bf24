//! A format whose parks cannot be told apart or sent without their schema, because its routing is in their values.

use std::borrow::Cow;

use super::ParkWords;
use super::format::{Format, Lacks, NewParksKeep, Park, PathUse, Recipient, Retrying, Undecodable};
use crate::filter::FilterNeeds;
use crate::record::Outgoing;
use crate::runtime::prelude::*;
use crate::schema::TopicDecoder;

/// Decodes each record that its caller has not, so that plans and runs read a park just as the index did.
#[derive(derive_more::Debug)]
pub struct DecodingFormat {
    pub format: Arc<dyn Format>,
    #[debug(skip)]
    pub decoder: Mutex<TopicDecoder>,
}

impl DecodingFormat {
    fn decoded<'a>(&self, record: &'a Record<'a>) -> Cow<'a, Record<'a>> {
        match record.decodings {
            Some(_) => Cow::Borrowed(record),
            None => self.decoder.lock().decode_for(record, &FilterNeeds::VALUE),
        }
    }
}

// A method that is left to its default here would change what is sent.
#[deny(clippy::missing_trait_methods)]
impl Format for DecodingFormat {
    fn park(&self, record: &Record) -> Result<Park, Undecodable> {
        self.format.park(&self.decoded(record))
    }

    fn words(&self) -> ParkWords {
        self.format.words()
    }

    fn path_use(&self) -> PathUse {
        self.format.path_use()
    }

    fn recognises(&self, record: &Record) -> bool {
        self.format.recognises(&self.decoded(record))
    }

    fn retrying(&self, record: &Record) -> Retrying {
        self.format.retrying(&self.decoded(record))
    }

    fn lacks(&self, park: &Record) -> Lacks {
        self.format.lacks(&self.decoded(park))
    }

    fn is_share_group(&self) -> bool {
        self.format.is_share_group()
    }

    fn whole_error(&self, park: &Record) -> Option<String> {
        self.format.whole_error(&self.decoded(park))
    }

    fn outgoing(&self, park: &Record) -> Result<Outgoing, Undecodable> {
        self.format.outgoing(&self.decoded(park))
    }

    fn outgoing_to(&self, first: &Record, others: &[Record], to: &[Recipient]) -> Result<Outgoing, Undecodable> {
        self.format.outgoing_to(&self.decoded(first), others, to)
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
