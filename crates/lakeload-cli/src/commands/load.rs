//! `lakeload load`

use std::time::{Duration, Instant};

use clap::{Args, ValueHint};
use lakeload::{Input, Lake, LoadOptions, LoadReport, Outcome};

use super::load_flags::LoadFlags;
use crate::definitions::Config;
use crate::failure::{Failure, Result};
use crate::progress;
use crate::reply::{Reply, counted};
use crate::stdin::Piped;

/// A summary lists at most this many schema changes; `history` has the rest.
const LISTED_CHANGES: usize = 20;

#[derive(Debug, Args)]
pub(crate) struct Load {
    /// Files, folders, globs, s3:// objects, a database URL, or - for standard input
    #[arg(value_name = "INPUT", required = true, value_hint = ValueHint::AnyPath)]
    inputs: Vec<String>,
    #[command(flatten)]
    config: Config,
    #[command(flatten)]
    flags: LoadFlags,
}

impl Load {
    pub(crate) fn run(&self, lake: &Lake) -> Result<Reply> {
        let options = self.options()?;
        let started = Instant::now();
        let report = progress::watch(&options.monitor, || {
            lake.load(self.input(&options), &options)
        })??;
        Ok(summary(&report, &options, started.elapsed()))
    }

    fn input(&self, options: &LoadOptions) -> Input {
        // Without a dataset, the library refuses `-` before it reads anything.
        let piped = (self.inputs == ["-"] && options.into.is_some()).then(Piped::open);
        match piped.flatten() {
            Some(piped) => Input::reader("standard input", piped),
            None => Input::paths(&self.inputs),
        }
    }

    /// The definition's options, with the flags over them.
    fn options(&self) -> Result<LoadOptions> {
        let at = self.flags.0.iter().find(|(name, _)| *name == "at");
        let at = at.and_then(|(_, time)| lakeload::parse_time(time).ok());
        let mut options = match self.config.open(at)? {
            Some(definition) if definition.is_read_only() => {
                return Err(Failure::usage(format!(
                    "the definition of {} is read-only: use it with `lakeload read --config`",
                    definition.dataset()
                )));
            }
            Some(definition) => definition.options(),
            None => LoadOptions::default(),
        };
        for (name, value) in &self.flags.0 {
            options.set(name, value)?;
        }
        Ok(options)
    }
}

fn summary(report: &LoadReport, options: &LoadOptions, took: Duration) -> Reply {
    let mut reply = Reply::new(report).warnings(&report.warnings);
    reply.line(headline(report, took));
    if let [first, rest @ ..] = &report.files[..] {
        reply.detail(
            "files",
            match (rest.len(), report.partitions) {
                (0, _) => first.clone(),
                (_, 0) => counted(report.files.len() as u64, "file"),
                (_, partitions) => format!(
                    "{} in {}",
                    counted(report.files.len() as u64, "file"),
                    counted(partitions, "partition")
                ),
            },
        );
    } else if report.outcome == Outcome::DryRun && report.partitions > 0 {
        reply.detail(
            "files",
            format!("in {}", counted(report.partitions, "partition")),
        );
    }
    if !report.tables.is_empty() {
        reply.detail("tables", report.tables.join(", "));
    }
    if let Some(file) = options
        .rejects
        .as_ref()
        .filter(|_| report.rejected_rows > 0)
    {
        let place = if options.dry_run {
            String::new()
        } else {
            format!(", in {}", file.display())
        };
        reply.detail("rejected", counted(report.rejected_rows, "record") + &place);
    }
    if report.outcome == Outcome::DryRun {
        for column in &report.columns {
            reply.detail("column", format!("{} {}", column.name, column.column_type));
        }
    }
    for change in report.schema_changes.iter().take(LISTED_CHANGES) {
        reply.detail("schema", change);
    }
    if report.schema_changes.len() > LISTED_CHANGES {
        reply.detail(
            "schema",
            format!("and {} more", report.schema_changes.len() - LISTED_CHANGES),
        );
    }
    for note in &report.notes {
        reply.detail("note", note);
    }
    reply.change(&report.dataset, report.outcome == Outcome::Pending)
}

fn headline(report: &LoadReport, took: Duration) -> String {
    let (rows, dataset) = (counted(report.rows, "row"), &report.dataset);
    let commit = report
        .commit
        .map(|commit| format!(" as commit {commit}"))
        .unwrap_or_default();
    match report.outcome {
        Outcome::AlreadyLoaded => format!("Already loaded into {dataset}{commit}; nothing changed"),
        Outcome::NothingToLoad => format!("Nothing to load into {dataset}: the input has no rows"),
        Outcome::DryRun => format!("Would load {rows} into {dataset}; nothing was written"),
        _ => format!(
            "Loaded {rows} into {dataset}{commit} in {:.2} s",
            took.as_secs_f64()
        ),
    }
}
