//! `--rejects` and `--max-rejects`.

use std::fs;

use serde_json::{Value, json};

use crate::support::{Sandbox, assert_contains};

fn rejects(sandbox: &Sandbox) -> Vec<Value> {
    let text = fs::read_to_string(sandbox.path("bad.jsonl")).unwrap();
    text.lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect()
}

/// A CSV of `rows` rows, of which the first `bad` have text for a number.
fn numbers(rows: usize, bad: usize) -> String {
    format!("n\n{}{}", "x\n".repeat(bad), "1\n".repeat(rows - bad))
}

const LOAD: &str = "load a.csv --into t --type n=bigint --rejects bad.jsonl";

#[test]
fn each_bad_record_is_listed_once_with_its_line_and_text() {
    let sandbox = Sandbox::new();
    let required = json!([
        {"name": "n", "type": "Integer", "options": {"required": true}},
        {"name": "m", "type": "Integer"},
    ]);
    sandbox.write("schema.json", required.to_string());
    sandbox.write("a.csv", "n,m\n1,1\nx,y\n\"2\n\",2,2\n,3\n4,4\n");
    sandbox.write(
        "b.jsonl",
        "{\"n\": 5}\n{\"n\": \n{\"n\": 6.5}\n{\"n\": 7}\n",
    );
    let flags = "--schema schema.json --rejects bad.jsonl --max-rejects 5";
    let report = sandbox.json(&format!("load a.csv b.jsonl --into t {flags}"));
    assert_eq!(
        (&report["rows"], &report["rejected_rows"]),
        (&json!(4), &json!(5))
    );
    assert_eq!(sandbox.ok("read t --format csv"), "n,m\n1,1\n4,4\n5,\n7,\n");

    let listed = rejects(&sandbox);
    let places: Vec<_> = listed
        .iter()
        .map(|r| json!([r["source"], r["line"], r["raw"]]))
        .collect();
    assert_eq!(
        places,
        [
            json!(["a.csv", 3, "x,y"]),
            json!(["a.csv", 4, "\"2\n\",2,2"]),
            json!(["a.csv", 6, ",3"]),
            json!(["b.jsonl", 2, "{\"n\": "]),
            json!(["b.jsonl", 3, "{\"n\": 6.5}"]),
        ]
    );
    assert_contains(listed[2]["reason"].as_str().unwrap(), "required");
}

#[test]
fn the_limit_is_inclusive_and_past_it_nothing_is_committed() {
    for (flag, allowed) in [("", 2), ("--max-rejects 5", 5), ("--max-rejects 10%", 20)] {
        let sandbox = Sandbox::new();
        sandbox.write("a.csv", numbers(200, allowed + 1));
        assert_contains(
            &sandbox.fails(1, &format!("{LOAD} {flag}")),
            "--max-rejects",
        );
        assert_eq!(sandbox.json("tables"), json!([]));
        sandbox.write("a.csv", numbers(200, allowed));
        sandbox.ok(&format!("{LOAD} {flag}"));
        assert_eq!(sandbox.count("t") as usize, 200 - allowed);
        assert_eq!(rejects(&sandbox).len(), allowed);
    }
}

#[test]
fn rows_read_equal_rows_written_and_rejected_when_a_late_value_restarts_the_load() {
    let sandbox = Sandbox::new();
    let row = |i: usize| match i % 997 {
        0 => format!("bad,{i},padding-padding-padding\n"),
        _ => format!("{i},{i},padding-padding-padding\n"),
    };
    let rows: String = (0..150_000).map(row).collect();
    sandbox.write("a.csv", format!("n,late,text\n{rows}1,text,\n"));
    let report = sandbox.json(&format!("{LOAD} --threads 4"));
    let lines: Vec<_> = rejects(&sandbox)
        .iter()
        .map(|r| r["line"].clone())
        .collect();
    let expected: Vec<_> = (2..150_002).step_by(997).map(Value::from).collect();
    assert_eq!(lines, expected);
    assert_eq!(report["rejected_rows"], expected.len());
    assert_eq!(sandbox.count("t") as usize + expected.len(), 150_001);
}

#[test]
fn rejecting_every_record_does_not_empty_the_table() {
    let sandbox = Sandbox::new();
    sandbox.write("a.csv", numbers(3, 0));
    sandbox.ok(LOAD);
    sandbox.write("a.csv", numbers(3, 3));
    sandbox.fails(1, &format!("{LOAD} --max-rejects 100%"));
    assert_eq!(sandbox.count("t"), 3);
}

#[test]
fn the_rejects_file_never_replaces_the_input() {
    let sandbox = Sandbox::new();
    sandbox.write("a.csv", numbers(200, 1));
    let run = sandbox.run("load a.csv --type n=bigint --rejects ./a.csv");
    assert_ne!(run.status, 0);
    assert_eq!(
        fs::read_to_string(sandbox.path("a.csv")).unwrap(),
        numbers(200, 1)
    );
}

#[test]
fn a_repeated_load_id_keeps_the_first_runs_rejects() {
    let sandbox = Sandbox::new();
    sandbox.write("a.csv", numbers(200, 1));
    for outcome in ["committed", "already_loaded"] {
        assert_eq!(
            sandbox.json(&format!("{LOAD} --load-id a"))["outcome"],
            outcome
        );
        assert_eq!(rejects(&sandbox).len(), 1);
    }
}
