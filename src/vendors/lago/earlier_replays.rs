//! Whether something else has replayed a park's event, by the processor's own topics and tables.

use super::processor::{Processor, queries_for};
use super::renamed::{OtherIdentities, check_ledger};
use super::{ClickHouse, LagoEvent, read_event};
use crate::replay::plan::{Candidate, Proposal, Reason};
use crate::runtime::prelude::*;

/// How far ClickHouse may be behind the enriched topic.
const TABLE_LAG: Millis = 3_600_000;

impl Processor {
    /// Objects to the candidates, which are in the order of their identities, that are queued or were processed.
    /// `renamed` are the events as the plan's edit makes them, where that changes their identity.
    pub fn check_replayed(
        &self,
        proposal: &mut Proposal,
        candidates: &mut [Candidate],
        renamed: Vec<LagoEvent>,
        job: &Job,
    ) -> Result<()> {
        self.note_ends(&self.enriched, &mut proposal.plan)?;
        if candidates.iter().any(|it| it.partial && it.is_sendable()) {
            self.note_ends(&self.expanded, &mut proposal.plan)?;
        }
        let others = self.replays.ledger.last_known(|ledger| check_ledger(ledger, &proposal.plan.dlq, candidates));
        let mut found = EarlierOutputs { candidates, others, outputs: BTreeMap::new() };
        if proposal.refusals.is_empty() {
            let why = format!("their events are on {}, and the consumer has yet to read them", self.raw).into();
            self.read_queued(job, |event, _| found.see_queued(event.identity, event.partial, &why))?;
        }
        let asked = self.clickhouse()?.map(|clickhouse| self.ask_clickhouse(&clickhouse, &mut found, renamed, job));
        if let Some(Err(error)) = &asked {
            job.check()?;
            proposal.warn("Not checked", format!("ClickHouse could not be asked for earlier replays: {error:#}"));
        }
        let (has_table, mut checked, mut blind) = (matches!(asked, Some(Ok(()))), vec!["the ledger"], [None, None]);
        for (topic, partial) in [(&self.enriched, false), (&self.expanded, true)] {
            let Some(since) = found.read_from(partial, has_table) else { continue };
            job.stage(format!("Checking {topic} for earlier replays"));
            let source = topic.as_str().into();
            self.read(topic, &self.cluster.spans_since(topic, since)?, job, |event, record| {
                found.see_output(event.identity, partial, record.timestamp, &source);
            })?;
            blind[usize::from(partial)] = self.blind_before(topic, job)?.filter(|_| partial || !has_table);
            checked.push(topic);
        }
        checked.extend(has_table.then_some("ClickHouse"));
        found.object(blind);
        proposal.say("Checked", format!("for earlier replays, against {}", checked.join(", ")));
        Ok(())
    }

    /// The index keeps only hashes, so the parks are read again for the fields that a query needs.
    fn ask_clickhouse(
        &self,
        clickhouse: &ClickHouse,
        found: &mut EarlierOutputs,
        mut events: Vec<LagoEvent>,
        job: &Job,
    ) -> Result<()> {
        job.stage("Checking ClickHouse for earlier replays");
        let parks = found.candidates.iter().filter(|it| is_checkable(it, false));
        self.replays.read_parks(&self.pipeline, parks.map(|it| (it.parks[0], ())), job, |(), park| {
            events.extend(self.pipeline.format.outgoing(park).ok().and_then(|record| read_event(&record.value?)));
        })?;
        let (source, mut asked, all) = ("ClickHouse".into(), 0, events.len() as u64);
        for (scope, transactions) in queries_for(events) {
            job.check()?;
            for (event, enriched_at) in self.wait(clickhouse.enriched_at(&scope, &transactions))? {
                // The column's default has whole seconds, so it may have been as late as that second's end.
                found.see_output(event.identity(), false, enriched_at / 1000 * 1000 + 999, &source);
            }
            asked += transactions.len() as u64;
            job.report(asked, Some(all));
        }
        Ok(())
    }
}

/// What was found of the candidates' events, and the objections that follow from it.
struct EarlierOutputs<'a> {
    /// In the order of their identities.
    candidates: &'a mut [Candidate],
    others: OtherIdentities,
    /// For each event that has an output: whether one came after it failed, and where that shows.
    outputs: BTreeMap<Identity, (bool, Arc<str>)>,
}

/// An event that is known to be partly processed has outputs that no replay made.
fn is_checkable(candidate: &Candidate, partial: bool) -> bool {
    candidate.partial == partial && candidate.is_sendable() && !candidate.has(Reason::PartlyProcessed)
}

fn find(candidates: &mut [Candidate], identity: Identity) -> Option<&mut Candidate> {
    let at = candidates.binary_search_by_key(&identity, |candidate| candidate.identity).ok()?;
    candidates.get_mut(at)
}

