//! Works out a file's dialect, header and first data row from its start.

use std::io::{BufRead, BufReader, Read};

use super::dialect::{Dialect, Quotes, Quoting, delimiter_named};
use super::header::{Kind, Row, Start, find_start, is_data};
use super::records::Records;
use super::seen::trim;
use crate::error::{Error, Result, quoted};
use crate::schema::Expect;
use crate::schema::scalar::{Mark, Number};
use crate::source::Format;
use crate::source::blob::read_error;
use crate::source::chunks::{fatal, record_too_large};
use crate::source::columns::check_width;
use crate::source::reader::{MAX_RECORD, Remark, Setup};
use crate::source::text::{BAD_TEXT, Text};

/// Of those that fit equally well, the later wins: a comma is the likeliest to be part of a value.
const DELIMITERS: [u8; 6] = [b',', b'|', b';', b'\t', 0x1F, 1];
/// How much text is looked at, unless its records are long.
const HEAD: usize = 64 << 10;
const LONG_HEAD: usize = 4 << 20;
const MAX_ROWS: usize = 256;

/// What is known beforehand.
#[derive(Clone, Copy, Debug)]
pub(super) enum Hint {
    None,
    /// The name says that tabs delimit.
    Tabs,
    /// A sheet that was written out in this dialect, with rows of up to this many cells.
    Sheet(Dialect, usize),
}

#[derive(Debug)]
pub(super) struct Layout {
    pub dialect: Dialect,
    /// One for each column. They are empty where there is no header.
    pub names: Vec<String>,
    /// The header as it is written.
    pub header: Vec<u8>,
    /// A row with fewer cells is short.
    pub least_cells: usize,
    /// Every row ends in a delimiter, though the header does not.
    pub trailing_delimiters: bool,
    /// The offset and line of the first data row.
    pub offset: u64,
    pub line: u64,
    pub remarks: Vec<Remark>,
}

impl Layout {
    /// Whether a blank line between rows is a null.
    pub(super) fn keeps_blanks(&self) -> bool {
        self.names.len() == 1
    }

    pub(super) fn detect(text: &Text, hint: Hint, setup: &Setup) -> Result<Self> {
        let mut head = Head::open(text, hint, setup)?;
        let table = loop {
            let table = head.best_table(hint, setup);
            let rows = table.start.map_or(0, |start| table.rows.len() - start.row);
            if head.is_whole || rows >= 8 || rows > 0 && head.bytes.len() >= LONG_HEAD {
                break table;
            }
            if table.start.is_none() && table.rows.len() >= MAX_ROWS / 2 {
                head.skip(table.rows.last().map_or(0, |row| row.next));
            } else if head.bytes.len() > MAX_RECORD {
                return Err(record_too_large(head.name, head.line));
            }
            head.grow()?;
        };
        head.describe(table, hint, setup)
    }
}

/// The start of the text, after any lines that are skipped unread.
struct Head<'a> {
    name: &'a str,
    stream: BufReader<Box<dyn Read + Send>>,
    bytes: Vec<u8>,
    is_whole: bool,
    offset: u64,
    line: u64,
    line_end: u8,
    /// From `--delimiter`, `--format` or a `sep=` line.
    delimiter: Option<u8>,
}

/// The first rows under one dialect.
struct Table {
    dialect: Dialect,
    rows: Vec<Row>,
    start: Option<Start>,
}

impl<'a> Head<'a> {
    fn open(text: &'a Text, hint: Hint, setup: &Setup) -> Result<Self> {
        let options = &setup.context.options;
        let mut head = Self {
            name: &text.blob.name,
            stream: BufReader::new(text.stream()?),
            bytes: Vec::new(),
            is_whole: false,
            offset: 0,
            line: 1,
            line_end: b'\n',
            delimiter: options
                .delimiter
                .as_deref()
                .map(delimiter_named)
                .transpose()?,
        };
        head.grow()?;
        while !head.is_whole
            && head.bytes.len() <= MAX_RECORD
            && memchr::memchr2(b'\n', b'\r', &head.bytes).is_none()
        {
            head.grow()?;
        }
        if let Hint::Sheet(dialect, _) = hint {
            head.line_end = dialect.line_end;
        } else {
            head.line_end = line_end(&head.bytes);
            let first = head
                .bytes
                .split(|byte| *byte == head.line_end)
                .next()
                .unwrap_or_default();
            if let Some(announced) = announced(first) {
                head.delimiter.get_or_insert(announced);
                head.skip((first.len() + 1).min(head.bytes.len()));
            }
            head.delimiter = head
                .delimiter
                .or((options.format == Some(Format::Tsv)).then_some(b'\t'));
        }
        head.skip_to_line((options.skip_rows.unwrap_or(0) as u64).saturating_add(1))?;
        Ok(head)
    }

