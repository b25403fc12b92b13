//! Projection, conditions and output formats.

use arrow_array::RecordBatch;
use bytes::Bytes;
use lakeload::{ErrorKind, OutputFormat, ReadOptions};
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;
use serde_json::{Value, json};

use crate::support::TestLake;

fn choosing(columns: &str, filter: Option<&str>) -> ReadOptions {
    let mut options = ReadOptions::default();
    options.columns = columns.split_terminator(',').map(String::from).collect();
    options.filter = filter.map(String::from);
    options
}

fn written(lake: &TestLake, format: OutputFormat) -> Vec<u8> {
    let (mut rows, mut out) = (
        lake.lake.read("t", &ReadOptions::default()).unwrap(),
        Vec::new(),
    );
    rows.write(format, &mut out).unwrap();
    out
}

/// Two appends by `region` and month. The second adds a column and a struct field.
fn events() -> TestLake {
    let lake = TestLake::new();
    let first = json!([
        {"id": 1, "region": "eu", "ts": "2024-05-31T23:59:59Z", "amount": 5, "user": {"plan": "free"}},
        {"id": 2, "region": "eu", "ts": "2024-06-01T00:00:00Z", "amount": 50, "user": {"plan": "pro"}},
        {"id": 3, "region": "a/b=c", "ts": "2024-06-02T00:00:00Z", "user": null},
        {"id": 4, "ts": null, "amount": 7},
    ]);
    let second = json!([{"id": 5, "region": "us", "ts": "2024-06-03T00:00:00Z", "Paid?": true, "user": {"age": 30}}]);
    let settings = [("strategy", "append"), ("partition-by", "region/ts:month")];
    for records in [first, second] {
        let _ = lake.load("e.json", records.to_string(), &settings).unwrap();
    }
    lake
}

#[test]
fn conditions_follow_sql_over_keys_columns_and_fields() {
    let lake = events();
    for (condition, expected) in [
        ("month = 6", &[2, 3, 5][..]),
        ("month = '06' AND amount > 10", &[2]),
        ("month <> 6", &[1]),
        ("NOT month = 6 OR amount = 7", &[1, 4]),
        ("month IS NULL AND region IS NULL", &[4]),
        ("region = 'a/b=c'", &[3]),
        ("region NOT IN ('eu', NULL)", &[]),
        ("region LIKE '_u' OR id = 5", &[1, 2, 5]),
        ("amount IS NULL", &[3, 5]),
        ("NOT amount BETWEEN 6 AND 10", &[1, 2]),
        ("amount > id", &[1, 2, 4]),
        ("ts >= '2024-06-01' AND ts < '2024-06-02'", &[2]),
        ("user.plan = 'pro' OR user.age = 30", &[2, 5]),
        ("user.age IS NULL", &[1, 2, 3, 4]),
        ("user IS NULL", &[3, 4]),
        ("paid", &[5]),
        ("NOT paid", &[]),
    ] {
        let options = choosing("id", Some(condition));
        let rows = lake.read("t", &options).unwrap();
        let mut ids: Vec<u64> = rows.iter().map(|row| row["id"].as_u64().unwrap()).collect();
        ids.sort();
        assert_eq!(ids, expected, "{condition}");
        let count = lake.lake.read("t", &options).unwrap().count_rows().unwrap();
        assert_eq!(count, expected.len() as u64, "{condition}");
    }
}

#[test]
fn columns_come_in_the_order_asked_for() {
    let lake = events();
    let read = |columns, filter| lake.read("t", &choosing(columns, Some(filter)));
    let rows = read("month, User.Plan,Paid?,id", "id = 2").unwrap();
    assert_eq!(
        rows[0].to_string(),
        r#"{"month":"06","user.plan":"pro","paid":null,"id":2}"#
    );
    assert_eq!(
        read("user", "user.plan = 'pro'").unwrap(),
        [json!({"user": {"plan": "pro", "age": null}})]
    );
    for columns in ["id,ID", "user.name", "id.a", "idd"] {
        assert_eq!(
            read(columns, "true").unwrap_err().kind(),
            ErrorKind::Usage,
            "{columns}"
        );
    }
}

#[test]
fn distinct_comes_before_limit() {
    let lake = events();
    let mut options = choosing("month", None);
    options.distinct = true;
    let mut months: Vec<String> = lake
        .read("t", &options)
        .unwrap()
        .iter()
        .map(|row| row["month"].to_string())
        .collect();
    months.sort();
    assert_eq!(months, ["\"05\"", "\"06\"", "null"]);
    options.filter = Some("amount > 6".into());
    assert_eq!(
        lake.lake.read("t", &options).unwrap().count_rows().unwrap(),
        2
    );
    (options.columns, options.filter, options.limit) = (vec!["paid".into()], None, Some(2));
    assert_eq!(
        lake.read("t", &options).unwrap(),
        [json!({"paid": null}), json!({"paid": true})]
    );
}

const EVERY_TYPE: &str = concat!(
    r#"{"n":-9223372036854775808,"x":0.1,"d":12345678901234567890123456.780,"b":true,"day":"2024-06-15","#,
    r#""ts":"2024-06-15T10:30:00.000001Z","s":"a,\"b\"\né","list":[1,null],"o":{"k":""}}"#,
    "\n",
    r#"{"n":null,"x":null,"d":null,"b":null,"day":null,"ts":null,"s":"","list":null,"o":null}"#,
    "\n",
);

