//! What a token with a quota costs, and TLS.

use crate::http::url;
use crate::report::at_least;
use crate::rivals::Rival;
use crate::support::{Certificates, Database};
use crate::wrk::{self, Load};
use crate::{Bench, start};

pub fn all(bench: &Bench) {
    with_a_token(bench);
    over_tls(bench);
}

fn with_a_token(bench: &Bench) {
    let database = Database::mysql();
    let fields = "role = 'issue', tags = ['ord*'], ids_per_minute = 1000000000";
    let (open, guarded) = (
        start(database.node()),
        start(database.node().token("shop", fields)),
    );
    let header = "wrk.headers['Authorization'] = 'Bearer shop-secret'";
    let rounds = bench.turns(&[
        &|| wrk::run(&url(&open, "/segment/order"), 64, bench.seconds),
        &|| wrk::run_script(&url(&guarded, "/segment/order"), 64, bench.seconds, header),
    ]);
    Load::row("without a token", &rounds[0]);
    assert_eq!(
        Load::row("with a token and a quota", &rounds[1]).errors,
        0.0
    );
    let ratio = Load::ratio(&rounds[1], &rounds[0], |load| load.per_second);
    at_least(
        "with a token and a quota: throughput / that without",
        ratio,
        0.95,
    );
}

fn over_tls(bench: &Bench) {
    let (database, folder) = (Database::mysql(), tempfile::tempdir().unwrap());
    let files = Certificates::new(folder.path());
    let setup = database
        .node()
        .tag("order", "")
        .env("IDMINT_TLS_CERT", &files.certificate);
    let node = setup.env("IDMINT_TLS_KEY", &files.key).spawn();
    node.until_logged("ready");
    let nginxes = ["1", "auto"].map(|workers| Rival::nginx_over_tls(workers, &files));
    let load = |url: String| wrk::run(&url.replace("http:", "https:"), 64, bench.seconds);
    let rounds = bench.turns(&[
        &|| load(nginxes[0].url()),
        &|| load(nginxes[1].url()),
        &|| load(url(&node, "/segment/order")),
    ]);
    let one = Load::row("nginx over TLS, one worker", &rounds[0]);
    let each = Load::row("nginx over TLS, one for each core", &rounds[1]);
    assert_eq!(Load::row("idmint over TLS", &rounds[2]).errors, 0.0);
    let nginx = &rounds[usize::from(each.per_second > one.per_second)];
    let ratio = Load::ratio(&rounds[2], nginx, |load| load.per_second);
    at_least("over TLS: throughput / nginx's", ratio, 0.9);
}
