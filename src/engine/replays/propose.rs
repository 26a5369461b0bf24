//! Plans a replay of parks: finds their events, and checks everything that could speak against sending each.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use anyhow::{Context as _, Result};

use super::Replays;
use super::readers::other_readers;
use super::ready::commit_problem;
use crate::config::check_topic_name;
use crate::engine::Task;
use crate::formats::text::{self, plural};
use crate::formats::{Identity, Pipeline, Position, Route};
use crate::io::Job;
use crate::ledger::{Plan, Proof, RecordState};
use crate::replay::{Candidate, Choices, Indexed, Omissions, Proposal, Reason, group_by_event};
use crate::watch::parks::{Entry, Selection};

/// The most topics that the parks of one plan may name.
const MOST_TARGETS: usize = 50;

/// The parks that an action is about.
#[derive(Clone, Debug)]
pub enum Subject {
    Parks(Selection),
    /// Every park of the events that a run has in one of these states, the new parks of those that parked again too.
    Run {
        id: String,
        states: Vec<RecordState>,
    },
}

/// The parks of one pipeline that a subject stands for.
pub(super) struct Chosen {
    pub pipeline: usize,
    pub words: String,
    pub caveats: Vec<String>,
    /// Whether parks past the index's limit may belong to it.
    is_cut_short: bool,
    positions: Vec<Position>,
    identities: HashSet<Identity>,
}

impl Chosen {
    pub fn has(&self, entry: &Entry) -> bool {
        self.positions.binary_search(&entry.position).is_ok() || self.identities.contains(&entry.identity)
    }
}

impl Replays {
    /// One proposal for each pipeline that the subject reaches.
    pub fn propose(&self, subject: Subject, choices: Choices) -> Task<Vec<Proposal>> {
        self.task(move |replays, job| {
            let mut chosen = replays.choose(&subject, job)?;
            // A pipeline of which nothing was chosen would only be noise beside the others.
            if chosen.iter().any(|one| !one.positions.is_empty()) {
                chosen.retain(|one| !one.positions.is_empty() || one.is_cut_short);
            }
            chosen.iter().map(|chosen| replays.propose_one(chosen, &choices, job)).collect()
        })
    }

