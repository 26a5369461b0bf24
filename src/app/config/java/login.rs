//! Turns a Java client's SASL login into the properties that parkwatch logs in with.

use super::file::JavaFile;
use super::jaas::{JaasEntry, without_package};
use super::tls::JavaTls;
use crate::kafka::{TOKEN_COMMAND, TOKEN_ENDPOINT, list_extensions};
use crate::runtime::prelude::*;

const JAAS: &str = "sasl.jaas.config";
const KERBEROS: &str = "it logs in with Kerberos (GSSAPI), which parkwatch does not have; ask for a SCRAM login, \
                        a client certificate or OAuth";

/// Each OIDC property, Java's key for it, and the JAAS options of Kafka's and Strimzi's handlers. The first wins.
const OIDC: [(&str, &str, [&str; 2]); 4] = [
    (TOKEN_ENDPOINT, TOKEN_ENDPOINT, ["oauth.token.endpoint.uri"; 2]),
    ("sasl.oauthbearer.client.id", "sasl.oauthbearer.client.credentials.client.id", ["clientId", "oauth.client.id"]),
    (
        "sasl.oauthbearer.client.secret",
        "sasl.oauthbearer.client.credentials.client.secret",
        ["clientSecret", "oauth.client.secret"],
    ),
    ("sasl.oauthbearer.scope", "sasl.oauthbearer.scope", ["scope", "oauth.scope"]),
];

const STRIMZI_EXTENSION: &str = "oauth.sasl.extension.";
/// How Strimzi's options for other grants than client credentials start.
const STRIMZI_GRANTS: [&str; 4] =
    ["oauth.password.grant.", "oauth.refresh.token", "oauth.access.token", "oauth.client.assertion"];

#[derive(Default)]
pub struct JavaLogin {
    /// The JAAS options that mean nothing here.
    pub ignored: Vec<String>,
    pub properties: Vec<(&'static str, String)>,
    /// A class that the login rests on, and that only Java can run.
    pub foreign_class: Option<String>,
}

impl JavaLogin {
    pub fn take_from(file: &mut JavaFile) -> Result<Self> {
        let entry = file.take(JAAS).map(|text| JaasEntry::parse(&text)).transpose();
        let entry = entry.with_context(|| format!("cannot read `{JAAS}`"))?;
        let entry = entry.unwrap_or(JaasEntry { module: String::new(), options: BTreeMap::new() });
        let handlers = ["sasl.login.callback.handler.class", "sasl.client.callback.handler.class"];
        let [for_login, for_client] = handlers.map(|key| file.take(key));
        let handler = for_login.or(for_client).map(|class| without_package(&class).to_owned());
        let mechanism = file.get("sasl.mechanism").unwrap_or_default().to_uppercase();
        match (entry.module.as_str(), handler.as_deref(), mechanism.as_str()) {
            ("Krb5LoginModule", ..) | (.., "GSSAPI") => bail!(KERBEROS),
            ("IAMLoginModule", ..)
            | (_, Some("IAMClientCallbackHandler" | "IAMOAuthBearerLoginCallbackHandler"), _) => msk(&entry),
            ("OAuthBearerLoginModule", ..) | (.., "OAUTHBEARER") => oauth(file, &entry, handler),
            ("", ..) => Ok(Self { foreign_class: handler, ..Self::default() }),
            _ => password(&entry, handler),
        }
    }

