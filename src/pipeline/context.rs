//! What every worker of the engine shares: the clusters, the runtime, the board of sources and the signal to stop.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context as _, Result};
use parking_lot::{Condvar, Mutex};

use super::Pipeline;
use crate::app::Config;
use crate::kafka::{Cluster, ClusterConfig, Writer};
use crate::record::Millis;
use crate::replay::{ClusterName, Dlq};
use crate::runtime::{Budget, Job, Permit, Sources, Task, limits};

pub struct Context {
    pub config: Config,
    pub budget: Arc<Budget>,
    /// `None` with `--read-only`.
    pub writer: Option<Writer>,
    pub permit: Option<Permit>,
    /// For HTTP, hooks and timers. Blocking threads may `block_on` it.
    pub tokio: tokio::runtime::Runtime,
    pub sources: Sources,
    clusters: BTreeMap<String, Arc<Cluster>>,
    /// The id of each cluster that has been asked for it, and has answered.
    cluster_ids: Mutex<BTreeMap<String, String>>,
    stopping: Mutex<bool>,
    stopped: Condvar,
}

/// The wall clock. Only for what is shown or recorded: hosts' clocks are never compared.
pub fn now() -> Millis {
    jiff::Timestamp::now().as_millisecond()
}

impl Context {
    pub fn new(config: Config) -> Result<Self> {
        let permit = Permit::unless(config.read_only);
        let budget = Arc::new(Budget::new(config.budget));
        let connect = |cluster: &ClusterConfig| Arc::new(Cluster::new(cluster.clone(), budget.clone()));
        Ok(Self {
            clusters: config.clusters.iter().map(|(name, cluster)| (name.clone(), connect(cluster))).collect(),
            writer: permit.as_ref().map(Writer::new),
            permit,
            tokio: tokio::runtime::Builder::new_multi_thread()
                .worker_threads(1)
                .enable_all()
                .build()
                .inspect_err(limits::note_start_failure)?,
            sources: Sources::default(),
            cluster_ids: Mutex::default(),
            stopping: Mutex::new(false),
            stopped: Condvar::new(),
            budget,
            config,
        })
    }

    pub fn cluster(&self, name: &str) -> Result<&Arc<Cluster>> {
        self.clusters.get(name).with_context(|| format!("the profile has no cluster `{name}`"))
    }

    /// A cluster as the ledger names it. This asks the cluster for its id, unless that is known.
    pub fn identify(&self, name: &str) -> ClusterName {
        if self.known_as(name).id.is_none()
            && let Some(id) = self.clusters.get(name).and_then(|cluster| cluster.id())
        {
            self.cluster_ids.lock().insert(name.to_owned(), id);
        }
        self.known_as(name)
    }

    /// As `identify`, without asking.
    pub fn known_as(&self, name: &str) -> ClusterName {
        ClusterName { name: name.to_owned(), id: self.cluster_ids.lock().get(name).cloned() }
    }

    /// A pipeline's dead-letter topic, as the ledger knows it.
    pub fn dlq(&self, pipeline: &Pipeline) -> Dlq {
        Dlq { topic: pipeline.dlq_topic.clone(), cluster: Some(self.known_as(&pipeline.dlq_cluster)) }
    }

    pub fn clusters(&self) -> impl Iterator<Item = &Arc<Cluster>> {
        self.clusters.values()
    }

    /// Starts a worker. Nobody waits for it to end, since librdkafka can block for ever while a broker is down.
    pub fn spawn(self: &Arc<Self>, name: &str, work: impl FnOnce(&Arc<Self>) + Send + 'static) {
        let context = self.clone();
        if let Err(error) = std::thread::Builder::new().name(name.to_owned()).spawn(move || work(&context)) {
            let shortage = limits::note_thread_failure();
            log::error!("cannot start the thread {name}: {error}; {shortage}");
        }
    }

    /// Starts a request on a thread of its own.
    pub fn task<T: Send + 'static>(
        self: &Arc<Self>,
        work: impl FnOnce(&Arc<Self>, &Job) -> Result<T> + Send + 'static,
    ) -> Task<T> {
        let (task, job, answer) = Task::new();
        self.spawn("request", move |context| drop(answer.send(work(context, &job))));
        task
    }

    pub fn is_stopping(&self) -> bool {
        *self.stopping.lock()
    }

    /// Sleeps, and says whether to go on: false as soon as the engine stops.
    pub fn rest(&self, time: Duration) -> bool {
        let mut stopping = self.stopping.lock();
        self.stopped.wait_while_for(&mut stopping, |stopping| !*stopping, time);
        !*stopping
    }

    pub fn stop(&self) {
        *self.stopping.lock() = true;
        self.stopped.notify_all();
    }
}
