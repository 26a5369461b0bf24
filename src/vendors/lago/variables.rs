//! The variables that Lago's own services read, so that `--preset lago` needs nothing more on one of its hosts.

use anyhow::{Context, Result, anyhow, bail};

use crate::kafka::check_topic_name;

pub const PASSWORD: &str = "LAGO_KAFKA_PASSWORD";

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

/// As librdkafka's properties. `None` where Lago's brokers are not set.
pub fn connection() -> Result<Option<Vec<(&'static str, String)>>> {
    let Some(brokers) = variable("LAGO_KAFKA_BOOTSTRAP_SERVERS") else { return Ok(None) };
    let tls = match variable("LAGO_KAFKA_TLS").map(|value| value.to_lowercase()).as_deref() {
        Some("true" | "t" | "1") => true,
        Some("false" | "f" | "0") | None => false,
        Some(_) => bail!("LAGO_KAFKA_TLS is `true` or `false`"),
    };
    let mut properties = vec![("bootstrap.servers", brokers)];
    if let Some(mechanism) = variable("LAGO_KAFKA_SCRAM_ALGORITHM") {
        properties.push(("security.protocol", if tls { "sasl_ssl" } else { "sasl_plaintext" }.into()));
        properties.push(("sasl.mechanism", mechanism));
        for (key, name) in [("sasl.username", "LAGO_KAFKA_USERNAME"), ("sasl.password", PASSWORD)] {
            let value =
                variable(name).with_context(|| format!("LAGO_KAFKA_SCRAM_ALGORITHM is set, but {name} is not"))?;
            properties.push((key, value));
        }
    } else if tls {
        properties.push(("security.protocol", "ssl".into()));
    }
    Ok(Some(properties))
}

/// The topic for this key of the profile.
pub fn topic(key: &str) -> Result<Option<String>> {
    let name = match key {
        "topic" => "LAGO_KAFKA_RAW_EVENTS_TOPIC",
        "enriched_topic" => "LAGO_KAFKA_ENRICHED_EVENTS_TOPIC",
        "expanded_topic" => "LAGO_KAFKA_ENRICHED_EVENTS_EXPANDED_TOPIC",
        "dlq_topic" => "LAGO_KAFKA_EVENTS_DEAD_LETTER_TOPIC",
        _ => return Ok(None),
    };
    let topic = variable(name);
    topic.as_deref().map(check_topic_name).transpose().map_err(|why| anyhow!("{name}: {why}"))?;
    Ok(topic)
}

pub fn group(raw_topic: &str) -> Option<String> {
    variable("LAGO_KAFKA_CONSUMER_GROUP").map(|prefix| format!("{prefix}_{raw_topic}"))
}
