//! Gets a token from an OIDC provider, by the client-credentials grant.

use reqwest::Method;
use reqwest::header::{ACCEPT, CONTENT_TYPE};
use serde_json::Value;
use url::{Url, form_urlencoded};

use super::{Access, BearerToken, Http, HttpError, StatedExpiry, UNTRUSTED, is_metadata_address, shown};
use crate::runtime::prelude::*;
use crate::runtime::{Secret, hook};

const TIMEOUT: Duration = Duration::from_secs(10);
const LARGEST_REPLY: u64 = 1 << 20;

#[derive(Clone, derive_more::Debug)]
pub struct ClientCredentials {
    #[debug("{}", shown(url))]
    pub url: Url,
    pub client_id: String,
    pub client_secret: Secret,
    pub scope: Option<String>,
}

/// It names the endpoint and a remedy, and holds no secret.
#[derive(Clone, Debug, thiserror::Error)]
#[error("the token endpoint {endpoint} {problem}")]
pub struct TokenEndpointError {
    endpoint: String,
    problem: String,
}

pub struct OidcClient {
    credentials: ClientCredentials,
    http: Http,
}

impl OidcClient {
    /// `access` says whom to trust, and gives the proxy. Its login is not used.
    pub fn new(credentials: ClientCredentials, access: &Access) -> Result<Self, HttpError> {
        hook::withhold(&credentials.client_secret);
        let (username, password) = (Some(credentials.client_id.as_str()), Some(&credentials.client_secret));
        let is_direct = is_metadata_address(&credentials.url);
        let http = Http::new(&Access { bearer: None, username, password, is_direct, ..*access }, TIMEOUT)?;
        Ok(Self { credentials, http })
    }

    /// Asks for a new token. The caller keeps it until `BearerToken::renew_after`.
    pub async fn fetch(&self) -> Result<BearerToken, TokenEndpointError> {
        let fault = |problem| TokenEndpointError { endpoint: shown(&self.credentials.url), problem };
        let body = self.ask().await.map_err(|error| fault(self.explain(error)))?;
        let json = serde_json::from_slice::<Value>(&body).unwrap_or_default();
        let no_token = || fault("answered without an `access_token`; check the URL's path".into());
        BearerToken::new(json["access_token"].as_str().ok_or_else(no_token)?, StatedExpiry::of(&json), now())
            .map_err(|why| fault(format!("gave a token that cannot be used: {why}")))
    }

    async fn ask(&self) -> Result<Vec<u8>, HttpError> {
        let scope = self.credentials.scope.as_deref().map(|scope| ("scope", scope));
        let fields = [("grant_type", "client_credentials")].into_iter().chain(scope);
        let form = form_urlencoded::Serializer::new(String::new()).extend_pairs(fields).finish();
        let request = self.http.request(Method::POST, self.credentials.url.clone()).header(ACCEPT, "application/json");
        let request = request.header(CONTENT_TYPE, "application/x-www-form-urlencoded").body(form);
        self.http.send(request).await?.bytes(LARGEST_REPLY).await
    }

    /// Of an error page, only OAuth's own two fields are shown: the rest could be anything, a token included.
    fn explain(&self, error: HttpError) -> String {
        if matches!(&error, HttpError::Transport(why) if why.starts_with(UNTRUSTED)) {
            return format!("failed the TLS check: {error}, or the property `https.ca.location`");
        }
        let HttpError::Status { code, body, .. } = error else {
            return format!("cannot be reached; check its URL, and that this host may connect to it ({error})");
        };
        let json = serde_json::from_str::<Value>(&body).unwrap_or_default();
        let said = ["error", "error_description"].into_iter().filter_map(|key| json[key].as_str());
        let said = self.credentials.client_secret.hidden_in(&said.map(|words| format!(": {words}")).join(""));
        let problem = match code {
            _ if json["error"] == "invalid_scope" => "refused the scope; check it",
            400 | 401 | 403 => "refused the client; check its id, secret and scope",
            300..=399 | 404 | 405 => "gives no tokens; check the URL",
            _ => "failed; try again later",
        };
        format!("{problem} (HTTP {code}{})", text::clean(&text::shorten(&said, 300)))
    }
}
