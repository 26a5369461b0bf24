//! PostHog's own commands.

pub mod loops;