    pub(super) fn choose(&self, subject: &Subject, job: &Job) -> Result<Vec<Chosen>> {
        self.ledger.sync(job)?;
        match subject {
            Subject::Parks(selection) => {
                let pipelines = (0..self.context.config.pipelines.len()).filter(|pipeline| selection.covers(*pipeline));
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
            Subject::Run { id, states } => {
                let (topic, identities) = self.with_run(id, |run| {
                    let slots = run.slots.iter().filter(|slot| states.contains(&slot.state));
                    (run.plan.dlq_topic.clone(), slots.map(|slot| slot.identity).collect())
                })?;
                let pipeline = self
                    .pipeline_of(&topic)
                    .with_context(|| format!("no pipeline of this profile has the parks of `{topic}`"))?;
                let caveats = self
                    .parks
                    .resolve(&Selection::matching(Some(pipeline), None), job, |_| None::<()>)?
                    .reach
                    .caveats()
                    .collect();
                let states: Vec<_> = states.iter().map(|state| state.label()).collect();
                let words = format!("what the run {id} left as {}", states.join(" or "));
                Ok(vec![Chosen { pipeline, words, caveats, is_cut_short: false, positions: Vec::new(), identities }])
            }
        }
    }

    /// The events of the chosen parks, and how much of the ledger they were judged by.
    pub(super) fn candidates(
        &self,
        number: usize,
        chosen: impl Fn(&Entry) -> bool,
        left_out: &mut Omissions,
    ) -> (Vec<Candidate>, i64) {
        let pipeline = &self.context.config.pipelines[number];
        self.ledger.last_known(|ledger| {
            self.parks.read(|index| {
                let shelf = &index.shelves[number];
                let indexed = |entry| Indexed {
                    entry,
                    standing: ledger.standing(pipeline, entry.position, Some(entry.identity)),
                    selected: chosen(entry),
                };
                let candidates = group_by_event(
                    shelf.entries().map(indexed).collect(),
                    ledger.runs(),
                    |entry| shelf.target(entry),
                    left_out,
                );
                (candidates, ledger.next_offset())
            })
        })
    }

    /// A proposal with no records yet.
    pub(super) fn blank(&self, number: usize, selection: String, choices: &Choices) -> Result<Proposal> {
        let (pipeline, settings) = (&self.context.config.pipelines[number], &self.context.config.replay);
        let cluster = self.target_cluster(pipeline)?;
        let (target, group, proof) = match &pipeline.route {
            Route::Input { enriched, .. } => (
                pipeline.topic.clone(),
                pipeline.group.clone(),
                Proof::Output { enriched: Some(enriched.clone()), expanded: None },
            ),
            Route::Staged { topic, worker_group, .. } => {
                (Some(topic.clone()), Some(worker_group.clone()), Proof::Worker { passed: Vec::new() })
            }
            Route::Origin => (None, pipeline.group.clone(), Proof::NoPark),
        };
        let plan = Plan {
            pipeline: pipeline.name.clone(),
            dlq_topic: pipeline.dlq_topic.clone(),
            cluster: cluster.config.describe(),
            cluster_id: cluster.id(),
            targets: Vec::from_iter(target),
            group: group.unwrap_or_default(),
            proof,
            selection,
            records: 0,
            backfill: None,
            included: choices.include.iter().map(|reason| reason.name()).collect(),
            rate: choices.rate.unwrap_or(settings.rate),
            canary: choices.canary.unwrap_or(settings.canary),
            hash: Identity::ALGORITHM.into(),
        };
        Ok(Proposal::new(pipeline.clone(), plan, choices.note.clone()))
    }

    fn propose_one(&self, chosen: &Chosen, choices: &Choices, job: &Job) -> Result<Proposal> {
        let mut proposal = self.blank(chosen.pipeline, chosen.words.clone(), choices)?;
        let (mut candidates, seen) =
            self.candidates(chosen.pipeline, |entry| chosen.has(entry), &mut proposal.left_out);
        let pipeline = proposal.pipeline.clone();
        proposal.seen = seen;
        if !candidates.is_empty() {
            job.stage("Checking readiness");
            proposal.refusals = self.pipeline_problems(&pipeline)?;
            proposal.say(
                "Edits",
                format!("{}; parkwatch adds two headers, and the time of sending", pipeline.format.edits()),
            );
            match &pipeline.route {
                Route::Input { .. } => self.check_earlier_replays(&mut proposal, &mut candidates, job)?,
                Route::Staged { .. } => self.check_worker(&mut proposal, &mut candidates)?,
                Route::Origin => self.check_targets(&mut proposal, &mut candidates)?,
            }
        }
        let goes = |candidate: &&Candidate| candidate.barred(&choices.include).is_none();
        if let (Route::Input { expanded: topic, .. }, Proof::Output { expanded, .. }) =
            (&pipeline.route, &mut proposal.plan.proof)
        {
            *expanded = candidates.iter().filter(goes).any(|candidate| candidate.partial).then(|| topic.clone());
        }
        if pipeline.route == Route::Origin {
            let mut targets = BTreeMap::<&str, u64>::new();
            candidates
                .iter()
                .filter(goes)
                .flat_map(|candidate| &candidate.target)
                .for_each(|topic| *targets.entry(topic).or_default() += 1);
            targets.iter().for_each(|(topic, records)| {
                proposal.say("Target", format!("{topic}: {}", plural(*records, "record")))
            });
            proposal.plan.targets = targets.into_keys().map(String::from).collect();
        }
        proposal.take(candidates, &choices.include);
        chosen.caveats.iter().for_each(|caveat| proposal.say("Reach", caveat.clone()));
        self.conclude(&mut proposal, job)?;
        Ok(proposal)
    }

    /// Adds what every plan says last: who else reads the target, and whether the ledger would take it.
    pub(super) fn conclude(&self, proposal: &mut Proposal, job: &Job) -> Result<()> {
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
        let mut readers = readers.unwrap_or_default();
        if proposal.pipeline.format.events().is_some() {
            readers += ". ClickHouse stores the raw topic, so each event adds a row to events_raw";
        }
        proposal.say("Also read by", readers);
        Ok(())
    }

    /// A target that a header names is untrusted.
    fn check_targets(&self, proposal: &mut Proposal, candidates: &mut [Candidate]) -> Result<()> {
        let pipeline = proposal.pipeline.clone();
        let mut verdicts: BTreeMap<Option<Arc<str>>, Option<Arc<str>>> = BTreeMap::new();
        for candidate in candidates.iter_mut().filter(|candidate| !candidate.has(Reason::Unreadable)) {
            candidate.target = candidate.target.take().or_else(|| pipeline.topic.as_deref().map(Arc::from));
            let verdict = match (verdicts.get(&candidate.target), &candidate.target) {
                (Some(verdict), _) => verdict.clone(),
                (None, None) => Some("they name no topic; set `topic` in the profile".into()),
                (None, _) if verdicts.len() >= MOST_TARGETS => {
                    Some(format!("one plan takes {MOST_TARGETS} targets; narrow it").into())
                }
                (None, Some(topic)) => {
                    let verdict = self.target_problem(&pipeline, topic)?.map(Arc::from);
                    verdicts.entry(candidate.target.clone()).or_insert(verdict).clone()
                }
            };
            verdict.into_iter().for_each(|why| candidate.object(Reason::UnsafeTarget, why));
        }
        proposal
            .say("Checked", "only against the ledger: this pipeline cannot tell whether something else replayed them");
        Ok(())
    }

    /// Why a topic that a park names must not be written to.
    pub(super) fn target_problem(&self, pipeline: &Pipeline, topic: &str) -> Result<Option<String>> {
        let config = &self.context.config;
        let is_off_limits = |other: &Arc<Pipeline>| {
            other.dlq_topic == topic
                || (matches!(other.route, Route::Staged { .. }) && other.topic.as_deref() == Some(topic))
        };
        let flaw = match &pipeline.group {
            _ if check_topic_name(topic).is_err() => "is no topic name",
            _ if topic.starts_with('_') => "is an internal topic",
            _ if config.ledger.as_ref().is_some_and(|ledger| ledger.topic == topic) => "is the ledger",
            _ if config.pipelines.iter().any(is_off_limits) => "is a topic that takes no replays",
            Some(group) => return Ok(commit_problem(self.target_cluster(pipeline)?, group, topic)?),
            None => return Ok(None),
        };
        Ok(Some(format!("their target `{}` {flaw}", text::shorten(topic, 80))))
    }
}
