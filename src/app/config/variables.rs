//! The variables that Lago's own services read, so that `--preset lago` needs nothing more on one of its hosts.

use anyhow::{Context, Result, anyhow, bail};

use super::pipeline::{PipelineTable, TopicName};
use super::properties::{BOOTSTRAP, Properties};

pub const PRESET: &str = "lago";
pub const PASSWORD: &str = "LAGO_KAFKA_PASSWORD";

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

/// `None` where Lago's brokers are not set.
pub(super) fn connection() -> Result<Option<Properties>> {
    let Some(brokers) = variable("LAGO_KAFKA_BOOTSTRAP_SERVERS") else { return Ok(None) };
    let tls = match variable("LAGO_KAFKA_TLS").map(|value| value.to_lowercase()).as_deref() {
        Some("true" | "t" | "1") => true,
        Some("false" | "f" | "0") | None => false,
        Some(_) => bail!("LAGO_KAFKA_TLS is `true` or `false`"),
    };
    let mut properties = Properties::default();
    properties.set(BOOTSTRAP, &brokers);
    if let Some(mechanism) = variable("LAGO_KAFKA_SCRAM_ALGORITHM") {
        properties.set("security.protocol", if tls { "sasl_ssl" } else { "sasl_plaintext" });
        properties.set("sasl.mechanism", &mechanism);
        for (key, name) in [("sasl.username", "LAGO_KAFKA_USERNAME"), ("sasl.password", PASSWORD)] {
            let value =
                variable(name).with_context(|| format!("LAGO_KAFKA_SCRAM_ALGORITHM is set, but {name} is not"))?;
            properties.set(key, &value);
        }
    } else if tls {
        properties.set("security.protocol", "ssl");
    }
    Ok(Some(properties))
}

/// Fills in the names that neither the profile nor a flag gives.
pub(super) fn name(table: &mut PipelineTable, default_topic: &str) -> Result<()> {
    for (topic, name) in [
        (&mut table.topic, "LAGO_KAFKA_RAW_EVENTS_TOPIC"),
        (&mut table.enriched_topic, "LAGO_KAFKA_ENRICHED_EVENTS_TOPIC"),
        (&mut table.expanded_topic, "LAGO_KAFKA_ENRICHED_EVENTS_EXPANDED_TOPIC"),
        (&mut table.dlq_topic, "LAGO_KAFKA_EVENTS_DEAD_LETTER_TOPIC"),
    ] {
        if topic.is_none() {
            *topic = variable(name).map(TopicName::try_from).transpose().map_err(|why| anyhow!("{name}: {why}"))?;
        }
    }
    let raw = table.topic.as_ref().map_or(default_topic, |topic| &topic.0);
    let group = variable("LAGO_KAFKA_CONSUMER_GROUP").map(|prefix| format!("{prefix}_{raw}"));
    table.group = table.group.take().or(group);
    Ok(())
}
