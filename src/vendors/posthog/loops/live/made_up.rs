//! Tells a workflow whose made-up tags keep it going from one that makes up a tag for each change from elsewhere.

use super::track::{Edit, LapRun, LoopThresholds, TaggedAccount, TimedChange};
use crate::runtime::prelude::*;

/// How many times the usual laps it takes where a workflow's triggers may have gone unseen.
const CAUTION: u64 = 10;

/// The changes to one account that can explain a made-up tag without a loop.
pub struct OtherCauses<'a> {
    rules: LoopThresholds,
    /// The account may have been dropped for want of room, with what was known of it.
    is_capped: bool,
    /// The outside triggers, and the tags made up by workflows that are not going round.
    runs: Vec<LapRun<'a>>,
    /// The times of tags whose workflow made up no other.
    lone_tags: Vec<Millis>,
}

impl<'a> OtherCauses<'a> {
    pub fn on(account: &'a TaggedAccount, is_capped: bool, rules: &LoopThresholds) -> Self {
        let tracks = account.tracks.iter().filter(|track| track.edit.tag.is_none());
        let (made_up, shared): (Vec<_>, Vec<_>) =
            tracks.flat_map(|track| track.runs(rules)).partition(|run| run.made_up.is_some());
        let (outside, firsts): (Vec<_>, Vec<_>) =
            shared.into_iter().partition(|run| *run.edit == Edit::OUTSIDE_TRIGGERS);
        let is_lone = |tag: &&TimedChange| made_up.iter().all(|run| run.sightings.binary_search(tag).is_err());
        let lone_tags = firsts.iter().flat_map(|run| run.sightings).filter(is_lone).map(|tag| tag.time()).collect();
        let mut causes = Self { rules: *rules, is_capped, runs: outside, lone_tags };
        // Each workflow that turns out not to be going round may explain the tags of another.
        let mut going_round = made_up;
        loop {
            let explained = going_round.extract_if(.., |run| !causes.may_be_going_round(run)).collect_vec();
            if explained.is_empty() {
                return causes;
            }
            causes.runs.extend(explained);
        }
    }

    /// Whether a run of made-up tags needs no loop to explain it. False for a run of any other kind.
    pub fn explain(&self, run: &LapRun) -> bool {
        run.made_up.is_some() && !(self.are_outnumbered_by(run) && self.is_spread_out(run))
    }

    /// A delayed workflow that follows a loop is soon long, and must not be taken for the loop's cause.
    fn may_be_going_round(&self, run: &LapRun) -> bool {
        run.laps >= self.rules.laps as u64
            && self.are_outnumbered_by(run)
            && (self.is_spread_out(run) || self.is_long(run))
    }

    fn are_outnumbered_by(&self, run: &LapRun) -> bool {
        let (Some(made_up), Some(first)) = (run.made_up, run.sightings.first()) else { return false };
        let (from, to) = (first.time() - self.rules.window, run.last);
        let others = self.runs.iter().filter(|other| other.edit != run.edit);
        let causes = others.map(|other| other.changes_between(from, to)).sum::<usize>()
            + self.lone_tags.iter().filter(|&&time| (from..=to).contains(&time)).count();
        let may_be_more = self.is_capped || made_up.laps.has_unseen_triggers;
        run.laps_between(from, to) > 2 * causes && (!may_be_more || self.is_long(run))
    }

    /// Tags that came closer together than their workflow's delay cannot have triggered each other.
    fn is_spread_out(&self, run: &LapRun) -> bool {
        let wait = run.made_up.map_or(0, |made_up| made_up.laps.wait);
        run.last - run.since >= wait.saturating_mul(self.rules.laps as Millis - 1)
    }

    fn is_long(&self, run: &LapRun) -> bool {
        run.laps >= CAUTION * self.rules.laps as u64
    }
}
