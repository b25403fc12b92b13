//! What the targets in `fuzz/` call. Each takes any bytes, and panics only on a fault of ours.

use chrono::DateTime;

use crate::partition::{Layout, PartitionFormat, Partitioning};
use crate::read::PartitionFilter;
use crate::schema::Column;
use crate::source::harness::read;
use crate::{Definition, Input, InputOptions};

/// Delimited text. The first byte picks the options and where the chunks are cut.
pub fn csv(data: &[u8]) {
    let Some((choice, content)) = data.split_first() else {
        return;
    };
    let mut options = InputOptions::default();
    match choice % 16 {
        0 => options.no_header = true,
        1 => options.skip_rows = Some(1),
        2 => options.decimal_comma = true,
        3 => options.delimiter = Some(" ".into()),
        4 => options.null_values = vec!["0".into(), "-".into()],
        5 => options.date_format = Some("%d%m%y".into()),
        6 => options.timezone = Some("Pacific/Apia".into()),
        7 => options.encoding = Some("utf-16le".into()),
        _ => {}
    }
    same_in_chunks("in.csv", content, &options, *choice);
}

/// JSON and JSON Lines. The first byte picks which, and where the chunks are cut.
pub fn json(data: &[u8]) {
    if let Some((choice, content)) = data.split_first() {
        let name = ["in.json", "in.jsonl"][usize::from(choice % 2)];
        same_in_chunks(name, content, &InputOptions::default(), *choice);
    }
}

fn same_in_chunks(name: &str, content: &[u8], options: &InputOptions, choice: u8) {
    let table = |job_bytes| {
        let loaded = read(Input::bytes(name, content.to_vec()), options, 1, job_bytes).ok()?;
        Some((loaded.columns, loaded.rows, loaded.rejects))
    };
    assert_eq!(table(1 << 20), table(1 + usize::from(choice / 16) * 9));
}

/// A column of each kind, and a value for it.
fn columns() -> (Vec<Column>, Vec<Option<String>>) {
    let table = [
        ("n", "bigint", Some("6")),
        ("x", "double", Some("-0.5")),
        ("m", "decimal(38,2)", Some("1.25")),
        ("s", "string", Some("06")),
        ("b", "boolean", Some("true")),
        ("d", "date", Some("2024-06-15")),
        ("t", "timestamp", Some("2024-06-15 10:00:00")),
        ("year", "tinyint", None),
        ("o", "struct<a:int,l:array<string>>", None),
    ];
    let column = |(name, kind, value): (&str, &str, Option<&str>)| {
        let column = Column::new(name, kind.parse().expect("a Hive type"));
        (column, value.map(String::from))
    };
    table.into_iter().map(column).unzip()
}

/// `--where`. No row passes both a condition and its negation.
pub fn condition(data: &[u8]) {
    let ((columns, values), text) = (columns(), String::from_utf8_lossy(data));
    let passes = |text: &str| {
        PartitionFilter::new(&columns, Some(text)).and_then(|filter| filter.matches(&values))
    };
    if passes(&text).unwrap_or(false) {
        assert!(!passes(&format!("NOT ({text}\n)")).unwrap_or(false));
    }
}

/// `--partition-by`. The keys of a layout have distinct names.
pub fn partition_spec(data: &[u8]) {
    let (columns, _) = columns();
    let spec = Partitioning::By(String::from_utf8_lossy(data).into());
    if let Ok(layout) = Layout::resolve(&spec, PartitionFormat::Day, &columns) {
        let keys = layout.key_columns(&columns).into_iter().map(|key| key.name);
        assert_eq!(
            keys.collect::<std::collections::HashSet<_>>().len(),
            layout.keys.len()
        );
    }
}

/// Macros: the first line is a definition's string, and the others are the arguments `a` to `c`.
/// The bytes are also tried as a whole definition.
pub fn macros(data: &[u8]) {
    let text = String::from_utf8_lossy(data);
    let mut lines = text.lines();
    let definition = serde_json::json!({
        "name": "SnapshotParquet",
        "type": "batchsink",
        "properties": { "name": "t", "basePath": lines.next() },
    });
    let args = ["a", "b", "c"].into_iter().zip(lines);
    let args: Vec<_> = args
        .map(|(key, value)| (key.into(), value.into()))
        .collect();
    for text in [&definition.to_string(), &*text] {
        drop(Definition::parse(text, &args, Some(DateTime::UNIX_EPOCH)));
    }
}

/// A metastore's reply.
pub fn thrift_reply(data: &[u8]) {
    crate::catalog::read_thrift_reply(data);
}

/// Keeps the targets working, and what they once found mended.
#[test]
fn every_seed_passes() {
    let targets = [
        ("csv", csv as fn(&[u8])),
        ("json", json),
        ("condition", condition),
        ("partition_spec", partition_spec),
        ("macros", macros),
        ("thrift_reply", thrift_reply),
    ];
    for (name, target) in targets {
        let folder = format!("{}/../../fuzz/seeds/{name}", env!("CARGO_MANIFEST_DIR"));
        for seed in std::fs::read_dir(folder).unwrap() {
            target(&std::fs::read(seed.unwrap().path()).unwrap());
        }
    }
}
