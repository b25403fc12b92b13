//! What a request's headers say of its body, and whether the body agrees.

use axum::http::header::{CONTENT_ENCODING, CONTENT_TYPE};
use axum::http::{HeaderMap, StatusCode};

use super::problem::Problem;

pub(super) const JSON: &str = "application/json";
pub(super) const JSON_LINES: &str = "application/x-ndjson";
pub(super) const CSV: &str = "text/csv";
pub(super) const PARQUET: &str = "application/vnd.apache.parquet";
pub(super) const ARROW_FILE: &str = "application/vnd.apache.arrow.file";
pub(super) const ARROW_STREAM: &str = "application/vnd.apache.arrow.stream";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    Json,
    JsonLines,
    Csv,
    Tsv,
    Parquet,
    Arrow,
}

impl Kind {
    /// The body's name in messages. Its suffix tells the library the format.
    pub(super) fn file_name(self) -> &'static str {
        match self {
            Self::Json => "body.json",
            Self::JsonLines => "body.jsonl",
            Self::Csv => "body.csv",
            Self::Tsv => "body.tsv",
            Self::Parquet => "body.parquet",
            Self::Arrow => "body.arrow",
        }
    }
}

/// Enough of a body's start to tell its format.
pub(super) const HEAD: usize = 16;

/// The first bytes of what the library would open, or unpack with no limit, whatever it is called.
const NOT_TEXT: &[&[u8]] = &[
    b"\x1f\x8b",
    b"\x28\xb5\x2f\xfd",
    b"PK\x03\x04",
    b"PK\x05\x06",
    b"Obj\x01",
    b"\xd0\xcf\x11\xe0",
    b"SQLite format 3\0",
];

#[derive(Debug)]
pub(super) struct Media {
    /// `None` for `application/octet-stream`, which is Parquet or Arrow as its content shows.
    kind: Option<Kind>,
    pub gzip: bool,
    /// A character set other than UTF-8.
    pub charset: Option<String>,
}

fn unsupported(what: impl std::fmt::Display) -> Problem {
    let types = [JSON, JSON_LINES, CSV, PARQUET, ARROW_STREAM].join(", ");
    let detail = format!("{what}; send one of {types}, plain or with Content-Encoding: gzip");
    Problem::new(StatusCode::UNSUPPORTED_MEDIA_TYPE, detail)
}

impl Media {
    pub(super) fn of(headers: &HeaderMap) -> Result<Self, Problem> {
        let text = |name| {
            let values = headers.get_all(name).iter();
            let values = values.map(|value| String::from_utf8_lossy(value.as_bytes()));
            values.collect::<Vec<_>>().join(", ").to_lowercase()
        };
        let content_type = text(CONTENT_TYPE);
        let mut parts = content_type.split(';').map(str::trim);
        let kind = match parts.next().unwrap_or_default() {
            JSON => Some(Kind::Json),
            JSON_LINES
            | "application/ndjson"
            | "application/jsonl"
            | "application/jsonlines"
            | "application/x-jsonlines" => Some(Kind::JsonLines),
            CSV | "application/csv" => Some(Kind::Csv),
            "text/tab-separated-values" => Some(Kind::Tsv),
            PARQUET | "application/x-parquet" | "application/parquet" => Some(Kind::Parquet),
            ARROW_FILE | ARROW_STREAM => Some(Kind::Arrow),
            "application/octet-stream" => None,
            "" => return Err(unsupported("the request has no Content-Type")),
            other => return Err(unsupported(format!("{other:?} cannot be loaded"))),
        };
        let gzip = match text(CONTENT_ENCODING).as_str() {
            "" | "identity" => false,
            "gzip" | "x-gzip" => true,
            other => return Err(unsupported(format!("the encoding {other:?} is not taken"))),
        };
        let charset = parts.find_map(|part| Some(part.strip_prefix("charset=")?.trim_matches('"')));
        let charset = charset.filter(|name| !matches!(*name, "utf-8" | "utf8" | "us-ascii"));
        Ok(Self {
            kind,
            gzip,
            charset: charset.map(String::from),
        })
    }

    /// The kind of a body whose unpacked content starts with `head`.
    pub(super) fn kind(&self, head: &[u8]) -> Result<Kind, Problem> {
        let shown = match head {
            // A footer must follow, so "PAR1" before a printable character is a CSV header.
            [
                b'P',
                b'A',
                b'R',
                b'1',
                ..=0x09 | 0x0b | 0x0c | 0x0e..=0x1f,
                ..,
            ] => Some(Kind::Parquet),
            [b'A', b'R', b'R', b'O', b'W', b'1', 0, ..] | [0xff, 0xff, 0xff, 0xff, ..] => {
                Some(Kind::Arrow)
            }
            // A frame that zstd skips.
            [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => return Err(packed()),
            _ if NOT_TEXT.iter().any(|magic| head.starts_with(magic)) => return Err(packed()),
            _ => None,
        };
        match (self.kind, shown) {
            (None, None) => Err(unsupported("the body is neither Parquet nor Arrow")),
            (None, Some(kind)) => Ok(kind),
            // What a client sends when it has lost its records, and a file would load as none.
            (Some(Kind::Json), _)
                if head.len() < HEAD && matches!(head.trim_ascii(), b"" | b"null") =>
            {
                Err(Problem::bad_request(
                    "the body must be a JSON array or object",
                ))
            }
            (Some(Kind::Parquet | Kind::Arrow), None) => Err(mismatch()),
            (Some(kind), Some(shown)) if kind != shown => Err(mismatch()),
            (Some(kind), _) => Ok(kind),
        }
    }
}

fn packed() -> Problem {
    unsupported("the body is an archive, or in a format that is not taken over HTTP")
}

fn mismatch() -> Problem {
    Problem::bad_request("the body is not in the format that its Content-Type names")
}
