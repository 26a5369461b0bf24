//! Makes the plan of a skip, or finds the unfinished one that has to come first.

use super::checks::{KnownTopics, LATER_IN_BATCH, first_unread, may_drop_park, misleads_run, read_by_vendor};
use super::{SkipProposal, SkipRequest, Skips, reading};
use crate::kafka::{Cluster, Span, Topic};
use crate::pipeline::{Pipeline, TopicReaders, is_named_as_dead_letters, is_skipped};
use crate::record::RUN_HEADER;
use crate::replay::ledger::{Skip, SkipIntent, SkipOutcome};
use crate::replay::origin::target_flaw;
use crate::replay::plan::PlanLineKind;
use crate::replay::planner::ledger_problems;
use crate::replay::{ClusterName, Dlq, answered, write_problem};
use crate::runtime::hook::Hook;
use crate::runtime::prelude::*;
use crate::schema::SchemaWait;

/// About what the park's own headers and Kafka's framing add to a record.
const PARK_OVERHEAD: usize = 600;

impl Skips {
    /// It fails where there is no record to skip. Any other obstacle is among the plan's refusals.
    pub fn propose(&self, request: SkipRequest) -> Task<SkipProposal> {
        let skips = self.clone();
        self.context.task(move |job| skips.plan(&request, job))
    }

    /// The dead-letter topic that is known for this consumer, if a skip may park there.
    pub fn usual_target(&self, topic: &Topic, group: &str) -> Option<String> {
        let fit =
            |pipeline: &Pipeline| (pipeline.groups().contains(&group), pipeline.origins().contains(&&*topic.name));
        let mut pipelines = self.context.pipelines.all().to_vec();
        pipelines.retain(|it| it.cluster == topic.cluster && it.replays_to_origin() && fit(it) != (false, false));
        pipelines.sort_by_key(|it| std::cmp::Reverse(fit(it)));
        let earlier = self.all().into_iter().rev().filter(|skip| skip.intent.group == group && skip.park.is_some());
        let mut names =
            pipelines.iter().map(|it| it.dlq_topic.clone()).chain(earlier.map(|skip| skip.intent.dlq.topic));
        names.find(|name| self.forbidden(&topic.name, name).is_none())
    }

    fn forbidden(&self, source: &str, to: &str) -> Option<String> {
        let ledger = self.ledger.location().map_or("", |(_, topic)| topic);
        KnownTopics { ledger, pipelines: &self.context.pipelines.all_known(), vendors: &self.vendors }
            .forbidden(source, to)
    }

    /// Only the profile's own word counts, since a flag can give a pipeline another group.
    fn hooks_for(&self, request: &SkipRequest) -> Option<[Hook; 2]> {
        let is_its = |it: &&Arc<Pipeline>| {
            !it.is_staged() && it.cluster == request.topic.cluster && it.group.as_ref() == Some(&request.group)
        };
        let both = |it: &Arc<Pipeline>| Some([it.start_hook.clone()?, it.stop_hook.clone()?]);
        self.profile.iter().filter(is_its).find_map(both).filter(|_| !request.skip_hooks)
    }

    fn name_of(&self, cluster: &str) -> ClusterName {
        self.context.clusters.learn_id(cluster);
        ClusterName { name: cluster.to_owned(), id: self.context.clusters.known_id(cluster) }
    }

    /// The cluster of a dead-letter topic that the ledger names. Operators name one cluster differently.
    fn cluster_of(&self, dlq: &Dlq) -> Result<&Arc<Cluster>> {
        let named = dlq.cluster.as_ref().context("the skip names no cluster")?;
        let has_id = |it: &&Arc<Cluster>| named.id.is_some() && self.name_of(&it.config.name).id == named.id;
        let by_name_first = self.context.clusters.iter().sorted_by_key(|it| it.config.name != named.name);
        by_name_first.into_iter().find(has_id).map_or_else(|| self.context.cluster(&named.name), Ok)
    }

