//! What stands for an event in the ledger.

use serde::{Deserialize, Deserializer, Serialize, Serializer};
use xxhash_rust::xxh3::xxh3_128;

/// XXH3-128 of an event's identifying fields, each after its length as eight big-endian bytes.
///
/// Ledgers keep these for ever, so neither the algorithm nor a format's choice of fields may change.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, derive_more::Debug, derive_more::Display)]
#[debug("{self}")]
#[display("{:032x}", u128::from_be_bytes(*_0))]
pub struct Identity([u8; 16]);

impl Identity {
    pub const ALGORITHM: &str = "xxh3-128";

    pub fn of(fields: &[&[u8]]) -> Self {
        let mut bytes = Vec::with_capacity(fields.iter().map(|field| field.len() + 8).sum());
        for field in fields {
            bytes.extend((field.len() as u64).to_be_bytes());
            bytes.extend(*field);
        }
        Self(xxh3_128(&bytes).to_be_bytes())
    }

    pub fn parse(hex: &str) -> Option<Self> {
        u128::from_str_radix(hex, 16).ok().filter(|_| hex.len() == 32).map(|hash| Self(hash.to_be_bytes()))
    }
}

impl Serialize for Identity {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Identity {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let hex = String::deserialize(deserializer)?;
        Self::parse(&hex).ok_or_else(|| serde::de::Error::custom("an identity is 32 hex digits"))
    }
}
