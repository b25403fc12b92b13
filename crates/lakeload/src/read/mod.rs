//! Finds a table's files, prunes them, and scans them.

mod locate;

use chrono::{DateTime, Utc};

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
}

/// A stream of record batches.
pub struct Rows {}
