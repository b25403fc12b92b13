use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::Int32Type;
use arrow_array::{ArrayRef, BooleanArray, Int32Array, Int64Array, StringArray};
use arrow_select::filter::filter_record_batch;

use super::data::{TYPES, columns};
use super::*;
use crate::ErrorKind;
use crate::partition::{PartitionFormat, Partitioning};

/// Partitioned by the first column, which is left out of the files.
fn by_first(types: &[&str]) -> WriteSpec {
    let mut spec = spec(columns(types));
    let by = Partitioning::By("c0".into());
    let layout = Layout::resolve(&by, PartitionFormat::Day, &spec.columns);
    spec.split = Split::Partitioned(layout.unwrap());
    spec.file_columns.remove(0);
    spec
}

fn with_keys(rng: &mut Rng, spec: &WriteSpec, keys: ArrayRef) -> RecordBatch {
    let (schema, mut arrays, _) = random_batch(rng, &spec.columns, keys.len()).into_parts();
    arrays[0] = keys;
    RecordBatch::try_new(schema, arrays).unwrap()
}

/// Checks that each partition's files hold its rows in input order. Returns the files.
fn check_partitions(spec: &WriteSpec, parts: &[RecordBatch]) -> Vec<StagedFile> {
    let (files, _) = write(spec, parts).unwrap();
    let all = joined(parts);
    assert!(files.is_sorted_by_key(|file| &file.partition));
    assert_eq!(
        files.iter().map(|file| file.rows).sum::<u64>(),
        all.num_rows() as u64
    );
    let stored = all.project(&spec.file_columns).unwrap();
    for files in files.chunk_by(|a, b| a.partition == b.partition) {
        let key = files[0].partition[0]
            .as_ref()
            .map(|key| key.parse().unwrap());
        let keys = all.column(0).as_primitive::<Int32Type>().iter();
        let wanted: BooleanArray = keys.map(|own| Some(own == key)).collect();
        let found: Vec<_> = files.iter().map(|file| read(content(spec, file))).collect();
        let expected = filter_record_batch(&stored, &wanted).unwrap();
        assert_same(&joined(&found), &expected, format!("partition {key:?}"));
    }
    files
}

fn skewed_parts(
    rng: &mut Rng,
    spec: &WriteSpec,
    parts: usize,
    partitions: i32,
) -> Vec<RecordBatch> {
    let part = |_| {
        let keys = (0..rng.usize(..1500)).map(|_| match rng.bool() {
            true => None,
            false => Some(rng.i32(0..partitions)),
        });
        let keys = Arc::new(keys.collect::<Int32Array>());
        with_keys(rng, spec, keys)
    };
    (0..parts).map(part).collect()
}

#[test]
fn every_type_survives_being_cut_into_partitions() {
    for seed in 0..4 {
        let spec = by_first(&[&["int"], &TYPES[..]].concat());
        let parts = skewed_parts(&mut Rng::with_seed(seed), &spec, 2, 3);
        assert_eq!(check_partitions(&spec, &parts).len(), 4);
    }
}

#[test]
fn a_partition_has_one_file_in_input_order_however_little_memory_there_is() {
    let folder = tempfile::tempdir().unwrap();
    let local = Storage::default().locate(folder.path().to_str().unwrap());
    let mut spec = by_first(&["int", "string", "array<bigint>"]);
    let parts = skewed_parts(&mut Rng::with_seed(5), &spec, 30, 20);
    for folder in [spec.folder.clone(), local.unwrap()] {
        for (threads, memory, block) in [(1, 0, 50_000), (4, 200_000, 9_000), (4, 1 << 30, 2_000)] {
            spec.properties = [("parquet.block.size".into(), block.to_string())].into();
            (spec.folder, spec.prefix) = (folder.clone(), block.to_string());
            (spec.threads, spec.memory) = (threads, memory);
            assert_eq!(check_partitions(&spec, &parts).len(), 21);
        }
    }
    assert_eq!(std::fs::read_dir(folder.path()).unwrap().count(), 3 * 21);
}

#[test]
fn values_survive_when_a_column_outgrows_its_codes() {
    let rng = &mut Rng::with_seed(8);
    let mut spec = by_first(&["int", "bigint", "string", "string"]);
    // With each part there are more values, and longer ones, which differ only in their last byte.
    let part = |part: i64| {
        let numbers: Vec<_> = (0..600).map(|_| rng.i64(-1..part * 12)).collect();
        let texts = |text: &dyn Fn(i64) -> String| {
            let texts = numbers.iter().map(|n| (*n >= 0).then(|| text(*n)));
            Arc::new(texts.collect::<StringArray>())
        };
        let arrays: Vec<ArrayRef> = vec![
            Arc::new(Int32Array::from_iter_values((0..600).map(|row| row % 3))),
            Arc::new(Int64Array::from_iter_values(
                numbers.iter().map(|n| n << 50),
            )),
            texts(&|n| n.to_string()),
            texts(&|n| "\0".repeat(n as usize / 12) + ["", "a", "b"][n as usize % 3]),
        ];
        RecordBatch::try_new(arrow_schema(&spec.columns), arrays).unwrap()
    };
    let parts: Vec<_> = (0..28).chain(0..4).map(part).collect();
    for (threads, memory) in [(1, 0), (3, 100_000), (3, 1 << 30)] {
        (spec.threads, spec.memory, spec.prefix) = (threads, memory, memory.to_string());
        assert_eq!(check_partitions(&spec, &parts).len(), 3);
    }
    let whole = super::spec(spec.columns);
    assert_same(&read(one_file(&whole, &parts)), &joined(&parts), "one file");
}