    fn plan(&self, request: &SkipRequest, job: &Job) -> Result<SkipProposal> {
        // The ledger comes before the commit, so that a skip which moves the commit in between is known for a rival.
        self.ledger.sync(job)?;
        let (seen, mut earlier) = self.ledger.last_known(|it| (it.next_offset(), it.skips.all().to_vec()));
        let (cluster, name) = (self.context.cluster(&request.topic.cluster)?, self.name_of(&request.topic.cluster));
        earlier.retain(|it| {
            it.intent.is_of_group(&name, &request.group) && it.intent.is_on(&request.topic.name, request.partition)
        });
        let (hooks, unfinished) = (self.hooks_for(request), earlier.iter().find(|skip| !skip.is_over()));
        job.stage("Reading the record");
        let mut warnings = Vec::new();
        let (intent, record) = match unfinished {
            Some(skip) => (skip.intent.clone(), reading::confirmed_record(cluster, &skip.intent, job).ok().flatten()),
            None => {
                let (intent, record) = self.find_record(request, &mut warnings, job)?;
                let intent = SkipIntent { hooks: hooks.is_some(), ..intent };
                (self.with_earlier_park(intent, &earlier, job)?, Some(record))
            }
        };
        let mut decoder = self.context.decoder(&request.topic, SchemaWait::Patiently);
        let mut plan = SkipProposal {
            dlq_cluster: self.cluster_of(&intent.dlq)?.clone(),
            record: record.map(|record| decoder.decode(&record).to_static()),
            unfinished: unfinished.map(|skip| skip.id.clone()),
            wait: request.wait.unwrap_or(self.settings.worker_wait),
            refusals: ledger_problems(self)?,
            cluster: cluster.clone(),
            facts: Vec::new(),
            intent,
            warnings,
            hooks,
            seen,
        };
        let first = plan.intent.record.offset;
        match request.offset {
            Some(named) if named > first => plan.refusals.push(format!(
                "the record after the commit is at {first}, not {named}, and no commit is moved past a record that was \
                 not parked. {LATER_IN_BATCH}"
            )),
            Some(named) if named < first => {
                plan.refusals.push(format!("the record after the commit is at {first}, not {named}"))
            }
            _ => {}
        }
        if let Some(last) = earlier.last().filter(|_| unfinished.is_none()) {
            plan.doubt_a_repeat(last, request);
        }
        let is_left_stopped = unfinished.is_some_and(|skip| skip.consumer_stopped) && plan.hooks.is_none();
        if is_left_stopped && request.is_unattended && !request.skip_hooks {
            let remedy = "use the profile that has the hooks, or give --skip-hooks and start it by hand";
            plan.refusals.push(format!("a hook stopped the consumer, and none starts it here; {remedy}"));
        }
        if plan.intent.dlq.topic != request.to {
            plan.warnings.push(format!(
                "The park is on {}, as the earlier skip planned, and not on {}",
                plan.intent.dlq.topic, request.to
            ));
        }
        match unfinished {
            Some(skip) => self.describe_rest(&mut plan, skip),
            None => self.check_new(&mut plan, job)?,
        }
        Ok(plan)
    }

