//! What a command answers, for people and for programs.

use std::io::ErrorKind::BrokenPipe;

use serde::Serialize;

use crate::failure::Status;
use crate::terminal::{self, one_line};

/// A command's answer. The default prints nothing.
#[derive(Debug, Default)]
pub(crate) struct Reply {
    document: String,
    text: String,
    warnings: Vec<String>,
    status: Status,
    changed: bool,
}

impl Reply {
    /// An answer that is `document` under `--json`.
    pub(crate) fn new(document: &impl Serialize) -> Self {
        let json = serde_json::to_string(document).expect("reports have only text keys");
        Self {
            document: json + "\n",
            ..Self::default()
        }
    }

    /// Adds one line for people, whatever characters it holds.
    pub(crate) fn line(&mut self, line: impl AsRef<str>) {
        self.text.push_str(&one_line(line.as_ref()));
        self.text.push('\n');
    }

    /// Adds an indented line with a label.
    pub(crate) fn detail(&mut self, label: &str, value: impl AsRef<str>) {
        self.line(format!("  {label:<8} {}", value.as_ref()));
    }

    /// Adds whole lines for people.
    pub(crate) fn text(mut self, text: &str) -> Self {
        self.text.push_str(text);
        self
    }

    pub(crate) fn warnings(mut self, warnings: &[String]) -> Self {
        self.warnings.extend_from_slice(warnings);
        self
    }

    pub(crate) fn status(mut self, status: Status) -> Self {
        self.status = status;
        self
    }

    /// Marks the answer of a command that changes `dataset`, which has left work if `pending`.
    pub(crate) fn change(mut self, dataset: &str, pending: bool) -> Self {
        self.changed = true;
        if pending {
            self.status = Status::Pending;
        }
        let says_cure = |warning: &String| warning.contains("lakeload repair");
        if pending && !self.warnings.iter().any(says_cure) {
            self.warnings.push(format!(
                "the commit is safe, but publishing or the catalog is pending: run `lakeload repair {dataset}`"
            ));
        }
        self
    }

    pub(crate) fn print(self, json: bool) -> Status {
        let printed = terminal::print(if json { &self.document } else { &self.text });
        for warning in &self.warnings {
            terminal::complain("warning", warning);
        }
        match printed {
            Err(error) if error.kind() != BrokenPipe => {
                terminal::complain("error", format!("cannot write to stdout: {error}"));
                // Status 1 would claim that nothing was committed.
                if self.changed {
                    self.status
                } else {
                    Status::Failed
                }
            }
            _ => self.status,
        }
    }
}

/// `1,234`
pub(crate) fn grouped(number: u64) -> String {
    indicatif::HumanCount(number).to_string()
}

/// `1 row`, `1,234 rows`
pub(crate) fn counted(number: u64, noun: &str) -> String {
    format!(
        "{} {noun}{}",
        grouped(number),
        if number == 1 { "" } else { "s" }
    )
}

/// `1.50 MiB`
pub(crate) fn size(bytes: u64) -> String {
    indicatif::HumanBytes(bytes).to_string()
}
