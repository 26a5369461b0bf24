mod cycles;
mod live;

use serde_json::{Value, json};

use super::*;
use crate::record::Millis;
use crate::vendors::posthog::event::{Actor, Change, TagEvent};
use crate::vendors::posthog::flows::Page;

pub const NOW: Millis = 1_793_696_640_000;
pub const RULES: LoopThresholds = LoopThresholds { laps: 3, window: 600_000, bulk_per_minute: 300 };

pub fn analyse(flows: &Value) -> Definitions {
    let page = Page::parse(&flows.to_string()).unwrap();
    Definitions::analyse(page.flows, page.unreadable, false, None)
}

fn signed(tag: &str) -> (Change, &str) {
    (if tag.starts_with('+') { Change::Added } else { Change::Removed }, &tag[1..])
}

/// `who` is a workflow or `user`, `what` is `+tag` or `-tag`, and `at` is seconds from `NOW`.
pub fn change(who: &str, what: &str, account: &str, at: i64) -> TagEvent {
    let (change, tag) = signed(what);
    TagEvent {
        uuid: Some(format!("{who} {what} {account} {at}")),
        team: 42,
        time: Some(NOW + at * 1000),
        account: account.into(),
        account_name: None,
        tag: tag.into(),
        change,
        actor: if who == "user" { Actor::User } else { Actor::Workflow(who.into()) },
    }
}

/// A workflow that runs on `+tag` or `-tag`, or on any tag for a bare sign, and takes actions like `set x y`.
pub fn flow(id: &str, on: &str, actions: &[&str]) -> Value {
    let (change, tag) = signed(on);
    let event = if change == Change::Added { "$account_tag_added" } else { "$account_tag_removed" };
    let filter = if tag.is_empty() { json!([]) } else { json!([{"key": "tag", "value": [tag], "operator": "exact"}]) };
    let action = |action: &&str| {
        let words: Vec<_> = action.split(' ').collect();
        let inputs = json!({"tags": {"value": words[1..]}, "tags_mode": {"value": words[0]}});
        json!({"config": {"template_id": "template-posthog-tag-account", "inputs": inputs}})
    };
    json!({
        "id": id, "name": id.to_uppercase(), "status": "active", "actions": actions.iter().map(action).collect::<Value>(),
        "trigger": {"type": "event", "filters": {"events": [{"id": event}], "properties": filter}},
    })
}
