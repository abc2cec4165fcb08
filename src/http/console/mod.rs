//! The web console. Its files hold no data, so they need no token: the page asks for one.

use std::sync::Arc;

use axum::Router;
use axum::http::header::{
    CACHE_CONTROL, CONTENT_SECURITY_POLICY, CONTENT_TYPE, REFERRER_POLICY, X_CONTENT_TYPE_OPTIONS,
};
use axum::routing::{MethodRouter, get};

use super::App;

/// Trusted types make the browser refuse `innerHTML` and its kin, so a name cannot become markup.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; \
    connect-src 'self'; img-src data:; base-uri 'none'; form-action 'none'; \
    frame-ancestors 'none'; require-trusted-types-for 'script'";

macro_rules! files {
    ($($name:literal),* $(,)?) => {
        &[$((concat!("/admin/console/", $name), include_str!($name))),*]
    };
}

const STYLES: &[(&str, &str)] = files!["base.css", "page.css", "tables.css"];
const SCRIPTS: &[(&str, &str)] = files![
    "api.js",
    "cluster.js",
    "decoder.js",
    "dialog.js",
    "dom.js",
    "en.js",
    "errors.js",
    "fields.js",
    "format.js",
    "gauges.js",
    "health.js",
    "history.js",
    "i18n.js",
    "keys.js",
    "main.js",
    "poll.js",
    "preferences.js",
    "preview.js",
    "rates.js",
    "tag-actions.js",
    "tag-row.js",
    "tags.js",
    "zh.js",
];

pub(super) fn routes() -> Router<Arc<App>> {
    let page = file("text/html; charset=utf-8", include_str!("index.html"));
    let mut router = Router::new()
        .route("/admin", page.clone())
        .route("/admin/", page);
    for (content_type, files) in [
        ("text/css; charset=utf-8", STYLES),
        ("text/javascript; charset=utf-8", SCRIPTS),
    ] {
        for (path, content) in files {
            router = router.route(path, file(content_type, content));
        }
    }
    router
}

fn file(content_type: &'static str, content: &'static str) -> MethodRouter<Arc<App>> {
    let headers = [
        (CONTENT_TYPE, content_type),
        (CONTENT_SECURITY_POLICY, POLICY),
        (X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (REFERRER_POLICY, "no-referrer"),
        // The paths stay the same from release to release.
        (CACHE_CONTROL, "no-cache"),
    ];
    get((headers, content))
}
