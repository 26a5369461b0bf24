//! A value that may be a secret: written in place, or taken from the environment or a file. It never prints.

use std::fmt;

use serde::de::{self, MapAccess, Visitor};
use serde::{Deserialize, Deserializer};

use super::{FilePath, read_text};

#[derive(Clone, PartialEq, Eq)]
pub struct Secret(String);

impl Secret {
    pub fn new(value: impl Into<String>) -> Self {
        Self(value.into())
    }

    pub fn expose(&self) -> &str {
        &self.0
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("***")
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum SecretSource {
    Env(String),
    File(FilePath),
}

impl<'de> Deserialize<'de> for Secret {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(AnySecret)
    }
}

struct AnySecret;

impl<'de> Visitor<'de> for AnySecret {
    type Value = Secret;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(r#"a string, { env = "NAME" } or { file = "PATH" }"#)
    }

    fn visit_str<E>(self, value: &str) -> Result<Secret, E> {
        Ok(Secret::new(value))
    }

    fn visit_i64<E>(self, value: i64) -> Result<Secret, E> {
        Ok(Secret(value.to_string()))
    }

    fn visit_bool<E>(self, value: bool) -> Result<Secret, E> {
        Ok(Secret(value.to_string()))
    }

    fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<Secret, A::Error> {
        let source = SecretSource::deserialize(de::value::MapAccessDeserializer::new(map)).map_err(|_| {
            de::Error::custom(r#"expected { env = "NAME" } or { file = "PATH" }; a key with dots needs quotes"#)
        })?;
        match source {
            SecretSource::Env(name) => std::env::var(&name).map_err(|_| format!("the variable {name} is not set")),
            SecretSource::File(path) => {
                read_text(&path).map(|text| text.trim_end_matches('\n').into()).map_err(|error| format!("{error:#}"))
            }
        }
        .map(Secret)
        .map_err(de::Error::custom)
    }
}
