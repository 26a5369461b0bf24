//! What the AWS library needs of this host: variables, files, commands, HTTP and hashes.

use std::path::Path;

use bytes::Bytes;
use openssl::hash::MessageDigest;
use openssl::pkey::PKey;
use reqsign_core::crypto::CryptoProvider;
use reqsign_core::{CommandExecute, CommandOutput, Context, Error, FileRead, HttpSend, Sleep, StaticEnv};
use url::Url;

use crate::http::{Access, Http, HttpError, SocksProxy, is_metadata_address, shown};
use crate::kafka::token::command::COMMAND_TIMEOUT;
use crate::runtime::prelude::*;
use crate::runtime::{Secret, read_text, secret_command};

const TIMEOUT: Duration = Duration::from_secs(10);
/// Outside AWS, nothing answers at the metadata address.
const METADATA_TIMEOUT: Duration = Duration::from_secs(2);
const LARGEST_REPLY: u64 = 1 << 20;
const METADATA_VARIABLES: [&str; 2] = ["AWS_EC2_METADATA_SERVICE_ENDPOINT", "AWS_CONTAINER_CREDENTIALS_FULL_URI"];

/// AWS's variables. One that is empty counts as not set.
pub fn environment() -> StaticEnv {
    let text =
        |(name, value): (std::ffi::OsString, std::ffi::OsString)| name.into_string().ok().zip(value.into_string().ok());
    let envs =
        std::env::vars_os().filter_map(text).filter(|(name, value)| name.starts_with("AWS_") && !value.is_empty());
    StaticEnv { home_dir: std::env::home_dir(), envs: envs.collect() }
}

/// It has everything but HTTP.
pub fn offline_context(environment: StaticEnv) -> Context {
    let context = Context::new().with_env(environment).with_file_read(ThisHost).with_command_execute(ThisHost);
    context.with_sleep(ThisHost).with_crypto(ThisHost)
}

fn unexpected(error: impl std::fmt::Display) -> Error {
    Error::unexpected(format!("{error:#}"))
}

#[derive(Debug)]
struct ThisHost;

impl FileRead for ThisHost {
    async fn file_read(&self, path: &str) -> Result<Vec<u8>, Error> {
        read_text(Path::new(path)).map(String::into_bytes).map_err(unexpected)
    }
}

impl CommandExecute for ThisHost {
    async fn command_execute<'a>(&'a self, program: &'a str, arguments: &'a [&'a str]) -> Result<CommandOutput, Error> {
        let printed = secret_command::run(program, arguments, COMMAND_TIMEOUT).await;
        let printed = printed.map_err(|what| unexpected(format!("its credential_process `{program}` {what}")))?;
        Ok(CommandOutput { status: 0, stdout: printed.expose().into(), stderr: Vec::new() })
    }
}

impl Sleep for ThisHost {
    async fn sleep(&self, duration: Duration) -> Result<(), Error> {
        tokio::time::sleep(duration).await;
        Ok(())
    }
}

impl CryptoProvider for ThisHost {
    fn sha1(&self, input: &[u8]) -> Result<[u8; 20], Error> {
        Ok(openssl::sha::sha1(input))
    }

    fn sha256(&self, input: &[u8]) -> Result<[u8; 32], Error> {
        Ok(openssl::sha::sha256(input))
    }

    fn hmac_sha1(&self, key: &[u8], input: &[u8]) -> Result<[u8; 20], Error> {
        hmac(MessageDigest::sha1(), key, input).map_err(unexpected)
    }

    fn hmac_sha256(&self, key: &[u8], input: &[u8]) -> Result<[u8; 32], Error> {
        hmac(MessageDigest::sha256(), key, input).map_err(unexpected)
    }
}

fn hmac<const N: usize>(digest: MessageDigest, key: &[u8], input: &[u8]) -> Result<[u8; N]> {
    let (key, mut code) = (PKey::hmac(key)?, [0; N]);
    openssl::sign::Signer::new(digest, &key)?.sign_oneshot(&mut code, input)?;
    Ok(code)
}

/// Reaches AWS through the proxy, and this host's metadata directly.
#[derive(derive_more::Debug)]
#[debug("AwsHttp")]
pub struct AwsHttp {
    remote: Http,
    metadata: Http,
    /// The metadata services that variables name.
    named: Vec<url::Origin>,
    /// Why AWS could not be reached, which the library does not pass on.
    pub unreachable: Arc<Mutex<Option<String>>>,
}

impl AwsHttp {
    pub fn new(environment: &StaticEnv, proxy: Option<&SocksProxy>) -> Result<Self, HttpError> {
        let ca_file = environment.envs.get("AWS_CA_BUNDLE").map(Path::new);
        let named = METADATA_VARIABLES.iter().filter_map(|name| Url::parse(environment.envs.get(*name)?).ok());
        Ok(Self {
            remote: Http::new(&Access { ca_file, proxy, ..Access::default() }, TIMEOUT)?,
            metadata: Http::new(&Access { ca_file, is_direct: true, ..Access::default() }, METADATA_TIMEOUT)?,
            named: named.map(|url| url.origin()).collect(),
            unreachable: Arc::default(),
        })
    }
}

impl HttpSend for AwsHttp {
    async fn http_send(&self, request: ::http::Request<Bytes>) -> Result<::http::Response<Bytes>, Error> {
        let (head, body) = request.into_parts();
        let url = Url::parse(&head.uri.to_string()).map_err(unexpected)?;
        let is_metadata = is_metadata_address(&url) || self.named.contains(&url.origin());
        let http = if is_metadata { &self.metadata } else { &self.remote };
        let secrets = secrets_in(&head.headers, &url, &body);
        let request = http.request(head.method, url.clone()).headers(head.headers).body(body);
        let (status, body) = match async { http.send(request).await?.bytes(LARGEST_REPLY).await }.await {
            Ok(body) => (200, body),
            // AWS quotes a request whose signature it does not accept.
            Err(HttpError::Status { code, body, .. }) => {
                (code, secrets.iter().fold(body, |body, secret| secret.hidden_in(&body)).into())
            }
            Err(error) => {
                let why = format!("{}: {error}", shown(&url));
                *self.unreachable.lock() = (!is_metadata).then(|| why.clone());
                return Err(unexpected(why));
            }
        };
        ::http::Response::builder().status(status).body(body.into()).map_err(unexpected)
    }
}

fn secrets_in(headers: &::http::HeaderMap, url: &Url, form: &[u8]) -> Vec<Secret> {
    let headers = headers.iter().map(|(name, value)| (name.as_str().into(), String::from_utf8_lossy(value.as_bytes())));
    let fields = url.query_pairs().chain(url::form_urlencoded::parse(form)).chain(headers);
    let secret = fields.filter(|(name, _)| name.to_lowercase().ends_with("token") || name == "authorization");
    secret.map(|(_, value)| Secret::new(value)).collect()
}
