//! Every folder of `tests/cases`.

use std::path::Path;

use lakeload::{ErrorKind, Input};
use serde_json::Value;

use crate::support::{TestLake, options};

#[test]
fn every_case_gives_its_table_or_its_error() {
    let folders =
        std::fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/cases")).unwrap();
    let folders: Vec<_> = folders
        .map(|entry| entry.unwrap().path())
        .filter(|path| path.is_dir())
        .collect();
    assert!(folders.len() >= 25);
    folders.iter().for_each(|folder| check(folder));
}

fn items(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}

fn check(folder: &Path) {
    let name = folder.display();
    let case: Value =
        serde_json::from_slice(&std::fs::read(folder.join("case.json")).unwrap()).unwrap();
    let partitioning = case["partitioning"]
        .as_str()
        .map_or(("no-partitioning", "true"), |spec| ("partition-by", spec));
    let options = options(&[
        ("into", "t"),
        ("strategy", case["strategy"].as_str().unwrap()),
        partitioning,
    ]);
    let (lake, expect) = (TestLake::new(), &case["expect"]);
    let loaded = items(&case["loads"]).try_for_each(|file| {
        let path = folder.join(file.as_str().unwrap());
        lake.lake
            .load(Input::path(path.to_str().unwrap()), &options)
            .map(drop)
    });
    if expect["error_mentions"].is_array() {
        let message = loaded
            .unwrap_err()
            .to_string()
            .replace(&name.to_string(), "");
        assert!(
            items(&expect["error_mentions"]).all(|word| message.contains(word.as_str().unwrap())),
            "{name}: {message}"
        );
        assert_eq!(
            lake.lake.describe("t").unwrap_err().kind(),
            ErrorKind::NotFound,
            "{name}"
        );
        return;
    }
    loaded.unwrap_or_else(|error| panic!("{name}: {error}"));
    let columns = lake.columns("t");
    for (column, column_type) in expect["types"].as_object().unwrap() {
        assert!(
            columns.contains(&format!("{column} {}", column_type.as_str().unwrap())),
            "{name}: {columns:?}"
        );
    }
    let wanted: Vec<&String> = expect["rows"][0].as_object().unwrap().keys().collect();
    assert_eq!(
        lake.lake
            .describe("t")
            .unwrap()
            .columns
            .iter()
            .find(|column| !wanted.contains(&&column.name)),
        None,
        "{name}"
    );

    // From the arrays, since a JSON parser would round the long decimals.
    let mut read = lakeload::ReadOptions::default();
    read.columns = wanted.iter().map(|name| name.to_string()).collect();
    let mut found = Vec::new();
    for batch in lake.lake.read("t", &read).unwrap() {
        let batch = batch.unwrap();
        for row in 0..batch.num_rows() {
            let text = |array: &arrow_array::ArrayRef| {
                array.is_valid(row).then(|| {
                    arrow_cast::display::array_value_to_string(array, row)
                        .unwrap()
                        .trim_end_matches('Z')
                        .to_owned()
                })
            };
            found.push(batch.columns().iter().map(text).collect::<Vec<_>>());
        }
    }
    let text = |value: &Value| {
        (!value.is_null()).then(|| {
            value
                .as_str()
                .map_or_else(|| value.to_string(), str::to_owned)
        })
    };
    let row = |row: &Value| {
        wanted
            .iter()
            .map(|name| text(&row[name]))
            .collect::<Vec<_>>()
    };
    let mut expected: Vec<_> = items(&expect["rows"]).map(row).collect();
    found.sort();
    expected.sort();
    assert_eq!(found, expected, "{name}");
}
