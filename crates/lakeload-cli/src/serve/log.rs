//! One JSON object a line on stderr. A reader that falls behind loses lines, and holds up no request.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::mpsc::{self, SyncSender};
use std::time::Duration;

use chrono::{SecondsFormat, Utc};
use serde_json::{Value, json};

use crate::terminal;

const WAITING_LINES: usize = 4096;

enum Entry {
    Line(String),
    /// Dropped once the lines before it are out.
    Mark(mpsc::Sender<()>),
}

pub(super) struct Log {
    entries: SyncSender<Entry>,
    pub dropped: AtomicU64,
}

impl Log {
    pub(super) fn start() -> Self {
        let (entries, waiting) = mpsc::sync_channel(WAITING_LINES);
        std::thread::spawn(move || {
            for entry in waiting {
                match entry {
                    Entry::Line(line) => terminal::tell(&line),
                    Entry::Mark(mark) => drop(mark),
                }
            }
        });
        Self {
            entries,
            dropped: AtomicU64::new(0),
        }
    }

    /// Logs an event with those of `fields` that are not null.
    pub(super) fn write(&self, level: &str, event: &str, fields: Value) {
        let time = Utc::now().to_rfc3339_opts(SecondsFormat::Millis, true);
        let mut line = json!({"time": time, "level": level, "event": event});
        if let (Value::Object(line), Value::Object(fields)) = (&mut line, fields) {
            line.extend(fields.into_iter().filter(|(_, value)| !value.is_null()));
        }
        if self
            .entries
            .try_send(Entry::Line(line.to_string()))
            .is_err()
        {
            self.dropped.fetch_add(1, Relaxed);
        }
    }

    /// Gives the waiting lines a moment to get out.
    pub(super) fn flush(&self) {
        let (mark, passed) = mpsc::channel();
        let _ = self.entries.try_send(Entry::Mark(mark));
        let _ = passed.recv_timeout(Duration::from_secs(1));
    }
}
