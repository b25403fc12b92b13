//! Decoders panic on some damaged files, and the library turns that into an error. So a panic is
//! shown only if it ends the command, and never reaches the server's log with a value in it.

use std::panic::{self, AssertUnwindSafe};
use std::sync::{Mutex, PoisonError};

use lakeload::ErrorKind;

use crate::failure::{Failure, Result};

/// The place and the message of each of the last few panics. One thread's leads to its parent's.
static RECENT: Mutex<Vec<(String, String)>> = Mutex::new(Vec::new());
const KEPT: usize = 3;

fn recent() -> std::sync::MutexGuard<'static, Vec<(String, String)>> {
    RECENT.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Runs a command. If it panics, nobody knows whether it has committed.
pub(crate) fn contained<T>(command: impl FnOnce() -> Result<T>) -> Result<T> {
    panic::set_hook(Box::new(|panic| {
        let place = panic
            .location()
            .map(ToString::to_string)
            .unwrap_or_default();
        let mut recent = recent();
        recent.push((place, panic.payload_as_str().unwrap_or_default().into()));
        let excess = recent.len().saturating_sub(KEPT);
        recent.drain(..excess);
    }));
    panic::catch_unwind(AssertUnwindSafe(command)).unwrap_or_else(|_| {
        let mut message =
            String::from("an internal error; `lakeload history` shows what was committed");
        for (place, text) in recent().iter() {
            message += &format!("\n  panicked at {place}: {text}");
        }
        Err(Failure::new(ErrorKind::OutcomeUnknown, message))
    })
}

/// Where the last panic was, such as `at src/read.rs:10:5`.
pub(crate) fn last_place() -> String {
    let place = recent().last().map(|(place, _)| format!("at {place}"));
    place.unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::failure::Status;

    #[test]
    fn a_panic_is_an_unknown_outcome_with_its_place() {
        let failure = contained::<()>(|| panic!("on purpose")).unwrap_err();
        drop(panic::take_hook());
        assert!(format!("{failure:?}").contains("on purpose"));
        assert!(last_place().contains("panics.rs"));
        assert_eq!(failure.print(false), Status::Unknown);
    }
}
