//! Where a JSON input keeps its records.

use lakeload::{ErrorKind, Outcome};
use serde_json::json;

use crate::support::TestLake;

const A: &str = r#"{"id":1,"s":"]},\"{["}"#;
const B: &str = r#"{"id":2,"s":"é"}"#;

#[track_caller]
fn assert_both(name: &str, text: impl AsRef<[u8]>, settings: &[(&str, &str)]) -> Vec<String> {
    let (lake, shown) = (
        TestLake::new(),
        String::from_utf8_lossy(text.as_ref()).into_owned(),
    );
    let report = lake.load(name, text, settings).expect(&shown);
    let both = [json!({"id": 1, "s": "]},\"{["}), json!({"id": 2, "s": "é"})];
    assert_eq!(lake.rows("t"), both, "{name}: {shown}");
    report.notes
}

#[test]
fn every_layout_gives_the_same_table_under_any_name() {
    let pretty = |text: &str| format!("{:#}", text.parse::<serde_json::Value>().unwrap());
    for text in [
        format!("{A}\n{B}"),
        format!("\u{feff}\r\n{A}\r\n \r\n\u{feff}{B} \r\n\u{1a}"),
        format!("{A}\r{B}\r"),
        format!("{A},\n{B},\n"),
        format!("{A}{B}"),
        format!("{}\n{}\n", pretty(A), pretty(B)),
        format!("[{A},{B}]"),
        format!("[\n{A},\n{B},\n]\n"),
        format!("[{A}]\n[]\n[{B}]\n"),
        pretty(&format!("[{A},{B}]")),
        pretty(&format!("{{\"data\":[{A},{B}]}}")),
    ] {
        for name in ["in.json", "in.jsonl", "in"] {
            assert_both(name, &text, &[]);
        }
    }
    assert_both("in.json", format!("\u{1e}{A}\n\u{1e}{B}\n"), &[]);
    let text = format!("\u{feff}[{A},{B}]");
    let utf16: Vec<u8> = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
    assert_both("in.json", utf16, &[]);
}

