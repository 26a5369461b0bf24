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
        Self::from_hex(hex.as_bytes())
    }

    /// A ledger can have millions, so this looks each digit up and does not branch on it.
    fn from_hex(hex: &[u8]) -> Option<Self> {
        let digits = <[u8; 32]>::try_from(hex).ok()?.map(|digit| HEX_VALUES[usize::from(digit)]);
        let is_hex = digits.iter().fold(0, |all, digit| all | digit) < 16;
        is_hex.then(|| Self(std::array::from_fn(|at| digits[2 * at] << 4 | digits[2 * at + 1])))
    }
}

/// What each byte stands for as a hex digit, or 16.
static HEX_VALUES: [u8; 256] = {
    let (mut values, mut byte) = ([16; 256], 0);
    while byte < values.len() {
        if let Some(value) = (byte as u8 as char).to_digit(16) {
            values[byte] = value as u8;
        }
        byte += 1;
    }
    values
};

impl Serialize for Identity {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Identity {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_bytes(HexIdentity)
    }
}

struct HexIdentity;

impl serde::de::Visitor<'_> for HexIdentity {
    type Value = Identity;

    fn expecting(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.write_str("32 hex digits")
    }

    fn visit_bytes<E: serde::de::Error>(self, hex: &[u8]) -> Result<Identity, E> {
        Identity::from_hex(hex).ok_or_else(|| E::custom("an identity is 32 hex digits"))
    }

    fn visit_str<E: serde::de::Error>(self, hex: &str) -> Result<Identity, E> {
        self.visit_bytes(hex.as_bytes())
    }
}

#[test]
fn an_identity_is_read_from_32_hex_digits_and_nothing_else() {
    let identity = Identity::of(&[b"event"]);
    let hex = identity.to_string();
    assert_eq!([&hex, &hex.to_uppercase()].map(|hex| Identity::parse(hex)), [Some(identity); 2]);
    for bad in [hex[1..].to_owned(), format!("{hex}0"), format!("g{}", &hex[1..]), format!("{}é", &hex[2..])] {
        assert!(serde_json::from_value::<Identity>(bad.into()).is_err());
    }
}
