//! What surrounds the views: tabs, the header and footer, toasts, and the dispatch of keys.

mod draw;
mod state;
#[cfg(test)]
mod tests;

pub use draw::profile_color;
pub use state::{Shell, TerminalRequest};
