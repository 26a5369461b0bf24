//! How to reach a cluster's registry, from the properties that Confluent's clients use.

use std::path::Path;

use percent_encoding::percent_decode_str;
use url::Url;

use crate::http::oidc::ClientCredentials;
use crate::http::{Access, ClientCertificate, ExtraHeaders, SocksProxy};
use crate::kafka::{ClusterConfig, EndpointTrust, is_registry_key, oidc_login};
use crate::runtime::prelude::*;
use crate::runtime::{FilePath, Secret, hook, read_text};

pub const URL_PROPERTY: &str = "schema.registry.url";
const BASIC_SOURCE: &str = "basic.auth.credentials.source";
const USER_INFO: &str = "basic.auth.user.info";
const BEARER_SOURCE: &str = "bearer.auth.credentials.source";
const TOKEN: &str = "bearer.auth.token";
const ISSUER: &str = "bearer.auth.issuer.endpoint.url";
const SCOPE: &str = "bearer.auth.scope";
/// Each header that Confluent Cloud needs, after its property and the SASL extension that says the same.
const CLOUD_HEADERS: [(&str, Option<&str>, &str); 2] = [
    ("bearer.auth.logical.cluster", None, "target-sr-cluster"),
    ("bearer.auth.identity.pool.id", Some("identityPoolId"), "Confluent-Identity-Pool-Id"),
];

/// A profile's `[clusters.NAME.registry]`, which is a plainer way to write those properties.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct RegistryTable {
    url: Secret,
    username: Option<Secret>,
    password: Option<Secret>,
    token: Option<Secret>,
    ca_file: Option<FilePath>,
    certificate_file: Option<FilePath>,
    key_file: Option<FilePath>,
}

impl RegistryTable {
    pub fn properties(&self) -> Result<Vec<(&'static str, String)>> {
        ensure!(self.username.is_some() || self.password.is_none(), "the registry's `password` needs a `username`");
        let text = |secret: &Secret| secret.expose().to_owned();
        let path = |path: &Option<FilePath>| path.as_ref().map(|path| path.to_string_lossy().into_owned());
        let user_info = |user| format!("{}:{}", text(user), self.password.as_ref().map(text).unwrap_or_default());
        let all = [
            (URL_PROPERTY, Some(text(&self.url))),
            (BASIC_SOURCE, self.username.as_ref().map(|_| "USER_INFO".into())),
            (USER_INFO, self.username.as_ref().map(user_info)),
            (BEARER_SOURCE, self.token.as_ref().map(|_| "STATIC_TOKEN".into())),
            (TOKEN, self.token.as_ref().map(text)),
            ("schema.registry.ssl.ca.location", path(&self.ca_file)),
            ("schema.registry.ssl.certificate.location", path(&self.certificate_file)),
            ("schema.registry.ssl.key.location", path(&self.key_file)),
        ];
        Ok(all.into_iter().filter_map(|(key, value)| Some((key, value?))).collect())
    }
}

/// Whether a property is the registry's, and is not known to be harmless.
pub fn is_secret_property(key: &str, value: &str) -> bool {
    let open = [".source", ".location", ".client.id", ".scope", ".logical.cluster", ".pool.id"];
    let is_open_url = key.ends_with(".url") && !value.contains(['@', '?']);
    is_registry_key(key) && !is_open_url && !open.iter().any(|ending| key.ends_with(ending))
}

#[derive(Clone, Debug)]
enum RegistryLogin {
    None,
    Basic(Secret, Secret),
    Token(Secret),
    /// With the trust and the extensions of the cluster's own login, if it is that.
    Oidc(ClientCredentials, Option<(EndpointTrust, BTreeMap<String, String>)>),
}

#[derive(Clone, Debug)]
pub struct RegistrySettings {
    /// At least one, and without logins.
    pub(super) urls: Vec<Url>,
    login: RegistryLogin,
    headers: ExtraHeaders,
    proxy: Option<SocksProxy>,
    ca: Option<Secret>,
    /// With its key, and the key's password.
    certificate: Option<(Secret, Secret, Option<Secret>)>,
}

