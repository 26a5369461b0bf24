//! PostHog's records as its producers write them, and a pipeline under names of its own.

use rdkafka::admin::AdminOptions;
use serde_json::{Value, json};

use super::{Kafka, Rec, now_ms, unique, utc, wait_until};

/// The body of an event, with its fields in PostHog's order.
pub fn body(uuid: &str, team: u32, event: &str, properties: &Value, at_ms: i64) -> String {
    let (event, properties) = (json!(event), json!(properties.to_string()));
    let time = utc(at_ms, "%Y-%m-%d %H:%M:%S%.3f");
    format!(
        r#"{{"uuid":"{uuid}","event":{event},"properties":{properties},"timestamp":"{time}","team_id":{team},"project_id":{team},"distinct_id":"user-1","elements_chain":"","created_at":"{time}","captured_at":"{time}","person_id":"0190a8a0-0000-7000-8000-000000000001","person_properties":"{{}}","person_created_at":"2026-01-01 00:00:00","person_mode":"full"}}"#
    )
}

pub fn event_at(team: u32, name: &str, properties: &Value, at_ms: i64) -> Rec {
    let uuid = format!("{:08x}-0000-7000-8000-{:012x}", fastrand::u32(..), fastrand::u64(..1 << 48));
    let record = Rec::new(body(&uuid, team, name, properties, at_ms)).key(uuid).at(at_ms);
    record.header("team_id", team.to_string()).header("productTrack", "general")
}

/// An event of just now, with the header. `.without_header("team_id")` makes it an old producer's, and
/// `.set_header("team_id", "7")` a mismatch.
pub fn event(team: u32, name: &str) -> Rec {
    event_at(team, name, &json!({"$browser": "Firefox"}), now_ms())
}

/// A tag that `workflow`, or else a user, added to an account or removed from it.
pub fn tag_change(team: u32, account: &str, tag: &str, added: bool, workflow: Option<&str>, at_ms: i64) -> Rec {
    let properties = json!({
        "account_id": account, "account_external_id": format!("ext-{account}"), "account_name": format!("Name of {account}"),
        "tag": tag, "tag_id": unique("tag"), "workflow_id": workflow,
        "actor_type": if workflow.is_some() { "workflow" } else { "user" },
    });
    event_at(team, if added { "$account_tag_added" } else { "$account_tag_removed" }, &properties, at_ms)
}

/// The three topics, and the two groups' names.
#[derive(Clone)]
pub struct Pipeline {
    pub kafka: Kafka,
    pub events: String,
    pub dlq: String,
    pub staging: String,
    pub group: String,
    pub worker_group: String,
}

impl Pipeline {
    /// PostHog's own names, after `prefix`. It creates nothing.
    pub fn named(kafka: &Kafka, prefix: &str) -> Self {
        let [events, dlq, staging, group, worker_group] = [
            "clickhouse_events_json",
            "cdp_events_dlq",
            "cdp_events_dlq_replay",
            "cdp-processed-events-consumer",
            "cdp-dlq-replay",
        ]
        .map(|name| format!("{prefix}{name}"));
        Self { kafka: kafka.clone(), events, dlq, staging, group, worker_group }
    }

    /// The events topic has three partitions and its group's commits. The others have one partition.
    pub fn create(kafka: &Kafka) -> Self {
        let pipeline = Self::named(kafka, &(unique("ph") + "."));
        kafka.create_topic(&pipeline.events, 3);
        kafka.create_topic(&pipeline.dlq, 1);
        kafka.create_topic(&pipeline.staging, 1);
        kafka.commit_ends(&pipeline.group, &pipeline.events);
        pipeline
    }

    /// The profile's `[pipelines.posthog]` table. More keys can be appended.
    pub fn table(&self) -> String {
        let Self { events, dlq, staging, group, worker_group, .. } = self;
        format!(
            "[pipelines.posthog]\npreset = 'posthog'\ntopic = '{events}'\ngroup = '{group}'\ndlq_topic = '{dlq}'\n\
             staging_topic = '{staging}'\nworker_group = '{worker_group}'\n"
        )
    }

    /// A whole profile, which ends in the pipeline's table.
    pub fn profile(&self, ledger: &str) -> String {
        self.kafka.profile(ledger) + &self.table()
    }

    /// Drops the worker's offsets, as Kafka does once it has been idle for a week.
    pub fn expire_worker_offsets(&self) {
        let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
        wait_until("the worker's group to go", || {
            let deleted = self.kafka.admin.delete_groups(&[&self.worker_group], &AdminOptions::new());
            runtime.block_on(deleted).unwrap()[0].is_ok()
        });
    }

    /// `event` as the consumer parks it, having read it at `offset`. Parks of one offset and step are duplicates.
    pub fn park(&self, event: Rec, offset: i64, step: &str, reason: &str) -> Rec {
        let knows_team = !matches!(step, "parse" | "lookup");
        let known = |value: &str| if knows_team { value.to_owned() } else { String::new() };
        let team = if knows_team { event.json()["team_id"].to_string() } else { String::new() };
        let parked_at = event.timestamp.unwrap_or_else(now_ms);
        let headers = [
            ("dlq_step", step.to_owned()),
            ("dlq_reason", reason.to_owned()),
            ("dlq_class", known("drift")),
            ("dlq_hog_function_ids", known("function-1")),
            ("dlq_hog_flow_ids", String::new()),
            ("dlq_kinds", known("hog_function")),
            ("dlq_team_id", team),
            ("dlq_timestamp", utc(parked_at, "%Y-%m-%dT%H:%M:%S%.3fZ")),
            ("dlq_topic", self.events.clone()),
            ("dlq_partition", event.partition.to_string()),
            ("dlq_offset", offset.to_string()),
            ("dlq_consumer_group", self.group.clone()),
        ];
        headers.into_iter().fold(event.partition(0), |record, (name, value)| record.header(name, value))
    }
}
