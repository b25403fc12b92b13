//! How values are spelled in JSON and CSV.

use std::fmt::{Debug, Write};
use std::ops::Range;

use arrow_array::cast::AsArray;
use arrow_array::types::{
    Date32Type, Decimal128Type, Float32Type, Float64Type, Int8Type, Int16Type, Int32Type,
    Int64Type, TimestampMicrosecondType,
};
use arrow_array::{Array, ArrowPrimitiveType};
use arrow_schema::DataType;
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use chrono::{DateTime, NaiveDate, SecondsFormat};

/// Appends a value that is not null, with no quotes. A nested one is JSON.
pub(super) fn plain(array: &dyn Array, row: usize, out: &mut String) {
    fn value<T: ArrowPrimitiveType>(array: &dyn Array, row: usize) -> T::Native {
        array.as_primitive::<T>().value(row)
    }
    match array.data_type() {
        DataType::Utf8 => out.push_str(array.as_string::<i32>().value(row)),
        DataType::Boolean => show(array.as_boolean().value(row), out),
        DataType::Int8 => show(value::<Int8Type>(array, row), out),
        DataType::Int16 => show(value::<Int16Type>(array, row), out),
        DataType::Int32 => show(value::<Int32Type>(array, row), out),
        DataType::Int64 => show(value::<Int64Type>(array, row), out),
        DataType::Float32 => float(value::<Float32Type>(array, row), out),
        DataType::Float64 => float(value::<Float64Type>(array, row), out),
        DataType::Decimal128(..) => {
            out.push_str(&array.as_primitive::<Decimal128Type>().value_as_string(row))
        }
        DataType::Binary => STANDARD.encode_string(array.as_binary::<i32>().value(row), out),
        DataType::Date32 => date(value::<Date32Type>(array, row), out),
        DataType::Timestamp(..) => timestamp(value::<TimestampMicrosecondType>(array, row), out),
        _ => nested(array, row, out),
    }
}

fn show(value: impl Debug, out: &mut String) {
    write!(out, "{value:?}").expect("a string takes any text");
}

fn float(value: impl Debug + Copy + Into<f64>, out: &mut String) {
    match value.into() {
        f64::INFINITY => out.push_str("Infinity"),
        f64::NEG_INFINITY => out.push_str("-Infinity"),
        _ => show(value, out),
    }
}

/// Beyond the calendar's 262,000 years, the stored count is all that can be shown.
fn date(days: i32, out: &mut String) {
    match NaiveDate::from_epoch_days(days) {
        Some(date) => show(date, out),
        None => show(days, out),
    }
}

fn timestamp(micros: i64, out: &mut String) {
    match DateTime::from_timestamp_micros(micros) {
        Some(time) => out.push_str(&time.to_rfc3339_opts(SecondsFormat::AutoSi, true)),
        None => show(micros, out),
    }
}

fn nested(array: &dyn Array, row: usize, out: &mut String) {
    let span = |offsets: &[i32]| offsets[row] as usize..offsets[row + 1] as usize;
    if let Some(list) = array.as_list_opt::<i32>() {
        joined(['[', ']'], span(list.value_offsets()), out, |item, out| {
            json(list.values(), item, out)
        });
    } else if let Some(map) = array.as_map_opt() {
        joined(['{', '}'], span(map.value_offsets()), out, |entry, out| {
            let mut key = String::new();
            plain(map.keys(), entry, &mut key);
            member(&key, map.values(), entry, out);
        });
    } else {
        let fields = array.as_struct();
        joined(['{', '}'], 0..fields.num_columns(), out, |index, out| {
            member(
                fields.fields()[index].name(),
                fields.column(index),
                row,
                out,
            );
        });
    }
}

fn joined(
    [open, close]: [char; 2],
    items: Range<usize>,
    out: &mut String,
    item: impl Fn(usize, &mut String),
) {
    out.push(open);
    for index in items.clone() {
        if index > items.start {
            out.push(',');
        }
        item(index, out);
    }
    out.push(close);
}

fn member(name: &str, array: &dyn Array, row: usize, out: &mut String) {
    json_text(name, out);
    out.push(':');
    json(array, row, out);
}

fn json_text(text: &str, out: &mut String) {
    if text
        .bytes()
        .any(|byte| byte < b' ' || byte == b'"' || byte == b'\\')
    {
        out.push_str(&serde_json::Value::from(text).to_string());
    } else {
        out.extend(["\"", text, "\""]);
    }
}

/// Appends a value as JSON. What JSON has no number for is text, such as `"NaN"`.
pub(super) fn json(array: &dyn Array, row: usize, out: &mut String) {
    let quoted = match array.data_type() {
        _ if array.is_null(row) => return out.push_str("null"),
        DataType::Utf8 => return json_text(array.as_string::<i32>().value(row), out),
        DataType::Float32 => !array.as_primitive::<Float32Type>().value(row).is_finite(),
        DataType::Float64 => !array.as_primitive::<Float64Type>().value(row).is_finite(),
        other => matches!(
            other,
            DataType::Binary | DataType::Date32 | DataType::Timestamp(..)
        ),
    };
    out.extend(quoted.then_some('"'));
    plain(array, row, out);
    out.extend(quoted.then_some('"'));
}
