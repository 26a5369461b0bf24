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
