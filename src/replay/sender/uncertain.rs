//! What a holder keeps track of, so that it can later prove what became of a send that got no answer.

use std::time::Duration;

use super::{SendError, World};
use crate::replay::Ends;

/// An answer that takes longer than this after the one before shows that a broker, or this process, stood still.
const LONGEST_GAP: Duration = Duration::from_secs(2);

/// Since when every leader of the targets has answered without a break. A broker that has just come back may still be
/// working through requests that were given up for lost.
#[derive(Clone, Copy, Default)]
pub struct LeadersAnswering(Option<(Duration, Duration)>);

impl LeadersAnswering {
    pub async fn ask<W: World>(&mut self, world: &mut W) -> Result<(), SendError> {
        let before = std::mem::take(self);
        world.topic_ends().await?;
        *self = before.answered(world.now());
        Ok(())
    }

    /// With one more answer.
    pub fn answered(self, now: Duration) -> Self {
        Self(Some((self.0.filter(|(_, last)| now - *last <= LONGEST_GAP).map_or(now, |(since, _)| since), now)))
    }

    pub fn time(&self) -> Duration {
        self.0.map_or(Duration::ZERO, |(since, last)| last - since)
    }
}

#[derive(Default)]
pub struct UncertainSends {
    /// No record of the batch in flight was handed over later than this.
    pub last_send: Duration,
    /// Every record of the batch in flight lies below these offsets, so there is no proof to wait for. It is `None`
    /// after a takeover or an unanswered send, until the target has given proof.
    pub acknowledged: Option<Ends>,
    /// The ends before the batch in flight, once this process has sent some of it.
    pub open_batch_ends: Option<Ends>,
    /// The ends before the first batch that this process had to learn about from the target.
    pub first_recovered_ends: Option<Ends>,
    pub answering: LeadersAnswering,
    /// Since when it has been waiting for proof.
    pub waiting_since: Option<Duration>,
    /// Since when every pass has ended in doubt.
    pub failing_since: Option<Duration>,
}
