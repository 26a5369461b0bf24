//! A SOCKS5 proxy, as `ssh -D` opens one. The proxy resolves every name.

use std::str::FromStr;

use percent_encoding::percent_decode_str;
use serde::Deserializer;
use url::Url;

use crate::runtime::Secret;
use crate::runtime::prelude::*;

const DEFAULT_PORT: u16 = 1080;
const FORM: &str = "a proxy is socks5://HOST:PORT, or socks5://USER:PASSWORD@HOST:PORT";

/// It prints without its login.
#[derive(Clone, PartialEq, Eq, derive_more::Debug, derive_more::Display)]
#[debug("{self}")]
#[display("socks5://{address}")]
pub struct SocksProxy {
    /// `HOST:PORT`.
    address: String,
    login: Option<(String, Secret)>,
    /// With the scheme `socks5h`, which has reqwest leave names to the proxy.
    url: Url,
}

impl SocksProxy {
    pub(super) fn for_reqwest(&self) -> reqwest::Result<reqwest::Proxy> {
        reqwest::Proxy::all(self.url.clone())
    }
}

impl FromStr for SocksProxy {
    type Err = String;

    /// No message quotes the text, which may hold a password.
    fn from_str(text: &str) -> Result<Self, String> {
        let fault = || match text.contains('@') {
            true => format!("{FORM}; in a login, write / ? and # as %2F %3F and %23"),
            false => FORM.to_owned(),
        };
        let mut url = Url::parse(text.trim()).map_err(|_| fault())?;
        let has_more = !matches!(url.path(), "" | "/") || url.query().or(url.fragment()).is_some();
        if !matches!(url.scheme(), "socks5" | "socks5h") || has_more || url.port() == Some(0) {
            return Err(fault());
        }
        let port = url.port().unwrap_or(DEFAULT_PORT);
        let address = format!("{}:{port}", url.host_str().ok_or_else(fault)?);
        let decoded = |part: &str| percent_decode_str(part).decode_utf8_lossy().into_owned();
        let login = match (decoded(url.username()), decoded(url.password().unwrap_or_default())) {
            (user, password) if user.is_empty() && password.is_empty() => None,
            (user, password) if [&user, &password].iter().all(|part| (1..=255).contains(&part.len())) => {
                Some((user, Secret::new(password)))
            }
            _ => return Err("a proxy's login needs a user and a password, each of at most 255 bytes".into()),
        };
        url.set_scheme("socks5h").and(url.set_port(Some(port))).map_err(|()| fault())?;
        Ok(Self { address, login, url })
    }
}

impl<'de> Deserialize<'de> for SocksProxy {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Secret::deserialize(deserializer)?.expose().parse().map_err(serde::de::Error::custom)
    }
}
