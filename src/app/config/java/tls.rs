//! Turns a Java client's trust store and key store into PEM properties, in memory.

use openssl::x509::{X509, X509VerifyResult};

use super::file::JavaFile;
use super::stores::{self, StoreContents, StoreFault, StoreUse};
use crate::runtime::prelude::*;
use crate::runtime::read_bytes;

/// The keys that start with `prefix`: `ssl.` for the brokers, or `schema.registry.ssl.` for the registry.
pub struct JavaTls<'a> {
    pub file: &'a mut JavaFile,
    pub prefix: &'a str,
}

impl JavaTls<'_> {
    pub fn into_pem(mut self) -> Result<Vec<(String, String)>> {
        let mut properties = Vec::new();
        if let Some((source, store)) = self.open("truststore", &["certificates"], None)? {
            ensure!(!store.certificates.is_empty(), "{source} holds no certificate");
            properties.push((self.key("ca.pem"), pem(&store.certificates)?));
        }
        // It may also be meant for a key in librdkafka's own `key.location`, so it stays until a store has used it.
        let key_password = self.file.get(&self.key("key.password")).unwrap_or_default().to_owned();
        if let Some((source, store)) = self.open("keystore", &["key", "certificate.chain"], Some(&key_password))? {
            self.take("key.password");
            let key = match &store.keys[..] {
                [key] => key,
                [] => {
                    bail!("{source} holds no private key; a store of CAs goes in `{}`", self.key("truststore.location"))
                }
                _ => bail!("{source} holds several keys; copy one out with `keytool -importkeystore -srcalias NAME`"),
            };
            let is_own = |certificate: &&X509| certificate.public_key().is_ok_and(|public| public.public_eq(key));
            let own = store.certificates.iter().find(is_own);
            let own = own.with_context(|| format!("{source} holds no certificate for its key"))?;
            properties.push((self.key("certificate.pem"), pem(&chain(own, &store.certificates))?));
            properties.push((self.key("key.pem"), String::from_utf8(key.private_key_to_pem_pkcs8()?)?));
        }
        Ok(properties)
    }

    fn key(&self, rest: &str) -> String {
        format!("{}{rest}", self.prefix)
    }

    fn take(&mut self, rest: &str) -> Option<String> {
        self.file.take(&self.key(rest))
    }

    /// The store, and how a message names it. It is in a file, or as PEM in the values of the `inline` keys.
    fn open(
        &mut self,
        store: &str,
        inline: &[&str],
        key_password: Option<&str>,
    ) -> Result<Option<(String, StoreContents)>> {
        let [_type, location, password] =
            ["type", "location", "password"].map(|key| self.take(&format!("{store}.{key}")));
        let texts = Vec::from_iter(inline.iter().filter_map(|key| self.take(&format!("{store}.{key}"))));
        let [location_key, password_key] = ["location", "password"].map(|key| self.key(&format!("{store}.{key}")));
        let inline_keys = inline.iter().map(|key| format!("`{}{store}.{key}`", self.prefix)).join(" with ");
        let (source, bytes) = match (location, texts.is_empty()) {
            (None, true) => return Ok(None),
            (None, false) => (inline_keys, texts.join("\n").into_bytes()),
            (Some(_), false) => bail!("give `{location_key}` or {inline_keys}, not both"),
            (Some(location), true) => {
                ensure!(!location.contains("-----BEGIN"), "`{location_key}` is a path; PEM text goes in {inline_keys}");
                let path = self.file.locate(&location);
                let bytes = read_bytes(&path).with_context(|| format!("`{location_key}`"))?;
                (format!("{}, which `{location_key}` names,", path.display()), bytes)
            }
        };
        let password = password.unwrap_or_default();
        let purpose = match key_password {
            None => StoreUse::Trust,
            Some("") => StoreUse::Identity { key_password: &password },
            Some(key_password) => StoreUse::Identity { key_password },
        };
        match stores::open(&bytes, &password, purpose) {
            Ok(contents) => Ok(Some((source, contents))),
            Err(StoreFault::StorePassword) if password.is_empty() => bail!("{source} needs `{password_key}`"),
            Err(StoreFault::StorePassword) => bail!("`{password_key}` is wrong, or else {source} is damaged"),
            Err(StoreFault::KeyPassword) => {
                bail!("{source} has a key for which `{}` is wrong or missing", self.key("key.password"))
            }
            Err(StoreFault::Unusable(why)) => bail!("{source} {why}"),
        }
    }
}

/// `own`, and then each certificate's issuer. A store may hold others, in any order.
fn chain(own: &X509, all: &[X509]) -> Vec<X509> {
    let mut chain = vec![own.clone()];
    while let Some(issuer) = chain
        .last()
        .and_then(|last| all.iter().find(|other| !chain.contains(other) && other.issued(last) == X509VerifyResult::OK))
    {
        chain.push(issuer.clone());
    }
    chain
}

fn pem(certificates: &[X509]) -> Result<String> {
    certificates.iter().map(|certificate| Ok(String::from_utf8(certificate.to_pem()?)?)).collect()
}
