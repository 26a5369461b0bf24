//! The one HTTP client: logins, a private CA, a proxy, time and size limits, and errors that hold no secret.

mod headers;
pub mod oidc;
mod proxy;
mod token;
mod tunnel;

use std::error::Error as _;
use std::net::SocketAddr;
use std::path::Path;

use openssl::pkey::PKey;
use reqwest::header::RETRY_AFTER;
use reqwest::{Certificate, Client, ClientBuilder, Method, RequestBuilder, Response, redirect};
use url::{Host, Url};

use self::proxy::ProxyFault;
use crate::runtime::Secret;
use crate::runtime::prelude::*;

pub use headers::ExtraHeaders;
pub use proxy::SocksProxy;
pub use token::{BearerToken, StatedExpiry};

const UNTRUSTED: &str = "the server's certificate is not trusted";
const MAX_REDIRECTS: usize = 5;
const ERROR_BODY_BYTES: usize = 2048;

/// How to reach a server and log in to it, and whom to trust.
#[derive(Clone, Copy, Debug, Default)]
pub struct Access<'a> {
    pub bearer: Option<&'a Secret>,
    pub username: Option<&'a str>,
    pub password: Option<&'a Secret>,
    pub ca_file: Option<&'a Path>,
    /// CAs as PEM text, trusted along with those of `ca_file`.
    pub ca_pem: Option<&'a str>,
    /// Trusts those CAs in place of the host's, and not beside them.
    pub only_own_cas: bool,
    pub certificate: Option<ClientCertificate<'a>>,
    pub headers: Option<&'a ExtraHeaders>,
    pub proxy: Option<&'a SocksProxy>,
    /// Uses no proxy at all, not even one that the environment names.
    pub is_direct: bool,
}

/// What this client shows in a TLS handshake, as PEM text.
#[derive(Clone, Copy, Debug)]
pub struct ClientCertificate<'a> {
    /// The client's own certificate comes first.
    pub chain: &'a str,
    pub key: &'a Secret,
    /// For an encrypted key.
    pub key_password: Option<&'a Secret>,
}

