//! The state of everything that parkwatch reads from.

use std::fmt::Display;

use super::prelude::*;

/// Kafka's workers report every few seconds. One that has not is stuck in a request, and its figures have stopped.
const KAFKA_SILENT_AFTER: Millis = 5000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum SourceKind {
    Kafka,
    Metrics,
    Flows,
    /// Where a cluster's token comes from.
    Token,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum SourceState {
    Connecting,
    Ok,
    Down,
}

/// Tells sources apart. Two clusters can each have a topic or a group of one name.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct SourceId {
    pub kind: SourceKind,
    /// Such as a topic, a group or a URL.
    pub name: String,
    /// The profile's name for the cluster of a topic or a group.
    pub cluster: Option<String>,
}

impl SourceId {
    pub fn kafka(cluster: &str, name: &str) -> Self {
        Self { kind: SourceKind::Kafka, name: name.to_owned(), cluster: Some(cluster.to_owned()) }
    }

    /// A source that is on no cluster.
    pub fn new(kind: SourceKind, name: &str) -> Self {
        Self { kind, name: name.to_owned(), cluster: None }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct SourceHealth {
    #[serde(flatten)]
    pub id: SourceId,
    /// Its name, with its cluster if another source has that name too.
    #[serde(skip)]
    pub label: String,
    pub state: SourceState,
    /// Why it is down, safe for a terminal.
    pub error: Option<String>,
    /// When it last answered.
    pub last_ok: Option<Millis>,
}

#[derive(Default)]
pub struct Sources(Mutex<BTreeMap<SourceId, SourceHealth>>);

impl SourceHealth {
    /// A Kafka source that has been silent for too long counts as down.
    fn at_time(mut self, time: Millis) -> Self {
        let is_silent = self.last_ok.is_some_and(|at| time - at > KAFKA_SILENT_AFTER);
        if self.id.kind == SourceKind::Kafka && self.state == SourceState::Ok && is_silent {
            (self.state, self.error) = (SourceState::Down, Some("Kafka has not answered the latest request".into()));
        }
        self
    }
}

impl Sources {
    /// Lists a source that has not answered yet.
    pub fn expect(&self, id: &SourceId) {
        self.update(id, |_| {});
    }

    /// Records how the latest attempt went, and gives its value.
    pub fn report<T>(&self, id: &SourceId, result: Result<T, impl Display>) -> Option<T> {
        let error = result.as_ref().err().map(|error| text::clean(&format!("{error:#}")).into_owned());
        self.update(id, |source| {
            match &error {
                None => (source.state, source.last_ok) = (SourceState::Ok, Some(now())),
                Some(_) if source.error == error => {}
                Some(error) => {
                    log::warn!("{}: {error}", source.label);
                    source.state = SourceState::Down;
                }
            }
            source.error = error;
        });
        result.ok()
    }

    fn update(&self, id: &SourceId, change: impl FnOnce(&mut SourceHealth)) {
        let mut sources = self.0.lock();
        if !sources.contains_key(id) {
            add(&mut sources, id);
        }
        sources.entry(id.clone()).and_modify(change);
    }

    /// Why a source is down, if it is.
    pub fn error(&self, id: &SourceId) -> Option<String> {
        self.0.lock().get(id)?.error.clone()
    }

    pub fn list(&self) -> Vec<SourceHealth> {
        self.0.lock().values().cloned().map(|source| source.at_time(now())).collect()
    }
}

fn add(sources: &mut BTreeMap<SourceId, SourceHealth>, id: &SourceId) {
    let (label, state) = (id.name.clone(), SourceState::Connecting);
    sources.insert(id.clone(), SourceHealth { id: id.clone(), label, state, error: None, last_ok: None });
    let namesakes: Vec<_> = sources.values_mut().filter(|source| source.id.name == id.name).collect();
    if namesakes.len() > 1 {
        for source in namesakes {
            if let Some(cluster) = &source.id.cluster {
                source.label = format!("{} on {cluster}", id.name);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_kafka_source_whose_worker_is_silent_is_not_ok() {
        let sources = Sources::default();
        sources.report(&SourceId::kafka("main", "orders"), Ok::<_, String>(()));
        sources.report(&SourceId::new(SourceKind::Metrics, "pods"), Ok::<_, String>(()));
        let states =
            |later| Vec::from_iter(sources.list().into_iter().map(|source| source.at_time(now() + later).state));
        assert_eq!(states(0), [SourceState::Ok, SourceState::Ok]);
        assert_eq!(states(KAFKA_SILENT_AFTER + 1), [SourceState::Down, SourceState::Ok]);
    }
}
