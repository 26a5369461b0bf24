//! The events that PostHog emits when a tag is added to an account, or removed from it.

use super::EventBody;
use crate::record::skim::{self, Raw};
use crate::record::text::parse_time;
use crate::rollout::BodyTeam;
use crate::runtime::prelude::*;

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

    pub fn opposite(self) -> Self {
        match self {
            Self::Added => Self::Removed,
            Self::Removed => Self::Added,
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

impl EventBody<'_> {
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
            time: name(self.timestamp).as_deref().and_then(parse_time),
            account: name(account)?,
            account_name: name(account_name).or_else(|| name(external_id)),
            tag: name(tag)?.trim().to_lowercase(),
            change,
            actor,
        })
    }
}

/// A string that is not empty, or a number as it is written.
fn name(raw: Option<Raw>) -> Option<String> {
    let raw = raw?;
    let text = raw.text().or_else(|| raw.number().map(|_| String::from_utf8_lossy(raw.bytes())))?;
    (1..=LONGEST_NAME).contains(&text.len()).then(|| text.into_owned())
}