impl Access<'_> {
    /// Finds what `Http::new` would refuse, without the time that building a client takes.
    pub fn check(&self) -> Result<(), HttpError> {
        login(self).and(ClientSetup::new(self)).map(drop)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum HttpError {
    #[error("{0}")]
    Setup(String),
    #[error("no answer within {}", humantime::format_duration(*.0))]
    Timeout(Duration),
    #[error("{0}")]
    Transport(String),
    #[error("the reply was cut off: {0}")]
    CutOff(String),
    #[error("the reply is larger than the limit of {}", bytesize::ByteSize(*.0))]
    TooLarge(u64),
    /// `body` is the start of the reply, without this client's secrets.
    #[error("HTTP {code}{}", explain(*code, body))]
    Status { code: u16, retry_after: Option<Duration>, body: String },
}

fn explain(code: u16, body: &str) -> String {
    match code {
        300..=399 => ": a redirect to another server, which is not followed; configure the final URL".into(),
        401 => ": the login was refused; check the token, or the username and password".into(),
        403 => ": this login may not read it; check its permissions".into(),
        404 => ": no such page; check the URL's path".into(),
        _ if body.is_empty() || body.starts_with('<') => String::new(),
        _ => format!(": {}", text::clean(&body.chars().take(300).collect::<String>())),
    }
}

#[derive(Clone)]
enum Login {
    None,
    Bearer(String),
    Basic(String, Option<String>),
}

/// A cheap handle. The time limit covers a whole request, its body included.
#[derive(Clone)]
pub struct Http {
    client: Client,
    login: Login,
    setup: Arc<ClientSetup>,
    timeout: Duration,
}

impl Http {
    pub fn new(access: &Access, timeout: Duration) -> Result<Self, HttpError> {
        let setup = Arc::new(ClientSetup::new(access)?);
        let client = setup.builder(timeout).and_then(ClientBuilder::build);
        Ok(Self {
            client: client.map_err(|error| HttpError::Setup(describe(error)))?,
            login: login(access)?,
            setup,
            timeout,
        })
    }

    /// The same client, reaching `host` at one address while still checking the certificate against the name.
    pub fn pinned(&self, host: &str, address: SocketAddr) -> Result<Self, HttpError> {
        let client = self.setup.builder(self.timeout).and_then(|builder| builder.resolve(host, address).build());
        Ok(Self { client: client.map_err(|error| HttpError::Setup(describe(error)))?, ..self.clone() })
    }

    pub fn get(&self, url: Url) -> RequestBuilder {
        self.request(Method::GET, url)
    }

    pub fn request(&self, method: Method, url: Url) -> RequestBuilder {
        let request = self.client.request(method, url).timeout(self.timeout);
        match &self.login {
            Login::None => request,
            Login::Bearer(token) => request.bearer_auth(token),
            Login::Basic(username, password) => request.basic_auth(username, password.as_ref()),
        }
    }

    /// Any status but 2xx is an error.
    pub async fn send(&self, request: RequestBuilder) -> Result<HttpReply, HttpError> {
        let response = request.send().await.map_err(|error| match &self.setup.proxy {
            Some(proxy) if error.is_connect() => {
                let target = error.url().map(|url| url.origin().ascii_serialization()).unwrap_or_default();
                let fault = ProxyFault::of_request(error.is_timeout(), describe(error));
                HttpError::Transport(fault.map_or_else(|other| other, |fault| proxy.explain(fault, &target)))
            }
            _ => failure(error, self.timeout, HttpError::Transport),
        })?;
        let status = response.status();
        let mut reply = HttpReply { response, timeout: self.timeout };
        if status.is_success() {
            return Ok(reply);
        }
        let retry_after = reply.response.headers().get(RETRY_AFTER).and_then(|value| value.to_str().ok()?.parse().ok());
        let start = reply.chunk().await.ok().flatten();
        let mut body = self.without_secrets(&String::from_utf8_lossy(start.as_deref().unwrap_or_default()));
        body.truncate(body.floor_char_boundary(ERROR_BODY_BYTES));
        Err(HttpError::Status { code: status.as_u16(), retry_after: retry_after.map(Duration::from_secs), body })
    }

    /// Some servers quote the request's credentials back in their error page.
    fn without_secrets(&self, text: &str) -> String {
        use base64::prelude::{BASE64_STANDARD, Engine as _};
        let secrets = match &self.login {
            Login::None | Login::Basic(_, None) => vec![],
            Login::Bearer(token) => vec![token.clone()],
            Login::Basic(user, Some(word)) => vec![BASE64_STANDARD.encode(format!("{user}:{word}")), word.clone()],
        };
        let secrets = secrets.into_iter().chain(self.setup.headers.secrets());
        secrets.fold(text.trim().to_owned(), |text, secret| Secret::new(secret).hidden_in(&text))
    }
}

/// A 2xx reply whose body is still to be read.
pub struct HttpReply {
    response: Response,
    timeout: Duration,
}

impl HttpReply {
    /// The next piece of the body, or `None` at its true end.
    async fn chunk(&mut self) -> Result<Option<impl std::ops::Deref<Target = [u8]> + use<>>, HttpError> {
        self.response.chunk().await.map_err(|error| failure(error, self.timeout, HttpError::CutOff))
    }

    /// Hands the body to `take` piece by piece. The limit counts bytes after decompression.
    pub async fn stream(mut self, limit: u64, mut take: impl FnMut(&[u8])) -> Result<(), HttpError> {
        let mut size = 0;
        while let Some(chunk) = self.chunk().await? {
            size += chunk.len() as u64;
            if size > limit {
                return Err(HttpError::TooLarge(limit));
            }
            take(&chunk);
        }
        Ok(())
    }

    pub async fn bytes(self, limit: u64) -> Result<Vec<u8>, HttpError> {
        let mut body = Vec::new();
        self.stream(limit, |chunk| body.extend_from_slice(chunk)).await?;
        Ok(body)
    }
}

/// A URL fit for a screen or a log: its login and query can hold secrets.
pub fn shown(url: &Url) -> String {
    format!("{}{}", url.origin().ascii_serialization(), url.path().trim_end_matches('/'))
}

/// Whether it is a cloud's service for this very host. Through a proxy it would answer for the proxy's host.
pub fn is_metadata_address(url: &Url) -> bool {
    match url.host() {
        Some(Host::Ipv4(address)) => address.is_link_local(),
        Some(Host::Ipv6(address)) => address.is_unicast_link_local() || address.segments()[..2] == [0xfd00, 0xec2],
        host => host == Some(Host::Domain("metadata.google.internal")),
    }
}

/// What a client is built from.
struct ClientSetup {
    roots: Vec<Certificate>,
    only_own_cas: bool,
    identity: Option<reqwest::Identity>,
    headers: ExtraHeaders,
    proxy: Option<SocksProxy>,
    is_direct: bool,
}

impl ClientSetup {
    fn new(access: &Access) -> Result<Self, HttpError> {
        let mut roots = access.ca_file.map(read_roots).transpose()?.unwrap_or_default();
        roots.extend(access.ca_pem.map(|pem| parse_roots(pem, "the CA")).transpose()?.unwrap_or_default());
        let identity = access.certificate.map(identity).transpose()?;
        let (is_direct, proxy) = (access.is_direct, access.proxy.filter(|_| !access.is_direct).cloned());
        Ok(Self {
            roots,
            only_own_cas: access.only_own_cas,
            identity,
            headers: access.headers.cloned().unwrap_or_default(),
            proxy,
            is_direct,
        })
    }

    fn builder(&self, timeout: Duration) -> reqwest::Result<ClientBuilder> {
        let mut builder = Client::builder()
            .user_agent(concat!("parkwatch/", env!("CARGO_PKG_VERSION")))
            .default_headers(self.headers.0.clone())
            .redirect(redirect::Policy::custom(follow_at_home))
            .referer(false)
            // An idle connection keeps a read buffer of up to 400 KB, which a fleet multiplies.
            .pool_max_idle_per_host(0);
        let roots = self.roots.iter().cloned();
        builder = if self.only_own_cas { builder.tls_certs_only(roots) } else { builder.tls_certs_merge(roots) };
        if let Some(identity) = &self.identity {
            builder = builder.identity(identity.clone());
        }
        if let Some(proxy) = &self.proxy {
            // The earlier limit tells a proxy that hangs from a server that is slow.
            builder = builder.proxy(proxy.for_reqwest()?).connect_timeout(timeout.mul_f32(0.8));
        }
        Ok(if self.is_direct { builder.no_proxy() } else { builder })
    }
}

/// A login or a header must not follow a redirect to another server.
fn follow_at_home(attempt: redirect::Attempt) -> redirect::Action {
    let same_origin = attempt.previous().first().is_some_and(|first| first.origin() == attempt.url().origin());
    match (same_origin, attempt.previous().len() > MAX_REDIRECTS) {
        (false, _) => attempt.stop(),
        (true, true) => attempt.error("too many redirects"),
        (true, false) => attempt.follow(),
    }
}

fn identity(certificate: ClientCertificate) -> Result<reqwest::Identity, HttpError> {
    let fault = |why: &str| HttpError::Setup(format!("cannot use the client certificate: {why}"));
    // With no password at all, OpenSSL would ask for one on the terminal.
    let password = certificate.key_password.map_or("", Secret::expose).replace('\0', "");
    let key = PKey::private_key_from_pem_passphrase(certificate.key.expose().as_bytes(), password.as_bytes())
        .and_then(|key| key.private_key_to_pem_pkcs8())
        .map_err(|_| fault("its key is not PEM, or the key's password is wrong or missing"))?;
    reqwest::Identity::from_pkcs8_pem(certificate.chain.as_bytes(), &key).map_err(|_| fault("it is not PEM"))
}

fn login(access: &Access) -> Result<Login, HttpError> {
    let text = |secret: &Secret| secret.expose().to_owned();
    match (access.bearer, access.username, access.password) {
        (None, None, None) => Ok(Login::None),
        (Some(token), None, None) => Ok(Login::Bearer(text(token))),
        (None, Some(username), password) => Ok(Login::Basic(username.to_owned(), password.map(text))),
        (None, None, Some(_)) => Err(HttpError::Setup("a password needs a username".into())),
        (Some(_), ..) => Err(HttpError::Setup("give a bearer token or a username and password, not both".into())),
    }
}

fn read_roots(path: &Path) -> Result<Vec<Certificate>, HttpError> {
    let pem = crate::runtime::read_text(path).map_err(|error| HttpError::Setup(format!("{error:#}")))?;
    parse_roots(&pem, &format!("the CA file {}", path.display()))
}

fn parse_roots(pem: &str, source: &str) -> Result<Vec<Certificate>, HttpError> {
    let fault = |why: String| HttpError::Setup(format!("cannot use {source}: {why}"));
    match Certificate::from_pem_bundle(pem.as_bytes()).map_err(|error| fault(describe(error)))? {
        roots if roots.is_empty() => Err(fault("it holds no PEM certificate".into())),
        roots => Ok(roots),
    }
}

fn failure(error: reqwest::Error, timeout: Duration, otherwise: fn(String) -> HttpError) -> HttpError {
    if error.is_timeout() { HttpError::Timeout(timeout) } else { otherwise(describe(error)) }
}

/// The innermost cause is the one that names the fault; the outermost quotes the URL.
fn describe(error: reqwest::Error) -> String {
    let error = error.without_url();
    let cause = std::iter::successors(error.source(), |&cause| cause.source()).last();
    let text = cause.map_or_else(|| error.to_string(), ToString::to_string);
    if text.contains("certificate verify failed") {
        let reason = text.find(" (").map_or("", |start| &text[start..]);
        return format!("{UNTRUSTED}{reason}; check its name, or set ca_file");
    }
    text::clean(&text).to_string()
}

#[cfg(test)]
mod tests;