    /// The first record after the commit, as a consumer that reads uncommitted records gets it.
    fn find_record(
        &self,
        request: &SkipRequest,
        warnings: &mut Vec<String>,
        job: &Job,
    ) -> Result<(SkipIntent, Record<'static>)> {
        let SkipRequest { topic: Topic { name: topic, cluster: home }, partition, group, to, .. } = request;
        let cluster = self.context.cluster(home)?;
        let nothing = |why: &str| anyhow!("nothing to skip for `{group}` on {topic}:{partition}: {why}");
        let commit = cluster.committed(group, topic)?.get(partition).copied();
        let found = cluster.spans_and_id(topic)?;
        let log = found.spans.iter().find(|span| span.partition == *partition);
        let log =
            *log.ok_or_else(|| nothing(&format!("the topic has {}", plural(found.spans.len() as u64, "partition"))))?;
        let from = first_unread(commit, log, request.offset).map_err(|why| nothing(&why))?;
        let record = reading::first_record(cluster, topic, Span { start: from, ..log }, job)?;
        let record = record.ok_or_else(|| nothing("only transaction markers follow its commit"))?;
        let (at, stable) = (record.offset, cluster.stable_ends(topic)?.get(partition).copied().unwrap_or(0));
        if at >= stable {
            return Err(nothing(&format!(
                "the record at {at} is in or behind a transaction that is still open, and a consumer with \
                 `read_committed` waits for that; try again once it has ended"
            )));
        }
        let committed = reading::first_committed(cluster, topic, Span { start: at, end: stable, ..log }, job)?;
        // Retention can have moved the log's start while it was read.
        let start = cluster.spans(topic)?.get(*partition as usize).map_or(log.start, |span| span.start);
        first_unread(Some(from), Span { start, ..log }, None).map_err(|why| nothing(&why))?;
        if at > from {
            warnings.push(format!(
                "Offsets {from} to {} hold no record: they are transaction markers, or were compacted away. If the \
                 consumer failed on one that was compacted away, it only needs a restart",
                at - 1
            ));
        }
        if committed != Some(at) {
            let other = committed.map_or("has nothing to read".into(), |next| {
                format!("is stuck on offset {next} at the earliest; skip each aborted record before that one in turn")
            });
            warnings.push(format!(
                "Its transaction was aborted. A consumer with `read_uncommitted`, Java's default, gets it. One with \
                 `read_committed` never does, and {other}"
            ));
        }
        let is_its_dlq = |it: &Arc<Pipeline>| it.cluster == *home && it.dlq_topic == *to;
        let dlq_home = self
            .context
            .pipelines
            .all_known()
            .into_iter()
            .find(is_its_dlq)
            .map_or(home.clone(), |it| it.dlq_cluster.clone());
        let intent = SkipIntent {
            cluster: self.name_of(home),
            group: group.clone(),
            topic: topic.clone(),
            topic_id: found.id,
            commit,
            record: record.position(),
            digest: reading::digest(&record),
            aborted: committed != Some(at),
            dlq: Dlq { topic: to.clone(), cluster: Some(self.name_of(&dlq_home)) },
            dlq_topic_id: None,
            dlq_partition: 0,
            earlier_park: None,
            hooks: false,
        };
        Ok((intent, record))
    }

    /// Takes over the park that an `earlier` skip made of the same record, if that is still on its topic.
    fn with_earlier_park(&self, intent: SkipIntent, earlier: &[Skip], job: &Job) -> Result<SkipIntent> {
        let is_same = |skip: &&Skip| (skip.intent.record, &skip.intent.digest) == (intent.record, &intent.digest);
        let found = earlier.iter().rev().filter(is_same).find_map(|skip| Some((&skip.intent, skip.park.as_ref()?)));
        let Some((SkipIntent { dlq, dlq_partition, .. }, park)) = found else { return Ok(intent) };
        let (cluster, span) =
            (self.cluster_of(dlq)?, Span { partition: *dlq_partition, start: park.offset, end: park.offset + 1 });
        let is_there = match answered(cluster.partitions(&dlq.topic))? {
            Ok(partitions) if partitions.contains(dlq_partition) => {
                reading::find_park(cluster, &dlq.topic, &park.skip, span, job)?.is_some()
            }
            Err(error) if error.fault != crate::kafka::Fault::Missing => return Err(error.into()),
            _ => false,
        };
        Ok(match is_there {
            true => SkipIntent {
                dlq: dlq.clone(),
                dlq_partition: *dlq_partition,
                earlier_park: Some(park.clone()),
                ..intent
            },
            false => intent,
        })
    }

