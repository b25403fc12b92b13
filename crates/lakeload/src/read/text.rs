//! How values are spelled in JSON and CSV.

use std::fmt::{Debug, Write};
use std::ops::Range;

use arrow_array::cast::AsArray;
use arrow_array::types::{
    Date32Type, Decimal128Type, Float32Type, Float64Type, Int8Type, Int16Type, Int32Type,
    Int64Type, TimestampMicrosecondType,
};
use arrow_array::{Array, ArrayRef, BinaryArray, BooleanArray, StringArray};
use arrow_buffer::NullBuffer;
use arrow_schema::{DataType, FieldRef};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use chrono::{DateTime, Datelike, NaiveDate, Timelike};

/// An array of one of the tables' types, ready to be spelled a value at a time.
pub(super) struct Speller<'a> {
    nulls: Option<&'a NullBuffer>,
    values: Values<'a>,
}

enum Values<'a> {
    Text(&'a StringArray),
    Boolean(&'a BooleanArray),
    Int8(&'a [i8]),
    Int16(&'a [i16]),
    Int32(&'a [i32]),
    Int64(&'a [i64]),
    Float32(&'a [f32]),
    Float64(&'a [f64]),
    /// With its scale.
    Decimal(&'a [i128], usize),
    Binary(&'a BinaryArray),
    Date(&'a [i32]),
    Timestamp(&'a [i64]),
    List(&'a [i32], Box<Speller<'a>>),
    /// The keys, then the values.
    Map(&'a [i32], Box<[Speller<'a>; 2]>),
    /// Each field after its `"name":`.
    Struct(Vec<(String, Speller<'a>)>),
}

impl<'a> Speller<'a> {
    pub(super) fn new(array: &'a dyn Array) -> Self {
        let values = match array.data_type() {
            DataType::Utf8 => Values::Text(array.as_string()),
            DataType::Boolean => Values::Boolean(array.as_boolean()),
            DataType::Int8 => Values::Int8(array.as_primitive::<Int8Type>().values()),
            DataType::Int16 => Values::Int16(array.as_primitive::<Int16Type>().values()),
            DataType::Int32 => Values::Int32(array.as_primitive::<Int32Type>().values()),
            DataType::Int64 => Values::Int64(array.as_primitive::<Int64Type>().values()),
            DataType::Float32 => Values::Float32(array.as_primitive::<Float32Type>().values()),
            DataType::Float64 => Values::Float64(array.as_primitive::<Float64Type>().values()),
            DataType::Decimal128(_, scale) => Values::Decimal(
                array.as_primitive::<Decimal128Type>().values(),
                *scale as usize,
            ),
            DataType::Binary => Values::Binary(array.as_binary()),
            DataType::Date32 => Values::Date(array.as_primitive::<Date32Type>().values()),
            DataType::Timestamp(..) => {
                Values::Timestamp(array.as_primitive::<TimestampMicrosecondType>().values())
            }
            DataType::List(_) => {
                let list = array.as_list::<i32>();
                Values::List(list.value_offsets(), Box::new(Self::new(list.values())))
            }
            DataType::Map(..) => {
                let map = array.as_map();
                let entries = [Self::new(map.keys()), Self::new(map.values())];
                Values::Map(map.value_offsets(), Box::new(entries))
            }
            _ => {
                let fields = array.as_struct();
                let named = fields.fields().iter().zip(fields.columns());
                let member = |(field, column): (&FieldRef, &'a ArrayRef)| {
                    let mut key = String::new();
                    json_text(field.name(), &mut key);
                    (key + ":", Self::new(column))
                };
                Values::Struct(named.map(member).collect())
            }
        };
        let nulls = array.nulls();
        Self { nulls, values }
    }

    /// The columns of a struct.
    pub(super) fn columns(&self) -> impl Iterator<Item = &Self> {
        let fields = match &self.values {
            Values::Struct(fields) => &fields[..],
            _ => &[],
        };
        fields.iter().map(|(_, column)| column)
    }

    pub(super) fn is_null(&self, row: usize) -> bool {
        self.nulls.is_some_and(|nulls| nulls.is_null(row))
    }

    /// The value, if it may hold any character: text as it is, or another value spelled in `scratch`.
    pub(super) fn free_text<'s>(&'s self, row: usize, scratch: &'s mut String) -> Option<&'s str> {
        match self.values {
            Values::Text(texts) => Some(texts.value(row)),
            Values::Binary(_) | Values::List(..) | Values::Map(..) | Values::Struct(_) => {
                scratch.clear();
                self.plain(row, scratch);
                Some(scratch)
            }
            _ => None,
        }
    }

    /// Appends a value that is not null, with no quotes. A nested one is JSON.
    pub(super) fn plain(&self, row: usize, out: &mut String) {
        let span = |offsets: &[i32]| offsets[row] as usize..offsets[row + 1] as usize;
        match &self.values {
            Values::Text(values) => out.push_str(values.value(row)),
            Values::Boolean(values) => {
                out.push_str(if values.value(row) { "true" } else { "false" })
            }
            Values::Int8(values) => whole(values[row], out),
            Values::Int16(values) => whole(values[row], out),
            Values::Int32(values) => whole(values[row], out),
            Values::Int64(values) => whole(values[row], out),
            Values::Float32(values) => float(values[row], out),
            Values::Float64(values) => float(values[row], out),
            Values::Decimal(values, scale) => decimal(values[row], *scale, out),
            Values::Binary(values) => STANDARD.encode_string(values.value(row), out),
            // Beyond the calendar's 262,000 years, the stored count is all that can be shown.
            Values::Date(values) => match NaiveDate::from_epoch_days(values[row]) {
                Some(day) => date(day, out),
                None => whole(values[row], out),
            },
            Values::Timestamp(values) => timestamp(values[row], out),
            Values::List(offsets, items) => {
                joined(['[', ']'], span(offsets), out, |item, out| {
                    items.json(item, out)
                });
            }
            Values::Map(offsets, entries) => {
                joined(['{', '}'], span(offsets), out, |entry, out| {
                    let mut key = String::new();
                    entries[0].plain(entry, &mut key);
                    json_text(&key, out);
                    out.push(':');
                    entries[1].json(entry, out);
                })
            }
            Values::Struct(fields) => joined(['{', '}'], 0..fields.len(), out, |index, out| {
                let (key, field) = &fields[index];
                out.push_str(key);
                field.json(row, out);
            }),
        }
    }

    /// Appends a value as JSON. What JSON has no number for is text, such as `"NaN"`.
    pub(super) fn json(&self, row: usize, out: &mut String) {
        let quoted = match self.values {
            _ if self.is_null(row) => return out.push_str("null"),
            Values::Text(values) => return json_text(values.value(row), out),
            Values::Float32(values) => !values[row].is_finite(),
            Values::Float64(values) => !values[row].is_finite(),
            Values::Binary(_) | Values::Date(_) | Values::Timestamp(_) => true,
            _ => false,
        };
        if !quoted {
            return self.plain(row, out);
        }
        out.push('"');
        self.plain(row, out);
        out.push('"');
    }
}

fn whole(value: impl itoa::Integer, out: &mut String) {
    out.push_str(itoa::Buffer::new().format(value));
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

fn decimal(value: i128, scale: usize, out: &mut String) {
    let mut buffer = itoa::Buffer::new();
    let digits = match u64::try_from(value.unsigned_abs()) {
        Ok(short) => buffer.format(short),
        Err(_) => buffer.format(value.unsigned_abs()),
    };
    let (before, after) = digits.split_at(digits.len().saturating_sub(scale));
    out.extend((value < 0).then_some('-'));
    out.push_str(if before.is_empty() { "0" } else { before });
    if scale > 0 {
        out.push('.');
        out.extend(std::iter::repeat_n('0', scale - after.len()));
        out.push_str(after);
    }
}

/// Appends `mark`, if there is one, and the last `WIDTH` digits of `value`.
fn padded<const WIDTH: u32>(mark: Option<char>, value: u32, out: &mut String) {
    out.extend(mark);
    for place in (0..WIDTH).rev() {
        out.push(char::from(b'0' + (value / 10_u32.pow(place) % 10) as u8));
    }
}

fn date(day: NaiveDate, out: &mut String) {
    let year @ 0..=9999 = day.year() else {
        return show(day, out);
    };
    padded::<4>(None, year as u32, out);
    padded::<2>(Some('-'), day.month(), out);
    padded::<2>(Some('-'), day.day(), out);
}

fn timestamp(micros: i64, out: &mut String) {
    let Some(time) = DateTime::from_timestamp_micros(micros).map(|time| time.naive_utc()) else {
        return whole(micros, out);
    };
    date(time.date(), out);
    padded::<2>(Some('T'), time.hour(), out);
    padded::<2>(Some(':'), time.minute(), out);
    padded::<2>(Some(':'), time.second(), out);
    match time.nanosecond() / 1000 {
        0 => {}
        micros if micros % 1000 == 0 => padded::<3>(Some('.'), micros / 1000, out),
        micros => padded::<6>(Some('.'), micros, out),
    }
    out.push('Z');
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

/// Whether any byte is `special`. It does not stop early, so that it can be vectorised.
pub(super) fn has(text: &str, special: impl Fn(u8) -> bool) -> bool {
    text.bytes()
        .fold(false, |found, byte| found | special(byte))
}

fn json_text(text: &str, out: &mut String) {
    if has(text, |byte| {
        (byte < b' ') | (byte == b'"') | (byte == b'\\')
    }) {
        return out.push_str(&serde_json::Value::from(text).to_string());
    }
    out.push('"');
    out.push_str(text);
    out.push('"');
}

#[cfg(test)]
mod tests {
    use arrow_array::{Decimal128Array, TimestampMicrosecondArray};
    use chrono::SecondsFormat;

    use super::*;

    fn spelled(array: &dyn Array) -> String {
        let mut text = String::new();
        Speller::new(array).plain(0, &mut text);
        text
    }

    #[test]
    fn decimals_and_times_are_spelled_as_arrow_and_chrono_spell_them() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..5000 {
            let (most, scale) = (10_i128.pow(random.u32(..=38)), random.i8(0..=38));
            let decimals = Decimal128Array::from(vec![random.i128(1 - most..most)]);
            let decimals = decimals.with_precision_and_scale(38, scale).unwrap();
            assert_eq!(spelled(&decimals), decimals.value_as_string(0));

            let (most, unit) = (10_i64.pow(random.u32(..=18)), 1000_i64.pow(random.u32(..3)));
            let micros = random.i64(-most..most) / unit * unit;
            let time = DateTime::from_timestamp_micros(micros).unwrap();
            let expected = time.to_rfc3339_opts(SecondsFormat::AutoSi, true);
            assert_eq!(
                spelled(&TimestampMicrosecondArray::from(vec![micros])),
                expected
            );
        }
    }
}
