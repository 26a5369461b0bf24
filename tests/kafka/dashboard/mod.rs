//! The real binary in a pseudo-terminal.

mod edits;
mod first_replay;
mod frames;
mod guest;
mod picture;
mod profiles;
mod replays;
mod scenery;
mod svg;
mod tour;
