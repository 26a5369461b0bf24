//! Everything outside that the holder of a run needs.

use super::{Fingerprint, OriginHint, TargetOffset};
use crate::record::{Delivery, Outgoing};
use crate::replay::{Cursor, Ends, Event, Plan, Run};
use crate::runtime::prelude::*;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum SendError {
    /// Worth another try, such as a broker that restarts.
    #[error("{0}")]
    Passing(String),
    /// A topic is not there. That passes after a failover, but is never waited for without end.
    #[error("{0}")]
    Missing(String),
    /// Pauses the run at once.
    #[error("{0}")]
    Lasting(String),
    #[error("another process took the run over")]
    Deposed,
}

/// Why a process takes a run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    /// Send, lifting the present pause if there is one.
    Run { skip_canary: bool },
    /// See a paused or aborted run to rest: end its batch in flight, and stop its worker.
    Settle,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Ending {
    /// The run finished, paused or was aborted. The ledger says which.
    AtRest,
    /// Another process is alive and holds it.
    Held(String),
    /// This process froze or was cut off for longer than its lease, and another took over.
    Deposed,
}

/// An event of the run's source.
#[derive(Clone, Debug)]
pub struct SourceItem {
    /// Its place among the run's listed parks.
    pub slot: Option<u32>,
    /// What its `parkwatch-origin` header says.
    pub origin: String,
    /// Where the run continues after this item.
    pub after: Cursor,
    pub identity: Identity,
    /// Whether it asks for a partial pass.
    pub partial: bool,
    /// When its event first came to the consumer, where the source knows.
    pub came_at: Option<Millis>,
    /// Its place among the plan's targets and its record, or why it cannot be sent.
    pub load: Result<(usize, Arc<Outgoing>), &'static str>,
}

/// A record of this run that is on a target.
#[derive(Clone, Debug)]
pub struct Arrival {
    pub slot: Option<u32>,
    pub origin: String,
    pub identity: Identity,
    pub partial: bool,
    pub bytes: Fingerprint,
    pub place: TargetOffset,
    /// Whether a consumer put it there, after it had failed on the run's record. That is no double of the run's.
    pub is_retry: bool,
}

impl SourceItem {
    pub fn arrived_at(&self, place: TargetOffset) -> Arrival {
        let Self { slot, identity, partial, .. } = *self;
        Arrival { slot, origin: self.origin.clone(), identity, partial, bytes: self.bytes(), place, is_retry: false }
    }

    pub fn bytes(&self) -> Fingerprint {
        let record = self.load.as_ref().ok().map(|(_, record)| record);
        Fingerprint::of(record.and_then(|it| it.key.as_deref()), record.and_then(|it| it.value.as_deref()))
    }
}

/// The ends and the ids of the targets and the outputs.
#[derive(Clone, Debug, Default)]
pub struct TopicEndsAndIds {
    pub ends: Ends,
    pub ids: BTreeMap<String, String>,
    /// Whether the consumer may now be parking on a topic that the run does not read.
    pub parks_elsewhere: bool,
}

impl TopicEndsAndIds {
    /// Whether `topic` has been made again since it had one of `ids`.
    pub fn replaced(&self, ids: &BTreeMap<String, String>, topic: &str) -> bool {
        self.ids.get(topic).zip(ids.get(topic)).is_some_and(|(now, then)| now != then)
    }
}

/// Offsets that the targets can be read up to, and below which lies every record that had been appended.
#[derive(Clone, Debug)]
pub struct LogEnds {
    pub ends: Ends,
    /// False where the brokers may answer otherwise than Apache Kafka's, so that this may prove nothing.
    pub is_trusted: bool,
}

/// What the reading of the outputs, the retry topics and the dead letters came across.
#[derive(Clone, Copy, Debug)]
pub enum OutputEvent<'a> {
    /// A record at this position.
    Record { topic: &'a str, partition: i32, offset: i64, output: OutputRecord },
    /// Records were deleted before they were read.
    Gap,
}

/// What one such record says.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OutputRecord {
    /// What the consumer writes for an event that it has processed in full.
    Full { identity: Identity, valueless: bool },
    /// The output that a partial pass asks for. A full pass may write it too.
    Partial { identity: Identity, valueless: bool },
    /// A park that names its event.
    EventParked(Identity),
    /// A park, or a record on a retry topic, that may be one of the run's records. It failed in this one of the plan's
    /// followers. With `may_differ`, the consumer may have changed its bytes.
    Failure { hint: OriginHint, follower: u8, may_differ: bool },
}

/// The product's world blocks, so its futures are always ready. The simulation's yields, to interleave operators.
#[allow(async_fn_in_trait)]
pub trait World {
    /// A clock that never goes back, and that runs on while the host sleeps.
    fn now(&self) -> Duration;

    /// Whether the operator is quitting.
    fn is_leaving(&self) -> bool;

    /// Whether records go to the targets through a proxy.
    fn is_proxied(&self) -> bool {
        false
    }

    /// The run, by as much of the ledger as has been read.
    fn run<T>(&self, read: impl FnOnce(&Run) -> T) -> Option<T>;

    /// The run's plan, with whatever an older ledger left out of it.
    fn plan(&self) -> Option<Arc<Plan>>;

    /// What the holder is waiting for, if anything.
    fn status(&mut self, status: Option<String>);

    async fn sleep(&mut self, time: Duration);

    /// Writes an entry, under a claim and a number if `held`, and reads it back. After an error it may still land.
    async fn append(&mut self, held: Option<(i64, u64)>, event: Event) -> Result<(), SendError>;

    /// At most `most` events after `from`, and up to `to`. None only when there are no more.
    async fn load(&mut self, from: &Cursor, to: Option<&Cursor>, most: usize) -> Result<Vec<SourceItem>, SendError>;

    /// Repeats the plan's checks, up to these ends of the targets. An item that must no longer go gets the reason.
    /// True if it found nothing up to `ends`, so that a later holder need not search that part again.
    async fn recheck(&mut self, items: &mut [SourceItem], ends: &Ends) -> Result<bool, SendError>;

    /// Where the targets and the outputs end now.
    async fn topic_ends(&mut self) -> Result<TopicEndsAndIds, SendError>;

    /// Proof that the targets hide nothing that was appended to them. `None` while there is none.
    async fn log_ends(&mut self) -> Result<Option<LogEnds>, SendError>;

    /// Hands a record to the producer. Its delivery always comes, within the delivery timeout. `renewed` is when the
    /// lease began that it is sent under, and it must not leave this process once that lease could be over.
    async fn send(&mut self, tag: usize, target: usize, record: &Outgoing, renewed: Duration);

    async fn deliveries(&mut self, wait: Duration) -> Vec<(usize, Delivery)>;

    /// Reads the targets for this run's records. False if some of that range is gone.
    async fn arrivals(&mut self, from: &Ends, until: &Ends, take: &mut dyn FnMut(Arrival)) -> Result<bool, SendError>;

    /// For each follower, its commits on the targets and its retry groups' on their topics. A missing one is 0.
    async fn commits(&mut self) -> Result<Vec<Ends>, SendError>;

    /// How many members a group has. `None` where the cluster will not say.
    async fn members(&mut self, group: &str) -> Option<usize>;

    /// Reads on in the outputs, or again from `from`, and says how far they have been read.
    async fn watch(&mut self, from: Option<&Ends>, take: &mut dyn FnMut(OutputEvent)) -> Result<Ends, SendError>;
}
