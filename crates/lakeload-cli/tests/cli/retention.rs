//! `--retain` and `cleanPartitionsOlderThan`.

use serde_json::{Value, json};

use crate::support::{Sandbox, assert_contains};

const DEC_24: &str = "snapshot=1450915200000";
const DEC_25: &str = "snapshot=1451001600000";
const JAN_1: &str = "snapshot=1451606400000";

fn sink() -> Sandbox {
    let sandbox = Sandbox::new();
    let properties = json!({"name": "t", "cleanPartitionsOlderThan": "7d", "types": {"n": "int"}});
    let sink = json!({"name": "SnapshotParquet", "type": "batchsink", "properties": properties});
    sandbox.write("d.json", sink.to_string());
    sandbox
}

fn snapshot(sandbox: &Sandbox, n: u32, at: &str) -> Value {
    sandbox.write("a.csv", format!("n\n{n}\n"));
    sandbox.json(&format!("load a.csv --config d.json --at {at}"))
}

/// The folders below `base` that hold published files.
fn folders(sandbox: &Sandbox, base: &str) -> Vec<String> {
    let mut files = sandbox.files(base);
    files.retain(|file| !file.starts_with("_lakeload/"));
    let folder = |file: &String| file.rsplit_once('/').unwrap().0.to_owned();
    files.iter().map(folder).collect()
}

#[test]
fn seven_days_keeps_the_boundary_and_a_failed_load_deletes_nothing() {
    let sandbox = sink();
    snapshot(&sandbox, 24, "2015-12-24T00:00:00Z");
    snapshot(&sandbox, 25, "2015-12-25T00:00:00Z");
    sandbox.write("a.csv", "n\nx\n");
    sandbox.fails(1, "load a.csv --config d.json --at 2016-01-01T00:00:00Z");
    assert_eq!(folders(&sandbox, "lake/t"), [DEC_24, DEC_25]);

    snapshot(&sandbox, 1, "2016-01-01T00:00:00Z");
    assert_eq!(folders(&sandbox, "lake/t"), [DEC_25, JAN_1]);
    assert!(!sandbox.path("lake/t").join(DEC_24).exists());
    assert_eq!(sandbox.rows("t"), [json!({"n": 1})]);
    assert_eq!(sandbox.rows("t --as-of 2015-12-25"), [json!({"n": 25})]);
    sandbox.fails(1, "read t --as-of 2015-12-24T12:00:00Z");
    // The log would miss the deleted files if it still listed them.
    sandbox.ok("verify t");
}

#[test]
fn a_backfill_is_kept_but_not_read() {
    let sandbox = sink();
    snapshot(&sandbox, 1, "2016-01-01");
    snapshot(&sandbox, 24, "2015-12-24");
    assert_eq!(folders(&sandbox, "lake/t"), [DEC_24, JAN_1]);
    assert_eq!(sandbox.rows("--config d.json"), [json!({"n": 1})]);
}

#[test]
fn the_snapshot_just_superseded_waits_for_the_next_run() {
    let sandbox = sink();
    snapshot(&sandbox, 24, "2015-12-24");
    let report = snapshot(&sandbox, 1, "2016-01-01");
    assert_contains(&report["notes"].to_string(), "next");
    assert_eq!(folders(&sandbox, "lake/t"), [DEC_24, JAN_1]);
    snapshot(&sandbox, 2, "2016-01-02");
    assert_eq!(
        folders(&sandbox, "lake/t"),
        [JAN_1, "snapshot=1451692800000"]
    );

    let sandbox = sink();
    snapshot(&sandbox, 24, "2015-12-24");
    snapshot(&sandbox, 1, "2016-01-01 --grace 0s");
    assert_eq!(folders(&sandbox, "lake/t"), [JAN_1]);
}

#[test]
fn expire_never_takes_the_current_snapshot() {
    let sandbox = sink();
    snapshot(&sandbox, 24, "2015-12-24");
    snapshot(&sandbox, 25, "2015-12-25");
    sandbox.ok("expire t --older-than 1s --grace 0s --dry-run");
    assert_eq!(folders(&sandbox, "lake/t"), [DEC_24, DEC_25]);
    sandbox.ok("expire t --older-than 1s --grace 0s");
    assert_eq!(folders(&sandbox, "lake/t"), [DEC_25]);
}

#[test]
fn a_date_partition_goes_once_all_of_it_is_too_old_unless_this_load_wrote_it() {
    let sandbox = Sandbox::new();
    let load = |days: &str, at: &str| {
        sandbox.write("a.csv", format!("day\n{}\n", days.replace(' ', "\n")));
        let flags = "--strategy append --partition-by day --partition-format year/month";
        sandbox.ok(&format!(
            "load a.csv --into t {flags} --retain 7d --at {at}"
        ));
        let mut months = folders(&sandbox, "lake/default/t/all.parquet");
        months.dedup();
        assert_eq!(
            months.len(),
            sandbox.json("partitions t").as_array().unwrap().len()
        );
        months.join(" ").replace("year=2015/month=", "")
    };
    assert_eq!(
        load("2015-09-30 2015-10-01 2015-11-01", "2015-12-01"),
        "09 10 11"
    );
    assert_eq!(
        load("2015-09-02 2015-12-07", "2015-12-07T23:59:59Z"),
        "09 11 12"
    );
    assert_eq!(load("2015-12-08", "2015-12-08"), "12");
}
