//! The pieces that views are made of.

mod chart;
mod dialogs;
mod prompt;
mod scrolling;
#[cfg(test)]
mod tests;
mod text;

pub use chart::{bar, chart, spark, spinner};
pub use dialogs::{Confirm, Question, TextDialog};
pub use prompt::{Prompt, Typed};
pub use scrolling::{Column, Pager, Table};
pub use text::{corner, field, fit, frame, lines, notice, pane, panel, split_line, wrap, wrapped_height};
