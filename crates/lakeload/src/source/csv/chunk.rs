//! Reads one chunk: sorts its records into rows, blanks and rejects, and makes batches of the rows.

use std::cell::Cell;

use arrow_array::ArrayRef;

use super::column::{Cells, ColumnReader, Findings, Reading};
use super::dialect::Quotes;
use super::records::{MAX_CELLS, Records};
use super::seen::{Seen, trim};
use super::{Csv, Plan};
use crate::error::{Fault, Result, quoted};
use crate::schema::scalar::Mark;
use crate::schema::{BadValue, ColumnType, Expect};
use crate::source::Origin;
use crate::source::chunks::{PADDING, fatal, record_too_large};
use crate::source::output::Output;
use crate::source::reader::{MAX_RECORD, Remark};
use crate::source::text::BAD_TEXT;

/// A batch's text, cell positions and arrays stay in the cache together.
const BATCH_BYTES: usize = 256 << 10;
const BATCH_ROWS: usize = 8192;
/// Bounds the batch of a wide file, whose short rows grow when they are padded.
const BATCH_CELLS: usize = 1 << 19;

/// What is counted for the summary.
#[derive(Clone, Copy)]
enum Oddity {
    Blank,
    Short,
    Trailing,
    LooseQuote,
    Header,
}

impl Oddity {
    const ALL: [Self; 5] = [
        Self::Blank,
        Self::Short,
        Self::Trailing,
        Self::LooseQuote,
        Self::Header,
    ];

    fn remark(self) -> Remark {
        let warning = |text: &str| Remark::Warning(text.into());
        match self {
            Self::Blank => Remark::Note("skipped a blank row".into()),
            Self::Short => {
                warning("a short row, with fewer cells than the header, was padded with null")
            }
            Self::Trailing => warning(
                "a row has empty cells beyond the last column; check that its values have not shifted",
            ),
            Self::LooseQuote => {
                warning("a cell has text after its closing quote, and was kept as written")
            }
            Self::Header => warning("a row repeats the header, and was loaded as data"),
        }
    }
}

/// Turns offsets into line numbers, counting on from the last one asked for.
struct Lines<'a> {
    text: &'a [u8],
    line_end: u8,
    known: Cell<(usize, u64)>,
}

impl Lines<'_> {
    fn at(&self, offset: usize) -> u64 {
        let (known, line) = self.known.get();
        let between = &self.text[known.min(offset)..known.max(offset)];
        let count = memchr::memchr_iter(self.line_end, between).count() as u64;
        let line = if offset < known {
            line - count
        } else {
            line + count
        };
        self.known.set((offset, line));
        line
    }
}

pub(super) struct ChunkReader<'a> {
    csv: &'a Csv,
    /// Absent for the sample.
    plan: Option<&'a Plan>,
    text: &'a [u8],
    padded: &'a [u8],
    lines: Lines<'a>,
    records: Records,
    /// For each row of the batch, its first cell and its record.
    rows: Vec<u32>,
    sources: Vec<u32>,
    /// How often each [`Oddity`] came up, and on which line first.
    oddities: [(u64, Option<u64>); 5],
    /// What was known when the pass began, and what this chunk has added.
    pub seen: Vec<Seen>,
    /// Whether the last row so far starts like a row of totals.
    pub ends_in_total: Option<bool>,
}

impl<'a> ChunkReader<'a> {
    /// `padded` is whole records, from `line` on, and then [`PADDING`] bytes.
    pub(super) fn new(csv: &'a Csv, plan: Option<&'a Plan>, padded: &'a [u8], line: u64) -> Self {
        let text = &padded[..padded.len() - PADDING];
        Self {
            csv,
            plan,
            text,
            padded,
            lines: Lines {
                text,
                line_end: csv.layout.dialect.line_end,
                known: Cell::new((0, line)),
            },
            records: Records::default(),
            rows: Vec::new(),
            sources: Vec::new(),
            oddities: Default::default(),
            seen: plan.map_or_else(
                || vec![Seen::default(); csv.columns.len()],
                |plan| plan.seen.clone(),
            ),
            ends_in_total: None,
        }
    }

