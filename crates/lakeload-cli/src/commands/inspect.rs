//! `tables`, `describe`, `partitions` and `files`

use chrono::{DateTime, Utc};
use clap::{Args, ValueEnum};
use lakeload::{Dialect, Lake, PartitionInfo, ReadOptions, TableInfo, parse_time};
use serde_json::json;

use crate::failure::Result;
use crate::reply::{Reply, grouped, size};
use crate::table::Align::{Left, Right};
use crate::table::Table;

pub(crate) fn tables(lake: &Lake) -> Result<Reply> {
    let tables = lake.tables()?;
    let mut table = Table::new([
        ("table", Left),
        ("columns", Right),
        ("partition keys", Left),
        ("rows", Right),
        ("bytes", Right),
        ("location", Left),
    ]);
    for info in &tables {
        let keys: Vec<&str> = info
            .partition_keys
            .iter()
            .map(|key| key.name.as_str())
            .collect();
        table.push([
            info.table.clone(),
            info.columns.len().to_string(),
            keys.join("/"),
            info.rows.map(grouped).unwrap_or_default(),
            info.bytes.map(size).unwrap_or_default(),
            info.location.clone(),
        ]);
    }
    let warnings: Vec<String> = tables
        .iter()
        .flat_map(|info| info.warnings.clone())
        .collect();
    Ok(Reply::new(&tables).text(&table.take()).warnings(&warnings))
}

#[derive(Clone, Copy, Debug, ValueEnum)]
enum Ddl {
    Hive,
    Trino,
}

#[derive(Debug, Args)]
pub(crate) struct Describe {
    /// NAME or DATABASE.NAME
    table: String,
    /// Print the statements that create the table; `hive` also suits Spark and Athena
    #[arg(long, value_name = "DIALECT", ignore_case = true)]
    ddl: Option<Ddl>,
}

impl Describe {
    pub(crate) fn run(&self, lake: &Lake) -> Result<Reply> {
        let dialect = match self.ddl {
            Some(Ddl::Hive) => Dialect::Hive,
            Some(Ddl::Trino) => Dialect::Trino,
            None => return Ok(description(&lake.describe(&self.table)?)),
        };
        let ddl = lake.ddl(&self.table, dialect)?;
        Ok(Reply::new(&json!({"ddl": ddl}))
            .text(ddl.trim_end())
            .text("\n"))
    }
}

fn description(info: &TableInfo) -> Reply {
    let mut reply = Reply::new(info).warnings(&info.warnings);
    reply.line(&info.table);
    reply.detail("location", &info.location);
    for (label, value) in [
        ("rows", info.rows.map(grouped)),
        ("files", info.files.map(grouped)),
        ("bytes", info.bytes.map(size)),
    ] {
        value.inspect(|value| reply.detail(label, value));
    }
    let mut table = Table::new([("column", Left), ("type", Left), ("comment", Left)]);
    for column in &info.columns {
        table.push([
            &column.name,
            &column.column_type.to_string(),
            column.comment.as_deref().unwrap_or_default(),
        ]);
    }
    for key in &info.partition_keys {
        table.push([&key.name, &key.column_type.to_string(), "(partition key)"]);
    }
    reply.text("\n").text(&table.take())
}

/// Which state of a table, and which part of it.
#[derive(Debug, Args)]
pub(super) struct Scope {
    /// A SQL condition: comparisons, AND, OR, NOT, IN, BETWEEN, LIKE and IS NULL
    #[arg(long = "where", value_name = "SQL", allow_hyphen_values = true)]
    filter: Option<String>,
    /// The state as of this load time, as RFC 3339 or a date
    #[arg(long, value_name = "TIME", value_parser = parse_time, conflicts_with = "commit")]
    as_of: Option<DateTime<Utc>>,
    /// The state after this commit, as `lakeload history` numbers it
    #[arg(long, value_name = "N")]
    commit: Option<u64>,
}

impl Scope {
    pub(super) fn options(&self) -> ReadOptions {
        let mut options = ReadOptions::default();
        options.filter = self.filter.clone();
        options.as_of = self.as_of;
        options.commit = self.commit;
        options
    }
}

#[derive(Debug, Args)]
pub(crate) struct Listing {
    /// NAME or DATABASE.NAME
    table: String,
    #[command(flatten)]
    scope: Scope,
}

impl Listing {
    pub(crate) fn partitions(&self, lake: &Lake) -> Result<Reply> {
        let partitions = lake.partitions(&self.table, &self.scope.options())?;
        let mut reply = Reply::new(&partitions);
        for partition in &partitions {
            reply.line(&partition.partition);
        }
        Ok(reply)
    }

    pub(crate) fn files(&self, lake: &Lake) -> Result<Reply> {
        let partitions = lake.files(&self.table, &self.scope.options())?;
        let warnings: Vec<String> = partitions
            .iter()
            .filter_map(|found| found.warning.clone())
            .collect();
        let mut reply = Reply::new(&partitions).warnings(&warnings);
        for found in &partitions {
            let PartitionInfo {
                partition,
                location,
                ..
            } = &found.partition;
            reply.line(if partition.is_empty() {
                location
            } else {
                partition
            });
            for file in &found.files {
                reply.line(format!("  {file}"));
            }
        }
        Ok(reply)
    }
}
