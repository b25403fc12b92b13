//! Upkeep: each change is a commit through the same log and reconcile as a load.

use std::time::Duration;

use chrono::{DateTime, Utc};
use serde::Serialize;

use crate::definition::Strategy;
use crate::error::Result;
use crate::lake::Lake;
use crate::monitor::Monitor;
use crate::partition::Partitioning;
use crate::schema::ColumnType;

/// What an upkeep command did, or with `dry_run` would do.
#[must_use = "publishing may be pending"]
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct UpkeepReport {
    /// The dataset, as `database.name`.
    pub dataset: String,
    /// The last commit that it made, if any.
    pub commit: Option<u64>,
    /// It is committed, but publishing or the catalog is pending. `repair` finishes it.
    pub pending: bool,
    /// Nothing was changed.
    pub dry_run: bool,
    /// The URLs of the files added.
    pub added: Vec<String>,
    /// The URLs of the files removed.
    pub removed: Vec<String>,
    /// The tables concerned.
    pub tables: Vec<String>,
    /// What else was done or left.
    pub notes: Vec<String>,
    /// What the user should check.
    pub warnings: Vec<String>,
}

/// What `verify` found.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Verification {
    /// The dataset, as `database.name`.
    pub dataset: String,
    /// The commit that was checked.
    pub commit: u64,
    /// How many data files were checked.
    pub files: u64,
    /// Each difference between log, files, footers and catalog. None means that all is well.
    pub differences: Vec<String>,
}

/// The options of [`Lake::expire`].
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct ExpireOptions {
    /// Deletes snapshots and date partitions older than this. Defaults to the dataset's retention.
    pub older_than: Option<Duration>,
    /// The time that the span counts back from. Defaults to the clock, and is never later.
    pub at: Option<DateTime<Utc>>,
    /// How long superseded files, and those of unfinished loads, stay. Defaults to an hour.
    pub grace: Option<Duration>,
    /// Only reports.
    pub dry_run: bool,
}

/// The options of [`Lake::compact`].
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct CompactOptions {
    /// The size in bytes to merge up to. Defaults to 128 MiB.
    pub target_size: Option<u64>,
    /// A SQL condition on partition keys.
    pub filter: Option<String>,
    /// Only reports.
    pub dry_run: bool,
    /// Watches or stops the work.
    pub monitor: Monitor,
}

/// The options of [`Lake::restore`].
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct RestoreOptions {
    /// Only reports.
    pub dry_run: bool,
}

/// The options of [`Lake::alter`].
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct AlterOptions {
    /// Columns and their new types.
    pub types: Vec<(String, ColumnType)>,
    /// Only reports.
    pub dry_run: bool,
    /// Watches or stops the work.
    pub monitor: Monitor,
}

/// The options of [`Lake::adopt`].
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct AdoptOptions {
    /// The folder: a path under the lake, or a URL. Defaults to `<lake>/<database>/<name>`.
    pub base_path: Option<String>,
    /// The strategy. Defaults to the one that the layout shows.
    pub strategy: Option<Strategy>,
    /// What later loads are partitioned by. Defaults to what the folders' names show.
    pub partitioning: Option<Partitioning>,
    /// Only reports.
    pub dry_run: bool,
}

/// The options of [`Lake::drop_dataset`].
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct DropOptions {
    /// Also deletes the data files that the log knows.
    pub delete_data: bool,
    /// Only reports.
    pub dry_run: bool,
}

impl Lake {
    /// Compares a dataset's log, files, footers and catalog.
    pub fn verify(&self, dataset: &str) -> Result<Verification> {
        todo!()
    }
    /// Finishes pending work, and rebuilds tables and partitions from the log. `dataset` is a name,
    /// or the base path of a dataset that the catalog does not know.
    pub fn repair(&self, dataset: &str) -> Result<UpkeepReport> {
        todo!()
    }
    /// Applies retention, and clears superseded versions and what dead loads left behind.
    pub fn expire(&self, dataset: &str, options: &ExpireOptions) -> Result<UpkeepReport> {
        todo!()
    }
    /// Merges small files, a partition at a time.
    pub fn compact(&self, dataset: &str, options: &CompactOptions) -> Result<UpkeepReport> {
        todo!()
    }
    /// Brings back the state after `commit`, as a new commit.
    pub fn restore(
        &self,
        dataset: &str,
        commit: u64,
        options: &RestoreOptions,
    ) -> Result<UpkeepReport> {
        todo!()
    }
    /// Changes columns' types, rewriting files where readers need it.
    pub fn alter(&self, dataset: &str, options: &AlterOptions) -> Result<UpkeepReport> {
        todo!()
    }
    /// Takes over an existing folder without rewriting its data.
    pub fn adopt(&self, dataset: &str, options: &AdoptOptions) -> Result<UpkeepReport> {
        todo!()
    }
    /// Removes a dataset's tables, and with `delete_data` its files.
    pub fn drop_dataset(&self, dataset: &str, options: &DropOptions) -> Result<UpkeepReport> {
        todo!()
    }
}
