//! The pieces that views are made of.

mod chart;
mod dialogs;
mod layout;
mod prompt;
mod scrolling;
mod spark;
#[cfg(test)]
mod tests;
mod text;

pub use chart::{Chart, ChartMark, ChartScale, count_caption};
pub use dialogs::{Confirm, Question, TextDialog};
pub use layout::{is_wide, list_and_detail};
pub use prompt::{Prompt, Typed};
pub use scrolling::{Column, Pager, Table};
pub use spark::{bar, spark, spinner};
pub use text::{corner, field, fit, frame, lines, notice, pane, panel, split_line, wrap, wrapped_height};
