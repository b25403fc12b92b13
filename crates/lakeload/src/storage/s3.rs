//! One S3 bucket.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use futures_util::StreamExt;
use object_store::aws::{AmazonS3, AmazonS3ConfigKey};
use object_store::path::Path;
use object_store::{Error as S3Error, ObjectStore, ObjectStoreExt, PutMode, UpdateVersion};
use tokio::sync::Semaphore;

use super::s3_copy::Condition;
use super::s3_upload::{PARTS_IN_FLIGHT, S3Upload};
use super::{Entry, Key, Link, S3Settings, Stat, Store, Upload, aws, block_on, each};
use crate::error::{Error, ErrorKind, Result, quoted};

/// The largest file that is replaced by reading it and putting it back.
const SMALL: u64 = 8 << 20;
/// The largest file that is copied in one request. S3's limit is 5 GB, but parts copy in parallel.
const ONE_COPY: u64 = 1 << 30;

#[derive(Clone)]
pub(super) struct Bucket {
    pub name: String,
    pub region: String,
    pub client: Arc<AmazonS3>,
    /// Bounds the memory of all this bucket's uploads.
    pub parts: Arc<Semaphore>,
}

impl fmt::Debug for Bucket {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "s3://{}", self.name)
    }
}

/// The text of an element of S3's XML.
pub(super) fn element<'a>(xml: &'a str, name: &str) -> Option<&'a str> {
    let (_, rest) = xml.split_once(&format!("<{name}>"))?;
    rest.split('<').next()
}

impl Bucket {
    pub(super) fn open(name: &str, settings: &S3Settings) -> Result<Self> {
        let allowed = |c: char| c.is_ascii_alphanumeric() || matches!(c, '.' | '-' | '_');
        if !name.starts_with(|c: char| c.is_ascii_alphanumeric()) || !name.chars().all(allowed) {
            return Err(Error::usage(
                "an S3 location is s3://bucket/prefix, with letters, digits, . and - in the bucket's name",
            ));
        }
        let builder = aws::builder(settings)?.with_bucket_name(name);
        let region = builder.get_config_value(&AmazonS3ConfigKey::Region);
        let region = region.unwrap_or_else(|| "us-east-1".into());
        if !region.chars().all(allowed) {
            let region = quoted(&region);
            return Err(Error::usage(format!("{region} is not an AWS region")));
        }
        let client = builder.build();
        let client = client.map_err(|e| Error::usage(format!("wrong AWS settings: {e}")))?;
        Ok(Self {
            name: name.into(),
            region,
            client: Arc::new(client),
            parts: Arc::new(Semaphore::new(PARTS_IN_FLIGHT)),
        })
    }

    pub(super) fn path(&self, key: &Key) -> Result<Path> {
        Path::parse(&key.path).map_err(|_| {
            let url = quoted(&self.url(key));
            Error::usage(format!(
                "{url} cannot be an S3 key: remove its control characters"
            ))
        })
    }

    /// Explains a failure. Of S3's answer only the code and message are shown: the rest can repeat
    /// the request, with its session token.
    pub(super) fn failed(&self, action: &str, key: &Key, error: &dyn fmt::Display) -> Error {
        let text = error.to_string();
        let code = element(&text, "Code");
        let cure = match code {
            Some("NoSuchBucket") => {
                let name = &self.name;
                return Error::unavailable(format!(
                    "the bucket {name} does not exist: create it, or check its name and AWS_ENDPOINT_URL"
                ));
            }
            Some("NotImplemented") => "; a lake needs a store with conditional writes",
            Some("PermanentRedirect" | "AuthorizationHeaderMalformed") => "; check AWS_REGION",
            _ if text.contains("403 Forbidden") || text.contains("401 Unauthorized") => {
                "; check the credentials (AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE) and their permissions"
            }
            None => "; check the network, AWS_ENDPOINT_URL and the credentials",
            Some(_) => "",
        };
        let reason = match code {
            Some(code) => format!("{code}: {}", element(&text, "Message").unwrap_or_default()),
            None => text.clone(),
        };
        Error::unavailable(format!("cannot {action} {}: {reason}{cure}", self.url(key)))
    }

    /// Makes one request about `key`. A missing key is `None`; a missing bucket is an error.
    fn call<T: Send + 'static, F>(
        &self,
        action: &str,
        key: &Key,
        request: impl FnOnce(Arc<AmazonS3>, Path) -> F,
    ) -> Result<Option<T>>
    where
        F: Future<Output = object_store::Result<T>> + Send + 'static,
    {
        match block_on(request(self.client.clone(), self.path(key)?)) {
            Err(e @ S3Error::NotFound { .. }) if !e.to_string().contains("NoSuchBucket") => {
                Ok(None)
            }
            other => other.map(Some).map_err(|e| self.failed(action, key, &e)),
        }
    }

    /// False if `mode`'s condition does not hold.
    pub(super) fn put_if(&self, key: &Key, content: Bytes, mode: PutMode) -> Result<bool> {
        let (client, path) = (self.client.clone(), self.path(key)?);
        let create = matches!(mode, PutMode::Create);
        match block_on(async move { client.put_opts(&path, content.into(), mode.into()).await }) {
            Ok(_) => Ok(true),
            Err(S3Error::AlreadyExists { .. } | S3Error::Precondition { .. }) => Ok(false),
            Err(error) => {
                let failure = self.failed("write", key, &error);
                let refused = !matches!(error, S3Error::Generic { .. })
                    || error.to_string().contains("<Code>NotImplemented<");
                if refused || !create {
                    return Err(failure);
                }
                Err(Error::new(ErrorKind::OutcomeUnknown, failure.to_string()))
            }
        }
    }
}

