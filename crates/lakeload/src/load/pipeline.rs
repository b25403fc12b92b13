//! Takes a source's batches through alignment and validation to the writers.

use arrow_array::{BooleanArray, RecordBatch};
use arrow_select::filter::filter_record_batch;
use chrono::{DateTime, Utc};

use super::Load;
use super::blueprint::Blueprint;
use super::dates::DateWatch;
use super::rejects::{Reject, Rejects, refusal};
use super::stage::{Budget, Files, Folders, Part, Stage};
use crate::error::{Error, ErrorKind, Fault, Result};
use crate::schema::Plan;
use crate::source::{Origin, PartSink, Scan, Sink, Source};
use crate::storage::Location;

/// More than every reason for another pass put together.
const MAX_PASSES: usize = 8;

/// What a load has staged.
#[derive(Default)]
pub(super) struct Written {
    /// `None` if the input had not even columns.
    pub blueprint: Option<Blueprint>,
    pub files: Files,
    pub rejected: u64,
    pub warnings: Vec<String>,
}

/// The steps that every batch goes through.
pub(super) struct Steps<'a> {
    pub plan: &'a Plan,
    pub blueprint: &'a Blueprint,
    pub time: DateTime<Utc>,
    pub rejects: &'a Rejects,
}

impl Steps<'_> {
    /// The good rows, with the table's columns. The others go to `bad`, or fail the load.
    pub(super) fn apply(
        &self,
        batch: &RecordBatch,
        origin: &dyn Origin,
        bad: &mut Vec<Reject>,
    ) -> Result<RecordBatch> {
        let (aligned, mut values) = self.plan.align(batch)?;
        values.extend(
            self.blueprint
                .layout
                .bad_values(&self.plan.columns, &aligned),
        );
        if values.is_empty() {
            self.rejects.refuse_held(bad)?;
            return self.blueprint.stamp(aligned, self.time);
        }
        values.sort_by_key(|value| value.row);
        let faults = values.iter().map(|value| Fault {
            field: Some(value.field.clone()),
            reason: value.reason.clone(),
            ..origin.place(value.row)
        });
        if !self.rejects.are_kept() {
            return Err(refusal(bad, faults, ErrorKind::Data));
        }
        let mut keep = vec![true; aligned.num_rows()];
        for (value, fault) in values.iter().zip(faults) {
            if std::mem::take(&mut keep[value.row]) {
                self.rejects.take(fault, origin.raw(value.row), bad)?;
            }
        }
        let good = filter_record_batch(&aligned, &BooleanArray::from(keep)).map_err(|error| {
            Error::wrap(ErrorKind::Data, "cannot leave out the bad records", error)
        })?;
        self.blueprint.stamp(good, self.time)
    }
}

pub(super) struct Pipeline<'a> {
    pub steps: Steps<'a>,
    pub stage: &'a Stage,
    pub watch: Option<&'a DateWatch>,
}

impl Sink for Pipeline<'_> {
    fn part(&self, index: u64) -> Result<Box<dyn PartSink + '_>> {
        Ok(Box::new(PipelinePart {
            pipeline: self,
            index,
            out: self.stage.part(index)?,
            bad: Vec::new(),
        }))
    }
}

struct PipelinePart<'a> {
    pipeline: &'a Pipeline<'a>,
    index: u64,
    out: Part<'a>,
    bad: Vec<Reject>,
}

impl PartSink for PipelinePart<'_> {
    fn write(&mut self, batch: RecordBatch, origin: &dyn Origin) -> Result<()> {
        self.pipeline
            .watch
            .map_or(Ok(()), |watch| watch.stop_at_date(&batch))?;
        let good = self.pipeline.steps.apply(&batch, origin, &mut self.bad)?;
        self.pipeline
            .steps
            .rejects
            .spill_if_large(self.index, &mut self.bad)?;
        self.out.write(&good)
    }

    fn reject(&mut self, fault: Fault, raw: &str, malformed: bool) -> Result<()> {
        self.pipeline
            .steps
            .rejects
            .take_or_refuse(fault, raw, malformed, &mut self.bad)
    }

    fn finish(mut self: Box<Self>) -> Result<()> {
        self.pipeline
            .steps
            .rejects
            .spill(self.index, &mut self.bad)?;
        self.out.finish()
    }
}

impl Load {
    pub(super) fn folders(&self, prefix: String) -> Result<Folders> {
        let base = match self.options.dry_run {
            true => Location::nowhere(),
            false => self.dataset.log.base.clone(),
        };
        Ok(Folders {
            whole: base.join(&self.intent.attempt.version())?,
            split: base.join(&self.intent.attempt.staging())?,
            prefix,
        })
    }

    /// Reads the source into staged files, again if a guess at a type proves wrong.
    pub(super) fn write(&self, source: &mut Source) -> Result<Written> {
        self.prepare(source)?;
        let mut may_mix_dates = source.is_repeatable();
        for pass in 0..MAX_PASSES {
            let Some((blueprint, plan)) = self.design_for(source)? else {
                // The sample may have held nothing but bad records.
                match source.is_repeatable() && source.settle()? {
                    true => continue,
                    false => return self.write_nothing(source),
                }
            };
            if pass > 0 && !self.options.dry_run {
                self.dataset.discard(&self.intent.attempt);
            }
            // Each pass has its own names, in case that failed.
            let folders = self.folders(if pass == 0 {
                String::new()
            } else {
                format!("{pass}-")
            })?;
            let stage = Stage::new(
                &blueprint,
                self.intent.strategy,
                &folders,
                Budget::of(&self.options),
                &self.options.monitor,
            )?;
            let rejects = Rejects::new(&self.options);
            let watch = DateWatch::of(self, &blueprint).filter(|_| may_mix_dates);
            let scanned = source.scan(&Pipeline {
                steps: Steps {
                    plan: &plan,
                    blueprint: &blueprint,
                    time: self.intent.time,
                    rejects: &rejects,
                },
                stage: &stage,
                watch: watch.as_ref(),
            });
            if let Some(watch) = watch.filter(DateWatch::saw_date) {
                may_mix_dates = watch.refuse_mix(source)? == Scan::Widened;
            } else if scanned.or_else(|error| rejects.save_if_too_many().and(Err(error)))?
                == Scan::Complete
            {
                // A column that was all null in the sample may have had values after all.
                let same = |(last, _): &(Blueprint, Plan)| last.columns == blueprint.columns;
                let Some((_, Plan { mut warnings, .. })) =
                    self.design(source.columns())?.filter(same)
                else {
                    continue;
                };
                let (files, more) = stage.finish()?;
                warnings.extend(more);
                return Ok(Written {
                    rejected: rejects.finish(files.rows(), &mut warnings)?,
                    blueprint: Some(blueprint),
                    files,
                    warnings,
                });
            }
        }
        Err(Error::input(
            "the input kept changing while it was read; load it again",
        ))
    }

    /// An input without columns may still have bad records, which are never skipped silently.
    fn write_nothing(&self, source: &mut Source) -> Result<Written> {
        let (rejects, mut written) = (Rejects::new(&self.options), Written::default());
        source.scan(&super::rejects::OnlyRejects(&rejects))?;
        written.rejected = rejects.finish(0, &mut written.warnings)?;
        Ok(written)
    }
}
