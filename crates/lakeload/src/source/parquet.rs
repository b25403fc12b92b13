//! Parquet files. Each row group is a job.

use std::sync::Arc;

use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ParquetRecordBatchReaderBuilder};
use parquet::file::metadata::{ColumnChunkMetaData, RowGroupMetaData};

use super::blob::{Blob, Ranged};
use super::output::Output;
use super::reader::{Found, Job, Jobs, Pass, Reader, Setup};
use super::typed::{BATCH_ROWS, Layout, decode};
use crate::error::{Error, Result};
use crate::schema::arrow::parquet_view;
use crate::storage::Chunks;

const FORMAT: &str = "Parquet";
/// Wide rows make shorter batches, of about this size.
const BATCH_BYTES: usize = 4 << 20;

struct Parquet {
    layout: Layout,
    bytes: Ranged,
}

pub(super) fn open(blob: Blob, setup: &Arc<Setup>) -> Result<Box<dyn Reader>> {
    let bytes = blob.ranged()?;
    let (_, view) = footer(&blob.name, &bytes)?;
    let layout = Layout::new(&blob.name, FORMAT, view.schema(), setup)?;
    Ok(Box::new(Parquet { layout, bytes }))
}

fn footer(name: &str, bytes: &Ranged) -> Result<(Chunks, ArrowReaderMetadata)> {
    let stored = bytes.clone();
    let chunks = Chunks::over(bytes.len(), move |range| stored.read(range))?;
    if chunks.ends_with(b"PARE") {
        return Err(Error::input(format!(
            "{name} is encrypted; load a decrypted copy"
        )));
    }
    if !chunks.ends_with(b"PAR1") {
        return Err(Error::input(format!(
            "{name} has no Parquet footer: it is cut off, or is not Parquet"
        )));
    }
    let view = decode(name, FORMAT, || parquet_view(chunks.footer()?))?;
    Ok((chunks, view))
}

impl Reader for Parquet {
    fn columns(&self) -> Vec<Found> {
        self.layout.columns.clone()
    }

    fn jobs<'a>(&'a self, _: &'a Pass) -> Result<Jobs<'a>> {
        let (chunks, view) = footer(&self.layout.name, &self.bytes)?;
        self.layout.check(view.schema())?;
        let mut next_record = 0u64;
        let groups = 0..view.metadata().num_row_groups();
        Ok(Box::new(groups.map(move |index| {
            let (chunks, view, first) = (chunks.clone(), view.clone(), next_record);
            let group = view.metadata().row_group(index);
            next_record = first.saturating_add(group.num_rows().unsigned_abs());
            Ok(Job::new(decoded_size(group), move |out| {
                self.read(&chunks, &view, index, first, out)
            }))
        })))
    }
}

impl Parquet {
    fn read(
        &self,
        chunks: &Chunks,
        view: &ArrowReaderMetadata,
        index: usize,
        first: u64,
        out: &mut Output,
    ) -> Result<()> {
        let (name, group) = (&self.layout.name, view.metadata().row_group(index));
        let rows = group.num_rows().unsigned_abs();
        let row_bytes = (decoded_size(group) / rows.max(1) as usize).max(1);
        let chunks = chunks.row_group(group, &ProjectionMask::all());
        let builder = ParquetRecordBatchReaderBuilder::new_with_metadata(chunks, view.clone())
            .with_row_groups(vec![index])
            .with_batch_size((BATCH_BYTES / row_bytes).clamp(1, BATCH_ROWS));
        let mut batches = decode(name, FORMAT, || builder.build())?;
        let mut done = 0;
        while let Some(batch) = decode(name, FORMAT, || batches.next().transpose())? {
            if !out.is_writing() {
                return Ok(());
            }
            self.layout.write(&batch, first + done, out)?;
            done += batch.num_rows() as u64;
        }
        if done != rows {
            return Err(Error::input(format!(
                "{name} is damaged: row group {index} holds {done} rows, but its footer says {rows}"
            )));
        }
        Ok(())
    }
}

/// About how large the row group is as Arrow arrays.
fn decoded_size(group: &RowGroupMetaData) -> usize {
    let size = |column: &ColumnChunkMetaData| {
        let text = column.unencoded_byte_array_data_bytes().unwrap_or(0);
        let slots = column.num_values().saturating_mul(8);
        let bytes = column.uncompressed_size().max(text.saturating_add(slots));
        bytes.clamp(0, 1 << 40) as usize
    };
    group.columns().iter().map(size).sum()
}