#[test]
fn large_partitions_roll() {
    let mut spec = by_first(&["int", "bigint", "string"]);
    (spec.roll_at, spec.threads) = (20_000, 3);
    let parts = skewed_parts(&mut Rng::with_seed(6), &spec, 40, 2);
    assert!(check_partitions(&spec, &parts).len() > 6);
}

#[test]
fn parts_are_joined_in_input_order_and_files_roll() {
    let rng = &mut Rng::with_seed(7);
    let mut spec = spec(columns(&["bigint", "string"]));
    let part = |n: usize| random_batch(rng, &spec.columns, [3000, 0, 10, 500][n % 4]);
    let parts: Vec<_> = (0..40).map(part).collect();
    (spec.threads, spec.memory, spec.roll_at) = (4, 0, 30_000);
    assert_same(&read(one_file(&spec, &parts)), &joined(&parts), "one file");
    (spec.split, spec.prefix) = (Split::Rolling, "rolled".into());
    let (files, _) = write(&spec, &parts).unwrap();
    assert!(
        files.len() > 3
            && files[..files.len() - 1]
                .iter()
                .all(|file| file.bytes >= 30_000)
    );
    let found: Vec<_> = files
        .iter()
        .map(|file| read(content(&spec, file)))
        .collect();
    assert_same(&joined(&found), &joined(&parts), "rolling");
}

#[test]
fn small_parts_share_a_row_group() {
    let rng = &mut Rng::with_seed(8);
    let spec = spec(columns(&["bigint"]));
    let parts: Vec<_> = (0..100)
        .map(|_| random_batch(rng, &spec.columns, 5))
        .collect();
    assert_eq!(footer(&one_file(&spec, &parts)).num_row_groups(), 1);
}

#[test]
fn no_rows_give_a_file_only_where_there_must_be_one() {
    let mut spec = by_first(&["int", "string"]);
    assert_eq!(write(&spec, &[]).unwrap().0, []);
    spec.split = Split::Rolling;
    assert_eq!(write(&spec, &[]).unwrap().0, []);
    spec.split = Split::OneFile;
    let empty = read(one_file(&spec, &[]));
    assert_eq!((empty.num_rows(), empty.num_columns()), (0, 1));
}

#[test]
fn empty_text_joins_null_with_a_counted_warning() {
    let spec = by_first(&["string", "int"]);
    let keys = StringArray::from(vec![Some(""), None, Some("a"), Some("")]);
    let batch = with_keys(&mut Rng::with_seed(9), &spec, Arc::new(keys));
    let (files, warnings) = write(&spec, &[batch]).unwrap();
    let files: Vec<_> = files
        .iter()
        .map(|file| (file.partition[0].as_deref(), file.rows))
        .collect();
    assert_eq!(files, [(None, 3), (Some("a"), 1)]);
    assert!(warnings[0].starts_with("2 rows have empty text in the partition key c0"));
}

#[test]
fn too_many_partitions_and_no_columns_are_refused() {
    let mut spec = by_first(&["int", "int"]);
    let keys = Arc::new(Int32Array::from_iter_values(0..5));
    let parts = [with_keys(&mut Rng::with_seed(10), &spec, keys)];
    spec.max_partitions = 5;
    assert_eq!(write(&spec, &parts).unwrap().0.len(), 5);
    spec.max_partitions = 4;
    assert!(
        write(&spec, &parts)
            .unwrap_err()
            .to_string()
            .contains("--max-partitions")
    );
    spec.file_columns.clear();
    assert!(
        write(&spec, &parts)
            .unwrap_err()
            .to_string()
            .contains("no columns")
    );
}

#[test]
fn a_dropped_part_frees_those_that_wait_for_it_and_fails_the_writer() {
    let mut spec = spec(columns(&["bigint"]));
    (spec.threads, spec.memory) = (2, 0);
    let batch = random_batch(&mut Rng::with_seed(11), &spec.columns, 10);
    let writer = TableWriter::new(spec).unwrap();
    std::thread::scope(|scope| {
        let (first, mut second) = (writer.part(0).unwrap(), writer.part(1).unwrap());
        second.write(&batch).unwrap();
        let waiting = scope.spawn(|| second.finish());
        drop(first);
        waiting.join().unwrap().unwrap();
    });
    assert_eq!(writer.finish().unwrap_err().kind(), ErrorKind::Cancelled);
}

#[test]
fn a_missing_part_or_a_cancelled_load_fails_the_writer() {
    let spec = by_first(&["int", "int"]);
    let writer = TableWriter::new(spec.clone()).unwrap();
    writer.part(1).unwrap().finish().unwrap();
    assert!(writer.finish().is_err());
    spec.monitor.cancel();
    let parts = skewed_parts(&mut Rng::with_seed(12), &spec, 2, 2);
    assert_eq!(
        write(&spec, &parts).unwrap_err().kind(),
        ErrorKind::Cancelled
    );
}
