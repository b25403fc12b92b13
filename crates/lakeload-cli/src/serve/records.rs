//! `POST /v1/datasets/{name}/records`

use std::sync::Arc;

use axum::extract::rejection::PathRejection;
use axum::extract::{Path, Request, State};
use axum::http::{HeaderMap, StatusCode};
use axum::{Extension, Json};
use lakeload::{LoadReport, Outcome};

use super::access::{Caller, Right};
use super::loader::Job;
use super::media::Media;
use super::problem::Problem;
use super::{Server, body};

const LONGEST_KEY: usize = 255;

pub(super) async fn post(
    State(server): State<Arc<Server>>,
    Extension(caller): Extension<Caller>,
    name: Result<Path<String>, PathRejection>,
    request: Request,
) -> Result<(StatusCode, Json<LoadReport>), Problem> {
    let endpoint = server.endpoints.dataset(&name?)?;
    caller.need(Right::Write, &endpoint.name)?;
    if endpoint.read_only() {
        let detail = format!("the definition of {} is read-only", endpoint.name);
        return Err(Problem::new(StatusCode::FORBIDDEN, detail));
    }
    // To pass over something like ?dry_run=true would load what the caller did not mean to.
    if request.uri().query().is_some_and(|query| !query.is_empty()) {
        let detail = "this route takes no query parameters: its options are in the definition";
        return Err(Problem::bad_request(detail));
    }
    let media = Media::of(request.headers())?;
    let key = idempotency_key(request.headers())?;
    let keyed = key.is_some();
    let body = body::receive(&server, &media, request.into_body()).await?;
    let charset = media.charset;
    let loaded = endpoint.queue.load(Job { body, key, charset }).await;
    let report = loaded.map_err(|error| Problem::of_load(error, keyed))?;
    let status = match report.outcome {
        Outcome::Pending => StatusCode::ACCEPTED,
        _ => StatusCode::OK,
    };
    Ok((status, Json(report)))
}

/// The key, less the quotes that it has as a structured field.
fn idempotency_key(headers: &HeaderMap) -> Result<Option<String>, Problem> {
    let mut values = headers.get_all("idempotency-key").iter();
    let Some(value) = values.next() else {
        return Ok(None);
    };
    let text = value.to_str().unwrap_or_default();
    let unquoted = text.strip_prefix('"').and_then(|t| t.strip_suffix('"'));
    let key = unquoted.unwrap_or(text);
    if values.next().is_some() || key.trim().is_empty() || key.len() > LONGEST_KEY {
        return Err(Problem::bad_request(format!(
            "send one Idempotency-Key, of 1 to {LONGEST_KEY} printable ASCII characters"
        )));
    }
    Ok(Some(key.into()))
}
