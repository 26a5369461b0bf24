//! Runs a jq program with jaq. jaq can neither be stopped nor held to a limit on memory, so it runs in a child process.

mod assignment;
mod child;
mod language;
mod messages;
mod run;
mod runner;
mod values;

pub use runner::ProgramRunner;
