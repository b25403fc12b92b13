//! `GET /openapi.json`: the fixed part from `openapi.json`, and the caller's datasets.

use std::sync::Arc;

use axum::extract::State;
use axum::{Extension, Json};
use serde_json::{Map, Value, json};

use super::access::{Caller, Right};
use super::endpoint::Endpoint;
use super::problem::Problem;
use super::routes::{DATASET, RECORDS, ROWS, look_up};
use super::{Server, rows};

pub(super) async fn get(
    State(server): State<Arc<Server>>,
    Extension(caller): Extension<Caller>,
) -> Result<Json<Value>, Problem> {
    let shared = server.clone();
    look_up(&server, move || Json(document(&shared, &caller))).await
}

fn document(server: &Server, caller: &Caller) -> Value {
    let mut document: Value =
        serde_json::from_str(include_str!("openapi.json")).expect("the template is JSON");
    document["info"]["version"] = env!("CARGO_PKG_VERSION").into();
    if server.tokens.is_some() {
        document["security"] = json!([{"bearer": []}]);
    }
    let (mut datasets, mut tables) = (Vec::new(), Vec::new());
    for endpoint in server.endpoints.iter().filter(|e| caller.sees(&e.name)) {
        let writable = caller.may(Right::Write, &endpoint.name) && !endpoint.read_only();
        add_dataset(&mut document, endpoint, writable);
        if caller.may(Right::Read, &endpoint.name) {
            datasets.push(endpoint.name.clone());
            tables.extend(endpoint.tables());
        }
    }
    let paths = &mut document["paths"];
    for (path, names) in [(DATASET, datasets), (ROWS, tables)] {
        if !names.is_empty() {
            paths[path]["get"]["parameters"][0]["schema"]["enum"] = names.into();
        }
    }
    let read = &mut paths[ROWS]["get"];
    let names: Vec<&str> = rows::FORMATS.iter().map(|(name, ..)| *name).collect();
    read["parameters"][1]["schema"]["enum"] = names.into();
    let content: Map<String, Value> = (rows::FORMATS.iter())
        .map(|(_, media, _)| ((*media).into(), json!({})))
        .collect();
    read["responses"]["200"]["content"] = content.into();
    read["responses"]["200"]["content"]["application/json"] =
        json!({"schema": {"type": "array", "items": {"type": "object"}}});
    document
}

/// Adds the dataset's record schema, and a copy of the loading operation that takes it.
fn add_dataset(document: &mut Value, endpoint: &Endpoint, writable: bool) {
    let name = &endpoint.name;
    // With the catalog down, the declared fields are still worth giving.
    let table = endpoint.describe().ok().flatten();
    // A component's name must be ASCII.
    let key: String = (name.chars())
        .map(|c| match c.is_ascii() {
            true => c.to_string(),
            false => format!("-{:x}-", u32::from(c)),
        })
        .collect();
    document["components"]["schemas"][&key] = endpoint.record_schema(table.as_ref());
    if !writable {
        return;
    }
    let record = json!({"$ref": format!("#/components/schemas/{key}")});
    let mut operation = document["paths"][RECORDS]["post"].clone();
    operation["operationId"] = format!("load.{key}").into();
    operation["summary"] = format!("Load records into {name}").into();
    operation["requestBody"]["content"]["application/json"]["schema"] =
        json!({"anyOf": [{"type": "array", "items": record}, record]});
    document["paths"][RECORDS.replace("{name}", name)] = json!({"post": operation});
}
