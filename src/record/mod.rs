//! Records and their bytes: positions, identities, JSON, and text that is safe to show.

mod decoding;
mod identity;
pub mod json_path;
pub mod json_tree;
mod raw;
pub mod readable;
mod schema_id;
pub mod skim;
pub mod text;

pub use decoding::{DecodeFailure, Decoding, ExactValues, RecordPart, SchemaJson, UndecodedCount};
pub use identity::Identity;
pub use raw::{Delivery, Header, Millis, ORIGIN_HEADER, Outgoing, Position, RUN_HEADER, Record};
pub use schema_id::{SchemaId, schema_header};
