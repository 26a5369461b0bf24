//! All `unsafe` for librdkafka. No safe use of what this folder exports can break librdkafka's rules.
//! Each piece says why the `rdkafka` crate's own call would not do.

#![deny(clippy::undocumented_unsafe_blocks)]

mod callbacks;
mod client;
mod fetcher;
mod pointers;
pub mod query;
mod tunnel;

pub use callbacks::{ClientKind, DeliveryReport};
pub use client::Client;
pub use fetcher::{Fetched, Fetcher};
pub use query::{Query, Replies};
