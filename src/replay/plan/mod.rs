//! What a plan sends and what it leaves out. Nothing here does I/O.

mod line;
mod missing_ledger;
mod parks;
mod preview;
mod proposal;
mod reason;
mod sheet;
mod table;
mod words;

pub use line::{PlanLine, PlanLineKind};
pub use missing_ledger::{RUN_INIT, is_missing_ledger, missing_ledger};
pub use parks::{Candidate, IndexedPark, group_by_event};
pub use preview::{EditPreview, EditSample};
pub use proposal::{Choices, Proposal};
pub use reason::{LeftOut, Omissions, Reason};
pub use sheet::{PlanSheet, SheetPart, name_topics};
pub use table::PlanTable;
pub use words::RunOrder;
