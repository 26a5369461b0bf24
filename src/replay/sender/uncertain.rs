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
        let before = self.0.take();
        world.topic_ends().await?;
        let now = world.now();
        self.0 = Some((before.filter(|(_, last)| now - *last <= LONGEST_GAP).map_or(now, |(since, _)| since), now));
        Ok(())
    }

    pub fn time(&self) -> Duration {
        self.0.map_or(Duration::ZERO, |(since, last)| last - since)
    }
}

pub struct UncertainSends {
    /// No record of the batch in flight was handed over later than this.
    pub last_send: Duration,
    /// The offsets below which every record of the batch in flight lies, if all its sends are this process's and were
    /// answered. There is then nothing to wait for.
    pub acknowledged: Option<Ends>,
    /// The ends before a batch of which this process has sent some, and which it has not closed.
    pub exposed: Option<Ends>,
    /// The ends before the first batch that this process had to learn about from the target.
    pub reconciled: Option<Ends>,
    pub answering: LeadersAnswering,
    pub waiting_since: Option<Duration>,
    /// Since when every pass has ended in doubt.
    pub failing_since: Option<Duration>,
}

impl UncertainSends {
    pub fn new(now: Duration, waited_out: Option<Duration>, answering: LeadersAnswering) -> Self {
        // A holder sends only in the first two fifths of its lease.
        let last_send = now.saturating_sub(waited_out.unwrap_or_default() * 3 / 5);
        let (acknowledged, exposed, reconciled, waiting_since, failing_since) = Default::default();
        Self { last_send, acknowledged, exposed, reconciled, answering, waiting_since, failing_since }
    }
}
