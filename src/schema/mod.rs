//! Reads Avro, Protobuf and JSON Schema records as JSON, by the schemas of a registry or of local files.
//!
//! An edited value is encoded again under the schema that it had. Nothing is ever written to a registry.

mod avro;
mod catalog;
mod decoder;
mod editable;
mod framing;
mod input;
mod json_in;
mod json_out;
mod json_schema;
mod local;
mod output;
mod parsed;
mod protobuf;
mod registry;
#[cfg(test)]
mod tests;

pub use catalog::{SchemaCatalog, SchemaSettings};
pub use decoder::{MissedSchemas, SchemaWait, TopicDecoder};
pub use editable::{EditableValue, SchemaGap};
pub use local::{LocalSchema, SchemaFileTable};
pub use parsed::ParsedSchema;
pub use registry::{RegistrySettings, RegistryTable, SchemaLookup, SchemaRegistry, URL_PROPERTY, is_secret_property};
