//! Lago's own views.

pub mod backfill;
