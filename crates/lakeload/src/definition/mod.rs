//! A load's options, the two definition file formats, and macros.

mod options;
mod settings;
mod values;

use chrono::{DateTime, Utc};

use crate::error::Result;
pub use options::{LoadOptions, MaxRejects, Strategy};
pub use values::{parse_size, parse_span, parse_time};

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
