//! The two places where an event can name its team: a header and the body.

use std::borrow::Cow;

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
}
