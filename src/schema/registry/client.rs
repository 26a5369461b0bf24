//! Fetches a schema and its references from a registry, and parses them. It sends nothing but GET.

use std::sync::atomic::{AtomicUsize, Ordering};

use serde::de::{DeserializeOwned, IgnoredAny};
use url::Url;

use super::memory::SchemaLookup;
use super::settings::RegistrySettings;
use crate::http::oidc::{ClientCredentials, OidcClient};
use crate::http::{self, Access, Http, HttpError};
use crate::record::SchemaId;
use crate::runtime::Runtime;
use crate::runtime::prelude::*;
use crate::schema::avro::AvroSchema;
use crate::schema::json_schema::JsonSchema;
use crate::schema::parsed::ParsedSchema;
use crate::schema::protobuf::{ProtobufSchema, is_built_in};

const TIMEOUT: Duration = Duration::from_secs(10);
const MEDIA_TYPES: &str = "application/vnd.schemaregistry.v1+json, application/json";
/// Of one reply, and also of a schema with all its references.
const MOST_BYTES: u64 = 8_000_000;
const MOST_REFERENCES: usize = 200;
const MOST_REFERENCE_DEPTH: usize = 32;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct RegisteredSchema {
    schema: String,
    schema_type: Option<String>,
    references: Option<Vec<SchemaReference>>,
}

#[derive(Clone, Deserialize)]
struct SchemaReference {
    name: String,
    subject: String,
    version: i32,
}

/// The registry as a whole has failed, so no other schema would fare better.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
struct RegistryDown(String);

#[derive(Debug, thiserror::Error)]
#[error("it is not in the registry at {0}")]
struct NotRegistered(String);

pub struct RegistryClient {
    runtime: Arc<Runtime>,
    settings: RegistrySettings,
    /// With the time at which its token is to be renewed, if it has one that expires.
    http: Mutex<Option<(Http, Option<Instant>)>>,
    /// The URL to try first: the one after the last that failed.
    current: AtomicUsize,
}

impl RegistryClient {
    pub fn new(runtime: Arc<Runtime>, settings: RegistrySettings) -> Self {
        Self { runtime, settings, http: Mutex::default(), current: AtomicUsize::new(0) }
    }

    pub fn fetch(&self, id: SchemaId) -> SchemaLookup {
        let (kind, name) = match id {
            SchemaId::Number(number) => ("ids", number.to_string()),
            SchemaId::Guid(guid) => ("guids", guid.to_string()),
        };
        let parsed = match self.get(&["schemas", kind, &name]).map_err(|error| error.downcast::<NotRegistered>()) {
            Ok(registered) => self.parse(&registered),
            Err(Ok(NotRegistered(url))) => {
                return SchemaLookup::Lacking(format!("is not in the registry at {url}").into());
            }
            Err(Err(error)) => Err(error),
        };
        match parsed {
            Ok(schema) => SchemaLookup::Ready(Arc::new(schema)),
            Err(error) if error.is::<RegistryDown>() => {
                SchemaLookup::Unavailable(format!("cannot be fetched: {error:#}").into())
            }
            Err(error) => {
                SchemaLookup::Lacking(format!("cannot be used: {}", text::shorten(&format!("{error:#}"), 400)).into())
            }
        }
    }

    /// Tests every URL, since the others would hide one that is dead.
    pub fn test(&self) -> Result<String> {
        let test =
            |url: &Url| match self.get_from::<Vec<IgnoredAny>>(url, &["subjects"]).map_err(anyhow::Error::downcast) {
                Ok(subjects) => Ok(format!("{} lists {}", http::shown(url), plural(subjects.len() as u64, "subject"))),
                Err(Ok(NotRegistered(url))) => {
                    bail!("{url} is no schema registry; Apicurio's path ends in /apis/ccompat/v7")
                }
                Err(Err(error)) => Err(error),
            };
        let seen: Vec<_> = self.settings.urls.iter().map(test).try_collect()?;
        Ok(format!("{}, with {}", seen.join("; "), self.settings.describe_login()))
    }

    fn parse(&self, main: &RegisteredSchema) -> Result<ParsedSchema> {
        let references = || {
            let mut found = Vec::new();
            self.follow(main, &mut Vec::new(), &mut found).map(|()| found)
        };
        // Apicurio 2 does not say which type a schema has.
        let is_json = || serde_json::from_str::<serde_json::Value>(&main.schema).ok();
        let implied = || match is_json() {
            Some(json) if json.get("$schema").is_some() => "JSON",
            None if !main.schema.trim_start().starts_with(['{', '[', '"']) => "PROTOBUF",
            _ => "AVRO",
        };
        Ok(match main.schema_type.as_deref().unwrap_or_else(implied) {
            "AVRO" => ParsedSchema::Avro(AvroSchema::parse(&main.schema, references()?.iter().map(|it| &*it.1))?),
            "PROTOBUF" => ParsedSchema::Protobuf(ProtobufSchema::parse(&main.schema, &references()?)?),
            "JSON" => ParsedSchema::Json(JsonSchema::parse(&main.schema, references()?)),
            other => bail!("its type is {}, and parkwatch reads AVRO, PROTOBUF and JSON", text::shorten(other, 40)),
        })
    }

