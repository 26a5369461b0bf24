//! The state of everything that parkwatch reads from.

use std::collections::BTreeMap;
use std::fmt::Display;

use parking_lot::Mutex;
use serde::Serialize;

use super::now;
use crate::formats::{Millis, text};

/// Kafka's workers report every few seconds. One that has not is stuck in a request, and its figures have stopped.
const KAFKA_SILENT_AFTER: Millis = 5000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum SourceKind {
    Kafka,
    Metrics,
    Flows,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum SourceState {
    Connecting,
    Ok,
    Down,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Source {
    pub kind: SourceKind,
    /// Such as a topic, a group or a URL.
    pub name: String,
    pub state: SourceState,
    /// Why it is down, safe for a terminal.
    pub error: Option<String>,
    /// When it last answered.
    pub last_ok: Option<Millis>,
}

#[derive(Default)]
pub struct Sources(Mutex<BTreeMap<(SourceKind, String), Source>>);

impl Source {
    fn as_of(mut self, time: Millis) -> Self {
        let is_silent = self.last_ok.is_some_and(|at| time - at > KAFKA_SILENT_AFTER);
        if self.kind == SourceKind::Kafka && self.state == SourceState::Ok && is_silent {
            (self.state, self.error) = (SourceState::Down, Some("Kafka has not answered the latest request".into()));
        }
        self
    }
}

impl Sources {
    /// Lists a source that has not answered yet.
    pub fn expect(&self, kind: SourceKind, name: &str) {
        self.update(kind, name, |_| {});
    }

    /// Records how the latest attempt went, and gives its value.
    pub fn report<T>(&self, kind: SourceKind, name: &str, result: Result<T, impl Display>) -> Option<T> {
        let error = result.as_ref().err().map(|error| text::clean(&format!("{error:#}")).into_owned());
        self.update(kind, name, |source| {
            match &error {
                None => (source.state, source.last_ok) = (SourceState::Ok, Some(now())),
                Some(_) if source.error == error => {}
                Some(error) => {
                    log::warn!("{name}: {error}");
                    source.state = SourceState::Down;
                }
            }
            source.error = error;
        });
        result.ok()
    }

    fn update(&self, kind: SourceKind, name: &str, change: impl FnOnce(&mut Source)) {
        let new = || Source { kind, name: name.to_owned(), state: SourceState::Connecting, error: None, last_ok: None };
        change(self.0.lock().entry((kind, name.to_owned())).or_insert_with(new));
    }

    pub fn list(&self) -> Vec<Source> {
        self.0.lock().values().cloned().map(|source| source.as_of(now())).collect()
    }
}
