//! A Confluent-compatible schema registry: its settings, its client, and what is remembered of its answers.

mod client;
mod memory;
mod service;
mod settings;

pub use memory::{LookupCause, SchemaLookup};
pub use service::SchemaRegistry;
pub use settings::{RegistrySettings, RegistryTable, URL_PROPERTY, is_secret_property};
