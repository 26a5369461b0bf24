//! What the holder of a run knows, and the rules that the pipeline's proof adds to its loop.

use super::guards::{self, GuardPause};
use super::pace::Pace;
use super::tracker::Tracker;
use super::uncertain::{LeadersAnswering, UncertainSends};
use super::{Circumstances, Evidence, Purpose, RecordVerdict, SendError, SourceItem, World};
use crate::replay::{Counts, Event, Plan, ReplaySettings, Run};
use crate::runtime::prelude::*;

/// How long a holder waits before it tries something again.
pub const RETRY: Duration = Duration::from_millis(250);

/// The part of a proof that applies while records are being sent. The holder calls it at fixed points of its loop.
///
/// Like the holder, it reaches the outside only through the world, so the simulation runs it too.
#[allow(async_fn_in_trait)]
pub trait RunRules<W: World>: Sized {
    /// If set, a batch has at most this many records, and goes only once the one before it has been consumed.
    const ONE_BATCH_OF: Option<usize> = None;
    /// What to do about outputs that lack their value.
    const VALUELESS_ADVICE: &str = "";

    /// `took_over` is whether the last holder was replaced while it held the run.
    fn new(run: &Run, took_over: bool) -> Self;

    /// What became of one record in one group. Good news needs something that was seen.
    fn verdict(plan: &Plan, evidence: &Evidence, around: Circumstances) -> RecordVerdict;

    /// Why a person has to judge a canary that did not fail, and ended in these states.
    fn review(_plan: &Plan, _canary: &Counts, _settings: &ReplaySettings) -> Option<&'static str> {
        None
    }

    /// Comes before each step that may send.
    async fn before_sending(_holder: &mut Holder<'_, W, Self>) -> Result<(), SendError> {
        Ok(())
    }

    /// Cuts the next batch down to what may go on the evidence so far. False if that is nothing for now.
    async fn limit_batch(_holder: &mut Holder<'_, W, Self>, _items: &mut Vec<SourceItem>) -> Result<bool, SendError> {
        Ok(true)
    }

    /// Comes before a record goes that an earlier holder's batch lacks.
    async fn before_resending(_holder: &mut Holder<'_, W, Self>, _item: &mut SourceItem) -> Result<(), SendError> {
        Ok(())
    }

    /// Comes after the outputs have been read, and before any outcome is recorded.
    async fn after_reading(_holder: &mut Holder<'_, W, Self>) -> Result<(), SendError> {
        Ok(())
    }

    /// Comes before a canary is sent, and with `None` once it has settled.
    async fn on_canary(_holder: &mut Holder<'_, W, Self>, _items: Option<&[SourceItem]>) {}

    /// Says what the run is waiting for, and gives the reason to pause if its consumer has stopped.
    async fn check_consumer(holder: &mut Holder<'_, W, Self>) -> Result<Option<GuardPause>, SendError> {
        let now = holder.world.now();
        holder.world.status(guards::waiting_for(&holder.plan, &holder.tracker, now));
        holder.run(|run| guards::consumer(run, &holder.tracker, holder.settings, now))
    }

    /// Comes before the run is let go, whether it has finished or not.
    async fn before_release(_holder: &mut Holder<'_, W, Self>) -> Result<(), SendError> {
        Ok(())
    }
}

pub struct Holder<'a, W, R> {
    pub world: &'a mut W,
    pub settings: &'a ReplaySettings,
    pub plan: Arc<Plan>,
    pub tracker: Tracker,
    pub pace: Pace,
    pub rules: R,
    /// A pause that is still to be written.
    pub pause_due: Option<GuardPause>,
    /// When the last entry that was accepted began to be written. `None` after one whose fate is not known.
    pub renewed: Option<Duration>,
    pub uncertain: UncertainSends,
    /// Whether a fault paused the run, so that nothing more is tried.
    pub faulted: bool,
    pub(super) purpose: Purpose,
    pub(super) claim: i64,
    seq: u64,
    /// The pause that this hold is to lift.
    pub(super) pause_to_lift: Option<i64>,
    /// Whether the run was already aborted, and was resumed to learn its outcomes.
    pub(super) only_following: bool,
    /// Whether the last step had nothing that it could send.
    pub(super) held_back: bool,
    pub(super) halted_at: Option<Duration>,
    /// When the commits last came, and how long asking for them usually takes.
    pub(super) polled_at: Option<Duration>,
    pub(super) poll_time: Duration,
    pub(super) members_counted_at: Option<Duration>,
    pub(super) recorded: Duration,
}

impl<'a, W: World, R: RunRules<W>> Holder<'a, W, R> {
    /// `took_over` is the lease that was waited out, if one was, and `answering` what the targets did meanwhile.
    pub fn new(
        world: &'a mut W,
        settings: &'a ReplaySettings,
        purpose: Purpose,
        claim: i64,
        pause: Option<i64>,
        (took_over, answering): (Option<Duration>, LeadersAnswering),
    ) -> Option<Self> {
        let plan = world.plan()?;
        let (aborted, rules) = world.run(|run| (run.aborted, R::new(run, took_over.is_some())))?;
        let recorded = world.now();
        // A holder sends only in the first two fifths of its lease.
        let last_send = world.now().saturating_sub(took_over.unwrap_or_default() * 3 / 5);
        Some(Self {
            tracker: Tracker::new(plan.clone(), settings),
            rules,
            only_following: aborted && purpose != Purpose::Settle,
            recorded,
            uncertain: UncertainSends { last_send, answering, ..UncertainSends::default() },
            pace: Pace::default(),
            pause_to_lift: pause,
            pause_due: None,
            renewed: None,
            seq: 0,
            faulted: false,
            held_back: false,
            halted_at: None,
            polled_at: None,
            poll_time: Duration::ZERO,
            members_counted_at: None,
            world,
            settings,
            plan,
            purpose,
            claim,
        })
    }

    /// The run, if this process still holds it.
    pub fn run<T>(&self, read: impl FnOnce(&Run) -> T) -> Result<T, SendError> {
        let mine = |run: &Run| run.holder.as_ref().is_some_and(|holder| holder.claim == self.claim);
        self.world.run(|run| mine(run).then(|| read(run))).flatten().ok_or(SendError::Deposed)
    }

    /// Writes an entry under the claim. Success renews the lease, and voids every earlier entry still on its way.
    pub async fn record(&mut self, event: Event) -> Result<(), SendError> {
        let began = self.world.now();
        (self.seq, self.renewed) = (self.seq + 1, None);
        self.world.append(Some((self.claim, self.seq)), event).await?;
        self.run(|_| ())?;
        self.renewed = Some(began);
        Ok(())
    }

    pub async fn renew(&mut self) -> Result<(), SendError> {
        match self.renewed {
            Some(renewed) if self.world.now() - renewed < self.settings.heartbeat() => Ok(()),
            _ => self.record(Event::Heartbeat).await,
        }
    }

    pub fn is_halted(&self) -> Result<bool, SendError> {
        self.run(|run| run.aborted || run.pause.is_some())
    }
}