    fn add(&mut self, key: &'static str, value: Option<&str>) {
        self.properties.extend(value.map(|value| (key, value.to_owned())));
    }
}

/// PLAIN and SCRAM.
fn password(entry: &JaasEntry, handler: Option<String>) -> Result<JavaLogin> {
    let is_delegated = entry.option("tokenauth").is_some_and(|value| value.eq_ignore_ascii_case("true"));
    ensure!(!is_delegated, "`{JAAS}` has a delegation token (`tokenauth`), which parkwatch cannot log in with");
    let mut login = JavaLogin::default();
    login.add("sasl.username", entry.option("username"));
    login.add("sasl.password", entry.option("password"));
    if login.properties.len() < 2 {
        let advice = "a line that continues must end in a backslash, with no space after it";
        ensure!(handler.is_some(), "`{JAAS}` lacks its `username` or `password`; {advice}");
        login.foreign_class = handler;
    }
    Ok(login)
}

fn msk(entry: &JaasEntry) -> Result<JavaLogin> {
    // Without these the login would be somebody else's, or fail far from its cause.
    for option in ["awsRoleAccessKeyId", "awsRoleExternalId"] {
        let advice = "put it in a profile of ~/.aws/config, and name that in `awsProfileName`";
        ensure!(entry.option(option).is_none(), "parkwatch does not read `{option}` in `{JAAS}`; {advice}");
    }
    let mut login = JavaLogin::default();
    login.add("sasl.mechanism", Some("AWS_MSK_IAM"));
    login.add("aws.profile", entry.option("awsProfileName"));
    login.add("aws.role.arn", entry.option("awsRoleArn"));
    Ok(login)
}

fn oauth(file: &mut JavaFile, entry: &JaasEntry, handler: Option<String>) -> Result<JavaLogin> {
    let mut login = JavaLogin::default();
    let extensions = entry.options.iter().filter_map(|(name, value)| {
        Some((name.strip_prefix("extension_").or(name.strip_prefix(STRIMZI_EXTENSION))?, value))
    });
    login.add("sasl.oauthbearer.extensions", list_extensions(extensions).as_deref());
    let is_oidc =
        |class: &str| matches!(class, "OAuthBearerLoginCallbackHandler" | "JaasClientOauthLoginCallbackHandler");
    if !handler.as_deref().is_none_or(is_oidc) {
        file.take(TOKEN_ENDPOINT);
        return Ok(JavaLogin { foreign_class: handler, ..login });
    }
    let mut trust = BTreeMap::new();
    for (name, value) in &entry.options {
        // Without these the login would be somebody else's.
        let advice = format!("take `{JAAS}` out, and let `{TOKEN_COMMAND}` get the token");
        let other_grant = STRIMZI_GRANTS.iter().find(|start| name.starts_with(*start) && !name.ends_with(".is.jwt"));
        ensure!(other_grant.is_none(), "parkwatch does not read `{}` in `{JAAS}`; {advice}", text::clean(name));
        match name.strip_prefix("oauth.").unwrap_or(name) {
            key if key.starts_with("ssl.truststore.") => _ = trust.insert(key.to_owned(), value.clone()),
            _ if name.starts_with("extension_") || name.starts_with(STRIMZI_EXTENSION) => {}
            _ if OIDC.iter().any(|(.., options)| options.contains(&name.as_str())) => {}
            _ => login.ignored.push(name.clone()),
        }
    }
    let mut found = OIDC.map(|(key, java_key, options)| {
        (key, file.take(java_key).or_else(|| options.iter().find_map(|name| entry.option(name)).map(String::from)))
    });
    if file.take("sasl.oauthbearer.header.urlencode").is_some_and(|it| it.eq_ignore_ascii_case("true")) {
        for id_or_secret in found[1..=2].iter_mut().filter_map(|(_, value)| value.as_mut()) {
            *id_or_secret = url::form_urlencoded::byte_serialize(id_or_secret.as_bytes()).collect();
        }
    }
    login.add("sasl.oauthbearer.method", found[0].1.as_ref().map(|_| "oidc"));
    found.iter().for_each(|(key, value)| login.add(key, value.as_deref()));
    // Java takes the token endpoint's trust store from the entry's options.
    let for_endpoint = JavaTls { file: &mut file.with_values(trust), prefix: "ssl." }.into_pem();
    let for_endpoint = for_endpoint.with_context(|| format!("in `{JAAS}`"))?;
    login.add("https.ca.pem", for_endpoint.iter().find(|(key, _)| key == "ssl.ca.pem").map(|(_, pem)| pem.as_str()));
    Ok(login)
}
