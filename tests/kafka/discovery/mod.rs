//! With no pipelines given: which topics are taken for dead letters, and what may be done on a guess.

pub mod company;
mod finding;
mod replaying;
