//! Several small appends as one commit.

use std::collections::HashSet;
use std::sync::atomic::{AtomicIsize, Ordering::Relaxed};
use std::sync::{Mutex, PoisonError};

use arrow_array::RecordBatch;

use super::begin::check_load_id;
use super::blueprint::Blueprint;
use super::commit::Ending;
use super::pipeline::Steps;
use super::rejects::{Reject, Rejects};
use super::stage::{Budget, Stage};
use super::{Load, LoadReport};
use crate::definition::{LoadOptions, Strategy};
use crate::error::{Error, ErrorKind, Fault, Result};
use crate::lake::Lake;
use crate::log::Receipt;
use crate::schema::{file_columns, fit};
use crate::source::{Input, Origin, PartSink, Scan, Sink, Source};
use crate::storage::each;

/// One input on its way to its answer.
struct Member {
    id: Option<String>,
    input: Option<Input>,
    source: Option<Source>,
    digest: Option<String>,
    rows: Option<Rows>,
    answer: Option<Result<LoadReport>>,
}

/// An input's aligned rows.
struct Rows {
    blueprint: Blueprint,
    batches: Vec<RecordBatch>,
    warnings: Vec<String>,
}

impl Rows {
    fn count(&self) -> u64 {
        self.batches.iter().map(|b| b.num_rows() as u64).sum()
    }
}

impl Lake {
    /// Appends several small inputs, each with its own load id, as one commit that shares its files.
    ///
    /// Each input gets its own answer, and a bad one does not fail the others. The rows are held in
    /// memory, and what does not fit is loaded by itself. Under any strategy but `append`, each is its own load, in order.
    pub fn load_group(
        &self,
        inputs: Vec<(Input, Option<String>)>,
        options: &LoadOptions,
    ) -> Vec<Result<LoadReport>> {
        let member = |(input, id): (Input, Option<String>)| Member {
            answer: check_load_id(id.as_deref()).err().map(Err),
            id,
            input: Some(input),
            source: None,
            digest: None,
            rows: None,
        };
        let mut members: Vec<Member> = inputs.into_iter().map(member).collect();
        let mut tried_together = false;
        for index in 0..members.len() {
            if members[index].answer.is_some() {
                continue;
            }
            // A first load fixes the layout, so it goes alone, and the rest follow together.
            let begun = self
                .for_load(options)
                .and_then(|lake| Load::begin(&lake, None, options));
            let answer = match begun {
                Ok(mut load)
                    if !tried_together && index + 1 < members.len() && load.can_group() =>
                {
                    tried_together = true;
                    load.together(&mut members[index..]);
                    match members[index].answer.is_some() {
                        true => continue,
                        false => load.begin_again().and_then(|()| members[index].alone(load)),
                    }
                }
                Ok(load) => members[index].alone(load),
                Err(error) => {
                    for member in &mut members[index..] {
                        member.answer.get_or_insert(Err(error.clone()));
                    }
                    break;
                }
            };
            members[index].answer = Some(answer);
        }
        let answers = members.into_iter().filter_map(|member| member.answer);
        answers
            .map(|answer| answer.map_err(|error| options.secrets.hide(error)))
            .collect()
    }
}

impl Member {
    fn open(&mut self, load: &Load, budget: Budget) -> Result<&mut Source> {
        if let Some(input) = self.input.take() {
            self.source = Some(Source::open(input, load.context(budget))?);
        }
        let source = self.source.as_mut();
        source.ok_or_else(|| Error::conflict("the input could not be opened"))
    }

    fn alone(&mut self, mut load: Load) -> Result<LoadReport> {
        load.options.load_id = self.id.clone();
        let source = self.open(&load, Budget::of(&load.options))?;
        load.run(source)
    }

    fn take_digest(&mut self, load: &Load) -> Result<()> {
        let has_id = self.id.is_some();
        let source = self.open(load, Budget::of(&load.options).on_one_thread())?;
        if has_id {
            self.digest = source.digest()?;
        }
        Ok(())
    }

    /// Reads the input into memory, unless it has to be loaded alone.
    fn read(&mut self, load: &Load, room: &AtomicIsize) -> Result<()> {
        let Some(source) = self.source.as_mut().filter(|source| source.is_repeatable()) else {
            return Ok(());
        };
        load.prepare(source)?;
        while let Some((blueprint, plan)) = load.design_for(source)? {
            let rejects = Rejects::new(&load.options);
            let gather = Gather {
                steps: Steps {
                    plan: &plan,
                    blueprint: &blueprint,
                    time: load.intent.time,
                    rejects: &rejects,
                },
                batches: Mutex::default(),
                room,
            };
            let scanned = source.scan(&gather);
            if scanned.is_err() && room.load(Relaxed) < 0 {
                break;
            }
            if scanned? == Scan::Complete {
                let rows = Rows {
                    batches: gather
                        .batches
                        .into_inner()
                        .unwrap_or_else(PoisonError::into_inner),
                    warnings: [source.warnings(), plan.warnings].concat(),
                    blueprint,
                };
                self.rows = Some(rows).filter(|rows| rows.count() > 0);
                break;
            }
        }
        Ok(())
    }
}

