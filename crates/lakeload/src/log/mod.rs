//! The commit log.

use chrono::{DateTime, Utc};
use serde::Serialize;

use crate::error::Result;
use crate::lake::Lake;

/// One line of a dataset's history.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Commit {
    /// The commit's number, from 1.
    pub commit: u64,
    /// `load`, `expire`, `compact`, `restore`, `alter`, `adopt`, `abort` or `drop`.
    pub operation: String,
    /// The load time.
    pub time: DateTime<Utc>,
    /// The clock at the commit.
    pub committed_at: DateTime<Utc>,
    /// The load ids. Only a group of loads has several.
    pub load_ids: Vec<String>,
    /// Rows written.
    pub rows: u64,
    /// Files added.
    pub files: u64,
    /// Files removed.
    pub removed_files: u64,
    /// How the columns changed.
    pub schema_changes: Vec<String>,
}

impl Lake {
    /// A dataset's commits, oldest first: all of them, or the `last` so many.
    pub fn history(&self, dataset: &str, last: Option<usize>) -> Result<Vec<Commit>> {
        todo!()
    }
}
