//! Publishes appends to a table that others made: it only ever gains columns and partitions.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::{Reconciler, Tokens};
use crate::catalog::{Partition, Written};
use crate::error::{Error, Result};
use crate::log::{Record, State};
use crate::schema::merge;

impl Reconciler<'_> {
    /// False if someone else changed the table first.
    pub(super) fn extend_foreign(
        &mut self,
        state: &State,
        tokens: &Tokens,
        records: &[Arc<Record>],
    ) -> Result<bool> {
        // What was published is the owner's to change, so not even `repair` goes over it again.
        let published = self.log.progress.commit;
        let pending: Vec<_> = records
            .iter()
            .filter(|record| record.commit > published)
            .collect();
        let found = tokens.tables.first().and_then(|(_, table)| table.as_ref());
        let table = match found {
            _ if pending.is_empty() => return Ok(true),
            Some(table) if Some(&table.def.location) == state.foreign.as_ref() => table,
            _ => {
                return Err(Error::conflict(format!(
                    "the table {} was dropped or moved during the load; its rows are in {}",
                    state.dataset,
                    state.foreign.as_deref().unwrap_or_default()
                )));
            }
        };
        let mut def = table.def.clone();
        if pending
            .iter()
            .any(|record| !record.schema_changes.is_empty())
        {
            let mut ours = state.columns.clone();
            ours.retain(|column| def.partition_keys.iter().all(|key| key.name != column.name));
            def.columns = merge(&def.columns, &ours)?;
        }
        if !table.def.satisfies(&def) {
            match self.lake.catalog.alter_table(table, &def)? {
                Written::Done => {}
                Written::Stale => return Ok(false),
                Written::Refused(reason) => {
                    return Err(Error::conflict(format!(
                        "the catalog will not add the new columns to {} ({reason}); add them yourself",
                        def.name
                    )));
                }
            }
        }
        let files = pending.iter().flat_map(|record| &record.add);
        let partitions: BTreeSet<Partition> = (files.filter(|file| !file.partition.is_empty()))
            .map(|file| Partition {
                values: file.partition.clone(),
                location: file.folder().into(),
            })
            .collect();
        if !partitions.is_empty() {
            self.lake
                .catalog
                .add_partitions(&def, &Vec::from_iter(partitions))?;
        }
        Ok(true)
    }
}
