//! Names, Hive types, evolution, alignment and validation. No I/O.

pub(crate) mod arrow;
pub(crate) mod infer;
pub(crate) mod scalar;
mod types;

use arrow_array::{ArrayRef, RecordBatch};
use serde::{Deserialize, Serialize};

use crate::error::Result;
pub use types::{Column, ColumnType};
pub(crate) use types::{MAX_DEPTH, arrow_schema};

/// What a load does when the input's columns differ from the table's.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Evolve {
    /// Appends new columns and struct fields.
    #[default]
    Add,
    /// Refuses any missing or extra column.
    Strict,
    /// Leaves the table alone, and drops the extra columns with a warning.
    Ignore,
}

/// Declared types and rules. Its serialised form is stored in the commit log.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct DeclaredSchema {}

impl DeclaredSchema {
    /// What the dataset remembers after a load with `given` (`--schema`) and `types` (`--type`).
    pub(crate) fn combine(
        remembered: Option<&Self>,
        given: Option<&Self>,
        types: &[(String, ColumnType)],
    ) -> Result<Option<Self>> {
        Ok(None)
    }

    /// Follows an `alter --type`.
    pub(crate) fn retype(&mut self, column: &str, to: &ColumnType) {}
}

/// A user's own implementations of the schema steps.
#[derive(Clone, Debug, Default)]
pub(crate) struct Hooks {}

/// Cleans one column, struct field or table name. The result may be empty.
pub(crate) fn clean_name(header: &str) -> String {
    todo!()
}

/// Cleans a row of headers, or an object's keys: `column_N` for empty ones, `_2` on a collision.
pub(crate) fn clean_names(headers: &[&str]) -> Vec<String> {
    todo!()
}

/// The type that a source should give a column.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Expect {
    /// Infer it.
    Infer,
    /// This type if every value fits it, else infer.
    Prefer(ColumnType),
    /// This type: a value that does not fit is a bad record. Struct fields that it lacks are inferred.
    Fixed(ColumnType),
}

/// The name and type that one header gets.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Resolved {
    pub name: String,
    /// The header, where it differs from the name.
    pub comment: Option<String>,
    pub expect: Expect,
}

/// What the table, the declared schema and `--rename` say about an input's headers.
#[derive(Clone, Debug, Default)]
pub(crate) struct Expectations {}

impl Expectations {
    /// Names the headers of one input, in order. The names are distinct.
    pub(crate) fn resolve(&self, headers: &[&str]) -> Vec<Resolved> {
        todo!()
    }
}

/// A column of the batches that a source gives.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct InputColumn {
    pub column: Column,
    /// No value was seen, so the type is only a default.
    pub all_null: bool,
}

/// Everything that decides a load's columns, apart from the input.
#[derive(Clone, Debug)]
pub(crate) struct Rules<'a> {
    /// The dataset's name, for the `alter --type` command in messages.
    pub dataset: &'a str,
    /// The record columns so far: partition fields included, `reserved` and derived keys left out.
    /// `None` on a first load.
    pub table: Option<&'a [Column]>,
    pub declared: Option<&'a DeclaredSchema>,
    /// The strategy is `full_load` or `snapshot`: old rows need not be read with the new columns.
    pub replaces: bool,
    /// Columns that the load adds itself. Input that has one is refused; declared ones are left out.
    pub reserved: &'a [&'a str],
    pub evolve: Evolve,
    pub renames: &'a [(String, String)],
    pub hooks: &'a Hooks,
}

impl Rules<'_> {
    pub(crate) fn expectations(&self) -> Expectations {
        todo!()
    }

    /// Evolves the table for `input`, or refuses the input.
    pub(crate) fn plan(&self, input: &[InputColumn]) -> Result<Plan> {
        todo!()
    }
}

/// How one load's batches become the table's.
#[derive(Debug)]
pub(crate) struct Plan {
    /// The record columns after this load.
    pub columns: Vec<Column>,
    pub warnings: Vec<String>,
}

/// A value that makes its row a bad record.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct BadValue {
    pub row: usize,
    pub field: String,
    /// Names the value and the type or rule, and the cure.
    pub reason: String,
}

impl Plan {
    /// Aligns and validates a batch. The result has `columns` and every row, the bad ones too,
    /// which are listed in row order.
    pub(crate) fn align(&self, batch: &RecordBatch) -> Result<(RecordBatch, Vec<BadValue>)> {
        todo!()
    }
}

/// The columns after both a concurrent commit's (`theirs`) and this load's. A type clash is a conflict.
pub(crate) fn merge(theirs: &[Column], ours: &[Column]) -> Result<Vec<Column>> {
    todo!()
}

/// One line for each difference, for `history` and the summary.
pub(crate) fn changes(before: &[Column], after: &[Column]) -> Vec<String> {
    todo!()
}

/// The indexes of the `columns` that go into partitioned files.
pub(crate) fn file_columns(
    columns: &[Column],
    partition_fields: &[String],
    keep_partition_columns: bool,
    hooks: &Hooks,
) -> Result<Vec<usize>> {
    todo!()
}

/// Converts an array in a [`ColumnType`]'s Arrow form to `to`, matching struct fields by name.
/// A value that would change becomes null and is listed under `field`.
pub(crate) fn convert(
    array: &ArrayRef,
    to: &ColumnType,
    field: &str,
) -> Result<(ArrayRef, Vec<BadValue>)> {
    todo!()
}
