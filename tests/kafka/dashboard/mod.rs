//! The real binary in a pseudo-terminal.

mod edits;
mod frames;
mod guest;
mod picture;
mod profiles;
mod replays;
mod scenery;
mod svg;
mod tour;
