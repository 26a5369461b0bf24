//! Looks at the unread records of one group after another, so that any number of them need one thread and one client.

use crossbeam_channel::{Receiver, Sender};

use crate::consumers::unread::{self, Counted, Wanted};
use crate::kafka::{Cluster, KafkaError};
use crate::runtime::Runtime;
use crate::runtime::prelude::*;

pub struct ProbeResult {
    pub group: String,
    pub topic: String,
    pub found: Counted,
    pub error: Option<KafkaError>,
}

/// Its thread ends when it is dropped. Each group has at most one request waiting for each topic.
pub struct Prober {
    requests: Sender<(String, String, Wanted)>,
    results: Receiver<ProbeResult>,
    unanswered: usize,
}

impl Prober {
    pub fn start(runtime: &Arc<Runtime>, cluster: Arc<Cluster>) -> Self {
        let (requests, asked) = crossbeam_channel::unbounded::<(String, String, Wanted)>();
        let (answers, results) = crossbeam_channel::unbounded();
        runtime.spawn("unread", move |runtime| {
            for (group, topic, wanted) in asked.iter().take_while(|_| !runtime.is_stopping()) {
                // Dead letters and replays have the budget first.
                let mut subscription = unread::subscribe(&cluster, &topic, Priority::Events);
                while subscription.is_throttled() && runtime.sleep(Duration::from_millis(50)) {}
                let (found, error) = unread::count_records(&mut subscription, &wanted);
                drop(answers.send(ProbeResult { group, topic, found, error }));
            }
        });
        Self { requests, results, unanswered: 0 }
    }

    pub fn ask(&mut self, group: &str, topic: String, wanted: Wanted) {
        self.unanswered += usize::from(self.requests.send((group.to_owned(), topic, wanted)).is_ok());
    }

    /// The next result, if one is owed and comes by then.
    pub fn next(&mut self, deadline: Instant) -> Option<ProbeResult> {
        let result = (self.unanswered > 0).then(|| self.results.recv_deadline(deadline).ok())??;
        self.unanswered -= 1;
        Some(result)
    }
}
