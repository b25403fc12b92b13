//! JSON and JSON Lines.

use std::sync::Arc;

use super::reader::{Reader, Setup};
use super::text::Text;
use crate::error::Result;

/// `lines` is set when the name or `--format` says JSON Lines. Either may hold the other.
pub(super) fn open(text: Text, lines: bool, setup: &Arc<Setup>) -> Result<Box<dyn Reader>> {
    todo!()
}
