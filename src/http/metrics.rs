//! `/metrics`, and the counts of errors and of tokens that it adds to the node's own.

use axum::extract::State;
use axum::http::header::ACCEPT;
use axum::http::{HeaderMap, HeaderValue};
use axum::response::Response;
use prometheus_client::encoding::{prometheus_text, text};
use prometheus_client::registry::Registry;

use super::problem::Problem;
use super::{Shared, aside, auth, reply};
use crate::report::{counters, gauges};
use crate::service::Service;
use crate::{ErrorKind, Result};

const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

/// Metrics for Prometheus
#[utoipa::path(
    get, path = "/metrics", tag = "operations", security((), ("metrics_token" = [])),
    responses(
        (status = 200, description = "The metrics", content((String = "text/plain"), (String = "application/openmetrics-text"))),
        (status = 401, description = "unauthorized", body = Problem, content_type = "application/problem+json"),
    ),
)]
pub(super) async fn scrape(State(app): Shared, headers: HeaderMap) -> Result<Response> {
    app.service.check_metrics(auth::credentials(&headers))?;
    let accepted = headers.get_all(ACCEPT).iter();
    let mut accepted = accepted.filter_map(|value| value.to_str().ok());
    let is_open_metrics = accepted.any(|types| types.contains("openmetrics-text"));
    let render = move || {
        let mut registry = app.metrics.read(app.node());
        let errors = app.service.errors.counts();
        let errors = errors.map(|(kind, count)| (vec![("code", kind.code().into())], count));
        counters(&mut registry, "errors", "Requests that failed", errors);
        let dropped = [(Vec::new(), (app.dropped_log_lines)())];
        let help = "Log lines that were dropped, because stderr was read too slowly";
        counters(&mut registry, "log_lines_dropped", help, dropped);
        token_metrics(&app.service, &mut registry);
        let mut text = String::new();
        let written = if is_open_metrics {
            text::encode(&mut text, &registry)
        } else {
            prometheus_text::encode(&mut text, &registry)
        };
        written.map(|()| text).expect("a string takes any text")
    };
    let content_type = if is_open_metrics {
        OPEN_METRICS
    } else {
        prometheus_text::CONTENT_TYPE
    };
    let content_type = HeaderValue::from_static(content_type);
    Ok(reply::response(content_type, aside(render).await.into()))
}

fn token_metrics(service: &Service, to: &mut Registry) {
    let tokens = service.keyrings.named();
    let ids = tokens
        .iter()
        .map(|token| (vec![("token", token.name.to_string())], token.ids()));
    counters(
        to,
        "token_ids",
        "IDs that each token has taken through this node",
        ids,
    );

    let mut refusals = service.refusals.counts();
    // A counter that is there from the start shows its first rise.
    for token in &tokens {
        for kind in [ErrorKind::Forbidden, ErrorKind::Quota] {
            refusals
                .entry((token.name.clone(), kind.code()))
                .or_default();
        }
    }
    let refusals = refusals.into_iter().map(|((token, code), count)| {
        (
            vec![("token", token.to_string()), ("code", code.into())],
            count,
        )
    });
    counters(
        to,
        "token_refusals",
        "Requests that were refused for their token",
        refusals,
    );

    let faults = service.file_faults.lock().clone();
    let loaded = faults.into_iter().map(|(setting, fault)| {
        (
            vec![("setting", setting.into())],
            f64::from(fault.is_none()),
        )
    });
    gauges(
        to,
        "file_loaded",
        "Whether the setting's file could be loaded as it is now",
        loaded,
    );
}
