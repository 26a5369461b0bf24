//! The dashboard. It draws from snapshots and never waits for the network.

mod dashboard;
mod editor;
mod keys;
mod paint;
mod prelude;
mod shell;
pub mod terminal;
mod theme;
mod view;
mod views;
mod widgets;

pub use dashboard::Dashboard;
pub use view::Departure;
pub use views::ProfileSwitch;
pub use widgets::wrap;
