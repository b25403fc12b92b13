//! Arrow record batches from the caller.

use std::sync::Arc;

use super::reader::{Reader, Setup};
use crate::error::Result;
use arrow_array::RecordBatchReader;

pub(super) fn open(
    batches: Box<dyn RecordBatchReader + Send>,
    setup: &Arc<Setup>,
) -> Result<Box<dyn Reader>> {
    todo!()
}
