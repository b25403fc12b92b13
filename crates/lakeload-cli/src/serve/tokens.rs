//! The tokens file. No message shows any of its words, since a misplaced one may be a token.

use std::path::Path;
use std::sync::Arc;

use subtle::ConstantTimeEq;

use super::endpoint::{Endpoints, qualified};
use crate::failure::{Failure, Result};
use crate::terminal;

const LONGEST: usize = 255;
/// A shorter token gets a warning.
const SAFE_LENGTH: usize = 16;

/// A token's length and bytes, padded so that a comparison does not tell the length.
type Padded = [u8; LONGEST + 1];

fn padded(token: &[u8]) -> Option<Padded> {
    let mut padded = [0; LONGEST + 1];
    padded[0] = u8::try_from(token.len()).ok()?;
    padded[1..=token.len()].copy_from_slice(token);
    Some(padded)
}

/// What one token may do. Each list holds `database.name`, `database.*` or `*`.
#[derive(Debug, Default)]
pub(super) struct Rights {
    pub name: String,
    pub read: Vec<String>,
    pub write: Vec<String>,
    pub metrics: bool,
}

pub(super) fn covers(pattern: &str, dataset: &str) -> bool {
    match pattern.strip_suffix('*') {
        Some(start) if start.is_empty() || start.ends_with('.') => dataset.starts_with(start),
        _ => pattern == dataset,
    }
}

pub(super) struct Tokens(Vec<(Padded, Arc<Rights>)>);

impl Tokens {
    pub(super) fn read(path: &Path, endpoints: &Endpoints) -> Result<Self> {
        let file = path.display();
        let text = std::fs::read_to_string(path)
            .map_err(|error| Failure::usage(format!("cannot read the tokens {file}: {error}")))?;
        let mut tokens = Self(Vec::new());
        for (number, line) in (1..).zip(text.trim_start_matches('\u{feff}').lines()) {
            let words = line.split_whitespace();
            let words: Vec<&str> = words.take_while(|word| !word.starts_with('#')).collect();
            if words.is_empty() {
                continue;
            }
            let at = |what: &str| format!("{file}, line {number}: {what}");
            let (token, rights) = parse(&words).map_err(|what| Failure::usage(at(what)))?;
            if tokens.0.iter().any(|(known, _)| *known == token) {
                return Err(Failure::usage(at("an earlier line has the same token")));
            }
            if usize::from(token[0]) < SAFE_LENGTH {
                let short = "the token is short enough to guess; `openssl rand -hex 24` makes one";
                terminal::complain("warning", at(short));
            }
            let served = |pattern: &String| endpoints.iter().any(|e| covers(pattern, &e.name));
            if !rights.read.iter().chain(&rights.write).all(served) {
                terminal::complain("warning", at("a right names no dataset that is served"));
            }
            tokens.0.push((token, Arc::new(rights)));
        }
        if tokens.0.is_empty() {
            return Err(Failure::usage(format!("{file} holds no token: {FORM}")));
        }
        Ok(tokens)
    }

    /// Compares with every token, each in constant time.
    pub(super) fn find(&self, presented: &[u8]) -> Option<Arc<Rights>> {
        let (presented, mut found) = (padded(presented)?, None);
        for (token, rights) in &self.0 {
            if token[..].ct_eq(&presented).into() {
                found = Some(rights);
            }
        }
        found.cloned()
    }
}

const FORM: &str =
    "write NAME TOKEN RIGHT..., where a right is read:DATASET, write:DATASET or metrics";

fn parse(words: &[&str]) -> std::result::Result<(Padded, Rights), &'static str> {
    let is_right =
        |word: &str| word == "metrics" || word.starts_with("read:") || word.starts_with("write:");
    let [name, token, granted @ ..] = words else {
        return Err(FORM);
    };
    // Without its name, a line's first right would become a token that anyone can guess.
    if granted.is_empty() || is_right(token) {
        return Err(FORM);
    }
    let token = padded(token.as_bytes())
        .filter(|_| token.bytes().all(|byte| byte.is_ascii_graphic()))
        .ok_or("a token is at most 255 printable ASCII characters")?;
    let mut rights = Rights {
        name: (*name).into(),
        ..Rights::default()
    };
    let pattern = |name: &str| match name {
        "*" => name.into(),
        _ => qualified(name),
    };
    for right in granted {
        match right.split_once(':') {
            Some(("read", names)) => rights.read.extend(names.split(',').map(pattern)),
            Some(("write", names)) => rights.write.extend(names.split(',').map(pattern)),
            None if *right == "metrics" => rights.metrics = true,
            _ => return Err(FORM),
        }
    }
    Ok((token, rights))
}