    fn grow(&mut self) -> Result<()> {
        let wanted = (self.bytes.len() * 4).clamp(HEAD, MAX_RECORD + HEAD) - self.bytes.len();
        let read = self
            .stream
            .by_ref()
            .take(wanted as u64)
            .read_to_end(&mut self.bytes);
        let ended = read.and_then(|_| Ok(self.stream.fill_buf()?.is_empty()));
        self.is_whole = ended.map_err(|error| read_error(self.name, error))?;
        Ok(())
    }

    fn skip(&mut self, length: usize) {
        self.line = self.line_at(length);
        self.offset += length as u64;
        self.bytes.drain(..length);
    }

    fn skip_to_line(&mut self, line: u64) -> Result<()> {
        while self.line < line {
            let found = memchr::memchr_iter(self.line_end, &self.bytes)
                .nth((line - self.line - 1) as usize);
            if found.is_none() && self.is_whole {
                return Err(Error::input(format!(
                    "--skip-rows {} leaves nothing of {}",
                    line - 1,
                    self.name
                )));
            }
            self.skip(found.map_or(self.bytes.len(), |at| at + 1));
            self.grow()?;
        }
        Ok(())
    }

    fn line_at(&self, offset: usize) -> u64 {
        self.line + memchr::memchr_iter(self.line_end, &self.bytes[..offset]).count() as u64
    }

    fn best_table(&self, hint: Hint, setup: &Setup) -> Table {
        if let Hint::Sheet(dialect, _) = hint {
            return self.table(dialect, setup);
        }
        if let Some(delimiter) = self.delimiter {
            return self.refined(delimiter, setup);
        }
        let present = DELIMITERS
            .into_iter()
            .filter(|delimiter| memchr::memchr(*delimiter, &self.bytes).is_some());
        let tables = present.map(|delimiter| self.refined(delimiter, setup));
        let named = |table: &Table| matches!(hint, Hint::Tabs) && table.dialect.delimiter == b'\t';
        let scored = tables.filter_map(|table| Some(((named(&table), table.score()?), table)));
        if let Some((_, table)) = scored.max_by_key(|(score, _)| *score) {
            return table;
        }
        // One column. Where commas are decimal marks or tabs delimit, nothing quotes a comma.
        let table = self.refined(b';', setup);
        match hint {
            Hint::Tabs => self.refined(b'\t', setup),
            _ if setup.context.options.decimal_comma || table.has_decimal_commas() => table,
            _ => self.refined(b',', setup),
        }
    }

    /// The table under `delimiter`, with the spacing and quoting that suit it.
    fn refined(&self, delimiter: u8, setup: &Setup) -> Table {
        let plain = Dialect::new(delimiter, self.line_end);
        let mut table = self.table(plain, setup);
        if table
            .first()
            .is_some_and(|first| first.is_spaced && first.width > 1)
            && delimiter != b' '
        {
            let spaced = self.table(
                Dialect {
                    spaced: true,
                    ..plain
                },
                setup,
            );
            if spaced.body().all(|row| row.is_spaced) {
                table = spaced;
            }
        }
        if table.body().any(|row| row.is_faulty) {
            // A quote that is still open where the text ends, with no line end, was cut off.
            let may_be_bare =
                delimiter == b'\t' && (!self.is_whole || self.bytes.ends_with(&[self.line_end]));
            let quotings = [Quoting::Backslash]
                .into_iter()
                .chain(may_be_bare.then_some(Quoting::Never));
            let mut others = quotings.map(|quoting| {
                self.table(
                    Dialect {
                        quoting,
                        ..table.dialect
                    },
                    setup,
                )
            });
            let is_even = |other: &Table| {
                other.body().all(|row| {
                    !row.is_faulty && Some(row.width) == other.first().map(|first| first.width)
                })
            };
            if let Some(other) = others.find(is_even) {
                return other;
            }
        }
        table
    }

