//! Processes that are killed, and processes that race.

use std::collections::BTreeMap;
use std::fs::File;
use std::time::Instant;

use arrow_array::RecordBatch;
use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use lakeload::{ErrorKind, Lake, ReadOptions};
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;
use serde_json::Value;

use crate::support::Sandbox;

const ROWS: usize = 600;

/// How many rows there are of each load.
type Tally = BTreeMap<i64, usize>;

fn write_input(sandbox: &Sandbox, tag: i64) -> String {
    let rows: String = (0..ROWS)
        .map(|n| format!("{tag},{n},p{}\n", n % 3))
        .collect();
    sandbox.write(&format!("{tag}.csv"), format!("tag,n,part\n{rows}"));
    format!("load {tag}.csv --into t")
}

fn tally(batches: impl Iterator<Item = RecordBatch>) -> Tally {
    let mut tally = Tally::new();
    for batch in batches {
        for tag in batch["tag"].as_primitive::<Int64Type>().values() {
            *tally.entry(*tag).or_default() += 1;
        }
    }
    tally
}

fn whole(tags: impl IntoIterator<Item = i64>) -> Tally {
    tags.into_iter().map(|tag| (tag, ROWS)).collect()
}

fn read(lake: &Lake, table: &str) -> Tally {
    let mut options = ReadOptions::default();
    options.columns = vec!["tag".into()];
    match lake.read(table, &options) {
        Err(error) if error.kind() == ErrorKind::NotFound => Tally::new(),
        rows => tally(rows.unwrap().map(Result::unwrap)),
    }
}

/// The rows in the files whose paths start with `prefix`, by the stock Parquet reader.
fn on_disk(sandbox: &Sandbox, prefix: &str) -> Tally {
    let paths = sandbox
        .files("lake/default/t")
        .into_iter()
        .filter(|path| path.starts_with(prefix));
    let open = |path| File::open(sandbox.path(&format!("lake/default/t/{path}"))).unwrap();
    let readers = paths.map(|path| {
        ParquetRecordBatchReaderBuilder::try_new(open(path))
            .unwrap()
            .build()
            .unwrap()
    });
    tally(readers.flatten().map(Result::unwrap))
}

/// Each table, with the start of the paths that hold its loads, and whether they pile up there.
fn views(strategy: &str) -> Vec<(&'static str, bool, &'static str, bool)> {
    match strategy {
        "full_load" => vec![("t", false, "latest.parquet", false)],
        "append" => vec![("t", true, "all.parquet/", true)],
        "snapshot" => vec![("t", false, "snapshot=", true)],
        _ => vec![
            ("t_latest", false, "latest.parquet", false),
            ("t_all", true, "all.parquet/", true),
        ],
    }
}