fn every_type() -> TestLake {
    let lake = TestLake::new();
    let _ = lake
        .load("t.jsonl", EVERY_TYPE, &[("type", "d=decimal(38,3)")])
        .unwrap();
    lake
}

#[test]
fn text_formats_are_exact() {
    let lake = every_type();
    let text = |format| String::from_utf8(written(&lake, format)).unwrap();
    assert_eq!(text(OutputFormat::JsonLines), EVERY_TYPE);
    let lines = EVERY_TYPE
        .lines()
        .map(|line| serde_json::from_str::<Value>(line).unwrap());
    assert_eq!(lake.rows("t"), lines.collect::<Vec<_>>());
    assert_eq!(
        text(OutputFormat::Csv),
        concat!(
            "n,x,d,b,day,ts,s,list,o\n",
            "-9223372036854775808,0.1,12345678901234567890123456.780,true,2024-06-15,",
            "2024-06-15T10:30:00.000001Z,\"a,\"\"b\"\"\né\",\"[1,null]\",\"{\"\"k\"\":\"\"\"\"}\"\n",
            ",,,,,,\"\",,\n"
        )
    );
}

#[test]
fn binary_formats_hold_the_same_batches() {
    let lake = every_type();
    let expected: Vec<RecordBatch> = lake
        .lake
        .read("t", &ReadOptions::default())
        .unwrap()
        .map(Result::unwrap)
        .collect();
    let bytes = |format| std::io::Cursor::new(written(&lake, format));
    let file = arrow_ipc::reader::FileReader::try_new(bytes(OutputFormat::Arrow), None).unwrap();
    assert_eq!(file.map(Result::unwrap).collect::<Vec<_>>(), expected);
    let stream =
        arrow_ipc::reader::StreamReader::try_new(bytes(OutputFormat::ArrowStream), None).unwrap();
    assert_eq!(stream.map(Result::unwrap).collect::<Vec<_>>(), expected);
    let parquet = ParquetRecordBatchReaderBuilder::try_new(Bytes::from(written(
        &lake,
        OutputFormat::Parquet,
    )))
    .unwrap();
    assert_eq!(
        parquet
            .build()
            .unwrap()
            .map(Result::unwrap)
            .collect::<Vec<_>>(),
        expected
    );
}

#[test]
fn excel_csv_keeps_formulas_as_text_and_numbers_as_numbers() {
    let lake = TestLake::new();
    let texts = ["=1+1", "+44", "-x", "@A1", "\t=1", " =1", "a;=1", "plain"];
    let records = texts.map(|text| json!({"s": text, "n": -1}));
    let _ = lake
        .load("t.json", json!(records).to_string(), &[])
        .unwrap();
    assert_eq!(
        String::from_utf8(written(&lake, OutputFormat::ExcelCsv)).unwrap(),
        "\u{feff}s,n\r\n'=1+1,-1\r\n'+44,-1\r\n'-x,-1\r\n'@A1,-1\r\n\"'\t=1\",-1\r\n\"' =1\",-1\r\n\"a;=1\",-1\r\nplain,-1\r\n"
    );
    let _ = lake
        .load(
            "t.csv",
            written(&lake, OutputFormat::Csv),
            &[("into", "again")],
        )
        .unwrap();
    assert_eq!(lake.rows("again"), records);
}

#[test]
fn every_codec_reads_back() {
    let (lake, options) = (TestLake::new(), choosing("s,o.k", Some("b")));
    for codec in ["snappy", "zstd", "gzip", "lzo", "none"] {
        let _ = lake
            .load("t.jsonl", EVERY_TYPE, &[("compression", codec)])
            .unwrap();
        assert_eq!(lake.rows("t"), every_type().rows("t"), "{codec}");
        assert_eq!(
            lake.read("t", &options).unwrap(),
            [json!({"s": "a,\"b\"\né", "o.k": ""})]
        );
    }
}

#[test]
fn a_damaged_file_is_an_error_or_rows_and_never_a_panic() {
    for codec in ["none", "lzo"] {
        let lake = TestLake::new();
        let settings = [("strategy", "append"), ("compression", codec)];
        let report = lake
            .load("t.jsonl", EVERY_TYPE.repeat(20), &settings)
            .unwrap();
        let path = report.files[0].strip_prefix("file://").unwrap();
        let (whole, mut random) = (std::fs::read(path).unwrap(), fastrand::Rng::with_seed(2));
        let mut refused = 0;
        for _ in 0..100 {
            let mut damaged = whole.clone();
            damaged[random.usize(..whole.len())] = random.u8(..);
            std::fs::write(path, damaged).unwrap();
            let rows = lake.lake.read("t", &choosing("", Some("n < 0 OR s = ''")));
            if let Err(error) = rows.unwrap().write(OutputFormat::Csv, std::io::sink()) {
                assert!(error.to_string().contains(path), "{error}");
                refused += 1;
            }
        }
        assert!(refused > 10);
    }
}
