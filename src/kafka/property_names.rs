//! Tells a misspelt connection property from one that has nothing to do with the connection.

use rdkafka::ClientConfig;
use rdkafka::error::KafkaError;
use rdkafka::types::RDKafkaConfRes;

use crate::runtime::prelude::*;

/// Only properties that start so are passed on. A list of what is forbidden would miss aliases and new properties.
const CONNECTION: &[&str] = &[
    "api.version.",
    "broker.",
    "builtin.features",
    "client.",
    "connections.",
    "debug",
    "enable.sasl.",
    "enable.ssl.",
    "log_level",
    "receive.message.max.bytes",
    "reconnect.",
    "sasl.",
    "security.",
    "socket.",
    "ssl.",
];

/// What a misspelt key may have meant, besides those of `JAVA_LOGIN`.
const USUAL: &[&str] = &[
    "aws.profile",
    "aws.region",
    "aws.role.arn",
    "basic.auth.credentials.source",
    "basic.auth.user.info",
    "bootstrap.servers",
    "client.id",
    "enable.ssl.certificate.verification",
    "sasl.jaas.config",
    "sasl.mechanism",
    "sasl.oauthbearer.client.credentials.client.id",
    "sasl.oauthbearer.client.credentials.client.secret",
    "sasl.oauthbearer.client.id",
    "sasl.oauthbearer.client.secret",
    "sasl.oauthbearer.extensions",
    "sasl.oauthbearer.method",
    "sasl.oauthbearer.scope",
    "sasl.oauthbearer.token.command",
    "sasl.oauthbearer.token.endpoint.url",
    "sasl.password",
    "sasl.username",
    "schema.registry.url",
    "security.protocol",
    "ssl.ca.location",
    "ssl.certificate.location",
    "ssl.endpoint.identification.algorithm",
    "ssl.key.location",
    "ssl.key.password",
    "ssl.keystore.location",
    "ssl.keystore.password",
];

/// Java's keys that a connection cannot do without, and that only `--command-config` translates.
const JAVA_LOGIN: &[&str] = &[
    "sasl.client.callback.handler.class",
    "sasl.login.callback.handler.class",
    "ssl.keystore.certificate.chain",
    "ssl.keystore.key",
    "ssl.keystore.type",
    "ssl.truststore.certificates",
    "ssl.truststore.location",
    "ssl.truststore.password",
    "ssl.truststore.type",
];

/// How Java's other keys start, where they look like connection properties. They only tune Java's own client.
const JAVA_TUNING: &[&str] = &[
    "sasl.kerberos.",
    "sasl.login.",
    "sasl.oauthbearer.assertion.",
    "sasl.oauthbearer.clock.",
    "sasl.oauthbearer.expected.",
    "sasl.oauthbearer.header.",
    "sasl.oauthbearer.jwks.",
    "sasl.oauthbearer.jwt.",
    "sasl.oauthbearer.scope.claim.",
    "sasl.oauthbearer.sub.claim.",
    "security.providers",
    "socket.connection.setup.timeout.max.ms",
    "ssl.client.auth",
    "ssl.enabled.protocols",
    "ssl.engine.factory.class",
    "ssl.keymanager.algorithm",
    "ssl.protocol",
    "ssl.provider",
    "ssl.secure.random.implementation",
    "ssl.trustmanager.algorithm",
];

pub(super) fn is_about_the_connection(key: &str) -> bool {
    CONNECTION.iter().any(|start| key.starts_with(start)) && (!is_java_tuning(key) || librdkafka_knows(key))
}

fn is_java_tuning(key: &str) -> bool {
    JAVA_TUNING.iter().any(|start| key.starts_with(start)) && !JAVA_LOGIN.contains(&key)
}

fn librdkafka_knows(key: &str) -> bool {
    let refusal = ClientConfig::new().set(key, "0").create_native_config().err();
    !key.contains('\0') && !matches!(refusal, Some(KafkaError::ClientConfig(RDKafkaConfRes::RD_KAFKA_CONF_UNKNOWN, ..)))
}

/// The registry's TLS keys are the brokers', after a prefix.
fn split_prefix(key: &str) -> (&str, &str) {
    match key.strip_prefix("schema.registry.").filter(|rest| rest.starts_with("ssl.")) {
        Some(rest) => ("schema.registry.", rest),
        None => ("", key),
    }
}

fn is_known(key: &str) -> bool {
    USUAL.contains(&key) || JAVA_LOGIN.contains(&key) || is_java_tuning(key) || librdkafka_knows(key)
}