    /// Adds the name and the text of each schema that `from` refers to, once. `path` is the way to `from`.
    fn follow(
        &self,
        from: &RegisteredSchema,
        path: &mut Vec<SchemaReference>,
        found: &mut Vec<(String, String)>,
    ) -> Result<()> {
        for reference in from.references.iter().flatten() {
            let SchemaReference { name, subject, version } = reference;
            let is_circle = path.iter().any(|earlier| earlier.subject == *subject && earlier.version == *version);
            ensure!(!is_circle, "its references run in a circle, through {subject}");
            if is_built_in(name) || found.iter().any(|(known, _)| known == name) {
                continue;
            }
            ensure!(
                path.len() < MOST_REFERENCE_DEPTH,
                "its references go deeper than the limit of {MOST_REFERENCE_DEPTH}"
            );
            ensure!(found.len() < MOST_REFERENCES, "it has more references than the limit of {MOST_REFERENCES}");
            let version = if *version == -1 { "latest".into() } else { version.to_string() };
            let schema: RegisteredSchema = self
                .get(&["subjects", subject, "versions", &version])
                .with_context(|| format!("it refers to version {version} of {subject}"))?;
            found.push((name.clone(), schema.schema.clone()));
            let size: usize = found.iter().map(|(_, text)| text.len()).sum();
            ensure!(size as u64 <= MOST_BYTES, "its references are larger than the limit of 8 MB");
            path.push(reference.clone());
            self.follow(&schema, path, found)?;
            path.pop();
        }
        Ok(())
    }

    fn url(&self, after_current: usize) -> &Url {
        &self.settings.urls[(self.current.load(Ordering::Relaxed) + after_current) % self.settings.urls.len()]
    }

    /// Tries each of the registry's URLs in turn, until one gives the thing or says that there is none.
    fn get<T: DeserializeOwned>(&self, path: &[&str]) -> Result<T> {
        let mut tried = 0;
        loop {
            match self.get_from(self.url(tried), path) {
                Err(error) if !error.is::<NotRegistered>() && tried + 1 < self.settings.urls.len() => tried += 1,
                answer => {
                    self.current.fetch_add(tried, Ordering::Relaxed);
                    return answer;
                }
            }
        }
    }

    fn get_from<T: DeserializeOwned>(&self, base: &Url, path: &[&str]) -> Result<T> {
        let (mut url, shown) = (base.clone(), http::shown(base));
        url.path_segments_mut().into_iter().for_each(|mut segments| _ = segments.pop_if_empty().extend(path));
        let down = |why: &dyn std::fmt::Display| RegistryDown(format!("the registry at {shown}: {why:#}"));
        let http = self.logged_in().map_err(|error| down(&error))?;
        let body = self.runtime.tokio.block_on(async {
            http.send(http.get(url).header(reqwest::header::ACCEPT, MEDIA_TYPES)).await?.bytes(MOST_BYTES).await
        });
        match body {
            Ok(body) => serde_json::from_slice(&body)
                .map_err(|_| anyhow!("the reply of {shown} is not that of a schema registry; check the URL")),
            Err(HttpError::Status { code: 404, .. }) => bail!(NotRegistered(shown)),
            // These may be about the one schema.
            Err(error @ (HttpError::Status { code: 400 | 403 | 422 | 500, .. } | HttpError::TooLarge(_))) => {
                bail!("{}", down(&error))
            }
            Err(error) => {
                // The next request gets a new token, in case this one was at fault.
                self.http.lock().take();
                Err(down(&error).into())
            }
        }
    }

    fn logged_in(&self) -> Result<Http> {
        let mut kept = self.http.lock();
        if let Some((http, _)) = kept.as_ref().filter(|(_, until)| until.is_none_or(|until| Instant::now() < until)) {
            return Ok(http.clone());
        }
        let (access, asked_at) = (self.settings.access(), Instant::now());
        let fetch = |(credentials, access): (&ClientCredentials, Access)| {
            let provider = OidcClient::new(credentials.clone(), &access)?;
            anyhow::Ok(self.runtime.tokio.block_on(provider.fetch())?)
        };
        let token = self.settings.token_provider().map(fetch).transpose()?;
        let bearer = token.as_ref().map(|token| &token.value).or(access.bearer);
        let http = Http::new(&Access { bearer, ..access }, TIMEOUT)?;
        *kept = Some((http.clone(), token.map(|token| asked_at + token.renew_after())));
        Ok(http)
    }
}
