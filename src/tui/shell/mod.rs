//! What surrounds the views: tabs, the header and footer, toasts, and the dispatch of keys.

mod bars;
mod draw;
mod state;
#[cfg(test)]
mod tests;

pub use bars::profile_color;
pub use state::{Shell, TerminalRequest};
