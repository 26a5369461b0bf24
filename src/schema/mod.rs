//! Reads Avro, Protobuf and JSON Schema records as JSON, by the schemas of a registry or of local files.
//!
//! Nothing here changes a record's bytes, and nothing is ever written to a registry.

mod avro;
mod catalog;
mod decoder;
mod framing;
mod input;
mod json_out;
mod local;
mod parsed;
mod protobuf;
mod registry;
#[cfg(test)]
mod tests;

pub use catalog::{SchemaCatalog, SchemaSettings};
pub use decoder::{MissedSchemas, SchemaWait, TopicDecoder};
pub use framing::SchemaId;
pub use framing::schema_header;
pub use local::{LocalSchema, SchemaFileTable};
pub use parsed::ParsedSchema;
pub use registry::{RegistrySettings, RegistryTable, SchemaLookup, SchemaRegistry, URL_PROPERTY, is_secret_property};
