//! Protobuf. `protox` compiles the schemas. Bodies are read here, straight into JSON and within limits.

mod compile;
mod decode;
mod types;
mod well_known;
mod wire;

pub use compile::is_built_in;
pub use types::ProtobufSchema;
