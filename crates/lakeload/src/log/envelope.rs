//! The JSON around everything that the log stores: a format version and a checksum.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::fingerprint;
use crate::error::{Error, Result};

const FORMAT_VERSION: u64 = 1;

#[derive(Deserialize)]
struct Versioned {
    format_version: u64,
}

#[derive(Deserialize)]
struct Envelope<'a> {
    checksum: String,
    #[serde(borrow)]
    content: &'a RawValue,
}

pub(super) fn seal(content: &impl Serialize) -> Result<String> {
    let content = serde_json::to_string(content)
        .map_err(|error| Error::usage(format!("cannot store the commit: {error}")))?;
    let checksum = fingerprint(&content);
    Ok(format!(
        "{{\"format_version\":{FORMAT_VERSION},\"checksum\":\"{checksum}\",\"content\":{content}}}\n"
    ))
}

/// Reads the file at `url`.
pub(super) fn unseal<T: DeserializeOwned>(bytes: &[u8], url: &str) -> Result<T> {
    let unreadable = |error: serde_json::Error| damaged(url, error);
    let Versioned { format_version } = serde_json::from_slice(bytes).map_err(unreadable)?;
    if format_version > FORMAT_VERSION {
        return Err(Error::corrupt(format!(
            "{url} has format version {format_version}, which is newer than this lakeload reads \
             ({FORMAT_VERSION}); upgrade lakeload"
        )));
    }
    let envelope: Envelope<'_> = serde_json::from_slice(bytes).map_err(unreadable)?;
    if envelope.checksum != fingerprint(envelope.content.get()) {
        return Err(damaged(url, "its checksum is wrong"));
    }
    serde_json::from_str(envelope.content.get()).map_err(unreadable)
}

pub(super) fn damaged(url: &str, reason: impl std::fmt::Display) -> Error {
    Error::corrupt(format!(
        "the log record {url} is damaged ({reason}); {CURE}"
    ))
}

pub(super) fn missing(url: &str) -> Error {
    Error::corrupt(format!("the log record {url} is missing; {CURE}"))
}

const CURE: &str = "nothing was changed. Put it back from a backup, or move the _lakeload folder \
                    aside and run `lakeload adopt`";
