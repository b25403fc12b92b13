//! `GET /v1/tables/{name}/rows`

use std::io::{self, Write};
use std::sync::Arc;

use axum::Extension;
use axum::body::Body;
use axum::extract::rejection::{PathRejection, QueryRejection};
use axum::extract::{Path, Query, State};
use axum::http::HeaderMap;
use axum::http::header::{ACCEPT, CONTENT_TYPE};
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use futures_util::{StreamExt, stream};
use lakeload::{Monitor, OutputFormat, ReadOptions, parse_time};
use serde::Deserialize;
use serde_json::json;
use tokio::sync::mpsc;

use super::access::{Caller, Right};
use super::endpoint::qualified;
use super::problem::Problem;
use super::routes::slot;
use super::{Server, media};

/// A response goes out in pieces of at most this size, and only a few wait for the client.
const PIECE: usize = 128 << 10;

type Format = (&'static str, &'static str, OutputFormat);

/// Each format's name and media type. The first is the default.
pub(super) const FORMATS: &[Format] = &[
    ("json", media::JSON, OutputFormat::Json),
    ("jsonl", media::JSON_LINES, OutputFormat::JsonLines),
    ("csv", media::CSV, OutputFormat::Csv),
    ("excel-csv", media::CSV, OutputFormat::ExcelCsv),
    ("parquet", media::PARQUET, OutputFormat::Parquet),
    ("arrow", media::ARROW_FILE, OutputFormat::Arrow),
    (
        "arrow-stream",
        media::ARROW_STREAM,
        OutputFormat::ArrowStream,
    ),
];

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Parameters {
    columns: Option<String>,
    #[serde(rename = "where")]
    filter: Option<String>,
    limit: Option<u64>,
    as_of: Option<String>,
    commit: Option<u64>,
    format: Option<String>,
}

impl Parameters {
    fn options(self) -> Result<ReadOptions, Problem> {
        let mut options = ReadOptions::default();
        let columns = self.columns.iter().flat_map(|names| names.split(','));
        options.columns = columns.map(String::from).collect();
        options.filter = self.filter;
        options.limit = self.limit;
        options.as_of = self.as_of.as_deref().map(parse_time).transpose()?;
        options.commit = self.commit;
        Ok(options)
    }

    /// The format that is named, else the first that is accepted, else the default.
    fn format(&self, headers: &HeaderMap) -> Result<&'static Format, Problem> {
        if let Some(wanted) = &self.format {
            let found = FORMATS.iter().find(|(name, ..)| name == wanted);
            return found.ok_or_else(|| {
                let names: Vec<&str> = FORMATS.iter().map(|(name, ..)| *name).collect();
                Problem::bad_request(format!("the format is one of {}", names.join(", ")))
            });
        }
        let accept = headers.get(ACCEPT).and_then(|value| value.to_str().ok());
        let accepted = accept.unwrap_or_default().split(',').find_map(|range| {
            let wanted = range.split(';').next()?.trim();
            let mut formats = FORMATS.iter();
            formats.find(|(_, media, _)| media.eq_ignore_ascii_case(wanted))
        });
        Ok(accepted.unwrap_or(&FORMATS[0]))
    }
}

/// What the reading thread sends. A panic shows as an end with no `Done`.
enum Piece {
    Bytes(Bytes),
    Failed(lakeload::Error),
    Done,
}

struct Pipe(mpsc::Sender<Piece>);

impl Write for Pipe {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let piece = &bytes[..bytes.len().min(PIECE)];
        let sent = self
            .0
            .blocking_send(Piece::Bytes(Bytes::copy_from_slice(piece)));
        sent.map(|()| piece.len())
            .map_err(|_| io::ErrorKind::BrokenPipe.into())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Stops the read when its client goes, even while a filter is finding nothing to send.
struct Reading(Monitor, mpsc::Receiver<Piece>);

impl Drop for Reading {
    fn drop(&mut self) {
        self.0.cancel();
    }
}

pub(super) async fn get(
    State(server): State<Arc<Server>>,
    Extension(caller): Extension<Caller>,
    name: Result<Path<String>, PathRejection>,
    parameters: Result<Query<Parameters>, QueryRejection>,
    headers: HeaderMap,
) -> Result<Response, Problem> {
    let name = name?;
    let endpoint = server.endpoints.of_table(&name)?.clone();
    caller.need(Right::Read, &endpoint.name)?;
    let Query(parameters) = parameters?;
    let (_, media, format) = parameters.format(&headers)?;
    let (table, options) = (qualified(&name), parameters.options()?);
    let slot = slot(&server, &server.reads).await?;
    let (sender, receiver) = mpsc::channel(2);
    let mut reading = Reading(options.monitor.clone(), receiver);
    let dataset = endpoint.name.clone();
    tokio::task::spawn_blocking(move || {
        let rows = endpoint.lake.read(&table, &options);
        let written = rows.and_then(|mut rows| rows.write(*format, Pipe(sender.clone())));
        let _ = sender.blocking_send(written.map_or_else(Piece::Failed, |_| Piece::Done));
        drop(slot);
    });
    // Until the first piece, a failure can still have its status.
    let content_type = [(CONTENT_TYPE, *media)];
    let first = match reading.1.recv().await.ok_or_else(Problem::crashed)? {
        Piece::Bytes(bytes) => bytes,
        Piece::Failed(error) => return Err(error.into()),
        Piece::Done => return Ok((content_type, Body::empty()).into_response()),
    };
    let rest = stream::poll_fn(move |context| {
        // All of it must move into the stream, and not just the field that is used.
        let reading = &mut reading;
        reading.1.poll_recv(context).map(|piece| {
            let problem = match piece {
                Some(Piece::Bytes(bytes)) => return Some(Ok(bytes)),
                Some(Piece::Done) => return None,
                Some(Piece::Failed(error)) => error.into(),
                None => Problem::crashed(),
            };
            let fields = json!({"dataset": dataset, "error": problem.loggable()});
            server.log.write("error", "read_failed", fields);
            // This breaks the connection, so that a part cannot pass for the whole.
            Some(Err(io::Error::other(problem.detail)))
        })
    });
    let pieces = stream::iter([Ok(first)]).chain(rest);
    Ok((content_type, Body::from_stream(pieces)).into_response())
}
