//! Lago's own views.

pub mod backfill;
pub mod cleanup;