/// Refuses a key that was meant for the connection, and that neither Java's client nor librdkafka has.
pub fn check_property_name(key: &str) -> Result<()> {
    let (_, bare) = split_prefix(key);
    refuse_slip(key)?;
    let is_unknown = is_about_the_connection(bare) && !is_known(bare);
    ensure!(!is_unknown, "unknown property `{}`; see librdkafka's CONFIGURATION.md", text::clean(key));
    Ok(())
}

/// Refuses a key that is nearly one that a connection needs.
pub fn refuse_slip(key: &str) -> Result<()> {
    let (prefix, bare) = split_prefix(key);
    let usual = || USUAL.iter().chain(JAVA_LOGIN);
    if is_known(bare) {
        return Ok(());
    }
    // The rest of such a key is a secret.
    let is_secret = |name: &&&str| name.ends_with("password") || name.ends_with("secret");
    if let Some(name) = usual().filter(is_secret).find(|name| bare.starts_with(**name)) {
        bail!("`{prefix}{name}` must be followed by `=` and its value");
    }
    // Keys share long beginnings, so only a slip of a letter or two, or a missing end, counts as near.
    let plain = bare.to_lowercase().replace(['_', '-'], ".");
    let slips = usual().map(|name| (strsim::damerau_levenshtein(&plain, name), name));
    let near = slips.filter(|(slips, name)| *slips <= 2.min(name.len() / 6)).min().map(|(_, name)| name);
    let is_connection = is_about_the_connection(bare);
    let longer = usual().filter(|name| is_connection && name.starts_with(bare)).exactly_one().ok();
    match near.or(longer) {
        Some(meant) => bail!("unknown property `{}`; did you mean `{prefix}{meant}`?", text::clean(key)),
        None => Ok(()),
    }
}

/// Refuses a key whose meaning would be lost outside `--command-config`.
pub(super) fn refuse_java_login(key: &str) -> Result<()> {
    let (prefix, bare) = split_prefix(key);
    let or_else = match bare.starts_with("ssl.truststore.") {
        true => format!(", or export the CA as PEM, and name it in `{prefix}ssl.ca.location`"),
        false => String::new(),
    };
    ensure!(!JAVA_LOGIN.contains(&bare), "`{key}` is for Java's client; give its file with --command-config{or_else}");
    Ok(())
}

/// Ignored keys, for a note. What does not look like a name may be the tail of a secret, on a line of its own.
pub fn list_property_names<'a>(keys: impl IntoIterator<Item = &'a str>) -> String {
    let is_a_name = |key: &&str| {
        let is_plain = key.chars().all(|c| matches!(c, 'a'..='z' | '0'..='9' | '.' | '_' | '-'));
        is_plain && (key.contains('.') || librdkafka_knows(key))
    };
    let (names, others): (Vec<&str>, Vec<&str>) = keys.into_iter().sorted().dedup().partition(is_a_name);
    let others = (!others.is_empty()).then(|| plural(others.len() as u64, "unknown key"));
    names.into_iter().map(String::from).chain(others).join(", ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_hint_names_only_the_key_that_was_meant() {
        for (key, meant) in [
            ("secuirty.protocol", Some("security.protocol")),
            ("bootstrap.server", Some("bootstrap.servers")),
            ("SASL_USERNAME", Some("sasl.username")),
            ("sasl.user", Some("sasl.username")),
            ("schema.registry.uri", Some("schema.registry.url")),
            ("schema.registry.ssl.trustore.location", Some("schema.registry.ssl.truststore.location")),
            ("ssl.colour", None),
            ("sasl.token", None),
            ("ssl.key.size", None),
        ] {
            let error = check_property_name(key).unwrap_err().to_string();
            assert_eq!(error.split("did you mean `").nth(1).map(|rest| rest.trim_end_matches("`?")), meant, "{error}");
        }
    }

    #[test]
    fn a_key_that_does_not_concern_the_connection_is_let_be() {
        for key in ["key.serializer", "acks", "topic", "ssl.protocol", "sasl.login.refresh.buffer.seconds", "app.id"] {
            assert!(check_property_name(key).is_ok() && !is_about_the_connection(key), "{key}");
        }
    }

    #[test]
    fn a_note_leaves_out_what_may_be_a_secret() {
        assert_eq!(
            list_property_names(["key.serializer", "hunter2", "SG.Abc", "acks"]),
            "acks, key.serializer, 2 unknown keys"
        );
    }
}
