//! Avro. `apache-avro` parses the schemas. Bodies are read here, straight into JSON and within limits, and patched.

mod decode;
mod encode;
mod leniency;
mod types;

pub use types::AvroSchema;
