//! Help, completions and wrong command lines.

use crate::support::{Sandbox, assert_contains};

#[test]
fn every_command_has_help_with_an_example() {
    let sandbox = Sandbox::new();
    let overview = sandbox.ok("--help");
    let listed = overview
        .split("Commands:\n")
        .nth(1)
        .unwrap()
        .split("\n\n")
        .next()
        .unwrap();
    let names = listed
        .lines()
        .filter(|line| !line.starts_with("   "))
        .filter_map(|line| line.split_whitespace().next());
    let names: Vec<&str> = names.filter(|name| *name != "help").collect();
    assert!(names.len() >= 16, "{names:?}");
    for name in names {
        let help = sandbox.ok(&format!("{name} --help"));
        assert_contains(
            help.split("\nExample").nth(1).unwrap(),
            &format!("lakeload {name}"),
        );
    }
    assert_contains(&sandbox.ok("load --help"), "{load_id}, {n}");
    assert_contains(&sandbox.ok("--version"), env!("CARGO_PKG_VERSION"));
}

#[test]
fn completions_know_the_flags() {
    let sandbox = Sandbox::new();
    for shell in ["bash", "zsh", "fish", "powershell", "elvish"] {
        assert_contains(&sandbox.ok(&format!("completions {shell}")), "partition-by");
    }
    sandbox.write("completions.bash", sandbox.ok("completions bash"));
    assert!(
        sandbox
            .program("bash")
            .args(["-n", "completions.bash"])
            .status()
            .unwrap()
            .success()
    );
    assert_eq!(sandbox.files(""), ["completions.bash"]);
}

#[test]
fn wrong_usage_is_status_2_and_json_too() {
    let sandbox = Sandbox::new();
    assert_contains(&sandbox.fails(2, ""), "Usage: lakeload");
    assert_contains(&sandbox.fails(2, "lod a.csv"), "'load'");
    assert_contains(
        &sandbox.fails(2, "load a.csv --stratgy append"),
        "--strategy",
    );
    assert_contains(
        &sandbox.fails(2, "load a.csv --no-partitioning --partition-by a"),
        "cannot be used with",
    );
    let run = sandbox.run("restore t --json");
    assert_eq!(
        (run.status, &run.json()["error"]["kind"]),
        (2, &"usage".into())
    );
    assert_contains(&run.stderr, "--commit");
}

#[test]
fn a_misplaced_argument_shows_no_password_and_no_control_character() {
    let sandbox = Sandbox::new();
    assert!(
        !sandbox
            .fails(2, "tables postgres://app:hunter2@db/shop")
            .contains("hunter2")
    );
    assert!(
        !sandbox
            .fails(2, "tables \u{1b}]0;title\u{7}\u{9b}")
            .contains(['\u{1b}', '\u{7}', '\u{9b}'])
    );
}
