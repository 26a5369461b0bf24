//! Java's `client.properties`, translated to librdkafka's names.
//!
//! Only keys that are known to mean the same pass unchanged. The two clients share other names, such as
//! `ssl.cipher.suites` and `connections.max.idle.ms`, with values or meanings that differ.

mod file;
mod jaas;
mod login;
mod stores;
#[cfg(test)]
mod tests;
mod tls;

use std::path::Path;

use self::file::JavaFile;
use self::login::JavaLogin;
use self::tls::JavaTls;
use crate::kafka::refuse_slip;
use crate::runtime::Secret;
use crate::runtime::prelude::*;

pub use jaas::JaasEntry;

const REGISTRY: &str = "schema.registry.";

/// Those that both clients read alike, then librdkafka's own for a login, in a file that is meant for both.
/// Nothing here runs a program or turns the check of certificates off.
const PASSED_ON: &[&str] = &[
    "bootstrap.servers",
    "client.id",
    "sasl.mechanism",
    "schema.registry.url",
    "security.protocol",
    "ssl.endpoint.identification.algorithm",
    "aws.profile",
    "aws.region",
    "aws.role.arn",
    "https.ca.location",
    "https.ca.pem",
    "metadata.broker.list",
    "sasl.mechanisms",
    "sasl.oauthbearer.client.id",
    "sasl.oauthbearer.client.secret",
    "sasl.oauthbearer.extensions",
    "sasl.oauthbearer.method",
    "sasl.password",
    "sasl.username",
];

/// librdkafka's keys for PEM, after `ssl.` or `schema.registry.ssl.`.
const PEM_KEYS: &[&str] =
    &["ca.location", "ca.pem", "certificate.location", "certificate.pem", "key.location", "key.password", "key.pem"];

/// What a file says about the connection.
#[derive(Default)]
pub struct JavaConnection {
    /// A later one replaces an earlier one.
    pub properties: Vec<(String, Secret)>,
    pub ignored: BTreeSet<String>,
    /// A class that the login rests on, and that only Java can run.
    pub foreign_class: Option<String>,
}

pub fn read(path: &Path) -> Result<JavaConnection> {
    translate(JavaFile::read(path)?).with_context(|| path.display().to_string())
}

fn translate(mut file: JavaFile) -> Result<JavaConnection> {
    check_values(&file)?;
    // Java does not look at a login or a store that the protocol has no use for.
    let protocol = file.get("security.protocol").map(str::to_lowercase);
    let uses = |layer| protocol.as_ref().is_none_or(|protocol| protocol.contains(layer));
    let login = if uses("sasl") { JavaLogin::take_from(&mut file)? } else { JavaLogin::default() };
    let mut translated = Vec::from_iter(login.properties.into_iter().map(|(key, value)| (key.to_owned(), value)));
    if uses("ssl") {
        translated.extend(JavaTls { file: &mut file, prefix: "ssl." }.into_pem()?);
    }
    translated.extend(JavaTls { file: &mut file, prefix: "schema.registry.ssl." }.into_pem()?);

    let mut connection = JavaConnection { foreign_class: login.foreign_class, ..JavaConnection::default() };
    connection.ignored.extend(login.ignored);
    for (key, value) in &file.values {
        match passed_on_as(key) {
            Some(_) if value.expose().is_empty() && key != "ssl.endpoint.identification.algorithm" => {}
            Some(name) if name.ends_with(".location") => {
                let path = file.locate(value.expose());
                connection.properties.push((name.to_owned(), Secret::new(path.to_string_lossy())));
            }
            Some(name) => connection.properties.push((name.to_owned(), value.clone())),
            None => {
                refuse_slip(key)?;
                connection.ignored.insert(key.clone());
            }
        }
    }
    connection.properties.extend(translated.into_iter().map(|(key, value)| (key, Secret::new(value))));
    Ok(connection)
}

/// Refuses a value that would reach a broker, or open a store, as something other than what was meant.
fn check_values(file: &JavaFile) -> Result<()> {
    let has_providers = file.get("config.providers").is_some();
    let is_used = |key: &str| passed_on_as(key).is_some() || key.starts_with("sasl.") || key.contains("ssl.");
    for (key, value) in file.values.iter().filter(|(key, _)| is_used(key)) {
        let (key, value) = (text::clean(key), value.expose());
        ensure!(!value.contains('\0'), "the value of `{key}` has a NUL character");
        let advice = "write the value itself, or give it in a profile's `properties` and take it out of this file";
        ensure!(!(has_providers && value.contains("${")), "`{key}` needs Java's `config.providers`; {advice}");
        let is_quoted = value.starts_with(['"', '\'']) && !["password", "secret"].iter().any(|end| key.ends_with(end));
        ensure!(!is_quoted, "the quotes around the value of `{key}` would be part of it; remove them");
    }
    Ok(())
}

fn passed_on_as(key: &str) -> Option<&str> {
    let bare = key.strip_prefix(REGISTRY).unwrap_or(key);
    if bare.starts_with("basic.auth.") || bare.starts_with("bearer.auth.") {
        return Some(bare);
    }
    let is_pem = bare.strip_prefix("ssl.").is_some_and(|rest| PEM_KEYS.contains(&rest));
    // The login refuses these, where ignoring them would leave it to fail for another reason.
    let is_assertion = key.starts_with("sasl.oauthbearer.assertion.");
    (is_pem || is_assertion || PASSED_ON.contains(&key)).then_some(key)
}
