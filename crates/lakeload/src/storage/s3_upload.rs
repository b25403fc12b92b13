//! An S3 upload whose parts go up while more is written.

use std::collections::VecDeque;
use std::io::{self, Write};

use object_store::multipart::{MultipartStore, PartId};
use object_store::path::Path;
use object_store::{MultipartId, PutMode};

use super::runtime::{Started, block_on, start};
use super::s3::Bucket;
use super::{Key, Upload};
use crate::error::{Error, Result};

pub(super) const PARTS_IN_FLIGHT: usize = 4;
const PART: usize = 8 << 20;

pub(super) struct S3Upload {
    bucket: Bucket,
    key: Key,
    path: Path,
    buffer: Vec<u8>,
    /// Set from the first full part until the upload is complete.
    id: Option<MultipartId>,
    running: VecDeque<Started<object_store::Result<PartId>>>,
    sent: Vec<PartId>,
}

impl S3Upload {
    pub(super) fn new(bucket: Bucket, key: Key) -> Result<Self> {
        Ok(Self {
            path: bucket.path(&key)?,
            bucket,
            key,
            buffer: Vec::new(),
            id: None,
            running: VecDeque::new(),
            sent: Vec::new(),
        })
    }

    fn failed(&self, error: object_store::Error) -> Error {
        self.bucket.failed("write", &self.key, &error)
    }

    fn parts(&self) -> usize {
        self.sent.len() + self.running.len()
    }

    /// Parts double every thousand, so that S3's 10,000 hold any file.
    fn part_size(&self) -> usize {
        PART << (self.parts() / 1000)
    }

    fn send_part(&mut self) -> Result<()> {
        let (client, path) = (self.bucket.client.clone(), self.path.clone());
        let id = match self.id.clone() {
            Some(id) => id,
            None => {
                let (client, path) = (client.clone(), path.clone());
                let id = block_on(async move { client.create_multipart(&path).await });
                let id = id.map_err(|error| self.failed(error))?;
                self.id.insert(id).clone()
            }
        };
        self.wait_until(PARTS_IN_FLIGHT)?;
        let permit = block_on(self.bucket.parts.clone().acquire_owned());
        let (index, content) = (self.parts(), std::mem::take(&mut self.buffer));
        self.running.push_back(start(async move {
            let _permit = permit;
            client.put_part(&path, &id, index, content.into()).await
        }));
        Ok(())
    }

    fn wait_until(&mut self, running: usize) -> Result<()> {
        while self.running.len() > running
            && let Some(part) = self.running.pop_front()
        {
            let part = part.wait().map_err(|error| self.failed(error))?;
            self.sent.push(part);
        }
        Ok(())
    }
}

impl Write for S3Upload {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let room = self.part_size() - self.buffer.len();
        let count = bytes.len().min(room);
        if self.buffer.len() + count > PART / 4 {
            self.buffer.reserve_exact(room);
        }
        self.buffer.extend_from_slice(&bytes[..count]);
        if count == room {
            self.send_part().map_err(io::Error::other)?;
        }
        Ok(count)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Upload for S3Upload {
    fn finish(mut self: Box<Self>) -> Result<()> {
        let Some(id) = self.id.clone() else {
            let content = std::mem::take(&mut self.buffer).into();
            return self
                .bucket
                .put_if(&self.key, content, PutMode::Overwrite)
                .map(drop);
        };
        if !self.buffer.is_empty() {
            self.send_part()?;
        }
        self.wait_until(0)?;
        let (client, path) = (self.bucket.client.clone(), self.path.clone());
        let parts = std::mem::take(&mut self.sent);
        block_on(async move { client.complete_multipart(&path, &id, parts).await })
            .map_err(|error| self.failed(error))?;
        self.id = None;
        Ok(())
    }
}

impl Drop for S3Upload {
    fn drop(&mut self) {
        if let Some(id) = self.id.take() {
            self.bucket.abandon(self.path.clone(), id);
        }
    }
}

impl Bucket {
    /// Frees an unfinished upload's parts, if the store answers soon.
    pub(super) fn abandon(&self, path: Path, id: MultipartId) {
        let client = self.client.clone();
        block_on(async move {
            let limit = std::time::Duration::from_secs(2);
            tokio::time::timeout(limit, client.abort_multipart(&path, &id))
                .await
                .ok();
        });
    }
}
