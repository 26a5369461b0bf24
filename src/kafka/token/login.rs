//! Reads from a cluster's properties where its token comes from. No message quotes a value.

use std::path::{Path, PathBuf};

use url::Url;

use super::aws::MskLogin;
use super::state::{Extensions, check_extensions};
use crate::http::oidc::ClientCredentials;
use crate::http::{self, Access};
use crate::runtime::prelude::*;
use crate::runtime::{Secret, hook};

const METHOD: &str = "sasl.oauthbearer.method";
pub const ENDPOINT: &str = "sasl.oauthbearer.token.endpoint.url";
const CLIENT_ID: [&str; 2] = ["sasl.oauthbearer.client.id", "sasl.oauthbearer.client.credentials.client.id"];
const CLIENT_SECRET: [&str; 2] =
    ["sasl.oauthbearer.client.secret", "sasl.oauthbearer.client.credentials.client.secret"];
const SCOPE: &str = "sasl.oauthbearer.scope";
const EXTENSIONS: &str = "sasl.oauthbearer.extensions";
const GRANT: &str = "sasl.oauthbearer.grant.type";
const ASSERTION: &str = "sasl.oauthbearer.assertion.";
const METADATA: &str = "sasl.oauthbearer.metadata.authentication.type";
pub const COMMAND: &str = "sasl.oauthbearer.token.command";
const CA: [&str; 2] = ["https.ca.location", "https.ca.pem"];
const AWS: [&str; 3] = ["aws.region", "aws.profile", "aws.role.arn"];
const MSK: &str = "AWS_MSK_IAM";
/// librdkafka makes these tokens itself.
const UNSIGNED: &str = "enable.sasl.oauthbearer.unsecure.jwt";

/// Whether a property is read here, and so kept from librdkafka.
pub fn is_token_key(key: &str) -> bool {
    let single = [METHOD, ENDPOINT, SCOPE, EXTENSIONS, GRANT, METADATA, COMMAND];
    key.starts_with(ASSERTION) || [&single[..], &CLIENT_ID, &CLIENT_SECRET, &CA, &AWS].concat().contains(&key)
}

/// Whether the properties name a source of tokens, and no mechanism that would not use it.
pub fn names_token_source(properties: &BTreeMap<String, Secret>) -> bool {
    let given = Given(properties);
    match given.get("sasl.mechanism") {
        None | Some("OAUTHBEARER") => given.get(ENDPOINT).or(given.get(COMMAND)).is_some() || given.is(METHOD, "oidc"),
        Some(mechanism) => mechanism == MSK,
    }
}

#[derive(Debug)]
pub struct TokenLogin {
    pub issuer: Issuer,
    pub extensions: Extensions,
}

#[derive(derive_more::Debug)]
pub enum Issuer {
    Oidc(ClientCredentials, EndpointTrust),
    File(PathBuf),
    /// The program and its arguments, which may hold a secret.
    Command(String, #[debug(skip)] Vec<String>),
    Msk(MskLogin),
}

/// The CAs that may vouch for a token endpoint.
#[derive(Clone, Debug)]
pub struct EndpointTrust {
    file: Option<PathBuf>,
    pem: Option<String>,
    /// Whether they were named for the endpoint. If not they are the cluster's, and the host's count too.
    is_pinned: bool,
}

impl EndpointTrust {
    pub fn access(&self) -> Access<'_> {
        let (ca_file, ca_pem) = (self.file.as_deref(), self.pem.as_deref());
        Access { ca_file, ca_pem, only_own_cas: self.is_pinned, ..Access::default() }
    }
}

/// The client and the extensions of a cluster's OIDC login, for a registry that shares it.
pub fn oidc_login(properties: &BTreeMap<String, Secret>) -> Result<(ClientCredentials, EndpointTrust, Extensions)> {
    let given = Given(properties);
    match endpoint(given.require([ENDPOINT; 2])?, &given)? {
        Issuer::Oidc(credentials, trust) => Ok((credentials, trust, extensions(&given)?)),
        _ => bail!("`{ENDPOINT}` is no http or https URL"),
    }
}

/// A cluster's properties, in which an empty value is none.
struct Given<'a>(&'a BTreeMap<String, Secret>);

impl<'a> Given<'a> {
    fn get(&self, key: &str) -> Option<&'a str> {
        self.0.get(key).map(Secret::expose).filter(|value| !value.is_empty())
    }

    fn is(&self, key: &str, value: &str) -> bool {
        self.get(key).is_some_and(|given| given.eq_ignore_ascii_case(value))
    }

    fn require(&self, names: [&str; 2]) -> Result<&'a str> {
        names.iter().find_map(|name| self.get(name)).with_context(|| format!("an OIDC login needs `{}`", names[0]))
    }
}

