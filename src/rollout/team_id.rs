//! The built-in rollout: a record is new if a header names its team, and old if only its body does.

use std::borrow::Cow;

use super::share::Split;
use super::wire::{HeaderFault, SenderName, TeamSender, Wire, short};
use crate::runtime::prelude::*;

/// What the team header says.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TeamHeader {
    Usable(u32),
    Missing,
    Malformed,
}

/// What the body's top-level team id says.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum BodyTeam<'a> {
    Is(u32),
    /// The JSON text of any value that is not a team id.
    Other(Cow<'a, str>),
    /// An object without a team id.
    Missing,
    /// Not a JSON object, so it names no team and contradicts no header.
    NotAnObject,
}

/// Where one record names its team.
pub struct TeamIds<'a> {
    pub header: TeamHeader,
    pub body: BodyTeam<'a>,
    /// The event's name. It is needed only where `agree` is false, so an observer may skip it otherwise.
    pub event: Option<Cow<'a, str>>,
}

impl TeamIds<'_> {
    /// Whether the header is usable and the body does not contradict it.
    pub fn agree(&self) -> bool {
        match (self.header, &self.body) {
            (TeamHeader::Usable(team), BodyTeam::Is(other)) => team == *other,
            (TeamHeader::Usable(_), BodyTeam::NotAnObject) => true,
            _ => false,
        }
    }

    /// Gives what the record counted as. One with a good header costs only a few additions.
    pub fn count_in(&self, wire: &mut Wire, record: &Record, at: Millis) -> Split {
        let (cause, header_team) = match self.header {
            _ if self.agree() => return wire.add_new(at),
            TeamHeader::Usable(team) => (HeaderFault::Mismatch, Some(team)),
            TeamHeader::Missing => (HeaderFault::Missing, None),
            TeamHeader::Malformed => (HeaderFault::Malformed, None),
        };
        let (number, other) = match &self.body {
            BodyTeam::Is(team) => (Some(*team), None),
            BodyTeam::Other(text) => (None, Some(text.as_ref())),
            BodyTeam::Missing | BodyTeam::NotAnObject => (None, None),
        };
        let key = (cause, header_team, number, other, &self.event);
        let sender = || {
            let body_team = number.map(|team| team.to_string()).or(other.map(short));
            SenderName::Team(TeamSender { cause, header_team, body_team, event: self.event.as_deref().map(short) })
        };
        match cause {
            HeaderFault::Mismatch => wire.add_mismatch(record, at, key, sender),
            _ => wire.add_old(record, at, key, sender),
        }
    }
}
