//! What spares a load from reading the whole log. All of it can be deleted, and is then rebuilt.

use std::collections::BTreeMap;
use std::sync::Arc;

use chrono::{DateTime, Utc};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::envelope::{seal, unseal};
use super::paths::{self, CHECKPOINT, ID_MARK, PROGRESS};
use super::{Inventory, Log, Receipt, Record};
use crate::error::{Error, Result};
use crate::storage::Location;

/// The fewest commits between checkpoints. With more files there are more, to keep the cost a commit level.
const CHECKPOINT_EVERY: u64 = 32;

/// How far publishing has come. It may lag, which only repeats work.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Progress {
    /// Files and load ids are published up to this commit. It is also the hint to the head.
    pub commit: u64,
    /// For each catalog, the commit up to which its partitions are right.
    pub catalogs: BTreeMap<String, u64>,
    /// When a table last moved later than its commit. Grace periods count from no earlier.
    pub caught_up_at: Option<DateTime<Utc>>,
    checkpoint_due: u64,
}

/// What the log says of a load id.
pub(crate) enum LoadId {
    /// It is free, after so many undone uses.
    Free(u32),
    Committed(Arc<Record>, Receipt),
}

impl Log {
    /// A damaged file counts as none.
    fn cached<T: DeserializeOwned>(&self, path: &str) -> Result<Option<T>> {
        let bytes = self.base.join(path)?.get()?;
        Ok(bytes.and_then(|bytes| unseal(&bytes, path).ok()))
    }

    pub(crate) fn reload_progress(&mut self) -> Result<()> {
        self.progress = self.cached(PROGRESS)?.unwrap_or_default();
        Ok(())
    }

    pub(crate) fn save_progress(&mut self, progress: Progress) -> Result<()> {
        if progress != self.progress {
            self.base.join(PROGRESS)?.put(seal(&progress)?)?;
            self.progress = progress;
        }
        Ok(())
    }

    /// The files at the head.
    pub(crate) fn inventory(&mut self) -> Result<&Inventory> {
        let mut inventory = match self.inventory.take() {
            Some(inventory) => inventory,
            None if self.head() as usize == self.records.len() => Inventory::default(),
            None => (self.cached::<Inventory>(CHECKPOINT)?)
                .filter(|checkpoint| checkpoint.commit <= self.head())
                .unwrap_or_default(),
        };
        for record in self.since(inventory.commit)? {
            inventory.apply(&record);
        }
        Ok(self.inventory.insert(inventory))
    }

    /// Stores the list of files if that is due, or if it is short and at hand.
    pub(crate) fn checkpoint(&mut self, progress: &mut Progress) -> Result<()> {
        let is_cheap = (self.inventory.as_ref()).is_some_and(|files| files.len() < 256);
        let due = progress.checkpoint_due.max(CHECKPOINT_EVERY);
        if self.head() >= due || (is_cheap && self.head() > 1) {
            let inventory = self.inventory()?;
            let wait = CHECKPOINT_EVERY.max(inventory.len() as u64 / CHECKPOINT_EVERY);
            progress.checkpoint_due = inventory.commit + wait;
            let content = seal(inventory)?;
            self.base.join(CHECKPOINT)?.put(content)?;
        }
        Ok(())
    }

    /// Makes the records' load ids findable by name.
    pub(crate) fn index_ids(
        &self,
        records: &[Arc<Record>],
        known: impl Fn(&str) -> bool,
    ) -> Result<()> {
        let mut links = Vec::new();
        for record in records {
            let names = record.loads.iter().map(|l| paths::load_id(&l.id, l.reuse));
            for name in names.filter(|name| !known(name)) {
                links.push((
                    self.slot(record.commit)?,
                    self.base.join(&name)?,
                    record.bytes,
                ));
            }
        }
        Location::link_all(&links)?;
        if records.first().is_some_and(|record| record.commit == 1) {
            let marked = self.base.join(ID_MARK)?.put_new("");
            marked.map_err(|error| Error::unavailable(error.to_string()))?;
        }
        Ok(())
    }

    /// Looks a load id up as of the head.
    pub(crate) fn load_id(&mut self, id: &str) -> Result<LoadId> {
        // Without its mark, the index has been deleted, and the whole log has to be read.
        let indexed_to =
            match self.progress.commit > 0 && self.base.join(ID_MARK)?.stat()?.is_none() {
                true => 0,
                false => self.progress.commit,
            };
        let recent = self.since(indexed_to)?;
        let mut reuse = 0;
        loop {
            let with_receipt = |record: Arc<Record>| {
                let mut loads = record.loads.iter();
                let receipt = loads.find(|l| l.id == id && l.reuse == reuse)?.clone();
                Some((record, receipt))
            };
            let found = match recent.iter().cloned().find_map(with_receipt) {
                None if indexed_to > 0 => {
                    let indexed = super::read(&self.base.join(&paths::load_id(id, reuse))?)?;
                    indexed.and_then(with_receipt)
                }
                found => found,
            };
            match found {
                None => return Ok(LoadId::Free(reuse)),
                Some((record, _))
                    if self
                        .last()
                        .is_some_and(|l| l.state.is_undone(record.commit)) =>
                {
                    reuse += 1
                }
                Some((record, receipt)) => return Ok(LoadId::Committed(record, receipt)),
            }
        }
    }
}
