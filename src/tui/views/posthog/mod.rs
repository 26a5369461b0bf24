//! PostHog's own views.

pub mod loops;
