//! What nearly every view needs.

pub use super::keys::{Action, Hint, Keymap};
pub use super::theme::Theme;
pub use super::view::{Cx, Departure, Scene, Tab, View, next_after};
pub use super::widgets::*;
pub use crate::app::{App, Config, Snapshot};
pub use crate::record::text::{clean, or_unknown};
pub use crate::runtime::Progress;
pub use crate::runtime::prelude::*;
pub use crossterm::event::{Event, KeyCode};
pub use ratatui::layout::{Alignment, Constraint, Layout, Margin, Rect, Size};
pub use ratatui::prelude::{Buffer, Color, Line, Modifier, Span, Style, Stylize, Widget};
// Under its own name, `line!` would clash with the standard macro.
pub use ratatui::macros::{horizontal, line as spans, span, vertical};
