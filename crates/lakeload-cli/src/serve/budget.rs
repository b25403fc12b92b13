//! The memory that request bodies may hold together.
//!
//! A body is charged as it arrives, so a slow client holds only what it has sent. Bodies that
//! have each arrived in part could then wait for one another for ever, so one at a time may overdraw.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::problem::Problem;

/// Charges are made in these units.
const UNIT: usize = 16 << 10;

pub(super) struct Budget {
    units: Arc<Semaphore>,
    total: usize,
    overdraft: Arc<Semaphore>,
    patience: Duration,
}

/// One body's share, which is given back when it is dropped.
#[derive(Default)]
pub(super) struct Charge {
    units: Option<OwnedSemaphorePermit>,
    overdraft: Option<OwnedSemaphorePermit>,
}

impl Budget {
    pub(super) fn new(bytes: u64, patience: Duration) -> Self {
        let total = bytes as usize / UNIT;
        Self {
            units: Arc::new(Semaphore::new(total)),
            total,
            overdraft: Arc::new(Semaphore::new(1)),
            patience,
        }
    }

    pub(super) fn used(&self) -> usize {
        (self.total - self.units.available_permits()) * UNIT
    }

    /// Raises `charge` to `bytes`. While it waits the body is not read, which slows its sender.
    pub(super) async fn raise(&self, charge: &mut Charge, bytes: usize) -> Result<(), Problem> {
        let held = charge.units.as_ref().map_or(0, |held| held.num_permits());
        let more = bytes.div_ceil(UNIT).saturating_sub(held);
        if more == 0 || charge.overdraft.is_some() {
            return Ok(());
        }
        tokio::select! {
            biased;
            Ok(units) = self.units.clone().acquire_many_owned(more as u32) => match &mut charge.units {
                Some(held) => held.merge(units),
                None => charge.units = Some(units),
            },
            Ok(overdraft) = self.overdraft.clone().acquire_owned() => charge.overdraft = Some(overdraft),
            () = tokio::time::sleep(self.patience) => return Err(Problem::busy("other requests' bodies")),
        }
        Ok(())
    }
}
