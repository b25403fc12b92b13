//! A load's options, the two definition file formats, and macros.

mod options;

use std::time::Duration;

use chrono::{DateTime, Utc};

use crate::error::Result;
pub use options::{LoadOptions, MaxRejects, Strategy};

/// A LakeQL endpoint definition or a CDAP SnapshotParquet plugin.
#[derive(Clone, Debug)]
pub struct Definition {}

impl Definition {
    /// Reads a definition's JSON. `args` fill its macros, and `at` is the load time, if one is set.
    pub fn parse(text: &str, args: &[(String, String)], at: Option<DateTime<Utc>>) -> Result<Self> {
        todo!()
    }

    /// The dataset, as `database.name`.
    pub fn dataset(&self) -> &str {
        todo!()
    }

    /// The table that reading the definition gives.
    pub fn table(&self) -> String {
        todo!()
    }

    /// Whether it can only be read: `"mutation": false`, or a CDAP source.
    pub fn is_read_only(&self) -> bool {
        todo!()
    }

    /// The options of a load by this definition.
    pub fn options(&self) -> LoadOptions {
        todo!()
    }

    /// Unknown keys, each with the nearest known one.
    pub fn warnings(&self) -> &[String] {
        todo!()
    }
}

/// Parses a time as `--at` takes it: RFC 3339, or a date.
pub fn parse_time(text: &str) -> Result<DateTime<Utc>> {
    todo!()
}

/// Parses a span as `--retain` takes it: a number and `s`, `m`, `h` or `d`.
pub fn parse_span(text: &str) -> Result<Duration> {
    todo!()
}

/// Parses a size as `--memory-limit` takes it, such as `512MiB`.
pub fn parse_size(text: &str) -> Result<u64> {
    todo!()
}
