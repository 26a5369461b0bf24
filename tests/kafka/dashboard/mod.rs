//! The real binary in a pseudo-terminal.

mod guest;
mod picture;
mod replays;
mod tour;