impl EarlierOutputs<'_> {
    /// Objects to the candidates that have this identity besides their own.
    fn see_other(&mut self, event: Identity, reason: Reason, why: impl Fn() -> Arc<str>) {
        for at in self.others.get(&event).into_iter().flatten() {
            if self.candidates[*at].is_sendable() {
                self.candidates[*at].object(reason, why());
            }
        }
    }

    /// A full pass stands in for a partial one, and not the other way round.
    fn see_queued(&mut self, event: Identity, partial: bool, why: &Arc<str>) {
        if !partial {
            self.see_other(event, Reason::Queued, || why.clone());
        }
        if let Some(candidate) = find(self.candidates, event).filter(|it| it.is_sendable() && (it.partial || !partial))
        {
            candidate.object(Reason::Queued, why.clone());
        }
    }

    /// From when the expanded topic (for `partial`) or the enriched one must be read, if at all.
    fn read_from(&self, partial: bool, has_table: bool) -> Option<Millis> {
        // A processor that restarts reads its last batch again, so an event can be enriched first and park later.
        let since = |it: &Candidate| match (partial, has_table) {
            (true, _) => it.failed_at,
            (false, true) => it.failed_at.saturating_sub(TABLE_LAG),
            (false, false) => it.came_at,
        };
        // The event that an edit makes of it can have come at any time.
        let edited =
            self.others.values().flatten().map(|at| &self.candidates[*at]).filter(|it| !partial && it.is_sendable());
        let edited = edited.map(|it| if has_table { since(it) } else { 0 });
        self.candidates.iter().filter(|it| is_checkable(it, partial)).map(since).chain(edited).min()
    }

    /// A partial park's event had expanded records before it failed anyway, so only a later one counts.
    fn see_output(&mut self, event: Identity, partial: bool, at: Millis, source: &Arc<str>) {
        if !partial {
            let why = || format!("their events, by the name that an edit gives or gave them, show on {source}").into();
            self.see_other(event, Reason::AlreadyReplayed, why);
        }
        let Some(candidate) = find(self.candidates, event).filter(|it| is_checkable(it, partial)) else { return };
        let is_later = at >= candidate.failed_at;
        if is_later || !(partial || self.outputs.contains_key(&event)) {
            self.outputs.insert(event, (is_later, source.clone()));
        }
    }

    /// `blind` is the time before which outputs may have expired unseen, for full parks and for partial ones.
    fn object(self, blind: [Option<Millis>; 2]) {
        for (event, (is_later, source)) in self.outputs {
            let Some(candidate) = find(self.candidates, event) else { continue };
            // After an unknown error, the output may be that of the very pass that failed.
            if is_later && !candidate.has(Reason::UnknownError) {
                candidate.object(Reason::AlreadyReplayed, format!("their events show on {source} after they failed"));
            } else {
                let why = format!("their events show on {source}, so the enriched record and any charge would repeat");
                candidate.object(Reason::PartlyProcessed, why);
            }
        }
        let why: Arc<str> = "the outputs of their time have expired, so something else may have replayed them".into();
        for candidate in self.candidates.iter_mut().filter(|it| is_checkable(it, it.partial)) {
            if blind[usize::from(candidate.partial)].is_some_and(|horizon| candidate.failed_at < horizon) {
                candidate.object(Reason::Unverified, why.clone());
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::replay::fixtures::{candidate, reasons};

    /// The objections to one park, which failed at the time 1000.
    fn objections(partial: bool, blind: Option<Millis>, see: impl Fn(&mut EarlierOutputs, Identity)) -> Vec<Reason> {
        let mut parks = [Candidate { partial, ..candidate(1) }];
        let event = parks[0].identity;
        let mut found =
            EarlierOutputs { candidates: &mut parks, others: OtherIdentities::new(), outputs: BTreeMap::new() };
        see(&mut found, event);
        found.object([blind; 2]);
        reasons(&parks[0])
    }

    #[test]
    fn an_event_that_has_an_output_is_queued_or_cannot_be_checked_is_left_out() {
        let output =
            |partial, at| objections(partial, None, |found, event| found.see_output(event, partial, at, &"".into()));
        assert_eq!([output(false, 1000), output(true, 1000)], [[Reason::AlreadyReplayed]; 2]);
        assert_eq!((output(false, 999), output(true, 999)), (vec![Reason::PartlyProcessed], vec![]));
        let queued = |park, input| objections(park, None, |found, event| found.see_queued(event, input, &"".into()));
        assert_eq!((queued(true, false), queued(false, true)), (vec![Reason::Queued], vec![]));
        let blind = |horizon| objections(false, Some(horizon), |_, _| {});
        assert_eq!((blind(1001), blind(1000)), (vec![Reason::Unverified], vec![]));
    }
}
