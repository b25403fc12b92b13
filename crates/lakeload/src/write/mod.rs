//! Routing, spilling and Parquet encoding: batches in, staged files out.

use std::collections::BTreeMap;

use arrow_array::RecordBatch;
use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};

use crate::error::Result;
use crate::monitor::Monitor;
use crate::partition::{Layout, Values};
use crate::schema::Column;
use crate::storage::Location;

/// The Parquet codec.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Compression {
    /// No compression.
    None,
    /// Snappy.
    #[default]
    Snappy,
    /// gzip.
    Gzip,
    /// Zstandard.
    Zstd,
    /// LZO, which Trino reads and few other engines do.
    Lzo,
}

/// How batches are split into files.
#[derive(Clone, Debug)]
pub(crate) enum Split {
    /// Exactly one file, even for no rows, in input order.
    OneFile,
    /// Files of about `roll_at` bytes in input order; none for no rows.
    Rolling,
    /// Files for each partition of a layout by fields, rolling likewise.
    Partitioned(Layout),
}

/// What to write, and where.
#[derive(Clone, Debug)]
pub(crate) struct WriteSpec {
    /// The columns of the batches.
    pub columns: Vec<Column>,
    /// The indexes of those that go into the files.
    pub file_columns: Vec<usize>,
    pub split: Split,
    pub roll_at: u64,
    pub compression: Compression,
    /// `--property`: three set the writer, and the rest go into the footers.
    pub properties: BTreeMap<String, String>,
    /// Files are written here as `<prefix>-<n>`, with no suffix.
    pub folder: Location,
    pub prefix: String,
    /// With 1, all storage calls are made on the calling thread, in a repeatable order.
    pub threads: usize,
    /// Bytes that the writer may hold, over all threads.
    pub memory: usize,
    pub max_partitions: usize,
    pub monitor: Monitor,
}

/// A finished, durable file in [`WriteSpec::folder`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct StagedFile {
    pub name: String,
    /// Empty unless the split is by partition.
    pub partition: Values,
    pub rows: u64,
    pub bytes: u64,
}

/// Writes one load's files. Dropping it abandons unfinished uploads; the caller clears the folder.
pub(crate) struct TableWriter {}

impl TableWriter {
    pub(crate) fn new(spec: WriteSpec) -> Result<Self> {
        todo!()
    }

    /// Starts a part, from any thread. Indexes count from 0 with no gap. A part that is dropped
    /// unfinished fails the writer, so that no other part waits for it.
    pub(crate) fn part(&self, index: u64) -> Result<PartWriter<'_>> {
        todo!()
    }

    /// Finishes every file. Returns them sorted by partition, and warnings.
    pub(crate) fn finish(self) -> Result<(Vec<StagedFile>, Vec<String>)> {
        todo!()
    }
}

pub(crate) struct PartWriter<'a>(&'a TableWriter);

impl PartWriter<'_> {
    pub(crate) fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        todo!()
    }

    pub(crate) fn finish(self) -> Result<()> {
        todo!()
    }
}

/// Joins files of one schema into `target` without decoding them. Returns its rows and bytes.
pub(crate) fn join_files(files: &[(Location, u64)], target: &Location) -> Result<(u64, u64)> {
    todo!()
}

/// Refuses a wrong value of a property that sets the writer.
pub(crate) fn check_properties(properties: &BTreeMap<String, String>) -> Result<()> {
    todo!()
}

/// What a published file's name may be made from.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct FileContext<'a> {
    /// A random id, different for every file.
    pub uuid: &'a str,
    /// The load time.
    pub time: DateTime<Utc>,
    /// The load id, if there is one.
    pub load_id: Option<&'a str>,
    /// The file's number within the load, from 0.
    pub n: usize,
}

/// Names published files.
pub trait FileNaming: Send + Sync {
    /// The file's name. `.parquet` is added if it is missing.
    fn name(&self, file: &FileContext<'_>) -> String;
}

/// A checked `--file-name` template.
#[derive(Clone, Debug)]
pub(crate) struct Template(String);

impl Template {
    pub(crate) fn parse(text: &str) -> Result<Self> {
        todo!()
    }
}

impl FileNaming for Template {
    fn name(&self, file: &FileContext<'_>) -> String {
        todo!()
    }
}

/// The name from `naming`, made safe: one visible path segment that ends in `.parquet`. Unless it
/// holds the uuid, part of the uuid is added when `unique` is set.
pub(crate) fn file_name(
    naming: &dyn FileNaming,
    file: &FileContext<'_>,
    unique: bool,
) -> Result<String> {
    todo!()
}
