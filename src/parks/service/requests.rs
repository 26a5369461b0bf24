//! What the views, the commands and the replay planner ask of the index.

use std::collections::hash_map::{Entry, HashMap};
use std::io::Write;
use std::ops::ControlFlow;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};

use super::Parks;
use crate::filter::Field;
use crate::kafka::Reader;
use crate::parks::export::{self, About};
use crate::parks::{Decoded, FoundPark, GroupOrder, Groups, ParkRows, Reach, RowSort, Selection};
use crate::pipeline::PipelineId;
use crate::record::text::plural;
use crate::runtime::{Job, Priority, Task, now, private_file};

const TICK: Duration = Duration::from_millis(10);

pub struct Resolved<T> {
    /// By pipeline, partition and offset.
    pub parks: Vec<T>,
    /// Its `unlisted` parks may belong to the selection, and are not among `parks`.
    pub reach: Reach,
    /// Headers and paths that the filter names and no record has.
    pub warnings: Vec<String>,
}

impl Parks {
    /// Waits until the index has every park that the selection's topics hold now, and reads the records that its
    /// filter needs. Returns the selection with a horizon, within which the index can judge every park.
    pub fn settle(&self, selection: &Selection, job: &Job) -> Result<Selection> {
        let mut selection = selection.clone();
        self.catch_up(&selection, job)?;
        let current = self.0.index.read().horizon();
        let horizon = selection.horizon.get_or_insert(current.clone());
        ensure!(horizon.same_topics(&current), "a dead-letter topic was made again since these parks were chosen");
        if selection.filter().is_some_and(|filter| filter.uses(Field::State))
            && self.with_standings(|standings| standings.revision().is_none())
        {
            bail!("the filter asks for `state`, which is unknown while the ledger cannot be read");
        }
        self.search_now(&selection, job)?;
        Ok(selection)
    }

    /// Settles the selection, and keeps what `keep` makes of each of its parks. Sync the ledger first.
    pub fn resolve<T>(
        &self,
        selection: &Selection,
        job: &Job,
        mut keep: impl FnMut(FoundPark) -> Option<T>,
    ) -> Result<Resolved<T>> {
        let selection = self.settle(selection, job)?;
        loop {
            let mut parks = Vec::new();
            let reach =
                self.ask(|index, standings| index.walk(&selection, standings, |found| parks.extend(keep(found))));
            if reach.undecided == 0 {
                return Ok(Resolved { parks, reach, warnings: selection.warnings() });
            }
            // A park's state changed meanwhile, so that its record now matters.
            self.search_now(&selection, job)?;
        }
    }

    fn catch_up(&self, selection: &Selection, job: &Job) -> Result<()> {
        job.stage("Reading parks");
        let covered =
            || (0..).map(PipelineId).zip(&self.0.readings).filter(|(pipeline, _)| selection.covers(*pipeline));
        covered().for_each(|(_, reading)| reading.lock().asked += 1);
        for (_, reading) in covered() {
            let asked = reading.lock().asked;
            while reading.lock().answered < asked {
                job.check()?;
                std::thread::sleep(TICK);
            }
        }
        let horizon = self.0.index.read().horizon();
        loop {
            job.check()?;
            if let Some(error) = covered().find_map(|(_, reading)| reading.lock().error.clone()) {
                return Err(error.into());
            }
            let index = self.0.index.read();
            let left: u64 = covered().map(|(pipeline, _)| index.short_of(&horizon, pipeline)).sum();
            let all: u64 =
                covered().filter_map(|(pipeline, _)| index.shelves[pipeline.0].progress()).map(|all| all.1).sum();
            drop(index);
            job.report(all.saturating_sub(left), Some(all));
            if left == 0 {
                return Ok(());
            }
            std::thread::sleep(TICK);
        }
    }

    /// Reads the records that the selection's filter needs. Answers include the matches as they are found.
    pub fn search(&self, selection: Selection) -> Task<()> {
        self.task(move |parks, job| parks.search_now(&selection, job))
    }

