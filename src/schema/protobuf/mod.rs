//! Protobuf. `protox` compiles the schemas. Bodies are read here, straight into JSON and within limits, and patched.

mod compile;
mod decode;
mod encode;
mod encode_well_known;
mod patched;
mod types;
mod well_known;
mod wire;

pub use compile::is_built_in;
pub use types::ProtobufSchema;
