//! The pieces that views are made of.

mod chart;
mod dialogs;
mod pager;
mod panel;
mod prompt;
mod table;
#[cfg(test)]
mod tests;
mod text;

pub use chart::{bar, chart, spark, spinner};
pub use dialogs::{Confirm, Question, TextDialog};
pub use pager::Pager;
pub use panel::{corner, frame, pane, panel};
pub use prompt::{Prompt, Typed};
pub use table::{Column, Table};
pub use text::{field, fit, lines, notice, split_line, wrap, wrapped_height};
