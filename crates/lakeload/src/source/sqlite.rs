//! SQLite tables and queries.

use std::sync::Arc;

use super::reader::{Reader, Setup};
use crate::error::Result;
use std::path::Path;

/// `path` comes from a `sqlite:` URL, or is a local file that starts as SQLite's do.
pub(super) fn open(path: &Path, setup: &Arc<Setup>) -> Result<Box<dyn Reader>> {
    todo!()
}
