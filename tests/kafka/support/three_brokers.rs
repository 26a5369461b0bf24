//! Three brokers and a separate controller, which the tests take in turns and break node by node.

use std::collections::BTreeSet;
use std::fs::File;
use std::path::PathBuf;
use std::sync::Mutex;
use std::time::Duration;

use rdkafka::admin::{AdminOptions, NewTopic, TopicReplication};

use super::broker::{Rig, run_script};
use super::wire::{self, Placement, View};
use super::{Kafka, Proxy, rig, wait_for, wait_until};

/// One test's turn on the cluster. Topics have three replicas, and a write needs two of them.
pub struct ThreeBrokers {
    /// Like any librdkafka client, it can wait a minute for a broker that is frozen. `fresh_client` does not.
    pub kafka: Kafka,
    folder: PathBuf,
    /// The nodes that are frozen or not running.
    down: Mutex<BTreeSet<i32>>,
    _turn: File,
}

impl ThreeBrokers {
    /// The controller's node id.
    pub const CONTROLLER: i32 = 0;
    pub const BROKERS: [i32; 3] = [1, 2, 3];

    /// Waits for the tests before it, and gives the cluster in full health. The first test starts it.
    pub fn take() -> Self {
        let turn = File::create(rig().file("cluster.lock")).unwrap();
        turn.lock().unwrap();
        let folder = PathBuf::from(rig().file("cluster"));
        run_script("cluster", "start", &folder);
        let kafka = Kafka::connect(Rig::open(&folder).unwrap().var("BROKERS"));
        let cluster = Self { kafka, folder, down: Mutex::default(), _turn: turn };
        cluster.await_health();
        cluster
    }

    /// Thaws and starts whatever is down, and waits until every replica is in sync.
    pub fn heal(&self) {
        run_script("cluster", "start", &self.folder);
        self.down.lock().unwrap().clear();
        self.await_health();
    }

    fn await_health(&self) {
        let is_whole = |it: &Placement| it.leader >= 0 && it.in_sync.len() == it.replicas.len();
        let is_healthy = |view: View| view.brokers.len() == 3 && view.partitions.iter().all(|(_, it)| is_whole(it));
        for broker in Self::BROKERS {
            wait_until("every replica to be in sync", || wire::view(&self.address(broker)).is_some_and(is_healthy));
        }
    }

    /// As `kill -9`: its connections close, and Kafka moves its partitions when its session has timed out.
    pub fn kill(&self, node: i32) {
        self.control("kill", node);
    }

    /// A controlled shutdown, which hands over its partitions first.
    pub fn stop(&self, node: i32) {
        self.control("stop", node);
    }

    /// Starts a node that was killed or stopped, and returns when it serves clients. That needs the controller.
    pub fn start(&self, node: i32) {
        self.control("start", node);
    }

    /// As SIGSTOP: its connections stay open, and nothing answers on them.
    pub fn freeze(&self, node: i32) {
        self.control("freeze", node);
    }

    pub fn thaw(&self, node: i32) {
        self.control("thaw", node);
    }

    fn control(&self, action: &str, node: i32) {
        self.down.lock().unwrap().insert(node);
        run_script("broker", action, &self.node_folder(node));
        if matches!(action, "start" | "thaw") {
            self.down.lock().unwrap().remove(&node);
        }
    }

    fn node_folder(&self, node: i32) -> PathBuf {
        self.folder.join(format!("node-{node}"))
    }

    fn var(&self, node: i32, name: &str) -> String {
        Rig::open(&self.node_folder(node)).unwrap().var(name).to_owned()
    }

    pub fn address(&self, broker: i32) -> String {
        self.var(broker, "BROKERS")
    }

    fn live_addresses(&self) -> Vec<String> {
        let down = self.down.lock().unwrap();
        Self::BROKERS.into_iter().filter(|broker| !down.contains(broker)).map(|broker| self.address(broker)).collect()
    }

    /// A new client that starts from the brokers that are up.
    pub fn fresh_client(&self) -> Kafka {
        Kafka::connect(&self.live_addresses().join(","))
    }

    /// A partition's brokers, as one that is up sees them.
    pub fn placement(&self, topic: &str, partition: i32) -> Placement {
        wait_for("the partition's brokers", || {
            let view = self.live_addresses().iter().find_map(|broker| wire::view(broker))?;
            view.partitions.into_iter().find(|(at, _)| at.0 == topic && at.1 == partition).map(|(_, found)| found)
        })
    }

    pub fn leader(&self, topic: &str, partition: i32) -> i32 {
        wait_for("a leader", || Some(self.placement(topic, partition).leader).filter(|leader| *leader >= 0))
    }

    /// The replicas other than the leader, whether they are in sync or not.
    pub fn followers(&self, topic: &str, partition: i32) -> Vec<i32> {
        let Placement { leader, replicas, .. } = self.placement(topic, partition);
        replicas.into_iter().filter(|replica| *replica != leader).collect()
    }

    pub fn coordinator(&self, group: &str) -> i32 {
        wait_for("a coordinator", || self.live_addresses().iter().find_map(|broker| wire::coordinator(broker, group)))
    }

    /// Makes a topic of one partition on these brokers. The first leads it.
    pub fn create_topic_on(&self, name: &str, brokers: &[i32], settings: &[(&str, &str)]) {
        let assignment = [brokers];
        let mut topic = NewTopic::new(name, 1, TopicReplication::Variable(&assignment));
        topic.config = settings.to_vec();
        let made = self.kafka.admin.create_topics([&topic], &AdminOptions::new());
        tokio::runtime::Builder::new_current_thread().build().unwrap().block_on(made).unwrap().remove(0).unwrap();
        wait_until("the topic's leader", || self.kafka.ends(name) == [0]);
    }

    /// The same brokers from far away. They advertise the proxy to a client that starts from its addresses.
    pub fn proxy(&self, round_trip: Duration) -> Proxy {
        let route = |broker| (self.var(broker, "PROXY"), self.var(broker, "PROXIED_BROKERS"));
        Proxy::start(Self::BROKERS.map(route).into(), round_trip)
    }
}