    fn table(&self, dialect: Dialect, setup: &Setup) -> Table {
        let (text, mut records, mut scratch) = (&self.bytes, Records::default(), Vec::new());
        let (mut rows, mut from) = (Vec::new(), 0);
        let mut solid = 0;
        while from < text.len() && solid < MAX_ROWS && rows.len() < HEAD {
            from = records.split(text, from, 1 << 10, dialect);
            for record in 0..records.len() - usize::from(records.unended && !self.is_whole) {
                let span = records.span(text, record);
                let next = (records.starts[records.cells(record).end] as usize).min(text.len());
                let mut row = Row {
                    cells: Vec::new(),
                    width: records.cells(record).len(),
                    span,
                    next,
                    is_spaced: true,
                    is_faulty: false,
                };
                for (index, raw) in records.raw_cells(text, record).enumerate() {
                    let (cell, quotes) = dialect.decode(raw, index == 0, &mut scratch);
                    row.is_spaced &= index == 0
                        || raw.starts_with(b" ")
                        || raw.is_empty() && index + 1 == row.width && index > 1;
                    row.is_faulty |= matches!(quotes, Quotes::Loose | Quotes::Broken);
                    row.cells
                        .push(String::from_utf8_lossy(trim(cell)).into_owned());
                }
                row.cells.truncate(
                    row.cells
                        .iter()
                        .rposition(|cell| !cell.is_empty())
                        .map_or(0, |last| last + 1),
                );
                solid += usize::from(!row.is_blank());
                rows.push(row);
            }
        }
        let options = &setup.context.options;
        let start = match options.skip_rows.is_some() || options.no_header {
            true => rows
                .iter()
                .position(|row| !row.is_blank())
                .map(|row| Start {
                    row,
                    is_doubtful: false,
                }),
            false => find_start(&rows, dialect.delimiter),
        };
        Table {
            dialect,
            rows,
            start,
        }
    }

    fn describe(&self, table: Table, hint: Hint, setup: &Setup) -> Result<Layout> {
        let (options, dialect) = (&setup.context.options, table.dialect);
        let mut layout = Layout {
            dialect,
            names: Vec::new(),
            header: Vec::new(),
            least_cells: 0,
            trailing_delimiters: false,
            offset: 0,
            line: 1,
            remarks: Vec::new(),
        };
        let Some(start) = table.start else {
            layout.remarks.push(Remark::Note("it is empty".into()));
            return Ok(layout);
        };
        let (first, below) = (&table.rows[start.row], &table.rows[start.row + 1..]);
        check_width(first.cells.len()).map_err(|error| error.context(self.name))?;
        let names: Vec<&str> = first.cells.iter().map(String::as_str).collect();
        let is_known = || {
            setup
                .expectations
                .resolve(&names)
                .iter()
                .zip(&names)
                .all(|(known, name)| name.is_empty() || known.expect != Expect::Infer)
        };
        let guessed_data = !options.no_header
            && options.skip_rows.is_none()
            && is_data(first, below)
            && !is_known();
        let mut data = first.span.start;
        layout.least_cells = first.cells.len();
        if !options.no_header && !guessed_data {
            layout.header = self.bytes[first.span.clone()].to_vec();
            self.check_header(&layout.header, first, dialect)?;
            (layout.names, data) = (first.cells.clone(), first.next);
        }
        let mut width = first.width;
        if let Hint::Sheet(_, widest) = hint {
            (width, layout.least_cells) = (widest, 0);
        }
        layout.names.resize(width, String::new());
        layout.trailing_delimiters =
            table.body().count() > 1 && table.body().skip(1).all(|row| row.width > width);
        (layout.offset, layout.line) = (self.offset + data as u64, self.line_at(data));
        let remarks = &mut layout.remarks;
        if self.delimiter.is_none()
            && dialect.delimiter != b','
            && width > 1
            && matches!(hint, Hint::None)
        {
            remarks.push(Remark::Note(format!(
                "cells are delimited by {:?} (--delimiter overrides)",
                char::from(dialect.delimiter)
            )));
        }
        remarks.extend(table.remarks(self, start, layout.trailing_delimiters));
        if guessed_data {
            let text = "its first row looks like data, so the columns are named column_1 and so on; --no-header confirms that, and --skip-rows 0 takes the row for the header";
            remarks.push(Remark::Warning(text.into()));
        }
        Ok(layout)
    }

    fn check_header(&self, raw: &[u8], header: &Row, dialect: Dialect) -> Result<()> {
        let refuse = |reason| Err(fatal(self.name, self.line_at(header.span.start), reason));
        let mut records = Records::default();
        records.split(raw, 0, usize::MAX, dialect);
        match str::from_utf8(raw) {
            Err(_) => refuse(BAD_TEXT),
            Ok(_) if records.unclosed || header.is_faulty && raw.contains(&dialect.line_end) => {
                refuse(
                    "a quote in the header is never closed; if this line is no header, give --skip-rows",
                )
            }
            Ok(_) => Ok(()),
        }
    }
}

impl Table {
    fn first(&self) -> Option<&Row> {
        self.body().next()
    }

    /// The header and the rows below it, less the blank ones.
    fn body(&self) -> impl Iterator<Item = &Row> {
        let start = self.start.map_or(self.rows.len(), |start| start.row);
        self.rows[start..].iter().filter(|row| !row.is_blank())
    }

