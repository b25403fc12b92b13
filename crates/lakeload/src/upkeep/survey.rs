//! Finds the committed files that storage has lost.

use std::collections::HashSet;

use crate::dataset::Dataset;
use crate::error::{Error, Result};
use crate::log::DataFile;
use crate::storage::Entry;

pub(super) fn missing(dataset: &Dataset, file: &DataFile) -> Error {
    Error::corrupt(format!(
        "the data file {} is missing, so nothing was deleted or changed; put it back, replace its rows, or \
         `lakeload restore` an earlier commit. `lakeload verify` lists every difference",
        dataset.url(&file.path)
    ))
}

/// The files of the head that are nowhere. `listing` was made after the head was read.
pub(super) fn lost_files(dataset: &mut Dataset, listing: &[Entry]) -> Result<Vec<DataFile>> {
    let listed: HashSet<&str> = listing.iter().map(|entry| &*entry.path).collect();
    let live = dataset.log.inventory()?.live.values();
    let unlisted = live.filter(|file| !file.paths().iter().any(|path| listed.contains(&**path)));
    let mut lost = Vec::new();
    // A listing can miss a file that moves meanwhile.
    'files: for file in unlisted.cloned().collect::<Vec<_>>() {
        for path in file.paths() {
            if dataset.log.base.join(&path)?.stat()?.is_some() {
                continue 'files;
            }
        }
        lost.push(file);
    }
    if !lost.is_empty() && dataset.log.refresh()? {
        let live = &dataset.log.inventory()?.live;
        lost.retain(|file| live.contains_key(&file.path));
    }
    Ok(lost)
}
