//! Plans a replay of parks: finds their events, and checks everything that could speak against sending each.

use std::collections::{HashMap, HashSet};
use std::ops::ControlFlow::Continue;

use anyhow::{Context as _, Result};

use super::other_readers::other_readers;
use crate::kafka::{Group, GroupState, Reader};
use crate::parks::{ParkEntry, Selection};
use crate::pipeline::{Pipeline, PipelineId, Route};
use crate::record::{Identity, Position, Record};
use crate::replay::ledger::{Ends, VERSION};
use crate::replay::standings::dlq_of;
use crate::replay::{
    Candidate, Choices, DoneWhen, IndexedPark, Omissions, Plan, Proposal, RecordState, Replays, Twins, group_by_event,
};
use crate::runtime::{Job, Priority, Task};
use crate::vendors::lago::events;

/// The parks that an action is about.
#[derive(Clone, Debug)]
pub enum ParkChoice {
    Parks(Selection),
    /// Every park of the events that a run has in one of these states, the new parks of those that parked again too.
    Run {
        id: String,
        states: Vec<RecordState>,
    },
}

/// The parks of one pipeline that a subject stands for.
pub struct Chosen {
    pub pipeline: PipelineId,
    pub words: String,
    pub caveats: Vec<String>,
    /// Whether parks past the index's limit may belong to it.
    is_cut_short: bool,
    positions: Vec<Position>,
    identities: HashSet<Identity>,
}

impl Chosen {
    pub fn has(&self, entry: &ParkEntry) -> bool {
        self.positions.binary_search(&entry.position).is_ok() || self.identities.contains(&entry.identity)
    }
}

impl Replays {
    /// One proposal for each pipeline that the subject reaches.
    pub fn propose(&self, subject: ParkChoice, choices: Choices) -> Task<Vec<Proposal>> {
        self.task(move |replays, job| {
            let mut chosen = replays.choose(&subject, job)?;
            // A pipeline of which nothing was chosen would only be noise beside the others.
            if chosen.iter().any(|one| !one.positions.is_empty()) {
                chosen.retain(|one| !one.positions.is_empty() || !one.identities.is_empty() || one.is_cut_short);
            }
            let mut proposals = Vec::new();
            for chosen in &chosen {
                proposals.push(replays.propose_one(chosen, &proposals, &choices, job)?);
            }
            Ok(proposals)
        })
    }

    pub fn choose(&self, subject: &ParkChoice, job: &Job) -> Result<Vec<Chosen>> {
        self.ledger.sync(job)?;
        self.search_aborted_runs(job)?;
        match subject {
            ParkChoice::Parks(selection) => {
                let all = self.context.pipelines.all();
                let pipelines = all.iter().map(|it| it.id).filter(|pipeline| selection.covers(*pipeline));
                let choose = |pipeline| {
                    let own = Selection { pipeline: Some(pipeline), ..selection.clone() };
                    let found = self.parks.resolve(&own, job, |found| Some(found.entry.position))?;
                    let matches = own
                        .filter()
                        .map(|_| format!("The filter matches {}.", found.reach.matching(found.parks.len() as u64)));
                    let caveats = matches.into_iter().chain(found.reach.caveats()).chain(found.warnings).collect();
                    Ok(Chosen {
                        pipeline,
                        words: own.describe(),
                        caveats,
                        is_cut_short: found.reach.unlisted > 0,
                        positions: found.parks,
                        identities: HashSet::new(),
                    })
                };
                pipelines.map(choose).collect()
            }
            ParkChoice::Run { id, states } => self.choose_leftovers(id, states, job),
        }
    }

    /// Another group's parks that rode on the run are among them, and belong to that group's pipeline if there is one.
    fn choose_leftovers(&self, id: &str, states: &[RecordState], job: &Job) -> Result<Vec<Chosen>> {
        let new_parks = self.new_parks_of(id, job)?;
        let (plan, mut identities, mut positions) = self.with_run(id, |run| {
            let slots = || (0..).zip(&run.slots).filter(|(_, slot)| states.contains(&slot.state));
            let parks: Vec<Position> = slots().flat_map(|(place, _)| run.parks_of(place)).copied().collect();
            let own = slots().filter(|(_, slot)| slot.follower == 0);
            (run.plan.clone(), own.map(|(_, slot)| slot.identity).collect::<HashSet<_>>(), parks)
        })?;
        let own = self.find_pipeline(&plan).with_context(|| {
            format!("no pipeline of this profile has the parks of `{}` on {}", plan.dlq.topic, plan.cluster)
        })?;
        positions.extend(new_parks.into_iter().filter(|_| states.contains(&RecordState::Reparked)));
        positions.sort_unstable();
        let labels: Vec<_> = states.iter().map(|state| state.label()).collect();
        let mut chosen = Vec::new();
        for pipeline in
            self.context.sharing_dlq(&self.context.pipelines.get(own)).iter().map(|it| it.id).collect::<Vec<_>>()
        {
            let is_left = |park: &Position| positions.binary_search(park).is_ok();
            let found = self.parks.resolve(&Selection::matching(Some(pipeline), None), job, |found| {
                Some(found.entry.position).filter(is_left)
            })?;
            if pipeline == own || !found.parks.is_empty() {
                chosen.push(Chosen {
                    pipeline,
                    words: format!("what the run {id} left as {}", labels.join(" or ")),
                    caveats: found.reach.caveats().collect(),
                    is_cut_short: false,
                    positions: found.parks,
                    identities: if pipeline == own { std::mem::take(&mut identities) } else { HashSet::new() },
                });
            }
        }
        Ok(chosen)
    }