    pub(super) fn read(&mut self, mut out: Option<&mut Output>) -> Result<()> {
        let (layout, text, width) = (&self.csv.layout, self.text, self.csv.columns.len());
        let dialect = layout.dialect;
        let solid_end = text
            .iter()
            .rposition(|byte| !dialect.is_space(*byte))
            .map_or(0, |at| at + 1);
        let most_rows = (BATCH_CELLS / width).clamp(1, BATCH_ROWS);
        let mut from = 0;
        while from < text.len() {
            let start = from;
            from = self
                .records
                .split(text, start, BATCH_BYTES.max(width * 128), dialect);
            let is_sound = simdutf8::basic::from_utf8(&text[start..from]).is_ok();
            let all_suspect = !is_sound || self.records.has_strays || from - start > MAX_RECORD;
            let (count, found_cells) = (self.records.len(), self.records.starts.len());
            for record in 0..count {
                let cells = self.records.cells(record);
                let span = self.records.span(text, record);
                let lead = self.padded[span.start];
                let suspect = all_suspect
                    || cells.len() != width
                    || lead <= b' '
                    || lead == dialect.delimiter
                    || span.len() == layout.header.len()
                    || record + 1 == count;
                let verdict = match suspect {
                    true => self.judge(record, is_sound, span.start >= solid_end)?,
                    false => Ok(Some(cells.start)),
                };
                match verdict {
                    Ok(Some(first)) => {
                        self.rows.push(first as u32);
                        self.sources.push(record as u32);
                    }
                    Ok(None) => {}
                    Err(reason) => {
                        // The rows before it go first, so that faults come in the order of the file.
                        self.flush(out.as_deref_mut())?;
                        if let Some(out) = out.as_deref_mut() {
                            out.reject(
                                Fault {
                                    reason,
                                    ..self.fault(record)
                                },
                                &self.raw_record(record),
                                true,
                            )?;
                        }
                    }
                }
                if self.rows.len() == most_rows {
                    self.flush(out.as_deref_mut())?;
                    self.records.starts.truncate(found_cells);
                }
            }
            self.flush(out.as_deref_mut())?;
        }
        if let Some(out) = out {
            for (oddity, (count, line)) in Oddity::ALL.into_iter().zip(self.oddities) {
                out.tally(oddity.remark(), count, line);
            }
        }
        Ok(())
    }

    /// Gives a row's first cell, or nothing for a blank record, or why it is rejected.
    #[inline(never)]
    fn judge(
        &mut self,
        record: usize,
        is_sound: bool,
        is_past_rows: bool,
    ) -> Result<Result<Option<usize>, String>> {
        let (layout, width) = (&self.csv.layout, self.csv.columns.len());
        let (dialect, cells) = (layout.dialect, self.records.cells(record));
        let raw = &self.text[self.records.span(self.text, record)];
        let is_unended = self.records.unended && record + 1 == self.records.len();
        if raw.len() > MAX_RECORD {
            return Err(record_too_large(self.csv.name(), self.line(record)));
        }
        if is_unended && self.records.unclosed {
            let reason =
                "a quote is never closed: the file is cut off, or the quote should be doubled";
            if raw.trim_ascii_end().contains(&dialect.line_end) && self.plan.is_some() {
                // Any number of rows may be inside the quote, and they are not one reject.
                return Err(fatal(self.csv.name(), self.line(record), reason));
            }
            return Ok(Err(reason.into()));
        }
        if dialect.is_blank(raw) && (!layout.keeps_blanks() || is_past_rows) {
            if !is_past_rows || cells.len() > 1 {
                self.count(Oddity::Blank, record);
            }
            return Ok(Ok(None));
        }
        if !is_sound && str::from_utf8(raw).is_err() {
            return Ok(Err(BAD_TEXT.into()));
        }
        let (mut scratch, mut is_loose, mut filled) = (Vec::new(), false, 0);
        if self.records.has_strays && raw.contains(&b'"') || cells.len() > width {
            for (index, cell) in self.records.raw_cells(self.text, record).enumerate() {
                let (text, quotes) = dialect.decode(cell, index == 0, &mut scratch);
                if quotes == Quotes::Broken {
                    let cell = quoted(&String::from_utf8_lossy(cell));
                    return Ok(Err(format!(
                        "the cell {cell} has text after its closing quote; a quote inside quotes is written twice"
                    )));
                }
                is_loose |= quotes == Quotes::Loose;
                filled = if text.trim_ascii().is_empty() {
                    filled
                } else {
                    index + 1
                };
            }
        }
        if filled > width {
            return Ok(Err(self.too_many(cells.len())));
        }
        let is_short = cells.len() < layout.least_cells;
        if is_short && is_unended {
            let (found, wanted) = (cells.len(), layout.least_cells);
            return Ok(Err(format!(
                "the file is cut off: its last row has {found} of {wanted} cells, and no line end"
            )));
        }
        let oddities = [
            (is_short, Oddity::Short),
            (is_loose, Oddity::LooseQuote),
            (
                cells.len() > width && !layout.trailing_delimiters,
                Oddity::Trailing,
            ),
            (width > 1 && raw == layout.header, Oddity::Header),
        ];
        for (_, oddity) in oddities.into_iter().filter(|(found, _)| *found) {
            self.count(oddity, record);
        }
        Ok(Ok(Some(if cells.len() < width {
            self.records.pad(self.text, record, width)
        } else {
            cells.start
        })))
    }

