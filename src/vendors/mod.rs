//! All that is true of one vendor alone.

pub mod lago;
pub mod posthog;
mod proofs;

pub use lago::{BackfillRequest, Canary, Cleanup, ClickHouse, DropCheck, SourceChoice};
pub use proofs::proofs;

/// Whether an error came from a vendor's own server.
pub fn is_source_error(error: &(dyn std::error::Error + 'static)) -> bool {
    error.is::<lago::clickhouse::ClickHouseError>()
}

/// The preset whose pipelines have a rollout and workflows.
pub const ROLLOUT_PRESET: &str = "posthog";
/// Whose preset that is, for messages.
pub const ROLLOUT_VENDOR: &str = "PostHog";
