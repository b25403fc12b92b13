//! Values as text and back. Arrays, maps and structs are written as JSON.

use std::fmt;
use std::sync::Arc;

use arrow_array::builder::StringBuilder;
use arrow_array::cast::AsArray;
use arrow_array::types::{
    Date32Type, Decimal128Type, Float32Type, Float64Type, Int8Type, Int16Type, Int32Type,
    Int64Type, TimestampMicrosecondType,
};
use arrow_array::{
    Array, ArrayRef, ArrowPrimitiveType, BooleanArray, ListArray, MapArray, PrimitiveArray,
    StringArray, StructArray, new_null_array,
};
use arrow_buffer::{NullBuffer, OffsetBuffer};
use arrow_cast::display::array_value_to_string;
use arrow_schema::{DataType, Field};
use base64::Engine;
use serde::de::{Deserializer, MapAccess, Visitor};
use serde_json::Value;
use serde_json::value::RawValue;

use super::convert::failed;
use super::names::clean_name;
use super::scalar::{
    Calendar, parse_boolean, parse_decimal, parse_double, parse_float, parse_non_finite,
    parse_whole,
};
use super::types::{Column, ColumnType};
use crate::error::{Error, Result};

/// Every value as text, with nothing lost.
pub(super) fn render_all(array: &ArrayRef) -> Result<StringArray> {
    if let Some(texts) = array.as_string_opt() {
        return Ok(texts.clone());
    }
    let nulls = array.logical_nulls();
    let mut texts = StringBuilder::new();
    for row in 0..array.len() {
        if nulls.as_ref().is_some_and(|nulls| nulls.is_null(row)) {
            texts.append_null();
            continue;
        }
        let text = render(array, row);
        if texts.values_slice().len() + text.len() > i32::MAX as usize {
            return Err(Error::data("one batch of a column is over 2 GiB as text"));
        }
        texts.append_value(text);
    }
    Ok(texts.finish())
}

/// One value that is not null, as text.
pub(super) fn render(array: &dyn Array, row: usize) -> String {
    let plain = || array_value_to_string(array, row).unwrap_or_else(|error| error.to_string());
    let join = |parts: Vec<String>| parts.join(",");
    match array.data_type() {
        DataType::Timestamp(_, None) => plain() + "Z",
        DataType::Binary => {
            base64::prelude::BASE64_STANDARD.encode(array.as_binary::<i32>().value(row))
        }
        DataType::List(_) => {
            let items = array.as_list::<i32>().value(row);
            format!(
                "[{}]",
                join((0..items.len()).map(|i| json(&items, i)).collect())
            )
        }
        DataType::Map(..) => {
            let pairs = array.as_map().value(row);
            let pair = |i| member(&render(pairs.column(0), i), pairs.column(1), i);
            format!("{{{}}}", join((0..pairs.len()).map(pair).collect()))
        }
        DataType::Struct(fields) => {
            let fields = fields.iter().zip(array.as_struct().columns());
            let members = fields.map(|(field, values)| member(field.name(), values, row));
            format!("{{{}}}", join(members.collect()))
        }
        _ => plain(),
    }
}

fn member(key: &str, values: &dyn Array, row: usize) -> String {
    format!("{}:{}", Value::from(key), json(values, row))
}

fn json(array: &dyn Array, row: usize) -> String {
    if array.is_null(row) {
        return "null".into();
    }
    let (text, of) = (render(array, row), array.data_type());
    let finite = of.is_numeric() && text.ends_with(|c: char| c.is_ascii_digit());
    match finite || of.is_nested() || *of == DataType::Boolean {
        true => text,
        false => Value::from(text).to_string(),
    }
}

/// Parses texts as a type that is not nested. One that does not fit becomes null.
pub(super) fn parse(texts: &StringArray, to: &ColumnType, calendar: &Calendar) -> ArrayRef {
    fn each<T: ArrowPrimitiveType>(
        texts: &StringArray,
        parse: impl Fn(&[u8]) -> Option<T::Native>,
    ) -> PrimitiveArray<T> {
        texts
            .iter()
            .map(|text| parse(text?.trim().as_bytes()))
            .collect()
    }
    fn whole<T: ArrowPrimitiveType<Native: TryFrom<i64>>>(texts: &StringArray) -> ArrayRef {
        Arc::new(each::<T>(texts, |text| parse_whole(text)?.try_into().ok()))
    }
    let moment = |text: &[u8]| calendar.parse(text, None).filter(|moment| !moment.cut);
    match to {
        ColumnType::Boolean => {
            let flags = texts
                .iter()
                .map(|text| parse_boolean(text?.trim().as_bytes()));
            Arc::new(flags.collect::<BooleanArray>())
        }
        ColumnType::TinyInt => whole::<Int8Type>(texts),
        ColumnType::SmallInt => whole::<Int16Type>(texts),
        ColumnType::Int => whole::<Int32Type>(texts),
        ColumnType::BigInt => whole::<Int64Type>(texts),
        ColumnType::Float => Arc::new(each::<Float32Type>(texts, |text| {
            parse_float(text).or_else(|| Some(parse_non_finite(text)? as f32))
        })),
        ColumnType::Double => Arc::new(each::<Float64Type>(texts, |text| {
            parse_double(text).or_else(|| parse_non_finite(text))
        })),
        ColumnType::Decimal(precision, scale) => {
            let units = each::<Decimal128Type>(texts, |t| parse_decimal(t, *precision, *scale));
            Arc::new(units.with_data_type(to.to_arrow()))
        }
        ColumnType::Date => Arc::new(each::<Date32Type>(texts, |text| moment(text)?.date())),
        ColumnType::Timestamp => Arc::new(each::<TimestampMicrosecondType>(texts, |text| {
            Some(calendar.micros(&moment(text)?))
        })),
        _ => new_null_array(&to.to_arrow(), texts.len()),
    }
}

