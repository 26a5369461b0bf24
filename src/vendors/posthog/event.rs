//! An event on PostHog's busy topic: the team in its header, and the few fields of its body that parkwatch needs,
//! among them any tag that was added to an account or removed from it.

use std::borrow::Cow;
use std::sync::LazyLock;

use memchr::memmem::Finder;

use crate::record::key_search::KeySearch;
use crate::record::skim::{self, Raw};
use crate::rollout::{BodyTeam, TeamHeader};
use crate::runtime::prelude::*;

#[cfg(test)]
mod tests;

/// What the first header named `team_id` says.
pub fn team_header(record: &Record) -> TeamHeader {
    let Some(value) = record.header("team_id") else { return TeamHeader::Missing };
    header_team(value).map_or(TeamHeader::Malformed, TeamHeader::Usable)
}

/// The team that the consumer takes from a header's value: whatever JavaScript's `Number()` makes a team id.
pub fn header_team(value: &[u8]) -> Option<u32> {
    plain_team(value).or_else(|| spelt_team(value))
}

/// Nearly every team id is only a few digits.
fn plain_team(digits: &[u8]) -> Option<u32> {
    let add = |team: u32, digit: &u8| digit.is_ascii_digit().then(|| team * 10 + u32::from(digit - b'0'));
    digits.iter().take(9).try_fold(0, add).filter(|team| *team > 0 && digits.len() <= 9)
}

fn spelt_team(value: &[u8]) -> Option<u32> {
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

/// Whether a few searches show that a body is no tag event, and either names this team or is no JSON object at all.
pub fn is_ordinary_at_a_glance(body: &[u8], team: u32) -> bool {
    static TEAM_ID: LazyLock<KeySearch> = LazyLock::new(|| KeySearch::new("team_id"));
    static TAG_EVENT: LazyLock<Finder> = LazyLock::new(|| Finder::new("$account_tag_"));
    // In a string, a brace is followed by `\"` instead.
    let may_open_object = |at: usize| at > 0 && body.get(at + 1).is_some_and(|next| *next == b'"' || *next <= b' ');
    let mut names_team = false;
    !memchr::memchr_iter(b'{', body).any(may_open_object)
        && TEAM_ID.all_pass(body, false, |value| {
            names_team = plain_team(value) == Some(team);
            names_team
        })
        && names_team
        && TAG_EVENT.find(body).is_none()
}

/// The top-level fields of a body, as a full parse would find them: the last of a repeated key wins.
#[derive(Clone, Copy, Debug, Default)]
pub struct EventBody<'a> {
    is_object: bool,
    team_id: Option<Raw<'a>>,
    event: Option<Raw<'a>>,
    uuid: Option<Raw<'a>>,
    timestamp: Option<Raw<'a>>,
    pub(super) properties: Option<Raw<'a>>,
    pub(super) person_id: Option<Raw<'a>>,
    pub(super) person_properties: Option<Raw<'a>>,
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
            b"person_id" => body.person_id = Some(raw),
            b"person_properties" => body.person_properties = Some(raw),
            _ => {}
        });
        if valid.is_some() { body } else { Self::default() }
    }

    pub fn team(&self) -> BodyTeam<'a> {
        match self.team_id {
            _ if !self.is_object => BodyTeam::NotAnObject,
            None => BodyTeam::Missing,
            Some(raw) => match plain_team(raw.bytes()).or_else(|| team_id(raw.number()?)) {
                Some(team) => BodyTeam::Is(team),
                None => BodyTeam::Other(String::from_utf8_lossy(raw.bytes())),
            },
        }
    }

    pub fn event(&self) -> Option<Cow<'a, str>> {
        self.event?.text()
    }

    /// `None` for the great majority of events, which are not about tags.
    pub fn tagging(&self) -> Option<Tagging> {
        let change = Change::of_event(&self.event?.unquoted()?)?;
        Some(self.tag_event(change).map_or(Tagging::Unreadable, Tagging::Event))
    }

    fn tag_event(&self, change: Change) -> Option<TagEvent> {
        let BodyTeam::Is(team) = self.team() else { return None };
        let properties = self.properties?;
        let properties = properties.unquoted().unwrap_or(properties.bytes().into());
        let [mut account, mut account_name, mut external_id, mut tag, mut actor_type, mut workflow] = [None; 6];
        skim::members(&properties, |key, raw| match key {
            b"account_id" => account = Some(raw),
            b"account_name" => account_name = Some(raw),
            b"account_external_id" => external_id = Some(raw),
            b"tag" => tag = Some(raw),
            b"actor_type" => actor_type = Some(raw),
            b"workflow_id" => workflow = Some(raw),
            _ => {}
        })?;
        let actor = match (name(actor_type).as_deref(), name(workflow)) {
            (Some("user"), _) => Actor::User,
            (_, Some(workflow)) => Actor::Workflow(workflow),
            (Some("system"), None) => Actor::System,
            _ => Actor::Unknown,
        };
        Some(TagEvent {
            uuid: name(self.uuid),
            team,
            time: name(self.timestamp).as_deref().and_then(text::parse_time),
            account: name(account)?,
            account_name: name(account_name).or_else(|| name(external_id)),
            tag: name(tag)?.trim().to_lowercase(),
            change,
            actor,
        })
    }
}

/// PostHog's own limit is 255 characters. Longer names come from elsewhere, and would make tables unbounded.
const LONGEST_NAME: usize = 1024;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Change {
    Added,
    Removed,
}

impl Change {
    pub fn of_event(name: &[u8]) -> Option<Self> {
        match name {
            b"$account_tag_added" => Some(Self::Added),
            b"$account_tag_removed" => Some(Self::Removed),
            _ => None,
        }
    }
}

/// Who wrote a tag.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(rename_all = "snake_case", tag = "type", content = "id")]
pub enum Actor {
    Workflow(String),
    User,
    System,
    Unknown,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TagEvent {
    pub uuid: Option<String>,
    pub team: u32,
    pub time: Option<Millis>,
    pub account: String,
    /// The account's name, or else its external id.
    pub account_name: Option<String>,
    pub tag: String,
    pub change: Change,
    pub actor: Actor,
}

/// What an event says about tags.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Tagging {
    Event(TagEvent),
    /// Named like a tag event, but without a team, an account or a tag.
    Unreadable,
}

/// A string that is not empty, or a number as it is written.
fn name(raw: Option<Raw>) -> Option<String> {
    let raw = raw?;
    let text = raw.text().or_else(|| raw.number().map(|_| String::from_utf8_lossy(raw.bytes())))?;
    (1..=LONGEST_NAME).contains(&text.len()).then(|| text.into_owned())
}
