//! Runs the library's blocking calls without the GIL, and without making Python deaf to signals.
//!
//! Python runs signal handlers only on its main thread, so the work goes to another thread while
//! the caller's waits and checks for them.

use std::panic::resume_unwind;
use std::sync::mpsc::{self, Receiver, Sender};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::Duration;

use arrow_array::{RecordBatch, RecordBatchIterator, RecordBatchReader};
use arrow_schema::ArrowError;
use lakeload::Monitor;
use pyo3::exceptions::{PyKeyboardInterrupt, PyRuntimeError};
use pyo3::prelude::*;
use serde::Serialize;

use crate::errors::OrRaise;
use crate::import::Stream;

const SIGNAL_CHECK: Duration = Duration::from_millis(25);
/// As much as a main thread has.
const STACK_SIZE: usize = 8 << 20;

type Next = Option<Result<RecordBatch, ArrowError>>;

/// What the worker asks of the waiting thread.
enum Request {
    Batch(Arc<Mutex<Stream>>, Sender<Next>),
    Join,
}

/// Asks to be joined when the work ends, even in a panic.
struct JoinOnDrop(Sender<Request>);

impl Drop for JoinOnDrop {
    fn drop(&mut self) {
        // The caller may have stopped waiting.
        let _ = self.0.send(Request::Join);
    }
}

/// One piece of work, about to be started.
pub(crate) struct Worker {
    sender: Sender<Request>,
    requests: Mutex<Receiver<Request>>,
    monitor: Monitor,
}

impl Worker {
    /// A signal handler that raises, as that of Ctrl-C does, cancels `monitor`.
    pub(crate) fn new(monitor: &Monitor) -> Self {
        let (sender, requests) = mpsc::channel();
        Self {
            sender,
            requests: Mutex::new(requests),
            monitor: monitor.clone(),
        }
    }

    /// `stream` for the work to read. Its batches are fetched on the calling thread, because a
    /// generator behind it may hold a database cursor that no other thread can use.
    pub(crate) fn relay(&self, stream: Stream) -> impl RecordBatchReader + Send + use<> {
        let (schema, sender) = (stream.schema.clone(), self.sender.clone());
        let stream = Arc::new(Mutex::new(stream));
        let next = move || {
            let (reply, answer) = mpsc::channel();
            let _ = sender.send(Request::Batch(stream.clone(), reply));
            // No answer must never pass for the end of the rows.
            let stopped = |_| Some(Err(ArrowError::CDataInterface("interrupted".into())));
            answer.recv().unwrap_or_else(stopped)
        };
        RecordBatchIterator::new(std::iter::from_fn(next), schema)
    }

    /// Runs `work` and waits. After an interruption it waits for the work to clean up, and then
    /// raises; a second one ends the wait.
    pub(crate) fn run<T: Send + 'static>(
        self,
        py: Python<'_>,
        work: impl FnOnce() -> lakeload::Result<T> + Send + 'static,
    ) -> PyResult<T> {
        py.check_signals()?;
        let done = JoinOnDrop(self.sender.clone());
        let builder = thread::Builder::new().stack_size(STACK_SIZE);
        let thread = builder.name("lakeload".into()).spawn(move || {
            let _done = done;
            work()
        })?;
        let mut interruption = None;
        loop {
            let raised = match py.detach(|| lock(&self.requests).recv_timeout(SIGNAL_CHECK)) {
                Ok(Request::Join) => break,
                Ok(Request::Batch(stream, reply)) if interruption.is_none() => {
                    fetch(py, &stream, &reply)
                }
                _ => Ok(()),
            };
            if let Err(raised) = raised.and_then(|()| py.check_signals()) {
                self.monitor.cancel();
                if interruption.is_some() {
                    return Err(raised);
                }
                interruption = Some(raised);
            }
        }
        let result = py.detach(|| thread.join());
        let result = result.unwrap_or_else(|panic| resume_unwind(panic));
        interruption.map_or_else(|| result.or_raise(), Err)
    }

    /// As [`run`](Self::run), with the result as JSON.
    pub(crate) fn report<T: Serialize + Send + 'static>(
        self,
        py: Python<'_>,
        work: impl FnOnce() -> lakeload::Result<T> + Send + 'static,
    ) -> PyResult<String> {
        to_json(&self.run(py, work)?)
    }
}

impl Default for Worker {
    /// For work that cannot be cancelled.
    fn default() -> Self {
        Self::new(&Monitor::default())
    }
}

fn fetch(py: Python<'_>, stream: &Mutex<Stream>, reply: &Sender<Next>) -> PyResult<()> {
    match py.detach(|| lock(stream).next_batch().transpose()) {
        // Ctrl-C was raised inside a generator, and the C interface carries only its text.
        Some(Err(error)) if error.to_string().contains("KeyboardInterrupt") => {
            Err(PyKeyboardInterrupt::new_err(()))
        }
        next => {
            // Work that has failed meanwhile no longer listens.
            let _ = reply.send(next);
            Ok(())
        }
    }
}

pub(crate) fn to_json(value: &impl Serialize) -> PyResult<String> {
    serde_json::to_string(value).map_err(|error| PyRuntimeError::new_err(error.to_string()))
}

pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
