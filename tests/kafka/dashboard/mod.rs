//! The real binary in a pseudo-terminal.

mod edits;
mod guest;
mod picture;
mod profiles;
mod replays;
mod tour;
