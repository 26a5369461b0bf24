//! The profile's `[parks]`.

use serde::Deserialize;

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct ParkSettings {
    /// How many parks the index lists, over all pipelines. Any more are only counted.
    pub limit: u64,
}

impl Default for ParkSettings {
    fn default() -> Self {
        Self { limit: 2_000_000 }
    }
}
