//! Glue's JSON for tables and partitions.

use std::collections::BTreeMap;

use serde_json::{Map, Value, json};

use crate::catalog::hive::record::{
    self, Field, Folder, INPUT_FORMAT, OUTPUT_FORMAT, PartitionRecord, SERDE, TableRecord,
};
use crate::catalog::{Partition, TableName, value_texts};

/// What Glue takes back of a table that it gave out. The rest is its own.
const TABLE_INPUT: [&str; 10] = [
    "Name",
    "Description",
    "Owner",
    "LastAccessTime",
    "LastAnalyzedTime",
    "Retention",
    "StorageDescriptor",
    "PartitionKeys",
    "TableType",
    "Parameters",
];
const PARTITION_INPUT: [&str; 5] = [
    "Values",
    "LastAccessTime",
    "StorageDescriptor",
    "Parameters",
    "LastAnalyzedTime",
];
const STORAGE: &str = "StorageDescriptor";

pub(super) fn text(value: &Value) -> String {
    value.as_str().unwrap_or_default().into()
}

pub(super) fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

fn object(value: &Value) -> Map<String, Value> {
    value.as_object().cloned().unwrap_or_default()
}

fn input(raw: &Value, keys: &[&str]) -> Value {
    let mut fields = object(raw);
    fields.retain(|key, value| keys.contains(&key.as_str()) && !value.is_null());
    fields.into()
}

fn read_fields(list: &Value) -> Vec<Field> {
    let read = |raw: &Value| Field {
        name: text(&raw["Name"]),
        type_name: text(&raw["Type"]),
        comment: raw["Comment"].as_str().map(Into::into),
    };
    items(list).iter().map(read).collect()
}

/// These fields, each laid over the one of its name in `old`.
fn write_fields(fields: &[Field], old: &Value) -> Value {
    let known: BTreeMap<_, _> = items(old)
        .iter()
        .map(|raw| (text(&raw["Name"]), raw))
        .collect();
    let write = |field: &Field| {
        let mut raw = known
            .get(&field.name)
            .map(|raw| object(raw))
            .unwrap_or_default();
        raw.insert("Name".into(), json!(field.name));
        raw.insert("Type".into(), json!(field.type_name));
        raw.extend(
            field
                .comment
                .iter()
                .map(|comment| ("Comment".into(), json!(comment))),
        );
        Value::Object(raw)
    };
    fields.iter().map(write).collect()
}

fn read_folder(raw: &Value) -> Folder {
    Folder {
        location: text(&raw["Location"]),
        columns: read_fields(&raw["Columns"]),
        input_format: text(&raw["InputFormat"]),
        serde: text(&raw["SerdeInfo"]["SerializationLibrary"]),
        bucketed: !items(&raw["BucketColumns"]).is_empty(),
        skewed: raw["StoredAsSubDirectories"] == true,
    }
}

fn write_folder(old: &Value, location: &str, columns: &[Field]) -> Value {
    let mut raw = Value::Object(object(old));
    raw["Location"] = json!(location);
    raw["Columns"] = write_fields(columns, &old["Columns"]);
    raw
}

pub(super) fn read_table(name: &TableName, raw: &Value) -> TableRecord<Value> {
    let parameters = object(&raw["Parameters"]).into_iter();
    TableRecord {
        name: name.clone(),
        table_type: text(&raw["TableType"]),
        folder: read_folder(&raw[STORAGE]),
        keys: read_fields(&raw["PartitionKeys"]),
        parameters: parameters.map(|(key, value)| (key, text(&value))).collect(),
        raw: raw.clone(),
    }
}

pub(super) fn read_partition(raw: &Value) -> PartitionRecord<Value> {
    let values = items(&raw["Values"]).iter();
    PartitionRecord {
        values: values.map(|value| record::value(&text(value))).collect(),
        folder: read_folder(&raw[STORAGE]),
        raw: raw.clone(),
    }
}

/// What a new Parquet table has besides its location, columns and parameters.
pub(super) fn blank_table(record: &TableRecord<Value>) -> Value {
    json!({
        "Name": record.name.name,
        "TableType": record.table_type,
        "PartitionKeys": write_fields(&record.keys, &Value::Null),
        STORAGE: {
            "InputFormat": INPUT_FORMAT,
            "OutputFormat": OUTPUT_FORMAT,
            "NumberOfBuckets": -1,
            "SerdeInfo": {"SerializationLibrary": SERDE, "Parameters": {"serialization.format": "1"}},
        },
    })
}

pub(super) fn write_table(record: &TableRecord<Value>) -> Value {
    let (
        old,
        Folder {
            location, columns, ..
        },
    ) = (&record.raw[STORAGE], &record.folder);
    let mut storage = write_folder(old, location, columns);
    // Spark's serde repeats the location.
    if let Some(path) = storage.pointer_mut("/SerdeInfo/Parameters/path")
        && old["Location"] != *location
    {
        *path = json!(location);
    }
    let mut raw = input(&record.raw, &TABLE_INPUT);
    raw[STORAGE] = storage;
    raw["Parameters"] = json!(record.parameters);
    raw
}

pub(super) fn new_partition(of: &TableRecord<Value>, new: &Partition) -> Value {
    json!({
        "Values": value_texts(&new.values),
        STORAGE: write_folder(&of.raw[STORAGE], &new.location, &of.folder.columns),
    })
}

pub(super) fn retyped_partition(old: &PartitionRecord<Value>, columns: &[Field]) -> Value {
    let mut raw = input(&old.raw, &PARTITION_INPUT);
    raw[STORAGE] = write_folder(&old.raw[STORAGE], &old.folder.location, columns);
    raw
}
