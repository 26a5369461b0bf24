//! What surrounds the views: tabs, the header and footer, toasts, and the dispatch of keys.

mod draw;
mod header_footer;
mod state;
mod status;
#[cfg(test)]
mod tests;

pub use header_footer::profile_color;
pub use state::{Shell, TerminalRequest};