    fn check_new(&self, plan: &mut SkipProposal, job: &Job) -> Result<()> {
        job.stage("Checking the dead-letter topic and the group");
        let to = plan.intent.dlq.topic.clone();
        if let Some(flaw) = self.check_target(plan, job)? {
            plan.refusals.push(format!("the park cannot go to `{}`, which {flaw}", text::shorten(&to, 250)));
        }
        let SkipIntent { group, topic, commit, dlq, .. } = plan.intent.clone();
        let from = commit.map_or("none".into(), |offset| offset.to_string());
        plan.say(
            "Commit",
            format!(
                "moves from {from} to {}, once the record is parked. Other partitions keep theirs",
                plan.intent.new_commit()
            ),
        );
        match answered(reading::members(&plan.cluster, &group))? {
            Ok(Some(members)) => self.describe_stop(plan, Some(members)),
            unknown => plan.refusals.push(format!(
                "the members of `{group}` cannot be seen, so it may be running: {}",
                unknown
                    .err()
                    .map_or("it does not exist, or is a share group or a Streams-protocol group".into(), |it| it
                        .message)
            )),
        }
        if self.context.permit.is_some() && plan.cluster.may_commit(&group) == Ok(Some(false)) {
            plan.refusals.push(format!("committing for the group `{group}` is denied; grant this login Read on it"));
        }
        let run =
            plan.record.as_ref().and_then(|record| record.header_text(RUN_HEADER)).unwrap_or_default().into_owned();
        self.ledger.last_known(|ledger| {
            let run = ledger.run(&run).filter(|run| !run.is_over());
            plan.refusals.extend(run.and_then(|run| misleads_run(&run.id, &run.plan, &group, &dlq)));
            let rival = ledger.skips.check(&plan.intent, plan.seen).err();
            plan.refusals
                .extend(rival.map(|why| format!("{why}; let it end, or finish it by skipping its partition again")));
        });
        let flaw = target_flaw(&topic, &self.ledger.location()?.1, &self.context.pipelines, false);
        plan.warnings.extend(
            flaw.map(|flaw| format!("{topic} {flaw}, so this park can be read and exported, but not sent back")),
        );
        plan.say(
            "Check",
            format!("that the consumer's log names offset {}. {LATER_IN_BATCH}", plan.intent.record.offset),
        );
        Ok(())
    }

    /// Why the park must not go to its topic. Otherwise it completes the intent, and says where the park goes.
    fn check_target(&self, plan: &mut SkipProposal, job: &Job) -> Result<Option<String>> {
        let (cluster, to) = (plan.dlq_cluster.clone(), plan.intent.dlq.topic.clone());
        if let Some(flaw) = self.forbidden(&plan.intent.topic, &to) {
            return Ok(Some(flaw));
        }
        let found = match answered(cluster.spans_and_id(&to))? {
            Ok(found) => found,
            Err(error) => return Ok(Some(format!("cannot be used: {error}"))),
        };
        let (settings, mut vendor, mut has_other_records) = (cluster.topic_settings(&to), None, false);
        reading::newest(&cluster, &to, &found.spans, job, |record| {
            has_other_records |= !is_skipped(record);
            vendor = vendor.or_else(|| self.vendors.iter().find(|it| it.format.recognises(record)).map(|it| it.name));
        })?;
        let is_read = Arc::ptr_eq(&cluster, &plan.cluster) && !cluster.committed(&plan.intent.group, &to)?.is_empty();
        let flaw = vendor.map(read_by_vendor).or_else(|| may_drop_park(&settings));
        if let Some(flaw) = flaw.or(is_read.then(|| "the stuck group reads too".into())) {
            return Ok(Some(flaw));
        }
        let is_for_parks =
            is_named_as_dead_letters(&to) || self.context.pipelines.all_known().iter().any(|it| it.dlq_topic == to);
        if !is_for_parks && (has_other_records || !TopicReaders::ask(&cluster).of(&to).is_empty()) {
            return Ok(Some("has other records or readers, and is not known as a dead-letter topic".into()));
        }
        let (settings, intent) = (settings.unwrap_or_default(), &mut plan.intent);
        intent.dlq_topic_id = found.id;
        if let Some(park) = &intent.earlier_park {
            let place = format!("{to}:{}:{}", intent.dlq_partition, park.offset);
            let fact = format!("none is made, since {} has already parked this record at {place}", park.skip);
            plan.facts.push(PlanLineKind::Routine.line("Park", fact));
            let span = Span { partition: intent.dlq_partition, start: park.offset, end: park.offset + 1 };
            let position = reading::first_record(&cluster, &to, span, job)?.map(|park| park.position());
            let dismisser = self.ledger.last_known(|it| Some(it.dismissal_of(&intent.dlq, position?)?.by.clone()));
            plan.refusals.extend(dismisser.map(|by| {
                format!(
                    "{by} has dismissed its park at {place}, so nothing would wait for this record; undo that first"
                )
            }));
            return Ok(None);
        }
        intent.dlq_partition = intent.record.partition % found.spans.len().max(1) as i32;
        let kept =
            settings.retention_ms.map(|ms| format!(", which keeps it for {}", text::age(ms))).unwrap_or_default();
        let place = format!("{to}:{} on {}", intent.dlq_partition, cluster.config.describe());
        plan.say("Park", format!("the whole record goes to {place}{kept}"));
        plan.refusals.extend(write_problem(self, &cluster, &to));
        let size = plan.record.as_ref().map_or(0, Record::size) + PARK_OVERHEAD;
        plan.warnings.extend(settings.max_message_bytes.filter(|most| size > *most).map(|most| {
            let most = plural(most as u64, "byte");
            format!("{to} takes at most {most}. The park is compressed, and if it still does not fit, the commit stays")
        }));
        Ok(None)
    }

