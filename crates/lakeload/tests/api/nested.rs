//! Options, defaults and checks reach inside nested values, whatever the input's format.

use std::sync::Arc;

use arrow_array::{ArrayRef, RecordBatch, RecordBatchIterator, StringArray, StructArray};
use lakeload::Input;
use serde_json::json;

use crate::support::{TestLake, options};

#[test]
fn text_is_read_with_the_loads_zone_and_date_format() {
    let settings = [
        ("into", "t"),
        ("timezone", "Europe/Berlin"),
        ("date-format", "%d/%m/%Y %H:%M"),
        ("type", "at=timestamp"),
        ("type", "s=struct<at:timestamp>"),
    ];
    let (local, utc) = ("01/07/2024 12:00", "2024-07-01T10:00:00Z");
    let text: ArrayRef = Arc::new(StringArray::from(vec![local]));
    let inner: ArrayRef = Arc::new(StructArray::try_from(vec![("at", text.clone())]).unwrap());
    let batch = RecordBatch::try_from_iter([("at", text), ("s", inner)]).unwrap();
    for input in [
        Input::batches(RecordBatchIterator::new(
            [Ok(batch.clone())],
            batch.schema(),
        )),
        Input::bytes(
            "t.csv",
            format!("at,s\n{local},\"{{\"\"at\"\":\"\"{local}\"\"}}\"\n"),
        ),
    ] {
        let lake = TestLake::new();
        let _ = lake.lake.load(input, &options(&settings)).unwrap();
        assert_eq!(lake.rows("t"), [json!({"at": utc, "s": {"at": utc}})]);
    }
}

#[test]
fn a_missing_field_in_a_cell_gets_its_default() {
    let lake = TestLake::new();
    let x = json!({"name": "x", "type": "Integer", "options": {"default": 3}});
    let fields = json!([{"name": "o", "type": "Object", "fields": [x]}]);
    let path = lake.write("fields.json", fields.to_string());
    let text = "id,o\n1,{}\n2,\"{\"\"x\"\":null}\"\n";
    let _ = lake
        .load("t.csv", text, &[("schema", path.as_str())])
        .unwrap();
    let rows = lake.rows("t");
    assert_eq!(
        [&rows[0]["o"], &rows[1]["o"]],
        [&json!({"x": 3}), &json!({"x": null})]
    );
}

#[test]
fn keys_that_become_one_are_a_bad_record() {
    let text = "{\"m\":[{\"1\":\"a\"},{\"1\":\"b\"}]}\n{\"m\":[{},{\"1\":\"a\",\"1.0\":\"b\"}]}\n";
    let settings = [("type", "m=array<map<int,string>>")];
    let error = TestLake::new()
        .load("t.jsonl", text, &settings)
        .unwrap_err();
    let says = "line 2, column m: a map cannot hold the key \"1\" twice";
    assert!(error.to_string().contains(says), "{error}");
}

#[test]
fn an_append_warns_once_of_fields_with_no_value() {
    let (lake, text) = (TestLake::new(), r#"{"tags":[],"u":{"a":1,"n":null}}"#);
    let load = || {
        lake.load("t.jsonl", text, &[("strategy", "append")])
            .unwrap()
            .warnings
    };
    assert!(load()[0].starts_with("no value was seen in tags, u.n,"));
    assert_eq!(load(), [""; 0]);
}
