//! Turns one column of a batch into an array, and learns from its cells on the way.

use std::ops::Range;
use std::sync::Arc;

use arrow_array::types::{
    Date32Type, Decimal128Type, Float32Type, Float64Type, Int8Type, Int16Type, Int32Type,
    Int64Type, TimestampMicrosecondType,
};
use arrow_array::{ArrayRef, ArrowPrimitiveType, BooleanArray, PrimitiveArray, StringArray};
use arrow_buffer::{BooleanBufferBuilder, NullBuffer, OffsetBuffer};

use super::dialect::{Dialect, Quotes, Quoting};
use super::quick::{self, Kinds, Window};
use super::records::without_returns;
use super::seen::{Seen, trim};
use crate::error::{Error, ErrorKind, Result};
use crate::schema::ColumnType;
use crate::schema::scalar::{
    Calendar, DateOrder, Mark, is_null_word, iso_date, parse_boolean, parse_decimal, parse_double,
    parse_float, parse_non_finite, parse_whole,
};

/// One column's cells in a batch of rows.
#[derive(Clone, Copy)]
pub(super) struct Cells<'a> {
    /// Valid UTF-8 where the rows are, and padded.
    pub text: &'a [u8],
    /// The starts of all cells, less as many at the front as columns come before this one.
    pub starts: &'a [u32],
    /// Each row's place in `starts`.
    pub rows: &'a [u32],
    pub is_first: bool,
    pub is_last: bool,
    pub plain_quotes: bool,
    pub dialect: &'a Dialect,
    pub null_values: &'a [String],
}

impl<'a> Cells<'a> {
    #[inline(always)]
    fn span(&self, place: u32) -> Range<usize> {
        let pair = &self.starts[place as usize..place as usize + 2];
        // The cells that pad a short row all start at one place.
        let span = pair[0] as usize..(pair[1] as usize - 1).max(pair[0] as usize);
        if self.is_last {
            without_returns(self.text, span)
        } else {
            span
        }
    }

    #[inline(always)]
    fn window(&self, start: usize) -> &'a Window {
        self.text[start..].first_chunk().unwrap_or(&[0; 32])
    }

    /// The text of a row's cell, unless it is null.
    pub(super) fn get<'s>(&self, row: usize, scratch: &'s mut Vec<u8>) -> Option<&'s [u8]>
    where
        'a: 's,
    {
        let (text, quotes) = self.dialect.decode(
            &self.text[self.span(self.rows[row])],
            self.is_first,
            scratch,
        );
        (!(text.is_empty() && quotes == Quotes::Bare || self.is_null_value(text))).then_some(text)
    }

    #[inline]
    fn is_null_value(&self, text: &[u8]) -> bool {
        self.null_values
            .iter()
            .any(|null| null.as_bytes() == text || null.as_bytes() == trim(text))
    }
}

/// How a column's cells are read.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Reading {
    pub to: ColumnType,
    pub mark: Option<Mark>,
    pub order: Option<DateOrder>,
}

/// What came up while a column was read.
#[derive(Default)]
pub(super) struct Findings {
    /// The rows whose cells do not fit the type. They are null in the array.
    pub misfits: Vec<usize>,
    /// The row whose cell made the column text.
    pub spoiler: Option<usize>,
    /// How often each null word was read as null.
    pub null_words: Vec<(Vec<u8>, u64)>,
    pub cut_times: u64,
}

/// Reads one column of one batch.
pub(super) struct ColumnReader<'a> {
    pub cells: Cells<'a>,
    pub calendar: &'a Calendar,
    /// Absent when there is nothing left to learn.
    pub seen: Option<&'a mut Seen>,
    pub findings: Findings,
}

/// Which rows are null, with no buffer until one is.
struct Nulls(Option<BooleanBufferBuilder>, usize);

