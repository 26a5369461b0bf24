//! Lago's own commands.

pub mod backfill;
pub mod cleanup;
