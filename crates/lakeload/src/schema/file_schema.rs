//! Which of a table's columns go into its partitioned files.

use std::collections::HashSet;

use super::names::named;
use super::plan::Hooks;
use super::types::Column;
use crate::error::{Error, Result, quoted};

/// Chooses the columns of partitioned files. [`PartitionColumns`] has the built-in ways.
pub trait FileSchema: Send + Sync {
    /// The names of the `columns` to write; files keep the table's order.
    ///
    /// `partition_fields` are the columns whose values are also in the path. Any other column that
    /// is left out reads back as null.
    fn file_columns(&self, columns: &[Column], partition_fields: &[String]) -> Vec<String>;
}

/// What becomes of the columns whose values are in the path.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum PartitionColumns {
    /// They are only in the path.
    #[default]
    Omit,
    /// They are in the files too.
    Keep,
}

impl FileSchema for PartitionColumns {
    fn file_columns(&self, columns: &[Column], partition_fields: &[String]) -> Vec<String> {
        let names = columns.iter().map(|column| column.name.clone());
        names
            .filter(|name| *self == Self::Keep || !partition_fields.contains(name))
            .collect()
    }
}

/// The indexes of the `columns` that go into partitioned files.
pub(crate) fn file_columns(
    columns: &[Column],
    partition_fields: &[String],
    keep_partition_columns: bool,
    hooks: &Hooks,
) -> Result<Vec<usize>> {
    let built_in = match keep_partition_columns {
        true => &PartitionColumns::Keep,
        false => &PartitionColumns::Omit,
    };
    let schema = hooks.file_schema.as_deref().unwrap_or(built_in);
    let names = schema.file_columns(columns, partition_fields);
    let wanted: HashSet<&String> = names.iter().collect();
    let indexes: Vec<usize> = (0..columns.len())
        .filter(|index| wanted.contains(&columns[*index].name))
        .collect();
    if indexes.len() < wanted.len() {
        let unknown = names.iter().find(|name| named(columns, name).is_none());
        return Err(Error::usage(format!(
            "the file schema names {}, which is not a column of the table",
            quoted(unknown.map_or("", String::as_str))
        )));
    }
    if indexes.is_empty() && !columns.is_empty() {
        return Err(Error::usage(
            "no column is left for the files; partition by fewer columns, \
             or use --keep-partition-columns",
        ));
    }
    Ok(indexes)
}