impl TokenLogin {
    /// `None` for a cluster that needs no token from parkwatch. It reaches no server and runs nothing.
    pub fn of(properties: &BTreeMap<String, Secret>, brokers: &str) -> Result<Option<Self>> {
        let given = Given(properties);
        let is_named = names_token_source(properties);
        match given.get("security.protocol") {
            None if is_named => bail!("a login with a token needs `security.protocol`: sasl_ssl, or sasl_plaintext"),
            Some(protocol) if protocol.to_lowercase().contains("sasl") => {}
            _ => return Ok(None),
        }
        if !is_named && !given.is("sasl.mechanism", "OAUTHBEARER") {
            return Ok(None);
        }
        let is_msk = given.is("sasl.mechanism", MSK);
        if given.get(COMMAND).is_none() {
            refuse_other_grants(&given)?;
        }
        let issuer = match (given.get(COMMAND), given.get(ENDPOINT)) {
            (None, None) if is_msk => {
                let [region, profile, role] = AWS.map(|key| given.get(key));
                Issuer::Msk(MskLogin::new(region, profile, role, brokers)?)
            }
            _ if is_msk => bail!("AWS_MSK_IAM makes its own token; remove `{COMMAND}` and `{ENDPOINT}`"),
            (Some(_), Some(_)) => bail!("a token has one source; give `{COMMAND}` or `{ENDPOINT}`, not both"),
            (Some(line), None) => command(line)?,
            (None, Some(url)) => endpoint(url, &given)?,
            (None, None) if is_named => bail!("an OIDC login needs `{ENDPOINT}`"),
            (None, None) if ["true", "t", "1"].iter().any(|yes| given.is(UNSIGNED, yes)) => return Ok(None),
            (None, None) => bail!(
                "OAUTHBEARER needs a token: give `{ENDPOINT}` or `{COMMAND}`, or for MSK `sasl.mechanism=AWS_MSK_IAM`"
            ),
        };
        Ok(Some(Self { issuer, extensions: extensions(&given)? }))
    }

    /// Such as "from the command `gcloud`".
    pub fn origin(&self) -> String {
        match &self.issuer {
            Issuer::Oidc(credentials, _) => format!("from {}", http::shown(&credentials.url)),
            Issuer::File(path) => format!("from the file {}", path.display()),
            Issuer::Command(program, _) => format!("from the command `{program}`"),
            Issuer::Msk(login) => format!("for MSK in {}", login.region),
        }
    }
}

fn refuse_other_grants(given: &Given) -> Result<()> {
    let instead = format!("use a client id and secret, or let `{COMMAND}` get the token");
    let is_other = |key, usual| given.get(key).is_some() && !given.is(key, usual);
    ensure!(
        !is_other(GRANT, "client_credentials") && !given.0.keys().any(|key| key.starts_with(ASSERTION)),
        "the JWT-bearer grant and signed assertions (`{GRANT}`, `{ASSERTION}*`) are not supported; {instead}"
    );
    ensure!(!is_other(METADATA, "none"), "`{METADATA}` is not supported; {instead}");
    ensure!(!is_other(METHOD, "oidc") || given.is(METHOD, "default"), "`{METHOD}` is oidc or default");
    Ok(())
}

fn command(line: &str) -> Result<Issuer> {
    let mut words = shlex::split(line).with_context(|| format!("`{COMMAND}` has a quote that is not closed"))?;
    ensure!(words.first().is_some_and(|program| !program.is_empty()), "`{COMMAND}` names no program");
    ensure!(!words[0].contains('='), "`{COMMAND}` runs without a shell; to set a variable, start it with `env`");
    Ok(Issuer::Command(words.remove(0), words))
}

fn endpoint(url: &str, given: &Given) -> Result<Issuer> {
    let wrong = || anyhow!("`{ENDPOINT}` is an https://, http:// or file:/// URL");
    let url = Url::parse(url).map_err(|_| wrong())?;
    match url.scheme() {
        "file" => return Ok(Issuer::File(url.to_file_path().map_err(|()| wrong())?)),
        "https" | "http" => {}
        _ => return Err(wrong()),
    }
    let (client_id, client_secret) = (given.require(CLIENT_ID)?.to_owned(), Secret::new(given.require(CLIENT_SECRET)?));
    hook::withhold(&client_secret);
    let [file, pem] = CA.map(|key| given.get(key).filter(|value| *value != "probe"));
    let is_pinned = file.or(pem).is_some();
    // A company's own CA usually signs both the brokers and the endpoint.
    let of_cluster = (given.get("ssl.ca.location").filter(|path| Path::new(path).is_file()), given.get("ssl.ca.pem"));
    let (file, pem) = if is_pinned { (file, pem) } else { of_cluster };
    let trust = EndpointTrust { file: file.map(PathBuf::from), pem: pem.map(Into::into), is_pinned };
    trust.access().check()?;
    Ok(Issuer::Oidc(
        ClientCredentials { url, client_id, client_secret, scope: given.get(SCOPE).map(Into::into) },
        trust,
    ))
}