#[test]
fn records_under_a_key_are_found_and_the_summary_says_so() {
    for (text, said) in [
        (format!(r#"{{"users":[{A},{B}]}}"#), "\"users\""),
        (
            format!(r#"{{"totalCount":2,"users":[{A},{B}],"next":null}}"#),
            "\"totalCount\", \"next\"",
        ),
        (
            format!(r#"{{"shop":"x","results":[{A},{B}],"errors":[{{}}]}}"#),
            "\"shop\"",
        ),
        (
            format!(r#"{{"data":{{"users":[{A},{B}]}},"meta":{{}}}}"#),
            "\"data.users\"",
        ),
    ] {
        let notes = assert_both("in.json", text, &[]).join("\n");
        assert!(
            notes.contains("--records-at") && notes.contains(said),
            "{notes}"
        );
    }
}

#[test]
fn an_object_with_data_of_its_own_is_one_record() {
    let order = format!(r#"{{"order_id":7,"items":[{A},{B}]}}"#);
    let lake = TestLake::new();
    let report = lake.load("in.json", &order, &[]).unwrap();
    assert!(
        report.rows == 1 && report.warnings[0].contains("--records-at"),
        "{report:?}"
    );
    assert_both("in.json", &order, &[("records-at", "items")]);

    let only_items = format!(r#"{{"items":[{A},{B}]}}"#);
    assert_eq!(
        lake.load("in.json", &only_items, &[]).unwrap().rows,
        1,
        "the table has that column"
    );
    for (name, settings) in [("in.jsonl", &[][..]), ("in.json", &[("records-at", ".")])] {
        assert_eq!(
            TestLake::new()
                .load(name, &only_items, settings)
                .unwrap()
                .rows,
            1
        );
    }
}

#[test]
fn records_at_takes_paths_and_pages() {
    for text in [
        format!(r#"{{"x":[[1],{{"a":2}}],"a":{{"b":[{A},{B}],"c":"}}"}}}}"#),
        format!(r#"{{"a.b":[{A},{B}]}}"#),
        format!("{{\"a\":{{\"b\":[{A}]}}}}\n{{\"a\":{{\"b\":null}}}}\n{{\"a\":{{\"b\":{B}}}}}\n"),
        format!(r#"[{{"a":{{"b":[{A}]}}}},{{"a":{{"b":[{B}]}}}}]"#),
    ] {
        assert_both("in.json", text, &[("records-at", "a.b")]);
    }
}

#[test]
fn several_lists_or_a_wrong_key_name_the_choices() {
    let text = format!(r#"{{"users":[{A}],"orders":[{B}]}}"#);
    for settings in [&[][..], &[("records-at", "user")]] {
        let error = TestLake::new()
            .load("in.json", &text, settings)
            .unwrap_err()
            .to_string();
        assert!(
            error.contains("--records-at") && error.contains(r#""users", "orders""#),
            "{error}"
        );
    }
    let pages = format!("[{{\"data\":[{A}]}},{{\"other\":[{B}]}}]");
    let error = TestLake::new()
        .load("in.json", pages, &[("records-at", "data")])
        .unwrap_err();
    assert!(error.to_string().contains("no such key"), "{error}");
}

#[test]
fn no_records_is_an_empty_input() {
    for text in ["[]", "[\n]\n", r#"{"data":[],"count":0}"#, " \n"] {
        let report = TestLake::new().load("in.json", text, &[("strategy", "append")]);
        assert_eq!(report.unwrap().outcome, Outcome::NothingToLoad, "{text}");
    }
}

#[test]
fn a_document_cut_anywhere_is_refused_even_with_rejects() {
    let lake = TestLake::new();
    let rejects = lake.path("rejects.jsonl");
    let settings = [
        ("rejects", rejects.to_str().unwrap()),
        ("max-rejects", "100"),
    ];
    let record = r#"{"a":[true,null,-1.5e3,"\u00e9\n"]}"#;
    for text in [
        format!("[\n{record},\n{record}\n]"),
        format!("{{\"data\":[\n{record},\n{record}\n]}}"),
    ] {
        for length in 1..text.len() {
            let cut = &text[..length];
            let error = lake.load("in.json", cut, &settings).expect_err(cut);
            assert!(
                error.kind() == ErrorKind::Input && error.to_string().contains("cut off"),
                "{cut}: {error}"
            );
            assert_eq!(
                error.faults()[0].line,
                Some(cut.trim_end().lines().count() as u64),
                "{cut}"
            );
        }
    }
}

#[test]
fn a_syntax_error_names_its_line_and_cause() {
    for (value, cause) in [
        ("{\"a\":1,}", "trailing commas"),
        ("{'a':1}", "quotes"),
        ("{a:1}", "a key in double quotes"),
        ("{\"a\" 1}", "a colon"),
        ("{\"a\":007}", "leading zero"),
        ("{\"a\":1.}", "a digit"),
        ("{\"a\":\"C:\\dir\"}", "backslash"),
        ("{\"a\":\"x\ty\"}", "a tab"),
        ("{\"a\":None}", "None"),
        ("{\"a\":1 // one", "comments"),
        ("{\"a\":[1}", "a comma or ]"),
    ] {
        for text in [
            format!("{A}\n\n{value}\n{B}\n"),
            format!("[\n{A},\n{value},\n{B}]"),
        ] {
            let error = TestLake::new().load("in.json", &text, &[]).unwrap_err();
            let message = error.to_string();
            assert!(
                error.kind() == ErrorKind::Input
                    && message.contains("line 3")
                    && message.contains(cause),
                "{text}: {message}"
            );
        }
    }
}

#[test]
fn a_broken_first_line_is_one_bad_record() {
    for first in [
        "{\"id\":0,\"s\":\"x",
        "{\"id\":0,",
        "{\"id\":",
        "[INFO] starting",
        "id,s",
    ] {
        let lake = TestLake::new();
        let rejects = lake.path("rejects.jsonl");
        let settings = [("rejects", rejects.to_str().unwrap()), ("max-rejects", "1")];
        assert_both("in.jsonl", format!("{first}\n{A}\n{B}\n"), &settings);
    }
}
