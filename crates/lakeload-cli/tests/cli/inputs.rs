//! Long inputs, standard input, and the limits.

use serde_json::json;

use crate::support::{BINARY, Sandbox, assert_contains};

const MILLION: usize = 1_000_000;

#[test]
fn a_value_after_a_million_piped_rows_widens_its_column() {
    let sandbox = Sandbox::new();
    let run = sandbox.run_with_stdin(
        "load - --into t",
        format!("n,code\n{}2.5,007\n", "1,7\n".repeat(MILLION)),
    );
    assert_eq!(run.status, 0, "{}", run.stderr);
    let columns = json!([{"name": "n", "type": "double"}, {"name": "code", "type": "string"}]);
    assert_eq!(sandbox.json("describe t")["columns"], columns);
    assert_eq!(sandbox.count("t"), MILLION as u64 + 1);
    assert_eq!(
        sandbox.ok("read t --where n>1 --format csv"),
        "n,code\n2.5,007\n"
    );
    assert_eq!(
        sandbox.ok("read t --limit 1 --format csv"),
        "n,code\n1.0,7\n"
    );
}

#[test]
fn a_key_after_a_million_records_becomes_a_column() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "t.jsonl",
        "{\"n\":1}\n".repeat(MILLION) + "{\"n\":2,\"late\":\"x\"}\n",
    );
    sandbox.ok("load t.jsonl");
    assert_eq!(sandbox.count("t"), MILLION as u64 + 1);
    assert_eq!(
        sandbox.ok("read t --where n>1 --format csv"),
        "n,late\n2,x\n"
    );
}

/// Runs a shell command in which `$0` is the binary. Gives its status and what it printed.
fn shell(sandbox: &Sandbox, script: &str) -> (Option<i32>, String) {
    let output = sandbox
        .program("bash")
        .args(["-c", script, BINARY])
        .output()
        .unwrap();
    (
        output.status.code(),
        String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned(),
    )
}

#[test]
fn redirected_files_and_named_pipes_are_inputs() {
    let sandbox = Sandbox::new();
    sandbox.write("t.csv", "skipped\na\n1\n");
    let (status, said) = shell(
        &sandbox,
        r#"{ read -r _; "$0" load - <(printf 'a\n2\n') --into t; } < t.csv"#,
    );
    assert_eq!(status, Some(0), "{said}");
    assert_eq!(sandbox.rows("t"), [json!({"a": 1}), json!({"a": 2})]);
}

#[test]
fn input_over_a_limit_is_refused_under_a_memory_cap() {
    let sandbox = Sandbox::new();
    let wide: Vec<String> = (0..10_001).map(|column| format!("c{column}")).collect();
    for (content, says) in [
        (
            format!("a,b\n1,2\n3,\"{}", "x".repeat(65 << 20)),
            "line 3: the record is over the limit of 64 MiB",
        ),
        (
            "x".repeat(65 << 20),
            "line 1: the record is over the limit of 64 MiB",
        ),
        (
            format!("a,b\n{}1{}2\n", "1,2\n".repeat(9), ",".repeat(1 << 20)),
            "line 11: the row has too many cells",
        ),
        (wide.join(",") + "\n1\n", "10,000 columns"),
    ] {
        sandbox.write("t.csv", content);
        let (status, said) = shell(
            &sandbox,
            r#"ulimit -v 1048576; "$0" load t.csv --threads 2"#,
        );
        assert_eq!(status, Some(1), "{said}");
        assert_contains(&said, says);
    }
    sandbox.write("t.csv", wide[1..].join(",") + "\n1\n");
    sandbox.ok("load t.csv");
    assert_eq!(
        sandbox.json("describe t")["columns"]
            .as_array()
            .unwrap()
            .len(),
        10_000
    );
}
