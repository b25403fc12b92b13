//! Text to single values. Every parser answers `None` where the value would change.
//!
//! None of them trims: spaces around a value are the caller's business.

mod number;
mod pattern;
#[cfg(test)]
mod tests;
mod time;

pub(crate) use number::{
    Mark, Number, POWERS_OF_TEN, parse_bigint, parse_decimal, parse_double, parse_float,
    parse_non_finite, parse_whole,
};
pub(crate) use time::{Calendar, DateOrder, Moment, iso_date};

/// `true` or `false`, in any case.
pub(crate) fn parse_boolean(text: &[u8]) -> Option<bool> {
    match text.len() {
        4 if text.eq_ignore_ascii_case(b"true") => Some(true),
        5 if text.eq_ignore_ascii_case(b"false") => Some(false),
        _ => None,
    }
}

/// A word that means null in a column of numbers, dates or booleans.
pub(crate) fn is_null_word(text: &[u8]) -> bool {
    matches!(text, b"NA" | b"N/A" | b"NULL" | b"null" | b"\\N")
}