    fn search_now(&self, selection: &Selection, job: &Job) -> Result<()> {
        let Some(search) = &selection.search else { return Ok(()) };
        let mut readers = HashMap::new();
        while let Some((unread, left)) = self.ask(|index, standings| index.unread(selection, standings)) {
            job.stage(format!("Searching {}", plural(left, "record")));
            let (format, positions) = (&*self.0.context.pipelines.get(unread.pipeline).format, &unread.positions);
            let mut is_gone = vec![true; positions.len()];
            let reader = match readers.entry(unread.pipeline) {
                Entry::Occupied(reader) => reader.into_mut(),
                Entry::Vacant(place) => place.insert(self.reader(unread.pipeline)?),
            };
            reader.visit(positions, job, |record| {
                search.learn(&unread, record.position(), Some((record, format)));
                positions.binary_search(&record.position()).into_iter().for_each(|at| is_gone[at] = false);
                self.changed();
                ControlFlow::Continue(())
            })?;
            positions
                .iter()
                .zip(is_gone)
                .filter(|(_, is_gone)| *is_gone)
                .for_each(|(at, _)| search.learn(&unread, *at, None));
            self.changed();
        }
        Ok(())
    }

    pub fn reader(&self, pipeline: PipelineId) -> Result<Reader> {
        let (context, pipeline) = (&self.0.context, &self.0.context.pipelines.get(pipeline));
        Ok(Reader::open(context.cluster(&pipeline.dlq_cluster)?, &pipeline.dlq_topic, Priority::Parks)?)
    }

    fn task<T: Send + 'static>(&self, work: impl FnOnce(&Self, &Job) -> Result<T> + Send + 'static) -> Task<T> {
        let parks = self.clone();
        self.0.context.task(move |job| work(&parks, job))
    }

    /// The groups as far as the index knows them now, and the selection bounded to what they count.
    pub fn groups(&self, selection: Selection, order: GroupOrder, most: usize) -> Task<(Groups, Selection)> {
        self.task(move |parks, _| {
            Ok(parks.ask(|index, standings| {
                (index.groups(&selection, order, most, standings, now()), index.bounded(&selection))
            }))
        })
    }

    /// As `groups`, for single parks.
    pub fn rows(&self, selection: Selection, order: (RowSort, bool), most: usize) -> Task<(ParkRows, Selection)> {
        self.task(move |parks, _| {
            Ok(parks
                .ask(|index, standings| (index.rows(&selection, order, most, standings), index.bounded(&selection))))
        })
    }

    /// Reads the ledger and the topics to their ends. An unreadable ledger only leaves the states unknown.
    pub fn whole(&self, selection: Selection) -> Task<Selection> {
        self.task(move |parks, job| {
            parks.await_ledger(job);
            parks.0.readings.iter().for_each(|reading| reading.lock().recount = true);
            let settled = parks.settle(&selection, job)?;
            let patience = Instant::now() + Duration::from_secs(1);
            while parks.0.readings.iter().any(|reading| !reading.lock().retention_asked) && Instant::now() < patience {
                std::thread::sleep(TICK);
            }
            Ok(settled)
        })
    }

    /// Writes the selection as JSON lines to a file, or else to stdout. Gives how many, and what it could not write.
    pub fn export(&self, selection: Selection, path: Option<PathBuf>, overwrite: bool) -> Task<(u64, Vec<String>)> {
        self.task(move |parks, job| match path {
            Some(path) => private_file::write_private(&path, overwrite, |out| parks.write_lines(&selection, out, job)),
            None => parks.write_lines(&selection, &mut std::io::stdout().lock(), job),
        })
    }

    fn write_lines(&self, selection: &Selection, out: &mut dyn Write, job: &Job) -> Result<(u64, Vec<String>)> {
        let resolved =
            self.resolve(selection, job, |found| Some((found.pipeline, found.entry.position, found.state)))?;
        let (mut written, mut result) = (0, Ok(()));
        job.stage("Exporting");
        for parks in resolved.parks.chunk_by(|a, b| a.0 == b.0) {
            let pipeline = &self.0.context.pipelines.get(parks[0].0);
            let positions: Vec<_> = parks.iter().map(|park| park.1).collect();
            self.reader(parks[0].0)?.visit(&positions, job, |record| {
                let state = positions.binary_search(&record.position()).ok().and_then(|at| parks[at].2);
                let format = &*pipeline.format;
                let about = About { pipeline: &pipeline.name, format, decoded: &Decoded::new(format, record), state };
                result = writeln!(out, "{}", export::line(&pipeline.dlq_topic, record, Some(about)));
                written += 1;
                if result.is_ok() { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
            })?;
            std::mem::replace(&mut result, Ok(()))?;
        }
        let gone = resolved.parks.len() as u64 - written;
        let gone = (gone > 0).then(|| format!("{} left the topic before being exported.", plural(gone, "park")));
        Ok((written, gone.into_iter().chain(resolved.reach.caveats()).collect()))
    }
}
