//! Hive's spelling of a partition as a folder path.

use std::fmt::Write;

use percent_encoding::percent_decode_str;

/// What stands for null in a path.
pub(super) const NULL: &str = "__HIVE_DEFAULT_PARTITION__";

/// `a=1/b=x%2Fy`, with no slash at either end; empty for no keys.
pub(crate) fn path<'a>(
    keys: impl IntoIterator<Item = &'a str>,
    values: &[Option<String>],
) -> String {
    let mut path = String::new();
    for (key, value) in keys.into_iter().zip(values) {
        if !path.is_empty() {
            path.push('/');
        }
        escape(key, &mut path);
        path.push('=');
        let value = value.as_deref().filter(|value| !value.is_empty());
        escape(value.unwrap_or(NULL), &mut path);
    }
    path
}

/// The keys and values of a folder path such as `a=1/b=x%2Fy`, or `None` if it is no such path.
pub(crate) fn parse_path(path: &str) -> Option<Vec<(String, Option<String>)>> {
    if path.is_empty() {
        return Some(Vec::new());
    }
    let level = |folder: &str| {
        let (key, value) = folder.split_once('=').filter(|(key, _)| !key.is_empty())?;
        let value = Some(unescape(value)).filter(|value| !value.is_empty() && value != NULL);
        Some((unescape(key), value))
    };
    path.split('/').map(level).collect()
}

fn is_escaped(c: char) -> bool {
    c.is_ascii_control()
        || matches!(
            c,
            '"' | '#' | '%' | '\'' | '*' | '/' | ':' | '=' | '?' | '[' | '\\' | ']' | '^' | '{'
        )
}

fn escape(text: &str, path: &mut String) {
    for c in text.chars() {
        if is_escaped(c) {
            let _ = write!(path, "%{:02X}", c as u8);
        } else {
            path.push(c);
        }
    }
}

/// The bytes that `text` takes up in a path.
pub(super) fn escaped_len(text: &str) -> usize {
    text.len() + 2 * text.chars().filter(|c| is_escaped(*c)).count()
}

/// Other writers escape UTF-8 byte by byte; what is not UTF-8 is Hive's one character an escape.
fn unescape(text: &str) -> String {
    let bytes: Vec<u8> = percent_decode_str(text).collect();
    let mut plain = String::with_capacity(bytes.len());
    for chunk in bytes.utf8_chunks() {
        plain.push_str(chunk.valid());
        plain.extend(chunk.invalid().iter().map(|byte| char::from(*byte)));
    }
    plain
}