    /// The events of the chosen parks, and how much of the ledger they were judged by.
    ///
    /// Pipelines that share its topic have their parks here too, though none of those is chosen.
    pub fn candidates(
        &self,
        number: PipelineId,
        chosen: impl Fn(&ParkEntry) -> bool,
        left_out: &mut Omissions,
    ) -> (Vec<Candidate>, i64) {
        let pipeline = &self.context.pipelines.get(number);
        let owners = self.context.pipelines.all();
        let (dlq, twins) = (&dlq_of(&self.context, pipeline), Twins::of(pipeline));
        let has_group = twins == Twins::Broadcast && pipeline.group.is_some();
        let is_other = |group: &&str| has_group && !pipeline.is_own_group(group);
        self.ledger.last_known(|ledger| {
            self.parks.read(|index| {
                let mut parks = Vec::new();
                for (owner, shelf) in
                    self.context.sharing_dlq(pipeline).into_iter().map(|it| it.id).map(|at| (at, index.of(at)))
                {
                    parks.extend(shelf.entries().map(|entry| {
                        let key = shelf.key(entry);
                        IndexedPark {
                            entry,
                            standing: ledger.standing(dlq, twins, key),
                            selected: owner == number && chosen(entry),
                            target: shelf.target(entry),
                            recipients: key.recipients,
                            has_recipients: shelf.has_recipients(entry),
                            other_group: key.recipients.filter(is_other).map(|name| {
                                owners
                                    .iter()
                                    .find(|it| it.dlq_topic == dlq.topic && it.is_own_group(name))
                                    .and_then(|it| it.group.as_deref())
                                    .unwrap_or(name)
                            }),
                        }
                    }));
                }
                (group_by_event(parks, ledger.runs(), twins, left_out), ledger.next_offset())
            })
        })
    }

    /// Waits until the index has every park of a pipeline's topic. Gives how many are past its limit.
    pub fn await_parks(&self, number: PipelineId, job: &Job) -> Result<u64> {
        let unlisted =
            |at| Ok(self.parks.resolve(&Selection::matching(Some(at), None), job, |_| None::<()>)?.reach.unlisted);
        self.context
            .sharing_dlq(&self.context.pipelines.get(number))
            .iter()
            .map(|it| it.id)
            .collect::<Vec<_>>()
            .into_iter()
            .map(unlisted)
            .sum()
    }

    /// Reads parks again for what the index does not keep, and hands each to `take` with the value that came with it.
    pub fn read_parks_of<T: Copy>(
        &self,
        pipeline: &Pipeline,
        parks: impl Iterator<Item = (Position, T)>,
        job: &Job,
        mut take: impl FnMut(T, &Record),
    ) -> Result<()> {
        let parks: HashMap<Position, T> = parks.collect();
        let mut positions: Vec<Position> = parks.keys().copied().collect();
        if positions.is_empty() {
            return Ok(());
        }
        positions.sort_unstable();
        let cluster = self.context.cluster(&pipeline.dlq_cluster)?;
        Reader::for_scans(cluster, &pipeline.dlq_topic, Priority::Parks)?.visit(&positions, job, |record| {
            take(parks[&record.position()], record);
            Continue(())
        })
    }

