//! Printing that keeps users' text from steering the terminal.

use std::borrow::Cow;
use std::fmt::Display;
use std::io::{self, Write};

/// Control characters, and the marks that reorder text.
fn steers(c: char) -> bool {
    c.is_control() || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// Escapes as JSON does, so that a JSON document keeps its meaning.
fn escape(text: &str, wanted: impl Fn(char) -> bool) -> Cow<'_, str> {
    if !text.contains(&wanted) {
        return Cow::Borrowed(text);
    }
    let mut escaped = String::with_capacity(text.len() + 8);
    for c in text.chars() {
        match c {
            _ if !wanted(c) => escaped.push(c),
            '\n' => escaped.push_str("\\n"),
            '\r' => escaped.push_str("\\r"),
            '\t' => escaped.push_str("\\t"),
            _ => escaped.push_str(&format!("\\u{:04x}", u32::from(c))),
        }
    }
    Cow::Owned(escaped)
}

/// The text with every control character escaped, line ends too.
pub(crate) fn one_line(text: &str) -> Cow<'_, str> {
    escape(text, steers)
}

/// The text with every control character escaped but line feeds.
pub(crate) fn printable(text: &str) -> Cow<'_, str> {
    escape(text, |c| c != '\n' && steers(c))
}

/// Prints to stdout.
pub(crate) fn print(text: &str) -> io::Result<()> {
    let mut stdout = io::stdout().lock();
    stdout.write_all(printable(text).as_bytes())?;
    stdout.flush()
}

/// Prints a line to stderr. If that is closed, there is nobody left to tell.
pub(crate) fn tell(line: &str) {
    let _ = io::stderr().write_all(format!("{}\n", printable(line)).as_bytes());
}

/// Prints a warning or an error to stderr.
pub(crate) fn complain(level: &str, message: impl Display) {
    tell(&format!("{level}: {message}"));
}
