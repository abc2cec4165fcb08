//! `/openapi.json`, from the attributes on the handlers and the table of errors.

use std::collections::BTreeMap;

use axum::extract::State;
use axum::http::HeaderValue;
use axum::response::Response;
use serde_json::{Value, json};
use utoipa::OpenApi;

use super::{
    Shared, admin, aside, health, ids, keys, leaf, metrics, problem, reply, sequence, shapes,
    spring,
};
use crate::ErrorKind;

#[derive(OpenApi)]
#[openapi(paths(
    ids::segment,
    ids::snowflake,
    ids::snowflake_tag,
    ids::range,
    ids::decode,
    ids::layouts,
    sequence::one_key,
    sequence::many_keys,
    sequence::routes,
    leaf::segment,
    leaf::snowflake,
    leaf::decode,
    spring::next_id,
    spring::next_ids,
    admin::create,
    admin::list,
    admin::show,
    admin::put,
    admin::patch,
    admin::retire,
    admin::advance,
    admin::history,
    keys::show,
    keys::advance,
    keys::list,
    keys::import,
    admin::definitions,
    admin::apply,
    admin::parse,
    admin::preview,
    admin::status,
    admin::overview,
    admin::nodes,
    admin::decode,
    health::alive,
    health::ready,
    metrics::scrape,
    document,
))]
struct Api;

/// This document
#[utoipa::path(
    get, path = "/openapi.json", tag = "operations",
    responses((status = 200, description = "OpenAPI 3.1", body = Object)),
)]
pub(super) async fn document(State(app): Shared) -> Response {
    let text = aside(move || format!("{:#}\n", generate(app.node().config.max_batch))).await;
    reply::response(HeaderValue::from_static("application/json"), text.into())
}

fn generate(max_batch: u64) -> Value {
    let mut api = json!(Api::openapi());
    for (name, schema) in shapes::schemas() {
        api["components"]["schemas"][name] = schema;
    }
    api["components"]["schemas"]["BatchSize"]["maximum"] = max_batch.into();
    api["components"]["responses"]["Ids"] = shapes::ids_response();
    let bearer = json!({"type": "http", "scheme": "bearer"});
    api["components"]["securitySchemes"] =
        json!({"admin_token": bearer, "api_token": bearer, "metrics_token": bearer});
    for (status, codes) in codes_by_status() {
        api["components"]["responses"][status] = json!({
            "description": codes.join(", "),
            "content": {"application/problem+json": {"schema": {"$ref": "#/components/schemas/Problem"}}},
        });
    }
    for (path, methods) in api["paths"].as_object_mut().into_iter().flatten() {
        for (method, operation) in methods.as_object_mut().into_iter().flatten() {
            complete(path, method, operation);
            let parameters = operation
                .get_mut("parameters")
                .and_then(Value::as_array_mut);
            for parameter in parameters.into_iter().flatten() {
                if parameter["name"] == "count" && parameter["schema"]["maximum"].is_null() {
                    parameter["schema"]["maximum"] = max_batch.into();
                }
            }
        }
    }
    api
}

fn codes_by_status() -> BTreeMap<String, Vec<&'static str>> {
    let mut codes = BTreeMap::<_, Vec<_>>::new();
    for &kind in ErrorKind::ALL
        .iter()
        .filter(|&&kind| kind != ErrorKind::MethodNotAllowed)
    {
        codes
            .entry(problem::status(kind).as_str().to_owned())
            .or_default()
            .push(kind.code());
    }
    codes
}

/// Adds what the operations of a group have in common, and a name that no other has.
fn complete(path: &str, method: &str, operation: &mut Value) {
    let words = path
        .split(|c: char| !c.is_alphanumeric())
        .filter(|word| !word.is_empty());
    let words: Vec<_> = [method].into_iter().chain(words).collect();
    operation["operationId"] = words.join("_").into();
    let is_admin = operation["tags"][0] == "admin";
    if operation["tags"][0] == "operations" {
        return;
    }
    operation["security"] = if is_admin {
        json!([{"admin_token": []}])
    } else {
        json!([{}, {"api_token": []}])
    };
    let is_possible = |status: &&String| match status.as_str() {
        "429" => !is_admin,
        "422" => path.starts_with("/sequence/") || path.starts_with("/segment/"),
        // Leaf's routes answer these causes with 500.
        "409" | "410" => !path.starts_with("/api/"),
        _ => true,
    };
    for status in codes_by_status().keys().filter(is_possible) {
        operation["responses"][status] =
            json!({"$ref": format!("#/components/responses/{status}")});
    }
}
