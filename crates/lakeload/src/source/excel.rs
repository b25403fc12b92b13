//! Workbooks.

use std::sync::Arc;

use super::blob::Blob;
use super::reader::{Reader, Setup};
use crate::error::Result;

pub(super) fn open(blob: Blob, setup: &Arc<Setup>) -> Result<Box<dyn Reader>> {
    todo!()
}
