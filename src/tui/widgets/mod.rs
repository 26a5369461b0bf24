//! The pieces that views are made of.

mod chart;
mod dialogs;
mod panel;
mod prompt;
mod scrolling;
#[cfg(test)]
mod tests;
mod text;

pub use chart::{bar, chart, spark, spinner};
pub use dialogs::{Confirm, Question, TextDialog};
pub use panel::{corner, frame, pane, panel};
pub use prompt::{Prompt, Typed};
pub use scrolling::{Column, Pager, Table};
pub use text::{field, fit, lines, notice, split_line, wrap, wrapped_height};