    /// How well the delimiter fits, if it splits the first row at all: the share of rows as wide as
    /// that one, then the share of cells that are numbers, dates or booleans.
    fn score(&self) -> Option<(usize, usize)> {
        let first = self.first().filter(|first| first.width > 1)?;
        let fits = |row: &&Row| {
            !row.is_faulty
                && row.cells.len() <= first.width
                && row.width >= first.cells.len().max(2)
        };
        let sample = || self.body().take(8).flat_map(|row| &row.cells);
        let typed = sample().filter(|cell| Kind::of(cell) != Kind::Text).count();
        Some((
            self.body().filter(fits).count() * 1000 / self.body().count(),
            typed * 1000 / sample().count(),
        ))
    }

    /// Whether this is one column of numbers, at least half of them with a decimal comma.
    fn has_decimal_commas(&self) -> bool {
        let values = || {
            self.body()
                .skip(1)
                .flat_map(|row| &row.cells)
                .filter(|cell| Kind::of(cell) != Kind::Null)
        };
        let is_number = |cell: &String| {
            Mark::Comma
                .normalise(cell.as_bytes(), &mut Vec::new())
                .and_then(Number::parse)
                .is_some()
        };
        let with_comma = values().filter(|cell| cell.contains(',')).count();
        with_comma > 1 && with_comma * 2 >= values().count() && values().all(is_number)
    }

    fn remarks(&self, head: &Head, start: Start, trailing_delimiters: bool) -> Vec<Remark> {
        let habits = [
            (
                self.dialect.spaced,
                "dropped the space after each delimiter",
            ),
            (
                trailing_delimiters,
                "dropped the delimiter at the end of each row",
            ),
            (
                self.dialect.quoting == Quoting::Backslash,
                "read \\\" inside quotes as a quote",
            ),
            (
                self.dialect.quoting == Quoting::Never,
                "read quotes as ordinary characters",
            ),
        ];
        let habits = habits.into_iter().filter(|(found, _)| *found);
        let mut remarks: Vec<_> = habits.map(|(_, text)| Remark::Note(text.into())).collect();
        if let Some(title) = self.rows[..start.row]
            .iter()
            .find_map(|row| row.cells.iter().find(|cell| !cell.is_empty()))
        {
            let lines = head.line_at(self.rows[start.row].span.start) - 1;
            let plural = if lines == 1 { "" } else { "s" };
            let text = format!(
                "skipped {lines} line{plural} above the header as a title: {} (--skip-rows overrides)",
                quoted(title)
            );
            remarks.push(if start.is_doubtful {
                Remark::Warning(text)
            } else {
                Remark::Note(text)
            });
        }
        let others = [';', '|', '\t']
            .into_iter()
            .filter(|other| *other != char::from(self.dialect.delimiter));
        let in_all = |other: &char| {
            self.body().count() > 2
                && self
                    .body()
                    .skip(1)
                    .all(|row| row.width == 1 && row.cells[0].contains(*other))
        };
        if let Some(other) = others.into_iter().find(in_all) {
            remarks.push(Remark::Warning(format!(
                "read as one column, though every value holds {other:?}; if the first line is a title, give --skip-rows 1"
            )));
        }
        remarks
    }
}

/// `\r` where the first line ends in that alone, as on old Macs, and else `\n`.
fn line_end(text: &[u8]) -> u8 {
    let mut inside = false;
    let outside = memchr::memchr3_iter(b'\n', b'\r', b'"', text).find(|at| {
        inside ^= text[*at] == b'"';
        !inside && text[*at] != b'"'
    });
    let rest = outside
        .or_else(|| memchr::memchr2(b'\n', b'\r', text))
        .map_or(&[][..], |at| &text[at..]);
    match rest.iter().find(|byte| **byte != b'\r') {
        Some(b'\n') => b'\n',
        _ if rest.is_empty() => b'\n',
        _ => b'\r',
    }
}

/// The delimiter in Excel's `sep=;`.
fn announced(line: &[u8]) -> Option<u8> {
    let line = line.strip_suffix(b"\r").unwrap_or(line);
    let (key, rest) = line
        .strip_prefix(b"\"")
        .unwrap_or(line)
        .split_at_checked(4)?;
    let (delimiter, padding) = rest.split_first()?;
    let is_alone = padding
        .iter()
        .all(|byte| byte == delimiter || b"\" ".contains(byte));
    (key.eq_ignore_ascii_case(b"sep=") && is_alone && delimiter.is_ascii() && *delimiter != b'"')
        .then_some(*delimiter)
}
