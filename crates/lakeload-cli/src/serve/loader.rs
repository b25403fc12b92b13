//! One task for each dataset, which loads its requests in order and groups those that append.

use std::collections::{BTreeMap, VecDeque};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use lakeload::{Error, ErrorKind, LoadReport, Outcome, Strategy};
use serde_json::json;
use tokio::sync::{Notify, oneshot};
use tokio::time::{Instant, sleep_until, timeout_at};

use super::Server;
use super::body::Received;
use super::endpoint::Endpoint;
use crate::panics;

/// How long the first request after a quiet spell waits for others.
const LINGER: Duration = Duration::from_millis(10);
/// A group's bodies take at most this part of a load's memory, since their rows are held too.
const GROUP_SHARE: u64 = 8;

type Answer = lakeload::Result<LoadReport>;

/// One request's load.
pub(super) struct Job {
    pub body: Received,
    pub key: Option<String>,
    pub charset: Option<String>,
}

impl Job {
    /// What it adds to a group, unless it must be a load of its own.
    fn weight(&self) -> Option<usize> {
        self.body.weight.filter(|_| self.charset.is_none())
    }
}

type Waiting = (Job, oneshot::Sender<Answer>);

/// A dataset's waiting requests. Their bodies are charged to the budget, which bounds it.
#[derive(Default)]
pub(super) struct Queue {
    waiting: Mutex<VecDeque<Waiting>>,
    arrived: Notify,
    pub commits: AtomicU64,
    pub rows: AtomicU64,
}

impl Queue {
    fn waiting(&self) -> MutexGuard<'_, VecDeque<Waiting>> {
        self.waiting.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn len(&self) -> usize {
        self.waiting().len()
    }

    /// Answers once the job's load has ended.
    pub(super) async fn load(&self, job: Job) -> Answer {
        let (sender, answer) = oneshot::channel();
        self.waiting().push_back((job, sender));
        self.arrived.notify_one();
        answer.await.unwrap_or_else(|_| {
            let place = panics::last_place();
            let message = format!(
                "an internal error {place} stopped the load, which may have been committed"
            );
            Err(Error::new(ErrorKind::OutcomeUnknown, message))
        })
    }

    /// Waits until `count` jobs are there, but not past `deadline`.
    async fn gather(&self, count: usize, deadline: Instant) {
        while self.len() < count && timeout_at(deadline, self.arrived.notified()).await.is_ok() {}
    }

    /// The first job, and those after it that fit in `room`. Jobs whose clients have gone are dropped.
    fn take(&self, room: Option<usize>) -> Vec<Waiting> {
        let mut waiting = self.waiting();
        waiting.retain(|(_, client)| !client.is_closed());
        let mut left = room;
        let fitting = waiting.iter().take_while(|(job, _)| {
            left = left
                .zip(job.weight())
                .and_then(|(left, more)| left.checked_sub(more));
            left.is_some()
        });
        let count = fitting.count().max(1).min(waiting.len());
        waiting.drain(..count).collect()
    }
}

pub(super) fn start(server: &Arc<Server>) {
    for endpoint in server.endpoints.iter().filter(|e| !e.read_only()) {
        tokio::spawn(run(server.clone(), endpoint.clone()));
    }
}

async fn run(server: Arc<Server>, endpoint: Arc<Endpoint>) {
    let (queue, interval) = (&endpoint.queue, server.limits.commit_interval);
    let appends = endpoint.strategy == Some(Strategy::Append);
    let room = appends.then_some((server.load_memory / GROUP_SHARE) as usize);
    let (mut next, mut expected, mut patience) = (Instant::now(), 0, Instant::now());
    loop {
        while queue.len() == 0 {
            queue.arrived.notified().await;
            next = next.max(Instant::now() + LINGER.min(interval));
        }
        if appends {
            queue.gather(expected, patience).await;
            sleep_until(next).await;
        }
        let _slot = server.loads.acquire().await;
        next = Instant::now() + interval;
        let (jobs, clients): (Vec<_>, Vec<_>) = queue.take(room).into_iter().unzip();
        if jobs.is_empty() {
            continue;
        }
        let took_all = queue.len() == 0;
        let answered = jobs.len();
        let shared = (server.clone(), endpoint.clone());
        let work = move || {
            let (server, endpoint) = shared;
            let grouped = jobs[0]
                .weight()
                .zip(room)
                .is_some_and(|(weight, room)| weight <= room);
            let started = Instant::now();
            let answers = load(&server, &endpoint, jobs, grouped);
            record(&server, &endpoint, &answers, started.elapsed());
            answers
        };
        // After a panic the clients' senders are dropped, which tells them.
        let answers = tokio::task::spawn_blocking(work).await.unwrap_or_default();
        // Clients tend to send again when answered. To start without them would give every other
        // commit to a few stragglers.
        expected = if took_all { answered + queue.len() } else { 0 };
        patience = Instant::now() + interval / 2;
        for (client, answer) in clients.into_iter().zip(answers) {
            // A client that has gone learns the outcome by repeating its key.
            let _ = client.send(answer);
        }
    }
}

fn load(server: &Server, endpoint: &Endpoint, jobs: Vec<Job>, grouped: bool) -> Vec<Answer> {
    let mut options = match endpoint.options() {
        Ok(options) => options,
        Err(error) => return vec![Err(error); jobs.len()],
    };
    options.memory_limit.get_or_insert(server.load_memory);
    let (mut inputs, mut charges) = (Vec::new(), Vec::new());
    for job in jobs {
        let (input, charge) = job.body.into_input();
        inputs.push((input, job.key));
        charges.push(charge);
        // A job with a character set is alone.
        options.input.encoding = job.charset.or(options.input.encoding.take());
    }
    if grouped {
        return endpoint.lake.load_group(inputs, &options);
    }
    let alone = |(input, key)| {
        options.load_id = key;
        endpoint.lake.load(input, &options)
    };
    inputs.into_iter().map(alone).collect()
}

/// Counts and logs the commits among `answers`, whether or not their clients still listen.
fn record(server: &Server, endpoint: &Endpoint, answers: &[Answer], took: Duration) {
    let mut commits: BTreeMap<Option<u64>, Vec<&LoadReport>> = BTreeMap::new();
    for report in answers.iter().flatten() {
        if matches!(report.outcome, Outcome::Committed | Outcome::Pending) {
            commits.entry(report.commit).or_default().push(report);
        }
    }
    for (commit, reports) in commits {
        let rows: u64 = reports.iter().map(|report| report.rows).sum();
        endpoint.queue.commits.fetch_add(1, Relaxed);
        endpoint.queue.rows.fetch_add(rows, Relaxed);
        let pending = reports[0].outcome == Outcome::Pending;
        let fields = json!({
            "dataset": endpoint.name, "commit": commit, "requests": reports.len(), "rows": rows,
            "pending": pending, "ms": took.as_millis() as u64,
        });
        let level = if pending { "warning" } else { "info" };
        server.log.write(level, "commit", fields);
    }
}
