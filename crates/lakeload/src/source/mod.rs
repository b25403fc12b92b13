//! Inputs: bytes in, record batches out. Knows nothing of lakes.

mod avro;
mod batches;
mod blob;
mod chunks;
mod columns;
mod database;
mod excel;
mod ipc;
mod json;
mod output;
mod parquet;
mod postgres;
mod reader;
mod run;
mod sqlite;
mod text;
mod typed;

use std::io::Read;

use arrow_array::{RecordBatch, RecordBatchReader};
use bytes::Bytes;

use crate::error::{Fault, Result};
use crate::monitor::Monitor;
use crate::schema::{Expectations, InputColumn};
use crate::storage::Storage;

/// An input format.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Format {
    /// Delimited text.
    Csv,
    /// Tab-separated text.
    Tsv,
    /// An array, one object, or records under a key.
    Json,
    /// One JSON object a line.
    JsonLines,
    /// Parquet.
    Parquet,
    /// Arrow IPC, as a file or a stream.
    Arrow,
    /// An Avro container file.
    Avro,
    /// A workbook.
    Excel,
}

/// Overrides what would be detected in an input.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct InputOptions {
    /// The format.
    pub format: Option<Format>,
    /// The cell delimiter: one character, or `tab`.
    pub delimiter: Option<String>,
    /// The text encoding's label, such as `windows-1252`.
    pub encoding: Option<String>,
    /// The first row is data.
    pub no_header: bool,
    /// Lines above the header.
    pub skip_rows: Option<usize>,
    /// Cell texts that mean null in every column.
    pub null_values: Vec<String>,
    /// The spelling of dates, such as `%d/%m/%Y` or `dd/MM/yyyy`.
    pub date_format: Option<String>,
    /// Numbers are written as `1.234,5`.
    pub decimal_comma: bool,
    /// The zone of times that name none.
    pub timezone: Option<String>,
    /// The workbook's sheet.
    pub sheet: Option<String>,
    /// The JSON key that holds the records.
    pub records_at: Option<String>,
    /// The SQL to run on a database input.
    pub query: Option<String>,
    /// The table to copy from a database input.
    pub source_table: Option<String>,
}

/// What to load.
pub struct Input(Origins);

enum Origins {
    Paths(Vec<String>),
    Bytes(String, Bytes),
    Reader(String, Box<dyn Read + Send>),
    Batches(Box<dyn RecordBatchReader + Send>),
}

impl Input {
    /// A file, folder, glob, `s3://` URL, database URL, or `-` for standard input.
    pub fn path(path: impl Into<String>) -> Self {
        Self::paths([path])
    }

    /// Several of what [`path`](Self::path) takes, loaded together by column name.
    pub fn paths(paths: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self(Origins::Paths(paths.into_iter().map(Into::into).collect()))
    }

    /// A file's content. `name` appears in messages, and its suffix hints at the format.
    pub fn bytes(name: impl Into<String>, content: impl Into<Bytes>) -> Self {
        Self(Origins::Bytes(name.into(), content.into()))
    }

    /// A stream of a file's content. It is spooled to a temporary file, to be read again if a type widens.
    pub fn reader(name: impl Into<String>, reader: impl Read + Send + 'static) -> Self {
        Self(Origins::Reader(name.into(), Box::new(reader)))
    }

    /// Arrow record batches.
    pub fn batches(batches: impl RecordBatchReader + Send + 'static) -> Self {
        Self(Origins::Batches(Box::new(batches)))
    }

    /// The name of a lone file less its suffixes, or the `--source-table`: the default for `--into`.
    pub(crate) fn stem(&self, options: &InputOptions) -> Option<String> {
        todo!()
    }
}

/// What a source works with.
#[derive(Clone, Debug)]
pub(crate) struct Context {
    pub options: InputOptions,
    pub storage: Storage,
    pub threads: usize,
    /// Bytes that the source may hold, over all threads.
    pub memory: usize,
    pub monitor: Monitor,
}

/// Says where a batch's rows came from. Only called for bad rows, so it may be slow.
pub(crate) trait Origin {
    /// A fault with `source`, and `line` or `record` (both where known), filled in.
    fn place(&self, row: usize) -> Fault;
    /// The record's text, for the rejects file.
    fn raw(&self, row: usize) -> String;
}

/// Takes a scan's parts, from several threads at once.
pub(crate) trait Sink: Sync {
    /// Starts a part. Indexes count from 0 in input order with no gap, and are handed to threads in
    /// that order. A part is about one row group; it may be empty.
    fn part(&self, index: u64) -> Result<Box<dyn PartSink + '_>>;
}

/// Takes one part's rows, in order.
pub(crate) trait PartSink {
    /// Takes rows with exactly the schema of [`Source::columns`].
    fn write(&mut self, batch: RecordBatch, origin: &dyn Origin) -> Result<()>;
    /// Takes a record that could not become a row. `malformed` is set when its syntax is at fault
    /// rather than a value. An error ends the scan.
    fn reject(&mut self, fault: Fault, raw: &str, malformed: bool) -> Result<()>;
    /// Ends the part. It never waits for a later part.
    fn finish(self: Box<Self>) -> Result<()>;
}

/// How a scan ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Scan {
    /// The sink has had every record.
    Complete,
    /// A guess was wrong. The columns are now settled: drop what was written and scan again.
    Widened,
}

/// Opened inputs, which can be scanned again after [`Scan::Widened`].
pub(crate) struct Source {}

impl Source {
    /// Finds the inputs and spools streams.
    pub(crate) fn open(input: Input, context: Context) -> Result<Self> {
        todo!()
    }

    /// A digest of the inputs' bytes, or `None` for databases and batches.
    pub(crate) fn digest(&mut self) -> Result<Option<String>> {
        todo!()
    }

    /// Detects formats and guesses the columns from a sample. Comes before the calls below. It may
    /// be called again with other expectations unless the input is a stream of batches.
    pub(crate) fn prepare(&mut self, expectations: Expectations) -> Result<()> {
        todo!()
    }

    /// The columns as known so far. An input with no records may have none.
    pub(crate) fn columns(&self) -> &[InputColumn] {
        todo!()
    }

    /// Reads everything to make the columns final. Returns whether they changed.
    pub(crate) fn settle(&mut self) -> Result<bool> {
        todo!()
    }

    /// Reads every record into `sink`, on the calling thread alone when `threads` is 1.
    /// Of several errors, the one earliest in the input is returned.
    pub(crate) fn scan(&mut self, sink: &dyn Sink) -> Result<Scan> {
        todo!()
    }

    /// What was guessed or skipped, for the summary, after a complete scan.
    pub(crate) fn notes(&self) -> Vec<String> {
        todo!()
    }

    /// What the user should check, after a complete scan.
    pub(crate) fn warnings(&self) -> Vec<String> {
        todo!()
    }
}
