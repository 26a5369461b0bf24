//! Plans a replay of parks: finds their events, and checks everything that could speak against sending each.

use crate::edit::RecordEditor;
use crate::parks::{ParkEntry, Selection};
use crate::pipeline::{FailedGroup, Pipeline};
use crate::replay::ledger::Slot;
use crate::replay::origin::check_other_topics;
use crate::replay::plan::{Candidate, Choices, Omissions, PlanLine, PlanLineKind, Proposal, Reason};
use crate::replay::redirect::{Copies, check_earlier_copies, drop_unused_origins, refuse_several_groups};
use crate::replay::{RecordState, Replays};
use crate::runtime::prelude::*;

/// The parks that an action is about.
#[derive(Clone, Debug)]
pub enum ParkChoice {
    /// Those that a selection matches.
    Parks(Selection),
    /// Every park of the events that a run has in one of these states, the new parks of those that parked again too.
    Run { id: String, states: Vec<RecordState> },
}

/// The parks of one pipeline that a choice stands for.
pub struct Chosen {
    pub pipeline: Arc<Pipeline>,
    pub words: String,
    /// How much its filter matched, and what it may have missed.
    pub caveats: Vec<PlanLine>,
    /// How many open parks its filter could not judge, since they could not be decoded.
    pub undecodable: u64,
    /// Whether parks past the index's limit may belong to it.
    is_cut_short: bool,
    /// Whether other groups' parks of the same topic have plans of their own.
    is_one_of_several: bool,
    positions: Vec<Position>,
    identities: HashSet<Identity>,
}

impl Chosen {
    pub fn has(&self, entry: &ParkEntry) -> bool {
        self.positions.binary_search(&entry.position).is_ok() || self.identities.contains(&entry.identity)
    }

    /// What a plan leaves out before it looks at any park.
    pub fn omissions(&self) -> Omissions {
        let (mut omissions, why) = (Omissions::default(), "they could not be decoded, so the filter cannot judge them");
        if self.undecodable > 0 {
            omissions.add(Reason::Unreadable, why, self.undecodable, None::<Position>);
        }
        omissions
    }
}

fn gap(caveat: String) -> PlanLine {
    PlanLineKind::Risk.line("Incomplete", caveat)
}

impl Replays {
    /// One proposal for each pipeline that the choice reaches, or for each group that parks on a discovered topic.
    pub fn propose(&self, choice: ParkChoice, choices: Choices) -> Task<Vec<Proposal>> {
        self.task(move |replays, job| {
            RecordEditor::new(&choices.edit)?;
            let mut chosen = replays.choose(&choice, job)?;
            // A pipeline of which nothing was chosen would only be noise beside the others.
            if chosen.iter().any(|one| !one.positions.is_empty()) {
                chosen.retain(|one| {
                    !one.positions.is_empty() || !one.identities.is_empty() || one.is_cut_short || one.undecodable > 0
                });
            }
            let mut proposals = Vec::new();
            for chosen in chosen {
                for part in replays.split_by_group(chosen, choices.failed_group.as_deref())? {
                    proposals.push(replays.propose_one(&part, &proposals, &choices, job)?);
                }
            }
            refuse_several_groups(&mut proposals);
            Ok(proposals)
        })
    }

    fn split_by_group(&self, chosen: Chosen, named: Option<&str>) -> Result<Vec<Chosen>> {
        let parts = match chosen.pipeline.is_for_any_group() {
            true => self.parks_by_group(&chosen.pipeline, named, |entry| chosen.has(entry))?,
            false => Vec::new(),
        };
        let (is_split, mut undecodable) = (parts.len() > 1, chosen.undecodable);
        let part = |(failed, positions): (FailedGroup, _)| Chosen {
            pipeline: failed.narrow(&chosen.pipeline),
            words: match failed.name().filter(|_| is_split) {
                Some(group) => format!("{}, of the group {}", chosen.words, text::shorten(group, 80)),
                None => chosen.words.clone(),
            },
            caveats: chosen.caveats.clone(),
            undecodable: std::mem::take(&mut undecodable),
            is_one_of_several: is_split,
            positions,
            identities: HashSet::new(),
            ..chosen
        };
        Ok(if parts.is_empty() { vec![chosen] } else { parts.into_iter().map(part).collect() })
    }

    pub fn choose(&self, choice: &ParkChoice, job: &Job) -> Result<Vec<Chosen>> {
        self.ledger.sync(job)?;
        self.late.search_aborted_runs(job)?;
        match choice {
            ParkChoice::Parks(selection) => {
                let choose = |pipeline: &Arc<Pipeline>| {
                    let own = Selection { pipeline: Some(pipeline.id), ..selection.clone() };
                    let found = self.parks.resolve(&own, job, |found| Some(found.entry.position))?;
                    let matching = found.reach.matching(found.parks.len() as u64);
                    let matches =
                        own.filter().map(|_| PlanLineKind::Routine.line("Filter", format!("matches {matching}")));
                    let caveats =
                        matches.into_iter().chain(found.reach.caveats().chain(found.warnings).map(gap)).collect();
                    Ok(Chosen {
                        pipeline: pipeline.clone(),
                        words: own.describe(),
                        caveats,
                        undecodable: found.reach.undecodable_open,
                        is_cut_short: found.reach.unlisted > 0,
                        is_one_of_several: false,
                        positions: found.parks,
                        identities: HashSet::new(),
                    })
                };
                let all = self.context.pipelines.all();
                all.iter().filter(|pipeline| selection.covers(pipeline.id)).map(choose).collect()
            }
            ParkChoice::Run { id, states } => self.choose_leftovers(id, states, job),
        }
    }

