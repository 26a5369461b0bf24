//! An event on PostHog's busy topic: the team in its header, and the few fields of its body that parkwatch needs.

use std::borrow::Cow;

use crate::record::Record;
use crate::record::skim::{self, Raw};
use crate::rollout::{BodyTeam, TeamHeader};

pub use tag::{Actor, Change, TagEvent, Tagging};

mod tag;
#[cfg(test)]
mod tests;

/// What the first header named `team_id` says.
pub fn team_header(record: &Record) -> TeamHeader {
    let Some(value) = record.header("team_id") else { return TeamHeader::Missing };
    header_team(value).map_or(TeamHeader::Malformed, TeamHeader::Usable)
}

/// The team that the consumer takes from a header's value: whatever JavaScript's `Number()` makes a team id.
pub fn header_team(value: &[u8]) -> Option<u32> {
    let is_space = |c: char| c == '\u{feff}' || (c.is_whitespace() && c != '\u{85}');
    let text = std::str::from_utf8(value).ok()?.trim_matches(is_space);
    let radix = match text.as_bytes() {
        [b'0', b'x' | b'X', ..] => 16,
        [b'0', b'o' | b'O', ..] => 8,
        [b'0', b'b' | b'B', ..] => 2,
        // Rust also reads `inf` and `nan`, but neither is a team id.
        _ => return team_id(text.parse().ok()?),
    };
    let digits = text.get(2..).filter(|digits| !digits.starts_with('+'))?;
    team_id(u32::from_str_radix(digits, radix).ok()?.into())
}

fn team_id(number: f64) -> Option<u32> {
    let whole = number as u32;
    (f64::from(whole) == number && (1..=i32::MAX as u32).contains(&whole)).then_some(whole)
}

/// The top-level fields of a body, as a full parse would find them: the last of a repeated key wins.
#[derive(Clone, Copy, Debug, Default)]
pub struct EventBody<'a> {
    is_object: bool,
    team_id: Option<Raw<'a>>,
    event: Option<Raw<'a>>,
    uuid: Option<Raw<'a>>,
    timestamp: Option<Raw<'a>>,
    properties: Option<Raw<'a>>,
}

impl<'a> EventBody<'a> {
    /// Anything but a valid JSON object gives a body without fields.
    pub fn skim(value: &'a [u8]) -> Self {
        let mut body = Self { is_object: true, ..Self::default() };
        let valid = skim::members(value, |key, raw| match key {
            b"team_id" => body.team_id = Some(raw),
            b"event" => body.event = Some(raw),
            b"uuid" => body.uuid = Some(raw),
            b"timestamp" => body.timestamp = Some(raw),
            b"properties" => body.properties = Some(raw),
            _ => {}
        });
        if valid.is_some() { body } else { Self::default() }
    }

    pub fn team(&self) -> BodyTeam<'a> {
        match self.team_id {
            _ if !self.is_object => BodyTeam::NotAnObject,
            None => BodyTeam::Missing,
            Some(raw) => match raw.number().and_then(team_id) {
                Some(team) => BodyTeam::Is(team),
                None => BodyTeam::Other(String::from_utf8_lossy(raw.bytes())),
            },
        }
    }

    pub fn event(&self) -> Option<Cow<'a, str>> {
        self.event?.text()
    }
}