impl Nulls {
    #[inline]
    fn set(&mut self, row: usize) {
        let all_valid = || {
            let mut bits = BooleanBufferBuilder::new(self.1);
            bits.append_n(self.1, true);
            bits
        };
        self.0.get_or_insert_with(all_valid).set_bit(row, false);
    }

    fn finish(self) -> Option<NullBuffer> {
        self.0.map(|mut bits| bits.finish().into())
    }
}

impl ColumnReader<'_> {
    /// Only learns. It stops once the column is text, unless its type is `fixed`.
    pub(super) fn observe(&mut self, fixed: bool) {
        let (mut decoded, mut scratch) = (Vec::new(), Vec::new());
        for row in 0..self.cells.rows.len() {
            if self
                .seen
                .as_ref()
                .is_none_or(|seen| !fixed && seen.is_text())
            {
                return;
            }
            if let Some(text) = self
                .cells
                .get(row, &mut decoded)
                .map(trim)
                .filter(|text| !text.is_empty())
            {
                self.learn(row, text, &mut scratch);
            }
        }
    }

    /// Learns only whether there is a value, for a column that is text whatever it holds.
    pub(super) fn observe_text(&mut self) {
        let (cells, mut scratch) = (self.cells, Vec::new());
        if let Some(seen) = self.seen.as_mut().filter(|seen| !seen.others.text) {
            let has_value = |row| {
                cells
                    .get(row, &mut scratch)
                    .is_some_and(|text| !trim(text).is_empty())
            };
            seen.others.text = (0..cells.rows.len()).any(has_value);
        }
    }

    fn learn(&mut self, row: usize, text: &[u8], scratch: &mut Vec<u8>) {
        let Some(seen) = &mut self.seen else { return };
        let was_typed = seen.is_typed();
        seen.observe(text, self.calendar, scratch);
        if was_typed && seen.is_text() {
            self.findings.spoiler.get_or_insert(row);
        }
    }

    /// The values of a type that is read from text here. Other types are left to [`strings`](Self::strings).
    pub(super) fn values(&mut self, reading: &Reading) -> Option<ArrayRef> {
        let mark = reading.mark;
        Some(match reading.to {
            ColumnType::Boolean => self.booleans(),
            ColumnType::TinyInt => self.wholes::<Int8Type>(mark),
            ColumnType::SmallInt => self.wholes::<Int16Type>(mark),
            ColumnType::Int => self.wholes::<Int32Type>(mark),
            ColumnType::BigInt => self.wholes::<Int64Type>(mark),
            ColumnType::Double => self.doubles(mark),
            ColumnType::Float => {
                let parse = |text: &[u8]| {
                    parse_float(text).or_else(|| Some(parse_non_finite(text)? as f32))
                };
                Arc::new(array::<Float32Type>(
                    self.fill(|_, _| None, number(mark, parse)),
                ))
            }
            ColumnType::Decimal(precision, scale) => {
                let units = self.fill(
                    |_, _| None,
                    number(mark, |text| parse_decimal(text, precision, scale)),
                );
                Arc::new(array::<Decimal128Type>(units).with_data_type(reading.to.to_arrow()))
            }
            ColumnType::Date => self.dates(reading.order),
            ColumnType::Timestamp => self.timestamps(reading.order),
            _ => return None,
        })
    }

    /// Whether numbers may skip [`Seen::observe`], which also tries them as dates.
    fn numbers_are_plain(&self) -> bool {
        !self
            .seen
            .as_ref()
            .is_some_and(|seen| seen.may_be_dated(self.calendar))
    }

    fn booleans(&mut self) -> ArrayRef {
        let mut any = false;
        let quick =
            |window: &Window, length| parse_boolean(window.get(..length)?).inspect(|_| any = true);
        let (values, nulls) = self.fill(quick, parse_boolean);
        if let Some(seen) = &mut self.seen {
            seen.others.boolean |= any;
        }
        Arc::new(BooleanArray::new(values.into(), nulls))
    }

    fn wholes<T: ArrowPrimitiveType<Native: TryFrom<i64>>>(
        &mut self,
        mark: Option<Mark>,
    ) -> ArrayRef {
        let (plain, mut least, mut greatest) = (self.numbers_are_plain(), i64::MAX, i64::MIN);
        let values = self.fill(
            #[inline(always)]
            |window, length| {
                let value = quick::bigint(window, length).filter(|_| plain)?;
                (least, greatest) = (least.min(value), greatest.max(value));
                value.try_into().ok()
            },
            number(mark, |text| parse_whole(text)?.try_into().ok()),
        );
        if let Some(seen) = self.seen.as_mut().filter(|_| least <= greatest) {
            seen.observe_small_bigint(least);
            seen.observe_small_bigint(greatest);
        }
        Arc::new(array::<T>(values))
    }

    fn doubles(&mut self, mark: Option<Mark>) -> ArrayRef {
        let (plain, mut kinds) = (self.numbers_are_plain() && mark.is_some(), Kinds::new());
        let byte = if mark == Some(Mark::Comma) {
            b','
        } else {
            b'.'
        };
        Arc::new(array::<Float64Type>(self.fill(
            #[inline(always)]
            |window, length| kinds.double(window, length, byte).filter(|_| plain),
            number(mark, |text| {
                parse_double(text).or_else(|| parse_non_finite(text))
            }),
        )))
    }

    fn dates(&mut self, order: Option<DateOrder>) -> ArrayRef {
        let (calendar, mut any) = (self.calendar, false);
        let plain = !calendar.has_pattern();
        let values = self.fill(
            #[inline(always)]
            |window, length| {
                (length == 10 && plain)
                    .then(|| iso_date(&window[..10]))?
                    .inspect(|_| any = true)
            },
            |text| calendar.parse(text, order)?.date(),
        );
        if let Some(seen) = &mut self.seen {
            seen.others.date |= any;
        }
        Arc::new(array::<Date32Type>(values))
    }

    fn timestamps(&mut self, order: Option<DateOrder>) -> ArrayRef {
        let (calendar, mut any, mut cut) = (self.calendar, false, 0);
        let quick = |window: &Window, length| {
            let text = window.get(..length).filter(|_| !calendar.has_pattern())?;
            let moment = calendar
                .parse(text, None)
                .filter(|moment| moment.time.is_some() && !moment.cut)?;
            any = true;
            Some(calendar.micros(&moment))
        };
        let values = self.fill(quick, |text| {
            let moment = calendar.parse(text, order)?;
            cut += u64::from(moment.cut);
            Some(calendar.micros(&moment))
        });
        if let Some(seen) = &mut self.seen {
            seen.others.timestamp |= any;
        }
        self.findings.cut_times = cut;
        Arc::new(array::<TimestampMicrosecondType>(values))
    }

    /// Reads each cell with `quick`, whose caller accounts for what it took, or else learns from the
    /// cell and reads it with `exact`.
    #[inline(always)]
    fn fill<T: Copy + Default>(
        &mut self,
        mut quick: impl FnMut(&Window, usize) -> Option<T>,
        mut exact: impl FnMut(&[u8]) -> Option<T>,
    ) -> (Vec<T>, Option<NullBuffer>) {
        let cells = self.cells;
        let mut values = vec![T::default(); cells.rows.len()];
        let mut nulls = Nulls(None, values.len());
        let mut scratch = Default::default();
        let (screened, quoting) = (
            !cells.null_values.is_empty(),
            cells.dialect.quoting != Quoting::Never,
        );
        for (row, (value, place)) in values.iter_mut().zip(cells.rows).enumerate() {
            let Range { mut start, mut end } = cells.span(*place);
            let mut window = cells.window(start);
            if window[0] <= b'"' && start < end {
                start += usize::from(window[0] == b' ');
                if window[0] == b'"' && quoting && end - start > 2 && cells.text[end - 1] == b'"' {
                    (start, end) = (start + 1, end - 1);
                }
                window = cells.window(start);
            }
            if start == end || screened && cells.is_null_value(&cells.text[start..end]) {
                nulls.set(row);
                continue;
            }
            match quick(window, end - start).or_else(|| self.careful(row, &mut exact, &mut scratch))
            {
                Some(read) => *value = read,
                None => nulls.set(row),
            }
        }
        (values, nulls.finish())
    }

    #[cold]
    #[inline(never)]
    fn careful<T>(
        &mut self,
        row: usize,
        exact: &mut impl FnMut(&[u8]) -> Option<T>,
        (decoded, scratch): &mut (Vec<u8>, Vec<u8>),
    ) -> Option<T> {
        let text = self
            .cells
            .get(row, decoded)
            .map(trim)
            .filter(|text| !text.is_empty())?;
        self.learn(row, text, scratch);
        if is_null_word(text) {
            let words = &mut self.findings.null_words;
            match words.iter_mut().find(|(word, _)| word == text) {
                Some((_, count)) => *count += 1,
                None => words.push((text.to_vec(), 1)),
            }
            return None;
        }
        let value = exact(text);
        self.findings.misfits.extend(value.is_none().then_some(row));
        value
    }

    /// The cells as text. `""` is empty text if `keeps_empty`, and else null.
    pub(super) fn strings(&self, keeps_empty: bool) -> Result<ArrayRef> {
        let cells = self.cells;
        let length = |place: &u32| cells.span(*place).len();
        let mut bytes: Vec<u8> =
            Vec::with_capacity(cells.rows.iter().map(length).sum::<usize>() + 64);
        let mut offsets = vec![0; cells.rows.len() + 1];
        let (mut nulls, mut scratch) = (Nulls(None, cells.rows.len()), Vec::new());
        let plain = cells.null_values.is_empty() && !cells.dialect.spaced && keeps_empty;
        let plain_quotes = cells.plain_quotes && cells.dialect.quoting == Quoting::Doubled;
        for (row, (offset, place)) in offsets[1..].iter_mut().zip(cells.rows).enumerate() {
            let span = cells.span(*place);
            let quoted = cells.text[span.start] == b'"';
            if span.is_empty() {
                nulls.set(row);
            } else if plain && (plain_quotes || !quoted) {
                let (start, length) = (
                    span.start + usize::from(quoted),
                    span.len() - 2 * usize::from(quoted),
                );
                // Copying a fixed length and cutting it back beats a call for each short cell.
                let end = bytes.len() + length;
                match cells.text[start..].first_chunk::<48>() {
                    Some(window) if length <= 48 => bytes.extend_from_slice(window),
                    _ => bytes.extend_from_slice(&cells.text[start..start + length]),
                }
                bytes.truncate(end);
            } else {
                match cells
                    .get(row, &mut scratch)
                    .filter(|text| keeps_empty || !text.is_empty())
                {
                    Some(text) => bytes.extend_from_slice(text),
                    None => nulls.set(row),
                }
            }
            *offset = bytes.len() as i32;
        }
        let array = StringArray::try_new(
            OffsetBuffer::new(offsets.into()),
            bytes.into(),
            nulls.finish(),
        );
        Ok(Arc::new(array.map_err(|error| {
            Error::wrap(ErrorKind::Input, "cannot read a column of text", error)
        })?))
    }
}

fn array<T: ArrowPrimitiveType>(
    (values, nulls): (Vec<T::Native>, Option<NullBuffer>),
) -> PrimitiveArray<T> {
    PrimitiveArray::new(values.into(), nulls)
}

/// `parse` for numbers written with `mark`. With no mark, only those that need none are read.
fn number<T>(
    mark: Option<Mark>,
    parse: impl Fn(&[u8]) -> Option<T>,
) -> impl FnMut(&[u8]) -> Option<T> {
    let mut scratch = Vec::new();
    move |text| match mark {
        Some(mark) => parse(mark.normalise(text, &mut scratch)?),
        None if text.contains(&b'.') => None,
        None => parse(text),
    }
}
