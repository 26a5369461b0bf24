//! What a feature has to say, as typed facts.

/// `--json` prints the facts, and a command prints their `text`. The screen lays out the same value, and takes its
/// sentences from the same methods, so that each is written once.
pub trait Report: serde::Serialize {
    fn text(&self) -> String;
}
