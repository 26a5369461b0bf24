//! What grouping keeps of each park, in eight bytes.

use super::names::Symbol;
use crate::record::Millis;

/// A park's group, its tenant and its age in seconds, packed in that order so that a million sort quickly.
#[derive(Clone, Copy, Debug)]
pub struct PackedPark(u64);

impl PackedPark {
    /// Enough for twice the longest trend, and for every name of a column.
    const AGE_BITS: u32 = 24;
    const TENANT_BITS: u32 = 17;

    pub fn new(slot: u32, tenant: Symbol, age: Millis) -> Self {
        let age = (age / 1000).clamp(0, (1 << Self::AGE_BITS) - 1) as u64;
        Self((u64::from(slot) << Self::TENANT_BITS | u64::from(tenant)) << Self::AGE_BITS | age)
    }

    pub fn slot(self) -> usize {
        (self.0 >> (Self::AGE_BITS + Self::TENANT_BITS)) as usize
    }

    pub fn tenant(self) -> Symbol {
        (self.0 >> Self::AGE_BITS & ((1 << Self::TENANT_BITS) - 1)) as Symbol
    }

    pub fn age(self) -> Millis {
        (self.0 & ((1 << Self::AGE_BITS) - 1)) as Millis * 1000
    }

    /// Sorts by group, and then by tenant.
    pub fn order(self) -> u64 {
        self.0 >> Self::AGE_BITS
    }
}