/// Java's clients take each key with or without `schema.registry.` before it.
fn property<'a>(cluster: &'a ClusterConfig, key: &str) -> Option<&'a str> {
    cluster.property(key).or(cluster.property(&format!("schema.registry.{key}"))).filter(|value| !value.is_empty())
}

impl RegistrySettings {
    /// `None` for a cluster that has no registry. No error quotes a secret.
    pub fn of(cluster: &ClusterConfig) -> Result<Option<Self>> {
        let Some(list) = property(cluster, URL_PROPERTY) else { return Ok(None) };
        let mut urls: Vec<Url> = list.split(',').map(parse_url).try_collect()?;
        let login = login(cluster, &urls[0])?;
        if let RegistryLogin::Basic(_, secret) | RegistryLogin::Token(secret) = &login {
            hook::withhold(secret);
        }
        property(cluster, USER_INFO).into_iter().for_each(|info| hook::withhold(&Secret::new(info)));
        urls.iter_mut().for_each(|url| _ = (url.set_username(""), url.set_password(None)));
        let mut headers = ExtraHeaders::default();
        for (key, extension, name) in CLOUD_HEADERS {
            let inherited = || match &login {
                RegistryLogin::Oidc(_, Some((_, extensions))) => extensions.get(extension?).map(String::as_str),
                _ => None,
            };
            let set = property(cluster, key).or_else(inherited).map(|value| headers.set(name, value));
            set.transpose().map_err(|why| anyhow!("`{key}`: {why}"))?;
        }
        let password = cluster.property("schema.registry.ssl.key.password").map(Secret::new);
        let certificate = match (pem(cluster, "certificate")?, pem(cluster, "key")?) {
            (Some(chain), Some(key)) => Some((chain, key, password)),
            (None, None) => None,
            _ => bail!("a client certificate for the registry needs both the certificate and its key"),
        };
        let settings =
            Self { urls, login, headers, proxy: cluster.proxy.clone(), ca: pem(cluster, "ca")?, certificate };
        settings.access().check().context("cannot use the registry's settings")?;
        Ok(Some(settings))
    }

    pub(super) fn access(&self) -> Access<'_> {
        let (username, password, bearer) = match &self.login {
            RegistryLogin::Basic(username, password) => (Some(username.expose()), Some(password), None),
            RegistryLogin::Token(token) => (None, None, Some(token)),
            _ => (None, None, None),
        };
        let certificate = self.certificate.as_ref().map(|(chain, key, password)| ClientCertificate {
            chain: chain.expose(),
            key,
            key_password: password.as_ref(),
        });
        let (ca_pem, headers) = (self.ca.as_ref().map(Secret::expose), Some(&self.headers));
        Access {
            username,
            password,
            bearer,
            certificate,
            ca_pem,
            only_own_cas: ca_pem.is_some(),
            headers,
            proxy: self.proxy.as_ref(),
            ..Access::default()
        }
    }

    /// For a registry whose token comes from an OIDC provider: the client, and how it reaches the provider.
    pub(super) fn token_provider(&self) -> Option<(&ClientCredentials, Access<'_>)> {
        let RegistryLogin::Oidc(credentials, inherited) = &self.login else { return None };
        let own = Access { headers: None, only_own_cas: false, ..self.access() };
        Some((credentials, inherited.as_ref().map_or(own, |(trust, _)| Access { proxy: own.proxy, ..trust.access() })))
    }

    pub(super) fn describe_login(&self) -> &'static str {
        match self.login {
            RegistryLogin::None if self.certificate.is_some() => "a client certificate",
            RegistryLogin::None => "no login",
            RegistryLogin::Basic(..) => "a password",
            _ => "a token",
        }
    }
}

