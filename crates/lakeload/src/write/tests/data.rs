//! Random columns of every type, with the shapes of data that take different paths in the encoder.

use std::sync::Arc;

use arrow_array::{
    ArrayRef, BinaryArray, BooleanArray, Date32Array, Decimal128Array, Float32Array, Float64Array,
    Int8Array, Int16Array, Int32Array, Int64Array, ListArray, MapArray, StringArray, StructArray,
    TimestampMicrosecondArray,
};
use arrow_buffer::{NullBuffer, OffsetBuffer};
use arrow_schema::DataType;
use fastrand::Rng;

use crate::schema::{Column, ColumnType};

pub const TYPES: [&str; 22] = [
    "boolean",
    "tinyint",
    "smallint",
    "int",
    "bigint",
    "float",
    "double",
    "decimal(2,1)",
    "decimal(18,2)",
    "decimal(19,0)",
    "decimal(38,10)",
    "string",
    "varchar(999)",
    "binary",
    "date",
    "timestamp",
    "array<bigint>",
    "array<array<string>>",
    "map<string,double>",
    "struct<a:int,b:struct<c:string,d:boolean>>",
    "array<struct<a:date,b:map<int,array<boolean>>>>",
    "struct<a:array<decimal(9,2)>,b:timestamp>",
];

pub fn columns(types: &[&str]) -> Vec<Column> {
    let column = |(n, text): (usize, &&str)| Column::new(format!("c{n}"), text.parse().unwrap());
    types.iter().enumerate().map(column).collect()
}

/// An array that starts part of the way into its buffers, and has values under its nulls.
pub fn array(rng: &mut Rng, column_type: &ColumnType, rows: usize) -> ArrayRef {
    let skipped = rng.usize(..10);
    let share = *rng.choice(&[0.0, 0.0, 0.0, 0.002, 0.3, 0.3, 1.0]).unwrap();
    let nulls = (0..skipped + rows).map(|_| rng.f64() >= share).collect();
    with_nulls(rng, column_type, nulls).slice(skipped, rows)
}

fn with_nulls(rng: &mut Rng, column_type: &ColumnType, nulls: NullBuffer) -> ArrayRef {
    let rows = nulls.len();
    let numbers = numbers(rng, rows);
    let numbers = numbers.iter().copied();
    let offsets = OffsetBuffer::<i32>::from_lengths((0..rows).map(|_| rng.usize(..4)));
    let items = offsets[rows] as usize;
    let nulls = Some(nulls);
    macro_rules! primitive {
        ($array:ty, $value:expr) => {
            Arc::new(<$array>::new(numbers.map($value).collect(), nulls))
        };
    }
    match (column_type, column_type.to_arrow()) {
        (ColumnType::Boolean, _) => primitive!(BooleanArray, |n| n % 2 == 0),
        (ColumnType::TinyInt, _) => primitive!(Int8Array, |n| n as i8),
        (ColumnType::SmallInt, _) => primitive!(Int16Array, |n| n as i16),
        (ColumnType::Int, _) => primitive!(Int32Array, |n| n as i32),
        (ColumnType::BigInt, _) => primitive!(Int64Array, |n| n),
        (ColumnType::Date, _) => primitive!(Date32Array, |n| n as i32),
        (ColumnType::Timestamp, _) => primitive!(TimestampMicrosecondArray, |n| n),
        (ColumnType::Float, _) => primitive!(Float32Array, |n| float(n) as f32),
        (ColumnType::Double, _) => primitive!(Float64Array, float),
        (ColumnType::Decimal(precision, _), data_type) => {
            let limit = 10_i128.pow((*precision).into());
            let values = numbers.map(|n| i128::from(n) * i128::from(n).abs() % limit);
            Arc::new(Decimal128Array::new(values.collect(), nulls).with_data_type(data_type))
        }
        (ColumnType::Array(item), DataType::List(field)) => Arc::new(ListArray::new(
            field,
            offsets,
            array(rng, item, items),
            nulls,
        )),
        (ColumnType::Map(key, value), DataType::Map(field, _)) => {
            let DataType::Struct(pair) = field.data_type().clone() else {
                unreachable!()
            };
            let keys = with_nulls(rng, key, NullBuffer::new_valid(items));
            let pairs = StructArray::new(pair, vec![keys, array(rng, value, items)], None);
            Arc::new(MapArray::new(field, offsets, pairs, nulls, false))
        }
        (ColumnType::Struct(columns), DataType::Struct(fields)) => {
            let arrays = columns.iter().map(|c| array(rng, &c.column_type, rows));
            Arc::new(StructArray::new(fields, arrays.collect(), nulls))
        }
        (_, data_type) => {
            let (offsets, bytes, _) = StringArray::from_iter_values(numbers.map(text)).into_parts();
            match data_type {
                DataType::Binary => Arc::new(BinaryArray::new(offsets, bytes, nulls)),
                _ => Arc::new(StringArray::new(offsets, bytes, nulls)),
            }
        }
    }
}

fn numbers(rng: &mut Rng, count: usize) -> Vec<i64> {
    let base = *rng
        .choice(&[0, -3, 1 << 40, i64::MIN, i64::MAX - 9])
        .unwrap();
    let distinct = *rng
        .choice(&[1, 2, 9, 300, 70_000, 1 << 30, i64::MAX])
        .unwrap();
    let spread = *rng.choice(&[1, 1, 0x0123_4567_89ab_cdef_i64]).unwrap();
    let run = *rng.choice(&[1, 1, 70]).unwrap();
    let mut numbers = Vec::new();
    while numbers.len() < count {
        let number = base.wrapping_add(
            rng.i64(..distinct)
                .rem_euclid(distinct)
                .wrapping_mul(spread),
        );
        numbers.extend(std::iter::repeat_n(number, rng.usize(1..=run)));
    }
    numbers.truncate(count);
    numbers
}

fn float(number: i64) -> f64 {
    match number {
        -3 => -0.0,
        250 => f64::NAN,
        7 => f64::INFINITY,
        i64::MIN => f64::NEG_INFINITY,
        _ => number as f64 / 8.0,
    }
}

fn text(number: i64) -> String {
    match number.rem_euclid(7) {
        0 => "\0".repeat(number.rem_euclid(26) as usize),
        1 => format!("{}{number}", "\u{10ffff}é".repeat(12)),
        2 => format!("one long start of text {number}"),
        _ => number.to_string(),
    }
}
