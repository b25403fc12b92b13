//! Partition specs, the keys of a batch, and Hive's path escaping. No I/O.

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};

use crate::error::Result;
use crate::schema::Column;

/// How appended rows are split into folders.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Partitioning {
    /// By the load time. This adds the three `load_timestamp` columns.
    LoadTime,
    /// Not at all.
    None,
    /// By a field, or a spec such as `customer_id/event_date:year/event_date:month`.
    By(String),
}

/// The parts that a load time or a lone date field is split into.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum PartitionFormat {
    /// `year`
    Year,
    /// `year/month`
    Month,
    /// `year/month/day`
    #[default]
    Day,
    /// `year/month/day/hour`
    Hour,
}

/// One partition's values as they read in a path, unescaped, in key order.
pub(crate) type Values = Vec<Option<String>>;

/// A dataset's partitioning, fixed by its first load and stored in the commit log.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Layout {
    pub keys: Vec<Key>,
}

/// One level of folders.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Key {
    pub name: String,
    /// The record column that it comes from, or `None` for the load time.
    pub field: Option<String>,
    /// `None` for the field's own value.
    pub part: Option<DatePart>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum DatePart {
    Year,
    Month,
    Day,
    Hour,
    Minute,
    Second,
}

impl Layout {
    /// Fixes the layout for a first load with these record columns.
    pub(crate) fn resolve(
        spec: &Partitioning,
        format: PartitionFormat,
        columns: &[Column],
    ) -> Result<Self> {
        todo!()
    }

    /// Whether a later load's options mean this layout. `None` was not given.
    pub(crate) fn agrees(
        &self,
        spec: Option<&Partitioning>,
        format: Option<PartitionFormat>,
        columns: &[Column],
    ) -> bool {
        todo!()
    }

    /// The layout as `--partition-by` would give it, or `load time (year/month/day)`, or `none`.
    pub(crate) fn describe(&self) -> String {
        todo!()
    }

    pub(crate) fn by_load_time(&self) -> bool {
        self.keys.iter().any(|key| key.field.is_none())
    }

    /// The record columns that are themselves partition keys.
    pub(crate) fn value_fields(&self) -> Vec<String> {
        self.keys
            .iter()
            .filter(|key| key.part.is_none())
            .filter_map(|key| key.field.clone())
            .collect()
    }

    /// The table's partition keys: date parts are `string`, and a value key has its column's type.
    pub(crate) fn key_columns(&self, columns: &[Column]) -> Vec<Column> {
        todo!()
    }

    /// The one partition of a load at `time`, if the layout is by load time or has no keys.
    pub(crate) fn constant(&self, time: DateTime<Utc>) -> Option<Values> {
        todo!()
    }

    /// The first instant after a date partition, or `None` if it is null or the keys hold no year.
    pub(crate) fn end_of(&self, values: &Values) -> Option<DateTime<Utc>> {
        todo!()
    }
}

/// `a=1/b=x%2Fy`, with no slash at either end; empty for no keys.
pub(crate) fn path<'a>(
    keys: impl IntoIterator<Item = &'a str>,
    values: &[Option<String>],
) -> String {
    todo!()
}

/// The keys and values of a folder path such as `a=1/b=x%2Fy`, or `None` if it is no such path.
pub(crate) fn parse_path(path: &str) -> Option<Vec<(String, Option<String>)>> {
    todo!()
}

/// For a lone `--partition-by` field of text: whether a value is a date or a time. The load refuses a
/// column that mixes the two kinds.
pub(crate) fn looks_like_date(text: &str) -> bool {
    todo!()
}
