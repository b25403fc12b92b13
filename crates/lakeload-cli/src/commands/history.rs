//! `lakeload history`

use chrono::SecondsFormat;
use clap::Args;
use lakeload::Lake;

use crate::failure::Result;
use crate::reply::{Reply, grouped};
use crate::table::Align::{Left, Right};
use crate::table::Table;

#[derive(Debug, Args)]
pub(crate) struct History {
    /// NAME or DATABASE.NAME
    dataset: String,
    /// Only the newest N commits
    #[arg(long, visible_alias = "limit", value_name = "N")]
    last: Option<usize>,
}

impl History {
    pub(crate) fn run(&self, lake: &Lake) -> Result<Reply> {
        let commits = lake.history(&self.dataset, self.last)?;
        let mut table = Table::new([
            ("commit", Right),
            ("time", Left),
            ("operation", Left),
            ("load id", Left),
            ("rows", Right),
            ("files", Right),
            ("schema changes", Left),
        ]);
        for commit in &commits {
            table.push([
                commit.commit.to_string(),
                commit.time.to_rfc3339_opts(SecondsFormat::Secs, true),
                commit.operation.clone(),
                match &commit.load_ids[..] {
                    [first, rest @ ..] if !rest.is_empty() => {
                        format!("{first} and {} more", rest.len())
                    }
                    ids => ids.concat(),
                },
                grouped(commit.rows),
                match commit.removed_files {
                    0 => grouped(commit.files),
                    removed => format!("{} (-{})", grouped(commit.files), grouped(removed)),
                },
                commit.schema_changes.join("; "),
            ]);
        }
        Ok(Reply::new(&commits).text(&table.take()))
    }
}