    /// Another group's parks that rode on the run are among them, and belong to that group's pipeline if there is one.
    fn choose_leftovers(&self, id: &str, states: &[RecordState], job: &Job) -> Result<Vec<Chosen>> {
        let new_parks = self.late.new_parks_of(id, job)?;
        let (plan, mut identities, mut positions) = self.with_run(id, |run| {
            let slots = || run.slots.iter().filter(|slot| states.contains(&slot.state));
            let parks: Vec<Position> = slots().flat_map(|slot| run.slots.parks_of(slot.place)).collect();
            let own = slots().filter(|slot| slot.follower == 0);
            let sent_as = |slot: Slot| [Some(slot.identity), run.slots.edit_of(slot.place).and_then(|it| it.becomes)];
            (run.plan.clone(), own.flat_map(sent_as).flatten().collect::<HashSet<_>>(), parks)
        })?;
        let own = self.find_pipeline(&plan).with_context(|| {
            format!("no pipeline of this profile has the parks of `{}` on {}", plan.dlq.topic, plan.cluster)
        })?;
        positions.extend(new_parks.into_iter().filter(|_| states.contains(&RecordState::Reparked)));
        positions.sort_unstable();
        let labels = states.iter().map(|state| state.label()).join(" or ");
        let mut chosen = Vec::new();
        for pipeline in self.context.sharing_dlq(&own) {
            let is_left = |park: &Position| positions.binary_search(park).is_ok();
            let found = self.parks.resolve(&Selection::matching(Some(pipeline.id), None), job, |found| {
                Some(found.entry.position).filter(is_left)
            })?;
            if pipeline.id == own.id || !found.parks.is_empty() {
                chosen.push(Chosen {
                    pipeline: pipeline.clone(),
                    words: format!("what the run {id} left as {labels}"),
                    caveats: found.reach.caveats().map(gap).collect(),
                    undecodable: 0,
                    is_cut_short: false,
                    is_one_of_several: false,
                    positions: found.parks,
                    identities: if pipeline.id == own.id { std::mem::take(&mut identities) } else { HashSet::new() },
                });
            }
        }
        Ok(chosen)
    }

    /// `earlier` are the plans that the same confirmation covers, and that run first.
    fn propose_one(&self, chosen: &Chosen, earlier: &[Proposal], choices: &Choices, job: &Job) -> Result<Proposal> {
        let (pipeline, mut proof) = (&chosen.pipeline, self.proof(&chosen.pipeline)?);
        let mut proposal = self.begin_proposal(pipeline, &*proof, chosen.words.clone(), choices)?;
        (proposal.left_out, proposal.undecodable) = (chosen.omissions(), chosen.undecodable);
        if self.context.sharing_dlq(pipeline).len() > 1 {
            self.await_parks(pipeline, job)?;
        }
        self.parks.forget_compacted(pipeline.id, job)?;
        let (mut candidates, seen) = self.candidates(pipeline, |entry| chosen.has(entry), &mut proposal.left_out);
        proposal.seen = seen;
        if candidates.iter().any(Candidate::is_asked_for) {
            self.redirect(&mut proposal, &mut candidates, choices)?;
        }
        if proposal.plan.is_copy() {
            proof = Copies::proof(self, pipeline);
        }
        proposal.yield_to(earlier, &mut candidates);
        check_other_topics(self, &proposal, earlier, &mut candidates, job)?;
        let usual = pipeline.topic.as_deref();
        self.ledger.last_known(|ledger| check_earlier_copies(ledger, &proposal.plan, usual, &mut candidates));
        // As a refusal, parks of no known group would stop the other groups' plans.
        if let Some(problem) = pipeline.problem().filter(|_| chosen.is_one_of_several && !proposal.plan.is_copy()) {
            candidates.iter_mut().for_each(|candidate| candidate.object(Reason::OtherGroup, problem));
        }
        let mut first = HashSet::new();
        if candidates.iter().any(Candidate::is_asked_for) {
            job.stage("Checking readiness");
            if proposal.plan.redirect.is_none() {
                proposal.refusals = proof.problems()?;
            }
            proposal.say("Edits", usual_edits(&proposal));
            first = proof.check_plan(&mut proposal, &mut candidates, job)?;
        }
        drop_unused_origins(&mut proposal, &candidates, &choices.include);
        proposal.take(candidates, &choices.include, &first);
        self.finish_proposal(&mut proposal, &*proof, job)?;
        proposal.facts.extend(chosen.caveats.clone());
        Ok(proposal)
    }
}

/// What becomes of every park on its way, whatever else the operator asks for.
fn usual_edits(Proposal { pipeline, plan, .. }: &Proposal) -> String {
    let first = if plan.edit.is_some() { "before your edit, " } else { "" };
    let edits = format!("{first}{}", pipeline.format.edits());
    let added = "Each record gets two headers of parkwatch, and a new timestamp";
    match plan.redirect {
        None => format!("{edits}. {added}"),
        Some(_) => {
            format!("{edits}. {added}. On this topic its key chooses its partition")
        }
    }
}
