//! Finds AWS credentials where AWS's own tools look, and assumes a role with them.
//!
//! The library's default chain passes over a source that fails, and would then log in as the host's own role. Here a
//! source that is set up and fails is an error.

use reqsign_aws_v4::{
    AssumeRoleCredentialProvider, AssumeRoleWithWebIdentityCredentialProvider, Credential, DefaultCredentialProvider,
    ECSCredentialProvider, IMDSv2CredentialProvider, ProcessCredentialProvider, RequestSigner, SharedConfig,
    StaticCredentialProvider,
};
use reqsign_core::{Context, ProvideCredential, Signer, StaticEnv};

use crate::runtime::prelude::*;

const KEY_VARIABLES: [&str; 3] = ["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN"];
const WEB_IDENTITY_VARIABLES: [&str; 2] = ["AWS_ROLE_ARN", "AWS_WEB_IDENTITY_TOKEN_FILE"];

pub async fn find_credentials(
    context: &Context,
    region: &str,
    profile: Option<&str>,
    role: Option<&str>,
) -> Result<Credential> {
    let context = with_settings(context, region, profile).await;
    let own = own_credentials(&context, profile).await?;
    let Some(role) = role else { return Ok(own) };
    let assumed = assume(&context, own, role, region).await.map_err(|error| {
        anyhow!("cannot assume the AWS role {role}: {}; check its trust policy, and `aws.role.arn`", explain(&error))
    });
    assumed?.with_context(|| format!("AWS gave no credentials for the role {role}"))
}

/// The library takes its settings from the environment, so it is shown one that has ours.
async fn with_settings(context: &Context, region: &str, profile: Option<&str>) -> Context {
    let mut envs = context.env_vars();
    for (name, default) in
        [("AWS_REGION", region), ("AWS_STS_REGIONAL_ENDPOINTS", "regional"), ("AWS_ROLE_SESSION_NAME", "parkwatch")]
    {
        envs.entry(name.into()).or_insert_with(|| default.into());
    }
    // As with `aws --profile`, a profile that is named outright wins over the variables, unless it asks for them.
    if let Some(profile) = profile {
        let named = SharedConfig::new().with_profile(profile).load(context).await;
        let wants_keys = named.is_ok_and(|named| named.get("credential_source") == Some("Environment"));
        envs.retain(|name, _| wants_keys || !KEY_VARIABLES.contains(&name.as_str()));
        envs.retain(|name, _| !WEB_IDENTITY_VARIABLES.contains(&name.as_str()));
        envs.insert("AWS_PROFILE".into(), profile.into());
    }
    context.clone().with_env(StaticEnv { home_dir: context.home_dir(), envs })
}

async fn own_credentials(context: &Context, chosen: Option<&str>) -> Result<Credential> {
    let shared = SharedConfig::new().load(context).await;
    let profile = shared.map_err(|error| failed("AWS's shared files", "check ~/.aws/config", &error))?;
    let name = profile.name();
    let in_profile = format!("the AWS profile `{name}`");
    let try_it = format!("try `aws sts get-caller-identity --profile {name}`, or `aws sso login` if it uses SSO");

    let in_variables = |name: &str| context.env_var(name).is_some_and(|value| !value.is_empty());
    require_both([KEY_VARIABLES[0], KEY_VARIABLES[1]], in_variables, "the environment")?;
    require_both(["aws_access_key_id", "aws_secret_access_key"], |key| profile.get(key).is_some(), &in_profile)?;
    // The variables, the profile's keys, and SSO. A profile with a role may draw on any source.
    let mut first =
        chosen.into_iter().fold(DefaultCredentialProvider::builder(), |first, name| first.with_profile(name));
    if profile.get("role_arn").is_none() {
        first = first.no_web_identity().no_process().no_ecs().no_imds();
    }
    if let Some(found) = ask(context, first.build(), &in_profile, &try_it).await? {
        return Ok(found);
    }
    require_both(WEB_IDENTITY_VARIABLES, in_variables, "the environment")?;
    let web_identity = AssumeRoleWithWebIdentityCredentialProvider::new();
    let check_variables = format!("check {}", WEB_IDENTITY_VARIABLES.join(" and "));
    if let Some(found) = ask(context, web_identity, "web identity", &check_variables).await? {
        return Ok(found);
    }
    if let Some(found) = ask(context, ProcessCredentialProvider::new(), &in_profile, &try_it).await? {
        return Ok(found);
    }
    ensure!(name == "default", "{in_profile} does not exist, or has no credentials; see `aws configure list-profiles`");
    if let Some(found) = ask(context, ECSCredentialProvider::new(), "the container", "check its task role").await? {
        return Ok(found);
    }
    let instance = match IMDSv2CredentialProvider::new().provide_credential(context).await {
        Ok(Some(found)) => return Ok(found),
        Ok(None) => "instance metadata is turned off".into(),
        Err(error) => explain(&error),
    };
    bail!(
        "found no AWS credentials in the environment, ~/.aws, a container or an instance ({instance}); set \
         `aws.profile`, AWS_PROFILE or AWS_ACCESS_KEY_ID"
    )
}

/// The library takes half of a pair for no source at all.
fn require_both([a, b]: [&str; 2], is_set: impl Fn(&str) -> bool, place: &str) -> Result<()> {
    let (set, missing) = if is_set(a) { (a, b) } else { (b, a) };
    ensure!(is_set(a) == is_set(b), "{place} has {set} without {missing}; give AWS both, or neither");
    Ok(())
}

async fn ask(
    context: &Context,
    provider: impl ProvideCredential<Credential = Credential>,
    source: &str,
    remedy: &str,
) -> Result<Option<Credential>> {
    provider.provide_credential(context).await.map_err(|error| failed(source, remedy, &error))
}

fn failed(source: &str, remedy: &str, error: &reqsign_core::Error) -> anyhow::Error {
    anyhow!("cannot get AWS credentials from {source}: {}; {remedy}", explain(error))
}

/// Only the library's own messages are shown. A parser's may quote what it read.
fn explain(error: &reqsign_core::Error) -> String {
    let causes = std::iter::successors(Some(error as &(dyn std::error::Error + 'static)), |cause| cause.source());
    let messages = causes.filter(|cause| cause.is::<reqsign_core::Error>()).map(ToString::to_string);
    let codes = error.context().iter().filter_map(|note| note.strip_prefix("error_code: ")).map(String::from);
    let own = messages.chain(codes).join(": ");
    text::shorten(&own, 400).into_owned()
}

async fn assume(
    context: &Context,
    own: Credential,
    role: &str,
    region: &str,
) -> reqsign_core::Result<Option<Credential>> {
    let keys = StaticCredentialProvider::new(&own.access_key_id, &own.secret_access_key);
    let keys = own.session_token.iter().fold(keys, |keys, token| keys.with_session_token(token));
    let signer = Signer::new(context.clone(), keys, RequestSigner::new("sts", region));
    let session = context.env_var("AWS_ROLE_SESSION_NAME").unwrap_or_default();
    let provider = AssumeRoleCredentialProvider::new(role.to_owned(), signer).with_role_session_name(session);
    provider.with_region(region.to_owned()).with_regional_sts_endpoint().provide_credential(context).await
}
