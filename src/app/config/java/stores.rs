//! The certificates and keys in a JKS, PKCS12 or PEM store. Its bytes tell which it is, since many a `.jks` is PKCS12.

use base64::prelude::{BASE64_STANDARD, Engine as _};
use jks::decoder::Decoder;
use openssl::pkcs12::Pkcs12;
use openssl::pkey::{PKey, Private};
use openssl::provider::Provider;
use openssl::sha::sha1;
use openssl::x509::X509;
use regex::Regex;

const JKS: [u8; 4] = [0xFE, 0xED, 0xFE, 0xED];
const JCEKS: [u8; 4] = [0xCE; 4];

#[derive(Debug)]
pub enum StoreFault {
    /// Or the file is damaged, which looks the same.
    StorePassword,
    KeyPassword,
    Unusable(&'static str),
}

const DAMAGED: StoreFault = StoreFault::Unusable("is damaged");

#[derive(Default)]
pub struct StoreContents {
    pub certificates: Vec<X509>,
    pub keys: Vec<PKey<Private>>,
}

/// What a store is opened for.
#[derive(Clone, Copy)]
pub enum StoreUse<'a> {
    /// Its keys stay locked.
    Trust,
    Identity {
        key_password: &'a str,
    },
}

pub fn open(bytes: &[u8], password: &str, purpose: StoreUse) -> Result<StoreContents, StoreFault> {
    if bytes.starts_with(&JKS) {
        open_jks(bytes, password, purpose)
    } else if bytes.starts_with(&JCEKS) {
        Err(StoreFault::Unusable("is a JCEKS store; convert it with `keytool -importkeystore -deststoretype PKCS12`"))
    } else if let Ok(store) = Pkcs12::from_der(bytes) {
        open_pkcs12(&store, password)
    } else {
        open_pem(&String::from_utf8_lossy(bytes), purpose)
    }
}

fn open_jks(bytes: &[u8], password: &str, purpose: StoreUse) -> Result<StoreContents, StoreFault> {
    // The library would hash a password's UTF-8, where Java hashes its UTF-16.
    let utf16 = |password: &str| password.encode_utf16().flat_map(u16::to_be_bytes).collect::<Vec<u8>>();
    // The digest comes first, since the library believes the lengths in a damaged file. As in Java, a trust store
    // can be read without it.
    if !password.is_empty() || matches!(purpose, StoreUse::Identity { .. }) {
        let (body, digest) = bytes.split_last_chunk::<20>().ok_or(DAMAGED)?;
        if sha1(&[&utf16(password)[..], jks::common::WHITENER_MESSAGE, body].concat()) != *digest {
            return Err(StoreFault::StorePassword);
        }
    }
    let mut rest = &bytes[JKS.len()..];
    let mut decoder = Decoder::new(&mut rest);
    let (version, entries) = (decoder.read_u32().or(Err(DAMAGED))?, decoder.read_u32().or(Err(DAMAGED))?);
    let mut contents = StoreContents::default();
    for _ in 0..entries {
        let certificates = match (decoder.read_entry(version).or(Err(DAMAGED))?.1, purpose) {
            (jks::Entry::TrustedCertificate(entry), _) => vec![entry.certificate],
            (jks::Entry::PrivateKey(entry), StoreUse::Trust) => entry.certificate_chain.into_iter().take(1).collect(),
            (jks::Entry::PrivateKey(entry), StoreUse::Identity { key_password }) => {
                let key = jks::keyprotector::decrypt(&entry.private_key, &utf16(key_password), <[u8]>::to_vec);
                contents
                    .keys
                    .push(PKey::private_key_from_der(&key.or(Err(StoreFault::KeyPassword))?).or(Err(DAMAGED))?);
                entry.certificate_chain
            }
        };
        for certificate in certificates {
            contents.certificates.push(X509::from_der(&certificate.content).or(Err(DAMAGED))?);
        }
    }
    Ok(contents)
}

fn open_pkcs12(store: &Pkcs12, password: &str) -> Result<StoreContents, StoreFault> {
    // Java 8 encrypts certificates with RC2, which OpenSSL has only in this provider.
    let _old_ciphers = Provider::try_load(None, "legacy", true);
    // Java takes any password for a store that has none.
    let parsed = store.parse2(password).or_else(|_| store.parse2("")).or(Err(StoreFault::StorePassword))?;
    let certificates = parsed.cert.into_iter().chain(parsed.ca.into_iter().flatten()).collect();
    Ok(StoreContents { certificates, keys: Vec::from_iter(parsed.pkey) })
}

/// PEM in a properties file has lost its line ends, so OpenSSL could not read it as it is.
fn open_pem(text: &str, purpose: StoreUse) -> Result<StoreContents, StoreFault> {
    let block = Regex::new(r"(?s)-----BEGIN ([A-Z0-9 ]+)-----(.*?)-----END ").or(Err(DAMAGED))?;
    if !block.is_match(text) {
        return Err(StoreFault::Unusable("is not JKS, PKCS12 or PEM"));
    }
    let mut contents = StoreContents::default();
    for (_, [label, body]) in block.captures_iter(text).map(|found| found.extract()) {
        let der = || BASE64_STANDARD.decode(String::from_iter(body.split_whitespace())).or(Err(DAMAGED));
        match (label, purpose) {
            ("CERTIFICATE", _) => contents.certificates.push(X509::from_der(&der()?).or(Err(DAMAGED))?),
            ("ENCRYPTED PRIVATE KEY", StoreUse::Identity { key_password }) => {
                let key = PKey::private_key_from_pkcs8_passphrase(&der()?, key_password.as_bytes());
                contents.keys.push(key.or(Err(StoreFault::KeyPassword))?);
            }
            (_, StoreUse::Identity { .. }) if label.ends_with("PRIVATE KEY") => {
                contents.keys.push(PKey::private_key_from_der(&der()?).or(Err(DAMAGED))?);
            }
            _ => {}
        }
    }
    Ok(contents)
}
