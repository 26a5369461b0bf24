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
    pub(super) address: String,
    pub(super) login: Option<(String, Secret)>,
    /// With the scheme `socks5h`, which has reqwest leave names to the proxy.
    url: Url,
}

/// Why a proxy gave no connection.
pub(super) enum ProxyFault {
    Down,
    Silent,
    Login,
    NotSocks,
    /// This is how `ssh` says that it could not connect.
    HungUp,
    Refused(String),
}

impl ProxyFault {
    /// reqwest gives the cause of a failed connection only as text. One that is not the proxy's comes back as it is.
    pub fn of_request(timed_out: bool, cause: String) -> Result<Self, String> {
        match cause.strip_prefix("SOCKS error: ") {
            _ if timed_out => Ok(Self::Silent),
            None => Err(cause),
            Some(why) if why.contains("underlying connection") => Ok(Self::Down),
            Some(why) if why.contains("authentication") || why.contains("credentials") => Ok(Self::Login),
            Some(why) if why.contains("parsing") => Ok(Self::NotSocks),
            Some(why) if why.contains("io error") => Ok(Self::HungUp),
            Some(why) => Ok(Self::Refused(why.to_owned())),
        }
    }
}

impl SocksProxy {
    pub fn has_login(&self) -> bool {
        self.login.is_some()
    }

    pub(super) fn explain(&self, fault: ProxyFault, target: &str) -> String {
        let (target, beyond) = (text::clean(target), "check that name and port from the proxy's side");
        let problem = match fault {
            ProxyFault::Down => "is down; check its address, and that `ssh -D` still runs".into(),
            ProxyFault::Silent => format!("did not connect to {target} in time; the proxy hangs, or that host is down"),
            ProxyFault::Login if self.has_login() => "refused the login; check its user and password".into(),
            ProxyFault::Login => "needs a login; give it as socks5://USER:PASSWORD@HOST:PORT".into(),
            ProxyFault::NotSocks => "does not speak SOCKS5; check its port".into(),
            ProxyFault::HungUp => format!("hung up when asked for {target}; {beyond}"),
            ProxyFault::Refused(why) => format!("could not connect to {target}; {beyond} ({why})"),
        };
        format!("the proxy {self} {problem}")
    }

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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_schemes_leave_names_to_the_proxy_and_a_login_never_prints() {
        for text in ["socks5://me:p%40ss@bastion:1080", "socks5h://me:p@ss@bastion/", "SOCKS5://me:p%40ss@bastion"] {
            let proxy: SocksProxy = text.parse().unwrap();
            assert_eq!(format!("{proxy} {proxy:?}"), "socks5://bastion:1080 socks5://bastion:1080");
            assert_eq!((proxy.url.scheme(), proxy.login), ("socks5h", Some(("me".into(), Secret::new("p@ss")))));
        }
        assert_eq!("socks5://[::1]:9".parse::<SocksProxy>().unwrap().address, "[::1]:9");
    }

    #[test]
    fn anything_else_is_refused_without_being_quoted() {
        for text in [
            "",
            "localhost:1080",
            "http://me:hunter2@a:1",
            "socks5://",
            "socks5://a:70000",
            "socks5://hunter2@a:1",
            "socks5://me:1/hunter2@a:1",
        ] {
            assert!(!text.parse::<SocksProxy>().unwrap_err().contains("hunter2"), "{text}");
        }
    }
}
