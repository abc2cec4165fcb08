//! The HTTP server: its routes, and the state that they share.

mod admin;
mod auth;
mod connection;
mod console;
mod exact;
mod health;
mod ids;
mod keys;
mod leaf;
mod leaf_paths;
mod metrics;
mod numbers;
mod openapi;
mod peers;
mod problem;
mod reply;
mod request;
mod sequence;
mod shapes;
mod shortcut;
mod socket;
mod spring;
mod tls;

use std::sync::{Arc, LazyLock, OnceLock};

use axum::Router;
use axum::extract::{Request, State};
use axum::http::{HeaderValue, Uri};
use axum::response::{IntoResponse, Response};
use axum::routing::{any, get, post};
use futures_util::future::BoxFuture;

use peers::HttpPeers;

use crate::background::Aside;
use crate::listener::Accepted;
use crate::node::Node;
use crate::report::Metrics;
use crate::service::{Keyrings, Service, Tls};
use crate::{Error, ErrorKind, text};

/// What the routes share.
pub(crate) struct App {
    pub service: Arc<Service>,
    metrics: Metrics,
    dropped_log_lines: Box<dyn Fn() -> u64 + Send + Sync>,
    pulse: health::Pulse,
    own_url: OnceLock<HeaderValue>,
}

impl App {
    pub fn new(
        node: Arc<Node>,
        keyrings: Keyrings,
        tls: Tls,
        dropped_log_lines: impl Fn() -> u64 + Send + Sync + 'static,
    ) -> Self {
        let tls = Arc::new(tls);
        let peers = Box::new(HttpPeers { tls: tls.clone() });
        Self {
            pulse: health::Pulse::of(&node.background),
            service: Arc::new(Service::new(node, keyrings, tls, peers)),
            metrics: Metrics::default(),
            dropped_log_lines: Box::new(dropped_log_lines),
            own_url: OnceLock::new(),
        }
    }

    /// What serves each connection.
    pub fn protocol(self: Arc<Self>) -> impl Fn(Accepted) -> BoxFuture<'static, ()> {
        let common = Arc::new(connection::Common {
            router: router(self.clone()),
            app: self,
        });
        move |accepted| Box::pin(connection::serve(accepted, common.clone()))
    }

    fn node(&self) -> &Node {
        &self.service.node
    }

    /// The URL that this node advertises, once it is known.
    fn own_url(&self) -> Option<HeaderValue> {
        if self.own_url.get().is_none() {
            let url = self.node().sequences.url.get()?.parse().ok()?;
            let _ = self.own_url.set(url);
        }
        self.own_url.get().cloned()
    }
}

type Shared = State<Arc<App>>;

/// Runs work that visits every tag, away from the threads that serve IDs and one piece at a time.
async fn aside<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    static ASIDE: LazyLock<Aside> = LazyLock::new(Aside::default);
    ASIDE.run(work).await
}

fn router(app: Arc<App>) -> Router {
    let tag = get(admin::show)
        .put(admin::put)
        .patch(admin::patch)
        .delete(admin::retire);
    // The ID routes take any method and check it themselves: axum would give HEAD to a GET handler.
    Router::new()
        .route("/segment/{tag}", any(ids::segment))
        .route("/snowflake", any(ids::snowflake))
        .route("/snowflake/{tag}", any(ids::snowflake_tag))
        .route("/range/{tag}", any(ids::range))
        .route("/sequence/{tag}", any(sequence::many_keys))
        .route("/sequence/{tag}/{*key}", any(sequence::one_key))
        .route("/routes/{tag}", any(sequence::routes))
        .route("/decode/{id}", any(ids::decode))
        .route("/layouts", any(ids::layouts))
        .route("/admin/tags", get(admin::list).post(admin::create))
        .route("/admin/tags/{tag}", tag)
        .route("/admin/tags/{tag}/advance", post(admin::advance))
        .route("/admin/tags/{tag}/parse/{*text}", get(admin::parse))
        .route("/admin/tags/{tag}/history", get(admin::history))
        .route("/admin/tags/{tag}/key", get(keys::show).post(keys::advance))
        .route("/admin/tags/{tag}/keys", get(keys::list).post(keys::import))
        .route("/admin/definitions", get(admin::definitions))
        .route("/admin/apply", post(admin::apply))
        .route("/admin/preview", post(admin::preview))
        .route("/admin/status", get(admin::status))
        .route("/admin/overview", get(admin::overview))
        .route("/admin/nodes", get(admin::nodes))
        .route("/admin/decode/{id}", get(admin::decode))
        .route("/metrics", get(metrics::scrape))
        .route("/healthz", get(health::alive))
        .route("/readyz", get(health::ready))
        .route("/openapi.json", get(openapi::document))
        .merge(console::routes())
        .method_not_allowed_fallback(wrong_method)
        .fallback(other_route)
        .with_state(app)
}

async fn wrong_method() -> Error {
    ErrorKind::MethodNotAllowed.with("this route does not take this method; see the Allow header")
}

/// Java's servers take many spellings of a path, which the router cannot list.
async fn other_route(State(app): Shared, request: Request) -> Response {
    match leaf_paths::Route::of(request.uri().path()) {
        Some(route) => route.answer(&app, request).await,
        None => no_route(request.uri()).into_response(),
    }
}

fn no_route(uri: &Uri) -> Error {
    ErrorKind::NotFound.with(format!(
        "there is no route {}; IDs are at /segment/{{tag}} and /snowflake, in lower case and with \
         no slash at the end",
        text::quoted(uri.path())
    ))
}
