//! Takes in a request's body within the limits: a small one into memory, a large one onto disk.

use std::fs::File;
use std::io::{self, Seek, Write};
use std::time::{Duration, Instant};

use axum::body::{Body, HttpBody};
use axum::http::StatusCode;
use bytes::Bytes;
use flate2::write::MultiGzDecoder;
use futures_util::StreamExt;
use lakeload::Input;
use tokio::task::block_in_place;
use tokio::time::timeout;

use super::budget::Charge;
use super::media::{HEAD, Kind, Media};
use super::problem::Problem;
use super::{Server, unpacked};
use crate::reply::size;

/// A larger body goes to a temporary file, in pieces of this size.
const IN_MEMORY: usize = 8 << 20;
/// Bytes a second that a client must keep up, once it has used up the client timeout.
const SLOWEST: f64 = 8192.0;
const UNPACKED: &str = " after decompression";

enum Content {
    Memory(Bytes),
    /// A file with no name, which a crash cannot leave behind.
    Disk(File),
}

/// A whole body, unpacked.
pub(super) struct Received {
    kind: Kind,
    content: Content,
    /// Its unpacked size, if its rows may wait there for the rest of a group.
    pub weight: Option<usize>,
    charge: Charge,
}

impl Received {
    /// The charge must be kept for as long as the input is.
    pub(super) fn into_input(self) -> (Input, Charge) {
        let name = self.kind.file_name();
        let input = match self.content {
            Content::Memory(bytes) => Input::bytes(name, bytes),
            Content::Disk(file) => Input::reader(name, file),
        };
        (input, self.charge)
    }
}

pub(super) async fn receive(
    server: &Server,
    media: &Media,
    body: Body,
) -> Result<Received, Problem> {
    let limits = server.limits;
    let declared = body.size_hint().lower();
    if declared > limits.max_body {
        return Err(too_large(limits.max_body, ""));
    }
    let mut spool = Spool::new(server, declared);
    server.budget.raise(&mut spool.charge, 1).await?;
    let mut decoder = media.gzip.then(|| MultiGzDecoder::new(Vec::new()));
    let (mut chunks, mut sent, mut waited) = (body.into_data_stream(), 0, Duration::ZERO);
    loop {
        let earned = limits.client_timeout + Duration::from_secs_f64(sent as f64 / SLOWEST);
        let patience = earned.saturating_sub(waited).min(limits.client_timeout);
        let asked = Instant::now();
        let chunk = match timeout(patience, chunks.next()).await {
            Ok(Some(Ok(chunk))) => chunk,
            Ok(None) => break,
            Ok(Some(Err(_))) => return Err(Problem::bad_request("the body was cut off")),
            Err(_) => {
                let detail = "the body came too slowly; nothing was written";
                return Err(Problem::new(StatusCode::REQUEST_TIMEOUT, detail));
            }
        };
        waited += asked.elapsed();
        // A .gz file is often sent as it is, with no Content-Encoding. No format starts with 0x1f.
        if sent == 0 && chunk.starts_with(b"\x1f") {
            decoder = Some(MultiGzDecoder::new(Vec::new()));
        }
        sent += chunk.len() as u64;
        match &mut decoder {
            _ if sent > limits.max_body => return Err(too_large(limits.max_body, "")),
            Some(decoder) => spool.inflate(decoder, &chunk).await?,
            None => spool.push(&chunk).await?,
        }
    }
    if let Some(decoder) = decoder {
        spool.push(&decoder.finish().map_err(not_gzip)?).await?;
    }
    spool.finish(media)
}

struct Spool<'a> {
    server: &'a Server,
    head: Vec<u8>,
    buffer: Vec<u8>,
    file: Option<File>,
    length: u64,
    charge: Charge,
}

impl<'a> Spool<'a> {
    fn new(server: &'a Server, declared: u64) -> Self {
        Self {
            server,
            head: Vec::new(),
            buffer: Vec::with_capacity(declared.min(256 << 10) as usize),
            file: None,
            length: 0,
            charge: Charge::default(),
        }
    }

    /// Unpacks a few kilobytes at a time, so that the limits stop a body that swells.
    async fn inflate(
        &mut self,
        decoder: &mut MultiGzDecoder<Vec<u8>>,
        mut packed: &[u8],
    ) -> Result<(), Problem> {
        while !packed.is_empty() {
            let taken = decoder.write(packed).map_err(not_gzip)?;
            if taken == 0 {
                return Err(not_gzip(io::Error::other("something follows its end")));
            }
            packed = &packed[taken..];
            self.push(decoder.get_ref()).await?;
            decoder.get_mut().clear();
            tokio::task::consume_budget().await;
        }
        Ok(())
    }

    async fn push(&mut self, bytes: &[u8]) -> Result<(), Problem> {
        let most = self.server.limits.max_body;
        self.length += bytes.len() as u64;
        if self.length > most {
            return Err(too_large(most, UNPACKED));
        }
        self.head.extend(bytes.iter().take(HEAD - self.head.len()));
        if self.buffer.len() + bytes.len() > IN_MEMORY {
            self.write_out()?;
        }
        let held = self.buffer.len() + bytes.len();
        self.server.budget.raise(&mut self.charge, held).await?;
        self.buffer.extend_from_slice(bytes);
        Ok(())
    }

    fn write_out(&mut self) -> Result<(), Problem> {
        let written = block_in_place(|| {
            let file = self.file.take().map_or_else(tempfile::tempfile, Ok)?;
            self.file.insert(file).write_all(&self.buffer)
        });
        self.buffer.clear();
        written.map_err(no_room)
    }

    fn finish(mut self, media: &Media) -> Result<Received, Problem> {
        let kind = media.kind(&self.head)?;
        if self.file.is_some() {
            self.write_out()?;
        }
        let (unpacked, content) = match self.file {
            Some(mut file) => {
                let unpacked = block_in_place(|| unpacked::size(kind, &file));
                file.rewind().map_err(no_room)?;
                (unpacked, Content::Disk(file))
            }
            None => {
                self.buffer.shrink_to_fit();
                let bytes = Bytes::from(self.buffer);
                (unpacked::size(kind, &bytes), Content::Memory(bytes))
            }
        };
        if unpacked > self.server.limits.max_body {
            return Err(too_large(self.server.limits.max_body, UNPACKED));
        }
        let weight = Some(unpacked as usize).filter(|weight| *weight <= IN_MEMORY);
        Ok(Received {
            kind,
            content,
            weight,
            charge: self.charge,
        })
    }
}

fn too_large(most: u64, when: &str) -> Problem {
    let detail = format!(
        "the body is over {}{when}; send it in parts, or raise the server's --max-body",
        size(most)
    );
    Problem::new(StatusCode::PAYLOAD_TOO_LARGE, detail)
}

fn not_gzip(error: io::Error) -> Problem {
    Problem::bad_request(format!("the body is not whole gzip: {error}"))
}

fn no_room(error: io::Error) -> Problem {
    let detail =
        format!("cannot keep the body in a temporary file (TMPDIR sets the folder): {error}");
    Problem::new(StatusCode::SERVICE_UNAVAILABLE, detail)
}