/// Splits JSON texts one level deep, into the shape of `to` with text in it. One of another shape,
/// or with a key that a struct lacks, becomes null. A missing field gets its `default`.
pub(super) fn split<'a>(
    texts: &StringArray,
    to: &ColumnType,
    default: impl Fn(&str) -> Option<&'a Value>,
) -> Result<ArrayRef> {
    let rows = texts.iter().map(|text| parts(text?, to, &default));
    let rows: Vec<Option<Parts>> = rows.collect();
    let nulls = Some(rows.iter().map(Option::is_some).collect());
    if let ColumnType::Struct(fields) = to {
        let child = |field: &Column| -> (Field, ArrayRef) {
            let value = |row: &'_ Option<Parts>| {
                let mut parts = row.iter().flatten();
                parts.find(|(key, _)| *key == field.name)?.1.clone()
            };
            let values: StringArray = rows.iter().map(value).collect();
            (
                Field::new(&field.name, DataType::Utf8, true),
                Arc::new(values),
            )
        };
        let (fields, children): (Vec<_>, _) = fields.iter().map(child).unzip();
        let array = StructArray::try_new(fields.into(), children, nulls);
        return Ok(Arc::new(array.map_err(failed)?));
    }
    let offsets = OffsetBuffer::from_lengths(rows.iter().map(|r| r.as_ref().map_or(0, Vec::len)));
    let (keys, values): (Vec<_>, Vec<_>) = rows.into_iter().flatten().flatten().unzip();
    let values = Arc::new(StringArray::from(values));
    match to {
        ColumnType::Map(..) => map(offsets, Arc::new(StringArray::from(keys)), values, nulls),
        _ => list(offsets, values, nulls),
    }
}

/// The keys and values of a JSON object, or the items of an array under empty keys.
type Parts = Vec<(String, Option<String>)>;

fn parts<'a>(
    text: &str,
    to: &ColumnType,
    default: impl Fn(&str) -> Option<&'a Value>,
) -> Option<Parts> {
    if let ColumnType::Array(_) = to {
        let items: Vec<&RawValue> = serde_json::from_str(text).ok()?;
        return Some(items.iter().map(|v| (String::new(), unquoted(v))).collect());
    }
    let mut reader = serde_json::Deserializer::from_str(text);
    let mut parts = reader.deserialize_map(Members).ok()?;
    reader.end().ok()?;
    if let ColumnType::Struct(fields) = to {
        let mut unused: Vec<&str> = fields.iter().map(|field| field.name.as_str()).collect();
        for (key, _) in &mut parts {
            *key = clean_name(key);
            unused.swap_remove(unused.iter().position(|name| name == key)?);
        }
        for name in unused {
            let value = default(name).and_then(|value| serde_json::value::to_raw_value(value).ok());
            parts.extend(value.map(|value| (name.to_owned(), unquoted(&value))));
        }
    }
    Some(parts)
}

/// A string's content, or any other value as it is written, so that numbers keep every digit.
fn unquoted(value: &RawValue) -> Option<String> {
    serde_json::from_str(value.get()).unwrap_or_else(|_| Some(value.get().to_owned()))
}

/// Reads an object's members in order, repeated keys too.
struct Members;

impl<'de> Visitor<'de> for Members {
    type Value = Parts;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Parts, A::Error> {
        let mut parts = Vec::new();
        while let Some((key, value)) = map.next_entry::<String, &RawValue>()? {
            parts.push((key, unquoted(value)));
        }
        Ok(parts)
    }
}

/// A list in the form that [`ColumnType::to_arrow`] gives.
pub(super) fn list(
    offsets: OffsetBuffer<i32>,
    values: ArrayRef,
    nulls: Option<NullBuffer>,
) -> Result<ArrayRef> {
    let item = Field::new("element", values.data_type().clone(), true);
    let list = ListArray::try_new(item.into(), offsets, values, nulls);
    Ok(Arc::new(list.map_err(failed)?))
}

/// A map in the form that [`ColumnType::to_arrow`] gives.
pub(super) fn map(
    offsets: OffsetBuffer<i32>,
    keys: ArrayRef,
    values: ArrayRef,
    nulls: Option<NullBuffer>,
) -> Result<ArrayRef> {
    let pair = vec![
        Field::new("key", keys.data_type().clone(), false),
        Field::new("value", values.data_type().clone(), true),
    ];
    let pairs = StructArray::try_new(pair.into(), vec![keys, values], None).map_err(failed)?;
    let field = Field::new("key_value", pairs.data_type().clone(), false);
    let map = MapArray::try_new(field.into(), offsets, pairs, nulls, false);
    Ok(Arc::new(map.map_err(failed)?))
}
