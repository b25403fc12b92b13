//! Ctrl-C and SIGTERM.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::{Duration, Instant};

use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::iterator::Signals;

use crate::failure::{Failure, Result, Status};
use crate::terminal;

/// Wrappers such as `timeout` send one request twice: to the process and to its group.
const ECHO: Duration = Duration::from_millis(100);

static STOPPING: AtomicBool = AtomicBool::new(false);

/// Whether the first signal has come.
pub(crate) fn stopping() -> bool {
    STOPPING.load(SeqCst)
}

/// Calls `stop` on the first signal, and exits at once on the second.
pub(crate) fn on_stop(stop: impl FnOnce() + Send + 'static) -> Result<()> {
    let mut signals = Signals::new([SIGINT, SIGTERM])
        .map_err(|error| Failure::io("cannot handle signals", error))?;
    std::thread::spawn(move || {
        let mut signals = signals.forever();
        signals.next();
        let first = Instant::now();
        STOPPING.store(true, SeqCst);
        stop();
        signals.find(|_| first.elapsed() > ECHO);
        terminal::complain(
            "error",
            "stopped at once; `lakeload history` shows what was committed",
        );
        signal_hook::low_level::exit(Status::Unknown as i32);
    });
    Ok(())
}
