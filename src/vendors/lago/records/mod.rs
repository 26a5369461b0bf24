//! Lago's records: its parks, its raw events and their outputs.

mod edit;
mod event;
mod park;
mod stored;
#[cfg(test)]
pub mod tests;
mod time;

pub use edit::{for_backfill, harmless_form, judge_edit};
pub use event::{Fields, LagoEvent, member, read_event};
pub use park::{LagoFormat, is_lago};
pub use stored::{StoredEvent, rebuild};
