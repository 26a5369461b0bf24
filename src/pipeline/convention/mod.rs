//! The language in which a preset's file, or a profile's `format` table, describes dead letters.

mod exception;
mod labels;
mod reader;
mod source;
mod table;

pub use labels::Relabelled;
pub use reader::Convention;
pub use table::FormatTable;
