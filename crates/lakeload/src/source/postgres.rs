//! PostgreSQL tables and queries.

use std::sync::Arc;

use super::reader::{Reader, Setup};
use crate::error::Result;

/// `url` starts with `postgres://` or `postgresql://`, and may hold a password.
pub(super) fn open(url: &str, setup: &Arc<Setup>) -> Result<Box<dyn Reader>> {
    todo!()
}
