//! What a plan sends and what it leaves out. Nothing here does I/O.

mod parks;
mod proposal;
mod reason;

pub use parks::Candidate;
pub use parks::IndexedPark;
pub use parks::group_by_event;
pub use proposal::Choices;
pub use proposal::Proposal;
pub use reason::LeftOut;
pub use reason::Omissions;
pub use reason::Reason;
