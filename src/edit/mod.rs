//! Changes one record, by a jq program and by headers to set and to drop. It knows nothing of plans or the ledger.
//!
//! The same spec and record give the same bytes on any host, and whatever an edit does not touch keeps its bytes.

mod by_hand;
mod diff;
mod editor;
mod failure;
mod jq;
mod layout;
mod spec;
mod splice;
#[cfg(test)]
mod tests;

pub use diff::{DiffLine, DiffLineKind, EditDiff};
pub use editor::{Edited, RecordEditor, readable_value};
pub use failure::{EditFailure, EditFailureCause};
pub use layout::indented_json;
pub use spec::{EditSpec, MOST_EDIT_BYTES, header_setting};