/// Runs `step` on all threads for the members that have no answer. Its error is a member's answer.
fn for_each(
    members: &mut [Member],
    threads: usize,
    step: impl Fn(&mut Member) -> Result<()> + Sync,
) {
    let open: Vec<_> = members
        .iter_mut()
        .filter(|m| m.answer.is_none())
        .map(Mutex::new)
        .collect();
    let run = |member: &Mutex<&mut Member>| {
        let mut member = member.lock().unwrap_or_else(PoisonError::into_inner);
        member.answer = step(&mut member).err().map(Err);
        Ok(())
    };
    each(&open, threads, run).ok();
}

impl Load {
    fn can_group(&self) -> bool {
        self.intent.strategy == Strategy::Append
            && self.settled().is_some()
            && self.foreign.is_none()
            && self.options.rejects.is_none()
            && !self.options.dry_run
    }

    /// Answers as many of the members as can share one commit.
    fn together(&mut self, members: &mut [Member]) {
        let threads = Budget::of(&self.options).threads;
        for_each(members, threads, |member| member.take_digest(self));
        for member in members.iter_mut().filter(|member| member.answer.is_none()) {
            member.answer = self
                .already_loaded(member.id.clone(), member.digest.as_deref())
                .transpose();
        }
        let room = AtomicIsize::new(Budget::of(&self.options).for_writer() as isize / 2);
        for_each(members, threads, |member| member.read(self, &room));

        let (mut shared, mut ids) = (None::<Blueprint>, HashSet::new());
        let mut joined: Vec<(&mut Member, Rows)> = Vec::new();
        for member in members {
            let Some(rows) = member.rows.take() else {
                continue;
            };
            let blueprint = shared.get_or_insert_with(|| rows.blueprint.clone());
            let is_new = member.id.clone().is_none_or(|id| ids.insert(id));
            let both = rows
                .blueprint
                .joined(&blueprint.columns, &blueprint.field_keys);
            if let (true, Ok(both)) = (is_new, both) {
                (blueprint.columns, blueprint.field_keys) = both;
                joined.push((member, rows));
            }
        }
        let Some(blueprint) = shared else { return };
        let report = match self.commit_group(blueprint, &joined) {
            Ok(Ending::Committed(report)) => Ok(report),
            Err(error) if error.kind() == ErrorKind::OutcomeUnknown => Err(error),
            // Alone, each finds out whether it was the cause.
            _ => return self.dataset.discard(&self.intent.attempt),
        };
        for (member, rows) in joined {
            member.answer = Some(report.clone().map(|mut report| {
                report.rows = rows.count();
                report
                    .notes
                    .splice(..0, member.source.iter().flat_map(Source::notes));
                report.warnings.splice(..0, rows.warnings);
                report
            }));
        }
    }

    fn commit_group(
        &mut self,
        mut blueprint: Blueprint,
        joined: &[(&mut Member, Rows)],
    ) -> Result<Ending> {
        let Blueprint {
            columns,
            layout,
            settings,
            ..
        } = &blueprint;
        blueprint.file_columns = file_columns(
            columns,
            &layout.value_fields(),
            settings.keep_partition_columns,
            &self.options.hooks,
        )?;
        let budget = Budget::of(&self.options);
        let stage = Stage::new(
            &blueprint,
            Strategy::Append,
            &self.folders(String::new())?,
            budget,
            &self.options.monitor,
        )?;
        let mut part = stage.part(0)?;
        for (_, rows) in joined {
            for batch in &rows.batches {
                match rows.blueprint.columns == blueprint.columns {
                    true => part.write(batch)?,
                    false => part.write(&fit(batch, &blueprint.columns)?)?,
                }
            }
        }
        part.finish()?;
        let (files, warnings) = stage.finish()?;
        let receipt = |(member, rows): &(&mut Member, Rows)| {
            Some(Receipt {
                id: member.id.clone()?,
                reuse: 0,
                digest: member.digest.clone(),
                rows: rows.count(),
            })
        };
        let receipts: Vec<Receipt> = joined.iter().filter_map(receipt).collect();
        let mut ending = self.commit(Some(&blueprint), &files, &receipts)?;
        if let Ending::Committed(report) = &mut ending {
            report.warnings.splice(..0, warnings);
        }
        Ok(ending)
    }
}

/// Keeps the batches of a scan on one thread.
struct Gather<'a> {
    steps: Steps<'a>,
    batches: Mutex<Vec<RecordBatch>>,
    /// The bytes that the group may still hold. A small input can decode to a huge one.
    room: &'a AtomicIsize,
}

impl Sink for Gather<'_> {
    fn part(&self, _: u64) -> Result<Box<dyn PartSink + '_>> {
        Ok(Box::new(GatherPart(self, Vec::new())))
    }
}

struct GatherPart<'a>(&'a Gather<'a>, Vec<Reject>);

impl PartSink for GatherPart<'_> {
    fn write(&mut self, batch: RecordBatch, origin: &dyn Origin) -> Result<()> {
        let batch = self.0.steps.apply(&batch, origin, &mut self.1)?;
        let bytes = batch.get_array_memory_size() as isize;
        if self.0.room.fetch_sub(bytes, Relaxed) < bytes {
            return Err(Error::data("the group is full"));
        }
        self.0
            .batches
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .push(batch);
        Ok(())
    }

    fn reject(&mut self, fault: Fault, raw: &str, malformed: bool) -> Result<()> {
        self.0
            .steps
            .rejects
            .take_or_refuse(fault, raw, malformed, &mut self.1)
    }

    fn finish(mut self: Box<Self>) -> Result<()> {
        self.0.steps.rejects.refuse_held(&mut self.1)
    }
}
