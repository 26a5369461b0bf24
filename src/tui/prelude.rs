//! What nearly every view needs.

pub use super::keys::{Action, Hint};
pub use super::theme::Theme;
pub use super::view::{Cx, Scene, Tab, View};
pub use super::widgets::*;
pub use crate::app::Config;
pub use crate::record::text::clean;
pub use crate::runtime::prelude::*;
pub use crossterm::event::Event;
pub use ratatui::prelude::{Buffer, Constraint, Layout, Line, Rect, Size, Span, Style, Stylize, Widget};
// Under its own name, `line!` would clash with the standard macro.
pub use ratatui::macros::{horizontal, line as spans, span, vertical};
