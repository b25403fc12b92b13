//! Avro container files.

use std::io::BufReader;
use std::sync::Arc;

use arrow_avro::reader::ReaderBuilder;

use super::blob::{Blob, Cursor, Ranged};
use super::reader::{Found, Jobs, Pass, Reader, Setup};
use super::typed::{Layout, decode};
use crate::error::{Error, Result};

const FORMAT: &str = "Avro";
/// Few, since a row's size is unknown until it is decoded.
const BATCH_ROWS: usize = 1024;

struct Avro {
    layout: Layout,
    bytes: Ranged,
}

pub(super) fn open(blob: Blob, setup: &Arc<Setup>) -> Result<Box<dyn Reader>> {
    let (bytes, name) = (blob.ranged()?, &blob.name);
    let batches = batches(name, &bytes)?;
    // The header and every block end with this mark. The decoder drops half a block silently.
    let mark = batches.avro_header().sync();
    if bytes.read(bytes.len().saturating_sub(16)..bytes.len())? != mark[..] {
        return Err(Error::input(format!(
            "{name} is cut off inside an Avro block"
        )));
    }
    let layout = Layout::new(name, FORMAT, &batches.schema(), setup)?;
    Ok(Box::new(Avro { layout, bytes }))
}

fn batches(name: &str, bytes: &Ranged) -> Result<arrow_avro::reader::Reader<BufReader<Cursor>>> {
    let stream = BufReader::with_capacity(64 << 10, bytes.opened()?.cursor());
    let builder = ReaderBuilder::new().with_batch_size(BATCH_ROWS);
    decode(name, FORMAT, || builder.build(stream))
}

impl Reader for Avro {
    fn columns(&self) -> Vec<Found> {
        self.layout.columns.clone()
    }

    fn jobs<'a>(&'a self, _: &'a Pass) -> Result<Jobs<'a>> {
        Ok(self.layout.jobs(batches(&self.layout.name, &self.bytes)?))
    }
}
