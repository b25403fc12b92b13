//! Finds a table's files, prunes them, and scans them.

mod locate;

use std::io::Write;

use arrow_array::{RecordBatch, RecordBatchReader};
use arrow_schema::{ArrowError, SchemaRef};
use chrono::{DateTime, Utc};
use serde::Serialize;

use crate::catalog::Dialect;
use crate::error::Result;
use crate::lake::Lake;
use crate::monitor::Monitor;
use crate::schema::Column;

/// What to read from a table.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct ReadOptions {
    /// The columns, in this order. Empty means all.
    pub columns: Vec<String>,
    /// A SQL condition.
    pub filter: Option<String>,
    /// The most rows.
    pub limit: Option<u64>,
    /// Leaves out repeated rows.
    pub distinct: bool,
    /// Reads the state as of this load time.
    pub as_of: Option<DateTime<Utc>>,
    /// Reads the state after this commit.
    pub commit: Option<u64>,
    /// Watches or stops the read.
    pub monitor: Monitor,
}

/// A stream of record batches.
pub struct Rows {}

#[allow(missing_docs)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OutputFormat {
    Csv,
    ExcelCsv,
    Json,
    JsonLines,
    Parquet,
    Arrow,
}

#[allow(missing_docs)]
#[derive(Clone, Debug, Serialize)]
pub struct TableInfo {
    pub table: String,
    pub location: String,
    pub columns: Vec<Column>,
    pub partition_keys: Vec<Column>,
    pub rows: Option<u64>,
    pub files: Option<u64>,
    pub bytes: Option<u64>,
    pub warnings: Vec<String>,
}

#[allow(missing_docs)]
#[derive(Clone, Debug, Serialize)]
pub struct PartitionInfo {
    pub partition: String,
    pub values: Vec<(String, Option<String>)>,
    pub location: String,
}

#[allow(missing_docs)]
#[derive(Clone, Debug, Serialize)]
pub struct PartitionFiles {
    pub partition: PartitionInfo,
    pub files: Vec<String>,
    pub bytes: u64,
    pub warning: Option<String>,
}

#[allow(missing_docs)]
impl Rows {
    pub fn next_batch(&mut self) -> Result<Option<RecordBatch>> {
        todo!()
    }
    pub fn count_rows(&mut self) -> Result<u64> {
        todo!()
    }
    pub fn write(&mut self, format: OutputFormat, out: impl Write + Send) -> Result<u64> {
        todo!()
    }
    pub fn warnings(&self) -> &[String] {
        todo!()
    }
}

impl Iterator for Rows {
    type Item = Result<RecordBatch, ArrowError>;
    fn next(&mut self) -> Option<Self::Item> {
        todo!()
    }
}

impl RecordBatchReader for Rows {
    fn schema(&self) -> SchemaRef {
        todo!()
    }
}

#[allow(missing_docs)]
impl Lake {
    pub fn read(&self, table: &str, options: &ReadOptions) -> Result<Rows> {
        todo!()
    }
    pub fn tables(&self) -> Result<Vec<TableInfo>> {
        todo!()
    }
    pub fn describe(&self, table: &str) -> Result<TableInfo> {
        todo!()
    }
    pub fn ddl(&self, table: &str, dialect: Dialect) -> Result<String> {
        todo!()
    }
    pub fn partitions(&self, table: &str, options: &ReadOptions) -> Result<Vec<PartitionInfo>> {
        todo!()
    }
    pub fn files(&self, table: &str, options: &ReadOptions) -> Result<Vec<PartitionFiles>> {
        todo!()
    }
}
