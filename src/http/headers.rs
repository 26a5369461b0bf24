//! Headers that go with every request to one server, such as a tenant's id. Their values count as secrets.

use reqwest::header::{self, HeaderMap, HeaderName, HeaderValue};
use serde::Deserializer;

use crate::runtime::Secret;
use crate::runtime::prelude::*;

/// These frame a request or its reply, so the client alone sets them.
const RESERVED: [HeaderName; 5] =
    [header::ACCEPT_ENCODING, header::CONNECTION, header::CONTENT_LENGTH, header::RANGE, header::TRANSFER_ENCODING];

#[derive(Clone, Debug, Default, PartialEq)]
pub struct ExtraHeaders(pub(super) HeaderMap);

impl ExtraHeaders {
    /// Replaces a header of the same name. No message quotes a value, or a bad name, which may be a piece of one.
    pub fn set(&mut self, name: &str, value: &str) -> Result<(), String> {
        let Ok(parsed) = HeaderName::try_from(name.trim()) else {
            return Err("a header's name is letters, digits and hyphens, as in X-Scope-OrgID".into());
        };
        if RESERVED.contains(&parsed) {
            return Err(format!("the header `{name}` is set by parkwatch, and cannot be given"));
        }
        let mut value = match HeaderValue::try_from(value.trim()) {
            Ok(value) if value.is_empty() => return Err(format!("the header `{name}` has no value")),
            Ok(value) => value,
            Err(_) => return Err(format!("the value of the header `{name}` has a line break or a control character")),
        };
        value.set_sensitive(true);
        self.0.try_insert(parsed, value).map(drop).map_err(|_| "too many headers".into())
    }

    /// Takes `NAME=VALUE`, or curl's `NAME: VALUE`.
    pub fn set_pair(&mut self, pair: &str) -> Result<(), String> {
        let (name, value) = pair.split_once(['=', ':']).ok_or("a header is NAME=VALUE, as in X-Scope-OrgID=prod")?;
        self.set(name, value)
    }

    /// In lower case.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.0.keys().map(HeaderName::as_str)
    }

    pub fn contains(&self, name: &str) -> bool {
        self.0.contains_key(name)
    }

    /// The values, without a scheme such as `Bearer` before them.
    pub(super) fn secrets(&self) -> impl Iterator<Item = String> {
        let values = self.0.values().map(|value| String::from_utf8_lossy(value.as_bytes()));
        values.map(|value| value.split_once(' ').map_or(&*value, |(_, rest)| rest).to_owned())
    }
}

impl<'de> Deserialize<'de> for ExtraHeaders {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let mut headers = Self::default();
        for (name, value) in BTreeMap::<String, Secret>::deserialize(deserializer)? {
            if headers.contains(&name) {
                return Err(serde::de::Error::custom(format!("the header `{name}` is given twice")));
            }
            headers.set(&name, value.expose()).map_err(serde::de::Error::custom)?;
        }
        Ok(headers)
    }
}
