//! Records and their bytes: positions, identities, JSON, and text that is safe to show.

mod blocks;
mod decoding;
pub mod escapes;
mod identity;
pub mod json_path;
pub mod json_tree;
pub mod key_search;
#[cfg(test)]
pub mod random_json;
mod raw;
pub mod readable;
mod schema_id;
pub mod skim;
mod sorted;
pub mod text;
pub mod utf8;

pub use decoding::{DecodeFailure, Decoding, ExactValues, RecordPart, SchemaJson, UndecodedCount};
pub use identity::Identity;
pub use raw::{Delivery, Header, Millis, ORIGIN_HEADER, Outgoing, Position, RUN_HEADER, Record};
pub use schema_id::{SchemaId, schema_header};
pub use sorted::SortedLookup;
