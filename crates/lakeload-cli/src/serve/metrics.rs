//! `GET /metrics`, in Prometheus's text format.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use axum::Extension;
use axum::extract::State;
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;

use super::Server;
use super::access::Caller;
use super::loader::Queue;

/// The upper bounds of the histogram's buckets, in seconds.
const BOUNDS: [f64; 11] = [
    0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 10.0, 60.0,
];

#[derive(Default)]
struct Route {
    statuses: BTreeMap<u16, u64>,
    within: [u64; BOUNDS.len()],
    seconds: f64,
}

/// Requests by route. No label holds a client's text, so none needs escaping.
#[derive(Default)]
pub(super) struct Metrics(Mutex<BTreeMap<&'static str, Route>>);

impl Metrics {
    pub(super) fn count(&self, route: &'static str, status: StatusCode, took: Duration) {
        let mut routes = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let route = routes.entry(route).or_default();
        *route.statuses.entry(status.as_u16()).or_default() += 1;
        route.seconds += took.as_secs_f64();
        for (within, bound) in route.within.iter_mut().zip(BOUNDS) {
            *within += u64::from(took.as_secs_f64() <= bound);
        }
    }

    fn show(&self, page: &mut Page) {
        let routes = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        page.family("http_requests_total", "counter", "Requests answered.");
        for (name, route) in &*routes {
            for (status, count) in &route.statuses {
                page.sample(format!(r#"{{route="{name}",status="{status}"}}"#), count);
            }
        }
        page.family(
            "http_request_duration_seconds",
            "histogram",
            "Time until the answer starts.",
        );
        for (name, route) in &*routes {
            let count: u64 = route.statuses.values().sum();
            for (within, bound) in route.within.iter().zip(BOUNDS) {
                page.sample(format!(r#"_bucket{{route="{name}",le="{bound}"}}"#), within);
            }
            page.sample(format!(r#"_bucket{{route="{name}",le="+Inf"}}"#), count);
            page.sample(format!(r#"_sum{{route="{name}"}}"#), route.seconds);
            page.sample(format!(r#"_count{{route="{name}"}}"#), count);
        }
    }
}

#[derive(Default)]
struct Page {
    text: String,
    family: String,
}

impl Page {
    fn family(&mut self, name: &str, kind: &str, help: &str) -> &mut Self {
        let name = format!("lakeload_{name}");
        self.text += &format!("# HELP {name} {help}\n# TYPE {name} {kind}\n");
        self.family = name;
        self
    }

    /// `rest` follows the family's name.
    fn sample(&mut self, rest: impl Display, value: impl Display) {
        self.text += &format!("{}{rest} {value}\n", self.family);
    }
}

pub(super) async fn get(
    State(server): State<Arc<Server>>,
    Extension(caller): Extension<Caller>,
) -> impl IntoResponse {
    let mut page = Page::default();
    server.metrics.show(&mut page);
    let mut by_dataset = |name, kind, help, value: fn(&Queue) -> u64| {
        page.family(name, kind, help);
        for endpoint in server
            .endpoints
            .iter()
            .filter(|e| caller.sees_metrics_of(&e.name))
        {
            page.sample(
                format!(r#"{{dataset="{}"}}"#, endpoint.name),
                value(&endpoint.queue),
            );
        }
    };
    by_dataset("commits_total", "counter", "Commits made.", |queue| {
        queue.commits.load(Relaxed)
    });
    by_dataset("rows_total", "counter", "Rows committed.", |queue| {
        queue.rows.load(Relaxed)
    });
    by_dataset(
        "queued_requests",
        "gauge",
        "Requests waiting for a load.",
        |queue| queue.len() as u64,
    );
    let open = server.limits.max_connections as usize - server.connections.available_permits();
    page.family("connections", "gauge", "Open connections.")
        .sample("", open);
    page.family("body_bytes", "gauge", "Memory charged to bodies in flight.")
        .sample("", server.budget.used());
    page.family(
        "dropped_log_lines_total",
        "counter",
        "Lines lost while stderr was blocked.",
    )
    .sample("", server.log.dropped.load(Relaxed));
    (
        [(CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")],
        page.text,
    )
}