impl Store for Bucket {
    fn url(&self, key: &Key) -> String {
        let slash = if key.path.is_empty() { "" } else { "/" };
        format!("s3://{}{slash}{}", self.name, key.path)
    }

    fn width(&self) -> usize {
        16
    }

    fn stat(&self, key: &Key) -> Result<Option<Stat>> {
        if key.path.is_empty() {
            return Ok(None);
        }
        let found = self.call("read", key, |s3, path| async move { s3.head(&path).await })?;
        Ok(found.map(|object| Stat {
            bytes: object.size,
            token: object.e_tag.unwrap_or_default(),
        }))
    }

    fn get(&self, key: &Key, range: Option<Range<u64>>) -> Result<Option<Bytes>> {
        self.call("read", key, |s3, path| async move {
            let content = match range {
                Some(range) => s3.get_range(&path, range).await,
                None => s3.get(&path).await?.bytes().await,
            };
            match content {
                Err(error) if error.to_string().contains("<Code>InvalidRange<") => Ok(Bytes::new()),
                other => other,
            }
        })
    }

    fn list(&self, key: &Key, visit: &mut dyn FnMut(Entry) -> bool) -> Result<()> {
        let mut pages = self.client.list(Some(&self.path(key)?)).chunks(1000);
        loop {
            let page;
            (page, pages) = block_on(async move { (pages.next().await, pages) });
            let Some(page) = page else { return Ok(()) };
            for object in page {
                let object = object.map_err(|error| self.failed("list", key, &error))?;
                let path = object.location.as_ref().get(key.path.len()..);
                let entry = Entry {
                    path: path.unwrap_or_default().trim_start_matches('/').into(),
                    bytes: object.size,
                    modified: object.last_modified,
                };
                if !entry.path.is_empty() && !visit(entry) {
                    return Ok(());
                }
            }
        }
    }

    fn create(&self, key: &Key) -> Result<Box<dyn Upload>> {
        Ok(Box::new(S3Upload::new(self.clone(), key.clone())?))
    }

    fn put(&self, key: &Key, content: Bytes) -> Result<()> {
        self.put_if(key, content, PutMode::Overwrite).map(drop)
    }

    fn put_new(&self, key: &Key, content: Bytes) -> Result<bool> {
        self.put_if(key, content, PutMode::Create)
    }

    fn link(&self, links: &[Link<'_>]) -> Result<Vec<bool>> {
        each(links, self.width(), |link| {
            if link.bytes > ONE_COPY {
                return match self.copy_in_parts(link, Condition::None) {
                    Err(error) if error.kind() == ErrorKind::NotFound => Ok(false),
                    other => other,
                };
            }
            let from = self.path(link.from)?;
            let copy = |s3: Arc<AmazonS3>, to| async move { s3.copy(&from, &to).await };
            match self.call("write", link.to, copy) {
                // The source can go in the middle of the copy, when another process publishes it.
                Err(_) if self.stat(link.from)?.is_none() => Ok(false),
                other => Ok(other?.is_some()),
            }
        })
    }

    fn replace(&self, link: &Link<'_>, token: Option<&str>) -> Result<bool> {
        if link.bytes > SMALL {
            return self.copy_in_parts(link, token.map_or(Condition::Missing, Condition::Is));
        }
        let missing = || Error::not_found(format!("{} is missing", self.url(link.from)));
        let content = self.get(link.from, None)?.ok_or_else(missing)?;
        let mode = token.map_or(PutMode::Create, |token| {
            PutMode::Update(UpdateVersion {
                e_tag: Some(token.into()),
                version: None,
            })
        });
        self.put_if(link.to, content, mode)
    }

    fn delete(&self, keys: &[&Key]) -> Result<()> {
        let Some(first) = keys.first() else {
            return Ok(());
        };
        let paths = keys.iter().map(|key| self.path(key));
        let paths = futures_util::stream::iter(paths.collect::<Result<Vec<_>>>()?).map(Ok);
        let results = self.client.delete_stream(paths.boxed());
        let results: Vec<_> = block_on(results.collect());
        let mut errors = results.into_iter().filter_map(Result::err);
        match errors.find(|error| !matches!(error, S3Error::NotFound { .. })) {
            Some(error) => Err(self.failed("delete", first, &error)),
            None => Ok(()),
        }
    }
}
