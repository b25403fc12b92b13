//! From a table's name and a point in time to its definition and files.

use chrono::{DateTime, Utc};

use crate::catalog::TableDef;
use crate::error::Result;
use crate::lake::Lake;
use crate::partition::Values;
use crate::storage::Location;

/// Which state of a table to read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum When {
    Now,
    AsOf(DateTime<Utc>),
    Commit(u64),
}

/// A data file that the log knows.
#[derive(Clone, Debug)]
pub(crate) struct LoggedFile {
    pub partition: Values,
    /// Where the file may be, to be tried in order, and once more if it is nowhere: a committed file
    /// can still be staged, and can move while it is read. The first is the one to show.
    pub places: Vec<Location>,
    pub rows: u64,
    pub bytes: u64,
}

/// A table as it was at one moment.
#[derive(Clone, Debug)]
pub(crate) struct Located {
    pub table: TableDef,
    /// The files in load order, or `None` for a table that others made: its partitions come from
    /// the catalog, and its files from listing them.
    pub files: Option<Vec<LoggedFile>>,
}

/// Finds `table`. One that lakeload cannot read is refused by name.
pub(crate) fn locate(lake: &Lake, table: &str, when: When) -> Result<Located> {
    todo!()
}
