//! The language in which a preset's file, or a profile's `format` table, describes dead letters.

mod exception;
mod reader;
mod source;
mod table;

pub use reader::{Convention, Relabelled};
pub use table::FormatTable;