/// As librdkafka has them: `name=value,name=value`, with a backslash before each comma or backslash in a value.
pub fn list_extensions<'a>(pairs: impl Iterator<Item = (&'a str, &'a Secret)>) -> Option<String> {
    let pair =
        |(name, value): (_, &Secret)| format!("{name}={}", value.expose().replace('\\', r"\\").replace(',', r"\,"));
    Some(pairs.map(pair).join(",")).filter(|list| !list.is_empty())
}

fn extensions(given: &Given) -> Result<Extensions> {
    let list = given.get(EXTENSIONS).unwrap_or_default();
    let list = list.split(r"\\").map(|part| part.replace(r"\,", "\0")).join(r"\");
    let pair = |pair: &str| {
        let (name, value) = pair.split_once('=').with_context(|| format!("`{EXTENSIONS}` is NAME=VALUE,NAME=VALUE"))?;
        anyhow::Ok((name.trim().to_owned(), value.trim().replace('\0', ",")))
    };
    let extensions = list.split(',').filter(|pair| !pair.trim().is_empty()).map(pair).try_collect()?;
    check_extensions(&extensions)?;
    Ok(extensions)
}

#[cfg(test)]
mod tests {
    use super::*;

    const SASL: &str = "security.protocol=sasl_ssl;sasl.mechanism=OAUTHBEARER";
    const OIDC: &str = "~token.endpoint.url=https://idp.test/token?key=hunter2;~client.id=me;~client.secret=hunter2";

    /// `~` stands for `sasl.oauthbearer.`.
    fn read(pairs: &[&str]) -> Result<Option<TokenLogin>> {
        let pairs = pairs.join(";").replace('~', "sasl.oauthbearer.");
        let pairs = pairs.split(';').filter_map(|pair| pair.split_once('='));
        TokenLogin::of(&pairs.map(|(key, value)| (key.to_owned(), Secret::new(value))).collect(), "kafka:9092")
    }

    #[test]
    fn each_source_is_recognised_and_prints_no_secret() {
        for (pairs, origin) in [
            (OIDC, "from https://idp.test/token"),
            ("~token.endpoint.url=file:/run/token", "from the file /run/token"),
            ("~token.command='my tool' --key hunter2", "from the command `my tool`"),
            ("~assertion.file=/run/assertion;~token.command=tool", "from the command `tool`"),
            ("sasl.mechanism=AWS_MSK_IAM;aws.region=eu-west-1", "for MSK in eu-west-1"),
        ] {
            let login = read(&[SASL, pairs]).unwrap().unwrap();
            assert_eq!(login.origin(), origin);
            assert!(!format!("{login:?}").contains("hunter2"));
        }
    }

    #[test]
    fn other_logins_need_no_token() {
        assert!(read(&[SASL, OIDC, "sasl.mechanism=PLAIN"]).unwrap().is_none());
        assert!(read(&[SASL, OIDC, "security.protocol=plaintext"]).unwrap().is_none());
        assert!(read(&[SASL, "enable.~unsecure.jwt=true;~config=principal=me"]).unwrap().is_none());
    }

    #[test]
    fn extensions_are_a_list_whose_values_may_have_commas() {
        let login = read(&[SASL, OIDC, r"~extensions=logicalCluster=lkc-1, pools=a\,b=c"]).unwrap().unwrap();
        assert_eq!(format!("{:?}", login.extensions), r#"{"logicalCluster": "lkc-1", "pools": "a,b=c"}"#);
    }

    #[test]
    fn a_login_that_cannot_work_is_refused_without_its_values() {
        for (pairs, message) in [
            (&[OIDC][..], "needs `security.protocol`"),
            (&[SASL], "OAUTHBEARER needs a token"),
            (&[SASL, "~method=OIDC"], "needs `sasl.oauthbearer.token.endpoint.url`"),
            (&[SASL, OIDC, "~client.secret="], "needs `sasl.oauthbearer.client.secret`"),
            (&[SASL, OIDC, "~token.endpoint.url=hunter2"], "is an https://"),
            (&[SASL, OIDC, "~token.command=hunter2"], "not both"),
            (&[SASL, OIDC, "~grant.type=urn:ietf:params:oauth:grant-type:jwt-bearer"], "JWT-bearer grant"),
            (&[SASL, OIDC, "~assertion.private.key.passphrase=hunter2"], "JWT-bearer grant"),
            (&[SASL, OIDC, "~extensions=hunter2"], "NAME=VALUE"),
            (&[SASL, OIDC, "~extensions=hunter2=x"], "letters"),
            (&[SASL, "~token.command=tool 'hunter2"], "not closed"),
            (&[SASL, "~token.command=KEY=hunter2 tool"], "without a shell"),
        ] {
            let error = format!("{:#}", read(pairs).unwrap_err());
            assert!(error.contains(message) && !error.contains("hunter2"), "{error}");
        }
    }
}