fn parse_url(text: &str) -> Result<Url> {
    let url = Url::parse(text.trim()).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    url.context("a schema registry's URL is http://HOST:PORT or https://HOST:PORT, with a path if it has one")
}

fn pem(cluster: &ClusterConfig, what: &str) -> Result<Option<Secret>> {
    let get = |form| cluster.property(&format!("schema.registry.ssl.{what}.{form}"));
    let from_file = get("location").map(|path| read_text(Path::new(path))).transpose()?;
    Ok(get("pem").map(String::from).or(from_file).map(Secret::new))
}

fn login(cluster: &ClusterConfig, url: &Url) -> Result<RegistryLogin> {
    let source = |key| property(cluster, key).map(str::to_uppercase);
    let needed = |key: &str, by: &str| property(cluster, key).with_context(|| format!("`{by}` needs `{key}`"));
    let basic = |username: &str, password: &str| RegistryLogin::Basic(Secret::new(username), Secret::new(password));
    let has_token = property(cluster, TOKEN).is_some();
    let user_info = property(cluster, USER_INFO);
    ensure!(!(has_token && user_info.is_some()), "the registry takes a token or a username and password, not both");
    match source(BEARER_SOURCE).as_deref().or(has_token.then_some("STATIC_TOKEN")) {
        Some("STATIC_TOKEN") => return Ok(RegistryLogin::Token(Secret::new(needed(TOKEN, BEARER_SOURCE)?))),
        Some("OAUTHBEARER") => return own_oidc(cluster),
        Some("SASL_OAUTHBEARER_INHERIT") => return inherited_oidc(cluster).context("SASL_OAUTHBEARER_INHERIT"),
        Some(_) => bail!("`{BEARER_SOURCE}` is STATIC_TOKEN, OAUTHBEARER or SASL_OAUTHBEARER_INHERIT"),
        None => {}
    }
    let decoded = |part: &str| percent_decode_str(part).decode_utf8_lossy().into_owned();
    Ok(match source(BASIC_SOURCE).as_deref() {
        None | Some("URL") if !url.username().is_empty() => {
            basic(&decoded(url.username()), &decoded(url.password().unwrap_or_default()))
        }
        Some("URL") => RegistryLogin::None,
        None if user_info.is_none() => RegistryLogin::None,
        None | Some("USER_INFO") => {
            let parts = needed(USER_INFO, BASIC_SOURCE)?.split_once(':');
            parts
                .map(|(user, password)| basic(user, password))
                .with_context(|| format!("`{USER_INFO}` is USER:PASSWORD"))?
        }
        Some("SASL_INHERIT") => {
            basic(needed("sasl.username", "SASL_INHERIT")?, needed("sasl.password", "SASL_INHERIT")?)
        }
        Some(_) => bail!("`{BASIC_SOURCE}` is USER_INFO, URL or SASL_INHERIT"),
    })
}

fn own_oidc(cluster: &ClusterConfig) -> Result<RegistryLogin> {
    let needed = |key: &str| property(cluster, key).with_context(|| format!("this `{BEARER_SOURCE}` needs `{key}`"));
    let credentials = ClientCredentials {
        url: parse_url(needed(ISSUER)?).ok().with_context(|| format!("`{ISSUER}` is no http or https URL"))?,
        client_id: needed("bearer.auth.client.id")?.to_owned(),
        client_secret: Secret::new(needed("bearer.auth.client.secret")?),
        scope: property(cluster, SCOPE).map(String::from),
    };
    Ok(RegistryLogin::Oidc(credentials, None))
}

fn inherited_oidc(cluster: &ClusterConfig) -> Result<RegistryLogin> {
    let (credentials, trust, extensions) = oidc_login(&cluster.properties)?;
    let scope = property(cluster, SCOPE).map(String::from).or(credentials.scope);
    Ok(RegistryLogin::Oidc(ClientCredentials { scope, ..credentials }, Some((trust, extensions))))
}
