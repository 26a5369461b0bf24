//! The clusters of a profile, by name.

use super::{Cluster, ClusterConfig};
use crate::runtime::prelude::*;
use crate::runtime::{Budget, Runtime};

pub struct Clusters {
    by_name: BTreeMap<String, Arc<Cluster>>,
    /// The id of each cluster that has been asked for it, and has answered.
    ids: Mutex<BTreeMap<String, String>>,
}

/// A topic on one of them.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Topic {
    pub cluster: String,
    pub name: String,
}

impl Topic {
    pub fn on(cluster: &str, name: &str) -> Self {
        Self { cluster: cluster.to_owned(), name: name.to_owned() }
    }
}

pub fn check_topic_name(name: &str) -> Result<(), String> {
    let is_legal = |c: char| c.is_ascii_alphanumeric() || "._-".contains(c);
    match (1..250).contains(&name.len()) && name.chars().all(is_legal) {
        true => Ok(()),
        false => Err(format!("`{name}` is no topic name: use letters, digits, `.`, `_` and `-`")),
    }
}

impl Clusters {
    /// Connects to nothing yet.
    pub fn new<'a>(configs: impl Iterator<Item = &'a ClusterConfig>, budget: &Arc<Budget>) -> Self {
        let named =
            |config: &ClusterConfig| (config.name.clone(), Arc::new(Cluster::new(config.clone(), budget.clone())));
        Self { by_name: configs.map(named).collect(), ids: Mutex::default() }
    }

    /// Has each token that comes into use listed among the runtime's sources.
    pub fn report_tokens_to(&self, runtime: &Arc<Runtime>) {
        self.iter().filter_map(|cluster| cluster.connections.token.as_ref()).for_each(|token| token.report_to(runtime));
    }

    pub fn get(&self, name: &str) -> Result<&Arc<Cluster>> {
        self.by_name.get(name).with_context(|| format!("the profile has no cluster `{name}`"))
    }

    pub fn iter(&self) -> impl Iterator<Item = &Arc<Cluster>> {
        self.by_name.values()
    }

    /// Asks a cluster for its id, unless that is known.
    pub fn learn_id(&self, name: &str) {
        if self.known_id(name).is_none()
            && let Some(id) = self.by_name.get(name).and_then(|cluster| cluster.id())
        {
            self.ids.lock().insert(name.to_owned(), id);
        }
    }

    pub fn known_id(&self, name: &str) -> Option<String> {
        self.ids.lock().get(name).cloned()
    }
}