fn kill_fifty_times(strategy: &str) {
    let sandbox = Sandbox::new();
    let lake = Lake::open(sandbox.path("lake").to_str().unwrap()).unwrap();
    let mut random = fastrand::Rng::with_seed(9);
    let state = |last: i64, piles: bool| whole((if piles { 1 } else { last.max(1) })..=last);
    let (mut killed, mut took, mut tag) = (0, std::time::Duration::from_millis(20), 0);
    while killed < 50 {
        tag += 1;
        let line = format!(
            "{} --strategy {strategy} --partition-by part --load-id {tag} --grace 0s",
            write_input(&sandbox, tag)
        );
        let mut child = sandbox.command(&line).spawn().unwrap();
        std::thread::sleep(took.mul_f64(random.f64()));
        child.kill().unwrap();
        let finished = child.wait().unwrap().success();
        killed += usize::from(!finished);

        let (table, piles, ..) = views(strategy)[0];
        let last = if read(&lake, table) == state(tag, piles) {
            tag
        } else {
            tag - 1
        };
        if let Err(error) = lake.repair("t") {
            assert_eq!((error.kind(), last), (ErrorKind::NotFound, 0), "{error}");
        }
        for (table, piles, prefix, piles_on_disk) in views(strategy) {
            assert_eq!(
                read(&lake, table),
                state(last, piles),
                "{table} after kill {tag}"
            );
            assert_eq!(
                on_disk(&sandbox, prefix),
                state(last, piles_on_disk),
                "{prefix} after kill {tag}"
            );
        }

        let started = Instant::now();
        let outcome = sandbox.json(&line)["outcome"].clone();
        assert_eq!(
            outcome,
            if last == tag {
                "already_loaded"
            } else {
                "committed"
            }
        );
        // The kills are spread over the time that a whole load takes.
        took = match (last == tag, finished) {
            (false, _) => started.elapsed(),
            (true, true) => took.mul_f64(0.8),
            (true, false) => took,
        };
    }
    for (table, piles, prefix, piles_on_disk) in views(strategy) {
        assert_eq!(read(&lake, table), state(tag, piles));
        assert_eq!(on_disk(&sandbox, prefix), state(tag, piles_on_disk));
    }
    sandbox.ok("expire t --grace 0s");
    sandbox.ok("verify t");
    let left = sandbox.files("lake/default/t/_lakeload");
    assert!(
        !left
            .iter()
            .any(|path| path.starts_with("staging") || path.starts_with("tmp")),
        "{left:?}"
    );
}

#[test]
fn full_load_survives_kills() {
    kill_fifty_times("full_load");
}

#[test]
fn full_load_append_survives_kills() {
    kill_fifty_times("full_load_append");
}

#[test]
fn append_survives_kills() {
    kill_fifty_times("append");
}

#[test]
fn snapshot_survives_kills() {
    kill_fifty_times("snapshot");
}

/// Starts all the loads, then gives their reports.
fn race(sandbox: &Sandbox, tags: impl Iterator<Item = i64>, flags: &str) -> Vec<Value> {
    let lines: Vec<String> = tags
        .map(|tag| format!("{} {flags} --json", write_input(sandbox, tag)))
        .collect();
    let children: Vec<_> = lines
        .iter()
        .map(|line| sandbox.command(line).spawn().unwrap())
        .collect();
    let report = |child: std::process::Child| {
        let output = child.wait_with_output().unwrap();
        assert!(
            output.status.success(),
            "{}",
            String::from_utf8_lossy(&output.stderr)
        );
        serde_json::from_slice(&output.stdout).unwrap()
    };
    children.into_iter().map(report).collect()
}

#[test]
fn eight_appends_at_once_lose_nothing() {
    let sandbox = Sandbox::new();
    race(&sandbox, 1..=8, "--strategy append --partition-by part");
    assert_eq!(on_disk(&sandbox, "all.parquet/"), whole(1..=8));
    sandbox.ok("verify t");
}

#[test]
fn eight_with_one_load_id_commit_once() {
    let sandbox = Sandbox::new();
    let reports = race(
        &sandbox,
        std::iter::repeat_n(1, 8),
        "--strategy append --load-id once",
    );
    let count = |outcome: &str| {
        reports
            .iter()
            .filter(|report| report["outcome"] == outcome)
            .count()
    };
    assert_eq!((count("committed"), count("already_loaded")), (1, 7));
    assert_eq!(on_disk(&sandbox, "all.parquet/"), whole([1]));
    assert_eq!(sandbox.files("lake/default/t/_lakeload/staging"), [""; 0]);
}

#[test]
fn eight_racing_full_loads_end_at_the_last_commit() {
    for _ in 0..3 {
        let sandbox = Sandbox::new();
        let reports = race(&sandbox, 1..=8, "");
        let last = reports
            .iter()
            .position(|report| report["commit"] == 8)
            .unwrap() as i64
            + 1;
        assert_eq!(on_disk(&sandbox, "latest.parquet"), whole([last]));
        assert_eq!(sandbox.rows("t --columns tag --distinct")[0]["tag"], last);
        // This compares the table's location with the log.
        sandbox.ok("verify t");
    }
}
