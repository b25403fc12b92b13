//! The entry point: a lake and its catalog.

use std::sync::Arc;

use crate::catalog::Catalog;
use crate::definition::Definition;
use crate::error::Result;
use crate::storage::Storage;

/// Where a lake and its catalog are.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct LakeOptions {
    /// A folder or `s3://bucket/prefix`. Defaults to `./lake`, wherever the catalog finds a dataset.
    pub lake: Option<String>,
    /// `sqlite://`, `thrift://`, `trino://` or `glue://`. Defaults to SQLite.
    pub catalog: Option<String>,
}

/// A lake and its catalog. Clones are cheap, and every method blocks.
#[derive(Clone, Debug)]
pub struct Lake {
    pub(crate) storage: Storage,
    pub(crate) catalog: Arc<dyn Catalog>,
}

impl Lake {
    /// The lake at a folder or `s3://bucket/prefix`, with its SQLite catalog. Nothing is written yet.
    pub fn open(lake: &str) -> Result<Self> {
        todo!()
    }

    /// A lake with the given root and catalog.
    pub fn with_options(options: &LakeOptions) -> Result<Self> {
        todo!()
    }

    /// This lake with a definition's S3 settings and Trino catalog, for reading its tables.
    pub fn for_definition(&self, definition: &Definition) -> Result<Self> {
        todo!()
    }
}
