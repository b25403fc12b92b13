//! A load, from its input to its commit.

use serde::Serialize;

use crate::definition::LoadOptions;
use crate::error::Result;
use crate::lake::Lake;
use crate::schema::Column;
use crate::source::Input;

/// How a load ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Outcome {
    /// Committed and published.
    Committed,
    /// The load id was committed before, and nothing changed.
    AlreadyLoaded,
    /// An append had no rows, and nothing changed.
    NothingToLoad,
    /// Committed, but publishing or the catalog is pending. The next load or `repair` finishes it.
    Pending,
    /// A dry run: the report says what would have been committed.
    DryRun,
}

/// What a load did. It serialises as the document of `load --json`.
#[must_use = "the outcome may be pending"]
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct LoadReport {
    /// How it ended.
    pub outcome: Outcome,
    /// The dataset, as `database.name`.
    pub dataset: String,
    /// The commit that holds the rows.
    pub commit: Option<u64>,
    /// Rows written.
    pub rows: u64,
    /// Records sent to the rejects file.
    pub rejected_rows: u64,
    /// The URLs of the published files.
    pub files: Vec<String>,
    /// How many partitions got rows.
    pub partitions: u64,
    /// The dataset's tables.
    pub tables: Vec<String>,
    /// The dataset's columns after the load.
    pub columns: Vec<Column>,
    /// How the columns changed.
    pub schema_changes: Vec<String>,
    /// What was guessed, skipped or cleared.
    pub notes: Vec<String>,
    /// What the user should check.
    pub warnings: Vec<String>,
}

impl Lake {
    /// Loads `input` as one commit, or leaves no trace.
    pub fn load(&self, input: Input, options: &LoadOptions) -> Result<LoadReport> {
        todo!()
    }

    /// Appends several small inputs, each with its own load id, as one commit that shares its files.
    ///
    /// Each input gets its own answer, and a bad one does not fail the others. The rows are held in
    /// memory. Under any strategy but `append`, each is its own load, in order.
    pub fn load_group(
        &self,
        inputs: Vec<(Input, Option<String>)>,
        options: &LoadOptions,
    ) -> Vec<Result<LoadReport>> {
        todo!()
    }
}