    /// A proposal with no records yet.
    pub fn blank(&self, number: PipelineId, selection: String, choices: &Choices) -> Result<Proposal> {
        let (pipeline, settings) = (&self.context.pipelines.get(number), &self.context.config.replay);
        let cluster = self.target_cluster(pipeline)?;
        let (target, group, proof) = match &pipeline.route {
            Route::Input { enriched, .. } => (
                pipeline.topic.clone(),
                pipeline.group.clone(),
                DoneWhen::Output { enriched: Some(enriched.clone()), expanded: None },
            ),
            Route::Staged { topic, worker_group, .. } => (
                Some(topic.clone()),
                Some(worker_group.clone()),
                DoneWhen::Worker { passed: Vec::new(), topic_id: None },
            ),
            Route::Origin => {
                let aliases = pipeline.group_aliases.clone();
                (None, pipeline.group.clone(), DoneWhen::NoPark { followers: Vec::new(), aliases, blind: false })
            }
        };
        let plan = Plan {
            pipeline: pipeline.name.clone(),
            version: VERSION,
            dlq: {
                self.context.clusters.learn_id(&pipeline.dlq_cluster);
                dlq_of(&self.context, pipeline)
            },
            checked: Ends::default(),
            cluster: cluster.config.describe(),
            cluster_id: cluster.id(),
            targets: Vec::from_iter(target),
            group: group.unwrap_or_default(),
            proof,
            selection,
            records: 0,
            backfill: None,
            included: choices.include.iter().map(|reason| reason.name().into()).collect(),
            rate: choices.rate.unwrap_or(settings.rate),
            canary: choices.canary.unwrap_or(settings.canary),
            hash: Identity::ALGORITHM.into(),
        };
        Ok(Proposal::new(pipeline.clone(), plan, choices.note.clone()))
    }

    /// `earlier` are the plans that the same confirmation covers, and that run first.
    fn propose_one(&self, chosen: &Chosen, earlier: &[Proposal], choices: &Choices, job: &Job) -> Result<Proposal> {
        let mut proposal = self.blank(chosen.pipeline, chosen.words.clone(), choices)?;
        let pipeline = proposal.pipeline.clone();
        if self
            .context
            .sharing_dlq(&self.context.pipelines.get(chosen.pipeline))
            .iter()
            .map(|it| it.id)
            .collect::<Vec<_>>()
            .len()
            > 1
        {
            self.await_parks(chosen.pipeline, job)?;
        }
        self.parks.forget_compacted(chosen.pipeline, job)?;
        let (mut candidates, seen) =
            self.candidates(chosen.pipeline, |entry| chosen.has(entry), &mut proposal.left_out);
        proposal.seen = seen;
        proposal.yield_to(earlier, &mut candidates);
        let mut first = HashSet::new();
        if candidates.iter().any(Candidate::is_asked_for) {
            job.stage("Checking readiness");
            proposal.refusals = self.pipeline_problems(&pipeline)?;
            proposal.say(
                "Edits",
                format!("{}; parkwatch adds two headers, and the time of sending", pipeline.format.edits()),
            );
            match &pipeline.route {
                Route::Input { .. } => {
                    self.check_partial_parks(&mut proposal, &mut candidates, job)?;
                    self.check_earlier_replays(&mut proposal, &mut candidates, job)?;
                    first = self.lead_partial_parks(&mut proposal, &candidates, &choices.include, job)?;
                }
                Route::Staged { .. } => self.check_worker(&mut proposal, &mut candidates, job)?,
                Route::Origin => self.check_origins(&mut proposal, &mut candidates, &choices.include, job)?,
            }
        }
        proposal.take(candidates, &choices.include, &first);
        chosen.caveats.iter().for_each(|caveat| proposal.say("Reach", caveat.clone()));
        self.conclude(&mut proposal, job)?;
        Ok(proposal)
    }

    /// Adds what every plan says last: who else reads the target, and whether the ledger would take it.
    pub fn conclude(&self, proposal: &mut Proposal, job: &Job) -> Result<()> {
        if proposal.is_empty() {
            proposal.facts.retain(|(label, _)| matches!(*label, "Reach" | "Source"));
            return Ok(());
        }
        job.stage("Looking for other readers of the target");
        let (cluster, plan) = (self.target_cluster(&proposal.pipeline)?, &proposal.plan);
        let (ledger, readers) = std::thread::scope(|scope| {
            let readers = scope.spawn(|| other_readers(cluster, &plan.targets, &[&plan.group]));
            (self.ledger_problems(), readers.join())
        });
        proposal.refusals.splice(0..0, ledger?);
        let race = self.ledger.last_known(|ledger| ledger.check(&proposal.plan, &proposal.events, proposal.seen));
        proposal.refusals.extend(race.err().map(|why| format!("{why}; finish or abort that, and plan again")));
        let is_empty = |group: Group| group.state == GroupState::Empty;
        if !proposal.plan.is_staged() && cluster.group(&proposal.plan.group).is_ok_and(is_empty) {
            let why =
                "has no members now. Unless it assigns itself partitions, nothing reads these records until it starts";
            proposal.say("Consumer", format!("{} {why}", proposal.plan.group));
        }
        let mut readers = readers.unwrap_or_default();
        if events(&proposal.pipeline).is_some() {
            readers += ". ClickHouse stores the raw topic, so each event adds a row to events_raw";
        }
        proposal.say("Also read by", readers);
        Ok(())
    }
}