    fn too_many(&self, cells: usize) -> String {
        let width = self.csv.columns.len();
        let count = if cells > MAX_CELLS {
            format!("over {MAX_CELLS}")
        } else {
            cells.to_string()
        };
        let model = if self.csv.layout.header.is_empty() {
            "the first row"
        } else {
            "the header"
        };
        format!(
            "the row has too many cells: {count}, where {model} has {width}; quote cells that hold {:?}, or give --delimiter or --skip-rows",
            char::from(self.csv.layout.dialect.delimiter)
        )
    }

    fn count(&mut self, oddity: Oddity, record: usize) {
        let (count, line) = self.oddities[oddity as usize];
        self.oddities[oddity as usize] = (count + 1, line.or_else(|| Some(self.line(record))));
    }

    fn line(&self, record: usize) -> u64 {
        self.lines.at(self.records.span(self.text, record).start)
    }

    fn fault(&self, record: usize) -> Fault {
        Fault {
            source: Some(self.csv.name().into()),
            line: Some(self.line(record)),
            ..Fault::default()
        }
    }

    fn raw_record(&self, record: usize) -> String {
        String::from_utf8_lossy(&self.text[self.records.span(self.text, record)]).into_owned()
    }

    fn cells(&self, column: usize) -> Cells<'_> {
        Cells {
            text: self.padded,
            starts: &self.records.starts[column..],
            rows: &self.rows,
            is_first: column == 0,
            is_last: column + 1 == self.csv.columns.len(),
            plain_quotes: self.records.plain_quotes,
            dialect: &self.csv.layout.dialect,
            null_values: &self.csv.setup.context.options.null_values,
        }
    }

    fn cell_text(&self, column: usize, row: usize) -> String {
        String::from_utf8_lossy(trim(
            self.cells(column)
                .get(row, &mut Vec::new())
                .unwrap_or_default(),
        ))
        .into_owned()
    }

    /// Makes a batch of the rows so far.
    fn flush(&mut self, mut out: Option<&mut Output>) -> Result<()> {
        let Some(last) = self.rows.len().checked_sub(1) else {
            return Ok(());
        };
        let label = self.cell_text(0, last).to_lowercase();
        self.ends_in_total = Some(matches!(
            label.trim_end_matches(':'),
            "total" | "totals" | "grand total" | "sum"
        ));
        let (mut arrays, mut bad) = (Vec::new(), Vec::new());
        let mut all_seen = std::mem::take(&mut self.seen);
        for (column, seen) in all_seen.iter_mut().enumerate() {
            let writing = out.as_deref_mut().is_some_and(Output::is_writing);
            let (array, findings) = self.read_column(column, seen, writing)?;
            if let Some(row) = findings.spoiler.filter(|_| seen.spoiler.is_none()) {
                seen.spoiler = Some((
                    self.line(self.sources[row] as usize),
                    quoted(&self.cell_text(column, row)),
                ));
            }
            if let Some(out) = out.as_deref_mut().filter(|_| writing) {
                arrays.extend(array);
                self.report(column, seen, findings, &mut bad, out);
            }
        }
        self.seen = all_seen;
        if let Some(out) = out {
            out.write(arrays, self.rows.len(), bad, self)?;
        }
        self.rows.clear();
        self.sources.clear();
        Ok(())
    }

    fn read_column(
        &self,
        column: usize,
        seen: &mut Seen,
        writing: bool,
    ) -> Result<(Option<ArrayRef>, Findings)> {
        let expect = &self.csv.columns[column].expect;
        let fixed = matches!(expect, Expect::Fixed(_));
        let target = self.plan.and_then(|plan| plan.targets[column].as_ref());
        // After a misfit, the type that the column has widened to is the quickest to learn with.
        let widened = target.filter(|_| !writing).map(|target| Reading {
            to: target.decide(seen, expect),
            ..target.reading.clone()
        });
        let reading = widened.as_ref().or(target.map(|target| &target.reading));
        let learning = self.plan.is_none_or(|plan| !plan.settled);
        let mut reader = ColumnReader {
            cells: self.cells(column),
            calendar: &self.csv.setup.calendar,
            seen: learning.then_some(seen),
            findings: Findings::default(),
        };
        if let Some(array) = reading.and_then(|reading| reader.values(reading)) {
            return Ok((Some(array), reader.findings));
        }
        match expect {
            Expect::Prefer(ColumnType::String) => reader.observe_text(),
            Expect::Fixed(to) if to.is_text() || to.is_nested() || *to == ColumnType::Binary => {
                reader.observe_text()
            }
            _ => reader.observe(fixed),
        }
        let array = reading
            .filter(|_| writing)
            .map(|reading| reader.strings(reading.to.is_text()));
        Ok((array.transpose()?, reader.findings))
    }

    /// Counts what a column's reader found, and lists its misfits as bad unless a type may yet widen.
    fn report(
        &self,
        column: usize,
        seen: &Seen,
        findings: Findings,
        bad: &mut Vec<BadValue>,
        out: &mut Output,
    ) {
        let Some((plan, target)) = self
            .plan
            .and_then(|plan| Some((plan, plan.targets[column].as_ref()?)))
        else {
            return;
        };
        let (name, expect) = (
            &self.csv.columns[column].name,
            &self.csv.columns[column].expect,
        );
        let fixed = matches!(expect, Expect::Fixed(_));
        for (word, count) in findings.null_words {
            let text = format!(
                "column {name}: {} was read as null",
                String::from_utf8_lossy(&word)
            );
            out.tally(Remark::Note(text), count, None);
        }
        out.tally_cut_times(name, findings.cut_times);
        if !plan.settled && !fixed && target.decide(seen, expect) != target.reading.to {
            return out.misfit();
        }
        for row in findings.misfits {
            let text = self.cell_text(column, row);
            let doubt = self.doubt(&text, &target.reading);
            if !plan.settled && (!fixed || doubt.is_some()) {
                return out.misfit();
            }
            let reason = match doubt {
                Some(doubt) => format!("{} {doubt}", quoted(&text)),
                None => self
                    .csv
                    .setup
                    .expectations
                    .misfit(name, &text, &target.reading.to),
            };
            bad.push(BadValue::new(row, name, reason));
        }
    }

    /// Says so if a cell that does not fit would be read differently under another order or mark.
    fn doubt(&self, text: &str, reading: &Reading) -> Option<&'static str> {
        let (calendar, mut alone) = (&self.csv.setup.calendar, Seen::default());
        alone.observe(text.as_bytes(), calendar, &mut Vec::new());
        if matches!(reading.to, ColumnType::Date | ColumnType::Timestamp) {
            let is_date = alone.others.date || alone.others.timestamp;
            return (is_date && calendar.parse(text.as_bytes(), reading.order).is_none()).then_some(
                "is a date, but the column does not settle whether the day or the month comes first; give --date-format, such as %d/%m/%Y",
            );
        }
        let is_number = |mark| alone.evidence(mark).infer().to_arrow().is_numeric();
        let either = is_number(Some(Mark::Point)) || is_number(Some(Mark::Comma));
        (reading.to.to_arrow().is_numeric() && either && text.contains(['.', ',']) && !is_number(reading.mark)).then_some(
            "is a number whose decimal mark the column does not settle; --decimal-comma reads numbers written as 1.234,5",
        )
    }
}

impl Origin for ChunkReader<'_> {
    fn place(&self, row: usize) -> Fault {
        self.fault(self.sources[row] as usize)
    }

    fn raw(&self, row: usize) -> String {
        self.raw_record(self.sources[row] as usize)
    }
}
