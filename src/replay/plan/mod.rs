//! What a plan sends and what it leaves out. Nothing here does I/O.

mod parks;
mod preview;
mod proposal;
mod reason;
mod sheet;
mod words;

pub use parks::{Candidate, IndexedPark, group_by_event};
pub use preview::{EditPreview, EditSample};
pub use proposal::{Choices, Proposal};
pub use reason::{LeftOut, Omissions, Reason};
pub use sheet::{PlanLine, PlanLineKind, PlanSheet, SheetPart, name_topics};
