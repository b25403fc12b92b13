//! Local disk and S3 behind one small trait. The one place that builds stores.

mod chunks;

use std::io::{Read, Write};
use std::ops::Range;

use bytes::Bytes;
use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};

use crate::error::Result;
pub(crate) use chunks::Chunks;

/// What a definition says about S3, over the standard AWS variables.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct S3Settings {
    pub region: Option<String>,
    pub endpoint: Option<String>,
    /// Reads the `MINIO_*` variables first.
    pub minio: bool,
}

/// Opens locations, and shares clients between them.
#[derive(Clone, Debug, Default)]
pub(crate) struct Storage {}

impl Storage {
    /// A local path, or a `file:`, `s3:` or `s3a:` URL.
    pub(crate) fn locate(&self, url: &str) -> Result<Location> {
        todo!()
    }
}

/// A file found by a listing.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Entry {
    /// Relative to the listed folder, with `/` between segments.
    pub path: String,
    pub bytes: u64,
    pub modified: DateTime<Utc>,
}

/// A file being written. Dropping it abandons the file.
pub(crate) trait Upload: Write + Send {
    /// Makes the file whole and durable.
    fn finish(self: Box<Self>) -> Result<()>;
}

/// A file or folder in a store.
#[derive(Clone, Debug)]
pub(crate) struct Location {}

impl Location {
    /// `file:///path` or `s3://bucket/key`, with no URL encoding.
    pub(crate) fn url(&self) -> String {
        todo!()
    }
    /// The location at a relative path below this one.
    pub(crate) fn join(&self, path: &str) -> Result<Location> {
        todo!()
    }
    /// The file's size, or `None` if it is missing.
    pub(crate) fn size(&self) -> Result<Option<u64>> {
        todo!()
    }
    /// The whole file, or `None` if it is missing.
    pub(crate) fn get(&self) -> Result<Option<Bytes>> {
        todo!()
    }
    /// A missing file is `ErrorKind::NotFound`.
    pub(crate) fn get_range(&self, range: Range<u64>) -> Result<Bytes> {
        todo!()
    }
    /// Every file below this folder, sorted; none if it is missing.
    pub(crate) fn list(&self) -> Result<Vec<Entry>> {
        todo!()
    }
    /// Starts a file. On S3, parts upload in the background while more is written.
    pub(crate) fn create(&self) -> Result<Box<dyn Upload>> {
        todo!()
    }
}

/// Runs a future on the crate's own runtime and waits for it. Safe to call from any thread.
pub(crate) fn block_on<T: Send + 'static>(future: impl Future<Output = T> + Send + 'static) -> T {
    todo!()
}

/// An HTTP client builder with TLS set up, for use inside [`block_on`].
pub(crate) fn http_client() -> reqwest::ClientBuilder {
    todo!()
}

/// The AWS region and credentials from the standard variables and profiles, for signing requests.
pub(crate) fn aws_identity() -> Result<(Option<String>, object_store::aws::AwsCredentialProvider)> {
    todo!()
}
