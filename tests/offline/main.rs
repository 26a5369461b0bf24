//! Tests that span the layers of `src`, and need no broker.
#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

#[allow(dead_code)]
#[path = "../../src/replay/fixtures.rs"]
mod fixtures;
mod layout;
mod ledger_samples;
mod links;
mod simulation;
mod skip_simulation;
