//! Registers the partitions of the table over `all.parquet/`.

use std::collections::{BTreeMap, BTreeSet};

use super::Reconciler;
use super::tables::{history_table, partitions};
use crate::catalog::Partition;
use crate::error::{ErrorKind, Result};
use crate::log::{State, Status};
use crate::partition::Values;

/// A catalog that lags by more commits is compared with the list of files.
const FAR_BEHIND: u64 = 256;

impl Reconciler<'_> {
    /// `None` if the table or the head has moved on. Otherwise tells whether a partition was dropped.
    pub(super) fn set_partitions(&mut self, state: &State) -> Result<Option<bool>> {
        if state.status != Status::Live || state.layout.keys.is_empty() {
            return Ok(Some(false));
        }
        let result = match self.partitions_done {
            Some(done) if self.log.head().saturating_sub(done) <= FAR_BEHIND => {
                self.follow(state, done).map(Some)
            }
            _ => self.compare(state),
        };
        match result {
            // Someone is between a drop and a create.
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            result => result,
        }
    }

    pub(super) fn logged_partitions(&mut self, state: &State) -> Result<Vec<Partition>> {
        let base = self.log.base.clone();
        partitions(&base, state, self.log.inventory()?.partitions())
    }

    /// Applies the commits after `done`.
    fn follow(&mut self, state: &State, done: u64) -> Result<bool> {
        let records = self.log.since(done)?;
        let mut exists = BTreeMap::new();
        for record in &records {
            let added = record.add.iter().filter(|file| file.is_history());
            exists.extend(added.map(|file| (&file.partition, true)));
            exists.extend(
                record
                    .dropped_partitions
                    .iter()
                    .map(|values| (values, false)),
            );
        }
        let (kept, dropped): (Vec<_>, Vec<_>) = exists.into_iter().partition(|(_, exists)| *exists);
        let kept = partitions(
            &self.log.base,
            state,
            kept.into_iter().map(|(values, _)| values),
        )?;
        let dropped: Vec<Values> = dropped
            .into_iter()
            .map(|(values, _)| values.clone())
            .collect();
        self.change(state, &kept, &dropped)
    }

    /// Makes the catalog's whole list that of the log.
    fn compare(&mut self, state: &State) -> Result<Option<bool>> {
        let table = history_table(&self.log.base, state)?;
        let known = BTreeSet::from_iter(self.lake.catalog.partitions(&table)?);
        let logged = BTreeSet::from_iter(self.logged_partitions(state)?);
        let extra: Vec<Values> = known
            .difference(&logged)
            .map(|p| p.values.clone())
            .collect();
        // The extra ones may be a newer commit's.
        if !extra.is_empty() && self.log.refresh()? {
            return Ok(None);
        }
        let missing: Vec<Partition> = logged.difference(&known).cloned().collect();
        for (verb, count) in [("registered", missing.len()), ("unregistered", extra.len())] {
            if count > 0 {
                self.published
                    .notes
                    .push(format!("partitions {verb}: {count}"));
            }
        }
        self.change(state, &missing, &extra).map(Some)
    }

    fn change(&self, state: &State, add: &[Partition], drop: &[Values]) -> Result<bool> {
        let table = history_table(&self.log.base, state)?;
        if !drop.is_empty() {
            self.lake.catalog.drop_partitions(&table, drop)?;
        }
        if !add.is_empty() {
            self.lake.catalog.add_partitions(&table, add)?;
        }
        Ok(!drop.is_empty())
    }
}
