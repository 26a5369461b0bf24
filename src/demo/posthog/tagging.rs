//! Workflows that tag accounts: a pair that loops, a pair that will once it is triggered, and a bulk sync.

use serde_json::{Value, json};

use super::traffic;
use crate::demo::broker::DemoRecord;
use crate::demo::clock::{TICKS_PER_SECOND, Tick};

/// When the tag `on` is added, it sets the account's tags to `sets`.
struct DemoWorkflow {
    id: &'static str,
    team: u32,
    name: &'static str,
    on: &'static str,
    sets: &'static str,
}

const fn workflow(id: &'static str, team: u32, name: &'static str, [on, sets]: [&'static str; 2]) -> DemoWorkflow {
    DemoWorkflow { id, team, name, on, sets }
}

const LOOPING: [DemoWorkflow; 2] = [
    workflow("0193a1c4-7b10-4e52-8a31-5d0c2f6e9a01", 42, "Tag VIP", ["downgraded", "vip"]),
    workflow("0193b7e2-19c4-4d07-9b6e-83f1a4c2d502", 42, "Downgrade", ["vip", "downgraded"]),
];
const DORMANT: [DemoWorkflow; 2] = [
    workflow("0194c3d8-52aa-4f19-a7c0-1e9b6d3f7c03", 118, "Flag churn risk", ["won-back", "at-risk"]),
    workflow("0194d9f1-8e37-4a6b-b2d4-c7a05e81b604", 118, "Win back", ["at-risk", "won-back"]),
];
const SYNC: DemoWorkflow =
    workflow("0195e5a6-03fd-4c88-8f15-4b2d9c70e305", 7, "Sync CRM segment", ["imported", "enterprise"]);

const LOOPING_ACCOUNTS: [&str; 3] = ["Alder Freight", "Basalt Labs", "Cinder Foods"];
/// Quick enough for three laps to show within ten seconds of any launch.
const TICKS_PER_STEP: u64 = 5;
const SYNC_EVERY_SECONDS: u64 = 600;
const SYNC_SECONDS: u64 = 60;
const SYNCED_PER_SECOND: u64 = 40;

/// The definitions, as PostHog's API lists them.
pub fn workflows() -> Value {
    let results: Vec<Value> = LOOPING.iter().chain(&DORMANT).chain([&SYNC]).map(DemoWorkflow::definition).collect();
    json!({"count": results.len(), "next": null, "results": results})
}

pub fn events(tick: Tick) -> Vec<DemoRecord> {
    let mut events = Vec::new();
    for (number, account) in (0..).zip(LOOPING_ACCOUNTS) {
        let moment = tick.count + number;
        if moment.is_multiple_of(TICKS_PER_STEP) {
            let workflow = &LOOPING[(moment / TICKS_PER_STEP % 2) as usize];
            events.push(workflow.change("$account_tag_removed", workflow.on, number, account, tick.now_ms));
            events.push(workflow.change("$account_tag_added", workflow.sets, number, account, tick.now_ms));
        }
    }
    if tick.second() % SYNC_EVERY_SECONDS < SYNC_SECONDS {
        let each = SYNCED_PER_SECOND / TICKS_PER_SECOND;
        for number in tick.count * each..(tick.count + 1) * each {
            let account = format!("Account {number}");
            events.push(SYNC.change("$account_tag_added", SYNC.sets, number, &account, tick.now_ms));
        }
    }
    events
}

impl DemoWorkflow {
    fn definition(&self) -> Value {
        let filters = json!({
            "events": [{"id": "$account_tag_added", "type": "events"}],
            "properties": [{"key": "tag", "value": [self.on], "operator": "exact", "type": "event"}],
        });
        let inputs = json!({
            "external_id": {"value": "{event.properties.account_external_id}"},
            "tags": {"value": [self.sets]},
            "tags_mode": {"value": "set"},
        });
        let config = json!({"template_id": "template-posthog-tag-account", "inputs": inputs});
        json!({
            "id": self.id, "team_id": self.team, "name": self.name, "status": "active",
            "trigger": {"type": "event", "filters": filters},
            "actions": [{"id": "tag", "type": "function", "config": config}],
        })
    }

    fn change(&self, event: &str, tag: &str, account: u64, account_name: &str, at_ms: i64) -> DemoRecord {
        let properties = json!({
            "account_id": format!("acc-{}-{account}", self.team), "account_external_id": format!("crm-{account}"),
            "account_name": account_name, "tag": tag, "tag_id": traffic::uuid(),
            "actor_type": "workflow", "workflow_id": self.id,
        });
        traffic::event(self.team, event, &properties.to_string(), at_ms)
    }
}