    fn describe_stop(&self, plan: &mut SkipProposal, members: Option<usize>) {
        let [wait, still] = [plan.wait, self.settings.still_for].map(humantime::format_duration);
        let still = format!("To be sure that it has stopped, its commits are watched for {still} before and after");
        let state = match members {
            None => "must have no members".into(),
            Some(0) => "has no members".into(),
            Some(members) => format!("has {}", plural(members as u64, "member")),
        };
        let how = match (&plan.hooks, members) {
            (Some(_), _) => "The hooks stop it, and start it again whatever happens. ".into(),
            (None, Some(0)) => "Stop any consumer that commits for it without joining it. ".into(),
            (None, _) => format!("Stop its consumers: the skip waits up to {wait} for that. "),
        };
        let is_for_operator = plan.hooks.is_none() && members != Some(0);
        let kind = if is_for_operator { PlanLineKind::Advice } else { PlanLineKind::Routine };
        plan.facts.push(kind.line("Group", format!("{} {state}. {how}{still}", plan.intent.group)));
        if let Some([start, stop]) = plan.hooks.clone() {
            plan.say("Stop hook", stop.describe());
            plan.say("Start hook", start.describe());
        }
    }

    /// What an unfinished skip still has to do. Its target was checked when it was planned, but the ledger is not trusted to name one.
    fn describe_rest(&self, plan: &mut SkipProposal, skip: &Skip) {
        let SkipIntent { topic, dlq: Dlq { topic: to, .. }, .. } = &skip.intent;
        plan.say("Begun", format!("{} by {}", text::time(skip.at), skip.by));
        let rest = match (&skip.outcome, skip.moved, &skip.park, skip.parking_from) {
            (Some(_), ..) => "only to start the consumer".into(),
            (_, true, ..) => "to check that the commit has stayed".into(),
            (_, _, Some(_), _) => {
                format!("to move the commit to {}. The record is parked already", skip.intent.new_commit())
            }
            (.., Some(_)) => format!("to park the record on {to}, unless it is there already, and to move the commit"),
            _ => format!("to park the record on {to}, and to move the commit"),
        };
        plan.say("Left to do", rest);
        if skip.outcome.is_none() && !skip.moved {
            self.describe_stop(plan, None);
            let flaw = self.forbidden(topic, to).filter(|_| skip.park.is_none());
            plan.refusals.extend(flaw.map(|flaw| format!("the park cannot go to `{to}`, which {flaw}")));
        } else if skip.consumer_stopped {
            plan.facts
                .extend(plan.hooks.iter().map(|[start, _]| PlanLineKind::Routine.line("Start hook", start.describe())));
        }
        if skip.consumer_stopped && plan.hooks.is_none() {
            plan.warnings
                .push("A hook stopped the consumer, and none starts it here. Start it by hand afterwards".into());
        }
    }
}

impl SkipProposal {
    /// A command that is run again would take the record after the pill, which may be fine.
    fn doubt_a_repeat(&mut self, Skip { id, by, at, outcome, intent, .. }: &Skip, request: &SkipRequest) {
        if !matches!(outcome, Some((SkipOutcome::Done, _))) || intent.record == self.intent.record {
            return;
        }
        let earlier =
            format!("{by} skipped offset {} here {} ago, as {id}", intent.record.offset, text::age(now() - at));
        if Some(intent.new_commit()) != self.intent.commit {
            return self.warnings.push(format!("{earlier}. This is another record"));
        }
        let doubt = format!("{earlier}. Nothing was committed since, so this one may be fine");
        if request.is_unattended && request.offset.is_none() {
            self.refusals.push(format!("{doubt}; to skip it too, give --offset {}", self.intent.record.offset));
        } else {
            self.warnings.push(doubt);
        }
    }
}
