//! Holding a skip: its claim, its lease, and calls that are tried again while Kafka is out of reach.

use super::SkipWorld;
use crate::replay::ledger::{Skip, SkipEvent};
use crate::replay::{ReplaySettings, SendError};
use crate::runtime::prelude::*;

const LOOK_EVERY: Duration = Duration::from_millis(250);

pub(super) struct SkipHolder<'a, W> {
    pub world: &'a mut W,
    pub settings: &'a ReplaySettings,
    /// When the write of its last entry began.
    pub renewed: Duration,
    claim: i64,
    seq: u64,
}

fn read_skip(world: &impl SkipWorld) -> Result<Skip, SendError> {
    world.skip().ok_or_else(|| SendError::Lasting("the ledger has no such skip".into()))
}

pub(super) fn millis_of(time: Duration) -> u64 {
    time.as_millis() as u64
}

impl<'a, W: SkipWorld> SkipHolder<'a, W> {
    /// Takes the skip at once if nobody holds it, or else after a whole lease of its holder's silence. `None` if it is
    /// over first, or the operator quits. `token` must be this attempt's alone.
    pub async fn claim(world: &'a mut W, settings: &'a ReplaySettings, token: u64) -> Result<Option<Self>, SendError> {
        // The holder's last entry, and when this process first saw that it was the last.
        let (mut watched, mut failing_since) = (None, None);
        loop {
            let (skip, now) = (read_skip(world)?, world.now());
            if let Some(own) = skip.holder.as_ref().filter(|holder| holder.token == token) {
                return Ok(Some(Self { world, settings, renewed: now, claim: own.claim, seq: 0 }));
            }
            if skip.is_over() || world.is_leaving() {
                return Ok(None);
            }
            watched.take_if(|(last, _)| *last != skip.last_held);
            let silent = now - watched.get_or_insert((skip.last_held, now)).1;
            if let Some(holder) = skip.holder.filter(|holder| silent < holder.silence) {
                let left = text::age(millis_of(holder.silence - silent) as i64 + 999);
                world.status(format!(
                    "Waiting for {} to finish it, or for that lease to run out: {left} left",
                    holder.who
                ));
                world.sleep(LOOK_EVERY).await;
                continue;
            }
            let proxy_wait_ms = world.is_proxied().then(|| millis_of(settings.proxy_wait));
            let claim =
                SkipEvent::Claimed { after: skip.last_held, token, lease_ms: millis_of(settings.lease), proxy_wait_ms };
            match world.append(None, claim).await {
                Err(SendError::Passing(why)) if now - *failing_since.get_or_insert(now) < settings.ride_out => {
                    world.status(why);
                    world.sleep(LOOK_EVERY).await;
                }
                result => result?,
            }
        }
    }

    pub fn skip(&self) -> Result<Skip, SendError> {
        read_skip(self.world)
    }

    /// Whether the last entry is recent enough for a write to start under it.
    pub fn may_act(&self) -> bool {
        self.world.now() - self.renewed < self.settings.permit()
    }

    /// Writes an entry under the claim, which renews the lease. It tries only once.
    pub async fn try_record(&mut self, event: SkipEvent) -> Result<(), SendError> {
        let (began, is_release) = (self.world.now(), event == SkipEvent::Released);
        self.seq += 1;
        self.world.append(Some((self.claim, self.seq)), event).await?;
        if !is_release && self.skip()?.holder.is_none_or(|holder| holder.claim != self.claim) {
            return Err(SendError::Deposed);
        }
        self.renewed = began;
        Ok(())
    }

    pub async fn record(&mut self, event: SkipEvent) -> Result<(), SendError> {
        let began = self.world.now();
        loop {
            let Err(error) = self.try_record(event.clone()).await else { return Ok(()) };
            self.ride_out(error, began)?;
            self.world.sleep(LOOK_EVERY).await;
        }
    }

    /// Makes a call that can safely be repeated.
    pub async fn ask<T>(&mut self, mut call: impl AsyncFnMut(&mut W) -> Result<T, SendError>) -> Result<T, SendError> {
        let began = self.world.now();
        loop {
            match call(self.world).await {
                Ok(answer) => return Ok(answer),
                Err(error) => self.ride_out(error, began)?,
            }
            self.rest().await?;
        }
    }

    /// Gives the error back, unless it is worth another try. `began` is when the first try did.
    pub fn ride_out(&mut self, error: SendError, began: Duration) -> Result<(), SendError> {
        let failing = self.world.now() - began;
        match &error {
            _ if self.world.is_leaving() => return Err(error),
            SendError::Passing(_) if failing < self.settings.ride_out => {}
            SendError::Missing(_) if failing < self.settings.lease => {}
            _ => return Err(error),
        }
        self.world.status(format!("Trying again: {error}"));
        Ok(())
    }

    /// Waits a moment, and keeps the lease.
    pub async fn rest(&mut self) -> Result<(), SendError> {
        self.world.sleep(LOOK_EVERY).await;
        match self.world.now() - self.renewed > self.settings.heartbeat() {
            true => self.record(SkipEvent::Heartbeat).await,
            false => Ok(()),
        }
    }
}
