//! The real binary in a pseudo-terminal.

mod guest;
mod picture;
mod profiles;
mod replays;
mod tour;
