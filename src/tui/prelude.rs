//! What nearly every view needs.

pub use crossterm::event::Event;
// Under its own name, `line!` would clash with the standard macro.
pub use ratatui::macros::{horizontal, line as spans, span, vertical};
pub use ratatui::prelude::{Buffer, Constraint, Layout, Line, Rect, Size, Span, Style, Stylize, Widget};

pub use super::keys::{Action, Hint};
pub use super::theme::Theme;
pub use super::view::{Cx, Scene, Tab, View};
pub use super::widgets::*;
pub use crate::config::Config;
pub use crate::formats::text::{self, clean};
