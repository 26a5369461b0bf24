//! Finds the cluster's region, and signs the token as AWS's own signers do.

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine as _};
use futures_util::FutureExt;
use reqsign_aws_v4::{Credential, EMPTY_STRING_SHA256, PayloadHash, RequestSigner, SharedConfig};
use reqsign_core::time::Timestamp;
use reqsign_core::{Context, SignRequest, StaticEnv};

use super::credentials::find_credentials;
use super::host::{self, AwsHttp};
use crate::http::{BearerToken, SocksProxy, StatedExpiry};
use crate::runtime::prelude::*;

const LIFETIME: Duration = Duration::from_secs(900);
/// For all the requests and commands that finding credentials may take.
const CREDENTIALS_WITHIN: Duration = Duration::from_secs(30);

#[derive(Clone, Debug)]
pub struct MskLogin {
    pub region: String,
    pub(super) profile: Option<String>,
    pub(super) role: Option<String>,
}

impl MskLogin {
    /// It reads at most the environment and AWS's shared files.
    pub fn new(region: Option<&str>, profile: Option<&str>, role: Option<&str>, brokers: &str) -> Result<Self> {
        let region = region.or_else(|| brokers.split(',').find_map(region_in_name)).map(str::to_owned);
        let region = region.or_else(|| configured_region(host::environment(), profile));
        let region = region.context("MSK's region is not in the brokers' names; set `aws.region`, or AWS_REGION")?;
        let is_name = region.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-'));
        ensure!(is_name, "the AWS region must be a name such as eu-west-1");
        ensure!(role.is_none_or(|role| role.starts_with("arn:")), "`aws.role.arn` is arn:aws:iam::ACCOUNT:role/NAME");
        Ok(Self { region, profile: profile.map(Into::into), role: role.map(Into::into) })
    }
}

/// As in `b-1.orders.ab12cd.c2.kafka.eu-west-1.amazonaws.com:9098`.
pub(super) fn region_in_name(broker: &str) -> Option<&str> {
    let labels = broker.split(['.', ':']).tuple_windows();
    let mut regions = labels.filter_map(|(service, region, domain)| {
        (matches!(service, "kafka" | "kafka-serverless") && domain == "amazonaws").then_some(region)
    });
    regions.next()
}

pub(super) fn configured_region(environment: StaticEnv, profile: Option<&str>) -> Option<String> {
    let shared = profile.into_iter().fold(SharedConfig::new(), SharedConfig::with_profile);
    // Files are read without waiting, so the answer is ready at once.
    shared.resolve_region(&host::offline_context(environment)).now_or_never()?.ok()?
}

pub struct MskSigner {
    login: MskLogin,
    context: Context,
    unreachable: Arc<Mutex<Option<String>>>,
}

impl MskSigner {
    pub fn new(login: &MskLogin, proxy: Option<&SocksProxy>) -> Result<Self> {
        let environment = host::environment();
        let http = AwsHttp::new(&environment, proxy)?;
        let unreachable = http.unreachable.clone();
        Ok(Self { login: login.clone(), context: host::offline_context(environment).with_http_send(http), unreachable })
    }

    pub async fn token(&self) -> Result<BearerToken> {
        let MskLogin { region, profile, role } = &self.login;
        let finding = find_credentials(&self.context, region, profile.as_deref(), role.as_deref());
        let too_slow = |_| anyhow!("finding AWS credentials took over {}s", CREDENTIALS_WITHIN.as_secs());
        let found = tokio::time::timeout(CREDENTIALS_WITHIN, finding).await.map_err(too_slow).flatten();
        let unreachable = self.unreachable.lock().take();
        let credential = found.map_err(|error| match unreachable {
            Some(why) => anyhow!("cannot reach AWS for credentials; check that this host may connect to it ({why})"),
            None => error,
        })?;
        sign(&self.context, credential, region, now()).await
    }
}

pub(super) async fn sign(context: &Context, mut keys: Credential, region: &str, now: Millis) -> Result<BearerToken> {
    // The library would refuse credentials that end before the URL does. The token ends with them instead.
    let at = keys.expires_in.take().map(|end| end.as_second() * 1000);
    ensure!(at.is_none_or(|at| at > now), "the AWS credentials have expired; renew them, and check this host's clock");
    let url = format!("https://kafka.{region}.amazonaws.com/?Action=kafka-cluster%3AConnect");
    let request = ::http::Request::get(url).extension(PayloadHash::new(EMPTY_STRING_SHA256)?);
    let (mut request, ()) = request.body(())?.into_parts();
    let signer = RequestSigner::new("kafka-cluster", region).with_time(Timestamp::from_millisecond(now)?);
    let signed = signer.sign_request(context, &mut request, Some(&keys), Some(LIFETIME)).await;
    signed.map_err(|error| anyhow!("cannot sign with the AWS credentials that were found: {error}"))?;
    let url = format!("{}&User-Agent=parkwatch%2F{}", request.uri, env!("CARGO_PKG_VERSION"));
    let expiry = StatedExpiry { in_seconds: Some(LIFETIME.as_secs_f64()), at };
    BearerToken::new(&BASE64_URL_SAFE_NO_PAD.encode(url), expiry, now).map_err(anyhow::Error::msg)
}
