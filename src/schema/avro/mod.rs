//! Avro. `apache-avro` parses the schemas. Bodies are read here, straight into JSON and within limits.

mod decode;
mod leniency;
mod types;

pub use types::AvroSchema;
