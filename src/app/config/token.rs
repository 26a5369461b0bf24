//! A profile's short ways to name a token's source. Each stands for a few of the cluster's properties.

use serde::Deserializer;
use serde::de::{Error, IntoDeserializer};

use crate::kafka::list_extensions;
use crate::runtime::prelude::*;
use crate::runtime::{FilePath, Secret};

type TokenProperties = Vec<(&'static str, Option<String>)>;

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct OidcTable {
    token_url: Secret,
    client_id: Secret,
    client_secret: Secret,
    scope: Option<Secret>,
    #[serde(default)]
    extensions: BTreeMap<String, Secret>,
    ca_file: Option<FilePath>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct AwsIamTable {
    region: Option<Secret>,
    profile: Option<Secret>,
    role_arn: Option<Secret>,
}

/// An argument list, kept as a shell would quote it.
#[derive(Clone, Debug)]
pub struct TokenCommand(Secret);

impl<'de> Deserialize<'de> for TokenCommand {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let mut words = Vec::from_iter(Vec::<Secret>::deserialize(deserializer)?.iter().map(open));
        let program = words.first_mut().ok_or_else(|| Error::custom("the command is empty"))?;
        if program.contains('/') {
            let path: Result<_, D::Error> = FilePath::deserialize(program.as_str().into_deserializer());
            *program = path?.to_string_lossy().into_owned();
        }
        shlex::try_join(words.iter().map(String::as_str)).map(|line| Self(Secret::new(line))).map_err(Error::custom)
    }
}

fn open(secret: &Secret) -> String {
    secret.expose().to_owned()
}

/// The properties for whichever of these a cluster has, with the mechanism. Empty if it has none.
pub fn token_properties(
    oidc: Option<OidcTable>,
    aws_iam: Option<AwsIamTable>,
    command: Option<TokenCommand>,
) -> Result<Vec<(&'static str, String)>> {
    let sources = [oidc.map(OidcTable::properties), aws_iam.map(AwsIamTable::properties), command.map(by_command)];
    let source = sources.into_iter().flatten().at_most_one();
    let source = source.map_err(|_| anyhow!("a cluster takes only one of `oidc`, `aws_iam` and `token_command`"))?;
    Ok(source.into_iter().flatten().filter_map(|(key, value)| Some((key, value?))).collect())
}

fn by_command(TokenCommand(line): TokenCommand) -> TokenProperties {
    vec![("sasl.mechanism", Some("OAUTHBEARER".into())), ("sasl.oauthbearer.token.command", Some(open(&line)))]
}

impl OidcTable {
    fn properties(self) -> TokenProperties {
        let extensions = list_extensions(self.extensions.iter().map(|(name, value)| (name.as_str(), value)));
        vec![
            ("sasl.mechanism", Some("OAUTHBEARER".into())),
            ("sasl.oauthbearer.token.endpoint.url", Some(open(&self.token_url))),
            ("sasl.oauthbearer.client.id", Some(open(&self.client_id))),
            ("sasl.oauthbearer.client.secret", Some(open(&self.client_secret))),
            ("sasl.oauthbearer.scope", self.scope.as_ref().map(open)),
            ("sasl.oauthbearer.extensions", extensions),
            ("https.ca.location", self.ca_file.map(|path| path.to_string_lossy().into_owned())),
        ]
    }
}

impl AwsIamTable {
    fn properties(self) -> TokenProperties {
        vec![
            ("sasl.mechanism", Some("AWS_MSK_IAM".into())),
            ("aws.region", self.region.as_ref().map(open)),
            ("aws.profile", self.profile.as_ref().map(open)),
            ("aws.role.arn", self.role_arn.as_ref().map(open)),
        ]
    }
}
